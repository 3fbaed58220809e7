//! Starts a worker's thread. The spawner and the start hook are user code, so no lock is held.

use std::io;
use std::sync::Arc;

use super::serve::serve;
use crate::job::Job;
use crate::panic;
use crate::pool::roster::Worker;
use crate::pool::shared::{Queued, Shared};
use crate::primitives::thread::Builder;
use crate::task::{self, Promise, context};
use crate::wait::{self, Thread};

/// Lets a new thread begin, with a first task or without.
pub(in crate::pool) type Go = Promise<Option<Box<Queued>>>;

/// Gives a reserved worker its thread and confirms it, or takes it off the roster again.
pub(in crate::pool) fn hire(pool: &Shared, worker: &Arc<Worker>) -> io::Result<Go> {
    let go = spawn(pool, worker);
    let mut roster = pool.roster.lock();
    roster.starting -= 1;
    roster.unfinished -= 1;
    if go.is_err() {
        roster.remove(worker);
    }
    roster.largest = roster.largest.max(roster.confirmed());
    pool.follow(&roster, &mut pool.channel.freeze());
    let first_spare = roster.confirmed().checked_sub(1) == Some(roster.limits.kept());
    pool.announce(roster);
    if go.is_err() || first_spare {
        // Putters may try for the vacant place, and sleepers now have a keep-alive to count.
        pool.channel.wake_all();
    }
    go
}

/// Passes a worker's place to a new thread, if one can be had.
#[cold]
fn replace(pool: &Shared, worker: &Arc<Worker>) -> bool {
    spawn(pool, worker).map(|go| go.complete(None)).is_ok()
}

/// Keeps the pool from counting as terminated while a thread may still run user code.
struct Unfinished(Arc<Shared>);

impl Drop for Unfinished {
    fn drop(&mut self) {
        let mut roster = self.0.roster.lock();
        roster.unfinished -= 1;
        self.0.announce(roster);
    }
}

fn spawn(pool: &Shared, worker: &Arc<Worker>) -> io::Result<Go> {
    let config = &pool.config;
    let mut roster = pool.roster.lock();
    roster.threads_ever += 1;
    roster.unfinished += 1;
    let name = format!("{}-{}", config.name, roster.threads_ever);
    drop(roster);

    let unfinished = Unfinished(pool.this.upgrade().expect("the caller holds the pool"));
    let (report_start, started) = task::promise();
    let (go, first): (Go, _) = task::promise();
    let its_worker = worker.clone();
    let body = wait::enrolled(&name, move || {
        let (pool, worker) = (&unfinished.0, its_worker);
        context::set_employer(Some(pool.clone()));
        let hook = pool.config.on_thread_start.as_ref();
        let start = hook.map_or(Ok(()), |hook| or_panic(|| hook()));
        let started_well = start.is_ok();
        report_start.complete(start);
        if started_well && let Ok(first) = first.join() {
            worker.shown.lock().waker = Some(wait::waker());
            serve(pool, &worker, first.map(|first| *first), replace);
            if let Some(hook) = &pool.config.on_thread_stop {
                panic::contain(|| hook());
            }
        }
    });

    let mut builder = Builder::new().name(name.clone());
    if let Some(bytes) = config.stack_size {
        builder = builder.stack_size(bytes);
    }
    let thread = Thread(match &config.spawner {
        Some(spawner) => or_panic(|| spawner(builder, Job::new(body))),
        None => builder.spawn(body),
    }?);
    let mut roster = pool.roster.lock();
    roster.unjoined.retain(|thread| !thread.has_ended());
    roster.unjoined.push(thread);
    drop(roster);

    // A spawner's own code on the new thread can fail before the work begins, as a hook can.
    if config.on_thread_start.is_some() || config.spawner.is_some() {
        let never_ran = |_| io::Error::other("the spawner's thread did not run its work");
        started.join().map_err(never_ran)??;
    }
    worker.shown.lock().name = name;
    Ok(go)
}

fn or_panic<T>(user_code: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    panic::catch(user_code).unwrap_or_else(|panic| {
        let message = format!("panicked: {}", panic.message().unwrap_or("no message"));
        panic.dispose();
        Err(io::Error::other(message))
    })
}
