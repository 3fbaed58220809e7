//! Shares free slots among priorities, among the tenants of one, and among their queues.
//! It does no I/O.

use crate::priority::Priority;

/// A priority that has to wait gets one slot for this many that go to those above it.
const OVERTAKERS: usize = 15;

/// For each priority, the slots that have gone to higher ones and are not yet made up for.
#[derive(Clone, Copy, Default)]
pub(super) struct Shares([usize; Priority::ALL.len()]);

/// A queue that is due.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Candidate {
    pub(super) priority: Priority,
    pub(super) rank: u8,
    /// Its tenant's place among the limits.
    pub(super) tenant: usize,
}

/// Claim up to `most` items from a queue, after the first `skip`, as far as there are slots left.
pub(super) struct Want {
    /// Its place in the list that was planned for.
    pub(super) queue: usize,
    pub(super) skip: usize,
    pub(super) most: usize,
}

impl Shares {
    /// The order in which to try some sorted queues. No tenant is asked for more than its limit.
    ///
    /// What is owed comes first. Then, among queues of one priority and rank, each tenant gets an
    /// even share, each queue gets one, and each gets whatever the others have left, before any
    /// lower rank gets a slot.
    pub(super) fn plan(
        &self,
        queues: &[Candidate],
        mut limits: Vec<usize>,
        slots: usize,
    ) -> Vec<Want> {
        let (mut wants, mut asked) = (Vec::new(), vec![0; queues.len()]);
        let mut ask = |queue: usize, most: usize| {
            let (skip, limit) = (asked[queue], &mut limits[queues[queue].tenant]);
            let most = most.min(*limit);
            (asked[queue], *limit) = (skip + most, *limit - most);
            wants.extend((most > 0).then_some(Want { queue, skip, most }));
        };
        for priority in Priority::ALL {
            if let Some(first) = queues.iter().position(|it| it.priority == priority) {
                ask(first, self.0[priority.index()] / OVERTAKERS);
            }
        }
        let mut start = 0;
        for equals in queues.chunk_by(|a, b| (a.priority, a.rank) == (b.priority, b.rank)) {
            let tenants = equals.chunk_by(PartialEq::eq);
            let of_tenant = slots.div_ceil(tenants.clone().count());
            let firsts = Vec::from_iter(tenants.flat_map(|own| {
                let share = of_tenant.div_ceil(own.len());
                (0..own.len()).map(move |n| share.min(of_tenant.saturating_sub(n * share)))
            }));
            let (all, share) = ((start..).zip(firsts), slots.div_ceil(equals.len()));
            all.clone().for_each(|(queue, first)| ask(queue, first));
            all.clone()
                .for_each(|(queue, first)| ask(queue, share.saturating_sub(first)));
            all.for_each(|(queue, first)| ask(queue, slots - share.max(first)));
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

    fn of(priority: Priority, tenant: usize) -> Candidate {
        Candidate {
            priority,
            rank: 0,
            tenant,
        }
    }

    /// The queues from which items go, in order, given each one's priority and length.
    fn order(queues: &[(Priority, usize)], slots: usize) -> Vec<usize> {
        let (mut shares, mut sent) = (Shares::default(), Vec::new());
        let mut left: Vec<_> = queues.iter().map(|queue| queue.1).collect();
        while left.iter().any(|&items| items > 0) {
            let due: Vec<_> = (0..left.len()).filter(|&at| left[at] > 0).collect();
            let ranked: Vec<_> = due.iter().map(|&at| of(queues[at].0, 0)).collect();
            let mut claimed = Priority::ALL.map(|it| ranked.contains(&of(it, 0)).then_some(0));
            let mut free = slots;
            for want in shares.plan(&ranked, vec![usize::MAX], slots) {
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
    fn tenants_share_evenly_within_their_limits_however_many_queues_they_have() {
        let queues = [vec![of(Normal, 0); 20], vec![of(Normal, 1), of(Bulk, 1)]].concat();
        let slots_by_tenant = |limits: [usize; 2]| {
            let wants = Shares::default().plan(&queues, limits.into(), 8);
            let slots = wants
                .iter()
                .flat_map(|it| vec![queues[it.queue].tenant; it.most]);
            [0, 1].map(|tenant| slots.clone().take(8).filter(|&it| it == tenant).count())
        };
        assert_eq!(slots_by_tenant([usize::MAX; 2]), [4, 4]);
        assert_eq!(slots_by_tenant([usize::MAX, 1]), [7, 1]);
        assert_eq!(slots_by_tenant([2, 3]), [2, 3]);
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
