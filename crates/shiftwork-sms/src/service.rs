//! The service as commands, HTTP handlers and pages see it. Calls block unless they return a task.

mod control;
mod reschedule;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use shiftwork::Platform;
use shiftwork_store::{Result, Store, Via};

use crate::dispatch::Board;
use crate::erasure::{self, Erased};
use crate::intake::Intake;
use crate::process::{Process, lock};
use crate::recipient::Recipient;
use crate::schema;
use crate::settings::{Database, Settings};
use crate::storage::read::Records;
use crate::storage::write::Context;
use crate::upload::Uploads;

pub(crate) use crate::dispatch::{Dispatcher, GatewayState, GatewayStatus, Scope};
pub(crate) use crate::storage::write::pauses::{Pause, Target};
pub(crate) use crate::storage::write::walk::{Selection, Tally};
pub(crate) use control::Change;
pub(crate) use reschedule::RescheduleError;

/// A database of messages and the settings to send them by. Clones share it.
///
/// Its settings never change, so whatever is done through one `Service` sees one version of them.
/// A reload makes another, which [`latest`](Self::latest) finds.
#[derive(Clone)]
pub(crate) struct Service {
    current: Snapshot,
    latest: Arc<Mutex<Snapshot>>,
    platform: Arc<Platform>,
    uploads: Arc<Uploads>,
    store: Store,
}

/// The parts of a service that are made from its settings.
#[derive(Clone)]
struct Snapshot {
    context: Arc<Context>,
    board: Arc<Board>,
    intake: Intake,
}

impl Snapshot {
    fn new(settings: Settings, store: &Store, board: Board, process: Arc<Process>) -> Self {
        let context = Arc::new(Context { settings, process });
        Self {
            board: Arc::new(board),
            intake: Intake::new(store.clone(), context.clone()),
            context,
        }
    }
}

impl Service {
    /// Opens the database and brings its schema up to date. No gateway is contacted.
    pub(crate) fn open(settings: Settings) -> Result<Self> {
        let store = open_store(&settings.database)?;
        schema::set_number_style(&store, settings.numbering.style)?;
        let store = store.via(Via::Pool);
        let board = Board::new(&settings);
        let snapshot = Snapshot::new(settings, &store, board, Arc::default());
        Ok(Self {
            current: snapshot.clone(),
            latest: Arc::new(Mutex::new(snapshot)),
            platform: Arc::new(Platform::new()),
            uploads: Arc::default(),
            store,
        })
    }

    /// This service with the settings that are in force now.
    pub(crate) fn latest(&self) -> Self {
        self.with(lock(&self.latest).clone())
    }

    /// This service with other settings, which nobody else sees until it is [published](Self::publish).
    pub(crate) fn successor(&self, settings: Settings) -> Self {
        let (board, process) = (
            self.current.board.succeed(&settings),
            self.current.context.process.clone(),
        );
        self.with(Snapshot::new(settings, &self.store, board, process))
    }

    /// Makes this the [`latest`](Self::latest), and has `dispatcher` send by its settings.
    pub(crate) fn publish(&self, dispatcher: &Dispatcher) {
        *lock(&self.latest) = self.current.clone();
        dispatcher.reload(&self.current.context, &self.current.board);
    }

    fn with(&self, current: Snapshot) -> Self {
        Self {
            current,
            ..self.clone()
        }
    }

    pub(crate) fn intake(&self) -> &Intake {
        &self.current.intake
    }

    pub(crate) fn settings(&self) -> &Settings {
        &self.current.context.settings
    }

    pub(crate) fn process(&self) -> &Process {
        &self.current.context.process
    }

    pub(crate) fn store(&self) -> &Store {
        &self.store
    }

    /// The read side.
    pub(crate) fn records(&self) -> Records {
        Records::new(self.store.clone(), &self.current.context)
    }

    #[cfg(test)]
    pub(crate) fn context(&self) -> &Arc<Context> {
        &self.current.context
    }

    pub(crate) fn uploads(&self) -> &Uploads {
        &self.uploads
    }

    /// The process's threads.
    pub(crate) fn platform(&self) -> &Platform {
        &self.platform
    }

    /// Starts sending the messages in `scope`, as soon as this process has the right to.
    pub(crate) fn dispatch(&self, scope: Scope) -> Result<Dispatcher> {
        Dispatcher::start(
            &self.store,
            &self.current.context,
            &self.current.board,
            &self.platform,
            scope,
        )
    }

    /// False while another process does it instead.
    pub(crate) fn is_dispatching(&self) -> bool {
        self.current.board.is_dispatching()
    }

    /// The gateways as this process sees them, in the order of the settings.
    pub(crate) fn gateways(&self) -> Result<Vec<GatewayStatus>> {
        let mut gateways = self.current.board.gateways();
        for pause in self.pauses_affecting(None)? {
            let is_meant =
                |it: &&mut GatewayStatus| pause.target == Target::Gateway(it.name.clone());
            if let Some(gateway) = gateways.iter_mut().find(is_meant) {
                (gateway.paused, gateway.pause_reason) = (true, Some(pause.reason));
            }
        }
        Ok(gateways)
    }

    /// The same without their pauses, which are in the database.
    pub(crate) fn gateways_in_memory(&self) -> Vec<GatewayStatus> {
        self.current.board.gateways()
    }

    /// How often this process has taken messages from the table, and how long that took in all.
    pub(crate) fn take_latency(&self) -> (u64, Duration) {
        self.current.board.take_latency()
    }

    /// Cancels what waits for `number`, and erases what is stored about it but an opt-out.
    pub(crate) fn forget(&self, number: &Recipient) -> Result<Erased> {
        erasure::forget(&self.store, &self.current.context, number)
    }
}

/// Opens the database and brings its schema up to date.
pub(crate) fn open_store(database: &Database) -> Result<Store> {
    let store = match database {
        Database::Sqlite(path) => Store::open(&path.to_string_lossy())?,
        Database::Postgres(url) => Store::open(url.expose())?,
    };
    schema::migrate(&store)?;
    Ok(store)
}
