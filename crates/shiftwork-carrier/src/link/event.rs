//! What a link tells its owner.

use std::fmt;
use std::sync::Arc;

use shiftwork::Executor;

use super::error::LinkError;
use crate::message::{Inbound, Outcome, Report};

/// Something that happened on a [`Link`](crate::Link).
#[derive(Debug)]
pub enum Event {
    /// The link has logged in.
    Up,
    /// The link was lost, or an attempt to log in failed. It keeps trying.
    Down(LinkError),
    /// What became of a submission.
    Answer {
        /// As given with the submission.
        tag: u64,
        /// What became of it.
        outcome: Outcome,
    },
    /// The gateway's answer to a submission that had been given up as [`Outcome::Unknown`].
    LateAnswer {
        /// As given with the submission.
        tag: u64,
        /// Anything but `Unknown`.
        outcome: Outcome,
    },
    /// A delivery report. It may be repeated, come before its answer, or concern a part that
    /// another connection sent.
    Report(Report, Ack),
    /// A part from a handset. It may be repeated.
    Inbound(Inbound, Ack),
}

/// The answer that a gateway awaits for a report or an inbound part.
///
/// Dropping it leaves the gateway to send the same again later.
pub struct Ack(Option<Box<dyn FnOnce(bool) + Send>>);

/// Where a link's events go.
#[derive(Clone)]
pub(super) struct Listener {
    pub(super) executor: Arc<dyn Executor>,
    /// To be called on the executor.
    pub(super) on_event: Arc<dyn Fn(Event) + Send + Sync>,
}

impl Ack {
    /// `answer` is told whether the notice was stored.
    pub(super) fn new(answer: impl FnOnce(bool) + Send + 'static) -> Self {
        Self(Some(Box::new(answer)))
    }

    /// Tells the gateway that it may forget what it sent. It never blocks.
    pub fn stored(mut self) {
        self.answer(true);
    }

    fn answer(&mut self, stored: bool) {
        if let Some(answer) = self.0.take() {
            answer(stored);
        }
    }
}

impl Drop for Ack {
    fn drop(&mut self) {
        self.answer(false);
    }
}

impl fmt::Debug for Ack {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Ack")
    }
}
