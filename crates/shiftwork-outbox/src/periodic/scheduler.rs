//! An outbox's periodic items, and the one thread that enqueues them on time.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use shiftwork::Queue;
use shiftwork_store::{Pending, Store, Subscription, Via};

use super::series::{Progress, Series};
use crate::engine::{NEVER, guard};
use crate::error::{Error, ErrorKind, Result};

/// The database's clock may be set, so it is read at least this often.
const LONGEST_WAIT: Duration = Duration::from_secs(10);
const AFTER_ERROR: Duration = Duration::from_secs(1);
/// No topic has this name. It is announced only when a test's clock is moved, as all channels are.
const CHANNEL: &str = "_periodic";

/// It has no thread until it has an item.
#[derive(Default)]
pub(crate) struct Scheduler {
    entries: Arc<Entries>,
    thread: Mutex<Option<Thread>>,
}

/// By name. It is locked while they are enqueued, so whoever gets it finds that work finished.
type Entries = Mutex<BTreeMap<String, (Arc<Series>, Progress)>>;

impl Scheduler {
    pub(super) fn add(&self, store: &Store, series: Series) -> Result<()> {
        let mut thread = guard(&self.thread);
        let thread = match &mut *thread {
            Some(thread) => thread,
            none => none.insert(Thread::start(store, &self.entries)?),
        };
        let (mut entries, series) = (guard(&self.entries), Arc::new(series));
        let progress = write(store, &series, None).wait()?;
        entries.insert(series.name().to_owned(), (series, progress));
        let _ = thread.hints.try_put(());
        Ok(())
    }

    /// Enqueues all that is due, on this thread.
    pub(crate) fn enqueue_due(&self, store: &Store) -> Result<()> {
        enqueue_due(store, &self.entries).map(drop)
    }
}

impl fmt::Debug for Scheduler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scheduler").finish_non_exhaustive()
    }
}

/// Returns how long to wait for the next.
fn enqueue_due(store: &Store, entries: &Entries) -> Result<Duration> {
    let mut entries = guard(entries);
    if entries.is_empty() {
        return Ok(LONGEST_WAIT);
    }
    loop {
        let now = store.read(|tx| Ok(tx.now()))?;
        let due = entries.values_mut().filter(|it| it.1.is_due(now));
        let writes =
            due.map(|(series, progress)| (write(store, series, Some(*progress)), progress));
        let writes: Vec<_> = writes.collect();
        if writes.is_empty() {
            let next_at = entries.values().map(|it| it.1.next_at).min();
            let wait = Duration::from_millis(next_at.unwrap_or(NEVER).abs_diff(now));
            return Ok(wait.min(LONGEST_WAIT));
        }
        // One that fails does not keep the others from moving on.
        let mut outcome = Ok(());
        for (write, progress) in writes {
            outcome = outcome.and(write.wait().map(|new| *progress = new));
        }
        outcome?;
    }
}

fn write(store: &Store, series: &Arc<Series>, progress: Option<Progress>) -> Pending<Progress> {
    let series = series.clone();
    (store.via(Via::Pool)).write(move |tx| series.enqueue_due(tx, progress))
}

/// It is stopped and joined when dropped.
struct Thread {
    /// Has it look at the entries. It holds one hint, so that many count as one.
    hints: Queue<()>,
    handle: Option<JoinHandle<()>>,
    _subscription: Subscription,
}

impl Thread {
    fn start(store: &Store, entries: &Arc<Entries>) -> Result<Self> {
        let hints = Queue::bounded(1);
        let (own_store, entries, own_hints) = (store.clone(), entries.clone(), hints.clone());
        let run = move || {
            let mut wait = LONGEST_WAIT;
            while own_hints.take_timeout(wait).is_ok() || !own_hints.is_closed() {
                wait = enqueue_due(&own_store, &entries).unwrap_or_else(|error| {
                    // The store reports an outage itself.
                    if error.kind() != ErrorKind::Unavailable {
                        tracing::error!("cannot enqueue a periodic item: {error}");
                    }
                    AFTER_ERROR
                });
            }
        };
        let thread = thread::Builder::new().name("outbox-periodic".into());
        Ok(Self {
            handle: Some(thread.spawn(run).map_err(Error::other)?),
            hints: hints.clone(),
            _subscription: store.listen(CHANNEL, move || _ = hints.try_put(())),
        })
    }
}

impl Drop for Thread {
    fn drop(&mut self) {
        self.hints.close();
        let _ = self.handle.take().map(JoinHandle::join);
    }
}
