//! How a message moves from status to status. No I/O and no clock: times are given, in Unix
//! milliseconds.
//!
//! A message has at most one write awaiting an answer, so its parts go out in order.
//!
//! Carriers do not deduplicate, so a write with no answer is where a message can be lost or
//! doubled. Eight rules, numbered where the code applies them, prevent both:
//!
//! 1. Each write is recorded before it is made. It stays *open* until its answer is recorded, even
//!    after a resend or the message's end. A late answer closes its own write.
//! 2. Writing a part that has an open write sets `possible_duplicate`, for good.
//! 3. Cancel is too late once a part is accepted or has an open write. A message that ends with a
//!    write open ends as `unknown`, and later evidence may move it forward.
//! 4. A part is delivered if any copy is. Reports change the status only once every part is
//!    accepted, and only in the order `sent`, `undelivered`, `delivered`.
//! 5. Reports that match no id settle a recipient's open writes only when no answer for that
//!    recipient is awaited, they arrived after the writes began, and they are exactly as many.
//!    Several with mixed outcomes count only as accepted.
//! 6. They never do while an accepted part for that recipient awaits its report.
//! 7. The wait for such evidence counts only time logged in to the gateway. Then the policy applies.
//! 8. A message with an accepted part never moves to another gateway. One with an open write moves
//!    only when it is resent, and is marked. Any other is free to.

mod evidence;
pub(crate) mod matching;
#[cfg(test)]
mod model;
mod moves;
#[cfg(test)]
mod tests;
mod write;

use crate::message::Status;
use crate::settings::{Priority, Settings, UnknownPolicy};

pub(crate) use evidence::{EVIDENCE_HORIZON, Report, settle};
pub(crate) use write::{Answer, Blame, Fault, GatewayId, Outcome, RefusalRun, Verdict, Write};

/// Backoff stops doubling here, unless the settings start it higher.
const LONGEST_BACKOFF: i64 = 60 * 60 * 1000;

/// Everything about a message that changes after it is stored.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Progress {
    pub(crate) status: Status,
    pub(crate) priority: Priority,
    pub(crate) parts: u32,
    pub(crate) attempts: u32,
    /// Attempts since it was stored, revived or retried.
    pub(crate) round_attempts: u32,
    pub(crate) revivals: u32,
    pub(crate) possible_duplicate: bool,
    pub(crate) paused: bool,
    /// Its campaign was canceled after a part may have gone out. A long text is completed, but no
    /// part is sent again.
    pub(crate) withdrawn: bool,
    /// The gateway of its last write, or the one that is given its next.
    pub(crate) gateway: Option<String>,
    /// While its refusal is held: the gateway's run of refusals, whose end decides whether it fails.
    pub(crate) refusal_run: Option<i64>,
    pub(crate) fault: Option<Fault>,
    /// While it is `unknown`: when the policy applies, on its gateway's evidence clock.
    pub(crate) evidence_deadline: Option<i64>,
    /// The time that was asked for, if any.
    pub(crate) send_at: Option<i64>,
    pub(crate) due_at: i64,
    pub(crate) expires_at: i64,
    pub(crate) sent_at: Option<i64>,
    pub(crate) finished_at: Option<i64>,
    /// In the order of their numbers.
    pub(crate) writes: Vec<Write>,
}

/// The settings that apply, and the time.
#[derive(Clone, Copy)]
pub(crate) struct Moment<'a> {
    pub(crate) settings: &'a Settings,
    pub(crate) now: i64,
    /// The time on a clock that runs only while logged in to the message's gateway.
    pub(crate) evidence_clock: i64,
}

impl Moment<'_> {
    pub(crate) fn after(self, wait: std::time::Duration) -> i64 {
        self.now.saturating_add(millis(wait))
    }
}

pub(crate) fn millis(duration: std::time::Duration) -> i64 {
    duration.as_millis().try_into().unwrap_or(i64::MAX)
}

/// Whether a message that expires `lifetime` after it is first due was given no expiry of its own.
/// The default counts from when it was checked, which is a little before it was stored.
pub(crate) fn is_default_expiry(lifetime: i64, priority: Priority, settings: &Settings) -> bool {
    let default = millis(settings.priority(priority).expiry);
    (default - lifetime).abs() <= default / 100
}

impl Progress {
    /// Records a write of the first part that is not yet accepted, and returns it. Returns `None`
    /// if the message is not waiting to be sent. It must be [cut for](Self::cut_for) the gateway.
    pub(crate) fn begin(&mut self, gateway: &str, at: Moment) -> Option<&Write> {
        self.expire(at);
        if !self.awaits_attempt() {
            return None;
        }
        let part = self.next_part()?;
        if self.status == Status::Exhausted {
            self.revivals += 1;
            self.round_attempts = 0;
        }
        // Rule 2.
        self.possible_duplicate |= self.is_open(part);
        self.status = Status::Sending;
        self.gateway = Some(gateway.to_owned());
        // Rule 1.
        let number = self.writes.last().map_or(1, |last| last.number + 1);
        let write = Write::new(number, part, self.attempts + 1, gateway, at.now);
        self.writes.push(write);
        self.writes.last()
    }

    /// Records what became of a write, whether that is learnt in time or late.
    pub(crate) fn answer(&mut self, number: u32, answer: &Answer, at: Moment) {
        let mut writes = self.writes.iter();
        let Some(index) = writes.position(|write| write.number == number && write.is_open()) else {
            return;
        };
        let Write { part, outcome, .. } = self.writes[index];
        // A write from before a move matters, if at all, for the part that is to go next.
        let is_former = self.writes[index].former_parts.is_some();
        let part = self.next_part().filter(|_| is_former).unwrap_or(part);
        let (was_accepted, is_copy) = (self.is_accepted(part), self.writes[index].covers(part));
        match answer {
            Answer::NotTaken => drop(self.writes.remove(index)),
            _ => self.writes[index].record(answer, at.now),
        }

        if outcome == Outcome::Awaited {
            self.follow_answer(part, answer, at);
        } else if !is_copy {
            self.follow_evidence(false, at);
        } else if self.is_accepted(part) {
            self.follow_evidence(!was_accepted, at);
        } else if !self.is_open(part) {
            self.follow_late_refusal(answer, at);
        }
    }

    /// Gives up on the answer that a process was waiting for when it died.
    pub(crate) fn recover(&mut self, at: Moment) {
        if let Some(write) = self.awaited() {
            let why = "the process stopped before the gateway's answer was recorded";
            self.answer(write.number, &Answer::Missing(why.into()), at);
        }
    }

    /// Rule 7: applies the policy, if the wait for evidence is over.
    pub(crate) fn end_evidence_wait(&mut self, at: Moment) {
        if (self.evidence_deadline).is_some_and(|deadline| deadline <= at.evidence_clock) {
            self.evidence_deadline = None;
            if at.settings.priority(self.priority).unknown == UnknownPolicy::Resend {
                self.try_again(at.now, at);
            }
        }
    }

    /// Ends the message if its time has passed, unless an answer is on its way.
    pub(crate) fn expire(&mut self, at: Moment) {
        if self.is_idle() && self.expires_at <= at.now {
            let mut words = "it expired before it could be sent".to_owned();
            if let Some(last) = &self.fault {
                words = format!("{words}; the last error was: {}", last.words);
            }
            self.fault = Some(Fault::new(Fault::EXPIRED, words));
            self.end(Status::Expired, at);
        }
    }

    /// Ends a waiting message that must not be sent.
    pub(crate) fn fail(&mut self, fault: Fault, at: Moment) {
        if self.is_idle() {
            self.fault = Some(fault);
            self.end(Status::Failed, at);
        }
    }

    /// Rule 3: cancels the message, unless it has ended or some of it may have gone out.
    pub(crate) fn cancel(&mut self, at: Moment) -> bool {
        let in_time = self.is_live() && !self.may_have_gone_out();
        if in_time {
            self.fault = None;
            self.end(Status::Canceled, at);
        }
        in_time
    }

    /// Rule 3: cancels the message or, if it is too late for that, sees that it is not repeated.
    pub(crate) fn withdraw(&mut self, at: Moment) -> bool {
        if self.cancel(at) {
            return true;
        }
        if self.is_live() {
            self.withdrawn = true;
            if matches!(self.status, Status::Queued | Status::Exhausted) {
                self.wait(self.status, self.due_at, at);
            }
        }
        false
    }

    /// Gives a message that did not go out, or may not have, a fresh start at an operator's wish.
    pub(crate) fn retry(&mut self, at: Moment) -> bool {
        use Status::{Canceled, Exhausted, Expired, Failed, Unknown};
        if !matches!(
            self.status,
            Failed | Expired | Canceled | Exhausted | Unknown
        ) {
            return false;
        }
        // One that was canceled or refused ahead of its time keeps that time.
        self.due_at = self.send_at.map_or(at.now, |time| time.max(at.now));
        if self.expires_at <= at.now {
            self.expires_at = at.after(at.settings.priority(self.priority).expiry);
        }
        self.status = Status::Queued;
        self.unbind();
        self.round_attempts = 0;
        self.revivals = 0;
        self.withdrawn = false;
        self.paused = false;
        self.evidence_deadline = None;
        self.finished_at = None;
        true
    }

    /// Has a message that was never tried wait for `send_at`. Without `expires_at`, a default
    /// expiry moves along, and one that was given stays.
    pub(crate) fn reschedule(&mut self, send_at: i64, expires_at: Option<i64>, at: Moment) -> bool {
        if self.status != Status::Queued || self.round_attempts > 0 || self.may_have_gone_out() {
            return false;
        }
        let due_at = send_at.max(at.now);
        if let Some(expires_at) = expires_at {
            self.expires_at = expires_at;
        } else if is_default_expiry(self.expires_at - self.due_at, self.priority, at.settings) {
            let expiry = at.settings.priority(self.priority).expiry;
            self.expires_at = due_at.saturating_add(millis(expiry));
        }
        (self.send_at, self.due_at) = (Some(send_at), due_at);
        true
    }

    /// Fails a message whose refusal was held.
    pub(crate) fn confirm_refusal(&mut self, at: Moment) {
        if self.refusal_run.is_some() {
            self.end(Status::Failed, at);
        }
    }

    /// Queues again, at no cost, a message whose refusal was held and was no fault of its own.
    pub(crate) fn dismiss_refusal(&mut self) {
        if self.refusal_run.take().is_some() {
            self.give_attempt_back();
            self.unbind();
        }
    }

    /// Whether it is to be written once it is due.
    pub(crate) fn awaits_attempt(&self) -> bool {
        matches!(self.status, Status::Queued | Status::Exhausted) && self.refusal_run.is_none()
    }

    pub(crate) fn is_live(&self) -> bool {
        self.finished_at.is_none()
    }

    pub(crate) fn may_have_gone_out(&self) -> bool {
        let mut writes = self.writes.iter();
        writes.any(|write| write.outcome != Outcome::Refused)
    }

    fn give_attempt_back(&mut self) {
        self.attempts = self.attempts.saturating_sub(1);
        self.round_attempts = self.round_attempts.saturating_sub(1);
    }

    fn follow_answer(&mut self, part: u32, answer: &Answer, at: Moment) {
        let is_complete = self.next_part().is_none();
        let costs_an_attempt = match answer {
            Answer::Accepted(_) => is_complete,
            Answer::NotTaken => false,
            Answer::Transient(_) | Answer::Refused(_) | Answer::Held(..) | Answer::Missing(_) => {
                true
            }
        };
        if costs_an_attempt {
            self.attempts += 1;
            self.round_attempts += 1;
        }
        // An earlier copy may have turned out to be accepted, whatever became of this one.
        if self.is_accepted(part) {
            self.move_on(at);
        } else {
            self.follow_setback(answer, at);
        }
    }

    /// The last open write of a part turned out not to have been taken.
    fn follow_late_refusal(&mut self, answer: &Answer, at: Moment) {
        if self.status != Status::Unknown {
            return;
        }
        if !self.is_live() {
            return self.follow_evidence(false, at);
        }
        if matches!(answer, Answer::NotTaken) {
            self.give_attempt_back();
            self.fault = None;
        }
        self.follow_setback(answer, at);
    }

    fn follow_setback(&mut self, answer: &Answer, at: Moment) {
        self.evidence_deadline = None;
        match answer {
            Answer::Accepted(_) | Answer::NotTaken => {
                if self.writes.is_empty() {
                    self.gateway = None;
                }
                self.wait(Status::Queued, self.due_at.min(at.now), at);
            }
            Answer::Transient(fault) => {
                self.fault = Some(fault.clone());
                self.try_again(at.now.saturating_add(self.backoff(at)), at);
            }
            Answer::Refused(fault) => {
                self.fault = Some(fault.clone());
                self.end(Status::Failed, at);
            }
            Answer::Held(fault, run) => {
                self.fault = Some(fault.clone());
                self.wait(Status::Queued, self.due_at.min(at.now), at);
                self.refusal_run = self.awaits_attempt().then_some(run.id);
            }
            Answer::Missing(why) => {
                self.fault = Some(Fault::new(Fault::NO_ANSWER, why));
                self.status = Status::Unknown;
                let wait = millis(at.settings.retry.unknown_after);
                self.evidence_deadline = Some(at.evidence_clock.saturating_add(wait));
            }
        }
    }

    /// Follows a late answer or a report, which may have shown that the next part was accepted.
    fn follow_evidence(&mut self, gained_a_part: bool, at: Moment) {
        if self.awaited().is_some() {
            return;
        }
        if self.next_part().is_none() || (gained_a_part && self.is_live()) {
            self.move_on(at);
        } else if !self.is_live() && self.status == Status::Unknown && !self.has_open_write() {
            let code = self.fault.as_ref().map(|fault| fault.code.as_str());
            self.status = match code {
                Some(Fault::EXPIRED) => Status::Expired,
                _ => Status::Failed,
            };
        }
    }

    /// Goes on to the next part, or concludes if there is none.
    fn move_on(&mut self, at: Moment) {
        (self.evidence_deadline, self.refusal_run) = (None, None);
        // Rule 8: a late answer calls back a message that was about to move.
        let mut accepted = self
            .writes
            .iter()
            .filter(|it| it.outcome == Outcome::Accepted);
        if let Some(write) = accepted.rfind(|it| it.covers(it.part))
            && self.gateway.as_ref() != Some(&write.gateway)
        {
            self.gateway = Some(write.gateway.clone());
        }
        if self.next_part().is_some() {
            self.fault = None;
            self.wait(Status::Queued, self.due_at.min(at.now), at);
        } else {
            self.conclude(at);
        }
    }

    /// Queues the next attempt for `due`, if one is left in this round.
    fn try_again(&mut self, due: i64, at: Moment) {
        let retry = &at.settings.retry;
        if self.round_attempts < retry.max_attempts {
            self.wait(Status::Queued, due, at);
        } else if self.priority != Priority::Urgent && self.revivals < retry.max_revivals {
            self.wait(Status::Exhausted, at.after(retry.revive_every), at);
        } else {
            self.end(Status::Failed, at);
        }
    }

    fn wait(&mut self, status: Status, due: i64, at: Moment) {
        self.status = status;
        self.due_at = due;
        // Rule 3: a canceled campaign repeats nothing.
        if self.withdrawn
            && !self.cancel(at)
            && (!self.is_pinned() || self.next_part().is_some_and(|part| self.is_open(part)))
        {
            (self.status, self.refusal_run) = (Status::Unknown, None);
        }
    }

    /// Rule 3: with a write open, nobody can say that the message did not go out.
    fn end(&mut self, status: Status, at: Moment) {
        self.status = match self.has_open_write() {
            true => Status::Unknown,
            false => status,
        };
        (self.evidence_deadline, self.refusal_run) = (None, None);
        // It may have been given to a gateway that never got to it.
        self.gateway = self.writes.last().map(|write| write.gateway.clone());
        self.finished_at = Some(at.now);
    }

    /// Doubles with each attempt of the round, and adds up to a quarter so that retries spread.
    fn backoff(&self, at: Moment) -> i64 {
        let first = millis(at.settings.retry.backoff);
        let doublings = self.round_attempts.saturating_sub(1).min(32);
        let wait = first.saturating_mul(1 << doublings);
        let wait = wait.min(LONGEST_BACKOFF.max(first));
        wait.saturating_add(fastrand::i64(0..=wait / 4))
    }

    fn is_idle(&self) -> bool {
        self.is_live() && self.status != Status::Sending
    }

    fn awaited(&self) -> Option<&Write> {
        let mut writes = self.writes.iter();
        writes.find(|write| write.outcome == Outcome::Awaited)
    }

    /// Parts go out in order, so it is the one after the highest that is accepted.
    fn next_part(&self) -> Option<u32> {
        let writes = self.writes.iter();
        let accepted = writes.filter(|write| write.outcome == Outcome::Accepted);
        let highest = accepted.map(|write| match write.former_parts {
            None => write.part,
            Some(1) => self.parts,
            Some(_) => 0,
        });
        let next = highest.max().unwrap_or(0) + 1;
        (next <= self.parts).then_some(next)
    }

    fn copies(&self, part: u32) -> impl Iterator<Item = &Write> {
        self.writes.iter().filter(move |write| write.covers(part))
    }

    fn is_accepted(&self, part: u32) -> bool {
        self.copies(part)
            .any(|write| write.outcome == Outcome::Accepted)
    }

    fn is_open(&self, part: u32) -> bool {
        self.copies(part).any(Write::is_open)
    }

    fn has_open_write(&self) -> bool {
        self.writes.iter().any(Write::is_open)
    }
}
