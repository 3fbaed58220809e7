//! Starts a dispatcher's threads, and stops them.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use shiftwork::{Inbox, Task};
use shiftwork_store::{Store, Tx};

use super::commit;
use super::handler::Handler;
use super::policy::{Ending, Policy};
use super::workers::{self, Shared, Workers};
use crate::engine::{Claimed, Engine, EngineSettings, Node, NodeSettings, Route, Scope, Wakeup};
use crate::error::{Error, Result};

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
    topic: String,
    shared: Arc<Shared>,
    stopped: Option<Task<()>>,
}

impl Dispatcher {
    pub(super) fn start(
        store: Store,
        settings: NodeSettings,
        policy: Arc<Policy>,
        threads: usize,
        queue_capacity: usize,
        handler: Arc<Handler>,
    ) -> Result<Self> {
        let (topic, inbox) = (settings.topic.clone(), Inbox::new());
        let shared = Arc::new(Shared::new(&topic, policy, Wakeup::new(&inbox)));
        let (for_recovery, for_looks) = (shared.clone(), shared.clone());
        let recover = move |tx: &mut Tx<'_>, orphans: &[Claimed]| {
            let ended = orphans.iter().map(|item| (item, &Ending::Orphaned));
            commit::record(tx, &for_recovery, ended)
        };
        let on_look = move |tx: &mut Tx<'_>, due: &[Route]| for_looks.look(tx, !due.is_empty());
        let node = Arc::new(Node::start(&store, settings, recover, on_look)?);
        let mut workers = Workers::new(threads, queue_capacity, handler, &shared, &node)?;

        let (wakeup, (promise, stopped)) = (shared.wakeup.clone(), shiftwork::task::promise());
        let run = move || {
            let settings = EngineSettings {
                held: "FALSE",
                key: "key",
                scope: Scope::default(),
                rate: None,
                stop_within: Duration::MAX,
            };
            Engine::run(&mut workers, &node, &inbox, &wakeup, settings);
            drop((workers, node));
            promise.complete(());
        };
        std::thread::Builder::new()
            .name("outbox-engine".into())
            .spawn(run)
            .map_err(Error::other)?;
        Ok(Self {
            topic,
            shared,
            stopped: Some(stopped),
        })
    }

    /// Starts no more attempts, waits for those that are running, and records their outcomes.
    /// Items that waited in memory go back with no attempt counted.
    ///
    /// If the database is unavailable, this waits for it. Called from a handler, it does not wait.
    pub fn stop(self) {
        drop(self);
    }

    /// Like [`stop`](Self::stop), but returns false if that takes longer than `wait`. The
    /// dispatcher then goes on stopping in the background.
    pub fn stop_timeout(mut self, wait: Duration) -> bool {
        self.begin_stop()
            .is_some_and(|stopped| stopped.join_timeout(wait).is_ok())
    }

    fn begin_stop(&mut self) -> Option<Task<()>> {
        self.shared.wakeup.stop();
        self.stopped.take()
    }
}

impl Drop for Dispatcher {
    fn drop(&mut self) {
        // A handler would be waiting for itself.
        if let Some(stopped) = self.begin_stop().filter(|_| !workers::is_worker()) {
            let _ = stopped.join();
        }
    }
}

impl fmt::Debug for Dispatcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Dispatcher")
            .field("topic", &self.topic)
            .finish_non_exhaustive()
    }
}
