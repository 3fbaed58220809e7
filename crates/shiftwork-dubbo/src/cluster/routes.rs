//! What a cluster's services share: the directory, the connections, and a route for each service.

use std::collections::HashMap;
use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::connections::Connections;
use super::directory::{Directory, Subscription};
use super::route::{Route, Source};
use crate::target::ServiceKey;

pub(crate) struct Routes {
    connections: Arc<Connections>,
    source: Source,
    table: Mutex<Table>,
    /// Orders nothing: a call that misses it is refused by its connection instead.
    is_closed: AtomicBool,
}

struct Table {
    /// Dropped at the close, which ends a registry's thread.
    directory: Option<Arc<dyn Directory>>,
    by_key: HashMap<ServiceKey, Arc<Route>>,
}

impl Routes {
    pub(super) fn new(
        connections: Connections,
        directory: Arc<dyn Directory>,
        source: Source,
    ) -> Self {
        Self {
            connections: Arc::new(connections),
            source,
            table: Mutex::new(Table {
                directory: Some(directory),
                by_key: HashMap::new(),
            }),
            is_closed: AtomicBool::new(false),
        }
    }

    /// The service's route, which is followed from the first time that it is asked for.
    pub(crate) fn to(&self, key: &ServiceKey) -> Arc<Route> {
        let mut table = self.lock();
        if let Some(route) = table.by_key.get(key) {
            return route.clone();
        }
        let route = Arc::new(Route::new(
            key.clone(),
            self.connections.clone(),
            self.source,
        ));
        table.by_key.insert(key.clone(), route.clone());
        let directory = table.directory.clone();
        drop(table);
        match directory {
            Some(directory) => directory.subscribe(Subscription::to(&route)),
            None => route.close(),
        }
        route
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.is_closed.load(Ordering::Relaxed)
    }

    pub(super) fn close(&self, wait: Duration) -> bool {
        self.is_closed.store(true, Ordering::Relaxed);
        let directory = self.lock().directory.take();
        drop(directory);
        self.lock().by_key.values().for_each(|route| route.close());
        self.connections.close(wait)
    }

    fn lock(&self) -> MutexGuard<'_, Table> {
        self.table.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl fmt::Debug for Routes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let services: Vec<_> = self
            .lock()
            .by_key
            .keys()
            .map(ServiceKey::to_string)
            .collect();
        f.debug_list().entries(services).finish()
    }
}
