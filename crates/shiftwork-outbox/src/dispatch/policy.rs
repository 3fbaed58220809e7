//! Decides what follows an attempt. It does no I/O and reads no clock.

use std::time::Duration;

use super::handler::Outcome;
use crate::state::State;

const MAX_ERROR_CHARS: usize = 1000;
/// Keeps a handler that always says "not now, but at once" from spinning.
const MIN_POSTPONEMENT: Duration = Duration::from_millis(10);

/// What to do with an item after an attempt that may or may not have got through.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum WhenUnknown {
    /// Send it again, marked as a possible duplicate. Nothing is lost.
    #[default]
    Resend,
    /// Keep it until someone calls [`retry`](crate::Outbox::retry) or
    /// [`settle`](crate::Outbox::settle), or it expires. Nothing is sent twice.
    Hold,
}

#[derive(Clone, Debug)]
pub(super) struct Policy {
    pub(super) max_attempts: u32,
    pub(super) backoff: Duration,
    pub(super) max_backoff: Duration,
    pub(super) revive_every: Duration,
    pub(super) max_revivals: u32,
    pub(super) when_unknown: WhenUnknown,
    pub(super) unknown_after: Duration,
    pub(super) repeat_safe: bool,
    pub(super) history: bool,
}

/// Why an item is no longer with its dispatcher.
#[derive(Clone, Debug)]
pub(super) enum Ending {
    Handled(Outcome),
    /// The handler was not called.
    Untouched,
    /// Its dispatcher died.
    Orphaned,
}

#[derive(Debug, PartialEq)]
pub(super) enum Next {
    Done,
    /// Back to its old place.
    Release,
    /// Wait in this state for this long.
    Wait(State, Duration, Change),
    Fail(Change),
}

/// What an attempt adds to an item's record.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Change {
    pub(super) costs_attempt: bool,
    pub(super) unanswered: bool,
    pub(super) error: Option<String>,
}

impl Change {
    fn failure(cause: &str, unanswered: bool) -> Self {
        // PostgreSQL cannot store NUL.
        let error = cause
            .chars()
            .filter(|&c| c != '\0')
            .take(MAX_ERROR_CHARS)
            .collect();
        Self {
            costs_attempt: true,
            unanswered,
            error: Some(error),
        }
    }
}

impl Policy {
    /// `attempts` had ended before this one. `chance` is a random number from 0 to 1.
    pub(super) fn next(&self, ending: &Ending, attempts: u32, chance: f64) -> Next {
        const ORPHANED: &str = "its dispatcher stopped before recording an outcome";
        let change = match ending {
            Ending::Untouched => return Next::Release,
            Ending::Handled(Outcome::Done) => return Next::Done,
            Ending::Handled(Outcome::Failed(why)) => {
                return Next::Fail(Change::failure(why, false));
            }
            Ending::Handled(Outcome::NotNow(wait) | Outcome::Throttled(wait)) => {
                return Next::Wait(
                    State::Queued,
                    MIN_POSTPONEMENT.max(*wait),
                    Change::default(),
                );
            }
            // Most of what such a dispatcher held was only waiting in its memory.
            Ending::Orphaned if self.repeat_safe => {
                let change = Change {
                    costs_attempt: false,
                    ..Change::failure(ORPHANED, true)
                };
                return Next::Wait(State::Queued, Duration::ZERO, change);
            }
            Ending::Orphaned => Change::failure(ORPHANED, true),
            Ending::Handled(Outcome::Unknown(why)) => Change::failure(why, true),
            Ending::Handled(Outcome::Retry(why)) => Change::failure(why, false),
        };
        self.after_failure(change, attempts, chance)
    }

    fn after_failure(&self, change: Change, attempts: u32, chance: f64) -> Next {
        let is_unknown = change.unanswered && !self.repeat_safe;
        let (revivals, earlier_in_round) =
            (attempts / self.max_attempts, attempts % self.max_attempts);
        let ends_round = earlier_in_round + 1 == self.max_attempts;
        if is_unknown && self.when_unknown == WhenUnknown::Hold {
            return Next::Wait(State::Unknown, Duration::MAX, change);
        }
        if ends_round && revivals >= self.max_revivals {
            return Next::Fail(change);
        }
        let (state, wait) = match (ends_round, is_unknown) {
            (true, false) => (State::Exhausted, self.revive_every),
            (true, true) => (State::Exhausted, self.revive_every.max(self.unknown_after)),
            (false, true) => (State::Unknown, self.unknown_after),
            (false, false) => (State::Queued, self.backoff(earlier_in_round, chance)),
        };
        Next::Wait(state, wait, change)
    }

    /// Doubles, and adds up to a quarter so that items that failed together come back apart.
    fn backoff(&self, doublings: u32, chance: f64) -> Duration {
        let doubled = self.backoff.saturating_mul(2u32.saturating_pow(doublings));
        let wait = doubled.min(self.max_backoff.max(self.backoff));
        wait.saturating_add((wait / 4).mul_f64(chance))
    }
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            max_attempts: 5,
            backoff: Duration::from_secs(2),
            max_backoff: Duration::from_secs(3600),
            revive_every: Duration::from_secs(3600),
            max_revivals: 3,
            when_unknown: WhenUnknown::Resend,
            unknown_after: Duration::from_secs(10),
            repeat_safe: false,
            history: true,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The state and the wait in seconds that follow, or `None` for the end.
    fn after(
        policy: &Policy,
        outcome: Outcome,
        attempts: u32,
        chance: f64,
    ) -> Option<(State, f64)> {
        match policy.next(&Ending::Handled(outcome), attempts, chance) {
            Next::Wait(state, wait, _) => Some((state, wait.as_secs_f64())),
            _ => None,
        }
    }

    fn retry() -> Outcome {
        Outcome::Retry("busy".into())
    }

    #[test]
    fn backoff_doubles_and_starts_again_with_each_revival() {
        let policy = Policy {
            max_attempts: 3,
            max_revivals: 1,
            ..Policy::default()
        };
        let life: Vec<_> = (0..6)
            .map(|attempts| after(&policy, retry(), attempts, 0.0))
            .collect();
        let (first, second) = (Some((State::Queued, 2.0)), Some((State::Queued, 4.0)));
        assert_eq!(
            life,
            [
                first,
                second,
                Some((State::Exhausted, 3600.0)),
                first,
                second,
                None
            ]
        );
    }

    #[test]
    fn backoff_is_capped_before_its_jitter() {
        let policy = Policy {
            max_attempts: u32::MAX,
            ..Policy::default()
        };
        assert_eq!(
            after(&policy, retry(), 4_000_000, 0.0),
            Some((State::Queued, 3600.0))
        );
        assert_eq!(
            after(&policy, retry(), 4_000_000, 1.0),
            Some((State::Queued, 4500.0))
        );
    }

    #[test]
    fn hold_holds_even_the_last_attempt() {
        let when_unknown = WhenUnknown::Hold;
        let policy = Policy {
            max_attempts: 1,
            max_revivals: 0,
            when_unknown,
            ..Policy::default()
        };
        let held = Some((State::Unknown, Duration::MAX.as_secs_f64()));
        assert_eq!(
            after(&policy, Outcome::Unknown("timeout".into()), 0, 0.0),
            held
        );
    }

    #[test]
    fn unknown_is_an_ordinary_retry_where_repeats_are_safe() {
        let policy = Policy {
            repeat_safe: true,
            ..Policy::default()
        };
        let unknown = Outcome::Unknown("timeout".into());
        assert_eq!(after(&policy, unknown, 0, 0.0), Some((State::Queued, 2.0)));
    }
}
