//! The three priorities, and the rules that each can have.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Hours;
use super::value::{Period, Text};

/// How soon a message goes out when others wait too.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    clap::ValueEnum,
    utoipa::ToSchema,
)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Priority {
    Urgent,
    #[default]
    Normal,
    Bulk,
}

impl Priority {
    pub(crate) const ALL: [Self; 3] = [Self::Urgent, Self::Normal, Self::Bulk];

    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Urgent => "urgent",
            Self::Normal => "normal",
            Self::Bulk => "bulk",
        }
    }

    /// What a `priorities` list holds when it is left out.
    pub(super) fn all() -> Vec<Self> {
        Self::ALL.into()
    }
}

impl FromStr for Priority {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let known = Self::ALL
            .into_iter()
            .find(|priority| priority.as_str() == text);
        known.ok_or_else(|| format!("{text:?} is not urgent, normal or bulk"))
    }
}

impl fmt::Display for Priority {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// What becomes of a part that was written and never answered.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum UnknownPolicy {
    #[default]
    Resend,
    Hold,
}

#[derive(Clone, Debug)]
pub(crate) struct PriorityRules {
    pub(crate) hours: Option<Hours>,
    pub(crate) expiry: Duration,
    pub(crate) unknown: UnknownPolicy,
    pub(crate) footer: Option<String>,
    /// Whether a text is erased once its message is final.
    pub(crate) erase_text: bool,
}

/// A `[priority.NAME]` table.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct PriorityTable {
    hours: Option<Text<Hours>>,
    expiry: Option<Period>,
    unknown: Option<UnknownPolicy>,
    footer: Option<String>,
    erase_text: bool,
}

impl PriorityTable {
    pub(super) fn resolve(self, priority: Priority, unknown: UnknownPolicy) -> PriorityRules {
        let usual_expiry = match priority {
            Priority::Urgent => Duration::from_mins(10),
            Priority::Normal | Priority::Bulk => Duration::from_hours(72),
        };
        PriorityRules {
            hours: self.hours.map(|hours| hours.0),
            expiry: self.expiry.map_or(usual_expiry, |expiry| expiry.0),
            unknown: self.unknown.unwrap_or(unknown),
            footer: self.footer.filter(|footer| !footer.is_empty()),
            erase_text: self.erase_text,
        }
    }
}
