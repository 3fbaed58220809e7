//! Routes that find messages, and that act on one.

use axum::extract::State;
use axum::http::StatusCode;
use axum::response::Response;
use serde::Serialize;
use utoipa::ToSchema;

use super::access::Caller;
use super::api::{Api, JsonResult};
use super::refusal::Refusal;
use super::uri::{Name, PagingParameters, Parameters};
use crate::message::{MessageId, Status};
use crate::service::{Change, Service};
use crate::settings::{Priority, Scope};
use crate::storage::read::{
    AccountFilter, Filter, Inbound, InboundFilter, Message, Page, Submission,
};
use crate::time::{parse_end, parse_moment};

/// List messages
///
/// Needs the scope `read`. A key without `admin` sees only the messages that it sent.
#[utoipa::path(
    get, path = "/v1/messages", operation_id = "listMessages", tag = "messages",
    params(
        ("status" = Option<Vec<Status>>, Query, description = "Any of these"),
        ("to" = Option<String>, Query),
        ("reference" = Option<String>, Query),
        ("campaign" = Option<String>, Query),
        ("account" = Option<String>, Query),
        ("gateway" = Option<String>, Query),
        ("gateway_id" = Option<String>, Query, description = "The carrier's id for any of its parts"),
        ("priority" = Option<Priority>, Query),
        ("error_code" = Option<String>, Query),
        ("since" = Option<Timestamp>, Query, description = "Created at or after"),
        ("until" = Option<Timestamp>, Query, description = "Created before. A date alone includes that day"),
        PagingParameters,
    ),
    responses((status = 200, description = "A page of messages", body = Page<Message>)),
)]
pub(super) async fn list(
    State(api): State<Api>,
    caller: Caller,
    mut query: Parameters,
) -> Result<Response, Refusal> {
    caller.need(Scope::Read)?;
    let mut account = caller.account_filter(&mut query)?;
    // A key also sees what it sent before its name was an account's.
    account.take_if(|account| Some(&*account) == caller.confined_to());
    let filter = Filter {
        statuses: query.take_list("status")?,
        to: query.take_number("to", api.settings())?,
        campaign: query.take("campaign")?,
        gateway: query.take("gateway")?,
        gateway_id: query.take("gateway_id")?,
        reference: query.take("reference")?,
        error_code: query.take("error_code")?,
        account: AccountFilter::asked(account),
        owner: caller.confined_to().cloned(),
        priority: query.take("priority")?,
        since: query.take_time("since", parse_moment, api.settings())?,
        until: query.take_time("until", parse_end, api.settings())?,
        finished: false,
    };
    let paging = query.take_paging()?;
    query.finish()?;
    api.answer_page(paging, move |records, paging| {
        records.messages(&filter, paging)
    })
    .await
}

/// Get a message
///
/// Needs the scope `read`.
#[utoipa::path(
    get, path = "/v1/messages/{id}", operation_id = "getMessage", tag = "messages",
    params(("id" = String, Path)),
    responses((status = 200, description = "The message", body = Message)),
)]
pub(super) async fn show(
    State(api): State<Api>,
    caller: Caller,
    Name(id): Name,
) -> JsonResult<Message> {
    caller.need(Scope::Read)?;
    api.answer(move |api| find(api, &caller, &id)).await
}

#[derive(Serialize, ToSchema)]
pub(super) struct Parts {
    items: Vec<Submission>,
}

/// List a message's parts
///
/// Needs the scope `read`. Each write of a part to a gateway is an item, oldest first.
#[utoipa::path(
    get, path = "/v1/messages/{id}/parts", operation_id = "listParts", tag = "messages",
    params(("id" = String, Path)),
    responses((status = 200, description = "The parts, with their answers and reports", body = Parts)),
)]
pub(super) async fn parts(
    State(api): State<Api>,
    caller: Caller,
    Name(id): Name,
) -> JsonResult<Parts> {
    caller.need(Scope::Read)?;
    api.answer(move |api| {
        let items = api.records.timeline(find(api, &caller, &id)?.id)?;
        Ok(Parts { items })
    })
    .await
}

/// Cancel a message
///
/// Needs the scope `send`. The answer is 409 once a part may have reached the gateway, or when the
/// message has ended in some other way.
#[utoipa::path(
    post, path = "/v1/messages/{id}/cancel", operation_id = "cancelMessage", tag = "messages",
    params(("id" = String, Path)),
    responses((status = 200, description = "The canceled message", body = Message)),
)]
pub(super) async fn cancel(
    State(api): State<Api>,
    caller: Caller,
    Name(id): Name,
) -> JsonResult<Message> {
    let too_late = "it is too late to cancel this message";
    change(&api, caller, id, Service::cancel, too_late).await
}

/// Retry a message
///
/// Needs the scope `send`. The answer is 409 for a message that cannot be tried again, and 429 if
/// its account's quota has no room for it.
#[utoipa::path(
    post, path = "/v1/messages/{id}/retry", operation_id = "retryMessage", tag = "messages",
    params(("id" = String, Path)),
    responses((status = 200, description = "The message, on its way again", body = Message)),
)]
pub(super) async fn retry(
    State(api): State<Api>,
    caller: Caller,
    Name(id): Name,
) -> JsonResult<Message> {
    let too_late = "this message cannot be retried";
    change(&api, caller, id, Service::retry, too_late).await
}

/// List messages from handsets
///
/// Needs the scope `inbound`. An account's key sees only that account's replies.
#[utoipa::path(
    get, path = "/v1/inbound", operation_id = "listInbound", tag = "messages",
    params(
        ("from" = Option<String>, Query),
        ("to" = Option<String>, Query),
        ("gateway" = Option<String>, Query),
        ("account" = Option<String>, Query),
        ("since" = Option<Timestamp>, Query, description = "Received at or after"),
        ("until" = Option<Timestamp>, Query, description = "Received before. A date alone includes that day"),
        PagingParameters,
    ),
    responses((status = 200, description = "A page of inbound messages", body = Page<Inbound>)),
)]
pub(super) async fn inbound(
    State(api): State<Api>,
    caller: Caller,
    mut query: Parameters,
) -> Result<Response, Refusal> {
    caller.need(Scope::Inbound)?;
    let filter = InboundFilter {
        from: query.take_sender("from", api.settings())?,
        to: query.take("to")?,
        account: caller.account_filter(&mut query)?,
        gateway: query.take("gateway")?,
        since: query.take_time("since", parse_moment, api.settings())?,
        until: query.take_time("until", parse_end, api.settings())?,
    };
    let paging = query.take_paging()?;
    query.finish()?;
    api.answer_page(paging, move |records, paging| {
        records.inbound(&filter, paging)
    })
    .await
}

/// Acts on a message, and answers with what has become of it.
async fn change(
    api: &Api,
    caller: Caller,
    id: String,
    act: fn(&Service, MessageId) -> shiftwork_store::Result<Change>,
    too_late: &'static str,
) -> JsonResult<Message> {
    caller.need(Scope::Send)?;
    api.answer(
        move |api| match act(&api.service, find(api, &caller, &id)?.id)? {
            Change::TooLate(status) => {
                let detail = format!("{too_late}: its status is `{status}`");
                Err(Refusal::new(StatusCode::CONFLICT, detail))
            }
            Change::OverQuota(over) => Err(over.into()),
            Change::Done | Change::NotFound => find(api, &caller, &id),
        },
    )
    .await
}

/// Another key's message is answered like one that does not exist.
fn find(api: &Api, caller: &Caller, id: &str) -> Result<Message, Refusal> {
    let message = id.parse().map_or(Ok(None), |id| api.records.message(id))?;
    message
        .filter(|message| caller.may_see(message))
        .ok_or_else(|| Refusal::not_found("message"))
}
