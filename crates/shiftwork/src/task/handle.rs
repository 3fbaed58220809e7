//! The handles that users hold on a task.

use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use super::cell::{Cell, Draft};
use super::context;
use super::error::TaskError;
use super::roles::{Awaited, Details, Interrupt, Outcome};
use super::step;
use crate::primitives::per_thread;
use crate::wait::{self, Deadline, Spinner};

/// The result of work that runs elsewhere. Join it, or await it on any runtime. Dropping it lets
/// the work go on unobserved.
///
/// ```
/// use std::time::Duration;
/// use shiftwork::{Pool, TaskError, task};
///
/// let pool = Pool::single();
/// let slow = pool.submit(|| task::sleep(Duration::from_secs(3600)))?;
/// let slow = slow.join_timeout(Duration::from_millis(1)).expect_err("still running");
/// slow.cancel();
/// assert_eq!(slow.join(), Err(TaskError::Cancelled));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Task<T>(pub(crate) Arc<dyn Outcome<T>>);

impl<T> Task<T> {
    /// Waits for the result.
    ///
    /// A pool's worker that joins a task still queued in the same pool runs that task itself, so
    /// workers that wait for their children cannot starve them. The task may thereby overtake others.
    pub fn join(self) -> Result<T, TaskError> {
        self.help(true);
        wait_for(&*self.0, Deadline::Never).expect("a wait without a deadline has a result")
    }

    /// Waits at most `wait` for the result. A timeout gives the handle back and cancels nothing.
    pub fn join_timeout(self, wait: Duration) -> Result<Result<T, TaskError>, Self> {
        wait_for(&*self.0, Deadline::after(wait)).ok_or(self)
    }

    /// Ends the task as [`TaskError::Cancelled`], unless it has ended, and says whether it did.
    ///
    /// A queued task's closure is dropped at once. A running one is asked to stop, through
    /// [`is_cancelled`](super::is_cancelled) and [`sleep`](super::sleep), and its result is discarded.
    /// A composed task also cancels the tasks that it waits for.
    pub fn cancel(&self) -> bool {
        self.0.cancel()
    }

    /// Cancels the task only if it has not started, and says whether it did. If so, it never runs.
    /// A promise's task and a composed task count as started.
    pub fn cancel_if_queued(&self) -> bool {
        self.0.cancel_if_queued()
    }

    /// A handle that cancels this task from elsewhere.
    pub fn canceller(&self) -> Canceller {
        Canceller(self.0.clone())
    }

    /// Whether [`join`](Self::join) would return at once.
    pub fn is_finished(&self) -> bool {
        self.0.is_finished()
    }

    /// Offers to run the task on this thread, if it is queued in this thread's own pool.
    pub(super) fn help(&self, has_no_other: bool) {
        if !self.is_finished() {
            step::run_deferred();
            context::help(self.0.clone(), has_no_other);
        }
    }
}

pub(crate) fn wait_for<T>(
    task: &dyn Outcome<T>,
    deadline: Deadline,
) -> Option<Result<T, TaskError>> {
    per_thread! {
        static SPINNER: Spinner = Spinner::new();
    }

    if !task.is_finished() && !deadline.has_passed() {
        SPINNER.with(|spinner| spinner.spin(|| task.is_finished()));
    }
    loop {
        let result = task.poll(&wait::waker);
        if result.is_none() && step::run_deferred() {
            continue;
        }
        if result.is_some() || deadline.has_passed() {
            return result;
        }
        wait::park(deadline.min(task.expiry()), "a task's result");
    }
}

impl<T> Future for Task<T> {
    type Output = Result<T, TaskError>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let result = self.0.poll(&|| cx.waker().clone());
        result.map_or(Poll::Pending, Poll::Ready)
    }
}

impl<T> UnwindSafe for Task<T> {}
impl<T> RefUnwindSafe for Task<T> {}

impl<T> fmt::Debug for Task<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Task")
            .field("finished", &self.is_finished()))
        .finish()
    }
}

impl<F: FnOnce() -> T + Send + 'static, T: Send + 'static> Draft<F, T> {
    pub(crate) fn task(&self) -> Task<T> {
        Task(self.outcome())
    }
}

/// Cancels one [`Task`], from any thread.
#[derive(Clone)]
pub struct Canceller(Arc<dyn Awaited>);

impl Canceller {
    /// The same as [`Task::cancel`].
    pub fn cancel(&self) -> bool {
        self.0.cancel()
    }

    /// The same as [`Task::cancel_if_queued`].
    pub fn cancel_if_queued(&self) -> bool {
        self.0.cancel_if_queued()
    }
}

impl UnwindSafe for Canceller {}
impl RefUnwindSafe for Canceller {}

impl fmt::Debug for Canceller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Canceller").finish_non_exhaustive()
    }
}

/// A [`Task`] whose result is supplied by hand, as with Java's `CompletableFuture`.
///
/// ```
/// let (promise, task) = shiftwork::task::promise();
/// std::thread::spawn(move || promise.complete("done"));
/// assert_eq!(task.join(), Ok("done"));
/// ```
pub fn promise<T: Send + 'static>() -> (Promise<T>, Task<T>) {
    let cell = Cell::<fn() -> T, T>::new(None, Details::default());
    (Promise(cell.clone()), Task(cell))
}

/// Supplies a task's result. Dropping it instead ends the task as [`TaskError::ShutDown`].
pub struct Promise<T>(pub(super) Arc<Cell<fn() -> T, T>>);

impl<T: Send> Promise<T> {
    /// Gives the task its value. If the task was cancelled, the value is dropped.
    pub fn complete(self, value: T) {
        self.0.finish(Ok(value));
    }

    /// Whether the task was cancelled, so that nobody wants the value.
    pub fn is_cancelled(&self) -> bool {
        self.0.is_cancelled()
    }
}

impl<T> Drop for Promise<T> {
    fn drop(&mut self) {
        self.0.finish(Err(TaskError::ShutDown));
    }
}

impl<T> fmt::Debug for Promise<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Promise").finish_non_exhaustive()
    }
}
