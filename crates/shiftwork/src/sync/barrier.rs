//! A meeting point.
//!
//! Its only state is its line of waiters. The last party empties the line, which starts the next
//! round, and one that gives up leaves the line, and so no longer counts.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use crate::wait::{Deadline, Monitor, Place};

/// Holds each party until all have arrived, round after round. One party of each round, the last
/// to arrive, is told that it is the leader.
///
/// A party that times out, or whose future is dropped, no longer counts, and the others wait on.
///
/// ```
/// let barrier = shiftwork::sync::Barrier::new(2);
/// let other = std::thread::spawn({
///     let barrier = barrier.clone();
///     move || barrier.wait()
/// });
/// let is_leader = barrier.wait();
/// assert_ne!(is_leader, other.join().unwrap());
/// ```
#[derive(Clone)]
pub struct Barrier {
    line: Arc<Monitor<()>>,
    parties: usize,
}

impl Barrier {
    /// A barrier for `parties` threads or futures. With 0 or 1, nobody waits.
    pub fn new(parties: usize) -> Self {
        let line = Arc::new(Monitor::new(()));
        Self { line, parties }
    }

    /// Waits for the other parties, and says whether this one is the leader.
    pub fn wait(&self) -> bool {
        let is_leader = self.wait_timeout(Duration::MAX);
        is_leader.expect("a wait without a deadline has a result")
    }

    /// Passes only if all the other parties are waiting now, and says whether it did.
    #[must_use]
    pub fn try_wait(&self) -> bool {
        let mut line = self.line.lock();
        let is_last = line.waiters().len() + 1 >= self.parties;
        if is_last {
            line.notify_all();
        }
        is_last
    }

    /// Like [`wait`](Self::wait), for at most `wait`. A timeout is `None`.
    pub fn wait_timeout(&self, wait: Duration) -> Option<bool> {
        let deadline = Deadline::after(wait);
        let Some(mut place) = self.arrive() else {
            return Some(true);
        };
        let passed = place.block(deadline, "the other parties at a barrier");
        passed.then_some(false)
    }

    /// Like [`wait`](Self::wait), on any runtime. The party arrives when the future is first polled.
    pub async fn wait_async(&self) -> bool {
        let Some(mut place) = self.arrive() else {
            return true;
        };
        place.notified().await;
        false
    }

    /// Gives a place to wait in, to all but the last party.
    fn arrive(&self) -> Option<Place<'_, ()>> {
        let mut line = self.line.lock();
        if line.waiters().len() + 1 < self.parties {
            return Some(line.join_line());
        }
        line.notify_all();
        None
    }
}

impl fmt::Debug for Barrier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let waiting = self.line.lock().waiters().len();
        f.debug_struct("Barrier")
            .field("parties", &self.parties)
            .field("waiting", &waiting)
            .finish()
    }
}
