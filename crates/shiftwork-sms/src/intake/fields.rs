//! The fields of a new message, before any has been checked.

use jiff::tz::TimeZone;
use serde::Deserialize;
use utoipa::ToSchema;

use crate::message::{Draft, Invalid};
use crate::settings::Priority;
use crate::time::parse_moment;

/// A message to send. An optional field that is null or empty counts as left out.
// A misspelt `send_at` must not send the message at once, so unknown fields are refused.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "an object with `to` and `text`")]
pub(crate) struct NewMessage {
    /// The recipient's number.
    #[schema(value_type = String, required, example = "+8613800138000")]
    pub(super) to: Option<String>,
    #[schema(value_type = String, required, example = "Your order has shipped")]
    pub(super) text: Option<String>,
    /// Shown at once on the handset, which need not store it.
    pub(super) flash: Option<bool>,
    /// In place of the gateway's own sender.
    pub(super) from: Option<String>,
    #[schema(value_type = Option<Priority>)]
    pub(super) priority: Option<String>,
    /// Not before this time. One without an offset is in the service's time zone.
    #[schema(format = DateTime)]
    pub(super) send_at: Option<String>,
    /// Not after this time. By default, as the settings say for its priority.
    #[schema(format = DateTime)]
    pub(super) expires_at: Option<String>,
    pub(super) campaign: Option<String>,
    /// Anything of yours to find the message by, such as an order number.
    pub(super) reference: Option<String>,
    /// Makes the request safe to repeat: the same key gets the first message back.
    pub(super) key: Option<String>,
    /// Gets this message's events, in place of the webhook. It must lie under the account's
    /// `callback_urls`.
    pub(super) callback_url: Option<String>,
}

impl NewMessage {
    /// Reads the fields, with local times in `zone`. The draft holds all that could be read, so
    /// that a bad row can go to history as it was written.
    pub(crate) fn into_draft(self, zone: &TimeZone) -> (Draft, Result<(), Invalid>) {
        let mut first_fault = None;
        let mut fault = |field, cause| {
            first_fault.get_or_insert(Invalid { field, cause });
        };
        let mut required = |field, value: Option<String>| {
            value.unwrap_or_else(|| {
                fault(field, "it is missing".to_owned());
                String::new()
            })
        };
        let (to, text) = (required("to", self.to), required("text", self.text));
        let mut time = |field, typed| {
            let time = parse_moment(&given(typed)?, zone);
            time.map_err(|cause| fault(field, cause)).ok()
        };
        let send_at = time("send_at", self.send_at);
        let expires_at = time("expires_at", self.expires_at);
        let priority = given(self.priority).and_then(|typed| {
            let priority = typed.parse::<Priority>();
            priority
                .map_err(|cause| fault("priority", cause.to_string()))
                .ok()
        });
        let draft = Draft {
            to,
            text,
            flash: self.flash.unwrap_or(false),
            from: given(self.from),
            priority: priority.unwrap_or_default(),
            send_at,
            expires_at,
            campaign: given(self.campaign),
            reference: given(self.reference),
            key: given(self.key),
            callback_url: given(self.callback_url),
            ..Draft::default()
        };
        (draft, first_fault.map_or(Ok(()), Err))
    }
}

fn given(value: Option<String>) -> Option<String> {
    value.filter(|value| !value.is_empty())
}
