//! Making tasks from tasks, with no thread waiting in between.

use std::sync::Arc;

use super::cell::Draft;
use super::context;
use super::error::TaskError;
use super::handle::{Promise, Task, promise};
use super::roles::{Awaited, Details, Sources};
use super::step;
use crate::executor::{Executor, RejectReason};
use crate::job::Job;
use crate::panic::{catch, contain, discard};
use crate::primitives::Mutex;

/// # Composition
///
/// Each of these gives a new task. An error passes down a chain, and the closures that it passes are
/// dropped unrun. A cancel passes up, to the work. A panic in a closure ends that closure's task. A
/// chain of any length needs no stack.
///
/// ```
/// let pool = shiftwork::Pool::fixed(2);
/// let (price, count) = (pool.submit(|| 6)?, pool.submit(|| 7)?);
/// let bill = price
///     .combine(count)
///     .apply(|(price, count)| price * count)
///     .apply_on(pool.handle(), |total| format!("{total} yuan"))
///     .recover(|error| format!("no bill: {error}"));
/// assert_eq!(bill.join()?, "42 yuan");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
impl<T: Send + 'static> Task<T> {
    /// Passes the value through `step`, on the thread that completes this task, or on this one if it
    /// is complete. A worker counts as free meanwhile, so a step that is slow or waits belongs in
    /// [`apply_on`](Self::apply_on).
    pub fn apply<U, F>(self, step: F) -> Task<U>
    where
        F: FnOnce(T) -> U + Send + 'static,
        U: Send + 'static,
    {
        self.on_value(step, |step, value, next| {
            next.finish(next.run(|| step(value)));
        })
    }

    /// Like [`apply`](Self::apply), but posts `step` to `executor`. If that refuses, the task ends as
    /// [`TaskError::ShutDown`] or, for want of room or of a thread, as [`TaskError::Dropped`].
    pub fn apply_on<U, F>(self, executor: impl Executor + 'static, step: F) -> Task<U>
    where
        F: FnOnce(T) -> U + Send + 'static,
        U: Send + 'static,
    {
        let parts = (executor, step, Details::traced());
        self.on_value(parts, |(executor, step, details), value, next| {
            let draft = Draft::new(move || step(value), details);
            next.follow(draft.task());
            if let Err(refused) = executor.post(Job::of_task(draft)) {
                let why = match refused.reason() {
                    RejectReason::ShutDown => TaskError::ShutDown,
                    RejectReason::Full | RejectReason::NoThread => TaskError::Dropped,
                };
                refused.into_inner().discard(why);
            }
        })
    }

    /// Like [`apply`](Self::apply), for a `step` that gives a task. The new task ends as that one does.
    pub fn compose<U, F>(self, step: F) -> Task<U>
    where
        F: FnOnce(T) -> Task<U> + Send + 'static,
        U: Send + 'static,
    {
        self.on_value(step, |step, value, next| match next.run(|| step(value)) {
            Ok(task) => next.follow(task),
            Err(panic) => next.finish(Err(panic)),
        })
    }

    /// Gives both values. At the first error it ends with that, and cancels the other task.
    pub fn combine<U: Send + 'static>(self, other: Task<U>) -> Task<(T, U)> {
        let (next, task) = Next::after([self.0.clone(), other.0.clone()]);
        let pair = Arc::new(Mutex::new(Some((next, (None, None)))));
        let same_pair = pair.clone();
        step::when_finished(self, move |left| fill(&pair, left, |both| &mut both.0));
        step::when_finished(other, move |right| {
            fill(&same_pair, right, |both| &mut both.1);
        });
        task
    }

    /// Turns an error into a value, where [`apply`](Self::apply) would run. A cancel of the new task,
    /// or of one made from it, is not recovered from.
    pub fn recover<F>(self, step: F) -> Self
    where
        F: FnOnce(TaskError) -> T + Send + 'static,
    {
        self.on_result(step, |step, result, next| match result {
            Ok(value) => {
                discard([step]);
                next.finish(Ok(value));
            }
            Err(error) => next.finish(next.run(|| step(error))),
        })
    }

    /// The same result, after `ended` has been called or dropped.
    pub(crate) fn finally(self, ended: impl FnOnce() + Send + 'static) -> Self {
        let (next, task) = Next::after([self.0.clone()]);
        step::when_finished(self, move |result| {
            contain(ended);
            next.finish(result);
        });
        task
    }

    fn on_value<S: Send + 'static, U: Send + 'static>(
        self,
        step: S,
        then: fn(S, T, Next<U>),
    ) -> Task<U> {
        self.on_result(step, move |step, result, next| match result {
            Ok(value) => then(step, value, next),
            Err(error) => {
                discard([step]);
                next.finish(Err(error));
            }
        })
    }

    /// The user's `step` is apart from `then`, so that each of the user's values is dropped alone.
    fn on_result<S: Send + 'static, U: Send + 'static>(
        self,
        step: S,
        then: impl FnOnce(S, Result<T, TaskError>, Next<U>) + Send + 'static,
    ) -> Task<U> {
        let (next, task) = Next::after([self.0.clone()]);
        step::when_finished(self, move |result| {
            if next.0.is_cancelled() {
                discard([step]);
            } else {
                then(step, result, next);
            }
        });
        task
    }
}

/// The duty to end a composed task.
struct Next<T>(Promise<T>);

impl<T: Send + 'static> Next<T> {
    fn after<const N: usize>(sources: [Arc<dyn Awaited>; N]) -> (Self, Task<T>) {
        let (promise, task) = promise();
        promise.0.set_sources(Sources::of(sources));
        (Self(promise), task)
    }

    /// Runs a user's closure as this task, so that it hears of a cancel.
    fn run<R>(&self, step: impl FnOnce() -> R) -> Result<R, TaskError> {
        let this = self.0.0.clone();
        context::within(Some(this), || catch(step)).map_err(TaskError::Panicked)
    }

    fn finish(&self, result: Result<T, TaskError>) {
        step::last(|| self.0.0.finish(result));
    }

    /// Ends as `task` does.
    fn follow(self, task: Task<T>) {
        if !self.0.0.set_sources(Sources::of([task.0.clone()])) {
            // The cancel came before this task could be told to pass it on.
            task.cancel();
        }
        step::last(|| step::when_finished(task, move |result| self.finish(result)));
    }
}

/// A combined task and the values that it has so far, until it has ended.
type Pair<T, U> = Mutex<Option<(Next<(T, U)>, Both<T, U>)>>;
type Both<T, U> = (Option<T>, Option<U>);

fn fill<T: Send + 'static, U: Send + 'static, V>(
    pair: &Pair<T, U>,
    result: Result<V, TaskError>,
    slot: fn(&mut Both<T, U>) -> &mut Option<V>,
) {
    let mut waiting = pair.lock();
    let Some((next, mut both)) = waiting.take() else {
        return drop(waiting);
    };
    match (result.map(|value| *slot(&mut both) = Some(value)), both) {
        (Ok(()), (Some(left), Some(right))) => {
            drop(waiting);
            next.finish(Ok((left, right)));
        }
        (Ok(()), both) => *waiting = Some((next, both)),
        (Err(error), both) => {
            drop(waiting);
            discard([both]);
            let sources = next.0.0.sources().unwrap_or_default();
            // As a last act, so that no cancel nests in another along a chain of combined tasks.
            step::last(|| sources.iter().for_each(|source| _ = source.cancel()));
            next.finish(Err(error));
        }
    }
}
