//! The pool, queue and timer beside their peers. `--help` lists the options.
//!
//! Shiftwork runs with its default settings and features; each peer with its best ordinary ones.

mod heap;
mod java;
mod load;
mod pool;
mod pools;
mod queue;
mod tally;
mod timer;

use harness::{Bench, Metric};

#[global_allocator]
static ALLOCATOR: heap::Metered = heap::Metered;

const OURS: &str = "shiftwork";
const RATE: Metric = Metric::higher("rate", "M/s");
const P50: Metric = Metric::lower("p50", "µs");
const P99: Metric = Metric::lower("p99", "µs");
const CPU: Metric = Metric::lower("CPU a task", "µs");
const WAKE_UPS: Metric = Metric::lower("wake-ups", "a round");

fn main() {
    let mut bench = Bench::from_args();
    pool::measure(&mut bench);
    queue::measure(&mut bench);
    timer::measure(&mut bench);
    bench.finish();
}
