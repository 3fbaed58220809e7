//! Routes that keep the opt-out list. They need the scope `admin` or, for an account, `campaigns`.
//!
//! An account's key sees the entries that stop its messages, and changes only its own.

use axum::extract::{FromRequestParts, State};
use axum::http::StatusCode;
use axum::http::request::Parts;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine as _};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::access::Caller;
use super::api::{Api, JsonResult};
use super::body::Body;
use super::refusal::Refusal;
use super::uri::{Name, Parameters};
use crate::opt_out::{self, OptOut};
use crate::settings::Scope;

/// List opt-outs
///
/// They come in the order of their numbers.
#[utoipa::path(
    get, path = "/v1/opt-outs", operation_id = "listOptOuts", tag = "opt-outs",
    params(
        WhoseParameters,
        ("cursor" = Option<String>, Query, description = "The `next` of the previous page"),
        ("limit" = Option<u32>, Query, minimum = 1, maximum = 1000, description = "By default 100"),
    ),
    responses((status = 200, description = "A page of opt-outs", body = OptOuts)),
)]
pub(super) async fn list(State(api): State<Api>, mut whose: Whose) -> JsonResult<OptOuts> {
    let after = whose.rest.take_with("cursor", read_cursor)?;
    let limit = whose.rest.take_limit()?;
    let account = whose.finish()?;
    api.answer(move |api| {
        let (store, numbering) = (api.service.store(), api.settings().numbering);
        let (entry, of) = after.unwrap_or_default();
        let after = (&*entry, Some(&*of));
        let mut items = opt_out::page(store, numbering, after, account.as_deref(), limit + 1)?;
        let next = items.get(limit).map(|_| cursor(&items[limit - 1]));
        items.truncate(limit);
        Ok(OptOuts { items, next })
    })
    .await
}

/// Put numbers on the opt-out list
///
/// All are listed, or none.
#[utoipa::path(
    post, path = "/v1/opt-outs", operation_id = "addOptOuts", tag = "opt-outs",
    params(WhoseParameters),
    request_body = NewOptOuts,
    responses((status = 200, description = "How many were new", body = Added)),
)]
pub(super) async fn add(
    State(api): State<Api>,
    whose: Whose,
    Body(NewOptOuts { numbers }, memory): Body<NewOptOuts>,
) -> JsonResult<Added> {
    let account = whose.finish()?;
    api.answer(move |api| {
        let _counted = memory;
        let (store, numbering) = (api.service.store(), api.settings().numbering);
        let numbers = numbers.iter().enumerate().map(|(place, typed)| {
            let number = numbering.parse_any(typed);
            number.map_err(|cause| Refusal::invalid(&format!("numbers[{place}]"), cause))
        });
        let numbers = numbers.collect::<Result<Vec<_>, _>>()?;
        let added = opt_out::add(store, numbering, &numbers, "added", account.as_deref())?;
        Ok(Added {
            added,
            already_listed: numbers.len() as u64 - added,
        })
    })
    .await
}

/// Ask whether a number has opted out
///
/// The answer is 404 if it has not. An entry for everybody comes before an account's own.
#[utoipa::path(
    get, path = "/v1/opt-outs/{number}", operation_id = "getOptOut", tag = "opt-outs",
    params(("number" = String, Path), WhoseParameters),
    responses((status = 200, description = "The entry that stops it", body = OptOut)),
)]
pub(super) async fn show(
    State(api): State<Api>,
    whose: Whose,
    Name(number): Name,
) -> JsonResult<OptOut> {
    let (account, entries) = (whose.finish()?, entries(&api, &number)?);
    api.answer(move |api| {
        let found = opt_out::find(api.service.store(), api.settings().numbering, &entries)?;
        let stops = |it: &OptOut| it.account.is_none() || it.account == account;
        (found.into_iter().find(stops)).ok_or_else(|| Refusal::not_found("opt-out"))
    })
    .await
}

/// Take a number off the opt-out list
///
/// For an account, only its own entry goes. The answer is 404 if there was none.
#[utoipa::path(
    delete, path = "/v1/opt-outs/{number}", operation_id = "removeOptOut", tag = "opt-outs",
    params(("number" = String, Path), WhoseParameters),
    responses((status = 200, description = "How many entries went", body = Removed)),
)]
pub(super) async fn remove(
    State(api): State<Api>,
    whose: Whose,
    Name(number): Name,
) -> JsonResult<Removed> {
    let (account, entries) = (whose.finish()?, entries(&api, &number)?);
    api.answer(move |api| {
        match (
            opt_out::remove(api.service.store(), entries, account.as_deref())?,
            account,
        ) {
            (0, None) => Err(Refusal::not_found("opt-out")),
            (0, Some(_)) => Err(Refusal::not_found("opt-out of this account's own")),
            (removed, _) => Ok(Removed { removed }),
        }
    })
    .await
}

/// The account that a request is about, for a caller that may act on it.
pub(super) struct Whose {
    account: Option<String>,
    rest: Parameters,
}

/// Describes what [`Whose`] takes.
#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
#[expect(dead_code, reason = "only its description is used")]
struct WhoseParameters {
    /// For `admin`: act as this account would.
    account: Option<String>,
}

impl FromRequestParts<Api> for Whose {
    type Rejection = Refusal;

    async fn from_request_parts(request: &mut Parts, api: &Api) -> Result<Self, Refusal> {
        let caller = Caller::from_request_parts(request, api).await?;
        caller.need(Scope::Campaigns)?;
        let mut rest = Parameters::from_request_parts(request, api).await?;
        let account = caller.account_filter(&mut rest)?;
        // An entry for a misspelt account would stop nothing.
        if account.is_some() && api.settings().account(account.as_deref()).is_none() {
            return Err(Refusal::not_found("account"));
        }
        Ok(Self { account, rest })
    }
}

impl Whose {
    fn finish(self) -> Result<Option<String>, Refusal> {
        self.rest.finish().map(|()| self.account)
    }
}

/// Part of the opt-out list.
#[derive(Serialize, ToSchema)]
pub(super) struct OptOuts {
    items: Vec<OptOut>,
    /// The `cursor` of the next page, or null on the last.
    #[schema(required)]
    next: Option<String>,
}

/// Numbers that are to get no bulk messages.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "an object with `numbers`")]
pub(super) struct NewOptOuts {
    #[serde(deserialize_with = "super::batch::numbers")]
    #[schema(min_items = 1, max_items = 1000)]
    numbers: Vec<String>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct Added {
    added: u64,
    already_listed: u64,
}

#[derive(Serialize, ToSchema)]
pub(super) struct Removed {
    removed: u64,
}

/// The entries that would stand for the number in a path.
fn entries(api: &Api, typed: &str) -> Result<Vec<String>, Refusal> {
    let numbering = api.settings().numbering;
    let bad = |cause| Refusal::of_field(StatusCode::BAD_REQUEST, "number", cause);
    Ok(numbering.opt_out_spellings(numbering.parse_any(typed).map_err(bad)?.handset()))
}

/// Encoded, since an entry's `+` would not survive a query string.
fn cursor(last: &OptOut) -> String {
    let account = last.account.as_deref().unwrap_or("");
    BASE64_URL_SAFE_NO_PAD.encode(format!("{}\t{account}", last.entry))
}

fn read_cursor(cursor: &str) -> Result<(String, String), &'static str> {
    let bytes = BASE64_URL_SAFE_NO_PAD.decode(cursor).unwrap_or_default();
    let text = str::from_utf8(&bytes).ok().filter(|it| !it.contains('\0'));
    let (entry, account) =
        (text.and_then(|it| it.split_once('\t'))).ok_or("it is not the `next` of a page")?;
    Ok((entry.into(), account.into()))
}
