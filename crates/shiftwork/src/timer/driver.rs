//! The timer's thread: it sleeps until the next entry is due, and runs it or posts it.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use super::config::OnShutdown;
use super::schedule::nanos;
use super::shared::{Entry, Shared, State, Turn};
use super::wheel::Key;
use crate::executor::{Executor, RejectReason, Rejected, retrying};
use crate::job::Job;
use crate::task::{self, TaskError, context};
use crate::wait;

/// The pauses between offers to a full executor grow from the first to the second.
const RETRY: (Duration, Duration) = (Duration::from_millis(1), Duration::from_millis(100));
/// After shutdown, an executor that takes nothing for this long loses its runs. The one who waits
/// for the timer to end may be that executor's only thread.
const LAST_CHANCE: Duration = Duration::from_secs(10);

pub(super) fn drive(timer: &Arc<Shared>) {
    wait::sharpen_timeouts();
    context::set_employer(Some(timer.clone()));
    let mut backlogs: Vec<Backlog> = Vec::new();
    let mut state = timer.state.lock();
    while !(state.shut_down && state.wheel.len() == 0 && backlogs.is_empty()) {
        state.wakes_at = 0;
        let now = timer.now();
        let retry_at = backlogs.iter().map(|backlog| backlog.retry_at).min();
        if retry_at.is_some_and(|at| at <= now) {
            let (shut_down, abandoned) = (state.shut_down, state.abandoned);
            drop(state);
            backlogs.retain_mut(|backlog| backlog.retry(timer, now, shut_down, abandoned));
        } else if let Some((run, executor)) = take_due(timer, &mut state, now) {
            drop(state);
            match executor {
                None => run.run_here(timer),
                Some(executor) => post(timer, run.into_job(timer), executor, &mut backlogs, now),
            }
        } else {
            let next = state.wheel.next_due().into_iter().chain(retry_at).min();
            state.wakes_at = next.unwrap_or(u64::MAX);
            let deadline = timer.deadline_at(state.wakes_at);
            state = state.wait(deadline, "a timer to come due");
            continue;
        }
        state = timer.state.lock();
        state.backlogged = backlogs.iter().map(|backlog| backlog.runs.len()).sum();
    }
    state.thread_runs = false;
    state.notify_all();
}

enum Run {
    Once(Entry),
    Series(Turn, Key),
}

fn take_due(
    timer: &Shared,
    state: &mut State,
    now: u64,
) -> Option<(Run, Option<Arc<dyn Executor>>)> {
    let hurried = state.shut_down && timer.config.on_shutdown == OnShutdown::RunNow;
    let (key, due) = state.wheel.pop_due(if hurried { u64::MAX } else { now })?;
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
        Some(series) => Run::Series(Turn::begin(series), key),
        None => Run::Once(state.wheel.remove(key)?),
    };
    Some((run, executor))
}

impl Run {
    fn run_here(self, timer: &Arc<Shared>) {
        match self {
            Self::Once(Entry::Task(ticket)) => task::contain(move || ticket.run(&**timer)),
            other => task::contain(|| other.into_job(timer).0.run()),
        }
    }

    /// Also gives the key of the series that the job belongs to.
    fn into_job(self, timer: &Arc<Shared>) -> (Job, Option<Key>) {
        match self {
            Self::Series(turn, key) => (Job::new(|| turn.run()), Some(key)),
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

/// Runs that an executor has refused for now, in order. Other executors' runs go on meanwhile.
struct Backlog {
    executor: Arc<dyn Executor>,
    runs: VecDeque<(Job, Option<Key>)>,
    pause: Duration,
    retry_at: u64,
    give_up_at: Option<u64>,
}

fn post(
    timer: &Shared,
    run: (Job, Option<Key>),
    executor: Arc<dyn Executor>,
    backlogs: &mut Vec<Backlog>,
    now: u64,
) {
    let same = |backlog: &&mut Backlog| Arc::ptr_eq(&backlog.executor, &executor);
    if let Some(backlog) = backlogs.iter_mut().find(same) {
        backlog.runs.push_back(run);
    } else if let Some(refused) = offer(timer, &*executor, run) {
        backlogs.push(Backlog {
            executor,
            runs: VecDeque::from([refused]),
            pause: RETRY.0,
            retry_at: now.saturating_add(nanos(RETRY.0)),
            give_up_at: None,
        });
    }
}

/// Gives the run back if it is worth offering again.
fn offer(
    timer: &Shared,
    executor: &dyn Executor,
    (job, series): (Job, Option<Key>),
) -> Option<(Job, Option<Key>)> {
    let mut refusal: Option<Rejected<Job>> = None;
    retrying(|| task::contain(|| refusal = executor.post(job).err()));
    let refusal = refusal?;
    if refusal.reason() != RejectReason::ShutDown {
        return Some((refusal.into_inner(), series));
    }
    give_up(timer, (refusal.into_inner(), series));
    None
}

fn give_up(timer: &Shared, (job, series): (Job, Option<Key>)) {
    timer.state.lock().stats.dropped += 1;
    task::contain(|| series.into_iter().for_each(|key| _ = timer.cancel(key)));
    job.discard(TaskError::ShutDown);
}

impl Backlog {
    /// Says whether runs remain.
    fn retry(&mut self, timer: &Shared, now: u64, shut_down: bool, abandoned: bool) -> bool {
        if abandoned || self.give_up_at.is_some_and(|at| at <= now) {
            self.runs.drain(..).for_each(|run| give_up(timer, run));
        }
        if self.retry_at <= now {
            self.pause = (self.pause * 2).min(RETRY.1);
            while let Some(run) = self.runs.pop_front() {
                if let Some(refused) = offer(timer, &*self.executor, run) {
                    self.runs.push_front(refused);
                    break;
                }
                (self.pause, self.give_up_at) = (RETRY.0, None);
            }
            self.retry_at = now.saturating_add(nanos(self.pause));
        }
        if shut_down {
            self.give_up_at
                .get_or_insert(now.saturating_add(nanos(LAST_CHANCE)));
        }
        !self.runs.is_empty()
    }
}
