//! Routes that watch and control campaigns. All need the scope `admin`.

use axum::extract::State;

use super::access::Admin;
use super::api::{Answer, Api};
use super::refusal::Refusal;
use super::uri::{Name, PagingParameters, Parameters};
use crate::message::Status;
use crate::service::{Selection, Service, Target};
use crate::storage::read::{Campaign, Page};

/// List campaigns
#[utoipa::path(
    get, path = "/v1/campaigns", operation_id = "listCampaigns", tag = "campaigns",
    params(PagingParameters),
    responses((status = 200, description = "A page of campaigns", body = Page<Campaign>)),
)]
pub(super) async fn list(
    State(api): State<Api>,
    _: Admin,
    mut query: Parameters,
) -> Answer<Page<Campaign>> {
    let paging = query.take_paging()?;
    query.finish()?;
    api.answer(move |api| Ok(api.records.campaigns(&paging)?))
        .await
}

/// Get a campaign's progress
#[utoipa::path(
    get, path = "/v1/campaigns/{name}", operation_id = "getCampaign", tag = "campaigns",
    params(("name" = String, Path)),
    responses((status = 200, description = "The campaign", body = Campaign)),
)]
pub(super) async fn show(State(api): State<Api>, _: Admin, Name(name): Name) -> Answer<Campaign> {
    api.answer(move |api| find(api, &name)).await
}

/// Pause a campaign
#[utoipa::path(
    post, path = "/v1/campaigns/{name}/pause", operation_id = "pauseCampaign", tag = "campaigns",
    params(("name" = String, Path)),
    responses((status = 200, description = "The campaign", body = Campaign)),
)]
pub(super) async fn pause(
    State(api): State<Api>,
    _: Admin,
    Name(name): Name,
    query: Parameters,
) -> Answer<Campaign> {
    let target = Target::Campaign(name.clone());
    change(&api, name, query, move |service| service.pause(&target)).await
}

/// Resume a campaign
#[utoipa::path(
    post, path = "/v1/campaigns/{name}/resume", operation_id = "resumeCampaign", tag = "campaigns",
    params(("name" = String, Path)),
    responses((status = 200, description = "The campaign", body = Campaign)),
)]
pub(super) async fn resume(
    State(api): State<Api>,
    _: Admin,
    Name(name): Name,
    query: Parameters,
) -> Answer<Campaign> {
    let target = Target::Campaign(name.clone());
    change(&api, name, query, move |service| service.resume(&target)).await
}

/// Cancel what is left of a campaign
///
/// Sending stops at once. The answer comes when every message has been marked.
#[utoipa::path(
    post, path = "/v1/campaigns/{name}/cancel", operation_id = "cancelCampaign", tag = "campaigns",
    params(("name" = String, Path)),
    responses((status = 200, description = "The campaign", body = Campaign)),
)]
pub(super) async fn cancel(
    State(api): State<Api>,
    _: Admin,
    Name(name): Name,
    query: Parameters,
) -> Answer<Campaign> {
    let all = Selection {
        campaign: Some(name.clone()),
        ..Selection::default()
    };
    change(&api, name, query, move |service| service.cancel_all(&all)).await
}

/// Retry a campaign's messages that did not go out
#[utoipa::path(
    post, path = "/v1/campaigns/{name}/retry", operation_id = "retryCampaign", tag = "campaigns",
    params(
        ("name" = String, Path),
        ("status" = Option<Vec<Status>>, Query,
            description = "By default `failed`, `expired` and `exhausted`"),
        ("error_code" = Option<String>, Query),
        ("gateway" = Option<String>, Query),
    ),
    responses((status = 200, description = "The campaign", body = Campaign)),
)]
pub(super) async fn retry(
    State(api): State<Api>,
    _: Admin,
    Name(name): Name,
    mut query: Parameters,
) -> Answer<Campaign> {
    let selection = Selection {
        campaign: Some(name.clone()),
        gateway: query.take("gateway")?,
        error_code: query.take("error_code")?,
        statuses: query.take_list("status")?,
    };
    change(&api, name, query, move |service| {
        service.retry_all(&selection)
    })
    .await
}

/// Acts on a campaign, and answers with what has become of it.
async fn change<T>(
    api: &Api,
    name: String,
    rest: Parameters,
    act: impl FnOnce(&Service) -> shiftwork_store::Result<T> + Send + 'static,
) -> Answer<Campaign> {
    rest.finish()?;
    api.answer_at_length(move |api| {
        act(&api.service)?;
        find(api, &name)
    })
    .await
}

fn find(api: &Api, name: &str) -> Result<Campaign, Refusal> {
    api.records
        .campaign(name)?
        .ok_or_else(|| Refusal::not_found("campaign"))
}
