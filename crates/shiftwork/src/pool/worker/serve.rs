//! A worker's loop: taking tasks, idling and leaving.

use std::cell::Cell;
use std::sync::Arc;
use std::time::Instant;

use super::run;
use crate::channel::{TakeError, Taker};
use crate::pool::roster::{Activity, Worker};
use crate::pool::sampling::Stamp;
use crate::pool::shared::{Queued, Shared};
use crate::primitives::atomic::Ordering;
use crate::wait::{self, Backoff, Deadline};

/// Serves the queue until the worker leaves the roster, or `replace` has passed its place to a new thread.
pub(super) fn serve(
    pool: &Shared,
    worker: &Arc<Worker>,
    first: Option<Queued>,
    replace: impl Fn(&Shared, &Arc<Worker>) -> bool,
) {
    let (watched, this) = (pool.config.watches_every_task(), &**worker);
    let mut next = first;
    loop {
        if let Some(queued) = &mut next {
            if watched || queued.stamp != Stamp::UNSAMPLED || queued.job.task().is_some() {
                run::in_full(pool, worker, queued);
            } else {
                run::plainly(pool, this, &mut queued.job);
            }
            if pool.config.replace_after_panic && run::take_panicked() && replace(pool, worker) {
                return;
            }
        }
        next = None;
        if pool.over_max.load(Ordering::Relaxed) && leave(pool, this, Reason::Surplus) {
            return;
        }
        pool.channel.claim(&Idling::new(pool, this), &mut next);
        if next.is_none() && !await_task(pool, this, &mut next) {
            return;
        }
    }
}

/// Says whether the worker is still on the roster.
#[inline(never)]
fn await_task(pool: &Shared, worker: &Worker, next: &mut Option<Queued>) -> bool {
    let (idling, mut backoff) = (Idling::new(pool, worker), Backoff::default());
    loop {
        let reason = match pool.channel.wait_for_item(&idling) {
            Ok(queued) => {
                *next = Some(queued);
                return true;
            }
            Err(TakeError::Empty) => Reason::IdleSince(idling.since()),
            Err(TakeError::Closed) => Reason::Drained,
        };
        if leave(pool, worker, reason) {
            return false;
        }
        // Whoever keeps this worker from leaving may need its processor for a moment.
        backoff.snooze();
    }
}

/// A worker between two tasks.
struct Idling<'a> {
    pool: &'a Shared,
    worker: &'a Worker,
    since: Cell<Option<Instant>>,
}

impl<'a> Idling<'a> {
    #[inline(always)]
    fn new(pool: &'a Shared, worker: &'a Worker) -> Self {
        let since = Cell::new(None);
        Self {
            pool,
            worker,
            since,
        }
    }

    /// When it first went to sleep.
    fn since(&self) -> Instant {
        let since = self.since.get().unwrap_or_else(wait::now);
        self.since.set(Some(since));
        since
    }
}

impl Taker for Idling<'_> {
    const AWAITED: &'static str = "a task to run";

    #[inline(always)]
    fn claimed(&self) {
        self.worker.set(Activity::Running);
    }

    fn deadline(&self) -> Deadline {
        self.worker.set(Activity::Idle);
        let roster = self.pool.roster.lock();
        let deadline = roster.retirement(self.since());
        if roster.idle_waiters > 0 {
            self.pool.announce(roster);
        }
        deadline
    }
}

enum Reason {
    Surplus,
    IdleSince(Instant),
    Drained,
}

/// Takes the worker off the roster, if its reason still holds.
#[cold]
fn leave(pool: &Shared, worker: &Worker, reason: Reason) -> bool {
    let mut roster = pool.roster.lock();
    // Frozen, so that no task comes in between seeing the queue empty and closing the fast path.
    let mut queue = pool.channel.freeze();
    // A task that waits for its key is about to be queued by whoever has just ended its predecessor.
    let is_needed = queue.len() > 0 || (queue.reserved() > 0 && roster.confirmed() == 1);
    let may_leave = match reason {
        Reason::Surplus => roster.confirmed() > roster.limits.max,
        // Asked anew: another worker may have left meanwhile, for the very reason that woke this one.
        Reason::IdleSince(since) => !is_needed && roster.retirement(since).has_passed(),
        Reason::Drained => !is_needed,
    };
    if may_leave {
        roster.remove(worker);
        pool.follow(&roster, &mut queue);
        drop(queue);
        pool.tally.lock().completed += worker.completed();
        pool.announce(roster);
        // Whoever was woken to use this worker can start a new one instead.
        pool.channel.wake_putter();
    }
    may_leave
}
