//! Workloads whose cost could grow with the square of their size, each at one and at ten times
//! the size. Every round has a new service on SQLite.

use std::time::Duration;

use harness::{Bench, Measured, Metric, Round, Row};
use tokio::net::TcpSocket;

use super::idle;
use crate::service::Setup;
use crate::sink::{Behaviour, Fault};
use crate::traffic::Message;

const COST: Metric = Metric::lower("processor time", "s");
const LARGE: &str = "20,000 messages";
const SMALL: &str = "2,000 messages";

pub fn measure(bench: &mut Bench) {
    tenfold(bench, "growth/campaign-names", campaign_names);
    tenfold(bench, "growth/lost-answer", lost_answer);
    tenfold(bench, "growth/same-id", same_id);
    dead_webhook(bench);
}

/// The size of [`SMALL`].
fn small(round: Round) -> usize {
    if round.quick { 5 } else { 2_000 }
}

fn tenfold(bench: &mut Bench, name: &str, cost: fn(usize) -> Duration) {
    let row = Row::new(name, [COST])
        .without_warm_up()
        .contender(LARGE, |round| [cost(10 * small(round)).as_secs_f64()])
        .contender(SMALL, |round| [cost(small(round)).as_secs_f64()]);
    let measured = bench.measure(row);
    expect_linear(bench, name, &measured);
}

fn expect_linear(bench: &mut Bench, name: &str, measured: &Measured) {
    let ratio = measured.ratio(COST, LARGE, &[SMALL]);
    bench.at_most(format!("{name}: cost of ten times the size"), ratio, 12.0);
}

/// Each message names a campaign of its own.
fn campaign_names(count: usize) -> Duration {
    let mut service = Setup::USUAL.start();
    let messages = service.messages(count, |to| Message::usual(to).in_own_campaign());
    service.deliver(&messages).processor_time
}

/// All messages go to one recipient, whose first got no answer. No report ever comes.
fn lost_answer(count: usize) -> Duration {
    let setup = Setup {
        settings: "retry.unknown_after = '1h'",
        gateway_settings: "reconnect = '10ms'",
        sink: Behaviour {
            reports: false,
            ..Behaviour::USUAL.with(Fault::CutsAtFirstPart)
        },
        ..Setup::USUAL
    };
    let mut service = setup.start();
    let recipient = service.recipients.take(1).start;
    service.time_to_gateway(&Message::short(recipient));
    service.wait_for_count("unknown", 1);
    service.sink.wait_for_logins(1);

    let mut messages = service.messages(count, Message::short);
    for message in &mut messages {
        message.to = recipient;
    }
    let used = service.processor_time();
    service.flood(messages.iter().map(Message::request).collect());
    service.sink.wait_for_parts(1 + count);
    service.wait_for_count("sent", count);
    let cost = service.processor_time() - used;
    assert_eq!(service.sink.parts(), 1 + count, "parts");
    assert_eq!(service.count("unknown"), 1, "unknown messages");
    cost
}

/// The gateway gives every part the same id. Texts have one part, since the report of a second
/// could not be told from a repeat of the first's.
fn same_id(count: usize) -> Duration {
    let setup = Setup {
        sink: Behaviour::USUAL.with(Fault::SameId),
        ..Setup::USUAL
    };
    let mut service = setup.start();
    let messages = service.messages(count, Message::short);
    service.deliver(&messages).processor_time
}

/// The webhook's receiver refuses every connection, so that events pile up.
fn dead_webhook(bench: &mut Bench) {
    const NAME: &str = "growth/dead-webhook";
    // Bound and not listening: it refuses, and nothing else can take its port.
    let receiver = TcpSocket::new_v4().expect("a socket");
    let bound = receiver.bind(([127, 0, 0, 1], 0).into());
    let address = bound.and_then(|()| receiver.local_addr());
    let webhook = format!(
        "webhook = {{ url = 'http://{}/', secret = 'whsec_{}' }}",
        address.expect("a loopback port is free"),
        "c2Vj".repeat(8),
    );
    let run = |settings: &str, count: usize, round| {
        let setup = Setup {
            settings,
            ..Setup::USUAL
        };
        let mut service = setup.start();
        let messages = service.messages(count, Message::usual);
        let cost = service.deliver(&messages).processor_time;
        let idle = idle::load(&service, round);
        let events = service.metric("webhooks_waiting");
        assert!(settings.is_empty() || events >= count, "{events} events");
        [cost.as_secs_f64(), idle]
    };
    let row = Row::new(NAME, [COST, idle::LOAD])
        .without_warm_up()
        .contender(LARGE, |round| run(&webhook, 10 * small(round), round))
        .contender(SMALL, |round| run(&webhook, small(round), round))
        .contender("20,000 with no webhook", |round| {
            run("", 10 * small(round), round)
        });
    let measured = bench.measure(row);
    expect_linear(bench, NAME, &measured);
    idle::expect_quiet(bench, NAME, measured.series(idle::LOAD, LARGE));
}
