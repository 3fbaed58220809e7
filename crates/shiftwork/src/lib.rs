//! Blocking queues, an elastic thread pool, timers and virtual time: what `java.util.concurrent`
//! gives Java, for threaded Rust.
//!
//! | Type | For |
//! |---|---|
//! | [`Queue`], [`PriorityQueue`], [`DelayQueue`] | passing items between threads |
//! | [`Pool`] | running closures on threads, with a [`Task`] for each result |
//! | [`Timer`] | running them later, or again and again |
//! | [`Inbox`] | running them on a thread that would otherwise only wait |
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
//! - `sim`: virtual time for tests, in the `sim` module.
//! - `tracing`: a pool's task runs in the span of whoever submitted it.

#![warn(missing_debug_implementations)]

pub mod pool;
pub mod queue;
#[cfg(feature = "sim")]
pub mod sim;
pub mod task;
pub mod time;
pub mod timer;

mod channel;
mod executor;
mod histogram;
mod inbox;
mod inline_fn;
mod job;
mod platform;
mod ring;
mod spin_lock;
mod sync;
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

/// The examples in the manual are tests.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../../../README.md")]
    struct Readme;
    #[doc = include_str!("../README.md")]
    struct CrateReadme;
    #[doc = include_str!("../../../docs/toolkit.md")]
    struct Toolkit;
    #[doc = include_str!("../../../docs/coming-from-java.md")]
    struct ComingFromJava;
    #[doc = include_str!("../../../docs/virtual-time.md")]
    struct VirtualTime;
}
