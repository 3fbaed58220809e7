//! Routes that take new messages.

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use jiff::Timestamp;

use super::access::Caller;
use super::api::{Api, in_time};
use super::batch::Batch;
use super::body::Body;
use super::refusal::Refusal;
use crate::intake::NewMessage;
use crate::message::{Checked, Invalid};
use crate::records::Message;
use crate::service::{Stored, SubmitError};
use crate::settings::Scope;

const KEY_HEADER: &str = "Idempotency-Key";

/// Send a message
///
/// Needs the scope `send`. The answer comes once the message is on disk.
#[utoipa::path(
    post, path = "/v1/messages", operation_id = "sendMessage", tag = "messages",
    params(("Idempotency-Key" = Option<String>, Header, description = "The same as `key`")),
    request_body = NewMessage,
    responses((status = 202, description = "The message, or the first with its key", body = Message)),
)]
pub(super) async fn one(
    State(api): State<Api>,
    caller: Caller,
    headers: HeaderMap,
    Body(mut message): Body<NewMessage>,
) -> Result<(StatusCode, Json<Message>), Refusal> {
    caller.need(Scope::Send)?;
    if let Some(key) = header_key(&headers)?
        && message.key_or(key) != key
    {
        return Err(Refusal::invalid(
            "key",
            format!("it differs from the {KEY_HEADER} header"),
        ));
    }
    // The usual way needs no thread but this one and the writer.
    let mut answers = match check(&api, &caller, message) {
        Ok(message) => {
            let stored = in_time(api.service.submit(vec![message])).await?;
            let stored = stored.map_err(|error| refuse(error, |_| String::new()))?;
            if stored[0].repeated {
                api.answer(move |api| describe(api, &caller, stored))
                    .await?
                    .0
            } else {
                describe(&api, &caller, stored)?
            }
        }
        Err(unfit) => {
            let first = move |api: &Api| excuse(api, &caller, vec![unfit], |_| String::new());
            api.answer(first).await?.0
        }
    };
    Ok((StatusCode::ACCEPTED, Json(answers.remove(0))))
}

/// Send up to 1,000 messages
///
/// Needs the scope `send`. All are stored, or none.
#[utoipa::path(
    post, path = "/v1/messages/batch", operation_id = "sendBatch", tag = "messages",
    params(("Idempotency-Key" = Option<String>, Header,
        description = "A message with no `key` gets this one, a slash and its place, from 0")),
    request_body = Batch<NewMessage>,
    responses((status = 202, description = "The messages, in order", body = Batch<Message>)),
)]
pub(super) async fn batch(
    State(api): State<Api>,
    caller: Caller,
    headers: HeaderMap,
    Body(Batch { mut messages }): Body<Batch<NewMessage>>,
) -> Result<(StatusCode, Json<Batch<Message>>), Refusal> {
    caller.need(Scope::Send)?;
    if let Some(key) = header_key(&headers)? {
        for (place, message) in messages.iter_mut().enumerate() {
            message.key_or(&format!("{key}/{place}"));
        }
    }
    // Checking a thousand messages would hold up the login codes that share this thread.
    let stored = api
        .answer(move |api| store_all(api, &caller, messages))
        .await?;
    Ok((StatusCode::ACCEPTED, stored))
}

fn header_key(headers: &HeaderMap) -> Result<Option<&str>, Refusal> {
    let key = headers
        .get(KEY_HEADER)
        .map(|value| str::from_utf8(value.as_bytes()));
    let bad = |_| Refusal::of_field(StatusCode::BAD_REQUEST, KEY_HEADER, "it is not UTF-8");
    Ok(key.transpose().map_err(bad)?.filter(|key| !key.is_empty()))
}

fn store_all(
    api: &Api,
    caller: &Caller,
    messages: Vec<NewMessage>,
) -> Result<Batch<Message>, Refusal> {
    let (mut fit, mut unfit) = (Vec::new(), Vec::new());
    for (place, message) in messages.into_iter().enumerate() {
        match check(api, caller, message) {
            Ok(message) => fit.push((place, message)),
            Err(message) => unfit.push((place, message)),
        }
    }
    let path = |place: usize| format!("messages[{place}].");
    let (places, unfit): (Vec<_>, _) = unfit.into_iter().unzip();
    let excused = excuse(api, caller, unfit, |index| path(places[index]))?;
    let mut answers = BTreeMap::from_iter(places.into_iter().zip(excused));

    let (places, fit): (Vec<_>, _) = fit.into_iter().unzip();
    let stored = api.service.submit(fit).join()?;
    let stored = stored.map_err(|error| refuse(error, |index| path(places[index])))?;
    answers.extend(places.into_iter().zip(describe(api, caller, stored)?));
    Ok(Batch {
        messages: answers.into_values().collect(),
    })
}

fn check(api: &Api, caller: &Caller, message: NewMessage) -> Result<Checked, Unfit> {
    let (mut draft, read) = message.into_draft(&api.settings().timezone);
    draft.owner = caller.name.clone();
    // PostgreSQL could not look up a key that holds a NUL, and none is ever stored.
    let key = draft.key.clone().filter(|key| !key.contains('\0'));
    let checked = read.and_then(|()| draft.check(api.settings(), Timestamp::now()));
    checked.map_err(|invalid| Unfit { invalid, key })
}

/// A message that failed its checks.
struct Unfit {
    invalid: Invalid,
    key: Option<String>,
}

/// What was good the first time may have expired since, or lost its gateway, so a known key still
/// gets its message. Any other is refused, and `path` leads to it in the body.
fn excuse(
    api: &Api,
    caller: &Caller,
    unfit: Vec<Unfit>,
    path: impl Fn(usize) -> String,
) -> Result<Vec<Message>, Refusal> {
    let keys: Vec<_> = unfit
        .iter()
        .filter_map(|message| message.key.as_deref())
        .collect();
    let firsts = api.records.messages_by_key(caller.name.as_deref(), &keys)?;
    let excuse = |(index, Unfit { invalid, key })| {
        let first = key.and_then(|key| firsts.get(&key).cloned());
        first.ok_or_else(|| Refusal::invalid(&(path(index) + invalid.field), invalid.cause))
    };
    unfit.into_iter().enumerate().map(excuse).collect()
}

/// `path` leads to one of the submitted messages in the body.
fn refuse(error: SubmitError, path: impl FnOnce(usize) -> String) -> Refusal {
    match error {
        SubmitError::Store(error) => error.into(),
        SubmitError::OverLimit { index, cause } => Refusal::of_field(
            StatusCode::TOO_MANY_REQUESTS,
            &format!("{}to", path(index)),
            cause,
        ),
    }
}

/// Blocks only for repeats, which have to be read back.
fn describe(api: &Api, caller: &Caller, stored: Vec<Stored>) -> Result<Vec<Message>, Refusal> {
    let repeats = stored.iter().filter(|stored| stored.repeated);
    let keys: Vec<_> = repeats
        .filter_map(|repeat| repeat.message.key.as_deref())
        .collect();
    let firsts = api.records.messages_by_key(caller.name.as_deref(), &keys)?;
    let describe = |Stored {
                        id,
                        repeated,
                        created_at,
                        message,
                    }| {
        if !repeated {
            return Ok(Message::just_stored(id, message, created_at));
        }
        let first = message.key.and_then(|key| firsts.get(&key).cloned());
        first
            .ok_or_else(|| Refusal::unavailable("the first message with this key is being deleted"))
    };
    stored.into_iter().map(describe).collect()
}
