//! Our timer and its Rust peer behind one interface.

use std::time::Duration;

use scheduled_thread_pool::{JobHandle, OnPoolDropBehavior, ScheduledThreadPool};
use shiftwork::{Alarm, Timer};

pub trait AnyTimer {
    type Handle;

    fn start() -> Self;

    fn schedule(&self, delay: Duration, task: impl FnOnce() + Send + 'static) -> Self::Handle;

    fn cancel(handle: Self::Handle);
}

impl AnyTimer for Timer {
    type Handle = Alarm;

    fn start() -> Self {
        Self::new()
    }

    fn schedule(&self, delay: Duration, task: impl FnOnce() + Send + 'static) -> Alarm {
        self.after(delay, task).unwrap()
    }

    fn cancel(alarm: Alarm) {
        assert!(alarm.cancel());
    }
}

impl AnyTimer for ScheduledThreadPool {
    type Handle = JobHandle;

    fn start() -> Self {
        let discard = OnPoolDropBehavior::DiscardPendingScheduled;
        Self::builder()
            .num_threads(1)
            .on_drop_behavior(discard)
            .build()
    }

    fn schedule(&self, delay: Duration, task: impl FnOnce() + Send + 'static) -> JobHandle {
        self.execute_after(delay, task)
    }

    fn cancel(handle: JobHandle) {
        handle.cancel();
    }
}
