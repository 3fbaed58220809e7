//! Puts events in the outbox.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;
use shiftwork_outbox::{Item, seam};
use shiftwork_store::{Error, Result, Tx};

use crate::message::MessageId;
use crate::recipient::Numbering;
use crate::records::{Inbound, Message};
use crate::settings::Settings;

pub(crate) const TOPIC: &str = "sms.webhook";

/// An event that could not be delivered in this time is dropped.
pub(super) const LIFETIME: Duration = Duration::from_secs(3 * 24 * 3600);

/// Records the events that the settings ask for.
#[derive(Clone)]
pub(crate) struct Webhooks {
    wanted: Arc<[String]>,
    numbering: Numbering,
}

#[derive(Serialize)]
struct Event<'a, T> {
    r#type: &'a str,
    timestamp: Timestamp,
    data: &'a T,
}

impl Webhooks {
    pub(crate) fn new(settings: &Settings) -> Self {
        let events = settings.webhook.iter().flat_map(|webhook| &webhook.events);
        Self {
            wanted: events.cloned().collect(),
            numbering: settings.numbering,
        }
    }

    /// Call it after changing the status of these messages in `tx`.
    pub(crate) fn messages_changed(&self, tx: &mut Tx, ids: &[MessageId]) -> Result<()> {
        if self.wanted.is_empty() || ids.is_empty() {
            return Ok(());
        }
        let mut items = Vec::new();
        for message in Message::read(tx, self.numbering, ids)? {
            let kind = format!("message.{}", message.status);
            items.extend(self.item(&kind, message.updated_at, &message)?);
        }
        enqueue(tx, &items)
    }

    /// Call it after storing this inbound message in `tx`.
    pub(crate) fn inbound_received(&self, tx: &mut Tx, id: i64) -> Result<()> {
        let Some(inbound) = Inbound::read(tx, self.numbering, id)? else {
            return Ok(());
        };
        let item = self.item("inbound.received", inbound.received_at, &inbound)?;
        enqueue(tx, item.as_slice())
    }

    /// The payload is the event's id, a full stop and the request's body. The id is random, as
    /// one from the database would be given out again after a restore.
    fn item(
        &self,
        kind: &str,
        timestamp: Timestamp,
        data: &impl Serialize,
    ) -> Result<Option<Item>> {
        if !self.wanted.iter().any(|wanted| wanted == kind) {
            return Ok(None);
        }
        let event = Event {
            r#type: kind,
            timestamp,
            data,
        };
        let body = serde_json::to_string(&event).map_err(|_| Error::bug("an event is not JSON"))?;
        let payload = format!("evt_{:032x}.{body}", fastrand::u128(..));
        Ok(Some(Item::new(TOPIC, payload).expires_in(LIFETIME)))
    }
}

fn enqueue(tx: &mut Tx, items: &[Item]) -> Result<()> {
    if !items.is_empty() {
        seam::enqueue_items(tx, items)?;
    }
    Ok(())
}
