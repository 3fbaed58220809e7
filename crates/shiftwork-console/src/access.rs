//! Decides who may ask.
//!
//! With keys, each request for data carries one in a header. A browser never adds that header by
//! itself, so another site gains nothing by making it send a request.
//!
//! Without keys, the server listens on loopback, where a web page can still reach it in two ways.
//! The page can post to it, which shows in `Origin`, or point its own domain name at 127.0.0.1,
//! which shows in `Host`. Both are refused.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;
use subtle::ConstantTimeEq;

use crate::problem::Problem;

/// The keys that open the console's own routes.
#[derive(Clone, Default)]
pub struct Keys {
    /// Keys that open everything.
    pub console: Vec<String>,
    /// Keys that open only the metrics.
    pub metrics: Vec<String>,
    /// Any other keys of the program. They open only those of its pages that check keys themselves.
    pub others: Vec<String>,
}

/// The key in `Authorization: Bearer ...`.
pub fn bearer(headers: &HeaderMap) -> Option<&str> {
    let value = headers.get(header::AUTHORIZATION)?.to_str().ok()?;
    let (scheme, key) = value.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| key.trim())
}

/// Compares two keys in a time that does not depend on where they differ.
pub fn same_key(a: &str, b: &str) -> bool {
    a.as_bytes().ct_eq(b.as_bytes()).into()
}

pub(crate) async fn require_console_key(
    State(keys): State<Arc<Keys>>,
    request: Request,
    next: Next,
) -> Result<Response, Problem> {
    let lesser = keys.metrics.iter().chain(&keys.others);
    let headers = request.headers();
    if check_key(headers, lesser).is_ok() && check_key(headers, &keys.console).is_err() {
        let detail = "That key is right, but lacks the scope for this page.";
        return Err(Problem::new(StatusCode::FORBIDDEN, detail));
    }
    if keys.console.is_empty() {
        return Err(Problem::new(
            StatusCode::FORBIDDEN,
            "No key opens the console: give one of this program's keys the admin scope.",
        ));
    }
    check_key(request.headers(), &keys.console)?;
    Ok(next.run(request).await)
}

pub(crate) async fn require_any_key(
    State(keys): State<Arc<Keys>>,
    request: Request,
    next: Next,
) -> Result<Response, Problem> {
    let all = [&keys.console, &keys.metrics, &keys.others];
    check_key(request.headers(), all.into_iter().flatten())?;
    Ok(next.run(request).await)
}

pub(crate) async fn require_metrics_key(
    State(keys): State<Arc<Keys>>,
    request: Request,
    next: Next,
) -> Result<Response, Problem> {
    check_key(request.headers(), keys.console.iter().chain(&keys.metrics))?;
    Ok(next.run(request).await)
}

pub(crate) async fn require_local(request: Request, next: Next) -> Result<Response, Problem> {
    let refuse = |detail| Problem::new(StatusCode::FORBIDDEN, detail);
    let headers = request.headers();
    let host = headers
        .get(header::HOST)
        .and_then(|host| host.to_str().ok())
        .filter(|host| names_loopback(host))
        .ok_or_else(|| {
            refuse("Without a key, this server answers only as localhost or a loopback address.")
        })?;
    if let Some(origin) = headers.get(header::ORIGIN)
        && origin.as_bytes().strip_prefix(b"http://") != Some(host.as_bytes())
    {
        return Err(refuse("Requests from other sites are refused."));
    }
    Ok(next.run(request).await)
}

pub(crate) fn is_loopback(address: IpAddr) -> bool {
    address.to_canonical().is_loopback()
}

fn check_key<'a>(
    headers: &HeaderMap,
    keys: impl IntoIterator<Item = &'a String>,
) -> Result<(), Problem> {
    let detail = match bearer(headers) {
        Some(given) if keys.into_iter().any(|key| same_key(key, given)) => return Ok(()),
        Some(_) => "That key is not accepted here.",
        None => "A key is needed, as `Authorization: Bearer KEY`.",
    };
    Err(Problem::new(StatusCode::UNAUTHORIZED, detail))
}

/// Any port will do, so that the console works through an SSH tunnel.
fn names_loopback(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let name = authority.host().trim_matches(['[', ']']);
        name.eq_ignore_ascii_case("localhost") || name.parse().is_ok_and(is_loopback)
    })
}
