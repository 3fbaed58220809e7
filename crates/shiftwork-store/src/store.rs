//! The handle that puts the writer, the readers and the hints together.

use std::fmt;
use std::sync::atomic::AtomicI64;
use std::sync::{Arc, Once};
use std::time::Duration;

use crate::connection::{Access, Database};
use crate::dialect::Dialect;
use crate::error::{Error, Result};
use crate::hints::{Hints, Subscription};
use crate::pending::Pending;
use crate::postgres::{self, Postgres, is_postgres_url};
use crate::readers::Readers;
use crate::sqlite::{DispatchLock, Sqlite};
use crate::tx::Tx;
use crate::writer::{self, OnOutage, Stats, Write, Writer};
use crate::{migrate, params};

const CHECK_TIMEOUT: Duration = Duration::from_secs(3);

/// An open database. Clones share it, and dropping the last waits for the writes that are queued.
#[derive(Clone)]
pub struct Store(Arc<Parts>);

struct Parts {
    id: i64,
    backend: Backend,
    readers: Readers,
    writer: Writer,
    hints: Arc<Hints>,
    listening: Once,
    #[cfg(feature = "testing")]
    skew: Arc<AtomicI64>,
}

enum Backend {
    Sqlite(Arc<Sqlite>),
    Postgres(Arc<Postgres>),
}

impl Store {
    /// Connects to a `postgres://` URL, or opens a SQLite file, which it creates if need be.
    pub fn open(location: &str) -> Result<Self> {
        let (database, backend): (Arc<dyn Database>, _) = if is_postgres_url(location) {
            let postgres = Arc::new(Postgres::new(location)?);
            (postgres.clone(), Backend::Postgres(postgres))
        } else {
            let sqlite = Arc::new(Sqlite::create(location)?);
            (sqlite.clone(), Backend::Sqlite(sqlite))
        };
        let id = fastrand::i64(1..);
        let (hints, skew) = (Arc::<Hints>::default(), Arc::<AtomicI64>::default());
        let connection = database.connect(Access::Write)?;
        let store = Self(Arc::new(Parts {
            id,
            backend,
            readers: Readers::new(database, skew.clone()),
            writer: Writer::start(id, connection, hints.clone(), skew.clone())?,
            hints,
            listening: Once::new(),
            #[cfg(feature = "testing")]
            skew,
        }));
        store.migrate("store", &[writer::RECEIPTS])?;
        Ok(store)
    }

    /// Which database this is.
    pub fn dialect(&self) -> Dialect {
        match self.0.backend {
            Backend::Sqlite(_) => Dialect::Sqlite,
            Backend::Postgres(_) => Dialect::Postgres,
        }
    }

    /// Runs those of an owner's `steps` that the database has not had, all in one transaction.
    ///
    /// Any number of processes may do so at once. A database that has had more steps is refused.
    pub fn migrate(&self, owner: &str, steps: &[&str]) -> Result<()> {
        while !self.read(|tx| migrate::is_current(tx, owner, steps.len()))? {
            let owner = owner.to_owned();
            let steps: Vec<_> = steps.iter().map(|&step| step.to_owned()).collect();
            if !self
                .write(move |tx| migrate::try_upgrade(tx, &owner, &steps))
                .wait()?
            {
                std::thread::sleep(Duration::from_millis(50));
            }
        }
        Ok(())
    }

    /// Queues a write, whose result comes once it is on disk. This never blocks.
    ///
    /// Writes run in order, many to a commit. The closure must do only SQL, for it may be run
    /// again. If it fails, it alone is undone. A write that ends as unavailable may still have been
    /// committed, if the connection broke at that moment.
    pub fn write<T: Send + 'static>(
        &self,
        write: impl FnMut(&mut Tx<'_>) -> Result<T> + Send + 'static,
    ) -> Pending<T> {
        let (complete, pending) = Pending::promised();
        self.write_then(write, complete);
        pending
    }

    /// Like [`write`](Self::write), but gives the result to `then`, which must not wait: it runs
    /// on the writer's thread.
    pub fn write_then<T: Send + 'static>(
        &self,
        write: impl FnMut(&mut Tx<'_>) -> Result<T> + Send + 'static,
        then: impl FnOnce(Result<T>) + Send + 'static,
    ) {
        self.0
            .writer
            .submit(Write::new(OnOutage::Fail, write, then));
    }

    /// Like [`write`](Self::write), but outlasts an outage, and is committed exactly once.
    ///
    /// It ends as unavailable only if the store is closed first.
    pub fn write_retrying<T: Send + 'static>(
        &self,
        write: impl FnMut(&mut Tx<'_>) -> Result<T> + Send + 'static,
    ) -> Pending<T> {
        let (complete, pending) = Pending::promised();
        self.0
            .writer
            .submit(Write::new(OnOutage::Retry, write, complete));
        pending
    }

    /// Runs queries on one snapshot, on the calling thread. The writer is not held up.
    pub fn read<T>(&self, read: impl FnOnce(&mut Tx<'_>) -> Result<T>) -> Result<T> {
        self.0.readers.read(read)
    }

    /// Whether the database takes writes now. Blocks for three seconds at most.
    pub fn check(&self) -> Result<()> {
        if let Some(error) = self.0.writer.recent_failure() {
            return Err(error);
        }
        self.write(|tx| tx.execute("DELETE FROM shiftwork_receipts WHERE writer = 0", params![]))
            .wait_timeout(CHECK_TIMEOUT)
            .unwrap_or_else(|_| Err(Error::unavailable("it does not answer")))
            .map(drop)
    }

    /// What the writer has done so far.
    pub fn stats(&self) -> Stats {
        self.0.writer.stats()
    }

    /// Calls `callback`, which must not wait, after commits that [`notify`](Tx::notify) `channel`.
    ///
    /// This is a hint, and the caller must poll as well. It does not cross processes on SQLite, nor
    /// a connection pooler on PostgreSQL.
    pub fn listen(
        &self,
        channel: &str,
        callback: impl Fn() + Send + Sync + 'static,
    ) -> Subscription {
        let Parts {
            id,
            backend,
            hints,
            listening,
            ..
        } = &*self.0;
        let subscription = hints.subscribe(channel, Arc::new(callback));
        if let Backend::Postgres(database) = backend {
            listening.call_once(|| postgres::listen(database.clone(), *id, Arc::downgrade(hints)));
        }
        subscription
    }

    /// The lock that elects one process to dispatch `name`. PostgreSQL has none, and needs none.
    pub fn dispatch_lock(&self, name: &str) -> Result<Option<DispatchLock>> {
        match &self.0.backend {
            Backend::Sqlite(sqlite) => sqlite.dispatch_lock(name).map(Some),
            Backend::Postgres(_) => Ok(None),
        }
    }

    /// Steps the database's clock, as this store sees it, forward or back.
    #[cfg(feature = "testing")]
    pub fn step_clock(&self, milliseconds: i64) {
        self.0
            .skew
            .fetch_add(milliseconds, std::sync::atomic::Ordering::Relaxed);
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Store").field(&self.dialect()).finish()
    }
}
