//! What the supervisor, the workers and the node's threads share.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};

use shiftwork_call::Connector;
use shiftwork_outbox::seam::{Route, Wakeup};
use shiftwork_store::{Error, Result, Store, Tx};

use super::router::Router;
use super::status::Board;
use crate::message::{CampaignId, MessageId};
use crate::process::lock;
use crate::routing::{self, Availability};
use crate::settings::Gateway;
use crate::storage::write::Context;
use crate::storage::write::pauses::{self, GatewayPauses};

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
    pub(super) router: Mutex<Router>,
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
            router: Mutex::new(
                old.route(|it| it.succeed(&old.context.settings, &context.settings)),
            ),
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
        let handle = Arc::new(WorkerHandle {
            index,
            wakeup,
            must_tick: AtomicBool::new(false),
        });
        self.workers().push(handle.clone());
        handle
    }

    /// Every route that some gateway serves.
    pub(super) fn routes(&self) -> BTreeSet<Route> {
        let (settings, all) = (&self.context.settings, Availability::default());
        let of = |gateway| routing::routes(settings, gateway, &all).into_keys();
        settings.gateways.iter().flat_map(of).collect()
    }

    /// The place of the gateway that can go on with the links of `other`.
    pub(super) fn place_for_links(&self, other: &Gateway) -> Option<usize> {
        (self.context.settings.gateways.iter()).position(|it| it.can_use_links_of(other))
    }

    /// Uses the router, and wakes the workers to which that gives more routes.
    pub(super) fn route<T>(&self, action: impl FnOnce(&mut Router) -> T) -> T {
        let mut router = lock(&self.router);
        let (result, to_wake) = (action(&mut router), std::mem::take(&mut router.to_wake));
        drop(router);
        if !to_wake.is_empty() {
            let workers = self.workers();
            let given_more = workers.iter().filter(|it| to_wake.contains(&it.index));
            given_more.for_each(|worker| worker.wakeup.work());
        }
        result
    }

    /// Tells the router of pauses and of the time. Then wakes the workers that may take from any
    /// of the routes that are `due`.
    pub(super) fn wake_workers(&self, tx: &mut Tx, due: &[Route]) -> Result<()> {
        let settings = &self.context.settings;
        let is_open = |route: &&Route| routing::rank(settings, route, tx.now()).is_some();
        let due: Vec<_> = due.iter().filter(is_open).collect();
        let matters = !due.is_empty() || self.route(|it| it.wants_pauses());
        let asked = tx.send_if(matters, pauses::ask_of_gateways)?;
        let pauses = GatewayPauses::receive(tx, asked)?;
        self.route(|router| {
            router.note_pauses(settings.gateways.iter().map(|it| pauses.paused_for(it)));
            router.review(settings);
            for (index, gateway) in settings.gateways.iter().enumerate() {
                let has_work = due
                    .iter()
                    .any(|it| router.assignment(index).routes.contains(it));
                if has_work && !pauses.stop(gateway) {
                    router.to_wake.push(index);
                }
            }
        });
        Ok(())
    }
}

pub(super) fn cannot_start(error: impl std::fmt::Display) -> Error {
    Error::bug(format!("cannot start dispatching: {error}"))
}
