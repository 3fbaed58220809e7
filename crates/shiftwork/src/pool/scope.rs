//! Tasks that borrow from the caller's stack.
//!
//! The scope owns the tasks. The pool gets only `'static` invitations to come and run whatever is
//! unclaimed, so it may refuse or drop them harmlessly, and the scope's caller runs the rest.

#![allow(unsafe_code)]

use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::marker::PhantomData;
use std::mem::{self, ManuallyDrop};
use std::sync::Arc;
use std::task::Waker;

use super::admission::IfFull;
use super::handle::PoolHandle;
use crate::task::{self, Details, Draft, Outcome, Panic, Runnable, TaskError, Unhosted, context};
use crate::wait::{self, Deadline, Monitor};

/// Submits tasks that may borrow whatever outlives the call to [`PoolHandle::scope`].
pub struct Scope<'scope, 'env: 'scope> {
    pool: &'scope PoolHandle,
    ledger: &'scope Arc<Monitor<Ledger>>,
    /// Invariant, as in `std::thread::Scope`, so that neither lifetime can be shortened.
    _lifetimes: PhantomData<(&'scope mut &'scope (), &'env mut &'env ())>,
}

/// The `'static` in these types is a lie, which `Scope::finish` makes harmless.
#[derive(Default)]
struct Ledger {
    unclaimed: VecDeque<Arc<dyn Runnable>>,
    /// Threads that have taken a task from `unclaimed`, and not yet let go of it.
    running: usize,
    /// Each drops the result of a task that nobody has joined, and gives its panic.
    unjoined: BTreeMap<u64, Box<dyn FnOnce() -> Option<Panic> + Send>>,
    submitted: u64,
    /// Invitations that are in the pool, or being acted on.
    invitations: usize,
    panic: Option<Panic>,
}

impl PoolHandle {
    /// Runs tasks that borrow. It returns once they have all ended, and their closures and unjoined
    /// results are dropped. What no worker has started by then, the caller runs.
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
        // If virtual time fails, `finish` unwinds with the other threads frozen for good. The ledger
        // is then leaked, since nothing in it may be touched later.
        let ledger = ManuallyDrop::new(Arc::new(Monitor::new(Ledger::default())));
        let scope = Scope {
            pool: self,
            ledger: &ledger,
            _lifetimes: PhantomData,
        };
        let result = task::catch(|| body(&scope));
        let unjoined_panic = scope.finish();
        drop(ManuallyDrop::into_inner(ledger));
        match (result, unjoined_panic) {
            (Err(panic), _) | (Ok(_), Some(panic)) => panic.resume(),
            (Ok(value), None) => value,
        }
    }
}

impl<'scope> Scope<'scope, '_> {
    /// Runs `body` on the pool or, failing that, on the scope's caller.
    pub fn execute(&'scope self, body: impl FnOnce() + Send + 'scope) {
        let contained = move || {
            if let Err(panic) = task::catch(body) {
                self.keep_first(panic);
            }
        };
        self.enlist(Draft::new(contained, Details::default()).outcome());
    }

    /// Like [`execute`](Self::execute), with a handle for the result.
    pub fn submit<T: Send + 'scope>(
        &'scope self,
        body: impl FnOnce() -> T + Send + 'scope,
    ) -> ScopedTask<'scope, T> {
        let outcome = Draft::new(body, Details::default()).outcome();
        let unjoined = outcome.clone();
        let collect: Box<dyn FnOnce() -> Option<Panic> + Send + 'scope> =
            Box::new(move || match unjoined.poll(&|| Waker::noop().clone()) {
                Some(Err(TaskError::Panicked(panic))) => Some(panic),
                _ => None,
            });
        // SAFETY: only the lifetime changes, and `finish` consumes this before the scope ends.
        let collect: Box<dyn FnOnce() -> Option<Panic> + Send> = unsafe { mem::transmute(collect) };
        let mut ledger = self.ledger.lock();
        ledger.submitted += 1;
        let number = ledger.submitted;
        ledger.unjoined.insert(number, collect);
        drop(ledger);
        ScopedTask {
            erased: self.enlist(outcome.clone()),
            outcome,
            number,
            ledger: self.ledger,
        }
    }

    fn enlist(&self, task: Arc<dyn Runnable + 'scope>) -> Arc<dyn Runnable> {
        // SAFETY: only the lifetime changes. A copy goes to the ledger, and `finish` waits until it
        // has been run and dropped. The other goes to a `ScopedTask`, which cannot outlive `'scope`.
        let task: Arc<dyn Runnable> = unsafe { mem::transmute(task) };
        let most_helpers = self.pool.0.roster.lock().limits.max;
        let mut ledger = self.ledger.lock();
        ledger.unclaimed.push_back(task.clone());
        let invite = ledger.invitations < most_helpers;
        ledger.invitations += usize::from(invite);
        ledger.notify_all();
        if invite {
            let invitation = Invitation(Some(self.ledger.clone()));
            let clock = wait::virtual_clock();
            let help = move || invitation.accept(clock);
            let _refused = self.pool.task().execute_or(help, IfFull::Forget);
        }
        task
    }

    fn keep_first(&self, panic: Panic) {
        let mut ledger = self.ledger.lock();
        if ledger.panic.is_none() {
            ledger.panic = Some(panic);
        } else {
            drop(ledger);
            panic.dispose();
        }
    }

    /// Returns only when the ledger holds no task, and no other thread is touching one.
    fn finish(&self) -> Option<Panic> {
        loop {
            run_unclaimed(self.ledger, |_| ());
            let settled = |ledger: &Ledger| ledger.running == 0 || !ledger.unclaimed.is_empty();
            let mut ledger =
                self.ledger
                    .lock()
                    .wait_until(Deadline::Never, "a scope's tasks", settled);
            if !ledger.unclaimed.is_empty() {
                continue;
            }
            // A result's destructor may submit again, so the loop goes on until none is left.
            let Some((_, collect)) = ledger.unjoined.pop_first() else {
                return ledger.panic.take();
            };
            drop(ledger);
            if let Some(panic) = task::catch(collect).unwrap_or_else(Some) {
                self.keep_first(panic);
            }
        }
    }
}

/// `when_none_left` is called under the same lock that found none.
fn run_unclaimed(shared: &Monitor<Ledger>, when_none_left: impl FnOnce(&mut Ledger)) {
    let mut ledger = shared.lock();
    while let Some(task) = ledger.unclaimed.pop_front() {
        ledger.running += 1;
        drop(ledger);
        task::contain(|| context::run(task, &Unhosted));
        ledger = shared.lock();
        ledger.running -= 1;
    }
    when_none_left(&mut ledger);
    ledger.notify_all();
}

struct Invitation(Option<Arc<Monitor<Ledger>>>);

impl Invitation {
    fn accept(mut self, scope_clock: Option<usize>) {
        // A thread on another clock would not be frozen if the scope's virtual time failed.
        if let Some(ledger) = self.0.take_if(|_| wait::virtual_clock() == scope_clock) {
            run_unclaimed(&ledger, |ledger| ledger.invitations -= 1);
        }
    }
}

impl Drop for Invitation {
    fn drop(&mut self) {
        if let Some(ledger) = &self.0 {
            ledger.lock().invitations -= 1;
        }
    }
}

/// The result of a task in a [`Scope`].
pub struct ScopedTask<'scope, T> {
    outcome: Arc<dyn Outcome<T> + 'scope>,
    erased: Arc<dyn Runnable>,
    number: u64,
    ledger: &'scope Monitor<Ledger>,
}

impl<T> ScopedTask<'_, T> {
    /// Waits for the result. If the task has not started, this thread runs it.
    pub fn join(self) -> Result<T, TaskError> {
        let _collect = self.ledger.lock().unjoined.remove(&self.number);
        context::run(self.erased, &Unhosted);
        let result = task::wait_for(&*self.outcome, Deadline::Never);
        result.expect("a wait without a deadline has a result")
    }

    /// The same as [`Task::cancel`](crate::Task::cancel). The scope still waits for a running body.
    pub fn cancel(&self) -> bool {
        self.outcome.cancel()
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
