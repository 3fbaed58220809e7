//! Which gateways may send a message, and the queue in which it waits for them.
//!
//! A message waits in the outbox, in a queue named after its route and its campaign. Gateways pull
//! from the queues that they serve, so equals share the load and cover for each other without any
//! arrangement, and a campaign is paused by leaving its queues alone.
//!
//! An account has a twin of each route to itself, whose name ends with a tab and the account's.

use jiff::Timestamp;
use shiftwork_outbox::seam::{NEVER, Place, QueueKey, Route};

use crate::message::CampaignId;
use crate::settings::{Account, Gateway, Priority, Settings};

/// For how many milliseconds after sending hours a long message may still be completed.
const FINISH_WITHIN: i64 = 60_000;

/// The gateways that may send to `to`: of those that take `priority`, all with the longest prefix.
pub(crate) fn gateways_for<'a>(
    settings: &'a Settings,
    to: &str,
    priority: Priority,
    account: Option<&'a Account>,
) -> impl Iterator<Item = &'a Gateway> + use<'a> {
    let prefix = prefix_for(settings, to, priority, account);
    let gateways = open_to(settings, account);
    gateways.filter(move |gateway| prefix.is_some_and(|prefix| offers(gateway, prefix, priority)))
}

/// The longest prefix of `to` that a gateway offers for `priority`. It may be empty.
pub(crate) fn prefix_for<'a>(
    settings: &'a Settings,
    to: &str,
    priority: Priority,
    account: Option<&'a Account>,
) -> Option<&'a str> {
    open_to(settings, account)
        .filter(|gateway| gateway.priorities.contains(&priority))
        .flat_map(prefixes)
        .filter(|prefix| to.starts_with(prefix))
        .max_by_key(|prefix| prefix.len())
}

fn open_to<'a>(
    settings: &'a Settings,
    account: Option<&'a Account>,
) -> impl Iterator<Item = &'a Gateway> {
    let gateways = settings.gateways.iter();
    gateways.filter(move |gateway| account.is_none_or(|it| it.may_use(gateway)))
}

fn offers(gateway: &Gateway, prefix: &str, priority: Priority) -> bool {
    gateway.priorities.contains(&priority) && prefixes(gateway).any(|own| own == prefix)
}

fn prefixes(gateway: &Gateway) -> impl Iterator<Item = &str> {
    let every_number = gateway.prefixes.is_empty().then_some("");
    let listed = gateway.prefixes.iter().map(String::as_str);
    listed.chain(every_number)
}

/// The routes of the queues from which a gateway takes.
pub(crate) fn routes(gateway: &Gateway) -> impl Iterator<Item = Route> {
    let fresh = prefixes(gateway).flat_map(|prefix| Stage::Fresh.routes(prefix));
    let is_taken = |route: &Route| gateway.priorities.contains(&from_outbox(route.1));
    let own = [Stage::Midway, Stage::Bound].map(|stage| stage.routes(&gateway.name));
    own.into_iter().flatten().chain(fresh.filter(is_taken))
}

/// The name of the route that this one is a twin of, and its account, if it has one.
pub(crate) fn split_account(route: &str) -> (&str, Option<&str>) {
    // The first tab follows the stage.
    match route.rsplit_once('\t') {
        Some((original, account)) if original.contains('\t') => (original, Some(account)),
        _ => (route, None),
    }
}

/// Some of a gateway's `routes`, and their twins that it serves for accounts. What an account has
/// begun on a gateway is finished there, even if the account may no longer use it.
pub(crate) fn with_accounts(
    settings: &Settings,
    gateway: &Gateway,
    routes: impl Iterator<Item = Route>,
) -> Vec<Route> {
    let mut all = Vec::new();
    for (name, priority) in routes {
        let is_begun = !name.starts_with(Stage::Fresh.tag());
        let accounts = settings.accounts.values();
        let accounts = accounts.filter(|account| is_begun || account.may_use(gateway));
        all.extend(accounts.map(|account| (format!("{name}\t{}", account.name), priority)));
        all.push((name, priority));
    }
    all
}

/// Where a route's queues come among those of their priority, or `None` outside its sending hours.
pub(crate) fn rank(settings: &Settings, (name, priority): &Route, now: i64) -> Option<u8> {
    let stage = Stage::ALL
        .into_iter()
        .find(|it| name.starts_with(it.tag()))?;
    let is_open = |millis| {
        let hours = settings.priority(from_outbox(*priority)).hours.as_ref();
        let time = hours.zip(Timestamp::from_millisecond(millis).ok());
        time.is_none_or(|(hours, at)| hours.next_open(at, &settings.timezone) == at)
    };
    (is_open(now) || (stage == Stage::Midway && is_open(now - FINISH_WITHIN)))
        .then_some(stage as u8)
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
    /// Long messages between one part and the next.
    Midway,
    /// Messages that wait for another attempt on their gateway.
    Bound,
    /// Messages that any gateway with the prefix may take.
    Fresh,
}

impl Stage {
    const ALL: [Self; 3] = [Self::Midway, Self::Bound, Self::Fresh];

    /// The routes of this stage for a prefix or a gateway, one for each priority.
    pub(crate) fn routes(self, route: &str) -> impl Iterator<Item = Route> + use<> {
        let name = [self.tag(), route].concat();
        (shiftwork_outbox::Priority::ALL.into_iter()).map(move |priority| (name.clone(), priority))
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
        let route = match self.account {
            Some(account) => &[self.route, "\t", &account.name].concat(),
            None => self.route,
        };
        QueueKey {
            priority: to_outbox(priority),
            name: [stage, &import, "\t", &campaign, "\t", route].concat(),
            route: [stage, route].concat(),
            group: campaign,
        }
    }
}
