//! The handle that applications hold.

use std::ffi::OsStr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use shiftwork_store::{Pending, Store, Tx, Via};

use crate::dispatch::{Delivery, DispatcherBuilder, Outcome};
use crate::engine::{self, milliseconds};
use crate::error::{Error, Result};
use crate::item::{Enqueued, Id, Item, check_key, check_topic};
use crate::periodic::Scheduler;
use crate::record::{self, Counts, Record};
use crate::state::State;
use crate::{control, enqueue, history, intake, keys, metrics};

/// An outbox in one database. Clones share its connections.
///
/// Its methods block, except for the `_async` ones and [`wake`](Self::wake). Those that change
/// something return once the change is on disk, and plain enqueues share their commits.
/// Any of them may fail as [`Unavailable`](crate::ErrorKind::Unavailable), and those that take an
/// item or a topic as [`Invalid`](crate::ErrorKind::Invalid).
///
/// ```
/// use shiftwork_outbox::{Item, Outbox, State};
///
/// # let scratch = shiftwork_store::testing::Scratch::sqlite();
/// # let path = scratch.location();
/// let outbox = Outbox::open(path)?;
/// let id = outbox.enqueue(Item::new("email", "Your order has shipped"))?;
/// assert_eq!(outbox.counts("email")?.queued, 1);
///
/// assert!(outbox.cancel(id)?);
/// assert_eq!(outbox.get(id)?.unwrap().state, State::Cancelled);
/// # Ok::<(), shiftwork_outbox::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Outbox {
    pub(crate) store: Store,
    pub(crate) scheduler: Arc<Scheduler>,
}

impl Outbox {
    /// Opens a SQLite file, which is created if need be, or connects to a `postgres://` URL.
    ///
    /// It makes its tables or brings them up to date, and leaves all other tables alone. Tables
    /// from a later release are refused as [`TooNew`](crate::ErrorKind::TooNew).
    pub fn open(location: impl AsRef<OsStr>) -> Result<Self> {
        let location = location.as_ref().to_str();
        Self::on(Store::open(
            location.ok_or_else(|| Error::invalid("the path is not UTF-8"))?,
        )?)
    }

    /// For tests: an empty outbox in a SQLite file, which is deleted when the last clone and
    /// dispatcher are gone.
    ///
    /// ```
    /// use shiftwork_outbox::{Item, Outbox, Outcome};
    /// use std::time::Duration;
    ///
    /// const DAY: Duration = Duration::from_secs(24 * 3600);
    /// let outbox = Outbox::temporary()?;
    /// outbox.enqueue(Item::new("email", "How was your tea?").delay(DAY))?;
    /// assert_eq!(outbox.run_due("email", |_| Outcome::Done)?, 0);
    /// outbox.advance_clock(DAY);
    /// assert_eq!(outbox.run_due("email", |_| Outcome::Done)?, 1);
    /// # Ok::<(), shiftwork_outbox::Error>(())
    /// ```
    #[cfg(feature = "sqlite")]
    pub fn temporary() -> Result<Self> {
        Self::on(Store::temporary()?)
    }

    /// Its file, on SQLite. Open that with your own driver to share a transaction with the outbox.
    pub fn path(&self) -> Option<&Path> {
        self.store.path()
    }

    /// An outbox in a store that is open already. It is outside the compatibility promise.
    #[doc(hidden)]
    pub fn on(store: Store) -> Result<Self> {
        engine::migrate(&store)?;
        let scheduler = Arc::default();
        Ok(Self { store, scheduler })
    }

    /// Stores an item, and returns its id once it is on disk.
    pub fn enqueue(&self, item: Item) -> Result<Id> {
        Ok(self.enqueue_all([item])?[0])
    }

    /// Stores all of the items or none, and returns their ids in order.
    pub fn enqueue_all(&self, items: impl IntoIterator<Item = Item>) -> Result<Vec<Id>> {
        let stored = self.begin_enqueue(items.into_iter().collect(), false)?;
        Ok(stored.wait()?.into_iter().map(Enqueued::id).collect())
    }

    /// Like [`enqueue`](Self::enqueue), on any async runtime. Once the future has been polled, the
    /// item is stored even if the future is dropped.
    pub async fn enqueue_async(&self, item: Item) -> Result<Id> {
        Ok(self.begin_enqueue(vec![item], false)?.await?[0].id())
    }

    /// Like [`enqueue`](Self::enqueue), and tells whether the item's key was new. A row of the
    /// intake table that has the key counts.
    ///
    /// ```
    /// use shiftwork_outbox::{Enqueued, Item, Outbox};
    ///
    /// # let scratch = shiftwork_store::testing::Scratch::sqlite();
    /// # let outbox = Outbox::open(scratch.location())?;
    /// let reminder = |text: &str| Item::new("email", text).key("visit-7");
    /// let first = outbox.enqueue_keyed(reminder("Monday"))?.id();
    /// assert_eq!(outbox.enqueue_keyed(reminder("Tuesday"))?, Enqueued::Known(first));
    ///
    /// let moved = outbox.enqueue_keyed(reminder("Friday").replace())?;
    /// assert!(matches!(moved, Enqueued::Replaced { old, .. } if old == first));
    /// # Ok::<(), shiftwork_outbox::Error>(())
    /// ```
    pub fn enqueue_keyed(&self, item: Item) -> Result<Enqueued> {
        Ok(self.begin_enqueue(vec![item], true)?.wait()?[0])
    }

    /// Like [`enqueue_keyed`](Self::enqueue_keyed), on any async runtime.
    pub async fn enqueue_keyed_async(&self, item: Item) -> Result<Enqueued> {
        Ok(self.begin_enqueue(vec![item], true)?.await?[0])
    }

    /// Has a topic's dispatchers look at the intake table now, instead of at their next poll. Call
    /// it after you have committed an item's [`Statement`](crate::Statement). It never blocks.
    ///
    /// It reaches the dispatchers of this outbox, and on PostgreSQL those of other processes.
    pub fn wake(&self, topic: &str) {
        match check_topic(topic) {
            Ok(()) => self.store.announce(topic),
            Err(error) => tracing::warn!("nothing to wake: {error}"),
        }
    }

    /// Prepares a dispatcher for one topic.
    pub fn dispatcher(&self, topic: impl Into<String>) -> DispatcherBuilder {
        DispatcherBuilder::new(self.store.clone(), self.scheduler.clone(), topic.into())
    }

    /// For tests: [`DispatcherBuilder::run_due`] with the default settings.
    pub fn run_due(&self, topic: &str, handler: impl FnMut(&Delivery) -> Outcome) -> Result<usize> {
        self.dispatcher(topic).run_due(handler)
    }

    /// For tests: moves the clock of this outbox, its clones and their dispatchers forward, from
    /// where it runs on. Nothing else that uses the database sees the change.
    pub fn advance_clock(&self, by: Duration) {
        self.store.step_clock(milliseconds(by));
    }

    /// Reads an item, unless it was purged, or is done and its topic keeps no history.
    pub fn get(&self, id: Id) -> Result<Option<Record>> {
        Ok(self.store.read(|tx| record::get(tx, id))?)
    }

    /// Like [`get`](Self::get), for the item that has a key. Rows of the intake table become items
    /// first, so one that you have just committed is found.
    pub fn find(&self, topic: &str, key: &str) -> Result<Option<Record>> {
        check_key("a key", key)?;
        self.drain_intake(topic)?;
        self.read_topic(topic, |tx| {
            keys::owner(tx, topic, key)?.map_or(Ok(None), |id| record::get(tx, Id(id)))
        })
    }

    /// Reads up to `limit` of a topic's items in one state, by id. For the next page, give the
    /// last id as `after`. Rows of the intake table become items first.
    ///
    /// ```
    /// # use shiftwork_outbox::{Item, Outbox, State};
    /// # let scratch = shiftwork_store::testing::Scratch::sqlite();
    /// # let outbox = Outbox::open(scratch.location())?;
    /// outbox.enqueue_all(["a", "b", "c"].map(|text| Item::new("email", text)))?;
    ///
    /// let page = outbox.list("email", State::Queued, None, 2)?;
    /// let next = outbox.list("email", State::Queued, page.last().map(|item| item.id), 2)?;
    /// assert_eq!((page.len(), &*next[0].payload), (2, &b"c"[..]));
    /// # Ok::<(), shiftwork_outbox::Error>(())
    /// ```
    pub fn list(
        &self,
        topic: &str,
        state: State,
        after: Option<Id>,
        limit: usize,
    ) -> Result<Vec<Record>> {
        check_topic(topic)?;
        // A database that takes no writes can still be read.
        if let Err(error) = self.drain_intake(topic) {
            tracing::warn!(topic, "listing without the intake table's rows: {error}");
        }
        self.read_topic(topic, |tx| record::list(tx, topic, state, after, limit))
    }

    /// Counts a topic's items. That takes time in proportion to their number.
    pub fn counts(&self, topic: &str) -> Result<Counts> {
        self.read_topic(topic, |tx| record::counts(tx, topic))
    }

    /// Each topic's counts and the age of its oldest waiting item, in Prometheus's text format.
    /// Like [`counts`](Self::counts), it takes time in proportion to the number of items.
    ///
    /// Serve it yourself, or give it to `shiftwork-console`'s `Console::add_metrics`. If the
    /// database cannot be read, it has only `shiftwork_outbox_up 0`.
    pub fn metrics(&self) -> String {
        let read = |topic: &String| {
            // A row of the intake table has no age until it is an item. If the database takes no
            // writes, it is still counted.
            let _ = self.drain_intake(topic);
            self.store.read(|tx| metrics::read(tx, topic))
        };
        let names = self.store.read(metrics::topic_names);
        let topics: Result<Vec<_>, _> = names.and_then(|names| names.iter().map(read).collect());
        let topics = topics.inspect_err(|error| tracing::warn!("no metrics: {error}"));
        metrics::encode(topics.as_deref().ok())
    }

    /// Has every dispatcher stop taking a topic's items, until [`resume`](Self::resume). The pause
    /// survives a restart. Attempts that have begun run to their end.
    pub fn pause(&self, topic: &str) -> Result<()> {
        self.write_topic(topic, |tx, topic| control::set_paused(tx, topic, true))
    }

    /// Ends a pause, and a [rest](Outcome::Throttled).
    pub fn resume(&self, topic: &str) -> Result<()> {
        self.write_topic(topic, |tx, topic| control::set_paused(tx, topic, false))
    }

    /// Whether a topic is paused.
    pub fn is_paused(&self, topic: &str) -> Result<bool> {
        self.read_topic(topic, |tx| control::is_paused(tx, topic))
    }

    /// Withdraws an item. Returns false if it is too late: the item has ended, is with a
    /// dispatcher, or may have got through.
    pub fn cancel(&self, id: Id) -> Result<bool> {
        self.write_item(id, control::cancel)
    }

    /// Like [`cancel`](Self::cancel), for the item or the row of the intake table that has a key.
    /// The key stays known, so only an item that [replaces](Item::replace) can use it again.
    pub fn cancel_key(&self, topic: &str, key: &str) -> Result<bool> {
        check_key("a key", key)?;
        self.drain_intake(topic)?;
        let key = key.to_owned();
        self.write_topic(topic, move |tx, topic| control::cancel_key(tx, topic, &key))
    }

    /// Queues an item anew, with all its attempts and no expiry. Returns false unless it was
    /// exhausted, unknown, failed, expired or cancelled.
    pub fn retry(&self, id: Id) -> Result<bool> {
        self.write_item(id, control::retry)
    }

    /// Records that an attempt of unknown outcome did get through, which makes its item done.
    /// Returns false if there was no such attempt, or the item is with a dispatcher.
    pub fn settle(&self, id: Id) -> Result<bool> {
        self.write_item(id, control::settle)
    }

    /// Deletes a topic's items that ended at least `age` ago, and keys that old whose items are
    /// gone. Returns how many items it deleted.
    ///
    /// It works in small transactions, so sending goes on. If it finds another process purging the
    /// topic, it leaves the rest to that one.
    pub fn purge(&self, topic: &str, age: Duration) -> Result<u64> {
        let cutoff = self.read_topic(topic, |tx| Ok(tx.now() - milliseconds(age)))?;
        let mut total = 0;
        loop {
            let purged = self.write_topic(topic, move |tx, topic| {
                history::purge_batch(tx, topic, cutoff)
            })?;
            total += purged.items;
            if !purged.has_more {
                return Ok(total);
            }
        }
    }

    /// Whether the database takes writes now, for a readiness probe. Blocks for 3 seconds at most.
    pub fn check(&self) -> Result<()> {
        Ok(self.store.check()?)
    }

    fn begin_enqueue(&self, items: Vec<Item>, sees_intake: bool) -> Result<Pending<Vec<Enqueued>>> {
        items.iter().try_for_each(Item::check)?;
        if sees_intake || items.iter().any(Item::needs_locks) {
            // In a shared commit the locks of several writes would be taken out of order.
            let (store, (complete, stored)) = (self.store.via(Via::Pool), Pending::promised());
            intake::store_behind(store, items.into(), i64::MAX, complete);
            return Ok(stored);
        }
        Ok(self.store.write(move |tx| enqueue::store(tx, &items)))
    }

    /// Turns the rows that the intake table has now into items, in small transactions.
    fn drain_intake(&self, topic: &str) -> Result<()> {
        if let Some(last_row) = self.read_topic(topic, |tx| intake::last_row(tx, topic))? {
            while self.write_topic(topic, move |tx, it| intake::move_batch(tx, it, last_row))? {}
        }
        Ok(())
    }

    fn write_item(
        &self,
        id: Id,
        write: fn(&mut Tx<'_>, i64) -> shiftwork_store::Result<bool>,
    ) -> Result<bool> {
        let store = self.store.via(Via::Pool);
        Ok(store.write(move |tx| write(tx, id.0)).wait()?)
    }

    fn read_topic<T>(
        &self,
        topic: &str,
        read: impl FnOnce(&mut Tx<'_>) -> shiftwork_store::Result<T>,
    ) -> Result<T> {
        check_topic(topic)?;
        Ok(self.store.read(read)?)
    }

    fn write_topic<T: Send + 'static>(
        &self,
        topic: &str,
        write: impl Fn(&mut Tx<'_>, &str) -> shiftwork_store::Result<T> + Send + 'static,
    ) -> Result<T> {
        check_topic(topic)?;
        let (store, topic) = (self.store.via(Via::Pool), topic.to_owned());
        Ok(store.write(move |tx| write(tx, &topic)).wait()?)
    }
}
