//! Deletes history that is older than the settings keep it.
//!
//! It finds the rows in reads, and deletes them in transactions so small that a message which
//! shares the writer with one hardly waits.

use std::mem;
use std::time::Duration;

use shiftwork_store::{Dialect, Result, Row, Tx, params};

use crate::intake::mysql::OUTCOME_IS_DUE;
use crate::message::MessageId;
use crate::schema::COMMITTED;
use crate::service::Service;
use crate::settings::Settings;
use crate::storage::write::history;
use crate::storage::write::quota;

const BATCH: usize = 100;

const IS_EMPTY: &str = "created_at < $1
    AND NOT EXISTS (SELECT 1 FROM sms_message WHERE campaign = sms_campaign.name
        AND coalesce(account, '') = coalesce(sms_campaign.account, ''))
    AND key NOT IN (SELECT campaign FROM sms_import)
    AND NOT EXISTS (SELECT 1 FROM sms_pause WHERE kind = 'campaign' AND name = sms_campaign.key)";

/// Every connection that PostgreSQL ever had would otherwise leave its rows of counts behind.
const FOLD_COUNTS: &str = "
WITH closed AS (
    DELETE FROM sms_count WHERE shard <> 0 AND shard NOT IN (SELECT pid FROM pg_stat_activity)
    RETURNING campaign, account, status, n
)
INSERT INTO sms_count (campaign, account, status, shard, n)
SELECT campaign, account, status, 0, sum(n) FROM closed GROUP BY campaign, account, status
ON CONFLICT (campaign, account, status, shard) DO UPDATE SET n = sms_count.n + excluded.n";

/// Passes over what has grown old, a step at a time.
pub(crate) struct Purge {
    service: Service,
    /// The last message that this pass has looked at.
    after: i64,
}

impl Purge {
    /// Between two steps, so that a long pass leaves the database to others most of the time.
    pub(crate) const REST: Duration = Duration::from_millis(5);

    pub(crate) fn new(service: Service) -> Self {
        Self { service, after: 0 }
    }

    /// How long to wait between passes.
    pub(crate) fn period(&self) -> Duration {
        let retention = self.service.settings().retention;
        (retention / 10).clamp(Duration::from_millis(100), Duration::from_secs(600))
    }

    /// Deletes a little, and tells whether the pass has more to do.
    pub(crate) fn step(&mut self) -> anyhow::Result<bool> {
        let (store, service) = (self.service.store(), self.service.clone());
        // However this pass ends, the next starts from the beginning.
        let after = mem::take(&mut self.after);
        let old = store.read(|tx| Old::find(tx, after, service.settings()))?;
        let (last, has_more) = (old.last, old.has_more());
        let must_write = !old.is_empty() || !has_more;
        if must_write && !store.write(move |tx| old.delete(tx, &service)).wait()? {
            return Ok(false);
        }
        if has_more {
            self.after = last;
        }
        Ok(has_more)
    }
}

/// One step's worth of old rows.
struct Old {
    cutoff: i64,
    messages: Vec<MessageId>,
    /// The last message looked at.
    last: i64,
    /// Whether later messages may be old too.
    goes_on: bool,
    inbound: Vec<i64>,
    /// Rows of files, by their import and line.
    left_out: Vec<[i64; 2]>,
}

impl Old {
    /// Ids rise with time, which saves an index on it. A row from the future, left by a clock that
    /// was wrong, says nothing of those after it.
    fn find(tx: &mut Tx, after: i64, settings: &Settings) -> Result<Self> {
        let retention = settings.retention;
        let (now, cutoff) = (tx.now(), tx.now() - retention.as_millis() as i64);
        let select = "SELECT id FROM (
                SELECT id, received_at FROM sms_inbound WHERE received_at <= $1 ORDER BY id LIMIT $2
            ) oldest WHERE received_at < $3";
        let inbound = tx.query_map(select, params![now, BATCH, cutoff], |row| row.get(0))?;
        let select = "SELECT import, line FROM (
                SELECT import, line, created_at FROM sms_left_out WHERE created_at <= $1
                ORDER BY import, line LIMIT $2
            ) oldest WHERE created_at < $3";
        let key = |row: &Row| Ok([row.get(0)?, row.get(1)?]);
        let left_out = tx.query_map(select, params![now, BATCH, cutoff], key)?;
        let mut old = Self {
            cutoff,
            messages: Vec::new(),
            last: after,
            goes_on: false,
            inbound,
            left_out,
        };

        // The rows of an open import have not been counted yet, so they cannot be deleted. A row on
        // MySQL that has not been told of its message would be taken again without it.
        let tables = Vec::from_iter(settings.send_tables.iter().map(|it| &*it.name));
        let select = format!(
            "SELECT id, created_at, CASE WHEN {OUTCOME_IS_DUE} AND intake = ANY($3) THEN NULL
                 WHEN {COMMITTED} THEN finished_at END
             FROM sms_message WHERE id > $1 ORDER BY id LIMIT $2"
        );
        for row in tx.query(&select, params![after, BATCH, &tables])? {
            old.last = row.get(0)?;
            old.goes_on |= !(cutoff..=now).contains(&row.get(1)?);
            if row
                .get::<Option<i64>>(2)?
                .is_some_and(|finished| finished < cutoff)
            {
                old.messages.push(MessageId(old.last));
            }
        }
        Ok(old)
    }

    fn has_more(&self) -> bool {
        self.goes_on || self.inbound.len() == BATCH || self.left_out.len() == BATCH
    }

    fn is_empty(&self) -> bool {
        self.messages.is_empty() && self.inbound.is_empty() && self.left_out.is_empty()
    }

    /// Returns false if another node is at it.
    fn delete(&self, tx: &mut Tx, service: &Service) -> Result<bool> {
        if !tx.try_lock("sms_retention")? {
            return Ok(false);
        }
        history::delete(tx, &self.messages)?;
        tx.execute(
            "DELETE FROM sms_inbound WHERE id = ANY($1)",
            params![&self.inbound],
        )?;
        history::delete_left_out(tx, &self.left_out)?;
        if !self.has_more() {
            // Whoever adds a message locks its campaign, so the second look sees what the first missed.
            let lock =
                format!("SELECT id FROM sms_campaign WHERE {IS_EMPTY} FOR UPDATE SKIP LOCKED");
            let ids: Vec<i64> = tx.query_map(&lock, params![self.cutoff], |row| row.get(0))?;
            let delete =
                format!("DELETE FROM sms_campaign WHERE id = ANY($2) AND {IS_EMPTY} RETURNING key");
            let keys: Vec<String> =
                tx.query_map(&delete, params![self.cutoff, &ids], |row| row.get(0))?;
            tx.send(
                "DELETE FROM sms_file WHERE campaign = ANY($1)",
                params![&keys],
            )?;
            if tx.dialect() == Dialect::Postgres {
                tx.execute(FOLD_COUNTS, params![])?;
            }
            tx.execute("DELETE FROM sms_count WHERE shard = 0 AND n = 0", params![])?;
            quota::purge(tx, &service.settings().timezone)?;
        }
        Ok(true)
    }
}
