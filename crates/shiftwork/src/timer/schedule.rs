//! When a periodic task runs.

use std::time::Duration;

use super::calendar::Dates;

const SHORTEST_PERIOD: Duration = Duration::from_micros(1);

/// When the runs of a periodic task start. They never overlap.
///
/// The first run comes after one period, unless [`first_after`](Self::first_after) says otherwise.
/// A period shorter than a microsecond counts as a microsecond.
///
/// ```
/// use std::time::Duration;
/// use shiftwork::timer::{MissedRuns, Schedule, Timer};
///
/// let hourly = Schedule::fixed_rate(Duration::from_secs(3600))
///     .first_after(Duration::from_secs(60))
///     .missed_runs(MissedRuns::CatchUp);
/// let timer = Timer::new();
/// timer.repeat(hourly, || println!("billing"))?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[must_use]
pub struct Schedule {
    first: Duration,
    period: Duration,
    /// `None` for a fixed delay, which cannot miss a run.
    missed: Option<MissedRuns>,
}

/// What a fixed-rate series does when a run ends after the next one should have started.
///
/// With a period of 100 and a first run, at 0, that takes 250:
///
/// | | Later runs start at |
/// |---|---|
/// | `Skip` | 300, 400, 500 |
/// | `CatchUp` | 250, right after that, 300, 400 |
/// | `Delay` | 250, 350, 450 |
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum MissedRuns {
    /// Leave them out, and keep to the original times.
    #[default]
    Skip,
    /// Make them up back to back, as the JDK does.
    CatchUp,
    /// Run once at once, and count the period from there.
    Delay,
}

impl Schedule {
    /// Runs start a `period` apart, without drift.
    pub fn fixed_rate(period: Duration) -> Self {
        let missed = Some(MissedRuns::default());
        Self {
            missed,
            ..Self::fixed_delay(period)
        }
    }

    /// Each run starts a `period` after the end of the one before.
    pub fn fixed_delay(period: Duration) -> Self {
        let period = period.max(SHORTEST_PERIOD);
        Self {
            first: period,
            period,
            missed: None,
        }
    }

    /// The delay before the first run.
    pub fn first_after(self, first: Duration) -> Self {
        Self { first, ..self }
    }

    /// What a fixed rate does about missed runs. A fixed delay has none.
    pub fn missed_runs(self, policy: MissedRuns) -> Self {
        let missed = self.missed.and(Some(policy));
        Self { missed, ..self }
    }

    fn next(&self, planned: u64, now: u64) -> u64 {
        let period = nanos(self.period);
        let on_time = planned.saturating_add(period);
        match self.missed {
            None => now.saturating_add(period),
            Some(MissedRuns::CatchUp) => on_time,
            Some(MissedRuns::Delay) => on_time.max(now),
            Some(MissedRuns::Skip) => {
                let missed = now.saturating_sub(on_time).div_ceil(period);
                on_time.saturating_add(missed.saturating_mul(period))
            }
        }
    }
}

/// What decides the times of a series.
pub(super) enum Plan {
    Periodic(Schedule),
    Calendar(Dates),
}

impl Plan {
    #[cfg_attr(not(feature = "cron"), expect(dead_code))]
    pub(super) fn by_calendar(calendar: impl super::calendar::Calendar + 'static) -> Self {
        Self::Calendar(Dates::new(calendar))
    }

    pub(super) fn first(&mut self, now: u64) -> u64 {
        match self {
            Self::Periodic(schedule) => now.saturating_add(nanos(schedule.first)),
            Self::Calendar(dates) => dates.advance(now),
        }
    }

    /// The time of the run after the one that was planned for `planned` and ended at `now`.
    pub(super) fn next(&mut self, planned: u64, now: u64) -> u64 {
        match self {
            Self::Periodic(schedule) => schedule.next(planned, now),
            Self::Calendar(dates) => dates.advance(now),
        }
    }

    pub(super) fn dates(&mut self) -> Option<&mut Dates> {
        match self {
            Self::Periodic(_) => None,
            Self::Calendar(dates) => Some(dates),
        }
    }
}

/// Saturates at 584 years, which a timer takes for never.
pub(super) fn nanos(duration: Duration) -> u64 {
    duration.as_nanos().try_into().unwrap_or(u64::MAX)
}
