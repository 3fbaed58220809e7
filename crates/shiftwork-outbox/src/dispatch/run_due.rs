//! Runs what is due on the caller's thread, with the same engine and rules as any dispatcher.
//! Only a handler's panic is not caught, so that a failed assertion fails its test.

use std::collections::HashSet;

use super::dispatcher::{Dispatcher, Settings};
use super::handler::{Delivery, Outcome};
use super::job::{Job, JobQueue};
use crate::error::{Error, Result};
use crate::item::Id;

pub(super) fn run(
    settings: Settings,
    mut handler: impl FnMut(&Delivery) -> Outcome,
) -> Result<usize> {
    let (mut run, waiting) = Run::start(settings)?;
    for job in waiting.0.iter() {
        if run.admits(&job)
            && let Some((running, delivery)) = job.begin()
        {
            run.calls += 1;
            running.end(run.note(delivery.id(), handler(&delivery)));
        }
    }
    let ended = run.dispatcher.begin_stop().join();
    ended.map_err(Error::other)?.map(|()| run.calls)
}

#[cfg(feature = "tokio")]
pub(super) async fn run_async<F: Future<Output = Outcome>>(
    settings: Settings,
    timeout: std::time::Duration,
    mut handler: impl FnMut(Delivery) -> F,
) -> Result<usize> {
    let timeouts = super::tasks::Timeouts::new(timeout);
    let (mut run, waiting) = Run::start(settings)?;
    while let Ok(job) = waiting.0.take_async().await {
        if run.admits(&job) {
            let (run, handler) = (&mut run, &mut handler);
            let attempt = move |delivery: Delivery| async move {
                run.calls += 1;
                run.note(delivery.id(), handler(delivery).await)
            };
            timeouts.run(job, attempt).await;
        }
    }
    let ended = run.dispatcher.begin_stop().await;
    ended.map_err(Error::other)?.map(|()| run.calls)
}

struct Run {
    dispatcher: Dispatcher,
    calls: usize,
    /// The items that the handler has put off, at no attempt's cost.
    postponed: HashSet<Id>,
}

impl Run {
    /// The queue is closed when nothing more is due.
    fn start(settings: Settings) -> Result<(Self, JobQueue)> {
        let waiting = JobQueue::new();
        let for_engine = JobQueue(waiting.0.clone());
        let execute = move |job| for_engine.put(job);
        let run = Self {
            dispatcher: Dispatcher::start_until_idle(settings, Box::new(execute))?,
            calls: 0,
            postponed: HashSet::new(),
        };
        Ok((run, waiting))
    }

    /// The run ends when an item that was put off comes back, for that could go on for ever.
    fn admits(&self, job: &Job) -> bool {
        let is_back = job.id().is_some_and(|id| self.postponed.contains(&id));
        if is_back {
            self.dispatcher.shared().stop();
        }
        !is_back
    }

    fn note(&mut self, id: Id, outcome: Outcome) -> Outcome {
        if matches!(outcome, Outcome::NotNow(_) | Outcome::Throttled(_)) {
            self.postponed.insert(id);
        }
        outcome
    }
}
