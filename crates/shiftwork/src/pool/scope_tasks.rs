//! Gets a scope's tasks run, by the pool's workers and by the scope's caller.
//!
//! The scope owns the tasks. The pool gets only *invitations*, which borrow nothing, so it may refuse
//! or drop them harmlessly. A worker that takes one runs the first unclaimed task as it would any
//! other, with hooks and counts, and queues a new invitation if there are more.

use std::collections::{BTreeMap, VecDeque};
use std::mem;
use std::sync::{Arc, Weak};
use std::task::Waker;

use super::admission::IfFull;
use super::config::Priority;
use super::shared::Shared;
use super::worker::CallerRun;
use crate::job::Job;
use crate::panic::{self, Panic};
use crate::primitives::Mutex;
use crate::task::{Host, Interrupt, Origin, Outcome, Runnable, TaskError, Ticket, context};
use crate::wait::{self, Deadline, Monitor, MonitorGuard};

pub(super) struct Tasks {
    /// Weak, because invitations lie in the pool.
    pool: Weak<Shared>,
    clock: Option<usize>,
    /// How many workers could take part.
    pub(super) most_helpers: usize,
    state: Monitor<State>,
}

/// Drops the result of a task that nobody has joined, and gives its panic.
pub(super) type Collect<'a> = Box<dyn FnOnce() -> Option<Panic> + Send + 'a>;

pub(super) struct Unclaimed<'a> {
    pub(super) task: Arc<dyn Runnable + 'a>,
    /// The same task, if it has no handle.
    pub(super) unobserved: Option<Arc<dyn Outcome<()> + 'a>>,
}

/// The `'static` in these types is a lie, which [`Tasks::finish`] makes harmless.
#[derive(Default)]
struct State {
    unclaimed: VecDeque<Unclaimed<'static>>,
    /// Threads that have taken a task from `unclaimed`, and not yet let go of it.
    running: usize,
    /// Those of them that came by an invitation.
    helpers: usize,
    /// Invitations that are in the pool, or on their way to it.
    invitations: usize,
    /// The pool's threads live by another clock, or virtual time has failed.
    workers_keep_out: bool,
    unjoined: BTreeMap<u64, Collect<'static>>,
    submitted: u64,
    panic: Option<Panic>,
}

impl State {
    /// Whether no worker is at work here, or going to be.
    fn has_no_workers(&self) -> bool {
        self.helpers + self.invitations == 0
    }
}

pub(super) fn panic_of<T>(task: &dyn Outcome<T>) -> Option<Panic> {
    match task.poll(&|| Waker::noop().clone()) {
        Some(Err(TaskError::Panicked(panic))) => Some(panic),
        _ => None,
    }
}

impl Shared {
    /// Whether this thread runs scoped tasks that a worker could run. A worker does: if all of them
    /// only waited for their scopes, none would be left to run the tasks.
    pub(super) fn caller_takes_part(&self) -> bool {
        !self.config.joins_only_wait || context::works_for(self)
    }
}

impl Tasks {
    pub(super) fn new(pool: &Shared) -> Arc<Self> {
        let threads = pool.roster.lock().limits.max;
        Arc::new(Self {
            pool: pool.this.clone(),
            clock: wait::virtual_clock(),
            most_helpers: threads - usize::from(context::works_for(pool)),
            state: Monitor::new(State::default()),
        })
    }

    pub(super) fn add(self: &Arc<Self>, pool: &Shared, task: Unclaimed<'static>) {
        let mut state = self.state.lock();
        state.unclaimed.push_back(task);
        let invites = self.count_invitation(&mut state);
        state.notify_all();
        if invites {
            self.invite(pool, IfFull::Forget);
        }
    }

    /// Gives the number by which to take `collect` back.
    pub(super) fn add_unjoined(&self, collect: Collect<'static>) -> u64 {
        let mut state = self.state.lock();
        state.submitted += 1;
        let number = state.submitted;
        state.unjoined.insert(number, collect);
        number
    }

    pub(super) fn take_unjoined(&self, number: u64) -> Option<Collect<'static>> {
        self.state.lock().unjoined.remove(&number)
    }

    /// Counts one more invitation if a worker could use it, and says whether it did.
    fn count_invitation(&self, state: &mut State) -> bool {
        let is_wanted = state.invitations < state.unclaimed.len()
            && state.invitations + state.helpers < self.most_helpers;
        state.invitations += usize::from(is_wanted);
        is_wanted
    }

    fn invitation(self: &Arc<Self>) -> Job {
        Job::of_ticket(Ticket(Arc::new(Invitation(Mutex::new(Some(self.clone()))))))
    }

    /// Sends an invitation that has been counted, and says whether the pool took it.
    fn invite(self: &Arc<Self>, pool: &Shared, if_full: IfFull) -> bool {
        (pool.admit(self.invitation(), |job| job, Priority::Normal, if_full)).is_ok()
    }

    /// For a worker that has taken an invitation.
    fn help(self: &Arc<Self>, host: &dyn Host) {
        let pool = self.pool.upgrade();
        let mut state = self.state.lock();
        state.invitations -= 1;
        // Virtual time would not see this thread's work, and would take the wait for a deadlock.
        state.workers_keep_out |= wait::virtual_clock() != self.clock;
        let (Some(pool), false, false) =
            (&pool, state.workers_keep_out, state.unclaimed.is_empty())
        else {
            state.notify_all();
            return host.stale(None);
        };
        state.helpers += 1;
        let task = Self::claim(&mut state);
        // The pool may have been full when the tasks came.
        let invites = self.count_invitation(&mut state);
        drop(state);
        wait::borrowing(|| {
            if invites {
                panic::contain(|| _ = self.invite(pool, IfFull::Forget));
            }
            let mut state = self.run(task, host);
            state.helpers -= 1;
            let returns = self.count_invitation(&mut state);
            if returns && state.helpers > 0 {
                drop(state);
            } else {
                state.notify_all();
            }
            if returns {
                pool.requeue(self.invitation());
            }
        });
    }

    fn claim(state: &mut State) -> Unclaimed<'static> {
        state.running += 1;
        (state.unclaimed.pop_front()).expect("the caller has seen a task")
    }

    /// Runs a claimed task, and lets go of it. It never unwinds.
    fn run(&self, claimed: Unclaimed<'static>, host: &dyn Host) -> MonitorGuard<'_, State> {
        let Unclaimed { task, unobserved } = claimed;
        panic::contain(|| context::run(task, host));
        if let Some(panic) = unobserved.and_then(|task| panic_of(&*task)) {
            self.keep_first(panic);
        }
        let mut state = self.state.lock();
        state.running -= 1;
        state
    }

    fn run_here(&self, pool: &Shared, mut state: MonitorGuard<'_, State>) {
        let task = Self::claim(&mut state);
        drop(state);
        wait::borrowing(|| self.run(task, &CallerRun::new(pool)).notify_all());
    }

    fn keep_first(&self, panic: Panic) {
        let mut state = self.state.lock();
        if state.panic.is_none() {
            state.panic = Some(panic);
        } else {
            drop(state);
            panic.dispose();
        }
    }

    /// Whether there are tasks that no worker is going to run.
    pub(super) fn is_stalled(&self) -> bool {
        let state = self.state.lock();
        state.has_no_workers() && !state.unclaimed.is_empty()
    }

    /// For a thread that waits for some of the work, has left its waker with that, and would rather
    /// stay free: runs a task only if no worker is running one. It may return for no reason.
    pub(super) fn advance(self: &Arc<Self>, pool: &Shared) {
        let state = self.state.lock();
        let takes_part = state.helpers == 0 && pool.caller_takes_part();
        self.run_or_wait(pool, state, takes_part);
    }

    fn run_or_wait<'a>(
        self: &'a Arc<Self>,
        pool: &Shared,
        mut state: MonitorGuard<'a, State>,
        takes_part: bool,
    ) {
        let may_run = takes_part || state.workers_keep_out || self.most_helpers == 0;
        if state.unclaimed.is_empty() || !(may_run || state.has_no_workers()) {
            state.wait(Deadline::Never, "a scope's tasks");
            return;
        }
        if !may_run {
            state.invitations += 1;
            drop(state);
            if self.invite(pool, IfFull::WaitOrForget) {
                return;
            }
            // The pool has shut down, or can get no thread.
            state = self.state.lock();
        }
        if !state.unclaimed.is_empty() {
            self.run_here(pool, state);
        }
    }

    /// Returns only when the state holds no task, and no other thread is touching one. It gives the
    /// first panic that nobody joined or, as an error, the report of a virtual time that has failed.
    pub(super) fn finish(self: &Arc<Self>, pool: &Shared) -> Result<Option<Panic>, Panic> {
        panic::catch(|| self.run_to_end(pool)).inspect_err(|_| self.abandon())
    }

    fn run_to_end(self: &Arc<Self>, pool: &Shared) -> Option<Panic> {
        let takes_part = pool.caller_takes_part();
        loop {
            let mut state = self.state.lock();
            if state.running > 0 || !state.unclaimed.is_empty() {
                self.run_or_wait(pool, state, takes_part);
                continue;
            }
            // A result's destructor may submit again, so the loop goes on until none is left.
            let Some((_, collect)) = state.unjoined.pop_first() else {
                return state.panic.take();
            };
            drop(state);
            if let Some(panic) = panic::catch(collect).unwrap_or_else(Some) {
                self.keep_first(panic);
            }
        }
    }

    /// Waits for the running tasks to unwind, and leaks the rest, whose destructors could wait.
    fn abandon(&self) {
        wait::in_real_time(|| {
            let mut state = self.state.lock();
            state.workers_keep_out = true;
            let none_runs = |state: &State| state.running == 0;
            let mut state = state.wait_until(Deadline::Never, "a scope's tasks", none_runs);
            mem::forget(mem::take(&mut state.unclaimed));
            mem::forget((mem::take(&mut state.unjoined), state.panic.take()));
        });
    }
}

/// It is spent by being run, dropped or taken out of its pool, whichever comes first.
struct Invitation(Mutex<Option<Arc<Tasks>>>);

impl Invitation {
    fn withdraw(&self) {
        let tasks = self.0.lock().take();
        if let Some(tasks) = tasks {
            let mut state = tasks.state.lock();
            state.invitations -= 1;
            state.notify_all();
        }
    }
}

impl Runnable for Invitation {
    fn run(&self, host: &dyn Host) {
        let tasks = self.0.lock().take();
        match tasks {
            Some(tasks) => tasks.help(host),
            None => host.stale(None),
        }
    }

    /// No task is lost with it, so it says no.
    fn abandon(&self, _why: TaskError) -> bool {
        self.withdraw();
        false
    }

    fn is_queued(&self) -> bool {
        true
    }

    fn origin(&self) -> Option<&Origin> {
        None
    }

    fn disown(&self) {
        self.withdraw();
    }
}

impl Interrupt for Invitation {
    fn cancel(&self) -> bool {
        false
    }

    fn is_cancelled(&self) -> bool {
        false
    }

    fn wake_on_cancel(&self, _waker: Waker) {}
}
