//! Serves one connection, and tells [`Client`] who is waiting for whom.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;

use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};
use hyper::Request;
use hyper::body::Incoming;
use hyper::header::{CONNECTION, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::Watcher;
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpStream;

use super::app::{App, Exchange, REQUEST_ID};
use super::clients::Client;
use super::{request_body, response_body};
use crate::problem::Problem;

/// The most that hyper buffers each way, and so the most in a request's line and headers.
const BUFFER: usize = 64 << 10;

/// Frees the place however the connection ends, which may be in a handler's panic.
struct Place(Client);

impl Drop for Place {
    fn drop(&mut self) {
        self.0.leave();
    }
}

pub(super) async fn serve(stream: TcpStream, client: Client, app: Arc<App>, shutdown: Watcher) {
    let (place, peer) = (Place(client), stream.peer_addr().ok());
    let service = service_fn(|request| answer(request, peer, &place.0, &app));
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(place.0.limits().patience)
        .max_buf_size(BUFFER)
        .serve_connection(TokioIo::new(stream), service);
    tokio::select! {
        // The socket is served first, which may call an eviction off.
        biased;
        // A connection's failure concerns only its client.
        _ = shutdown.watch(connection) => {}
        () = place.0.evicted() => {}
    }
}

async fn answer(
    request: Request<Incoming>,
    peer: Option<SocketAddr>,
    client: &Client,
    app: &App,
) -> Result<Response, Infallible> {
    client.set_busy();
    let exchange = Exchange {
        peer,
        method: request.method().clone(),
        uri: request.uri().clone(),
        id: request.headers().get(REQUEST_ID).cloned(),
    };
    let routes = TowerToHyperService::new(app.routes().clone());
    // The answer to any other says what was done, and must not be lost.
    let may_be_refused = request.method() == Method::GET;
    let (request, body) = request_body::bound(request, client);
    let response = routes.call(request).await?;
    let response = match body.found_no_memory() {
        true => None,
        false => response_body::bound(response, client, may_be_refused).await,
    };
    let mut response = response.unwrap_or_else(|| {
        let detail = "Too many large bodies are on their way at once.";
        Problem::new(StatusCode::SERVICE_UNAVAILABLE, detail).into_response()
    });
    // hyper may hang up after an unread body. Unless the client is told, its next request goes
    // into a closed connection.
    if !body.was_read() {
        response
            .headers_mut()
            .insert(CONNECTION, HeaderValue::from_static("close"));
    }
    if let Some(observer) = &app.observer {
        observer(exchange, &mut response);
    }
    client.set_idle();
    Ok(response)
}
