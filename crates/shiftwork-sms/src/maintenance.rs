//! Database work that is done again and again in the background.

use std::time::Duration;

use shiftwork::{Alarm, Schedule, Timer, task};

use crate::watchdog::Heartbeat;

/// A chore on a thread of its own, so that a stalled database holds up no shared one. Dropping it
/// waits for the step in progress.
pub(crate) struct Chore {
    alarm: Alarm,
    pub(crate) timer: Timer,
}

impl Chore {
    /// Every `period`, runs `step` until it says that there is no more to do, with a `rest` between
    /// steps. After a failure it tries again in the next period.
    pub(crate) fn start(
        name: &'static str,
        period: Duration,
        rest: Duration,
        step: impl FnMut() -> anyhow::Result<bool> + Send + 'static,
    ) -> anyhow::Result<Self> {
        Self::start_as(name.into(), true, period, rest, step)
    }

    /// The same for work on somebody else's server, whose slowness must not end the service.
    pub(crate) fn start_unwatched(
        name: String,
        period: Duration,
        step: impl FnMut() -> anyhow::Result<bool> + Send + 'static,
    ) -> anyhow::Result<Self> {
        Self::start_as(name, false, period, Duration::ZERO, step)
    }

    fn start_as(
        name: String,
        is_watched: bool,
        period: Duration,
        rest: Duration,
        mut step: impl FnMut() -> anyhow::Result<bool> + Send + 'static,
    ) -> anyhow::Result<Self> {
        let timer = Timer::builder().name(&name).build();
        let mut failing = false;
        let pass = move || {
            let heartbeat = is_watched.then(|| Heartbeat::start(&name));
            let mut outcome = step();
            while matches!(outcome, Ok(true)) && task::sleep(rest).is_ok() {
                heartbeat.iter().for_each(Heartbeat::beat);
                outcome = step();
            }
            match &outcome {
                Err(error) if !failing => tracing::warn!("{name} is held up: {error}"),
                Ok(_) if failing => tracing::info!("{name} works again"),
                _ => {}
            }
            failing = outcome.is_err();
        };
        let schedule = Schedule::fixed_delay(period).first_after(Duration::ZERO);
        Ok(Self {
            alarm: timer.repeat(schedule, pass)?,
            timer,
        })
    }
}

impl Drop for Chore {
    fn drop(&mut self) {
        self.alarm.cancel();
    }
}
