//! The table of items that have not ended.

use std::collections::HashMap;

use shiftwork_store::{Batch, Reply, Result, Row, Tx, params};

use super::heads::add_heads;
use crate::priority::Priority;

/// A time that never comes.
pub const NEVER: i64 = i64::MAX;

/// The columns that [`Claimed::read`] takes, but for the last, which is the key.
pub(super) const CLAIMED: &str =
    "id, queue, priority, due, fence, attempts, unanswered, expires_at, payload, order_key";

/// Names the node that has claimed an item.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Holder(pub(super) i64);

/// A queue of one topic. Its items go in the order in which they fall due.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct QueueKey {
    /// Its items' priority.
    pub priority: Priority,
    /// Any text, which must also determine the route and the group.
    pub name: String,
    /// Says who may serve it. A client finds its queues by route, so there should be few routes.
    pub route: String,
    /// The queues of a group are held and released together.
    pub group: String,
}

/// Where an item waits, and until when on the database's clock.
pub type Place = (QueueKey, i64);

/// An item that a node has claimed.
#[derive(Clone)]
pub struct Claimed {
    /// Its id.
    pub id: i64,
    /// Its priority.
    pub priority: Priority,
    /// It rises whenever the item changes hands, so the claim holds for as long as it is the same.
    pub fence: i64,
    /// What the engine's [`key`](super::EngineSettings::key) gave for it.
    pub key: Option<String>,
    pub(crate) queue: String,
    pub(crate) due: i64,
    pub(crate) attempts: u32,
    pub(crate) unanswered: bool,
    pub(crate) expires_at: Option<i64>,
    pub(crate) payload: Option<Vec<u8>>,
    pub(crate) order_key: Option<String>,
}

impl Claimed {
    pub(super) fn read(row: &mut Row) -> Result<Self> {
        Ok(Self {
            id: row.get(0)?,
            queue: row.take(1)?,
            priority: Priority::from_column(row, 2)?,
            due: row.get(3)?,
            fence: row.get(4)?,
            attempts: row.get(5)?,
            unanswered: row.get(6)?,
            expires_at: row.get(7)?,
            payload: row.take(8)?,
            order_key: row.take(9)?,
            key: row.take(10)?,
        })
    }
}

/// What an item of the handler API carries.
#[derive(Default)]
pub(crate) struct Contents<'a> {
    pub(crate) expires_at: Option<i64>,
    pub(crate) key: Option<&'a str>,
    pub(crate) order_key: Option<&'a str>,
    pub(crate) payload: Option<&'a [u8]>,
}

/// Adds items, and returns their ids in order. Ids rise, and none is used twice.
///
/// Nobody finds them until [`add_heads`] is given their places, in this transaction or a later one.
pub fn add_items(tx: &mut Tx<'_>, topic: &str, places: &[Place]) -> Result<Vec<i64>> {
    let items = places.iter().map(|it| (topic, it, Contents::default()));
    let ids = insert(tx, items)?;
    tx.receive_map(ids, |row| row.get(0))
}

/// The reply has their ids.
pub(crate) fn insert<'a>(
    tx: &mut Tx<'_>,
    items: impl Iterator<Item = (&'a str, &'a Place, Contents<'a>)>,
) -> Result<Reply> {
    let now = tx.now();
    let rows = items.map(|(topic, (queue, due), contents)| {
        let (name, priority) = (&queue.name, queue.priority.index());
        let (expires_at, key, payload) = (contents.expires_at, contents.key, contents.payload);
        params![
            topic,
            name,
            priority,
            *due,
            now,
            expires_at,
            key,
            contents.order_key,
            payload
        ]
    });
    let into = "outbox_items
                (topic, queue, priority, due, created_at, expires_at, key, order_key, payload)";
    tx.send_batch(Batch::InsertReturningId { into }, rows)
}

/// Locks those of the items that exist. The reply has the id and the fence of each.
pub fn lock(tx: &mut Tx<'_>, ids: &[i64]) -> Result<Reply> {
    let sql = "SELECT id, fence FROM outbox_items WHERE id = ANY($1) ORDER BY id FOR UPDATE";
    tx.send_if(!ids.is_empty(), |tx| tx.send(sql, params![ids]))
}

/// Like [`lock`], but waits for the fences, and gives them by id.
pub fn lock_and_read_fences(tx: &mut Tx<'_>, ids: &[i64]) -> Result<HashMap<i64, i64>> {
    let fences = lock(tx, ids)?;
    tx.receive_map(fences, |row| Ok((row.get(0)?, row.get(1)?)))
}

/// Deletes items, claimed or not.
pub fn remove(tx: &mut Tx<'_>, ids: &[i64]) -> Result<()> {
    let sql = "DELETE FROM outbox_items WHERE id = ANY($1)";
    tx.send_if(!ids.is_empty(), |tx| tx.send(sql, params![ids]))?;
    Ok(())
}

/// Has items wait, and ends any claim on them. They must be locked.
pub fn reschedule(tx: &mut Tx<'_>, topic: &str, items: &[(i64, Place)]) -> Result<()> {
    let update = Batch::Update {
        table: "outbox_items",
        key: &["id"],
        set: "holder = NULL, fence = fence + 1, queue = $2, due = $3",
    };
    let rows = items.iter();
    tx.send_batch(update, rows.map(|(id, it)| params![*id, &it.0.name, it.1]))?;
    add_heads(tx, topic, items.iter().map(|(_, place)| place))
}

/// Puts back, under their old ids, items that were removed.
pub fn restore(tx: &mut Tx<'_>, topic: &str, items: &[(i64, Place)]) -> Result<()> {
    // The new fence is the time, above any count of claims, so an old holder's outcome is ignored.
    let now = tx.now();
    let rows = items.iter().map(|(id, (queue, due))| {
        params![
            *id,
            topic,
            &queue.name,
            queue.priority.index(),
            *due,
            now,
            now
        ]
    });
    let into = "outbox_items (id, topic, queue, priority, due, created_at, fence)";
    tx.send_batch(Batch::insert(into), rows)?;
    add_heads(tx, topic, items.iter().map(|(_, place)| place))
}

/// The reply has the holders of a topic's claimed items.
pub(super) fn holders(tx: &mut Tx<'_>, topic: &str) -> Result<Reply> {
    let sql = "SELECT DISTINCT holder FROM outbox_items WHERE topic = $1 AND holder IS NOT NULL";
    tx.send(sql, params![topic])
}

/// Up to `limit` of the items that `holders` have claimed. They are not locked.
pub(super) fn claimed_by(
    tx: &mut Tx<'_>,
    topic: &str,
    holders: &[i64],
    limit: usize,
) -> Result<Vec<Claimed>> {
    let sql = format!(
        "SELECT {CLAIMED}, key FROM outbox_items
         WHERE topic = $1 AND holder IS NOT NULL AND holder = ANY($2) LIMIT $3"
    );
    let held = tx.send(&sql, params![topic, holders, limit])?;
    tx.receive_map(held, Claimed::read)
}

/// After the clock was set back from `before`, keeps due what was due then. Items that were added
/// since, at `after` or later on the new clock, keep their time.
pub(super) fn keep_due(tx: &mut Tx<'_>, topic: &str, before: i64, after: i64) -> Result<()> {
    let params = params![topic, before, after, tx.now()];
    let items = "UPDATE outbox_items SET due = $3
                 WHERE topic = $1 AND holder IS NULL AND due > $4 AND due <= $2
                     AND created_at NOT BETWEEN $3 AND $4";
    let heads = "UPDATE outbox_heads SET due = $3 WHERE topic = $1 AND due > $4 AND due <= $2";
    tx.notify(topic);
    tx.send(items, params)?;
    tx.send(heads, params).map(drop)
}
