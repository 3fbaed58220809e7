//! What a pool shows of itself.

use std::time::Duration;

use crate::histogram::Histogram;

/// A pool's state, and its totals since it was made.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PoolStats {
    /// Threads alive.
    pub threads: usize,
    /// The most threads that were alive at once.
    pub largest: usize,
    /// The core number of threads.
    pub core_threads: usize,
    /// The maximum number of threads.
    pub max_threads: usize,
    /// How long a spare thread may idle.
    pub keep_alive: Duration,
    /// The limit that was given to [`on_stuck`](super::PoolBuilder::on_stuck).
    pub stuck_after: Option<Duration>,
    /// Workers that have a task, or are about to take one.
    pub active: usize,
    /// Tasks that wait for a worker, or for their key.
    pub queued: usize,
    /// The most tasks that may wait, or `None` without a bound.
    pub queue_capacity: Option<usize>,
    /// Tasks that ran on a worker or on the caller of their scope, including those that panicked or were cancelled meanwhile.
    pub completed: u64,
    /// Those of the completed tasks that panicked.
    pub panicked: u64,
    /// Tasks that were handed back, or to the `on_full` handler. A timer's run that found no room
    /// does not count, since the timer offers it again.
    pub rejected: u64,
    /// Tasks that a when-full policy dropped.
    pub dropped: u64,
    /// Tasks that were cancelled while queued.
    pub cancelled: u64,
    /// Tasks whose deadline passed while they were queued.
    pub expired: u64,
    /// Times from submission to start. They are sampled when a thread submits over 6,000 tasks a second.
    pub wait: Histogram,
    /// Times from start to end, of the same tasks.
    pub run: Histogram,
}

/// The totals that change too seldom to need more than a mutex.
#[derive(Clone, Default)]
pub(super) struct Tally {
    /// By threads that have left, and by threads that ran a task while they waited for it.
    pub(super) completed: u64,
    pub(super) panicked: u64,
    pub(super) rejected: u64,
    pub(super) dropped: u64,
    pub(super) cancelled: u64,
    pub(super) expired: u64,
    pub(super) wait: Histogram,
    pub(super) run: Histogram,
}
