//! A worker's life: being hired, serving the queue and leaving.

mod hire;
mod run;

use std::cell::Cell;
use std::sync::Arc;
use std::time::Instant;

pub(super) use hire::hire;
use run::Run;

use super::roster::{Activity, Worker};
use super::shared::{Queued, Shared};
use crate::channel::{TakeError, Taker};
use crate::sync::atomic::Ordering;
use crate::wait::{self, Deadline};

/// Serves the queue until the worker leaves the roster, or has passed its place to a new thread.
fn serve(pool: &Shared, worker: &Arc<Worker>, first: Option<Queued>) {
    let watched = pool.config.watches_every_task();
    // Says whether this thread has been replaced.
    let run = |queued: Queued| {
        let run = Run::on(pool, worker, queued.stamp, watched);
        queued.job.run_on(&run);
        run.panicked() && pool.config.replace_after_panic && hire::replace(pool, worker)
    };
    if first.is_some_and(run) {
        return;
    }
    loop {
        if pool.over_max.load(Ordering::Relaxed) && leave(pool, worker, Reason::Surplus) {
            return;
        }
        let idling = Idling {
            pool,
            worker,
            since: Cell::new(None),
        };
        let gone = match pool.channel.take(&idling) {
            Ok(queued) => run(queued),
            Err(TakeError::Empty) => leave(pool, worker, Reason::IdleTooLong),
            Err(TakeError::Closed) => leave(pool, worker, Reason::Drained),
        };
        if gone {
            return;
        }
    }
}

/// A worker between two tasks.
struct Idling<'a> {
    pool: &'a Shared,
    worker: &'a Worker,
    since: Cell<Option<Instant>>,
}

impl Taker for Idling<'_> {
    const AWAITED: &'static str = "a task to run";

    #[inline(always)]
    fn claimed(&self) {
        self.worker.set(Activity::Running);
    }

    fn deadline(&self) -> Deadline {
        let since = self.since.get().unwrap_or_else(wait::now);
        self.since.set(Some(since));
        self.worker.set(Activity::Idle);
        let roster = self.pool.roster.lock();
        let deadline = match roster.confirmed() {
            threads if threads > roster.limits.max => Deadline::At(since),
            threads if threads > roster.limits.kept() => {
                Deadline::since(since, roster.limits.keep_alive)
            }
            _ => Deadline::Never,
        };
        if roster.idle_waiters > 0 {
            self.pool.announce(roster);
        }
        deadline
    }
}

enum Reason {
    Surplus,
    IdleTooLong,
    Drained,
}

/// Takes the worker off the roster, if its reason still holds.
#[cold]
fn leave(pool: &Shared, worker: &Worker, reason: Reason) -> bool {
    let mut roster = pool.roster.lock();
    // Frozen, so that no task comes in between seeing the queue empty and closing the fast path.
    let mut queue = pool.channel.freeze();
    let (threads, limits) = (roster.confirmed(), roster.limits);
    let may_leave = match reason {
        Reason::Surplus => threads > limits.max,
        Reason::IdleTooLong => threads > limits.kept() && queue.len() == 0,
        Reason::Drained => true,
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
