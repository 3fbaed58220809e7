//! Tasks that borrow from the caller's stack.
//!
//! This file erases their lifetimes, and makes sure that no task outlives them. `scope_tasks.rs` gets
//! them run.

#![allow(unsafe_code)]

use std::fmt;
use std::marker::PhantomData;
use std::mem;
use std::panic::RefUnwindSafe;
use std::sync::Arc;

use super::handle::PoolHandle;
use super::scope_tasks::{Collect, Tasks, Unclaimed, panic_of};
use super::shared::Shared;
use super::worker::CallerRun;
use crate::panic;
use crate::task::{self, Details, Draft, Outcome, Runnable, TaskError, context};
use crate::wait::{self, Deadline};

/// Submits tasks that may borrow whatever outlives the call to [`PoolHandle::scope`].
pub struct Scope<'scope, 'env: 'scope> {
    pub(super) pool: &'scope PoolHandle,
    pub(super) tasks: &'scope Arc<Tasks>,
    /// Invariant, as in `std::thread::Scope`, so that neither lifetime can be shortened.
    _lifetimes: PhantomData<(&'scope mut &'scope (), &'env mut &'env ())>,
}

impl RefUnwindSafe for Scope<'_, '_> {}

impl PoolHandle {
    /// Runs tasks that borrow. It returns once they have all ended, and their closures and unjoined
    /// results are dropped. What no worker has started by then, the caller runs, unless
    /// [`run_on_join`](super::PoolBuilder::run_on_join) is off. Wherever a task runs, the pool's
    /// hooks and counts see it.
    ///
    /// ```
    /// let pool = shiftwork::Pool::fixed(2);
    /// let mut numbers = [1, 2, 3, 4];
    /// pool.scope(|scope| {
    ///     for half in numbers.chunks_mut(2) {
    ///         scope.execute(|| half.iter_mut().for_each(|n| *n *= 10));
    ///     }
    /// });
    /// assert_eq!(numbers, [10, 20, 30, 40]);
    /// ```
    ///
    /// # Panics
    ///
    /// With the panic of `body`, or else of a task that was not joined.
    pub fn scope<'env, R>(
        &self,
        body: impl for<'scope> FnOnce(&'scope Scope<'scope, 'env>) -> R,
    ) -> R {
        let tasks = Tasks::new(&self.0);
        let scope = Scope {
            pool: self,
            tasks: &tasks,
            _lifetimes: PhantomData,
        };
        let result = panic::catch(|| body(&scope));
        // What is not returned or raised is dropped first, since its destructor may panic too.
        match (result, tasks.finish(&self.0)) {
            (Ok(value), Ok(None)) => value,
            (Err(panic), Ok(other)) => {
                panic::discard(other);
                panic.resume()
            }
            (result, Ok(Some(panic)) | Err(panic)) => {
                panic::discard([result]);
                panic.resume()
            }
        }
    }
}

impl<'scope> Scope<'scope, '_> {
    /// Runs `body` on the pool or, failing that, on the scope's caller.
    pub fn execute(&'scope self, body: impl FnOnce() + Send + 'scope) {
        let outcome = Draft::new(body, Details::traced()).outcome();
        self.add(Unclaimed {
            task: outcome.clone(),
            unobserved: Some(outcome),
        });
    }

    /// Like [`execute`](Self::execute), with a handle for the result.
    pub fn submit<T: Send + 'scope>(
        &'scope self,
        body: impl FnOnce() -> T + Send + 'scope,
    ) -> ScopedTask<'scope, T> {
        let outcome = Draft::new(body, Details::traced()).outcome();
        let unjoined = outcome.clone();
        let collect: Collect<'scope> = Box::new(move || panic_of(&*unjoined));
        // SAFETY: only the lifetime changes, and `Tasks::finish` consumes or leaks this before the
        // scope ends.
        let collect = unsafe { mem::transmute::<Collect<'scope>, Collect<'static>>(collect) };
        ScopedTask {
            number: self.tasks.add_unjoined(collect),
            erased: self.add(Unclaimed {
                task: outcome.clone(),
                unobserved: None,
            }),
            outcome,
            pool: &self.pool.0,
            tasks: self.tasks,
        }
    }

    fn add(&self, task: Unclaimed<'scope>) -> Arc<dyn Runnable> {
        // SAFETY: only the lifetime changes. `Tasks::finish` waits until this has been run and
        // dropped, or leaks it. The copy goes to a `ScopedTask`, which cannot outlive `'scope`.
        let task = unsafe { mem::transmute::<Unclaimed<'scope>, Unclaimed<'static>>(task) };
        let erased = task.task.clone();
        self.tasks.add(&self.pool.0, task);
        erased
    }
}

/// The result of a task in a [`Scope`].
pub struct ScopedTask<'scope, T> {
    outcome: Arc<dyn Outcome<T> + 'scope>,
    erased: Arc<dyn Runnable>,
    number: u64,
    pool: &'scope Shared,
    tasks: &'scope Arc<Tasks>,
}

impl<T> ScopedTask<'_, T> {
    /// Waits for the result. If the task has not started, this thread runs it, as far as
    /// [`run_on_join`](super::PoolBuilder::run_on_join) allows.
    pub fn join(self) -> Result<T, TaskError> {
        let _collect = self.tasks.take_unjoined(self.number);
        if self.pool.caller_takes_part() {
            context::run(self.erased, &CallerRun::new(self.pool));
        }
        while self.outcome.is_queued() && self.outcome.watch(wait::waker()) {
            self.tasks.advance(self.pool);
        }
        let result = task::wait_for(&*self.outcome, Deadline::Never);
        result.expect("a wait without a deadline has a result")
    }

    /// The same as [`Task::cancel`](crate::Task::cancel). The scope still waits for a running body.
    pub fn cancel(&self) -> bool {
        self.cancel_if_queued() || self.outcome.cancel()
    }

    /// The same as [`Task::cancel_if_queued`](crate::Task::cancel_if_queued).
    pub fn cancel_if_queued(&self) -> bool {
        let cancelled = self.outcome.cancel_if_queued();
        self.pool.tally.lock().cancelled += u64::from(cancelled);
        cancelled
    }

    /// Whether [`join`](Self::join) would return at once.
    pub fn is_finished(&self) -> bool {
        self.outcome.is_finished()
    }
}

impl fmt::Debug for Scope<'_, '_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scope")
            .field("pool", self.pool)
            .finish_non_exhaustive()
    }
}

impl<T> fmt::Debug for ScopedTask<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("ScopedTask")
            .field("finished", &self.is_finished()))
        .finish()
    }
}
