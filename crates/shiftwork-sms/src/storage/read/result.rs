//! A campaign's rows as its files had them, each with what became of it.

use std::collections::HashMap;

use shiftwork_store::{Error, Result, Row, Tx, params};

use super::{Message, Records};
use crate::message::{CampaignId, MessageId};
use crate::schema::COMMITTED;

/// How many rows are read in one snapshot, for their order and for their contents.
const KEYS_AT_ONCE: usize = 10_000;
const ROWS_AT_ONCE: usize = 500;

/// A file that was sent as a campaign, or added to one.
pub(crate) struct FileColumns {
    pub(crate) import: i64,
    pub(crate) columns: Vec<String>,
}

pub(crate) struct ResultRow {
    /// `None` for a message that came from no file.
    pub(crate) import: Option<i64>,
    pub(crate) cells: Vec<String>,
    pub(crate) outcome: RowOutcome,
}

pub(crate) enum RowOutcome {
    Stored(Box<Message>),
    /// No message was made of the row, for this cause.
    LeftOut(String),
}

/// Sorts as the rows stood in their files.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    import: i64,
    line: i64,
    /// 0 for a row that was left out.
    message: i64,
}

impl Records {
    /// The oldest first.
    pub(crate) fn files(&self, campaign: &CampaignId) -> Result<Vec<FileColumns>> {
        let select = "SELECT import, columns FROM sms_file WHERE campaign = $1 ORDER BY import";
        self.store.read(|tx| {
            tx.query_map(select, params![&campaign.key()], |row| {
                let (import, columns) = (row.get(0)?, texts(row, 1)?);
                Ok(FileColumns { import, columns })
            })
        })
    }

    /// Every message of the campaign, and the rows that the last of its `files` left out. Those of
    /// the earlier files have since been mended, or were left out again.
    pub(crate) fn result_rows(
        &self,
        campaign: &CampaignId,
        files: &[FileColumns],
    ) -> Result<impl Iterator<Item = Result<ResultRow>>> {
        let account = campaign.account.as_deref().unwrap_or("");
        let of_messages = format!(
            "SELECT id, coalesce(import, $3), coalesce(line, 0), id FROM sms_message
             WHERE id > $1 AND campaign = $4 AND coalesce(account, '') = $5 AND {COMMITTED}
             ORDER BY id LIMIT $2"
        );
        let of_left_out = "SELECT line, import, line, 0 FROM sms_left_out
                           WHERE line > $1 AND import = $3 ORDER BY line LIMIT $2";
        let last_file = files.last().map_or(0, |file| file.import);
        let mut keys = Vec::new();
        for (select, more) in [
            (
                &*of_messages,
                &params![i64::MAX, &campaign.name, account][..],
            ),
            (of_left_out, &params![last_file]),
        ] {
            let mut after = Some(0_i64);
            while let Some(position) = after {
                let values = [&params![position, KEYS_AT_ONCE], more].concat();
                let rows = self.store.read(|tx| tx.query(select, &values))?;
                after = rows.last().map(|row| row.get(0)).transpose()?;
                for row in rows {
                    keys.push(Key {
                        import: row.get(1)?,
                        line: row.get(2)?,
                        message: row.get(3)?,
                    });
                }
            }
        }
        keys.sort_unstable();
        let batches = (0..keys.len()).step_by(ROWS_AT_ONCE).map(move |start| {
            let keys = &keys[start..keys.len().min(start + ROWS_AT_ONCE)];
            self.store.read(|tx| self.rows_of(tx, keys, last_file))
        });
        Ok(batches.flat_map(|batch| match batch {
            Ok(rows) => rows.into_iter().map(Ok).collect(),
            Err(error) => vec![Err(error)],
        }))
    }

    /// Passes over those that retention has deleted meanwhile.
    fn rows_of(&self, tx: &mut Tx, keys: &[Key], last_file: i64) -> Result<Vec<ResultRow>> {
        let (left_out, stored): (Vec<_>, Vec<_>) = keys.iter().partition(|key| key.message == 0);
        let lines = Vec::from_iter(left_out.iter().map(|key| key.line));
        let ids = Vec::from_iter(stored.iter().map(|key| key.message));

        let select = "SELECT line, cells, cause FROM sms_left_out
                      WHERE import = $1 AND line = ANY($2)";
        let left_out = tx.send(select, params![last_file, &lines])?;
        let select = "SELECT id, cells FROM sms_message WHERE id = ANY($1)";
        let cells = tx.send(select, params![&ids])?;
        let mut left_out: HashMap<i64, _> = tx.receive_map(left_out, |row| {
            Ok((
                row.get(0)?,
                (texts(row, 1)?, RowOutcome::LeftOut(row.take(2)?)),
            ))
        })?;
        let mut cells: HashMap<i64, _> =
            tx.receive_map(cells, |row| Ok((row.get(0)?, texts(row, 1)?)))?;
        let ids = Vec::from_iter(ids.into_iter().map(MessageId));
        let messages = Message::read(tx, self.numbering, &ids)?.into_iter();
        let mut messages: HashMap<_, _> = messages.map(|it| (it.id.0, Box::new(it))).collect();

        let rows = keys.iter().filter_map(|key| {
            let (cells, outcome) = match key.message {
                0 => left_out.remove(&key.line)?,
                id => (
                    cells.remove(&id)?,
                    RowOutcome::Stored(messages.remove(&id)?),
                ),
            };
            Some(ResultRow {
                import: Some(key.import).filter(|&import| import != i64::MAX),
                cells,
                outcome,
            })
        });
        Ok(rows.collect())
    }
}

/// A column that holds a JSON array of strings, or NULL for none.
fn texts(row: &Row, column: usize) -> Result<Vec<String>> {
    let json = row.get::<Option<String>>(column)?;
    let texts = json.map_or(Ok(Vec::new()), |json| serde_json::from_str(&json));
    texts.map_err(|error| Error::bug(error.to_string()))
}
