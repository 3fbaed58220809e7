//! The executor with no thread.

use std::collections::{BTreeMap, VecDeque};
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, mem};

use crate::executor::{Executor, RejectReason, Rejected};
use crate::job::Job;
use crate::panic;
use crate::task::{Details, Draft, Task, TaskError};
use crate::wait::{self, Deadline, Monitor, MonitorGuard};

/// An executor with no thread: any thread posts to it, and its owner runs what was posted while it
/// would otherwise only wait. A job's panic is contained.
///
/// It holds 65,536 jobs, unless [`set_capacity`](Self::set_capacity) says otherwise.
///
/// When it is dropped, the jobs that are ready go to its fallback executor, and so do those posted
/// later. A ready job that the fallback has no room or thread for runs on the dropping thread, unless
/// that is panicking. Without a fallback, or once that has shut down, ready jobs are dropped, which
/// ends their tasks as `ShutDown`, and later ones are refused. Jobs that are not due are dropped.
///
/// ```
/// use shiftwork::Inbox;
///
/// let inbox = Inbox::new();
/// let (reply, call) = shiftwork::task::promise();
/// let handle = inbox.handle();
/// // The I/O thread only passes the bytes on. The caller decodes them.
/// std::thread::spawn(move || handle.execute(|| reply.complete("42".parse::<u8>())));
/// assert_eq!(inbox.run_until(call)?, Ok(42));
/// # Ok::<(), shiftwork::TaskError>(())
/// ```
#[derive(Debug)]
pub struct Inbox(InboxHandle);

/// Posts to an [`Inbox`] from any thread. It never blocks.
#[derive(Clone)]
pub struct InboxHandle(Arc<Shared>);

struct Shared {
    state: Monitor<State>,
    fallback: Option<Box<dyn Executor>>,
}

struct State {
    ready: VecDeque<Job>,
    /// By time, then by arrival.
    delayed: BTreeMap<(Deadline, u64), Job>,
    arrivals: u64,
    capacity: usize,
    owner_left: bool,
}

impl State {
    /// Moves the delayed jobs that are due behind the ready ones, and says when the next will be.
    fn promote(&mut self) -> Deadline {
        while let Some(first) = self.delayed.first_entry() {
            if !first.key().0.has_passed() {
                return first.key().0;
            }
            self.ready.push_back(first.remove());
        }
        Deadline::Never
    }
}

impl Inbox {
    /// An inbox that refuses jobs once it has been dropped.
    pub fn new() -> Self {
        Self::with(None)
    }

    /// An inbox that passes jobs to `fallback` once it has been dropped.
    pub fn with_fallback(fallback: impl Executor + 'static) -> Self {
        Self::with(Some(Box::new(fallback)))
    }

    fn with(fallback: Option<Box<dyn Executor>>) -> Self {
        let state = Monitor::new(State {
            ready: VecDeque::new(),
            delayed: BTreeMap::new(),
            arrivals: 0,
            capacity: 1 << 16,
            owner_left: false,
        });
        Self(InboxHandle(Arc::new(Shared { state, fallback })))
    }

    fn lock(&self) -> MonitorGuard<'_, State> {
        self.0.0.state.lock()
    }

    /// A handle for other threads to post through.
    pub fn handle(&self) -> InboxHandle {
        self.0.clone()
    }

    /// Changes how many jobs it holds, delayed ones included. Shrinking drops none.
    pub fn set_capacity(&self, jobs: usize) {
        self.lock().capacity = jobs;
    }

    /// Runs the jobs that are ready now, and says how many. What they post waits for the next call.
    pub fn run_pending(&self) -> usize {
        let mut state = self.lock();
        state.promote();
        let ready = state.ready.len();
        drop(state);
        (0..ready).take_while(|_| self.try_run_one()).count()
    }

    /// Waits for a job and runs it.
    pub fn run_one(&self) {
        self.run_one_timeout(Duration::MAX);
    }

    /// Runs one job if one is ready, and says whether it did.
    pub fn try_run_one(&self) -> bool {
        self.run_or_wait(None)
    }

    /// Waits at most `wait` for a job, runs it, and says whether it did.
    pub fn run_one_timeout(&self, wait: Duration) -> bool {
        let deadline = Deadline::after(wait);
        while !deadline.has_passed() {
            if self.run_or_wait(Some(deadline)) {
                return true;
            }
        }
        self.try_run_one()
    }

    /// Runs jobs as they come, for `time`, and says how many.
    pub fn run_for(&self, time: Duration) -> usize {
        let (deadline, mut ran) = (Deadline::after(time), 0);
        while !deadline.has_passed() {
            ran += usize::from(self.run_or_wait(Some(deadline)));
        }
        ran
    }

    /// Runs jobs as they come, until `task` has its result.
    pub fn run_until<T>(&self, task: Task<T>) -> Result<T, TaskError> {
        let result = self.run_until_timeout(task, Duration::MAX);
        result.expect("a wait without a deadline has a result")
    }

    /// Like [`run_until`](Self::run_until), for at most `wait`. A timeout gives the task back.
    pub fn run_until_timeout<T>(
        &self,
        task: Task<T>,
        wait: Duration,
    ) -> Result<Result<T, TaskError>, Task<T>> {
        let deadline = Deadline::after(wait);
        loop {
            let result = task.0.poll(&wait::waker);
            if result.is_some() || deadline.has_passed() {
                return result.ok_or(task);
            }
            self.run_or_wait(Some(deadline.min(task.0.expiry())));
        }
    }

    /// Runs a job and says so, or else sleeps once, if there is a deadline to sleep until.
    fn run_or_wait(&self, deadline: Option<Deadline>) -> bool {
        let mut state = self.lock();
        let next_due = state.promote();
        let Some(job) = state.ready.pop_front() else {
            if let Some(deadline) = deadline {
                state.wait(deadline.min(next_due), "a job in an inbox");
            }
            return false;
        };
        drop(state);
        panic::contain(|| job.run());
        true
    }
}

impl Default for Inbox {
    fn default() -> Self {
        Self::new()
    }
}

impl Drop for Inbox {
    fn drop(&mut self) {
        let mut state = self.lock();
        state.promote();
        state.owner_left = true;
        let (ready, delayed) = (mem::take(&mut state.ready), mem::take(&mut state.delayed));
        drop(state);
        for job in ready {
            panic::contain(|| self.0.post(job).unwrap_or_else(settle_leftover));
        }
        for job in delayed.into_values() {
            job.discard(TaskError::ShutDown);
        }
    }
}

/// The job was accepted, and its poster has gone, so a passing refusal must not cost it its run.
fn settle_leftover(refused: Rejected<Job>) {
    if refused.reason() != RejectReason::ShutDown && !std::thread::panicking() {
        refused.into_inner().run();
    }
}

impl InboxHandle {
    /// Has the owner run `body`.
    pub fn execute<F>(&self, body: F) -> Result<(), Rejected<F>>
    where
        F: FnOnce() + Send + 'static,
    {
        match self.accept(body, Job::new, None) {
            // As a task, the closure can be got back if the fallback refuses it too.
            Err(refused) if self.falls_back(&refused) => {
                self.submit(refused.into_inner()).map(drop)
            }
            outcome => outcome,
        }
    }

    /// Has the owner run `body`, no earlier than `delay` from now. The fallback takes no delayed jobs.
    pub fn execute_after<F>(&self, delay: Duration, body: F) -> Result<(), Rejected<F>>
    where
        F: FnOnce() + Send + 'static,
    {
        self.accept(body, Job::new, Some(Deadline::after(delay)))
    }

    /// Like [`execute`](Self::execute), with a handle for the result.
    pub fn submit<F, T>(&self, body: F) -> Result<Task<T>, Rejected<F>>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        let draft = Draft::new(body, Details::default());
        let task = draft.task();
        match self.post(Job::of_task(draft.clone())) {
            Ok(()) => Ok(task),
            Err(refused) => match draft.try_into_body() {
                Some(body) => Err(refused.map(|_| body)),
                // A fallback that ran or dropped this job and refused another has settled the task.
                None => Ok(task),
            },
        }
    }

    fn accept<W>(
        &self,
        work: W,
        into_job: impl FnOnce(W) -> Job,
        due: Option<Deadline>,
    ) -> Result<(), Rejected<W>> {
        let mut state = self.0.state.lock();
        if state.owner_left {
            return Err(Rejected::new(RejectReason::ShutDown, work));
        }
        if state.ready.len() + state.delayed.len() >= state.capacity {
            return Err(Rejected::new(RejectReason::Full, work));
        }
        if let Some(due) = due {
            state.arrivals += 1;
            let key = (due, state.arrivals);
            state.delayed.insert(key, into_job(work));
        } else {
            state.ready.push_back(into_job(work));
        }
        state.notify_all();
        Ok(())
    }

    fn falls_back<W>(&self, refused: &Rejected<W>) -> bool {
        refused.reason() == RejectReason::ShutDown && self.0.fallback.is_some()
    }
}

impl Executor for InboxHandle {
    fn post(&self, job: Job) -> Result<(), Rejected<Job>> {
        match (self.accept(job, |job| job, None), &self.0.fallback) {
            (Err(refused), Some(fallback)) if self.falls_back(&refused) => {
                fallback.post(refused.into_inner())
            }
            (outcome, _) => outcome,
        }
    }

    fn executor_id(&self) -> Option<usize> {
        Some(Arc::as_ptr(&self.0).addr())
    }
}

impl Executor for Inbox {
    fn post(&self, job: Job) -> Result<(), Rejected<Job>> {
        self.0.post(job)
    }

    fn executor_id(&self) -> Option<usize> {
        self.0.executor_id()
    }
}

impl UnwindSafe for InboxHandle {}
impl RefUnwindSafe for InboxHandle {}

impl fmt::Debug for InboxHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("InboxHandle").finish_non_exhaustive()
    }
}
