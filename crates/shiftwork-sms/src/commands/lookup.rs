//! Finds the message, campaign or account that a command names, or says that there is none.

use anyhow::{Context, Result, bail, ensure};

use crate::message::{CampaignId, MessageId};
use crate::service::Service;
use crate::settings::{Account, Settings};
use crate::storage::read::{AccountFilter, Filter, Message};

pub(super) fn find_message(service: &Service, id: MessageId) -> Result<Message> {
    let message = service.records().message(id)?;
    message.with_context(|| format!("there is no message {id}"))
}

/// The account of the settings that `--account` names, if the flag is given.
pub(super) fn find_account<'a>(
    settings: &'a Settings,
    name: Option<&str>,
) -> Result<Option<&'a Account>> {
    let find = |name| {
        let account = settings.account(Some(name));
        account.with_context(|| format!("--account: the settings have no account {name:?}"))
    };
    name.map(find).transpose()
}

/// A mistyped name must not look like a campaign with nothing in it.
pub(super) fn find_campaign(
    service: &Service,
    name: &str,
    account: Option<&str>,
) -> Result<CampaignId> {
    let found = campaign_if_any(service, name, account)?;
    found.with_context(|| format!("there is no campaign {}", CampaignId::new(account, name)))
}

pub(super) fn campaign_if_any(
    service: &Service,
    name: &str,
    account: Option<&str>,
) -> Result<Option<CampaignId>> {
    let mut all = service.records().campaigns_named(name, account)?;
    if all.len() > 1 {
        let accounts = Vec::from_iter(all.into_iter().filter_map(|it| it.account)).join(", ");
        bail!("several accounts have a campaign {name:?}. Name one with --account: {accounts}");
    }
    Ok(all.pop())
}

/// Whose messages `--campaign` and `--account` mean.
pub(super) fn whose(
    service: &Service,
    campaign: Option<&str>,
    account: Option<&str>,
) -> Result<AccountFilter> {
    if let Some(name) = campaign {
        return Ok(AccountFilter::Only(
            find_campaign(service, name, account)?.account,
        ));
    }
    let filter = Filter {
        account: AccountFilter::asked(account.map(Into::into)),
        ..Filter::default()
    };
    // One that has left the settings still has its history.
    if let Some(name) = account.filter(|_| service.settings().account(account).is_none()) {
        let has_messages = service.records().counts(&filter)?.total() > 0;
        ensure!(has_messages, "there is no account {name:?}");
    }
    Ok(filter.account)
}

/// `command` with the flags that name a campaign.
pub(super) fn with_campaign<'a>(command: &[&'a str], campaign: &'a CampaignId) -> Vec<&'a str> {
    let mut words = [command, &["--campaign", &campaign.name]].concat();
    words.extend(campaign.account.iter().flat_map(|it| ["--account", it]));
    words
}
