//! Owning a pool: tuning it, watching it and ending it.

use std::fmt;
use std::ops::{Deref, RangeInclusive};
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use super::config::{ConfigError, Limits};
use super::roster::Activity;
use super::shared::Shared;
use super::stats::PoolStats;
use super::worker;
use crate::job::Job;
use crate::primitives::atomic::Ordering;
use crate::task::{TaskError, context};
use crate::wait::{Deadline, Thread};
use crate::workers::{Stragglers, WorkerState, WorkerStats};

/// A thread pool. Its methods are those of [`PoolHandle`].
///
/// Dropping it is [`terminate`](PoolHandle::terminate): what is queued runs, and the threads are
/// joined. Dropped during a panic, it drops what is queued, asks running tasks to stop and does not wait.
///
/// ```
/// use std::time::Duration;
/// use shiftwork::{Pool, WhenFull};
///
/// let pool = Pool::builder()
///     .name("sender")
///     .threads(3..=9)
///     .keep_alive(Duration::from_secs(10))
///     .queue_capacity(100)
///     .when_full(WhenFull::Reject)
///     .build()?;
/// pool.execute(|| println!("hello"))?;
/// assert_eq!(pool.submit(|| 6 * 7)?.join()?, 42);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct Pool(pub(super) PoolHandle);

/// Uses a [`Pool`] from anywhere, without keeping it alive. Two are equal if their pool is the same.
///
/// ```
/// let pool = shiftwork::Pool::fixed(2);
/// let handle = pool.handle();
/// let parent = pool.submit(move || handle.submit(|| 6 * 7))?;
/// assert_eq!(parent.join()??.join()?, 42);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct PoolHandle(pub(super) Arc<Shared>);

impl Deref for Pool {
    type Target = PoolHandle;

    #[inline(always)]
    fn deref(&self) -> &PoolHandle {
        &self.0
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.abandon();
        } else {
            self.terminate();
        }
    }
}

impl PoolHandle {
    /// A handle for another thread.
    pub fn handle(&self) -> Self {
        self.clone()
    }

    /// What its threads are named after.
    pub fn name(&self) -> &str {
        &self.0.config.name
    }

    /// The pool's state and totals.
    pub fn stats(&self) -> PoolStats {
        self.0.stats()
    }

    /// What each thread is doing, oldest first.
    pub fn workers(&self) -> Vec<WorkerStats> {
        let workers = self.0.roster.lock().workers.clone();
        let stats = workers.iter().map(|worker| worker.stats());
        // A worker has no name until its thread has started.
        stats.filter(|stats| !stats.name.is_empty()).collect()
    }

    /// Starts idle threads up to the core number, and says how many it started.
    pub fn prestart(&self) -> usize {
        self.start_threads(usize::MAX, |limits| limits.core)
    }

    fn start_threads(&self, most: usize, up_to: impl Fn(&Limits) -> usize) -> usize {
        let pool = &*self.0;
        let start_one = |_: &usize| {
            let mut roster = pool.roster.lock();
            if pool.channel.is_closed() || roster.workers.len() >= up_to(&roster.limits) {
                return false;
            }
            let worker = roster.reserve();
            drop(roster);
            let Ok(go) = worker::hire(pool, &worker) else {
                return false;
            };
            worker.set(Activity::Free);
            go.complete(None);
            true
        };
        (0..most).take_while(start_one).count()
    }

    /// Changes the core and the maximum number of threads in one step.
    ///
    /// New core threads start at once for tasks that are queued. Threads above the new maximum end
    /// after their task, and those above the new core number after their keep-alive.
    pub fn resize(&self, threads: RangeInclusive<usize>) -> Result<(), ConfigError> {
        self.change_limits(|limits| limits.with_threads(threads))?;
        self.start_threads(self.stats().queued, Limits::eager);
        Ok(())
    }

    /// Changes the keep-alive, also for threads that are idling now.
    pub fn set_keep_alive(&self, keep_alive: Duration) {
        let changed = self.change_limits(|limits| Limits {
            keep_alive,
            ..limits
        });
        changed.expect("every keep-alive is valid");
    }

    fn change_limits(&self, change: impl FnOnce(Limits) -> Limits) -> Result<(), ConfigError> {
        let mut roster = self.0.roster.lock();
        let limits = change(roster.limits);
        limits.check((roster.nominal_capacity).unwrap_or(self.0.channel.capacity()))?;
        roster.limits = limits;
        self.0.follow(&roster, &mut self.0.channel.freeze());
        drop(roster);
        self.0.channel.wake_all();
        Ok(())
    }

    /// Changes the queue's capacity; `usize::MAX` removes the bound. Shrinking drops no task.
    pub fn set_queue_capacity(&self, capacity: usize) -> Result<(), ConfigError> {
        let mut roster = self.0.roster.lock();
        roster.limits.check(capacity)?;
        roster.nominal_capacity = None;
        self.0.channel.freeze().set_capacity(capacity);
        drop(roster);
        self.0.channel.wake_all();
        Ok(())
    }

    /// Waits for a moment when no task is queued or running.
    ///
    /// # Panics
    ///
    /// On one of the pool's own workers, where that moment could never come.
    pub fn wait_idle(&self) {
        self.wait_idle_timeout(Duration::MAX);
    }

    /// Like [`wait_idle`](Self::wait_idle), for at most `wait`. Says whether the moment came.
    ///
    /// # Panics
    ///
    /// On one of the pool's own workers.
    pub fn wait_idle_timeout(&self, wait: Duration) -> bool {
        assert!(
            !self.is_own_thread(),
            "a pool's own worker cannot wait for it to be idle"
        );
        self.wait_idle_until(Deadline::after(wait))
    }

    pub(crate) fn wait_idle_until(&self, deadline: Deadline) -> bool {
        let mut roster = self.0.roster.lock();
        let before = roster.idle_moments;
        roster.idle_waiters += 1;
        self.0.announce(roster);
        let roster = self.0.roster.lock();
        let mut roster = roster.wait_until(deadline, "a pool to be idle", |roster| {
            roster.idle_moments != before
        });
        roster.idle_waiters -= 1;
        roster.idle_moments != before
    }

    /// A number that changes whenever a task starts, if the pool is idle now.
    pub(crate) fn idle_mark(&self) -> Option<u64> {
        let roster = self.0.roster.lock();
        // A thread's first task does not pass through the channel.
        let starts = || (roster.threads_ever).wrapping_add(self.0.channel.taken() as u64);
        self.0.is_idle(&roster).then(starts)
    }

    /// Refuses new tasks, from the pool's own tasks too. Queued ones still run. It does not wait.
    pub fn shutdown(&self) {
        let roster = self.0.roster.lock();
        self.0.channel.freeze().close();
        self.0.announce(roster);
        self.0.channel.wake_all();
    }

    /// Shuts down, asks the running tasks to stop, and returns the queued jobs in order of priority,
    /// and after them those that waited for a key, in the order accepted. Dropping one ends its task
    /// as `ShutDown`.
    pub fn shutdown_now(&self) -> Vec<Job> {
        let mut roster = self.0.roster.lock();
        let keys = std::mem::take(&mut roster.keys);
        let mut queue = self.0.channel.freeze();
        queue.close();
        queue.unreserve(queue.reserved());
        let queued = queue.drain();
        drop(queue);
        self.0.stopping.store(true, Ordering::Relaxed);
        let workers = roster.workers.iter();
        let wakers: Vec<_> = workers
            .filter_map(|worker| worker.shown.lock().waker.clone())
            .collect();
        self.0.announce(roster);
        wakers.into_iter().for_each(Waker::wake);
        self.0.channel.wake_all();

        let jobs = (queued.into_iter().chain(keys.into_held())).map(|queued| queued.job);
        let disown = |job: &Job| job.task().into_iter().for_each(|task| task.disown());
        jobs.inspect(disown).filter(|job| !job.is_stale()).collect()
    }

    /// Whether shutdown has begun.
    pub fn is_shut_down(&self) -> bool {
        self.0.channel.is_closed()
    }

    /// Whether shutdown has begun and every thread has finished.
    pub fn is_terminated(&self) -> bool {
        self.0.is_terminated(&self.0.roster.lock())
    }

    /// Waits at most `wait` for [`is_terminated`](Self::is_terminated), and says whether it holds.
    /// It does not begin the shutdown.
    pub fn await_termination(&self, wait: Duration) -> bool {
        self.join_threads(Deadline::after(wait))
    }

    fn join_threads(&self, deadline: Deadline) -> bool {
        let pool = &*self.0;
        let ended = |roster: &_| pool.is_terminated(roster);
        let mut roster = pool
            .roster
            .lock()
            .wait_until(deadline, "a pool's threads to end", ended);
        if !ended(&roster) {
            return false;
        }
        let threads = std::mem::take(&mut roster.unjoined);
        drop(roster);
        // A thread-local's destructor can get here on a thread that has finished its work.
        if !self.is_own_thread() {
            threads.into_iter().for_each(Thread::join);
        }
        true
    }

    /// Shuts down, waits for every accepted task, and joins the threads. It may be called again.
    /// On one of the pool's own workers it only shuts down.
    pub fn terminate(&self) {
        self.terminate_by(Deadline::Never)
            .expect("it has all the time it needs");
    }

    /// Like [`terminate`](Self::terminate), for at most `wait`. It then drops what is queued, asks
    /// the running tasks to stop, and leaves their threads to end by themselves.
    pub fn terminate_timeout(&self, wait: Duration) -> Result<(), Stragglers> {
        self.terminate_by(Deadline::after(wait))
    }

    pub(crate) fn terminate_by(&self, deadline: Deadline) -> Result<(), Stragglers> {
        self.shutdown();
        let detached = self.0.roster.lock().detached;
        if self.is_own_thread() || (detached && deadline == Deadline::Never) {
            return Ok(());
        }
        if self.join_threads(deadline) {
            (self.0.stuck_timer.as_ref()).inspect(|timer| _ = timer.terminate_by(deadline));
            return Ok(());
        }
        let mut workers = self.workers();
        workers.retain(|worker| worker.state == WorkerState::Running);
        let dropped = self.abandon();
        Err(Stragglers { workers, dropped })
    }

    /// Gives up on an orderly end, and says how many queued tasks that cost.
    pub(crate) fn abandon(&self) -> usize {
        self.0.roster.lock().detached = true;
        self.0
            .stuck_timer
            .as_ref()
            .inspect(|timer| _ = timer.abandon());
        let jobs = self.shutdown_now().into_iter();
        jobs.map(|job| usize::from(job.discard(TaskError::ShutDown)))
            .sum()
    }

    pub(crate) fn is_own_thread(&self) -> bool {
        context::works_for(&*self.0)
    }

    /// Makes room for whatever comes, for the last moments before a shutdown.
    pub(crate) fn lift_queue_capacity(&self) {
        let mut roster = self.0.roster.lock();
        (roster.nominal_capacity).get_or_insert(self.0.channel.capacity());
        self.0.channel.freeze().set_capacity(usize::MAX);
    }
}

impl PartialEq for PoolHandle {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for PoolHandle {}
impl UnwindSafe for PoolHandle {}
impl RefUnwindSafe for PoolHandle {}

impl fmt::Debug for PoolHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PoolHandle")
            .field("name", &self.name())
            .finish_non_exhaustive()
    }
}
