//! Who may call the HTTP API, and whom the service calls back.

use std::time::Duration;

use axum::http::Uri;
use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde::Deserialize;

use super::error::Fault;
use super::value::{Name, Period, Secret, Secrets};

#[derive(Clone, Debug)]
pub(crate) struct ApiKey {
    pub(crate) name: String,
    pub(crate) key: Secret,
    pub(crate) scopes: Vec<Scope>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Scope {
    Send,
    Read,
    Inbound,
    Campaigns,
    Metrics,
    Admin,
}

/// An `[[api_key]]` table.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ApiKeyTable {
    name: Name,
    key: Option<String>,
    key_env: Option<String>,
    scopes: Option<Vec<Scope>>,
}

impl ApiKeyTable {
    pub(super) fn resolve(
        self,
        earlier: &[ApiKey],
        is_account: impl Fn(&str) -> bool,
        secrets: Secrets,
    ) -> Result<ApiKey, Fault> {
        if !is_account(&self.name.0) && earlier.iter().any(|other| other.name == self.name.0) {
            let cause = "another API key has this name. Keys share one only if it is an account's";
            return Err(Fault::new("name", cause));
        }
        let key = secrets.resolve("key", self.key, self.key_env)?;
        if let Some(key) = &key {
            if key.0.is_empty() || !key.0.bytes().all(|byte| byte.is_ascii_graphic()) {
                return Err(Fault::new(
                    "key",
                    "a key is ASCII letters, digits and signs",
                ));
            }
            if key.0 == "..." {
                return Err(Fault::new(
                    "key",
                    "make up a key, as with `openssl rand -hex 24`",
                ));
            }
            if earlier.iter().any(|other| other.key == *key) {
                return Err(Fault::new("key", "another API key has this key"));
            }
        }
        let scopes = self
            .scopes
            .unwrap_or_else(|| vec![Scope::Send, Scope::Read]);
        if scopes.contains(&Scope::Campaigns) && !is_account(&self.name.0) {
            let name = &self.name.0;
            let cause = format!("`campaigns` is for an account's own, so add [account.{name:?}]");
            return Err(Fault::new("scopes", cause));
        }
        Ok(ApiKey {
            name: self.name.0,
            key: key.unwrap_or_default(),
            scopes,
        })
    }
}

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
    pub(crate) url: String,
    /// The secret, decoded.
    pub(crate) key: Vec<u8>,
    pub(crate) timeout: Duration,
    pub(crate) events: Vec<String>,
}

impl std::fmt::Debug for Webhook {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Webhook").finish_non_exhaustive()
    }
}

/// The `[webhook]` table.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct WebhookTable {
    url: String,
    secret: Option<String>,
    secret_env: Option<String>,
    timeout: Option<Period>,
    events: Option<Vec<String>>,
}

impl WebhookTable {
    pub(super) fn resolve(self, secrets: Secrets) -> Result<Webhook, Fault> {
        let uri = self.url.parse::<Uri>();
        if !uri.is_ok_and(|uri| matches!(uri.scheme_str(), Some("http" | "https"))) {
            return Err(Fault::new("url", "this is not an http:// or https:// URL"));
        }
        let events = self.events.unwrap_or_else(|| EVENTS.map(Into::into).into());
        if let Some(event) = events
            .iter()
            .find(|event| !EVENTS.contains(&event.as_str()))
        {
            return Err(Fault::new(
                "events",
                format!("{event:?} is not one of {EVENTS:?}"),
            ));
        }
        let secret = secrets.resolve("secret", self.secret, self.secret_env)?;
        Ok(Webhook {
            url: self.url,
            key: secret
                .as_ref()
                .map(signing_key)
                .transpose()?
                .unwrap_or_default(),
            timeout: self
                .timeout
                .map_or(Duration::from_secs(15), |timeout| timeout.0),
            events,
        })
    }
}

fn signing_key(secret: &Secret) -> Result<Vec<u8>, Fault> {
    let encoded = secret.0.strip_prefix("whsec_").unwrap_or(&secret.0);
    BASE64_STANDARD
        .decode(encoded)
        .ok()
        .filter(|key| !key.is_empty())
        .ok_or_else(|| {
            Fault::new(
                "secret",
                "a secret is whsec_ and then base64, as from `openssl rand -base64 32`",
            )
        })
}
