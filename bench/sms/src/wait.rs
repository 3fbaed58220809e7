//! Waiting for a contender, which may be slow but not for ever.

use std::thread::sleep;
use std::time::{Duration, Instant};

/// The longest that any one step may take.
pub const PATIENCE: Duration = Duration::from_secs(180);

/// Calls `look` every `interval` until it succeeds. Its error says what is still missing.
#[track_caller]
pub fn until<T>(interval: Duration, mut look: impl FnMut() -> Result<T, String>) -> T {
    let start = Instant::now();
    loop {
        match look() {
            Ok(found) => return found,
            Err(missing) => assert!(start.elapsed() < PATIENCE, "{missing}"),
        }
        sleep(interval);
    }
}

/// Succeeds when a count is exactly what is expected.
pub fn exactly(what: &str, count: usize, expected: usize) -> Result<(), String> {
    if count == expected {
        Ok(())
    } else {
        Err(format!("{what}: {count}, not {expected}"))
    }
}
