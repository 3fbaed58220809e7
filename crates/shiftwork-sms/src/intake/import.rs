//! Stores a campaign's file in small transactions, so that it neither hogs the writer nor half
//! happens.
//!
//! An import is open for as long as it has a row in `sms_import`. Its messages wait in queues of
//! their own. A dispatcher sees a queue only once it has a head, a row of `outbox_heads`, so the one
//! small commit that adds those releases them all.

use std::collections::BTreeMap;

use anyhow::Context;
use jiff::Timestamp;
use serde_json::json;
use shiftwork_outbox::seam::{self, QueueKey};
use shiftwork_store::{Batch, Error, Result, Store, Tx, params};

use super::Intake;
use super::admission::{self, Admission, Origin};
use super::campaign::LeftOut;
use super::rejected::{self, Rejected};
use crate::message::{CampaignId, Checked, Status};
use crate::schema::COMMITTED;
use crate::storage::write::TOPIC;
use crate::storage::write::quota::{Charges, Limited};
use crate::storage::write::time;
use crate::storage::write::walk::BATCH;

/// An import that has stored nothing for this many milliseconds has lost its process.
const STALE_AFTER: i64 = 15 * 60 * 1000;

/// An import that is open. Its messages are neither sent nor shown until it is committed, and
/// dropping it removes them.
pub(crate) struct Import {
    intake: Intake,
    id: i64,
    campaign: CampaignId,
    queued: i64,
    failed: i64,
    /// When each batch was stored, and its parts.
    parts: Vec<(i64, u64)>,
    /// When each of its queues is first due.
    heads: BTreeMap<QueueKey, i64>,
    /// The names of its file's columns, as a JSON array.
    columns: Option<String>,
}

/// A row of a campaign that an earlier import stored.
pub(crate) struct StoredRow {
    pub(crate) recipient: String,
    pub(crate) place: u32,
    /// Empty once it is erased.
    pub(crate) text: String,
    /// Whether it has yet to go out.
    pub(crate) is_waiting: bool,
    pub(crate) send_at: Option<Timestamp>,
    pub(crate) expires_at: Timestamp,
    pub(crate) priority: String,
    pub(crate) from: Option<String>,
    pub(crate) reference: Option<String>,
    pub(crate) flash: bool,
}

impl Intake {
    /// Opens an import. Any other of the campaign that is still open is removed, and fails.
    pub(crate) fn begin_import(&self, campaign: &CampaignId) -> Result<Import> {
        Ok(Import {
            id: open(&self.store, campaign)?,
            intake: self.clone(),
            campaign: campaign.clone(),
            queued: 0,
            failed: 0,
            parts: Vec::new(),
            heads: BTreeMap::new(),
            columns: None,
        })
    }

    /// The campaign's committed rows for these recipients.
    pub(crate) fn campaign_rows(
        &self,
        campaign: &CampaignId,
        recipients: &[&str],
    ) -> Result<Vec<StoredRow>> {
        let select = format!(
            "SELECT recipient, place, text, status = 'queued', send_at, expires_at, priority,
                 sender, reference, flash
             FROM sms_message
             --sqlite INDEXED BY sms_message_recipient
             WHERE recipient = ANY($2) AND campaign = $1 AND coalesce(account, '') = $3
                 AND place IS NOT NULL AND {COMMITTED}"
        );
        let account = campaign.account.as_deref().unwrap_or("");
        self.store.read(|tx| {
            tx.query_map(
                &select,
                params![&campaign.name, recipients, account],
                |row| {
                    Ok(StoredRow {
                        recipient: row.get(0)?,
                        place: row.get(1)?,
                        text: row.get(2)?,
                        is_waiting: row.get(3)?,
                        send_at: row.get::<Option<i64>>(4)?.map(time),
                        expires_at: time(row.get(5)?),
                        priority: row.get(6)?,
                        from: row.get(7)?,
                        reference: row.get(8)?,
                        flash: row.get(9)?,
                    })
                },
            )
        })
    }
}

impl Import {
    /// Stores some messages of the campaign in one transaction, each with its place among the
    /// rows for its recipient. One that is over a limit on its recipient is stored as `failed`.
    pub(crate) fn add(&mut self, rows: Vec<(Checked, u32)>) -> Result<()> {
        let (context, import, count) = (self.intake.context.clone(), self.id, rows.len() as i64);
        let stored = self.intake.store.write(move |tx| {
            touch(tx, import)?;
            let messages = rows.iter().map(|(message, _)| message);
            let mut admission = Admission::open(tx, &context.settings, messages)?;
            let mut refused = Vec::new();
            for &(ref message, place) in &rows {
                let origin = Some(Origin { import, place });
                let why = admission.admit(message, origin).err();
                refused.extend(why.map(|why| Rejected::new(message, &why, origin)));
            }
            rejected::store(tx, &context, refused)?;
            let (places, parts) = (admission.places()?, (tx.now(), admission.parts()));
            admission.store(tx).map(|_| (places, parts))
        });
        let (places, parts) = stored.wait()?;
        self.parts.push(parts);
        let queued = places.len() as i64;
        for (queue, due) in places {
            let first = self.heads.entry(queue).or_insert(due);
            *first = due.min(*first);
        }
        self.queued += queued;
        self.failed += count - queued;
        Ok(())
    }

    /// Stores what the campaign's result shows of the file beside its messages.
    pub(crate) fn add_file(
        &mut self,
        columns: &[String],
        mut left_out: impl Iterator<Item = anyhow::Result<LeftOut>>,
    ) -> anyhow::Result<()> {
        // A bare list of numbers has one column, with no name.
        let columns = if columns.is_empty() {
            json!(["to"])
        } else {
            json!(columns)
        };
        self.columns = Some(columns.to_string());
        loop {
            let rows: Vec<_> = left_out
                .by_ref()
                .take(BATCH)
                .collect::<anyhow::Result<_>>()?;
            if rows.is_empty() {
                return Ok(());
            }
            let import = self.id;
            let stored = self.intake.store.write(move |tx| {
                touch(tx, import)?;
                let cells = Vec::from_iter(rows.iter().map(|row| json!(row.cells).to_string()));
                let now = tx.now();
                let rows = rows.iter().zip(&cells).map(|(row, cells)| {
                    params![
                        import,
                        row.line,
                        row.recipient.as_ref(),
                        cells,
                        &row.cause,
                        now
                    ]
                });
                tx.send_batch(Batch::insert("sms_left_out"), rows).map(drop)
            });
            stored.wait()?;
        }
    }

    /// Releases every row at once, unless the account's quota has no room for them all.
    pub(crate) fn commit(self) -> anyhow::Result<()> {
        let (import, campaign) = (self.id, self.campaign.clone());
        let added = [(Status::Queued, self.queued), (Status::Failed, self.failed)];
        let (heads, columns) = (Vec::from_iter(self.heads.clone()), self.columns.clone());
        let (context, batches) = (self.intake.context.clone(), self.parts.clone());
        let committed = self.intake.store.write(move |tx| {
            touch(tx, import)?;
            let (settings, account) = (&context.settings, campaign.account.as_deref());
            let mut used = Limited::among(settings, [account]).lock_and_read(tx)?;
            let mut charges = Charges::default();
            for &(at, parts) in &batches {
                if let Err(over) = used.take(settings, account, at, parts) {
                    return Ok(Err(over));
                }
                charges.add(account, at, &settings.timezone, parts as i64);
            }
            charges.save(tx)?;
            for (status, count) in added.into_iter().filter(|&(_, count)| count > 0) {
                admission::count(tx, status, [((account, Some(&*campaign.name)), count)])?;
            }
            seam::add_heads(tx, TOPIC, &heads)?;
            let key = campaign.key();
            let file = columns.iter().map(|columns| params![import, &key, columns]);
            tx.send_batch(Batch::insert("sms_file"), file)?;
            close(tx, import).map(Ok)
        });
        (committed.wait()?)
            .context("the quota was used up meanwhile, so nothing of this file was stored")
    }
}

impl Drop for Import {
    fn drop(&mut self) {
        if let Err(error) = discard(&self.intake.store, self.id, &self.campaign) {
            tracing::warn!("an unfinished import stays in the database for now, unsent: {error}");
        }
    }
}

/// Opens an import, having removed any earlier one of the campaign that was not committed.
fn open(store: &Store, campaign: &CampaignId) -> Result<i64> {
    let key = campaign.key();
    let opened = store.write(move |tx| {
        tx.lock([format!("import {key}")])?;
        let abandon = "UPDATE sms_import SET abandoned = TRUE WHERE campaign = $1 RETURNING id";
        let earlier: Vec<i64> = tx.query_map(abandon, params![&key], |row| row.get(0))?;
        let insert = "INSERT INTO sms_import (campaign, touched_at) VALUES ($1, $2) RETURNING id";
        let id = tx.query_one(insert, params![&key, tx.now()])?.get(0)?;
        Ok((id, earlier))
    });
    let (id, earlier) = opened.wait()?;
    for import in earlier {
        discard(store, import, campaign)?;
    }
    Ok(id)
}

/// Fails unless the import is still open, and keeps it from going stale.
fn touch(tx: &mut Tx, import: i64) -> Result<()> {
    let touch = "UPDATE sms_import SET touched_at = $2 WHERE id = $1 AND NOT abandoned";
    match tx.execute(touch, params![import, tx.now()])? {
        0 => Err(Error::bug(
            "this import was given up: another of the same campaign began, or it stood still too long",
        )),
        _ => Ok(()),
    }
}

fn close(tx: &mut Tx, import: i64) -> Result<()> {
    (tx.send("DELETE FROM sms_import WHERE id = $1", params![import])).map(drop)
}

/// Removes an import's rows, unless it was committed.
fn discard(store: &Store, import: i64, campaign: &CampaignId) -> Result<()> {
    let mut after = Some(0);
    while let Some(id) = after {
        after = discard_a_batch(store, import, campaign, id)?;
    }
    Ok(())
}

/// Removes the imports whose processes have gone.
#[derive(Default)]
pub(crate) struct StaleImports {
    /// The one that is being removed, and the id to go on after. Starting each batch from the first
    /// id would read all the campaign's earlier messages again.
    reached: Option<(i64, i64)>,
}

impl StaleImports {
    /// Returns whether there was one.
    pub(crate) fn discard_a_batch(&mut self, store: &Store) -> Result<bool> {
        let select =
            "SELECT id, campaign FROM sms_import WHERE touched_at < $1 ORDER BY id LIMIT 1";
        let stale = store.read(|tx| tx.query_opt(select, params![tx.now() - STALE_AFTER]))?;
        let Some(row) = stale else { return Ok(false) };
        let (import, campaign) = (row.get(0)?, CampaignId::from_key(&row.get::<String>(1)?));
        let after = self
            .reached
            .filter(|it| it.0 == import)
            .map_or(0, |it| it.1);
        self.reached = discard_a_batch(store, import, &campaign, after)?.map(|it| (import, it));
        Ok(true)
    }
}

/// Returns the id to go on after, or `None` when the import is gone.
fn discard_a_batch(
    store: &Store,
    import: i64,
    campaign: &CampaignId,
    after: i64,
) -> Result<Option<i64>> {
    let campaign = campaign.name.clone();
    let discarded = store.write(move |tx| {
        let abandon = "UPDATE sms_import SET abandoned = TRUE WHERE id = $1";
        if tx.execute(abandon, params![import])? == 0 {
            return Ok(None);
        }
        let ids: Vec<i64> = tx.query_map(
            "DELETE FROM sms_message WHERE id IN (
                 SELECT id FROM sms_message WHERE campaign = $1 AND id > $2 AND import = $3
                 ORDER BY id LIMIT $4
             ) RETURNING id",
            params![&campaign, after, import, BATCH],
            |row| row.get(0),
        )?;
        seam::remove(tx, &ids)?;
        let delete = "DELETE FROM sms_left_out WHERE import = $1 AND line IN (
                          SELECT line FROM sms_left_out WHERE import = $1 ORDER BY line LIMIT $2)";
        if ids.is_empty() && tx.execute(delete, params![import, BATCH])? > 0 {
            return Ok(Some(after));
        } else if ids.is_empty() {
            close(tx, import)?;
        }
        Ok(ids.into_iter().max())
    });
    discarded.wait()
}
