//! An operating-system lock that keeps the writers of one file fair.

use std::fs::File;
use std::time::{Duration, Instant};

/// Makes the writers of several processes take turns.
///
/// SQLite's write lock has no queue, so a busy writer takes it again before a waiting one looks.
/// The one that waits stands in the turnstile, which the busy one must pass first.
pub(super) struct Turnstile(File);

impl Turnstile {
    /// It serves fairness alone, so a stopped process that stands in it must not stop the others.
    const LONGEST_WAIT: Duration = Duration::from_millis(10);

    pub(super) fn new(file: File) -> Self {
        Self(file)
    }

    pub(super) fn pass<T>(&self, take_write_lock: impl FnOnce() -> T) -> T {
        let arrived = Instant::now();
        while self.0.try_lock().is_err() && arrived.elapsed() < Self::LONGEST_WAIT {
            std::thread::sleep(Duration::from_micros(200));
        }
        let result = take_write_lock();
        let _ = self.0.unlock();
        result
    }
}
