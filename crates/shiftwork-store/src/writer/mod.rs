//! Threads that write, each on a connection of its own.
//!
//! Each write ends exactly once, after its batch has committed or failed. A *retrying* write that
//! meets an outage is set aside instead, and tried again at intervals. Those set aside keep their
//! order and have batches of their own, so that on a full disk they cannot hold up a write that
//! makes room.

mod commit;
mod job;

use std::sync::atomic::{AtomicI64, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use shiftwork::{Queue, TakeError};

pub(crate) use self::commit::RECEIPTS;
use self::commit::{Committer, Failure};
use self::job::Job;
pub(crate) use self::job::{OnOutage, Write};
use crate::connection::{Connection, Database};
use crate::error::{Error, Result};
use crate::hints::Announce;
use crate::lock;

/// Retrying writes pass this limit. Their senders wait for them, and so bound them.
const MAX_QUEUED: usize = 100_000;
/// In an outage, a write that has been queued for this long fails untried. Each try may take a whole
/// timeout, so the last of many callers would wait for minutes.
const MAX_QUEUED_IN_OUTAGE: Duration = Duration::from_secs(6);
const RETRY_EVERY: Duration = Duration::from_millis(200);
/// Longer than a wait for a lock, during which other writes may succeed.
const OUTAGE_IS_OVER_AFTER: Duration = Duration::from_secs(5);

/// What the writers have done since the store was opened.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Stats {
    /// Transactions committed.
    pub commits: u64,
    /// Transactions that failed as a whole.
    pub failures: u64,
    /// The most round trips to PostgreSQL that a transaction with a retrying write has taken.
    pub most_round_trips: u64,
}

/// What the writers of one store share.
pub(crate) struct Common {
    pub(crate) database: Arc<dyn Database>,
    pub(crate) skew: Arc<AtomicI64>,
    /// Is given each channel that a commit notifies, after that commit.
    pub(crate) announce: Announce,
    pub(crate) counters: Counters,
}

#[derive(Default)]
pub(crate) struct Counters {
    commits: AtomicU64,
    failures: AtomicU64,
    most_round_trips: AtomicU64,
    last_failure: Mutex<Option<(Instant, Error)>>,
}

impl Counters {
    pub(crate) fn stats(&self) -> Stats {
        Stats {
            commits: self.commits.load(Ordering::Relaxed),
            failures: self.failures.load(Ordering::Relaxed),
            most_round_trips: self.most_round_trips.load(Ordering::Relaxed),
        }
    }

    /// Why a batch failed, if one did lately. Writes that are set aside keep this fresh.
    pub(crate) fn recent_failure(&self) -> Option<Error> {
        let (when, error) = lock(&self.last_failure).clone()?;
        (when.elapsed() < RETRY_EVERY * 5).then_some(error)
    }

    fn note_commit(&self) {
        self.commits.fetch_add(1, Ordering::Relaxed);
        let over =
            lock(&self.last_failure).take_if(|(when, _)| when.elapsed() > OUTAGE_IS_OVER_AFTER);
        if over.is_some_and(|(_, error)| error.is_unavailable()) {
            tracing::info!("the database takes writes again");
        }
    }

    fn note_failure(&self, error: &Error) {
        let now = Instant::now();
        self.failures.fetch_add(1, Ordering::Relaxed);
        let previous = lock(&self.last_failure).replace((now, error.clone()));
        // One line for an outage, not one for each try.
        if previous.is_none_or(|(when, _)| now - when > Duration::from_secs(30)) {
            tracing::warn!("{error}");
        }
    }
}

/// A queue of writes, and the threads that serve it. A thread is added when all are busy, and kept.
pub(crate) struct Writer {
    common: Arc<Common>,
    queue: Queue<Box<dyn Job>>,
    /// The most writes that share a commit.
    max_batch: usize,
    max_threads: usize,
    threads: Mutex<Vec<JoinHandle<()>>>,
    busy: Arc<AtomicUsize>,
}

impl Writer {
    pub(crate) fn new(common: Arc<Common>, max_threads: usize, max_batch: usize) -> Self {
        Self {
            common,
            queue: Queue::unbounded(),
            max_batch,
            max_threads,
            threads: Mutex::default(),
            busy: Arc::default(),
        }
    }

    /// Adds a thread, unless there are enough. Without a `connection` it makes its own.
    pub(crate) fn grow(&self, connection: Option<Box<dyn Connection>>) -> Result<()> {
        let mut threads = lock(&self.threads);
        if threads.len() == self.max_threads
            || threads.len() > self.queue.len() + self.busy.load(Ordering::Relaxed)
        {
            return Ok(());
        }
        let common = self.common.clone();
        let work = Work {
            committer: Committer::new(common.database.clone(), connection, common.skew.clone()),
            common,
            queue: self.queue.clone(),
            max_batch: self.max_batch,
            busy: self.busy.clone(),
            set_aside: Vec::new(),
            in_doubt: Vec::new(),
            retry_at: Instant::now(),
        };
        let thread = thread::Builder::new().name("store-writer".into());
        match thread.spawn(move || work.run()) {
            Ok(thread) => threads.push(thread),
            Err(error) if threads.is_empty() => {
                return Err(Error::unavailable(format!(
                    "cannot start a writer: {error}"
                )));
            }
            Err(_) => {}
        }
        Ok(())
    }

    pub(crate) fn submit(&self, job: Box<dyn Job>) {
        if let Err(error) = self.grow(None) {
            job.fail(error);
        } else if job.on_outage() == OnOutage::Fail && self.queue.len() >= MAX_QUEUED {
            job.fail(Error::unavailable("too many writes are waiting"));
        } else if let Err(refused) = self.queue.put(job) {
            refused.into_inner().fail(closed());
        }
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.queue.close();
        for thread in lock(&self.threads).drain(..) {
            // A write may hold the last handle to the store, and a thread cannot join itself.
            if thread.thread().id() != thread::current().id() {
                let _ = thread.join();
            }
        }
    }
}

fn closed() -> Error {
    Error::unavailable("the store is closed")
}

struct Work {
    committer: Committer,
    queue: Queue<Box<dyn Job>>,
    common: Arc<Common>,
    max_batch: usize,
    busy: Arc<AtomicUsize>,
    set_aside: Vec<Box<dyn Job>>,
    /// Retrying writes whose commit got no answer. They go before those set aside.
    in_doubt: Vec<Box<dyn Job>>,
    retry_at: Instant,
}

impl Work {
    fn run(mut self) {
        loop {
            let mut batch = Vec::new();
            let taken = if self.is_behind() {
                let wait = self.retry_at.saturating_duration_since(Instant::now());
                self.queue
                    .take_batch_timeout(&mut batch, self.max_batch, wait)
            } else {
                self.queue.take_batch(&mut batch, self.max_batch)
            };
            if matches!(taken, Err(TakeError::Closed)) {
                break;
            }
            self.busy.fetch_add(1, Ordering::Relaxed);
            if self.is_behind() {
                let retrying = batch.extract_if(.., |job| job.on_outage() == OnOutage::Retry);
                self.set_aside.extend(retrying);
            }
            self.fail_overdue(&mut batch);
            self.commit(batch);
            if self.is_behind() && Instant::now() >= self.retry_at {
                self.catch_up();
                self.retry_at = Instant::now() + RETRY_EVERY;
            }
            self.busy.fetch_sub(1, Ordering::Relaxed);
        }
        self.catch_up();
        for job in self.in_doubt.into_iter().chain(self.set_aside) {
            job.fail(closed());
        }
    }

    fn fail_overdue(&self, batch: &mut Vec<Box<dyn Job>>) {
        let failure = self.common.counters.recent_failure();
        if let Some(outage) = failure.filter(Error::is_unavailable) {
            let overdue = batch.extract_if(.., |job| {
                job.on_outage() == OnOutage::Fail
                    && job.queued_at().elapsed() > MAX_QUEUED_IN_OUTAGE
            });
            overdue.for_each(|job| job.fail(outage.clone()));
        }
    }

    fn is_behind(&self) -> bool {
        !self.set_aside.is_empty() || !self.in_doubt.is_empty()
    }

    fn catch_up(&mut self) {
        if !self.in_doubt.is_empty() {
            match self.committer.last_receipt_is_stored() {
                Ok(true) => self.in_doubt.drain(..).for_each(Job::finish),
                Ok(false) => drop(self.set_aside.splice(..0, self.in_doubt.drain(..))),
                Err(error) => return self.common.counters.note_failure(&error),
            }
        }
        // In batches no larger than usual: the pool's writes could deadlock if they shared one.
        let mut waiting = std::mem::take(&mut self.set_aside).into_iter();
        while waiting.len() > 0 && !self.is_behind() {
            self.commit(waiting.by_ref().take(self.max_batch).collect());
        }
        self.set_aside.extend(waiting);
    }

    fn commit(&mut self, mut batch: Vec<Box<dyn Job>>) {
        if batch.is_empty() {
            return;
        }
        match self.committer.commit(&mut batch) {
            Ok(channels) => {
                let Common {
                    counters, announce, ..
                } = &*self.common;
                counters.note_commit();
                if batch.iter().any(|job| job.on_outage() == OnOutage::Retry) {
                    (counters.most_round_trips)
                        .fetch_max(self.committer.round_trips(), Ordering::Relaxed);
                }
                batch.into_iter().for_each(Job::finish);
                channels.iter().for_each(|channel| announce(channel));
            }
            Err(Failure { error, in_doubt }) => {
                self.common.counters.note_failure(&error);
                let kept = if in_doubt {
                    &mut self.in_doubt
                } else {
                    &mut self.set_aside
                };
                for job in batch {
                    if job.on_outage() == OnOutage::Retry && error.is_unavailable() {
                        kept.push(job);
                    } else {
                        job.fail(error.clone());
                    }
                }
            }
        }
    }
}
