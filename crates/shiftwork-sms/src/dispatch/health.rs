//! Judges from a gateway's links and answers whether it is able to send. It is told the time.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use shiftwork_carrier::Outcome;

use super::backoff::Backoff;
use super::status::GatewayState;

/// How long a gateway may take over its first login, throttle everything, or leave a full window
/// unanswered, before it counts as unable.
pub(super) const LOGIN_GRACE: Duration = Duration::from_secs(2);
const THROTTLING_GRACE: Duration = Duration::from_secs(3);
const SILENCE_GRACE: Duration = Duration::from_secs(5);

/// It is failing when most of its last `RECENT` parts have failed, and at least `FEWEST_FAILURES`.
const RECENT: usize = 20;
pub(super) const FEWEST_FAILURES: usize = 5;

/// It is well again after so many successes in a row, or after so long with nothing to judge it by.
const SUCCESSES_TO_RECOVER: usize = 3;
const FORGET_AFTER: Duration = Duration::from_secs(30);

/// The wait before a failing gateway is tried again, which doubles.
const SHORTEST_REST: Duration = Duration::from_millis(100);
const LONGEST_REST: Duration = Duration::from_secs(2);

/// Why a gateway is unable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Cause {
    /// A reload has given it new links, which have yet to log in.
    Connecting,
    Down,
    LoginRefused,
    Throttling,
    Silent,
    Failing,
    Paused,
}

impl Cause {
    pub(super) fn words(self) -> &'static str {
        match self {
            Self::Connecting => "it has yet to log in",
            Self::Down => "it cannot be reached",
            Self::LoginRefused => "it refuses the login",
            Self::Throttling => "it throttles everything",
            Self::Silent => "it has stopped answering",
            Self::Failing => "it fails most of what it gets",
            Self::Paused => "it is paused",
        }
    }
}

/// A gateway's being unable, whose cause may change while it lasts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Outage {
    pub(super) cause: Cause,
    pub(super) since: Instant,
}

pub(super) struct Health {
    started: Instant,
    /// Whether each of the latest parts failed, the newest first.
    recent: VecDeque<bool>,
    is_failing: bool,
    backoff: Backoff,
    /// The first and the last time that it throttled, since it last did anything else.
    throttled: Option<(Instant, Instant)>,
    /// The last answer, or the write that ended a time with none in flight.
    active_at: Instant,
    outage: Option<Outage>,
}

impl Health {
    /// A gateway that begins in an `outage` stays in it until it logs in.
    pub(super) fn new(outage: Option<Outage>, now: Instant) -> Self {
        Self {
            started: now,
            recent: VecDeque::new(),
            is_failing: false,
            backoff: Backoff::default(),
            throttled: None,
            active_at: now,
            outage,
        }
    }

    /// Notes a write that is the only one in flight.
    pub(super) fn note_first_write(&mut self, now: Instant) {
        self.active_at = now;
    }

    /// Notes a part's outcome. One that was lost with its link says nothing of the next link, so an
    /// unknown one counts only if it `has_timed_out`.
    pub(super) fn note(&mut self, outcome: &Outcome, has_timed_out: bool, now: Instant) {
        self.active_at = now;
        let has_failed = match outcome {
            Outcome::Throttled(_) | Outcome::NotSent => {
                self.throttled.get_or_insert((now, now)).1 = now;
                return;
            }
            Outcome::Unknown(_) if !has_timed_out => return,
            Outcome::Accepted(_) => false,
            Outcome::Refused(refusal) => !refusal.blames_message,
            Outcome::Retry(_) | Outcome::Unknown(_) => true,
        };
        self.throttled = None;
        self.recent.push_front(has_failed);
        self.recent.truncate(RECENT);

        if !self.is_failing {
            let failures = self.recent.iter().filter(|&&it| it).count();
            self.is_failing = failures >= FEWEST_FAILURES && failures * 2 > self.recent.len();
        } else if !self.recent.iter().take(SUCCESSES_TO_RECOVER).any(|&it| it) {
            self.recover();
        }
        // Refusals earn no rest, as a run of them is to pause the gateway soon.
        if self.is_failing && has_failed && !matches!(outcome, Outcome::Refused(_)) {
            self.backoff.note_failure(now, SHORTEST_REST..=LONGEST_REST);
        }
    }

    /// Notes a login, before which nothing could be sent whether or not it would be throttled.
    pub(super) fn note_login(&mut self) {
        self.throttled = None;
    }

    /// Whether the gateway is unable, given its links' `state` and its window.
    pub(super) fn judge(
        &mut self,
        state: GatewayState,
        (in_flight, window): (usize, usize),
        now: Instant,
    ) -> Option<Outage> {
        let has_lasted = |since, time| now.saturating_duration_since(since) >= time;
        if self.is_failing && in_flight == 0 && has_lasted(self.active_at, FORGET_AFTER) {
            self.recover();
        }
        (self.throttled).take_if(|(_, last)| has_lasted(*last, FORGET_AFTER));
        let throttles =
            (self.throttled).is_some_and(|(first, last)| last - first >= THROTTLING_GRACE);
        let cause = match state {
            GatewayState::LoginRefused => Some(Cause::LoginRefused),
            GatewayState::Down => Some(Cause::Down),
            GatewayState::Idle | GatewayState::Connecting => {
                let is_late = has_lasted(self.started, LOGIN_GRACE);
                (is_late.then_some(Cause::Down)).or(self.outage.map(|it| it.cause))
            }
            _ if self.is_failing => Some(Cause::Failing),
            _ if in_flight >= window && has_lasted(self.active_at, SILENCE_GRACE) => {
                Some(Cause::Silent)
            }
            _ if throttles => Some(Cause::Throttling),
            _ => None,
        };
        let since = self.outage.map_or(now, |it| it.since);
        self.outage = cause.map(|cause| Outage { cause, since });
        self.outage
    }

    pub(super) fn is_failing(&self) -> bool {
        self.is_failing
    }

    /// When a failing gateway may next be tried.
    pub(super) fn rests_until(&self) -> Option<Instant> {
        self.backoff.until
    }

    fn recover(&mut self) {
        self.recent.clear();
        (self.is_failing, self.backoff) = (false, Backoff::default());
    }
}

#[cfg(test)]
mod tests {
    use shiftwork_carrier::{GatewayId, Refusal};

    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    struct Case(Health, Instant);

    impl Case {
        fn new() -> Self {
            let now = Instant::now();
            Self(Health::new(None, now), now)
        }

        /// Notes outcomes a second apart: accepted, a passing error, a bad number, throttled, cut
        /// and timed out. Then judges the gateway.
        fn after(&mut self, outcomes: &str) -> Option<Cause> {
            for letter in outcomes.chars() {
                let refusal = Refusal {
                    code: "code".into(),
                    reason: "words".into(),
                    blames_message: letter == 'b',
                };
                let outcome = match letter {
                    'a' => Outcome::Accepted(GatewayId {
                        text: "1".into(),
                        key: "1".into(),
                    }),
                    'e' => Outcome::Retry(refusal),
                    'b' => Outcome::Refused(refusal),
                    't' => Outcome::Throttled(refusal),
                    _ => Outcome::Unknown("no answer".into()),
                };
                self.1 += SECOND;
                self.0.note(&outcome, letter == 'o', self.1);
            }
            self.later(0, 0)
        }

        fn later(&mut self, seconds: u32, in_flight: usize) -> Option<Cause> {
            self.1 += SECOND * seconds;
            let outage = self.0.judge(GatewayState::Up, (in_flight, 16), self.1);
            outage.map(|it| it.cause)
        }
    }

    #[test]
    fn only_the_gateways_own_faults_count_against_it() {
        for (outcomes, expected) in [
            ("eeee", None),
            ("eeeee", Some(Cause::Failing)),
            ("ooooo", Some(Cause::Failing)),
            ("aeaeaeaeaeaeae", None),
            ("aeeaeee", Some(Cause::Failing)),
            ("bbbbbbbbbb", None),
            ("cccccccccc", None),
            ("tttattt", None),
            ("tttt", Some(Cause::Throttling)),
            ("tttta", None),
        ] {
            assert_eq!(Case::new().after(outcomes), expected, "{outcomes}");
        }
    }

    #[test]
    fn a_failing_gateway_rests_longer_and_longer_until_it_has_shown_that_it_is_well() {
        let mut case = Case::new();
        case.after("eeeee");
        assert_eq!(case.0.rests_until(), Some(case.1 + SHORTEST_REST));
        case.after("eeeeee");
        assert_eq!(case.0.rests_until(), Some(case.1 + LONGEST_REST));
        assert_eq!(case.after("aaeaa"), Some(Cause::Failing));
        assert_eq!((case.after("a"), case.0.rests_until()), (None, None));
    }

    #[test]
    fn old_faults_are_forgotten_but_not_while_an_answer_is_awaited() {
        let mut case = Case::new();
        case.after("eeeee");
        assert_eq!(case.later(30, 1), Some(Cause::Failing));
        assert_eq!(case.later(0, 0), None);
    }

    #[test]
    fn a_full_window_with_no_answer_is_an_outage_that_goes_on_if_the_link_falls() {
        let mut case = Case::new();
        assert_eq!([case.later(4, 16), case.later(1, 15)], [None; 2]);
        assert_eq!(case.later(0, 16), Some(Cause::Silent));
        let outage = case.0.judge(GatewayState::Down, (0, 0), case.1 + SECOND);
        let (cause, since) = (Cause::Down, case.1);
        assert_eq!(outage, Some(Outage { cause, since }));
    }
}
