//! The public faces of a first-in, first-out queue: whole, or as a producer and a consumer.

use std::fmt;
use std::iter::FusedIterator;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;
use std::time::Duration;

use super::fifo::Fifo;
use crate::channel::{PutError, TakeError, bound};
use crate::primitives::atomic::Ordering;
use crate::wait::Deadline;

/// A blocking first-in, first-out queue for any number of threads and futures. Clones share it.
///
/// ```
/// use shiftwork::Queue;
///
/// let queue = Queue::bounded(16);
/// let consumer = std::thread::spawn({
///     let queue = queue.clone();
///     move || queue.iter().sum::<u32>()
/// });
/// for number in 1..=100 {
///     queue.put(number)?;
/// }
/// queue.close();
/// assert_eq!(consumer.join().unwrap(), 5050);
/// # Ok::<(), shiftwork::PutError<u32>>(())
/// ```
pub struct Queue<T>(pub(super) Arc<Fifo<T>>);

/// The putting end of a [`Queue`]. Dropping the last one closes the queue.
pub struct Producer<T>(Arc<Fifo<T>>);

/// The taking end of a [`Queue`]. Dropping the last one closes the queue and drops what is inside.
pub struct Consumer<T>(pub(super) Arc<Fifo<T>>);

impl<T> Queue<T> {
    /// A queue of at most `capacity` items. Memory is taken as they arrive.
    ///
    /// At capacity 0 it is a direct hand-off: a put succeeds only when a taker is there. A
    /// `try_take` meets a thread that is blocked in `put`, but not a pending `put_async`.
    pub fn bounded(capacity: usize) -> Self {
        Self(Arc::new(Fifo::new(capacity)))
    }

    /// A queue that is never full.
    pub fn unbounded() -> Self {
        Self::bounded(usize::MAX)
    }

    /// Gives counted ends, as a channel has. Plain `Queue` handles are not counted.
    ///
    /// ```
    /// let (producer, consumer) = shiftwork::Queue::bounded(4).split();
    /// std::thread::spawn(move || producer.put_batch(1..=100));
    /// // The sum ends because the only producer has been dropped.
    /// assert_eq!(consumer.into_iter().sum::<u32>(), 5050);
    /// ```
    pub fn split(&self) -> (Producer<T>, Consumer<T>) {
        (Producer::of(&self.0), Consumer::of(&self.0))
    }

    /// Changes the capacity; `usize::MAX` removes the bound. Shrinking loses nothing: puts wait
    /// until the surplus has been taken.
    pub fn set_capacity(&self, capacity: usize) {
        self.0.channel.freeze().set_capacity(capacity);
        self.0.channel.wake_all();
    }
}

macro_rules! common_methods {
    ($($end:ident),*) => {$(
        impl<T> $end<T> {
            /// Refuses further puts and wakes everyone. What is inside can still be taken.
            pub fn close(&self) {
                self.0.channel.freeze().close();
                self.0.channel.wake_all();
            }

            /// Whether the queue has been closed. It may still hold items.
            pub fn is_closed(&self) -> bool {
                self.0.channel.is_closed()
            }

            /// How many items wait to be taken.
            pub fn len(&self) -> usize {
                self.0.len()
            }

            /// Whether no item waits to be taken.
            pub fn is_empty(&self) -> bool {
                self.len() == 0
            }

            /// The most items that the queue takes, or `None` if it is unbounded.
            pub fn capacity(&self) -> Option<usize> {
                bound(self.0.channel.capacity())
            }
        }

        impl<T> fmt::Debug for $end<T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($end))
                    .field("len", &self.len())
                    .field("capacity", &self.capacity())
                    .field("closed", &self.is_closed())
                    .finish()
            }
        }

        // No user code runs under the queue's locks, so no panic can leave it half changed.
        impl<T> UnwindSafe for $end<T> {}
        impl<T> RefUnwindSafe for $end<T> {}
    )*};
}

macro_rules! putting_methods {
    ($($end:ident),*) => {$(
        impl<T> $end<T> {
            /// Puts an item, waiting while the queue is full.
            #[inline]
            pub fn put(&self, item: T) -> Result<(), PutError<T>> {
                self.0.put(item, || Deadline::Never)
            }

            /// Puts an item if there is room now.
            #[inline]
            pub fn try_put(&self, item: T) -> Result<(), PutError<T>> {
                self.0.try_put(item)
            }

            /// Puts an item, waiting at most `wait` for room. A timeout is [`PutError::Full`].
            pub fn put_timeout(&self, item: T, wait: Duration) -> Result<(), PutError<T>> {
                self.0.put(item, || Deadline::after(wait))
            }

            /// Puts an item, on any runtime. If the future is dropped early, the item was not put.
            pub async fn put_async(&self, item: T) -> Result<(), PutError<T>> {
                self.0.put_async(item).await
            }

            /// Puts all the items in order, waiting for room as needed; other producers' items may
            /// then come between them. The iterator is read only as far as its items fit, and one more.
            /// If the queue closes, the error holds those not put, the unread ones included.
            pub fn put_batch(
                &self,
                items: impl IntoIterator<Item = T>,
            ) -> Result<(), PutError<Vec<T>>> {
                self.0.put_batch(items.into_iter())
            }
        }
    )*};
}

macro_rules! taking_methods {
    ($($end:ident),*) => {$(
        impl<T> $end<T> {
            /// Takes the oldest item, waiting while the queue is empty.
            #[inline]
            pub fn take(&self) -> Result<T, TakeError> {
                self.0.channel.take(&Deadline::Never)
            }

            /// Takes the oldest item if there is one now.
            #[inline]
            pub fn try_take(&self) -> Result<T, TakeError> {
                self.0.try_take()
            }

            /// Takes the oldest item, waiting at most `wait`. A timeout is [`TakeError::Empty`].
            pub fn take_timeout(&self, wait: Duration) -> Result<T, TakeError> {
                match self.try_take() {
                    Err(TakeError::Empty) if !wait.is_zero() => {
                        self.0.channel.take(&Deadline::after(wait))
                    }
                    outcome => outcome,
                }
            }

            /// Takes the oldest item, on any runtime. If the future is dropped early, no item is
            /// lost: one that was being handed to it stays for the next taker, even at capacity 0.
            pub async fn take_async(&self) -> Result<T, TakeError> {
                self.0.channel.take_async().await
            }

            /// Appends up to `max` items to `items`, waiting only for the first, and says how many.
            pub fn take_batch(&self, items: &mut Vec<T>, max: usize) -> Result<usize, TakeError> {
                self.0.take_batch(items, max, || self.take())
            }

            /// Like [`take_batch`](Self::take_batch), without waiting.
            pub fn try_take_batch(
                &self,
                items: &mut Vec<T>,
                max: usize,
            ) -> Result<usize, TakeError> {
                self.0.take_batch(items, max, || self.try_take())
            }

            /// Like [`take_batch`](Self::take_batch), waiting at most `wait` for the first item.
            pub fn take_batch_timeout(
                &self,
                items: &mut Vec<T>,
                max: usize,
                wait: Duration,
            ) -> Result<usize, TakeError> {
                self.0.take_batch(items, max, || self.take_timeout(wait))
            }

            /// Takes items, waiting for each, until the queue is closed and drained.
            pub fn iter(&self) -> Iter<'_, T> {
                Iter(&self.0)
            }
        }

        impl<'a, T> IntoIterator for &'a $end<T> {
            type Item = T;
            type IntoIter = Iter<'a, T>;

            fn into_iter(self) -> Iter<'a, T> {
                self.iter()
            }
        }
    )*};
}

common_methods!(Queue, Producer, Consumer);
putting_methods!(Queue, Producer);
taking_methods!(Queue, Consumer);

impl<T> Clone for Queue<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Producer<T> {
    fn of(fifo: &Arc<Fifo<T>>) -> Self {
        fifo.producers.fetch_add(1, Ordering::Relaxed);
        Self(fifo.clone())
    }
}

impl<T> Clone for Producer<T> {
    fn clone(&self) -> Self {
        Self::of(&self.0)
    }
}

impl<T> Drop for Producer<T> {
    fn drop(&mut self) {
        // AcqRel, as in `Arc`: the last to go closes after every other end's last put.
        if self.0.producers.fetch_sub(1, Ordering::AcqRel) == 1 {
            self.close();
        }
    }
}

impl<T> Consumer<T> {
    fn of(fifo: &Arc<Fifo<T>>) -> Self {
        fifo.consumers.fetch_add(1, Ordering::Relaxed);
        Self(fifo.clone())
    }
}

impl<T> Clone for Consumer<T> {
    fn clone(&self) -> Self {
        Self::of(&self.0)
    }
}

impl<T> Drop for Consumer<T> {
    fn drop(&mut self) {
        if self.0.consumers.fetch_sub(1, Ordering::AcqRel) == 1 {
            self.close();
            let mut items = Vec::new();
            self.0.channel.pop_many(&mut items, usize::MAX);
            crate::panic::drop_all(items);
        }
    }
}

/// Takes from a borrowed queue until it is closed and drained.
pub struct Iter<'a, T>(&'a Fifo<T>);

impl<T> Iterator for Iter<'_, T> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        self.0.channel.take(&Deadline::Never).ok()
    }
}

impl<T> FusedIterator for Iter<'_, T> {}

impl<T> fmt::Debug for Iter<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Iter").finish_non_exhaustive()
    }
}

/// Takes from a [`Consumer`] until the queue is closed and drained.
pub struct IntoIter<T>(Consumer<T>);

impl<T> Iterator for IntoIter<T> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        self.0.take().ok()
    }
}

impl<T> FusedIterator for IntoIter<T> {}

impl<T> fmt::Debug for IntoIter<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("IntoIter").field(&self.0).finish()
    }
}

impl<T> IntoIterator for Consumer<T> {
    type Item = T;
    type IntoIter = IntoIter<T>;

    fn into_iter(self) -> IntoIter<T> {
        IntoIter(self)
    }
}
