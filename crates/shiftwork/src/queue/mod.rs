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
