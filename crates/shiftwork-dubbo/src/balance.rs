//! The ways to share calls among providers.

use std::cmp::Ordering;

/// How a [`Cluster`](crate::Cluster) chooses the provider of a call.
///
/// Each way respects a provider's `weight`, which grows from 1 over its first ten minutes, or its
/// `warmup`. A weight of 0 gets calls only while no other provider can take them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Balance {
    /// At random, in proportion to weight.
    #[default]
    Random,
    /// The provider with the fewest of this cluster's calls under way. Among equals, at random.
    LeastActive,
    /// In turn. A heavier provider has more turns, evenly spread.
    RoundRobin,
}

pub(crate) trait Candidate {
    /// At least 1.
    fn weight(&self) -> u64;
    fn active_calls(&self) -> usize;
    /// How far it is behind its share of turns.
    fn credit(&mut self) -> &mut i64;
}

impl Balance {
    /// By the value of a URL's `loadbalance`.
    pub(crate) fn named(name: &str) -> Option<Self> {
        match name {
            "random" => Some(Self::Random),
            "leastactive" => Some(Self::LeastActive),
            "roundrobin" => Some(Self::RoundRobin),
            _ => None,
        }
    }

    /// Looks at each candidate once, since connections come and go meanwhile.
    pub(crate) fn pick<C: Candidate>(self, candidates: impl Iterator<Item = C>) -> Option<C> {
        match self {
            Self::Random => least(candidates, |_| 0),
            Self::LeastActive => least(candidates, C::active_calls),
            Self::RoundRobin => in_turn(candidates),
        }
    }
}

/// One of those with the least load. Each replaces the choice so far with the chance of its share of
/// the weight so far, which leaves each chosen in proportion to its weight.
fn least<C: Candidate>(
    candidates: impl Iterator<Item = C>,
    load: impl Fn(&C) -> usize,
) -> Option<C> {
    let (mut chosen, mut least, mut total) = (None, usize::MAX, 0);
    for candidate in candidates {
        let (load, weight) = (load(&candidate), candidate.weight());
        match load.cmp(&least) {
            Ordering::Greater => continue,
            Ordering::Equal => total += weight,
            Ordering::Less => (least, total) = (load, weight),
        }
        if fastrand::u64(..total) < weight {
            chosen = Some(candidate);
        }
    }
    chosen
}

/// Each earns its weight, and the one with the most credit pays for all.
fn in_turn<C: Candidate>(candidates: impl Iterator<Item = C>) -> Option<C> {
    let (mut chosen, mut most, mut total) = (None, i64::MIN, 0);
    for mut candidate in candidates {
        let weight = candidate.weight() as i64;
        total += weight;
        *candidate.credit() += weight;
        if *candidate.credit() > most {
            most = *candidate.credit();
            chosen = Some(candidate);
        }
    }
    *chosen.as_mut()?.credit() -= total;
    chosen
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A name, a weight, the calls under way and the credit.
    impl Candidate for &mut (char, u64, usize, i64) {
        fn weight(&self) -> u64 {
            self.1
        }
        fn active_calls(&self) -> usize {
            self.2
        }
        fn credit(&mut self) -> &mut i64 {
            &mut self.3
        }
    }

    fn picks(balance: Balance, count: usize) -> String {
        fastrand::seed(1);
        let mut all = [('a', 500, 3, 0), ('b', 100, 1, 0), ('c', 400, 1, 0)];
        (0..count)
            .map(|_| balance.pick(all.iter_mut()).unwrap().0)
            .collect()
    }

    fn tenths(balance: Balance) -> [usize; 3] {
        let picks = picks(balance, 10_000);
        ['a', 'b', 'c'].map(|name| (picks.matches(name).count() + 500) / 1000)
    }

    #[test]
    fn each_way_follows_the_weights() {
        assert_eq!(tenths(Balance::Random), [5, 1, 4]);
        assert_eq!(tenths(Balance::LeastActive), [0, 2, 8]);
        assert_eq!(picks(Balance::RoundRobin, 20), "acacabcaca".repeat(2));
    }
}
