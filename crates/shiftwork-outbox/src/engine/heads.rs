//! Finds the queues that are due, without reading those that are not.
//!
//! A *head* is a row that says when a queue is worth looking at. Whoever makes an item wait adds a
//! head in the same commit, so a head may be early but is never late. Whoever serves a queue deletes
//! heads that it can see, then reads when the first item is due, and adds one head for that. An
//! item that this read misses comes with a head that the delete missed too, so no lock is needed.
//!
//! The heads of a group that is held are *parked* when they are met, and cost nothing from then on.

use std::collections::BTreeMap;

use shiftwork_store::{Batch, Dialect, Reply, Result, Row, Tx, params};

use super::items::{NEVER, Place, QueueKey};
use crate::priority::Priority;

/// The name of a route, and a priority on it.
pub type Route = (String, Priority);

/// One index probe for each route, and one for each priority on it.
const FIRST_OF_EACH_ROUTE: &str = "
WITH RECURSIVE routes (name) AS (
    SELECT (SELECT route FROM outbox_heads WHERE topic = $1 AND NOT parked ORDER BY route LIMIT 1)
    UNION ALL
    SELECT (SELECT route FROM outbox_heads WHERE topic = $1 AND NOT parked AND route > name
            ORDER BY route LIMIT 1)
    FROM routes WHERE name IS NOT NULL
), ranks (rank) AS (VALUES (0), (1), (2))
SELECT name, rank, (
    SELECT due FROM outbox_heads WHERE topic = $1 AND NOT parked AND route = name AND priority = rank
    ORDER BY due LIMIT 1
) FROM routes, ranks WHERE name IS NOT NULL";

const DELETE_ON_SQLITE: Batch = Batch::Delete {
    table: "outbox_heads",
    key: &["topic", "group_name", "queue", "priority"],
};

/// A head that is locked is being replaced by another node. A queue that was long left alone has a
/// head for each commit that added to it, so those go a bounded number at a time.
const DELETE_ON_POSTGRES: &str = "
DELETE FROM outbox_heads WHERE ctid = ANY (ARRAY(
    SELECT head.ctid FROM unnest($2, $3, $4) served (group_name, queue, priority), LATERAL (
        SELECT ctid FROM outbox_heads
        WHERE (topic, group_name, queue, priority)
            = ($1, served.group_name, served.queue, served.priority)
        LIMIT 1000 FOR UPDATE SKIP LOCKED
    ) head
))";

/// A head as it was read.
pub(super) struct Head {
    pub(super) queue: QueueKey,
    pub(super) due: i64,
    pub(super) is_held: bool,
}

impl Head {
    /// The columns that [`read`](Self::read) takes, before the one that says whether it is held.
    pub(super) const COLUMNS: &str = "priority, queue, route, group_name, due";

    pub(super) fn read(row: &mut Row) -> Result<Self> {
        let queue = QueueKey {
            priority: Priority::from_column(row, 0)?,
            name: row.take(1)?,
            route: row.take(2)?,
            group: row.take(3)?,
        };
        Ok(Self {
            queue,
            due: row.get(4)?,
            is_held: row.get(5)?,
        })
    }
}

/// Has the engine find the items that wait in `places`.
pub fn add_heads<'a>(
    tx: &mut Tx<'_>,
    topic: &str,
    places: impl IntoIterator<Item = &'a Place>,
) -> Result<()> {
    let mut first = BTreeMap::<&QueueKey, i64>::new();
    for (queue, due) in places.into_iter().filter(|(_, due)| *due != NEVER) {
        let first = first.entry(queue).or_insert(*due);
        *first = (*due).min(*first);
        tx.notify(topic);
    }
    insert(tx, topic, first.into_iter().map(|it| (it.0, it.1, false)))
}

/// Has the engine find a group's queues again. Call it in the transaction that ends a hold.
pub fn release_group(tx: &mut Tx<'_>, topic: &str, group: &str) -> Result<()> {
    // Whoever is parking the group, for a hold that it still saw, must commit first.
    tx.lock([group_lock(topic, group)])?;
    tx.notify(topic);
    let sql = "UPDATE outbox_heads SET parked = FALSE
               WHERE topic = $1 AND group_name = $2 AND parked";
    tx.send(sql, params![topic, group]).map(drop)
}

/// The routes on which items wait, due or not. This reads every head.
pub fn routes_in_use(tx: &mut Tx<'_>, topic: &str) -> Result<Vec<Route>> {
    let sql = "SELECT DISTINCT route, priority FROM outbox_heads head WHERE topic = $1 AND EXISTS (
                   SELECT 1 FROM outbox_items WHERE holder IS NULL
                       AND topic = $1 AND queue = head.queue AND priority = head.priority)";
    tx.query_map(sql, params![topic], route)
}

/// The first item of each queue that is not parked, whether or not it is due.
pub fn first_items(tx: &mut Tx<'_>, topic: &str) -> Result<Vec<i64>> {
    let sql = "SELECT (SELECT id FROM outbox_items
                       WHERE holder IS NULL AND topic = $1 AND queue = head.queue
                           AND priority = head.priority ORDER BY due LIMIT 1)
               FROM (SELECT DISTINCT queue, priority FROM outbox_heads
                     WHERE topic = $1 AND NOT parked) head";
    let ids: Vec<Option<i64>> = tx.query_map(sql, params![topic], |row| row.get(0))?;
    Ok(ids.into_iter().flatten().collect())
}

/// When each route that has heads is first due.
pub(super) fn first_of_each_route(tx: &mut Tx<'_>, topic: &str) -> Result<Vec<(Route, i64)>> {
    let firsts = tx.query_map(FIRST_OF_EACH_ROUTE, params![topic], |row| {
        Ok(Some(route(row)?).zip(row.get(2)?))
    })?;
    Ok(firsts.into_iter().flatten().collect())
}

/// Deletes the heads of some queues. The reply is for [`reinsert`].
pub(super) fn delete(tx: &mut Tx<'_>, topic: &str, heads: &[Head], held: &str) -> Result<Reply> {
    let held_groups = heads.iter().filter(|head| head.is_held);
    tx.lock(held_groups.map(|head| group_lock(topic, &head.queue.group)))?;

    let queues = || heads.iter().map(|head| &head.queue);
    let rows = || queues().map(|it| params![topic, &it.group, &it.name, it.priority.index()]);
    if tx.dialect() == Dialect::Sqlite {
        tx.send_batch(DELETE_ON_SQLITE, rows())?;
    } else if !heads.is_empty() {
        let (groups, names): (Vec<_>, Vec<_>) = queues().map(|it| (&*it.group, &*it.name)).unzip();
        let priorities: Vec<_> = queues().map(|it| it.priority.index() as i64).collect();
        tx.send(
            DELETE_ON_POSTGRES,
            params![topic, &groups, &names, &priorities],
        )?;
    }
    let first = format!(
        "SELECT (SELECT due FROM outbox_items
                 WHERE holder IS NULL AND topic = $1 AND queue = $3 AND priority = $4
                 ORDER BY due LIMIT 1), {held}
         FROM (SELECT $2 AS group_name) head"
    );
    tx.send_batch(Batch::Select(&first), rows())
}

/// Adds one head for each of the queues whose heads were deleted, unless it is empty. One that is
/// still due goes behind the others, so that all get their turn. Returns whether any is not parked.
pub(super) fn reinsert(
    tx: &mut Tx<'_>,
    topic: &str,
    heads: &[Head],
    firsts: Reply,
) -> Result<bool> {
    let (now, mut new) = (tx.now(), Vec::new());
    for (head, row) in heads.iter().zip(tx.receive(firsts)?) {
        // Only a group that was seen to be held has been locked.
        let is_parked = head.is_held && row.get(1)?;
        let due = row.get::<Option<i64>>(0)?.filter(|&due| due != NEVER);
        new.extend(due.map(|due| (&head.queue, due.max(now), is_parked)));
    }
    let has_more = new.iter().any(|&(.., is_parked)| !is_parked);
    insert(tx, topic, new.into_iter()).map(|()| has_more)
}

fn insert<'a>(
    tx: &mut Tx<'_>,
    topic: &str,
    heads: impl Iterator<Item = (&'a QueueKey, i64, bool)>,
) -> Result<()> {
    let insert = Batch::Insert {
        into: "outbox_heads (topic, group_name, queue, priority, copy, route, due, parked)",
        on_conflict: "ON CONFLICT (topic, group_name, queue, priority, copy)
                      DO UPDATE SET due = excluded.due WHERE excluded.due < outbox_heads.due",
    };
    let copy = match tx.dialect() {
        Dialect::Sqlite => 0,
        Dialect::Postgres => fastrand::i64(1..),
    };
    let rows = heads.map(|(queue, due, is_parked)| {
        let (name, priority) = (&queue.name, queue.priority.index());
        params![
            topic,
            &queue.group,
            name,
            priority,
            copy,
            &queue.route,
            due,
            is_parked
        ]
    });
    tx.send_batch(insert, rows).map(drop)
}

fn route(row: &Row) -> Result<Route> {
    Ok((row.get(0)?, Priority::from_column(row, 1)?))
}

fn group_lock(topic: &str, group: &str) -> String {
    format!("group {topic} {group}")
}
