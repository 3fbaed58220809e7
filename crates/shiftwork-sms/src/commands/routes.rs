//! The routes, as `check` shows them.

use std::collections::BTreeMap;

use anyhow::{Result, anyhow};
use clap::Args;

use super::lookup::find_account;
use crate::routing::{self, Choices};
use crate::settings::{Account, Gateway, Priority, Settings};

#[derive(Args)]
pub(super) struct RouteFlags {
    /// Show which gateways this number would take, in place of every route. May be repeated
    #[arg(long, value_name = "NUMBER")]
    to: Vec<String>,
    /// Show the routes of this account of the settings
    #[arg(long, value_name = "NAME")]
    account: Option<String>,
}

impl RouteFlags {
    /// A subject for each number or prefix, with its gateways in words.
    pub(super) fn describe(&self, settings: &Settings) -> Result<Vec<(String, Result<String>)>> {
        let account = find_account(settings, self.account.as_deref())?;
        if !self.to.is_empty() {
            let of_number = |typed: &String| {
                let to = settings
                    .numbering
                    .parse(typed)
                    .map_err(|it| anyhow!("{it}"));
                let gateways = to.and_then(|to| in_words(settings, to.as_str(), account));
                (format!("route of {typed}"), gateways)
            };
            return Ok(self.to.iter().map(of_number).collect());
        }
        // Prefixes that go alike share a line.
        let mut alike = BTreeMap::<String, Vec<_>>::new();
        let routes = Priority::ALL.map(|it| Choices::by_prefix(settings, it, account));
        let routes = BTreeMap::from_iter(routes.into_iter().flatten());
        for &prefix in routes.keys() {
            let shown = match prefix {
                "" if routes.len() == 1 => "any number",
                "" => "any other number",
                _ => prefix,
            };
            (alike
                .entry(in_words(settings, prefix, account)?)
                .or_default())
            .push(shown);
        }
        let line = |(words, prefixes): (_, Vec<_>)| {
            (format!("route of {}", prefixes.join(", ")), Ok(words))
        };
        let has_a_choice = settings.gateways.len() > 1;
        Ok(alike
            .into_iter()
            .filter(|_| has_a_choice)
            .map(line)
            .collect())
    }
}

/// The standbys that are no gateway's fallback.
pub(super) fn unused_standbys(settings: &Settings) -> impl Iterator<Item = &Gateway> {
    let routes = Priority::ALL.map(|it| Choices::by_prefix(settings, it, None));
    let used = Vec::from_iter(routes.into_iter().flatten().flat_map(|it| it.1.all()));
    (settings.gateways.iter()).filter(move |it| it.standby && !routing::is_among(it, &used))
}

fn in_words(settings: &Settings, to: &str, account: Option<&Account>) -> Result<String> {
    let each = Priority::ALL.map(|it| (it, names(&Choices::of(settings, to, it, account))));
    let alike = Vec::from_iter(each.chunk_by(|one, next| one.1 == next.1));
    if let [[(_, names), ..]] = alike[..] {
        let hint = "no gateway takes it; see `prefixes` and `standby` in the settings";
        return names.clone().ok_or_else(|| anyhow!(hint));
    }
    let clause = |alike: &[(Priority, Option<String>)]| {
        let priorities = Vec::from_iter(alike.iter().map(|it| it.0.as_str())).join(" and ");
        format!("{priorities}: {}", alike[0].1.as_deref().unwrap_or("none"))
    };
    Ok(Vec::from_iter(alike.into_iter().map(clause)).join("; "))
}

/// Such as "left (75%) or right (25%), then spare".
fn names(choices: &Choices) -> Option<String> {
    let weight = |gateway: &Gateway| f64::from(gateway.weight.unwrap_or(1));
    let total: f64 = choices.first.iter().map(|it| weight(it)).sum();
    let first = choices.first.iter().map(|it| match choices.is_weighted() {
        true => format!("{} ({:.0}%)", it.name, 100.0 * weight(it) / total),
        false => it.name.clone(),
    });
    let mut words = Vec::from_iter(first).join(" or ");
    for fallback in &choices.all()[choices.first.len()..] {
        words += &format!(", then {}", fallback.name);
    }
    (!words.is_empty()).then_some(words)
}
