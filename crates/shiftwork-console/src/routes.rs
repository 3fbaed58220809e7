//! The console's routes, joined with a program's own, each behind the check that it needs.

use std::io;
use std::sync::Arc;
use std::time::Instant;

use axum::extract::rejection::{JsonRejection, QueryRejection};
use axum::extract::{Query, State};
use axum::http::{StatusCode, header};
use axum::middleware::{from_fn, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use prometheus_client::encoding::prometheus_text;
use prometheus_client::registry::Registry;
use serde::Serialize;

use crate::history::{History, Newer, Recent};
use crate::metrics::Metrics;
use crate::problem::Problem;
use crate::seam::Extension;
use crate::snapshot::Snapshot;
use crate::trends::{Sample, Trends};
use crate::tuning::Tuning;
use crate::watched::Watched;
use crate::{access, assets};

struct App {
    about: About,
    tuning: bool,
    watched: Arc<Watched>,
    history: History<Sample>,
    registry: Registry,
}

/// What the page needs to know before it shows anything.
#[derive(Clone, Serialize)]
struct About {
    title: String,
    /// The module that lists the pages, if a program has its own.
    pages: Option<&'static str>,
}

#[derive(Serialize)]
struct Update {
    #[serde(flatten)]
    snapshot: Snapshot,
    history: Recent<Sample>,
    tuning: bool,
}

/// The router owns the sampling thread, which ends when the last clone is dropped.
pub(crate) fn router(
    title: String,
    tuning: bool,
    watched: Arc<Watched>,
    extension: Extension,
) -> io::Result<Router> {
    let Extension {
        routes,
        keys,
        collector,
        pages,
    } = extension;
    let mut registry = Registry::default();
    registry.register_collector(Box::new(Metrics(Arc::clone(&watched))));
    if let Some(collector) = collector {
        registry.register_collector(collector);
    }
    let app = Arc::new(App {
        about: About {
            title,
            pages: pages.assets.first().map(|(name, _)| *name),
        },
        tuning,
        history: record(Arc::clone(&watched))?,
        watched,
        registry,
    });

    let mut scraped = Router::new()
        .route("/metrics", get(metrics))
        .route("/metrics.json", get(metrics_json))
        .with_state(Arc::clone(&app));
    let mut console = Router::new()
        .route("/console/about", get(about))
        .route("/console/update", get(update))
        .route("/console/tune", post(tune))
        .with_state(app)
        .merge(pages.routes);
    let keys = keys.map(Arc::new);
    if let Some(keys) = &keys {
        scraped = scraped.route_layer(from_fn_with_state(
            keys.clone(),
            access::require_metrics_key,
        ));
        console = console.route_layer(from_fn_with_state(
            keys.clone(),
            access::require_console_key,
        ));
    }
    let all = assets::routes(pages.assets)
        .merge(scraped)
        .merge(console)
        .merge(routes)
        .fallback(async || Problem::new(StatusCode::NOT_FOUND, "There is no such route."))
        .method_not_allowed_fallback(async || {
            Problem::new(
                StatusCode::METHOD_NOT_ALLOWED,
                "This route takes another method.",
            )
        });
    let all = match keys {
        Some(_) => all,
        None => all.layer(from_fn(access::require_local)),
    };
    // Turns the handlers into services once, instead of at each request.
    Ok(all.with_state(()))
}

fn record(watched: Arc<Watched>) -> io::Result<History<Sample>> {
    let mut trends = Trends::default();
    History::record("console-sampler", move || {
        trends.next(Instant::now(), Snapshot::take(&watched))
    })
}

async fn about(State(app): State<Arc<App>>) -> Json<About> {
    Json(app.about.clone())
}

async fn update(
    State(app): State<Arc<App>>,
    newer: Result<Query<Newer>, QueryRejection>,
) -> Result<Response, Problem> {
    let Query(newer) = newer?;
    blocking(move || {
        let history = app.history.recent(&newer);
        Json(Update {
            snapshot: Snapshot::take(&app.watched),
            history,
            tuning: app.tuning,
        })
    })
    .await
}

async fn tune(
    State(app): State<Arc<App>>,
    tuning: Result<Json<Tuning>, JsonRejection>,
) -> Result<StatusCode, Problem> {
    if !app.tuning {
        return Err(Problem::new(
            StatusCode::FORBIDDEN,
            "This console is read-only.",
        ));
    }
    // On the server's one thread, so that two requests cannot mix their settings.
    tuning?.apply(&app.watched)?;
    Ok(StatusCode::NO_CONTENT)
}

async fn metrics(State(app): State<Arc<App>>) -> Result<Response, Problem> {
    blocking(move || {
        let mut text = String::new();
        match prometheus_text::encode(&mut text, &app.registry) {
            Ok(()) => Ok((
                [(header::CONTENT_TYPE, prometheus_text::CONTENT_TYPE)],
                text,
            )),
            Err(_) => Err(Problem::new(
                StatusCode::SERVICE_UNAVAILABLE,
                "A metric could not be read.",
            )),
        }
    })
    .await
}

async fn metrics_json(State(app): State<Arc<App>>) -> Result<Response, Problem> {
    blocking(move || Json(Snapshot::take(&app.watched))).await
}

/// Builds a response away from the server's thread, which a program's own routes share.
async fn blocking<R: IntoResponse>(
    respond: impl FnOnce() -> R + Send + 'static,
) -> Result<Response, Problem> {
    tokio::task::spawn_blocking(|| respond().into_response())
        .await
        .map_err(|error| Problem::new(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))
}
