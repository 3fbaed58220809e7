//! Sizes the work of `map` and `for_each` by the clock, since nothing else tells what an item costs.
//!
//! A thread takes items in *chunks*, so that cheap ones share the cost of taking them. It takes
//! chunks for one *turn*, which is one task of the pool's, and then lets other tasks have the worker.

use std::time::{Duration, Instant};

use crate::panic::{self, Panic};
use crate::task::context;
use crate::wait;

/// Far more than it costs to take a chunk, and little enough for the threads to end together.
const CHUNK_TIME: Duration = Duration::from_micros(50);
const TURN_TIME: Duration = Duration::from_millis(5);

/// Runs a turn as no task's own, or `cancel_current` could cancel it and hide its panic.
pub(super) fn catch(turn: impl FnOnce()) -> Result<(), Panic> {
    context::within(None, || panic::catch(turn))
}

pub(super) struct Turn {
    /// How many items to take next.
    pub(super) chunk: usize,
    began: Instant,
    chunk_began: Instant,
}

impl Turn {
    pub(super) fn begin(chunk: usize) -> Self {
        let now = wait::now();
        Self {
            chunk,
            began: now,
            chunk_began: now,
        }
    }

    /// Notes that a chunk of `items` is done, and says whether the turn goes on.
    pub(super) fn chunk_done(&mut self, items: usize, largest_chunk: usize) -> bool {
        let now = wait::now();
        let took = now - std::mem::replace(&mut self.chunk_began, now);
        let fitting = (items as u128 * CHUNK_TIME.as_nanos()) / took.as_nanos().max(1);
        // It grows by steps, since a few cheap items say little about the next.
        self.chunk = (fitting.min(2 * self.chunk as u128) as usize).clamp(1, largest_chunk);
        now - self.began < TURN_TIME
    }
}
