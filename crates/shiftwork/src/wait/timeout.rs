//! Wakes a future at a time.
//!
//! A thread passes its deadline to `park`. A future has nothing like that without a runtime, so one
//! thread for each clock does it for them all. That thread exists only while it is needed.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::task::Waker;
use std::time::{Duration, Instant};

use super::{Deadline, Thread, virtual_clock, wake};

/// How long the real clock's thread stays for the next timeout. A virtual clock's ends at once,
/// since a test may leave no thread behind.
const LINGER: Duration = Duration::from_secs(1);

type ClockId = Option<usize>;

/// A clock is listed for as long as its thread runs.
static CLOCKS: Mutex<BTreeMap<ClockId, Clock>> = Mutex::new(BTreeMap::new());

fn clocks() -> MutexGuard<'static, BTreeMap<ClockId, Clock>> {
    CLOCKS.lock().unwrap_or_else(PoisonError::into_inner)
}

#[derive(Default)]
struct Clock {
    /// By time, then by the address of the timeout's `identity`.
    pending: BTreeMap<(Instant, usize), Waker>,
    /// Absent while the thread is sure to look at `pending` again.
    sleeper: Option<Waker>,
}

/// Dropping it cancels the wake-up.
pub(crate) struct Timeout {
    clock: ClockId,
    at: Instant,
    identity: Box<u8>,
}

impl Timeout {
    /// If no thread can be started, this wakes the future at once, so that it tries again.
    pub(crate) fn new(at: Instant, waker: Waker) -> Self {
        let timeout = Self {
            clock: virtual_clock(),
            at,
            identity: Box::new(0),
        };
        let (id, mut clocks) = (timeout.clock, clocks());
        if !clocks.contains_key(&id) && Thread::spawn("shiftwork-wake", move || serve(id)).is_err()
        {
            drop(clocks);
            wake(waker);
            return timeout;
        }
        let clock = clocks.entry(id).or_default();
        let is_first = (clock.pending.first_key_value()).is_none_or(|(first, _)| at < first.0);
        clock.pending.insert(timeout.key(), waker);
        let sleeper = clock.sleeper.take_if(|_| is_first);
        drop(clocks);
        sleeper.into_iter().for_each(wake);
        timeout
    }

    fn key(&self) -> (Instant, usize) {
        (self.at, std::ptr::from_ref(&*self.identity).addr())
    }
}

impl Drop for Timeout {
    fn drop(&mut self) {
        let mut clocks = clocks();
        let Some(clock) = clocks.get_mut(&self.clock) else {
            return;
        };
        let cancelled = clock.pending.remove(&self.key());
        let was_last = cancelled.is_some() && clock.pending.is_empty();
        let sleeper = clock.sleeper.take_if(|_| was_last);
        drop(clocks);
        sleeper.into_iter().for_each(wake);
    }
}

fn serve(id: ClockId) {
    super::sharpen_timeouts();
    let linger = if id.is_none() { LINGER } else { Duration::ZERO };
    let mut retirement = None;
    loop {
        let mut clocks = clocks();
        let clock = clocks.get_mut(&id).expect("its starter lists the clock");
        let until = match clock.pending.first_entry() {
            Some(first) => {
                retirement = None;
                let due = Deadline::At(first.key().0);
                if due.has_passed() {
                    let waker = first.remove();
                    drop(clocks);
                    wake(waker);
                    continue;
                }
                due
            }
            None => {
                let retirement = *retirement.get_or_insert_with(|| Deadline::after(linger));
                if retirement.has_passed() {
                    clocks.remove(&id);
                    return;
                }
                retirement
            }
        };
        clock.sleeper = Some(super::waker());
        drop(clocks);
        super::park(until, "a future's time to come");
    }
}
