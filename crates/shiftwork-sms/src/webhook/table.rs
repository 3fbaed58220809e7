//! Adds events to `sms_event`, sends them again, erases them and deletes them.

use std::time::Duration;

use serde_json::Value;
use shiftwork_outbox::Item;
use shiftwork_outbox::seam::{self, QueueKey};
use shiftwork_store::{Batch, Error, Result, Store, Tx, params};

use super::receiver::Receiver;
use crate::lifecycle::millis;

/// In the outbox. An item's payload is its event's id.
pub(super) const TOPIC: &str = "sms.webhook";

/// An event that could not be delivered in this time expires.
pub(super) const LIFETIME: Duration = Duration::from_hours(3 * 24);
/// How long it can then be listed and sent again.
const KEPT_EXPIRED: Duration = Duration::from_hours(30 * 24);
const PURGE_BATCH: usize = 250;

const INSERT: Batch = Batch::insert(
    "sms_event (webhook_id, type, receiver, account, message, number, url, body, is_kept,
         created_at, expires_at)",
);

/// The columns of `sms_event` that say what happened, and whom to tell.
pub(super) struct NewEvent {
    pub(super) kind: String,
    pub(super) receiver: Receiver,
    pub(super) account: Option<String>,
    pub(super) message: Option<i64>,
    pub(super) number: String,
    pub(super) url: Option<String>,
    pub(super) body: Option<String>,
    pub(super) is_kept: bool,
}

/// Stores the events and queues them, without waiting for the database.
pub(super) fn insert(tx: &mut Tx, events: &[NewEvent]) -> Result<()> {
    let now = tx.now();
    let ids: Vec<_> = events.iter().map(|_| new_id(now)).collect();
    let rows = events.iter().zip(&ids).map(|(event, id)| {
        params![
            id,
            &event.kind,
            &event.receiver.0,
            event.account.as_ref(),
            event.message,
            &event.number,
            event.url.as_ref(),
            event.body.as_ref(),
            event.is_kept,
            now,
            now + millis(LIFETIME),
        ]
    });
    tx.send_batch(INSERT, rows)?;
    enqueue(tx, ids)
}

/// An id is mostly random, as one from the database would be given out again after a restore. It
/// begins with the time, so that its index grows at one end.
pub(super) fn new_id(now: i64) -> String {
    format!("evt_{now:012x}{:020x}", fastrand::u128(..1 << 80))
}

/// A receiver's own queue, or the common one that new items enter.
pub(super) fn queue(receiver: Option<&Receiver>) -> QueueKey {
    let name = receiver.map_or("", |it| &it.0);
    QueueKey {
        name: name.into(),
        route: name.into(),
        ..QueueKey::default()
    }
}

/// Has events go out now, with their whole lifetime before them, whatever became of them so far.
/// Returns how many there were.
pub(crate) fn resend(tx: &mut Tx, ids: &[String]) -> Result<u64> {
    let select = "SELECT item FROM sms_event WHERE webhook_id = ANY($1) AND item IS NOT NULL";
    let postponed: Vec<i64> = tx.query_map(select, params![ids], |row| row.get(0))?;
    seam::lock(tx, &postponed)?;
    seam::remove(tx, &postponed)?;
    // One that waits and has never failed has an item that is due already.
    let select = "SELECT webhook_id, state <> 'waiting' OR item IS NOT NULL FROM sms_event
                  WHERE webhook_id = ANY($1) ORDER BY id FOR UPDATE";
    let found = tx.query_map(select, params![ids], |row| {
        Ok(row.get::<bool>(1)?.then_some(row.get::<String>(0)?))
    })?;
    enqueue(tx, found.into_iter().flatten())?;
    let update =
        "UPDATE sms_event SET state = 'waiting', attempts = 0, item = NULL, expires_at = $2
                  WHERE webhook_id = ANY($1)";
    tx.execute(update, params![ids, tx.now() + millis(LIFETIME)])
}

/// Erases the person whom these events are about. Those that wait for a webhook lose what their
/// message loses, so that the application still hears of it. Those that have ended are deleted, and
/// so are callbacks, whose URL may hold anything.
pub(crate) fn forget(tx: &mut Tx, rows: &[i64], holds_number: impl Fn(&str) -> bool) -> Result<()> {
    let select = "SELECT id, message IS NULL,
                      CASE WHEN state = 'waiting' AND url IS NULL THEN body END
                  FROM sms_event WHERE id = ANY($1) ORDER BY id FOR UPDATE";
    let (mut erased, mut deleted) = (Vec::new(), Vec::new());
    for row in tx.query(select, params![rows])? {
        let Some(body) = row.get::<Option<String>>(2)? else {
            deleted.push(row.get(0)?);
            continue;
        };
        let mut body: Value =
            serde_json::from_str(&body).map_err(|_| Error::bug("an event is not JSON"))?;
        let number = if row.get(1)? { "from" } else { "to" };
        for (field, value) in body["data"].as_object_mut().into_iter().flatten() {
            *value = match (field.as_str(), value.as_str()) {
                (field, _) if field == number || field == "text" => "".into(),
                ("error", Some(_)) => "erased".into(),
                ("callback_url", _) => Value::Null,
                ("key" | "reference", Some(label)) if holds_number(label) => Value::Null,
                _ => continue,
            };
        }
        erased.push((row.get::<i64>(0)?, body.to_string()));
    }
    let (table, key, set) = ("sms_event", &["id"][..], "number = '', body = $2");
    let rows = erased.iter().map(|(id, body)| params![*id, body]);
    tx.send_batch(Batch::Update { table, key, set }, rows)?;
    delete(tx, &deleted)
}

/// Gives up on some events that have waited too long, and deletes some that ended long ago. Tells
/// whether there may be more.
pub(crate) fn purge(store: &Store, retention: Duration) -> Result<bool> {
    const OLD: &str = "SELECT id, state = 'waiting', is_kept FROM sms_event
                       WHERE expires_at <= $1 ORDER BY expires_at LIMIT $2";
    // An idle service should not write.
    if (store.read(|tx| tx.query_opt(OLD, params![tx.now(), 1]))?).is_none() {
        return Ok(false);
    }
    let purged = store.write(move |tx| {
        let old = format!("{OLD} FOR UPDATE SKIP LOCKED");
        let rows = tx.query(&old, params![tx.now(), PURGE_BATCH])?;
        let (mut expired, mut deleted, mut given_up) = (Vec::<i64>::new(), Vec::new(), 0);
        for row in &rows {
            let is_waiting: bool = row.get(1)?;
            given_up += usize::from(is_waiting);
            match is_waiting && row.get(2)? {
                true => expired.push(row.get(0)?),
                false => deleted.push(row.get(0)?),
            }
        }
        let kept_until = tx.now() + millis(KEPT_EXPIRED.min(retention));
        let update = "UPDATE sms_event SET state = 'expired', expires_at = $2 WHERE id = ANY($1)";
        tx.send(update, params![&expired, kept_until])?;
        delete(tx, &deleted)?;
        Ok((given_up, rows.len() == PURGE_BATCH))
    });
    let (given_up, has_more) = purged.wait()?;
    if given_up > 0 {
        tracing::warn!("gave up on {given_up} events that the webhook's receiver never took");
    }
    Ok(has_more)
}

/// Their items are removed when they are next claimed.
pub(super) fn delete(tx: &mut Tx, rows: &[i64]) -> Result<()> {
    let delete = "DELETE FROM sms_event WHERE id = ANY($1)";
    (tx.send_if(!rows.is_empty(), |tx| tx.send(delete, params![rows]))).map(drop)
}

fn enqueue(tx: &mut Tx, ids: impl IntoIterator<Item = String>) -> Result<()> {
    let items = ids.into_iter().map(|id| Item::new(TOPIC, id));
    seam::enqueue_items(tx, &Vec::from_iter(items))
}
