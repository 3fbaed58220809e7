//! Sends what is stored. Each gateway has a lane, a thread that takes messages straight from the
//! table, so a gateway that is slow or down holds up no other. A supervisor starts the lanes when
//! this process gains the right to dispatch, stops them when it must give that up, and does the
//! chores in between.

mod brake;
mod chores;
mod lane;
mod rate;
mod shares;
mod status;
mod survey;
#[cfg(test)]
mod tests;
mod turn;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use shiftwork::{Platform, PoolHandle, Queue, Task};
use shiftwork_call::Connector;
use shiftwork_outbox::seam::{Node, NodeSettings, Taken};
use shiftwork_store::{Error, Result, Store, Tx};

use crate::ledger::{Books, Ledger, TOPIC, reports};
use crate::message::MessageId;
use chores::Chores;
use lane::{Bell, Lane};

pub(crate) use status::{Board, GatewayState, GatewayStatus};

/// How often lanes look for what nobody told them of, such as another process's messages.
const POLL: Duration = Duration::from_millis(200);

/// Which messages a process dispatches.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Scope {
    Everything,
    /// Only these, and only while no process dispatches everything.
    Campaign(String),
    /// Likewise.
    Message(MessageId),
}

/// Dispatches until it is dropped. It then starts nothing new, waits for the answers in flight,
/// records them, and logs out.
pub(crate) struct Dispatcher {
    stop: Queue<()>,
    supervisor: Option<Task<()>>,
    /// Ending a platform waits for its threads, so that must come after the stop.
    _platform: Arc<Platform>,
}

impl Dispatcher {
    pub(crate) fn start(
        store: &Store,
        books: &Arc<Books>,
        board: &Arc<Board>,
        platform: &Arc<Platform>,
        scope: Scope,
    ) -> Result<Self> {
        let bells = Arc::new(Bells::default());
        let settings = NodeSettings {
            topic: TOPIC.into(),
            lease: books.settings.retry.lease,
            poll: POLL,
            guest: scope != Scope::Everything,
            lock: Some(TOPIC.into()),
        };
        let (for_recovery, for_events) = (books.clone(), bells.clone());
        let node = Node::start(
            store,
            settings,
            move |tx, taken| recover(tx, &for_recovery, taken),
            move |_| for_events.lock().iter().for_each(|bell| bell.ring()),
        )?;
        let shared = Arc::new(Shared {
            store: store.clone(),
            books: books.clone(),
            board: board.clone(),
            connector: Connector::on(&platform.handle()).map_err(cannot_start)?,
            node,
            scope,
        });

        let threads = books.settings.gateways.len() + 1;
        // Its tasks are meant never to end, so none of them is ever stuck.
        let pool = platform.pool("dispatch", |pool| {
            pool.threads(threads..=threads)
                .on_stuck(Duration::MAX, |_| {})
        });
        let pool = pool.map_err(cannot_start)?;
        let stop = Queue::bounded(1);
        let supervisor = Supervisor {
            shared,
            bells,
            pool: pool.clone(),
            stop: stop.clone(),
        };
        let supervisor = pool.task().name("supervisor").submit(|| supervisor.run());
        Ok(Self {
            stop,
            supervisor: Some(supervisor.map_err(cannot_start)?),
            _platform: platform.clone(),
        })
    }
}

impl Drop for Dispatcher {
    fn drop(&mut self) {
        self.stop.close();
        if let Some(Err(error)) = self.supervisor.take().map(Task::join) {
            tracing::error!("the dispatcher failed: {error}");
        }
    }
}

/// What the supervisor and the lanes share.
struct Shared {
    store: Store,
    books: Arc<Books>,
    board: Arc<Board>,
    connector: Connector,
    node: Node,
    scope: Scope,
}

/// The bells of the lanes that are running.
#[derive(Default)]
struct Bells(Mutex<Vec<Arc<Bell>>>);

impl Bells {
    fn lock(&self) -> MutexGuard<'_, Vec<Arc<Bell>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

struct Supervisor {
    shared: Arc<Shared>,
    bells: Arc<Bells>,
    pool: PoolHandle,
    /// Closed when it is time to stop.
    stop: Queue<()>,
}

impl Supervisor {
    fn run(self) {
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
        while self.shared.node.holder().is_some() && self.goes_on_after(chores.run_due().min(POLL))
        {
            if lanes.iter().any(Task::is_finished) {
                // What it had in flight can be recovered only once this process is gone.
                tracing::error!("a gateway's lane has failed; exiting, so that a restart recovers");
                std::process::abort();
            }
        }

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
            .inspect_err(|error| tracing::error!(gateway = name, "{error}"))
            .ok()
    }

    fn goes_on_after(&self, wait: Duration) -> bool {
        let _ = self.stop.take_timeout(wait);
        !self.stop.is_closed()
    }
}

/// Marks as `unknown` what a dead process was sending, unless a report has already settled it.
fn recover(tx: &mut Tx, books: &Books, taken: &[Taken]) -> Result<()> {
    let ids: Vec<_> = taken.iter().map(|item| item.id).collect();
    let mut ledger = Ledger::open(tx, books)?;
    let mut by_gateway = BTreeMap::<_, Vec<_>>::new();
    ledger.change(&ids, |entry, _| {
        let gateway = entry.progress.gateway.clone().unwrap_or_default();
        by_gateway.entry(gateway).or_default().push(entry.id);
    })?;
    for (gateway, ids) in by_gateway {
        ledger.change(&ids, |entry, at| {
            entry.misplaced = true;
            entry.progress.recover(at);
        })?;
        reports::apply(&mut ledger, &gateway, &[])?;
    }
    Ok(())
}

fn cannot_start(error: impl std::fmt::Display) -> Error {
    Error::bug(format!("cannot start dispatching: {error}"))
}
