//! Changes stored messages. A transaction loads them, moves their [`Progress`], and saves: saving
//! keeps their rows, their writes, their places in the outbox, the counts, the quotas and the
//! webhooks in step.
//!
//! Loading locks a message, after its item in the outbox, so two nodes change it one after the
//! other. The number of a write is its fence: an answer changes only the write that it is for.

mod addressees;
mod counts;
mod edits;
pub(crate) mod evidence_clock;
pub(crate) mod history;
pub(crate) mod inbound;
mod observe;
pub(crate) mod outages;
pub(crate) mod pauses;
pub(crate) mod quota;
pub(crate) mod refusal_runs;
pub(crate) mod reports;
mod rows;
pub(crate) mod walk;

use std::collections::BTreeMap;
use std::sync::Arc;

use shiftwork_outbox::seam::{self, Place};
use shiftwork_store::{Dialect, Reply, Result, Tx, params};

use self::quota::{Charges, Limited, OverQuota};
use crate::lifecycle::{Moment, Progress};
use crate::message::{CampaignId, Status};
use crate::process::Process;
use crate::routing::{self, QueueName, Stage};
use crate::settings::Settings;
use crate::webhook::{self, Changed};

pub(crate) use counts::{CountChanges, CountedUnder};
pub(crate) use rows::{CachedMessage, Entry, parse, time};

/// The service's topic in the outbox.
pub(crate) const TOPIC: &str = "_sms";

/// What a transaction needs besides the database.
pub(crate) struct Context {
    pub(crate) settings: Settings,
    pub(crate) process: Arc<Process>,
}

/// The messages that one transaction is changing.
pub(crate) struct Changeset<'a, 'c> {
    pub(crate) tx: &'a mut Tx<'c>,
    pub(crate) context: &'a Context,
    entries: BTreeMap<i64, Box<Entry>>,
}

impl<'a, 'c> Changeset<'a, 'c> {
    pub(crate) fn new(tx: &'a mut Tx<'c>, context: &'a Context) -> Self {
        let entries = BTreeMap::new();
        Self {
            tx,
            context,
            entries,
        }
    }

    /// Whoever may leave a message `unknown`, or end that wait, must fill in the evidence clock.
    pub(crate) fn at(&self) -> Moment<'a> {
        Moment {
            settings: &self.context.settings,
            now: self.tx.now(),
            evidence_clock: 0,
        }
    }

    /// Locks the items of messages that are to be loaded.
    pub(crate) fn lock(&mut self, ids: &[i64]) -> Result<()> {
        if self.tx.dialect() == Dialect::Postgres {
            seam::lock(self.tx, ids)?;
        }
        Ok(())
    }

    /// Locks and loads those of the messages that exist and are not loaded yet, in one round trip.
    pub(crate) fn load(&mut self, ids: &[i64]) -> Result<()> {
        self.lock(ids)?;
        self.load_locked(ids)
    }

    /// Likewise, for messages whose items are locked or claimed.
    pub(crate) fn load_locked(&mut self, ids: &[i64]) -> Result<()> {
        let ids = ids.iter().copied();
        let missing: Vec<_> = ids.filter(|id| !self.entries.contains_key(id)).collect();
        if !missing.is_empty() {
            let numbering = self.context.settings.numbering;
            (self.entries).extend(rows::load(self.tx, &missing, numbering)?);
        }
        Ok(())
    }

    /// Locks cached messages, whose items are locked. The reply is for [`reuse`](Self::reuse).
    pub(crate) fn check(&mut self, cached: &[CachedMessage]) -> Result<Reply> {
        let ids: Vec<_> = cached.iter().map(|it| it.0.id).collect();
        let select = "SELECT id, revision FROM sms_message WHERE id = ANY($1) FOR UPDATE";
        (self.tx).send_if(!ids.is_empty(), |tx| tx.send(select, params![&ids]))
    }

    /// Counts as loaded those of the messages that nothing has changed since they were cached.
    pub(crate) fn reuse(&mut self, cached: Vec<CachedMessage>, revisions: Reply) -> Result<()> {
        let revisions: BTreeMap<i64, i64> =
            (self.tx).receive_map(revisions, |row| Ok((row.get(0)?, row.get(1)?)))?;
        let entries = cached.into_iter().map(|it| (it.0.id, it.0));
        (self.entries).extend(entries.filter(|(id, it)| revisions.get(id) == Some(&it.revision)));
        Ok(())
    }

    /// A message that is loaded.
    pub(crate) fn entry(&mut self, id: i64) -> Option<&mut Entry> {
        self.entries.get_mut(&id).map(Box::as_mut)
    }

    /// Calls `change` on each of the messages that is loaded.
    pub(crate) fn change(&mut self, ids: &[i64], mut change: impl FnMut(&mut Entry, Moment<'a>)) {
        let at = self.at();
        for id in ids {
            if let Some(entry) = self.entries.get_mut(id) {
                change(entry, at);
            }
        }
    }

    /// Undoes each retry for which its account's quota has no room, and returns why. Call it before
    /// saving, if any message may have been retried.
    pub(crate) fn undo_retries_over_quota(&mut self) -> Result<Vec<OverQuota>> {
        let Moment { settings, now, .. } = self.at();
        let retried = self.entries.values_mut().filter(|it| it.is_restarted());
        let retried = Vec::from_iter(retried);
        let accounts = retried.iter().map(|entry| entry.account.as_deref());
        let mut used = Limited::among(settings, accounts).lock_and_read(self.tx)?;
        let mut refused = Vec::new();
        for entry in retried {
            let parts = entry.charge_change().unsigned_abs();
            if let Err(over) = used.take(settings, entry.account.as_deref(), now, parts) {
                entry.progress = entry.saved.clone();
                refused.push(over);
            }
        }
        Ok(refused)
    }

    /// Sends the writes for all that has changed, and hands over the messages that have.
    pub(crate) fn save(mut self) -> Result<BTreeMap<i64, Box<Entry>>> {
        let at = self.at();
        self.entries.retain(|_, entry| entry.has_changed());
        let mut charges = Charges::default();
        for entry in self.entries.values_mut() {
            if entry.is_restarted() {
                entry.charged_at = at.now;
            }
            let (account, zone) = (entry.account.as_deref(), &at.settings.timezone);
            charges.add(account, entry.charged_at, zone, entry.charge_change());
        }
        charges.save(self.tx)?;
        let changed: Vec<_> = self.entries.values().map(Box::as_ref).collect();
        rows::save(self.tx, &changed, at)?;
        place(self.tx, &changed, at.settings)?;
        observe::after_commit(self.tx, &self.context.process, &changed);

        let (mut counts, mut announced) = (CountChanges::default(), Vec::new());
        for entry in changed {
            let (before, now) = (entry.saved.status, entry.progress.status);
            if before != now {
                let under = (entry.account.as_deref(), entry.campaign.as_deref());
                counts.add(under, before, -1);
                counts.add(under, now, 1);
                if !matches!(now, Status::Queued | Status::Sending | Status::Exhausted) {
                    announced.push(entry);
                }
            }
        }
        counts.save(self.tx)?;
        let announced = announced.into_iter().map(|entry| Changed {
            message: entry.shown(at),
            was_sent: entry.saved.sent_at.is_some(),
            writes: &entry.progress.writes,
        });
        webhook::messages_changed(self.tx, at.settings, announced)?;
        Ok(self.entries)
    }
}

/// Puts each message's item where its progress says that it belongs.
fn place(tx: &mut Tx, changed: &[&Entry], settings: &Settings) -> Result<()> {
    let (mut ended, mut moved, mut restored) = (Vec::new(), Vec::new(), Vec::new());
    for entry in changed {
        let (was_live, progress) = (entry.saved.is_live(), &entry.progress);
        if !progress.is_live() {
            ended.extend(was_live.then_some(entry.id));
        } else if progress.status != Status::Sending {
            let list = if was_live { &mut moved } else { &mut restored };
            list.push((entry.id, waiting_place(entry, settings)));
        }
    }
    seam::remove(tx, &ended)?;
    seam::reschedule(tx, TOPIC, &moved)?;
    seam::restore(tx, TOPIC, &restored)
}

fn waiting_place(entry: &Entry, settings: &Settings) -> Place {
    let progress: &Progress = &entry.progress;
    let account = settings.account(entry.account.as_deref());
    let (stage, route) = match &progress.gateway {
        _ if progress.paused || !progress.awaits_attempt() => {
            return routing::no_queue(progress.priority);
        }
        Some(gateway) if progress.is_pinned() => (Stage::Midway, gateway.as_str()),
        Some(gateway) => (Stage::Bound, gateway.as_str()),
        // With no route it waits, in a queue that nobody serves, for the settings to be mended.
        None => {
            let prefix =
                routing::prefix_for(settings, &entry.recipient, progress.priority, account);
            (Stage::Fresh, prefix.unwrap_or("none"))
        }
    };
    let queue = QueueName {
        stage,
        route,
        import: None,
        campaign: (entry.campaign.as_ref())
            .map(|name| CampaignId::new(entry.account.as_deref(), name)),
        account,
    };
    (queue.key(progress.priority), progress.due_at)
}
