//! Decides what becomes of a task: a new thread, the queue, a wait or the when-full policy.

use std::future::poll_fn;
use std::io;
use std::task::Poll;
use std::time::Duration;

use super::config::{Priority, WhenFull};
use super::roster::Roster;
use super::sampling::Stamp;
use super::shared::{FrozenQueue, Queued, Shared};
use super::worker;
use crate::channel::RoomWait;
use crate::executor::{self, Refusal, RejectReason, Rejected};
use crate::job::Job;
use crate::sync::atomic::Ordering;
use crate::task::{self, TaskError, context};
use crate::wait::Deadline;

/// What a submitter wants done if the pool is full.
#[derive(Clone, Copy)]
pub(super) enum IfFull {
    Policy,
    Refuse,
    /// For the crate's own offers, whose refusal costs the user nothing and is not counted.
    Forget,
    Wait(Duration),
}

/// A task on the slow path. It keeps its type, in `into_job`, until it is sure to be accepted.
struct Applicant<'a> {
    into_job: &'a mut dyn FnMut() -> Job,
    lane: usize,
    stamp: Stamp,
    /// Kept here because it may be a user's value, which must not be dropped under a lock.
    spawn_error: Option<io::Error>,
}

impl<'a> Applicant<'a> {
    fn new(into_job: &'a mut dyn FnMut() -> Job, lane: usize, stamp: Stamp) -> Self {
        Self {
            into_job,
            lane,
            stamp,
            spawn_error: None,
        }
    }

    fn accept(&mut self) -> Queued {
        let (job, stamp) = ((self.into_job)(), self.stamp);
        Queued { job, stamp }
    }
}

enum Verdict<'a> {
    Decided(Result<(), Refusal>),
    Full(FrozenQueue<'a>),
}

const ONCE: &str = "a task is accepted or refused once";

impl Shared {
    /// `into_job` runs under a lock, so it must only move things.
    #[inline(always)]
    pub(super) fn admit<W>(
        &self,
        work: W,
        into_job: impl Fn(W) -> Job + Copy,
        priority: Priority,
        if_full: IfFull,
    ) -> Result<(), Rejected<W>> {
        let (lane, stamp) = (priority.lane(), Stamp::next(&self.epoch));
        let queued = |work| Queued {
            job: into_job(work),
            stamp,
        };
        let Err(work) = self.channel.offer(lane, work, queued) else {
            return Ok(());
        };
        let mut work = Some(work);
        let into_job = &mut || into_job(work.take().expect(ONCE));
        let outcome = self.admit_slowly(Applicant::new(into_job, lane, stamp), if_full);
        outcome.map_err(|refusal| match if_full {
            IfFull::Forget => refusal.of(work.expect(ONCE)),
            _ => self.reject(refusal, work),
        })
    }

    pub(super) async fn admit_async<W>(
        &self,
        work: W,
        into_job: impl Fn(W) -> Job + Copy,
        priority: Priority,
    ) -> Result<(), Rejected<W>> {
        let work = match self.admit(work, into_job, priority, IfFull::Forget) {
            Err(refused) if refused.reason() == RejectReason::Full => refused.into_inner(),
            outcome => {
                return outcome.inspect_err(|refused| self.count_rejection(refused.reason()));
            }
        };
        let (lane, stamp) = (priority.lane(), Stamp::next(&self.epoch));
        let (mut work, mut wait) = (Some(work), RoomWait::new(&self.channel));
        poll_fn(move |cx| {
            wait.step_out();
            let waker = cx.waker().clone();
            let into_job = &mut || into_job(work.take().expect(ONCE));
            match self.consider(&mut Applicant::new(into_job, lane, stamp)) {
                Verdict::Decided(outcome) => {
                    Poll::Ready(outcome.map_err(|refusal| self.reject(refusal, work.take())))
                }
                Verdict::Full(queue) => {
                    wait.join_line(queue, waker);
                    Poll::Pending
                }
            }
        })
        .await
    }

    #[cold]
    fn reject<W>(&self, refusal: Refusal, work: Option<W>) -> Rejected<W> {
        self.count_rejection(refusal.reason);
        refusal.of(work.expect(ONCE))
    }

    fn count_rejection(&self, reason: RejectReason) {
        if executor::is_final(reason) {
            self.tally.lock().rejected += 1;
        }
    }

    #[inline(never)]
    fn admit_slowly(&self, mut task: Applicant<'_>, if_full: IfFull) -> Result<(), Refusal> {
        let blocks = || self.config.when_full == WhenFull::Block && !context::works_for(self);
        let deadline = match if_full {
            IfFull::Wait(wait) => Some(Deadline::after(wait)),
            IfFull::Policy if blocks() => Some(Deadline::Never),
            IfFull::Policy | IfFull::Refuse | IfFull::Forget => None,
        };
        let may_wait = || deadline.filter(|deadline| !deadline.has_passed());
        if may_wait().is_some()
            && self.at_max.load(Ordering::Relaxed)
            && self.channel.spin_for_room()
            && self
                .channel
                .offer(task.lane, &mut task, Applicant::accept)
                .is_ok()
        {
            return Ok(());
        }
        let mut wait = RoomWait::new(&self.channel);
        loop {
            let queue = match self.consider(&mut task) {
                Verdict::Decided(outcome) => return outcome,
                Verdict::Full(queue) => queue,
            };
            match (may_wait(), if_full) {
                (Some(deadline), _) => wait.block(queue, deadline, "room in a pool"),
                (None, IfFull::Policy) => return self.apply_policy(task, queue),
                (None, _) => return Err(RejectReason::Full.into()),
            }
        }
    }

    /// The JDK's order of admission.
    fn consider(&self, task: &mut Applicant<'_>) -> Verdict<'_> {
        self.sweep_stale_tickets();
        task.spawn_error = None;
        let mut roster = self.roster.lock();
        loop {
            if self.channel.is_closed() {
                return Verdict::Decided(Err(RejectReason::ShutDown.into()));
            }
            let (threads, limits) = (roster.workers.len(), roster.limits);
            let may_grow = task.spawn_error.is_none() && threads < limits.max;
            if !may_grow || threads >= limits.least() {
                // A start hook cannot wait for its own thread to be confirmed.
                if roster.confirmed() == 0 && (threads == 0 || context::works_for(self)) {
                    return Verdict::Decided(Err(Refusal::no_thread(task.spawn_error.take())));
                }
                if roster.confirmed() == 0 {
                    // Queued now, the task would be stranded if those threads failed to start.
                    roster = roster.wait(Deadline::Never, "a pool's thread to start");
                    continue;
                }
                let queue = self.channel.freeze();
                let grows_eagerly = may_grow && threads < limits.eager();
                let capacity = if grows_eagerly {
                    0
                } else {
                    self.channel.capacity()
                };
                if self.has_room(&roster, &queue, capacity) {
                    drop(roster);
                    queue.push(task.lane, task.accept());
                    return Verdict::Decided(Ok(()));
                }
                if !may_grow {
                    return Verdict::Full(queue);
                }
            }
            let worker = roster.reserve();
            drop(roster);
            match worker::hire(self, &worker) {
                Ok(go) => {
                    go.complete(Some(Box::new(task.accept())));
                    return Verdict::Decided(Ok(()));
                }
                Err(error) => task.spawn_error = Some(error),
            }
            roster = self.roster.lock();
        }
    }

    /// Each free worker is about to take a task, and each stale ticket stands for none.
    fn has_room(&self, roster: &Roster, queue: &FrozenQueue<'_>, capacity: usize) -> bool {
        let wanted = (queue.len() + 1).saturating_sub(capacity.saturating_add(self.stale()));
        roster.free_workers(wanted) == wanted
    }

    /// Stale tickets take no room, so something else has to bound their number. Sweeping only when
    /// they are the majority keeps the cost for each constant.
    fn sweep_stale_tickets(&self) {
        if self.stale() == 0 {
            return;
        }
        let mut queue = self.channel.freeze();
        if self.stale() * 2 > queue.len() {
            let swept = queue.extract(|queued| queued.job.is_stale());
            swept
                .iter()
                .for_each(|queued| self.note_if_counted_stale(&queued.job));
            drop(queue);
            task::contain(|| drop(swept));
        }
    }

    /// For a stale job that leaves the channel. One that was posted here has not been counted.
    fn note_if_counted_stale(&self, job: &Job) {
        if job.task().is_some_and(|task| task.origin().is_some()) {
            self.stale_ticket_left();
        }
    }

    fn apply_policy(&self, task: Applicant<'_>, queue: FrozenQueue<'_>) -> Result<(), Refusal> {
        let policy = self.config.when_full;
        if policy == WhenFull::DropOldest {
            return self.drop_oldest(task, queue);
        }
        drop(queue);
        let mut turned_away = || {
            let job = (task.into_job)();
            job.task().inspect(|task| task.disown());
            job
        };
        match (&self.config.on_full, policy) {
            (Some(handler), _) => {
                self.tally.lock().rejected += 1;
                handler(turned_away());
            }
            (None, WhenFull::CallerRuns) => task::contain(|| turned_away().run()),
            (None, WhenFull::DropNewest) => {
                self.tally.lock().dropped += 1;
                turned_away().discard(TaskError::Dropped);
            }
            (None, _) => return Err(RejectReason::Full.into()),
        }
        Ok(())
    }

    fn drop_oldest(
        &self,
        mut task: Applicant<'_>,
        mut queue: FrozenQueue<'_>,
    ) -> Result<(), Refusal> {
        let (mut stale, mut victim) = (Vec::new(), None);
        // At capacity 0 nothing waits: what is in the channel is on its way to a free worker.
        let lanes = if self.channel.capacity() > 0 {
            Priority::LANES
        } else {
            0
        };
        for lane in (task.lane..lanes).rev() {
            while victim.is_none()
                && let Some(Queued { job, .. }) = queue.evict(lane)
            {
                if job.is_stale() {
                    self.note_if_counted_stale(&job);
                    stale.push(job);
                } else {
                    victim = Some(job);
                }
            }
        }
        let Some(victim) = victim else {
            drop(queue);
            return Err(RejectReason::Full.into());
        };
        queue.push(task.lane, task.accept());
        self.tally.lock().dropped += 1;
        let counted = victim.task().is_some_and(|task| task.origin().is_some());
        if !victim.discard(TaskError::Dropped) {
            // It was cancelled at the last moment, and has been counted as that.
            self.tally.lock().dropped -= 1;
            if counted {
                self.stale_ticket_left();
            }
        }
        Ok(())
    }
}
