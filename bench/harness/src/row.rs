//! One workload, its contenders, and what they measured.

use std::fmt;
use std::time::Duration;

use crate::options::Options;
use crate::series::Series;

/// Something that each round measures.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Metric {
    name: &'static str,
    unit: &'static str,
    higher_is_better: bool,
}

impl Metric {
    /// A metric of which more is better.
    pub const fn higher(name: &'static str, unit: &'static str) -> Self {
        Self {
            name,
            unit,
            higher_is_better: true,
        }
    }

    /// A metric of which less is better.
    pub const fn lower(name: &'static str, unit: &'static str) -> Self {
        Self {
            name,
            unit,
            higher_is_better: false,
        }
    }
}

/// What a contender is asked for.
#[derive(Clone, Copy, Debug)]
pub struct Round {
    /// How long to keep working.
    pub time: Duration,
    /// Whether only correctness matters, so that sizes should be small.
    pub quick: bool,
}

type Run<'a, const N: usize> = Box<dyn FnMut(Round) -> [f64; N] + 'a>;

/// A workload with `N` metrics. The others are compared with its first contender.
pub struct Row<'a, const N: usize> {
    name: String,
    metrics: [Metric; N],
    contenders: Vec<(String, Run<'a, N>)>,
    most_rounds: usize,
    warms_up: bool,
}

impl<'a, const N: usize> Row<'a, N> {
    /// A row with no contenders yet.
    pub fn new(name: impl Into<String>, metrics: [Metric; N]) -> Self {
        let name = name.into();
        Self {
            name,
            metrics,
            contenders: Vec::new(),
            most_rounds: usize::MAX,
            warms_up: true,
        }
    }

    /// Adds a contender. `run` does one round, checks that all the work was done, and gives a
    /// value for each metric.
    pub fn contender(
        mut self,
        name: impl Into<String>,
        run: impl FnMut(Round) -> [f64; N] + 'a,
    ) -> Self {
        self.contenders.push((name.into(), Box::new(run)));
        self
    }

    /// Caps the rounds of a slow row.
    pub fn rounds(mut self, most: usize) -> Self {
        self.most_rounds = most;
        self
    }

    /// Leaves out the discarded first round.
    pub fn without_warm_up(mut self) -> Self {
        self.warms_up = false;
        self
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn skip(&self) -> Measured {
        let entry = |(name, _): &(String, _)| Entry {
            name: name.clone(),
            rounds: Vec::new(),
        };
        Measured {
            name: self.name.clone(),
            metrics: self.metrics.to_vec(),
            entries: self.contenders.iter().map(entry).collect(),
        }
    }

    pub(crate) fn run(mut self, options: &Options) -> Measured {
        let mut measured = self.skip();
        let round = Round {
            time: options.round_time,
            quick: options.quick,
        };
        let mut order: Vec<_> = (self.contenders.iter_mut().zip(&mut measured.entries))
            .filter(|((name, _), _)| options.picks_contender(name))
            .map(|((_, run), entry)| (run, entry))
            .collect();
        if self.warms_up && !options.quick {
            for (run, _) in &mut order {
                run(round);
            }
        }
        for _ in 0..options.rounds.min(self.most_rounds) {
            for (run, entry) in &mut order {
                entry.rounds.push(run(round).to_vec());
            }
            // Nobody always runs first, or always after the same contender.
            order.reverse();
        }
        measured
    }
}

impl<const N: usize> fmt::Display for Row<'_, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> = self
            .contenders
            .iter()
            .map(|(name, _)| name.as_str())
            .collect();
        write!(f, "{}: {}", self.name, names.join(", "))
    }
}

/// The results of a row. What the filters left out reads as `None`.
pub struct Measured {
    name: String,
    metrics: Vec<Metric>,
    entries: Vec<Entry>,
}

struct Entry {
    name: String,
    /// For each round, a value for each metric.
    rounds: Vec<Vec<f64>>,
}

impl Entry {
    fn series(&self, column: usize) -> Series {
        Series(self.rounds.iter().map(|values| values[column]).collect())
    }
}

impl Measured {
    /// What one contender measured. Panics if the row has no such metric or contender.
    pub fn series(&self, metric: Metric, contender: &str) -> Option<Series> {
        let column = self.metrics.iter().position(|&known| known == metric);
        let entry = self.entries.iter().find(|entry| entry.name == contender);
        let (Some(column), Some(entry)) = (column, entry) else {
            panic!(
                "{} does not measure {} for {contender}",
                self.name, metric.name
            )
        };
        (!entry.rounds.is_empty()).then(|| entry.series(column))
    }

    /// `ours` divided, round by round, by whichever of `peers` has the best median.
    pub fn ratio(&self, metric: Metric, ours: &str, peers: &[&str]) -> Option<Series> {
        let peers = peers.iter().map(|peer| self.series(metric, peer));
        let mut peers: Vec<Series> = peers.collect::<Option<_>>()?;
        peers.sort_by(|a, b| a.median().total_cmp(&b.median()));
        let best = if metric.higher_is_better {
            peers.last()
        } else {
            peers.first()
        };
        Some(self.series(metric, ours)?.over(best?))
    }

    /// The worst round of `ours`, divided by the best of the `peers`' worst rounds.
    pub fn worst_round_ratio(&self, metric: Metric, ours: &str, peers: &[&str]) -> Option<Series> {
        let higher = metric.higher_is_better;
        let worst = if higher { Series::min } else { Series::max };
        let better = if higher { f64::max } else { f64::min };
        let worst_of = |contender| self.series(metric, contender).as_ref().map(worst);
        let peers: Vec<_> = peers.iter().copied().map(worst_of).collect::<Option<_>>()?;
        let best = peers.into_iter().reduce(better)?;
        Some(Series(vec![worst_of(ours)? / best]))
    }
}

impl fmt::Display for Measured {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ran: Vec<_> = self
            .entries
            .iter()
            .filter(|entry| !entry.rounds.is_empty())
            .collect();
        let Some(first) = ran.first() else {
            return Ok(());
        };
        write!(f, "### {}\n\n| |", self.name)?;
        for Metric { name, unit, .. } in &self.metrics {
            write!(f, " {name}, {unit} | {} ÷ this |", first.name)?;
        }
        writeln!(f, "\n|---|{}", "---|---|".repeat(self.metrics.len()))?;
        for entry in &ran {
            write!(f, "| {} |", entry.name)?;
            for column in 0..self.metrics.len() {
                let series = entry.series(column);
                write!(f, " {series} |")?;
                if entry.name != first.name && series.min() > 0.0 {
                    write!(f, " {}", first.series(column).over(&series))?;
                }
                write!(f, " |")?;
            }
            writeln!(f)?;
        }
        writeln!(f)
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use super::*;

    const RATE: Metric = Metric::higher("rate", "M/s");
    const WAIT: Metric = Metric::lower("wait", "µs");

    /// Runs three contenders, and tells the order in which they ran.
    fn run(arguments: &[&str]) -> (Measured, String) {
        let order = RefCell::new(String::new());
        let mut row = Row::new("row", [RATE, WAIT]);
        for (name, value) in [("a", 8.0), ("b", 2.0), ("c", 4.0)] {
            let order = &order;
            row = row.contender(name, move |_| {
                order.borrow_mut().push_str(name);
                [value, value]
            });
        }
        let measured = row.run(&Options::parse(lexopt::Parser::from_args(arguments)).unwrap());
        (measured, order.take())
    }

    #[test]
    fn rounds_interleave_after_a_warm_up() {
        assert_eq!(run(&["--rounds", "2"]).1, "abcabccba");
    }

    #[test]
    fn a_ratio_is_taken_against_the_best_peer() {
        let (measured, _) = run(&[]);
        assert_eq!(
            measured.ratio(RATE, "a", &["b", "c"]).unwrap().median(),
            2.0
        );
        assert_eq!(
            measured.ratio(WAIT, "a", &["b", "c"]).unwrap().median(),
            4.0
        );
    }

    #[test]
    fn the_worst_round_is_held_against_the_best_of_the_peers_worst() {
        let mut measured = run(&["--rounds", "2"]).0;
        measured.entries[0].rounds[1] = vec![6.0, 18.0];
        measured.entries[1].rounds[1] = vec![9.0, 9.0];
        let ratio = |metric| measured.worst_round_ratio(metric, "a", &["b", "c"]);
        assert_eq!(
            [RATE, WAIT].map(|metric| ratio(metric).unwrap().0),
            [[1.5], [4.5]]
        );
    }

    #[test]
    fn there_is_no_ratio_when_a_peer_was_left_out() {
        let (measured, order) = run(&["--quick", "--only", "a,b"]);
        assert_eq!(order, "ab");
        assert!(measured.ratio(RATE, "a", &["b", "c"]).is_none());
    }
}
