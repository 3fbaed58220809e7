//! Decides how the simulator treats each submission.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

/// Neither protocol has a code for an empty balance, so each carrier makes one up.
const EMPTY_BALANCE: u32 = 150;

/// What goes wrong, and how often. Each `f64` is a share of submissions, from 0 to 1.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Faults {
    /// The wait before each answer.
    pub delay: Duration,
    /// The least time between two answers on a connection.
    pub pace: Duration,
    /// Throttles beyond this many parts a second, with a second's worth allowed at once.
    pub rate: Option<u32>,
    /// How many more parts are paid for. After them every submission is refused, with code 150.
    pub balance: Option<u64>,
    /// Throttled.
    pub throttle: f64,
    /// Answered with a passing error.
    pub error: f64,
    /// Refused for good.
    pub refuse: f64,
    /// Met by cutting the connection, half of the time after accepting.
    pub disconnect: f64,
    /// Accepted, and answered with noise.
    pub garbage: f64,
    /// Accepted, and never answered.
    pub silence: f64,
    /// Accepted, and answered after `late_by`.
    pub late: f64,
    /// How late a late answer is.
    pub late_by: Duration,
    /// Accepted, and reported as undelivered.
    pub undelivered: f64,
    /// Answered by the handset.
    pub reply: f64,
    /// The wait between an answer and its report.
    pub report_delay: Duration,
    /// Reported before they are answered.
    pub early_reports: f64,
    /// Reported twice.
    pub repeated_reports: f64,
    /// Never reported.
    pub lost_reports: f64,
    /// Whether reports go to another of the account's connections, when it has one.
    pub cross_reports: bool,
    /// Whether every login is refused.
    pub refuse_logins: bool,
}

/// How to treat one submission.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reaction {
    /// Accept it, and report it delivered.
    Accept,
    /// The same, with these ids. CMPP's must be decimal.
    AcceptAs {
        /// The id in the answer.
        answer: String,
        /// The id in the report.
        report: String,
    },
    /// Accept it, and report it undelivered.
    Undeliverable,
    /// Answer that the link is too fast.
    Throttle,
    /// Answer with a passing error.
    Error,
    /// Answer that the recipient is not valid.
    Refuse,
    /// Refuse it with this code of the protocol's.
    Status(u32),
    /// Accept it, and answer after so long.
    Late(Duration),
    /// Accept and report it, but never answer.
    Silence,
    /// Neither accept nor answer it.
    Ignore,
    /// Cut the connection without accepting it.
    CutBefore,
    /// Accept it, and cut the connection without answering.
    CutAfter,
    /// Accept it, and send noise for an answer.
    Garbage,
}

pub(super) struct Plan {
    pub(super) faults: Faults,
    pub(super) script: VecDeque<Reaction>,
    random: fastrand::Rng,
    /// When what `rate` has let through will have been paid for.
    busy_until: Option<Instant>,
}

impl Plan {
    pub(super) fn new(faults: Faults, seed: u64) -> Self {
        Self {
            faults,
            script: VecDeque::new(),
            random: fastrand::Rng::with_seed(seed),
            busy_until: None,
        }
    }

    pub(super) fn react(&mut self, now: Instant) -> Reaction {
        if let Some(scripted) = self.script.pop_front() {
            return scripted;
        }
        if self.faults.balance == Some(0) {
            return Reaction::Status(EMPTY_BALANCE);
        }
        if !self.within_rate(now) {
            return Reaction::Throttle;
        }
        let faults = &self.faults;
        let shares = [
            (faults.throttle, Reaction::Throttle),
            (faults.error, Reaction::Error),
            (faults.refuse, Reaction::Refuse),
            (faults.disconnect / 2.0, Reaction::CutBefore),
            (faults.disconnect / 2.0, Reaction::CutAfter),
            (faults.garbage, Reaction::Garbage),
            (faults.silence, Reaction::Silence),
            (faults.late, Reaction::Late(faults.late_by)),
            (faults.undelivered, Reaction::Undeliverable),
        ];
        let mut draw = self.random.f64();
        for (share, reaction) in shares {
            if draw < share {
                return reaction;
            }
            draw -= share;
        }
        Reaction::Accept
    }

    /// Takes an accepted part off the balance.
    pub(super) fn charge(&mut self) {
        self.faults.balance = self.faults.balance.map(|it| it.saturating_sub(1));
    }

    /// Whether the fault with this share strikes now.
    pub(super) fn strikes(&mut self, share: impl FnOnce(&Faults) -> f64) -> bool {
        self.random.f64() < share(&self.faults)
    }

    /// Bytes that start with an impossible length.
    pub(super) fn noise(&mut self) -> Vec<u8> {
        let len = self.random.usize(16..64);
        std::iter::repeat_with(|| self.random.u8(1..))
            .take(len)
            .collect()
    }

    fn within_rate(&mut self, now: Instant) -> bool {
        let Some(rate) = self.faults.rate else {
            return true;
        };
        let second = Duration::from_secs(1);
        let Some(cost) = second.checked_div(rate) else {
            return false;
        };
        let busy_until = self.busy_until.map_or(now, |until| until.max(now)) + cost;
        let within = busy_until <= now + second;
        if within {
            self.busy_until = Some(busy_until);
        }
        within
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rate_lets_a_seconds_worth_through_and_then_its_pace() {
        let mut plan = Plan::new(
            Faults {
                rate: Some(10),
                ..Faults::default()
            },
            0,
        );
        let mut accepted = |at| {
            (0..50)
                .filter(|_| plan.react(at) == Reaction::Accept)
                .count()
        };
        let start = Instant::now();
        assert_eq!(accepted(start), 10);
        assert_eq!(accepted(start + Duration::from_millis(350)), 3);
    }

    #[test]
    fn each_fault_gets_its_own_share() {
        let mut plan = Plan::new(
            Faults {
                throttle: 0.5,
                refuse: 0.25,
                ..Faults::default()
            },
            1,
        );
        let reactions: Vec<_> = (0..4000).map(|_| plan.react(Instant::now())).collect();
        let count = |wanted| reactions.iter().filter(|&found| *found == wanted).count();
        assert!(count(Reaction::Throttle).abs_diff(2000) < 150);
        assert!(count(Reaction::Refuse).abs_diff(1000) < 150);
        assert!(count(Reaction::Accept).abs_diff(1000) < 150);
    }
}
