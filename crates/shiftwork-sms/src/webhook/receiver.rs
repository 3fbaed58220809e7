//! Whom an event is for.

use std::fmt;

use serde::Serialize;

use crate::callback::Location;
use crate::settings::{Account, Settings, Webhook};

/// A webhook, or one host of an account's callbacks. Each has a queue of its own, and is up or down
/// by itself.
///
/// Events are stored under this name: `webhook`, `webhook/ACCOUNT` or `callback/ACCOUNT/HOST:PORT`.
/// A webhook's has no URL in it, so waiting events follow a URL that is mended.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(crate) struct Receiver(pub(super) String);

impl Receiver {
    /// The account's own webhook if it has one, and otherwise the service's.
    pub(crate) fn of(account: Option<&Account>) -> Self {
        let has_own = |it: &&Account| it.webhook.as_ref().is_some_and(|it| it.url.is_some());
        match account.filter(has_own) {
            Some(account) => Self(format!("webhook/{}", account.name)),
            None => Self("webhook".into()),
        }
    }

    pub(super) fn of_callback(account: &str, url: &str) -> Self {
        let host = url.parse().map(|it: Location| it.host_and_port());
        Self(format!("callback/{account}/{}", host.unwrap_or_default()))
    }

    /// The settings that sign its events. An account's receiver never gets the service's.
    pub(crate) fn webhook<'a>(&self, settings: &'a Settings) -> Option<&'a Webhook> {
        match self.account() {
            None => settings.webhook.as_ref(),
            account => settings.account(account)?.webhook.as_ref(),
        }
    }

    pub(crate) fn account(&self) -> Option<&str> {
        self.0.split('/').nth(1)
    }
}

impl fmt::Display for Receiver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
