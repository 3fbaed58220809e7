//! Joins the nodes that share the database, and starts and stops the supervisor.

use std::sync::Arc;
use std::time::Duration;

use shiftwork::{Platform, Queue, Task};
use shiftwork_call::Connector;
use shiftwork_outbox::seam::{Node, NodeSettings};
use shiftwork_store::{Result, Store};

use super::recovery;
use super::shared::{Scope, Shared, cannot_start};
use super::status::Board;
use super::supervisor::{POLL, Supervisor};
use crate::storage::write::{Context, TOPIC};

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
        context: &Arc<Context>,
        board: &Arc<Board>,
        platform: &Arc<Platform>,
        scope: Scope,
    ) -> Result<Self> {
        let settings = NodeSettings {
            topic: TOPIC.into(),
            lease: context.settings.retry.lease,
            poll: POLL,
            guest: scope != Scope::Everything,
        };
        let shared = Arc::new(Shared {
            store: store.clone(),
            context: context.clone(),
            board: board.clone(),
            connector: Connector::on(&platform.handle()).map_err(cannot_start)?,
            scope,
            workers: Default::default(),
        });
        let (for_recovery, for_looks) = (context.clone(), shared.clone());
        let node = Node::start(
            store,
            settings,
            move |tx, orphans| recovery::recover(tx, &for_recovery, orphans),
            move |tx, due| for_looks.wake_workers(tx, due),
        )?;

        let threads = context.settings.gateways.len() + 1;
        // Its tasks are meant never to end, so none of them is ever stuck.
        let pool = platform.pool("dispatch", |pool| {
            pool.threads(threads..=threads)
                .on_stuck(Duration::MAX, |_| {})
        });
        let pool = pool.map_err(cannot_start)?;
        let stop = Queue::bounded(1);
        let supervisor = Supervisor {
            shared,
            node: Arc::new(node),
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
