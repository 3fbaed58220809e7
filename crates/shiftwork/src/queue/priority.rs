//! A blocking queue that gives the least item first.

use std::cmp::Ordering;
use std::sync::Arc;
use std::time::Duration;

use super::ranked::{Rank, Ranked, ranked_methods};
use crate::channel::{PutError, TakeError};
use crate::panic;
use crate::wait::Deadline;

/// A blocking queue that gives the least item first, and equal items in order of arrival.
/// Clones share it. Wrap items in [`Reverse`](std::cmp::Reverse) to get the greatest first.
///
/// Items are compared, and cloned for `peek`, under the queue's lock, so neither may use the queue.
/// A panic in a comparison is contained, and those two items count as equal: none is lost, though
/// the order may suffer.
///
/// ```
/// let queue = shiftwork::PriorityQueue::bounded(100);
/// queue.put((2, "newsletter"))?;
/// queue.put((1, "login code"))?;
/// assert_eq!(queue.take()?, (1, "login code"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct PriorityQueue<T>(Arc<Ranked<ByValue<T>>>);

struct ByValue<T> {
    item: T,
}

impl<T: Ord> Rank for ByValue<T> {
    fn compare(&self, other: &Self) -> Ordering {
        // Unwinding out of the heap would drop the item being taken, and wake nobody.
        let mut order = Ordering::Equal;
        panic::contain(|| order = self.item.cmp(&other.item));
        order
    }

    fn due(&self) -> Option<Deadline> {
        None
    }
}

impl<T: Ord> PriorityQueue<T> {
    /// Puts an item, waiting while the queue is full.
    pub fn put(&self, item: T) -> Result<(), PutError<T>> {
        self.put_timeout(item, Duration::MAX)
    }

    /// Puts an item if there is room now.
    pub fn try_put(&self, item: T) -> Result<(), PutError<T>> {
        self.put_timeout(item, Duration::ZERO)
    }

    /// Puts an item, waiting at most `wait` for room. A timeout is [`PutError::Full`].
    pub fn put_timeout(&self, item: T, wait: Duration) -> Result<(), PutError<T>> {
        let outcome = self.0.put(ByValue { item }, Deadline::after(wait));
        outcome.map_err(|error| error.map(|entry| entry.item))
    }
}

ranked_methods!(PriorityQueue: Ord);
