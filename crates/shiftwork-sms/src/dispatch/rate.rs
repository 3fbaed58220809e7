//! A gateway's rate, counted in parts.
//!
//! Slots are evenly spaced, and the time of the next is a row in the database. So the nodes of a
//! service share the rate exactly, however the load falls among them.

use std::time::Duration;

use shiftwork_store::{Result, Tx, params};

/// Slots that passed unused within this many microseconds may still be used. That lets a turn
/// carry several parts, and a late turn catch up.
const SLACK: i64 = 25_000;

/// A next slot this much further off than an interval shows that the clock was set back.
const CLOCK_STEP: i64 = 5_000_000;

/// The slots of one gateway, as of one transaction. Times are in microseconds.
pub(super) struct Rate {
    interval: i64,
    next_slot: i64,
    now: i64,
}

impl Rate {
    pub(super) fn load(tx: &mut Tx, gateway: &str, per_second: f64) -> Result<Self> {
        let select = "SELECT next_slot FROM sms_rate WHERE gateway = $1";
        let row = tx.query_opt(select, params![gateway])?;
        let next_slot = row.map_or(Ok(0), |row| row.get(0))?;
        Ok(Self::new(per_second, next_slot, tx.now() * 1000))
    }

    pub(super) fn save(&self, tx: &mut Tx, gateway: &str) -> Result<()> {
        let upsert = "INSERT INTO sms_rate (gateway, next_slot) VALUES ($1, $2)
                      ON CONFLICT (gateway) DO UPDATE SET next_slot = $2";
        tx.execute(upsert, params![gateway, self.next_slot])
            .map(drop)
    }

    pub(super) fn available(&self) -> usize {
        match self.now - self.next_slot {
            ..0 => 0,
            passed => (passed / self.interval + 1) as usize,
        }
    }

    pub(super) fn spend(&mut self, parts: usize) {
        self.next_slot += self.interval * parts as i64;
    }

    /// The time until the next slot, rounded up to what the database's clock can tell.
    pub(super) fn wait(&self) -> Duration {
        let micros = u64::try_from(self.next_slot - self.now).unwrap_or(0);
        Duration::from_millis(micros.div_ceil(1000))
    }

    fn new(per_second: f64, next_slot: i64, now: i64) -> Self {
        let interval = (1e6 / per_second).ceil().clamp(1.0, 1e15) as i64;
        let is_current = (now - SLACK..=now + interval + CLOCK_STEP).contains(&next_slot);
        let next_slot = match is_current {
            true => next_slot,
            false => now - SLACK / interval * interval,
        };
        Self {
            interval,
            next_slot,
            now,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: i64 = 1_000_000;

    /// How many parts a greedy sender gets through, if it asks at each of `times`.
    fn granted(per_second: f64, times: impl Iterator<Item = i64>) -> usize {
        let mut next_slot = 0;
        let ask = |now| {
            let mut rate = Rate::new(per_second, next_slot, now);
            let parts = rate.available();
            rate.spend(parts);
            next_slot = rate.next_slot;
            parts
        };
        times.map(ask).sum()
    }

    #[test]
    fn the_rate_is_reached_and_not_passed_however_often_it_is_asked_for() {
        for step in [1_000, 7_000, 20_000] {
            let ten_seconds = || (SECOND..11 * SECOND).step_by(step);
            assert_eq!(granted(0.5, ten_seconds()), 5);
            assert_eq!(granted(10.0, ten_seconds()), 100);
            assert!((50_000..=50_125).contains(&granted(5000.0, ten_seconds())));
        }
    }

    #[test]
    fn a_step_of_the_clock_brings_neither_a_stall_nor_a_burst() {
        let second_from = |start| (start..start + SECOND).step_by(1000);
        let (hour, noon) = (3600 * SECOND, 12 * 3600 * SECOND);
        let times = [noon, noon - hour, noon + 24 * hour];
        assert_eq!(granted(10.0, times.into_iter().flat_map(second_from)), 30);
    }
}
