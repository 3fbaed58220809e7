//! What passes between the service and a gateway, whatever the protocol.

use jiff::Timestamp;

use crate::id::GatewayId;
use crate::text::Part;

/// A number or a name as it is written on the wire.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Address {
    /// With its `+`, if it has one.
    pub text: String,
    /// What is known besides the text.
    pub kind: NumberType,
}

/// How the digits of an [`Address`] are to be read. SMPP carries it, and CMPP does not.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum NumberType {
    /// Not stated. In a submission, the type then follows from the form of the text.
    #[default]
    Unknown,
    /// They begin with a country code.
    International,
    /// They are a number of the gateway's country, without its code.
    National,
}

impl Address {
    /// An address of a known type.
    pub fn new(text: impl Into<String>, kind: NumberType) -> Self {
        let text = text.into();
        Self { text, kind }
    }
}

impl From<&str> for Address {
    fn from(text: &str) -> Self {
        Self::new(text, NumberType::Unknown)
    }
}

/// One part to hand to a gateway.
#[derive(Clone, Copy, Debug)]
pub struct Submission<'a> {
    /// The recipient's digits.
    pub to: &'a Address,
    /// The sender, if not the link's own.
    pub from: Option<&'a Address>,
    /// From [`LinkSettings::split`](crate::LinkSettings::split), with the link's own settings.
    pub part: &'a Part,
    /// Passed on if the link has `send_expiry`.
    pub expires_at: Option<Timestamp>,
}

/// What became of a [`Submission`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// The gateway took it.
    Accepted(GatewayId),
    /// Not taken, because the link is going too fast.
    Throttled(Refusal),
    /// Not taken, for a reason that may pass.
    Retry(Refusal),
    /// Not taken, and it never will be.
    Refused(Refusal),
    /// Not taken, through no fault of its own: the link is down or its window is full.
    NotSent,
    /// Written, with no usable answer, for the reason given. Sending it again may double it.
    Unknown(String),
}

/// Why a gateway did not take a part.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    /// Such as `cmpp:13` or `smpp:0x0B`, or `invalid` if it does not fit the protocol.
    pub code: String,
    /// The same in words.
    pub reason: String,
    /// Whether the fault is in this message, and so says nothing of the account.
    pub blames_message: bool,
}

/// A carrier's word on the delivery of one part.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Report {
    /// The part's id.
    pub id: GatewayId,
    /// With or without its country code, as the gateway likes. It may be empty.
    pub recipient: Address,
    /// SMPP's other address, unless it is the link's own sender: some gateways swap the two.
    pub other_address: Option<Address>,
    /// What `status` amounts to.
    pub state: Delivery,
    /// The gateway's own word, such as `DELIVRD` or `MK:0012`.
    pub status: String,
    /// All of the report but any quotation of the message's text.
    pub raw: String,
}

/// What a [`Report`] amounts to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Delivery {
    /// It reached the handset.
    Delivered,
    /// It never will.
    Undelivered,
    /// It is on its way, and another report may follow.
    Pending,
}

/// One part of a message from a handset.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Inbound {
    /// The handset.
    pub from: Address,
    /// The number that it wrote to.
    pub to: String,
    /// See [`join`](crate::join) for long messages.
    pub part: Part,
    /// CMPP's id for this delivery, which is the same when the gateway repeats it.
    pub id: Option<String>,
}
