//! Reads a gateway's answers for signs that it should be given less, or nothing.

use std::time::{Duration, Instant};

use shiftwork_carrier::{Outcome, Refusal};

use super::backoff::Backoff;
use super::health::FEWEST_FAILURES;
use crate::lifecycle::{Answer, Blame, Fault, RefusalRun};
use crate::settings::Gateway;

const SHORTEST_REST: Duration = Duration::from_millis(10);
const LONGEST_REST: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Throttle {
    backoff: Backoff,
    /// The refusals since the last acceptance that have had the latest code, and that code.
    run: Option<(RefusalRun, String)>,
    /// Why the gateway must be paused, until that has been stored.
    pub(super) pause: Option<String>,
}

impl Throttle {
    /// Takes note of an outcome, and says what it means for its message.
    pub(super) fn judge(
        &mut self,
        outcome: Outcome,
        now: Instant,
        gateway: &Gateway,
        is_failing: bool,
    ) -> Answer {
        match outcome {
            Outcome::Throttled(_) | Outcome::NotSent => {
                self.backoff.note_failure(now, SHORTEST_REST..=LONGEST_REST)
            }
            Outcome::Accepted(_) | Outcome::Retry(_) | Outcome::Refused(_) => {
                self.backoff = Backoff::default()
            }
            Outcome::Unknown(_) => {}
        }
        match outcome {
            Outcome::Accepted(id) => {
                self.run = None;
                Answer::Accepted(id)
            }
            Outcome::Throttled(_) | Outcome::NotSent => Answer::NotTaken,
            Outcome::Retry(refusal) => Answer::Transient(fault(refusal)),
            Outcome::Refused(it) if it.blames_message || gateway.pause_after_refusals == 0 => {
                Answer::Refused(fault(it))
            }
            Outcome::Refused(refusal) => {
                let run = self.extend_run(&refusal, gateway, is_failing);
                Answer::Held(fault(refusal), run)
            }
            Outcome::Unknown(why) => Answer::Missing(why),
        }
    }

    /// Forgets a run that has paused the gateway, so that a resumed one starts afresh. Call it
    /// only with nothing in flight, or the rest of that run would fail its messages.
    pub(super) fn forget_finished_run(&mut self) {
        self.run.take_if(|(run, _)| run.blame == Blame::Account);
    }

    /// When the gateway may next be given anything.
    pub(super) fn rests_until(&self) -> Option<Instant> {
        self.backoff.until
    }

    /// How many parts may be in flight. A gateway that takes none is tried with one at a time.
    pub(super) fn limit(&self, window: usize) -> usize {
        if self.is_slowed() { 1 } else { window }
    }

    pub(super) fn is_slowed(&self) -> bool {
        self.backoff.wait > SHORTEST_REST
    }

    fn extend_run(&mut self, refusal: &Refusal, gateway: &Gateway, is_failing: bool) -> RefusalRun {
        let Refusal { code, reason, .. } = refusal;
        self.run.take_if(|(_, its_code)| its_code != code);
        let (run, _) = self.run.get_or_insert_with(|| {
            let (id, length, blame) = (fastrand::i64(1..), 0, Blame::Unknown);
            (RefusalRun { id, length, blame }, code.clone())
        });
        run.length += 1;
        if is_failing || run.length as usize >= FEWEST_FAILURES {
            run.blame = run.blame.max(Blame::Gateway);
        }
        if run.length >= gateway.pause_after_refusals && run.blame != Blame::Account {
            let (count, gateway) = (run.length, &gateway.name);
            let reason = format!("it refused {count} in a row: {reason} ({code})");
            tracing::error!(
                gateway,
                "paused, as {reason}; `resume --gateway {gateway}` goes on"
            );
            (run.blame, self.pause) = (Blame::Account, Some(reason));
        }
        *run
    }
}

fn fault(refusal: Refusal) -> Fault {
    Fault::new(refusal.code, refusal.reason)
}
