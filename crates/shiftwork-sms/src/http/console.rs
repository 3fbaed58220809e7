//! Routes that only the console's pages call. They are no part of the API, and may change.

mod caller;
mod campaigns;
mod uploads;
mod usage;

use axum::Router;
use axum::extract::State;
use axum::routing::{get, post};
use serde::Serialize;

use super::api::{Api, JsonResult};
use super::refusal::Refusal;
use super::uri::{Name, Parameters};
use crate::service::{GatewayStatus, Service, Target};
use crate::storage::read::{Counts, Filter, Message, Paging};

/// Those that the scope `campaigns` opens too. Each checks the key itself.
pub(super) fn for_accounts() -> Router<Api> {
    Router::new()
        .route("/console/caller", get(caller::rights))
        .route("/console/health", get(caller::health))
        .route("/console/usage", get(usage::show))
        .route("/console/campaigns/{name}/cancel", post(campaigns::cancel))
        .route("/console/campaigns/{name}/retry", post(campaigns::retry))
        .route(
            "/console/campaigns/{name}/reschedule",
            post(campaigns::reschedule),
        )
        .route("/console/campaigns/{name}/result", get(campaigns::result))
        .route("/console/uploads", post(uploads::add))
        .route(
            "/console/uploads/{id}",
            get(uploads::show).put(uploads::receive),
        )
        .route("/console/uploads/{id}/check", post(uploads::check))
        .route("/console/uploads/{id}/left-out", get(uploads::left_out))
        .route("/console/uploads/{id}/test", post(uploads::test))
        .route("/console/uploads/{id}/start", post(uploads::start))
}

/// Those that the console lets only an admin reach.
pub(super) fn routes() -> Router<Api> {
    Router::new()
        .route("/console/status", get(status))
        .route("/console/pause", post(pause))
        .route("/console/resume", post(resume))
        .route("/console/messages", get(messages))
        .route("/console/gateways", get(gateways))
        .route("/console/gateways/{name}/pause", post(pause_gateway))
        .route("/console/gateways/{name}/resume", post(resume_gateway))
}

#[derive(Serialize)]
struct List<T> {
    items: Vec<T>,
}

/// The service at a glance.
#[derive(Serialize)]
struct Overview {
    /// Whether all sending is paused.
    paused: bool,
    pause_reason: Option<String>,
    /// False while another process on the same SQLite database does the sending.
    dispatching: bool,
    total: u64,
    counts: Counts,
}

type Switch = fn(&Service, &Target) -> shiftwork_store::Result<bool>;

async fn status(State(api): State<Api>) -> JsonResult<Overview> {
    api.answer(overview).await
}

async fn pause(State(api): State<Api>) -> JsonResult<Overview> {
    switch_service(&api, Service::pause).await
}

async fn resume(State(api): State<Api>) -> JsonResult<Overview> {
    switch_service(&api, Service::resume).await
}

async fn gateways(State(api): State<Api>) -> JsonResult<List<GatewayStatus>> {
    api.answer(|api| {
        let items = api.service.gateways()?;
        Ok(List { items })
    })
    .await
}

async fn pause_gateway(State(api): State<Api>, Name(name): Name) -> JsonResult<GatewayStatus> {
    switch_gateway(&api, name, Service::pause).await
}

async fn resume_gateway(State(api): State<Api>, Name(name): Name) -> JsonResult<GatewayStatus> {
    switch_gateway(&api, name, Service::resume).await
}

/// The present state of the messages in `ids`, so that a page can refresh its rows in place.
async fn messages(State(api): State<Api>, mut query: Parameters) -> JsonResult<List<Message>> {
    let mut ids = query.take_list("ids")?;
    ids.truncate(Paging::default().limit);
    api.answer(move |api| {
        let items = api.records.messages_by_id(&ids)?;
        Ok(List { items })
    })
    .await
}

async fn switch_service(api: &Api, switch: Switch) -> JsonResult<Overview> {
    api.answer(move |api| {
        switch(&api.service, &Target::Service)?;
        overview(api)
    })
    .await
}

async fn switch_gateway(api: &Api, name: String, switch: Switch) -> JsonResult<GatewayStatus> {
    api.answer(move |api| {
        switch(&api.service, &Target::Gateway(name.clone()))?;
        let mut gateways = api.service.gateways()?.into_iter();
        let found = gateways.find(|gateway| gateway.name == name);
        found.ok_or_else(|| Refusal::not_found("gateway"))
    })
    .await
}

fn overview(api: &Api) -> Result<Overview, Refusal> {
    let counts = api.records.counts(&Filter::default())?;
    let pause = api.service.pause_of_all()?;
    Ok(Overview {
        paused: pause.is_some(),
        pause_reason: pause.map(|pause| pause.reason),
        dispatching: api.service.is_dispatching(),
        total: counts.total(),
        counts,
    })
}
