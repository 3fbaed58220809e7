//! What every handler is given.

use std::time::Duration;

use axum::Json;
use shiftwork::{Growth, PoolHandle, Task};

use super::refusal::Refusal;
use crate::records::Records;
use crate::service::Service;
use crate::settings::Settings;

/// How long a request waits for a database that has stopped answering.
const PATIENCE: Duration = Duration::from_secs(20);

pub(super) type Answer<T> = Result<Json<T>, Refusal>;

#[derive(Clone)]
pub(super) struct Api {
    pub(super) service: Service,
    pub(super) records: Records,
    pool: PoolHandle,
}

impl Api {
    pub(super) fn new(service: &Service) -> anyhow::Result<Self> {
        let platform = service.platform();
        let pool = platform.pool("requests", |pool| {
            pool.threads(0..=16).growth(Growth::ThreadsFirst)
        })?;
        Ok(Self {
            service: service.clone(),
            records: service.records(),
            pool,
        })
    }

    pub(super) fn settings(&self) -> &Settings {
        self.service.settings()
    }

    /// Runs `work`, which may block, and answers with its result.
    pub(super) async fn answer<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> Result<T, Refusal> + Send + 'static,
    ) -> Answer<T> {
        in_time(self.start(work)?).await?.map(Json)
    }

    /// The same, with no time limit: for work that grows with the number of messages.
    pub(super) async fn answer_at_length<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> Result<T, Refusal> + Send + 'static,
    ) -> Answer<T> {
        self.start(work)?.await?.map(Json)
    }

    fn start<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> Result<Task<T>, Refusal> {
        let api = self.clone();
        let task = self.pool.try_submit(move || work(&api));
        task.map_err(|_| Refusal::unavailable("too many requests are waiting"))
    }
}

/// Awaits work on the database, but not for ever.
pub(super) async fn in_time<T>(task: Task<T>) -> Result<T, Refusal> {
    let late = "the database has not answered in time; what was asked may still happen";
    let outcome = tokio::time::timeout(PATIENCE, task).await;
    Ok(outcome.map_err(|_| Refusal::unavailable(late))??)
}
