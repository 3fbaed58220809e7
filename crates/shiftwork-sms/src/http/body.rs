//! Reads a JSON body, and names the field at fault.

use std::fmt::Display;

use axum::body::Bytes;
use axum::extract::{FromRequest, Request};
use axum::http::{StatusCode, header};
use serde::de::DeserializeOwned;
use shiftwork_console::seam::{self, BodyMemory, Problem};

use super::refusal::Refusal;

/// Room for the longest text, with every character escaped.
pub(super) const MAX_BODY: usize = 1 << 20;
/// Room for a full batch of long texts.
pub(super) const MAX_BATCH_BODY: usize = seam::MAX_BODY;

/// The second field keeps the body counted against the server's memory. Move it into any work that
/// goes to another thread, which may outlive the request.
pub(super) struct Body<T>(pub(super) T, pub(super) Option<BodyMemory>);

impl<T: DeserializeOwned, S: Send + Sync> FromRequest<S> for Body<T> {
    type Rejection = Refusal;

    async fn from_request(request: Request, state: &S) -> Result<Self, Refusal> {
        let content_type = request.headers().get(header::CONTENT_TYPE);
        let media_type = content_type.and_then(|value| value.to_str().ok()?.split(';').next());
        if !media_type.is_some_and(|name| name.trim().eq_ignore_ascii_case("application/json")) {
            let detail = "send JSON, with the header `Content-Type: application/json`";
            return Err(Refusal::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, detail));
        }
        let memory = request.extensions().get().cloned();
        match Bytes::from_request(request, state).await {
            Ok(bytes) => parse(&bytes).map(|value| Self(value, memory)),
            Err(rejection) if rejection.status() == StatusCode::PAYLOAD_TOO_LARGE => {
                let (one, batch) = (MAX_BODY >> 20, MAX_BATCH_BODY >> 20);
                let detail = format!("the body is over {one} MiB, or {batch} MiB for a batch");
                Err(Refusal::new(rejection.status(), detail))
            }
            Err(rejection) => Err(Problem::from(rejection).into()),
        }
    }
}

fn parse<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Refusal> {
    let text = str::from_utf8(bytes).map_err(malformed)?;
    let mut json = serde_json::Deserializer::from_str(text.trim_start_matches('\u{feff}'));
    let value = serde_path_to_error::deserialize(&mut json).map_err(|error| {
        let (path, cause) = (error.path(), error.inner());
        if !cause.is_data() {
            malformed(cause)
        } else if path.iter().next().is_some() {
            Refusal::invalid(&path.to_string(), cause)
        } else {
            Refusal::new(StatusCode::UNPROCESSABLE_ENTITY, cause.to_string())
        }
    })?;
    json.end().map_err(malformed)?;
    Ok(value)
}

fn malformed(cause: impl Display) -> Refusal {
    Refusal::new(
        StatusCode::BAD_REQUEST,
        format!("the body is not JSON in UTF-8: {cause}"),
    )
}
