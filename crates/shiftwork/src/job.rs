//! A unit of work, with its type erased.

use std::fmt;

use crate::inline_fn::InlineFn;
use crate::task::{self, Draft, Host, Runnable, TaskError, Ticket, Unhosted};

/// 48 bytes, which with a table pointer and a timestamp fill one cache line of a pool's ring.
type Closure = InlineFn<6>;

/// A closure on its way to an [`Executor`](crate::Executor). One that captures up to 48 bytes needs
/// no allocation.
///
/// Dropping a job that stands for a [`Task`](crate::Task) ends that task as
/// [`TaskError::ShutDown`].
pub struct Job(Kind);

enum Kind {
    Closure(Closure),
    Task(Ticket),
}

impl Job {
    /// Wraps a closure.
    #[inline(always)]
    pub fn new(body: impl FnOnce() + Send + 'static) -> Self {
        Self(Kind::Closure(Closure::new(body)))
    }

    /// Runs it on this thread. A panic goes to the job's task if it has one, and else to the caller.
    pub fn run(self) {
        match self.0 {
            Kind::Closure(closure) => task::context::within(None, || closure.call()),
            Kind::Task(ticket) => ticket.run(&Unhosted),
        }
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
        Self(Kind::Task(ticket))
    }

    /// For an executor's own thread, between jobs. It never unwinds.
    #[inline(always)]
    pub(crate) fn run_on(self, host: &impl Host) {
        match self.0 {
            Kind::Closure(closure) => {
                host.begin(None);
                match task::catch(|| closure.call()) {
                    Ok(()) => host.end(None, None),
                    Err(panic) => {
                        host.end(None, Some(&panic));
                        panic.dispose();
                    }
                }
            }
            Kind::Task(ticket) => ticket.run(host),
        }
    }

    pub(crate) fn task(&self) -> Option<&dyn Runnable> {
        match &self.0 {
            Kind::Closure(_) => None,
            Kind::Task(ticket) => Some(ticket.task()),
        }
    }

    /// Whether its task has ended or started by another way, so that nothing is left to run.
    pub(crate) fn is_stale(&self) -> bool {
        self.task().is_some_and(|task| !task.is_queued())
    }

    /// Drops it unrun, and says whether anything was left to run. It never unwinds.
    pub(crate) fn discard(self, why: TaskError) -> bool {
        let mut was_live = true;
        task::contain(|| {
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
