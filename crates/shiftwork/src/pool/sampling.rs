//! Picks the tasks whose waiting and running are timed.
//!
//! Reading the clock costs more than a whole empty task. So a thread times every task while it
//! submits slowly, and ever fewer as it speeds up; each sample then counts for those it stands for.

use std::cell::Cell;
use std::num::NonZeroU64;
use std::time::{Duration, Instant};

use crate::wait;

const WINDOW: Duration = Duration::from_millis(10);
const SAMPLES_PER_STRIDE: usize = 64;
/// Primes, so that a thread that feeds several pools in turn samples them all.
const STRIDES: [u8; 4] = [1, 7, 31, 251];
/// The unit of a stamp's time, which makes it wrap after 18 years.
const TICK_NANOS: u64 = 16;

struct Sampler {
    stride: Cell<u8>,
    to_skip: Cell<u8>,
    window_start: Cell<Option<Instant>>,
    samples_in_window: Cell<usize>,
}

thread_local! {
    static SAMPLER: Sampler = const {
        Sampler {
            stride: Cell::new(1),
            to_skip: Cell::new(0),
            window_start: Cell::new(None),
            samples_in_window: Cell::new(0),
        }
    };
}

/// When a task was submitted and how many tasks it stands for, in one word: the time above bit 8,
/// the weight in bits 1 to 8, and a 1.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Stamp(NonZeroU64);

impl Stamp {
    pub(super) const UNSAMPLED: Self = Self(NonZeroU64::MIN);

    #[inline(always)]
    pub(super) fn next(epoch: &Instant) -> Self {
        // A loom model must take the same path each time that it is replayed.
        if cfg!(loom) {
            return Self::UNSAMPLED;
        }
        SAMPLER.with(|sampler| match sampler.to_skip.get().checked_sub(1) {
            Some(fewer) => {
                sampler.to_skip.set(fewer);
                Self::UNSAMPLED
            }
            None => sampler.sample(*epoch),
        })
    }

    fn time_bits(epoch: Instant, at: Instant) -> u64 {
        (((at - epoch).as_nanos() / u128::from(TICK_NANOS)) as u64) << 9
    }

    pub(super) fn weight(self) -> u32 {
        u32::from((self.0.get() >> 1) as u8)
    }

    pub(super) fn age(self, epoch: Instant, now: Instant) -> Duration {
        let ticks = Self::time_bits(epoch, now).wrapping_sub(self.0.get() >> 9 << 9) >> 9;
        Duration::from_nanos(ticks * TICK_NANOS)
    }
}

impl Sampler {
    #[cold]
    fn sample(&self, epoch: Instant) -> Stamp {
        let now = wait::now();
        // The start may be on another clock, and ahead, if this thread has been in virtual time.
        let elapsed = (self.window_start.get()).and_then(|start| now.checked_duration_since(start));
        if elapsed.is_none_or(|elapsed| elapsed > WINDOW) {
            self.window_start.set(Some(now));
            self.samples_in_window.set(0);
        }
        let samples = self.samples_in_window.get();
        self.samples_in_window.set(samples.saturating_add(1));
        let stride = STRIDES[(samples / SAMPLES_PER_STRIDE).min(STRIDES.len() - 1)];
        self.to_skip.set(stride - 1);
        let weight = u64::from(self.stride.replace(stride));
        Stamp(NonZeroU64::MIN | Stamp::time_bits(epoch, now) | (weight << 1))
    }
}
