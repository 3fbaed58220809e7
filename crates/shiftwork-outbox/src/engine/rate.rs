//! A limit on how many attempts start in any one second, over all nodes.
//!
//! *Slots* are evenly spaced, and the time of the next free one is a row in the database. A commit
//! reserves one slot for each attempt that it starts, and the attempts then wait in memory for their
//! slots. It reserves far enough ahead to last until the next commit has ended, so the rate does not
//! depend on how long commits take. A slot that is missed is lost, and never made up for by a burst.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use shiftwork_store::{Reply, Result, Tx, params};

/// How late a slot may be used. Slots that are over a second apart get as much for each second.
const SLACK: Duration = Duration::from_millis(15);
/// A second's slots are spread over this, so that a late attempt and a punctual one are still a
/// second apart. Beyond the slack, it allows for the error in a node's idea of the database's clock.
const SECOND: Duration = Duration::from_millis(1025);
/// Slots are reserved this far ahead, plus the time of three commits.
const HORIZON: Duration = Duration::from_millis(20);
/// A next slot this much further off than nodes could have reserved shows that the clock was set back.
const CLOCK_STEP: Duration = Duration::from_secs(5);
const MOST_NODES: u32 = 16;

/// It goes with the `COMMIT`, so a frozen node cannot be holding this row.
const RESERVE: &str = "
INSERT INTO outbox_rates (name, next_slot) VALUES ($1, $2 + $4)
ON CONFLICT (name) DO UPDATE SET next_slot = $4 +
    CASE WHEN outbox_rates.next_slot BETWEEN $2 AND $3 THEN outbox_rates.next_slot ELSE $2 END
RETURNING next_slot";

/// A rate that is shared by every engine which gives its name.
#[derive(Clone, Debug)]
pub struct Rate {
    /// Any text.
    pub name: String,
    /// Above zero.
    pub per_second: f64,
}

/// The slots that one engine has reserved.
pub(super) struct Pacer {
    name: String,
    interval: Duration,
    slots: VecDeque<Instant>,
    /// The first slot that was free when the row was last seen.
    next_free: Option<Instant>,
    last_commit: Duration,
    /// The longest of the recent commits.
    slow_commit: Duration,
}

/// The stretch of time from which a commit may reserve, in microseconds from its start.
#[derive(Clone)]
pub(super) struct Slice {
    name: String,
    interval: i64,
    from: i64,
    until: i64,
    /// Attempts that have missed their slots, and need new ones.
    missing: usize,
}

/// What a commit reserved. It can be read once that has ended.
pub(super) struct Reservation {
    count: usize,
    /// The time of the slot after them.
    end: Reply,
    clock: (i64, Instant),
}

impl Pacer {
    pub(super) fn new(rate: &Rate) -> Self {
        let interval = (micros(SECOND) as f64 / rate.per_second)
            .ceil()
            .clamp(1.0, 1e15);
        Self {
            name: rate.name.clone(),
            interval: Duration::from_micros(interval as u64),
            slots: VecDeque::new(),
            next_free: None,
            last_commit: Duration::ZERO,
            slow_commit: Duration::ZERO,
        }
    }

    /// Uses up a slot, if one has come.
    pub(super) fn try_use(&mut self, now: Instant) -> bool {
        let slack = SLACK.mul_f64(self.interval.div_duration_f64(SECOND).max(1.0));
        while let Some(slot) = self.slots.pop_front_if(|slot| *slot <= now) {
            if now <= slot + slack {
                return true;
            }
        }
        false
    }

    pub(super) fn next_slot(&self) -> Option<Instant> {
        self.slots.front().copied()
    }

    /// How many of so many `waiting` attempts have no slot.
    pub(super) fn missing(&self, waiting: usize) -> usize {
        waiting.saturating_sub(self.slots.len())
    }

    /// Before this, a commit would find no free slot near enough.
    pub(super) fn opens_at(&self) -> Option<Instant> {
        // The database tells the time in milliseconds.
        (self.next_free?).checked_sub(self.horizon() - Duration::from_millis(1))
    }

    pub(super) fn slice(&self, waiting: usize) -> Slice {
        Slice {
            name: self.name.clone(),
            interval: micros(self.interval),
            from: micros(self.last_commit) - micros(SLACK / 2),
            until: micros(self.horizon()),
            missing: self.missing(waiting),
        }
    }

    /// Takes in what a commit reserved, and how long it `took`.
    pub(super) fn note(&mut self, reservation: Reservation, took: Duration) {
        self.last_commit = took.min(SECOND);
        self.slow_commit = self.last_commit.max(self.slow_commit * 7 / 8);
        let (now, instant) = reservation.clock;
        let row = reservation.end.take().and_then(|mut rows| rows.pop());
        let end = row.and_then(|row| row.get::<i64>(0).ok());
        let at = |time: i64| match u64::try_from(time - now * 1000) {
            Ok(ahead) => instant.checked_add(Duration::from_micros(ahead)),
            Err(_) => instant.checked_sub(Duration::from_micros(time.abs_diff(now * 1000))),
        };
        if let Some(end) = end {
            let back = (1..=reservation.count as i64).rev();
            (self.slots).extend(back.filter_map(|n| at(end - n * micros(self.interval))));
            // Looking again is the only way to learn of a step of the clock.
            self.next_free = at(end).min(Some(instant + CLOCK_STEP));
        }
    }

    fn horizon(&self) -> Duration {
        HORIZON + self.slow_commit * 3
    }
}

impl Slice {
    /// The reply has the time of the next free slot, if the rate has ever been used.
    pub(super) fn ask(tx: &mut Tx<'_>, slice: Option<&Self>) -> Result<Reply> {
        let (sql, name) = (
            "SELECT next_slot FROM outbox_rates WHERE name = $1",
            slice.map(|it| &it.name),
        );
        tx.send_if(name.is_some(), |tx| tx.send(sql, params![name]))
    }

    /// How many more attempts the free slots of this slice allow.
    pub(super) fn allowance(&self, tx: &mut Tx<'_>, next_slot: &Reply) -> Result<usize> {
        let stored = tx.receive(next_slot.clone())?.pop();
        let stored = stored.map_or(Ok(0), |row| row.get(0))?;
        Ok(self
            .free(tx.now() * 1000, stored)
            .saturating_sub(self.missing))
    }

    pub(super) fn reserve(&self, tx: &mut Tx<'_>, attempts: usize) -> Result<Reservation> {
        let (count, clock) = (attempts + self.missing, tx.clock());
        let end = match count {
            0 => Self::ask(tx, Some(self))?,
            _ => {
                let (earliest, latest) = self.believable(clock.0 * 1000).into_inner();
                let span = self.interval * count as i64;
                tx.send(RESERVE, params![&self.name, earliest, latest, span])?
            }
        };
        Ok(Reservation { count, end, clock })
    }

    fn free(&self, now: i64, next_slot: i64) -> usize {
        let first = match self.believable(now).contains(&next_slot) {
            true => next_slot,
            false => now + self.from,
        };
        usize::try_from((now + self.until - first).div_euclid(self.interval) + 1).unwrap_or(0)
    }

    /// Where the next free slot may be, for it to be the first of this slice.
    fn believable(&self, now: i64) -> std::ops::RangeInclusive<i64> {
        let reserved = i64::from(MOST_NODES) * (self.interval + self.until);
        now + self.from..=now + reserved + micros(CLOCK_STEP)
    }
}

fn micros(span: Duration) -> i64 {
    span.as_micros() as i64
}

#[cfg(test)]
mod tests {
    use shiftwork_store::Store;
    use shiftwork_store::testing::Scratch;

    use super::*;

    fn pacer(per_second: f64) -> Pacer {
        let name = "account".into();
        Pacer::new(&Rate { name, per_second })
    }

    /// Reserves all that the rate allows, in a commit that is said to have taken so long.
    fn reserve(store: &Store, pacer: &mut Pacer, took: Duration) {
        let slice = pacer.slice(0);
        let reservation = store.write(move |tx| {
            let next_slot = Slice::ask(tx, Some(&slice))?;
            let allowed = slice.allowance(tx, &next_slot)?;
            slice.reserve(tx, allowed)
        });
        pacer.note(reservation.wait().unwrap(), took);
    }

    fn open(scratch: &Scratch) -> Store {
        let store = Store::open(scratch.location()).unwrap();
        super::super::migrate(&store).map(|()| store).unwrap()
    }

    #[test]
    fn slots_last_until_a_slow_commit_has_ended_and_are_given_out_once() {
        let scratch = Scratch::sqlite();
        let (store, mut pacers) = (open(&scratch), [pacer(100.0), pacer(100.0)]);
        for round in 0..6 {
            reserve(&store, &mut pacers[round % 2], SECOND);
        }
        let mut slots: Vec<_> = pacers.iter().flat_map(|it| &it.slots).collect();
        slots.sort_unstable();
        assert!(slots.len() > 200, "{}", slots.len());
        for second in slots.windows(101) {
            assert!(*second[100] - *second[0] > Duration::from_secs(1) + SLACK);
        }
    }

    #[test]
    fn a_slot_is_used_neither_early_nor_late() {
        let (mut pacer, start) = (pacer(10.0), Instant::now());
        let at = |millis| start + Duration::from_millis(millis);
        pacer.slots.extend([100, 200, 300].map(at));
        let used = [99, 110, 111, 290, 300].map(|millis| pacer.try_use(at(millis)));
        assert_eq!(used, [false, true, false, false, true]);
    }

    #[test]
    fn an_hourly_slot_is_not_lost_to_a_slow_commit() {
        let (mut pacer, start) = (pacer(1.0 / 3600.0), Instant::now());
        let at = |seconds| start + Duration::from_secs(seconds);
        pacer.slots.extend([0, 3690].map(at));
        assert!(pacer.try_use(at(50)) && !pacer.try_use(at(3750)));
    }

    #[test]
    fn a_step_of_the_clock_brings_neither_a_stall_nor_a_burst() {
        let (slice, hour) = (pacer(1.0).slice(0), 3_600_000_000);
        let free = [-hour, 500_000, hour].map(|ahead| slice.free(24 * hour, 24 * hour + ahead));
        assert_eq!(free, [1, 0, 1]);
    }
}
