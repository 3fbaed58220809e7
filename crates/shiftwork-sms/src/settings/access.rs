//! Who may call the HTTP API.

use serde::Deserialize;

use super::error::BadValue;
use super::value::{Name, Secret, Secrets};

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
    ) -> Result<ApiKey, BadValue> {
        if !is_account(&self.name.0) && earlier.iter().any(|other| other.name == self.name.0) {
            let cause = "another API key has this name. Keys share one only if it is an account's";
            return Err(BadValue::new("name", cause));
        }
        let key = secrets.resolve("key", self.key, self.key_env)?;
        if let Some(key) = &key {
            if key.0.is_empty() || !key.0.bytes().all(|byte| byte.is_ascii_graphic()) {
                return Err(BadValue::new(
                    "key",
                    "a key is ASCII letters, digits and signs",
                ));
            }
            if key.0 == "..." {
                return Err(BadValue::new(
                    "key",
                    "make up a key, as with `openssl rand -hex 24`",
                ));
            }
            if earlier.iter().any(|other| other.key == *key) {
                return Err(BadValue::new("key", "another API key has this key"));
            }
        }
        let scopes = self
            .scopes
            .unwrap_or_else(|| vec![Scope::Send, Scope::Read]);
        if scopes.contains(&Scope::Campaigns) && !is_account(&self.name.0) {
            let name = &self.name.0;
            let cause = format!("`campaigns` is for an account's own, so add [account.{name:?}]");
            return Err(BadValue::new("scopes", cause));
        }
        Ok(ApiKey {
            name: self.name.0,
            key: key.unwrap_or_default(),
            scopes,
        })
    }
}
