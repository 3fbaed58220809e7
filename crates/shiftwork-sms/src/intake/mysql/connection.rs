//! The application's side: every statement that is run on its table.
//!
//! Rows are found without locks, and then locked by their ids, never waiting. With READ COMMITTED
//! that locks no gap between rows, so the application's inserts never wait for the service.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, anyhow, ensure};
use mysql::consts::ColumnType;
use mysql::prelude::Queryable;
use mysql::{Conn, DriverError, Error, MySqlError, OptsBuilder, Row, Value};

use crate::intake::table::{BATCH, COLUMNS, Cells};
use crate::settings::{SendTable, TableName};
use crate::storage::write::time;

/// For connecting, and for each answer. A stop or a reload may wait this long for a silent server.
const TIMEOUT: Duration = Duration::from_secs(10);

/// How long a row is left alone after the server has refused to update it.
const LEAVE_REFUSED: Duration = Duration::from_secs(30);

/// With no `sql_mode`, a value that a column cannot hold is cut to fit, and is no error. The
/// `wait_timeout` frees the locks of a node that is frozen or cut off.
const SESSION: [&str; 3] = [
    "SET NAMES utf8mb4",
    "SET SESSION time_zone = '+00:00', sql_mode = '', autocommit = 1, wait_timeout = 30,
        lock_wait_timeout = 5, innodb_lock_wait_timeout = 5",
    "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED",
];

const TIMES: [&str; 5] = [
    "send_at",
    "expires_at",
    "sent_at",
    "finished_at",
    "inserted_at",
];

/// The statement that makes a table.
pub(crate) fn create_table(name: &TableName) -> String {
    include_str!("table.sql").replace("{table}", &name.to_string())
}

/// Tells a row from every other, even after `TRUNCATE` or a restore has freed its id.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct RowKey {
    pub(super) id: i64,
    /// As MySQL writes it, in UTC.
    pub(super) inserted_at: String,
}

pub(super) struct NewRow {
    pub(super) key: RowKey,
    pub(super) cells: Cells,
}

/// What a row is to be told. Times are Unix milliseconds.
#[derive(Clone, Default)]
pub(super) struct RowUpdate {
    pub(super) row: RowKey,
    pub(super) message: i64,
    /// Of the message when this was read. It is not written.
    pub(super) revision: i64,
    pub(super) status: String,
    pub(super) parts: Option<i64>,
    pub(super) gateway: Option<String>,
    pub(super) possible_duplicate: Option<bool>,
    pub(super) error_code: Option<String>,
    pub(super) error: Option<String>,
    pub(super) sent_at: Option<i64>,
    pub(super) finished_at: Option<i64>,
}

impl RowUpdate {
    /// For a row that has the key of `message`, and sends nothing.
    pub(super) fn duplicate(row: RowKey, message: i64) -> Self {
        Self {
            row,
            message,
            status: "duplicate".into(),
            ..Self::default()
        }
    }

    /// Each column that is written, with its value as SQL. A text is in hex, and so needs no escape.
    fn literals(&self) -> [(&'static str, String); 9] {
        let or_null = |value: Option<String>| value.unwrap_or_else(|| "NULL".into());
        let text =
            |it: Option<&String>| or_null(it.map(|it| format!("_utf8mb4 X'{}'", hex::encode(it))));
        let number = |it: Option<i64>| or_null(it.map(|it| it.to_string()));
        let moment =
            |it: Option<i64>| or_null(it.map(|it| time(it).strftime("'%F %T%.3f'").to_string()));
        [
            ("status", text(Some(&self.status))),
            ("message_id", number(Some(self.message))),
            ("parts", number(self.parts)),
            ("gateway", text(self.gateway.as_ref())),
            (
                "possible_duplicate",
                number(self.possible_duplicate.map(i64::from)),
            ),
            ("error_code", text(self.error_code.as_ref())),
            ("error", text(self.error.as_ref())),
            ("sent_at", moment(self.sent_at)),
            ("finished_at", moment(self.finished_at)),
        ]
    }
}

pub(super) struct Connection {
    conn: Conn,
    table: TableName,
    /// Rows that a trigger or a constraint of the application's kept from being updated, and when.
    refused: HashMap<i64, Instant>,
}

impl Connection {
    /// Fails unless the table has its columns, and may be read, locked and updated.
    pub(super) fn open(source: &SendTable) -> Result<Self> {
        let options = OptsBuilder::from_opts(source.server.clone())
            .prefer_socket(false)
            .tcp_connect_timeout(Some(TIMEOUT))
            .read_timeout(Some(TIMEOUT))
            .write_timeout(Some(TIMEOUT))
            .init(SESSION.into());
        let conn = match Conn::new(options.clone()) {
            Err(Error::DriverError(DriverError::TlsNotSupported)) if source.is_tls_optional => {
                Conn::new(options.ssl_opts(None))
            }
            conn => conn,
        };
        let mut this = Self {
            conn: conn.map_err(explain)?,
            table: source.table.clone(),
            refused: HashMap::new(),
        };
        this.check_times()?;
        this.lock_new(&[])?;
        let nothing = this.update_statement(&[RowUpdate::default()]) + " WHERE FALSE";
        this.query(&nothing)?;
        this.query("ROLLBACK")?;
        Ok(this)
    }

    /// A `DATETIME` has no zone, so nobody could tell which moment it means.
    fn check_times(&mut self) -> Result<()> {
        let select = format!("SELECT {} FROM {} LIMIT 0", TIMES.join(", "), self.table);
        let result = self.conn.query_iter(select).map_err(explain)?;
        for (name, column) in TIMES.iter().zip(result.columns().as_ref()) {
            let is_timestamp = column.column_type() == ColumnType::MYSQL_TYPE_TIMESTAMP;
            ensure!(
                is_timestamp,
                "the column `{name}` must be a TIMESTAMP, {HINT}"
            );
        }
        Ok(())
    }

    /// The ids of the next batch of new rows that meet `condition`.
    pub(super) fn find_new(&mut self, condition: &str, after: i64) -> Result<Vec<i64>> {
        let select = format!(
            "SELECT id FROM {} WHERE status = 'new' AND {condition} AND id > {after}
             ORDER BY id LIMIT {BATCH}",
            self.table
        );
        self.query(&select)?.iter().map(read_id).collect()
    }

    /// Begins a transaction, and locks and reads those of the rows that are new and free.
    pub(super) fn lock_new(&mut self, ids: &[i64]) -> Result<Vec<NewRow>> {
        // A column may have been made wider. What this cuts is too long for a message either way.
        let cells = COLUMNS.map(|(column, _)| format!(", LEFT(`{column}`, 65535)"));
        let rows = self.begin(ids, &cells.concat(), "status = 'new'")?;
        let read = |row: &Row| {
            Ok(NewRow {
                key: read_key(row)?,
                cells: std::array::from_fn(|index| bytes(row, index + 2).map(Into::into)),
            })
        };
        rows.iter().map(read).collect()
    }

    /// Begins a transaction. Returns those of the rows that it has locked, and all that exist.
    pub(super) fn lock(&mut self, ids: &[i64]) -> Result<(HashSet<RowKey>, HashSet<RowKey>)> {
        let keys = |rows: Vec<Row>| rows.iter().map(read_key).collect::<Result<HashSet<_>>>();
        let locked = keys(self.begin(ids, "", "TRUE")?)?;
        Ok((locked, keys(self.query(&self.select(ids.iter(), ""))?)?))
    }

    /// Writes to rows that are locked, and ends the transaction. Returns what the server took.
    pub(super) fn commit(&mut self, outcomes: &[RowUpdate]) -> Result<Vec<RowUpdate>> {
        self.update(outcomes)?;
        self.query("COMMIT")?;
        let taken = (outcomes.iter()).filter(|it| !self.refused.contains_key(&it.row.id));
        Ok(taken.cloned().collect())
    }

    fn begin(&mut self, ids: &[i64], more_columns: &str, condition: &str) -> Result<Vec<Row>> {
        self.refused.retain(|_, at| at.elapsed() < LEAVE_REFUSED);
        let ids = ids.iter().filter(|id| !self.refused.contains_key(id));
        let select = self.select(ids, more_columns);
        self.query("START TRANSACTION")?;
        self.query(&format!(
            "{select} AND {condition} ORDER BY id FOR UPDATE SKIP LOCKED"
        ))
    }

    fn select<'a>(&self, ids: impl Iterator<Item = &'a i64>, more_columns: &str) -> String {
        // The NULL matches nothing, and keeps the list from being empty.
        let ids: String = ids.map(|id| format!(", {id}")).collect();
        format!(
            "SELECT id, inserted_at{more_columns} FROM {} FORCE INDEX (PRIMARY) WHERE id IN (NULL{ids})",
            self.table
        )
    }

    /// One statement for all. If the server refuses it, halving finds the rows that are at fault.
    fn update(&mut self, outcomes: &[RowUpdate]) -> Result<()> {
        if outcomes.is_empty() {
            return Ok(());
        }
        match (
            self.conn.query_drop(self.update_statement(outcomes)),
            outcomes,
        ) {
            (Err(Error::MySqlError(error)), [only]) if blames_a_row(&error) => {
                // The server's words may quote the row.
                let (table, row, error) = (self.table.to_string(), only.row.id, error.code);
                tracing::warn!(
                    table,
                    row,
                    error,
                    "MySQL refuses to have a row's outcome written"
                );
                self.refused.insert(row, Instant::now());
                Ok(())
            }
            (Err(Error::MySqlError(error)), _) if blames_a_row(&error) => {
                let (first, second) = outcomes.split_at(outcomes.len() / 2);
                self.update(first).and_then(|()| self.update(second))
            }
            (result, _) => result.map_err(explain),
        }
    }

    /// The hints keep the server from scanning the table, which would wait for others' locks.
    fn update_statement(&self, outcomes: &[RowUpdate]) -> String {
        let rows = outcomes.iter().map(|it| {
            let values = it
                .literals()
                .map(|(name, value)| format!(", {value} AS {name}"));
            format!("SELECT {} AS id{}", it.row.id, values.concat())
        });
        let set = (RowUpdate::default().literals()).map(|(name, _)| format!("t.{name} = o.{name}"));
        format!(
            "UPDATE ({}) o STRAIGHT_JOIN {} t FORCE INDEX (PRIMARY) ON t.id = o.id SET {}",
            Vec::from_iter(rows).join(" UNION ALL "),
            self.table,
            set.join(", "),
        )
    }

    fn query(&mut self, sql: &str) -> Result<Vec<Row>> {
        self.conn.query(sql).map_err(explain)
    }
}

const HINT: &str = "as in the table that `shiftwork-sms send-table` prints";

/// Bad data, a constraint, a trigger's `SIGNAL`, or a check of MySQL's, which has no state of its own.
fn blames_a_row(error: &MySqlError) -> bool {
    error.state.starts_with("22")
        || error.state.starts_with("23")
        || matches!(error.code, 1644 | 3819)
}

/// The driver's own words begin with the names of its types.
fn explain(error: Error) -> anyhow::Error {
    use std::io::ErrorKind::{TimedOut, WouldBlock};
    let io = match &error {
        Error::IoError(io) => Some(io),
        Error::CodecError(it) => std::error::Error::source(it).and_then(|it| it.downcast_ref()),
        _ => None,
    };
    match (&error, io) {
        (_, Some(io)) if matches!(io.kind(), TimedOut | WouldBlock) => {
            anyhow!("MySQL has not answered for {TIMEOUT:?}")
        }
        (_, Some(io)) => anyhow!("the connection to MySQL failed: {io}"),
        (Error::MySqlError(it), _) => match it.code {
            1054 | 1146 => anyhow!("{}; it must be {HINT}", it.message),
            1064 => anyhow!("this needs MySQL 8.0 or MariaDB 10.6, or later: {it}"),
            _ => anyhow!("{it}"),
        },
        (Error::DriverError(it), _) => anyhow!("{it}"),
        _ => anyhow!("{error}"),
    }
}

/// The text protocol gives every value but NULL as bytes.
fn bytes(row: &Row, column: usize) -> Option<&[u8]> {
    match row.as_ref(column)? {
        Value::Bytes(bytes) => Some(bytes),
        _ => None,
    }
}

fn read_id(row: &Row) -> Result<i64> {
    let id = bytes(row, 0).and_then(|id| str::from_utf8(id).ok()?.parse().ok());
    id.with_context(|| format!("the column `id` must be a BIGINT, {HINT}"))
}

fn read_key(row: &Row) -> Result<RowKey> {
    Ok(RowKey {
        id: read_id(row)?,
        inserted_at: String::from_utf8_lossy(bytes(row, 1).unwrap_or_default()).into(),
    })
}
