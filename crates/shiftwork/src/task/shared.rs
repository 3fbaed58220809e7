//! One result for any number of waiters.

use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use super::error::TaskError;
use super::handle::{Promise, Task, promise};
use super::roles::{Awaited, Sources};
use super::{context, step};
use crate::panic::{catch, contain_if_unwinding};
use crate::primitives::Mutex;
use crate::wait::{Deadline, Monitor, WaiterId};

/// A task whose result any number of threads and futures can have, from [`Task::share`]. Each gets a
/// clone of the value. A panic's payload goes to the first, and the others get its message.
///
/// The value is cloned under a lock, so that clone may not wait, or use this task.
///
/// ```
/// let pool = shiftwork::Pool::fixed(2);
/// let settings = pool.submit(|| String::from("loaded once"))?.share();
/// let length = settings.task().apply(|text| text.len());
/// assert_eq!(settings.join()?, "loaded once");
/// assert_eq!(length.join()?, 11);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct SharedTask<T> {
    shared: Arc<Shared<T>>,
    /// This clone's place in the line, while it is awaited.
    waiter: Option<WaiterId>,
}

struct Shared<T> {
    source: Arc<dyn Awaited>,
    /// Set before `has_ended`.
    result: Mutex<Option<Result<T, TaskError>>>,
    has_ended: Monitor<bool>,
    /// Tasks from [`SharedTask::task`] that wait for the result.
    branches: Mutex<Vec<Promise<T>>>,
}

impl<T: Clone + Send + 'static> Task<T> {
    /// Lets any number of threads and futures have the result.
    pub fn share(self) -> SharedTask<T> {
        let shared = Arc::new(Shared {
            source: self.0.clone(),
            result: Mutex::new(None),
            has_ended: Monitor::new(false),
            branches: Mutex::default(),
        });
        let same = shared.clone();
        step::when_finished(self, move |result| same.end(result));
        let waiter = None;
        SharedTask { shared, waiter }
    }
}

impl<T: Clone + Send> Shared<T> {
    fn end(&self, result: Result<T, TaskError>) {
        *self.result.lock() = Some(result);
        let mut has_ended = self.has_ended.lock();
        *has_ended = true;
        has_ended.notify_all();
        let branches = std::mem::take(&mut *self.branches.lock());
        for branch in branches {
            step::last(|| self.end_branch(&branch));
        }
    }

    fn end_branch(&self, branch: &Promise<T>) {
        let result = catch(|| self.result().expect("a branch ends after its source"));
        (branch.0).finish(result.unwrap_or_else(|panic| Err(TaskError::Panicked(panic))));
    }

    fn result(&self) -> Option<Result<T, TaskError>> {
        Some(match self.result.lock().as_mut()? {
            Ok(value) => Ok(value.clone()),
            Err(error) => Err(std::mem::replace(error, error.duplicate())),
        })
    }
}

impl<T> Drop for Shared<T> {
    fn drop(&mut self) {
        contain_if_unwinding(|| *self.result.get_mut() = None);
    }
}

impl<T: Clone + Send + 'static> SharedTask<T> {
    /// Waits for the result, as [`Task::join`] does.
    pub fn join(&self) -> Result<T, TaskError> {
        if !self.is_finished() {
            step::run_deferred();
            context::help(self.shared.source.clone(), true);
        }
        let result = self.join_timeout(Duration::MAX);
        result.expect("a wait without a deadline has a result")
    }

    /// Waits at most `wait` for the result. A timeout is `None`, and cancels nothing.
    pub fn join_timeout(&self, wait: Duration) -> Option<Result<T, TaskError>> {
        let (shared, deadline) = (&*self.shared, Deadline::after(wait));
        loop {
            shared.source.expire_if_overdue();
            if !self.is_finished() {
                step::run_deferred();
            }
            let until = deadline.min(shared.source.expiry());
            let has_ended = shared.has_ended.lock();
            if *has_ended.wait_until(until, "a task's result", |has_ended| *has_ended) {
                return shared.result();
            }
            if deadline.has_passed() {
                return None;
            }
        }
    }

    /// A task of its own with this result, to compose further. Cancelling that one leaves the shared
    /// work running for the others.
    pub fn task(&self) -> Task<T> {
        let (branch, task) = promise();
        branch.0.set_sources(Sources {
            are_shared: true,
            ..Sources::of([self.shared.source.clone()])
        });
        let mut branches = self.shared.branches.lock();
        if self.is_finished() {
            drop(branches);
            self.shared.end_branch(&branch);
        } else {
            // A task that stands for a program's end may get a branch for each request.
            let mut unwanted = Vec::new();
            if branches.len() == branches.capacity() {
                let is_unwanted =
                    |it: &mut Promise<T>| it.is_cancelled() || Arc::strong_count(&it.0) == 1;
                unwanted.extend(branches.extract_if(.., is_unwanted));
                let kept = branches.len();
                branches.reserve(kept);
            }
            branches.push(branch);
            // They may hold wakers, which must not be woken under the lock.
            drop((branches, unwanted));
        }
        task
    }
}

impl<T> SharedTask<T> {
    /// Cancels the work, for every waiter, as [`Task::cancel`] does.
    pub fn cancel(&self) -> bool {
        self.shared.source.cancel()
    }

    /// Whether [`join`](Self::join) would return at once.
    pub fn is_finished(&self) -> bool {
        *self.shared.has_ended.lock()
    }

    fn leave_line(&mut self) {
        if let Some(id) = self.waiter.take() {
            self.shared.has_ended.leave(id);
        }
    }

    /// Fails if the task has ended.
    fn join_line(&mut self, waker: Waker) -> bool {
        let mut has_ended = self.shared.has_ended.lock();
        if !*has_ended {
            self.waiter = Some(has_ended.waiters().push(waker));
        }
        !*has_ended
    }
}

impl<T: Clone + Send> Future for SharedTask<T> {
    type Output = Result<T, TaskError>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.shared.source.expire_if_overdue();
        self.leave_line();
        if self.join_line(cx.waker().clone()) {
            return Poll::Pending;
        }
        Poll::Ready(self.shared.result().expect("the task has ended"))
    }
}

impl<T> Clone for SharedTask<T> {
    fn clone(&self) -> Self {
        let (shared, waiter) = (self.shared.clone(), None);
        Self { shared, waiter }
    }
}

impl<T> Drop for SharedTask<T> {
    fn drop(&mut self) {
        self.leave_line();
    }
}

impl<T> UnwindSafe for SharedTask<T> {}
impl<T> RefUnwindSafe for SharedTask<T> {}

impl<T> fmt::Debug for SharedTask<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("SharedTask")
            .field("finished", &self.is_finished()))
        .finish()
    }
}
