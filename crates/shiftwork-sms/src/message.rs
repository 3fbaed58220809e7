//! What a message is: its id, its status, and the checks that it passes before it is stored.

mod campaign;
mod draft;
mod fingerprint;

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize, Serializer};

pub(crate) use campaign::CampaignId;
pub(crate) use draft::{Checked, Draft, FileRow, Invalid};
pub(crate) use fingerprint::Fingerprint;

/// A message's id. Ids rise with time and are never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct MessageId(pub(crate) i64);

impl fmt::Display for MessageId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for MessageId {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.parse()
            .map(Self)
            .map_err(|_| format!("`{text}` is not a message id, which is a number"))
    }
}

/// As a string, because a JSON reader may round a large number.
impl Serialize for MessageId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// Where a message stands.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    utoipa::ToSchema,
)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Status {
    /// Waiting for its time.
    Scheduled,
    /// Waiting for a sender or for its next attempt.
    Queued,
    /// Being handed to a gateway.
    Sending,
    /// The gateway accepted every part.
    Sent,
    /// Every part was reported delivered.
    Delivered,
    /// Some part was reported lost.
    Undelivered,
    /// Out of attempts, and waiting for revival.
    Exhausted,
    /// A part was written and no answer came.
    Unknown,
    /// Refused for good, opted out, or out of revivals.
    Failed,
    /// Too late to be sent.
    Expired,
    /// Withdrawn.
    Canceled,
}

impl Status {
    pub(crate) const ALL: [Self; 11] = [
        Self::Scheduled,
        Self::Queued,
        Self::Sending,
        Self::Sent,
        Self::Delivered,
        Self::Undelivered,
        Self::Exhausted,
        Self::Unknown,
        Self::Failed,
        Self::Expired,
        Self::Canceled,
    ];

    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Scheduled => "scheduled",
            Self::Queued => "queued",
            Self::Sending => "sending",
            Self::Sent => "sent",
            Self::Delivered => "delivered",
            Self::Undelivered => "undelivered",
            Self::Exhausted => "exhausted",
            Self::Unknown => "unknown",
            Self::Failed => "failed",
            Self::Expired => "expired",
            Self::Canceled => "canceled",
        }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl FromStr for Status {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::ALL
            .into_iter()
            .find(|status| status.as_str() == text)
            .ok_or_else(|| {
                let known = Self::ALL.map(Self::as_str).join(", ");
                format!("`{text}` is not a status; use one of {known}")
            })
    }
}
