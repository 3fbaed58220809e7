//! Where a crowd of blocked callers sleeps, so that one system call wakes many of them.
//!
//! Woken one by one, each caller takes the processor from the I/O thread, which needs it back for
//! the next. A Linux futex can instead wake any set of the 32 kinds of sleeper on it. A call's id
//! picks its futex and its bit, so replies that come in order share few futexes. Calls that have
//! both in common wake each other, which costs only a look.

use std::mem;
use std::num::NonZeroU32;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use rustix::io::Errno;
use rustix::thread::futex::{self, Flags};
use rustix::time::{ClockId, Timespec, clock_gettime};
use shiftwork::{Task, TaskError};

use crate::ids::CallId;

const FUTEXES: usize = 32;
const BITS: u64 = u32::BITS as u64;
const EVERYONE: u32 = i32::MAX as u32;

/// The futexes. The value of each changes before every wake-up on it.
#[derive(Default)]
pub(crate) struct BatchWaker([AtomicU32; FUTEXES]);

/// The calls that have ended, and whose callers are yet to be woken.
#[derive(Default)]
pub(crate) struct WakeList([u32; FUTEXES]);

impl BatchWaker {
    /// Like [`Task::join_timeout`], for the task of the call `id`.
    pub(crate) fn join<T>(
        &self,
        id: CallId,
        task: Task<T>,
        wait: Duration,
    ) -> Result<Result<T, TaskError>, Task<T>> {
        match self.sleep(id, wait, || task.is_finished()) {
            Ok(()) => Ok(task.join()),
            Err(Errno::TIMEDOUT) => Err(task),
            // A sandbox may refuse this kind of futex.
            Err(_) => task.join_timeout(wait),
        }
    }

    /// Sleeps until the call `has_ended`, for at most `wait`.
    fn sleep(&self, id: CallId, wait: Duration, has_ended: impl Fn() -> bool) -> Result<(), Errno> {
        let (word, bit) = place(id);
        let (word, now) = (&self.0[word], clock_gettime(ClockId::Monotonic));
        let deadline = (Timespec::try_from(wait).ok()).and_then(|wait| now.checked_add(wait));
        loop {
            // Acquire pairs with the Release in `wake`: either this thread sees that its call has
            // ended, or the kernel sees a newer value, or the wake-up comes after the wait.
            let seen = word.load(Ordering::Acquire);
            if has_ended() {
                return Ok(());
            }
            match futex::wait_bitset(word, Flags::PRIVATE, seen, deadline.as_ref(), bit) {
                Ok(()) | Err(Errno::AGAIN | Errno::INTR) => {}
                error => return error,
            }
        }
    }

    pub(crate) fn wake(&self, list: &mut WakeList) {
        for (word, bits) in self.0.iter().zip(&mut list.0) {
            if let Some(bits) = NonZeroU32::new(mem::take(bits)) {
                word.fetch_add(1, Ordering::Release);
                // It fails only where waiting does too.
                let _ = futex::wake_bitset(word, Flags::PRIVATE, EVERYONE, bits);
            }
        }
    }
}

impl WakeList {
    pub(crate) fn add(&mut self, id: CallId) {
        let (word, bit) = place(id);
        self.0[word] |= bit.get();
    }
}

fn place(id: CallId) -> (usize, NonZeroU32) {
    let bit = NonZeroU32::new(1 << (id.0 % BITS)).expect("one bit is set");
    ((id.0 / BITS) as usize % FUTEXES, bit)
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicU64;
    use std::thread;
    use std::time::Instant;

    use super::*;

    const LONG: Duration = Duration::from_secs(60);

    #[test]
    fn a_run_of_calls_is_woken_by_one_system_call() {
        let (waker, mut list) = (BatchWaker::default(), WakeList::default());
        (BITS..2 * BITS).for_each(|id| list.add(CallId(id)));
        waker.wake(&mut list);
        waker.wake(&mut list);
        let wake_ups = waker.0.iter().map(|word| word.load(Ordering::Relaxed));
        assert_eq!(wake_ups.sum::<u32>(), 1);
    }

    #[test]
    fn no_wake_up_is_lost_among_calls_that_share_a_bit() {
        const CALLERS: u64 = 4;
        const ROUNDS: u64 = 500;
        let (waker, begun, ended) = (BatchWaker::default(), AtomicU64::new(0), AtomicU64::new(0));
        let id = |caller: u64| CallId(caller / 2 * BITS * FUTEXES as u64 + caller % 2);
        let start = Instant::now();
        thread::scope(|scope| {
            for caller in 0..CALLERS {
                let (waker, begun, ended) = (&waker, &begun, &ended);
                scope.spawn(move || {
                    for round in 0..ROUNDS {
                        begun.fetch_add(1, Ordering::Relaxed);
                        let has_ended = || ended.load(Ordering::Relaxed) > round * CALLERS + caller;
                        let start = Instant::now();
                        waker.sleep(id(caller), LONG, has_ended).unwrap();
                        assert!(has_ended() && start.elapsed() < LONG);
                    }
                });
            }
            for call in 0..ROUNDS * CALLERS {
                while begun.load(Ordering::Relaxed) < (call / CALLERS + 1) * CALLERS {
                    assert!(start.elapsed() < 5 * LONG, "a caller has stopped");
                    thread::sleep(Duration::from_micros(1));
                }
                let mut list = WakeList::default();
                ended.fetch_add(1, Ordering::Relaxed);
                list.add(id(call % CALLERS));
                waker.wake(&mut list);
            }
        });
    }
}
