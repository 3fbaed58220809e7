//! A blocking queue whose items come out when they are due.

use std::cmp::Ordering;
use std::sync::Arc;
use std::time::Duration;

use super::ranked::{Rank, Ranked, ranked_methods};
use crate::channel::{PutError, TakeError};
use crate::wait::Deadline;

/// A blocking queue whose items can be taken only after their delay, earliest first, and ties in
/// order of arrival. Clones share it.
///
/// `len`, `peek` and `drain` see every item, due or not. After `close`, items still come out at
/// their time. `peek` clones under the queue's lock, so that clone may not use the queue.
///
/// ```
/// use std::time::Duration;
///
/// let retries = shiftwork::DelayQueue::unbounded();
/// retries.put("much later", Duration::from_secs(3600))?;
/// retries.put("soon", Duration::from_millis(1))?;
/// assert_eq!(retries.take()?, "soon");
/// assert!(retries.try_take().is_err());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct DelayQueue<T>(Arc<Ranked<ByTime<T>>>);

struct ByTime<T> {
    item: T,
    due: Deadline,
}

impl<T> Rank for ByTime<T> {
    fn compare(&self, other: &Self) -> Ordering {
        self.due.cmp(&other.due)
    }

    fn due(&self) -> Option<Deadline> {
        Some(self.due)
    }
}

impl<T> DelayQueue<T> {
    /// Puts an item that is due `delay` from now, waiting while the queue is full.
    pub fn put(&self, item: T, delay: Duration) -> Result<(), PutError<T>> {
        self.put_timeout(item, delay, Duration::MAX)
    }

    /// Puts an item that is due `delay` from now, if there is room now.
    pub fn try_put(&self, item: T, delay: Duration) -> Result<(), PutError<T>> {
        self.put_timeout(item, delay, Duration::ZERO)
    }

    /// Puts an item that is due `delay` from now, waiting at most `wait` for room.
    /// A timeout is [`PutError::Full`].
    pub fn put_timeout(&self, item: T, delay: Duration, wait: Duration) -> Result<(), PutError<T>> {
        let due = Deadline::after(delay);
        let outcome = self.0.put(ByTime { item, due }, Deadline::after(wait));
        outcome.map_err(|error| error.map(|entry| entry.item))
    }
}

ranked_methods!(DelayQueue);
