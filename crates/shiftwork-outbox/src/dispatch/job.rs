//! An attempt on its way to the handler and back. Wherever it is dropped, its item is handed back.

use std::sync::Arc;
use std::time::Instant;

use shiftwork::Queue;

use super::handler::{Delivery, Outcome};
use super::policy::Ending;
use super::workers::{Attempt, Shared};
use crate::engine::Claimed;
use crate::item::Id;
use crate::priority::Priority;

/// Takes a job to where its handler runs. It is called on the engine's thread, and must not wait.
pub(super) type Executor = Box<dyn Fn(Job) + Send>;

/// An attempt that has not begun. If it is dropped, it ends as untouched.
pub(super) struct Job(Option<Attempt>, Arc<Shared>);

impl Job {
    pub(super) fn new(attempt: Attempt, shared: Arc<Shared>) -> Self {
        Self(Some(attempt), shared)
    }

    pub(super) fn id(&self) -> Option<Id> {
        self.0.as_ref().map(|attempt| Id(attempt.item.id))
    }

    pub(super) fn is_urgent(&self) -> bool {
        (self.0.iter()).any(|attempt| attempt.item.priority == Priority::Urgent)
    }

    /// Begins the attempt, if it may still be made.
    pub(super) fn begin(mut self) -> Option<(Running, Delivery)> {
        let (shared, started) = (&self.1, Instant::now());
        let may_run = |attempt: &mut Attempt| {
            shared.may_start(started)
                && attempt.tenure.lasts(started)
                && attempt.deadline.is_none_or(|at| started < at)
        };
        let Attempt { mut item, .. } = self.0.take_if(may_run)?;
        let delivery = Delivery {
            id: Id(item.id),
            key: item.key.take(),
            priority: item.priority,
            attempt: item.attempts.saturating_add(1),
            possible_duplicate: item.unanswered,
            payload: item.payload.take().unwrap_or_default(),
        };
        let running = Running {
            item: Some(item),
            started,
            shared: shared.clone(),
        };
        Some((running, delivery))
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        if let Some(attempt) = self.0.take() {
            self.1.hand_back(attempt.item, Ending::Untouched, None);
        }
    }
}

/// An attempt that has begun. If it is dropped, it ends as unknown.
pub(super) struct Running {
    item: Option<Claimed>,
    started: Instant,
    shared: Arc<Shared>,
}

impl Running {
    pub(super) fn end(mut self, outcome: Outcome) {
        self.hand_back(|| outcome);
    }

    fn hand_back(&mut self, outcome: impl FnOnce() -> Outcome) {
        if let Some(item) = self.item.take() {
            let ran_for = Some(self.started.elapsed());
            (self.shared).hand_back(item, Ending::Handled(outcome()), ran_for);
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let cause = "the handler's future was dropped, as when its runtime shuts down";
        self.hand_back(|| Outcome::Unknown(cause.into()));
    }
}

/// Jobs that wait for a taker. Once this is dropped they end as untouched, and so do later ones.
pub(super) struct JobQueue(pub(super) Queue<Job>);

impl JobQueue {
    pub(super) fn new() -> Self {
        Self(Queue::unbounded())
    }

    pub(super) fn put(&self, job: Job) {
        let _ = self.0.put(job);
    }
}

impl Drop for JobQueue {
    fn drop(&mut self) {
        self.0.close();
        self.0.iter().for_each(drop);
    }
}
