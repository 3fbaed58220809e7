//! Blocking queues, an elastic thread pool, timers and virtual time: what `java.util.concurrent`
//! gives Java, for threaded Rust.
//!
//! | Type | For |
//! |---|---|
//! | [`Queue`], [`PriorityQueue`], [`DelayQueue`] | passing items between threads |
//! | [`queue::Select`] | waiting for the first of several queues and tasks |
//! | [`Pool`] | running closures on threads, with a [`Task`] for each result |
//! | [`Timer`] | running them later, again and again, or by the calendar |
//! | [`Inbox`] | running them on a thread that would otherwise only wait |
//! | [`sync`] | limiting and meeting: a semaphore, a rate limiter, a latch and a barrier |
//! | [`Platform`] | owning all of a process's pools, and ending them in order |
//!
//! Whatever is accepted ends exactly once, with a reason, so no waiter is left hanging. Whatever is
//! refused is handed back.
//!
//! ```
//! use shiftwork::Pool;
//!
//! let pool = Pool::builder().name("worker").threads(2..=8).build()?;
//! let answer = pool.submit(|| 6 * 7)?;
//! assert_eq!(answer.join()?, 42);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Features
//!
//! - `cron`: timers that follow the calendar, with `timer::Cron`.
//! - `sim`: virtual time for tests, in the `sim` module.
//! - `tracing`: a pool's task runs in the span of whoever submitted it.

#![warn(missing_debug_implementations)]

pub mod pool;
pub mod queue;
#[cfg(feature = "sim")]
pub mod sim;
pub mod sync;
pub mod task;
pub mod time;
pub mod timer;

mod channel;
mod executor;
mod histogram;
mod inbox;
mod inline_fn;
mod job;
mod key;
mod panic;
mod platform;
mod primitives;
mod ring;
mod spin_lock;
mod wait;
mod workers;

pub use executor::{Executor, RejectReason, Rejected};
pub use histogram::Histogram;
pub use inbox::{Inbox, InboxHandle};
pub use job::Job;
pub use platform::{Platform, PlatformHandle};
pub use pool::{Growth, Pool, PoolHandle, Priority, WhenFull};
pub use queue::{Consumer, DelayQueue, PriorityQueue, Producer, PutError, Queue, TakeError};
pub use task::{Panic, Task, TaskError};
pub use timer::{Alarm, Schedule, Timer, TimerHandle};
pub use workers::Stragglers;

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
