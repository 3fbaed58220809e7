//! Campaigns and their progress.

use jiff::Timestamp;
use serde::Serialize;
use shiftwork_store::{Result, Tx, params};
use utoipa::ToSchema;

use super::counts::Counts;
use super::page::{Page, Paging};
use super::sql::{self, Query};
use crate::message::Status;
use crate::schema::COMMITTED;

const SELECT: &str = "SELECT id, name, created_at, canceled_at IS NOT NULL,
    EXISTS (SELECT 1 FROM sms_pause p WHERE p.kind = 'campaign' AND p.name = c.name),
    EXISTS (SELECT 1 FROM sms_import i WHERE i.campaign = c.name AND NOT i.abandoned)
    FROM sms_campaign c";

/// Messages that are sent, watched and stopped together.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub(crate) struct Campaign {
    #[serde(skip)]
    id: i64,
    pub(crate) name: String,
    /// `importing`, `running`, `paused`, `canceled` or `finished`.
    pub(crate) state: &'static str,
    pub(crate) created_at: Timestamp,
    /// When it starts or goes on, while all that is left of it is scheduled.
    pub(crate) send_at: Option<Timestamp>,
    pub(crate) total: u64,
    pub(crate) counts: Counts,
}

pub(super) fn read(tx: &mut Tx, name: &str) -> Result<Option<Campaign>> {
    Ok(select(tx, Query::new(SELECT).and_if("name =", Some(name)))?.pop())
}

pub(super) fn page(tx: &mut Tx, paging: &Paging) -> Result<Page<Campaign>> {
    let campaigns = select(tx, Query::new(SELECT).page(paging))?;
    Ok(paging.cut(campaigns, |campaign| campaign.id))
}

pub(super) fn first_send_at(tx: &mut Tx, name: &str) -> Result<Option<Timestamp>> {
    let select = format!(
        "SELECT send_at FROM sms_message
         --sqlite INDEXED BY sms_message_scheduled
         WHERE campaign = $1 AND send_at IS NOT NULL AND finished_at IS NULL AND {COMMITTED}
         ORDER BY send_at LIMIT 1"
    );
    let first = tx.query_opt(&select, params![name])?;
    first.map(|row| sql::time(&row, 0)).transpose()
}

fn select(tx: &mut Tx, query: Query) -> Result<Vec<Campaign>> {
    let mut campaigns = Vec::new();
    let rows = query.rows(tx)?;
    let names: Vec<String> = rows.iter().map(|row| row.get(1)).collect::<Result<_>>()?;
    for (row, counts) in rows.iter().zip(Counts::read_each(tx, &names)?) {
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
        let name: String = row.get(1)?;
        let is_due = some(&[Status::Queued, Status::Sending, Status::Exhausted]);
        let send_at = match some(&[Status::Scheduled]) && !is_due {
            true => first_send_at(tx, &name)?.filter(|at| at.as_millisecond() > tx.now()),
            false => None,
        };
        campaigns.push(Campaign {
            id: row.get(0)?,
            name,
            send_at,
            state,
            created_at: sql::time(row, 2)?,
            total: counts.total(),
            counts,
        });
    }
    Ok(campaigns)
}
