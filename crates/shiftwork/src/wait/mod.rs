//! The one way to wait, to read the clock and to start a thread.
//!
//! A waiter is always a [`Waker`]: a future's own, or the one that [`waker`] gives a thread. To
//! block, a thread registers its waker under the lock that guards what it waits for, calls
//! [`park`], and looks again. A wake that comes before the park makes the park return at once.
//!
//! Virtual time, loom and the spinning policy plug in here and nowhere else.

mod clock;
mod deadline;
mod lock_sleepers;
mod monitor;
#[cfg_attr(loom, path = "os_model.rs")]
mod os;
mod spin;
mod thread;
mod timeout;
mod waiters;
#[cfg(feature = "sim")]
pub(crate) mod world;

use std::task::Waker;

pub(crate) use clock::{now, system_now};
pub(crate) use deadline::Deadline;
pub(crate) use lock_sleepers::{LockSleepers, let_others_lock};
pub(crate) use monitor::{Monitor, MonitorGuard, Place};
pub(crate) use os::sharpen_timeouts;
pub(crate) use spin::{Backoff, Spinner, nap};
pub(crate) use thread::{Thread, enrolled};
pub(crate) use timeout::Timeout;
pub(crate) use waiters::{WaiterId, Waiters};

/// What wakes this thread from [`park`].
pub(crate) fn waker() -> Waker {
    #[cfg(feature = "sim")]
    if let Some(member) = world::member() {
        return member.into();
    }
    os::waker()
}

/// A future's waker is foreign code. Its panic must not cost anyone else a wake-up, or an item.
#[cold]
pub(crate) fn wake(waker: Waker) {
    crate::panic::contain(|| waker.wake());
}

/// Blocks until this thread is woken or the deadline passes. It may return for no reason.
/// `_awaited` completes "waits for ..." in a deadlock report.
pub(crate) fn park(deadline: Deadline, _awaited: &'static str) {
    #[cfg(feature = "sim")]
    if let Some(member) = world::member() {
        return member.park(deadline.instant(), _awaited);
    }
    os::park(deadline.instant());
}

/// Tells virtual clocks apart. `None` is the real one.
pub(crate) fn virtual_clock() -> Option<usize> {
    #[cfg(feature = "sim")]
    if let Some(member) = world::member() {
        return Some(member.world_id());
    }
    None
}

/// Runs work that borrows from another thread's stack. If virtual time fails meanwhile, a wait in
/// `work` unwinds instead of blocking for good, so that the lender can wait for the borrow to end.
pub(crate) fn borrowing<R>(work: impl FnOnce() -> R) -> R {
    #[cfg(feature = "sim")]
    if let Some(member) = world::member() {
        return member.borrowing(work);
    }
    work()
}

/// Runs `body` on the real clock, where a wait does not unwind even if virtual time has failed.
pub(crate) fn in_real_time<R>(body: impl FnOnce() -> R) -> R {
    #[cfg(feature = "sim")]
    let _absence = world::Absence::begin();
    body()
}
