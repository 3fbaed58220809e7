//! Campaigns and their progress.

use jiff::Timestamp;
use serde::Serialize;
use shiftwork_store::{Result, Row, Tx, params};
use utoipa::ToSchema;

use super::counts::Counts;
use super::page::{Page, Paging};
use super::sql::{self, Query};
use crate::message::{CampaignId, Status};
use crate::schema::COMMITTED;

const SELECT: &str = "SELECT id, key, created_at, canceled_at IS NOT NULL,
    EXISTS (SELECT 1 FROM sms_pause p WHERE p.kind = 'campaign' AND p.name = c.key),
    EXISTS (SELECT 1 FROM sms_import i WHERE i.campaign = c.key AND NOT i.abandoned)
    FROM sms_campaign c";

/// Messages that are sent, watched and stopped together.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub(crate) struct Campaign {
    #[serde(skip)]
    id: i64,
    pub(crate) name: String,
    /// The account that it belongs to. Two accounts may each have a campaign of one name.
    pub(crate) account: Option<String>,
    /// `importing`, `running`, `paused`, `canceled` or `finished`.
    pub(crate) state: &'static str,
    pub(crate) created_at: Timestamp,
    /// When it starts or goes on, while all that is left of it is scheduled.
    pub(crate) send_at: Option<Timestamp>,
    pub(crate) total: u64,
    pub(crate) counts: Counts,
}

impl Campaign {
    pub(crate) fn id(&self) -> CampaignId {
        CampaignId::new(self.account.as_deref(), &self.name)
    }
}

pub(super) fn read(tx: &mut Tx, id: &CampaignId) -> Result<Option<Campaign>> {
    Ok(select(tx, Query::new(SELECT).and_if("key =", Some(&id.key())))?.pop())
}

pub(super) fn named(tx: &mut Tx, name: &str, account: Option<&str>) -> Result<Vec<CampaignId>> {
    let query = Query::new("SELECT key FROM sms_campaign").and_if("name =", Some(name));
    let query = query.and_if("account =", account).then("ORDER BY key");
    let mut all = query.read(tx, |row| Ok(CampaignId::from_key(&row.get::<String>(0)?)))?;
    if all.iter().any(|it| it.account.is_none()) {
        all.retain(|it| it.account.is_none());
    }
    Ok(all)
}

pub(super) fn page(tx: &mut Tx, account: Option<&str>, paging: &Paging) -> Result<Page<Campaign>> {
    let query = Query::new(SELECT).and_if("account =", account);
    let campaigns = select(tx, query.page(paging))?;
    Ok(paging.cut(campaigns, |campaign| campaign.id))
}

pub(super) fn first_send_at(tx: &mut Tx, id: &CampaignId) -> Result<Option<Timestamp>> {
    let select = format!(
        "SELECT send_at FROM sms_message
         --sqlite INDEXED BY sms_message_scheduled
         WHERE campaign = $1 AND send_at IS NOT NULL AND finished_at IS NULL AND {COMMITTED}
             AND coalesce(account, '') = $2
         ORDER BY send_at LIMIT 1"
    );
    let account = id.account.as_deref().unwrap_or("");
    let first = tx.query_opt(&select, params![&id.name, account])?;
    first.map(|row| sql::time(&row, 0)).transpose()
}

fn select(tx: &mut Tx, query: Query) -> Result<Vec<Campaign>> {
    let mut campaigns = Vec::new();
    let rows = query.rows(tx)?;
    let id = |row: &Row| Ok(CampaignId::from_key(&row.get::<String>(1)?));
    let ids: Vec<_> = rows.iter().map(id).collect::<Result<_>>()?;
    let counts = Counts::read_each(tx, &ids)?;
    for ((row, id), counts) in rows.iter().zip(ids).zip(counts) {
        let (canceled, paused, importing) = (row.get(3)?, row.get(4)?, row.get(5)?);
        let some = |statuses: &[Status]| statuses.iter().any(|&status| counts.of(status) > 0);
        // Messages may be added to a canceled campaign, or retried, and then it runs again.
        let waiting = some(&[Status::Scheduled, Status::Queued, Status::Exhausted]);
        let state = match () {
            () if importing => "importing",
            () if canceled && !waiting => "canceled",
            () if paused => "paused",
            () if waiting || some(&[Status::Sending]) => "running",
            () => "finished",
        };
        let is_due = some(&[Status::Queued, Status::Sending, Status::Exhausted]);
        let send_at = match some(&[Status::Scheduled]) && !is_due {
            true => first_send_at(tx, &id)?.filter(|at| at.as_millisecond() > tx.now()),
            false => None,
        };
        campaigns.push(Campaign {
            id: row.get(0)?,
            name: id.name,
            account: id.account,
            send_at,
            state,
            created_at: sql::time(row, 2)?,
            total: counts.total(),
            counts,
        });
    }
    Ok(campaigns)
}
