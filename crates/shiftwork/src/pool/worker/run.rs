//! The pool's side of running one task: hooks, timing and counters.

use std::cell::Cell;
use std::sync::Arc;
use std::time::Instant;

use crate::job::Job;
use crate::key::Key;
use crate::panic;
use crate::pool::config::TaskInfo;
use crate::pool::roster::{Activity, Worker};
use crate::pool::sampling::Stamp;
use crate::pool::shared::{Queued, Shared};
use crate::primitives::atomic::Ordering;
use crate::primitives::per_thread;
use crate::task::{Home, Host, Origin, Panic, Runnable, context};
use crate::timer::Alarm;
use crate::wait::{self, Deadline};
use crate::workers::{WorkerState, WorkerStats};

per_thread! {
    static HAS_PANICKED: Cell<bool> = Cell::new(false);
}

/// Whether a task has panicked on this thread since the last call.
pub(super) fn take_panicked() -> bool {
    HAS_PANICKED.with(Cell::take)
}

/// Runs a closure that nothing but the counters has to hear of.
#[inline(always)]
pub(super) fn plainly(pool: &Shared, worker: &Worker, job: &mut Job) {
    if let Err(panic) = job.call() {
        after_task(pool, None, Some(&panic));
        panic.dispose();
    }
    worker.complete_task();
}

/// Runs any task.
#[inline(never)]
pub(super) fn in_full(pool: &Shared, worker: &Arc<Worker>, queued: &mut Queued) {
    queued.job.run_on(&Run {
        pool,
        worker,
        stamp: queued.stamp,
        watched: pool.config.watches_every_task() || queued.stamp != Stamp::UNSAMPLED,
        watch: Cell::new(None),
    });
}

/// A task that a worker has taken from the queue.
struct Run<'a> {
    pool: &'a Shared,
    worker: &'a Arc<Worker>,
    stamp: Stamp,
    /// Whether there is more to do than to count it, even if it has no name.
    watched: bool,
    watch: Cell<Option<(Instant, Option<Alarm>)>>,
}

impl Run<'_> {
    fn begin_watched(&self, name: Option<&Arc<str>>) {
        let began = wait::now();
        let mut shown = self.worker.shown.lock();
        (shown.task, shown.began) = (name.cloned(), Some((began, self.worker.completed())));
        drop(shown);
        self.watch.set(Some((began, self.set_stuck_alarm())));
        before_task(self.pool, name);
    }

    fn set_stuck_alarm(&self) -> Option<Alarm> {
        let (limit, callback) = self.pool.config.on_stuck.clone()?;
        let (worker, completed) = (self.worker.clone(), self.worker.completed());
        let report = move || {
            let stats = worker.stats();
            if stats.running_for.is_some() && worker.completed() == completed {
                callback(&stats);
            }
        };
        self.pool.stuck_timer.as_ref()?.after(limit, report).ok()
    }

    fn end_watched(&self, name: Option<&Arc<str>>, panic: Option<&Panic>) {
        after_task(self.pool, name, panic);
        let Some((began, alarm)) = self.watch.take() else {
            return;
        };
        if let Some(alarm) = alarm {
            alarm.cancel();
        }
        if name.is_some() {
            self.worker.shown.lock().task = None;
        }
        if self.stamp != Stamp::UNSAMPLED {
            let (ended, weight) = (wait::now(), self.stamp.weight());
            let mut tally = self.pool.tally.lock();
            tally
                .wait
                .record(self.stamp.age(self.pool.epoch, began), weight);
            tally.run.record(ended - began, weight);
        }
    }
}

impl Host for Run<'_> {
    fn begin(&self, name: Option<&Arc<str>>) {
        if self.watched || name.is_some() {
            self.begin_watched(name);
        }
    }

    fn end(&self, name: Option<&Arc<str>>, panic: Option<&Panic>) {
        if self.watched || name.is_some() || panic.is_some() {
            self.end_watched(name, panic);
        }
        self.worker.complete_task();
    }

    fn expired(&self) {
        self.pool.tally.lock().expired += 1;
        self.worker.set(Activity::Free);
    }

    fn stale(&self, origin: Option<&Origin>) {
        self.worker.set(Activity::Free);
        if origin.is_some() {
            self.pool.stale_ticket_left();
        }
    }
}

/// A queued task that a worker runs in the middle of another, because it has joined it.
struct NestedRun<'a>(&'a Shared);

impl Host for NestedRun<'_> {
    fn begin(&self, name: Option<&Arc<str>>) {
        self.0.ticket_went_stale();
        before_task(self.0, name);
    }

    fn end(&self, name: Option<&Arc<str>>, panic: Option<&Panic>) {
        after_task(self.0, name, panic);
        self.0.tally.lock().completed += 1;
    }

    fn expired(&self) {
        self.0.withdrawn(0, true);
    }
}

/// A scoped task that runs on the thread which waits for it.
pub(in crate::pool) struct CallerRun<'a> {
    pool: &'a Shared,
    stuck_alarm: Cell<Option<Alarm>>,
}

impl<'a> CallerRun<'a> {
    pub(in crate::pool) fn new(pool: &'a Shared) -> Self {
        let stuck_alarm = Cell::new(None);
        Self { pool, stuck_alarm }
    }

    fn set_stuck_alarm(&self) -> Option<Alarm> {
        // A worker has an alarm already, for the task that it is in.
        let on_stuck = self.pool.config.on_stuck.as_ref();
        let (limit, callback) = on_stuck.filter(|_| !context::works_for(self.pool))?.clone();
        let (thread, began) = (std::thread::current(), wait::now());
        let report = move || {
            callback(&WorkerStats {
                name: thread.name().unwrap_or_default().to_owned(),
                state: WorkerState::Running,
                task: None,
                running_for: Some(wait::now() - began),
            });
        };
        self.pool.stuck_timer.as_ref()?.after(limit, report).ok()
    }
}

impl Host for CallerRun<'_> {
    fn begin(&self, name: Option<&Arc<str>>) {
        self.stuck_alarm.set(self.set_stuck_alarm());
        before_task(self.pool, name);
    }

    fn end(&self, name: Option<&Arc<str>>, panic: Option<&Panic>) {
        NestedRun(self.pool).end(name, panic);
        self.stuck_alarm.take().inspect(|alarm| _ = alarm.cancel());
    }
}

impl Home for Shared {
    fn withdrawn(&self, _token: u64, expired: bool) {
        let mut tally = self.tally.lock();
        *(if expired {
            &mut tally.expired
        } else {
            &mut tally.cancelled
        }) += 1;
        drop(tally);
        self.ticket_went_stale();
    }

    fn release_key(&self, task: &dyn Runnable, key: &Key, origin: &Origin) {
        self.pass_key_on(task, key, origin.token());
    }

    fn is_stopping(&self) -> bool {
        // The worker's own lock orders this with the wake-up that follows the store.
        self.stopping.load(Ordering::Relaxed)
    }

    fn help(&self, task: Arc<dyn Runnable>, until: Option<Deadline>) -> bool {
        if self.config.joins_only_wait {
            return false;
        }
        let Some(key) = task.origin().and_then(|origin| origin.key.as_ref()) else {
            context::run(task, &NestedRun(self));
            return false;
        };
        // Its predecessors come first.
        loop {
            let mut roster = self.roster.lock();
            let Some(holder) = roster.keys.holder(key).filter(|_| task.is_queued()) else {
                return false;
            };
            if holder.is_queued() {
                let holder = holder.clone();
                drop(roster);
                context::run(holder, &NestedRun(self));
            } else if let Some(until) = until.filter(|until| !until.has_passed()) {
                roster.key_waiters += 1;
                roster.wait(until, "a task's key").key_waiters -= 1;
            } else {
                return true;
            }
        }
    }
}

fn info(name: Option<&Arc<str>>) -> TaskInfo<'_> {
    let name = name.map(|name| &**name);
    TaskInfo { name }
}

fn before_task(pool: &Shared, name: Option<&Arc<str>>) {
    if let Some(hook) = &pool.config.before_task {
        panic::contain(|| hook(info(name)));
    }
}

fn after_task(pool: &Shared, name: Option<&Arc<str>>, panic: Option<&Panic>) {
    if let Some(panic) = panic {
        HAS_PANICKED.with(|flag| flag.set(true));
        pool.tally.lock().panicked += 1;
        if let Some(hook) = &pool.config.on_panic {
            panic::contain(|| hook(info(name), panic));
        }
    }
    if let Some(hook) = &pool.config.after_task {
        panic::contain(|| hook(info(name)));
    }
}
