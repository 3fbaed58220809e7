//! A month's parts for each account, with its quotas.

use std::collections::BTreeMap;

use axum::extract::State;
use jiff::civil::Date;
use jiff::{Timestamp, ToSpan};
use serde::Serialize;

use crate::http::access::Caller;
use crate::http::api::{Api, JsonResult};
use crate::http::refusal::Refusal;
use crate::http::uri::Parameters;
use crate::settings::Scope;
use crate::storage::read::{AccountFilter, Usage, UsageFilter};
use crate::storage::write::quota::Quota;

#[derive(Serialize)]
pub(super) struct Month {
    month: String,
    previous: String,
    /// `None` for the current month.
    next: Option<String>,
    accounts: Vec<Account>,
}

#[derive(Serialize)]
struct Account {
    name: Option<String>,
    quotas: Option<[Quota; 2]>,
    lines: Vec<Usage>,
}

pub(super) async fn show(
    State(api): State<Api>,
    caller: Caller,
    mut query: Parameters,
) -> JsonResult<Month> {
    caller.need(Scope::Campaigns)?;
    let only = caller.account_filter(&mut query)?;
    let today = api.settings().timezone.to_datetime(Timestamp::now()).date();
    let first = match query.take::<String>("month")? {
        Some(month) => format!("{month}-01")
            .parse()
            .or(Err(Refusal::not_found("month")))?,
        None => today.first_of_month(),
    };
    api.answer(move |api| read(api, only, first, today)).await
}

fn read(api: &Api, only: Option<String>, first: Date, today: Date) -> Result<Month, Refusal> {
    let (settings, zone) = (api.settings(), &api.settings().timezone);
    let names = settings.accounts.keys().cloned().map(Some);
    let names = names.filter(|name| only.is_none() || *name == only);
    let mut lines: BTreeMap<_, _> = names.map(|name| (name, Vec::new())).collect();
    let filter = UsageFilter {
        since: Some(first),
        until: Some(first.last_of_month()),
        account: only.map_or(AccountFilter::Any, |it| AccountFilter::Only(Some(it))),
        ..UsageFilter::default()
    };
    for line in api.records.usage(&filter, zone)? {
        lines.entry(line.account.clone()).or_default().push(line);
    }
    let mut accounts = Vec::new();
    for (name, lines) in lines {
        let account = settings.account(name.as_deref());
        let quotas = account.map(|it| api.records.quotas(it, zone)).transpose()?;
        accounts.push(Account {
            name,
            quotas,
            lines,
        });
    }
    let name = |day: Date| day.strftime("%Y-%m").to_string();
    Ok(Month {
        month: name(first),
        previous: name(first.saturating_sub(1.month())),
        next: Some(first.saturating_add(1.month()))
            .filter(|it| *it <= today)
            .map(name),
        accounts,
    })
}
