//! Changes many messages, in transactions small enough to hold nobody up.

use std::sync::Arc;

use shiftwork_store::{Param, Result, Store, Tx, params};

use super::pauses::{self, Target};
use super::{Changeset, Context, Entry};
use crate::lifecycle::Moment;
use crate::message::{CampaignId, Status};
use crate::schema::COMMITTED;

/// The messages in one transaction.
pub(crate) const BATCH: usize = 500;

/// Which messages to change. Every condition that is given must hold.
#[derive(Clone, Debug, Default)]
pub(crate) struct Selection {
    /// The one of this name that belongs to `account`, or to none.
    pub(crate) campaign: Option<String>,
    pub(crate) account: Option<String>,
    pub(crate) gateway: Option<String>,
    pub(crate) error_code: Option<String>,
    /// Any of these. `Scheduled` and `Queued` are stored alike, so either stands for both.
    pub(crate) statuses: Vec<Status>,
}

/// What became of the selected messages.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
pub(crate) struct Tally {
    pub(crate) changed: u64,
    pub(crate) too_late: u64,
    /// Not retried, as their account's quota has no room for them.
    pub(crate) over_quota: u64,
}

/// Changes a message, or returns false if it is too late to.
type Action = Arc<dyn Fn(&mut Entry, Moment) -> bool + Send + Sync>;

/// A pass over the selected messages, in the order of their ids. Later messages are left out.
pub(crate) struct Walk {
    selection: Arc<Selection>,
    action: Action,
    after: i64,
    through: i64,
    /// The campaign whose cancel this is.
    canceling: Option<CampaignId>,
    tally: Tally,
}

impl Walk {
    /// With no statuses in `selection`, it takes the messages that have not ended.
    pub(crate) fn new(
        store: &Store,
        selection: Selection,
        action: impl Fn(&mut Entry, Moment) -> bool + Send + Sync + 'static,
    ) -> Result<Self> {
        Ok(Self::through(
            store.read(last_id)?,
            selection,
            Arc::new(action),
        ))
    }

    /// Stops a campaign's queues at once, and returns the walk that cancels its messages. The
    /// queues stay stopped until some process has finished that walk.
    pub(crate) fn cancel_campaign(store: &Store, campaign: &CampaignId) -> Result<Self> {
        let key = campaign.key();
        let through = store.write(move |tx| {
            let through = last_id(tx)?;
            tx.execute(
                "UPDATE sms_campaign SET canceled_at = $2, cancel_touched_at = $2, cancel_through = $3
                 WHERE key = $1",
                params![&key, tx.now(), through],
            )?;
            Ok(through)
        });
        Ok(Self::canceling(campaign, through.wait()?))
    }

    /// A campaign's cancel that has made no headway for `idle` ms, because its process has gone.
    pub(crate) fn abandoned_cancel(tx: &mut Tx, idle: i64) -> Result<Option<Self>> {
        let select = "SELECT key, cancel_through FROM sms_campaign
                      WHERE cancel_through IS NOT NULL AND cancel_touched_at < $1 LIMIT 1";
        let row = tx.query_opt(select, params![tx.now() - idle])?;
        row.map(|row| {
            Ok(Self::canceling(
                &CampaignId::from_key(&row.get::<String>(0)?),
                row.get(1)?,
            ))
        })
        .transpose()
    }

    pub(crate) fn finish(mut self, store: &Store, context: &Arc<Context>) -> Result<Tally> {
        while self.step(store, context)? {}
        Ok(self.tally)
    }

    /// Changes the next batch. Returns whether there may be more.
    pub(crate) fn step(&mut self, store: &Store, context: &Arc<Context>) -> Result<bool> {
        let ids = store.read(|tx| self.next_batch(tx))?;
        let (has_more, last) = (ids.len() == BATCH, ids.last().copied());
        let (context, selection) = (context.clone(), self.selection.clone());
        let (action, canceling, through) =
            (self.action.clone(), self.canceling.clone(), self.through);
        let batch = store.write(move |tx| {
            let mut tally = Tally::default();
            let mut changes = Changeset::new(tx, &context);
            changes.load(&ids)?;
            // It may have moved on since it was selected.
            changes.change(&ids, |entry, at| {
                match selection.has_status_of(entry) && action(entry, at) {
                    true => tally.changed += 1,
                    false => tally.too_late += 1,
                }
            });
            tally.over_quota = changes.undo_retries_over_quota()?.len() as u64;
            tally.changed -= tally.over_quota;
            changes.save()?;
            if let Some(campaign) = &canceling {
                record_headway(tx, campaign, through, has_more)?;
            }
            Ok(tally)
        });
        let batch = batch.wait()?;
        self.tally.changed += batch.changed;
        self.tally.too_late += batch.too_late;
        self.tally.over_quota += batch.over_quota;
        self.after = last.unwrap_or(self.after);
        Ok(has_more)
    }

    fn through(through: i64, mut selection: Selection, action: Action) -> Self {
        if selection.statuses.contains(&Status::Scheduled) {
            selection.statuses.push(Status::Queued);
        }
        Self {
            selection: Arc::new(selection),
            action,
            after: 0,
            through,
            canceling: None,
            tally: Tally::default(),
        }
    }

    fn canceling(campaign: &CampaignId, through: i64) -> Self {
        let withdraw: Action = Arc::new(|entry, at| entry.progress.withdraw(at));
        Self {
            canceling: Some(campaign.clone()),
            ..Self::through(through, Selection::of(campaign), withdraw)
        }
    }

    fn next_batch(&self, tx: &mut Tx) -> Result<Vec<i64>> {
        let selection = &*self.selection;
        let statuses: Vec<_> = selection.statuses.iter().map(|it| it.as_str()).collect();
        let mut sql =
            format!("SELECT id FROM sms_message WHERE id > $1 AND id <= $2 AND {COMMITTED}");
        let mut values: Vec<Param> = params![self.after, self.through].into();
        if statuses.is_empty() {
            sql += " AND finished_at IS NULL";
        } else {
            sql += " AND status = ANY($3)";
            values.push((&statuses).into());
        }
        if selection.campaign.is_some() && selection.account.is_none() {
            sql += " AND account IS NULL";
        }
        for (column, value) in [
            ("account", &selection.account),
            ("campaign", &selection.campaign),
            ("gateway", &selection.gateway),
            ("error_code", &selection.error_code),
        ] {
            if let Some(value) = value {
                values.push(value.into());
                sql += &format!(" AND {column} = ${}", values.len());
            }
        }
        sql += &format!(" ORDER BY id LIMIT {BATCH}");
        tx.query_map(&sql, values, |row| row.get(0))
    }
}

impl Selection {
    pub(crate) fn of(campaign: &CampaignId) -> Self {
        Self {
            campaign: Some(campaign.name.clone()),
            account: campaign.account.clone(),
            ..Self::default()
        }
    }

    fn has_status_of(&self, entry: &Entry) -> bool {
        self.statuses.is_empty() || self.statuses.contains(&entry.progress.status)
    }
}

fn last_id(tx: &mut Tx) -> Result<i64> {
    let select = "SELECT coalesce(max(id), 0) FROM sms_message";
    tx.query_one(select, params![])?.get(0)
}

fn record_headway(tx: &mut Tx, campaign: &CampaignId, through: i64, has_more: bool) -> Result<()> {
    // A later cancel of the same campaign covers more, and is left to finish by itself.
    let is_current = tx.execute(
        "UPDATE sms_campaign SET cancel_touched_at = $3, cancel_through = $4
         WHERE key = $1 AND cancel_through = $2",
        params![
            &campaign.key(),
            through,
            tx.now(),
            has_more.then_some(through)
        ],
    )? > 0;
    if is_current && !has_more {
        // Nothing is left to hold back but the ends of long messages.
        pauses::lift(tx, &Target::Campaign(campaign.clone()))?;
    }
    Ok(())
}
