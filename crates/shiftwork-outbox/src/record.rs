//! What the outbox can tell about its items.

use std::fmt;
use std::time::{Duration, SystemTime};

use shiftwork_store::{Result, Row, Tx, params};

use crate::item::Id;
use crate::priority::Priority;
use crate::state::{LIVE_STATE, State};

/// An item as it was when it was read.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Record {
    /// Its id.
    pub id: Id,
    /// Its topic.
    pub topic: String,
    /// Where it is on its way.
    pub state: State,
    /// Its priority.
    pub priority: Priority,
    /// When it was enqueued.
    pub created_at: SystemTime,
    /// When it ended, if it has.
    pub finished_at: Option<SystemTime>,
    /// How many attempts have ended, since it was enqueued or last [retried](crate::Outbox::retry).
    pub attempts: u32,
    /// Whether it was sent again after an attempt that may have got through.
    pub possible_duplicate: bool,
    /// Its key.
    pub key: Option<String>,
    /// Its order key.
    pub order_key: Option<String>,
    /// What went wrong last, unless it is done.
    pub error: Option<String>,
    /// Its payload.
    pub payload: Vec<u8>,
}

/// The payload stays out, for it may be private.
impl fmt::Debug for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Record")
            .field("id", &self.id)
            .field("topic", &self.topic)
            .field("state", &self.state)
            .field("attempts", &self.attempts)
            .field("possible_duplicate", &self.possible_duplicate)
            .field("error", &self.error)
            .finish_non_exhaustive()
    }
}

/// How many of a topic's items are in each [`State`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counts {
    /// Waiting for their time.
    pub scheduled: u64,
    /// Waiting for a thread, their next attempt or an earlier item. The intake table's rows count
    /// here too.
    pub queued: u64,
    /// With a dispatcher.
    pub sending: u64,
    /// Waiting to be revived.
    pub exhausted: u64,
    /// Of unknown outcome, whether they have ended or not.
    pub unknown: u64,
    /// Done, and in history.
    pub done: u64,
    /// Failed for good.
    pub failed: u64,
    /// Expired.
    pub expired: u64,
    /// Cancelled.
    pub cancelled: u64,
}

pub(crate) fn counts(tx: &mut Tx<'_>, topic: &str) -> Result<Counts> {
    let sql = format!(
        "SELECT {LIVE_STATE}, count(*) FROM outbox_items WHERE topic = $2 AND holder IS NULL GROUP BY 1
         UNION ALL SELECT 'sending', count(*) FROM outbox_items WHERE topic = $2 AND holder IS NOT NULL
         UNION ALL SELECT 'queued', count(*) FROM outbox_intake WHERE topic = $2
         UNION ALL SELECT state, count(*) FROM outbox_history WHERE topic = $2 GROUP BY 1"
    );
    let mut counts = Counts::default();
    for row in tx.query(&sql, params![tx.now(), topic])? {
        let count = match State::from_column(&row, 0)? {
            State::Scheduled => &mut counts.scheduled,
            State::Queued => &mut counts.queued,
            State::Sending => &mut counts.sending,
            State::Exhausted => &mut counts.exhausted,
            State::Unknown => &mut counts.unknown,
            State::Done => &mut counts.done,
            State::Failed => &mut counts.failed,
            State::Expired => &mut counts.expired,
            State::Cancelled => &mut counts.cancelled,
        };
        *count += row.get::<u64>(1)?;
    }
    Ok(counts)
}

pub(crate) fn get(tx: &mut Tx<'_>, id: Id) -> Result<Option<Record>> {
    tx.query_opt(&select("id = $2"), params![tx.now(), id.0])?
        .map(record)
        .transpose()
}

pub(crate) fn list(
    tx: &mut Tx<'_>,
    topic: &str,
    state: State,
    after: Option<Id>,
    limit: usize,
) -> Result<Vec<Record>> {
    let sql = select("topic = $2 AND state = $3 AND id > $4 ORDER BY id LIMIT $5");
    let after = after.map_or(0, i64::from);
    let rows = tx.query(&sql, params![tx.now(), topic, state.as_str(), after, limit])?;
    rows.into_iter().map(record).collect()
}

fn select(condition: &str) -> String {
    let rest = "attempts, possible_duplicate, key, error, payload, order_key";
    format!(
        "SELECT * FROM (
             SELECT id, topic, {LIVE_STATE} AS state, priority, created_at, CAST(NULL AS BIGINT), {rest}
             FROM outbox_items WHERE payload IS NOT NULL
             UNION ALL
             SELECT id, topic, state, priority, created_at, finished_at, {rest} FROM outbox_history
         ) items WHERE {condition}"
    )
}

fn record(mut row: Row) -> Result<Record> {
    let time = |milliseconds| SystemTime::UNIX_EPOCH + Duration::from_millis(milliseconds);
    Ok(Record {
        id: Id(row.get(0)?),
        topic: row.take(1)?,
        state: State::from_column(&row, 2)?,
        priority: Priority::from_column(&row, 3)?,
        created_at: time(row.get(4)?),
        finished_at: row.get::<Option<u64>>(5)?.map(time),
        attempts: row.get(6)?,
        possible_duplicate: row.get(7)?,
        key: row.take(8)?,
        error: row.take(9)?,
        payload: row.take(10)?,
        order_key: row.take(11)?,
    })
}
