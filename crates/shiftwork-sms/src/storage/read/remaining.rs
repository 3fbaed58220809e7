//! How much is left to send.

use shiftwork_store::{Result, Tx, params};

use crate::message::{CampaignId, MessageId};
use crate::schema::IN_TROUBLE;

/// Messages that have not ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Remaining {
    /// Scheduled, queued, being sent, or `unknown` and waiting for evidence.
    pub(crate) active: u64,
    /// Exhausted, or `unknown` and held for an operator.
    pub(crate) stalled: u64,
}

pub(super) fn of_one(tx: &mut Tx, id: MessageId) -> Result<Remaining> {
    let select =
        "SELECT status IN ('queued', 'sending') OR evidence_deadline IS NOT NULL FROM sms_message
                  WHERE id = $1 AND finished_at IS NULL";
    let is_active = tx.query_opt(select, params![id.0])?.map(|row| row.get(0));
    let is_active = is_active.transpose()?;
    Ok(Remaining {
        active: (is_active == Some(true)).into(),
        stalled: (is_active == Some(false)).into(),
    })
}

pub(super) fn of_many(tx: &mut Tx, campaign: Option<&CampaignId>) -> Result<Remaining> {
    let account = campaign.and_then(|it| it.account.as_deref()).unwrap_or("");
    let which = params![campaign.is_none(), campaign.map(|it| &it.name), account];
    let counted = tx.query_one(
        "SELECT CAST(coalesce(sum(n) FILTER (WHERE status IN ('queued', 'sending')), 0) AS BIGINT),
             CAST(coalesce(sum(n) FILTER (WHERE status = 'exhausted'), 0) AS BIGINT)
         FROM sms_count WHERE $1 OR (campaign = $2 AND account = $3)",
        which,
    )?;
    let select = format!(
        "SELECT count(evidence_deadline), count(*) - count(evidence_deadline) FROM sms_message
         --sqlite INDEXED BY sms_message_trouble
         WHERE status = 'unknown' AND {IN_TROUBLE} AND finished_at IS NULL
             AND ($1 OR (campaign = $2 AND coalesce(account, '') = $3))"
    );
    let unknown = tx.query_one(&select, which)?;
    Ok(Remaining {
        active: counted.get::<u64>(0)? + unknown.get::<u64>(0)?,
        stalled: counted.get::<u64>(1)? + unknown.get::<u64>(1)?,
    })
}
