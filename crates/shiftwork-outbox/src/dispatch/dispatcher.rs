//! Starts a dispatcher's engine, and stops it.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use shiftwork::{Inbox, Task};
use shiftwork_store::{Store, Tx};

use super::commit;
use super::job::Executor;
use super::policy::{Ending, Policy};
use super::workers::{Shared, Workers};
use crate::engine::{
    Claimed, Engine, EngineSettings, Node, NodeSettings, Rate, Route, Scope, Wakeup,
};
use crate::error::{Error, Result};
use crate::periodic::Scheduler;

/// A builder's settings, checked and with the defaults filled in.
pub(super) struct Settings {
    pub(super) store: Store,
    pub(super) scheduler: Arc<Scheduler>,
    pub(super) node: NodeSettings,
    pub(super) policy: Arc<Policy>,
    pub(super) concurrency: usize,
    pub(super) queue_capacity: usize,
    pub(super) rate: Option<Rate>,
}

impl Settings {
    pub(super) fn one_at_a_time(self) -> Self {
        Self {
            concurrency: 1,
            queue_capacity: 0,
            rate: None,
            ..self
        }
    }
}

/// Whether the calling thread can wait for the handlers without holding them up.
pub(super) struct MayWait {
    pub(super) in_stop: fn() -> bool,
    pub(super) in_drop: fn() -> bool,
}

/// Gives one topic's items to a handler, until it is stopped or dropped.
///
/// On PostgreSQL any number of dispatchers share a topic. On SQLite one works at a time, and
/// another takes over as soon as that one stops or its process dies.
///
/// Stopping does not empty the topic: what has not gone out stays for the next dispatcher. A program
/// that is to send an item and then exit waits for it first:
///
/// ```
/// use shiftwork_outbox::{Item, Outbox, Outcome, State};
///
/// # let scratch = shiftwork_store::testing::Scratch::sqlite();
/// # let outbox = Outbox::open(scratch.location())?;
/// let dispatcher = outbox.dispatcher("email").start(|_| Outcome::Done)?;
/// let id = outbox.enqueue(Item::new("email", "Your report is ready"))?;
/// while outbox.get(id)?.is_some_and(|item| item.finished_at.is_none()) {
///     std::thread::sleep(std::time::Duration::from_millis(10));
/// }
/// dispatcher.stop();
/// assert_eq!(outbox.get(id)?.unwrap().state, State::Done);
/// # Ok::<(), shiftwork_outbox::Error>(())
/// ```
#[must_use = "dropping a dispatcher stops it"]
pub struct Dispatcher {
    shared: Arc<Shared>,
    ended: Option<Task<Result<()>>>,
    may_wait: MayWait,
}

impl Dispatcher {
    /// Starts no more attempts, waits for those that are running, and records their outcomes.
    /// Items that waited in memory go back with no attempt counted.
    ///
    /// If the database is unavailable, this waits for it. Where waiting could hold up a handler,
    /// it returns at once and the stop goes on in the background: in a handler and, if that is
    /// async, in any task, `spawn_blocking` too, or with a current-thread runtime. Use
    /// [`stop_async`](Self::stop_async) there. Dropping a dispatcher is like this method,
    /// except that it never waits for async handlers.
    pub fn stop(mut self) {
        let ended = self.begin_stop();
        if (self.may_wait.in_stop)() {
            let _ = ended.join();
        }
    }

    /// Like [`stop`](Self::stop), but returns false if that takes longer than `wait`. The
    /// dispatcher then goes on stopping in the background.
    pub fn stop_timeout(mut self, wait: Duration) -> bool {
        self.begin_stop().join_timeout(wait).is_ok()
    }

    /// Like [`stop`](Self::stop), on any async runtime, and for handlers of either kind. The stop
    /// begins with the call, and goes on in the background if the future is dropped.
    pub fn stop_async(mut self) -> impl Future<Output = ()> + Send + 'static {
        let ended = self.begin_stop();
        async move { drop(ended.await) }
    }

    pub(super) fn start(settings: Settings, executor: Executor, may_wait: MayWait) -> Result<Self> {
        Self::start_with(settings, executor, may_wait, |thread| {
            thread.run_engine();
            Ok(())
        })
    }

    /// A dispatcher that ends by itself, once nothing is due. Its caller takes the jobs.
    pub(super) fn start_until_idle(settings: Settings, executor: Executor) -> Result<Self> {
        let (store, longest_wait) = (settings.store.clone(), settings.node.lease);
        let may_wait = MayWait {
            in_stop: || false,
            in_drop: || false,
        };
        Self::start_with(settings, executor, may_wait, move |thread| {
            thread.wait_until_dispatching(longest_wait)?;
            thread.run_until_idle(&store)
        })
    }

    fn start_with(
        settings: Settings,
        executor: Executor,
        may_wait: MayWait,
        run: impl FnOnce(&mut EngineThread) -> Result<()> + Send + 'static,
    ) -> Result<Self> {
        let mut thread = EngineThread::new(settings, executor)?;
        let (shared, (promise, ended)) = (thread.shared.clone(), shiftwork::task::promise());
        let run = move || {
            let result = run(&mut thread);
            drop(thread);
            promise.complete(result);
        };
        std::thread::Builder::new()
            .name("outbox-engine".into())
            .spawn(run)
            .map_err(Error::other)?;
        Ok(Self {
            shared,
            ended: Some(ended),
            may_wait,
        })
    }

    pub(super) fn shared(&self) -> &Arc<Shared> {
        &self.shared
    }

    pub(super) fn begin_stop(&mut self) -> Task<Result<()>> {
        self.shared.stop();
        self.ended.take().expect("a dispatcher is stopped once")
    }
}

impl Drop for Dispatcher {
    fn drop(&mut self) {
        self.shared.stop();
        if let Some(ended) = self.ended.take().filter(|_| (self.may_wait.in_drop)()) {
            let _ = ended.join();
        }
    }
}

impl fmt::Debug for Dispatcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Dispatcher")
            .field("topic", &self.shared.topic)
            .finish_non_exhaustive()
    }
}

/// What the engine's thread owns.
struct EngineThread {
    workers: Workers,
    node: Arc<Node>,
    inbox: Inbox,
    shared: Arc<Shared>,
    engine: EngineSettings,
    /// Periodic items go on for as long as this is held.
    scheduler: Arc<Scheduler>,
}

impl EngineThread {
    fn new(settings: Settings, executor: Executor) -> Result<Self> {
        let Settings {
            store,
            scheduler,
            node,
            policy,
            concurrency,
            queue_capacity,
            rate,
        } = settings;
        let inbox = Inbox::new();
        let shared = Arc::new(Shared::new(&node.topic, policy, Wakeup::new(&inbox)));
        let (for_recovery, for_looks) = (shared.clone(), shared.clone());
        let recover = move |tx: &mut Tx<'_>, orphans: &[Claimed]| {
            let ended = orphans.iter().map(|item| (item, &Ending::Orphaned));
            commit::record(tx, &for_recovery, ended)
        };
        let on_look = move |tx: &mut Tx<'_>, due: &[Route]| for_looks.look(tx, !due.is_empty());
        let node = Arc::new(Node::start(&store, node, recover, on_look)?);
        let engine = EngineSettings {
            held: "FALSE",
            key: "key",
            scope: Scope::default(),
            rate,
            stop_within: Duration::MAX,
        };
        Ok(Self {
            workers: Workers::new(concurrency, queue_capacity, executor, &shared, &node),
            node,
            inbox,
            shared,
            engine,
            scheduler,
        })
    }

    fn run_engine(&mut self) {
        let (wakeup, settings) = (&self.shared.wakeup, self.engine.clone());
        Engine::run(&mut self.workers, &self.node, &self.inbox, wakeup, settings);
    }

    fn wait_until_dispatching(&self, longest_wait: Duration) -> Result<()> {
        let started = Instant::now();
        while !self.node.is_dispatching() && !self.shared.is_stopped() {
            if started.elapsed() > longest_wait {
                return Err(Error::other(format!(
                    "cannot run what is due on {:?}: another dispatcher has the topic, or the \
                     database is unavailable",
                    self.shared.topic
                )));
            }
            self.inbox.run_one_timeout(Duration::from_millis(1));
        }
        Ok(())
    }

    /// An engine whose wakeup is stopped ends when it finds nothing to claim. Its handlers may have
    /// added rows to the intake table meanwhile, so it runs again until it does nothing.
    fn run_until_idle(&mut self, store: &Store) -> Result<()> {
        self.scheduler.enqueue_due(store)?;
        while !self.shared.is_stopped() {
            store.read(|tx| self.shared.look(tx, false))?;
            self.shared.wakeup.stop();
            self.run_engine();
            if self.workers.has_failed {
                return Err(Error::other("a commit failed; the log has the cause"));
            }
            if !std::mem::take(&mut self.workers.has_worked) {
                break;
            }
        }
        Ok(())
    }
}
