//! Routes that watch and control campaigns. With the scope `admin` they reach all, and with
//! `campaigns` those of the key's account.

use axum::extract::{FromRequestParts, State};
use axum::http::StatusCode;
use axum::http::request::Parts;
use utoipa::IntoParams;

use super::access::Caller;
use super::api::{Api, JsonResult};
use super::refusal::Refusal;
use super::uri::{Name, PagingParameters, Parameters};
use crate::message::{CampaignId, Status};
use crate::service::{Selection, Service, Target};
use crate::settings::Scope;
use crate::storage::read::{Campaign, Page};

/// List campaigns
#[utoipa::path(
    get, path = "/v1/campaigns", operation_id = "listCampaigns", tag = "campaigns",
    params(AccountParameter, PagingParameters),
    responses((status = 200, description = "A page of campaigns", body = Page<Campaign>)),
)]
pub(super) async fn list(
    State(api): State<Api>,
    caller: Caller,
    mut query: Parameters,
) -> JsonResult<Page<Campaign>> {
    caller.need(Scope::Campaigns)?;
    let account = caller.account_filter(&mut query)?;
    let paging = query.take_paging()?;
    query.finish()?;
    api.answer(move |api| Ok(api.records.campaigns(account.as_deref(), &paging)?))
        .await
}

/// Get a campaign's progress
#[utoipa::path(
    get, path = "/v1/campaigns/{name}", operation_id = "getCampaign", tag = "campaigns",
    params(("name" = String, Path), AccountParameter),
    responses((status = 200, description = "The campaign", body = Campaign)),
)]
pub(super) async fn show(State(api): State<Api>, named: NamedCampaign) -> JsonResult<Campaign> {
    api.answer(move |api| read(api, &named.find(api)?)).await
}

/// Pause a campaign
#[utoipa::path(
    post, path = "/v1/campaigns/{name}/pause", operation_id = "pauseCampaign", tag = "campaigns",
    params(("name" = String, Path), AccountParameter),
    responses((status = 200, description = "The campaign", body = Campaign)),
)]
pub(super) async fn pause(State(api): State<Api>, named: NamedCampaign) -> JsonResult<Campaign> {
    change(&api, named, |service, id| {
        Ok(service.pause(&Target::Campaign(id))?)
    })
    .await
}

/// Resume a campaign
#[utoipa::path(
    post, path = "/v1/campaigns/{name}/resume", operation_id = "resumeCampaign", tag = "campaigns",
    params(("name" = String, Path), AccountParameter),
    responses((status = 200, description = "The campaign", body = Campaign)),
)]
pub(super) async fn resume(State(api): State<Api>, named: NamedCampaign) -> JsonResult<Campaign> {
    change(&api, named, |service, id| {
        Ok(service.resume(&Target::Campaign(id))?)
    })
    .await
}

/// Cancel what is left of a campaign
///
/// Sending stops at once. The answer comes when every message has been marked.
#[utoipa::path(
    post, path = "/v1/campaigns/{name}/cancel", operation_id = "cancelCampaign", tag = "campaigns",
    params(("name" = String, Path), AccountParameter),
    responses((status = 200, description = "The campaign", body = Campaign)),
)]
pub(super) async fn cancel(State(api): State<Api>, named: NamedCampaign) -> JsonResult<Campaign> {
    change(&api, named, |service, id| {
        Ok(service.cancel_all(&Selection::of(&id))?)
    })
    .await
}

/// Retry a campaign's messages that did not go out
///
/// Those for which its account's quota has no room stay as they are, and the answer is then 429.
#[utoipa::path(
    post, path = "/v1/campaigns/{name}/retry", operation_id = "retryCampaign", tag = "campaigns",
    params(
        ("name" = String, Path),
        AccountParameter,
        ("status" = Option<Vec<Status>>, Query,
            description = "By default `failed`, `expired` and `exhausted`"),
        ("error_code" = Option<String>, Query),
        ("gateway" = Option<String>, Query),
    ),
    responses((status = 200, description = "The campaign", body = Campaign)),
)]
pub(super) async fn retry(
    State(api): State<Api>,
    mut named: NamedCampaign,
) -> JsonResult<Campaign> {
    let query = &mut named.query;
    let (gateway, error_code) = (query.take("gateway")?, query.take("error_code")?);
    let statuses = query.take_list("status")?;
    change(&api, named, move |service, id| {
        let tally = service.retry_all(&Selection {
            gateway,
            error_code,
            statuses,
            ..Selection::of(&id)
        })?;
        let (retried, refused) = (tally.changed, tally.over_quota);
        if refused == 0 {
            return Ok(());
        }
        let detail = format!(
            "the account's quota has no room for {refused} of the messages; {retried} were retried"
        );
        Err(Refusal::new(StatusCode::TOO_MANY_REQUESTS, detail))
    })
    .await
}

/// The campaign that a request names, for a caller who may reach it.
pub(super) struct NamedCampaign {
    name: String,
    account: Option<String>,
    /// The rest of the query.
    pub(super) query: Parameters,
}

impl FromRequestParts<Api> for NamedCampaign {
    type Rejection = Refusal;

    async fn from_request_parts(request: &mut Parts, api: &Api) -> Result<Self, Refusal> {
        let caller = Caller::from_request_parts(request, api).await?;
        caller.need(Scope::Campaigns)?;
        let Name(name) = Name::from_request_parts(request, api).await?;
        let mut query = Parameters::from_request_parts(request, api).await?;
        Ok(Self {
            name,
            account: caller.account_filter(&mut query)?,
            query,
        })
    }
}

impl NamedCampaign {
    /// Refuses the rest of the query: with `account` misspelt, another campaign would be changed.
    pub(super) fn finish(mut self) -> Result<Self, Refusal> {
        std::mem::take(&mut self.query).finish().map(|()| self)
    }

    /// Another account's campaign is answered like one that does not exist.
    pub(super) fn find(&self, api: &Api) -> Result<CampaignId, Refusal> {
        let mut all = (api.records).campaigns_named(&self.name, self.account.as_deref())?;
        if all.len() > 1 {
            let cause = "several accounts have a campaign of this name, so name one";
            return Err(Refusal::of_field(StatusCode::CONFLICT, "account", cause));
        }
        all.pop().ok_or_else(|| Refusal::not_found("campaign"))
    }
}

/// Describes what [`Caller::account_filter`] takes.
#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
#[expect(dead_code, reason = "only its description is used")]
struct AccountParameter {
    /// Whose campaign. An admin needs it if several accounts have one of this name.
    account: Option<String>,
}

/// Acts on a campaign, and answers with what has become of it.
async fn change<T>(
    api: &Api,
    named: NamedCampaign,
    act: impl FnOnce(&Service, CampaignId) -> Result<T, Refusal> + Send + 'static,
) -> JsonResult<Campaign> {
    let named = named.finish()?;
    api.answer_at_length(move |api| {
        let id = named.find(api)?;
        act(&api.service, id.clone())?;
        read(api, &id)
    })
    .await
}

fn read(api: &Api, id: &CampaignId) -> Result<Campaign, Refusal> {
    (api.records.campaign(id)?).ok_or_else(|| Refusal::not_found("campaign"))
}
