//! The ways to give a pool a task.

use std::fmt;
use std::hash::Hash;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::admission::IfFull;
use super::config::Priority;
use super::handle::{Pool, PoolHandle};
use super::shared::Shared;
use crate::executor::{Executor, Rejected};
use crate::job::Job;
use crate::key::Key;
use crate::task::{Details, Draft, Origin, Task};

/// One task's name, priority, deadline and key, from [`PoolHandle::task`].
///
/// ```
/// use std::time::Duration;
/// use shiftwork::{Pool, Priority, time};
///
/// let pool = Pool::fixed(2);
/// let task = pool
///     .task()
///     .name("login code")
///     .priority(Priority::High)
///     .deadline(time::now() + Duration::from_secs(60))
///     .submit(|| "sent")?;
/// assert_eq!(task.join()?, "sent");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct TaskBuilder<'a> {
    pool: &'a Shared,
    name: Option<Arc<str>>,
    priority: Priority,
    deadline: Option<Instant>,
    key: Option<Key>,
}

impl PoolHandle {
    /// Begins a task that has a name, a priority, a deadline or a key.
    #[inline(always)]
    pub fn task(&self) -> TaskBuilder<'_> {
        TaskBuilder {
            pool: &self.0,
            name: None,
            priority: Priority::Normal,
            deadline: None,
            key: None,
        }
    }
}

impl<'a> TaskBuilder<'a> {
    /// What hooks and worker statistics call the task.
    pub fn name(mut self, name: impl Into<Arc<str>>) -> Self {
        self.name = Some(name.into());
        self
    }

    /// Its place among the queued tasks.
    pub fn priority(mut self, priority: Priority) -> Self {
        self.priority = priority;
        self
    }

    /// If it has not started by then, it never does, and ends as `Expired`. A blocked `join` hears
    /// of that on time; a future hears when a worker reaches the task, or when it is next polled.
    pub fn deadline(mut self, deadline: Instant) -> Self {
        self.deadline = Some(deadline);
        self
    }

    /// Tasks with equal keys run one at a time, in the order accepted, whatever their priorities.
    /// Other tasks pass them, and no worker waits. Keys of different types are never equal.
    ///
    /// A task that waits for its key takes a place in the queue. It runs only on the pool: when that
    /// is full, [`CallerRuns`](super::WhenFull::CallerRuns) waits as `Block` does, and the handler of
    /// `on_full` is passed over for a rejection. Keys are compared under a lock, so `eq` may not use
    /// the pool.
    ///
    /// ```
    /// let (pool, log) = (shiftwork::Pool::fixed(4), shiftwork::Queue::unbounded());
    /// for step in ["ordered", "paid", "shipped"] {
    ///     let log = log.clone();
    ///     pool.task().key("customer 7").execute(move || _ = log.put(step))?;
    /// }
    /// assert!(log.iter().take(3).eq(["ordered", "paid", "shipped"]));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn key(mut self, key: impl Hash + Eq + Send + Sync + 'static) -> Self {
        self.key = Some(Key::new(key));
        self
    }

    #[inline(always)]
    fn task(self) -> TaskBuilder<'a> {
        self
    }

    /// Whether the closure alone says everything about the task.
    #[inline(always)]
    fn is_plain(&self) -> bool {
        #[cfg(feature = "tracing")]
        if !tracing::Span::current().is_none() {
            return false;
        }
        self.name.is_none() && self.deadline.is_none() && self.key.is_none()
    }

    fn draft<F: FnOnce() -> T + Send, T: Send>(self, body: F) -> Draft<F, T> {
        let mut details = Details::traced();
        (details.name, details.deadline) = (self.name, self.deadline);
        details.origin = Some(Origin::new(self.pool.this.clone(), 0, self.key));
        Draft::new(body, details)
    }

    #[inline(always)]
    pub(super) fn execute_or<F>(self, body: F, if_full: IfFull) -> Result<(), Rejected<F>>
    where
        F: FnOnce() + Send + 'static,
    {
        if !self.is_plain() {
            self.submit_or(body, if_full).map(drop)
        } else if Job::is_inline::<F>() {
            self.pool.admit(body, Job::new, self.priority, if_full)
        } else {
            // Boxed here, so that the allocation is not made under the queue's lock.
            let outcome = self
                .pool
                .admit(Box::new(body), Job::new, self.priority, if_full);
            outcome.map_err(|rejected| rejected.map(|body| *body))
        }
    }

    fn submit_or<F, T>(self, body: F, if_full: IfFull) -> Result<Task<T>, Rejected<F>>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        let (pool, priority, draft) = (self.pool, self.priority, self.draft(body));
        let task = draft.task();
        let outcome = match key_of(&task) {
            None => pool.admit(draft, Job::of_task, priority, if_full),
            key => pool.admit_slowly(draft, Job::of_task, pool.request(priority, key), if_full),
        };
        match outcome {
            Ok(()) => Ok(task),
            Err(rejected) => Err(rejected.map(Draft::into_body)),
        }
    }

    async fn submit_when_room<F, T>(self, body: F) -> Result<Task<T>, Rejected<F>>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        let (pool, priority, draft) = (self.pool, self.priority, self.draft(body));
        let task = draft.task();
        let request = pool.request(priority, key_of(&task));
        match pool.admit_async(draft, Job::of_task, request).await {
            Ok(()) => Ok(task),
            Err(rejected) => Err(rejected.map(Draft::into_body)),
        }
    }
}

fn key_of<T>(task: &Task<T>) -> Option<&Key> {
    task.0.origin()?.key.as_ref()
}

macro_rules! submitting_methods {
    ($type:ty, $($by_reference:tt)?) => {
        impl $type {
            /// Runs `body` on the pool. If the pool is full, its when-full policy decides.
            #[inline]
            pub fn execute<F>($($by_reference)? self, body: F) -> Result<(), Rejected<F>>
            where
                F: FnOnce() + Send + 'static,
            {
                self.task().execute_or(body, IfFull::Policy)
            }

            /// Like [`execute`](Self::execute), but a full pool refuses at once, whatever its policy.
            #[inline]
            pub fn try_execute<F>($($by_reference)? self, body: F) -> Result<(), Rejected<F>>
            where
                F: FnOnce() + Send + 'static,
            {
                self.task().execute_or(body, IfFull::Refuse)
            }

            /// Like [`execute`](Self::execute), but waits at most `wait` for room, whatever the policy.
            pub fn execute_timeout<F>(
                $($by_reference)? self,
                body: F,
                wait: Duration,
            ) -> Result<(), Rejected<F>>
            where
                F: FnOnce() + Send + 'static,
            {
                self.task().execute_or(body, IfFull::Wait(wait))
            }

            /// Like [`execute`](Self::execute), but awaits room, whatever the policy. If the future
            /// is dropped early, the task was not accepted.
            pub async fn execute_async<F>($($by_reference)? self, body: F) -> Result<(), Rejected<F>>
            where
                F: FnOnce() + Send + 'static,
            {
                self.submit_async(body).await.map(drop)
            }

            /// Like [`execute`](Self::execute), with a handle for the result.
            pub fn submit<F, T>($($by_reference)? self, body: F) -> Result<Task<T>, Rejected<F>>
            where
                F: FnOnce() -> T + Send + 'static,
                T: Send + 'static,
            {
                self.task().submit_or(body, IfFull::Policy)
            }

            /// Like [`try_execute`](Self::try_execute), with a handle for the result.
            pub fn try_submit<F, T>($($by_reference)? self, body: F) -> Result<Task<T>, Rejected<F>>
            where
                F: FnOnce() -> T + Send + 'static,
                T: Send + 'static,
            {
                self.task().submit_or(body, IfFull::Refuse)
            }

            /// Like [`execute_timeout`](Self::execute_timeout), with a handle for the result.
            pub fn submit_timeout<F, T>(
                $($by_reference)? self,
                body: F,
                wait: Duration,
            ) -> Result<Task<T>, Rejected<F>>
            where
                F: FnOnce() -> T + Send + 'static,
                T: Send + 'static,
            {
                self.task().submit_or(body, IfFull::Wait(wait))
            }

            /// Like [`execute_async`](Self::execute_async), with a handle to await the result.
            pub async fn submit_async<F, T>(
                $($by_reference)? self,
                body: F,
            ) -> Result<Task<T>, Rejected<F>>
            where
                F: FnOnce() -> T + Send + 'static,
                T: Send + 'static,
            {
                self.task().submit_when_room(body).await
            }
        }
    };
}

submitting_methods!(PoolHandle, &);
submitting_methods!(TaskBuilder<'_>,);

impl Executor for PoolHandle {
    fn post(&self, job: Job) -> Result<(), Rejected<Job>> {
        // Its ticket is no longer where it was submitted, if it ever was.
        job.task().inspect(|task| task.disown());
        self.0
            .admit(job, |job| job, Priority::Normal, IfFull::Refuse)
    }

    fn executor_id(&self) -> Option<usize> {
        Some(Arc::as_ptr(&self.0).addr())
    }
}

impl Executor for Pool {
    fn post(&self, job: Job) -> Result<(), Rejected<Job>> {
        PoolHandle::post(self, job)
    }

    fn executor_id(&self) -> Option<usize> {
        self.0.executor_id()
    }
}

impl fmt::Debug for TaskBuilder<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TaskBuilder")
            .field("name", &self.name)
            .field("priority", &self.priority)
            .field("deadline", &self.deadline)
            .finish_non_exhaustive()
    }
}
