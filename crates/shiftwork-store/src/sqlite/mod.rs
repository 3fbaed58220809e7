//! SQLite: a write-ahead log that is synced at every commit.

mod location;
mod turnstile;

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::thread::sleep;
use std::time::{Duration, Instant, SystemTime};

use rusqlite::config::DbConfig;
use rusqlite::types::{Value as SqliteValue, ValueRef};
use rusqlite::{ErrorCode, OpenFlags, Statement};
use tempfile::TempDir;

use self::turnstile::Turnstile;
use crate::batch::Batch;
use crate::connection::{Access, Connection, Database, Sink};
use crate::dialect::Dialect;
use crate::dispatch_lock::DispatchLock;
use crate::error::{Error, ErrorKind, Result};
use crate::reply::Reply;
use crate::value::{Param, Row, Value};

const CACHED_STATEMENTS: usize = 256;

/// The log is folded back every 16 MiB, so that busy pages are copied less often than by default.
const WRITER_SETTINGS: &str = "
    PRAGMA synchronous = FULL;
    PRAGMA fullfsync = ON;
    PRAGMA cache_size = -16384;
    PRAGMA temp_store = MEMORY;
    PRAGMA wal_autocheckpoint = 4096;
    PRAGMA journal_size_limit = 67108864;";

pub(crate) struct Sqlite {
    path: PathBuf,
    locks: PathBuf,
    /// Holds a temporary database, and is deleted with it.
    _folder: Option<TempDir>,
}

impl Sqlite {
    /// Creates the file and the folder of locks beside it, unless they are there.
    pub(crate) fn create(location: &str) -> Result<Self> {
        let location = &location::path(location)?;
        let refused = |error| Error::invalid(format!("{location}: {error}"));
        // SQLite must be the one to open it: closing a file drops all this process's locks on it.
        if !fs::exists(location).map_err(refused)? {
            let path = std::path::absolute(location).map_err(refused)?;
            rusqlite::Connection::open(path).map_err(|_| {
                Error::invalid(format!(
                    "cannot create {location}: is its folder there, and writable?"
                ))
            })?;
        }
        // Every path to one file must lead to the same locks.
        let path = fs::canonicalize(location).map_err(refused)?;
        if path.is_dir() {
            return Err(Error::invalid(format!("{location} is a folder")));
        }
        let mut locks = path.clone().into_os_string();
        locks.push("-locks");
        Ok(Self {
            path,
            locks: locks.into(),
            _folder: None,
        })
    }

    pub(crate) fn temporary() -> Result<Self> {
        let folder = TempDir::with_prefix("shiftwork-")
            .map_err(|error| Error::invalid(format!("cannot make a temporary folder: {error}")))?;
        let path = folder.path().join("temporary.db");
        let location = path.to_str();
        let location =
            location.ok_or_else(|| Error::invalid("the temporary folder's path is not UTF-8"))?;
        Ok(Self {
            _folder: Some(folder),
            ..Self::create(location)?
        })
    }

    fn lock_file(&self, name: &str) -> Result<File> {
        let path = self.locks.join(name);
        fs::create_dir_all(&self.locks)
            .and_then(|()| {
                File::options()
                    .write(true)
                    .create(true)
                    .truncate(false)
                    .open(&path)
            })
            .map_err(|error| Error::invalid(format!("{}: {error}", path.display())))
    }

    fn open(&self, access: Access) -> Result<rusqlite::Connection> {
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        #[allow(unused_mut, reason = "only newer versions of rusqlite need it")]
        let mut driver =
            rusqlite::Connection::open_with_flags(&self.path, flags).map_err(classify)?;
        // Otherwise a statement is planned again whenever a parameter might suit a partial index.
        driver
            .set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)
            .map_err(classify)?;
        driver
            .busy_handler(Some(wait_while_busy))
            .map_err(classify)?;
        driver.set_prepared_statement_cache_capacity(CACHED_STATEMENTS);
        rusqlite::vtab::array::load_module(&driver).map_err(classify)?;
        let settings = match access {
            Access::Read => "PRAGMA query_only = ON",
            Access::Write => {
                self.start_log(&driver)?;
                WRITER_SETTINGS
            }
        };
        driver.execute_batch(settings).map_err(classify)?;
        Ok(driver)
    }

    fn start_log(&self, driver: &rusqlite::Connection) -> Result<()> {
        let refused = |cause| Error::invalid(format!("{}: {cause}", self.path.display()));
        // When two processes switch at once, SQLite fails one without calling its busy handler.
        let started = Instant::now();
        loop {
            match driver.query_row("PRAGMA journal_mode = WAL", [], |row| {
                row.get::<_, String>(0)
            }) {
                Ok(mode) if mode == "wal" => return Ok(()),
                Ok(_) => return Err(refused("it cannot have a write-ahead log".to_owned())),
                Err(error) if error.sqlite_error_code() != Some(ErrorCode::DatabaseBusy) => {
                    return Err(refused(error.to_string()));
                }
                Err(error) if started.elapsed() > BUSY_FOR => return Err(classify(error)),
                Err(_) => sleep(BUSY_POLL),
            }
        }
    }
}

impl Database for Sqlite {
    fn dialect(&self) -> Dialect {
        Dialect::Sqlite
    }

    fn connect(&self, access: Access) -> Result<Box<dyn Connection>> {
        let driver = self.open(access)?;
        let turnstile = match access {
            Access::Read => None,
            Access::Write => Some(Turnstile::new(self.lock_file("turnstile")?)),
        };
        Ok(Box::new(SqliteConnection {
            driver,
            turnstile,
            translated: RefCell::default(),
            began: (0, Instant::now()),
        }))
    }

    fn path(&self) -> Option<&Path> {
        Some(&self.path)
    }

    fn dispatch_lock(&self, name: &str) -> Result<Option<DispatchLock>> {
        let held = self.lock_file(&format!("{name}.held"))?;
        let wanted = self.lock_file(&format!("{name}.wanted"))?;
        Ok(Some(DispatchLock::new(held, wanted)))
    }

    fn has_dispatch_lock_holder(&self) -> bool {
        let files = fs::read_dir(&self.locks).into_iter().flatten().flatten();
        let mut held = files.filter(|file| file.path().extension() == Some("held".as_ref()));
        held.any(|file| File::open(file.path()).is_ok_and(|file| file.try_lock_shared().is_err()))
    }
}

const BUSY_FOR: Duration = Duration::from_secs(4);
const BUSY_POLL: Duration = Duration::from_micros(500);

/// SQLite's own handler backs off to 100 ms, which would be added to an urgent message's time.
fn wait_while_busy(tries: i32) -> bool {
    thread_local!(static BUSY_SINCE: Cell<Instant> = Cell::new(Instant::now()));
    if tries == 0 {
        BUSY_SINCE.set(Instant::now());
    }
    sleep(BUSY_POLL);
    BUSY_SINCE.get().elapsed() < BUSY_FOR
}

struct SqliteConnection {
    driver: rusqlite::Connection,
    /// Only a writer has one.
    turnstile: Option<Turnstile>,
    translated: RefCell<HashMap<String, String>>,
    began: (i64, Instant),
}

impl SqliteConnection {
    fn prepare(&self, sql: &str) -> rusqlite::Result<rusqlite::CachedStatement<'_>> {
        let mut known = self.translated.borrow_mut();
        if let Some(translated) = known.get(sql) {
            return self.driver.prepare_cached(translated);
        }
        if known.len() >= CACHED_STATEMENTS {
            known.clear();
        }
        let translated = known
            .entry(sql.to_owned())
            .or_insert(Dialect::Sqlite.translate(sql));
        self.driver.prepare_cached(translated)
    }

    fn run_each(&self, sql: &str, runs: &[&[Param<'_>]], sink: Sink<'_>) -> Result<u64> {
        let mut statement = self.prepare(sql).map_err(classify)?;
        let columns = statement.column_count();
        let (mut changed, mut row) = (0, Row::default());
        for params in runs {
            bind(&mut statement, params).map_err(classify)?;
            if columns == 0 {
                changed += statement.raw_execute().map_err(classify)? as u64;
                continue;
            }
            let mut rows = statement.raw_query();
            while let Some(found) = rows.next().map_err(classify)? {
                changed += 1;
                row.0.clear();
                row.0
                    .extend((0..columns).map(|index| value(found.get_ref_unwrap(index))));
                sink(&mut row)?;
            }
        }
        Ok(changed)
    }

    fn collect(&self, sql: &str, runs: &[&[Param<'_>]]) -> Result<Reply> {
        let mut rows = Vec::new();
        self.run_each(sql, runs, &mut |row| {
            rows.push(std::mem::take(row));
            Ok(())
        })?;
        Ok(Reply::ready(rows))
    }

    /// Much cheaper than `RETURNING`.
    fn insert(&self, sql: &str, runs: &[&[Param<'_>]]) -> rusqlite::Result<Reply> {
        let mut statement = self.prepare(sql)?;
        let ids = runs.iter().map(|params| {
            bind(&mut statement, params)?;
            statement.raw_execute()?;
            Ok(Row(vec![Value::Int(self.driver.last_insert_rowid())]))
        });
        ids.collect::<rusqlite::Result<_>>().map(Reply::ready)
    }
}

impl Connection for SqliteConnection {
    fn dialect(&self) -> Dialect {
        Dialect::Sqlite
    }

    fn begin(&mut self) -> Result<()> {
        let start = |sql| self.driver.execute_batch(sql).map_err(classify);
        match &self.turnstile {
            Some(turnstile) => turnstile.pass(|| start("BEGIN IMMEDIATE"))?,
            None => start("BEGIN")?,
        }
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        self.began = (now.as_millis() as i64, Instant::now());
        Ok(())
    }

    fn clock(&mut self) -> Result<(i64, Instant)> {
        Ok(self.began)
    }

    fn send(&mut self, sql: &str, params: &[Param<'_>]) -> Result<Reply> {
        self.collect(sql, &[params])
    }

    fn send_batch(&mut self, batch: Batch<'_>, rows: &[&[Param<'_>]]) -> Result<Reply> {
        let sql = batch.for_one_row(rows[0].len());
        let reply = match batch {
            Batch::InsertReturningId { .. } => self.insert(&sql, rows).map_err(classify),
            _ => self.collect(&sql, rows),
        };
        reply.map_err(|error| error.in_statement(&sql))
    }

    fn round_trips(&self) -> u64 {
        0
    }

    fn flush(&mut self) -> Result<()> {
        Ok(())
    }

    fn run(&mut self, sql: &str, params: &[Param<'_>], sink: Sink<'_>) -> Result<u64> {
        self.run_each(sql, &[params], sink)
    }

    fn control(&mut self, sql: &str) -> Result<()> {
        self.driver.execute_batch(sql).map_err(classify)
    }

    fn script(&mut self, sql: &str) -> Result<()> {
        self.control(&Dialect::Sqlite.translate(sql))
    }

    fn rollback(&mut self) {
        // It fails if SQLite has rolled back by itself, as it may on a full disk.
        let _ = self.control("ROLLBACK");
    }
}

fn bind(statement: &mut Statement<'_>, params: &[Param<'_>]) -> rusqlite::Result<()> {
    fn list<T: Into<SqliteValue>>(values: impl Iterator<Item = T>) -> Rc<Vec<SqliteValue>> {
        Rc::new(values.map(T::into).collect())
    }
    let expected = statement.parameter_count();
    if params.len() != expected {
        return Err(rusqlite::Error::InvalidParameterCount(
            params.len(),
            expected,
        ));
    }
    (1usize..)
        .zip(params)
        .try_for_each(|(at, param)| match *param {
            Param::Int(value) => statement.raw_bind_parameter(at, value),
            Param::Bool(value) => statement.raw_bind_parameter(at, value),
            Param::Text(value) => statement.raw_bind_parameter(at, value),
            Param::Bytes(value) => statement.raw_bind_parameter(at, value),
            Param::Ints(all) => statement.raw_bind_parameter(at, list(all.iter().copied())),
            Param::Strings(all) => statement.raw_bind_parameter(at, list(all.iter().cloned())),
            Param::Strs(all) => {
                statement.raw_bind_parameter(at, list(all.iter().map(|&text| text.to_owned())))
            }
        })
}

fn value(found: ValueRef<'_>) -> Value {
    match found {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(number) => Value::Int(number),
        ValueRef::Real(number) => Value::Text(number.to_string()),
        // Another program may have stored anything as text.
        ValueRef::Text(bytes) => String::from_utf8(bytes.to_vec())
            .map_or_else(|error| Value::Bytes(error.into_bytes()), Value::Text),
        ValueRef::Blob(bytes) => Value::Bytes(bytes.to_vec()),
    }
}

fn classify(error: rusqlite::Error) -> Error {
    let kind = match error.sqlite_error_code() {
        Some(
            ErrorCode::DatabaseBusy
            | ErrorCode::DatabaseLocked
            | ErrorCode::DiskFull
            | ErrorCode::SystemIoFailure
            | ErrorCode::OutOfMemory
            | ErrorCode::CannotOpen
            | ErrorCode::FileLockingProtocolFailed,
        ) => ErrorKind::Unavailable,
        Some(
            ErrorCode::NotADatabase
            | ErrorCode::DatabaseCorrupt
            | ErrorCode::PermissionDenied
            | ErrorCode::ReadOnly,
        ) => ErrorKind::Invalid,
        Some(ErrorCode::ConstraintViolation) => ErrorKind::Constraint,
        _ => ErrorKind::Bug,
    };
    Error::new(kind, error.to_string())
}
