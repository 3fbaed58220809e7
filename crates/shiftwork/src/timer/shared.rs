//! What a timer's handles and its thread share: the wheel, and the entries in it.
//!
//! Times are nanoseconds since the timer was made. An entry holds user code, so it is dropped only
//! after the lock has been released.

use std::sync::{Arc, Weak};
use std::task::Waker;
use std::time::{Duration, Instant};

use super::config::Config;
use super::schedule::{Schedule, nanos};
use super::stats::TimerStats;
use super::wheel::{Key, Wheel};
use crate::executor::Executor;
use crate::inline_fn::InlineFn;
use crate::sync::Mutex;
use crate::task::{self, Home, Host, Interrupt, Panic, Ticket, context};
use crate::wait::{self, Deadline, Monitor, MonitorGuard, Thread};

pub(super) enum Entry {
    /// Small enough to fit in a `Job` beside a pointer to the timer.
    Once(InlineFn<4>),
    Task(Ticket),
    Series(SeriesOwner),
    /// One of the others, for an executor of its own.
    Routed(Box<Entry>, Arc<dyn Executor>),
}

impl Entry {
    pub(super) fn series(&self) -> Option<&Arc<Series>> {
        match self {
            Self::Series(owner) => Some(&owner.0),
            Self::Routed(entry, _) => entry.series(),
            Self::Once(_) | Self::Task(_) => None,
        }
    }
}

pub(super) struct Shared {
    pub(super) state: Monitor<State>,
    pub(super) config: Config,
    epoch: Instant,
}

pub(super) struct State {
    pub(super) wheel: Wheel<Entry>,
    pub(super) stats: TimerStats,
    /// When the thread looks at the wheel next. 0 while it is awake.
    pub(super) wakes_at: u64,
    /// Runs that the thread holds for executors that had no room.
    pub(super) backlogged: usize,
    pub(super) thread: Option<Thread>,
    pub(super) thread_runs: bool,
    pub(super) shut_down: bool,
    /// Termination has been given up: nothing more is to run, and nobody is to wait for the thread.
    pub(super) abandoned: bool,
}

impl Shared {
    pub(super) fn new(config: Config) -> Self {
        Self {
            state: Monitor::new(State {
                wheel: Wheel::new(),
                stats: TimerStats::default(),
                wakes_at: 0,
                backlogged: 0,
                thread: None,
                thread_runs: false,
                shut_down: false,
                abandoned: false,
            }),
            config,
            epoch: wait::now(),
        }
    }

    #[inline]
    pub(super) fn time_of(&self, instant: Instant) -> u64 {
        nanos(instant.saturating_duration_since(self.epoch))
    }

    #[inline]
    pub(super) fn time_after(&self, delay: Duration) -> u64 {
        self.now().saturating_add(nanos(delay))
    }

    #[inline]
    pub(super) fn now(&self) -> u64 {
        self.time_of(wait::now())
    }

    pub(super) fn deadline_at(&self, time: u64) -> Deadline {
        match time {
            u64::MAX => Deadline::Never,
            _ => Deadline::since(self.epoch, Duration::from_nanos(time)),
        }
    }

    /// Unlocks, and wakes the thread if it would sleep past `due`.
    #[inline]
    pub(super) fn wake_for(mut state: MonitorGuard<'_, State>, due: u64) {
        if due < state.wakes_at {
            state.wakes_at = due;
            state.notify_all();
        }
    }

    #[inline]
    pub(super) fn cancel(&self, key: Key) -> bool {
        let mut state = self.state.lock();
        let entry = state.wheel.remove(key);
        if state.shut_down {
            // The thread may have been staying on for this entry.
            state.notify_all();
        } else {
            drop(state);
        }
        entry.is_some()
    }

    pub(super) fn reset(&self, key: Key, delay: Duration) -> bool {
        let due = self.time_after(delay);
        let mut state = self.state.lock();
        let shut_down = state.shut_down;
        let Some(entry) = state.wheel.get(key).filter(|_| !shut_down) else {
            return false;
        };
        if entry.series().is_none_or(|series| series.replan(due)) {
            state.wheel.reschedule(key, due);
            Self::wake_for(state, due);
        }
        true
    }

    pub(super) fn report(&self, panic: &Panic) {
        self.state.lock().stats.panicked += 1;
        if let Some(hook) = &self.config.on_panic {
            task::contain(|| hook(panic));
        }
    }

    pub(super) fn run_reported(&self, user_code: impl FnOnce()) {
        if let Err(panic) = task::catch(user_code) {
            self.report(&panic);
            panic.dispose();
        }
    }
}

impl Home for Shared {
    fn withdrawn(&self, token: u64, _expired: bool) {
        self.cancel(token.into());
    }
}

impl Host for Shared {
    fn end(&self, _name: Option<&Arc<str>>, panic: Option<&Panic>) {
        panic.inspect(|panic| self.report(panic));
    }
}

/// A periodic task. Its entry stays in the wheel during a run, with no time, so that its key holds.
pub(super) struct Series {
    timer: Weak<Shared>,
    pub(super) key: Key,
    schedule: Schedule,
    /// Locked after the timer, if both are.
    state: Mutex<SeriesState>,
}

struct SeriesState {
    /// Absent during a run, and once the series has ended.
    body: Option<Box<dyn FnMut() + Send>>,
    planned: u64,
    phase: Phase,
    sleeper: Option<Waker>,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Waiting,
    Running,
    /// Reset during the run, so `planned` is the time of the next one already.
    RunningReplanned,
    Ended,
}

/// The wheel's hold on a series. Dropping it ends the series.
pub(super) struct SeriesOwner(Arc<Series>);

impl SeriesOwner {
    pub(super) fn new(
        timer: &Arc<Shared>,
        key: Key,
        schedule: Schedule,
        first: u64,
        body: Box<dyn FnMut() + Send>,
    ) -> Self {
        Self(Arc::new(Series {
            timer: Arc::downgrade(timer),
            key,
            schedule,
            state: Mutex::new(SeriesState {
                body: Some(body),
                planned: first,
                phase: Phase::Waiting,
                sleeper: None,
            }),
        }))
    }
}

impl Drop for SeriesOwner {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        state.phase = Phase::Ended;
        let (_body, sleeper) = (state.body.take(), state.sleeper.take());
        drop(state);
        sleeper.into_iter().for_each(Waker::wake);
    }
}

impl Series {
    /// Says whether the wheel is to be told now, rather than at the end of the current run.
    fn replan(&self, due: u64) -> bool {
        let mut state = self.state.lock();
        state.planned = due;
        if state.phase == Phase::Running {
            state.phase = Phase::RunningReplanned;
        }
        state.phase == Phase::Waiting
    }
}

impl Interrupt for Series {
    fn cancel(&self) -> bool {
        self.timer
            .upgrade()
            .is_some_and(|timer| timer.cancel(self.key))
    }

    fn is_cancelled(&self) -> bool {
        self.state.lock().phase == Phase::Ended
    }

    fn wake_on_cancel(&self, waker: Waker) {
        self.state.lock().sleeper = Some(waker);
    }
}

/// One run of a series. Dropping it, run or not, plans the next.
pub(super) struct Turn(Arc<Series>);

impl Turn {
    /// Under the timer's lock, as the series comes due.
    pub(super) fn begin(series: &Arc<Series>) -> Self {
        series.state.lock().phase = Phase::Running;
        Self(series.clone())
    }

    pub(super) fn run(self) {
        let series = &self.0;
        let mut body = series.state.lock().body.take();
        if let (Some(body), Some(timer)) = (&mut body, series.timer.upgrade()) {
            timer.run_reported(|| context::within(Some(series.clone()), body));
        }
        let mut state = series.state.lock();
        if state.phase != Phase::Ended {
            state.body = body.take();
        }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let series = &self.0;
        let Some(timer) = series.timer.upgrade() else {
            return;
        };
        let mut timer_state = timer.state.lock();
        if timer_state.wheel.get(series.key).is_none() {
            return;
        }
        let (mut state, now) = (series.state.lock(), timer.now());
        if std::mem::replace(&mut state.phase, Phase::Waiting) == Phase::Running {
            state.planned = series.schedule.next(state.planned, now);
        }
        // A series that is behind takes its turn among the others, rather than ahead of them all.
        let due = state.planned.max(now);
        drop(state);
        timer_state.wheel.reschedule(series.key, due);
        Shared::wake_for(timer_state, due);
    }
}
