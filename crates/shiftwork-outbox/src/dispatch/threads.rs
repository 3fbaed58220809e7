//! Runs a blocking handler on a pool of threads.

use std::cell::Cell;
use std::sync::Arc;

use shiftwork::{Pool, Priority};

use super::dispatcher::{Dispatcher, MayWait, Settings};
use super::handler::{self, Delivery, Outcome};
use super::job::Job;
use crate::error::{Error, Result};

thread_local!(static IS_WORKER: Cell<bool> = const { Cell::new(false) });

type Handler = dyn Fn(&Delivery) -> Outcome + Send + Sync;

pub(super) fn start(settings: Settings, handler: Arc<Handler>) -> Result<Dispatcher> {
    let threads = settings.concurrency;
    let pool = Pool::builder()
        .name(format!("outbox-{}", settings.node.topic))
        .threads(threads..=threads)
        // An item has ended a moment before its thread is free.
        .queue_capacity(threads + settings.queue_capacity)
        .build()
        .map_err(Error::other)?;
    let execute = move |job: Job| {
        let (is_urgent, handler) = (job.is_urgent(), handler.clone());
        let run = move || {
            IS_WORKER.set(true);
            if let Some((running, delivery)) = job.begin() {
                running.end(handler::catch(|| handler(&delivery)).unwrap_or_else(|panic| panic));
            }
        };
        let started = match is_urgent {
            true => pool.task().priority(Priority::High).execute(run),
            false => pool.execute(run),
        };
        if let Err(rejected) = started {
            tracing::error!("cannot run a handler: {rejected}");
        }
    };
    // A handler would be waiting for itself.
    let is_outside = || !IS_WORKER.get();
    let may_wait = MayWait {
        in_stop: is_outside,
        in_drop: is_outside,
    };
    Dispatcher::start(settings, Box::new(execute), may_wait)
}
