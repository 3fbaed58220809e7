//! How each kind of failure is answered.

use std::fmt::Display;
use std::time::Duration;

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use shiftwork::TaskError;
use shiftwork_console::seam::{Problem, shorten};

use crate::storage::write::quota::OverQuota;

/// A [`Problem`] that the service's own errors turn into with `?`.
#[derive(Debug)]
pub(super) struct Refusal(Problem);

impl Refusal {
    pub(super) fn new(status: StatusCode, detail: impl Into<String>) -> Self {
        Self(Problem::new(status, detail))
    }

    /// A refusal that is the fault of one field, parameter or header.
    pub(super) fn of_field(status: StatusCode, field: &str, cause: impl Display) -> Self {
        // Both may quote the request.
        let (field, cause) = (shorten(field, 200), cause.to_string());
        let detail = format!("{field}: {}", shorten(&cause, 600));
        Self(Problem::new(status, detail).with("field", field))
    }

    /// The body is JSON, but this field of it will not do.
    pub(super) fn invalid(field: &str, cause: impl Display) -> Self {
        Self::of_field(StatusCode::UNPROCESSABLE_ENTITY, field, cause)
    }

    pub(super) fn not_found(what: &str) -> Self {
        Self::new(StatusCode::NOT_FOUND, format!("there is no such {what}"))
    }

    pub(super) fn unavailable(detail: impl Into<String>) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, detail)
    }

    /// Tells the client when the same request may succeed.
    pub(super) fn retry_after(self, wait: Duration) -> Self {
        Self(self.0.retry_after(wait))
    }

    /// The cause is for the operator, and goes to the log.
    pub(super) fn internal(cause: impl Display) -> Self {
        let detail = "the service failed; its log says why";
        Self(Problem::new(StatusCode::INTERNAL_SERVER_ERROR, detail).caused_by(cause.to_string()))
    }
}

impl From<Problem> for Refusal {
    fn from(problem: Problem) -> Self {
        Self(problem)
    }
}

impl From<shiftwork_store::Error> for Refusal {
    fn from(error: shiftwork_store::Error) -> Self {
        if error.is_unavailable() {
            Self::unavailable(error.to_string())
        } else {
            Self::internal(error)
        }
    }
}

impl From<OverQuota> for Refusal {
    fn from(over: OverQuota) -> Self {
        Self::new(StatusCode::TOO_MANY_REQUESTS, over.to_string()).retry_after(over.retry_after)
    }
}

impl From<TaskError> for Refusal {
    fn from(error: TaskError) -> Self {
        match error {
            TaskError::ShutDown => Self::unavailable("the service is stopping"),
            error => Self::internal(error),
        }
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        self.0.into_response()
    }
}
