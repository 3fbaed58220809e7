//! How many events one receiver is given, and when one that failed is tried again. This does no I/O
//! and reads no clock.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::request::{Blame, Failure};

/// The most requests that are open at once, to all receivers together.
pub(super) const THREADS: usize = 64;
/// How many events are claimed at a time.
pub(super) const BATCH: usize = 128;
const THREADS_FOR_ONE: usize = 8;

const FIRST_BACKOFF: Duration = Duration::from_secs(1);
const LONGEST_BACKOFF: Duration = Duration::from_secs(3600);
/// After so many events in a row have found a receiver down, all wait together, and one tries it at
/// intervals of up to `LONGEST_REST`. Otherwise each would be retried on its own.
const DOWN_AFTER: u32 = 32;
const LONGEST_REST: Duration = Duration::from_secs(10);

/// The message that an event tells of, if it does.
type Subject = Option<i64>;

/// The claimed events of one receiver, and what is known of its health.
pub(super) struct Flow<T> {
    queued: VecDeque<(Subject, T)>,
    open: Vec<Subject>,
    /// How many events in a row have found it down.
    failures: u32,
    /// While it is down: until when it is left alone, and how long the next rest will be.
    rest: Option<(Instant, Duration)>,
    /// An event has been taken to try it after a rest, and no request has ended since.
    is_probing: bool,
    pub(super) is_gone: bool,
    /// So that an outage is logged once, and not for each event.
    pub(super) is_failing: bool,
}

impl<T> Default for Flow<T> {
    fn default() -> Self {
        Self {
            queued: VecDeque::new(),
            open: Vec::new(),
            failures: 0,
            rest: None,
            is_probing: false,
            is_gone: false,
            is_failing: false,
        }
    }
}

impl<T> Flow<T> {
    /// Whether to claim from the receiver's own queue.
    pub(super) fn has_room(&self, now: Instant) -> bool {
        self.admits(now, BATCH + 1)
    }

    /// Takes an event, or hands it back to wait in the receiver's queue. One that has waited there
    /// gets more room than a new one, so that new ones cannot keep a backlog from being worked off.
    pub(super) fn offer(
        &mut self,
        subject: Subject,
        event: T,
        is_new: bool,
        now: Instant,
    ) -> Option<T> {
        if !self.admits(now, if is_new { BATCH } else { 2 * BATCH }) {
            return Some(event);
        }
        self.is_probing = self.is_down();
        self.queued.push_back((subject, event));
        None
    }

    /// The event to make a request for, given how many are open to all receivers.
    ///
    /// The last threads are kept for receivers that are up and have none, so those that hang cannot
    /// take them all. A message's events go one after the other.
    pub(super) fn start(&mut self, all_open: usize) -> Option<T> {
        let limit = match self.open.len() {
            0 if self.rest.is_none() => THREADS,
            0 => THREADS * 3 / 4,
            1..THREADS_FOR_ONE => THREADS / 2,
            _ => 0,
        };
        if all_open >= limit {
            return None;
        }
        let is_free =
            |(subject, _): &(Subject, T)| subject.is_none() || !self.open.contains(subject);
        let (subject, event) = self.queued.remove(self.queued.iter().position(is_free)?)?;
        self.open.push(subject);
        Some(event)
    }

    pub(super) fn note_success(&mut self, subject: Subject) {
        self.close(subject);
        (self.failures, self.rest) = (0, None);
    }

    /// Returns how long the event is to wait. `attempts` came before this one.
    pub(super) fn note_failure(
        &mut self,
        subject: Subject,
        failure: &Failure,
        attempts: u32,
        now: Instant,
    ) -> Duration {
        self.close(subject);
        self.is_gone |= failure.blame == Blame::Gone;
        self.failures = match failure.blame {
            Blame::Event => 0,
            Blame::Receiver => self.failures.saturating_add(1),
            Blame::Gone => DOWN_AFTER,
        };
        let asked = (failure.retry_after).map(|it| it.clamp(FIRST_BACKOFF, LONGEST_BACKOFF));
        if self.failures < DOWN_AFTER {
            self.rest = None;
            let backoff = FIRST_BACKOFF.saturating_mul(2u32.saturating_pow(attempts));
            // Events that failed together come back apart.
            let jitter = 1.0 + fastrand::f64() / 4.0;
            return asked.unwrap_or(backoff.min(LONGEST_BACKOFF).mul_f64(jitter));
        }
        let (until, rest) = self.rest.unwrap_or((now, FIRST_BACKOFF));
        if until > now {
            // This request was open already when the rest began.
            return until - now;
        }
        let wait = asked.unwrap_or(rest);
        self.rest = Some((now + wait, LONGEST_REST.min(rest * 2)));
        wait
    }

    pub(super) fn is_down(&self) -> bool {
        self.rest.is_some()
    }

    /// Hands back the events for which no request has been made.
    pub(super) fn drain(&mut self) -> impl Iterator<Item = T> {
        self.queued.drain(..).map(|(_, event)| event)
    }

    /// Gives the receiver a new start, as its settings may have been mended.
    pub(super) fn reset(&mut self) {
        (self.failures, self.rest, self.is_gone) = (0, None, false);
    }

    /// Whether there is nothing to remember of it.
    pub(super) fn is_blank(&self) -> bool {
        self.queued.is_empty() && self.open.is_empty() && !self.is_failing && !self.is_gone
    }

    fn admits(&self, now: Instant, most: usize) -> bool {
        let held = self.queued.len() + self.open.len();
        (self.rest).map_or(held < most, |(until, _)| !self.is_probing && until <= now)
    }

    fn close(&mut self, subject: Subject) {
        self.is_probing = false;
        if let Some(place) = self.open.iter().position(|it| *it == subject) {
            self.open.swap_remove(place);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn busy(now: Instant) -> Flow<()> {
        let mut flow = Flow::default();
        while flow.offer(None, (), true, now).is_none() {}
        flow
    }

    #[test]
    fn a_receiver_that_is_down_is_tried_by_one_event_less_and_less_often() {
        let (mut now, refused) = (Instant::now(), Failure::new(Blame::Receiver, "refused"));
        let mut flow = busy(now);
        for _ in 0..DOWN_AFTER {
            assert!(!flow.is_down());
            flow.start(0).unwrap();
            flow.note_failure(None, &refused, 0, now);
        }
        assert_eq!(flow.drain().count(), BATCH - DOWN_AFTER as usize);
        for seconds in [1, 2, 4, 8, 10, 10] {
            now += Duration::from_secs(seconds);
            assert!(!flow.has_room(now - Duration::from_millis(1)));
            assert!(flow.offer(None, (), false, now).is_none());
            assert!(flow.offer(None, (), false, now).is_some());
            flow.start(0).unwrap();
            flow.note_failure(None, &refused, 0, now);
        }
        flow.note_success(None);
        assert!(flow.has_room(now));
    }

    #[test]
    fn a_request_that_hangs_does_not_keep_a_receiver_from_being_tried_again() {
        let now = Instant::now();
        let mut flow = busy(now);
        assert!(flow.start(0).is_some() && flow.start(1).is_some());
        let wait = flow.note_failure(None, &Failure::gone(), 0, now);
        flow.drain().for_each(drop);
        assert!(!flow.has_room(now) && flow.has_room(now + wait));
    }

    #[test]
    fn receivers_that_hang_leave_threads_for_the_others() {
        let (now, mut open) = (Instant::now(), 0);
        let mut take_all = || {
            let (mut flow, before) = (busy(now), open);
            while flow.start(open).is_some() {
                open += 1;
            }
            open - before
        };
        let taken: Vec<_> = (0..37).map(|_| take_all()).collect();
        assert_eq!(taken, [&[8; 4][..], &[1; 32], &[0]].concat());
    }

    #[test]
    fn the_events_of_one_message_go_in_order() {
        let mut flow = Flow::default();
        for (message, event) in [(1, "sent"), (1, "delivered"), (2, "other")] {
            flow.offer(Some(message), event, true, Instant::now());
        }
        let started = [flow.start(0), flow.start(1), flow.start(2)];
        assert_eq!(started, [Some("sent"), Some("other"), None]);
        flow.note_success(Some(1));
        assert_eq!(flow.start(1), Some("delivered"));
    }

    #[test]
    fn new_events_leave_room_for_a_backlog() {
        let now = Instant::now();
        let mut flow = busy(now);
        assert!(flow.has_room(now));
        assert!((0..BATCH).all(|_| flow.offer(None, (), false, now).is_none()));
        assert!(!flow.has_room(now));
    }
}
