//! Which gateways may send a message, and the queue in which it waits for them.
//!
//! A message waits in the outbox, in a queue named after its route and its campaign. Gateways pull
//! from the queues that they serve, so equals share the load and cover for each other without any
//! arrangement, and a campaign is paused by leaving its queues alone.

use std::fmt;

use crate::settings::{Gateway, Priority, Settings};

/// The gateways that may send to `to`: of those that take `priority`, all with the longest prefix.
pub(crate) fn gateways_for<'a>(
    settings: &'a Settings,
    to: &str,
    priority: Priority,
) -> impl Iterator<Item = &'a Gateway> + use<'a> {
    let prefix = prefix_for(settings, to, priority);
    let gateways = settings.gateways.iter();
    gateways.filter(move |gateway| prefix.is_some_and(|prefix| offers(gateway, prefix, priority)))
}

/// The longest prefix of `to` that a gateway offers for `priority`. It may be empty.
pub(crate) fn prefix_for<'a>(
    settings: &'a Settings,
    to: &str,
    priority: Priority,
) -> Option<&'a str> {
    let gateways = settings.gateways.iter();
    gateways
        .filter(|gateway| gateway.priorities.contains(&priority))
        .flat_map(prefixes)
        .filter(|prefix| to.starts_with(prefix))
        .max_by_key(|prefix| prefix.len())
}

fn offers(gateway: &Gateway, prefix: &str, priority: Priority) -> bool {
    gateway.priorities.contains(&priority) && prefixes(gateway).any(|own| own == prefix)
}

fn prefixes(gateway: &Gateway) -> impl Iterator<Item = &str> {
    let every_number = gateway.prefixes.is_empty().then_some("");
    let listed = gateway.prefixes.iter().map(String::as_str);
    listed.chain(every_number)
}

/// How far the messages of a queue have come. A gateway serves the stages in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Stage {
    /// Long messages between one part and the next.
    Midway,
    /// Messages that wait for another attempt on their gateway.
    Bound,
    /// Messages that any gateway with the prefix may take.
    Fresh,
}

/// The name of a queue. Its `Display` form is stored in the outbox.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct QueueName<'a> {
    pub(crate) stage: Stage,
    /// A prefix for [`Stage::Fresh`], and otherwise a gateway's name.
    pub(crate) route: &'a str,
    /// The import that stored these messages, which may still be open.
    pub(crate) import: Option<i64>,
    pub(crate) campaign: Option<&'a str>,
}

impl<'a> QueueName<'a> {
    /// The queue of messages that no gateway is to take for now.
    pub(crate) const PARKED: &'static str = "parked";

    /// Reads a stored name. `None` for [`Self::PARKED`].
    pub(crate) fn parse(name: &'a str) -> Option<Self> {
        let mut fields = name.splitn(4, '\t');
        let stage = match fields.next()? {
            "m" => Stage::Midway,
            "b" => Stage::Bound,
            "f" => Stage::Fresh,
            _ => return None,
        };
        Some(Self {
            stage,
            import: fields.next()?.parse().ok(),
            campaign: Some(fields.next()?).filter(|name| !name.is_empty()),
            route: fields.next()?,
        })
    }

    pub(crate) fn is_served_by(&self, gateway: &Gateway, priority: Priority) -> bool {
        match self.stage {
            Stage::Midway | Stage::Bound => self.route == gateway.name,
            Stage::Fresh => offers(gateway, self.route, priority),
        }
    }
}

/// Tabs part the fields, since a campaign's name cannot hold one.
impl fmt::Display for QueueName<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.stage {
            Stage::Midway => "m\t",
            Stage::Bound => "b\t",
            Stage::Fresh => "f\t",
        })?;
        if let Some(import) = self.import {
            write!(f, "{import}")?;
        }
        write!(f, "\t{}\t{}", self.campaign.unwrap_or(""), self.route)
    }
}
