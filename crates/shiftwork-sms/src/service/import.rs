//! Stores a campaign's file in small transactions, so that it neither hogs the writer nor half
//! happens.

use std::collections::BTreeMap;

use jiff::Timestamp;
use shiftwork_outbox::seam::{self, QueueKey};
use shiftwork_store::{Result, params};

use super::Service;
use super::gathering::timestamp;
use crate::ledger::intake::{self, Admission, Origin};
use crate::ledger::rejected::{self, Rejected};
use crate::ledger::{TOPIC, imports};
use crate::message::{Checked, Status};
use crate::schema::COMMITTED;

/// An import that is open. Its messages are neither sent nor shown until it is committed, and
/// dropping it removes them.
pub(crate) struct Import {
    service: Service,
    id: i64,
    campaign: String,
    queued: i64,
    failed: i64,
    /// When each of its queues is first due.
    heads: BTreeMap<QueueKey, i64>,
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
}

impl Service {
    /// Opens an import. Any other of the campaign that is still open is removed, and fails.
    pub(crate) fn begin_import(&self, campaign: &str) -> Result<Import> {
        Ok(Import {
            id: imports::open(&self.store, campaign)?,
            service: self.clone(),
            campaign: campaign.to_owned(),
            queued: 0,
            failed: 0,
            heads: BTreeMap::new(),
        })
    }

    /// The campaign's committed rows for these recipients.
    pub(crate) fn campaign_rows(
        &self,
        campaign: &str,
        recipients: &[&str],
    ) -> Result<Vec<StoredRow>> {
        let select = format!(
            "SELECT recipient, place, text, status = 'queued', send_at, expires_at, priority,
                 sender, reference
             FROM sms_message
             --sqlite INDEXED BY sms_message_recipient
             WHERE recipient = ANY($2) AND campaign = $1 AND place IS NOT NULL AND {COMMITTED}"
        );
        self.store.read(|tx| {
            tx.query_map(&select, params![campaign, recipients], |row| {
                Ok(StoredRow {
                    recipient: row.get(0)?,
                    place: row.get(1)?,
                    text: row.get(2)?,
                    is_waiting: row.get(3)?,
                    send_at: row.get::<Option<i64>>(4)?.map(timestamp).transpose()?,
                    expires_at: timestamp(row.get(5)?)?,
                    priority: row.get(6)?,
                    from: row.get(7)?,
                    reference: row.get(8)?,
                })
            })
        })
    }
}

impl Import {
    /// Stores some messages of the campaign in one transaction, each with its place among the
    /// rows for its recipient. One that is over a limit on its recipient is stored as `failed`.
    pub(crate) fn add(&mut self, rows: Vec<(Checked, u32)>) -> Result<()> {
        let (context, import, count) = (self.service.context.clone(), self.id, rows.len() as i64);
        let stored = self.service.store.write(move |tx| {
            imports::touch(tx, import)?;
            let messages = rows.iter().map(|(message, _)| message);
            let mut admission = Admission::open(tx, &context.settings, messages)?;
            let mut refused = Vec::new();
            for &(ref message, place) in &rows {
                let origin = Some(Origin { import, place });
                let why = admission.admit(message, origin).err();
                refused.extend(why.map(|why| Rejected::new(message, &why, origin)));
            }
            rejected::store(tx, &context, refused)?;
            let places = admission.places()?;
            admission.store(tx).map(|_| places)
        });
        let places = stored.wait()?;
        let queued = places.len() as i64;
        for (queue, due) in places {
            let first = self.heads.entry(queue).or_insert(due);
            *first = due.min(*first);
        }
        self.queued += queued;
        self.failed += count - queued;
        Ok(())
    }

    /// Releases every row at once.
    pub(crate) fn commit(self) -> Result<()> {
        let (import, campaign) = (self.id, self.campaign.clone());
        let added = [(Status::Queued, self.queued), (Status::Failed, self.failed)];
        let heads = Vec::from_iter(self.heads.clone());
        let committed = self.service.store.write(move |tx| {
            imports::touch(tx, import)?;
            for (status, count) in added.into_iter().filter(|&(_, count)| count > 0) {
                intake::count(tx, status, [(Some(campaign.as_str()), count)])?;
            }
            seam::add_heads(tx, TOPIC, &heads)?;
            imports::close(tx, import)
        });
        committed.wait()
    }
}

impl Drop for Import {
    fn drop(&mut self) {
        if let Err(error) = imports::discard(&self.service.store, self.id, &self.campaign) {
            tracing::warn!("an unfinished import stays in the database for now, unsent: {error}");
        }
    }
}
