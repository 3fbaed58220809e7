//! Sends the rows of an application's own table on MySQL, and writes their outcomes back.
//!
//! No transaction spans both databases. Instead, the commit that stores a message also records its
//! row's key, under a unique index. The row is marked only afterwards, so a crash of either side
//! leaves it `new`: it is read again, recognised, and marked then.
//!
//! | Race | Is settled by |
//! |---|---|
//! | Two nodes take one row | The row's lock; and the unique index, if one has lost its connection |
//! | Two nodes write one row's outcome | The row's lock, which is taken before the outcome is read |
//! | The application changes or holds a row | The row's lock. A locked row is passed over |
//! | Rows commit out of the order of their ids | Every pass starts again from the lowest id |

mod connection;
mod links;

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};

use self::connection::Connection;
pub(crate) use self::connection::create_table;
pub(crate) use self::links::OUTCOME_IS_DUE;
use super::Intake;
use super::table::BATCH;
use crate::settings::SendTable;

/// MySQL blocks a host that fails to connect too often.
const RETRY_AFTER: Duration = Duration::from_secs(1);

/// Connects, and tries the table with the statements that will be used on it.
pub(crate) fn check(table: &SendTable) -> Result<()> {
    Connection::open(table).map(drop)
}

/// Serves one table, a step at a time. It connects when it first needs to.
pub(crate) struct TableReader {
    intake: Intake,
    /// The table's place in the settings.
    index: usize,
    table: SendTable,
    connection: Option<Connection>,
    failure: Option<(Instant, String)>,
    urgent: Cursor,
    new: Cursor,
    changed: Cursor,
}

/// The last row of a pass that is under way, so that rows which must be left hold up no others.
#[derive(Default)]
struct Cursor(Option<i64>);

impl Cursor {
    fn after(&self) -> i64 {
        self.0.unwrap_or(i64::MIN)
    }

    /// A batch that is not full ends the pass.
    fn advance(&mut self, batch: &[i64]) {
        self.0 = batch.get(BATCH - 1).copied();
    }
}

impl TableReader {
    pub(crate) fn new(intake: &Intake, index: usize) -> Self {
        Self {
            intake: intake.clone(),
            index,
            table: intake.settings().send_tables[index].clone(),
            connection: None,
            failure: None,
            urgent: Cursor::default(),
            new: Cursor::default(),
            changed: Cursor::default(),
        }
    }

    /// Takes a batch of rows and writes a batch of outcomes. Tells whether more may be waiting.
    pub(crate) fn step(&mut self) -> Result<bool> {
        if let Some((_, cause)) = (self.failure.as_ref()).filter(|it| it.0.elapsed() < RETRY_AFTER)
        {
            bail!("{cause}");
        }
        let outcome = self.try_step();
        self.intake.tables_up[self.index].store(outcome.is_ok(), Ordering::Relaxed);
        self.failure = (outcome.as_ref().err()).map(|error| (Instant::now(), error.to_string()));
        outcome
    }

    /// An error drops the connection, and its transaction and locks with it.
    fn try_step(&mut self) -> Result<bool> {
        let mut mysql = match self.connection.take() {
            Some(connection) => connection,
            None => Connection::open(&self.table)?,
        };
        // A login code does not wait behind a campaign that was inserted just before it.
        let ids = mysql.find_new("priority = 'urgent'", self.urgent.after())?;
        self.urgent.advance(&ids);
        self.take(&mut mysql, &ids)?;
        let ids = mysql.find_new("TRUE", self.new.after())?;
        self.new.advance(&ids);
        self.take(&mut mysql, &ids)?;
        self.write_back(&mut mysql)?;
        self.connection = Some(mysql);
        let cursors = [&self.urgent, &self.new, &self.changed];
        Ok(cursors.iter().any(|cursor| cursor.0.is_some()))
    }

    fn take(&self, mysql: &mut Connection, ids: &[i64]) -> Result<()> {
        if ids.is_empty() {
            return Ok(());
        }
        let rows = mysql.lock_new(ids)?;
        let mut outcomes = Vec::new();
        if !rows.is_empty() {
            let (intake, table) = (self.intake.clone(), self.table.clone());
            let stored =
                (self.intake.store).write(move |tx| links::store(tx, &intake, &table, &rows));
            outcomes = stored.wait()?;
        }
        mysql.commit(&outcomes).map(drop)
    }

    fn write_back(&mut self, mysql: &mut Connection) -> Result<()> {
        let (store, after) = (&self.intake.store, self.changed.after());
        let changed = store.read(|tx| links::changed(tx, &self.table.name, after))?;
        let ids = Vec::from_iter(changed.iter().map(|(row, _)| row.id));
        self.changed.advance(&ids);
        if ids.is_empty() {
            return Ok(());
        }
        let (locked, existing) = mysql.lock(&ids)?;
        let messages = Vec::from_iter(changed.iter().map(|(_, message)| *message));
        let outcomes = store.read(|tx| links::outcomes(tx, &messages))?;
        let (writable, mut done): (Vec<_>, Vec<_>) =
            (outcomes.into_iter()).partition(|it| locked.contains(&it.row));
        // A row that the application has deleted needs no outcome.
        done.retain(|it| !existing.contains(&it.row));
        done.extend(mysql.commit(&writable)?);
        if !done.is_empty() {
            store
                .write(move |tx| links::mark_written(tx, &done))
                .wait()?;
        }
        Ok(())
    }
}
