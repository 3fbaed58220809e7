//! The wait before a gateway that takes nothing is tried again. It doubles with each failed try.

use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

/// By default there has been no failure.
#[derive(Default)]
pub(super) struct Backoff {
    /// The length of the last wait.
    pub(super) wait: Duration,
    /// When that ends.
    pub(super) until: Option<Instant>,
}

impl Backoff {
    /// Failures that come during a wait are the answers to one burst, and count as one.
    pub(super) fn note_failure(&mut self, now: Instant, waits: RangeInclusive<Duration>) {
        if self.until <= Some(now) {
            self.wait = (self.wait * 2).clamp(*waits.start(), *waits.end());
            self.until = Some(now + self.wait);
        }
    }
}
