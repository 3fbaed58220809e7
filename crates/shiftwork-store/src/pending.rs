//! The result of a write that is on its way.

use std::future::Future;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use shiftwork::{Task, TaskError};

use crate::error::{Error, Result};

/// A result to block on or await. Dropping it leaves the work to run.
pub struct Pending<T>(Task<Result<T>>);

impl<T: Send + 'static> Pending<T> {
    /// Blocks until the result is there.
    pub fn wait(self) -> Result<T> {
        flatten(self.0.join())
    }

    /// Blocks for at most `wait`, then hands itself back.
    pub fn wait_timeout(self, wait: Duration) -> Result<Result<T>, Self> {
        self.0.join_timeout(wait).map(flatten).map_err(Self)
    }

    /// A result that comes when the returned function is called.
    pub fn promised() -> (impl FnOnce(Result<T>) + Send + 'static, Self) {
        let (promise, task) = shiftwork::task::promise();
        let complete = move |result| {
            promise.complete(result);
        };
        (complete, Self(task))
    }
}

impl<T: Send + 'static> Future for Pending<T> {
    type Output = Result<T>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<T>> {
        Pin::new(&mut self.0).poll(context).map(flatten)
    }
}

fn flatten<T>(joined: Result<Result<T>, TaskError>) -> Result<T> {
    joined.unwrap_or_else(|_| Err(Error::bug("the writer dropped a write")))
}
