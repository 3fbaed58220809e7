//! Shares free slots among priorities, and among the queues of one. It does no I/O.

use crate::priority::Priority;

/// A priority that has to wait gets one slot for this many that go to those above it.
const OVERTAKERS: usize = 15;

/// For each priority, the slots that have gone to higher ones and are not yet made up for.
#[derive(Clone, Copy, Default)]
pub(super) struct Shares([usize; Priority::ALL.len()]);

/// Claim up to `most` items from a queue, after the first `skip`, as far as there are slots left.
pub(super) struct Want {
    /// Its place in the list that was planned for.
    pub(super) queue: usize,
    pub(super) skip: usize,
    pub(super) most: usize,
}

impl Shares {
    /// The order in which to try some queues, given sorted by their priority and rank.
    ///
    /// What is owed comes first. Then equals each get an even share, and after that whatever the
    /// others have left, before any lower rank gets a slot.
    pub(super) fn plan(&self, queues: &[(Priority, u8)], slots: usize) -> Vec<Want> {
        let (mut wants, mut asked) = (Vec::new(), vec![0; queues.len()]);
        let mut ask = |queue: usize, most: usize| {
            let skip = asked[queue];
            asked[queue] += most;
            wants.extend((most > 0).then_some(Want { queue, skip, most }));
        };
        for priority in Priority::ALL {
            if let Some(first) = queues.iter().position(|queue| queue.0 == priority) {
                ask(first, self.0[priority.index()] / OVERTAKERS);
            }
        }
        let mut start = 0;
        for equals in queues.chunk_by(PartialEq::eq) {
            let (all, share) = (start..start + equals.len(), slots.div_ceil(equals.len()));
            all.clone().for_each(|queue| ask(queue, share));
            all.for_each(|queue| ask(queue, slots - share));
            start += equals.len();
        }
        wants
    }

    /// Notes how many items each priority got, or `None` for one that had no queue due.
    pub(super) fn note(&mut self, claimed: [Option<usize>; Priority::ALL.len()]) {
        let mut above = 0;
        for (overtaken, claimed) in self.0.iter_mut().zip(claimed) {
            *overtaken =
                claimed.map_or(0, |it| (*overtaken + above).saturating_sub(it * OVERTAKERS));
            above += claimed.unwrap_or(0);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use Priority::{Bulk, Normal, Urgent};

    /// The queues from which items go, in order, given each one's priority and length.
    fn order(queues: &[(Priority, usize)], slots: usize) -> Vec<usize> {
        let (mut shares, mut sent) = (Shares::default(), Vec::new());
        let mut left: Vec<_> = queues.iter().map(|queue| queue.1).collect();
        while left.iter().any(|&items| items > 0) {
            let due: Vec<_> = (0..left.len()).filter(|&at| left[at] > 0).collect();
            let ranked: Vec<_> = due.iter().map(|&at| (queues[at].0, 0)).collect();
            let mut claimed = Priority::ALL.map(|it| ranked.contains(&(it, 0)).then_some(0));
            let mut free = slots;
            for want in shares.plan(&ranked, slots) {
                let at = due[want.queue];
                let count = want.most.min(free).min(left[at]);
                (left[at], free) = (left[at] - count, free - count);
                *claimed[queues[at].0.index()].as_mut().unwrap() += count;
                sent.extend(vec![at; count]);
            }
            shares.note(claimed);
        }
        sent
    }

    #[test]
    fn a_few_urgent_items_go_before_all_others() {
        assert_eq!(
            order(&[(Urgent, 2), (Normal, 2), (Bulk, 1)], 1),
            [0, 0, 1, 1, 2]
        );
    }

    #[test]
    fn equals_share_evenly_and_leave_nothing_to_a_lower_priority() {
        let sent = order(&[(Normal, 9), (Normal, 1), (Normal, 9), (Bulk, 9)], 6);
        assert_eq!(sent[..6], [0, 0, 1, 2, 2, 0]);
    }

    #[test]
    fn a_flood_of_urgent_items_leaves_the_others_a_small_share() {
        for slots in [1, 4, 64] {
            let first = &order(&Priority::ALL.map(|it| (it, 10_000)), slots)[..3400];
            for queue in [1, 2] {
                let share = first.iter().filter(|&&it| it == queue).count();
                assert!((180..=220).contains(&share), "{queue}: {share}");
            }
        }
    }
}
