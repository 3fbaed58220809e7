//! Routes that take new messages.

use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::access::Caller;
use super::api::{Api, in_time};
use super::body::Body;
use super::refusal::Refusal;
use crate::intake::NewMessage;
use crate::message::{Draft, Invalid};
use crate::records::Message;
use crate::service::{Stored, SubmitError};
use crate::settings::Scope;

const MAX_BATCH: usize = 1000;
const KEY_HEADER: &str = "Idempotency-Key";

/// Messages that are stored together or not at all.
#[derive(Deserialize, Serialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "an object with `messages`")]
pub(super) struct Batch<T> {
    #[schema(min_items = 1, max_items = 1000)]
    messages: Vec<T>,
}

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
    let mut stored = store(&api, &caller, vec![message], |_, field| field.to_owned()).await?;
    Ok((StatusCode::ACCEPTED, Json(stored.remove(0))))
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
    if !(1..=MAX_BATCH).contains(&messages.len()) {
        let cause = format!(
            "a batch holds 1 to {MAX_BATCH} messages, not {}",
            messages.len()
        );
        return Err(Refusal::invalid("messages", cause));
    }
    if let Some(key) = header_key(&headers)? {
        for (place, message) in messages.iter_mut().enumerate() {
            message.key_or(&format!("{key}/{place}"));
        }
    }
    let path = |place, field: &str| format!("messages[{place}].{field}");
    let messages = store(&api, &caller, messages, path).await?;
    Ok((StatusCode::ACCEPTED, Json(Batch { messages })))
}

fn header_key(headers: &HeaderMap) -> Result<Option<&str>, Refusal> {
    let key = headers
        .get(KEY_HEADER)
        .map(|value| str::from_utf8(value.as_bytes()));
    let bad = |_| Refusal::of_field(StatusCode::BAD_REQUEST, KEY_HEADER, "it is not UTF-8");
    Ok(key.transpose().map_err(bad)?.filter(|key| !key.is_empty()))
}

/// Gives one message back for each that it was given. `path` names a field of the message at a
/// place in the body.
async fn store(
    api: &Api,
    caller: &Caller,
    messages: Vec<NewMessage>,
    path: fn(usize, &str) -> String,
) -> Result<Vec<Message>, Refusal> {
    let now = Timestamp::now();
    let (mut places, mut checked, mut answers) = (Vec::new(), Vec::new(), Vec::new());
    for (place, message) in messages.into_iter().enumerate() {
        let refuse =
            |invalid: Invalid| Refusal::invalid(&path(place, invalid.field), invalid.cause);
        let (draft, read) = message.into_draft(&api.settings().timezone);
        read.map_err(refuse)?;
        let key = draft.key.clone();
        match (Draft {
            owner: caller.name.clone(),
            ..draft
        })
        .check(api.settings(), now)
        {
            Ok(message) => {
                places.push(place);
                checked.push(message);
            }
            // What was good the first time may have expired since, or lost its gateway.
            Err(invalid) => match first_with_key(api, caller, key).await? {
                Some(first) => answers.push((place, first)),
                None => return Err(refuse(invalid)),
            },
        }
    }
    let stored = in_time(api.service.submit(checked))
        .await?
        .map_err(|error| match error {
            SubmitError::Store(error) => error.into(),
            SubmitError::OverLimit { index, cause } => Refusal::of_field(
                StatusCode::TOO_MANY_REQUESTS,
                &path(places[index], "to"),
                cause,
            ),
        })?;
    let described = if stored.iter().any(|message| message.repeated) {
        api.answer(|api| describe(api, stored)).await?.0
    } else {
        describe(api, stored)?
    };
    answers.extend(places.into_iter().zip(described));
    answers.sort_by_key(|&(place, _)| place);
    Ok(answers.into_iter().map(|(_, message)| message).collect())
}

async fn first_with_key(
    api: &Api,
    caller: &Caller,
    key: Option<String>,
) -> Result<Option<Message>, Refusal> {
    let Some(key) = key.filter(|key| !key.contains('\0')) else {
        return Ok(None);
    };
    let owner = caller.name.clone();
    let first = api.answer(move |api| Ok(api.records.message_by_key(owner.as_deref(), &key)?));
    Ok(first.await?.0)
}

/// Blocks only for a repeat, which has to be read back.
fn describe(api: &Api, stored: Vec<Stored>) -> Result<Vec<Message>, Refusal> {
    let describe = |stored: Stored| {
        if stored.repeated {
            let gone = || Refusal::unavailable("the first message with this key is being deleted");
            api.records.message(stored.id)?.ok_or_else(gone)
        } else {
            Ok(Message::just_stored(
                stored.id,
                stored.message,
                stored.created_at,
            ))
        }
    };
    stored.into_iter().map(describe).collect()
}
