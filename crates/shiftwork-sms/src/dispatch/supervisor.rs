//! Runs the lanes and the chores for as long as this process has the right to dispatch.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use shiftwork::{PoolHandle, Queue, Task};

use super::bell::Bell;
use super::chores::Chores;
use super::lane::Lane;
use super::shared::{Shared, cannot_start};
use crate::watchdog::{self, Heartbeat};

/// How often lanes look for what nobody told them of, such as another process's messages.
pub(super) const POLL: Duration = Duration::from_millis(200);

/// The bells of the lanes that are running.
#[derive(Default)]
pub(super) struct Bells(Mutex<Vec<Arc<Bell>>>);

impl Bells {
    pub(super) fn ring(&self) {
        self.lock().iter().for_each(|bell| bell.ring());
    }

    fn lock(&self) -> MutexGuard<'_, Vec<Arc<Bell>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(super) struct Supervisor {
    pub(super) shared: Arc<Shared>,
    pub(super) bells: Arc<Bells>,
    pub(super) pool: PoolHandle,
    /// Closed when it is time to stop.
    pub(super) stop: Queue<()>,
}

impl Supervisor {
    pub(super) fn run(self) {
        let mut wait = Duration::from_millis(2);
        while self.goes_on_after(wait) {
            if self.shared.node.holder().is_some() {
                self.run_lanes();
            }
            // Nothing is in flight here, so a process that has been asked to give way may.
            self.shared.node.step_down();
            wait = POLL.min(wait * 2);
        }
    }

    /// Returns when it is time to stop or to yield, with nothing in flight.
    fn run_lanes(&self) {
        let gateways = 0..self.shared.books.settings.gateways.len();
        let lanes: Vec<_> = gateways.filter_map(|it| self.start_lane(it)).collect();
        self.shared.board.set_dispatching(true);

        let mut chores = Chores::new(&self.shared);
        let heartbeat = Heartbeat::start("the dispatcher");
        while self.shared.node.holder().is_some() && self.goes_on_after(chores.run_due().min(POLL))
        {
            heartbeat.beat();
        }
        // A lane may wait long for its last answers.
        drop(heartbeat);

        self.bells.lock().drain(..).for_each(|bell| bell.stop());
        for lane in lanes {
            if let Err(error) = lane.join() {
                tracing::error!("a gateway's lane failed while stopping: {error}");
            }
        }
        self.shared.board.set_dispatching(false);
    }

    fn start_lane(&self, gateway: usize) -> Option<Task<()>> {
        let name = &self.shared.books.settings.gateways[gateway].name;
        let started = Lane::connect(self.shared.clone(), gateway).and_then(|lane| {
            self.bells.lock().push(lane.bell());
            let task = self.pool.task().name(format!("gateway {name}"));
            task.submit(|| lane.run()).map_err(cannot_start)
        });
        started
            .inspect_err(|error| watchdog::fail(format!("gateway {name:?}: {error}")))
            .ok()
    }

    fn goes_on_after(&self, wait: Duration) -> bool {
        let _ = self.stop.take_timeout(wait);
        !self.stop.is_closed()
    }
}
