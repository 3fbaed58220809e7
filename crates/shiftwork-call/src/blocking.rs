//! How a blocked thread waits for its call, and keeps its own deadline.

use std::time::{Duration, Instant};

use shiftwork::{Task, TaskError, task};

use crate::caller::Caller;
use crate::direct_read;
use crate::error::{CallError, Cause, ErrorKind};
use crate::ids::CallId;
use crate::link::{Link, Waiter};
use crate::protocol::Protocol;
use crate::settings::after;

/// Sends a request, and blocks for its reply's frame.
pub(crate) fn call<P: Protocol>(
    link: &Link<P>,
    id: CallId,
    request: Vec<u8>,
    timeout: Duration,
) -> Result<Vec<u8>, CallError> {
    let (promise, task) = task::promise();
    let deadline = after(Instant::now(), timeout);
    let caller = Caller::new(id, promise);
    if let Some(access) = link.begin(id, request, None, Waiter::Caller(caller))?
        && let Some(reply) = direct_read::read_reply(link, access, id, deadline)
    {
        return Ok(reply);
    }
    let wait = deadline.saturating_duration_since(Instant::now());
    (link.waker.join(id, task, wait)).map_or_else(|task| time_out(link, id, task), kept)
}

/// Blocks for a call's result, or times the call out.
pub(crate) fn join<P: Protocol, T>(
    link: &Link<P>,
    id: CallId,
    task: Task<Result<T, CallError>>,
    wait: Duration,
) -> Result<T, CallError> {
    (task.join_timeout(wait)).map_or_else(|task| time_out(link, id, task), kept)
}

/// A promise is broken only if the thread that should keep it panics.
pub(crate) fn kept<T>(result: Result<Result<T, CallError>, TaskError>) -> Result<T, CallError> {
    result.unwrap_or_else(|_| Err(CallError::disconnected(Cause::Closed, true)))
}

fn time_out<P: Protocol, T>(
    link: &Link<P>,
    id: CallId,
    task: Task<Result<T, CallError>>,
) -> Result<T, CallError> {
    // If another thread has just ended the call, its result takes only a moment.
    (link.abandon(id, ErrorKind::Timeout)).map_or_else(|| kept(task.join()), Err)
}
