//! Reads events, for the operator.

use jiff::Timestamp;
use serde::Serialize;
use shiftwork_store::{Result, Tx, params};

use super::receiver::Receiver;
use crate::message::MessageId;
use crate::storage::read::{Order, Paging};
use crate::storage::write::time;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(crate) enum State {
    /// Not yet taken by its receiver
    Waiting,
    /// Taken
    Delivered,
    /// Not taken in three days
    Expired,
}

impl State {
    fn as_str(self) -> &'static str {
        match self {
            Self::Waiting => "waiting",
            Self::Delivered => "delivered",
            Self::Expired => "expired",
        }
    }
}

/// Which events are wanted: those that meet every condition given.
#[derive(Default)]
pub(crate) struct Filter {
    pub(crate) state: Option<State>,
    pub(crate) account: Option<String>,
    pub(crate) message: Option<MessageId>,
    /// Created at or after.
    pub(crate) since: Option<Timestamp>,
    /// Created before.
    pub(crate) until: Option<Timestamp>,
}

#[derive(Serialize)]
pub(crate) struct Event {
    /// Its place in the table, to page by.
    #[serde(skip)]
    pub(crate) row: i64,
    /// Its `webhook-id`.
    pub(crate) id: String,
    r#type: String,
    state: String,
    receiver: Receiver,
    account: Option<String>,
    message: Option<MessageId>,
    url: Option<String>,
    attempts: u32,
    error: Option<String>,
    created_at: Option<Timestamp>,
    tried_at: Option<Timestamp>,
    body: Option<String>,
}

/// The events that one receiver has not taken.
#[derive(Serialize)]
pub(crate) struct Backlog {
    pub(crate) receiver: Receiver,
    pub(crate) waiting: u64,
    pub(crate) expired: u64,
    /// When the first of those that wait was stored.
    pub(crate) oldest_at: Option<Timestamp>,
    /// How the latest attempt at any of them failed, and when.
    pub(crate) error: Option<String>,
    pub(crate) failed_at: Option<Timestamp>,
}

/// One page. No index serves a filter, so one that few events meet reads them all.
pub(crate) fn list(tx: &mut Tx, filter: &Filter, paging: &Paging) -> Result<Vec<Event>> {
    let (beyond, direction, start) = match paging.order {
        Order::NewestFirst => ("<", "DESC", i64::MAX),
        Order::OldestFirst => (">", "ASC", 0),
    };
    let select = format!(
        "SELECT id, webhook_id, type, state, receiver, account, message, url, attempts, error,
             created_at, tried_at, body
         FROM sms_event
         WHERE id {beyond} $1 AND state = coalesce($2, state) AND ($3 IS NULL OR account = $3)
             AND ($4 IS NULL OR message = $4) AND created_at >= $5 AND created_at < $6
         ORDER BY id {direction} LIMIT $7"
    );
    let params = params![
        paging.after.unwrap_or(start),
        filter.state.map(State::as_str),
        filter.account.as_ref(),
        filter.message.map(|id| id.0),
        filter.since.map_or(i64::MIN, Timestamp::as_millisecond),
        filter.until.map_or(i64::MAX, Timestamp::as_millisecond),
        paging.limit,
    ];
    tx.query_map(&select, params, |row| {
        Ok(Event {
            row: row.get(0)?,
            id: row.get(1)?,
            r#type: row.get(2)?,
            state: row.get(3)?,
            receiver: Receiver(row.get(4)?),
            account: row.get(5)?,
            message: row.get::<Option<i64>>(6)?.map(MessageId),
            url: row.get(7)?,
            attempts: row.get(8)?,
            error: row.get(9)?,
            created_at: row.get::<Option<i64>>(10)?.map(time),
            tried_at: row.get::<Option<i64>>(11)?.map(time),
            body: row.get(12)?,
        })
    })
}

/// Of each receiver that has any.
pub(crate) fn backlogs(tx: &mut Tx) -> Result<Vec<Backlog>> {
    let select = "
        SELECT receiver, waiting, expired, oldest_at, failed_at, (
            SELECT error FROM sms_event WHERE state <> 'delivered' AND state = 'waiting'
                AND receiver = totals.receiver AND tried_at = failed_at AND error IS NOT NULL LIMIT 1
        ) FROM (
            SELECT receiver,
                count(*) FILTER (WHERE state = 'waiting') AS waiting,
                count(*) FILTER (WHERE state = 'expired') AS expired,
                min(created_at) FILTER (WHERE state = 'waiting') AS oldest_at,
                max(tried_at) FILTER (WHERE state = 'waiting' AND error IS NOT NULL) AS failed_at
            FROM sms_event WHERE state <> 'delivered' GROUP BY receiver
        ) totals ORDER BY receiver";
    tx.query_map(select, params![], |row| {
        Ok(Backlog {
            receiver: Receiver(row.get(0)?),
            waiting: row.get(1)?,
            expired: row.get(2)?,
            oldest_at: row.get::<Option<i64>>(3)?.map(time),
            failed_at: row.get::<Option<i64>>(4)?.map(time),
            error: row.get(5)?,
        })
    })
}

pub(crate) fn count_waiting(tx: &mut Tx) -> Result<u64> {
    // The first condition is that of an index, which is used only by a query that spells it out.
    let select = "SELECT count(*) FROM sms_event WHERE state <> 'delivered' AND state = 'waiting'";
    tx.query_one(select, params![])?.get(0)
}
