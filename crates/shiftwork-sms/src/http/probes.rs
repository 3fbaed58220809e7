//! Routes for a supervisor or a load balancer. They need no key.

use std::time::Instant;

use axum::Json;
use axum::extract::State;
use serde::Serialize;
use utoipa::ToSchema;

use super::api::{Api, JsonResult};
use super::refusal::Refusal;
use crate::{signal, watchdog};

/// A probe that has passed.
#[derive(Serialize, ToSchema)]
pub(super) struct Health {
    #[schema(example = "ok")]
    status: &'static str,
}

const HEALTHY: Health = Health { status: "ok" };

/// Whether the process is alive
///
/// The answer is 503 once a thread that it needs has died or stalled. It then ends by itself.
#[utoipa::path(
    get, path = "/healthz", operation_id = "getLiveness", tag = "probes", security(()),
    responses((status = 200, description = "It is", body = Health)),
)]
pub(super) async fn healthz() -> JsonResult<Health> {
    check_threads().map(|()| Json(HEALTHY))
}

/// Whether messages can be stored
///
/// The answer is 503 while the database is away, and from SIGTERM on. Gateways do not count:
/// messages wait for them.
#[utoipa::path(
    get, path = "/readyz", operation_id = "getReadiness", tag = "probes", security(()),
    responses((status = 200, description = "They can", body = Health)),
)]
pub(super) async fn readyz(State(api): State<Api>) -> JsonResult<Health> {
    *api.service.process().readiness_asked_at() = Some(Instant::now());
    check_threads()?;
    if signal::is_stopping() {
        return Err(Refusal::unavailable("the service is stopping"));
    }
    api.answer(|api| match api.service.store().check() {
        Ok(()) => Ok(HEALTHY),
        // Anyone may ask, so the cause stays out of the answer.
        Err(_) => Err(Refusal::unavailable("the database is unavailable")),
    })
    .await
}

fn check_threads() -> Result<(), Refusal> {
    match watchdog::failure() {
        Some(_) => Err(Refusal::unavailable(
            "a thread has failed; the log says which",
        )),
        None => Ok(()),
    }
}
