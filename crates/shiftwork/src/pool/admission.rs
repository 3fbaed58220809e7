//! Decides what becomes of a task: a new thread, the queue, a wait or the when-full policy.

use std::future::poll_fn;
use std::io;
use std::task::Poll;
use std::time::Duration;

use super::config::{Priority, WhenFull};
use super::keys::task_of;
use super::roster::{Activity, Roster};
use super::sampling::Stamp;
use super::shared::{FrozenQueue, Queued, Shared};
use super::worker;
use crate::channel::RoomWait;
use crate::executor::{self, Refusal, RejectReason, Rejected};
use crate::job::Job;
use crate::key::Key;
use crate::panic;
use crate::primitives::atomic::Ordering;
use crate::task::{TaskError, context};
use crate::wait::{self, Deadline, MonitorGuard};

/// What a submitter wants done if the pool is full.
#[derive(Clone, Copy)]
pub(super) enum IfFull {
    Policy,
    Refuse,
    /// For the crate's own offers, whose refusal costs the user nothing and is not counted.
    Forget,
    Wait(Duration),
    /// Waits for as long as it takes, and is otherwise like `Forget`.
    WaitOrForget,
}

/// What admission needs to know about a task.
#[derive(Clone, Copy)]
pub(super) struct Request<'a> {
    lane: usize,
    stamp: Stamp,
    key: Option<&'a Key>,
}

/// A task on the slow path. It keeps its type, in `into_job`, until it is sure to be accepted.
struct Applicant<'a> {
    into_job: &'a mut dyn FnMut() -> Job,
    request: Request<'a>,
    /// Whether it leaves alone the room that others have been woken for.
    defers: bool,
    /// Kept here because it may be a user's value, which must not be dropped under a lock.
    spawn_error: Option<io::Error>,
}

impl<'a> Applicant<'a> {
    fn new(into_job: &'a mut dyn FnMut() -> Job, request: Request<'a>) -> Self {
        Self {
            into_job,
            request,
            defers: false,
            spawn_error: None,
        }
    }

    fn accept(&mut self) -> Queued {
        let (job, stamp) = ((self.into_job)(), self.request.stamp);
        Queued { job, stamp }
    }
}

enum Verdict<'a> {
    Decided(Result<(), Refusal>),
    Full(Full<'a>),
}

/// A pool that has no room for a task, still locked.
struct Full<'a> {
    queue: FrozenQueue<'a>,
    roster: MonitorGuard<'a, Roster>,
    /// Whether the task's key is in use.
    must_be_held: bool,
    /// Whether a free worker or a new one would take another task.
    has_other_room: bool,
}

type Wait<'a> = RoomWait<'a, Queued, { Priority::LANES }>;

impl<'a> Full<'a> {
    fn for_wait(self, wait: &mut Wait<'_>) -> FrozenQueue<'a> {
        if self.has_other_room {
            wait.decline_room();
        }
        self.queue
    }
}

const ONCE: &str = "a task is accepted or refused once";

impl Shared {
    #[inline(always)]
    pub(super) fn request<'a>(&self, priority: Priority, key: Option<&'a Key>) -> Request<'a> {
        let (lane, stamp) = (priority.lane(), Stamp::next(&self.epoch));
        Request { lane, stamp, key }
    }

    /// For a task without a key. `into_job` runs under a lock, so it must only move things.
    #[inline(always)]
    pub(super) fn admit<W>(
        &self,
        work: W,
        into_job: impl Fn(W) -> Job + Copy,
        priority: Priority,
        if_full: IfFull,
    ) -> Result<(), Rejected<W>> {
        let request = self.request(priority, None);
        (self.offer(work, into_job, request))
            .or_else(|work| self.admit_slowly(work, into_job, request, if_full))
    }

    #[inline(always)]
    fn offer<W>(
        &self,
        work: W,
        into_job: impl Fn(W) -> Job,
        request: Request<'_>,
    ) -> Result<(), W> {
        self.channel.offer(request.lane, work, |work| Queued {
            job: into_job(work),
            stamp: request.stamp,
        })
    }

    #[inline(always)]
    pub(super) fn admit_slowly<W>(
        &self,
        work: W,
        into_job: impl Fn(W) -> Job,
        request: Request<'_>,
        if_full: IfFull,
    ) -> Result<(), Rejected<W>> {
        let mut work = Some(work);
        let into_job = &mut || into_job(work.take().expect(ONCE));
        let outcome = self.decide(Applicant::new(into_job, request), if_full);
        outcome.map_err(|refusal| match if_full {
            IfFull::Forget | IfFull::WaitOrForget => refusal.of(work.expect(ONCE)),
            _ => self.reject(refusal, work),
        })
    }

    pub(super) async fn admit_async<W>(
        &self,
        mut work: W,
        into_job: impl Fn(W) -> Job + Copy,
        request: Request<'_>,
    ) -> Result<(), Rejected<W>> {
        if request.key.is_none() {
            match self.offer(work, into_job, request) {
                Ok(()) => return Ok(()),
                Err(refused) => work = refused,
            }
        }
        let (mut work, mut wait) = (Some(work), RoomWait::new(&self.channel));
        poll_fn(move |cx| {
            wait.step_out();
            let waker = cx.waker().clone();
            let into_job = &mut || into_job(work.take().expect(ONCE));
            match self.consider(&mut Applicant::new(into_job, request)) {
                Verdict::Decided(outcome) => {
                    Poll::Ready(outcome.map_err(|refusal| self.reject(refusal, work.take())))
                }
                Verdict::Full(full) => {
                    let queue = full.for_wait(&mut wait);
                    wait.join_line(queue, waker);
                    Poll::Pending
                }
            }
        })
        .await
    }

    /// For a worker, which queues more of the job that it is working on, and is about to take a task
    /// itself. So this needs neither room nor an open pool.
    pub(super) fn requeue(&self, job: Job) {
        let request = self.request(Priority::Normal, None);
        if let Err(job) = self.offer(job, |job| job, request) {
            let stamp = request.stamp;
            (self.channel.freeze()).push(request.lane, Queued { job, stamp });
        }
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
    fn decide(&self, mut task: Applicant<'_>, if_full: IfFull) -> Result<(), Refusal> {
        let blocks = || match self.config.when_full {
            WhenFull::Block => !context::works_for(self),
            WhenFull::CallerRuns => task.request.key.is_some() && !context::works_for(self),
            _ => false,
        };
        let deadline = match if_full {
            IfFull::Wait(wait) => Some(Deadline::after(wait)),
            IfFull::WaitOrForget => Some(Deadline::Never),
            IfFull::Policy if blocks() => Some(Deadline::Never),
            IfFull::Policy | IfFull::Refuse | IfFull::Forget => None,
        };
        let may_wait = || deadline.filter(|deadline| !deadline.has_passed());
        if task.request.key.is_none()
            && may_wait().is_some()
            && self.at_max.load(Ordering::Relaxed)
            && self.channel.spin_for_room()
            && (self.channel)
                .offer(task.request.lane, &mut task, Applicant::accept)
                .is_ok()
        {
            return Ok(());
        }
        let mut wait = RoomWait::new(&self.channel);
        loop {
            let deadline = may_wait();
            task.defers = deadline.is_some() && wait.is_newcomer();
            let full = match self.consider(&mut task) {
                Verdict::Decided(outcome) => return outcome,
                Verdict::Full(full) => full,
            };
            if deadline.is_none() && matches!(if_full, IfFull::Policy) {
                return self.apply_policy(task, full);
            }
            let queue = full.for_wait(&mut wait);
            match deadline {
                Some(deadline) => wait.block(queue, deadline, "room in a pool"),
                None => return Err(RejectReason::Full.into()),
            }
        }
    }

    /// The JDK's order of admission. A task whose key is in use can only wait, and starts no thread.
    fn consider(&self, task: &mut Applicant<'_>) -> Verdict<'_> {
        self.sweep_stale_tickets();
        task.spawn_error = None;
        let mut roster = self.roster.lock();
        loop {
            if self.channel.is_closed() {
                return Verdict::Decided(Err(RejectReason::ShutDown.into()));
            }
            if (task.request.key).is_some_and(|key| roster.keys.holder(key).is_some()) {
                return self.consider_holding(task, roster);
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
                let promised = if task.defers && !may_grow {
                    queue.promised()
                } else {
                    0
                };
                if self.has_room(&roster, &queue, capacity, 1 + promised) {
                    self.enqueue(task, roster, queue);
                    return Verdict::Decided(Ok(()));
                }
                if !may_grow {
                    return Verdict::Full(Full {
                        queue,
                        roster,
                        must_be_held: false,
                        has_other_room: false,
                    });
                }
            }
            let worker = roster.reserve();
            drop(roster);
            match worker::hire(self, &worker) {
                Ok(go) => {
                    let first = self.accept_as_first(task).map(Box::new);
                    let is_accepted = first.is_some();
                    if !is_accepted {
                        worker.set(Activity::Free);
                    }
                    go.complete(first);
                    if is_accepted {
                        return Verdict::Decided(Ok(()));
                    }
                }
                Err(error) => task.spawn_error = Some(error),
            }
            roster = self.roster.lock();
        }
    }

    /// A free worker is no use to a task that waits for its key: it needs a place in the queue.
    fn consider_holding<'a>(
        &'a self,
        task: &mut Applicant<'_>,
        roster: MonitorGuard<'a, Roster>,
    ) -> Verdict<'a> {
        let (queue, capacity) = (self.channel.freeze(), self.channel.capacity());
        let has_other_room = self.has_room(&roster, &queue, capacity, 1);
        if has_other_room && queue.reserved() < capacity {
            self.hold(task, roster, queue);
            return Verdict::Decided(Ok(()));
        }
        Verdict::Full(Full {
            has_other_room: has_other_room || roster.workers.len() < roster.limits.max,
            queue,
            roster,
            must_be_held: true,
        })
    }

    /// Accepts a task for a new thread, unless another took its key while that thread was starting.
    fn accept_as_first(&self, task: &mut Applicant<'_>) -> Option<Queued> {
        let Some(key) = task.request.key else {
            return Some(task.accept());
        };
        let keys = &mut self.roster.lock().keys;
        let queued = keys.holder(key).is_none().then(|| task.accept())?;
        keys.grant(key, task_of(&queued));
        Some(queued)
    }

    fn enqueue(
        &self,
        task: &mut Applicant<'_>,
        mut roster: MonitorGuard<'_, Roster>,
        queue: FrozenQueue<'_>,
    ) {
        let Request { lane, key, .. } = task.request;
        let Some(key) = key else {
            drop(roster);
            return queue.push(lane, task.accept());
        };
        let queued = task.accept();
        let holder = task_of(&queued);
        let taker = queue.push_quietly(lane, queued);
        // A worker may have the task already, but needs the roster to release its key.
        roster.keys.grant(key, holder);
        drop(roster);
        taker.into_iter().for_each(wait::wake);
    }

    fn hold(
        &self,
        task: &mut Applicant<'_>,
        mut roster: MonitorGuard<'_, Roster>,
        mut queue: FrozenQueue<'_>,
    ) {
        let lane = task.request.lane;
        let mark = queue.mark(lane);
        queue.reserve();
        drop(queue);
        roster.keys.hold(lane, mark, task.accept());
    }

    /// Whether that many more tasks fit. Each free worker is about to take a task, each stale ticket
    /// stands for none, and the tasks that wait for their keys take their part of the capacity.
    fn has_room(
        &self,
        roster: &Roster,
        queue: &FrozenQueue<'_>,
        capacity: usize,
        tasks: usize,
    ) -> bool {
        let places = (capacity.saturating_sub(queue.reserved())).saturating_add(self.stale());
        let wanted = (queue.len() + tasks).saturating_sub(places);
        roster.free_workers(wanted) == wanted
    }

    /// Stale tickets take no room, so something else has to bound their number. Sweeping only when
    /// they are the majority keeps the cost for each constant.
    fn sweep_stale_tickets(&self) {
        if self.stale() > 0 && self.stale() * 2 > self.channel.len() {
            self.channel.sweep(
                |queued| queued.job.is_stale(),
                |queued| self.note_if_counted_stale(&queued.job),
                |swept| panic::discard(swept),
            );
        }
    }

    /// For a stale job that leaves the channel. One that was posted here has not been counted.
    fn note_if_counted_stale(&self, job: &Job) {
        if job.task().is_some_and(|task| task.origin().is_some()) {
            self.stale_ticket_left();
        }
    }

    fn apply_policy(&self, task: Applicant<'_>, full: Full<'_>) -> Result<(), Refusal> {
        let policy = self.config.when_full;
        if policy == WhenFull::DropOldest {
            return self.drop_oldest(task, full);
        }
        drop(full);
        if task.request.key.is_some() && policy != WhenFull::DropNewest {
            // Run elsewhere, it could overtake or overlap another task of its key.
            return Err(RejectReason::Full.into());
        }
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
            (None, WhenFull::CallerRuns) => panic::contain(|| turned_away().run()),
            (None, WhenFull::DropNewest) => {
                self.tally.lock().dropped += 1;
                turned_away().discard(TaskError::Dropped);
            }
            (None, _) => return Err(RejectReason::Full.into()),
        }
        Ok(())
    }

    fn drop_oldest(&self, mut task: Applicant<'_>, mut full: Full<'_>) -> Result<(), Refusal> {
        let mut stale = Vec::new();
        // At capacity 0 nothing waits: what is in the channel is on its way to a free worker.
        let lanes = if self.channel.capacity() > 0 {
            Priority::LANES
        } else {
            0
        };
        let mut lanes = (task.request.lane..lanes).rev();
        let victim = lanes.find_map(|lane| self.evict(&mut full, lane, &mut stale));
        let Full { queue, roster, .. } = full;
        let Some(victim) = victim else {
            drop((queue, roster));
            panic::discard(stale);
            return Err(RejectReason::Full.into());
        };
        if full.must_be_held {
            self.hold(&mut task, roster, queue);
        } else {
            self.enqueue(&mut task, roster, queue);
        }
        panic::discard(stale);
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

    /// Takes out the oldest live task of a lane, whether it waits for a worker or for its key.
    fn evict(&self, full: &mut Full<'_>, lane: usize, stale: &mut Vec<Job>) -> Option<Job> {
        let Full { queue, roster, .. } = full;
        let needs_held_place = full.must_be_held && queue.reserved() >= self.channel.capacity();
        loop {
            let oldest_held = roster.keys.oldest_mark(lane);
            if needs_held_place || oldest_held.is_some_and(|mark| queue.has_passed(lane, mark)) {
                let held = roster.keys.remove_oldest(lane)?;
                queue.unreserve(1);
                return Some(held.job);
            }
            let job = queue.evict(lane)?.job;
            if !job.is_stale() {
                return Some(job);
            }
            self.note_if_counted_stale(&job);
            stale.push(job);
        }
    }
}
