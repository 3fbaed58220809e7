//! What campaigns that wait cost the traffic beside them, a login code, and an idle service.

use std::cell::LazyCell;

use harness::{Bench, Metric, Round, Row, micros};

use super::{idle, millis};
use crate::service::{Service, Setup, control_request};
use crate::traffic::{self, Message};

const COST: Metric = Metric::lower("processor time a message", "µs");
const CODE: Metric = Metric::lower("login code", "ms");
const BESIDE: &str = "beside 50,000";
const ALONE: &str = "alone";

/// Stores so many campaigns of one message, and tells the status in which those wait.
type Fill = fn(&mut Service, usize) -> &'static str;

pub fn measure(bench: &mut Bench) {
    beside(bench, "waiting/scheduled-campaigns", schedule);
    beside(bench, "waiting/paused-campaigns", pause);
}

fn beside(bench: &mut Bench, name: &str, fill: Fill) {
    let campaigns = if bench.quick() { 20 } else { 50_000 };
    let row = Row::new(name, [COST, CODE, idle::LOAD])
        .without_warm_up()
        .contender(BESIDE, contender(fill, campaigns))
        .contender(ALONE, contender(fill, 0));
    let measured = bench.measure(row);
    let ratio = measured.ratio(COST, BESIDE, &[ALONE]);
    bench.at_most(format!("{name}: a message's cost ÷ alone"), ratio, 1.2);
    idle::expect_quiet(bench, name, measured.series(idle::LOAD, BESIDE));
}

fn contender(fill: Fill, campaigns: usize) -> impl FnMut(Round) -> [f64; 3] {
    let mut filled = LazyCell::new(move || {
        let mut service = Setup::USUAL.start();
        let status = fill(&mut service, campaigns);
        let warm_up = service.messages(100, Message::usual);
        service.deliver(&warm_up);
        (service, status)
    });
    move |round| {
        let (service, status) = &mut *filled;
        let messages = service.messages(if round.quick { 50 } else { 8_000 }, Message::usual);
        let cost = micros(service.deliver(&messages).processor_time) / messages.len() as f64;
        let idle = idle::load(service, round);

        let parts = service.sink.parts();
        let code = Message::code(service.recipients.take(1).start).with_key();
        let wait = service.time_to_gateway(&code);
        service.sink.wait_until_done(parts + 1);
        assert_eq!(service.count(status), campaigns, "messages still waiting");
        [cost, millis(wait), idle]
    }
}

fn schedule(service: &mut Service, campaigns: usize) -> &'static str {
    let next_year = jiff::Timestamp::now() + jiff::SignedDuration::from_hours(365 * 24);
    let send_at = next_year.to_string();
    let scheduled = |to| bulk(to).with("send_at", &send_at);
    let messages = service.messages(campaigns, scheduled);
    service.flood(traffic::batches(&messages));
    "scheduled"
}

fn pause(service: &mut Service, campaigns: usize) -> &'static str {
    // A campaign can be paused only once it has a message, which must not leave meanwhile.
    service.run(&["pause"]);
    let messages = service.messages(campaigns, bulk);
    service.flood(traffic::batches(&messages));
    let pause = |message: &Message| control_request(&traffic::own_campaign(message.to), "pause");
    service.flood(messages.iter().map(pause).collect());
    service.run(&["resume"]);
    "queued"
}

fn bulk(to: u64) -> Message {
    (Message::short(to).in_own_campaign()).with("priority", "bulk")
}
