//! How often a message is tried, and how often one recipient is texted.

use std::time::Duration;

use serde::Deserialize;

use super::value::{Count, Period};
use super::{Priority, UnknownPolicy};

#[derive(Clone, Debug)]
pub(crate) struct Retry {
    pub(crate) max_attempts: u32,
    pub(crate) backoff: Duration,
    pub(crate) revive_every: Duration,
    pub(crate) max_revivals: u32,
    pub(crate) unknown_after: Duration,
    pub(crate) lease: Duration,
}

/// The `[retry]` table.
#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct RetryTable {
    max_attempts: Count<1_000_000>,
    backoff: Period,
    revive_every: Period,
    max_revivals: u32,
    pub(super) unknown: UnknownPolicy,
    unknown_after: Period,
    lease: Period,
}

impl Default for RetryTable {
    fn default() -> Self {
        Self {
            max_attempts: Count(5),
            backoff: Period(Duration::from_secs(2)),
            revive_every: Period(Duration::from_hours(1)),
            max_revivals: 3,
            unknown: UnknownPolicy::default(),
            unknown_after: Period(Duration::from_secs(60)),
            lease: Period(Duration::from_secs(30)),
        }
    }
}

impl From<RetryTable> for Retry {
    fn from(table: RetryTable) -> Self {
        Self {
            max_attempts: table.max_attempts.0,
            backoff: table.backoff.0,
            revive_every: table.revive_every.0,
            max_revivals: table.max_revivals,
            unknown_after: table.unknown_after.0,
            lease: table.lease.0,
        }
    }
}

/// At most `max` messages of these priorities to one recipient within `per`.
#[derive(Clone, Debug)]
pub(crate) struct RecipientLimit {
    pub(crate) max: u32,
    pub(crate) per: Duration,
    pub(crate) priorities: Vec<Priority>,
}

/// A `[[recipient_limit]]` table.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct RecipientLimitTable {
    max: Count<1_000_000>,
    per: Period,
    #[serde(default = "Priority::all")]
    priorities: Vec<Priority>,
}

impl From<RecipientLimitTable> for RecipientLimit {
    fn from(table: RecipientLimitTable) -> Self {
        Self {
            max: table.max.0,
            per: table.per.0,
            priorities: table.priorities,
        }
    }
}
