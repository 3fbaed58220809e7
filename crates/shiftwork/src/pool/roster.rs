//! Who works for a pool.
//!
//! A worker is entered as *starting* before its thread is spawned, so that the limits hold, and is
//! *confirmed* once the thread runs. Only a confirmed worker can be relied on to serve the queue.

use std::sync::Arc;
use std::task::Waker;
use std::time::Instant;

use super::config::Limits;
use super::keys::Keys;
use crate::primitives::Mutex;
use crate::primitives::atomic::{AtomicU8, AtomicU64, Ordering};
use crate::wait::{self, Deadline, Thread};
use crate::workers::{WorkerState, WorkerStats};

pub(super) struct Roster {
    pub(super) limits: Limits,
    pub(super) workers: Vec<Arc<Worker>>,
    /// How many of the workers are not confirmed.
    pub(super) starting: usize,
    pub(super) largest: usize,
    /// For numbering them.
    pub(super) threads_ever: u64,
    /// Threads that have not finished, and spawns that are under way. Termination waits for both.
    pub(super) unfinished: usize,
    pub(super) unjoined: Vec<Thread>,
    /// Termination has been given up, and nobody is to wait for it again.
    pub(super) detached: bool,
    pub(super) idle_waiters: usize,
    /// How often those waiters have been released.
    pub(super) idle_moments: u64,
    pub(super) keys: Keys,
    /// Workers that have joined a task which waits for its key, and wait for that to be passed on.
    pub(super) key_waiters: usize,
    /// The queue's own capacity, while it has been lifted for a shutdown.
    pub(super) nominal_capacity: Option<usize>,
}

impl Roster {
    pub(super) fn new(limits: Limits) -> Self {
        Self {
            limits,
            workers: Vec::new(),
            starting: 0,
            largest: 0,
            threads_ever: 0,
            unfinished: 0,
            unjoined: Vec::new(),
            detached: false,
            idle_waiters: 0,
            idle_moments: 0,
            keys: Keys::default(),
            key_waiters: 0,
            nominal_capacity: None,
        }
    }

    pub(super) fn confirmed(&self) -> usize {
        self.workers.len() - self.starting
    }

    /// When a worker that has been idle `since` then is to leave.
    pub(super) fn retirement(&self, since: Instant) -> Deadline {
        match self.confirmed() {
            threads if threads > self.limits.max => Deadline::At(since),
            threads if threads > self.limits.kept() => {
                Deadline::since(since, self.limits.keep_alive)
            }
            _ => Deadline::Never,
        }
    }

    /// Enters a starting worker. Its spawn is now under way.
    pub(super) fn reserve(&mut self) -> Arc<Worker> {
        let worker = Arc::new(Worker {
            activity: AtomicU8::new(Activity::Running as u8),
            completed: AtomicU64::new(0),
            shown: Mutex::default(),
        });
        self.workers.push(worker.clone());
        self.starting += 1;
        self.unfinished += 1;
        worker
    }

    pub(super) fn remove(&mut self, worker: &Worker) {
        self.workers.retain(|other| !std::ptr::eq(&**other, worker));
    }

    /// Counts the free workers, up to `enough`. No task is claimed while the channel is frozen.
    pub(super) fn free_workers(&self, enough: usize) -> usize {
        let workers = self.workers.iter();
        workers
            .filter(|worker| !worker.is(Activity::Running))
            .take(enough)
            .count()
    }
}

#[derive(Clone, Copy)]
pub(super) enum Activity {
    /// Set under the channel's front lock, as the task is taken.
    Running,
    /// Its task counts as completed, though the result may still be on its way.
    Free,
    /// It has come back to the queue and found nothing.
    Idle,
}

/// Only the worker's own thread writes the atomics, so they stay in its cache.
#[repr(align(128))]
pub(super) struct Worker {
    activity: AtomicU8,
    completed: AtomicU64,
    pub(super) shown: Mutex<Shown>,
}

#[derive(Default)]
pub(super) struct Shown {
    pub(super) name: String,
    pub(super) waker: Option<Waker>,
    pub(super) task: Option<Arc<str>>,
    /// When a task began, and the count of completed tasks then, which tells whether it is this one.
    pub(super) began: Option<(Instant, u64)>,
}

impl Worker {
    #[inline(always)]
    pub(super) fn set(&self, activity: Activity) {
        // Release pairs with the Acquire in `is`: whoever finds the worker idle sees its tasks' effects.
        self.activity.store(activity as u8, Ordering::Release);
    }

    pub(super) fn is(&self, activity: Activity) -> bool {
        self.activity.load(Ordering::Acquire) == activity as u8
    }

    #[inline(always)]
    pub(super) fn completed(&self) -> u64 {
        self.completed.load(Ordering::Relaxed)
    }

    #[inline(always)]
    pub(super) fn complete_task(&self) {
        self.completed
            .store(self.completed() + 1, Ordering::Relaxed);
        self.set(Activity::Free);
    }

    pub(super) fn stats(&self) -> WorkerStats {
        let mut shown = self.shown.lock();
        let (running, completed, now) = (self.is(Activity::Running), self.completed(), wait::now());
        let running_for = running.then(|| {
            shown.began.take_if(|began| began.1 != completed);
            now - shown.began.get_or_insert((now, completed)).0
        });
        WorkerStats {
            name: shown.name.clone(),
            state: if running {
                WorkerState::Running
            } else {
                WorkerState::Idle
            },
            task: shown.task.as_deref().map(str::to_owned),
            running_for,
        }
    }
}
