//! Runs an async handler on the user's tokio runtime, a task for each attempt.
//!
//! The engine keeps its own threads, so leases are renewed and outcomes recorded whatever the
//! runtime does. Timeouts have a thread too: the runtime may have no timers, or a paused clock.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use shiftwork::{Task, Timer};
use tokio::runtime::{Handle, RuntimeFlavor};
use tokio::sync::Semaphore;

use super::dispatcher::{Dispatcher, MayWait, Settings};
use super::handler::{self, Delivery, Outcome};
use super::job::{Job, JobQueue};
use super::workers::Shared;
use crate::error::{Error, Result};

pub(super) fn start<F>(
    settings: Settings,
    timeout: Duration,
    handler: impl Fn(Delivery) -> F + Send + Sync + 'static,
) -> Result<Dispatcher>
where
    F: Future<Output = Outcome> + Send + 'static,
{
    let runtime = Handle::try_current()
        .map_err(|_| Error::invalid("start_async must be called inside a tokio runtime"))?;
    let may_wait = MayWait {
        in_stop: match runtime.runtime_flavor() {
            RuntimeFlavor::MultiThread => || tokio::task::try_id().is_none(),
            _ => || false,
        },
        in_drop: || false,
    };
    let waiting = [JobQueue::new(), JobQueue::new()];
    let [urgent, others] = waiting.each_ref().map(|waiting| waiting.0.clone());
    let slots = Semaphore::new(settings.concurrency);
    let common = Arc::new((urgent, others, slots, Timeouts::new(timeout), handler));

    let (spawner, (alive, ended)) = (runtime.clone(), shiftwork::task::promise::<()>());
    let execute = move |job: Job| {
        let _alive = &alive;
        let (urgent, others, ..) = &*common;
        let _ = if job.is_urgent() { urgent } else { others }.put(job);
        // A task takes the job that is first once it has a slot, so an urgent one overtakes.
        let common = common.clone();
        spawner.spawn(async move {
            let (urgent, others, slots, timeouts, handler) = &*common;
            let _slot = slots.acquire().await;
            if let Ok(job) = urgent.try_take().or_else(|_| others.try_take()) {
                let attempt = |delivery| catch_panic(async move { handler(delivery).await });
                timeouts.run(job, attempt).await;
            }
        });
    };
    let dispatcher = Dispatcher::start(settings, Box::new(execute), may_wait)?;
    let sentinel = Sentinel {
        shared: dispatcher.shared().clone(),
        _waiting: waiting,
    };
    runtime.spawn(async move {
        let _sentinel = sentinel;
        let _ = ended.await;
    });
    Ok(dispatcher)
}

async fn catch_panic(attempt: impl Future<Output = Outcome>) -> Outcome {
    let mut attempt = pin!(attempt);
    poll_fn(|context| handler::catch(|| attempt.as_mut().poll(context)).unwrap_or_else(Poll::Ready))
        .await
}

/// Lives in a task until the engine ends. If the runtime shuts down first, it drops this, which
/// stops the dispatcher and returns the jobs that waited.
struct Sentinel {
    shared: Arc<Shared>,
    _waiting: [JobQueue; 2],
}

impl Drop for Sentinel {
    fn drop(&mut self) {
        self.shared.stop();
    }
}

/// Runs attempts, each for a limited time.
pub(super) struct Timeouts {
    timer: Timer,
    timeout: Duration,
}

impl Timeouts {
    pub(super) fn new(timeout: Duration) -> Self {
        let timer = Timer::builder().name("outbox-timeouts").build();
        Self { timer, timeout }
    }

    /// The handler's future is gone before its item is handed back, so that it cannot overlap the
    /// next attempt at that item or at its order key.
    pub(super) async fn run<F: Future<Output = Outcome>>(
        &self,
        job: Job,
        handler: impl FnOnce(Delivery) -> F,
    ) {
        let Some((running, delivery)) = job.begin() else {
            return;
        };
        let outcome = match self.timer.submit_after(self.timeout, || ()) {
            Ok(timeout) => {
                self.race(Deadline(timeout), async { handler(delivery).await })
                    .await
            }
            Err(rejected) => Outcome::Retry(format!("cannot set a timeout: {rejected}")),
        };
        running.end(outcome);
    }

    async fn race(
        &self,
        mut deadline: Deadline,
        attempt: impl Future<Output = Outcome>,
    ) -> Outcome {
        let mut attempt = pin!(attempt);
        let timed_out =
            |_| Outcome::Unknown(format!("the handler timed out after {:?}", self.timeout));
        poll_fn(|context| match attempt.as_mut().poll(context) {
            Poll::Pending => Pin::new(&mut deadline.0).poll(context).map(timed_out),
            ready => ready,
        })
        .await
    }
}

/// Frees its place in the timer when it is dropped.
struct Deadline(Task<()>);

impl Drop for Deadline {
    fn drop(&mut self) {
        self.0.cancel();
    }
}
