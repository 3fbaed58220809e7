//! Stores new items.

use shiftwork_store::{Error, Reply, Result, Tx};

use crate::engine::{self, Contents, Place};
use crate::item::{Enqueued, Item};
use crate::order::{BLOCKED, OrderKeys};
use crate::state::{READY, place};
use crate::{keys, locks};

/// The bytes of payload after which a statement is full. PostgreSQL takes none of over 1 GB.
const STATEMENT_FULL: usize = 16 << 20;

/// Enqueues items with no key or order key inside a transaction of the caller's, at no round trip's
/// cost.
pub fn enqueue_items(tx: &mut Tx<'_>, items: &[Item]) -> Result<()> {
    let checked = items.iter().try_for_each(Item::check);
    checked.map_err(|error| Error::bug(error.to_string()))?;
    if items.iter().any(Item::needs_locks) {
        return Err(Error::bug("the seam neither orders nor replaces items"));
    }
    insert(tx, items).map(drop)
}

/// Stores items that have been checked.
pub(crate) fn store(tx: &mut Tx<'_>, items: &[Item]) -> Result<Vec<Enqueued>> {
    // Ids are drawn under the locks, so those of one order key rise in the order of the commits.
    tx.lock(locks_for(items))?;
    let order_keys = items.iter().map(|it| (&*it.topic, it.order_key.as_deref()));
    let order_keys = OrderKeys::lock(tx, order_keys)?;
    let (mut ids, mut size) = (Vec::new(), 0);
    let fills_a_statement = |item: &Item| {
        size = size % STATEMENT_FULL + item.payload.len();
        size >= STATEMENT_FULL
    };
    for some in items.split_inclusive(fills_a_statement) {
        let inserted = insert(tx, some)?;
        ids.extend(tx.receive_map::<i64, Vec<_>>(inserted, |row| row.get(0))?);
    }
    let results = keys::assign(tx, items, &ids)?;
    order_keys.advance(tx).map(|()| results)
}

/// The locks that [`store`] takes, for a transaction that must take others in the same call.
pub(crate) fn locks_for(items: &[Item]) -> impl Iterator<Item = String> {
    items.iter().flat_map(|item| {
        let key = item.key.as_ref().filter(|_| item.replaces);
        let key = key.map(|key| locks::key(&item.topic, key));
        let order_key = (item.order_key.as_ref()).map(|key| locks::order_key(&item.topic, key));
        key.into_iter().chain(order_key)
    })
}

/// The reply has their ids.
fn insert(tx: &mut Tx<'_>, items: &[Item]) -> Result<Reply> {
    let now = tx.now();
    let expiry = |item: &Item| item.expiry.map(|when| when.resolve(now));
    let place_of = |item: &Item| {
        let due = item.due.map_or(now, |when| when.resolve(now).max(now));
        let queue = item.order_key.as_ref().map_or(READY, |_| BLOCKED);
        place(queue, item.priority, wake_at(due, expiry(item)))
    };
    let placed: Vec<(_, Place)> = items.iter().map(|item| (item, place_of(item))).collect();
    for run in placed.chunk_by(|one, next| one.0.topic == next.0.topic) {
        let ready = run.iter().filter(|(item, _)| item.order_key.is_none());
        engine::add_heads(tx, &run[0].0.topic, ready.map(|(_, place)| place))?;
    }
    let rows = placed.iter().map(|(item, place)| {
        let contents = Contents {
            expires_at: expiry(item),
            key: item.key.as_deref(),
            order_key: item.order_key.as_deref(),
            payload: Some(&item.payload),
        };
        (&*item.topic, place, contents)
    });
    engine::insert(tx, rows)
}

/// An item is ended as expired when it is claimed, so it must never be due later than that.
pub(crate) fn wake_at(due: i64, expires_at: Option<i64>) -> i64 {
    expires_at.map_or(due, |expiry| due.min(expiry))
}
