//! Shares messages among equals by their `weight`. Gateways pull their work, so it is done by holding
//! back each that is ahead of its share. It is told the time.

use std::time::Instant;

use crate::routing::Availability;
use crate::settings::Gateway;

/// Together, gateways may be ahead by this part of the messages of the last second or two. That keeps
/// their windows full under load, while a trickle is shared one message at a time.
const LEAD: f64 = 1.0 / 8.0;

/// The counts of one set of equals, which every call must give in the same order.
pub(super) struct WeightedCounts {
    taken: Vec<f64>,
    /// Messages taken, each counting half as much with every second that passes.
    recent: f64,
    taken_at: Instant,
}

impl WeightedCounts {
    pub(super) fn new(equals: usize, now: Instant) -> Self {
        Self {
            taken: vec![0.0; equals],
            recent: 0.0,
            taken_at: now,
        }
    }

    /// Whether the one at `place` must wait for the others. The last of the able ones never must.
    pub(super) fn is_ahead(
        &self,
        equals: &[&Gateway],
        place: usize,
        availability: &Availability,
    ) -> bool {
        let (gateway, total) = (
            equals[place],
            equals.iter().map(|it| weight(it)).sum::<f64>(),
        );
        let lead = self.recent * LEAD * weight(gateway) / total;
        availability.is_able(gateway)
            && (self.taken[place] - lead) / weight(gateway) > self.rounds(equals, availability)
    }

    /// Counts a message for the one at `place`.
    pub(super) fn take(
        &mut self,
        equals: &[&Gateway],
        place: usize,
        availability: &Availability,
        now: Instant,
    ) {
        let since = now.saturating_duration_since(self.taken_at);
        self.recent = self.recent * 0.5_f64.powf(since.as_secs_f64()) + 1.0;
        self.taken_at = now;
        self.taken[place] += 1.0;
        // One that is unable keeps level, so that it has nothing to make up for when it is back.
        let rounds = self.rounds(equals, availability);
        for (gateway, taken) in equals.iter().zip(&mut self.taken) {
            if !availability.is_able(gateway) && rounds.is_finite() {
                *taken = rounds * weight(gateway);
            }
        }
    }

    /// The fewest messages for its weight that any able gateway has taken.
    fn rounds(&self, equals: &[&Gateway], availability: &Availability) -> f64 {
        let able = equals.iter().zip(&self.taken);
        let able = able.filter(|(gateway, _)| availability.is_able(gateway));
        (able.map(|(gateway, taken)| taken / weight(gateway))).fold(f64::INFINITY, f64::min)
    }
}

fn weight(gateway: &Gateway) -> f64 {
    gateway.weight.unwrap_or(1).into()
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::routing::test_settings;

    #[test]
    fn shares_hold_at_any_pace_and_an_outage_is_not_made_up_for() {
        let settings = test_settings(&[("a", ""), ("b", "weight = 3")]);
        let (equals, mut now) = (Vec::from_iter(&settings.gateways), Instant::now());
        let mut shares = WeightedCounts::new(2, now);
        // How many the first takes, if it takes all that it may.
        let mut first_takes = |count: usize, gap: u64, availability: &Availability| {
            let is_the_firsts = |_: &usize| {
                now += Duration::from_millis(gap);
                let place = (0..2).find(|&it| !shares.is_ahead(&equals, it, availability));
                shares.take(&equals, place.unwrap(), availability, now);
                place == Some(0)
            };
            (0..count).filter(is_the_firsts).count()
        };
        let (all, mut without_b) = (Availability::default(), Availability::default());
        without_b.note_unable(equals[1], Duration::ZERO);

        assert!((10..=11).contains(&first_takes(40, 1000, &all)));
        assert_eq!(first_takes(1000, 1000, &without_b), 1000);
        assert!((10..=11).contains(&first_takes(40, 1000, &all)));
        assert!((1000..=1100).contains(&first_takes(4000, 0, &all)));
    }
}
