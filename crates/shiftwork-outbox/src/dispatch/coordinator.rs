//! The thread that stands between the table and the workers.
//!
//! It works in turns, each one commit. While a turn is not on disk, no new attempt starts, and the
//! outcomes that come in meanwhile make up the next. It *looks* at the table, with a read, when an
//! enqueue is announced, at every poll, and when something is to come due.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use shiftwork_store::{Error, Store};

use super::policy::{Ending, Policy};
use super::shares::Shares;
use super::turn::{Turn, Turned};
use super::workers::{Shared, Signal, Workers};
use crate::send_table::{self, Lane, Node, Taken, Tenure};
use crate::{control, enqueue};

/// A lane may look due and give nothing, because another node has its rows locked.
const LOOK_AGAIN: Duration = Duration::from_millis(20);
/// A turn that took longer met an outage, and says nothing of the next.
const MAX_TURN: Duration = Duration::from_millis(20);
const AFTER_ERROR: Duration = Duration::from_secs(1);

pub(super) struct Coordinator {
    store: Store,
    topic: Arc<str>,
    policy: Arc<Policy>,
    shared: Arc<Shared>,
    workers: Workers,
    node: Node,
    shares: Shares,
    /// Items that are with the workers.
    running: usize,
    /// Those that are back, and not yet recorded.
    ended: Vec<(Taken, Ending)>,
    due: Vec<Lane>,
    has_intake: bool,
    look_at: Option<Instant>,
    turn_took: Duration,
}

impl Coordinator {
    pub(super) fn new(
        store: Store,
        topic: &str,
        policy: Arc<Policy>,
        shared: Arc<Shared>,
        workers: Workers,
        node: Node,
    ) -> Self {
        Self {
            store,
            topic: topic.into(),
            policy,
            shared,
            workers,
            node,
            shares: Shares::default(),
            running: 0,
            ended: Vec::new(),
            due: Vec::new(),
            has_intake: false,
            look_at: None,
            turn_took: Duration::ZERO,
        }
    }

    /// Returns once it is told to stop and every outcome is recorded.
    pub(super) fn run(mut self) {
        while !(self.is_stopping() && self.running == 0 && self.ended.is_empty()) {
            self.receive(self.has_work().then(Instant::now).or(self.look_at));
            self.gather();
            let is_time = self.look_at.take_if(|at| *at <= Instant::now()).is_some();
            if self.shared.should_look.swap(false, Ordering::SeqCst) || is_time {
                self.look();
            }
            if self.has_work() {
                self.take_turn();
            }
        }
    }

    fn is_stopping(&self) -> bool {
        self.shared.is_stopping.load(Ordering::SeqCst)
    }

    fn room(&self) -> usize {
        let may_take = self.node.holder().is_some() && self.node.tenure().lasts(Instant::now());
        if self.shared.is_halted() || !may_take {
            return 0;
        }
        self.workers.window().saturating_sub(self.running)
    }

    fn has_work(&self) -> bool {
        !self.ended.is_empty() || self.has_intake || (!self.due.is_empty() && self.room() > 0)
    }

    /// A commit costs much the same however little it carries, so this waits for handlers that
    /// should end in a fraction of its time.
    fn gather(&mut self) {
        let patience = self.turn_took.min(MAX_TURN) / 2;
        if self.ended.is_empty() || self.workers.time_for(self.running) > patience {
            return;
        }
        let deadline = Instant::now() + patience;
        while self.running > 0 && Instant::now() < deadline {
            self.receive(Some(deadline));
        }
    }

    /// Takes in the signals that have come. If there are none, it waits for one until `deadline`.
    fn receive(&mut self, deadline: Option<Instant>) {
        let (queue, mut signals) = (&self.shared.signals, Vec::new());
        let _ = match deadline.map(|at| at.saturating_duration_since(Instant::now())) {
            Some(wait) => queue.take_batch_timeout(&mut signals, usize::MAX, wait),
            None => queue.take_batch(&mut signals, usize::MAX),
        };
        for signal in signals {
            if let Signal::Ended(item, ending, ran_for) = signal {
                self.running -= 1;
                self.ended.push((item, ending));
                if let Some(ran_for) = ran_for {
                    self.workers.note_pace(ran_for);
                }
            }
        }
    }

    fn look(&mut self) {
        if self.is_stopping() || self.node.holder().is_none() {
            return;
        }
        let topic = &*self.topic;
        let seen = self.store.read(|tx| {
            let lanes = send_table::lanes(tx, topic)?;
            Ok((
                tx.now(),
                lanes,
                control::is_paused(tx, topic)?,
                enqueue::has_intake(tx, topic)?,
            ))
        });
        let (now, lanes, is_paused, has_intake) = match seen {
            Ok(seen) => seen,
            Err(error) => return self.report(&error),
        };
        self.shared.is_paused.store(is_paused, Ordering::SeqCst);
        self.has_intake = has_intake;
        let (due, later): (Vec<_>, Vec<_>) = lanes.into_iter().partition(|lane| lane.due <= now);
        self.due = due;
        if let Some(next) = later.iter().map(|lane| lane.due).min() {
            self.look_within(Duration::from_millis(next.abs_diff(now)));
        }
    }

    fn look_within(&mut self, wait: Duration) {
        self.look_at = self
            .look_at
            .into_iter()
            .chain(Instant::now().checked_add(wait))
            .min();
    }

    fn take_turn(&mut self) {
        let turn = Arc::new(Turn {
            ended: std::mem::take(&mut self.ended),
            drains_intake: std::mem::take(&mut self.has_intake),
            holder: self.node.holder(),
            wants: self.shares.plan(&self.due),
            room: self.room(),
        });
        let (asked, tenure) = (Instant::now(), self.node.tenure());
        let (this, topic, policy) = (turn.clone(), self.topic.clone(), self.policy.clone());
        match self
            .store
            .write_retrying(move |tx| this.run(tx, &topic, &policy))
            .wait()
        {
            Ok(turned) => self.follow(turned, asked, &tenure),
            Err(error) => {
                self.report(&error);
                // Left unrecorded, they are recovered as unknown by the next dispatcher.
                if !self.is_stopping() {
                    self.ended.clone_from(&turn.ended);
                    std::thread::sleep(AFTER_ERROR);
                }
            }
        }
    }

    fn follow(&mut self, turned: Turned, asked: Instant, tenure: &Arc<Tenure>) {
        self.turn_took = asked.elapsed();
        self.due.retain(|lane| !turned.drained.contains(lane));
        if turned.has_rescheduled || !turned.drained.is_empty() {
            self.look_within(LOOK_AGAIN);
        }
        self.running += turned.taken.len();
        for item in turned.taken {
            self.shares.note(item.priority, &self.due);
            self.workers.start(item, turned.now, asked, tenure.clone());
        }
    }

    /// The next poll tries again. The store reports outages itself.
    fn report(&self, error: &Error) {
        if !error.is_unavailable() {
            tracing::error!(topic = &*self.topic, "cannot dispatch: {error}");
        }
    }
}
