//! Gets an engine's attention from another thread.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::task::Wake;
use std::time::Instant;

use shiftwork::{Inbox, InboxHandle};

/// Belongs to the engine that runs on an inbox.
pub struct Wakeup {
    inbox: InboxHandle,
    has_work: AtomicBool,
    stopping_since: OnceLock<Instant>,
}

impl Wakeup {
    /// For the engine that is to run on `inbox`.
    pub fn new(inbox: &Inbox) -> Arc<Self> {
        Arc::new(Self {
            inbox: inbox.handle(),
            has_work: AtomicBool::new(false),
            stopping_since: OnceLock::new(),
        })
    }

    /// Says that items may be due.
    pub fn work(&self) {
        if !self.has_work.swap(true, Ordering::AcqRel) {
            self.poll();
        }
    }

    /// Has the engine poll its client.
    pub fn poll(&self) {
        // The inbox refuses only when the engine has ended, or has other jobs to wake it.
        let _ = self.inbox.execute(|| ());
    }

    /// Has the engine end, once its client has no more room and is idle.
    pub fn stop(&self) {
        self.stopping_since.get_or_init(Instant::now);
        self.has_work.store(true, Ordering::Release);
        self.poll();
    }

    /// Since when the engine has been stopping, if it is.
    pub fn stopping_since(&self) -> Option<Instant> {
        self.stopping_since.get().copied()
    }

    pub(super) fn take_work(&self) -> bool {
        self.has_work.swap(false, Ordering::AcqRel)
    }
}

impl Wake for Wakeup {
    fn wake(self: Arc<Self>) {
        self.poll();
    }
}
