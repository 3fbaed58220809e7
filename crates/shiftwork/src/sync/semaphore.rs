//! A fixed number of permits.
//!
//! A returned permit goes straight to the waiter that has waited longest: being notified means
//! having it. So no permit is free while anybody waits, and a newcomer cannot overtake.

use std::error::Error;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use crate::wait::{Deadline, Monitor, Place, WaiterId};

/// Limits how many threads or futures do something at once.
///
/// ```
/// use shiftwork::{Pool, sync::Semaphore};
///
/// let (pool, connections) = (Pool::fixed(8), Semaphore::new(3));
/// for query in 0..10 {
///     let permit = connections.acquire()?;
///     pool.execute(move || {
///         println!("query {query}, one of at most three");
///         drop(permit);
///     })?;
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Semaphore(Arc<Monitor<State>>);

struct State {
    available: usize,
    closed: bool,
    /// This waiter and all behind it were notified by the close, and have no permit.
    first_refused: Option<WaiterId>,
}

/// One of a [`Semaphore`]'s permits. Dropping it gives it back.
#[must_use = "dropping a permit gives it back at once"]
pub struct Permit(Semaphore);

/// Why a [`Semaphore`] gave no permit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AcquireError {
    /// There was none, at once or within the time allowed. Trying later may work.
    Unavailable,
    /// The semaphore is closed. Trying again never will.
    Closed,
}

impl Semaphore {
    /// A semaphore with `permits` permits.
    pub fn new(permits: usize) -> Self {
        Self(Arc::new(Monitor::new(State {
            available: permits,
            closed: false,
            first_refused: None,
        })))
    }

    /// Takes a permit, waiting until there is one.
    pub fn acquire(&self) -> Result<Permit, AcquireError> {
        self.acquire_timeout(Duration::MAX)
    }

    /// Takes a permit if one is free now.
    pub fn try_acquire(&self) -> Result<Permit, AcquireError> {
        self.take_free(&mut self.0.lock())
    }

    /// Takes a permit, waiting at most `wait`. A timeout is [`AcquireError::Unavailable`].
    pub fn acquire_timeout(&self, wait: Duration) -> Result<Permit, AcquireError> {
        self.take_or_join_line().unwrap_or_else(|mut waiter| {
            let deadline = Deadline::after(wait);
            if waiter.place.block(deadline, "a semaphore's permit") {
                waiter.outcome()
            } else {
                Err(AcquireError::Unavailable)
            }
        })
    }

    /// Takes a permit, on any runtime. If the future is dropped early, no permit is lost.
    pub async fn acquire_async(&self) -> Result<Permit, AcquireError> {
        let mut waiter = match self.take_or_join_line() {
            Ok(outcome) => return outcome,
            Err(waiter) => waiter,
        };
        waiter.place.notified().await;
        waiter.outcome()
    }

    /// Refuses every waiter, and all who come later. Permits that are held stay valid.
    pub fn close(&self) {
        let mut state = self.0.lock();
        if !std::mem::replace(&mut state.closed, true) {
            state.first_refused = state.waiters().oldest();
            state.notify_all();
        }
    }

    /// Whether the semaphore has been closed.
    pub fn is_closed(&self) -> bool {
        self.0.lock().closed
    }

    /// How many permits nobody holds.
    pub fn available(&self) -> usize {
        self.0.lock().available
    }

    fn take_free(&self, state: &mut State) -> Result<Permit, AcquireError> {
        if state.closed {
            return Err(AcquireError::Closed);
        }
        state.available = (state.available.checked_sub(1)).ok_or(AcquireError::Unavailable)?;
        Ok(Permit(self.clone()))
    }

    fn take_or_join_line(&self) -> Result<Result<Permit, AcquireError>, Waiter<'_>> {
        let mut state = self.0.lock();
        match self.take_free(&mut state) {
            Err(AcquireError::Unavailable) => Err(Waiter {
                semaphore: self,
                place: state.join_line(),
            }),
            outcome => Ok(outcome),
        }
    }
}

struct Waiter<'a> {
    semaphore: &'a Semaphore,
    place: Place<'a, State>,
}

impl Waiter<'_> {
    /// What its notice meant. To be asked once.
    fn outcome(&self) -> Result<Permit, AcquireError> {
        let first_refused = self.semaphore.0.lock().first_refused;
        if first_refused.is_some_and(|first| first <= self.place.id()) {
            return Err(AcquireError::Closed);
        }
        Ok(Permit(self.semaphore.clone()))
    }
}

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        if self.place.leave() {
            // The permit that it was given goes to the next.
            drop(self.outcome());
        }
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let mut state = self.0.0.lock();
        if state.waiters().is_empty() {
            state.available += 1;
        } else {
            state.notify_one();
        }
    }
}

impl fmt::Debug for Semaphore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Semaphore")
            .field("available", &self.available())
            .field("closed", &self.is_closed())
            .finish()
    }
}

impl fmt::Debug for Permit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Permit").finish_non_exhaustive()
    }
}

impl fmt::Display for AcquireError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Unavailable => "the semaphore has no free permit",
            Self::Closed => "the semaphore is closed",
        })
    }
}

impl Error for AcquireError {}
