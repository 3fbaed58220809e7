//! How a loop shows that it goes round.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, Weak};

use crate::process::lock;

static ALL: Mutex<Vec<Weak<Watched>>> = Mutex::new(Vec::new());

/// Has a loop watched until it is dropped. The loop must [`beat`](Self::beat) at least once a
/// minute, idle or not, except while it waits for the database.
pub(crate) struct Heartbeat(Arc<Watched>);

pub(super) struct Watched {
    /// What the log calls the loop.
    pub(super) name: String,
    /// The watchdog's rounds since the last beat. It guards no other data.
    pub(super) missed: AtomicU32,
}

impl Heartbeat {
    pub(crate) fn start(name: impl Into<String>) -> Self {
        let watched = Arc::new(Watched {
            name: name.into(),
            missed: AtomicU32::new(0),
        });
        let mut all = lock(&ALL);
        all.retain(|it| it.strong_count() > 0);
        all.push(Arc::downgrade(&watched));
        Self(watched)
    }

    /// Cheap enough for every pass of a busy loop.
    pub(crate) fn beat(&self) {
        self.0.missed.store(0, Ordering::Relaxed);
    }
}

impl Drop for Heartbeat {
    /// Even on a thread where other panics are contained.
    fn drop(&mut self) {
        if std::thread::panicking() {
            super::fail(format!("{} has panicked", self.0.name));
        }
    }
}

/// The loops of this process that are being watched.
pub(super) fn all() -> Vec<Arc<Watched>> {
    lock(&ALL).iter().filter_map(Weak::upgrade).collect()
}
