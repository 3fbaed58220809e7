//! A mutex with a condition variable, for everything off the hot path.

use std::ops::{Deref, DerefMut};
use std::task::Waker;

use super::{Deadline, Waiters};
use crate::sync::{Mutex, MutexGuard};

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
}

pub(crate) struct MonitorGuard<'a, S> {
    monitor: &'a Monitor<S>,
    guard: MutexGuard<'a, (S, Waiters)>,
}

impl<S> MonitorGuard<'_, S> {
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

    /// Unlocks, then wakes every waiter.
    pub(crate) fn notify_all(mut self) {
        let first = self.guard.1.pop_oldest();
        // The usual lone waiter is taken apart, so that the list of the others need not allocate.
        let others = self.guard.1.pop_all();
        drop(self);
        first.into_iter().chain(others).for_each(Waker::wake);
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
