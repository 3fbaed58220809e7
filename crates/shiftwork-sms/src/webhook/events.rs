//! Puts events in the outbox.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;
use shiftwork_outbox::{Item, seam};
use shiftwork_store::{Error, Result, Tx};

use crate::settings::Settings;
use crate::storage::read::{Inbound, Message};

pub(crate) const TOPIC: &str = "sms.webhook";

/// An event that could not be delivered in this time is dropped.
pub(super) const LIFETIME: Duration = Duration::from_secs(3 * 24 * 3600);

/// Records the events that the settings ask for.
#[derive(Clone)]
pub(crate) struct Webhooks {
    wanted: Arc<[String]>,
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
        }
    }

    /// Call it with messages whose status `tx` has changed.
    pub(crate) fn messages_changed(
        &self,
        tx: &mut Tx,
        messages: impl Iterator<Item = Message>,
    ) -> Result<()> {
        self.enqueue(tx, messages, |it| {
            (format!("message.{}", it.status), it.updated_at)
        })
    }

    /// Call it with inbound messages that `tx` has stored.
    pub(crate) fn inbound_received(
        &self,
        tx: &mut Tx,
        messages: impl Iterator<Item = Inbound>,
    ) -> Result<()> {
        self.enqueue(tx, messages, |it| {
            ("inbound.received".into(), it.received_at)
        })
    }

    fn enqueue<T: Serialize>(
        &self,
        tx: &mut Tx,
        subjects: impl Iterator<Item = T>,
        describe: impl Fn(&T) -> (String, Timestamp),
    ) -> Result<()> {
        if self.wanted.is_empty() {
            return Ok(());
        }
        let mut items = Vec::new();
        for subject in subjects {
            let (kind, timestamp) = describe(&subject);
            items.extend(self.item(&kind, timestamp, &subject)?);
        }
        seam::enqueue_items(tx, &items)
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
