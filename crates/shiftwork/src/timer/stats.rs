//! What a timer shows of itself.

use crate::histogram::Histogram;

/// A timer's state, and its totals since it was made.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct TimerStats {
    /// One-shot tasks that are not due yet, and periodic tasks.
    pub pending: usize,
    /// Runs that have come due.
    pub fired: u64,
    /// Runs that panicked, apart from those of `submit_after` on an executor, which their tasks report.
    pub panicked: u64,
    /// Runs that came due and were dropped, because their executor had shut down, or was still full
    /// when the timer ended.
    pub dropped: u64,
    /// How long after its time each run was started, or first offered to its executor.
    pub lateness: Histogram,
}
