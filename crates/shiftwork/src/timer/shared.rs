//! What a timer's handles and its thread share: the wheel, and the entries in it.
//!
//! Times are nanoseconds since the timer was made. An entry holds user code, so it is dropped only
//! after the lock has been released.

use std::sync::{Arc, Weak};
use std::task::Waker;
use std::time::{Duration, Instant};

use super::calendar::Calendars;
use super::config::Config;
use super::schedule::{Plan, nanos};
use super::stats::TimerStats;
use super::wheel::{Key, Wheel};
use crate::executor::Executor;
use crate::inline_fn::InlineFn;
use crate::panic;
use crate::primitives::{Mutex, thread};
use crate::task::{Home, Host, Interrupt, Panic, Ticket, context};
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
    pub(super) calendars: Calendars,
    /// Series that have left the wheel during a run, which may go on for now.
    pub(super) last_runs: Vec<(Key, Entry)>,
    /// Whether somebody wants to hear when the thread next has nothing to do.
    pub(super) idle_awaited: bool,
    pub(super) refuses_series: bool,
    pub(super) thread: Option<Thread>,
    pub(super) thread_runs: bool,
    pub(super) shut_down: bool,
    /// Termination has been given up: nothing more is to run, and nobody is to wait for the thread.
    pub(super) abandoned: bool,
}

impl State {
    pub(super) fn follow_system_clock(&mut self, now: u64) {
        for key in self.calendars.displaced(now) {
            let series = self.wheel.get(key).and_then(|entry| entry.series());
            if let Some(due) = series.and_then(|series| series.reconsider(now)) {
                self.wheel.reschedule(key, due);
            }
        }
    }

    /// Takes every series out of the wheel, so that no further run starts.
    pub(super) fn retire_series(&mut self) -> Vec<(Key, Entry)> {
        (self.refuses_series, self.calendars) = (true, Calendars::default());
        let all = self.wheel.extract(|_, entry| entry.series().is_some());
        let is_running = |entry: &Entry| entry.series().is_some_and(|series| series.retire());
        let (running, ended) = all.into_iter().partition(|(_, entry)| is_running(entry));
        self.last_runs.extend::<Vec<_>>(running);
        ended
    }

    /// The threads that are in a series' last run, apart from this one.
    pub(super) fn last_runners(&self) -> impl Iterator<Item = thread::Thread> {
        let this = thread::current().id();
        let series = (self.last_runs.iter()).filter_map(|(_, entry)| entry.series());
        let runners = series.filter_map(|series| series.state.lock().runner.clone());
        runners.filter(move |runner| runner.id() != this)
    }

    #[cold]
    fn remove_last_run(&mut self, key: Key) -> Option<Entry> {
        let index = self.last_runs.iter().position(|run| run.0 == key)?;
        Some(self.last_runs.swap_remove(index).1)
    }
}

impl Shared {
    pub(super) fn new(config: Config) -> Self {
        Self {
            state: Monitor::new(State {
                wheel: Wheel::new(),
                stats: TimerStats::default(),
                wakes_at: 0,
                backlogged: 0,
                calendars: Calendars::default(),
                last_runs: Vec::new(),
                idle_awaited: false,
                refuses_series: false,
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
        let mut entry = state.wheel.remove(key);
        if entry.as_ref().is_some_and(|entry| entry.series().is_some()) {
            state.calendars.remove(key);
        }
        // Every ending begins by refusing series.
        if state.refuses_series {
            entry = entry.or_else(|| state.remove_last_run(key));
            // The thread, or whoever ends the timer, may have been waiting for this entry.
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
            panic::contain(|| hook(panic));
        }
    }

    pub(super) fn run_reported(&self, user_code: impl FnOnce()) {
        if let Err(panic) = panic::catch(user_code) {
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
    /// Locked after the timer, if both are.
    state: Mutex<SeriesState>,
}

struct SeriesState {
    /// Absent during a run, and once the series has ended.
    body: Option<Box<dyn FnMut() + Send>>,
    /// Present during a run.
    runner: Option<thread::Thread>,
    plan: Plan,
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
    /// No further run starts, but one that is under way has not been asked to stop.
    Retired,
    Ended,
}

/// The wheel's hold on a series. Dropping it ends the series.
pub(super) struct SeriesOwner(Arc<Series>);

impl SeriesOwner {
    pub(super) fn new(
        timer: &Arc<Shared>,
        key: Key,
        plan: Plan,
        first: u64,
        body: Box<dyn FnMut() + Send>,
    ) -> Self {
        Self(Arc::new(Series {
            timer: Arc::downgrade(timer),
            key,
            state: Mutex::new(SeriesState {
                body: Some(body),
                runner: None,
                plan,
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
        if state.phase == Phase::Waiting
            && let Some(dates) = state.plan.dates()
        {
            dates.leave_calendar_once();
        }
        if state.phase == Phase::Running {
            state.phase = Phase::RunningReplanned;
        }
        state.phase == Phase::Waiting
    }

    /// Its new time on the wheel, if it has one, after the system's clock has been set.
    fn reconsider(&self, now: u64) -> Option<u64> {
        let mut state = self.state.lock();
        let is_waiting = state.phase == Phase::Waiting;
        state.plan.dates().filter(|_| is_waiting)?.reconsider(now)
    }

    /// A later time on the wheel, if it has come due there but not yet on the system's clock.
    pub(super) fn postponement(&self, now: u64) -> Option<u64> {
        let due = self.state.lock().plan.dates()?.due(now);
        due.filter(|&due| due > now)
    }

    /// Lets no further run start, and says whether one is under way.
    fn retire(&self) -> bool {
        let mut state = self.state.lock();
        state.phase = Phase::Retired;
        state.runner.is_some()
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
pub(super) struct SeriesRun(Arc<Series>);

impl SeriesRun {
    /// Under the timer's lock, as the series comes due.
    pub(super) fn begin(series: &Arc<Series>) -> Self {
        series.state.lock().phase = Phase::Running;
        Self(series.clone())
    }

    pub(super) fn run(self) {
        let series = &self.0;
        let mut state = series.state.lock();
        if state.phase == Phase::Retired {
            return;
        }
        let mut body = state.body.take();
        state.runner = Some(thread::current());
        drop(state);
        if let (Some(body), Some(timer)) = (&mut body, series.timer.upgrade()) {
            timer.run_reported(|| context::within(Some(series.clone()), body));
        }
        let mut state = series.state.lock();
        state.runner = None;
        if !matches!(state.phase, Phase::Retired | Phase::Ended) {
            state.body = body.take();
        }
    }
}

impl Drop for SeriesRun {
    fn drop(&mut self) {
        let series = &self.0;
        let Some(timer) = series.timer.upgrade() else {
            return;
        };
        let mut timer_state = timer.state.lock();
        if timer_state.wheel.get(series.key).is_none() {
            drop(timer_state);
            // If this was a last run, somebody may be waiting for it.
            return panic::contain(|| _ = timer.cancel(series.key));
        }
        let (mut state, now) = (series.state.lock(), timer.now());
        let planned = state.planned;
        let next = state.plan.next(planned, now);
        if std::mem::replace(&mut state.phase, Phase::Waiting) == Phase::Running {
            state.planned = next;
        } else if let Some(dates) = state.plan.dates() {
            dates.leave_calendar_once();
        }
        // A series that is behind takes its turn among the others, rather than ahead of them all.
        let due = state.planned.max(now);
        drop(state);
        timer_state.wheel.reschedule(series.key, due);
        Shared::wake_for(timer_state, due);
    }
}
