//! The rows, and what several of them share.

mod growth;
mod idle;
mod import;
mod lists;
mod machine;
mod rate;
mod throughput;
mod urgent;
mod waiting;

use std::time::Duration;

use harness::{Bench, Metric, micros, percentile};

use crate::service::{Service, Setup};
use crate::sink::Behaviour;

const P50: Metric = Metric::lower("p50", "µs");
const P99: Metric = Metric::lower("p99", "µs");

pub fn measure(bench: &mut Bench) {
    machine::measure(bench);
    throughput::measure(bench);
    rate::measure(bench);
    urgent::measure(bench);
    waiting::measure(bench);
    idle::measure(bench);
    growth::measure(bench);
    lists::measure(bench);
    import::measure(bench);
}

/// The values of [`P50`] and [`P99`].
fn spread(mut samples: Vec<Duration>) -> [f64; 2] {
    [50.0, 99.0].map(|percent| micros(percentile(&mut samples, percent)))
}

fn millis(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1e3
}

/// A service whose gateway takes so many parts a second, answers at once and never reports.
fn with_rate(rate: u32) -> Service {
    let setup = Setup {
        window: 64,
        gateway_settings: &format!("rate = {rate}"),
        sink: Behaviour::INSTANT_WITHOUT_REPORTS,
        ..Setup::USUAL
    };
    setup.start()
}

/// The same, with a million bulk messages waiting in the campaign `sale`.
fn with_campaign(rate: u32, quick: bool) -> Service {
    let mut service = with_rate(rate);
    let count = if quick { 3_000 } else { 1_000_000 };
    let numbers = service.recipients.take(count);
    let status = service.start_import("sale", numbers).wait();
    assert!(status.expect("it ends").success(), "the import failed");
    service
}
