//! The page and its scripts, embedded in the binary. They hold no data, so they need no key.

use axum::Router;
use axum::http::{HeaderMap, StatusCode, Uri, header};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::{MethodRouter, get};

use crate::problem::Problem;

/// A file's name under `/console/`, and its text.
pub type Asset = (&'static str, &'static str);

/// Embeds the named files of a folder, given relative to the calling file.
#[doc(hidden)]
#[macro_export]
macro_rules! assets {
    ($folder:literal: $($name:literal),* $(,)?) => {
        &[$(($name, include_str!(concat!($folder, "/", $name)))),*]
    };
}

const INDEX: Asset = ("index.html", include_str!("../web/index.html"));

const OWN: &[Asset] = assets!("../web":
    "chart.js", "console.css", "console.json", "dialog.js", "dom.js", "format.js", "icon.svg",
    "language.js", "main.js", "places.js", "pools.js", "queues.js", "server.js", "timers.js",
    "toolkit.js", "tuning.js", "view.js", "widgets.js",
);

/// Only the console's own files may run, no string may become markup, and no site may frame it.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'";

pub(crate) fn routes(added: &[Asset]) -> Router {
    let index = Router::new().route("/", serve(INDEX));
    OWN.iter().chain(added).fold(index, |router, &asset| {
        router.route(&format!("/console/{}", asset.0), serve(asset))
    })
}

/// A browser that has followed a bad address gets a page, and a program the usual problem.
pub(crate) async fn not_found(uri: Uri, headers: HeaderMap) -> Response {
    let accept = headers.get(header::ACCEPT);
    if !accept.is_some_and(|it| it.as_bytes().starts_with(b"text/html")) {
        return Problem::new(StatusCode::NOT_FOUND, "There is no such route.").into_response();
    }
    // Relative, as the console may lie under a proxy's prefix.
    let depth = uri.path().matches('/').count().saturating_sub(1);
    let root = format!("./{}", "../".repeat(depth));
    let page = include_str!("../web/not-found.html").replace("{root}", &root);
    (StatusCode::NOT_FOUND, Html(page)).into_response()
}

fn serve((name, text): Asset) -> MethodRouter {
    let content_type = match name.rsplit_once('.') {
        Some((_, "html")) => "text/html; charset=utf-8",
        Some((_, "css")) => "text/css; charset=utf-8",
        Some((_, "json")) => "application/json",
        Some((_, "svg")) => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    let headers = [
        (header::CONTENT_TYPE, content_type),
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-cache"),
    ];
    get(async move || (headers, text))
}
