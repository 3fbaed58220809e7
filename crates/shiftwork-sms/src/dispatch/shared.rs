//! What the supervisor, the workers and the node's threads share.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};

use shiftwork_call::Connector;
use shiftwork_outbox::seam::{Route, Wakeup};
use shiftwork_store::{Error, Result, Store, Tx};

use super::status::Board;
use crate::message::{CampaignId, MessageId};
use crate::process::lock;
use crate::routing;
use crate::settings::Gateway;
use crate::storage::write::Context;
use crate::storage::write::pauses::{self, Target};

/// Which messages a process dispatches.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Scope {
    Everything,
    /// Only these, and only while no process dispatches everything.
    Campaign(CampaignId),
    /// Likewise.
    Message(MessageId),
}

/// It belongs to one version of the settings, and so does a gateway's index.
pub(super) struct Shared {
    pub(super) store: Store,
    pub(super) context: Arc<Context>,
    pub(super) board: Arc<Board>,
    pub(super) connector: Connector,
    pub(super) scope: Scope,
    pub(super) workers: Mutex<Vec<Arc<WorkerHandle>>>,
    /// Routes that earlier settings of this process had, and these lack.
    pub(super) retired_routes: BTreeSet<Route>,
    /// Set once the [`Latest`] is another.
    pub(super) is_replaced: AtomicBool,
}

/// The [`Shared`] of the settings in force.
pub(super) struct Latest(Mutex<Arc<Shared>>);

impl Latest {
    pub(super) fn new(shared: Shared) -> Self {
        Self(Mutex::new(Arc::new(shared)))
    }

    pub(super) fn get(&self) -> Arc<Shared> {
        lock(&self.0).clone()
    }

    /// From its return on, no worker begins a commit that claims new messages by the old settings.
    pub(super) fn replace(&self, context: &Arc<Context>, board: &Arc<Board>) {
        let old = self.get();
        let mut new = Shared {
            store: old.store.clone(),
            context: context.clone(),
            board: board.clone(),
            connector: old.connector.clone(),
            scope: old.scope.clone(),
            workers: Mutex::default(),
            retired_routes: BTreeSet::new(),
            is_replaced: AtomicBool::new(false),
        };
        new.retired_routes = &(&old.retired_routes | &old.routes()) - &new.routes();
        *lock(&self.0) = Arc::new(new);
        old.is_replaced.store(true, Ordering::SeqCst);
        old.workers().iter().for_each(|worker| worker.wakeup.poll());
    }
}

/// How other threads reach a worker that is running.
pub(super) struct WorkerHandle {
    /// The gateway's place in the settings.
    pub(super) index: usize,
    pub(super) routes: Arc<[Route]>,
    pub(super) wakeup: Arc<Wakeup>,
    /// A message is waiting on the gateway's evidence clock.
    pub(super) must_tick: AtomicBool,
}

impl Shared {
    pub(super) fn workers(&self) -> MutexGuard<'_, Vec<Arc<WorkerHandle>>> {
        lock(&self.workers)
    }

    pub(super) fn gateway(&self, index: usize) -> &Gateway {
        &self.context.settings.gateways[index]
    }

    pub(super) fn is_replaced(&self) -> bool {
        self.is_replaced.load(Ordering::SeqCst)
    }

    /// Makes a worker known to the other threads.
    pub(super) fn add_worker(&self, index: usize, wakeup: Arc<Wakeup>) -> Arc<WorkerHandle> {
        let (settings, gateway) = (&self.context.settings, self.gateway(index));
        let handle = Arc::new(WorkerHandle {
            index,
            routes: routing::with_accounts(settings, gateway, routing::routes(gateway)).into(),
            wakeup,
            must_tick: AtomicBool::new(false),
        });
        self.workers().push(handle.clone());
        handle
    }

    /// Every route that some gateway serves.
    pub(super) fn routes(&self) -> BTreeSet<Route> {
        let settings = &self.context.settings;
        let of = |it| routing::with_accounts(settings, it, routing::routes(it));
        settings.gateways.iter().flat_map(of).collect()
    }

    /// The place of a gateway that has the name of `other`, and can use its links as they are.
    pub(super) fn place_for_links(&self, other: &Gateway) -> Option<usize> {
        self.context.settings.gateways.iter().position(|it| {
            (&it.name, &it.link, it.connections) == (&other.name, &other.link, other.connections)
        })
    }

    /// Wakes the workers that may take from any of the routes that are `due`.
    pub(super) fn wake_workers(&self, tx: &mut Tx, due: &[Route]) -> Result<()> {
        let is_open =
            |route: &&Route| routing::rank(&self.context.settings, route, tx.now()).is_some();
        let due: Vec<_> = due.iter().filter(is_open).collect();
        let paused = tx.send_if(!due.is_empty(), pauses::ask_of_gateways)?;
        let paused: Vec<Target> = tx.receive_map(paused, |row| Target::read(row))?;
        for worker in self.workers().iter() {
            let is_stopped = paused.iter().any(|it| it.stops(self.gateway(worker.index)));
            if !is_stopped && due.iter().any(|route| worker.routes.contains(route)) {
                worker.wakeup.work();
            }
        }
        Ok(())
    }
}

pub(super) fn cannot_start(error: impl std::fmt::Display) -> Error {
    Error::bug(format!("cannot start dispatching: {error}"))
}
