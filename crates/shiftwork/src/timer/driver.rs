//! The timer's thread: it sleeps until the next entry is due, and runs it or posts it.

use std::sync::Arc;
use std::time::Duration;

use super::backlog::{Backlogs, Posting};
use super::config::OnShutdown;
use super::shared::{Entry, SeriesRun, Shared, State};
use super::wheel::Key;
use crate::executor::Executor;
use crate::job::Job;
use crate::panic;
use crate::task::context;
use crate::wait;

pub(super) fn drive(timer: &Arc<Shared>) {
    wait::sharpen_timeouts();
    context::set_employer(Some(timer.clone()));
    let mut backlogs = Backlogs::default();
    let mut state = timer.state.lock();
    while !(state.shut_down && state.wheel.len() == 0 && backlogs.runs() == 0) {
        state.wakes_at = 0;
        let now = timer.now();
        state.follow_system_clock(now);
        let must_retry = backlogs.next_retry().is_some_and(|at| at <= now);
        let due = take_due(timer, &mut state, now);
        if due.is_none() && !must_retry {
            let look = state.calendars.next_look(now);
            let times = [state.wheel.next_due(), backlogs.next_retry(), look];
            state.wakes_at = times.into_iter().flatten().min().unwrap_or(u64::MAX);
            if backlogs.runs() == 0 && std::mem::take(&mut state.idle_awaited) {
                state.notify_all();
                state = timer.state.lock();
            } else {
                let deadline = timer.deadline_at(state.wakes_at);
                state = state.wait(deadline, "a timer to come due");
            }
            continue;
        }
        let (shut_down, abandoned) = (state.shut_down, state.abandoned);
        drop(state);
        // One of each, so that neither can keep the other waiting.
        if must_retry {
            backlogs.retry(timer, now, shut_down, abandoned);
        }
        match due {
            None => {}
            Some((run, None)) => run.run_here(timer),
            Some((run, Some(executor))) => {
                let (job, series) = run.into_job(timer);
                let run = Posting {
                    job,
                    series,
                    executor,
                };
                backlogs.post(timer, run, now);
            }
        }
        state = timer.state.lock();
        state.backlogged = backlogs.runs();
    }
    state.thread_runs = false;
    state.notify_all();
}

enum Run {
    Once(Entry),
    Series(SeriesRun, Key),
}

fn take_due(
    timer: &Shared,
    state: &mut State,
    now: u64,
) -> Option<(Run, Option<Arc<dyn Executor>>)> {
    let hurried = state.shut_down && timer.config.on_shutdown == OnShutdown::RunNow;
    let (key, due) = loop {
        let (key, due) = state.wheel.pop_due(if hurried { u64::MAX } else { now })?;
        let series = state.wheel.get(key)?.series();
        match series.and_then(|series| series.postponement(now)) {
            Some(later) => state.wheel.reschedule(key, later),
            None => break (key, due),
        }
    };
    state.stats.fired += 1;
    state
        .stats
        .lateness
        .record(Duration::from_nanos(now.saturating_sub(due)), 1);

    let entry = state.wheel.get(key)?;
    let executor = match &entry {
        Entry::Routed(_, executor) => Some(executor.clone()),
        _ => timer.config.executor.clone(),
    };
    let run = match entry.series() {
        Some(series) => Run::Series(SeriesRun::begin(series), key),
        None => Run::Once(state.wheel.remove(key)?),
    };
    Some((run, executor))
}

impl Run {
    fn run_here(self, timer: &Arc<Shared>) {
        match self {
            Self::Once(Entry::Task(ticket)) => panic::contain(move || ticket.run(&**timer)),
            other => panic::contain(|| other.into_job(timer).0.run()),
        }
    }

    /// Also gives the key of the series that the job belongs to.
    fn into_job(self, timer: &Arc<Shared>) -> (Job, Option<Key>) {
        match self {
            Self::Series(run, key) => (Job::new(|| run.run()), Some(key)),
            Self::Once(Entry::Routed(entry, _)) => Self::Once(*entry).into_job(timer),
            Self::Once(Entry::Task(ticket)) => (Job::of_ticket(ticket), None),
            Self::Once(Entry::Once(mut body)) => {
                let timer = timer.clone();
                (Job::new(move || timer.run_reported(|| body.call())), None)
            }
            Self::Once(Entry::Series(_)) => unreachable!("a series stays in the wheel"),
        }
    }
}
