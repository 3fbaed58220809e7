//! The HTTP API. The console's server listens, and bounds connections and time; these are the routes.
//!
//! Handlers share one thread, so none may block: they await the writer, or a pool of the platform.

mod access;
mod api;
mod batch;
mod body;
mod campaigns;
mod messages;
mod openapi;
mod operations;
mod refusal;
mod send;
mod uri;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::routing::{get, post};

pub(crate) use self::access::console_keys;
use self::api::Api;
use crate::service::Service;

pub(crate) fn routes(service: &Service) -> anyhow::Result<Router> {
    let routes = Router::new()
        .route("/v1/messages", post(send::one).get(messages::list))
        .route(
            "/v1/messages/batch",
            post(send::batch).layer(DefaultBodyLimit::max(body::MAX_BATCH_BODY)),
        )
        .route("/v1/messages/{id}", get(messages::show))
        .route("/v1/messages/{id}/timeline", get(messages::timeline))
        .route("/v1/messages/{id}/cancel", post(messages::cancel))
        .route("/v1/messages/{id}/retry", post(messages::retry))
        .route("/v1/inbound", get(messages::inbound))
        .route("/v1/campaigns", get(campaigns::list))
        .route("/v1/campaigns/{name}", get(campaigns::show))
        .route("/v1/campaigns/{name}/pause", post(campaigns::pause))
        .route("/v1/campaigns/{name}/resume", post(campaigns::resume))
        .route("/v1/campaigns/{name}/cancel", post(campaigns::cancel))
        .route("/v1/campaigns/{name}/retry", post(campaigns::retry))
        .route("/v1/gateways", get(operations::gateways))
        .route("/v1/gateways/{name}/pause", post(operations::pause_gateway))
        .route(
            "/v1/gateways/{name}/resume",
            post(operations::resume_gateway),
        )
        .route("/v1/status", get(operations::status))
        .route("/v1/pause", post(operations::pause))
        .route("/v1/resume", post(operations::resume))
        .route("/v1/usage", get(operations::usage))
        .route("/healthz", get(operations::healthz))
        .route("/readyz", get(operations::readyz))
        .route("/openapi.json", get(openapi::document))
        .layer(DefaultBodyLimit::max(body::MAX_BODY));
    Ok(routes.with_state(Api::new(service)?))
}
