//! Runs the workers and the chores for as long as this process has the right to dispatch.

use std::sync::Arc;
use std::time::Duration;

use shiftwork::{PoolHandle, Queue};
use shiftwork_outbox::seam::Node;

use super::chores;
use super::shared::{Shared, cannot_start};
use super::worker::GatewayWorker;
use crate::watchdog::{self, Heartbeat};

/// How often to look for what nobody announces, such as another process's messages on SQLite.
pub(super) const POLL: Duration = Duration::from_millis(200);

pub(super) struct Supervisor {
    pub(super) shared: Arc<Shared>,
    pub(super) node: Arc<Node>,
    pub(super) pool: PoolHandle,
    /// Closed when it is time to stop.
    pub(super) stop: Queue<()>,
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
        let start = |index| {
            let (name, node) = (&self.shared.gateway(index).name, self.node.clone());
            let started =
                GatewayWorker::connect(&self.shared, index).and_then(|(worker, inbox)| {
                    let task = self.pool.task().name(format!("gateway {name}"));
                    (task.submit(move || worker.run(&node, inbox))).map_err(cannot_start)
                });
            started.map_err(|error| watchdog::fail(format!("gateway {name:?}: {error}")))
        };
        let gateways = 0..self.shared.context.settings.gateways.len();
        let workers: Vec<_> = gateways.flat_map(start).collect();
        let chores = chores::start(&self.shared).map_err(|it| watchdog::fail(it.to_string()));
        self.shared.board.set_dispatching(true);

        let heartbeat = Heartbeat::start("the dispatcher");
        while self.node.is_dispatching() && self.goes_on_after(POLL) {
            heartbeat.beat();
        }
        // A worker may wait long for its last answers.
        drop(heartbeat);

        (self.shared.workers().drain(..)).for_each(|worker| worker.wakeup.stop());
        drop(chores);
        for worker in workers {
            if let Err(error) = worker.join() {
                tracing::error!("a gateway's worker failed while stopping: {error}");
            }
        }
        self.shared.board.set_dispatching(false);
    }

    fn goes_on_after(&self, wait: Duration) -> bool {
        let _ = self.stop.take_timeout(wait);
        !self.stop.is_closed()
    }
}
