//! A cluster's connections: one for each address, whichever services are called there.
//!
//! A connection is dialled when a call first chooses it. Once no service lists its address it is
//! dropped, which lets the calls under way finish and then closes it.

use std::collections::HashMap;
use std::panic::RefUnwindSafe;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, Weak};
use std::time::{Duration, Instant};

use shiftwork_call::{Client, ClientBuilder, Connector, State};

use crate::protocol::{self, Dubbo};

pub(crate) type Configure = dyn Fn(ClientBuilder<Dubbo>) -> ClientBuilder<Dubbo> + Send + Sync;

/// A provider that has restarted should get calls again before the next one stops.
const LONGEST_RECONNECT_WAIT: Duration = Duration::from_secs(2);

pub(crate) struct Connections {
    pub(crate) connector: Connector,
    pub(crate) use_tls: bool,
    configure: Vec<Box<Configure>>,
    table: Mutex<Table>,
}

/// A panic in the user's `configure` leaves the connection undialled, and nothing half changed.
impl RefUnwindSafe for Connections {}

#[derive(Default)]
struct Table {
    by_address: HashMap<String, Weak<Connection>>,
    is_closed: bool,
}

pub(crate) struct Connection {
    address: String,
    /// The error is a setting that cannot work, or that the cluster is closed.
    client: OnceLock<Result<Client<Dubbo>, String>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Readiness {
    Ready,
    /// It has not been dialled, or the attempt is under way.
    Pending,
    Unusable,
}

impl Connections {
    pub(crate) fn new(connector: Connector, use_tls: bool, configure: Vec<Box<Configure>>) -> Self {
        Self {
            connector,
            use_tls,
            configure,
            table: Mutex::default(),
        }
    }

    pub(crate) fn to(&self, address: &str) -> Arc<Connection> {
        let mut table = self.lock();
        if let Some(connection) = table.by_address.get(address).and_then(Weak::upgrade) {
            return connection;
        }
        let connection = Arc::new(Connection {
            address: address.to_owned(),
            client: OnceLock::new(),
        });
        if table.is_closed {
            connection.forbid();
        }
        // Addresses that have gone are forgotten when the table would otherwise grow.
        if table.by_address.len() == table.by_address.capacity() {
            table.by_address.retain(|_, it| it.strong_count() > 0);
        }
        table
            .by_address
            .insert(address.to_owned(), Arc::downgrade(&connection));
        connection
    }

    pub(crate) fn dial(&self, connection: &Connection) {
        connection.client.get_or_init(|| {
            let builder =
                protocol::builder(&self.connector, &connection.address, Dubbo { greets: true })
                    .reconnect(Duration::from_millis(100)..=LONGEST_RECONNECT_WAIT);
            let builder = self.configure.iter().fold(builder, |it, change| change(it));
            builder.build().map_err(|error| error.to_string())
        });
    }

    /// Closes them one after another, within one `wait` for all.
    pub(crate) fn close(&self, wait: Duration) -> bool {
        let began = Instant::now();
        let mut table = self.lock();
        table.is_closed = true;
        let all: Vec<_> = table
            .by_address
            .values()
            .filter_map(Weak::upgrade)
            .collect();
        drop(table);
        all.iter().for_each(|connection| connection.forbid());
        let mut gracefully = true;
        for client in all.iter().filter_map(|connection| connection.client()) {
            gracefully &= client.close(wait.saturating_sub(began.elapsed()));
        }
        gracefully
    }

    fn lock(&self) -> MutexGuard<'_, Table> {
        self.table.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Connection {
    pub(crate) fn client(&self) -> Option<&Client<Dubbo>> {
        self.client.get()?.as_ref().ok()
    }

    pub(crate) fn readiness(&self) -> Readiness {
        match self.client.get().map(|it| it.as_ref().map(Client::state)) {
            Some(Ok(State::Connected)) => Readiness::Ready,
            None | Some(Ok(State::Connecting | State::Reconnecting(_))) => Readiness::Pending,
            Some(_) => Readiness::Unusable,
        }
    }

    pub(crate) fn active_calls(&self) -> usize {
        let stats = self.client().map(Client::stats).unwrap_or_default();
        stats.in_flight + stats.waiting
    }

    /// Where it stands, as a sentence.
    pub(crate) fn describe(&self) -> String {
        let address = &self.address;
        match self.client.get().map(|it| it.as_ref().map(Client::state)) {
            Some(Ok(State::Draining)) => format!("{address} is shutting down"),
            Some(Ok(state)) => format!("{address} is {state}"),
            Some(Err(problem)) => format!("{address} cannot be dialled: {problem}"),
            None => format!("{address} is not connected yet"),
        }
    }

    /// Keeps it from being dialled from now on.
    fn forbid(&self) {
        self.client
            .get_or_init(|| Err("the cluster is closed".to_owned()));
    }
}
