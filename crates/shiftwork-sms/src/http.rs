//! The HTTP API. These are its routes; the server that they are mounted on bounds connections,
//! memory and time.
//!
//! Handlers share one thread, so none may block: they await the writer, or a pool of the platform.

mod access;
mod api;
mod batch;
mod body;
mod campaigns;
mod console;
mod events;
mod kannel;
mod key;
mod log;
mod messages;
mod openapi;
mod opt_outs;
mod probes;
mod refusal;
mod send;
mod uri;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::routing::{get, post};

pub(crate) use self::access::console_keys;
use self::api::Api;
pub(crate) use self::log::observer;
use crate::service::Service;

pub(crate) struct Routes {
    /// The public API, whose handlers check their own keys.
    pub(crate) api: Router,
    /// What only the console's pages call. It must go behind the console's key.
    pub(crate) console: Router,
}

/// The threads and the bounds that all requests share.
pub(crate) struct Handlers(Api);

impl Handlers {
    pub(crate) fn new(service: &Service) -> anyhow::Result<Self> {
        Api::new(service).map(Self)
    }

    /// Routes that answer by the settings of `service`.
    pub(crate) fn routes(&self, service: &Service) -> Routes {
        let api = self.0.with(service);
        Routes {
            api: public().with_state(api.clone()),
            console: console::routes().with_state(api),
        }
    }
}

fn public() -> Router<Api> {
    Router::new()
        .route("/v1/messages", post(send::one).get(messages::list))
        .route(
            "/v1/messages/batch",
            post(send::batch).layer(DefaultBodyLimit::max(body::MAX_BATCH_BODY)),
        )
        .route("/v1/messages/{id}", get(messages::show))
        .route("/v1/messages/{id}/parts", get(messages::parts))
        .route("/v1/messages/{id}/cancel", post(messages::cancel))
        .route("/v1/messages/{id}/retry", post(messages::retry))
        .route("/v1/inbound", get(messages::inbound))
        .route("/v1/campaigns", get(campaigns::list))
        .route("/v1/campaigns/{name}", get(campaigns::show))
        .route("/v1/campaigns/{name}/pause", post(campaigns::pause))
        .route("/v1/campaigns/{name}/resume", post(campaigns::resume))
        .route("/v1/campaigns/{name}/cancel", post(campaigns::cancel))
        .route("/v1/campaigns/{name}/retry", post(campaigns::retry))
        .route("/v1/opt-outs", get(opt_outs::list).post(opt_outs::add))
        .route(
            "/v1/opt-outs/{number}",
            get(opt_outs::show).delete(opt_outs::remove),
        )
        .route("/cgi-bin/sendsms", get(kannel::sendsms))
        .route("/healthz", get(probes::healthz))
        .route("/readyz", get(probes::readyz))
        .route("/openapi.json", get(openapi::document))
        .merge(console::for_accounts())
        .layer(DefaultBodyLimit::max(body::MAX_BODY))
}
