//! The one allocation behind a task: first its closure, then its result.
//!
//! A task moves forward through [`Stage`], under its mutex. Whoever moves it out of `Queued` owns
//! the closure, and whoever moves it to `Finished` has decided the result. So it runs at most once
//! and ends exactly once, however cancelling, expiry, shutdown and running race.

use std::mem;
use std::sync::Arc;
use std::task::Waker;

use super::context;
use super::error::TaskError;
use super::panic::{catch, contain};
use super::roles::{Details, Host, Interrupt, Origin, Outcome, Runnable};
use crate::sync::atomic::{AtomicU8, Ordering};
use crate::sync::{Mutex, MutexGuard};
use crate::wait::Deadline;

enum Stage<F, T> {
    Queued(F),
    Running,
    Finished(Result<T, TaskError>),
    Joined,
}

// What can be read without the mutex. The flags are set under it and publish no data.
const STARTED: u8 = 1;
const FINISHED: u8 = 2;
const CANCELLED: u8 = 4;
const DISOWNED: u8 = 8;
/// Its closure is being dropped unrun, and the result is decided.
const DISCARDED: u8 = 16;

pub(super) struct Cell<F, T> {
    flags: AtomicU8,
    state: Mutex<State<F, T>>,
    details: Details,
}

struct State<F, T> {
    stage: Stage<F, T>,
    joiner: Option<Waker>,
    sleeper: Option<Waker>,
}

impl<F, T> Cell<F, T> {
    /// Without a closure, the task waits for [`Cell::finish`].
    pub(super) fn new(body: Option<F>, details: Details) -> Arc<Self> {
        Arc::new(Self {
            flags: AtomicU8::new(if body.is_some() { 0 } else { STARTED }),
            state: Mutex::new(State {
                stage: body.map_or(Stage::Running, Stage::Queued),
                joiner: None,
                sleeper: None,
            }),
            details,
        })
    }

    fn has(&self, flags: u8) -> bool {
        self.flags.load(Ordering::Acquire) & flags != 0
    }

    fn set(&self, flags: u8, _locked: &State<F, T>) {
        let before = self.flags.load(Ordering::Relaxed);
        self.flags.store(before | flags, Ordering::Release);
    }

    /// Takes the closure, if nobody else has.
    fn claim(&self, flags: u8) -> Option<F> {
        let mut state = self.state.lock();
        match mem::replace(&mut state.stage, Stage::Running) {
            Stage::Queued(body) => {
                self.set(STARTED | flags, &state);
                Some(body)
            }
            later => {
                state.stage = later;
                None
            }
        }
    }

    /// Gives a running task its result, unless it was cancelled meanwhile.
    pub(super) fn finish(&self, result: Result<T, TaskError>) {
        let state = self.state.lock();
        if matches!(state.stage, Stage::Running) {
            self.resolve(state, result, 0);
        }
    }

    fn resolve(
        &self,
        mut state: MutexGuard<'_, State<F, T>>,
        result: Result<T, TaskError>,
        flags: u8,
    ) {
        state.stage = Stage::Finished(result);
        self.set(FINISHED | flags, &state);
        let wakers = [state.joiner.take(), state.sleeper.take()];
        drop(state);
        wakers.into_iter().flatten().for_each(Waker::wake);
    }

    /// Drops the closure before the result shows, so that a waiter finds what it held released.
    fn discard(&self, body: F, why: TaskError) {
        contain(|| drop(body));
        self.finish(Err(why));
    }

    fn is_overdue(&self) -> bool {
        (self.details.deadline).is_some_and(|at| Deadline::At(at).has_passed())
    }
}

impl<F: FnOnce() -> T + Send, T: Send> Cell<F, T> {
    /// Ends a queued task behind the back of whoever holds its ticket.
    fn withdraw(&self, why: TaskError) -> bool {
        let Some(body) = self.claim(DISCARDED) else {
            return false;
        };
        if let Some(origin) = self.origin()
            && let Some(home) = origin.home.upgrade()
        {
            home.withdrawn(origin.token, why == TaskError::Expired);
        }
        self.discard(body, why);
        true
    }
}

impl<F: FnOnce() -> T + Send, T: Send> Interrupt for Cell<F, T> {
    fn cancel(&self) -> bool {
        let state = self.state.lock();
        if self.has(FINISHED | DISCARDED) {
            return false;
        }
        if matches!(state.stage, Stage::Running) {
            self.resolve(state, Err(TaskError::Cancelled), CANCELLED);
            return true;
        }
        drop(state);
        // A worker may claim it first. It is then running or finished, and the second try is the last.
        self.withdraw(TaskError::Cancelled) || self.cancel()
    }

    fn is_cancelled(&self) -> bool {
        self.has(CANCELLED)
    }

    fn wake_on_cancel(&self, waker: Waker) {
        self.state.lock().sleeper = Some(waker);
    }
}

impl<F: FnOnce() -> T + Send, T: Send> Runnable for Cell<F, T> {
    fn run(&self, host: &dyn Host) {
        let overdue = self.is_overdue();
        let Some(body) = self.claim(if overdue { DISCARDED } else { 0 }) else {
            return host.stale(self.origin());
        };
        if overdue {
            host.expired();
            return self.discard(body, TaskError::Expired);
        }
        #[cfg(feature = "tracing")]
        let body = || match &self.details.span {
            Some(span) => span.in_scope(body),
            None => body(),
        };
        let name = self.details.name.as_ref();
        host.begin(name);
        let result = catch(body);
        host.end(name, result.as_ref().err());
        self.finish(result.map_err(TaskError::Panicked));
    }

    fn abandon(&self, why: TaskError) -> bool {
        self.claim(DISCARDED)
            .map(|body| self.discard(body, why))
            .is_some()
    }

    fn is_queued(&self) -> bool {
        !self.has(STARTED)
    }

    fn origin(&self) -> Option<&Origin> {
        self.details.origin.as_ref().filter(|_| !self.has(DISOWNED))
    }

    fn disown(&self) {
        self.set(DISOWNED, &self.state.lock());
    }
}

impl<F: FnOnce() -> T + Send, T: Send> Outcome<T> for Cell<F, T> {
    fn is_finished(&self) -> bool {
        self.has(FINISHED)
    }

    fn poll(&self, waker: &dyn Fn() -> Waker) -> Option<Result<T, TaskError>> {
        if self.is_queued() && self.is_overdue() {
            self.withdraw(TaskError::Expired);
        }
        // Declared first, so that whichever waker it ends up holding is dropped after the lock.
        let mut waker = (!self.is_finished()).then(waker);
        let mut state = self.state.lock();
        match mem::replace(&mut state.stage, Stage::Joined) {
            Stage::Finished(result) => Some(result),
            Stage::Joined => panic!("a task was polled after it gave its result"),
            earlier => {
                state.stage = earlier;
                mem::swap(&mut state.joiner, &mut waker);
                None
            }
        }
    }

    fn holds(&self, test: fn(&T) -> bool) -> bool {
        matches!(&self.state.lock().stage, Stage::Finished(Ok(value)) if test(value))
    }

    fn expiry(&self) -> Deadline {
        let deadline = self.details.deadline.filter(|_| self.is_queued());
        deadline.map_or(Deadline::Never, Deadline::At)
    }
}

/// A task that no executor has accepted yet, so its closure can still be handed back.
pub(crate) struct Draft<F, T>(Arc<Cell<F, T>>);

impl<F: FnOnce() -> T + Send, T: Send> Draft<F, T> {
    pub(crate) fn new(body: F, details: Details) -> Self {
        Self(Cell::new(Some(body), details))
    }

    pub(crate) fn outcome<'a>(&self) -> Arc<dyn Outcome<T> + 'a>
    where
        Self: 'a,
    {
        self.0.clone()
    }

    pub(crate) fn into_body(self) -> F {
        self.try_into_body().expect("nobody else can reach a draft")
    }

    /// For a draft that has been cloned, and so may have been run.
    pub(crate) fn try_into_body(self) -> Option<F> {
        self.0.claim(DISCARDED)
    }
}

impl<F, T> Clone for Draft<F, T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

/// The duty to run a task. Dropping it ends the task as `ShutDown`.
pub(crate) struct Ticket(Arc<dyn Runnable>);

impl Ticket {
    pub(crate) fn new<F, T>(draft: Draft<F, T>) -> Self
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        Self(draft.0)
    }

    pub(crate) fn task(&self) -> &dyn Runnable {
        &*self.0
    }

    /// It never unwinds.
    #[inline(never)]
    pub(crate) fn run(&self, host: &dyn Host) {
        contain(|| context::run(self.0.clone(), host));
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        if self.0.is_queued() {
            self.0.abandon(TaskError::ShutDown);
        }
    }
}
