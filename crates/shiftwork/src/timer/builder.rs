//! Collects a timer's settings.

use std::fmt;
use std::sync::Arc;

use super::config::{Config, OnShutdown};
use super::handle::{Timer, TimerHandle};
use super::shared::{Entry, Shared};
use super::wheel::Wheel;
use crate::executor::Executor;
use crate::task::Panic;

/// Settings for a [`Timer`].
#[derive(Clone)]
#[must_use]
pub struct TimerBuilder(Config);

impl Timer {
    /// A timer that runs tasks on its own thread, so that a slow one delays the others.
    pub fn new() -> Self {
        Self::builder().build()
    }

    /// Starts from the settings of [`new`](Self::new).
    pub fn builder() -> TimerBuilder {
        TimerBuilder(Config {
            name: "shiftwork-timer".to_owned(),
            capacity: 1 << 24,
            on_shutdown: OnShutdown::default(),
            on_panic: None,
            executor: None,
        })
    }
}

impl Default for Timer {
    fn default() -> Self {
        Self::new()
    }
}

impl TimerBuilder {
    /// The name of its thread, with any NUL left out. The default is `shiftwork-timer`.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.0.name = name.into().replace('\0', "");
        self
    }

    /// Posts due tasks to `executor`. A run that it refuses as full is offered again until it is
    /// taken, for up to ten seconds once the timer has shut down. If the executor has shut down, the
    /// run is dropped and its series ends.
    pub fn run_on(mut self, executor: impl Executor + 'static) -> Self {
        self.0.executor = Some(Arc::new(executor));
        self
    }

    /// How many tasks may be pending before more are rejected. The default is 16,777,216.
    pub fn capacity(mut self, tasks: usize) -> Self {
        self.0.capacity = tasks.min(Wheel::<Entry>::MOST_ENTRIES);
        self
    }

    /// What shutdown does with one-shot tasks that are not due yet.
    pub fn on_shutdown(mut self, policy: OnShutdown) -> Self {
        self.0.on_shutdown = policy;
        self
    }

    /// Hears of each run that panics. The timer and the run's series go on either way.
    pub fn on_panic(mut self, hook: impl Fn(&Panic) + Send + Sync + 'static) -> Self {
        self.0.on_panic = Some(Arc::new(hook));
        self
    }

    /// Makes the timer. Its thread starts with the first task.
    pub fn build(self) -> Timer {
        Timer(self.build_unowned())
    }

    /// For an owner that ends the timer itself.
    pub(crate) fn build_unowned(self) -> TimerHandle {
        TimerHandle::new(Shared::new(self.0))
    }
}

impl fmt::Debug for TimerBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TimerBuilder")
            .field("name", &self.0.name)
            .field("on_shutdown", &self.0.on_shutdown)
            .finish_non_exhaustive()
    }
}
