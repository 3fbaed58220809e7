//! Whom the service calls back.

use std::time::Duration;

use axum::http::Uri;
use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde::Deserialize;

use super::Settings;
use super::error::BadValue;
use super::value::{Period, Secret, Secrets};
use crate::callback::Location;

/// What a webhook can be sent for.
const EVENTS: [&str; 8] = [
    "message.sent",
    "message.delivered",
    "message.undelivered",
    "message.failed",
    "message.expired",
    "message.canceled",
    "message.unknown",
    "inbound.received",
];

#[derive(Clone)]
pub(crate) struct Webhook {
    /// An account's may have none, and then serves only its callbacks.
    pub(crate) url: Option<String>,
    /// The secret, decoded.
    pub(crate) key: Vec<u8>,
    pub(crate) timeout: Duration,
    pub(crate) events: Vec<String>,
}

impl Webhook {
    pub(crate) const USUAL_TIMEOUT: Duration = Duration::from_secs(15);
}

impl std::fmt::Debug for Webhook {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Webhook").finish_non_exhaustive()
    }
}

impl Settings {
    /// Whether there is anyone to tell of events.
    pub(crate) fn has_receivers(&self) -> bool {
        let mut accounts = self.accounts.values();
        self.webhook.is_some()
            || accounts.any(|it| it.webhook.is_some() || !it.callback_urls.is_empty())
    }

    /// Says why `url` may not be called for this account, if it may not.
    pub(crate) fn check_callback(&self, account: Option<&str>, url: &str) -> Result<(), String> {
        let location: Location = url.parse()?;
        let Some(account) = self.account(account) else {
            return Err("only an [account] with `callback_urls` may name a callback".into());
        };
        if account.callback_urls.iter().any(|it| location.is_under(it)) {
            return Ok(());
        }
        let name = &account.name;
        Err(format!(
            "the URL is not under the `callback_urls` of the account {name:?}"
        ))
    }
}

/// The `[webhook]` table, or an account's.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct WebhookTable {
    url: Option<String>,
    secret: Option<String>,
    secret_env: Option<String>,
    timeout: Option<Period>,
    events: Option<Vec<String>>,
}

impl WebhookTable {
    /// Without `has_callbacks` to sign, it needs a URL.
    pub(super) fn resolve(
        self,
        has_callbacks: bool,
        secrets: Secrets,
    ) -> Result<Webhook, BadValue> {
        let is_http = |uri: Uri| matches!(uri.scheme_str(), Some("http" | "https"));
        match &self.url {
            None if !has_callbacks => return Err(BadValue::new("url", "give a `url`")),
            Some(url) if !url.parse().is_ok_and(is_http) => {
                return Err(BadValue::new(
                    "url",
                    "this is not an http:// or https:// URL",
                ));
            }
            _ => {}
        }
        let events = self.events.unwrap_or_else(|| EVENTS.map(Into::into).into());
        if let Some(event) = events.iter().find(|it| !EVENTS.contains(&it.as_str())) {
            let cause = format!("{event:?} is not one of {EVENTS:?}");
            return Err(BadValue::new("events", cause));
        }
        let secret = secrets.resolve("secret", self.secret, self.secret_env)?;
        let key = secret.as_ref().map(signing_key).transpose()?;
        Ok(Webhook {
            url: self.url,
            key: key.unwrap_or_default(),
            timeout: self.timeout.map_or(Webhook::USUAL_TIMEOUT, |it| it.0),
            events,
        })
    }
}

/// Reads an account's `callback_urls`.
pub(super) fn callback_urls(typed: &[String]) -> Result<Vec<Location>, BadValue> {
    let read = |url: &String| match url.contains(['?', '#', '*']) {
        true => Err("give the start of a URL, with no query and no `*`"),
        false => url.parse(),
    };
    let locations: Result<_, _> = typed.iter().map(read).collect();
    locations.map_err(|cause| BadValue::new("callback_urls", cause))
}

fn signing_key(secret: &Secret) -> Result<Vec<u8>, BadValue> {
    let encoded = secret.0.strip_prefix("whsec_").unwrap_or(&secret.0);
    let key = BASE64_STANDARD.decode(encoded).ok();
    let cause = "a secret is whsec_ and then base64, as from `openssl rand -base64 32`";
    (key.filter(|key| !key.is_empty())).ok_or_else(|| BadValue::new("secret", cause))
}
