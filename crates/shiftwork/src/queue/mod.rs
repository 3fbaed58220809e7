//! Blocking queues: first-in first-out, by priority and by delay.

mod delay;
mod ends;
mod fifo;
mod priority;
mod ranked;

pub use crate::channel::{PutError, TakeError};
pub use delay::DelayQueue;
pub use ends::{Consumer, IntoIter, Iter, Producer, Queue};
pub use priority::PriorityQueue;

/// `usize::MAX` stands for no bound.
pub(crate) fn bound(capacity: usize) -> Option<usize> {
    (capacity != usize::MAX).then_some(capacity)
}
