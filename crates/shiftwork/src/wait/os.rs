//! The real clock and the operating system's threads. `os_model.rs` stands in for it under loom.

use std::sync::Arc;
use std::task::{Wake, Waker};
use std::thread;
use std::time::{Duration, Instant};

struct Unpark(thread::Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

fn new_waker() -> Waker {
    Arc::new(Unpark(thread::current())).into()
}

pub(super) fn waker() -> Waker {
    thread_local!(static WAKER: Waker = new_waker());
    // Another thread-local's destructor may wait after this one is gone.
    WAKER.try_with(Waker::clone).unwrap_or_else(|_| new_waker())
}

#[inline]
pub(super) fn now() -> Instant {
    Instant::now()
}

pub(super) fn park(until: Option<Instant>) {
    match until {
        Some(until) => thread::park_timeout(until.saturating_duration_since(now())),
        None => thread::park(),
    }
}

/// Parks for so short a time that nobody has to wake the thread.
pub(super) fn doze(time: Duration) {
    thread::park_timeout(time);
}

/// Keeps the processor, and stays off shared memory.
pub(super) fn pause(time: Duration) {
    let start = now();
    while start.elapsed() < time {
        std::hint::spin_loop();
    }
}

pub(super) fn has_ended(thread: &thread::JoinHandle<()>) -> bool {
    thread.is_finished()
}

/// Asks for this thread's timed waits to end on time. Linux adds up to 50 µs to each by default.
#[allow(unsafe_code)]
pub(crate) fn sharpen_timeouts() {
    #[cfg(all(target_os = "linux", not(miri)))]
    {
        use std::ffi::{c_int, c_ulong};

        const PR_SET_TIMERSLACK: c_int = 29;
        unsafe extern "C" {
            fn prctl(option: c_int, ...) -> c_int;
        }
        let [nanoseconds, unused]: [c_ulong; 2] = [1, 0];
        // SAFETY: this option takes only integers. If it is refused, the default stays.
        unsafe { prctl(PR_SET_TIMERSLACK, nanoseconds, unused, unused, unused) };
    }
}
