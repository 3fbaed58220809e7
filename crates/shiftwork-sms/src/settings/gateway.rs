//! One account at a carrier: which messages it takes, and how to reach it.

use std::path::Path;
use std::time::Duration;

use serde::Deserialize;
use shiftwork_carrier::trace::Reveal;
use shiftwork_carrier::{Alphabet, CmppSettings, LinkSettings, Protocol, SmppSettings};

use super::error::BadValue;
use super::value::{Address, Count, Delay, Name, Period, Secrets};
use super::{Priority, Trace};

#[derive(Clone, Debug)]
pub(crate) struct Gateway {
    pub(crate) name: String,
    /// The settings of each connection, its window and sender among them.
    pub(crate) link: LinkSettings,
    pub(crate) connections: usize,
    pub(crate) trace: Option<Trace>,
    /// Parts a second, for the account as a whole.
    pub(crate) rate: Option<f64>,
    /// Digits. With none, the gateway takes every number.
    pub(crate) prefixes: Vec<String>,
    /// Those that were typed without a `+`, and so may lack their country code.
    pub(crate) bare_prefixes: Vec<String>,
    pub(crate) priorities: Vec<Priority>,
    /// Its share among equals. If none of them has one, they share by their free capacity.
    pub(crate) weight: Option<u32>,
    /// The names of those that take its messages while it is unable, in order.
    pub(crate) fallback: Vec<String>,
    /// How long it must have been unable before they take those that are not urgent.
    pub(crate) fallback_after: Duration,
    /// Whether it takes nothing but as a fallback.
    pub(crate) standby: bool,
    /// Whether the region's own numbers are written without their country code.
    pub(crate) national_numbers: bool,
    /// Whether a report that matches no id may settle its recipient's unanswered parts.
    pub(crate) settle_by_recipient: bool,
    /// The run of identical refusals that pauses the gateway, or 0 for never.
    pub(crate) pause_after_refusals: u32,
}

/// A `[[gateway]]` table.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct GatewayTable {
    name: Name,
    protocol: Protocol,
    address: Address,
    account: String,
    password: Option<String>,
    password_env: Option<String>,
    #[serde(default)]
    sender: String,
    window: Option<Count<4096>>,
    connections: Option<Count<64>>,
    rate: Option<f64>,
    #[serde(default)]
    prefixes: Vec<String>,
    #[serde(default = "Priority::all")]
    priorities: Vec<Priority>,
    weight: Option<Count<1_000_000>>,
    #[serde(default)]
    fallback: Vec<String>,
    fallback_after: Option<Delay>,
    #[serde(default)]
    standby: bool,
    national_numbers: Option<bool>,
    settle_by_recipient: Option<bool>,
    pause_after_refusals: Option<u32>,
    response_timeout: Option<Period>,
    heartbeat: Option<Period>,
    reconnect: Option<Period>,
    trace: Option<String>,
    trace_megabytes: Option<Count<100_000>>,
    #[serde(default)]
    trace_texts: bool,
    #[serde(default)]
    trace_numbers: bool,
    reports: Option<bool>,
    send_expiry: Option<bool>,
    alphabet: Option<Alphabet>,
    #[serde(default)]
    reserved_first: usize,
    #[serde(default)]
    reserved_last: usize,
    #[serde(default)]
    retry_codes: Vec<u32>,
    #[serde(default)]
    throttle_codes: Vec<u32>,
    #[serde(default)]
    delivered_states: Vec<String>,
    #[serde(default)]
    pending_states: Vec<String>,
    #[serde(default)]
    cmpp: CmppSettings,
    #[serde(default)]
    smpp: SmppSettings,
}

impl GatewayTable {
    pub(super) fn resolve(
        self,
        earlier: &[Gateway],
        folder: &Path,
        secrets: Secrets,
    ) -> Result<Gateway, BadValue> {
        if earlier.iter().any(|other| other.name == self.name.0) {
            return Err(BadValue::new("name", "another gateway has this name"));
        }
        if self.rate.is_some_and(|rate| !(0.001..=1e9).contains(&rate)) {
            return Err(BadValue::new(
                "rate",
                "give parts a second, above zero, or leave it out",
            ));
        }
        if self.priorities.is_empty() {
            return Err(BadValue::new(
                "priorities",
                "name at least one, or leave it out",
            ));
        }
        Ok(Gateway {
            link: self.link(folder, secrets)?,
            trace: self.trace.map(|file| Trace {
                path: folder.join(file),
                max_bytes: self.trace_megabytes.map_or(100, |it| u64::from(it.0)) * 1_000_000,
                reveal: Reveal {
                    texts: self.trace_texts,
                    numbers: self.trace_numbers,
                },
            }),
            name: self.name.0,
            connections: self.connections.map_or(1, |count| count.0 as usize),
            rate: self.rate,
            prefixes: self
                .prefixes
                .iter()
                .map(|typed| prefix(typed))
                .collect::<Result<_, _>>()?,
            bare_prefixes: (self.prefixes.into_iter())
                .filter(|typed| !typed.starts_with('+'))
                .collect(),
            priorities: self.priorities,
            weight: self.weight.map(|count| count.0),
            fallback: self.fallback,
            fallback_after: (self.fallback_after).map_or(Duration::from_secs(10), |delay| delay.0),
            standby: self.standby,
            national_numbers: self
                .national_numbers
                .unwrap_or(self.protocol != Protocol::Smpp),
            settle_by_recipient: self.settle_by_recipient.unwrap_or(true),
            pause_after_refusals: self.pause_after_refusals.unwrap_or(20),
        })
    }

    fn link(&self, folder: &Path, secrets: Secrets) -> Result<LinkSettings, BadValue> {
        let password =
            secrets.resolve("password", self.password.clone(), self.password_env.clone())?;
        let usual = LinkSettings::new(
            self.protocol,
            &self.address.0,
            &self.account,
            password.unwrap_or_default().expose(),
        );
        let or_usual = |period: Option<Period>, usual| period.map_or(usual, |period| period.0);
        let mut link = LinkSettings {
            sender: self.sender.clone(),
            window: self.window.map_or(usual.window, |count| count.0 as usize),
            response_timeout: or_usual(self.response_timeout, usual.response_timeout),
            heartbeat: or_usual(self.heartbeat, usual.heartbeat),
            reconnect: or_usual(self.reconnect, usual.reconnect),
            reports: self.reports.unwrap_or(usual.reports),
            send_expiry: self.send_expiry.unwrap_or(usual.send_expiry),
            alphabet: self.alphabet,
            reserved_first: self.reserved_first,
            reserved_last: self.reserved_last,
            retry_codes: self.retry_codes.clone(),
            throttle_codes: self.throttle_codes.clone(),
            delivered_states: self.delivered_states.clone(),
            pending_states: self.pending_states.clone(),
            cmpp: self.cmpp.clone(),
            smpp: self.smpp.clone(),
            ..usual
        };
        link.smpp.ca_file = link.smpp.ca_file.map(|file| folder.join(file));
        link.check()
            .map_err(|error| BadValue::new(error.key, error.problem))?;
        Ok(link)
    }
}

impl Gateway {
    /// Whether it is `other` in later settings, with nothing changed that concerns its connections.
    pub(crate) fn can_use_links_of(&self, other: &Self) -> bool {
        (&self.name, &self.link, self.connections) == (&other.name, &other.link, other.connections)
    }
}

/// Refuses a `fallback` that names no other gateway.
pub(super) fn check_fallbacks(gateways: &[Gateway]) -> Result<(), BadValue> {
    for (index, gateway) in gateways.iter().enumerate() {
        for name in &gateway.fallback {
            let cause = if *name == gateway.name {
                "a gateway cannot be its own fallback".into()
            } else if gateways.iter().all(|it| it.name != *name) {
                format!("there is no gateway {name:?}")
            } else {
                continue;
            };
            return Err(BadValue::new("fallback", cause)
                .within(index)
                .within("gateway"));
        }
    }
    Ok(())
}

fn prefix(typed: &str) -> Result<String, BadValue> {
    let digits = typed.strip_prefix('+').unwrap_or(typed);
    if digits.bytes().all(|byte| byte.is_ascii_digit()) {
        Ok(digits.into())
    } else {
        Err(BadValue::new(
            "prefixes",
            format!("{typed:?} is not digits"),
        ))
    }
}
