//! Gives each request an id, counts its answer, and logs it if it was refused.

use axum::http::HeaderValue;
use axum::response::Response;
use shiftwork_console::seam::{Cause, Exchange, Observer, REQUEST_ID, shorten};

use crate::logging::{masked_numbers, redacted};
use crate::service::Service;

pub(crate) fn observer(service: &Service) -> Observer {
    let service = service.clone();
    Box::new(move |exchange, response| {
        let status = response.status().as_u16();
        *service.process().http_answers().entry(status).or_default() += 1;
        let id = exchange.id.clone().filter(is_fit).unwrap_or_else(new_id);
        log(&exchange, id.to_str().unwrap_or_default(), response);
        response.headers_mut().insert(REQUEST_ID, id);
    })
}

fn is_fit(id: &HeaderValue) -> bool {
    let is_allowed = |byte: &u8| byte.is_ascii_alphanumeric() || b"-_.:=".contains(byte);
    (1..=64).contains(&id.len()) && id.as_bytes().iter().all(is_allowed)
}

fn new_id() -> HeaderValue {
    let id = format!("{:016x}", fastrand::u64(..));
    id.try_into().expect("hex digits are fit for a header")
}

/// The query is never logged: it may hold a number, a text or a password.
fn log(exchange: &Exchange, request_id: &str, response: &Response) {
    let (status, cause) = (response.status().as_u16(), response.extensions().get());
    // A macro, as a line's level is part of its call site, and fields are worked out only for a line
    // that is logged.
    macro_rules! log {
        ($level:ident, $message:literal) => {
            tracing::$level!(
                request_id,
                status,
                method = &*shorten(exchange.method.as_str(), 20),
                path = redacted(&shorten(exchange.uri.path(), 200)),
                peer = exchange.peer.map(|it| it.ip().to_string()),
                cause = cause.map(|Cause(words)| match status {
                    ..500 => redacted(words),
                    _ => masked_numbers(words),
                }),
                $message
            )
        };
    }
    match status {
        ..400 => log!(debug, "a request was answered"),
        500 => log!(error, "a request failed"),
        _ => log!(warn, "a request was refused"),
    }
}
