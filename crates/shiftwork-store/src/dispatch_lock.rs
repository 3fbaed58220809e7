//! Operating-system locks beside a SQLite file. They go with their process, however it ends.

use std::fs::File;
use std::time::Duration;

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
    pub(crate) fn new(held: File, wanted: File) -> Self {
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
