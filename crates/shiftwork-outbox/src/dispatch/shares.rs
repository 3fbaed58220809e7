//! Shares free room among priorities. It does no I/O.

use crate::priority::Priority;
use crate::send_table::Lane;

/// A priority that has to wait gets one item for this many that overtake it.
const OVERTAKERS: usize = 15;

/// How many items have overtaken each priority, and are not yet made up for.
#[derive(Default)]
pub(super) struct Shares([usize; Priority::ALL.len()]);

/// Take up to `most` from `lane`, as far as there is room.
#[derive(Clone)]
pub(super) struct Want {
    pub(super) lane: Lane,
    pub(super) most: usize,
}

impl Shares {
    /// The order in which to try the lanes that are `due`: first what is owed, then by priority.
    pub(super) fn plan(&self, due: &[Lane]) -> Vec<Want> {
        let mut due = due.to_vec();
        due.sort_by_key(|lane| (lane.priority, lane.due));
        let owed = due
            .chunk_by(|a, b| a.priority == b.priority)
            .filter_map(|equals| {
                let most = self.0[equals[0].priority.index()] / OVERTAKERS;
                (most > 0).then(|| Want {
                    lane: equals[0].clone(),
                    most,
                })
            });
        let rest = due.iter().map(|lane| Want {
            lane: lane.clone(),
            most: usize::MAX,
        });
        owed.chain(rest).collect()
    }

    /// Notes that an item was taken while the lanes that are `due` had more.
    pub(super) fn note(&mut self, taken: Priority, due: &[Lane]) {
        for priority in Priority::ALL {
            let overtaken = &mut self.0[priority.index()];
            if priority == taken {
                *overtaken = overtaken.saturating_sub(OVERTAKERS);
            } else if priority > taken && due.iter().any(|lane| lane.priority == priority) {
                *overtaken += 1;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urgent_goes_first_and_the_others_keep_a_share() {
        let due = Priority::ALL.map(|priority| Lane {
            name: String::new(),
            priority,
            due: 0,
        });
        let (mut shares, mut taken) = (Shares::default(), [0; 3]);
        for _ in 0..1600 {
            let priority = shares.plan(&due)[0].lane.priority;
            shares.note(priority, &due);
            taken[priority.index()] += 1;
        }
        let [_, normal, bulk] = taken;
        assert!(
            (90..=100).contains(&normal) && (90..=100).contains(&bulk),
            "{taken:?}"
        );
    }
}
