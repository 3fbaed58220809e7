//! Accounts: the units of a company that share the service, each within limits of its own.
//!
//! An account has the name of its API keys. A name with no `[account.NAME]` table is no account.

use serde::Deserialize;
use shiftwork_carrier::Address;

use super::error::BadValue;
use super::value::{Name, Secrets};
use super::webhook::{self, Webhook, WebhookTable};
use super::{Gateway, Priority, Settings};
use crate::callback::Location;

#[derive(Clone, Debug)]
pub(crate) struct Account {
    pub(crate) name: String,
    /// In place of the global one.
    pub(crate) signature: Option<String>,
    /// Digits that are appended to a gateway's sender.
    pub(crate) extension: Option<String>,
    /// What `from` may be. `None` allows any that is not another account's.
    pub(crate) senders: Option<Vec<String>>,
    /// Names. `None` allows all.
    pub(crate) gateways: Option<Vec<String>>,
    pub(crate) priorities: Vec<Priority>,
    /// Parts a second, over all gateways and nodes.
    pub(crate) rate: Option<f64>,
    pub(crate) webhook: Option<Webhook>,
    /// Under which a request's own callback must lie.
    pub(crate) callback_urls: Vec<Location>,
    pub(crate) daily_parts: Option<u32>,
    pub(crate) monthly_parts: Option<u32>,
}

/// Whose bulk messages a reply with an opt-out keyword stops.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum OptOutReach {
    #[default]
    All,
    /// Those of the account that the reply is for, and all if it is for none.
    Account,
}

impl Account {
    pub(crate) fn may_use(&self, gateway: &Gateway) -> bool {
        (self.gateways.as_ref()).is_none_or(|names| names.contains(&gateway.name))
    }

    /// Its extension on `gateway`. A gateway with no sender has nothing to append one to.
    fn extension_on(&self, gateway: &Gateway) -> Option<&str> {
        let applies = self.may_use(gateway) && !gateway.link.sender.is_empty();
        self.extension.as_deref().filter(|_| applies)
    }
}

impl Settings {
    /// The account with this name, if the settings have a table for it.
    pub(crate) fn account(&self, name: Option<&str>) -> Option<&Account> {
        self.accounts.get(name?)
    }

    /// A submission's sender: the message's own, or else the gateway's with the account's extension.
    pub(crate) fn sender(
        &self,
        gateway: &Gateway,
        account: Option<&str>,
        own: Option<&str>,
    ) -> Address {
        let mut sender = self.notation(gateway).sender(own);
        let account = self.account(account).filter(|_| own.is_none());
        (sender.text).extend(account.and_then(|it| it.extension_on(gateway)));
        sender
    }

    /// Whether `gateway` writes this sender for some message that has none of its own.
    pub(crate) fn is_usual_sender(&self, gateway: &Gateway, written: &str) -> bool {
        let ending = written.strip_prefix(&self.notation(gateway).sender(None).text);
        let mut extensions = self
            .accounts
            .values()
            .filter_map(|it| it.extension_on(gateway));
        ending.is_some_and(|ending| ending.is_empty() || extensions.any(|it| it == ending))
    }

    /// The accounts that have `number` among their senders, or whose extension it has on one of
    /// `gateways`. More digits may follow an extension.
    pub(crate) fn accounts_with_sender<'a>(
        &self,
        number: &str,
        gateways: impl IntoIterator<Item = &'a Gateway>,
    ) -> Vec<&Account> {
        if self.accounts.is_empty() {
            return Vec::new();
        }
        // A space around a sender does not show on a handset, and so does not make it another.
        let plain = |sender: &str| sender.trim().trim_start_matches('+').to_lowercase();
        let spell = |typed: &str| {
            let spellings = self.numbering.own_spellings(typed.trim_end()).into_iter();
            Vec::from_iter(spellings.map(|it| plain(&it)))
        };
        let (spellings, mut endings) = (spell(number), Vec::new());
        for gateway in gateways {
            for sender in spell(&gateway.link.sender) {
                let after = spellings.iter().filter_map(|it| it.strip_prefix(&sender));
                endings.extend(after.map(|ending| (gateway, ending)));
            }
        }
        let has_it = |account: &&Account| {
            let mut senders = account.senders.iter().flatten();
            senders.any(|it| spellings.contains(&plain(it)))
                || endings.iter().any(|(gateway, ending)| {
                    (account.extension_on(gateway)).is_some_and(|it| ending.starts_with(it))
                })
        };
        self.accounts.values().filter(has_it).collect()
    }

    /// Refuses a sender that has another account's extension. All accounts must be resolved.
    pub(super) fn check_senders(&self, account: &Account) -> Result<(), BadValue> {
        for sender in account.senders.iter().flatten() {
            let holders = self.accounts_with_sender(sender, &self.gateways);
            let lists_it = |it: &Account| {
                let listed = self.accounts_with_sender(sender, []);
                listed.iter().any(|other| other.name == it.name)
            };
            if let Some(other) = holders.into_iter().find(|it| !lists_it(it)) {
                let cause = format!("{sender:?} has the extension of account {:?}", other.name);
                return Err(BadValue::new("senders", cause));
            }
        }
        Ok(())
    }
}

/// An `[account.NAME]` table.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct AccountTable {
    signature: Option<String>,
    extension: Option<String>,
    senders: Option<Vec<String>>,
    gateways: Option<Vec<String>>,
    #[serde(default = "Priority::all")]
    priorities: Vec<Priority>,
    rate: Option<f64>,
    webhook: Option<WebhookTable>,
    #[serde(default)]
    callback_urls: Vec<String>,
    daily_parts: Option<u32>,
    monthly_parts: Option<u32>,
}

impl AccountTable {
    /// `settings` has its gateways, and the accounts before this one.
    pub(super) fn resolve(
        self,
        name: &str,
        settings: &Settings,
        secrets: Secrets,
    ) -> Result<Account, BadValue> {
        let name = Name::try_from(name.to_owned()).map_err(|cause| BadValue::new("name", cause))?;
        let has_callbacks = !self.callback_urls.is_empty();
        let webhook = self.webhook.map(|it| it.resolve(has_callbacks, secrets));
        let account = Account {
            name: name.0,
            signature: self.signature,
            extension: self.extension,
            senders: self.senders,
            gateways: self.gateways,
            priorities: self.priorities,
            rate: self.rate,
            webhook: webhook.transpose().map_err(|it| it.within("webhook"))?,
            callback_urls: webhook::callback_urls(&self.callback_urls)?,
            daily_parts: self.daily_parts,
            monthly_parts: self.monthly_parts,
        };
        let at_least_one = |key| Err(BadValue::new(key, "name at least one, or leave it out"));
        if account.priorities.is_empty() {
            return at_least_one("priorities");
        }
        if account.gateways.as_ref().is_some_and(Vec::is_empty) {
            return at_least_one("gateways");
        }
        // A part that has missed its slot waits for the next in its gateway's window, which is shared.
        if account
            .rate
            .is_some_and(|rate| !(1.0..=1e9).contains(&rate))
        {
            let cause = "give parts a second, at least 1. For fewer, use `daily_parts`";
            return Err(BadValue::new("rate", cause));
        }
        let is_unknown = |name: &&String| settings.gateway(name).is_none();
        if let Some(name) = account.gateways.iter().flatten().find(is_unknown) {
            let cause = format!("there is no gateway {name:?}");
            return Err(BadValue::new("gateways", cause));
        }
        if account.senders.iter().flatten().any(String::is_empty) {
            return Err(BadValue::new("senders", "a sender is empty"));
        }
        check_extension(&account, settings).map_err(|cause| BadValue::new("extension", cause))?;
        Ok(account)
    }
}

fn check_extension(account: &Account, settings: &Settings) -> Result<(), String> {
    let Some(extension) = &account.extension else {
        return Ok(());
    };
    if extension.is_empty() || !extension.bytes().all(|byte| byte.is_ascii_digit()) {
        return Err("an extension is digits, such as \"02\"".into());
    }
    for other in settings.accounts.values() {
        if let Some(theirs) = &other.extension
            && (theirs.starts_with(extension) || extension.starts_with(theirs))
        {
            return Err(format!(
                "account {:?} has {theirs:?}. No extension may begin another, or replies to the \
                 two could not be told apart",
                other.name
            ));
        }
    }
    for gateway in settings.gateways.iter().filter(|it| account.may_use(it)) {
        let sender = settings.notation(gateway).sender(None).text + extension;
        let suits = gateway.link.check_sender(&sender);
        suits.map_err(|cause| format!("{sender:?} on gateway {:?}: {cause}", gateway.name))?;
    }
    Ok(())
}
