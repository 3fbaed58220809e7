//! The clock that Shiftwork goes by: the real one, or the virtual one inside `sim::run`.

use std::time::{Duration, Instant};

use crate::wait::{self, Deadline};

/// The current time.
///
/// Subtract two readings to measure a span. [`Instant::elapsed`] always reads the real clock.
pub fn now() -> Instant {
    wait::now()
}

/// Blocks for `duration`. Unlike [`task::sleep`](crate::task::sleep), it never ends early.
pub fn sleep(duration: Duration) {
    let deadline = Deadline::after(duration);
    while !deadline.has_passed() {
        wait::park(deadline, "a sleep to end");
    }
}
