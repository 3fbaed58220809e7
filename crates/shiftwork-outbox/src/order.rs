//! Lets the items of one order key go one at a time.
//!
//! Such an item is stored in the queue [`BLOCKED`], which has no head, so no claim reads it. Whoever
//! adds or ends one then calls [`OrderKeys::advance`], which moves the oldest blocked item to the
//! ordinary queue unless another of its key is there or being sent. Both hold the key's lock until
//! they commit, so of an addition and an ending the later sees the earlier, and no item is left
//! blocked behind nothing.

use std::collections::BTreeSet;

use shiftwork_store::{Batch, Result, Tx, params};

use crate::priority::Priority;
use crate::state::{READY, place};
use crate::{engine, locks};

/// The queue of items that wait for an earlier one with their order key. SQL spells it out, for
/// the sake of the partial indexes.
pub(crate) const BLOCKED: &str = "blocked";

const NEXT: Batch = Batch::Select(
    "SELECT id, topic, priority, due FROM outbox_items
     WHERE topic = $1 AND order_key = $2 AND order_key IS NOT NULL AND queue = 'blocked'
         AND NOT EXISTS (
             SELECT 1 FROM outbox_items
             WHERE topic = $1 AND order_key = $2 AND order_key IS NOT NULL AND queue <> 'blocked')
     ORDER BY id + 0 LIMIT 1",
);

/// Order keys that this transaction has locked, each with its topic. With none, nothing here
/// sends a statement.
#[must_use = "advance them once their items have changed"]
pub(crate) struct OrderKeys<'a>(BTreeSet<(&'a str, &'a str)>);

impl<'a> OrderKeys<'a> {
    /// Locks the order keys of items, given the topic and the order key of each.
    pub(crate) fn lock(
        tx: &mut Tx<'_>,
        items: impl IntoIterator<Item = (&'a str, Option<&'a str>)>,
    ) -> Result<Self> {
        let keys = (items.into_iter()).filter_map(|(topic, key)| Some((topic, key?)));
        let keys: BTreeSet<_> = keys.collect();
        tx.lock(keys.iter().map(|(topic, key)| locks::order_key(topic, key)))?;
        Ok(Self(keys))
    }

    /// Unblocks the next item of each key that has no other under way.
    pub(crate) fn advance(self, tx: &mut Tx<'_>) -> Result<()> {
        let next = tx.send_batch(NEXT, self.0.iter().map(|it| params![it.0, it.1]))?;
        let next: Vec<(i64, String, _)> = tx.receive_map(next, |row| {
            let place = place(READY, Priority::from_column(row, 2)?, row.get(3)?);
            Ok((row.get(0)?, row.take(1)?, place))
        })?;
        for run in next.chunk_by(|one, other| one.1 == other.1) {
            let ids: Vec<_> = run.iter().map(|it| it.0).collect();
            let unblock = "UPDATE outbox_items SET queue = $2 WHERE id = ANY($1)";
            tx.send(unblock, params![&ids, READY])?;
            engine::add_heads(tx, &run[0].1, run.iter().map(|it| &it.2))?;
        }
        Ok(())
    }
}
