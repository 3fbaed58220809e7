//! What the simulator needs of a protocol.

use jiff::Timestamp;

use crate::message::Address;
use crate::text::Part;
use crate::wire::Malformed;

/// The gateway's end of one connection.
pub(super) trait Speaker: Send {
    /// One like this, for a new connection.
    fn fresh(&self) -> Box<dyn Speaker>;
    /// The first of a run of ids that differ from those of a simulator started at another time.
    fn first_id(&self, now: Timestamp) -> u64;
    fn id_text(&self, id: u64) -> String;
    fn frame_len(&self, buffered: &[u8]) -> Result<Option<usize>, Malformed>;
    fn read(&mut self, frame: &[u8]) -> Result<Request, Malformed>;
    fn answer(&self, sequence: u32, verdict: &Verdict) -> Vec<u8>;
    fn notice(&self, sequence: u32, notice: &Notice) -> Vec<u8>;
}

/// A frame from a client.
pub(super) enum Request {
    Login {
        account: String,
        sends: bool,
        receives: bool,
        /// The answer that lets it in, if its password is right.
        welcome: Option<Vec<u8>>,
        refusal: Vec<u8>,
    },
    Submit(Submitted),
    Acknowledge {
        sequence: u32,
        try_later: bool,
    },
    /// Needs only these bytes in answer, which may be none.
    Routine(Vec<u8>),
    Logout(Vec<u8>),
}

pub(super) struct Submitted {
    pub(super) sequence: u32,
    pub(super) from: String,
    pub(super) to: Vec<Address>,
    pub(super) part: Part,
    pub(super) wants_report: bool,
}

/// The answer to a submission.
pub(super) enum Verdict {
    Accepted(String),
    Throttled,
    Error,
    BadRecipient,
    Status(u32),
}

/// What a gateway sends unasked.
#[derive(Clone)]
pub(super) struct Notice {
    /// Its own id, which stays the same when it is sent again.
    pub(super) id: u64,
    pub(super) handset: Address,
    pub(super) application: String,
    pub(super) content: Content,
}

#[derive(Clone)]
pub(super) enum Content {
    Report {
        id: String,
        status: &'static str,
        at: Timestamp,
    },
    Inbound(Part),
}
