//! Joins the nodes that share the database, and starts and stops the supervisor.

use std::sync::Arc;
use std::time::Duration;

use shiftwork::{Platform, Queue, Task};
use shiftwork_call::Connector;
use shiftwork_outbox::seam::{Node, NodeSettings};
use shiftwork_store::{Result, Store};

use super::recovery;
use super::router::Router;
use super::shared::{Latest, Scope, Shared, cannot_start};
use super::status::Board;
use super::supervisor::{POLL, Supervisor};
use crate::storage::write::{Context, TOPIC};

/// Dispatches until it is dropped. It then starts nothing new, waits for the answers in flight,
/// records them, and logs out.
pub(crate) struct Dispatcher {
    latest: Arc<Latest>,
    wake: Queue<()>,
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
        let latest = Arc::new(Latest::new(Shared {
            store: store.clone(),
            context: context.clone(),
            board: board.clone(),
            connector: Connector::on(&platform.handle()).map_err(cannot_start)?,
            scope,
            workers: Default::default(),
            router: Router::new(&context.settings).into(),
            retired_routes: Default::default(),
            is_replaced: Default::default(),
        }));
        let (for_recovery, for_looks) = (latest.clone(), latest.clone());
        let node = Node::start(
            store,
            settings,
            move |tx, orphans| recovery::recover(tx, &for_recovery.get().context, orphans),
            move |tx, due| for_looks.get().wake_workers(tx, due),
        )?;

        // Its tasks are meant never to end, so none of them is ever stuck.
        let pool = platform.pool("dispatch", |pool| {
            pool.threads(1..=1).on_stuck(Duration::MAX, |_| {})
        });
        let pool = pool.map_err(cannot_start)?;
        let wake = Queue::bounded(1);
        let supervisor = Supervisor {
            latest: latest.clone(),
            node: Arc::new(node),
            pool: pool.clone(),
            wake: wake.clone(),
        };
        let supervisor = pool.task().name("supervisor").submit(|| supervisor.run());
        Ok(Self {
            latest,
            wake,
            supervisor: Some(supervisor.map_err(cannot_start)?),
            _platform: platform.clone(),
        })
    }

    /// Sends by other settings from now on. It does not wait for what is in flight.
    pub(crate) fn reload(&self, context: &Arc<Context>, board: &Arc<Board>) {
        self.latest.replace(context, board);
        let _ = self.wake.try_put(());
    }
}

impl Drop for Dispatcher {
    fn drop(&mut self) {
        self.wake.close();
        if let Some(Err(error)) = self.supervisor.take().map(Task::join) {
            tracing::error!("the dispatcher failed: {error}");
        }
    }
}
