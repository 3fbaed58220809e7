//! Importing a campaign beside a running service: its time and memory at two sizes, and how long
//! urgent messages wait meanwhile.

use std::process::Child;
use std::time::{Duration, Instant};

use harness::{Bench, Metric, Round, Row, percentile};

use super::{millis, with_rate};
use crate::traffic::Message;

const TIME: Metric = Metric::lower("time", "s");
const MEMORY: Metric = Metric::lower("peak memory", "MB");
const URGENT_P50: Metric = Metric::lower("urgent p50", "ms");
const URGENT_P99: Metric = Metric::lower("urgent p99", "ms");
const SMALL: &str = "100,000 rows";
const LARGE: &str = "1,000,000 rows";

pub fn measure(bench: &mut Bench) {
    for (order, shuffled) in [("sorted", false), ("shuffled", true)] {
        let name = format!("import/{order}");
        let row = Row::new(&name, [TIME, MEMORY, URGENT_P50, URGENT_P99])
            .rounds(3)
            .without_warm_up()
            .contender(SMALL, move |round| import(100_000, shuffled, round))
            .contender(LARGE, move |round| import(1_000_000, shuffled, round));
        let measured = bench.measure(row);
        let growth = measured.ratio(TIME, LARGE, &[SMALL]);
        bench.at_most(format!("{name}: time of 1M rows ÷ 100,000"), growth, 12.0);
        let memory = measured.series(MEMORY, LARGE);
        bench.at_most(format!("{name}: MB for 1M rows"), memory, 150.0);
    }
}

fn import(rows: usize, shuffled: bool, round: Round) -> [f64; 4] {
    let mut service = with_rate(1000);
    let mut numbers: Vec<u64> =
        (service
            .recipients
            .take(if round.quick { rows / 500 } else { rows }))
        .collect();
    if shuffled {
        fastrand::Rng::with_seed(1).shuffle(&mut numbers);
    }
    let mut send = service.start_import("sale", numbers);
    let start = Instant::now();
    let (mut peak, mut waits) = (0.0, Vec::new());
    let time = loop {
        peak = peak_megabytes(&send).unwrap_or(peak);
        let code = Message::code(service.recipients.take(1).start);
        waits.push(service.time_to_gateway(&code));
        std::thread::sleep(Duration::from_millis(20));
        if let Some(status) = send.try_wait().expect("it can be waited for") {
            assert!(status.success(), "the import failed");
            break start.elapsed();
        }
    };
    let mut wait = |percent| millis(percentile(&mut waits, percent));
    [time.as_secs_f64(), peak, wait(50.0), wait(99.0)]
}

/// The most memory that a process has had resident so far, while it runs, on Linux.
fn peak_megabytes(process: &Child) -> Option<f64> {
    let status = std::fs::read_to_string(format!("/proc/{}/status", process.id())).ok()?;
    let kilobytes = status.split_once("VmHWM:")?.1.split_whitespace().next()?;
    Some(kilobytes.parse::<f64>().ok()? * 1024.0 / 1e6)
}
