//! Routes that take new messages.

use std::collections::{BTreeMap, HashMap};

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{AppendHeaders, IntoResponse, Response};
use jiff::Timestamp;
use serde::Serialize;

use super::access::Caller;
use super::api::{Api, in_time};
use super::batch::Batch;
use super::body::Body;
use super::key::HeaderKey;
use super::refusal::Refusal;
use crate::intake::{NewMessage, NotAdmitted, Stored, SubmitError};
use crate::message::{Checked, Draft, Fingerprint, Invalid};
use crate::settings::Scope;
use crate::storage::read::Message;

/// Send a message
///
/// Needs the scope `send`. The answer comes once the message is on disk.
#[utoipa::path(
    post, path = "/v1/messages", operation_id = "sendMessage", tag = "messages",
    params(("Idempotency-Key" = Option<String>, Header, description = "The same as `key`")),
    request_body = NewMessage,
    responses((
        status = 202, description = "The message, or the first with its key", body = Message,
        headers(("Idempotent-Replayed" = bool, description = "`true` if the key was known")),
    )),
)]
pub(super) async fn one(
    State(api): State<Api>,
    caller: Caller,
    key: HeaderKey,
    Body(message, memory): Body<NewMessage>,
) -> Result<Accepted<Message>, Refusal> {
    caller.need(Scope::Send)?;
    let (mut draft, read) = message.into_draft(&api.settings().timezone);
    key.apply(&mut draft)?;
    // The usual way needs no thread but this one and the writer.
    let mut answers = match check(&api, &caller, draft, read) {
        Ok(message) => {
            let stored = in_time(api.service.intake().submit(vec![message])).await?;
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
            let first = move |api: &Api| {
                let _counted = memory;
                replay_or_refuse(api, &caller, vec![*unfit], |_| String::new())
            };
            api.answer(first).await?.0
        }
    };
    Ok(answers.remove(0))
}

/// Send up to 1,000 messages
///
/// Needs the scope `send`. All are stored, or none.
#[utoipa::path(
    post, path = "/v1/messages/batch", operation_id = "sendBatch", tag = "messages",
    params(("Idempotency-Key" = Option<String>, Header,
        description = "A message with no `key` gets this one, a slash and its place, from 0")),
    request_body = Batch<NewMessage>,
    responses((
        status = 202, description = "The messages, in order", body = Batch<Message>,
        headers(("Idempotent-Replayed" = bool, description = "`true` if every key was known")),
    )),
)]
pub(super) async fn batch(
    State(api): State<Api>,
    caller: Caller,
    key: HeaderKey,
    Body(Batch { messages }, memory): Body<Batch<NewMessage>>,
) -> Result<Accepted<Batch<Message>>, Refusal> {
    caller.need(Scope::Send)?;
    // Checking a thousand messages would hold up the login codes that share this thread.
    let store = move |api: &Api| {
        let _counted = memory;
        store_all(api, &caller, &key, messages)
    };
    Ok(api.answer(store).await?.0)
}

/// The answer to a request whose messages are on disk.
pub(super) struct Accepted<T> {
    body: T,
    /// They were there before, and this request stored nothing.
    is_replay: bool,
}

impl<T: Serialize> IntoResponse for Accepted<T> {
    fn into_response(self) -> Response {
        let replayed = AppendHeaders(self.is_replay.then_some(("idempotent-replayed", "true")));
        (StatusCode::ACCEPTED, replayed, Json(self.body)).into_response()
    }
}

fn store_all(
    api: &Api,
    caller: &Caller,
    key: &HeaderKey,
    messages: Vec<NewMessage>,
) -> Result<Accepted<Batch<Message>>, Refusal> {
    let (mut fit, mut unfit) = (Vec::new(), Vec::new());
    for (place, message) in messages.into_iter().enumerate() {
        let (mut draft, read) = message.into_draft(&api.settings().timezone);
        key.apply_in_batch(&mut draft, place);
        match check(api, caller, draft, read) {
            Ok(message) => fit.push((place, message)),
            Err(message) => unfit.push((place, *message)),
        }
    }
    let path = |place: usize| format!("messages[{place}].");
    let (places, unfit): (Vec<_>, _) = unfit.into_iter().unzip();
    let replays = replay_or_refuse(api, caller, unfit, |index| path(places[index]))?;
    let mut answers = BTreeMap::from_iter(places.into_iter().zip(replays));

    let (places, fit): (Vec<_>, _) = fit.into_iter().unzip();
    let stored = api.service.intake().submit(fit).join()?;
    let stored = stored.map_err(|error| refuse(error, |index| path(places[index])))?;
    answers.extend(places.into_iter().zip(describe(api, caller, stored)?));
    Ok(Accepted {
        is_replay: answers.values().all(|answer| answer.is_replay),
        body: Batch {
            messages: answers.into_values().map(|answer| answer.body).collect(),
        },
    })
}

/// `read` tells whether every field of the draft could be read.
fn check(
    api: &Api,
    caller: &Caller,
    mut draft: Draft,
    read: Result<(), Invalid>,
) -> Result<Checked, Box<Unfit>> {
    draft.owner = caller.name.clone();
    let keyed = draft.key.is_some().then(|| draft.clone());
    let checked = read.and_then(|()| draft.check(api.settings(), Timestamp::now()));
    checked.map_err(|invalid| {
        let draft = keyed.unwrap_or_default();
        let fingerprint = Fingerprint::of(&draft, api.settings());
        let keys = draft.key_spellings.into_iter().chain(draft.key);
        // PostgreSQL could not look up a key that holds a NUL, and none is ever stored.
        let keys = keys.filter(|key| !key.contains('\0')).collect();
        Box::new(Unfit {
            invalid,
            keys,
            fingerprint,
        })
    })
}

/// A message that failed its checks.
struct Unfit {
    invalid: Invalid,
    /// Under which an earlier copy may be stored, the likeliest first.
    keys: Vec<String>,
    fingerprint: Option<Fingerprint>,
}

/// What was good the first time may have expired since, or lost its gateway, so a repeat still
/// gets its message. Any other is refused, and `path` leads to it in the body.
fn replay_or_refuse(
    api: &Api,
    caller: &Caller,
    unfit: Vec<Unfit>,
    path: impl Fn(usize) -> String,
) -> Result<Vec<Accepted<Message>>, Refusal> {
    let firsts = by_key(api, caller, unfit.iter().flat_map(|message| &message.keys))?;
    let answer = |(index, message): (usize, Unfit)| {
        let Unfit {
            invalid,
            keys,
            fingerprint,
        } = message;
        let is_repeated = |first: &&Message| {
            fingerprint.is_none_or(|it: Fingerprint| {
                it.repeats(&first.fingerprint(api.settings().numbering))
            })
        };
        let first = keys
            .iter()
            .find_map(|key| firsts.get(key))
            .filter(is_repeated);
        let refusal = || Refusal::invalid(&(path(index) + invalid.field), invalid.cause);
        first.map(replay).ok_or_else(refusal)
    };
    unfit.into_iter().enumerate().map(answer).collect()
}

/// `path` leads to one of the submitted messages in the body.
pub(super) fn refuse(error: SubmitError, path: impl FnOnce(usize) -> String) -> Refusal {
    let (path, why) = match error {
        SubmitError::Store(error) => return error.into(),
        SubmitError::NotAdmitted { index, why } => (path(index), why),
    };
    match why {
        NotAdmitted::OverLimit { retry_after, .. } => {
            Refusal::of_field(StatusCode::TOO_MANY_REQUESTS, &(path + "to"), why)
                .retry_after(retry_after)
        }
        NotAdmitted::OverQuota(over) => over.into(),
        NotAdmitted::KeyReused => Refusal::invalid(&(path + "key"), why),
    }
}

/// Blocks only for repeats, which have to be read back.
fn describe(
    api: &Api,
    caller: &Caller,
    stored: Vec<Stored>,
) -> Result<Vec<Accepted<Message>>, Refusal> {
    let repeats = stored.iter().filter(|stored| stored.repeated);
    let firsts = by_key(api, caller, repeats.flat_map(|it| it.message.known_as()))?;
    let describe = |stored: Stored| {
        if !stored.repeated {
            let body =
                Message::just_stored(stored.id, stored.message, api.settings(), stored.created_at);
            return Ok(Accepted {
                body,
                is_replay: false,
            });
        }
        let first = stored.message.known_as().find_map(|key| firsts.get(key));
        let gone = || Refusal::unavailable("the first message with this key is being deleted");
        first.map(replay).ok_or_else(gone)
    };
    stored.into_iter().map(describe).collect()
}

fn by_key<'a>(
    api: &Api,
    caller: &Caller,
    keys: impl Iterator<Item = &'a String>,
) -> Result<HashMap<String, Message>, Refusal> {
    let keys: Vec<_> = keys.map(String::as_str).collect();
    Ok(api.records.messages_by_key(caller.name.as_deref(), &keys)?)
}

fn replay(first: &Message) -> Accepted<Message> {
    Accepted {
        body: first.clone(),
        is_replay: true,
    }
}
