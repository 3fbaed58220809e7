//! Runs contenders in interleaved rounds and reports their ratios as Markdown.
//!
//! Rates on a shared machine move by a factor of two between runs, so only ratios from one run
//! count. Each ratio is taken round by round, and shown as a median with its extremes.

mod chart;
mod options;
mod probes;
mod program;
mod relay;
mod row;
mod series;
mod target;

use options::Options;
pub use probes::{Usage, micros, percentile, thread_cpu};
pub use program::Program;
pub use relay::Relay;
pub use row::{Measured, Metric, Round, Row};
pub use series::Series;
use target::{Goal, Target};

/// One run of a benchmark program.
pub struct Bench {
    options: Options,
    targets: Vec<Target>,
}

impl Bench {
    /// Reads the command line, or exits with the usage.
    pub fn from_args() -> Self {
        Self {
            options: Options::from_args(),
            targets: Vec::new(),
        }
    }

    /// Whether this run only checks that the workloads are correct.
    pub fn quick(&self) -> bool {
        self.options.quick
    }

    /// Whether the row of this name will be measured.
    pub fn wants(&self, row: &str) -> bool {
        !self.options.list && self.options.picks_row(row)
    }

    /// Runs the row, if it is wanted, and prints its table.
    pub fn measure<const N: usize>(&mut self, row: Row<'_, N>) -> Measured {
        if self.options.list && self.options.picks_row(row.name()) {
            println!("{row}");
        }
        if !self.wants(row.name()) {
            return row.skip();
        }
        let measured = row.run(&self.options);
        print!("{measured}");
        measured
    }

    /// Records a target that is met when the median reaches `bound`. `None` records nothing.
    pub fn at_least(&mut self, name: impl Into<String>, series: Option<Series>, bound: f64) {
        self.record(name.into(), series, Goal::AtLeast(bound));
    }

    /// Records a target that is met when the median does not pass `bound`. `None` records nothing.
    pub fn at_most(&mut self, name: impl Into<String>, series: Option<Series>, bound: f64) {
        self.record(name.into(), series, Goal::AtMost(bound));
    }

    /// Prints the targets and draws the chart, if one was asked for.
    pub fn finish(self) {
        if self.options.quick || self.targets.is_empty() {
            return;
        }
        println!("### Targets\n\n| Target | Goal | Measured | |\n|---|---|---|---|");
        for target in &self.targets {
            println!("{target}");
        }
        if let Some(path) = &self.options.chart {
            std::fs::write(path, chart::draw(&self.targets))
                .unwrap_or_else(|error| panic!("cannot write {}: {error}", path.display()));
        }
    }

    fn record(&mut self, name: String, series: Option<Series>, goal: Goal) {
        self.targets
            .extend(series.map(|series| Target { name, series, goal }));
    }
}
