//! How a task looks to those who deal with it, and how they look to the task.

use std::sync::{Arc, Weak};
use std::task::Waker;
use std::time::Instant;

use super::error::TaskError;
use super::panic::Panic;
use crate::wait::Deadline;

/// Work that can be asked to stop.
pub(crate) trait Interrupt: Send + Sync {
    /// Says whether this call ended it.
    fn cancel(&self) -> bool;
    fn is_cancelled(&self) -> bool;
    /// For the thread that runs it, which is about to sleep.
    fn wake_on_cancel(&self, waker: Waker);
}

/// A task, as the one who is to run it sees it.
pub(crate) trait Runnable: Interrupt {
    /// Runs the closure, unless it is gone or overdue.
    fn run(&self, host: &dyn Host);
    /// Ends the task if it has not started, and says whether it did.
    fn abandon(&self, why: TaskError) -> bool;
    fn is_queued(&self) -> bool;
    /// Where its ticket waits.
    fn origin(&self) -> Option<&Origin>;
    /// Records that its ticket has left that place.
    fn disown(&self);
}

/// A task, as the one who wants its result sees it.
pub(crate) trait Outcome<T>: Runnable {
    fn is_finished(&self) -> bool;
    /// Takes the result, or has `waker` woken when there is one.
    fn poll(&self, waker: &dyn Fn() -> Waker) -> Option<Result<T, TaskError>>;
    /// Whether it holds a value that passes `test`, which runs under its lock.
    fn holds(&self, test: fn(&T) -> bool) -> bool;
    /// When a waiter should poll again, to find the task expired.
    fn expiry(&self) -> Deadline;
}

/// The executor's side of one run. Each call comes before the result can be seen.
pub(crate) trait Host {
    fn begin(&self, _name: Option<&Arc<str>>) {}
    fn end(&self, _name: Option<&Arc<str>>, _panic: Option<&Panic>) {}
    /// Instead of `begin` and `end`: the deadline has passed.
    fn expired(&self) {}
    /// Instead of `begin` and `end`: the task was taken away while its ticket waited.
    fn stale(&self, _origin: Option<&Origin>) {}
}

/// For a run that nobody counts.
pub(crate) struct Unhosted;

impl Host for Unhosted {}

/// A pool or a timer: it holds tickets, and it has threads.
pub(crate) trait Home: Send + Sync {
    /// A task was cancelled, or found expired, while its ticket waited here.
    fn withdrawn(&self, token: u64, expired: bool);

    /// Whether whatever runs on its threads has been asked to stop.
    fn is_stopping(&self) -> bool {
        false
    }

    /// One of its threads is about to wait for one of its queued tasks.
    fn help(&self, _task: Arc<dyn Runnable>) {}
}

pub(crate) struct Origin {
    pub(crate) home: Weak<dyn Home>,
    /// Whatever lets the home find the ticket.
    pub(crate) token: u64,
}

#[derive(Default)]
pub(crate) struct Details {
    pub(crate) name: Option<Arc<str>>,
    pub(crate) deadline: Option<Instant>,
    pub(crate) origin: Option<Origin>,
    #[cfg(feature = "tracing")]
    pub(crate) span: Option<tracing::Span>,
}
