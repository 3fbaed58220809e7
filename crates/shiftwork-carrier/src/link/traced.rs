//! A protocol that shows each frame which passes through it.

use std::ops::RangeInclusive;
use std::sync::Arc;

use shiftwork_call::{self as call, BoxError, Protocol};

use crate::dialect::Dialect;
use crate::message::Submission;
use crate::trace::Frame;

pub(super) struct Traced<D> {
    pub(super) dialect: D,
    pub(super) is_receiver: bool,
    pub(super) on_frame: Arc<dyn Fn(Frame<'_>) + Send + Sync>,
}

impl<D> Traced<D> {
    fn show(&self, is_sent: bool, bytes: &[u8]) {
        (self.on_frame)(Frame {
            is_sent,
            is_receiver: self.is_receiver,
            bytes,
        });
    }

    fn sent(&self, frame: Vec<u8>) -> Vec<u8> {
        self.show(true, &frame);
        frame
    }
}

impl<D: Dialect> Dialect for Traced<D> {
    type Pdu = D::Pdu;

    fn request(&self, submission: &Submission<'_>) -> D::Pdu {
        self.dialect.request(submission)
    }
}

impl<D: Dialect> Protocol for Traced<D> {
    type Outgoing = D::Outgoing;
    type Incoming = D::Incoming;

    const IDS: RangeInclusive<u64> = D::IDS;

    fn frame_len(&self, buffered: &[u8]) -> Result<Option<usize>, BoxError> {
        let len = self.dialect.frame_len(buffered);
        len.inspect_err(|_| self.show(false, &buffered[..buffered.len().min(64)]))
    }

    /// Every frame that is read comes here, and again only if it could not be handed on.
    fn classify(&self, frame: &[u8]) -> call::Frame {
        self.show(false, frame);
        let kind = self.dialect.classify(frame);
        if let call::Frame::Answer(answer) | call::Frame::Goodbye(answer) = &kind {
            self.show(true, answer);
        }
        kind
    }

    fn encode(&self, id: u64, message: &D::Outgoing) -> Result<Vec<u8>, BoxError> {
        self.dialect.encode(id, message).map(|it| self.sent(it))
    }

    fn decode(&self, frame: &[u8]) -> Result<D::Incoming, BoxError> {
        self.dialect.decode(frame)
    }

    fn greeting(&self, id: u64) -> Option<Vec<u8>> {
        self.dialect.greeting(id).map(|it| self.sent(it))
    }

    fn check_greeting(&self, greeting: &[u8], reply: &[u8]) -> Result<(), BoxError> {
        self.dialect.check_greeting(greeting, reply)
    }

    fn heartbeat(&self, id: u64) -> Option<Vec<u8>> {
        self.dialect.heartbeat(id).map(|it| self.sent(it))
    }

    fn goodbye(&self, id: u64) -> Option<Vec<u8>> {
        self.dialect.goodbye(id).map(|it| self.sent(it))
    }
}
