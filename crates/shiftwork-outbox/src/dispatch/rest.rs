//! A topic's rest, which a handler asks for when its receiver throttles.
//!
//! The handler's own dispatcher rests at once. The commit of that outcome stores the rest, and from
//! then on every dispatcher goes by what is stored, so that `resume` can end it.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::control::StoredRest;
use crate::engine::guard;

/// A longer rest counts as this, so that adding it to the time cannot overflow.
const LONGEST: Duration = Duration::from_secs(365 * 24 * 3600);

#[derive(Default)]
pub(super) struct Rest(Mutex<Known>);

/// Times that are numbers are on the database's clock.
#[derive(Default)]
struct Known {
    /// The latest end that a handler of this dispatcher has asked for.
    own_end: Option<Instant>,
    /// How many of those requests have yet to be committed, and when the last one was.
    uncommitted: usize,
    committed_at: i64,
    /// The stored rest as it was last read.
    stored_end: Option<Instant>,
    changed_at: i64,
}

impl Rest {
    /// No attempt starts before this.
    pub(super) fn ends_at(&self) -> Option<Instant> {
        let mut known = guard(&self.0);
        if known.uncommitted == 0 && known.changed_at >= known.committed_at {
            known.own_end = None;
        }
        known.stored_end.max(known.own_end)
    }

    /// Takes in what a handler of this dispatcher has said.
    pub(super) fn begin(&self, wait: Duration) {
        let mut known = guard(&self.0);
        known.own_end = known.own_end.max(Some(Instant::now() + wait.min(LONGEST)));
        known.uncommitted += 1;
    }

    /// Notes that one such request was stored, by a commit that began at `now`.
    pub(super) fn note_commit(&self, now: i64) {
        let mut known = guard(&self.0);
        (known.uncommitted, known.committed_at) = (known.uncommitted - 1, now);
    }

    /// Takes in the stored rest. The database's clock showed `now` at `instant`.
    pub(super) fn follow(&self, stored: StoredRest, (now, instant): (i64, Instant)) {
        let left = Duration::from_millis(stored.ends_at.abs_diff(now));
        let mut known = guard(&self.0);
        known.stored_end = (stored.ends_at > now).then(|| instant + left.min(LONGEST));
        known.changed_at = stored.changed_at;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rest_is_over_if_the_clock_has_passed_it_before_its_row_is_first_read() {
        let (rest, hour) = (Rest::default(), 3_600_000);
        let stored = |changed_at| StoredRest {
            ends_at: changed_at + hour,
            changed_at,
        };
        rest.begin(Duration::from_secs(3600));
        rest.note_commit(5 * hour);
        rest.follow(stored(hour), (6 * hour, Instant::now()));
        assert!(rest.ends_at().is_some(), "that row was an earlier rest's");
        rest.follow(stored(5 * hour), (6 * hour, Instant::now()));
        assert_eq!(rest.ends_at(), None);
    }
}
