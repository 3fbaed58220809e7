//! How a task can end without a value.

use std::error::Error;
use std::fmt;

use crate::panic::Panic;

/// Why a task has no value.
#[derive(Debug, PartialEq, Eq)]
pub enum TaskError {
    /// Its closure panicked.
    Panicked(Panic),
    /// It was cancelled, before or while it ran.
    Cancelled,
    /// A when-full policy dropped it, or the executor of `apply_on` had no room. It has not run.
    Dropped,
    /// Its deadline passed while it was queued. It has not run.
    Expired,
    /// Whatever held it, an executor or a [`Promise`](super::Promise), was shut down or dropped. It
    /// has not run.
    ShutDown,
}

impl TaskError {
    /// A copy, but for a panic's payload.
    pub(super) fn duplicate(&self) -> Self {
        match self {
            Self::Panicked(panic) => Self::Panicked(panic.duplicate()),
            Self::Cancelled => Self::Cancelled,
            Self::Dropped => Self::Dropped,
            Self::Expired => Self::Expired,
            Self::ShutDown => Self::ShutDown,
        }
    }
}

impl fmt::Display for TaskError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Panicked(panic) => panic.fmt(f),
            Self::Cancelled => Cancelled.fmt(f),
            Self::Dropped => f.write_str("the task was dropped because the pool was full"),
            Self::Expired => f.write_str("the task's deadline passed before it could start"),
            Self::ShutDown => {
                f.write_str("whatever was to complete the task was shut down or dropped")
            }
        }
    }
}

impl Error for TaskError {}

/// The running task has been asked to stop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cancelled;

impl fmt::Display for Cancelled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the task was cancelled")
    }
}

impl Error for Cancelled {}

/// Why [`first_success`](super::first_success) has no value.
#[derive(Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum NoSuccess<E> {
    /// There were no tasks.
    NoTasks,
    /// All failed, and the last returned this error.
    Failed(E),
    /// All failed, and the last ended without a value.
    Task(TaskError),
    /// None succeeded in the time allowed.
    TimedOut,
}

impl<E: fmt::Display> fmt::Display for NoSuccess<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoTasks => f.write_str("there were no tasks to wait for"),
            Self::Failed(last) => write!(f, "every task failed; the last: {last}"),
            Self::Task(last) => write!(f, "every task failed; the last: {last}"),
            Self::TimedOut => f.write_str("no task succeeded in time"),
        }
    }
}

impl<E: fmt::Debug + fmt::Display> Error for NoSuccess<E> {}
