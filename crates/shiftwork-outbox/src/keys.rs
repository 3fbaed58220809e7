//! Keeps the table of keys, which says for each the item that has it now.

use shiftwork_store::{Batch, Result, Tx, params};

use crate::item::{Enqueued, Id, Item};
use crate::order::OrderKeys;
use crate::state::State;
use crate::{engine, history};

const COLUMNS: &str = "outbox_keys (topic, key, item, created_at)";
const ADD: Batch = Batch::Insert {
    into: COLUMNS,
    on_conflict: "ON CONFLICT (topic, key) DO NOTHING",
};
const MOVE: Batch = Batch::Insert {
    into: COLUMNS,
    on_conflict: "ON CONFLICT (topic, key)
                  DO UPDATE SET item = excluded.item, created_at = excluded.created_at",
};
const OWNER: &str = "SELECT (SELECT item FROM outbox_keys WHERE topic = $1 AND key = $2)";

/// The item that has a key.
pub(crate) fn owner(tx: &mut Tx<'_>, topic: &str, key: &str) -> Result<Option<i64>> {
    tx.query_one(OWNER, params![topic, key])?.get(0)
}

/// Gives their keys to items that have just been inserted as `ids`. An item whose key is known is
/// deleted again, unless it replaces the one that had it.
pub(crate) fn assign(tx: &mut Tx<'_>, items: &[Item], ids: &[i64]) -> Result<Vec<Enqueued>> {
    // The insertion alone can tell who was first when two transactions bring one key. Both insert
    // their keys in order, so that they cannot wait for each other.
    let keyed = items.iter().zip(0..);
    let keyed = keyed.filter_map(|(item, at)| Some(((&item.topic, item.key.as_ref()?), at)));
    let mut keyed: Vec<(_, usize)> = keyed.collect();
    keyed.sort_unstable();
    let runs: Vec<_> = keyed.chunk_by(|one, other| one.0 == other.0).collect();
    let (firsts, now) = (|| runs.iter().map(|run| run[0]), tx.now());
    let rows = firsts().map(|((topic, key), at)| params![topic, key, ids[at], now]);
    tx.send_batch(ADD, rows)?;
    let rows = firsts().map(|((topic, key), _)| params![topic, key]);
    let owners = tx.send_batch(Batch::Select(OWNER), rows)?;

    let mut results: Vec<_> = ids.iter().map(|&id| Enqueued::New(Id(id))).collect();
    let (mut repeats, mut replaced, mut moves) = (Vec::new(), Vec::new(), Vec::new());
    for (run, stored) in runs.iter().zip(tx.receive(owners)?) {
        // There is none if it has just been purged.
        let stored: Option<i64> = stored.get(0)?;
        let mut owner = stored.unwrap_or(ids[run[0].1]);
        for &(_, at) in *run {
            let id = ids[at];
            if id != owner && items[at].replaces {
                let old = std::mem::replace(&mut owner, id);
                replaced.push(old);
                let (id, old) = (Id(id), Id(old));
                results[at] = Enqueued::Replaced { id, old };
            } else if id != owner {
                repeats.push(id);
                results[at] = Enqueued::Known(Id(owner));
            }
        }
        if stored != Some(owner) {
            let (topic, key) = run[0].0;
            moves.push(params![topic, key, owner, now]);
        }
    }
    tx.send_batch(MOVE, moves)?;
    engine::remove(tx, &repeats)?;
    withdraw(tx, &replaced).map(|()| results)
}

/// Ends the replaced items that wait. Those that are being sent end with their attempt.
fn withdraw(tx: &mut Tx<'_>, ids: &[i64]) -> Result<()> {
    if ids.is_empty() {
        return Ok(());
    }
    let sql = "SELECT id, holder IS NULL, topic, order_key FROM outbox_items
               WHERE id = ANY($1) ORDER BY id FOR UPDATE";
    let live: Vec<(i64, bool, String, Option<String>)> =
        tx.query_map(sql, params![ids], |row| {
            Ok((row.get(0)?, row.get(1)?, row.get(2)?, row.get(3)?))
        })?;
    // These are held already, unless an item's replacement has another order key. If that
    // deadlocks, the store runs one of the transactions again.
    let order_keys = OrderKeys::lock(tx, live.iter().map(|it| (&*it.2, it.3.as_deref())))?;
    let ids_where = |is_waiting| -> Vec<_> {
        let found = live.iter().filter(|it| it.1 == is_waiting);
        found.map(|it| it.0).collect()
    };
    let (waiting, sending) = (ids_where(true), ids_where(false));
    let mark = "UPDATE outbox_items SET is_replaced = TRUE WHERE id = ANY($1)";
    tx.send_if(!sending.is_empty(), |tx| tx.send(mark, params![&sending]))?;
    history::give_up(tx, &waiting, State::Cancelled)?;
    order_keys.advance(tx)
}
