//! A pool's settings, and the rule for which of them go together.

use std::error::Error;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use crate::job::Job;
use crate::primitives::thread::{Builder, JoinHandle};
use crate::task::Panic;
use crate::workers::WorkerStats;

/// What `execute` and `submit` do when the queue is full and no thread can be added.
/// After shutdown they are rejected under every policy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum WhenFull {
    /// Wait for room. The pool's own workers are rejected instead, since they could wait for ever.
    #[default]
    Block,
    /// Hand the closure back.
    Reject,
    /// Run it on the submitting thread, without hooks or counters. A panic is contained.
    CallerRuns,
    /// Drop it. Its task ends as `Dropped`.
    DropNewest,
    /// Drop the oldest queued task of the lowest priority, but never one more urgent than the new
    /// task. If there is none to drop, reject.
    DropOldest,
}

/// When a pool grows from its core number of threads to its maximum.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Growth {
    /// Once the queue is full, as in the JDK.
    #[default]
    QueueFirst,
    /// Whenever no worker is free, as in Tomcat and Dubbo's eager pool.
    ThreadsFirst,
}

/// Which queued task starts first. After 16 tasks have overtaken one of lower priority, that one
/// goes next, so none starves.
///
/// They sort in that order, so a [`PriorityQueue`](crate::PriorityQueue) too gives `High` first.
///
/// ```
/// use shiftwork::Priority::{High, Low, Normal};
///
/// assert!([High, Normal, Low].is_sorted());
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Priority {
    /// Before the others.
    High,
    /// What `execute` and `submit` use.
    #[default]
    Normal,
    /// After the others.
    Low,
}

impl Priority {
    pub(super) const LANES: usize = 3;

    pub(super) const fn lane(self) -> usize {
        self as usize
    }
}

/// Settings that cannot work. Nothing has changed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ConfigError {
    /// The maximum number of threads is 0.
    NoThreads,
    /// The core number of threads is above the maximum.
    CoreAboveMax,
    /// The pool would grow only when its queue is full, and an unbounded queue never is.
    UnreachableMax,
    /// A thread's name cannot hold a NUL character.
    NulInName,
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NoThreads => "a pool's maximum must be at least one thread",
            Self::CoreAboveMax => "a pool's core number of threads must not exceed its maximum",
            Self::UnreachableMax => {
                "an unbounded queue never fills, so the pool would never grow past its core \
                 threads: bound the queue, or use Growth::ThreadsFirst"
            }
            Self::NulInName => "a pool's name must not hold a NUL character",
        })
    }
}

impl Error for ConfigError {}

/// What a hook is told about a task.
#[derive(Clone, Copy, Debug)]
pub struct TaskInfo<'a> {
    pub(super) name: Option<&'a str>,
}

impl<'a> TaskInfo<'a> {
    /// The name that it was submitted with, if any.
    pub fn name(&self) -> Option<&'a str> {
        self.name
    }
}

/// What decides how many threads there are.
#[derive(Clone, Copy, Debug)]
pub(super) struct Limits {
    pub(super) core: usize,
    pub(super) max: usize,
    pub(super) keep_alive: Duration,
    pub(super) core_times_out: bool,
    pub(super) growth: Growth,
}

impl Limits {
    pub(super) fn with_threads(self, threads: RangeInclusive<usize>) -> Self {
        let (core, max) = threads.into_inner();
        Self { core, max, ..self }
    }

    pub(super) fn check(&self, queue_capacity: usize) -> Result<(), ConfigError> {
        if self.max == 0 {
            Err(ConfigError::NoThreads)
        } else if self.core > self.max {
            Err(ConfigError::CoreAboveMax)
        } else if queue_capacity == usize::MAX && self.eager() < self.max {
            Err(ConfigError::UnreachableMax)
        } else {
            Ok(())
        }
    }

    /// Below this many threads, every task starts one.
    pub(super) fn least(&self) -> usize {
        self.core.max(1)
    }

    /// Below this many threads, a task starts one rather than wait in the queue.
    pub(super) fn eager(&self) -> usize {
        match self.growth {
            Growth::QueueFirst => self.least(),
            Growth::ThreadsFirst => self.max,
        }
    }

    /// This many threads stay however long they idle.
    pub(super) fn kept(&self) -> usize {
        if self.core_times_out { 0 } else { self.core }
    }
}

type Hook<F> = Option<Arc<F>>;
type TaskHook = dyn Fn(TaskInfo<'_>) + Send + Sync;
type PanicHook = dyn Fn(TaskInfo<'_>, &Panic) + Send + Sync;
type StuckHook = dyn Fn(&WorkerStats) + Send + Sync;
type Spawner = dyn Fn(Builder, Job) -> io::Result<JoinHandle<()>> + Send + Sync;

/// The settings that never change.
#[derive(Clone, Default)]
pub(super) struct Config {
    pub(super) name: String,
    pub(super) when_full: WhenFull,
    pub(super) on_full: Hook<dyn Fn(Job) + Send + Sync>,
    pub(super) joins_only_wait: bool,
    pub(super) replace_after_panic: bool,
    pub(super) stack_size: Option<usize>,
    pub(super) spawner: Hook<Spawner>,
    pub(super) on_thread_start: Hook<dyn Fn() -> io::Result<()> + Send + Sync>,
    pub(super) on_thread_stop: Hook<dyn Fn() + Send + Sync>,
    pub(super) before_task: Hook<TaskHook>,
    pub(super) after_task: Hook<TaskHook>,
    pub(super) on_panic: Hook<PanicHook>,
    pub(super) on_stuck: Option<(Duration, Arc<StuckHook>)>,
}

impl Config {
    pub(super) fn watches_every_task(&self) -> bool {
        self.before_task.is_some() || self.after_task.is_some() || self.on_stuck.is_some()
    }
}
