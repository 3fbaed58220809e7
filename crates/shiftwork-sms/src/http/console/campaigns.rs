//! What the page of campaigns needs beyond the API: how many messages a change reached, and the
//! result as a workbook.

use std::io::{self, Read, Seek};

use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::Deserialize;

use crate::export;
use crate::http::api::{Api, BUSY, JsonResult};
use crate::http::body::Body;
use crate::http::campaigns::NamedCampaign;
use crate::http::refusal::Refusal;
use crate::service::{RescheduleError, Selection, Tally};
use crate::time::local;
use crate::upload::refuse_past;

const XLSX: &str = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet";
const CHUNK: u64 = 64 << 10;

#[derive(Deserialize)]
pub(super) struct NewTime {
    send_at: Timestamp,
}

pub(super) async fn cancel(State(api): State<Api>, named: NamedCampaign) -> JsonResult<Tally> {
    let named = named.finish()?;
    let cancel = move |api: &Api| Ok(api.service.cancel_all(&Selection::of(&named.find(api)?))?);
    api.answer_at_length(cancel).await
}

pub(super) async fn retry(State(api): State<Api>, named: NamedCampaign) -> JsonResult<Tally> {
    let named = named.finish()?;
    let retry = move |api: &Api| Ok(api.service.retry_all(&Selection::of(&named.find(api)?))?);
    api.answer_at_length(retry).await
}

pub(super) async fn reschedule(
    State(api): State<Api>,
    named: NamedCampaign,
    Body(NewTime { send_at }, _): Body<NewTime>,
) -> JsonResult<Tally> {
    let named = named.finish()?;
    let refuse = |detail: String| Refusal::new(StatusCode::UNPROCESSABLE_ENTITY, detail);
    refuse_past(send_at).map_err(|error| refuse(error.to_string()))?;
    api.answer_at_length(move |api| {
        let moved = api.service.reschedule(&named.find(api)?, send_at, None);
        moved.map_err(|error| match error {
            RescheduleError::Store(error) => error.into(),
            RescheduleError::WouldExpire(at) => {
                let at = local(at, &api.settings().timezone);
                refuse(format!("some messages expire before that, at {at}"))
            }
        })
    })
    .await
}

/// It is written to a scratch file and sent from there, so its size costs no memory.
pub(super) async fn result(
    State(api): State<Api>,
    mut named: NamedCampaign,
) -> Result<impl IntoResponse, Refusal> {
    let language = named.query.take("language")?.unwrap_or_default();
    // A browser may know a zone that this machine does not.
    let zone = named.query.take::<String>("zone")?;
    let zone = zone.and_then(|name| TimeZone::get(&name).ok());
    let zone = zone.unwrap_or_else(|| api.settings().timezone.clone());
    let (pool, named) = (api.files.clone(), named.finish()?);
    let write = move || -> Result<_, Refusal> {
        let (campaign, file) = (named.find(&api)?, tempfile::tempfile());
        let mut file = file.map_err(Refusal::internal)?;
        export::write(&api.records, &campaign, (language, &zone), &file)
            .map_err(Refusal::internal)?;
        file.rewind().map_err(Refusal::internal)?;
        Ok(file)
    };
    let busy = |_| Refusal::unavailable(BUSY);
    let file = pool.try_submit(write).map_err(busy)?.await??;

    let chunks = std::iter::from_fn(move || {
        let mut chunk = Vec::new();
        let read: io::Result<_> = (&file).take(CHUNK).read_to_end(&mut chunk);
        read.map(|length| (length > 0).then_some(chunk)).transpose()
    });
    let body = axum::body::Body::from_stream(futures_util::stream::iter(chunks));
    Ok(([(header::CONTENT_TYPE, XLSX)], body))
}
