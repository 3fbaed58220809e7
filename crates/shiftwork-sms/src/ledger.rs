//! Changes stored messages. A transaction loads them, moves their [`Progress`], and saves: saving
//! keeps their rows, their writes, their places in the outbox, the counts and the webhooks in step.
//!
//! Every change is made under one lock, so nodes that share a PostgreSQL database take turns, a
//! batch each. That is what SQLite's single writer gives, so the rules need be right only once:
//! a report never misses an answer that another node is recording, and no two nodes deadlock.

mod counts;
mod edits;
pub(crate) mod history;
pub(crate) mod imports;
pub(crate) mod inbound;
pub(crate) mod intake;
pub(crate) mod pauses;
pub(crate) mod reports;
mod rows;
pub(crate) mod walk;

use std::collections::BTreeMap;

use shiftwork_outbox::seam::{self, NewItem};
use shiftwork_store::{Result, Tx, params};

use crate::message::{MessageId, Status};
use crate::progress::{Moment, Progress};
use crate::routing::{self, QueueName, Stage};
use crate::schema::COMMITTED;
use crate::settings::{Priority, Settings};
use crate::webhook::Webhooks;

pub(crate) use counts::Counts;
pub(crate) use rows::{Entry, Kept};

/// The service's topic in the outbox, and the name of the lock.
pub(crate) const TOPIC: &str = "_sms";

/// What a transaction needs besides the database.
pub(crate) struct Books {
    pub(crate) settings: Settings,
    pub(crate) webhooks: Webhooks,
}

/// The messages that one transaction is changing.
pub(crate) struct Ledger<'a, 'c> {
    pub(crate) tx: &'a mut Tx<'c>,
    pub(crate) at: Moment<'a>,
    webhooks: &'a Webhooks,
    entries: BTreeMap<i64, Box<Entry>>,
}

impl<'a, 'c> Ledger<'a, 'c> {
    pub(crate) fn open(tx: &'a mut Tx<'c>, books: &'a Books) -> Result<Self> {
        tx.lock(TOPIC)?;
        let at = Moment {
            settings: &books.settings,
            now: tx.now(),
        };
        Ok(Self {
            tx,
            at,
            webhooks: &books.webhooks,
            entries: BTreeMap::new(),
        })
    }

    /// Loads those of the messages that exist and are not loaded yet.
    pub(crate) fn load(&mut self, ids: impl IntoIterator<Item = i64>) -> Result<()> {
        let ids = ids.into_iter();
        let missing: Vec<_> = ids.filter(|id| !self.entries.contains_key(id)).collect();
        if !missing.is_empty() {
            let numbering = self.at.settings.numbering;
            self.entries
                .extend(rows::load(self.tx, &missing, numbering)?);
        }
        Ok(())
    }

    /// Counts as loaded those of the messages that are still as they were kept. Call it first.
    pub(crate) fn recall(&mut self, kept: Vec<Kept>) -> Result<()> {
        if !kept.is_empty() {
            self.entries = rows::recall(self.tx, kept)?;
        }
        Ok(())
    }

    /// Whether there is such a message, outside any open import.
    pub(crate) fn is_committed(&mut self, id: i64) -> Result<bool> {
        let select = format!("SELECT 1 FROM sms_message WHERE id = $1 AND {COMMITTED}");
        Ok(self.tx.query_opt(&select, params![id])?.is_some())
    }

    /// A message that is loaded.
    pub(crate) fn entry(&mut self, id: i64) -> Option<&mut Entry> {
        self.entries.get_mut(&id).map(Box::as_mut)
    }

    /// Loads the messages, and calls `change` on each.
    pub(crate) fn change(
        &mut self,
        ids: &[i64],
        mut change: impl FnMut(&mut Entry, Moment<'a>),
    ) -> Result<()> {
        self.load(ids.iter().copied())?;
        for id in ids {
            if let Some(entry) = self.entries.get_mut(id) {
                change(entry, self.at);
            }
        }
        Ok(())
    }

    /// Writes out what has changed since the messages were loaded or last saved.
    pub(crate) fn save(&mut self) -> Result<()> {
        self.save_and_release().map(drop)
    }

    /// Saves, and hands over the messages that had changed.
    pub(crate) fn save_and_release(&mut self) -> Result<BTreeMap<i64, Box<Entry>>> {
        let released = self.entries.extract_if(.., |_, it| it.has_changed());
        let released = BTreeMap::from_iter(released);
        if released.is_empty() {
            return Ok(released);
        }
        let changed: Vec<_> = released.values().map(Box::as_ref).collect();
        rows::save(self.tx, &changed, self.at)?;
        place(self.tx, &changed, self.at.settings)?;

        let mut counts = Counts::default();
        let mut announced = Vec::new();
        for entry in changed {
            let (before, now) = (entry.saved.status, entry.progress.status);
            if before != now {
                counts.add(entry.campaign.as_deref(), before, -1);
                counts.add(entry.campaign.as_deref(), now, 1);
                if !matches!(now, Status::Queued | Status::Sending | Status::Exhausted) {
                    announced.push(MessageId(entry.id));
                }
            }
        }
        counts.save(self.tx)?;
        if !announced.is_empty() {
            self.webhooks.messages_changed(self.tx, &announced)?;
        }
        Ok(released)
    }
}

/// Has every node look at the queues once this transaction is committed.
pub(crate) fn wake_lanes(tx: &mut Tx) {
    tx.notify(TOPIC);
}

/// The outbox has a type of its own for the same three priorities.
pub(crate) fn rank(priority: Priority) -> shiftwork_outbox::Priority {
    match priority {
        Priority::Urgent => shiftwork_outbox::Priority::Urgent,
        Priority::Normal => shiftwork_outbox::Priority::Normal,
        Priority::Bulk => shiftwork_outbox::Priority::Bulk,
    }
}

/// Puts each message's item where its progress says that it belongs.
fn place(tx: &mut Tx, changed: &[&Entry], settings: &Settings) -> Result<()> {
    let mut ended = Vec::new();
    let mut moved = Vec::new();
    for entry in changed {
        let (was_live, progress) = (entry.saved.is_live(), &entry.progress);
        if !progress.is_live() {
            ended.extend(was_live.then_some(entry.id));
        } else if progress.status != Status::Sending {
            let (queue, due) = waiting_place(entry, settings);
            if was_live {
                moved.push((entry.id, due, queue));
            } else {
                seam::restore(tx, TOPIC, entry.id, &item(&queue, progress.priority, due))?;
            }
        }
    }
    let moved: Vec<_> = moved
        .iter()
        .map(|(id, due, queue)| (*id, *due, &**queue))
        .collect();
    seam::remove(tx, &ended)?;
    seam::reschedule(tx, TOPIC, &moved)?;
    Ok(())
}

fn waiting_place(entry: &Entry, settings: &Settings) -> (String, i64) {
    let progress: &Progress = &entry.progress;
    let (stage, route) = match &progress.gateway {
        _ if progress.paused || progress.status == Status::Unknown => {
            return (QueueName::PARKED.to_owned(), seam::NEVER);
        }
        Some(gateway) if progress.is_midway() => (Stage::Midway, gateway.as_str()),
        Some(gateway) => (Stage::Bound, gateway.as_str()),
        // With no route it waits, in a queue that nobody serves, for the settings to be mended.
        None => {
            let prefix = routing::prefix_for(settings, &entry.recipient, progress.priority);
            (Stage::Fresh, prefix.unwrap_or(&entry.recipient))
        }
    };
    let queue = QueueName {
        stage,
        route,
        import: None,
        campaign: entry.campaign.as_deref(),
    };
    (queue.to_string(), progress.due_at)
}

fn item(queue: &str, priority: Priority, due: i64) -> NewItem<'_> {
    NewItem {
        lane: queue,
        priority: rank(priority),
        due,
    }
}
