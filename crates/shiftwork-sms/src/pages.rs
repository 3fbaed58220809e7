//! The service's pages in the console.
//!
//! They are scripts that call the HTTP API and some routes of their own. For the charts, this
//! module samples the counts by status each second.

use std::io;
use std::sync::Arc;

use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use axum::routing::get;
use axum::{Json, Router};
use serde::Serialize;
use shiftwork_console::seam::{Asset, History, Newer, Pages, Problem, Recent};

use crate::storage::read::{Counts, Filter, Records};

const SCRIPTS: &[Asset] = shiftwork_console::assets!("pages":
    "service.js", "service.json", "alerts.js", "caller.js", "campaigns.js", "gateways.js",
    "message.js", "messages.js", "new-campaign.js", "opt-outs.js", "overview.js", "paging.js",
    "replies.js", "review.js", "send-time.js", "statuses.js", "test-send.js", "timeline.js",
    "usage.js",
);

#[derive(Serialize)]
struct Traffic {
    history: Recent<Counts>,
}

/// The sampling lasts until the console that is given them stops.
pub(crate) fn pages(records: Records) -> io::Result<Pages> {
    // While the database does not answer, the charts have a gap and the API reports the cause.
    let sample = move || records.counts(&Filter::default()).ok();
    let history = Arc::new(History::record("console-counts", sample)?);
    let routes = Router::new()
        .route("/console/traffic", get(traffic))
        .with_state(history);
    Ok(Pages {
        assets: SCRIPTS,
        routes,
    })
}

async fn traffic(
    State(history): State<Arc<History<Counts>>>,
    newer: Result<Query<Newer>, QueryRejection>,
) -> Result<Json<Traffic>, Problem> {
    Ok(Json(Traffic {
        history: history.recent(&newer?.0),
    }))
}
