//! Spaces out permissions in time.
//!
//! Waiters stand in a line. Only the first watches the clock, and it wakes the second as it leaves,
//! served or not. So nobody overtakes, and one that gives up costs the others nothing.

use std::fmt;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

use crate::primitives::Mutex;
use crate::wait::{self, Deadline, Timeout, WaiterId, Waiters};

/// A sleep always ends a little late. Up to this much of that is made up afterwards, or a high rate
/// could never be reached. More would let a stall turn into a burst.
const MOST_CATCH_UP: Duration = Duration::from_millis(2);

/// Lets something happen at most so often. Permissions are evenly spaced, unless
/// [`burst`](Self::burst) lets them be saved up. The first is there at once.
///
/// ```
/// use std::time::Duration;
/// use shiftwork::sync::RateLimiter;
///
/// let gateway = RateLimiter::new(100, Duration::from_secs(1));
/// for message in 0..3 {
///     gateway.acquire();
///     println!("message {message}, 10 ms after the one before");
/// }
/// ```
#[derive(Clone)]
pub struct RateLimiter(Arc<Mutex<State>>);

struct State {
    pace: Pace,
    /// A waiter stays here until it leaves by itself. Its waker is absent once it has been woken.
    line: Waiters<Option<Waker>>,
}

impl RateLimiter {
    /// Gives `count` permissions in each `period`. With a zero period there is no limit.
    ///
    /// # Panics
    ///
    /// If `count` is 0.
    pub fn new(count: u32, period: Duration) -> Self {
        assert!(count > 0, "a rate needs at least one permission a period");
        Self(Arc::new(Mutex::new(State {
            pace: Pace {
                epoch: wait::now(),
                count,
                period,
                burst: 1,
                next: 0,
                is_catching_up: false,
            },
            line: Waiters::default(),
        })))
    }

    /// Lets up to `permissions` be saved up while nobody asks, and then be taken at once. A new
    /// limiter has them all. The default is 1.
    ///
    /// # Panics
    ///
    /// If `permissions` is 0.
    #[must_use]
    pub fn burst(self, permissions: u32) -> Self {
        assert!(permissions > 0, "a burst needs at least one permission");
        self.0.lock().pace.burst = permissions;
        self
    }

    /// Waits for a permission.
    pub fn acquire(&self) {
        while !self.acquire_timeout(Duration::MAX) {}
    }

    /// Takes a permission if there is one now and nobody is waiting, and says whether it did.
    #[must_use]
    pub fn try_acquire(&self) -> bool {
        let mut state = self.0.lock();
        state.line.is_empty() && state.pace.take(wait::now(), false).is_ok()
    }

    /// Waits at most `wait` for a permission, and says whether it got one.
    #[must_use]
    pub fn acquire_timeout(&self, wait: Duration) -> bool {
        let (deadline, mut waiter) = (Deadline::after(wait), Waiter::new(self));
        while let Err(next_look) = waiter.look(wait::waker()) {
            if deadline.has_passed() {
                return false;
            }
            wait::park(next_look.min(deadline), "a rate limiter's permission");
        }
        true
    }

    /// Waits for a permission, on any runtime. If the future is dropped early, it has used none.
    ///
    /// One thread wakes the futures of all limiters. It ends a second after the last has left.
    pub async fn acquire_async(&self) {
        let (mut waiter, mut timeout) = (Waiter::new(self), None);
        poll_fn(|cx| match waiter.look(cx.waker().clone()) {
            Ok(()) => Poll::Ready(()),
            Err(next_look) => {
                timeout = (next_look.instant()).map(|at| Timeout::new(at, cx.waker().clone()));
                Poll::Pending
            }
        })
        .await;
    }
}

struct Waiter<'a> {
    state: &'a Mutex<State>,
    id: Option<WaiterId>,
}

impl<'a> Waiter<'a> {
    fn new(limiter: &'a RateLimiter) -> Self {
        let state = &*limiter.0;
        Self { state, id: None }
    }

    /// Takes a permission, or says when to look again if `waker` is not woken before.
    fn look(&mut self, waker: Waker) -> Result<(), Deadline> {
        // Declared first, so that whichever waker it ends up holding is dropped after the lock.
        let mut waker = Some(waker);
        let mut state = self.state.lock();
        let mut next_look = Deadline::Never;
        if state.line.oldest() == self.id {
            match state.pace.take(wait::now(), self.id.is_some()) {
                Ok(()) => return Ok(()),
                Err(due) => next_look = due,
            }
        }
        let id = *self.id.get_or_insert_with(|| state.line.push(None));
        let own = state.line.get_mut(id).expect("a waiter leaves by itself");
        std::mem::swap(own, &mut waker);
        Err(next_look)
    }
}

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        let Some(id) = self.id else {
            return;
        };
        let mut state = self.state.lock();
        let was_first = state.line.oldest() == Some(id);
        let _own = state.line.remove(id);
        let next = state.line.oldest().filter(|_| was_first);
        let next = next.and_then(|next| state.line.get_mut(next)?.take());
        drop(state);
        next.into_iter().for_each(wait::wake);
    }
}

/// The arithmetic, known as the generic cell rate algorithm. It counts in ticks, `count` to the
/// nanosecond, so that the time between two permissions is a whole number and nothing drifts.
struct Pace {
    epoch: Instant,
    count: u32,
    period: Duration,
    burst: u32,
    /// When the next permission is due, if none has been saved up.
    next: u128,
    /// Whether `next` is in the past only because a waiter woke late.
    is_catching_up: bool,
}

impl Pace {
    /// Takes a permission, or says when there will be one.
    fn take(&mut self, now: Instant, has_waited: bool) -> Result<(), Deadline> {
        let (count, spacing) = (u128::from(self.count), self.period.as_nanos());
        let now = now.saturating_duration_since(self.epoch).as_nanos() * count;
        let earliest = (self.next).saturating_sub(u128::from(self.burst - 1) * spacing);
        if now < earliest {
            let nanos = u64::try_from(earliest.div_ceil(count));
            let due = nanos.map(|nanos| Deadline::since(self.epoch, Duration::from_nanos(nanos)));
            return Err(due.unwrap_or(Deadline::Never));
        }
        let horizon = now.saturating_sub(MOST_CATCH_UP.as_nanos() * count);
        let catches_up = has_waited || (self.is_catching_up && self.next >= horizon);
        let start = self.next.max(if catches_up { horizon } else { now });
        self.next = start.saturating_add(spacing);
        self.is_catching_up = catches_up && self.next < now;
        Ok(())
    }
}

impl fmt::Debug for RateLimiter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let state = self.0.lock();
        let (count, period, burst) = (state.pace.count, state.pace.period, state.pace.burst);
        drop(state);
        f.debug_struct("RateLimiter")
            .field("count", &count)
            .field("period", &period)
            .field("burst", &burst)
            .finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MICRO: Duration = Duration::from_micros(1);

    /// How many permissions a caller in a loop gets in 100 ms, at one every 10 µs, if each of its
    /// sleeps ends `late`.
    fn granted(late: Duration) -> u32 {
        let limiter = RateLimiter::new(1, 10 * MICRO);
        let pace = &mut limiter.0.lock().pace;
        let (mut now, mut has_waited, mut granted) = (pace.epoch, false, 0);
        while now < pace.epoch + 100_000 * MICRO {
            match pace.take(now, has_waited) {
                Ok(()) => (granted, has_waited) = (granted + 1, false),
                Err(due) => (now, has_waited) = (due.instant().unwrap() + late, true),
            }
        }
        granted
    }

    #[test]
    fn sleeps_that_end_a_little_late_cost_no_rate() {
        assert_eq!(granted(Duration::ZERO), 10_000);
        assert!((9_990..=10_000).contains(&granted(60 * MICRO)));
    }

    #[test]
    fn a_stall_is_not_made_up() {
        assert_eq!(granted(90_000 * MICRO), 1 + 201);
    }
}
