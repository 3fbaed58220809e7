//! What a link needs of a protocol, beyond what any multiplexed call does.

use crate::id::GatewayId;
use crate::message::{Address, Inbound, Outcome, Refusal, Report, Submission};
use crate::settings::LinkSettings;
use crate::states;

/// A protocol as a link sees it.
pub(crate) trait Dialect:
    shiftwork_call::Protocol<Outgoing = Self::Pdu, Incoming = Incoming<Self::Pdu>>
{
    type Pdu: Send + 'static;

    /// The request that hands over a submission, whose addresses and length have been checked.
    fn request(&self, submission: &Submission<'_>) -> Self::Pdu;
}

/// A frame from the gateway, in terms of no protocol but for the answers to it.
#[derive(Debug, PartialEq)]
pub(crate) enum Incoming<Pdu> {
    Answer(Outcome),
    /// A submission was not taken because the gateway has forgotten our login.
    LoggedOut,
    Notice {
        notice: Notice,
        stored: Pdu,
        /// With none, the gateway is left unanswered.
        try_later: Option<Pdu>,
    },
    /// A notice that could not be read, and the answer that says so.
    Unreadable(Pdu),
}

/// What a gateway tells us unasked.
#[derive(Debug, PartialEq)]
pub(crate) enum Notice {
    Report(Report),
    Inbound(Inbound),
}

/// What a protocol's status code means.
#[derive(Clone, Copy)]
pub(crate) struct Meaning {
    pub(crate) fault: Fault,
    pub(crate) words: &'static str,
}

/// Whose fault a refusal is, which decides what to do next.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Fault {
    TooFast,
    Passing,
    Message,
    /// The settings or the account, or nobody knows.
    Account,
}

/// The gateway said no to our login.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct LoginRefused(pub(crate) String);

impl Meaning {
    pub(crate) const UNKNOWN: Self = Self {
        fault: Fault::Account,
        words: "the gateway gave a reason of its own; its operator can explain the code",
    };

    /// The outcome of a submission answered with `status`, which users know as `code`.
    pub(crate) fn outcome(self, status: u32, code: String, settings: &LinkSettings) -> Outcome {
        let blames_message = self.fault == Fault::Message;
        let refusal = Refusal {
            code,
            reason: self.words.into(),
            blames_message,
        };
        match self.fault {
            _ if settings.throttle_codes.contains(&status) => Outcome::Throttled(refusal),
            _ if settings.retry_codes.contains(&status) => Outcome::Retry(refusal),
            Fault::TooFast => Outcome::Throttled(refusal),
            Fault::Passing => Outcome::Retry(refusal),
            Fault::Message | Fault::Account => Outcome::Refused(refusal),
        }
    }
}

/// A report, given the gateway's word for the part's state.
pub(crate) fn report(
    id: GatewayId,
    recipient: Address,
    status: String,
    raw: String,
    link: &LinkSettings,
) -> Report {
    Report {
        id,
        recipient,
        other_address: None,
        state: states::meaning(&status, link),
        status,
        raw,
    }
}
