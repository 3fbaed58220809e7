//! Pause, resume, cancel and retry, and how much is left to send.

use shiftwork_store::{Result, Tx, params};

use super::{Pause, Scope, Selection, Service, Tally, Target};
use crate::lifecycle::Moment;
use crate::message::{CampaignId, MessageId, Status};
use crate::schema::COMMITTED;
use crate::storage::read::Remaining;
use crate::storage::write::quota::OverQuota;
use crate::storage::write::walk::Walk;
use crate::storage::write::{Changeset, Entry, pauses};

/// What came of asking to change one message.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Change {
    Done,
    /// The message, which has this status, is past that.
    TooLate(Status),
    /// A retry for which its account's quota has no room.
    OverQuota(OverQuota),
    NotFound,
}

impl Service {
    /// Repeating it is no error, lest the caller conclude that the message went out.
    pub(crate) fn cancel(&self, id: MessageId) -> Result<Change> {
        self.change(id, |entry, at| {
            entry.progress.status == Status::Canceled || entry.progress.cancel(at)
        })
    }

    pub(crate) fn retry(&self, id: MessageId) -> Result<Change> {
        self.change(id, retry)
    }

    pub(crate) fn pause_message(&self, id: MessageId) -> Result<Change> {
        self.change(id, |entry, _| set_paused(entry, true))
    }

    pub(crate) fn resume_message(&self, id: MessageId) -> Result<Change> {
        self.change(id, |entry, _| set_paused(entry, false))
    }

    /// Cancels the selected messages. Those for which it is too late are not repeated. A whole
    /// campaign stops at once, and stays stopped even if this process does not live to finish.
    pub(crate) fn cancel_all(&self, selection: &Selection) -> Result<Tally> {
        let walk = match selection {
            Selection {
                campaign: Some(name),
                account,
                gateway: None,
                error_code: None,
                statuses,
            } if statuses.is_empty() => {
                Walk::cancel_campaign(&self.store, &CampaignId::new(account.as_deref(), name))?
            }
            _ => Walk::new(&self.store, selection.clone(), |entry, at| {
                entry.progress.withdraw(at)
            })?,
        };
        walk.finish(&self.store, &self.current.context)
    }

    /// Retries the selected messages. Unless statuses are given, it leaves out those that were
    /// canceled on purpose and those that may have gone out.
    pub(crate) fn retry_all(&self, selection: &Selection) -> Result<Tally> {
        let mut selection = selection.clone();
        if selection.statuses.is_empty() {
            selection.statuses = vec![Status::Failed, Status::Expired, Status::Exhausted];
        }
        Walk::new(&self.store, selection, retry)?.finish(&self.store, &self.current.context)
    }

    /// Returns false if there is no such gateway or campaign.
    pub(crate) fn pause(&self, target: &Target) -> Result<bool> {
        self.on_target(target, |tx, target| {
            pauses::set(tx, target, "paused by an operator")
        })
    }

    /// Returns false if there is no such gateway or campaign.
    pub(crate) fn resume(&self, target: &Target) -> Result<bool> {
        self.on_target(target, pauses::lift)
    }

    pub(crate) fn pauses(&self) -> Result<Vec<Pause>> {
        self.store.read(pauses::all)
    }

    /// All but the pauses of campaigns other than `campaign`.
    pub(crate) fn pauses_affecting(&self, campaign: Option<&CampaignId>) -> Result<Vec<Pause>> {
        self.store.read(|tx| pauses::affecting(tx, campaign))
    }

    /// The pause on all sending, if there is one.
    pub(crate) fn pause_of_all(&self) -> Result<Option<Pause>> {
        let mut pauses = self.pauses_affecting(None)?.into_iter();
        Ok(pauses.find(|pause| pause.target == Target::Service))
    }

    /// Cheap enough to ask several times a second, however many messages there are.
    pub(crate) fn remaining(&self, scope: &Scope) -> Result<Remaining> {
        match scope {
            Scope::Everything => self.records().remaining(None),
            Scope::Campaign(campaign) => self.records().remaining(Some(campaign)),
            Scope::Message(id) => self.records().remaining_of_one(*id),
        }
    }

    fn change(&self, id: MessageId, action: fn(&mut Entry, Moment) -> bool) -> Result<Change> {
        let context = self.current.context.clone();
        let changed = self.store.write(move |tx| {
            let mut change = Change::NotFound;
            let select = format!("SELECT id FROM sms_message WHERE id = $1 AND {COMMITTED}");
            let ids: Vec<i64> = tx.query_map(&select, params![id.0], |row| row.get(0))?;
            let mut changes = Changeset::new(tx, &context);
            changes.load(&ids)?;
            changes.change(&ids, |entry, at| {
                change = match action(entry, at) {
                    true => Change::Done,
                    false => Change::TooLate(entry.progress.status),
                }
            });
            let over = changes.undo_retries_over_quota()?.pop();
            changes
                .save()
                .map(|_| over.map_or(change, Change::OverQuota))
        });
        changed.wait()
    }

    fn on_target(&self, target: &Target, act: fn(&mut Tx, &Target) -> Result<()>) -> Result<bool> {
        let exists = match target {
            Target::Service => true,
            Target::Gateway(name) => self.settings().gateway(name).is_some(),
            Target::Campaign(campaign) => {
                let (select, key) = ("SELECT 1 FROM sms_campaign WHERE key = $1", campaign.key());
                (self.store).read(|tx| Ok(tx.query_opt(select, params![&key])?.is_some()))?
            }
        };
        if exists {
            let target = target.clone();
            self.store.write(move |tx| act(tx, &target)).wait()?;
        }
        Ok(exists)
    }
}

/// One that never passed its checks, or whose text is erased, has nothing to send.
fn retry(entry: &mut Entry, at: Moment) -> bool {
    entry.progress.parts > 0 && !entry.text.is_empty() && entry.progress.retry(at)
}

fn set_paused(entry: &mut Entry, paused: bool) -> bool {
    if entry.progress.is_live() {
        entry.progress.paused = paused;
    }
    entry.progress.is_live()
}
