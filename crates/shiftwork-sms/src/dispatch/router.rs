//! Says from which routes each worker takes, as gateways fail, recover, and use up their shares.
//!
//! Each process judges by its own links. Nothing is moved when a gateway fails: other workers start
//! to take from its queues, so a failure costs the same however many messages wait.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use shiftwork_outbox::seam::Route;

use super::health::{Cause, LOGIN_GRACE, Outage};
use super::weights::WeightedCounts;
use crate::routing::{self, Availability, Choices};
use crate::settings::{Gateway, Priority, Settings};

/// What a worker goes by, until it next asks.
#[derive(Clone, Default)]
pub(super) struct Assignment {
    pub(super) availability: Arc<Availability>,
    pub(super) routes: Arc<[Route]>,
    /// For each of its routes, another gateway is able to take the messages.
    pub(super) is_covered: bool,
}

/// A priority, and the places in the settings of equals that share its messages by weight.
type Group = (Priority, Vec<usize>);

pub(super) struct Router {
    /// In the order of the settings.
    gateways: Vec<Standing>,
    availability: Arc<Availability>,
    shares: BTreeMap<Group, WeightedCounts>,
    started: Instant,
    /// Whether it has been told of the pauses yet.
    pub(super) knows_pauses: bool,
    /// The workers that have been given more routes, and must be woken.
    pub(super) to_wake: Vec<usize>,
}

#[derive(Default)]
struct Standing {
    /// What its worker last said, if it has said anything.
    outage: Option<Option<Outage>>,
    paused_for: Option<Duration>,
    /// Those that it takes from unless it is ahead of its share, which it is in `ahead_in`.
    routes: Vec<(Route, Option<Group>)>,
    ahead_in: Vec<Group>,
    assignment: Assignment,
}

impl Router {
    pub(super) fn new(settings: &Settings) -> Self {
        let mut router = Self {
            gateways: Vec::from_iter(settings.gateways.iter().map(|_| Standing::default())),
            availability: Arc::default(),
            shares: BTreeMap::new(),
            started: Instant::now(),
            knows_pauses: false,
            to_wake: Vec::new(),
        };
        router.reassign(settings);
        router
    }

    /// The router for the settings that follow `old`, which knows what this one does. A gateway
    /// that needs new links is unable from now until they are up, so nothing waits for the old ones
    /// to finish.
    pub(super) fn succeed(&self, old: &Settings, new: &Settings) -> Self {
        let mut router = Self::new(new);
        (router.started, router.knows_pauses) = (self.started, self.knows_pauses);
        for (standing, gateway) in router.gateways.iter_mut().zip(&new.gateways) {
            let place = old.gateways.iter().position(|it| it.name == gateway.name);
            standing.paused_for = place.and_then(|it| self.gateways[it].paused_for);
            standing.outage = match place {
                Some(it) if gateway.can_use_links_of(&old.gateways[it]) => self.gateways[it].outage,
                _ => {
                    let outage = place.and_then(|it| self.outage(it));
                    let since = outage.map_or_else(Instant::now, |it| it.since);
                    let cause = Cause::Connecting;
                    Some(Some(Outage { cause, since }))
                }
            };
        }
        router.review(new);
        router
    }

    pub(super) fn assignment(&self, index: usize) -> &Assignment {
        &self.gateways[index].assignment
    }

    pub(super) fn availability(&self) -> Arc<Availability> {
        self.availability.clone()
    }

    /// Why a gateway is unable, if it is.
    pub(super) fn cause(&self, index: usize) -> Option<Cause> {
        let paused = self.gateways[index].paused_for.map(|_| Cause::Paused);
        paused.or(self.outage(index).map(|it| it.cause))
    }

    /// The same, pauses aside.
    pub(super) fn outage(&self, index: usize) -> Option<Outage> {
        self.gateways[index].outage.unwrap_or_else(|| {
            let (cause, since) = (Cause::Down, self.started + LOGIN_GRACE);
            (since <= Instant::now()).then_some(Outage { cause, since })
        })
    }

    /// Whether it must be told of the pauses even while nothing is due.
    pub(super) fn wants_pauses(&self) -> bool {
        !self.knows_pauses || self.gateways.iter().any(|it| it.paused_for.is_some())
    }

    pub(super) fn note_outage(&mut self, settings: &Settings, index: usize, now: Option<Outage>) {
        if self.gateways[index].outage.replace(now) != Some(now) {
            self.review(settings);
        }
    }

    /// Notes for how long each gateway has been paused. Call [`review`](Self::review) next.
    pub(super) fn note_pauses(&mut self, paused_for: impl Iterator<Item = Option<Duration>>) {
        for (standing, paused_for) in self.gateways.iter_mut().zip(paused_for) {
            standing.paused_for = paused_for;
        }
        self.knows_pauses = true;
    }

    /// Brings the assignments up to date with what has been noted, and with the time.
    pub(super) fn review(&mut self, settings: &Settings) {
        let mut availability = Availability::default();
        for (index, gateway) in settings.gateways.iter().enumerate() {
            let out_for = self.outage(index).map(|it| it.since.elapsed());
            if let Some(time) = out_for.max(self.gateways[index].paused_for) {
                availability.note_unable(gateway, time);
            }
        }
        if availability != *self.availability {
            self.availability = Arc::new(availability);
            self.reassign(settings);
        }
    }

    /// Counts a message for one of its weighted first choices, unless that is ahead of its share.
    pub(super) fn take_share(
        &mut self,
        settings: &Settings,
        choices: &Choices,
        index: usize,
    ) -> bool {
        let (group, now) = (group(settings, choices), Instant::now());
        let Some(place) = group.1.iter().position(|&it| it == index) else {
            return true;
        };
        if self.gateways[index].ahead_in.contains(&group) {
            return false;
        }
        let shares = self.shares.entry(group.clone());
        let shares = shares.or_insert_with(|| WeightedCounts::new(choices.first.len(), now));
        shares.take(&choices.first, place, &self.availability, now);
        for index in self.mark_those_ahead(settings, &group) {
            self.open_routes(index);
        }
        true
    }

    fn reassign(&mut self, settings: &Settings) {
        let availability = &self.availability;
        for (standing, gateway) in self.gateways.iter_mut().zip(&settings.gateways) {
            let routes = routing::routes(settings, gateway, availability);
            let is_another = |it: &&Gateway| it.name != gateway.name && availability.is_able(it);
            let mut choices = routes.values().flatten();
            standing.assignment.is_covered = choices.all(|it| it.all().iter().any(is_another));
            standing.assignment.availability = availability.clone();
            standing.routes = Vec::from_iter(routes.into_iter().map(|(route, choices)| {
                let weighted = choices.filter(Choices::is_weighted);
                (route, weighted.map(|it| group(settings, &it)))
            }));
        }
        for group in Vec::from_iter(self.shares.keys().cloned()) {
            self.mark_those_ahead(settings, &group);
        }
        (0..self.gateways.len()).for_each(|index| self.open_routes(index));
    }

    /// Returns the gateways for which that has changed.
    fn mark_those_ahead(&mut self, settings: &Settings, group: &Group) -> Vec<usize> {
        let equals = Vec::from_iter(group.1.iter().map(|&it| &settings.gateways[it]));
        let mut changed = Vec::new();
        for (place, &index) in group.1.iter().enumerate() {
            let is_ahead = self.shares[group].is_ahead(&equals, place, &self.availability);
            let ahead_in = &mut self.gateways[index].ahead_in;
            if is_ahead != ahead_in.contains(group) {
                ahead_in.retain(|it| it != group);
                ahead_in.extend(is_ahead.then(|| group.clone()));
                changed.push(index);
            }
        }
        changed
    }

    fn open_routes(&mut self, index: usize) {
        let standing = &mut self.gateways[index];
        let is_ahead_in = |group: &Group| standing.ahead_in.contains(group);
        let open = standing.routes.iter();
        let open = open.filter(|(_, group)| !group.as_ref().is_some_and(is_ahead_in));
        let open: Arc<[Route]> = open.map(|(route, _)| route.clone()).collect();
        // The watcher would find the work too, but only at its next look.
        if open.len() > standing.assignment.routes.len() {
            self.to_wake.push(index);
        }
        standing.assignment.routes = open;
    }
}

fn group(settings: &Settings, choices: &Choices) -> Group {
    let all = settings.gateways.iter().enumerate();
    let equals = all.filter(|(_, gateway)| routing::is_among(gateway, &choices.first));
    (choices.priority, equals.map(|it| it.0).collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::routing::test_settings;

    #[test]
    fn a_reload_keeps_what_is_known_of_each_gateway() {
        let old = test_settings(&[("a", ""), ("b", ""), ("c", ""), ("d", ""), ("e", "")]);
        let mut router = Router::new(&old);
        let (cause, since) = (Cause::Failing, Instant::now());
        let outage = Some(Outage { cause, since });
        for (index, outage) in [outage, outage, None, None, None].into_iter().enumerate() {
            router.note_outage(&old, index, outage);
        }
        router.note_pauses([None, None, None, None, Some(Duration::ZERO)].into_iter());

        let new = test_settings(&[
            ("new", ""),
            ("e", ""),
            ("d", "window = 2"),
            ("c", "weight = 2"),
            ("b", "window = 2"),
            ("a", "weight = 2"),
        ]);
        let router = router.succeed(&old, &new);
        let (connecting, paused) = (Some(Cause::Connecting), Some(Cause::Paused));
        assert_eq!(
            Vec::from_iter((0..6).map(|it| router.cause(it))),
            [
                connecting,
                paused,
                connecting,
                None,
                connecting,
                Some(cause)
            ]
        );
        let starts = [4, 5].map(|it| router.outage(it).unwrap().since);
        assert_eq!(starts, [since; 2], "`fallback_after` does not start anew");
        let able = (new.gateways.iter()).filter(|it| router.availability.is_able(it));
        assert_eq!(Vec::from_iter(able.map(|it| &*it.name)), ["c"]);
    }
}
