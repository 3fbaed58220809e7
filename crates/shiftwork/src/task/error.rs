//! How a task can end without a value.

use std::any::Any;
use std::error::Error;
use std::fmt;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Mutex, PoisonError};

/// Why a task has no value.
#[derive(Debug, PartialEq, Eq)]
pub enum TaskError {
    /// Its closure panicked.
    Panicked(Panic),
    /// It was cancelled, before or while it ran.
    Cancelled,
    /// A when-full policy dropped it. It has not run.
    Dropped,
    /// Its deadline passed while it was queued. It has not run.
    Expired,
    /// Whatever held it was shut down or dropped. It has not run.
    ShutDown,
}

impl fmt::Display for TaskError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Panicked(panic) => panic.fmt(f),
            Self::Cancelled => Cancelled.fmt(f),
            Self::Dropped => f.write_str("the task was dropped because the pool was full"),
            Self::Expired => f.write_str("the task's deadline passed before it could start"),
            Self::ShutDown => f.write_str("the task's executor shut down before it could start"),
        }
    }
}

impl Error for TaskError {}

/// A caught panic. Two are equal when their messages are.
pub struct Panic(Box<Caught>);

struct Caught {
    message: Option<String>,
    /// The mutex is never locked. It is here to make the payload `Sync`.
    payload: Mutex<Box<dyn Any + Send>>,
}

impl Panic {
    #[cold]
    fn new(payload: Box<dyn Any + Send>) -> Self {
        let literal = payload.downcast_ref::<&str>().map(|&text| text.to_owned());
        Self(Box::new(Caught {
            message: literal.or_else(|| payload.downcast_ref::<String>().cloned()),
            payload: Mutex::new(payload),
        }))
    }

    /// The text given to `panic!`, unless the payload was not text.
    pub fn message(&self) -> Option<&str> {
        self.0.message.as_deref()
    }

    /// The value that the panic carried.
    pub fn into_payload(self) -> Box<dyn Any + Send> {
        (self.0.payload.into_inner()).unwrap_or_else(PoisonError::into_inner)
    }

    /// Goes on with the panic on this thread.
    pub fn resume(self) -> ! {
        panic::resume_unwind(self.into_payload())
    }

    /// Drops it, even if the payload's destructor panics in turn.
    #[cold]
    pub(crate) fn dispose(self) {
        if let Err(second) = catch(|| drop(self)) {
            std::mem::forget(second);
        }
    }
}

impl PartialEq for Panic {
    fn eq(&self, other: &Self) -> bool {
        self.message() == other.message()
    }
}

impl Eq for Panic {}

impl fmt::Debug for Panic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Panic").field(&self.message()).finish()
    }
}

impl fmt::Display for Panic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.message() {
            Some(message) => write!(f, "the task panicked: {message}"),
            None => f.write_str("the task panicked"),
        }
    }
}

impl Error for Panic {}

#[inline(always)]
pub(crate) fn catch<R>(user_code: impl FnOnce() -> R) -> Result<R, Panic> {
    panic::catch_unwind(AssertUnwindSafe(user_code)).map_err(Panic::new)
}

/// For user code whose panic has nobody to go to: a hook, a destructor, a waker. The process's
/// panic hook has reported it already.
pub(crate) fn contain(user_code: impl FnOnce()) {
    catch(user_code).unwrap_or_else(Panic::dispose);
}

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
