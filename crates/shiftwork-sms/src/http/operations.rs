//! Routes for whoever runs the service. All but the probes need the scope `admin`.

use axum::Json;
use axum::extract::State;
use serde::Serialize;
use utoipa::ToSchema;

use super::access::Admin;
use super::api::{Answer, Api, List};
use super::refusal::Refusal;
use super::uri::{Name, Parameters};
use crate::records::{Counts, Filter, Usage, UsageFilter};
use crate::service::{GatewayStatus, Target};

/// The service at a glance.
#[derive(Serialize, ToSchema)]
pub(super) struct Overview {
    /// Whether all sending is paused.
    paused: bool,
    pause_reason: Option<String>,
    /// False while another process on the same SQLite database does the sending.
    dispatching: bool,
    total: u64,
    counts: Counts,
}

/// A probe that has passed.
#[derive(Serialize, ToSchema)]
pub(super) struct Health {
    #[schema(example = "ok")]
    status: &'static str,
}

const HEALTHY: Health = Health { status: "ok" };

/// Count messages by status
#[utoipa::path(
    get, path = "/v1/status", operation_id = "getStatus", tag = "operations",
    responses((status = 200, description = "The service", body = Overview)),
)]
pub(super) async fn status(
    State(api): State<Api>,
    _: Admin,
    query: Parameters,
) -> Answer<Overview> {
    query.finish()?;
    api.answer(overview).await
}

/// Pause all sending
///
/// Messages are still taken and stored.
#[utoipa::path(
    post, path = "/v1/pause", operation_id = "pauseService", tag = "operations",
    responses((status = 200, description = "The service", body = Overview)),
)]
pub(super) async fn pause(State(api): State<Api>, _: Admin, query: Parameters) -> Answer<Overview> {
    query.finish()?;
    api.answer(|api| {
        api.service.pause(&Target::Service)?;
        overview(api)
    })
    .await
}

/// Resume sending
///
/// Gateways and campaigns that were paused by name stay paused.
#[utoipa::path(
    post, path = "/v1/resume", operation_id = "resumeService", tag = "operations",
    responses((status = 200, description = "The service", body = Overview)),
)]
pub(super) async fn resume(
    State(api): State<Api>,
    _: Admin,
    query: Parameters,
) -> Answer<Overview> {
    query.finish()?;
    api.answer(|api| {
        api.service.resume(&Target::Service)?;
        overview(api)
    })
    .await
}

/// List the gateways, as this process sees them
#[utoipa::path(
    get, path = "/v1/gateways", operation_id = "listGateways", tag = "operations",
    responses((status = 200, description = "The gateways", body = List<GatewayStatus>)),
)]
pub(super) async fn gateways(State(api): State<Api>, _: Admin) -> Answer<List<GatewayStatus>> {
    api.answer(|api| {
        Ok(List {
            items: api.service.gateways()?,
        })
    })
    .await
}

/// Pause a gateway
#[utoipa::path(
    post, path = "/v1/gateways/{name}/pause", operation_id = "pauseGateway", tag = "operations",
    params(("name" = String, Path)),
    responses((status = 200, description = "The gateway", body = GatewayStatus)),
)]
pub(super) async fn pause_gateway(
    State(api): State<Api>,
    _: Admin,
    Name(name): Name,
) -> Answer<GatewayStatus> {
    api.answer(move |api| {
        api.service.pause(&Target::Gateway(name.clone()))?;
        gateway(api, &name)
    })
    .await
}

/// Resume a gateway
#[utoipa::path(
    post, path = "/v1/gateways/{name}/resume", operation_id = "resumeGateway", tag = "operations",
    params(("name" = String, Path)),
    responses((status = 200, description = "The gateway", body = GatewayStatus)),
)]
pub(super) async fn resume_gateway(
    State(api): State<Api>,
    _: Admin,
    Name(name): Name,
) -> Answer<GatewayStatus> {
    api.answer(move |api| {
        api.service.resume(&Target::Gateway(name.clone()))?;
        gateway(api, &name)
    })
    .await
}

/// Count the parts to be paid for
#[utoipa::path(
    get, path = "/v1/usage", operation_id = "getUsage", tag = "operations",
    params(
        ("since" = Option<Date>, Query, description = "The first day"),
        ("until" = Option<Date>, Query, description = "The last day"),
        ("gateway" = Option<String>, Query),
        ("campaign" = Option<String>, Query),
    ),
    responses((status = 200, description = "By day, gateway and campaign", body = List<Usage>)),
)]
pub(super) async fn usage(
    State(api): State<Api>,
    _: Admin,
    mut query: Parameters,
) -> Answer<List<Usage>> {
    let filter = UsageFilter {
        since: query.take("since")?,
        until: query.take("until")?,
        gateway: query.take("gateway")?,
        campaign: query.take("campaign")?,
    };
    query.finish()?;
    api.answer_at_length(move |api| {
        let items = api.records.usage(&filter, &api.settings().timezone)?;
        Ok(List { items })
    })
    .await
}

/// Whether the process is alive
#[utoipa::path(
    get, path = "/healthz", operation_id = "getLiveness", tag = "probes", security(()),
    responses((status = 200, description = "It is", body = Health)),
)]
pub(super) async fn healthz() -> Json<Health> {
    Json(HEALTHY)
}

/// Whether messages can be stored
///
/// The answer is 503 while the database is away. Gateways do not count: messages wait for them.
#[utoipa::path(
    get, path = "/readyz", operation_id = "getReadiness", tag = "probes", security(()),
    responses((status = 200, description = "They can", body = Health)),
)]
pub(super) async fn readyz(State(api): State<Api>) -> Answer<Health> {
    api.answer(|api| match api.service.store().check() {
        Ok(()) => Ok(HEALTHY),
        // Anyone may ask, so the cause stays out of the answer.
        Err(_) => Err(Refusal::unavailable("the database is unavailable")),
    })
    .await
}

fn overview(api: &Api) -> Result<Overview, Refusal> {
    let counts = api.records.counts(&Filter::default())?;
    let pause = api
        .service
        .pauses()?
        .into_iter()
        .find(|pause| pause.target == Target::Service);
    Ok(Overview {
        paused: pause.is_some(),
        pause_reason: pause.map(|pause| pause.reason),
        dispatching: api.service.is_dispatching(),
        total: counts.total(),
        counts,
    })
}

fn gateway(api: &Api, name: &str) -> Result<GatewayStatus, Refusal> {
    let found = api
        .service
        .gateways()?
        .into_iter()
        .find(|gateway| gateway.name == name);
    found.ok_or_else(|| Refusal::not_found("gateway"))
}
