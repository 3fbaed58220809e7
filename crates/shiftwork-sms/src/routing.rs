//! Which gateways may send a message, and the queue in which it waits for them.
//!
//! A message waits in the outbox, in a queue named after its route and its campaign. Gateways pull
//! from the queues that they serve, so equals share the load and cover for each other without any
//! arrangement, a fallback serves a queue only while its first choices are unable, and a campaign is
//! paused by leaving its queues alone.
//!
//! An account has a twin of each route to itself, whose name ends with a tab and the account's.

mod choices;

use std::collections::BTreeMap;

use jiff::Timestamp;
use shiftwork_outbox::seam::{NEVER, Place, QueueKey, Route};

pub(crate) use self::choices::{Availability, Choices, is_among, prefix_for};
use crate::message::CampaignId;
use crate::settings::{Account, Gateway, Priority, Settings};

/// For how many milliseconds after sending hours a long message may still be completed.
const FINISH_WITHIN: i64 = 60_000;

/// The routes of the queues from which a gateway takes. That of a prefix comes with its choices.
pub(crate) fn routes<'a>(
    settings: &'a Settings,
    gateway: &Gateway,
    availability: &Availability,
) -> BTreeMap<Route, Option<Choices<'a>>> {
    let own = [Stage::Midway, Stage::Bound].map(|stage| own_routes(settings, gateway, stage));
    let mut routes = BTreeMap::from_iter(own.into_iter().flatten().map(|route| (route, None)));
    // The settings may have left one that is unable with retries that no route leads to it any more.
    // The first able gateway takes those, if only to queue them anew.
    let (able, unable): (Vec<_>, Vec<_>) =
        (settings.gateways.iter()).partition(|it| availability.is_able(it));
    if able.first().is_some_and(|it| it.name == gateway.name) {
        let bound = (unable.iter()).flat_map(|it| own_routes(settings, it, Stage::Bound));
        routes.extend(bound.map(|route| (route, None)));
    }
    for (account, priority) in accounts_and_priorities(settings) {
        for (prefix, choices) in Choices::by_prefix(settings, priority, account) {
            if !is_among(gateway, &choices.takers(availability)) {
                continue;
            }
            // It relieves those of their retries that could have had them from this route.
            let relieves =
                |it: &&Gateway| availability.is_able(gateway) && !availability.is_able(it);
            for unable in choices.all().into_iter().filter(relieves) {
                routes.insert(Stage::Bound.route(&unable.name, priority, account), None);
            }
            routes.insert(Stage::Fresh.route(prefix, priority, account), Some(choices));
        }
    }
    routes
}

/// The routes of a stage that are named after `gateway`. What an account has begun on a gateway is
/// finished there, even if the account may no longer use it.
pub(crate) fn own_routes(settings: &Settings, gateway: &Gateway, stage: Stage) -> Vec<Route> {
    let all = accounts_and_priorities(settings);
    Vec::from_iter(all.map(|(account, priority)| stage.route(&gateway.name, priority, account)))
}

/// The name of the route that this one is a twin of, and its account, if it has one.
pub(crate) fn split_account(route: &str) -> (&str, Option<&str>) {
    // The first tab follows the stage.
    match route.rsplit_once('\t') {
        Some((original, account)) if original.contains('\t') => (original, Some(account)),
        _ => (route, None),
    }
}

fn accounts_and_priorities(
    settings: &Settings,
) -> impl Iterator<Item = (Option<&Account>, Priority)> {
    let accounts = settings.accounts.values().map(Some).chain([None]);
    accounts.flat_map(|account| Priority::ALL.map(|priority| (account, priority)))
}

/// Where a route's queues come among those of their priority, or `None` outside its sending hours.
pub(crate) fn rank(settings: &Settings, (name, priority): &Route, now: i64) -> Option<u8> {
    let stage = Stage::ALL
        .into_iter()
        .find(|it| name.starts_with(it.tag()))?;
    let is_open = |millis| is_in_hours(settings, from_outbox(*priority), millis);
    (is_open(now) || (stage == Stage::Midway && is_open(now - FINISH_WITHIN)))
        .then_some(stage as u8)
}

pub(crate) fn is_in_hours(settings: &Settings, priority: Priority, millis: i64) -> bool {
    let hours = settings.priority(priority).hours.as_ref();
    let time = hours.zip(Timestamp::from_millisecond(millis).ok());
    time.is_none_or(|(hours, at)| hours.next_open(at, &settings.timezone) == at)
}

/// The place of a message that no gateway is to take for now.
pub(crate) fn no_queue(priority: Priority) -> Place {
    let queue = QueueKey {
        priority: to_outbox(priority),
        name: "parked".into(),
        ..QueueKey::default()
    };
    (queue, NEVER)
}

/// The outbox has a type of its own for the same three priorities, in the same order.
fn to_outbox(priority: Priority) -> shiftwork_outbox::Priority {
    shiftwork_outbox::Priority::ALL[priority as usize]
}

fn from_outbox(priority: shiftwork_outbox::Priority) -> Priority {
    Priority::ALL[priority.index()]
}

/// How far the messages of a queue have come. A gateway serves the stages in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Stage {
    /// Long messages of which a gateway has accepted a part, and must send the rest.
    Midway,
    /// Messages whose next attempt is given to one gateway. Others take them while it is unable.
    Bound,
    /// Messages that any gateway with the prefix may take.
    Fresh,
}

impl Stage {
    const ALL: [Self; 3] = [Self::Midway, Self::Bound, Self::Fresh];

    /// The route of this stage for a prefix or a gateway.
    fn route(self, name: &str, priority: Priority, account: Option<&Account>) -> Route {
        let (tab, account) = account.map_or(("", ""), |it| ("\t", &it.name));
        (
            [self.tag(), name, tab, account].concat(),
            to_outbox(priority),
        )
    }

    fn tag(self) -> &'static str {
        match self {
            Self::Midway => "m\t",
            Self::Bound => "b\t",
            Self::Fresh => "f\t",
        }
    }
}

/// What a queue is named after.
#[derive(Clone, Debug)]
pub(crate) struct QueueName<'a> {
    pub(crate) stage: Stage,
    /// A prefix for [`Stage::Fresh`], and otherwise a gateway's name.
    pub(crate) route: &'a str,
    /// The import that stored these messages, which may still be open.
    pub(crate) import: Option<i64>,
    pub(crate) campaign: Option<CampaignId>,
    pub(crate) account: Option<&'a Account>,
}

impl QueueName<'_> {
    /// The queue as the outbox stores it. Tabs part the fields, since a campaign's name cannot hold
    /// one.
    pub(crate) fn key(self, priority: Priority) -> QueueKey {
        let campaign = self.campaign.map(|it| it.key()).unwrap_or_default();
        let stage = self.stage.tag();
        let import = self.import.map(|id| id.to_string()).unwrap_or_default();
        let (route, priority) = self.stage.route(self.route, priority, self.account);
        QueueKey {
            priority,
            name: [stage, &import, "\t", &campaign, "\t", &route[stage.len()..]].concat(),
            route,
            group: campaign,
        }
    }
}

/// Settings with these gateways, each given by its name and further keys.
#[cfg(test)]
pub(crate) fn test_settings(gateways: &[(&str, &str)]) -> Settings {
    let table = |(name, more): &(&str, &str)| {
        format!(
            "[[gateway]]\nname = {name:?}\nprotocol = \"smpp\"\naddress = \"127.0.0.1:1\"\n\
             account = \"shop\"\npassword = \"secret\"\n{more}\n"
        )
    };
    let text = String::from_iter(gateways.iter().map(table));
    Settings::parse(&text, "shiftwork.toml".as_ref()).unwrap()
}
