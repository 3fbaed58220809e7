//! The providers of one service, and the choice of one for a call.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Instant, SystemTime};

use super::connections::{Connections, Readiness};
use super::listing::{Endpoint, Entry, Listing, Update};
use crate::balance::Candidate;
use crate::error::Error;
use crate::provider::Provider;
use crate::target::{ServiceKey, Target};

/// An error names no more providers than this.
const MOST_REASONS: usize = 8;

pub(crate) const CLOSED: &str = "the cluster is closed";

/// Where the URLs come from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Source {
    FixedList,
    Registry,
    Directory,
}

pub(crate) struct Route {
    pub(super) key: ServiceKey,
    pub(crate) connections: Arc<Connections>,
    source: Source,
    /// A connection's own lock may be taken under this one.
    listing: Mutex<Listing>,
}

pub(crate) enum Choice {
    Connected(Arc<Endpoint>),
    /// The first list or a connection is on its way.
    Soon,
    Nobody,
}

struct Weighted<'a> {
    entry: &'a mut Entry,
    now: SystemTime,
}

impl Route {
    pub(super) fn new(key: ServiceKey, connections: Arc<Connections>, source: Source) -> Self {
        Self {
            key,
            connections,
            source,
            listing: Mutex::default(),
        }
    }

    /// Chooses among the providers whose addresses are not in `tried`.
    ///
    /// A call never waits for one provider's connection while another's is up: the choice is dialled
    /// for later calls, and made again among the connected. `dial_all` is for a call that has waited long.
    pub(crate) fn choose(
        &self,
        target: &Target,
        tried: &[Arc<Endpoint>],
        dial_all: bool,
        now: Instant,
    ) -> Choice {
        let wall_clock = SystemTime::now();
        let mut listing = self.lock();
        listing.expire(now);
        let awaits_list = !listing.has_list && listing.outage.is_none();
        let entries = &mut listing.entries;
        let theirs = || entries.first()?.endpoint.provider.balance;
        let balance = target.balance.or_else(theirs).unwrap_or_default();
        let tag = tag_among(entries, target);
        let is_eligible = |it: &Endpoint| {
            let was_tried = |other: &Arc<Endpoint>| Arc::ptr_eq(&other.connection, &it.connection);
            it.provider.tag.as_deref() == tag && !tried.iter().any(was_tried)
        };
        let pick = |entries: &mut [Entry], is_wanted: &dyn Fn(&Endpoint) -> bool| {
            let wanted = (entries.iter_mut())
                .filter(|it| is_eligible(&it.endpoint) && is_wanted(&it.endpoint));
            let chosen = balance.pick(wanted.map(|entry| Weighted {
                entry,
                now: wall_clock,
            }))?;
            Some(chosen.entry.endpoint.clone())
        };

        // As a rule the first choice is connected, and no other connection need be looked at.
        if let Some(chosen) = pick(entries, &|it| it.provider.weight > 0) {
            self.connections.dial(&chosen.connection);
            if chosen.connection.readiness() == Readiness::Ready {
                return Choice::Connected(chosen);
            }
        }
        for has_weight in [true, false] {
            let is = |it: &Endpoint, readiness| {
                (it.provider.weight > 0) == has_weight && it.connection.readiness() == readiness
            };
            // Looked for first, so that one which connects in between is not missed by both.
            let pending = entries.iter().map(|entry| &entry.endpoint);
            let pending = pending.filter(|it| is_eligible(it) && is(it, Readiness::Pending));
            let pending: Vec<_> = pending.cloned().collect();
            if let Some(chosen) = pick(entries, &|it| is(it, Readiness::Ready)) {
                return Choice::Connected(chosen);
            }
            if !pending.is_empty() {
                let is_dialling = pending.iter().any(|it| it.connection.client().is_some());
                let count = if dial_all {
                    pending.len()
                } else {
                    usize::from(!is_dialling)
                };
                (pending.iter().take(count)).for_each(|it| self.connections.dial(&it.connection));
                return Choice::Soon;
            }
        }
        if awaits_list {
            Choice::Soon
        } else {
            Choice::Nobody
        }
    }

    /// Says why there is no choice.
    pub(crate) fn no_provider(&self, target: &Target) -> Error {
        let listing = self.lock();
        let tag = tag_among(&listing.entries, target);
        let describe = |Entry { endpoint, .. }: &Entry| match &endpoint.provider.tag {
            own if own.as_deref() == tag => endpoint.connection.describe(),
            Some(own) => format!("{} is only for the tag {own}", endpoint.provider.address),
            None => format!("{} has no tag", endpoint.provider.address),
        };
        let providers = (listing.entries.iter().map(describe)).chain(listing.passed_over.clone());
        let mut reasons: Vec<_> = listing.outage.iter().cloned().chain(providers).collect();
        if reasons.len() > MOST_REASONS {
            let more = reasons.drain(MOST_REASONS..).count();
            reasons.push(format!("and {more} more"));
        }
        let reason = match self.source {
            _ if !reasons.is_empty() => &reasons.join("; "),
            Source::Registry if listing.has_list => {
                "the registry has no interface-level registration of it; a Dubbo 3 provider makes \
                 none if its register-mode is `instance`"
            }
            Source::Registry => "the registry has not answered",
            _ if listing.has_list => "the directory lists none",
            _ => "the directory has not answered",
        };
        Error::NoProvider {
            service: self.key.to_string(),
            reason: reason.to_owned(),
        }
    }

    pub(super) fn update(&self, urls: impl Iterator<Item = Result<Provider, String>>) {
        let is_fixed_list = self.source == Source::FixedList;
        let update = Update::new(&self.key, urls, is_fixed_list, &self.connections);
        self.lock().update(update, Instant::now());
    }

    /// No list will come any more, so no call is to wait for one.
    pub(super) fn close(&self) {
        self.lock().fail(CLOSED.to_owned());
    }

    pub(super) fn fail(&self, reason: String) {
        if self.lock().outage.is_none() {
            tracing::warn!(service = %self.key, reason, "going on with the last list of providers");
        }
        self.lock().fail(reason);
    }

    fn lock(&self) -> MutexGuard<'_, Listing> {
        self.listing.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// As in Dubbo, a call whose tag no provider has goes to those with none.
fn tag_among<'a>(entries: &[Entry], target: &'a Target) -> Option<&'a str> {
    let is_known =
        |tag: &&str| (entries.iter()).any(|it| it.endpoint.provider.tag.as_deref() == Some(tag));
    target.tag().filter(is_known)
}

impl Candidate for Weighted<'_> {
    fn weight(&self) -> u64 {
        self.entry.endpoint.provider.weight_at(self.now)
    }

    fn active_calls(&self) -> usize {
        self.entry.endpoint.connection.active_calls()
    }

    fn credit(&mut self) -> &mut i64 {
        &mut self.entry.credit
    }
}
