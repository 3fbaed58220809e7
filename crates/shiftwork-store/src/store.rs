//! The handle that puts the writers, the readers and the hints together.

use std::fmt;
use std::path::Path;
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Once, OnceLock};
use std::time::Duration;

use crate::connection::{Access, Database};
use crate::dialect::Dialect;
use crate::dispatch_lock::DispatchLock;
use crate::error::{Error, Result};
use crate::hints::{Announce, Hints, Subscription};
use crate::pending::Pending;
use crate::readers::Readers;
use crate::tx::Tx;
use crate::writer::{self, Common, OnOutage, Stats, Write, Writer};
use crate::{migrate, params};

const CHECK_TIMEOUT: Duration = Duration::from_secs(3);

/// The most writes that share a commit.
const MAX_BATCH: usize = 1024;
/// The most connections for [`Via::Pool`].
const POOL: usize = 6;
/// A thousand years in milliseconds, so that no time can overflow.
const MAX_SKEW: i64 = 1000 * 365 * 24 * 3600 * 1000;

/// An open database. Clones share it, and dropping the last waits for the writes that are queued.
#[derive(Clone)]
pub struct Store(Arc<Inner>, Via);

/// Which connection to PostgreSQL a write goes by, so that slow work holds up neither intake nor a
/// lease. SQLite has one writer, and treats all as [`Via::GroupCommit`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Via {
    /// Writes run in order, and all that wait share one commit.
    GroupCommit,
    /// Each write has a transaction to itself, beside others, so it may wait for locks.
    Pool,
    /// Each write has a transaction to itself, on a connection that is kept for renewing leases.
    Lease,
}

struct Inner {
    id: i64,
    readers: Readers,
    common: Arc<Common>,
    shared: Writer,
    pool: Writer,
    lease: Writer,
    hints: Arc<Hints>,
    listening: Once,
}

impl Store {
    /// Connects to a `postgres://` URL, or opens a SQLite file, which it creates if need be.
    pub fn open(location: &str) -> Result<Self> {
        Self::on(database_at(location)?)
    }

    /// Creates a SQLite file that is deleted when the store is closed.
    #[cfg(feature = "sqlite")]
    pub fn temporary() -> Result<Self> {
        Self::on(Arc::new(crate::sqlite::Sqlite::temporary()?))
    }

    fn on(database: Arc<dyn Database>) -> Result<Self> {
        let id = fastrand::i64(1..);
        let (hints, skew) = (Arc::<Hints>::default(), Arc::<AtomicI64>::default());
        let connection = database.connect(Access::Write)?;
        let common = Arc::new(Common {
            database: database.clone(),
            skew: skew.clone(),
            announce: announcer(id, database.clone(), hints.clone()),
            counters: writer::Counters::default(),
        });
        let inner = Inner {
            id,
            readers: Readers::new(database, skew),
            shared: Writer::new(common.clone(), 1, MAX_BATCH),
            pool: Writer::new(common.clone(), POOL, 1),
            lease: Writer::new(common.clone(), 1, 1),
            common,
            hints,
            listening: Once::new(),
        };
        inner.shared.grow(Some(connection))?;
        let store = Self(Arc::new(inner), Via::GroupCommit);
        store.migrate("store", &[writer::RECEIPTS])?;
        Ok(store)
    }

    /// The same store, with its writes going another way. A new store's are [`Via::GroupCommit`].
    pub fn via(&self, via: Via) -> Self {
        Self(self.0.clone(), via)
    }

    /// Which database this is.
    pub fn dialect(&self) -> Dialect {
        self.database().dialect()
    }

    /// Its file, on SQLite.
    pub fn path(&self) -> Option<&Path> {
        self.database().path()
    }

    /// Runs those of an owner's `steps` that the database has not had, all in one transaction.
    ///
    /// Any number of processes may do so at once. A database that has had more steps is refused.
    pub fn migrate(&self, owner: &str, steps: &[&str]) -> Result<()> {
        self.migrate_unless(owner, steps, |_, _| Ok(()))
    }

    /// Like [`migrate`](Self::migrate), but `guard` is first given the stored version, in the same
    /// transaction, and may refuse.
    pub fn migrate_unless(
        &self,
        owner: &str,
        steps: &[&str],
        guard: impl Fn(&mut Tx<'_>, usize) -> Result<()> + Send + Sync + 'static,
    ) -> Result<()> {
        let guard = Arc::new(guard);
        while !self.read(|tx| migrate::is_current(tx, owner, steps.len()))? {
            let (owner, guard) = (owner.to_owned(), guard.clone());
            let steps: Vec<_> = steps.iter().map(|&step| step.to_owned()).collect();
            if !self.upgrade(move |tx| migrate::try_upgrade(tx, &owner, &steps, &*guard))? {
                std::thread::sleep(Duration::from_millis(50));
            }
        }
        Ok(())
    }

    /// SQLite's writer keeps in memory the pages that it needs to undo a statement. A migration
    /// that rewrites a table has too many for that, so it gets a connection of its own.
    fn upgrade(
        &self,
        upgrade: impl Fn(&mut Tx<'_>) -> Result<bool> + Send + 'static,
    ) -> Result<bool> {
        if self.dialect() == Dialect::Postgres {
            return self.write(upgrade).wait();
        }
        let mut connection = self.database().connect(Access::Write)?;
        connection.control("PRAGMA temp_store = FILE")?;
        // Otherwise a rename checks the application's own views, triggers and indexes too, and
        // fails on one that needs a collation or an extension of the application's.
        connection.control("PRAGMA writable_schema = ON")?;
        let mut tx = Tx::begin(&mut *connection, 0)?;
        let is_upgraded = upgrade(&mut tx)?;
        tx.commit().map(|()| is_upgraded)
    }

    /// Queues a write, whose result comes once it is on disk. This never blocks.
    ///
    /// The closure must do only SQL, for it may be run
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
        self.writer()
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
        self.writer()
            .submit(Write::new(OnOutage::Retry, write, complete));
        pending
    }

    /// Runs queries on one snapshot, on the calling thread. The writer is not held up.
    pub fn read<T>(&self, read: impl FnOnce(&mut Tx<'_>) -> Result<T>) -> Result<T> {
        self.0.readers.read(read)
    }

    /// Whether the database takes writes now. Blocks for three seconds at most.
    pub fn check(&self) -> Result<()> {
        if let Some(error) = self.0.common.counters.recent_failure() {
            return Err(error);
        }
        self.via(Via::GroupCommit)
            .write(|tx| tx.execute("DELETE FROM shiftwork_receipts WHERE writer = 0", params![]))
            .wait_timeout(CHECK_TIMEOUT)
            .unwrap_or_else(|_| Err(Error::unavailable("it does not answer")))
            .map(drop)
    }

    /// What the writers have done so far.
    pub fn stats(&self) -> Stats {
        self.0.common.counters.stats()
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
        let Inner {
            id,
            hints,
            listening,
            ..
        } = &*self.0;
        let subscription = hints.subscribe(channel, Arc::new(callback));
        listening.call_once(|| self.database().clone().listen(*id, Arc::downgrade(hints)));
        subscription
    }

    /// Calls those who [`listen`](Self::listen) on `channel`, as if a commit had notified it. This
    /// never blocks.
    pub fn announce(&self, channel: &str) {
        (self.0.common.announce)(channel);
    }

    /// The lock that elects one process to dispatch `name`. PostgreSQL has none, and needs none.
    pub fn dispatch_lock(&self, name: &str) -> Result<Option<DispatchLock>> {
        self.database().dispatch_lock(name)
    }

    /// Whether some process holds a [`dispatch_lock`](Self::dispatch_lock), of any name.
    pub fn has_dispatch_lock_holder(&self) -> bool {
        self.database().has_dispatch_lock_holder()
    }

    /// Steps the database's clock, as this store sees it, forward or back. It is meant for tests.
    pub fn step_clock(&self, milliseconds: i64) {
        let step = |skew: i64| Some(skew.saturating_add(milliseconds).clamp(-MAX_SKEW, MAX_SKEW));
        let _ = (self.0.common.skew).fetch_update(Ordering::Relaxed, Ordering::Relaxed, step);
        // Something may be due now.
        self.0.hints.announce(|_| true);
    }

    fn database(&self) -> &Arc<dyn Database> {
        &self.0.common.database
    }

    fn writer(&self) -> &Writer {
        match (self.dialect(), self.1) {
            (Dialect::Sqlite, _) | (_, Via::GroupCommit) => &self.0.shared,
            (_, Via::Pool) => &self.0.pool,
            (_, Via::Lease) => &self.0.lease,
        }
    }
}

fn database_at(location: &str) -> Result<Arc<dyn Database>> {
    let needs = |what, feature| {
        let advice = format!("{what} needs the feature `{feature}` of shiftwork-outbox");
        Err(Error::invalid(advice))
    };
    #[allow(unreachable_patterns, reason = "a feature may be off")]
    match Dialect::of(location) {
        #[cfg(feature = "postgres")]
        Dialect::Postgres => Ok(Arc::new(crate::postgres::Postgres::new(location)?)),
        #[cfg(feature = "sqlite")]
        Dialect::Sqlite => Ok(Arc::new(crate::sqlite::Sqlite::create(location)?)),
        Dialect::Postgres => needs("a postgres:// URL", "postgres"),
        Dialect::Sqlite => needs(
            "the location does not begin with postgres://, and a file",
            "sqlite",
        ),
    }
}

/// Tells this process's listeners of a commit, and on PostgreSQL those of the others.
fn announcer(id: i64, database: Arc<dyn Database>, hints: Arc<Hints>) -> Announce {
    let notifier = OnceLock::new();
    Box::new(move |channel| {
        hints.announce(|listened| listened == channel);
        if let Some(notify) = notifier.get_or_init(|| database.clone().notifier(id)) {
            notify(channel);
        }
    })
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Store").field(&self.dialect()).finish()
    }
}
