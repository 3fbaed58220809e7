//! The spinning policy: what a thread does before it pays for a real sleep.
//!
//! Nothing here is needed for correctness. Each function only passes a short, bounded time.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use super::{os, virtual_clock};

/// Each look takes a cache line from the thread that is being waited for, so looks are spaced out.
const POLL_GAP: Duration = Duration::from_nanos(400);
/// Enough to outlast a wake-up, or two threads that wait for each other could never both spin.
const POLLS: u32 = if cfg!(loom) { 1 } else { 40 };
/// At worst, one wait in `2^MOST_MISSES` spins, to find out whether spinning pays again.
const MOST_MISSES: u32 = 7;

/// Spins for as long as spinning has lately paid at one place in the code.
///
/// It never yields: beside a busy thread, that gives away a whole time slice. When the other side
/// is slow, or shares this processor, spins miss, and the waiter soon goes straight to sleep.
#[derive(Default)]
pub(crate) struct Spinner {
    // Hints, updated racily on purpose, and hidden from loom.
    misses: AtomicU32,
    waits_to_skip: AtomicU32,
}

impl Spinner {
    pub(crate) const fn new() -> Self {
        Self {
            misses: AtomicU32::new(0),
            waits_to_skip: AtomicU32::new(0),
        }
    }

    /// Says whether `ready` came true.
    pub(crate) fn spin(&self, mut ready: impl FnMut() -> bool) -> bool {
        if virtual_clock().is_some() {
            return false;
        }
        if let Some(fewer) = self.waits_to_skip.load(Relaxed).checked_sub(1) {
            self.waits_to_skip.store(fewer, Relaxed);
            return false;
        }
        let hit = (0..POLLS).any(|_| {
            if !cfg!(loom) {
                os::pause(POLL_GAP);
            }
            ready()
        });
        let misses = self.misses.load(Relaxed);
        if !hit {
            self.misses.store((misses + 1).min(MOST_MISSES), Relaxed);
            self.waits_to_skip.store((1 << misses) - 1, Relaxed);
        } else if misses > 0 {
            self.misses.store(misses - 1, Relaxed);
        }
        hit
    }
}

/// Sleeps for at most `time` of real time, and not at all in virtual time.
pub(crate) fn nap(time: Duration) {
    if virtual_clock().is_none() {
        os::doze(time);
    }
}

/// Waits for another thread to take a step of a few instructions, of which nobody tells.
#[derive(Default)]
pub(crate) struct Backoff {
    tries: u32,
}

impl Backoff {
    pub(crate) fn snooze(&mut self) {
        match self.tries {
            0..6 => os::pause(Duration::from_nanos(50 << self.tries)),
            // The other has lost its processor, perhaps to this thread.
            6..8 => crate::primitives::thread::yield_now(),
            // Not `doze`, which would swallow a wake-up meant for another wait.
            _ if cfg!(loom) => crate::primitives::thread::yield_now(),
            _ => std::thread::sleep(Duration::from_micros(20)),
        }
        self.tries = self.tries.saturating_add(1);
    }
}
