//! Messages counted by status.

use std::collections::BTreeMap;

use serde::{Serialize, Serializer};
use shiftwork_store::{Result, Tx};

use super::sql::{self, Query};
use crate::message::Status;
use crate::schema::COMMITTED;

/// How many messages have each status.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Counts([u64; Status::ALL.len()]);

impl Counts {
    pub(crate) fn of(&self, status: Status) -> u64 {
        self.0[status as usize]
    }

    pub(crate) fn total(&self) -> u64 {
        self.0.iter().sum()
    }

    /// Every status, those with no messages too.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (Status, u64)> {
        Status::ALL
            .into_iter()
            .map(|status| (status, self.of(status)))
    }

    /// The running totals, of one campaign or of everything.
    pub(super) fn read(tx: &mut Tx, campaign: Option<&str>) -> Result<Self> {
        let mut counts = Self::read_as_stored(tx, campaign)?;
        if counts.of(Status::Queued) > 0 {
            // A message cannot leave `queued` before its time without finishing, so the index
            // answers alone.
            let select =
                "SELECT count(*) FROM sms_message\n--sqlite INDEXED BY sms_message_scheduled";
            let early = Query::new(select)
                .and("finished_at IS NULL")
                .and_if("campaign =", campaign)
                .and_if("send_at >", Some(tx.now()))
                .and(COMMITTED);
            let scheduled = early.read(tx, |row| row.get::<u64>(0))?.iter().sum();
            let scheduled = counts.of(Status::Queued).min(scheduled);
            counts.0[Status::Queued as usize] -= scheduled;
            counts.0[Status::Scheduled as usize] = scheduled;
        }
        Ok(counts)
    }

    /// The same, but quicker for leaving the scheduled among the queued.
    pub(super) fn read_as_stored(tx: &mut Tx, campaign: Option<&str>) -> Result<Self> {
        let totals = Query::new("SELECT status, CAST(sum(n) AS BIGINT) FROM sms_count")
            .and_if("campaign =", campaign)
            .then("GROUP BY status");
        let totals = totals.read(tx, |row| Ok((sql::name(row, 0)?, row.get(1)?)))?;
        Ok(totals.into_iter().collect())
    }
}

impl FromIterator<(Status, u64)> for Counts {
    fn from_iter<I: IntoIterator<Item = (Status, u64)>>(pairs: I) -> Self {
        let mut counts = Self::default();
        for (status, count) in pairs {
            counts.0[status as usize] += count;
        }
        counts
    }
}

impl Serialize for Counts {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

impl utoipa::PartialSchema for Counts {
    fn schema() -> utoipa::openapi::RefOr<utoipa::openapi::Schema> {
        BTreeMap::<String, u64>::schema()
    }
}

impl utoipa::ToSchema for Counts {}
