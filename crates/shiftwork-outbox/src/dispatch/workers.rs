//! The engine's client for a handler: it counts the attempts in flight, and gathers their endings.

use std::mem;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use shiftwork_store::Tx;

use super::commit::Outcomes;
use super::handler::Outcome;
use super::job::{Executor, Job};
use super::policy::{Ending, Policy};
use super::rest::Rest;
use crate::engine::{Claimed, Client, Node, Room, Route, Tenure, Wakeup, guard};
use crate::priority::Priority;
use crate::{control, intake};

/// The queue holds about this much work, so that a slow dispatcher does not hoard what others
/// could send.
const AHEAD: Duration = Duration::from_secs(2);
/// A commit that took longer met an outage, and says nothing of the next.
const LONGEST_COMMIT: Duration = Duration::from_millis(20);

/// What a dispatcher's threads share.
pub(super) struct Shared {
    pub(super) topic: String,
    pub(super) policy: Arc<Policy>,
    pub(super) wakeup: Arc<Wakeup>,
    /// Items that are back from the executor, with how long the handler ran, if it did.
    returned: Mutex<Vec<(Claimed, Ending, Option<Duration>)>>,
    rest: Rest,
    is_paused: AtomicBool,
    is_stopped: AtomicBool,
    has_intake: AtomicBool,
}

impl Shared {
    pub(super) fn new(topic: &str, policy: Arc<Policy>, wakeup: Arc<Wakeup>) -> Self {
        Self {
            topic: topic.to_owned(),
            policy,
            wakeup,
            returned: Mutex::default(),
            rest: Rest::default(),
            is_paused: AtomicBool::new(false),
            is_stopped: AtomicBool::new(false),
            has_intake: AtomicBool::new(false),
        }
    }

    /// Adds to the watcher's look at the queues, and wakes the engine if it has anything to do.
    pub(super) fn look(&self, tx: &mut Tx<'_>, is_due: bool) -> shiftwork_store::Result<()> {
        let (is_paused, rest) = control::pause_and_rest(tx, &self.topic)?;
        if let Some(rest) = rest {
            self.rest.follow(rest, tx.clock());
        }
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

    /// Starts no more attempts, and has the engine end once all are recorded.
    pub(super) fn stop(&self) {
        self.is_stopped.store(true, Ordering::SeqCst);
        self.wakeup.stop();
    }

    pub(super) fn is_stopped(&self) -> bool {
        self.is_stopped.load(Ordering::SeqCst)
    }

    /// Whether the commit that comes next has work to do even if no attempt has ended.
    fn needs_commit(&self) -> bool {
        self.has_intake.load(Ordering::SeqCst)
    }

    pub(super) fn may_start(&self, now: Instant) -> bool {
        !self.is_halted() && self.rest.ends_at() <= Some(now)
    }

    fn is_halted(&self) -> bool {
        self.is_paused.load(Ordering::SeqCst) || self.is_stopped()
    }

    pub(super) fn hand_back(&self, item: Claimed, ending: Ending, ran_for: Option<Duration>) {
        if let Ending::Handled(Outcome::Throttled(rest)) = ending {
            self.rest.begin(rest);
        }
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
    executor: Executor,
    shared: Arc<Shared>,
    node: Arc<Node>,
    routes: Arc<[Route]>,
    concurrency: usize,
    queue_capacity: usize,
    /// A moving average of the handler's time. Nothing is claimed ahead without one.
    pace: Option<Duration>,
    /// Items that are with the executor.
    running: usize,
    /// Those that are back and not yet in a commit, and since when there have been any.
    ended: Vec<(Claimed, Ending)>,
    ended_since: Option<Instant>,
    /// Whether it has started an attempt or moved rows of the intake table, and whether a commit has
    /// failed. Its owner resets them.
    pub(super) has_worked: bool,
    pub(super) has_failed: bool,
}

impl Workers {
    pub(super) fn new(
        concurrency: usize,
        queue_capacity: usize,
        executor: Executor,
        shared: &Arc<Shared>,
        node: &Arc<Node>,
    ) -> Self {
        Self {
            executor,
            shared: shared.clone(),
            node: node.clone(),
            routes: Priority::ALL.map(|it| (String::new(), it)).into(),
            concurrency,
            queue_capacity,
            pace: None,
            running: 0,
            ended: Vec::new(),
            ended_since: None,
            has_worked: false,
            has_failed: false,
        }
    }

    /// How many items may be in flight now.
    fn window(&self) -> usize {
        let rounds = self.pace.map_or(0.0, |pace| AHEAD.div_duration_f64(pace));
        self.concurrency + (self.queue_capacity).min((rounds * self.concurrency as f64) as usize)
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
            return self.shared.needs_commit().then(Instant::now);
        }
        let since = *self.ended_since.get_or_insert_with(Instant::now);
        let wait = last_commit.min(LONGEST_COMMIT) / 2;
        let needed = self.pace.unwrap_or_default() * self.running.div_ceil(self.concurrency) as u32;
        let is_worth_it = self.running > 0 && needed <= wait;
        Some(if is_worth_it { since + wait } else { since })
    }

    fn is_idle(&self) -> bool {
        let has_chores = self.shared.needs_commit() && !self.shared.is_stopped();
        self.running == 0 && self.ended.is_empty() && !has_chores
    }

    fn new_commit(&self) -> Outcomes {
        Outcomes {
            shared: self.shared.clone(),
            tenure: self.node.tenure(),
            asked: Instant::now(),
            ended: Vec::new(),
            has_moved_rows: false,
            now: 0,
            drains_intake: self.shared.has_intake.swap(false, Ordering::SeqCst),
        }
    }

    fn fill(&mut self, commit: &mut Outcomes) {
        commit.ended.append(&mut self.ended);
        self.ended_since = None;
    }

    fn room(&self) -> Room {
        let shared = &self.shared;
        // An engine that is to end does not wait for a rest to be over.
        let is_closed = match shared.wakeup.stopping_since() {
            Some(_) => !shared.may_start(Instant::now()),
            None => shared.is_paused.load(Ordering::SeqCst),
        };
        let window = if is_closed { 0 } else { self.window() };
        Room {
            slots: window.saturating_sub(self.running),
            not_before: shared.rest.ends_at(),
            routes: self.routes.clone(),
        }
    }

    fn is_halted(&self) -> bool {
        self.shared.is_halted()
    }

    fn start(&mut self, attempt: Attempt) {
        self.running += 1;
        self.has_worked = true;
        (self.executor)(Job::new(attempt, self.shared.clone()));
    }

    fn abandon(&mut self, attempt: Attempt) {
        self.ended.push((attempt.item, Ending::Untouched));
    }

    fn finish(&mut self, commit: &mut Outcomes, is_committed: bool) {
        if is_committed {
            self.has_worked |= commit.has_moved_rows;
            (commit.rests()).for_each(|_| self.shared.rest.note_commit(commit.now));
        } else {
            self.has_failed = true;
            self.ended.append(&mut commit.ended);
        }
    }
}
