//! Divides a turn's slots among the priorities: the most urgent first, but for a small share that
//! each lower priority keeps.

use crate::settings::Priority;

/// A priority with work waiting gets one slot for this many that go to those above it.
const PASSED_OVER_PER_SLOT: usize = 15;

#[derive(Clone, Copy, Default)]
pub(super) struct Shares {
    /// For each priority, the slots that have gone to higher ones since it was last served.
    passed_over: [usize; 3],
}

impl Shares {
    /// Offers `slots` to the priorities. `take` is asked for some messages of a priority and
    /// answers how many it found.
    pub(super) fn divide<E>(
        &mut self,
        mut slots: usize,
        mut take: impl FnMut(Priority, usize) -> Result<usize, E>,
    ) -> Result<(), E> {
        for (rank, priority) in Priority::ALL.into_iter().enumerate() {
            let owed = (self.passed_over[rank] / PASSED_OVER_PER_SLOT).min(slots);
            if owed > 0 {
                self.passed_over[rank] -= owed * PASSED_OVER_PER_SLOT;
                slots -= take(priority, owed)?;
            }
        }
        let mut above = 0;
        for (rank, priority) in Priority::ALL.into_iter().enumerate() {
            let taken = if slots > 0 { take(priority, slots)? } else { 0 };
            self.passed_over[rank] += above;
            self.passed_over[rank] =
                (self.passed_over[rank]).saturating_sub(taken * PASSED_OVER_PER_SLOT);
            slots -= taken;
            above += taken;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The order in which `waiting` messages of each priority go out, `slots` at a time.
    fn order(mut waiting: [usize; 3], slots: usize) -> Vec<Priority> {
        let (mut shares, mut sent) = (Shares::default(), Vec::new());
        while waiting != [0; 3] {
            let take = |priority, most: usize| {
                let taken = most.min(waiting[priority as usize]);
                waiting[priority as usize] -= taken;
                sent.extend(vec![priority; taken]);
                Ok::<_, ()>(taken)
            };
            shares.divide(slots, take).unwrap();
        }
        sent
    }

    #[test]
    fn a_few_urgent_messages_go_before_all_others() {
        use Priority::{Bulk, Normal, Urgent};
        assert_eq!(order([2, 2, 1], 1), [Urgent, Urgent, Normal, Normal, Bulk]);
    }

    #[test]
    fn a_flood_of_urgent_messages_leaves_the_others_a_small_share() {
        for slots in [1, 4, 64] {
            let first = &order([10_000; 3], slots)[..3400];
            for priority in [Priority::Normal, Priority::Bulk] {
                let share = first.iter().filter(|&&it| it == priority).count();
                assert!((180..=220).contains(&share), "{priority}: {share}");
            }
        }
    }
}
