//! Who is calling, and what they may do.

use axum::extract::FromRequestParts;
use axum::http::StatusCode;
use axum::http::request::Parts;
use shiftwork_console::seam::{Keys, bearer, same_key};

use super::api::Api;
use super::refusal::Refusal;
use super::uri::Parameters;
use crate::settings::{Scope, Settings};
use crate::storage::read::Message;

/// The holder of an API key. When the settings have none, the server admits only this machine,
/// and every caller is an admin.
pub(super) struct Caller {
    /// The key's name.
    pub(super) name: Option<String>,
    /// The same, if it is an account's.
    account: Option<String>,
    scopes: Vec<Scope>,
}

impl Caller {
    pub(super) fn need(&self, scope: Scope) -> Result<(), Refusal> {
        if self.is_admin() || self.scopes.contains(&scope) {
            return Ok(());
        }
        let scope = match scope {
            // A key with no account cannot have `campaigns`, so name the scope that would work.
            Scope::Campaigns if self.account.is_none() => Scope::Admin,
            scope => scope,
        };
        let scope = format!("{scope:?}").to_lowercase();
        Err(Refusal::new(
            StatusCode::FORBIDDEN,
            format!("this API key lacks the scope `{scope}`"),
        ))
    }

    /// The owner to whose messages this caller is confined, if any.
    pub(super) fn confined_to(&self) -> Option<&String> {
        self.name.as_ref().filter(|_| !self.is_admin())
    }

    /// The account that a request is about: the one that its query names. An account's own key
    /// need not name it, and may name no other unless it is an admin.
    pub(super) fn account_filter(&self, query: &mut Parameters) -> Result<Option<String>, Refusal> {
        self.account_for(query.take("account")?)
    }

    /// The same for an account that is named elsewhere.
    pub(super) fn account_for(&self, named: Option<String>) -> Result<Option<String>, Refusal> {
        match self.account.as_ref().filter(|_| !self.is_admin()) {
            None => Ok(named),
            Some(own) if named.is_none_or(|named| named == *own) => Ok(Some(own.clone())),
            Some(own) => Err(Refusal::new(
                StatusCode::FORBIDDEN,
                format!("this API key is confined to the account {own:?}"),
            )),
        }
    }

    pub(super) fn may_see(&self, message: &Message) -> bool {
        self.confined_to()
            .is_none_or(|name| message.owner.as_ref() == Some(name))
    }

    pub(super) fn is_admin(&self) -> bool {
        self.scopes.contains(&Scope::Admin)
    }
}

impl FromRequestParts<Api> for Caller {
    type Rejection = Refusal;

    async fn from_request_parts(request: &mut Parts, api: &Api) -> Result<Self, Refusal> {
        let keys = &api.settings().api_keys;
        if keys.is_empty() {
            return Ok(Self {
                name: None,
                account: None,
                scopes: vec![Scope::Admin],
            });
        }
        let unauthorized = |detail| Refusal::new(StatusCode::UNAUTHORIZED, detail);
        let given = bearer(&request.headers)
            .ok_or_else(|| unauthorized("send an API key as `Authorization: Bearer KEY`"))?;
        let key = keys.iter().find(|key| same_key(key.key.expose(), given));
        let key = key.ok_or_else(|| unauthorized("this API key is not in the settings"))?;
        Ok(Self {
            name: Some(key.name.clone()),
            account: api
                .settings()
                .account(Some(&key.name))
                .map(|it| it.name.clone()),
            scopes: key.scopes.clone(),
        })
    }
}

/// The keys that open the console's own routes.
pub(crate) fn console_keys(settings: &Settings) -> Option<Keys> {
    let with = |scope| {
        let keys = settings
            .api_keys
            .iter()
            .filter(|key| key.scopes.contains(&scope));
        keys.map(|key| key.key.expose().to_owned()).collect()
    };
    (!settings.api_keys.is_empty()).then(|| Keys {
        console: with(Scope::Admin),
        metrics: with(Scope::Metrics),
        others: Vec::from_iter(
            settings
                .api_keys
                .iter()
                .map(|key| key.key.expose().to_owned()),
        ),
    })
}
