//! One value that owns a process's threads.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use crate::executor::{Executor, RejectReason, Rejected};
use crate::job::Job;
use crate::pool::{ConfigError, Pool, PoolBuilder, PoolHandle};
use crate::primitives::Mutex;
use crate::primitives::atomic::{AtomicBool, Ordering};
use crate::task::Task;
use crate::timer::{Alarm, Timer, TimerHandle};
use crate::wait::Deadline;
use crate::workers::Stragglers;

/// Owns a process's threads: shared workers, a timer, and named pools made on demand. No thread
/// starts before it is needed. Its methods are those of [`PlatformHandle`].
///
/// Dropping it is [`terminate`](PlatformHandle::terminate). Dropped during a panic, it drops what is
/// queued and does not wait.
///
/// ```
/// use std::time::Duration;
///
/// let platform = shiftwork::Platform::new();
/// platform.execute(|| println!("now"))?;
/// platform.execute_after(Duration::from_secs(60), || println!("later"))?;
/// let database = platform.pool("database", |pool| pool.threads(1..=4))?;
/// assert_eq!(database.submit(|| 6 * 7)?.join()?, 42);
/// platform.terminate();
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct Platform(PlatformHandle);

/// Uses a [`Platform`] from anywhere, without keeping it alive.
#[derive(Clone)]
pub struct PlatformHandle(Arc<Shared>);

struct Shared {
    timer: TimerHandle,
    workers: PoolHandle,
    named: Mutex<Vec<PoolHandle>>,
    /// Set under `named`, so that no pool is added unnoticed.
    ending: AtomicBool,
}

impl Platform {
    /// A platform whose workers have the default settings of a [`Pool`].
    pub fn new() -> Self {
        Self::with_workers(|workers| workers).expect("the default settings are valid")
    }

    /// A platform whose workers have other settings, as in `|workers| workers.threads(2..=8)`.
    pub fn with_workers(
        settings: impl FnOnce(PoolBuilder) -> PoolBuilder,
    ) -> Result<Self, ConfigError> {
        let workers = settings(Pool::builder().name("worker")).build_unowned()?;
        Ok(Self(PlatformHandle(Arc::new(Shared {
            timer: Timer::builder()
                .name("timer")
                .run_on(workers.handle())
                .build_unowned(),
            workers,
            named: Mutex::default(),
            ending: AtomicBool::new(false),
        }))))
    }
}

impl Default for Platform {
    fn default() -> Self {
        Self::new()
    }
}

impl Deref for Platform {
    type Target = PlatformHandle;

    fn deref(&self) -> &PlatformHandle {
        &self.0
    }
}

impl Drop for Platform {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.begin_ending()
                .iter()
                .for_each(|pool| _ = pool.abandon());
            self.0.0.timer.abandon();
        } else {
            self.terminate();
        }
    }
}

impl PlatformHandle {
    /// A handle for another thread.
    pub fn handle(&self) -> Self {
        self.clone()
    }

    /// Runs `body` on the shared workers. For a name, a priority or a deadline, use
    /// `platform.workers().task()`.
    pub fn execute<F>(&self, body: F) -> Result<(), Rejected<F>>
    where
        F: FnOnce() + Send + 'static,
    {
        self.0.workers.execute(self.unless_ending(body)?)
    }

    /// Like [`execute`](Self::execute), with a handle for the result.
    pub fn submit<F, T>(&self, body: F) -> Result<Task<T>, Rejected<F>>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        self.0.workers.submit(self.unless_ending(body)?)
    }

    /// Runs `body` on the shared workers after `delay`, unless the platform ends before then.
    pub fn execute_after<F>(&self, delay: Duration, body: F) -> Result<Alarm, Rejected<F>>
    where
        F: FnOnce() + Send + 'static,
    {
        self.0.timer.after(delay, body)
    }

    fn unless_ending<W>(&self, work: W) -> Result<W, Rejected<W>> {
        if self.0.ending.load(Ordering::Relaxed) {
            return Err(Rejected::new(RejectReason::ShutDown, work));
        }
        Ok(work)
    }

    /// The shared workers.
    pub fn workers(&self) -> PoolHandle {
        self.0.workers.handle()
    }

    /// The timer. It runs its tasks on the shared workers.
    pub fn timer(&self) -> TimerHandle {
        self.0.timer.handle()
    }

    /// The pool of this name. The first call makes it, with `settings`; later calls ignore theirs.
    /// Once the platform is ending, a new pool is made shut down.
    pub fn pool(
        &self,
        name: &str,
        settings: impl FnOnce(PoolBuilder) -> PoolBuilder,
    ) -> Result<PoolHandle, ConfigError> {
        let find = |pools: &[PoolHandle]| pools.iter().find(|pool| pool.name() == name).cloned();
        if let Some(pool) = find(&self.0.named.lock()) {
            return Ok(pool);
        }
        // Made outside the lock, since `settings` is user code.
        let pool = settings(Pool::builder()).name(name).build_unowned()?;
        let mut named = self.0.named.lock();
        if let Some(earlier) = find(&named) {
            return Ok(earlier);
        }
        if self.0.ending.load(Ordering::Relaxed) {
            pool.shutdown();
        } else {
            named.push(pool.clone());
        }
        Ok(pool)
    }

    /// Every pool: the shared workers, then the named ones in the order that they were made.
    pub fn pools(&self) -> Vec<PoolHandle> {
        let named = self.0.named.lock();
        std::iter::once(&self.0.workers)
            .chain(&*named)
            .cloned()
            .collect()
    }

    /// Refuses new work, runs the timers that are due and every queued task, and joins the threads.
    /// Timers that are not due are dropped. It may be called again. On one of the platform's own
    /// threads it does not wait for the pools.
    ///
    /// Its pools refuse each other's work too; [`drain`](Self::drain) lets that finish. A periodic
    /// task's run that is under way is asked to stop.
    pub fn terminate(&self) {
        self.0.timer.retire_series();
        self.0.timer.stop_last_runs();
        self.terminate_by(Deadline::Never)
            .expect("it has all the time it needs");
    }

    /// Like [`terminate`](Self::terminate), for at most `wait`. It then drops what is queued, asks
    /// the running tasks to stop, and leaves their threads to end by themselves. A periodic task's
    /// run that is under way has that time too.
    pub fn terminate_timeout(&self, wait: Duration) -> Result<(), Stragglers> {
        self.terminate_by(Deadline::after(wait))
    }

    /// Lets the pools feed each other until all are idle at once, and then ends as
    /// [`terminate_timeout`](Self::terminate_timeout) does. Both steps together have `wait`.
    ///
    /// No further run of a periodic task starts. All other work is accepted until the pools are idle,
    /// so stop what comes from outside first. A one-shot timer counts as work only once it is due. On
    /// one of the platform's own threads, which cannot wait for that moment, it only shuts down.
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// let platform = shiftwork::Platform::new();
    /// let store = platform.pool("store", |pool| pool.threads(1..=1))?;
    /// for order in 0..100 {
    ///     let store = store.clone();
    ///     platform.execute(move || store.execute(move || println!("stored {order}")).unwrap())?;
    /// }
    /// platform.drain(Duration::from_secs(30))?;
    /// assert_eq!(store.stats().completed, 100);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn drain(&self, wait: Duration) -> Result<(), Stragglers> {
        let deadline = Deadline::after(wait);
        self.0.timer.retire_series();
        while !self.is_own_thread() && self.wait_for_each(deadline) {
            // Each was idle at both looks and started nothing in between, so all were idle at once.
            let marks = self.idle_marks();
            if (marks.is_some() && marks == self.idle_marks()) || deadline.has_passed() {
                break;
            }
        }
        self.terminate_by(deadline)
    }

    /// Waits until the timer and each pool have been idle, though perhaps not at the same time.
    fn wait_for_each(&self, deadline: Deadline) -> bool {
        self.0.timer.wait_idle_until(deadline)
            && (self.pools().iter()).all(|pool| pool.wait_idle_until(deadline))
    }

    fn idle_marks(&self) -> Option<Vec<u64>> {
        let pools = self.pools();
        let marks = pools.iter().map(PoolHandle::idle_mark);
        std::iter::once(self.0.timer.idle_mark())
            .chain(marks)
            .collect()
    }

    fn is_own_thread(&self) -> bool {
        self.0.timer.is_own_thread() || self.pools().iter().any(PoolHandle::is_own_thread)
    }

    fn begin_ending(&self) -> Vec<PoolHandle> {
        let named = self.0.named.lock();
        self.0.ending.store(true, Ordering::Relaxed);
        drop(named);
        self.pools()
    }

    fn terminate_by(&self, deadline: Deadline) -> Result<(), Stragglers> {
        let (pools, timer) = (self.begin_ending(), &self.0.timer);
        // With room in every pool, the timer's last runs are posted at once, however busy those are.
        pools.iter().for_each(PoolHandle::lift_queue_capacity);
        let late_timer = timer.terminate_by(deadline).err();
        pools.iter().for_each(PoolHandle::shutdown);
        if self.is_own_thread() {
            return Ok(());
        }
        let late = pools
            .iter()
            .filter_map(|pool| pool.terminate_by(deadline).err());
        let late: Vec<_> = late.collect();
        let late_runs = timer.await_last_runs(deadline).err();
        let all = late.into_iter().chain(late_timer).chain(late_runs);
        let all = all.reduce(Stragglers::merge);
        all.map_or(Ok(()), Err)
    }
}

impl Executor for PlatformHandle {
    fn post(&self, job: Job) -> Result<(), Rejected<Job>> {
        self.0.workers.post(self.unless_ending(job)?)
    }

    fn executor_id(&self) -> Option<usize> {
        self.0.workers.executor_id()
    }
}

impl Executor for Platform {
    fn post(&self, job: Job) -> Result<(), Rejected<Job>> {
        self.0.post(job)
    }

    fn executor_id(&self) -> Option<usize> {
        self.0.executor_id()
    }
}

impl fmt::Debug for PlatformHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PlatformHandle")
            .field("pools", &self.pools())
            .finish_non_exhaustive()
    }
}
