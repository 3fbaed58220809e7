//! What the supervisor, the workers and the node's threads share.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use shiftwork_call::Connector;
use shiftwork_outbox::seam::{Route, Wakeup};
use shiftwork_store::{Error, Result, Store, Tx};

use super::status::Board;
use crate::message::{CampaignId, MessageId};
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

pub(super) struct Shared {
    pub(super) store: Store,
    pub(super) context: Arc<Context>,
    pub(super) board: Arc<Board>,
    pub(super) connector: Connector,
    pub(super) scope: Scope,
    pub(super) workers: Mutex<Vec<Arc<WorkerHandle>>>,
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
        self.workers.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn gateway(&self, index: usize) -> &Gateway {
        &self.context.settings.gateways[index]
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
