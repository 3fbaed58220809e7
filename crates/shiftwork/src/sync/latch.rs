//! A count that waiters wait to reach zero.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use crate::wait::{Deadline, Monitor, Place};

/// Holds its waiters until it has been counted down to zero, and is then open for good.
///
/// ```
/// use shiftwork::{Pool, sync::Latch};
///
/// let (pool, loaded) = (Pool::fixed(3), Latch::new(3));
/// for _ in 0..3 {
///     let loaded = loaded.clone();
///     pool.execute(move || loaded.count_down())?;
/// }
/// loaded.wait();
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Latch(Arc<Monitor<usize>>);

impl Latch {
    /// A latch that opens after `count` calls of [`count_down`](Self::count_down).
    pub fn new(count: usize) -> Self {
        Self(Arc::new(Monitor::new(count)))
    }

    /// Lowers the count by one. At zero it does nothing.
    pub fn count_down(&self) {
        let mut count = self.0.lock();
        *count = count.saturating_sub(1);
        if *count == 0 {
            count.notify_all();
        }
    }

    /// How many counts are still to come.
    pub fn count(&self) -> usize {
        *self.0.lock()
    }

    /// Waits until the latch is open.
    pub fn wait(&self) {
        self.wait_timeout(Duration::MAX);
    }

    /// Whether the latch is open now.
    #[must_use]
    pub fn try_wait(&self) -> bool {
        self.count() == 0
    }

    /// Waits at most `wait`, and says whether the latch is open.
    pub fn wait_timeout(&self, wait: Duration) -> bool {
        let deadline = Deadline::after(wait);
        (self.join_line()).is_none_or(|mut place| place.block(deadline, "a latch to open"))
    }

    /// Waits until the latch is open, on any runtime.
    pub async fn wait_async(&self) {
        if let Some(mut place) = self.join_line() {
            place.notified().await;
        }
    }

    fn join_line(&self) -> Option<Place<'_, usize>> {
        let count = self.0.lock();
        (*count > 0).then(|| count.join_line())
    }
}

impl fmt::Debug for Latch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Latch").field("count", &self.count())).finish()
    }
}
