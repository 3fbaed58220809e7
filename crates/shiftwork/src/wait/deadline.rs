//! When a wait gives up.

use std::time::{Duration, Instant};

use super::clock::now;

/// An instant, or never. One too distant to represent is never, so any `Duration` is safe.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Deadline {
    At(Instant),
    Never,
}

impl Deadline {
    pub(crate) fn after(wait: Duration) -> Self {
        Self::since(now(), wait)
    }

    pub(crate) fn since(start: Instant, wait: Duration) -> Self {
        start.checked_add(wait).map_or(Self::Never, Self::At)
    }

    pub(crate) fn instant(self) -> Option<Instant> {
        match self {
            Self::At(instant) => Some(instant),
            Self::Never => None,
        }
    }

    pub(crate) fn has_passed(self) -> bool {
        self.instant().is_some_and(|at| at <= now())
    }
}
