//! What every handler is given.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use shiftwork::{Growth, PoolHandle, Task};
use tokio::sync::Semaphore;

use super::refusal::Refusal;
use crate::service::Service;
use crate::settings::Settings;
use crate::storage::read::{Paging, Records};

/// How long a request waits for a database that has stopped answering.
const ANSWER_WITHIN: Duration = Duration::from_secs(20);

/// How many pages above the default size are read at once. One of long texts takes 100 MB.
const LONG_PAGES: usize = 2;

/// Why a pool with a full queue refuses work.
pub(super) const BUSY: &str = "too many requests are waiting";

pub(super) type JsonResult<T> = Result<Json<T>, Refusal>;

#[derive(Clone)]
pub(super) struct Api {
    pub(super) service: Service,
    pub(super) records: Records,
    pool: PoolHandle,
    /// Reads and writes whole files. It has few threads, which bounds the memory that they take.
    pub(super) files: PoolHandle,
    long_pages: Arc<Semaphore>,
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
            files: platform.pool("files", |pool| {
                pool.threads(0..=2).growth(Growth::ThreadsFirst)
            })?,
            long_pages: Arc::new(Semaphore::new(LONG_PAGES)),
        })
    }

    /// The same for another version of the settings, within the same bounds.
    pub(super) fn with(&self, service: &Service) -> Self {
        Self {
            service: service.clone(),
            records: service.records(),
            ..self.clone()
        }
    }

    pub(super) fn settings(&self) -> &Settings {
        self.service.settings()
    }

    /// Runs `work`, which may block, and answers with its result.
    pub(super) async fn answer<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> Result<T, Refusal> + Send + 'static,
    ) -> JsonResult<T> {
        in_time(self.start(work)?).await?.map(Json)
    }

    /// The same for reading a page of texts. Long pages take turns, which bounds their memory.
    pub(super) async fn answer_page<T: Serialize + Send + 'static>(
        &self,
        paging: Paging,
        read: impl FnOnce(&Records, &Paging) -> shiftwork_store::Result<T> + Send + 'static,
    ) -> Result<Response, Refusal> {
        let mut permit = None;
        if paging.limit > Paging::default().limit {
            let acquired =
                tokio::time::timeout(ANSWER_WITHIN, self.long_pages.clone().acquire_owned());
            let late = |_| Refusal::unavailable("too many long pages are being read");
            permit = Some(acquired.await.map_err(late)?);
        }
        // The permit goes with the page, which is in memory until it has been encoded.
        let read = move |api: &Self| Ok((read(&api.records, &paging)?, permit));
        let Json((page, permit)) = self.answer(read).await?;
        // On the server's one thread, that would hold up every other request.
        let encode = move |_: &Self| (Json(page).into_response(), permit);
        let (response, _permit) = self.start(encode)?.await?;
        Ok(response)
    }

    /// Like [`answer`](Self::answer), with no time limit: for work that grows with the number of
    /// messages.
    pub(super) async fn answer_at_length<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> Result<T, Refusal> + Send + 'static,
    ) -> JsonResult<T> {
        self.start(work)?.await?.map(Json)
    }

    fn start<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> Result<Task<T>, Refusal> {
        let api = self.clone();
        let task = self.pool.try_submit(move || work(&api));
        task.map_err(|_| Refusal::unavailable(BUSY))
    }
}

/// Awaits work on the database, but not for ever.
pub(super) async fn in_time<T>(task: Task<T>) -> Result<T, Refusal> {
    let late = "the database has not answered in time; what was asked may still happen";
    let outcome = tokio::time::timeout(ANSWER_WITHIN, task).await;
    Ok(outcome.map_err(|_| Refusal::unavailable(late))??)
}
