//! How a thread waits for a spin lock.
//!
//! It spins for a few microseconds, which outlasts any holder that is running. A holder that takes
//! longer has lost its processor, so the waiter sleeps, and the unlock wakes every sleeper in order of
//! arrival. Waking them one by one would add a trip through the scheduler for each. Nobody yields:
//! beside a busy thread, that gives away a whole time slice.
//!
//! An unlock looks for sleepers with a plain load, which the processor may run ahead of the store that
//! unlocks. So it can miss a thread that announces itself in those nanoseconds. Such a thread finds
//! the lock free, since it pauses and looks again before it sleeps. The memory model does not promise
//! that, so each sleep also has a timeout.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed, Ordering::SeqCst};
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

use super::os;

/// The pauses double from this, so that two threads that want the lock take it in runs.
const FIRST_PAUSE: Duration = Duration::from_nanos(50);
const PAUSES: u32 = 6;
const LAST_LOOK: Duration = Duration::from_nanos(500);
const LONGEST_SLEEP: Duration = Duration::from_millis(2);

/// Not a line of wakers: parking would use up a wake-up meant for the wait that the lock is part of.
/// To virtual time a sleeper here is computing, as the holder is.
#[derive(Default)]
#[repr(C)]
pub(crate) struct LockSleepers {
    any: AtomicBool,
    mutex: Mutex<()>,
    unlocked: Condvar,
}

impl LockSleepers {
    /// Returns once `acquire` has succeeded. It is tried only when the lock `is_free`.
    pub(crate) fn wait(&self, is_free: impl Fn() -> bool, acquire: impl Fn() -> bool) {
        loop {
            for doublings in 0..PAUSES {
                os::pause(FIRST_PAUSE * (1 << doublings));
                // The look orders nothing, and would multiply the cases that loom has to try.
                if (cfg!(loom) || is_free()) && acquire() {
                    return;
                }
            }
            // Under loom a pause lets the holder run, so there is no need to sleep.
            if !cfg!(loom) {
                self.sleep(&is_free);
            }
        }
    }

    fn sleep(&self, is_free: impl Fn() -> bool) {
        self.any.store(true, SeqCst);
        os::pause(LAST_LOOK);
        let guard = self.mutex.lock().unwrap_or_else(PoisonError::into_inner);
        // An unlock that clears the flag after this look takes the mutex next, and so finds us asleep.
        if self.any.load(Relaxed) && !is_free() {
            drop(self.unlocked.wait_timeout(guard, LONGEST_SLEEP));
        }
    }

    /// For the thread that has just unlocked.
    #[inline(always)]
    pub(crate) fn wake_all(&self) {
        if self.any.load(Relaxed) {
            self.notify();
        }
    }

    #[cold]
    fn notify(&self) {
        self.any.store(false, Relaxed);
        drop(self.mutex.lock());
        self.unlocked.notify_all();
    }
}

/// For a thread that takes a lock again and again: leaves it free for as long as a waiter's pause.
pub(crate) fn let_others_lock() {
    os::pause(FIRST_PAUSE * (1 << (PAUSES - 1)));
}

#[cfg(all(test, not(loom)))]
mod tests {
    use std::thread;

    use super::*;

    #[test]
    fn a_waiter_that_has_spun_in_vain_asks_to_be_woken_and_never_writes_to_a_held_lock() {
        let (sleepers, locked) = (LockSleepers::default(), AtomicBool::new(true));
        let acquire = || {
            assert!(!locked.swap(true, SeqCst));
            true
        };
        thread::scope(|scope| {
            scope.spawn(|| sleepers.wait(|| !locked.load(SeqCst), acquire));
            while !sleepers.any.load(SeqCst) {
                thread::yield_now();
            }
            locked.store(false, SeqCst);
            sleepers.wake_all();
        });
        assert!(locked.into_inner());
    }
}
