//! What the rows of every kind report.

use harness::{Bench, Metric, Row};

pub const OURS: &str = "shiftwork";
pub const RATE: Metric = Metric::higher("rate", "M/s");
pub const P50: Metric = Metric::lower("p50", "µs");
pub const P99: Metric = Metric::lower("p99", "µs");
pub const P999: Metric = Metric::lower("p99.9", "µs");
pub const CPU: Metric = Metric::lower("CPU a task", "µs");
const WAKE_UPS: Metric = Metric::lower("wake-ups", "a round");

/// The row of wake-ups while `part` has nothing to do, and its target of none.
pub fn measure_idle<'a>(
    bench: &mut Bench,
    part: &str,
    contenders: impl FnOnce(Row<'a, 1>) -> Row<'a, 1>,
) {
    let name = format!("{part}/idle");
    let idle = bench.measure(contenders(Row::new(&name, [WAKE_UPS])).without_warm_up());
    bench.at_most(format!("{name} wake-ups"), idle.series(WAKE_UPS, OURS), 0.0);
}
