//! A mutex with a condition variable, for everything off the hot path.

use std::future::poll_fn;
use std::ops::{Deref, DerefMut};
use std::task::{Poll, Waker};

use super::{Deadline, WaiterId, Waiters, wake};
use crate::primitives::{Mutex, MutexGuard};

pub(crate) struct Monitor<S>(Mutex<(S, Waiters)>);

impl<S> Monitor<S> {
    pub(crate) fn new(state: S) -> Self {
        Self(Mutex::new((state, Waiters::default())))
    }

    pub(crate) fn lock(&self) -> MonitorGuard<'_, S> {
        MonitorGuard {
            monitor: self,
            guard: self.0.lock(),
        }
    }

    /// Takes a waiter out of the line, and says whether it had been notified first.
    pub(crate) fn leave(&self, id: WaiterId) -> bool {
        let waker = self.0.lock().1.remove(id);
        waker.is_none()
    }

    /// Says whether a waiter has been notified. If not, `waker` is the one to be woken from now on.
    pub(crate) fn is_notified(&self, id: WaiterId, mut waker: Waker) -> bool {
        let mut guard = self.0.lock();
        let waiting = guard.1.get_mut(id);
        (waiting.map(|former| std::mem::swap(former, &mut waker))).is_none()
    }
}

pub(crate) struct MonitorGuard<'a, S> {
    monitor: &'a Monitor<S>,
    guard: MutexGuard<'a, (S, Waiters)>,
}

impl<'a, S> MonitorGuard<'a, S> {
    /// Unlocks, sleeps and locks again. It may return for no reason.
    pub(crate) fn wait(self, deadline: Deadline, awaited: &'static str) -> Self {
        let Self { monitor, mut guard } = self;
        let id = guard.1.push(super::waker());
        drop(guard);
        super::park(deadline, awaited);
        let mut this = monitor.lock();
        this.guard.1.remove(id);
        this
    }

    /// Waits until `done` holds or the deadline passes.
    pub(crate) fn wait_until(
        mut self,
        deadline: Deadline,
        awaited: &'static str,
        done: impl Fn(&S) -> bool,
    ) -> Self {
        while !done(&self) && !deadline.has_passed() {
            self = self.wait(deadline, awaited);
        }
        self
    }

    /// The waiters that have not been notified.
    pub(crate) fn waiters(&mut self) -> &mut Waiters {
        &mut self.guard.1
    }

    /// Joins the line and unlocks, for a wait in which being notified is itself the news.
    pub(crate) fn join_line(mut self) -> Place<'a, S> {
        Place {
            // The real waker comes with the first look, so that none is cloned under the lock.
            id: self.guard.1.push(Waker::noop().clone()),
            monitor: self.monitor,
            has_left: false,
        }
    }

    /// Unlocks, then wakes the waiter that has waited longest.
    pub(crate) fn notify_one(mut self) {
        let first = self.guard.1.pop_oldest();
        drop(self);
        first.into_iter().for_each(wake);
    }

    /// Unlocks, then wakes every waiter.
    pub(crate) fn notify_all(mut self) {
        let first = self.guard.1.pop_oldest();
        // The usual lone waiter is taken apart, so that the list of the others need not allocate.
        let others = self.guard.1.pop_all();
        drop(self);
        first.into_iter().chain(others).for_each(wake);
    }
}

impl<S> Deref for MonitorGuard<'_, S> {
    type Target = S;

    fn deref(&self) -> &S {
        &self.guard.0
    }
}

impl<S> DerefMut for MonitorGuard<'_, S> {
    fn deref_mut(&mut self) -> &mut S {
        &mut self.guard.0
    }
}

/// A thread's or a future's place in a monitor's line. Dropping it leaves the line.
pub(crate) struct Place<'a, S> {
    monitor: &'a Monitor<S>,
    id: WaiterId,
    has_left: bool,
}

impl<S> Place<'_, S> {
    pub(crate) fn id(&self) -> WaiterId {
        self.id
    }

    /// Blocks until this waiter is notified or the deadline passes, and says whether it was notified.
    pub(crate) fn block(&mut self, deadline: Deadline, awaited: &'static str) -> bool {
        while !self.monitor.is_notified(self.id, super::waker()) && !deadline.has_passed() {
            super::park(deadline, awaited);
        }
        self.leave()
    }

    pub(crate) async fn notified(&mut self) {
        poll_fn(|cx| {
            if self.monitor.is_notified(self.id, cx.waker().clone()) {
                Poll::Ready(())
            } else {
                Poll::Pending
            }
        })
        .await;
        self.has_left = true;
    }

    /// Leaves the line, and says whether this waiter had a notice that it had not acted on.
    pub(crate) fn leave(&mut self) -> bool {
        !std::mem::replace(&mut self.has_left, true) && self.monitor.leave(self.id)
    }
}

impl<S> Drop for Place<'_, S> {
    fn drop(&mut self) {
        self.leave();
    }
}
