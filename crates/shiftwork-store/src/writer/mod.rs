//! The one thread that writes, with one commit for all who wait.
//!
//! Each write ends exactly once, after its batch has committed or failed. A *retrying* write that
//! meets an outage is set aside instead, and tried again at intervals. Those set aside keep their
//! order and have batches of their own, so that on a full disk they cannot hold up a write that
//! makes room.

mod batch;
mod job;

use std::sync::atomic::{AtomicI64, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use shiftwork::{Queue, TakeError};

pub(crate) use self::batch::RECEIPTS;
use self::batch::{Committer, Failure};
use self::job::Job;
pub(crate) use self::job::{OnOutage, Write};
use crate::connection::Connection;
use crate::error::{Error, Result};
use crate::hints::Hints;
use crate::lock;

const MAX_BATCH: usize = 1024;
/// Retrying writes pass this limit. Their senders wait for them, and so bound them.
const MAX_QUEUED: usize = 100_000;
const RETRY_EVERY: Duration = Duration::from_millis(200);

/// What the writer has done since the store was opened.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Stats {
    /// Transactions committed.
    pub commits: u64,
    /// Writes in those transactions.
    pub writes: u64,
    /// Transactions that failed as a whole.
    pub failures: u64,
}

#[derive(Default)]
struct Record {
    commits: AtomicU64,
    writes: AtomicU64,
    failures: AtomicU64,
    last_failure: Mutex<Option<(Instant, Error)>>,
}

pub(crate) struct Writer {
    queue: Queue<Box<dyn Job>>,
    record: Arc<Record>,
    thread: Option<JoinHandle<()>>,
}

impl Writer {
    /// `id` tells this writer from those of other processes.
    pub(crate) fn start(
        id: i64,
        connection: Box<dyn Connection>,
        hints: Arc<Hints>,
        skew: Arc<AtomicI64>,
    ) -> Result<Self> {
        let (queue, record) = (Queue::unbounded(), Arc::<Record>::default());
        let work = Work {
            committer: Committer::new(id, connection, skew),
            queue: queue.clone(),
            record: record.clone(),
            hints,
            set_aside: Vec::new(),
            in_doubt: Vec::new(),
            retry_at: Instant::now(),
        };
        let thread = thread::Builder::new()
            .name("store-writer".into())
            .spawn(move || work.run())
            .map_err(|error| Error::unavailable(format!("cannot start its writer: {error}")))?;
        Ok(Self {
            queue,
            record,
            thread: Some(thread),
        })
    }

    pub(crate) fn submit(&self, job: Box<dyn Job>) {
        if job.on_outage() == OnOutage::Fail && self.queue.len() >= MAX_QUEUED {
            job.fail(Error::unavailable("too many writes are waiting"));
        } else if let Err(refused) = self.queue.put(job) {
            refused.into_inner().fail(closed());
        }
    }

    pub(crate) fn stats(&self) -> Stats {
        Stats {
            commits: self.record.commits.load(Ordering::Relaxed),
            writes: self.record.writes.load(Ordering::Relaxed),
            failures: self.record.failures.load(Ordering::Relaxed),
        }
    }

    /// Why a batch failed, if one did lately. Writes that are set aside keep this fresh.
    pub(crate) fn recent_failure(&self) -> Option<Error> {
        let (when, error) = lock(&self.record.last_failure).clone()?;
        (when.elapsed() < RETRY_EVERY * 5).then_some(error)
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.queue.close();
        // A write may hold the last handle to the store, and a thread cannot join itself.
        if let Some(thread) = self
            .thread
            .take_if(|it| it.thread().id() != thread::current().id())
        {
            let _ = thread.join();
        }
    }
}

fn closed() -> Error {
    Error::unavailable("the store is closed")
}

struct Work {
    committer: Committer,
    queue: Queue<Box<dyn Job>>,
    record: Arc<Record>,
    hints: Arc<Hints>,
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
                self.queue.take_batch_timeout(&mut batch, MAX_BATCH, wait)
            } else {
                self.queue.take_batch(&mut batch, MAX_BATCH)
            };
            if matches!(taken, Err(TakeError::Closed)) {
                break;
            }
            if self.is_behind() {
                let retrying = batch.extract_if(.., |job| job.on_outage() == OnOutage::Retry);
                self.set_aside.extend(retrying);
            }
            self.commit(batch);
            if self.is_behind() && Instant::now() >= self.retry_at {
                self.catch_up();
                self.retry_at = Instant::now() + RETRY_EVERY;
            }
        }
        self.catch_up();
        for job in self.in_doubt.into_iter().chain(self.set_aside) {
            job.fail(closed());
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
                Err(error) => return self.note_failure(&error),
            }
        }
        let batch = std::mem::take(&mut self.set_aside);
        self.commit(batch);
    }

    fn commit(&mut self, mut batch: Vec<Box<dyn Job>>) {
        if batch.is_empty() {
            return;
        }
        match self.committer.commit(&mut batch) {
            Ok(channels) => {
                self.record.commits.fetch_add(1, Ordering::Relaxed);
                self.record
                    .writes
                    .fetch_add(batch.len() as u64, Ordering::Relaxed);
                batch.into_iter().for_each(Job::finish);
                if !channels.is_empty() {
                    self.hints
                        .announce(|channel| channels.iter().any(|it| it == channel));
                }
            }
            Err(Failure { error, in_doubt }) => {
                self.note_failure(&error);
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

    fn note_failure(&self, error: &Error) {
        let now = Instant::now();

        self.record.failures.fetch_add(1, Ordering::Relaxed);
        let previous = lock(&self.record.last_failure).replace((now, error.clone()));
        // One line for an outage, not one for each try.
        if previous.is_none_or(|(when, _)| now - when > Duration::from_secs(30)) {
            tracing::warn!("{error}");
        }
    }
}
