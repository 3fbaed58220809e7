//! Error responses, in the form of RFC 9457.

use std::borrow::Cow;
use std::time::Duration;

use axum::extract::rejection::{BytesRejection, JsonRejection, PathRejection, QueryRejection};
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

/// The most bytes in a `detail`, which may quote what a client sent.
const MAX_DETAIL: usize = 1000;

/// Why a request was refused, in words that the pages show as they are.
#[derive(Debug)]
pub struct Problem {
    status: StatusCode,
    body: Value,
    retry_after: Option<Duration>,
    cause: Cause,
}

/// An extension of a response: why its request was refused, for a log. It may quote the request.
#[derive(Clone, Debug)]
pub struct Cause(pub String);

impl Problem {
    /// A problem whose `detail` names the cause.
    pub fn new(status: StatusCode, detail: impl Into<String>) -> Self {
        let detail = shorten(&detail.into(), MAX_DETAIL).into_owned();
        let body = json!({
            "type": "about:blank",
            "title": status.canonical_reason(),
            "status": status.as_u16(),
            "detail": detail,
        });
        let is_passing = status == StatusCode::SERVICE_UNAVAILABLE;
        let retry_after = is_passing.then_some(Duration::from_secs(1));
        Self {
            status,
            body,
            retry_after,
            cause: Cause(detail),
        }
    }

    /// Gives the log a cause that the client is not told.
    #[must_use]
    pub fn caused_by(mut self, cause: String) -> Self {
        self.cause = Cause(cause);
        self
    }

    /// Tells the client when the same request may succeed. For a 503 the default is a second.
    #[must_use]
    pub fn retry_after(mut self, wait: Duration) -> Self {
        self.retry_after = Some(wait);
        self
    }

    /// Adds an extension member, such as the field at fault.
    #[must_use]
    pub fn with(mut self, member: &str, value: impl Into<Value>) -> Self {
        self.body[member] = value.into();
        self
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let content_type = [(header::CONTENT_TYPE, "application/problem+json")];
        let mut response = (self.status, content_type, self.body.to_string()).into_response();
        if self.status == StatusCode::UNAUTHORIZED {
            let scheme = HeaderValue::from_static("Bearer");
            response
                .headers_mut()
                .insert(header::WWW_AUTHENTICATE, scheme);
        }
        if let Some(wait) = self.retry_after {
            let seconds = wait.as_secs() + u64::from(wait.subsec_nanos() > 0);
            response
                .headers_mut()
                .insert(header::RETRY_AFTER, seconds.into());
        }
        response.extensions_mut().insert(self.cause);
        response
    }
}

/// `text` with its middle left out, if it has over `most` bytes.
pub fn shorten(text: &str, most: usize) -> Cow<'_, str> {
    if text.len() <= most {
        return text.into();
    }
    let head = &text[..text.floor_char_boundary(most / 2)];
    let tail = &text[text.ceil_char_boundary(text.len() - most / 2)..];
    format!("{head}…{tail}").into()
}

macro_rules! from_rejections {
    ($($rejection:ty),*) => {$(
        impl From<$rejection> for Problem {
            fn from(rejection: $rejection) -> Self {
                Self::new(rejection.status(), rejection.body_text())
            }
        }
    )*};
}

from_rejections!(BytesRejection, JsonRejection, PathRejection, QueryRejection);
