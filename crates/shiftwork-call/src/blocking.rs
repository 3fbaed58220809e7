//! How a blocked thread waits for its call, and keeps its own deadline.

use std::time::{Duration, Instant};

use shiftwork::{Task, TaskError, task};

use crate::caller::Caller;
use crate::convoy::PATIENCE;
use crate::error::{CallError, Cause, ErrorKind};
use crate::habit::Habit;
use crate::ids::CallId;
use crate::link::{Duty, Link, Waiter};
use crate::loan;
use crate::protocol::Protocol;
use crate::settings::after;

/// A call with less time than this has none to spare for a convoy.
const IN_A_HURRY: Duration = PATIENCE.saturating_mul(20);

/// Sends a request, and blocks for its reply's frame.
pub(crate) fn call<P: Protocol>(
    link: &Link<P>,
    id: CallId,
    request: Vec<u8>,
    timeout: Duration,
) -> Result<Vec<u8>, CallError> {
    let ((promise, task), began) = (task::promise(), Instant::now());
    let habit = Habit::of_this_thread(std::ptr::from_ref(link).addr(), began);
    let may_join = link.settings.convoys && habit.loops() && timeout >= IN_A_HURRY;
    let caller = Caller::new(id, may_join.then_some(began), promise);
    let deadline = after(began, timeout);
    let sleep = |task, wait| link.dormitory.join(id, task, wait).map(kept);
    let sleep_on = |task| sleep(task, deadline.saturating_duration_since(Instant::now()));
    let reply = match link.begin(id, request, None, Waiter::Caller(caller))? {
        Duty::Read { loan, reply_bytes } => {
            let reply = loan::read_reply(link, loan, id, reply_bytes, deadline);
            reply.map_or_else(|| sleep_on(task), |reply| Ok(Ok(reply)))
        }
        Duty::CloseConvoy => {
            let reply = sleep(task, PATIENCE);
            link.close_convoy(id);
            reply.or_else(sleep_on)
        }
        Duty::None => sleep_on(task),
    };
    let reply = reply.unwrap_or_else(|task| time_out(link, id, task))?;
    habit.keep(Instant::now());
    Ok(reply)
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
