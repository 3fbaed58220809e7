//! Messages counted by status.

use std::collections::BTreeMap;

use serde::{Serialize, Serializer};
use shiftwork_store::{Result, Tx, params};

use super::AccountFilter;
use super::sql::{self, Query};
use crate::message::{CampaignId, Status};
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

    /// The running totals, of the campaigns with one name or of all messages.
    pub(super) fn read(
        tx: &mut Tx,
        campaign: Option<&str>,
        account: &AccountFilter,
    ) -> Result<Self> {
        Self::read_as_stored(tx, campaign, account)?.with_scheduled(tx, campaign, account)
    }

    /// The same for each of some campaigns, in one query unless they are running.
    pub(super) fn read_each(tx: &mut Tx, campaigns: &[CampaignId]) -> Result<Vec<Self>> {
        let select = "SELECT campaign, nullif(account, ''), status, CAST(sum(n) AS BIGINT)
            FROM sms_count WHERE campaign = ANY($1) GROUP BY campaign, account, status";
        let names = Vec::from_iter(campaigns.iter().map(|it| &*it.name));
        let mut totals = BTreeMap::<CampaignId, Self>::new();
        for row in tx.query(select, params![&names])? {
            let (name, account) = (row.get(0)?, row.get(1)?);
            let counts = totals.entry(CampaignId { account, name }).or_default();
            counts.0[sql::name::<Status>(&row, 2)? as usize] = row.get(3)?;
        }
        let finish = |id: &CampaignId| {
            let counts = totals.remove(id).unwrap_or_default();
            counts.with_scheduled(tx, Some(&id.name), &AccountFilter::Only(id.account.clone()))
        };
        campaigns.iter().map(finish).collect()
    }

    /// The totals with the scheduled still among the queued, which is quicker.
    pub(super) fn read_as_stored(
        tx: &mut Tx,
        campaign: Option<&str>,
        account: &AccountFilter,
    ) -> Result<Self> {
        let totals = Query::new("SELECT status, CAST(sum(n) AS BIGINT) FROM sms_count")
            .and_if("campaign =", campaign);
        let totals = account.narrow_counts(totals).then("GROUP BY status");
        let totals = totals.read(tx, |row| Ok((sql::name(row, 0)?, row.get(1)?)))?;
        Ok(totals.into_iter().collect())
    }

    /// Sets the queued whose time has not come apart from the rest.
    fn with_scheduled(
        mut self,
        tx: &mut Tx,
        campaign: Option<&str>,
        account: &AccountFilter,
    ) -> Result<Self> {
        let queued = self.of(Status::Queued);
        if queued == 0 {
            return Ok(self);
        }
        // A message cannot leave `queued` before its time without finishing, so the index answers
        // alone.
        let select = "SELECT count(*) FROM sms_message\n--sqlite INDEXED BY sms_message_scheduled";
        let early = account
            .narrow(Query::new(select))
            .and("finished_at IS NULL")
            .and_if("campaign =", campaign)
            .and_if("send_at >", Some(tx.now()))
            .and(COMMITTED);
        let scheduled = queued.min(early.read(tx, |row| row.get::<u64>(0))?.iter().sum());
        self.0[Status::Queued as usize] = queued - scheduled;
        self.0[Status::Scheduled as usize] = scheduled;
        Ok(self)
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
