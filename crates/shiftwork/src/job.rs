//! A unit of work, with its type erased.

use std::fmt;

use crate::inline_fn::{InlineFn, Once};
use crate::panic;
use crate::task::{Draft, Host, Panic, Runnable, TaskError, Ticket, Unhosted, context};

/// 48 bytes, which with a table pointer and a timestamp fill one cache line of a pool's ring.
type Closure = InlineFn<6>;

/// A closure on its way to an [`Executor`](crate::Executor). One that captures up to 48 bytes needs
/// no allocation.
///
/// Dropping a job that stands for a [`Task`](crate::Task) ends that task as
/// [`TaskError::ShutDown`].
///
/// ```
/// use shiftwork::{Executor, Inbox, Job};
///
/// let inbox = Inbox::new();
/// inbox.handle().post(Job::new(|| println!("hello")))?;
/// assert_eq!(inbox.run_pending(), 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
// A task's ticket is stored like a closure. As an enum, a job would be moved in pieces of mixed
// sizes, on which a processor stalls for longer than an empty task takes.
pub struct Job(Closure);

impl Once for Ticket {
    fn call(self) {
        self.run(&Unhosted);
    }
}

impl Job {
    /// Wraps a closure.
    #[inline(always)]
    pub fn new(body: impl FnOnce() + Send + 'static) -> Self {
        Self(Closure::new(body))
    }

    /// Runs it on this thread. A panic goes to the job's task if it has one, and else to the caller.
    pub fn run(mut self) {
        context::within(None, || self.0.call());
    }

    pub(crate) const fn is_inline<F>() -> bool {
        Closure::fits::<F>()
    }

    pub(crate) fn of_task<F, T>(draft: Draft<F, T>) -> Self
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        Self::of_ticket(Ticket::new(draft))
    }

    pub(crate) fn of_ticket(ticket: Ticket) -> Self {
        Self(Closure::inline(ticket))
    }

    /// For an executor's own thread, between jobs. It leaves the job empty, and never unwinds.
    pub(crate) fn run_on(&mut self, host: &impl Host) {
        if let Some(ticket) = self.0.downcast_ref::<Ticket>() {
            ticket.run(host);
            // This may drop a result that nobody wants.
            return panic::contain(|| self.0.clear());
        }
        host.begin(None);
        match self.call() {
            Ok(()) => host.end(None, None),
            Err(panic) => {
                host.end(None, Some(&panic));
                panic.dispose();
            }
        }
    }

    /// Runs it with no host, and leaves it empty.
    #[inline(always)]
    pub(crate) fn call(&mut self) -> Result<(), Panic> {
        panic::catch(|| self.0.call())
    }

    #[inline(always)]
    pub(crate) fn task(&self) -> Option<&dyn Runnable> {
        self.0.downcast_ref().map(Ticket::task)
    }

    pub(crate) fn ticket(&self) -> Option<&Ticket> {
        self.0.downcast_ref()
    }

    /// Whether its task has ended or started by another way, so that nothing is left to run.
    pub(crate) fn is_stale(&self) -> bool {
        self.task().is_some_and(|task| !task.is_queued())
    }

    /// Drops it unrun, and says whether anything was left to run. It never unwinds.
    pub(crate) fn discard(self, why: TaskError) -> bool {
        let mut was_live = true;
        panic::contain(|| {
            was_live = self.task().is_none_or(|task| task.abandon(why));
            drop(self);
        });
        was_live
    }
}

impl fmt::Debug for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Job").finish_non_exhaustive()
    }
}
