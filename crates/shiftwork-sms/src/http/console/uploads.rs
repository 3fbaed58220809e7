//! The steps from a file in a browser to a campaign.

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::rejection::BytesRejection;
use axum::extract::{FromRequestParts, State};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::{Extension, Json};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use shiftwork_console::seam::{BodyMemory, Problem};

use crate::http::access::Caller;
use crate::http::api::{Api, BUSY, JsonResult, in_time};
use crate::http::body::Body;
use crate::http::refusal::Refusal;
use crate::http::send::refuse;
use crate::http::uri::{Name, Parameters};
use crate::intake::campaign::LeftOut;
use crate::message::Draft;
use crate::settings::Scope;
use crate::upload::{FileChoices, Job, MAX_SIZE, Upload, UploadView};

const LEFT_OUT_ON_A_PAGE: usize = 50;
const LONGEST_FILE_NAME: usize = 1024;

#[derive(Deserialize)]
pub(super) struct NewUpload {
    file_name: String,
    size: u64,
    account: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct Test {
    check: u32,
    to: String,
    key: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Start {
    check: u32,
    send_at: Option<Timestamp>,
}

#[derive(Serialize)]
pub(super) struct LeftOutPage {
    items: Vec<LeftOut>,
    next: Option<String>,
}

/// The upload that a request names. Another account's is answered like one that does not exist.
pub(super) struct NamedUpload(Arc<Upload>);

impl FromRequestParts<Api> for NamedUpload {
    type Rejection = Refusal;

    async fn from_request_parts(request: &mut Parts, api: &Api) -> Result<Self, Refusal> {
        let caller = Caller::from_request_parts(request, api).await?;
        caller.need(Scope::Campaigns)?;
        let Name(id) = Name::from_request_parts(request, api).await?;
        let upload = api.service.uploads().find(&id);
        let own = upload.filter(|it| {
            caller
                .account_for(it.account.clone())
                .is_ok_and(|own| own == it.account)
        });
        let gone = "this upload is gone: upload the file again";
        own.map(Self)
            .ok_or_else(|| Refusal::new(StatusCode::NOT_FOUND, gone))
    }
}

pub(super) async fn add(
    State(api): State<Api>,
    caller: Caller,
    Body(new, _): Body<NewUpload>,
) -> JsonResult<UploadView> {
    caller.need(Scope::Campaigns)?;
    let account = caller.account_for(new.account)?;
    if account.is_some() && api.settings().account(account.as_deref()).is_none() {
        return Err(Refusal::not_found("account"));
    }
    if new.size > MAX_SIZE {
        let detail = format!("the file is over {} GiB: split it", MAX_SIZE >> 30);
        return Err(Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, detail));
    }
    if new.file_name.len() > LONGEST_FILE_NAME {
        return Err(Refusal::invalid("file_name", "it is too long"));
    }
    api.answer(move |api| {
        let upload = api.service.uploads().add(account, new.file_name, new.size);
        Ok(upload.map_err(Refusal::internal)?.status())
    })
    .await
}

pub(super) async fn show(NamedUpload(upload): NamedUpload) -> Json<UploadView> {
    Json(upload.status())
}

pub(super) async fn receive(
    State(api): State<Api>,
    NamedUpload(upload): NamedUpload,
    mut query: Parameters,
    memory: Option<Extension<BodyMemory>>,
    piece: Result<Bytes, BytesRejection>,
) -> JsonResult<()> {
    let (offset, piece) = (query.take("offset")?, piece.map_err(Problem::from)?);
    api.answer(move |_| {
        // The piece counts against the server's memory until it is written.
        let _memory = memory;
        upload
            .receive(offset.unwrap_or(0), &piece)
            .map_err(conflict)
    })
    .await
}

pub(super) async fn check(
    State(api): State<Api>,
    NamedUpload(upload): NamedUpload,
    Body(choices, _): Body<FileChoices>,
) -> JsonResult<UploadView> {
    let job = upload.check(choices).map_err(conflict)?;
    Ok(Json(run(&api, &upload, Some(job))))
}

pub(super) async fn start(
    State(api): State<Api>,
    NamedUpload(upload): NamedUpload,
    Body(Start { check, send_at }, _): Body<Start>,
) -> JsonResult<UploadView> {
    let job = upload.start(check, send_at).map_err(conflict)?;
    Ok(Json(run(&api, &upload, job)))
}

pub(super) async fn left_out(
    State(api): State<Api>,
    NamedUpload(upload): NamedUpload,
    mut query: Parameters,
) -> JsonResult<LeftOutPage> {
    let offset = query.take::<u32>("offset")?.unwrap_or(0) as usize;
    api.answer(move |_| {
        let items = upload.left_out(offset, LEFT_OUT_ON_A_PAGE + 1);
        let mut items = items.map_err(Refusal::internal)?;
        let has_more = items.len() > LEFT_OUT_ON_A_PAGE;
        items.truncate(LEFT_OUT_ON_A_PAGE);
        let next = has_more.then(|| (offset + LEFT_OUT_ON_A_PAGE).to_string());
        Ok(LeftOutPage { items, next })
    })
    .await
}

pub(super) async fn test(
    State(api): State<Api>,
    NamedUpload(upload): NamedUpload,
    Body(Test { check, to, key }, _): Body<Test>,
) -> JsonResult<()> {
    let draft = Draft {
        key: Some(key),
        ..upload.test_message(check, to).map_err(conflict)?
    };
    let message = draft.check(api.settings(), Timestamp::now());
    let message = message.map_err(|it| Refusal::invalid(it.field, it.cause))?;
    let stored = in_time(api.service.intake().submit(vec![message])).await?;
    stored.map_err(|error| refuse(error, |_| String::new()))?;
    Ok(Json(()))
}

/// The page follows the job by the upload's status.
fn run(api: &Api, upload: &Upload, job: Option<Job>) -> UploadView {
    let (service, check) = (api.service.clone(), upload.status().check());
    if let Some(job) = job
        && (api
            .files
            .try_execute(move || job(service.latest().intake())))
        .is_err()
    {
        upload.refuse(check, &anyhow::anyhow!(BUSY));
    }
    upload.status()
}

fn conflict(error: anyhow::Error) -> Refusal {
    Refusal::new(StatusCode::CONFLICT, error.to_string())
}
