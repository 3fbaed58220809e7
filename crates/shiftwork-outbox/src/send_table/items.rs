//! The transitions of the send table.

use std::ops::RangeInclusive;

use shiftwork_store::{Result, Row, Tx, params};

use crate::priority::Priority;

/// A time that never comes.
pub const NEVER: i64 = i64::MAX;

/// Names the node that has taken an item.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Holder(pub(super) i64);

/// Where an item is to wait.
#[derive(Clone, Copy, Debug)]
pub struct NewItem<'a> {
    /// Any name.
    pub lane: &'a str,
    /// Its priority.
    pub priority: Priority,
    /// When it may be taken, on the database's clock.
    pub due: i64,
}

/// A lane and priority in which items wait.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lane {
    /// The lane's name.
    pub name: String,
    /// The items' priority.
    pub priority: Priority,
    /// When the first of them is due.
    pub due: i64,
}

/// An item that a node has taken.
#[derive(Clone)]
pub struct Taken {
    /// Its id.
    pub id: i64,
    /// Where it waited.
    pub lane: String,
    /// Its priority.
    pub priority: Priority,
    /// When it was due.
    pub due: i64,
    pub(crate) turn: i64,
    pub(crate) attempts: u32,
    pub(crate) unanswered: bool,
    pub(crate) expires_at: Option<i64>,
    pub(crate) key: Option<String>,
    pub(crate) payload: Option<Vec<u8>>,
}

/// What an item of the handler API carries.
#[derive(Default)]
pub(crate) struct Contents<'a> {
    pub(crate) expires_at: Option<i64>,
    pub(crate) key: Option<&'a str>,
    pub(crate) payload: Option<&'a [u8]>,
}

macro_rules! returning_taken {
    ($sql:literal) => {
        concat!(
            $sql,
            " RETURNING id, lane, priority, due, turn, attempts, unanswered, expires_at, key, payload"
        )
    };
}

/// Adds items, and returns their ids in order. Ids rise, and none is used twice.
pub fn enqueue(tx: &mut Tx<'_>, topic: &str, items: &[NewItem<'_>]) -> Result<Vec<i64>> {
    insert(
        tx,
        items.iter().map(|&item| (topic, item, Contents::default())),
    )
}

pub(crate) fn insert<'a>(
    tx: &mut Tx<'_>,
    items: impl Iterator<Item = (&'a str, NewItem<'a>, Contents<'a>)>,
) -> Result<Vec<i64>> {
    let now = tx.now();
    let rows: Vec<_> = items
        .map(
            |(
                topic,
                NewItem {
                    lane,
                    priority,
                    due,
                },
                Contents {
                    expires_at,
                    key,
                    payload,
                },
            )| {
                tx.notify(topic);
                params![
                    topic,
                    lane,
                    priority.index(),
                    due,
                    now,
                    expires_at,
                    key,
                    payload
                ]
            },
        )
        .collect();
    tx.insert_many(
        "INSERT INTO outbox_items (topic, lane, priority, due, created_at, expires_at, key, payload)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8)",
        rows,
    )
}

/// Puts back, under its old id, an item that was removed.
pub fn restore(tx: &mut Tx<'_>, topic: &str, id: i64, item: &NewItem<'_>) -> Result<()> {
    tx.notify(topic);
    tx.execute(
        "INSERT INTO outbox_items (id, topic, lane, priority, due, created_at)
         VALUES ($1, $2, $3, $4, $5, $6)",
        params![
            id,
            topic,
            item.lane,
            item.priority.index(),
            item.due,
            tx.now()
        ],
    )
    .map(drop)
}

/// Every lane and priority in which items wait, at the cost of one index probe each.
pub fn lanes(tx: &mut Tx<'_>, topic: &str) -> Result<Vec<Lane>> {
    // Given `>`, SQLite would walk over all the rows that are equal.
    let sql = "
        WITH RECURSIVE head (id) AS (
            SELECT (SELECT id FROM outbox_items WHERE topic = $1 AND holder IS NULL
                    ORDER BY lane, priority, due LIMIT 1)
            UNION ALL
            SELECT (SELECT next.id FROM outbox_items next
                    WHERE next.topic = $1 AND next.holder IS NULL
                        AND (next.lane, next.priority) >= (last.lane, last.priority + 1)
                    ORDER BY next.lane, next.priority, next.due LIMIT 1)
            FROM head JOIN outbox_items last ON last.id = head.id
        )
        SELECT lane, priority, due FROM head JOIN outbox_items USING (id) ORDER BY lane, priority";
    tx.query_map(sql, params![topic], |row| {
        Ok(Lane {
            name: row.get(0)?,
            priority: Priority::from_column(row, 1)?,
            due: row.get(2)?,
        })
    })
}

/// Takes up to `limit` items that are due, the oldest first, and only `ids` if those are given.
///
/// Once this is committed they count as possibly sent.
pub fn take(
    tx: &mut Tx<'_>,
    holder: Holder,
    topic: &str,
    lane: &str,
    priority: Priority,
    limit: usize,
    ids: Option<RangeInclusive<i64>>,
) -> Result<Vec<Taken>> {
    // `id + 0` keeps the planners off the primary key. Statistics lag behind a queue, and PostgreSQL
    // sorts the whole lane if it expects no more rows than the limit, so that is hidden from it.
    // The array has it lock just one set of rows, where a join might run the subquery again.
    let sql = returning_taken!(
        "UPDATE outbox_items SET holder = $1, turn = turn + 1, possible_duplicate = unanswered
         --postgres WHERE id = ANY (ARRAY(
         --sqlite WHERE id IN (
             SELECT id FROM outbox_items
             WHERE holder IS NULL AND topic = $2 AND lane = $3 AND priority = $4 AND due <= $5
                 AND id + 0 BETWEEN $7 AND $8
                 AND NOT EXISTS (SELECT 1 FROM outbox_pauses WHERE topic = $2)
             ORDER BY due, id LIMIT (SELECT $6) FOR UPDATE SKIP LOCKED
         --postgres )
         )"
    );
    let (first, last) = ids.unwrap_or(0..=i64::MAX).into_inner();
    let params = params![
        holder.0,
        topic,
        lane,
        priority.index(),
        tx.now(),
        limit,
        first,
        last
    ];
    taken(tx.query(sql, params)?)
}

/// The holders of a topic's taken items.
pub(super) fn holders(tx: &mut Tx<'_>, topic: &str) -> Result<Vec<i64>> {
    let sql = "SELECT DISTINCT holder FROM outbox_items WHERE topic = $1 AND holder IS NOT NULL";
    tx.query_map(sql, params![topic], |row| row.get(0))
}

/// Gives `heir` up to `limit` of the items that the `dead` hold now, whatever they held earlier.
pub(super) fn inherit(
    tx: &mut Tx<'_>,
    heir: Holder,
    topic: &str,
    dead: &[i64],
    limit: usize,
) -> Result<Vec<Taken>> {
    let sql = "SELECT id FROM outbox_items
               WHERE topic = $1 AND holder IS NOT NULL AND holder = ANY($2)
               LIMIT $3 FOR UPDATE SKIP LOCKED";
    let ids: Vec<i64> = tx.query_map(sql, params![topic, dead, limit], |row| row.get(0))?;
    let sql =
        returning_taken!("UPDATE outbox_items SET holder = $1, turn = turn + 1 WHERE id = ANY($2)");
    taken(tx.query(sql, params![heir.0, &ids])?)
}

fn taken(rows: Vec<Row>) -> Result<Vec<Taken>> {
    let read = |mut row: Row| {
        Ok(Taken {
            id: row.get(0)?,
            lane: row.take(1)?,
            priority: Priority::from_column(&row, 2)?,
            due: row.get(3)?,
            turn: row.get(4)?,
            attempts: row.get(5)?,
            unanswered: row.get(6)?,
            expires_at: row.get(7)?,
            key: row.take(8)?,
            payload: row.take(9)?,
        })
    };
    let mut items = rows.into_iter().map(read).collect::<Result<Vec<_>>>()?;
    items.sort_unstable_by_key(|item| (item.due, item.id));
    Ok(items)
}

/// Deletes items, taken or not, and returns how many there were.
pub fn remove(tx: &mut Tx<'_>, ids: &[i64]) -> Result<u64> {
    if ids.is_empty() {
        return Ok(0);
    }
    tx.execute("DELETE FROM outbox_items WHERE id = ANY($1)", params![ids])
}

/// Has items wait, taken or not, each given as its id, when it is due and its lane.
pub fn reschedule(tx: &mut Tx<'_>, topic: &str, items: &[(i64, i64, &str)]) -> Result<u64> {
    if items.iter().any(|&(_, due, _)| due <= tx.now()) {
        tx.notify(topic);
    }
    tx.execute_many(
        "UPDATE outbox_items SET holder = NULL, turn = turn + 1, due = $2, lane = $3 WHERE id = $1",
        items.iter().map(|&(id, due, lane)| params![id, due, lane]),
    )
}

/// After the clock was set back from `before`, keeps due what was due then. Items that were added
/// since, at `after` or later on the new clock, keep their time.
pub(super) fn keep_due(tx: &mut Tx<'_>, topic: &str, before: i64, after: i64) -> Result<u64> {
    tx.execute(
        "UPDATE outbox_items SET due = $3
         WHERE topic = $1 AND holder IS NULL AND due > $4 AND due <= $2
             AND created_at NOT BETWEEN $3 AND $4",
        params![topic, before, after, tx.now()],
    )
}
