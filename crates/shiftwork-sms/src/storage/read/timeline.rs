//! What happened to each part of a message.

use jiff::Timestamp;
use serde::Serialize;
use shiftwork_store::{Result, Tx, params};
use utoipa::ToSchema;

use super::sql;
use crate::message::MessageId;

/// One write of one part to a gateway, with its answer and its delivery report.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub(crate) struct Submission {
    /// Counted from 1.
    pub(crate) part: u32,
    /// Counted from 1.
    pub(crate) attempt: u32,
    pub(crate) gateway: String,
    /// The id that the gateway gave the part.
    pub(crate) gateway_id: Option<String>,
    pub(crate) written_at: Timestamp,
    pub(crate) answered_at: Option<Timestamp>,
    /// `awaited`, `accepted`, `refused`, or `unknown` when no answer came.
    pub(crate) outcome: String,
    pub(crate) error: Option<String>,
    /// `delivered` or `undelivered`.
    pub(crate) report: Option<String>,
    pub(crate) reported_at: Option<Timestamp>,
    /// The report in the gateway's own words.
    pub(crate) raw_report: Option<String>,
}

pub(super) fn read(tx: &mut Tx, id: MessageId) -> Result<Vec<Submission>> {
    let select = "SELECT part, attempt, gateway, gateway_id, written_at, answered_at, outcome, \
        error, report, reported_at, raw_report FROM sms_write WHERE message = $1 ORDER BY number";
    tx.query_map(select, params![id.0], |row| {
        Ok(Submission {
            part: row.get(0)?,
            attempt: row.get(1)?,
            gateway: row.get(2)?,
            gateway_id: row.get(3)?,
            written_at: sql::time(row, 4)?,
            answered_at: sql::optional_time(row, 5)?,
            outcome: row.get(6)?,
            error: row.get(7)?,
            report: row.get(8)?,
            reported_at: sql::optional_time(row, 9)?,
            raw_report: row.get(10)?,
        })
    })
}
