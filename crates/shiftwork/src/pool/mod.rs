//! An elastic thread pool with a bounded queue.
//!
//! A task is admitted in the JDK's order: to a new thread while there are fewer than the core
//! number, else to the queue, else to a new thread up to the maximum, else to the [`WhenFull`]
//! policy. A free worker counts as room in the queue, so a pool never refuses a task while one idles.

mod admission;
mod builder;
mod config;
mod for_each;
mod handle;
mod keys;
mod map;
mod roster;
mod sampling;
mod scope;
mod scope_tasks;
mod shared;
mod stats;
mod submit;
mod turn;
mod worker;

pub use crate::workers::{WorkerState, WorkerStats};
pub use builder::PoolBuilder;
pub use config::{ConfigError, Growth, Priority, TaskInfo, WhenFull};
pub use handle::{Pool, PoolHandle};
pub use scope::{Scope, ScopedTask};
pub use stats::PoolStats;
pub use submit::TaskBuilder;
