//! The rates of tenants, which hold beside an engine's own.
//!
//! An attempt of a tenant that has a rate first waits here for a slot of that rate. Only then does
//! it join the engine's other attempts, so it never holds those up.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use super::rate::{Pacer, Rate, Reservation, Slice};
use crate::priority::Priority;

/// The tenants with a rate that an engine has met.
pub(super) struct Tenants<A>(BTreeMap<String, Tenant<A>>);

struct Tenant<A> {
    per_second: f64,
    pacer: Pacer,
    /// The most urgent first.
    waiting: VecDeque<(Priority, A)>,
    /// Its rate may have kept items that are due from being claimed.
    has_work: bool,
}

/// What a commit did for a tenant.
pub(super) struct TenantSummary {
    pub(super) name: String,
    pub(super) reservation: Reservation,
    pub(super) has_work: bool,
}

impl<A> Tenants<A> {
    pub(super) fn new() -> Self {
        Self(BTreeMap::new())
    }

    /// The slices of the tenants that are to be `served`, and of those that lack slots. It follows
    /// changes of `rate`, and moves the attempts that no longer wait for any to `ready`.
    pub(super) fn slices<'t>(
        &mut self,
        topic: &str,
        served: impl Iterator<Item = &'t str>,
        rate: impl Fn(&str) -> Option<f64>,
        ready: &mut VecDeque<(Priority, A)>,
    ) -> BTreeMap<String, Slice> {
        let changed = (self.0).extract_if(.., |name, it| rate(name) != Some(it.per_second));
        for attempt in changed.flat_map(|(_, tenant)| tenant.waiting) {
            insert(ready, attempt);
        }

        let mut slices = BTreeMap::new();
        for name in served {
            if let Some(per_second) = rate(name).filter(|_| !slices.contains_key(name)) {
                let new = || Tenant::new(format!("{topic}\t{name}"), per_second);
                let tenant = self.0.entry(name.to_owned()).or_insert_with(new);
                slices.insert(name.to_owned(), tenant.slice());
            }
        }
        let lacking = self.0.iter().filter(|(_, it)| it.lacks_slots());
        slices.extend(lacking.map(|(name, it)| (name.clone(), it.slice())));
        slices
    }

    /// Takes in a commit, which `took` so long, and which `has_looked` for items or not.
    pub(super) fn note(&mut self, summaries: Vec<TenantSummary>, took: Duration, has_looked: bool) {
        self.0
            .values_mut()
            .for_each(|it| it.has_work &= !has_looked);
        for summary in summaries {
            if let Some(tenant) = self.0.get_mut(&summary.name) {
                tenant.pacer.note(summary.reservation, took);
                tenant.has_work |= summary.has_work;
            }
        }
    }

    /// Keeps an attempt until its slot, or moves it to `ready` if its tenant has no rate.
    pub(super) fn add(
        &mut self,
        attempt: (Priority, A),
        tenant_of: fn(&A) -> Option<&str>,
        ready: &mut VecDeque<(Priority, A)>,
    ) {
        let tenant = tenant_of(&attempt.1).and_then(|name| self.0.get_mut(name));
        insert(tenant.map_or(ready, |it| &mut it.waiting), attempt);
    }

    /// Moves to `ready` the attempts whose slots have come.
    pub(super) fn release(&mut self, ready: &mut VecDeque<(Priority, A)>) {
        for Tenant { pacer, waiting, .. } in self.0.values_mut() {
            while let Some(attempt) = waiting.pop_front_if(|_| pacer.try_use(Instant::now())) {
                insert(ready, attempt);
            }
        }
    }

    pub(super) fn drain(&mut self) -> impl Iterator<Item = (Priority, A)> {
        self.0.values_mut().flat_map(|it| it.waiting.drain(..))
    }

    pub(super) fn waiting(&self) -> usize {
        self.0.values().map(|it| it.waiting.len()).sum()
    }

    /// Whether an attempt has missed its slot.
    pub(super) fn lack_slots(&self) -> bool {
        self.0.values().any(Tenant::lacks_slots)
    }

    /// The first slot for which an attempt waits.
    pub(super) fn next_slot(&self) -> Option<Instant> {
        let waiting = self.0.values().filter(|it| !it.waiting.is_empty());
        waiting.filter_map(|it| it.pacer.next_slot()).min()
    }

    /// When a rate first allows a claim that it has kept back.
    pub(super) fn work_at(&self, now: Instant) -> Option<Instant> {
        let limited = self.0.values().filter(|it| it.has_work);
        limited.map(|it| it.pacer.opens_at().unwrap_or(now)).min()
    }
}

impl<A> Tenant<A> {
    fn new(name: String, per_second: f64) -> Self {
        Self {
            per_second,
            pacer: Pacer::new(&Rate { name, per_second }),
            waiting: VecDeque::new(),
            has_work: false,
        }
    }

    fn slice(&self) -> Slice {
        self.pacer.slice(self.waiting.len())
    }

    fn lacks_slots(&self) -> bool {
        self.pacer.missing(self.waiting.len()) > 0
    }
}

/// Puts an attempt behind those that are at least as urgent.
fn insert<A>(line: &mut VecDeque<(Priority, A)>, attempt: (Priority, A)) {
    line.insert(line.partition_point(|it| it.0 <= attempt.0), attempt);
}
