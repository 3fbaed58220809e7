//! Decides which occurrences a node enqueues. It does no I/O and reads no clock.
//!
//! The database keeps the *spans* of time whose occurrences are not enqueued yet. The last is
//! *open*: it never ends. A node takes from any span the occurrences that came after it joined.
//!
//! A node that joins cannot tell whether earlier occurrences were missed, or whether an older node
//! is merely late with them. So it closes the open span and leaves it there. An older node will
//! empty it, and if there is none it is forgotten.

use std::iter::successors;

use crate::engine::NEVER;

/// How many occurrences one transaction enqueues.
const BATCH: usize = 256;
/// A node that is further behind than this has been as good as down, and joins again.
const MOST_BEHIND: usize = 10_000;
/// How long a closed span waits for an older node.
const FORGET_AFTER_MS: i64 = 24 * 3600 * 1000;
/// As for the toolkit's timers, a clock that goes back by more than this was wrong.
pub(super) const LARGEST_ADJUSTMENT_MS: i64 = 3 * 3600 * 1000;

/// The times after `after`, up to and including `until`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Span {
    pub(super) after: i64,
    /// Its first occurrence, by the schedule of the node that stored it.
    pub(super) first: i64,
    pub(super) until: i64,
}

/// One node's view of a periodic item.
pub(super) struct Planner<F> {
    /// The first occurrence after a time, or [`NEVER`].
    pub(super) next_after: F,
    pub(super) makes_up: bool,
}

/// What a transaction is to do.
#[derive(Debug, Default)]
pub(super) struct Plan {
    pub(super) occurrences: Vec<i64>,
    /// In place of the stored ones.
    pub(super) spans: Vec<Span>,
    /// Since when this node counts as up.
    pub(super) joined_at: i64,
    /// When to plan again.
    pub(super) next_at: i64,
}

impl<F: Fn(i64) -> i64> Planner<F> {
    /// `spans` are in order of time. `joined_at` is `None` for a node that joins now.
    pub(super) fn plan(&self, mut spans: Vec<Span>, joined_at: Option<i64>, now: i64) -> Plan {
        let is_believable = |time: i64| time <= now + LARGEST_ADJUSTMENT_MS;
        spans.retain(|span| is_believable(span.after) && span.until > now - FORGET_AFTER_MS);
        let open = spans.last().filter(|span| span.until == NEVER);
        let is_up = |&joined_at: &i64| {
            let behind = |open: &Span| self.between(open.after.max(joined_at), now);
            is_believable(joined_at) && open.is_some_and(|it| behind(it).nth(MOST_BEHIND).is_none())
        };
        match joined_at.filter(is_up) {
            Some(joined_at) => self.take(spans, joined_at, now),
            None => self.join(spans, now),
        }
    }

    fn join(&self, mut spans: Vec<Span>, now: i64) -> Plan {
        let (mut occurrences, mut after) = (Vec::new(), now);
        if let Some(mut open) = spans.pop_if(|span| span.until == NEVER) {
            after = after.max(open.after);
            // A schedule that has just been changed has missed nothing.
            let is_same = open.first == (self.next_after)(open.after);
            if self.makes_up && is_same && open.first <= now {
                occurrences.push(open.first);
                open.after = open.first;
            }
            spans.extend(self.span(open.after, now));
        }
        spans.extend(self.span(after, NEVER));
        Plan {
            occurrences,
            spans,
            joined_at: now,
            next_at: (self.next_after)(now),
        }
    }

    fn take(&self, stored: Vec<Span>, joined_at: i64, now: i64) -> Plan {
        let (mut occurrences, mut spans) = (Vec::new(), Vec::new());
        for span in stored {
            let (from, room) = (span.after.max(joined_at), BATCH - occurrences.len());
            let taken: Vec<_> = self.between(from, span.until.min(now)).take(room).collect();
            match taken.last() {
                Some(&last) => {
                    spans.extend(self.span(span.after, from));
                    spans.extend(self.span(last, span.until));
                }
                None => spans.push(span),
            }
            occurrences.extend(taken);
        }
        let next_at = match occurrences.len() {
            BATCH => now,
            _ => (self.next_after)(now),
        };
        Plan {
            occurrences,
            spans,
            joined_at,
            next_at,
        }
    }

    /// There is none if it would have no occurrence, unless it is the open one.
    fn span(&self, after: i64, until: i64) -> Option<Span> {
        let first = (self.next_after)(after);
        (first <= until).then_some(Span {
            after,
            first,
            until,
        })
    }

    fn between(&self, after: i64, until: i64) -> impl Iterator<Item = i64> {
        let times = successors(Some(after), |&time| Some((self.next_after)(time)));
        times.skip(1).take_while(move |&time| time <= until)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    /// A node whose item occurs at each multiple of `period`.
    struct Node {
        period: i64,
        makes_up: bool,
        joined_at: Option<i64>,
    }

    fn node(period: i64, makes_up: bool) -> Node {
        Node {
            period,
            makes_up,
            joined_at: None,
        }
    }

    impl Node {
        /// Gives all that it enqueues at `now`.
        fn run(&mut self, spans: &mut Vec<Span>, now: i64) -> Vec<i64> {
            let (period, makes_up) = (self.period, self.makes_up);
            let planner = Planner {
                next_after: |time| (time / period + 1) * period,
                makes_up,
            };
            let mut occurrences = Vec::new();
            loop {
                let plan = planner.plan(std::mem::take(spans), self.joined_at, now);
                (*spans, self.joined_at) = (plan.spans, Some(plan.joined_at));
                occurrences.extend(plan.occurrences);
                if plan.next_at > now {
                    return occurrences;
                }
            }
        }
    }

    #[test]
    fn each_occurrence_is_taken_once_however_late_the_oldest_node_is() {
        for seed in 0..200 {
            let (mut random, mut spans) = (fastrand::Rng::with_seed(seed), Vec::new());
            let mut nodes = [(); 3].map(|()| node(10, seed % 2 == 0));
            let (mut taken, mut now) = (nodes[0].run(&mut spans, 0), 0);
            for _ in 0..100 {
                now += random.i64(0..25);
                let at = random.usize(..3);
                if at > 0 && random.bool() {
                    nodes[at].joined_at = None;
                }
                // A transaction's time is that of its start, and it may then wait for the lock.
                let began = (now - random.i64(0..15)).max(0);
                taken.extend(nodes[at].run(&mut spans, began));
            }
            taken.extend(nodes[0].run(&mut spans, now));
            taken.sort_unstable();
            let all: Vec<_> = (1..=now / 10).map(|n| n * 10).collect();
            assert_eq!(taken, all, "seed {seed}");
            assert_eq!(spans.len(), 1, "seed {seed}");
        }
    }

    #[test]
    fn changed_schedule_has_missed_nothing() {
        let mut spans = Vec::new();
        node(1000, true).run(&mut spans, 5);
        let mut often = node(10, true);
        assert!(often.run(&mut spans, 95).is_empty());
        assert_eq!(often.run(&mut spans, 115), [100, 110]);
    }

    #[test]
    fn node_catches_up_unless_it_is_too_far_behind() {
        let (mut node, mut spans) = (node(10, true), Vec::new());
        node.run(&mut spans, 0);
        let taken: BTreeSet<_> = node.run(&mut spans, 100_000).into_iter().collect();
        assert_eq!(taken.len(), MOST_BEHIND);
        assert_eq!(node.run(&mut spans, 200_010), [100_010]);
        assert_eq!(node.run(&mut spans, 200_020), [200_020]);
    }

    #[test]
    fn clock_that_is_set_back_repeats_nothing_and_stalls_nothing_for_long() {
        let (hour, mut spans) = (3_600_000, Vec::new());
        let mut node = node(hour, true);
        node.run(&mut spans, 100 * hour);
        assert_eq!(node.run(&mut spans, 101 * hour), [101 * hour]);
        assert!(node.run(&mut spans, 100 * hour).is_empty());
        assert!(node.run(&mut spans, 101 * hour).is_empty());
        assert!(node.run(&mut spans, 50 * hour).is_empty());
        assert_eq!(node.run(&mut spans, 51 * hour), [51 * hour]);
    }

    #[test]
    fn spans_that_nobody_takes_are_forgotten() {
        let mut spans = Vec::new();
        for restart in 0..100 {
            node(10, false).run(&mut spans, restart * FORGET_AFTER_MS / 4);
        }
        assert_eq!(spans.len(), 5);
    }
}
