//! The console's routes, each behind the check that it needs.

use std::io;
use std::sync::Arc;
use std::time::Instant;

use axum::extract::rejection::{JsonRejection, QueryRejection};
use axum::extract::{Query, State};
use axum::http::{StatusCode, header};
use axum::middleware::from_fn_with_state;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use prometheus_client::collector::Collector;
use prometheus_client::encoding::prometheus_text;
use prometheus_client::registry::Registry;
use serde::Serialize;

use crate::access::{self, Keys};
use crate::assets::{self, Asset};
use crate::history::{History, Newer, Recent};
use crate::metrics::Metrics;
use crate::problem::Problem;
use crate::snapshot::Snapshot;
use crate::trends::{Sample, Trends};
use crate::tuning::Tuning;
use crate::watched::Watched;

/// The console, as routes to mount on a server.
#[derive(Default)]
pub struct ConsoleRoutes {
    /// Names the program on the page.
    pub title: String,
    /// Whether the page may change pools.
    pub tuning: bool,
    /// What it shows, which may be added to later.
    pub watched: Arc<Watched>,
    /// Joins `/metrics`. It runs on a thread where it may block.
    pub collector: Option<Box<dyn Collector>>,
    /// Pages beside the console's own.
    pub pages: Pages,
}

/// Pages that a program adds to the console.
#[derive(Default)]
pub struct Pages {
    /// Their files. The first is a JavaScript module whose `open` gives every `Page` for the present
    /// key, including those of the console's own that it wants. Its catalogue of translations has
    /// the same name, ending in `.json`.
    pub assets: &'static [Asset],
    /// Routes that only they call, behind the console's key.
    pub routes: Router,
}

/// A console that is sampling. That ends when this and its routers have been dropped.
pub struct RunningConsole {
    app: Arc<App>,
    pages: Pages,
}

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

impl ConsoleRoutes {
    /// Starts the sampling thread.
    pub fn start(self) -> io::Result<RunningConsole> {
        let Self {
            title,
            tuning,
            watched,
            collector,
            pages,
        } = self;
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
        Ok(RunningConsole { app, pages })
    }
}

impl RunningConsole {
    /// Takes `/`, `/console/*`, `/metrics` and `/metrics.json`, and puts `more` behind the console's
    /// key. With no `keys` it asks for none, so the server must answer only this machine.
    pub fn router(&self, keys: Option<Keys>, more: Router) -> Router {
        let Self { app, pages } = self;
        let mut scraped = Router::new()
            .route("/metrics", get(metrics))
            .route("/metrics.json", get(metrics_json))
            .with_state(Arc::clone(app));
        let mut shell = Router::new()
            .route("/console/about", get(about))
            .with_state(Arc::clone(app));
        let mut console = Router::new()
            .route("/console/update", get(update))
            .route("/console/tune", post(tune))
            .with_state(Arc::clone(app))
            .merge(pages.routes.clone())
            .merge(more);
        if let Some(keys) = keys.map(Arc::new) {
            scraped = scraped.route_layer(from_fn_with_state(
                keys.clone(),
                access::require_metrics_key,
            ));
            shell = shell.route_layer(from_fn_with_state(keys.clone(), access::require_any_key));
            console = console.route_layer(from_fn_with_state(keys, access::require_console_key));
        }
        let open = assets::routes(pages.assets);
        open.merge(scraped).merge(shell).merge(console)
    }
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
        for read in app.watched.lists().metrics {
            text.extend(read().lines().flat_map(|line| [line, "\n"]));
        }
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
