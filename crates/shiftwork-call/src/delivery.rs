//! Hands frames and failures from the I/O thread to whoever waits for them.
//!
//! A job that the executor has no room for is kept here and offered again, so a full executor
//! delays a callback but never loses it. Only when the executor has shut down for good does a job
//! run on the I/O thread, as no other is left.

use std::collections::VecDeque;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use shiftwork::{Executor, Job, RejectReason};

use crate::error::CallError;
use crate::ids::CallId;
use crate::link::{Link, Waiter};
use crate::os::WakeList;
use crate::protocol::Protocol;
use crate::responder::{Permit, Responder};
use crate::state::State;

/// With this many jobs refused, calls that would add to them are turned away.
const MAX_BACKLOG: usize = 1024;

type RequestHandler<P> = Arc<dyn Fn(<P as Protocol>::Incoming, Responder<P>) + Send + Sync>;
type LateHandler<P> = Arc<dyn Fn(CallId, <P as Protocol>::Incoming) + Send + Sync>;

pub(crate) struct Handlers<P: Protocol> {
    pub(crate) executor: Box<dyn Executor>,
    pub(crate) request: Option<RequestHandler<P>>,
    pub(crate) late_reply: Option<LateHandler<P>>,
    pub(crate) state: Option<Arc<dyn Fn(State) + Send + Sync>>,
}

pub(crate) struct Delivery<P: Protocol> {
    link: Arc<Link<P>>,
    handlers: Handlers<P>,
    backlog: VecDeque<Job>,
    to_wake: WakeList,
    /// The last change of state that the handler was given.
    changes_told: u64,
    telling: Arc<AtomicBool>,
}

/// The handlers have as much as they may. The frame must be offered again.
pub(crate) struct Saturated;

impl<P: Protocol> Delivery<P> {
    pub(crate) fn new(link: Arc<Link<P>>, handlers: Handlers<P>) -> Self {
        Self {
            link,
            handlers,
            backlog: VecDeque::new(),
            to_wake: WakeList::default(),
            changes_told: 0,
            telling: Arc::default(),
        }
    }

    pub(crate) fn reply(&mut self, wire_id: u64, frame: &[u8]) -> Result<(), Saturated> {
        let mut shared = self.link.lock();
        if let Some(caller) = shared.take_caller(wire_id) {
            drop(shared);
            caller.give(frame, &mut self.to_wake);
            return Ok(());
        }
        let Some((id, waiter)) = shared.table.answer(wire_id) else {
            drop(shared);
            return self.late_reply(wire_id, frame);
        };
        // A promise's entry stays until the executor gets to it, so that its deadline still holds
        // if the executor is stuck.
        let waiter = match waiter {
            Waiter::Promise(_) => None,
            _ => shared.take_replied(id),
        };
        drop(shared);

        let frame = frame.to_vec();
        match waiter {
            Some(Waiter::Caller(_)) => unreachable!("it was taken above"),
            Some(Waiter::Callback(callback)) => {
                let link = self.link.clone();
                self.post(move || callback(link.decode(&frame)));
            }
            Some(Waiter::OneWay(promise)) => promise.complete(Ok(())),
            Some(Waiter::Promise(_)) | None => {
                let (link, on_late) = (self.link.clone(), self.handlers.late_reply.clone());
                self.post(move || keep_promise(&link, id, &frame, on_late));
            }
        }
        Ok(())
    }

    fn late_reply(&mut self, wire_id: u64, frame: &[u8]) -> Result<(), Saturated> {
        let mut shared = self.link.lock();
        let wanted = match self
            .handlers
            .late_reply
            .clone()
            .zip(shared.table.late(wire_id))
        {
            Some(wanted) => Some((
                wanted,
                Permit::take(&self.link, &mut shared).ok_or(Saturated)?,
            )),
            None => None,
        };
        shared.stats.late_replies += 1;
        drop(shared);
        if let Some(((handler, id), permit)) = wanted {
            let frame = frame.to_vec();
            self.post(move || handle(&permit.link, &frame, |reply| handler(id, reply)));
        }
        Ok(())
    }

    pub(crate) fn request(
        &mut self,
        connection: u64,
        wire_id: u64,
        frame: &[u8],
    ) -> Result<(), Saturated> {
        let mut shared = self.link.lock();
        let wanted = match self.handlers.request.clone() {
            Some(handler) => Some((
                handler,
                Permit::take(&self.link, &mut shared).ok_or(Saturated)?,
            )),
            None => None,
        };
        shared.stats.peer_requests += 1;
        drop(shared);
        if let Some((handler, permit)) = wanted {
            let (link, frame) = (self.link.clone(), frame.to_vec());
            let responder = Responder {
                permit,
                connection,
                wire_id,
            };
            self.post(move || handle(&link, &frame, |request| handler(request, responder)));
        }
        Ok(())
    }

    pub(crate) fn failure(&mut self, waiter: Waiter<P>, error: CallError) {
        match waiter {
            // A promise wakes its future's waker, which is the user's code.
            Waiter::Promise(promise) => {
                self.wake_callers();
                contain(|| promise.complete(Err(error)));
            }
            Waiter::Caller(caller) => caller.fail(error, &mut self.to_wake),
            Waiter::Callback(callback) => self.post(move || callback(Err(error))),
            Waiter::OneWay(promise) => promise.complete(Err(error)),
        }
    }

    /// Wakes the blocked callers whose calls have ended since the last time. It comes before any of
    /// the user's code, which might wait for one of them.
    pub(crate) fn wake_callers(&mut self) {
        self.link.waker.wake(&mut self.to_wake);
    }

    /// Whether the state handler, if any, has been given the latest of this many changes.
    pub(crate) fn has_told(&self, changes: u64) -> bool {
        self.handlers.state.is_none() || self.changes_told == changes
    }

    /// Gives the handler the present state, unless it is busy with an earlier one.
    pub(crate) fn tell_state(&mut self) {
        let Some(handler) = self.handlers.state.clone() else {
            return;
        };
        // Acquire pairs with the Release below, so that one run of the handler follows the last.
        if self.telling.swap(true, Ordering::Acquire) {
            return;
        }
        let shared = self.link.lock();
        let state = shared.state.clone();
        self.changes_told = shared.changes;
        drop(shared);
        let (link, telling) = (self.link.clone(), self.telling.clone());
        self.post(move || {
            contain(|| handler(state));
            telling.store(false, Ordering::Release);
            link.notifier.notify();
        });
    }

    pub(crate) fn has_backlog(&self) -> bool {
        !self.backlog.is_empty()
    }

    pub(crate) fn is_congested(&self) -> bool {
        self.backlog.len() >= MAX_BACKLOG
    }

    pub(crate) fn offer_backlog(&mut self) {
        while let Some(job) = self.backlog.pop_front() {
            self.wake_callers();
            match self.handlers.executor.post(job) {
                Ok(()) => {}
                Err(refused) if refused.reason() == RejectReason::ShutDown => {
                    contain(|| refused.into_inner().run());
                }
                Err(refused) => return self.backlog.push_front(refused.into_inner()),
            }
        }
    }

    fn post(&mut self, job: impl FnOnce() + Send + 'static) {
        self.backlog.push_back(Job::new(job));
        if self.backlog.len() == 1 {
            self.offer_backlog();
        }
    }
}

fn keep_promise<P: Protocol>(
    link: &Link<P>,
    id: CallId,
    frame: &[u8],
    on_late: Option<LateHandler<P>>,
) {
    if let Some(Waiter::Promise(promise)) = link.claim(id) {
        return promise.complete(link.decode(frame));
    }
    link.lock().stats.late_replies += 1;
    if let Some(handler) = on_late {
        handle(link, frame, |reply| handler(id, reply));
    }
}

fn handle<P: Protocol>(link: &Link<P>, frame: &[u8], handler: impl FnOnce(P::Incoming)) {
    match link.decode(frame) {
        Ok(message) => handler(message),
        Err(error) => tracing::warn!(peer = link.settings.address, %error, "dropped a frame"),
    }
}

/// Keeps a panic in the user's code from ending more than that code. The panic hook has shown it.
fn contain(run: impl FnOnce()) {
    let _ = panic::catch_unwind(AssertUnwindSafe(run));
}
