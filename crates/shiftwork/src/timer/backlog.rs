//! Runs that their executors have refused for now. Each executor's are offered again in order, while
//! the timer goes on with the others.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use super::schedule::nanos;
use super::shared::Shared;
use super::wheel::Key;
use crate::executor::{Executor, RejectReason, Rejected, retrying};
use crate::job::Job;
use crate::panic;
use crate::task::TaskError;

/// The pauses between offers to a full executor grow from the first to the second.
const RETRY: (Duration, Duration) = (Duration::from_millis(1), Duration::from_millis(100));
/// After shutdown, an executor that takes nothing for this long loses its runs. The one who waits
/// for the timer to end may be that executor's only thread.
const LAST_CHANCE: Duration = Duration::from_secs(10);

/// A run that is due, on its way to an executor.
pub(super) struct Posting {
    pub(super) job: Job,
    /// The series that it belongs to.
    pub(super) series: Option<Key>,
    pub(super) executor: Arc<dyn Executor>,
}

#[derive(Default)]
pub(super) struct Backlogs {
    by_executor: HashMap<usize, Backlog>,
    /// When to make the next offer, and to which executor.
    retries: BTreeSet<(u64, usize)>,
    runs: usize,
}

struct Backlog {
    runs: VecDeque<Posting>,
    pause: Duration,
    give_up_at: Option<u64>,
}

impl Backlogs {
    pub(super) fn runs(&self) -> usize {
        self.runs
    }

    pub(super) fn next_retry(&self) -> Option<u64> {
        self.retries.first().map(|(at, _)| *at)
    }

    pub(super) fn post(&mut self, timer: &Shared, run: Posting, now: u64) {
        let id = (run.executor.executor_id()).expect("an `Arc` has its address at least");
        if let Some(backlog) = self.by_executor.get_mut(&id) {
            backlog.runs.push_back(run);
            self.runs += 1;
        } else if let Some(refused) = run.offer(timer) {
            let backlog = Backlog {
                runs: VecDeque::from([refused]),
                pause: RETRY.0,
                give_up_at: None,
            };
            self.keep(id, backlog, now);
        }
    }

    fn keep(&mut self, id: usize, backlog: Backlog, now: u64) {
        self.runs += backlog.runs.len();
        (self.retries).insert((now.saturating_add(nanos(backlog.pause)), id));
        self.by_executor.insert(id, backlog);
    }

    /// Serves the executor whose turn comes first.
    pub(super) fn retry(&mut self, timer: &Shared, now: u64, shut_down: bool, abandoned: bool) {
        let Some((_, id)) = self.retries.pop_first() else {
            return;
        };
        let mut backlog = (self.by_executor.remove(&id)).expect("each retry has its backlog");
        self.runs -= backlog.runs.len();
        if abandoned || backlog.give_up_at.is_some_and(|at| at <= now) {
            return backlog.runs.into_iter().for_each(|run| run.give_up(timer));
        }
        backlog.pause = (backlog.pause * 2).min(RETRY.1);
        while let Some(run) = backlog.runs.pop_front() {
            if let Some(refused) = run.offer(timer) {
                backlog.runs.push_front(refused);
                if shut_down {
                    (backlog.give_up_at).get_or_insert(now.saturating_add(nanos(LAST_CHANCE)));
                }
                return self.keep(id, backlog, now);
            }
            (backlog.pause, backlog.give_up_at) = (RETRY.0, None);
        }
    }
}

impl Posting {
    /// Gives the run back if it is worth offering again.
    fn offer(self, timer: &Shared) -> Option<Self> {
        let mut refusal: Option<Rejected<Job>> = None;
        retrying(|| panic::contain(|| refusal = self.executor.post(self.job).err()));
        let Some(refusal) = refusal else {
            panic::discard([self.executor]);
            return None;
        };
        let is_final = refusal.reason() == RejectReason::ShutDown;
        let job = refusal.into_inner();
        let refused = Self { job, ..self };
        if is_final {
            refused.give_up(timer);
            return None;
        }
        Some(refused)
    }

    fn give_up(self, timer: &Shared) {
        timer.state.lock().stats.dropped += 1;
        panic::contain(|| {
            self.series
                .into_iter()
                .for_each(|key| _ = timer.cancel(key))
        });
        self.job.discard(TaskError::ShutDown);
        panic::discard([self.executor]);
    }
}
