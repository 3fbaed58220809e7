//! Collects a pool's settings.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use super::config::{Config, ConfigError, Growth, Limits, TaskInfo, WhenFull};
use super::handle::{Pool, PoolHandle};
use super::shared::Shared;
use crate::job::Job;
use crate::primitives::thread::{Builder, JoinHandle};
use crate::task::Panic;
use crate::workers::WorkerStats;

/// Settings for a [`Pool`]. A panic in a hook is contained.
#[derive(Clone)]
#[must_use]
pub struct PoolBuilder {
    config: Config,
    limits: Limits,
    queue_capacity: usize,
}

impl Pool {
    /// Starts from a thread for each processor, a queue of 1,024 and [`WhenFull::Block`].
    pub fn builder() -> PoolBuilder {
        let processors = std::thread::available_parallelism().map_or(1, usize::from);
        PoolBuilder {
            config: Config {
                name: "shiftwork".to_owned(),
                ..Config::default()
            },
            limits: Limits {
                core: processors,
                max: processors,
                keep_alive: Duration::from_secs(60),
                core_times_out: false,
                growth: Growth::default(),
            },
            queue_capacity: 1024,
        }
    }

    /// `threads` threads and a queue of 1,024.
    ///
    /// # Panics
    ///
    /// If `threads` is 0.
    pub fn fixed(threads: usize) -> Self {
        let pool = Self::builder().threads(threads..=threads).build();
        pool.expect("a fixed pool needs a thread")
    }

    /// One thread and a queue of 1,024. Tasks of equal priority start in order, except that a task
    /// which joins a later one runs that first; see [`run_on_join`](PoolBuilder::run_on_join).
    pub fn single() -> Self {
        Self::fixed(1)
    }

    /// No queue, and up to 512 threads, each of which ends after a minute of idling.
    pub fn cached() -> Self {
        let pool = Self::builder().threads(0..=512).queue_capacity(0).build();
        pool.expect("these settings are valid")
    }
}

impl PoolBuilder {
    /// Threads are called `name-1`, `name-2` and so on. The default is `shiftwork`.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.config.name = name.into();
        self
    }

    /// The core and the maximum number of threads, as `core..=max`. They start on demand.
    pub fn threads(mut self, threads: RangeInclusive<usize>) -> Self {
        self.limits = self.limits.with_threads(threads);
        self
    }

    /// How long a thread beyond the core number may idle before it ends. The default is a minute.
    pub fn keep_alive(mut self, keep_alive: Duration) -> Self {
        self.limits.keep_alive = keep_alive;
        self
    }

    /// Whether the keep-alive applies to core threads too. By default it does not.
    pub fn core_threads_time_out(mut self, time_out: bool) -> Self {
        self.limits.core_times_out = time_out;
        self
    }

    /// How many tasks may wait for a worker. At 0, a task needs a free worker or a new thread.
    /// `usize::MAX` removes the bound.
    pub fn queue_capacity(mut self, capacity: usize) -> Self {
        self.queue_capacity = capacity;
        self
    }

    /// What happens to a task for which there is no room. It replaces [`on_full`](Self::on_full).
    pub fn when_full(mut self, policy: WhenFull) -> Self {
        (self.config.when_full, self.config.on_full) = (policy, None);
        self
    }

    /// A when-full policy of your own. The handler gets the job on the submitting thread, and may
    /// run it, post it elsewhere or drop it. Its panic reaches the submitter.
    pub fn on_full(mut self, handler: impl Fn(Job) + Send + Sync + 'static) -> Self {
        self.config.when_full = WhenFull::Reject;
        self.config.on_full = Some(Arc::new(handler));
        self
    }

    /// When threads beyond the core number start.
    pub fn growth(mut self, growth: Growth) -> Self {
        self.limits.growth = growth;
        self
    }

    /// Whether a worker that joins a task still queued in this pool runs it. It does by default;
    /// turn that off if tasks keep thread-local state that a nested task must not see.
    ///
    /// Turned off, it also keeps the tasks of `scope`, `map` and `for_each` from running on their
    /// caller, unless that is one of the pool's workers, or the pool has shut down or has no thread.
    pub fn run_on_join(mut self, run: bool) -> Self {
        self.config.joins_only_wait = !run;
        self
    }

    /// Whether a thread makes way for a fresh one after a task has panicked on it. By default it stays.
    pub fn replace_after_panic(mut self, replace: bool) -> Self {
        self.config.replace_after_panic = replace;
        self
    }

    /// The size of each thread's stack, in bytes. The default is std's.
    pub fn stack_size(mut self, bytes: usize) -> Self {
        self.config.stack_size = Some(bytes);
        self
    }

    /// Starts threads your way. The spawner gets a builder with the name and stack size set, and
    /// the thread's work, as in `|builder, work| builder.spawn(|| work.run())`.
    pub fn spawner(
        mut self,
        spawner: impl Fn(Builder, Job) -> io::Result<JoinHandle<()>> + Send + Sync + 'static,
    ) -> Self {
        self.config.spawner = Some(Arc::new(spawner));
        self
    }

    /// Runs first on each new thread, while whoever started the thread waits. An error or a panic
    /// counts as a thread that the operating system refused.
    pub fn on_thread_start(
        mut self,
        hook: impl Fn() -> io::Result<()> + Send + Sync + 'static,
    ) -> Self {
        self.config.on_thread_start = Some(Arc::new(hook));
        self
    }

    /// Runs last on each thread that started well.
    pub fn on_thread_stop(mut self, hook: impl Fn() + Send + Sync + 'static) -> Self {
        self.config.on_thread_stop = Some(Arc::new(hook));
        self
    }

    /// Runs on the worker before each task.
    pub fn before_task(mut self, hook: impl Fn(TaskInfo<'_>) + Send + Sync + 'static) -> Self {
        self.config.before_task = Some(Arc::new(hook));
        self
    }

    /// Runs on the worker after each task, panicked or not, before its result can be seen.
    pub fn after_task(mut self, hook: impl Fn(TaskInfo<'_>) + Send + Sync + 'static) -> Self {
        self.config.after_task = Some(Arc::new(hook));
        self
    }

    /// Runs on the worker for each task that panics, whether or not anybody joins it.
    pub fn on_panic(mut self, hook: impl Fn(TaskInfo<'_>, &Panic) + Send + Sync + 'static) -> Self {
        self.config.on_panic = Some(Arc::new(hook));
        self
    }

    /// Calls `callback` once for each task that has run for `limit`, on a thread kept for that.
    /// Each task then costs a timer.
    pub fn on_stuck(
        mut self,
        limit: Duration,
        callback: impl Fn(&WorkerStats) + Send + Sync + 'static,
    ) -> Self {
        self.config.on_stuck = Some((limit, Arc::new(callback)));
        self
    }

    /// Makes the pool. No thread starts yet.
    pub fn build(self) -> Result<Pool, ConfigError> {
        self.build_unowned().map(Pool)
    }

    /// For an owner that ends the pool itself.
    pub(crate) fn build_unowned(self) -> Result<PoolHandle, ConfigError> {
        self.limits.check(self.queue_capacity)?;
        if self.config.name.contains('\0') {
            return Err(ConfigError::NulInName);
        }
        Ok(PoolHandle(Shared::new(
            self.config,
            self.limits,
            self.queue_capacity,
        )))
    }
}

impl fmt::Debug for PoolBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PoolBuilder")
            .field("name", &self.config.name)
            .field("threads", &(self.limits.core..=self.limits.max))
            .field("queue_capacity", &self.queue_capacity)
            .finish_non_exhaustive()
    }
}
