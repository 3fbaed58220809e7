//! Which gateways may send a message, and which of them does while some are unable. No I/O.
//!
//! A message's *first choices* are the gateways with the longest prefix of its number, which are
//! each other's *equals*. Its *fallbacks* are the gateways that those name, whatever their prefixes.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::settings::{Account, Gateway, Priority, Settings};

/// Which gateways are unable to send. By default none is.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Availability {
    /// By name, with whether its `fallback_after` has passed.
    unable: BTreeMap<String, bool>,
}

impl Availability {
    /// Notes that `gateway` has been unable for `time`, at least.
    pub(crate) fn note_unable(&mut self, gateway: &Gateway, time: Duration) {
        *self.unable.entry(gateway.name.clone()).or_default() |= time >= gateway.fallback_after;
    }

    pub(crate) fn is_able(&self, gateway: &Gateway) -> bool {
        !self.unable.contains_key(&gateway.name)
    }

    fn gives_up(&self, gateway: &Gateway, priority: Priority) -> bool {
        let is_overdue = self.unable.get(&gateway.name);
        is_overdue.is_some_and(|&is_overdue| is_overdue || priority == Priority::Urgent)
    }
}

/// The gateways for messages of one prefix, priority and account.
pub(crate) struct Choices<'a> {
    settings: &'a Settings,
    account: Option<&'a Account>,
    pub(crate) priority: Priority,
    /// In the order of the settings. With none, such messages have no route.
    pub(crate) first: Vec<&'a Gateway>,
}

impl<'a> Choices<'a> {
    pub(crate) fn of(
        settings: &'a Settings,
        to: &str,
        priority: Priority,
        account: Option<&'a Account>,
    ) -> Self {
        let prefix = prefix_for(settings, to, priority, account);
        let offers_it = |gateway: &&Gateway| prefixes(gateway).any(|own| Some(own) == prefix);
        Self {
            settings,
            account,
            priority,
            first: Vec::from_iter(on_duty(settings, priority, account).filter(offers_it)),
        }
    }

    /// Those of each prefix that some gateway offers.
    pub(crate) fn by_prefix(
        settings: &'a Settings,
        priority: Priority,
        account: Option<&'a Account>,
    ) -> impl Iterator<Item = (&'a str, Self)> {
        let mut firsts = BTreeMap::<_, Vec<&Gateway>>::new();
        for gateway in on_duty(settings, priority, account) {
            for prefix in prefixes(gateway) {
                let first = firsts.entry(prefix).or_default();
                let is_repeat = first.last().is_some_and(|it| it.name == gateway.name);
                first.extend((!is_repeat).then_some(gateway));
            }
        }
        firsts.into_iter().map(move |(prefix, first)| {
            let choices = Self {
                settings,
                account,
                priority,
                first,
            };
            (prefix, choices)
        })
    }

    /// The first choices, and then every fallback in order.
    pub(crate) fn all(&self) -> Vec<&'a Gateway> {
        self.with_fallbacks(|_| false)
    }

    /// The gateways that take such messages now: the first choices and, once all of those are
    /// unable, each one's fallbacks as far as the first that is able. The unable ones are among them,
    /// because only a message can show that they are well again.
    pub(crate) fn takers(&self, availability: &Availability) -> Vec<&'a Gateway> {
        let mut first = self.first.iter();
        match first.all(|it| availability.gives_up(it, self.priority)) {
            true => self.with_fallbacks(|it| availability.is_able(it)),
            false => self.first.clone(),
        }
    }

    /// Whether the first choices share by `weight`, and not by their free capacity.
    pub(crate) fn is_weighted(&self) -> bool {
        self.first.len() > 1 && self.first.iter().any(|it| it.weight.is_some())
    }

    fn with_fallbacks(&self, is_last: impl Fn(&Gateway) -> bool) -> Vec<&'a Gateway> {
        let mut gateways = self.first.clone();
        for first in self.first.iter().filter(|it| !it.fallback.is_empty()) {
            let fallbacks = fallbacks(self.settings, first).into_iter();
            for fallback in fallbacks.filter(|it| takes(it, self.priority, self.account)) {
                gateways.extend((!is_among(fallback, &gateways)).then_some(fallback));
                if is_last(fallback) {
                    break;
                }
            }
        }
        gateways
    }
}

/// The longest prefix of `to` that a gateway offers for `priority`. It may be empty.
pub(crate) fn prefix_for<'a>(
    settings: &'a Settings,
    to: &str,
    priority: Priority,
    account: Option<&'a Account>,
) -> Option<&'a str> {
    on_duty(settings, priority, account)
        .flat_map(prefixes)
        .filter(|prefix| to.starts_with(prefix))
        .max_by_key(|prefix| prefix.len())
}

pub(crate) fn is_among(gateway: &Gateway, gateways: &[&Gateway]) -> bool {
    gateways.iter().any(|it| it.name == gateway.name)
}

/// Those that `gateway` names, then those that they name, and so on.
fn fallbacks<'a>(settings: &'a Settings, gateway: &'a Gateway) -> Vec<&'a Gateway> {
    let (mut found, mut next) = (vec![gateway], 0);
    while let Some(&namer) = found.get(next) {
        for named in namer.fallback.iter().filter_map(|it| settings.gateway(it)) {
            found.extend((!is_among(named, &found)).then_some(named));
        }
        next += 1;
    }
    found.split_off(1)
}

/// The gateways that may be first choices.
fn on_duty<'a>(
    settings: &'a Settings,
    priority: Priority,
    account: Option<&'a Account>,
) -> impl Iterator<Item = &'a Gateway> {
    let gateways = settings.gateways.iter();
    gateways.filter(move |gateway| !gateway.standby && takes(gateway, priority, account))
}

fn takes(gateway: &Gateway, priority: Priority, account: Option<&Account>) -> bool {
    gateway.priorities.contains(&priority) && account.is_none_or(|it| it.may_use(gateway))
}

fn prefixes(gateway: &Gateway) -> impl Iterator<Item = &str> {
    let every_number = gateway.prefixes.is_empty().then_some("");
    let listed = gateway.prefixes.iter().map(String::as_str);
    listed.chain(every_number)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::routing::test_settings;
    use Priority::{Bulk, Normal, Urgent};

    /// The takers' names, given the gateways that are unable and for how many seconds.
    fn takers(
        settings: &Settings,
        (priority, account): (Priority, Option<&str>),
        unable: &[(&str, u64)],
    ) -> String {
        let mut availability = Availability::default();
        for &(name, time) in unable {
            availability.note_unable(settings.gateway(name).unwrap(), Duration::from_secs(time));
        }
        let choices = Choices::of(settings, "139", priority, settings.account(account));
        let takers = choices.takers(&availability);
        takers.iter().map(|it| &*it.name).collect()
    }

    #[test]
    fn a_fallback_waits_for_every_equal_and_for_its_time_unless_the_message_is_urgent() {
        let settings = test_settings(&[
            ("a", "fallback = [\"s\"]\nfallback_after = \"30s\""),
            ("b", ""),
            ("s", "standby = true"),
        ]);
        for (priority, unable, expected) in [
            (Urgent, &[][..], "ab"),
            (Urgent, &[("a", 99)], "ab"),
            (Urgent, &[("a", 0), ("b", 0)], "abs"),
            (Normal, &[("a", 29), ("b", 99)], "ab"),
            (Normal, &[("a", 30), ("b", 10)], "abs"),
        ] {
            assert_eq!(takers(&settings, (priority, None), unable), expected);
        }
    }

    #[test]
    fn fallbacks_go_in_order_and_take_only_what_they_may() {
        let settings = test_settings(&[
            ("a", "fallback = [\"c\", \"b\"]"),
            ("b", "prefixes = [\"44\"]\nfallback = [\"a\", \"d\"]"),
            ("c", "standby = true\npriorities = [\"urgent\"]"),
            (
                "d",
                "standby = true\n[account.shop]\ngateways = [\"a\", \"d\"]",
            ),
        ]);
        for (message, unable, expected) in [
            ((Urgent, None), &[("a", 99)][..], "ac"),
            ((Urgent, None), &[("a", 99), ("c", 0)], "acb"),
            ((Bulk, None), &[("a", 99)], "ab"),
            ((Bulk, None), &[("a", 99), ("b", 0)], "abd"),
            ((Urgent, Some("shop")), &[("a", 99)], "ad"),
        ] {
            assert_eq!(takers(&settings, message, unable), expected);
        }
    }
}
