//! Gets a lane's attention from another thread.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Wake;

use shiftwork::InboxHandle;

pub(super) struct Bell {
    inbox: InboxHandle,
    has_rung: AtomicBool,
    must_stop: AtomicBool,
}

impl Bell {
    /// It has rung already, as a new lane has yet to look at the queues.
    pub(super) fn new(inbox: InboxHandle) -> Self {
        Self {
            inbox,
            has_rung: AtomicBool::new(true),
            must_stop: AtomicBool::new(false),
        }
    }

    /// Says that the queues may have changed.
    pub(super) fn ring(&self) {
        if !self.has_rung.swap(true, Ordering::AcqRel) {
            self.rouse();
        }
    }

    /// Returns whether it had rung.
    pub(super) fn silence(&self) -> bool {
        self.has_rung.swap(false, Ordering::AcqRel)
    }

    pub(super) fn stop(&self) {
        self.must_stop.store(true, Ordering::Release);
        self.rouse();
    }

    pub(super) fn must_stop(&self) -> bool {
        self.must_stop.load(Ordering::Acquire)
    }

    fn rouse(&self) {
        // The inbox refuses only when the lane has ended, or has other jobs to wake it.
        let _ = self.inbox.execute(|| ());
    }
}

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.rouse();
    }
}
