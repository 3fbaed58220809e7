//! Moving a message from one gateway to another: rule 8.

use super::write::{Outcome, Write};
use super::{Moment, Progress};
use crate::message::Status;
use crate::settings::Priority;

impl Progress {
    /// Has a message that awaits an attempt go out on `gateway`, in so many parts. Returns false if
    /// it cannot: it is pinned to another, or this one may have some of it as it was cut before.
    pub(crate) fn cut_for(&mut self, gateway: &str, parts: u32) -> bool {
        let is_out = |it: &Write| it.former_parts.is_none() && it.outcome != Outcome::Refused;
        match self.writes.iter().find(|it| is_out(it)) {
            None => {}
            Some(write) if write.gateway == gateway => return parts == self.parts,
            Some(_) if self.is_pinned() => return false,
            Some(_) => {
                for write in self.writes.iter_mut().filter(|it| is_out(it)) {
                    write.former_parts = Some(self.parts);
                }
                self.possible_duplicate = true;
            }
        }
        self.parts = parts;
        true
    }

    /// Gives the next attempt to `gateway`, if the message may move. An urgent one does not wait for
    /// a gateway that has yet to refuse it.
    pub(crate) fn redirect(&mut self, gateway: &str, at: Moment) {
        if self.status == Status::Queued && self.awaits_attempt() && !self.is_pinned() {
            self.gateway = Some(gateway.to_owned());
            if self.priority == Priority::Urgent && self.refusals_by(gateway) == 0 {
                self.due_at = self.due_at.min(at.now);
            }
        }
    }

    /// Frees the message to go through any gateway, unless it is pinned or its own is to bring
    /// evidence.
    pub(crate) fn unbind(&mut self) {
        if !self.is_pinned() && !matches!(self.status, Status::Sending | Status::Unknown) {
            self.gateway = None;
        }
    }

    /// Whether its gateway has accepted a part, and so must send the rest.
    pub(crate) fn is_pinned(&self) -> bool {
        let mut writes = self.writes.iter();
        writes.any(|it| it.outcome == Outcome::Accepted && it.former_parts.is_none())
    }

    pub(crate) fn refusals_by(&self, gateway: &str) -> usize {
        let refused = self
            .writes
            .iter()
            .filter(|it| it.outcome == Outcome::Refused);
        refused.filter(|it| it.gateway == gateway).count()
    }
}
