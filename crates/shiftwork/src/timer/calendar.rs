//! Series that go by the system's clock, on a wheel that goes by the monotonic one.
//!
//! Such a series knows its next time on the system's clock, and lies in the wheel at the matching
//! monotonic time. The two clocks drift apart when the system's is set or the machine sleeps. The
//! timer's thread looks for that whenever it wakes, and then has each series work out its place anew.

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use super::schedule::nanos;
use super::wheel::Key;
use crate::wait;

/// Nothing tells a thread that the real clock has been set, so it has to look.
const LOOK_EVERY: Duration = Duration::from_secs(10);
/// A run may be this late before the series are placed anew. It is never early.
const TOLERANCE: Duration = Duration::from_millis(20);

/// A rule that gives times on the system's clock.
pub(super) trait Calendar: Send {
    fn next_run(&self, now: SystemTime, last_run: Option<SystemTime>) -> Option<SystemTime>;
}

/// Where one series stands in its calendar.
pub(super) struct Dates {
    calendar: Box<dyn Calendar>,
    /// Absent if there is none, or if `Alarm::reset` has put the next run off the calendar.
    next: Option<SystemTime>,
    last: Option<SystemTime>,
}

impl Dates {
    pub(super) fn new(calendar: impl Calendar + 'static) -> Self {
        Self {
            calendar: Box::new(calendar),
            next: None,
            last: None,
        }
    }

    /// Goes on to the first date after the present, and gives its time on the wheel.
    pub(super) fn advance(&mut self, now: u64) -> u64 {
        self.last = self.next.or(self.last);
        self.next = self.calendar.next_run(wait::system_now(), self.last);
        self.due(now).unwrap_or(u64::MAX)
    }

    /// The next run's time on the wheel, once the system's clock has been set.
    pub(super) fn reconsider(&mut self, now: u64) -> Option<u64> {
        // A clock that has been set back has earlier dates ahead of it.
        let first = self.calendar.next_run(wait::system_now(), self.last);
        self.next = (self.next).map(|next| first.map_or(next, |first| first.min(next)));
        self.due(now)
    }

    /// The next run's time on the wheel, which is `now` if its date has come.
    pub(super) fn due(&self, now: u64) -> Option<u64> {
        let left = self.next?.duration_since(wait::system_now());
        Some(now.saturating_add(left.map_or(0, nanos)))
    }

    pub(super) fn leave_calendar_once(&mut self) {
        self.next = None;
    }
}

/// A timer's series of this kind.
#[derive(Default)]
pub(super) struct Calendars {
    keys: BTreeSet<u64>,
    /// What the two clocks showed when the series were last placed.
    agreement: Option<(u64, SystemTime)>,
}

impl Calendars {
    pub(super) fn add(&mut self, key: Key) {
        self.keys.insert(key.into());
    }

    pub(super) fn remove(&mut self, key: Key) {
        self.keys.remove(&key.into());
    }

    /// When the thread is to wake for [`displaced`](Self::displaced). Setting a virtual clock wakes it.
    pub(super) fn next_look(&self, now: u64) -> Option<u64> {
        let must_look = !self.keys.is_empty() && wait::virtual_clock().is_none();
        must_look.then(|| now.saturating_add(nanos(LOOK_EVERY)))
    }

    /// The series to place anew, which is all of them if the clocks have drifted apart.
    pub(super) fn displaced(&mut self, now: u64) -> Vec<Key> {
        if self.keys.is_empty() {
            self.agreement = None;
            return Vec::new();
        }
        let system_now = wait::system_now();
        let drift = self.agreement.and_then(|(then, system_then)| {
            let expected = system_then.checked_add(Duration::from_nanos(now - then))?;
            let ahead = system_now.duration_since(expected);
            Some(ahead.unwrap_or_else(|behind| behind.duration()))
        });
        if drift.is_some_and(|drift| drift <= TOLERANCE) {
            return Vec::new();
        }
        self.agreement = Some((now, system_now));
        self.keys.iter().map(|&key| key.into()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_real_clock_is_looked_at_only_while_a_series_goes_by_it() {
        let (mut calendars, key) = (Calendars::default(), Key::from(7));
        assert_eq!(calendars.next_look(5), None);
        calendars.add(key);
        assert_eq!(calendars.next_look(5), Some(5 + nanos(LOOK_EVERY)));
        calendars.remove(key);
        assert_eq!(calendars.next_look(5), None);
    }
}
