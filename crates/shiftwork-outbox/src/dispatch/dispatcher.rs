//! The handle of a running dispatcher.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use shiftwork::Task;

use super::coordinator::Coordinator;
use super::workers::{self, Shared};
use crate::error::{Error, Result};

/// Gives one topic's items to a handler, until it is stopped or dropped.
///
/// On PostgreSQL any number of dispatchers share a topic. On SQLite one works at a time, and
/// another takes over as soon as that one stops or its process dies.
///
/// See [`DispatcherBuilder`](crate::DispatcherBuilder) for an example.
#[must_use = "dropping a dispatcher stops it"]
pub struct Dispatcher {
    shared: Arc<Shared>,
    stopped: Option<Task<()>>,
}

impl Dispatcher {
    pub(super) fn spawn(coordinator: Coordinator, shared: Arc<Shared>) -> Result<Self> {
        let (promise, stopped) = shiftwork::task::promise();
        let run = move || {
            coordinator.run();
            promise.complete(());
        };
        std::thread::Builder::new()
            .name("outbox-turns".into())
            .spawn(run)
            .map_err(Error::other)?;
        Ok(Self {
            shared,
            stopped: Some(stopped),
        })
    }

    /// Starts no more attempts, waits for those that are running, and records their outcomes.
    /// Items that waited in memory go back with no attempt counted.
    ///
    /// If the database is unavailable, this waits for it. Called from a handler, it does not wait.
    pub fn stop(self) {
        drop(self);
    }

    /// Like [`stop`](Self::stop), but returns false if that takes longer than `wait`. The
    /// dispatcher then goes on stopping in the background.
    pub fn stop_timeout(mut self, wait: Duration) -> bool {
        self.begin_stop()
            .is_some_and(|stopped| stopped.join_timeout(wait).is_ok())
    }

    fn begin_stop(&mut self) -> Option<Task<()>> {
        self.shared.raise(&self.shared.is_stopping);
        self.stopped.take()
    }
}

impl Drop for Dispatcher {
    fn drop(&mut self) {
        // A handler would be waiting for itself.
        if let Some(stopped) = self.begin_stop().filter(|_| !workers::is_worker()) {
            let _ = stopped.join();
        }
    }
}

impl fmt::Debug for Dispatcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Dispatcher").finish_non_exhaustive()
    }
}
