//! Ways for threads and futures to limit each other and to meet.
//!
//! Each serves its waiters in order of arrival, has `try_`, `_timeout` and `_async` forms, and works
//! in virtual time, where a wait on std's `Condvar` or `Barrier` would stop the clock. Clones share
//! one state.

mod barrier;
mod latch;
mod rate_limiter;
mod semaphore;

pub use barrier::Barrier;
pub use latch::Latch;
pub use rate_limiter::RateLimiter;
pub use semaphore::{AcquireError, Permit, Semaphore};
