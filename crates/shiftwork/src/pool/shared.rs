//! What a pool's handles and threads share.
//!
//! Locks are taken in this order: the roster, the channel's back, the channel's front, and last the
//! tally or a worker's own. The channel is closed under the roster's lock, so under that lock a pool
//! is for certain running or shut down.
//!
//! | State | Accepts | Runs the queue | Is |
//! |---|---|---|---|
//! | running | yes | yes | the channel is open |
//! | shut down | no | yes | the channel is closed |
//! | stopping | no | no | it has also been emptied, and `stopping` is set |
//! | terminated | no | no | it is closed, and nothing on the roster is unfinished |

use std::sync::{Arc, Weak};
use std::time::Instant;

use super::config::{Config, Limits, Priority};
use super::roster::{Activity, Roster};
use super::sampling::Stamp;
use super::stats::{PoolStats, Tally};
use crate::channel::{Channel, Frozen, WakeOrder, bound};
use crate::job::Job;
use crate::primitives::atomic::{AtomicBool, AtomicIsize, Ordering};
use crate::primitives::{Mutex, Padded};
use crate::timer::{Timer, TimerHandle};
use crate::wait::{self, Monitor, MonitorGuard};

#[repr(C, align(64))]
pub(super) struct Queued {
    pub(super) job: Job,
    pub(super) stamp: Stamp,
}

const _: () = assert!(size_of::<Queued>() == 64, "a task fills one cache line");

pub(super) type FrozenQueue<'a> = Frozen<'a, Queued, { Priority::LANES }>;

pub(super) struct Shared {
    pub(super) channel: Channel<Queued, { Priority::LANES }>,
    pub(super) roster: Padded<Monitor<Roster>>,
    pub(super) tally: Padded<Mutex<Tally>>,
    /// Tickets in the channel whose tasks were cancelled, expired or run by a joiner. They take no
    /// room. It can be below zero for a moment, when a worker meets one that is not counted yet.
    stale: Padded<AtomicIsize>,
    /// Hints that follow the roster: it has more threads than the maximum, or at least as many.
    pub(super) over_max: AtomicBool,
    pub(super) at_max: AtomicBool,
    pub(super) stopping: AtomicBool,
    pub(super) config: Config,
    pub(super) stuck_timer: Option<TimerHandle>,
    pub(super) epoch: Instant,
    pub(super) this: Weak<Self>,
}

impl Shared {
    pub(super) fn new(config: Config, limits: Limits, queue_capacity: usize) -> Arc<Self> {
        let channel = Channel::new(queue_capacity, WakeOrder::Newest);
        channel.freeze().set_gate(true, false);
        let watch = |_| {
            Timer::builder()
                .name(format!("{}-watch", config.name))
                .build_unowned()
        };
        Arc::new_cyclic(|this| Self {
            channel,
            roster: Padded(Monitor::new(Roster::new(limits))),
            tally: Padded::default(),
            stale: Padded(AtomicIsize::new(0)),
            over_max: AtomicBool::new(false),
            at_max: AtomicBool::new(false),
            stopping: AtomicBool::new(false),
            stuck_timer: config.on_stuck.as_ref().map(watch),
            config: config.clone(),
            epoch: wait::now(),
            this: this.clone(),
        })
    }

    /// Brings the fast paths in line with a changed roster. A task may skip the roster only while
    /// it is sure of a worker, and would not start one.
    pub(super) fn follow(&self, roster: &Roster, queue: &mut FrozenQueue<'_>) {
        let (threads, limits) = (roster.confirmed(), &roster.limits);
        queue.set_gate(threads < limits.eager(), threads >= limits.least());
        self.at_max.store(threads >= limits.max, Ordering::Relaxed);
        self.over_max.store(threads > limits.max, Ordering::Relaxed);
    }

    pub(super) fn stale(&self) -> usize {
        self.stale.load(Ordering::Relaxed).max(0).unsigned_abs()
    }

    /// A ticket in the channel has lost its task, which makes room.
    pub(super) fn ticket_went_stale(&self) {
        // A putter reads the count under the front lock, which the wake-up takes next.
        self.stale.fetch_add(1, Ordering::Relaxed);
        self.channel.wake_putter();
    }

    pub(super) fn stale_ticket_left(&self) {
        self.stale.fetch_sub(1, Ordering::Relaxed);
    }

    /// Unlocks the roster and wakes its waiters. If the pool is idle, all who wait for that return,
    /// even if the first of them submits again before the others have run.
    pub(super) fn announce(&self, mut roster: MonitorGuard<'_, Roster>) {
        if roster.idle_waiters > 0 && self.is_idle(&roster) {
            roster.idle_moments += 1;
        }
        if self.is_terminated(&roster)
            && let Some(timer) = &self.stuck_timer
        {
            timer.shutdown();
        }
        roster.notify_all();
    }

    pub(super) fn is_idle(&self, roster: &Roster) -> bool {
        let queue = self.channel.freeze();
        queue.len() + queue.reserved() == 0
            && roster
                .workers
                .iter()
                .all(|worker| worker.is(Activity::Idle))
    }

    pub(super) fn is_terminated(&self, roster: &Roster) -> bool {
        self.channel.is_closed() && roster.unfinished == 0
    }

    pub(super) fn stats(&self) -> PoolStats {
        let roster = self.roster.lock();
        let queue = self.channel.freeze();
        let waiting = queue.len().saturating_sub(self.stale());
        let (free, held) = (roster.free_workers(usize::MAX), queue.reserved());
        let capacity = roster.nominal_capacity.unwrap_or(self.channel.capacity());
        drop(queue);
        let tally = self.tally.lock().clone();
        let by_workers: u64 = roster.workers.iter().map(|worker| worker.completed()).sum();
        let spoken_for = waiting.min(free);
        PoolStats {
            threads: roster.confirmed(),
            largest: roster.largest,
            core_threads: roster.limits.core,
            max_threads: roster.limits.max,
            keep_alive: roster.limits.keep_alive,
            stuck_after: self.config.on_stuck.as_ref().map(|(limit, _)| *limit),
            active: (roster.confirmed() + spoken_for).saturating_sub(free),
            queued: waiting - spoken_for + held,
            queue_capacity: bound(capacity),
            completed: tally.completed + by_workers,
            panicked: tally.panicked,
            rejected: tally.rejected,
            dropped: tally.dropped,
            cancelled: tally.cancelled,
            expired: tally.expired,
            wait: tally.wait,
            run: tally.run,
        }
    }
}
