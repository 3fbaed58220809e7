//! A message as it is asked for, and the checks that every way in shares.

use jiff::Timestamp;
use shiftwork_carrier::NumberType;

use super::{CampaignId, Fingerprint};
use crate::callback::{MAX_URL, dlr_url};
use crate::recipient::{Recipient, Style};
use crate::routing::Choices;
use crate::settings::{Account, Priority, Settings};

/// The most characters in a key, a reference or a campaign's name.
const MAX_LABEL: usize = 200;

/// A message as its sender gave it.
#[derive(Clone, Default)]
pub(crate) struct Draft {
    pub(crate) to: String,
    pub(crate) text: String,
    pub(crate) flash: bool,
    pub(crate) from: Option<String>,
    pub(crate) priority: Priority,
    pub(crate) send_at: Option<Timestamp>,
    pub(crate) expires_at: Option<Timestamp>,
    pub(crate) campaign: Option<String>,
    pub(crate) reference: Option<String>,
    pub(crate) key: Option<String>,
    /// Ways to write `key` under which an earlier copy may be stored. They are tried before it.
    pub(crate) key_spellings: Vec<String>,
    pub(crate) callback_url: Option<String>,
    /// With this, `callback_url` is Kannel's `dlr-url`.
    pub(crate) dlr_mask: Option<u8>,
    /// The name of the API key that sent it, or of the account for which it is sent.
    pub(crate) owner: Option<String>,
}

/// A message that some gateway can send.
#[derive(Clone)]
pub(crate) struct Checked {
    pub(crate) to: Recipient,
    /// As it goes out, signature and footer included.
    pub(crate) text: String,
    /// On the first of the gateways that may send it.
    pub(crate) parts: u32,
    pub(crate) flash: bool,
    pub(crate) from: Option<String>,
    pub(crate) priority: Priority,
    pub(crate) send_at: Option<Timestamp>,
    pub(crate) expires_at: Timestamp,
    pub(crate) campaign: Option<String>,
    pub(crate) reference: Option<String>,
    pub(crate) key: Option<String>,
    pub(crate) key_spellings: Vec<String>,
    pub(crate) callback_url: Option<String>,
    pub(crate) dlr_mask: Option<u8>,
    /// With `strict_keys`, for a message that has a key.
    pub(crate) fingerprint: Option<Fingerprint>,
    pub(crate) owner: Option<String>,
    /// The owner, if that is an account.
    pub(crate) account: Option<String>,
    pub(crate) file_row: Option<FileRow>,
}

/// The row that a message was made from.
#[derive(Clone)]
pub(crate) struct FileRow {
    pub(crate) line: u32,
    /// A JSON array of texts.
    pub(crate) cells: String,
}

/// Why a draft cannot be sent.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{field}: {cause}")]
pub(crate) struct Invalid {
    /// The field at fault, by its name in the HTTP API.
    pub(crate) field: &'static str,
    pub(crate) cause: String,
}

impl Invalid {
    pub(crate) fn new(field: &'static str, cause: impl ToString) -> Self {
        let cause = cause.to_string();
        Self { field, cause }
    }
}

impl Draft {
    /// Checks every field, and adds the signature, the footer and the default expiry.
    pub(crate) fn check(self, settings: &Settings, now: Timestamp) -> Result<Checked, Invalid> {
        let to = (settings.numbering.parse(&self.to)).map_err(|error| Invalid::new("to", error))?;
        check_text(&self.text)?;
        check_label("campaign", self.campaign.as_deref())?;
        check_label("reference", self.reference.as_deref())?;
        check_label("key", self.key.as_deref())?;
        let expires_at = self.expiry(settings, now)?;
        let account = settings.account(self.owner.as_deref());
        self.check_rights(settings, account)?;
        (self.check_callback(settings)).map_err(|cause| Invalid::new("callback_url", cause))?;

        let text = settings.compose(&self.text, self.priority, account);
        let mut parts = None;
        // Any of them may come to send it, so it must suit them all.
        for gateway in Choices::of(settings, to.as_str(), self.priority, account).all() {
            if let Some(from) = &self.from {
                let suits = gateway.link.check_sender(from);
                suits.map_err(|cause| Invalid::new("from", cause))?;
            }
            let split = gateway.link.split_as(&text, self.flash);
            let split = split.map_err(|error| Invalid::new("text", error))?;
            parts.get_or_insert(u32::from(split.count()));
        }
        let parts = parts.ok_or_else(|| no_route(settings, &to, self.priority, account))?;

        let fingerprint = Fingerprint::of(&self, settings);
        let from =
            (self.from).map(|from| shown_sender(from, settings, &to, self.priority, account));

        Ok(Checked {
            fingerprint,
            to,
            text,
            parts,
            flash: self.flash,
            from,
            priority: self.priority,
            send_at: self.send_at,
            expires_at,
            campaign: self.campaign,
            reference: self.reference,
            key: self.key,
            key_spellings: self.key_spellings,
            callback_url: self.callback_url,
            dlr_mask: self.dlr_mask,
            owner: self.owner,
            account: account.map(|it| it.name.clone()),
            file_row: None,
        })
    }

    /// The campaign that it would join.
    pub(crate) fn campaign_id(&self, settings: &Settings) -> Option<CampaignId> {
        let account = settings.account(self.owner.as_deref()).map(|it| &*it.name);
        Some(CampaignId::new(account, self.campaign.as_ref()?))
    }

    /// Holds the priority and the sender against what the message's account, or lack of one, allows.
    fn check_rights(&self, settings: &Settings, account: Option<&Account>) -> Result<(), Invalid> {
        if let Some(account) = account.filter(|it| !it.priorities.contains(&self.priority)) {
            let (name, priority) = (&account.name, self.priority);
            let cause = format!("the account {name:?} may not send {priority} messages");
            return Err(Invalid::new("priority", cause));
        }
        let Some(from) = &self.from else {
            return Ok(());
        };
        let holders = settings.accounts_with_sender(from, &settings.gateways);
        let cause = match account {
            Some(own) if holders.iter().any(|it| it.name == own.name) => return Ok(()),
            Some(Account {
                name,
                senders: Some(_),
                ..
            }) => {
                format!("{from:?} is not among the `senders` of the account {name:?}")
            }
            _ if holders.is_empty() => return Ok(()),
            _ => format!("{from:?} belongs to another account"),
        };
        Err(Invalid::new("from", cause))
    }

    fn check_callback(&self, settings: &Settings) -> Result<(), String> {
        let check = |url: &str| settings.check_callback(self.owner.as_deref(), url);
        match &self.callback_url {
            None => Ok(()),
            Some(url) if url.len() > MAX_URL => Err(format!("it is longer than {MAX_URL} bytes")),
            Some(url) if url.contains(char::is_control) => {
                Err("it holds a control character".into())
            }
            Some(url) if self.dlr_mask.is_some() => check(&dlr_url::example(url)),
            Some(url) => check(url),
        }
    }

    fn expiry(&self, settings: &Settings, now: Timestamp) -> Result<Timestamp, Invalid> {
        let start = self.send_at.map_or(now, |send_at| send_at.max(now));
        match self.expires_at {
            Some(at) if at <= now => Err(Invalid::new("expires_at", format!("{at} has passed"))),
            Some(at) if at <= start => Err(Invalid::new(
                "expires_at",
                format!("{at} is not after the time to send, {start}"),
            )),
            Some(at) => Ok(at),
            None => start
                .checked_add(settings.priority(self.priority).expiry)
                .map_err(|_| Invalid::new("send_at", "it is too far in the future")),
        }
    }
}

impl Checked {
    /// The keys under which an earlier copy may be stored, the likeliest first.
    pub(crate) fn known_as(&self) -> impl Iterator<Item = &String> {
        self.key_spellings.iter().chain(&self.key)
    }
}

/// With `numbers = "e164"` a sender gets its `+`, if that changes nothing on any gateway's wire.
fn shown_sender(
    typed: String,
    settings: &Settings,
    to: &Recipient,
    priority: Priority,
    account: Option<&Account>,
) -> String {
    if settings.numbering.style != Style::E164 {
        return typed;
    }
    let gateways = Choices::of(settings, to.as_str(), priority, account)
        .all()
        .into_iter();
    let mut written = gateways.map(|gateway| settings.notation(gateway).sender(Some(&typed)));
    match written.next() {
        Some(first) if first.kind == NumberType::International && written.all(|it| it == first) => {
            format!("+{}", first.text)
        }
        _ => typed.clone(),
    }
}

fn check_text(text: &str) -> Result<(), Invalid> {
    if text.trim().is_empty() {
        return Err(Invalid::new("text", "the text is empty"));
    }
    if text.contains('\0') {
        return Err(Invalid::new("text", "the text holds a NUL character"));
    }
    Ok(())
}

fn check_label(field: &'static str, label: Option<&str>) -> Result<(), Invalid> {
    let cause = match label {
        Some(label) if label.trim().is_empty() => "it is empty; leave it out instead".into(),
        Some(label) if label.chars().count() > MAX_LABEL => {
            format!("it is longer than {MAX_LABEL} characters")
        }
        Some(label) if label.contains(char::is_control) => {
            "it holds a line break or another control character".into()
        }
        _ => return Ok(()),
    };
    Err(Invalid { field, cause })
}

fn no_route(
    settings: &Settings,
    to: &Recipient,
    priority: Priority,
    account: Option<&Account>,
) -> Invalid {
    if let Err(no_gateway) = settings.require_gateway() {
        return Invalid::new("to", no_gateway);
    }
    let hint = match account.and_then(|it| it.gateways.as_ref()) {
        Some(_) => "see `prefixes`, `priorities` and the account's `gateways` in the settings",
        None => "see `prefixes` and `priorities` in the settings",
    };
    Invalid::new(
        "to",
        format!("no gateway takes {priority} messages for {to}; {hint}"),
    )
}
