//! The clock that Shiftwork goes by: the real one, or the virtual one inside `sim::run`.

use std::time::{Duration, Instant, SystemTime};

use crate::wait::{self, Deadline};

/// The current time.
///
/// Subtract two readings to measure a span. [`Instant::elapsed`] always reads the real clock.
pub fn now() -> Instant {
    wait::now()
}

/// The time of the system's clock, which can be set forward or back. Inside `sim::run` it moves with
/// the virtual clock, and `sim::set_system_time` sets it.
pub fn system_now() -> SystemTime {
    wait::system_now()
}

/// Blocks for `duration`. Unlike [`task::sleep`](crate::task::sleep), it never ends early.
pub fn sleep(duration: Duration) {
    let deadline = Deadline::after(duration);
    while !deadline.has_passed() {
        wait::park(deadline, "a sleep to end");
    }
}
