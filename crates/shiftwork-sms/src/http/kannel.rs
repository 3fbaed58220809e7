//! Kannel's `/cgi-bin/sendsms`, for applications that were written against it.
//!
//! Its query holds a key and a text, so nothing of it may be logged.

mod answer;
mod query;
mod request;

use axum::Json;
use axum::extract::{RawQuery, State};
use axum::http::{Method, StatusCode};
use jiff::Timestamp;
use shiftwork_console::seam::same_key;

use self::answer::Answer;
use self::query::Query;
use self::request::Request;
use super::api::{Api, in_time};
use crate::intake::{NotAdmitted, SubmitError};
use crate::message::{Checked, Draft, Invalid};
use crate::routing::Choices;
use crate::settings::{ApiKey, Scope, Settings};

type Denied = (Draft, Invalid);

pub(super) async fn sendsms(
    State(api): State<Api>,
    method: Method,
    RawQuery(query): RawQuery,
) -> Answer {
    // The router gives a `HEAD` to the handler of `GET`.
    if method != Method::GET {
        return Answer::new(StatusCode::METHOD_NOT_ALLOWED, "Only GET is supported");
    }
    let query = Query::parse(&query.unwrap_or_default());
    let Some(key) = find_key(api.settings(), &query) else {
        return Answer::new(StatusCode::FORBIDDEN, "Authorization failed for sendsms");
    };
    let request = match Request::read(&query, &key.name, Timestamp::now()) {
        Ok(request) => request,
        Err(answer) => return answer,
    };
    let stored = if request.is_for_one_number() {
        store_one(&api, &request).await
    } else {
        // Checking a thousand numbers would hold up the login codes that share this thread.
        let stored = api.answer(move |api| Ok(store_all(api, &request))).await;
        stored.map_or_else(|_| Err(Answer::unavailable()), |Json(stored)| stored)
    };
    let accepted = || Answer::new(StatusCode::ACCEPTED, "0: Accepted for delivery");
    stored.err().unwrap_or_else(accepted)
}

/// There is none while the settings have no keys: any web page can have a browser make a `GET`.
fn find_key<'a>(settings: &'a Settings, query: &Query) -> Option<&'a ApiKey> {
    let name = query.bytes("username").or(query.bytes("user"))?;
    let given = str::from_utf8(query.bytes("password").or(query.bytes("pass"))?).ok()?;
    let key = (settings.api_keys.iter()).find(|key| same_key(key.key.expose(), given))?;
    let may_send = |scope: &Scope| matches!(scope, Scope::Send | Scope::Admin);
    (key.name.as_bytes() == name && key.scopes.iter().any(may_send)).then_some(key)
}

/// This needs no thread but the server's and the writer.
async fn store_one(api: &Api, request: &Request) -> Result<(), Answer> {
    let (messages, _) = check(api.settings(), request)?;
    let stored = in_time(api.service.intake().submit(messages)).await;
    stored.map_err(|_| Answer::unavailable())?.map_err(refuse)?;
    Ok(())
}

/// Kannel sends to the good numbers among several, and says nothing of the others. Here those
/// enter history as `failed`.
fn store_all(api: &Api, request: &Request) -> Result<(), Answer> {
    let (messages, denied) = check(api.settings(), request)?;
    let stored = api.service.intake().submit(messages).join();
    stored.map_err(|_| Answer::unavailable())?.map_err(refuse)?;
    record_denied(api, denied);
    Ok(())
}

/// Gives the messages, of which there is at least one, and the drafts whose number is bad.
fn check(settings: &Settings, request: &Request) -> Result<(Vec<Checked>, Vec<Denied>), Answer> {
    let (mut messages, mut denied) = (Vec::new(), Vec::new());
    for draft in request.drafts(settings.numbering) {
        match draft.clone().check(settings, request.now) {
            Ok(message) => messages.push(message),
            Err(invalid) if invalid.field == "to" => denied.push((draft, invalid)),
            Err(invalid) => return Err(Answer::invalid(&invalid)),
        }
    }
    if let (None, Some((draft, _))) = (messages.first(), denied.first()) {
        return Err(match settings.numbering.parse(&draft.to) {
            Ok(_) => Answer::not_routable(),
            Err(_) => Answer::bad("Number(s) has/have been denied by white- and/or black-lists."),
        });
    }
    if let Some(smsc) = &request.smsc {
        (messages.iter()).try_for_each(|message| check_smsc(settings, message, smsc))?;
    }
    Ok((messages, denied))
}

/// The settings choose the gateway, so `smsc` can be honoured only where it agrees with them.
fn check_smsc(settings: &Settings, message: &Checked, smsc: &str) -> Result<(), Answer> {
    let account = settings.account(message.account.as_deref());
    let choices = Choices::of(settings, message.to.as_str(), message.priority, account);
    let names = Vec::from_iter(choices.first.iter().map(|gateway| gateway.name.as_str()));
    match names[..] {
        [only] if only == smsc => Ok(()),
        _ if names.contains(&smsc) => Err(Answer::bad(
            "smsc field cannot be honoured, as other gateways share this route, rejected",
        )),
        _ => Err(Answer::not_routable()),
    }
}

/// The other numbers' messages are stored by now, so a failure here must not have them repeated.
fn record_denied(api: &Api, denied: Vec<Denied>) {
    if denied.is_empty() {
        return;
    }
    let intake = api.service.intake().clone();
    let drafts: Vec<_> = denied
        .into_iter()
        .map(|(draft, why)| (draft, Err(why)))
        .collect();
    let store = api.service.store();
    if let Err(error) = (store.write(move |tx| intake.submit_in(tx, drafts.clone()))).wait() {
        tracing::warn!("cannot record the bad numbers of a sendsms request: {error}");
    }
}

fn refuse(error: SubmitError) -> Answer {
    match error {
        SubmitError::NotAdmitted { why, .. } => not_admitted(&why),
        SubmitError::Store(error) if !error.is_unavailable() => {
            tracing::error!("a request failed: {error}");
            Answer::new(StatusCode::INTERNAL_SERVER_ERROR, "Sending failed.")
        }
        SubmitError::Store(_) => Answer::unavailable(),
    }
}

fn not_admitted(why: &NotAdmitted) -> Answer {
    let wait = match why {
        NotAdmitted::OverLimit { retry_after, .. } => *retry_after,
        NotAdmitted::OverQuota(over) => over.retry_after,
        NotAdmitted::KeyReused => return Answer::bad(format!("{why}, rejected")),
    };
    Answer::new(StatusCode::TOO_MANY_REQUESTS, format!("{why}, rejected")).retry_after(wait)
}
