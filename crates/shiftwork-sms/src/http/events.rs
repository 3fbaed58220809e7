//! Describes the requests that the service makes of a webhook.

use jiff::Timestamp;
use utoipa::{IntoParams, OpenApi, ToSchema};

use crate::storage::read::{Inbound, Message};

/// Adds the `webhooks` to the API's description, with the schemas that only they use.
pub(super) fn describe(document: &mut utoipa::openapi::OpenApi) {
    let mut events = Description::openapi();
    document.webhooks = Some(std::mem::take(&mut events.paths));
    document.merge(events);
}

#[derive(OpenApi)]
#[openapi(paths(message, inbound, test))]
struct Description;

/// A message's status has changed
///
/// It goes to the message's `callback_url`, or its account's webhook, or the service's.
#[utoipa::path(
    post, path = "message", operation_id = "messageEvent", tag = "webhooks", security(()),
    params(Headers), request_body = MessageEvent,
    responses((status = "2XX", description = "Taken. After any other answer it is sent again")),
)]
#[expect(dead_code, reason = "only its description is used")]
fn message() {}

/// A handset has sent a message
#[utoipa::path(
    post, path = "inbound", operation_id = "inboundEvent", tag = "webhooks", security(()),
    params(Headers), request_body = InboundEvent,
    responses((status = "2XX", description = "Taken. After any other answer it is sent again")),
)]
#[expect(dead_code, reason = "only its description is used")]
fn inbound() {}

/// An operator has run `webhook test`
#[utoipa::path(
    post, path = "test", operation_id = "testEvent", tag = "webhooks", security(()),
    params(Headers), request_body = TestEvent,
    responses((status = "2XX", description = "Taken")),
)]
#[expect(dead_code, reason = "only its description is used")]
fn test() {}

#[derive(IntoParams)]
#[into_params(parameter_in = Header, rename_all = "kebab-case")]
#[expect(dead_code, reason = "only its description is used")]
struct Headers {
    /// The same in every copy of an event.
    webhook_id: String,
    /// When this request was made, in Unix seconds.
    webhook_timestamp: i64,
    /// As Standard Webhooks specifies. The callbacks of an account with no secret have none.
    #[param(nullable = false)]
    webhook_signature: Option<String>,
}

#[derive(ToSchema)]
#[expect(dead_code, reason = "only its description is used")]
struct MessageEvent {
    /// `message.` and the new status: `sent`, `delivered`, `undelivered`, `failed`, `expired`,
    /// `canceled` or `unknown`.
    #[schema(example = "message.delivered")]
    r#type: String,
    timestamp: Timestamp,
    data: Message,
}

#[derive(ToSchema)]
#[expect(dead_code, reason = "only its description is used")]
struct InboundEvent {
    #[schema(example = "inbound.received")]
    r#type: String,
    timestamp: Timestamp,
    data: Inbound,
}

#[derive(ToSchema)]
#[expect(dead_code, reason = "only its description is used")]
struct TestEvent {
    #[schema(example = "webhook.test")]
    r#type: String,
    timestamp: Timestamp,
    /// It is empty.
    #[schema(value_type = Object)]
    data: (),
}
