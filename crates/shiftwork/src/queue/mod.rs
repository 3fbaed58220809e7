//! Blocking queues: first-in first-out, by priority and by delay, and a wait for the first of several.

mod claim;
mod delay;
mod ends;
mod fifo;
mod priority;
mod ranked;
mod select;

pub use crate::channel::{PutError, TakeError};
pub use delay::DelayQueue;
pub use ends::{Consumer, IntoIter, Iter, Producer, Queue};
pub use priority::PriorityQueue;
pub use select::{Select, Selectable};
