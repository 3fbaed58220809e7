//! Operating-system locks beside a SQLite file. They go with their process, however it ends.

use std::fs::File;
use std::time::{Duration, Instant};

/// Elects the one process that dispatches.
///
/// A *guest* dispatches only while no resident process wants to. Residents show that by sharing a
/// second lock.
#[derive(Debug)]
pub struct DispatchLock {
    held: File,
    wanted: File,
}

impl DispatchLock {
    pub(super) fn new(held: File, wanted: File) -> Self {
        Self { held, wanted }
    }

    /// Tries to take the lock as a resident, and asks guests to give it up from now on.
    pub fn try_take(&self) -> bool {
        // This fails only while a guest is looking, and the next try makes up for it.
        self.wanted.try_lock_shared().is_ok() && self.held.try_lock().is_ok()
    }

    /// Tries to take the lock as a guest.
    pub fn try_borrow(&self) -> bool {
        !self.is_wanted() && self.held.try_lock().is_ok()
    }

    /// For a guest: whether a resident is waiting.
    pub fn is_wanted(&self) -> bool {
        let is_free = || self.wanted.try_lock().is_ok() && self.wanted.unlock().is_ok();
        // The first look may have met another guest's.
        !is_free() && {
            std::thread::sleep(Duration::from_millis(2));
            !is_free()
        }
    }

    /// Gives the lock up.
    pub fn release(&self) {
        let _ = self.held.unlock();
    }
}

impl Drop for DispatchLock {
    fn drop(&mut self) {
        // Closing would not do while a child between fork and exec shares the files.
        self.release();
        let _ = self.wanted.unlock();
    }
}

/// Makes the writers of several processes take turns.
///
/// SQLite's write lock has no queue, so a busy writer takes it again before a waiting one looks.
/// The one that waits stands in the turnstile, which the busy one must pass first.
pub(super) struct Turnstile(File);

impl Turnstile {
    /// It serves fairness alone, so a stopped process that stands in it must not stop the others.
    const PATIENCE: Duration = Duration::from_millis(10);

    pub(super) fn new(file: File) -> Self {
        Self(file)
    }

    pub(super) fn pass<T>(&self, take_write_lock: impl FnOnce() -> T) -> T {
        let arrived = Instant::now();
        while self.0.try_lock().is_err() && arrived.elapsed() < Self::PATIENCE {
            std::thread::sleep(Duration::from_micros(200));
        }
        let result = take_write_lock();
        let _ = self.0.unlock();
        result
    }
}
