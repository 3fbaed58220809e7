//! Routes for a supervisor or a load balancer. They need no key.

use axum::Json;
use axum::extract::State;
use serde::Serialize;
use utoipa::ToSchema;

use super::api::{Answer, Api};
use super::refusal::Refusal;

/// A probe that has passed.
#[derive(Serialize, ToSchema)]
pub(super) struct Health {
    #[schema(example = "ok")]
    status: &'static str,
}

const HEALTHY: Health = Health { status: "ok" };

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
