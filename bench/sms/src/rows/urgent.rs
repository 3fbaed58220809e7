//! How long a login code takes from its request to the gateway, while the service is busy.

use std::cell::LazyCell;
use std::thread::sleep;
use std::time::{Duration, Instant};

use harness::{Bench, Metric, Round, Row, micros, percentile};

use super::{P50, P99, millis, spread, with_campaign, with_rate};
use crate::client::{self, Connection};
use crate::database::{self, Kind};
use crate::service::{Service, Setup};
use crate::traffic::Message;
use crate::wait;

const MEDIAN: Metric = Metric::lower("median code", "ms");
const SLOWEST: Metric = Metric::lower("slowest code", "ms");
const BURST: Metric = Metric::lower("whole burst", "ms");

pub fn measure(bench: &mut Bench) {
    behind_a_campaign(bench);
    if database::has_postgres() {
        during_replies(bench);
    }
}

/// On a gateway whose whole rate a campaign is using.
fn behind_a_campaign(bench: &mut Bench) {
    const PARTS_A_SECOND: u32 = 1000;
    let quick = bench.quick();
    let mut idle = LazyCell::new(|| with_rate(PARTS_A_SECOND));
    let mut loaded = LazyCell::new(|| with_campaign(PARTS_A_SECOND, quick));
    let row = Row::new("urgent-latency", [P50, P99])
        .rounds(5)
        .contender("behind the campaign", |round| {
            loaded.control("sale", "resume");
            loaded.sink.wait_for_parts(loaded.sink.parts() + 100);
            let waits = waits(&mut loaded, round);
            // It rests between its own rounds, so that it does not slow the idle ones.
            loaded.control("sale", "pause");
            waits
        })
        .contender("idle", |round| waits(&mut idle, round));
    let measured = bench.measure(row);

    let interval = micros(Duration::from_secs(1) / PARTS_A_SECOND);
    let allowed = (measured.series(P99, "idle")).map(|p99| p99.map(|p| 3.0 * p + 2.0 * interval));
    let both = measured.series(P99, "behind the campaign").zip(allowed);
    let ratio = both.map(|(p99, allowed)| p99.over(&allowed));
    bench.at_most("urgent p99 ÷ (3 × idle + 2 rate intervals)", ratio, 1.0);
}

fn waits(service: &mut Service, round: Round) -> [f64; 2] {
    let codes = service.messages(if round.quick { 5 } else { 300 }, Message::code);
    let starts = client::run(async {
        let mut connection = Connection::open(service.address()).await;
        let mut starts = Vec::new();
        for request in codes.iter().map(Message::request) {
            // Uneven gaps, so that requests do not fall into step with the rate limit.
            sleep(Duration::from_micros(fastrand::u64(4_000..8_000)));
            starts.push(Instant::now());
            connection.ask(&request).await;
        }
        starts
    });
    let wait = |(code, start): (&Message, _)| service.sink.wait_for(code.to) - start;
    spread(codes.iter().zip(starts).map(wait).collect())
}

/// While the gateway hands over a burst of replies, with the database 2 ms away.
fn during_replies(bench: &mut Bench) {
    const NAME: &str = "reply-burst";
    const CONTENDER: &str = "8,000 replies";
    let setup = Setup {
        database: Kind::Postgres { millis_away: 2 },
        ..Setup::USUAL
    };
    let mut service = LazyCell::new(|| {
        let mut service = setup.start();
        // A small burst is warm-up enough.
        burst(&mut service, 10);
        service
    });
    let row = Row::new(NAME, [MEDIAN, SLOWEST, BURST])
        .without_warm_up()
        .contender(CONTENDER, |round| {
            burst(&mut service, if round.quick { 50 } else { 8_000 })
        });
    let slowest = bench.measure(row).series(SLOWEST, CONTENDER);
    bench.at_most(format!("{NAME}: ms for the slowest code"), slowest, 100.0);
}

/// Sends codes, one after another, from the start of a burst until all of it is acknowledged.
fn burst(service: &mut Service, replies: usize) -> [f64; 3] {
    let (parts, stored) = (service.sink.parts(), stored_replies(service, replies));
    // The gateway's reports queue behind the replies, so they add to this count only after them.
    let acknowledged = service.sink.acknowledged() + replies;
    let (start, mut waits) = (Instant::now(), Vec::new());
    service.sink.reply_from(service.recipients.take(replies));
    wait::until(Duration::from_millis(20), || {
        let code = Message::code(service.recipients.take(1).start).with_key();
        waits.push(service.time_to_gateway(&code));
        let count = service.sink.acknowledged().min(acknowledged);
        wait::exactly("acknowledged", count, acknowledged)
    });
    let end = service.sink.wait_until_done(parts + waits.len());
    assert_eq!(
        stored_replies(service, replies),
        stored + replies,
        "stored replies"
    );
    let [median, slowest] = [50.0, 100.0].map(|percent| percentile(&mut waits, percent));
    [median, slowest, end - start].map(millis)
}

/// Reads the whole list, in pages no longer than a burst, so that a quick pass turns a page too.
fn stored_replies(service: &Service, burst: usize) -> usize {
    let limit = burst.min(1000);
    let (mut count, mut cursor) = (0, String::new());
    loop {
        let page = service.get(&format!("/v1/inbound?limit={limit}{cursor}"));
        let page: serde_json::Value = serde_json::from_str(&page).expect("JSON");
        count += page["items"].as_array().expect("a list").len();
        match page["next"].as_str() {
            Some(next) => cursor = format!("&cursor={next}"),
            None => return count,
        }
    }
}
