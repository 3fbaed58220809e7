//! A measured series held against a goal.

use std::fmt;

use crate::series::Series;

#[derive(Clone, Copy)]
pub(crate) enum Goal {
    AtLeast(f64),
    AtMost(f64),
}

pub(crate) struct Target {
    pub(crate) name: String,
    pub(crate) series: Series,
    pub(crate) goal: Goal,
}

impl Target {
    pub(crate) fn is_met(&self) -> bool {
        match self.goal {
            Goal::AtLeast(bound) => self.series.median() >= bound,
            Goal::AtMost(bound) => self.series.median() <= bound,
        }
    }
}

impl fmt::Display for Goal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::AtLeast(bound) => write!(f, "≥ {bound}"),
            Self::AtMost(bound) => write!(f, "≤ {bound}"),
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verdict = if self.is_met() { "met" } else { "**missed**" };
        write!(
            f,
            "| {} | {} | {} | {verdict} |",
            self.name, self.goal, self.series
        )
    }
}
