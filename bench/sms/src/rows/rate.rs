//! How much of a gateway's `rate` a backlog reaches, and whether it ever passes it, when the
//! database is 2 ms away and answers take 50 to 200 ms.

use std::cell::LazyCell;
use std::time::{Duration, Instant};

use harness::{Bench, Metric, Row};

use crate::database::{self, Kind};
use crate::service::Setup;
use crate::sink::Behaviour;
use crate::traffic::{self, Message};

const REACHED: Metric = Metric::higher("reached", "% of rate");
const PEAK: Metric = Metric::lower("busiest second", "× rate");
/// The backlog lasts this long at the full rate.
const SECONDS: usize = 4;

pub fn measure(bench: &mut Bench) {
    if database::has_postgres() {
        share(bench, "rate/one-gateway", 1, 300);
        share(bench, "rate/four-gateways", 4, 100);
    }
}

fn share(bench: &mut Bench, name: &str, gateways: usize, rate: usize) {
    let setup = Setup {
        database: Kind::Postgres { millis_away: 2 },
        gateways,
        gateway_settings: &format!("rate = {rate}"),
        sink: Behaviour {
            answer_millis: (50, 200),
            ..Behaviour::USUAL
        },
        ..Setup::USUAL
    };
    let mut service = LazyCell::new(|| setup.start());
    // Five of the usual messages have six parts.
    let count = SECONDS * gateways * rate * 5 / 6;
    let contender = format!("{gateways} × {rate} parts a second");
    let row = Row::new(name, [REACHED, PEAK]).without_warm_up();
    let row = row.contender(&contender, |round| {
        let messages = service.messages(if round.quick { 20 } else { count }, Message::usual);
        service.deliver_by(traffic::batches(&messages), &messages);
        let by_gateway = service.sink.take_arrivals();
        let peak = by_gateway.iter().map(|arrivals| busiest_second(arrivals));
        [
            100.0 * steady_rate(by_gateway.concat()) / (gateways * rate) as f64,
            peak.max().expect("parts arrived") as f64 / rate as f64,
        ]
    });
    let measured = bench.measure(row);
    let reached = measured.series(REACHED, &contender);
    bench.at_least(format!("{name}: % of rate reached"), reached, 95.0);
    // A limit must hold in every round, not only in the median one.
    let worst = (measured.series(PEAK, &contender)).map(|peaks| peaks.map(|_| peaks.max()));
    bench.at_most(format!("{name}: busiest second ÷ rate"), worst, 1.0);
}

/// Parts a second, without the first and the last tenth of them: in the first the backlog is still
/// being stored, and in the last only second parts may be left, each waiting for an answer.
fn steady_rate(mut arrivals: Vec<Instant>) -> f64 {
    arrivals.sort_unstable();
    let (first, last) = (arrivals.len() / 10, arrivals.len() * 9 / 10);
    (last - first) as f64 / (arrivals[last] - arrivals[first]).as_secs_f64()
}

/// The most of the sorted `arrivals` that fall within one second, wherever it starts.
fn busiest_second(arrivals: &[Instant]) -> usize {
    let second_from = |first: usize| {
        let end = arrivals[first] + Duration::from_secs(1);
        arrivals[first..].partition_point(|&arrival| arrival < end)
    };
    (0..arrivals.len()).map(second_from).max().unwrap_or(0)
}
