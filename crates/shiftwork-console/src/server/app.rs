//! The routes that a server answers with, which may be replaced while it runs, and who hears of
//! its answers.

use std::net::SocketAddr;
use std::sync::{Mutex, MutexGuard, PoisonError};

use axum::Router;
use axum::http::{HeaderName, HeaderValue, Method, StatusCode, Uri};
use axum::middleware::from_fn;
use axum::response::Response;

use crate::error::StartError;
use crate::problem::Problem;
use crate::{access, assets};

/// The header by which a proxy or a client names its request.
pub const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");

/// Sees every response before it is written, on the server's thread, and may add headers to it.
pub type Observer = Box<dyn Fn(Exchange, &mut Response) + Send + Sync>;

/// What an [`Observer`] is told of a request.
pub struct Exchange {
    /// The other end of the connection.
    pub peer: Option<SocketAddr>,
    /// Its method.
    pub method: Method,
    /// Its target, whose query may hold secrets.
    pub uri: Uri,
    /// Its [`REQUEST_ID`].
    pub id: Option<HeaderValue>,
}

pub(super) struct App {
    routes: Mutex<Router>,
    pub(super) observer: Option<Observer>,
}

impl App {
    pub(super) fn new(routes: Router, observer: Option<Observer>) -> Self {
        let routes = Mutex::new(routes);
        Self { routes, observer }
    }

    pub(super) fn routes(&self) -> MutexGuard<'_, Router> {
        self.routes.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Adds to `routes` what answers for no route, and what keeps others out if they ask for no key.
pub(super) fn complete(
    routes: Router,
    has_keys: bool,
    addresses: &[SocketAddr],
) -> Result<Router, StartError> {
    let mut app = routes
        .fallback(assets::not_found)
        .method_not_allowed_fallback(async || {
            Problem::new(
                StatusCode::METHOD_NOT_ALLOWED,
                "This route takes another method.",
            )
        });
    if !has_keys {
        if let Some(exposed) = addresses.iter().find(|at| !access::is_loopback(at.ip())) {
            return Err(StartError::NeedsKey(*exposed));
        }
        app = app.layer(from_fn(access::require_local));
    }
    // Turns the handlers into services once, instead of at each request.
    Ok(app.with_state(()))
}
