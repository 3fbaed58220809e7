//! Joins the nodes that share the database, and starts and stops the supervisor.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use shiftwork::{Platform, Queue, Task};
use shiftwork_call::Connector;
use shiftwork_outbox::seam::{Node, NodeSettings, Taken};
use shiftwork_store::{Result, Store, Tx};

use super::shared::{Scope, Shared, cannot_start};
use super::status::Board;
use super::supervisor::{Bells, POLL, Supervisor};
use crate::ledger::{Books, Ledger, TOPIC, reports};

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
            move |_| for_events.ring(),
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
