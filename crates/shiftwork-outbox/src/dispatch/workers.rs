//! The engine's client for a handler: the threads that run it, and the bounded queue before them.

use std::cell::Cell;
use std::mem;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use shiftwork::Pool;
use shiftwork_store::Tx;

use super::commit::Outcomes;
use super::handler::{self, Delivery, Handler, Outcome};
use super::policy::{Ending, Policy};
use crate::engine::{Claimed, Client, Node, Room, Route, Tenure, Wakeup, guard};
use crate::error::{Error, Result};
use crate::item::Id;
use crate::priority::Priority;
use crate::{control, intake};

/// The queue holds about this much work, so that a slow dispatcher does not hoard what others
/// could send.
const AHEAD: Duration = Duration::from_secs(2);
/// A commit that took longer met an outage, and says nothing of the next.
const LONGEST_COMMIT: Duration = Duration::from_millis(20);
/// A longer rest counts as this, so that adding it to the time cannot overflow.
const LONGEST_REST: Duration = Duration::from_secs(365 * 24 * 3600);

thread_local!(static IS_WORKER: Cell<bool> = const { Cell::new(false) });

/// Whether this thread runs handlers.
pub(super) fn is_worker() -> bool {
    IS_WORKER.get()
}

/// What a dispatcher's threads share.
pub(super) struct Shared {
    pub(super) topic: String,
    pub(super) policy: Arc<Policy>,
    pub(super) wakeup: Arc<Wakeup>,
    /// Items that are back from the threads, with how long the handler ran, if it did.
    returned: Mutex<Vec<(Claimed, Ending, Option<Duration>)>>,
    /// A handler has said that the receiver is throttling until then.
    rests_until: Mutex<Option<Instant>>,
    is_paused: AtomicBool,
    has_intake: AtomicBool,
}

impl Shared {
    pub(super) fn new(topic: &str, policy: Arc<Policy>, wakeup: Arc<Wakeup>) -> Self {
        Self {
            topic: topic.to_owned(),
            policy,
            wakeup,
            returned: Mutex::default(),
            rests_until: Mutex::default(),
            is_paused: AtomicBool::new(false),
            has_intake: AtomicBool::new(false),
        }
    }

    /// Adds to the watcher's look at the queues, and wakes the engine if it has anything to do.
    pub(super) fn look(&self, tx: &mut Tx<'_>, is_due: bool) -> shiftwork_store::Result<()> {
        let is_paused = control::is_paused(tx, &self.topic)?;
        self.is_paused.store(is_paused, Ordering::SeqCst);
        if intake::last_row(tx, &self.topic)?.is_some() {
            self.has_intake.store(true, Ordering::SeqCst);
            self.wakeup.poll();
        }
        if is_due && !is_paused {
            self.wakeup.work();
        }
        Ok(())
    }

    fn is_halted(&self) -> bool {
        self.is_paused.load(Ordering::SeqCst) || self.wakeup.stopping_since().is_some()
    }

    fn hand_back(&self, item: Claimed, ending: Ending, ran_for: Option<Duration>) {
        let mut returned = guard(&self.returned);
        returned.push((item, ending, ran_for));
        let is_first = returned.len() == 1;
        drop(returned);
        if is_first {
            self.wakeup.poll();
        }
    }
}

/// An item that is claimed for the handler.
pub(super) struct Attempt {
    pub(super) item: Claimed,
    pub(super) deadline: Option<Instant>,
    /// After it another node may have sent the item, and this would be an unmarked repeat.
    pub(super) tenure: Arc<Tenure>,
}

pub(super) struct Workers {
    pool: Pool,
    handler: Arc<Handler>,
    shared: Arc<Shared>,
    node: Arc<Node>,
    routes: Arc<[Route]>,
    threads: usize,
    queue_capacity: usize,
    /// A moving average of the handler's time. Nothing is claimed ahead without one.
    pace: Option<Duration>,
    /// Items that are with the threads.
    running: usize,
    /// Those that are back and not yet in a commit, and since when there have been any.
    ended: Vec<(Claimed, Ending)>,
    ended_since: Option<Instant>,
}

impl Workers {
    pub(super) fn new(
        threads: usize,
        queue_capacity: usize,
        handler: Arc<Handler>,
        shared: &Arc<Shared>,
        node: &Arc<Node>,
    ) -> Result<Self> {
        let pool = Pool::builder()
            .name(format!("outbox-{}", shared.topic))
            .threads(threads..=threads)
            // An item has ended a moment before its thread is free.
            .queue_capacity(threads + queue_capacity)
            .build()
            .map_err(Error::other)?;
        Ok(Self {
            pool,
            handler,
            shared: shared.clone(),
            node: node.clone(),
            routes: Priority::ALL.map(|it| (String::new(), it)).into(),
            threads,
            queue_capacity,
            pace: None,
            running: 0,
            ended: Vec::new(),
            ended_since: None,
        })
    }

    /// How many items may be in flight now.
    fn window(&self) -> usize {
        let rounds = self.pace.map_or(0.0, |pace| AHEAD.div_duration_f64(pace));
        self.threads + (self.queue_capacity).min((rounds * self.threads as f64) as usize)
    }
}

impl Client for Workers {
    type Commit = Outcomes;

    fn poll(&mut self) {
        let returned = mem::take(&mut *guard(&self.shared.returned));
        for (item, ending, ran_for) in returned {
            self.pace = match (&ending, ran_for) {
                (Ending::Handled(Outcome::Throttled(_)), _) => None,
                (_, Some(time)) => Some(self.pace.map_or(time, |pace| (pace * 7 + time) / 8)),
                (_, None) => self.pace,
            };
            self.running -= 1;
            self.ended.push((item, ending));
        }
    }

    /// A commit costs much the same however little it carries, so this waits for handlers that
    /// should end in a fraction of its time.
    fn record_at(&mut self, last_commit: Duration) -> Option<Instant> {
        if self.ended.is_empty() {
            return (self.shared.has_intake.load(Ordering::SeqCst)).then(Instant::now);
        }
        let since = *self.ended_since.get_or_insert_with(Instant::now);
        let wait = last_commit.min(LONGEST_COMMIT) / 2;
        let needed = self.pace.unwrap_or_default() * self.running.div_ceil(self.threads) as u32;
        let is_worth_it = self.running > 0 && needed <= wait;
        Some(if is_worth_it { since + wait } else { since })
    }

    fn is_idle(&self) -> bool {
        self.running == 0 && self.ended.is_empty()
    }

    fn new_commit(&self) -> Outcomes {
        Outcomes {
            shared: self.shared.clone(),
            tenure: self.node.tenure(),
            asked: Instant::now(),
            ended: Vec::new(),
            drains_intake: self.shared.has_intake.swap(false, Ordering::SeqCst),
        }
    }

    fn fill(&mut self, commit: &mut Outcomes) {
        commit.ended.append(&mut self.ended);
        self.ended_since = None;
    }

    fn room(&self) -> Room {
        let window = if self.shared.is_halted() {
            0
        } else {
            self.window()
        };
        Room {
            slots: window.saturating_sub(self.running),
            not_before: *guard(&self.shared.rests_until),
            routes: self.routes.clone(),
        }
    }

    fn start(&mut self, attempt: Attempt) {
        self.running += 1;
        let is_urgent = attempt.item.priority == Priority::Urgent;
        let (job, handler) = (
            Job(Some(attempt), self.shared.clone()),
            self.handler.clone(),
        );
        let run = move || job.run(&*handler);
        let started = match is_urgent {
            true => (self.pool.task().priority(shiftwork::Priority::High)).execute(run),
            false => self.pool.execute(run),
        };
        if let Err(rejected) = started {
            tracing::error!("cannot run a handler: {rejected}");
        }
    }

    fn abandon(&mut self, attempt: Attempt) {
        self.ended.push((attempt.item, Ending::Untouched));
    }

    fn finish(&mut self, commit: &mut Outcomes, is_committed: bool) {
        if !is_committed {
            self.ended.append(&mut commit.ended);
        }
    }
}

/// An attempt on its way to a thread. If it never gets there, it ends as untouched.
struct Job(Option<Attempt>, Arc<Shared>);

impl Job {
    fn run(mut self, handler: &Handler) {
        IS_WORKER.set(true);
        let (shared, started) = (&self.1, Instant::now());
        let may_run = |attempt: &mut Attempt| {
            !shared.is_halted()
                && *guard(&shared.rests_until) <= Some(started)
                && attempt.tenure.lasts(started)
                && attempt.deadline.is_none_or(|at| started < at)
        };
        let Some(Attempt { mut item, .. }) = self.0.take_if(may_run) else {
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
        let outcome = handler::run(handler, &delivery);
        if let Outcome::Throttled(rest) = outcome {
            let mut rests_until = guard(&shared.rests_until);
            *rests_until = rests_until.max(Some(Instant::now() + rest.min(LONGEST_REST)));
        }
        shared.hand_back(item, Ending::Handled(outcome), Some(started.elapsed()));
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        if let Some(attempt) = self.0.take() {
            self.1.hand_back(attempt.item, Ending::Untouched, None);
        }
    }
}
