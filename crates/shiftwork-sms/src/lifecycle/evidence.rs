//! What delivery reports prove: rules 4, 5 and 6.

use super::write::{Answer, Fault, GatewayId, Outcome, Verdict, Write};
use super::{Moment, Progress};
use crate::message::Status;

/// No report is expected for a write older than this, a week: carriers give up after two or three
/// days. Without it, one lost report would stop all settling for its recipient for good.
pub(crate) const EVIDENCE_HORIZON: i64 = 7 * 24 * 60 * 60 * 1000;

/// A delivery report.
#[derive(Clone, Debug)]
pub(crate) struct Report {
    pub(crate) id: GatewayId,
    /// Whom it says the message was for. May be empty.
    pub(crate) handset: String,
    /// Whom it would be for, had the gateway swapped its two addresses.
    pub(crate) other_handset: Option<String>,
    /// `None` if it is not final.
    pub(crate) verdict: Option<Verdict>,
    pub(crate) status: String,
    pub(crate) raw: String,
    pub(crate) received_at: i64,
}

impl Progress {
    /// Records a report whose id is that of the write with this number.
    pub(crate) fn report(&mut self, number: u32, report: &Report, at: Moment) {
        let mut writes = self.writes.iter_mut();
        if let Some(write) = writes.find(|write| write.number == number && !write.pooled) {
            write.note(report);
            self.follow_evidence(false, at);
        }
    }

    /// Rule 4: sets the status of a message of which every part is accepted.
    pub(super) fn conclude(&mut self, at: Moment) {
        let verdict = |part| self.copies(part).filter_map(|write| write.verdict).max();
        let mut parts = 1..=self.parts;
        let lost = parts
            .clone()
            .find(|&part| verdict(part) == Some(Verdict::Undelivered));

        if parts.all(|part| verdict(part) == Some(Verdict::Delivered)) {
            (self.status, self.fault) = (Status::Delivered, None);
        } else if let Some(part) = lost {
            let reported = self.copies(part).find(|write| write.verdict.is_some());
            let status = reported.and_then(|write| write.report_status.as_deref());
            let fault = status.map(|status| {
                let words = format!("the carrier could not deliver it, and reported {status}");
                Fault::new(status, words)
            });
            (self.status, self.fault) = (Status::Undelivered, fault);
        } else if self.status != Status::Undelivered {
            (self.status, self.fault) = (Status::Sent, None);
        }
        self.sent_at.get_or_insert(at.now);
        self.finished_at.get_or_insert(at.now);
    }
}

impl Write {
    fn note(&mut self, report: &Report) {
        if self.verdict.is_none() || report.verdict > self.verdict {
            self.verdict = report.verdict;
            self.report_status = Some(report.status.clone());
            self.raw_report = Some(report.raw.clone());
            self.reported_at = Some(report.received_at);
        }
    }

    fn awaits_report(&self) -> bool {
        self.outcome == Outcome::Accepted && self.verdict.is_none() && !self.pooled
    }
}

/// Rules 5 and 6: closes the open writes of one recipient on `gateway`, if `strays` prove that the
/// gateway accepted every one of them. Returns the strays that this used up.
///
/// `messages` must hold each message to that recipient that has a write without a final report.
/// `strays` are the reports for that recipient that match no write, one for each id.
pub(crate) fn settle<'r>(
    messages: &mut [&mut Progress],
    gateway: &str,
    strays: &'r [Report],
    at: Moment,
) -> Vec<&'r Report> {
    let mut open = Vec::new();
    let mut last_began = i64::MIN;
    for (index, message) in messages.iter().enumerate() {
        for write in &message.writes {
            if write.gateway != gateway || write.written_at < at.now - EVIDENCE_HORIZON {
                continue;
            }
            // A stray may be that write's report: early, or with its id in another form.
            if write.outcome == Outcome::Awaited || write.awaits_report() {
                return Vec::new();
            }
            if write.outcome == Outcome::Unknown {
                open.push((index, write.number));
                last_began = last_began.max(write.written_at);
            }
        }
    }
    let strays = strays.iter();
    let proof: Vec<_> = strays.filter(|it| it.received_at >= last_began).collect();
    if proof.len() != open.len() {
        return Vec::new();
    }

    let unanimous = proof.iter().all(|it| it.verdict == proof[0].verdict);
    for (&(index, number), report) in open.iter().zip(&proof) {
        let message = &mut *messages[index];
        let mut writes = message.writes.iter_mut();
        if let Some(write) = writes.find(|write| write.number == number) {
            write.pooled = proof.len() > 1;
            if unanimous {
                write.note(report);
            }
        }
        message.answer(number, &Answer::Accepted(report.id.clone()), at);
    }
    proof
}
