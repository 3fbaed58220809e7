//! Which of a directory's URLs are providers of one service, and what an outage of the directory
//! does to them. This module reads no clock.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::connections::{Connection, Connections};
use crate::provider::Provider;
use crate::target::ServiceKey;

/// A registry that comes back has lost its providers, until each has registered again. So for this
/// long, which is Dubbo's session with ZooKeeper, those known from before the outage stay.
const RECOVERY: Duration = Duration::from_secs(60);

/// A provider, with the connection to its address.
pub(crate) struct Endpoint {
    pub(crate) provider: Provider,
    pub(crate) connection: Arc<Connection>,
}

pub(super) struct Entry {
    pub(super) endpoint: Arc<Endpoint>,
    /// For [`Balance::RoundRobin`](crate::Balance::RoundRobin).
    pub(super) credit: i64,
    is_listed: bool,
    predates_outage: bool,
}

#[derive(Default)]
pub(super) struct Listing {
    pub(super) entries: Vec<Entry>,
    /// A sentence for each URL that is not among the entries.
    pub(super) passed_over: Vec<String>,
    pub(super) has_list: bool,
    /// Why the directory cannot be read at present.
    pub(super) outage: Option<String>,
    recovers_at: Option<Instant>,
}

/// A directory's URLs, sorted into those that can be called and those that cannot.
pub(super) struct Update {
    endpoints: Vec<Arc<Endpoint>>,
    rejected: Vec<Provider>,
    passed_over: Vec<String>,
}

impl Update {
    /// The URLs of a fixed list are written by hand. So they may leave out a version or a group that
    /// the service states, or the other way about.
    pub(super) fn new(
        key: &ServiceKey,
        urls: impl Iterator<Item = Result<Provider, String>>,
        is_fixed_list: bool,
        connections: &Connections,
    ) -> Self {
        let (mut providers, mut passed_over) = (Vec::new(), Vec::new());
        for url in urls {
            match url {
                Ok(provider) => providers.push(provider),
                Err(problem) => passed_over.push(problem),
            }
        }
        let is_lenient = is_fixed_list && is_unambiguous(key, &providers);
        // A provider that was killed stays listed for a while beside its successor, with its old token.
        providers.sort_by_key(|provider| std::cmp::Reverse(provider.started));
        let (mut endpoints, mut rejected, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
        for provider in providers {
            let is_match = matches(key, &provider) || (is_lenient && fits(key, &provider));
            let obstacle = match &provider.obstacle {
                _ if !is_match => Some(format!("exports {}", key_of(&provider))),
                None if provider.needs_tls && !connections.use_tls => Some("needs TLS".to_owned()),
                obstacle => obstacle.clone(),
            };
            if let Some(obstacle) = obstacle {
                passed_over.push(format!("{} {obstacle}", provider.address));
                rejected.push(provider);
            } else if seen.insert((provider.address.clone(), key_of(&provider))) {
                let connection = connections.to(&provider.address);
                endpoints.push(Arc::new(Endpoint {
                    provider,
                    connection,
                }));
            }
        }
        Self {
            endpoints,
            rejected,
            passed_over,
        }
    }
}

impl Listing {
    pub(super) fn update(&mut self, update: Update, now: Instant) {
        if self.outage.take().is_some() {
            self.recovers_at = Some(now + RECOVERY);
        }
        let before = std::mem::take(&mut self.entries);
        let mut unlisted: HashMap<_, _> = (before
            .iter()
            .map(|it| (it.endpoint.provider.identity(), it)))
        .collect();
        for endpoint in &update.endpoints {
            let old = unlisted.remove(&endpoint.provider.identity());
            self.entries.push(Entry {
                endpoint: endpoint.clone(),
                credit: old.map_or(0, |old| old.credit),
                is_listed: true,
                predates_outage: old.is_some_and(|old| old.predates_outage),
            });
        }
        for provider in &update.rejected {
            unlisted.remove(&provider.identity());
        }
        let kept = unlisted.into_values().filter(|old| old.predates_outage);
        self.entries.extend(kept.map(|old| Entry {
            endpoint: old.endpoint.clone(),
            is_listed: false,
            ..*old
        }));
        (self.passed_over, self.has_list) = (update.passed_over, true);
    }

    pub(super) fn fail(&mut self, reason: String) {
        (self.outage, self.recovers_at) = (Some(reason), None);
        (self.entries.iter_mut()).for_each(|entry| entry.predates_outage = true);
    }

    /// Drops the providers that have not come back in time after an outage.
    pub(super) fn expire(&mut self, now: Instant) {
        if self.recovers_at.take_if(|&mut time| now >= time).is_some() {
            self.entries.retain(|entry| entry.is_listed);
            (self.entries.iter_mut()).for_each(|entry| entry.predates_outage = false);
        }
    }
}

/// A bare address says nothing of what it exports, so it is taken to have every service.
fn matches(key: &ServiceKey, provider: &Provider) -> bool {
    let Provider {
        interface,
        version,
        group,
        ..
    } = provider;
    match interface {
        Some(interface) => {
            *interface == key.interface
                && key.has_version(version.as_deref())
                && key.has_group(group.as_deref())
        }
        None => fits(key, provider),
    }
}

/// Whether they agree on whatever both of them state.
fn fits(key: &ServiceKey, provider: &Provider) -> bool {
    let Provider {
        interface,
        version,
        group,
        ..
    } = provider;
    interface.as_ref().is_none_or(|it| *it == key.interface)
        && (key.version.is_none() || version.is_none() || key.has_version(version.as_deref()))
        && (key.group.is_none() || group.is_none() || key.has_group(group.as_deref()))
}

/// Whether the URLs that fit can be taken as meant: they are all of one version and group.
fn is_unambiguous(key: &ServiceKey, providers: &[Provider]) -> bool {
    let fitting = (providers.iter()).filter(|it| it.interface.is_some() && fits(key, it));
    fitting.map(key_of).collect::<HashSet<_>>().len() == 1
}

fn key_of(provider: &Provider) -> ServiceKey {
    ServiceKey {
        interface: provider.interface.clone().unwrap_or_default(),
        version: provider.version.clone(),
        group: provider.group.clone(),
    }
}

#[cfg(test)]
mod tests {
    use shiftwork_call::Connector;

    use super::*;

    #[test]
    fn providers_from_before_an_outage_have_a_minute_to_register_again() {
        let connections = Connections::new(Connector::new().unwrap(), false, Vec::new());
        let key = ServiceKey {
            interface: "a.S".to_owned(),
            ..ServiceKey::default()
        };
        let start = Instant::now();
        let list = |listing: &mut Listing, hosts: &str, seconds| {
            let now = start + Duration::from_secs(seconds);
            let urls = hosts
                .chars()
                .map(|host| Provider::parse(&format!("{host}:1")));
            listing.update(Update::new(&key, urls, false, &connections), now);
            listing.expire(now);
            let hosts = listing
                .entries
                .iter()
                .map(|it| &it.endpoint.provider.address[..1]);
            let mut hosts: Vec<_> = hosts.collect();
            hosts.sort_unstable();
            hosts.concat()
        };
        let listing = &mut Listing::default();
        assert_eq!(list(listing, "abc", 0), "abc");
        assert_eq!(list(listing, "ab", 1), "ab");
        listing.fail("down".to_owned());
        assert_eq!(list(listing, "", 1000), "ab");
        assert_eq!(list(listing, "ad", 1001), "abd");
        assert_eq!(list(listing, "", 1002), "ab");
        assert_eq!(list(listing, "a", 1059), "ab");
        assert_eq!(list(listing, "a", 1060), "a");
        assert_eq!(list(listing, "", 1061), "");
    }
}
