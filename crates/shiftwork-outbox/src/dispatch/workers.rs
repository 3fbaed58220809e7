//! The threads that run the handler, and the bounded queue in front of them.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use shiftwork::{Pool, Queue};

use super::handler::{self, Delivery, Handler};
use super::policy::Ending;
use crate::error::{Error, Result};
use crate::item::Id;
use crate::priority::Priority;
use crate::send_table::{Taken, Tenure};

/// The queue holds about this much work, so that a slow dispatcher does not hoard what others
/// could send.
const AHEAD: Duration = Duration::from_secs(2);

thread_local!(static IS_WORKER: Cell<bool> = const { Cell::new(false) });

/// Whether this thread runs handlers.
pub(super) fn is_worker() -> bool {
    IS_WORKER.get()
}

/// What wakes the coordinator.
pub(super) enum Signal {
    /// A flag has changed.
    Wake,
    /// With how long the handler ran, if it did.
    Ended(Taken, Ending, Option<Duration>),
}

/// What a dispatcher's threads share.
pub(super) struct Shared {
    /// The items in flight bound its length.
    pub(super) signals: Queue<Signal>,
    pub(super) should_look: AtomicBool,
    pub(super) is_paused: AtomicBool,
    pub(super) is_stopping: AtomicBool,
}

impl Shared {
    pub(super) fn new() -> Self {
        Self {
            signals: Queue::unbounded(),
            should_look: AtomicBool::new(false),
            is_paused: AtomicBool::new(false),
            is_stopping: AtomicBool::new(false),
        }
    }

    /// Sets one of the flags, and wakes the coordinator unless it was set already.
    pub(super) fn raise(&self, flag: &AtomicBool) {
        if !flag.swap(true, Ordering::SeqCst) {
            self.send(Signal::Wake);
        }
    }

    pub(super) fn is_halted(&self) -> bool {
        self.is_paused.load(Ordering::SeqCst) || self.is_stopping.load(Ordering::SeqCst)
    }

    fn send(&self, signal: Signal) {
        // The queue is never closed.
        let _ = self.signals.put(signal);
    }
}

pub(super) struct Workers {
    pool: Pool,
    handler: Arc<Handler>,
    shared: Arc<Shared>,
    threads: usize,
    queue_capacity: usize,
    /// A moving average of the handler's time.
    pace: Option<Duration>,
}

impl Workers {
    pub(super) fn new(
        topic: &str,
        threads: usize,
        queue_capacity: usize,
        handler: Arc<Handler>,
        shared: Arc<Shared>,
    ) -> Result<Self> {
        let pool = Pool::builder()
            .name(format!("outbox-{topic}"))
            .threads(threads..=threads)
            // An item has ended a moment before its thread is free.
            .queue_capacity(threads + queue_capacity)
            .build()
            .map_err(Error::other)?;
        Ok(Self {
            pool,
            handler,
            shared,
            threads,
            queue_capacity,
            pace: None,
        })
    }

    /// How many items may be in flight now.
    pub(super) fn window(&self) -> usize {
        let rounds = self.pace.map_or(0.0, |pace| AHEAD.div_duration_f64(pace));
        self.threads
            + self
                .queue_capacity
                .min((rounds * self.threads as f64) as usize)
    }

    /// About how long so many items will take.
    pub(super) fn time_for(&self, items: usize) -> Duration {
        self.pace.unwrap_or_default() * items.div_ceil(self.threads) as u32
    }

    pub(super) fn note_pace(&mut self, ran_for: Duration) {
        self.pace = Some(self.pace.map_or(ran_for, |pace| (pace * 7 + ran_for) / 8));
    }

    /// Runs the handler on an item that was `asked` for in this `tenure`, when the database's time
    /// was `now`. Exactly one `Ended` follows.
    pub(super) fn start(&self, item: Taken, now: i64, asked: Instant, tenure: Arc<Tenure>) {
        let life = item
            .expires_at
            .map(|at| Duration::from_millis(at.abs_diff(now)));
        let is_urgent = item.priority == Priority::Urgent;
        let attempt = Attempt {
            item: Some(item),
            deadline: life.and_then(|life| asked.checked_add(life)),
            tenure,
            shared: self.shared.clone(),
        };
        let handler = self.handler.clone();
        let run = move || attempt.run(&*handler);
        let started = if is_urgent {
            self.pool
                .task()
                .priority(shiftwork::Priority::High)
                .execute(run)
        } else {
            self.pool.execute(run)
        };
        if let Err(rejected) = started {
            tracing::error!("cannot run a handler: {rejected}");
        }
    }
}

/// An item on its way to a thread. If it never gets there, it ends as untouched.
struct Attempt {
    item: Option<Taken>,
    deadline: Option<Instant>,
    /// After it another node may have sent the item, and this would be an unmarked repeat.
    tenure: Arc<Tenure>,
    shared: Arc<Shared>,
}

impl Attempt {
    fn run(mut self, handler: &Handler) {
        IS_WORKER.set(true);
        let started = Instant::now();
        let may_run = !self.shared.is_halted()
            && self.tenure.lasts(started)
            && self.deadline.is_none_or(|at| started < at);
        let Some(mut item) = self.item.take_if(|_| may_run) else {
            return;
        };
        let delivery = Delivery {
            id: Id(item.id),
            key: item.key.take(),
            priority: item.priority,
            attempt: item.attempts.saturating_add(1),
            possible_duplicate: item.unanswered,
            payload: item.payload.take().unwrap_or_default(),
        };
        let ending = Ending::Handled(handler::run(handler, &delivery));
        self.shared
            .send(Signal::Ended(item, ending, Some(started.elapsed())));
    }
}

impl Drop for Attempt {
    fn drop(&mut self) {
        if let Some(item) = self.item.take() {
            self.shared
                .send(Signal::Ended(item, Ending::Untouched, None));
        }
    }
}
