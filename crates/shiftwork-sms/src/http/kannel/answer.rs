//! Answers in Kannel's form: a status, and one line of words that clients match on.

use std::time::Duration;

use axum::Extension;
use axum::http::{StatusCode, header};
use axum::response::{AppendHeaders, IntoResponse, Response};
use shiftwork_console::seam::{Cause, shorten};

use crate::message::Invalid;

#[derive(Debug, PartialEq)]
pub(in crate::http) struct Answer {
    status: StatusCode,
    words: String,
    retry_after: Option<Duration>,
}

impl Answer {
    pub(super) fn new(status: StatusCode, words: impl Into<String>) -> Self {
        Self {
            status,
            words: words.into(),
            retry_after: None,
        }
    }

    pub(super) fn bad(words: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, words)
    }

    /// `field` is spelt as Kannel's answer has it.
    pub(super) fn misformed(field: &str) -> Self {
        Self::bad(format!("{field} field misformed, rejected"))
    }

    pub(super) fn unsupported(parameter: &str) -> Self {
        Self::bad(format!("{parameter} field is not supported, rejected"))
    }

    /// For what Kannel does not check, and so has no words for.
    pub(super) fn invalid(invalid: &Invalid) -> Self {
        let parameter = match invalid.field {
            "expires_at" => "validity",
            "send_at" => "deferred",
            "callback_url" => "dlr-url",
            "reference" => "account",
            "flash" => "mclass",
            same => same,
        };
        let cause = shorten(&invalid.cause, 600);
        Self::bad(format!("{parameter} field rejected: {cause}"))
    }

    pub(super) fn not_routable() -> Self {
        Self::new(StatusCode::FORBIDDEN, "Not routable. Do not try again.")
    }

    pub(super) fn unavailable() -> Self {
        let words = "Temporal failure, try again later.";
        Self::new(StatusCode::SERVICE_UNAVAILABLE, words)
    }

    pub(super) fn retry_after(mut self, wait: Duration) -> Self {
        self.retry_after = Some(wait);
        self
    }
}

/// Kannel labels its words as HTML. These may quote the request, so they are plain text.
impl IntoResponse for Answer {
    fn into_response(self) -> Response {
        let seconds = (self.retry_after).map(|wait| wait.as_millis().div_ceil(1000).to_string());
        let wait = AppendHeaders(seconds.map(|seconds| (header::RETRY_AFTER, seconds)));
        let uncached = [(header::CACHE_CONTROL, "no-store")];
        let refusal = Some(&self.words).filter(|_| !self.status.is_success());
        let for_the_log = refusal.map(|words| Extension(Cause(words.clone())));
        let parts = (uncached, wait, for_the_log);
        (self.status, parts, self.words).into_response()
    }
}
