//! The one allocation behind a task: first its closure, then its result.
//!
//! A task moves forward through [`Stage`], under its mutex. Whoever moves it out of `Queued` owns
//! the closure, and whoever moves it to `Finished` has decided the result. So it runs at most once
//! and ends exactly once, however cancelling, expiry, shutdown and running race.
//!
//! A promise's task has no closure, and begins as `Running`. So does a composed task, which also
//! knows its [`Sources`], so that a cancel can reach them.

use std::mem;
use std::sync::Arc;
use std::task::Waker;

use super::context;
use super::error::TaskError;
use super::roles::{Awaited, Details, Host, Interrupt, Origin, Outcome, Runnable, Sources, Wakers};
use crate::panic::{catch, contain, contain_if_unwinding};
use crate::primitives::atomic::{AtomicU8, Ordering};
use crate::primitives::{Mutex, MutexGuard};
use crate::wait::{self, Deadline};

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
const COMPOSED: u8 = 32;

pub(super) struct Cell<F, T> {
    flags: AtomicU8,
    state: Mutex<State<F, T>>,
    details: Details,
}

struct State<F, T> {
    stage: Stage<F, T>,
    joiner: Option<Waker>,
    sleeper: Option<Waker>,
    sources: Option<Box<Sources>>,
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
                sources: None,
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
            wake(self.resolve(state, result, 0));
        }
    }

    /// Records what a composed task waits for now. Fails if it has ended.
    pub(super) fn set_sources(&self, sources: Sources) -> bool {
        let (sources, mut state) = (Box::new(sources), self.state.lock());
        let is_running = matches!(state.stage, Stage::Running);
        if is_running {
            state.sources = Some(sources);
            self.set(COMPOSED, &state);
        }
        is_running
    }

    #[must_use]
    fn resolve(
        &self,
        mut state: MutexGuard<'_, State<F, T>>,
        result: Result<T, TaskError>,
        flags: u8,
    ) -> Wakers {
        (state.stage, state.sources) = (Stage::Finished(result), None);
        self.set(FINISHED | flags, &state);
        [state.joiner.take(), state.sleeper.take()]
    }

    fn is_overdue(&self) -> bool {
        (self.details.deadline).is_some_and(|at| Deadline::At(at).has_passed())
    }
}

fn wake(wakers: Wakers) {
    wakers.into_iter().flatten().for_each(wait::wake);
}

impl<F, T> Drop for Cell<F, T> {
    fn drop(&mut self) {
        // A result that nobody took, or a panic's payload, may panic as it is dropped.
        let stage = mem::replace(&mut self.state.get_mut().stage, Stage::Joined);
        if !matches!(stage, Stage::Joined) {
            contain_if_unwinding(|| drop(stage));
        }
    }
}

impl<F: FnOnce() -> T + Send, T: Send> Cell<F, T> {
    /// Drops the closure before the result shows, so that a waiter finds what it held released.
    fn discard(&self, body: F, why: TaskError) {
        self.release_key();
        contain(|| drop(body));
        self.finish(Err(why));
    }

    /// For whoever has claimed the closure, once it can no longer run.
    fn release_key(&self) {
        if let Some(origin) = self.origin()
            && let Some(key) = &origin.key
            && let Some(home) = origin.home.upgrade()
        {
            home.release_key(self, key, origin);
        }
    }

    /// Cancels a composed task and all that it waits for, in a loop, since a chain can be long.
    fn cancel_chain(&self) -> bool {
        let Some(first) = self.cancel_link() else {
            return false;
        };
        let (mut links, mut waiters) = (vec![first], Vec::new());
        while let Some((sources, wakers)) = links.pop() {
            // Last first, so that no queued task starts on a worker that an earlier cancel has freed.
            let own = sources.iter().rev().filter(|_| !sources.are_shared);
            links.extend(own.filter_map(|task| task.cancel_link()));
            waiters.push(wakers);
        }
        // Only now, so that a waiter finds the work cancelled.
        waiters.into_iter().rev().for_each(wake);
        true
    }

    fn expiring_source(&self) -> Option<Arc<dyn Awaited>> {
        let sources = self.sources()?;
        let known = sources.expiring.as_ref()?.1.upgrade();
        known.filter(|task| task.is_queued()).or_else(|| {
            // That one has started, and another may have a later deadline.
            let next = sources.find_expiring();
            let mut state = self.state.lock();
            if let Some(stored) = state.sources.as_mut().filter(|it| it.is(&sources)) {
                stored.expiring = next.clone();
            }
            drop(state);
            next?.1.upgrade()
        })
    }

    /// Ends a queued task behind the back of whoever holds its ticket.
    fn withdraw(&self, why: TaskError) -> bool {
        let Some(body) = self.claim(DISCARDED) else {
            return false;
        };
        if let Some(origin) = self.origin()
            && let Some(home) = origin.home.upgrade()
        {
            home.withdrawn(origin.token(), why == TaskError::Expired);
        }
        self.discard(body, why);
        true
    }
}

impl<F: FnOnce() -> T + Send, T: Send> Interrupt for Cell<F, T> {
    fn cancel(&self) -> bool {
        if self.has(COMPOSED) {
            return self.cancel_chain();
        }
        let state = self.state.lock();
        if self.has(FINISHED | DISCARDED) {
            return false;
        }
        if matches!(state.stage, Stage::Running) {
            wake(self.resolve(state, Err(TaskError::Cancelled), CANCELLED));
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
        self.release_key();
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

impl<F: FnOnce() -> T + Send, T: Send> Awaited for Cell<F, T> {
    fn is_finished(&self) -> bool {
        self.has(FINISHED)
    }

    fn watch(&self, waker: Waker) -> bool {
        // Declared first, so that whichever waker it ends up holding is dropped after the lock.
        let mut waker = Some(waker);
        let mut state = self.state.lock();
        let waits = !self.is_finished();
        if waits {
            mem::swap(&mut state.joiner, &mut waker);
        }
        waits
    }

    fn expiry(&self) -> Deadline {
        if let Some(source) = self.expiring_source() {
            return source.expiry();
        }
        let deadline = self.details.deadline.filter(|_| self.is_queued());
        deadline.map_or(Deadline::Never, Deadline::At)
    }

    fn expire_if_overdue(&self) {
        if let Some(source) = self.expiring_source() {
            source.expire_if_overdue();
        } else if self.is_queued() && self.is_overdue() {
            self.withdraw(TaskError::Expired);
        }
    }

    fn cancel_if_queued(&self) -> bool {
        self.withdraw(TaskError::Cancelled)
    }

    fn sources(&self) -> Option<Sources> {
        let state = self.has(COMPOSED).then(|| self.state.lock())?;
        state.sources.as_deref().cloned()
    }

    fn cancel_link(&self) -> Option<(Sources, Wakers)> {
        if !self.has(COMPOSED) {
            self.cancel();
            return None;
        }
        let mut state = self.state.lock();
        let sources = *state.sources.take()?;
        Some((
            sources,
            self.resolve(state, Err(TaskError::Cancelled), CANCELLED),
        ))
    }
}

impl<F: FnOnce() -> T + Send, T: Send> Outcome<T> for Cell<F, T> {
    fn poll(&self, waker: &dyn Fn() -> Waker) -> Option<Result<T, TaskError>> {
        self.expire_if_overdue();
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
pub(crate) struct Ticket(pub(crate) Arc<dyn Runnable>);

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
