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
/// The database tells the time in whole milliseconds, twice.
const ROUNDING: Duration = Duration::from_millis(2);

#[derive(Default)]
pub(super) struct Rest(Mutex<Known>);

#[derive(Default)]
struct Known {
    /// When a handler of this dispatcher last asked for a rest, and the latest end asked for.
    own: Option<(Instant, Instant)>,
    stored_end: Option<Instant>,
}

impl Rest {
    /// No attempt starts before this.
    pub(super) fn ends_at(&self) -> Option<Instant> {
        let known = guard(&self.0);
        known.stored_end.max(known.own.map(|(_, end)| end))
    }

    /// Takes in what a handler of this dispatcher has said.
    pub(super) fn begin(&self, wait: Duration) {
        let (mut known, now) = (guard(&self.0), Instant::now());
        let end = known.own.map_or(now, |(_, end)| end);
        known.own = Some((now, end.max(now + wait.min(LONGEST))));
    }

    /// Takes in the stored rest. The database's clock showed `now` at `instant`.
    pub(super) fn follow(&self, stored: StoredRest, (now, instant): (i64, Instant)) {
        let span = |milliseconds: i64| u64::try_from(milliseconds).map(Duration::from_millis);
        let mut known = guard(&self.0);
        let left = span(stored.ends_at - now)
            .ok()
            .filter(|left| !left.is_zero());
        known.stored_end = left.map(|left| instant + left.min(LONGEST));
        // A row that has changed since the handler spoke takes that into account.
        let age = span(now - stored.changed_at).unwrap_or_default();
        (known.own).take_if(|(asked, _)| *asked + age <= instant + ROUNDING);
    }
}
