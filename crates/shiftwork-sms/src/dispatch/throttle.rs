//! Reads a gateway's answers for signs that it should be given less, or nothing.

use std::time::{Duration, Instant};

use shiftwork_carrier::{Outcome, Refusal};

use crate::lifecycle::{Answer, Fault};

const SHORTEST_REST: Duration = Duration::from_millis(10);
const LONGEST_REST: Duration = Duration::from_secs(1);

pub(super) struct Throttle {
    /// While the gateway takes nothing: the last rest that it was given, and when that ends.
    rest: Option<(Duration, Instant)>,
    /// The code of the latest refusals, and how many in a row have had it.
    run: (String, u32),
    /// The length of run that pauses the gateway. Zero: none does.
    pub(super) run_limit: u32,
    /// Why the gateway must be paused, until that has been stored.
    pub(super) pause: Option<String>,
}

impl Throttle {
    pub(super) fn new(run_limit: u32) -> Self {
        Self {
            rest: None,
            run: (String::new(), 0),
            run_limit,
            pause: None,
        }
    }

    /// Takes note of an outcome, and says what it means for its message.
    pub(super) fn judge(&mut self, outcome: Outcome, now: Instant, gateway: &str) -> Answer {
        match outcome {
            Outcome::Throttled(_) | Outcome::NotSent => self.slow_down(now),
            Outcome::Accepted(_) | Outcome::Retry(_) | Outcome::Refused(_) => self.rest = None,
            Outcome::Unknown(_) => {}
        }
        match outcome {
            Outcome::Accepted(id) => {
                self.run.1 = 0;
                Answer::Accepted(id)
            }
            Outcome::Throttled(_) | Outcome::NotSent => Answer::NotTaken,
            Outcome::Retry(refusal) => Answer::Transient(fault(refusal)),
            // The account is at fault, so the message keeps its place.
            Outcome::Refused(refusal) if self.ends_in_a_run(&refusal, gateway) => Answer::NotTaken,
            Outcome::Refused(refusal) => Answer::Refused(fault(refusal)),
            Outcome::Unknown(why) => Answer::Missing(why),
        }
    }

    /// Forgets a run that has paused the gateway, so that a resumed one starts afresh. Call it
    /// only with nothing in flight, or the rest of that run would fail its messages.
    pub(super) fn forget_finished_run(&mut self) {
        if self.run_limit > 0 && self.run.1 >= self.run_limit {
            self.run.1 = 0;
        }
    }

    /// When the gateway may next be given anything.
    pub(super) fn rests_until(&self) -> Option<Instant> {
        self.rest.map(|(_, until)| until)
    }

    /// How many parts may be in flight. A gateway that takes none is tried with one at a time.
    pub(super) fn limit(&self, window: usize) -> usize {
        if self.is_slowed() { 1 } else { window }
    }

    pub(super) fn is_slowed(&self) -> bool {
        self.rest.is_some_and(|(rest, _)| rest > SHORTEST_REST)
    }

    fn slow_down(&mut self, now: Instant) {
        let rest = match self.rest {
            // These are the answers to one burst, which count as one.
            Some((_, until)) if now < until => return,
            Some((last, _)) => LONGEST_REST.min(last * 2),
            None => SHORTEST_REST,
        };
        self.rest = Some((rest, now + rest));
    }

    fn ends_in_a_run(&mut self, refusal: &Refusal, gateway: &str) -> bool {
        if refusal.blames_message || self.run_limit == 0 {
            return false;
        }
        if self.run.0 != refusal.code {
            self.run = (refusal.code.clone(), 0);
        }
        self.run.1 += 1;
        if self.run.1 == self.run_limit {
            let (count, Refusal { code, reason, .. }) = (self.run_limit, refusal);
            let reason = format!("it refused {count} in a row: {reason} ({code})");
            tracing::error!(
                gateway,
                "paused, as {reason}; `resume --gateway {gateway}` goes on"
            );
            self.pause = Some(reason);
        }
        self.run.1 >= self.run_limit
    }
}

fn fault(refusal: Refusal) -> Fault {
    Fault::new(refusal.code, refusal.reason)
}
