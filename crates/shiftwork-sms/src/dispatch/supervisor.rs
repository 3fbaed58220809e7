//! Runs the workers and the chores for as long as this process has the right to dispatch.
//!
//! After a reload a worker goes on by itself if its links still suit, and otherwise ends once
//! nothing is in flight. Only then does its gateway get another, since a carrier allows an account
//! only so many connections.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use shiftwork::{PoolHandle, Queue, Task};
use shiftwork_outbox::seam::{Node, Wakeup};
use shiftwork_store::Result;

use super::chores;
use super::router::Router;
use super::shared::{Latest, Shared, cannot_start};
use super::worker::GatewayWorker;
use crate::settings::Gateway;
use crate::watchdog::{self, Heartbeat};

/// How often to look for what nobody announces, such as another process's messages on SQLite.
pub(super) const POLL: Duration = Duration::from_millis(200);

pub(super) struct Supervisor {
    pub(super) latest: Arc<Latest>,
    pub(super) node: Arc<Node>,
    pub(super) pool: PoolHandle,
    /// Given an item after a reload, and closed when it is time to stop.
    pub(super) wake: Queue<()>,
}

/// The workers that have not ended, by their gateways' names.
type Workers = BTreeMap<String, Worker>;

struct Worker {
    wakeup: Arc<Wakeup>,
    task: Task<()>,
}

impl Supervisor {
    pub(super) fn run(self) {
        let mut wait = Duration::from_millis(2);
        while self.goes_on_after(wait) {
            if self.node.is_dispatching() {
                self.dispatch();
            }
            // Nothing is in flight here, so a process that has been asked to give way may.
            self.node.step_down();
            wait = POLL.min(wait * 2);
        }
    }

    /// Returns when it is time to stop or to yield, with nothing in flight.
    fn dispatch(&self) {
        let (mut workers, mut goes_on) = (Workers::new(), true);
        let heartbeat = Heartbeat::start("the dispatcher");
        // What was known of the gateways before this process had to wait is out of date.
        let shared = self.latest.get();
        shared.route(|router| *router = Router::new(&shared.context.settings));
        while goes_on {
            let shared = self.latest.get();
            self.start_workers(&shared, &mut workers);
            let _chores = chores::start(&shared).map_err(|it| watchdog::fail(it.to_string()));
            shared.board.set_dispatching(true);
            while goes_on && !shared.is_replaced() {
                heartbeat.beat();
                self.start_workers(&shared, &mut workers);
                goes_on = self.node.is_dispatching() && self.goes_on_after(POLL);
            }
            if !goes_on {
                workers.values().for_each(|worker| worker.wakeup.stop());
            }
        }
        // A worker may wait long for its last answers.
        drop(heartbeat);

        for worker in workers.into_values() {
            if let Err(error) = worker.task.join() {
                tracing::error!("a gateway's worker failed while stopping: {error}");
            }
        }
        let shared = self.latest.get();
        shared.workers().clear();
        shared.board.set_dispatching(false);
    }

    /// Starts one for each gateway that has none.
    fn start_workers(&self, shared: &Arc<Shared>, workers: &mut Workers) {
        workers.retain(|_, worker| !worker.task.is_finished());
        for (index, Gateway { name, .. }) in shared.context.settings.gateways.iter().enumerate() {
            // A worker may just have ended for settings that are later than these.
            if workers.contains_key(name) || shared.is_replaced() || watchdog::failure().is_some() {
                continue;
            }
            match self.start_worker(shared, index, workers.len()) {
                Ok(worker) => drop(workers.insert(name.clone(), worker)),
                Err(error) => watchdog::fail(format!("gateway {name:?}: {error}")),
            }
        }
    }

    fn start_worker(&self, shared: &Arc<Shared>, index: usize, others: usize) -> Result<Worker> {
        // One each for the others, the new one and the supervisor.
        let threads = others + 2;
        self.pool.resize(threads..=threads).map_err(cannot_start)?;
        let (worker, inbox) = GatewayWorker::connect(&self.latest, shared, index)?;
        let (wakeup, node) = (worker.wakeup(), self.node.clone());
        let name = format!("gateway {}", shared.gateway(index).name);
        let task = (self.pool.task().name(name)).submit(move || worker.run(&node, inbox));
        let task = task.map_err(cannot_start)?;
        Ok(Worker { wakeup, task })
    }

    fn goes_on_after(&self, wait: Duration) -> bool {
        let _ = self.wake.take_timeout(wait);
        !self.wake.is_closed()
    }
}
