//! What `os.rs` is under loom. The clock stands still, so a timeout has either passed already or
//! never will, and a lost wake-up shows as a deadlock.

use std::sync::{Arc, LazyLock};
use std::task::{Wake, Waker};
use std::time::{Duration, Instant};

use loom::sync::{Condvar, Mutex};
use loom::thread;

#[derive(Default)]
struct Parker {
    woken: Mutex<bool>,
    signal: Condvar,
}

impl Wake for Parker {
    fn wake(self: Arc<Self>) {
        *self.woken.lock().unwrap() = true;
        self.signal.notify_one();
    }
}

loom::thread_local!(static PARKER: Arc<Parker> = Arc::default());

pub(super) fn waker() -> Waker {
    PARKER.with(Arc::clone).into()
}

pub(super) fn now() -> Instant {
    static NOW: LazyLock<Instant> = LazyLock::new(Instant::now);
    *NOW
}

pub(super) fn park(_until: Option<Instant>) {
    let parker = PARKER.with(Arc::clone);
    let mut woken = parker.woken.lock().unwrap();
    while !std::mem::take(&mut *woken) {
        woken = parker.signal.wait(woken).unwrap();
    }
}

pub(super) fn doze(_time: Duration) {
    thread::yield_now();
}

pub(super) fn pause(_time: Duration) {
    thread::yield_now();
}

pub(super) fn has_ended(_thread: &thread::JoinHandle<()>) -> bool {
    false
}

pub(crate) fn sharpen_timeouts() {}
