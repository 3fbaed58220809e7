//! Waiting for several tasks.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fmt;
use std::sync::Arc;
use std::task::Wake;
use std::time::Duration;

use super::error::{NoSuccess, TaskError};
use super::handle::{Task, wait_for};
use crate::wait::{Deadline, Monitor};

/// Waits for every task. The results are in the tasks' order, and one failure stops nothing.
pub fn join_all<T>(tasks: impl IntoIterator<Item = Task<T>>) -> Vec<Result<T, TaskError>> {
    // Collected first, so that a lazy iterator submits all its tasks before the first wait.
    let tasks: Vec<_> = tasks.into_iter().collect();
    tasks.into_iter().map(Task::join).collect()
}

/// Like [`join_all`], but cancels the tasks that have not ended after `wait`.
pub fn join_all_timeout<T>(
    tasks: impl IntoIterator<Item = Task<T>>,
    wait: Duration,
) -> Vec<Result<T, TaskError>> {
    let deadline = Deadline::after(wait);
    let tasks: Vec<_> = tasks.into_iter().collect();
    let in_time: Vec<_> = tasks
        .iter()
        .map(|task| wait_for(&*task.0, deadline))
        .collect();
    // Last first, so that no queued task starts on a worker that an earlier cancel has freed.
    for task in tasks.iter().rev() {
        task.cancel();
    }
    let results = in_time.into_iter().zip(tasks);
    results
        .map(|(result, task)| result.unwrap_or_else(|| task.join()))
        .collect()
}

/// Waits for the first task that returns `Ok`, and cancels the rest.
///
/// ```
/// use shiftwork::{Pool, task};
///
/// let pool = Pool::fixed(2);
/// let tries = [pool.submit(|| "seven".parse::<u8>())?, pool.submit(|| "7".parse())?];
/// assert_eq!(task::first_success(tries)?, 7);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn first_success<T: 'static, E: 'static>(
    tasks: impl IntoIterator<Item = Task<Result<T, E>>>,
) -> Result<T, NoSuccess<E>> {
    first_success_timeout(tasks, Duration::MAX)
}

/// Like [`first_success`], but gives up and cancels them all after `wait`.
pub fn first_success_timeout<T: 'static, E: 'static>(
    tasks: impl IntoIterator<Item = Task<Result<T, E>>>,
    wait: Duration,
) -> Result<T, NoSuccess<E>> {
    let deadline = Deadline::after(wait);
    let tasks: Vec<_> = tasks.into_iter().collect();
    let rivals: Vec<_> = tasks.iter().map(|task| task.0.clone()).collect();
    // The winner's thread cancels the rest, since this one may be busy running a loser.
    let cancel_losers = move |number: usize| {
        if rivals[number].holds(Result::is_ok) {
            rivals.iter().rev().for_each(|rival| _ = rival.cancel());
        }
    };
    let (all, mut tasks) = (tasks, Completions::new());
    tasks.on_finish = Some(Arc::new(cancel_losers));
    tasks.extend(all);
    let mut outcome = Err(NoSuccess::NoTasks);
    while outcome.is_err() && !tasks.is_empty() {
        let Some((_, result)) = tasks.next_until(deadline) else {
            outcome = Err(NoSuccess::TimedOut);
            break;
        };
        let result = result.map_err(NoSuccess::Task);
        outcome = result.and_then(|result| result.map_err(NoSuccess::Failed));
    }
    tasks.cancel_all();
    outcome
}

/// Gives tasks' results in the order that they finish, each with the number of its task, counted
/// from 0 as they were added. Tasks that had finished before they were added count as finishing then.
///
/// ```
/// use shiftwork::{Pool, task::Completions};
///
/// let pool = Pool::fixed(2);
/// let mut squares = Completions::new();
/// for n in 0..4 {
///     squares.push(pool.submit(move || n * n)?);
/// }
/// for (n, square) in squares {
///     assert_eq!(square?, n * n);
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Completions<T> {
    pending: BTreeMap<usize, Task<T>>,
    /// Results that were there when their task was added or checked for expiry.
    early: BTreeMap<usize, Result<T, TaskError>>,
    expiries: BTreeSet<(Deadline, usize)>,
    finished: Arc<Monitor<VecDeque<usize>>>,
    on_finish: Option<OnFinish>,
    added: usize,
    /// The tasks below this number have been offered help.
    helped: usize,
}

type OnFinish = Arc<dyn Fn(usize) + Send + Sync>;

/// The waker of one task.
struct Finished {
    number: usize,
    list: Arc<Monitor<VecDeque<usize>>>,
    then: Option<OnFinish>,
}

impl Wake for Finished {
    fn wake(self: Arc<Self>) {
        let mut list = self.list.lock();
        list.push_back(self.number);
        list.notify_all();
        self.then.iter().for_each(|then| then(self.number));
    }
}

impl<T> Completions<T> {
    /// An empty set.
    pub fn new() -> Self {
        Self {
            pending: BTreeMap::new(),
            early: BTreeMap::new(),
            expiries: BTreeSet::new(),
            finished: Arc::new(Monitor::new(VecDeque::new())),
            on_finish: None,
            added: 0,
            helped: 0,
        }
    }

    /// Adds a task, and gives its number.
    pub fn push(&mut self, task: Task<T>) -> usize {
        let number = self.added;
        self.added += 1;
        self.watch(number, task);
        number
    }

    fn watch(&mut self, number: usize, task: Task<T>) {
        let finished = Arc::new(Finished {
            number,
            list: self.finished.clone(),
            then: self.on_finish.clone(),
        });
        if let Some(result) = task.0.poll(&|| finished.clone().into()) {
            self.early.insert(number, result);
            finished.wake();
        } else {
            // A combined task has another deadline once its first has passed.
            let expiry = task.0.expiry();
            if expiry != Deadline::Never {
                self.expiries.insert((expiry, number));
            }
            self.pending.insert(number, task);
        }
    }

    /// How many results are still to come.
    pub fn len(&self) -> usize {
        self.pending.len() + self.early.len()
    }

    /// Whether every result has been given.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Cancels the tasks that have not ended. Their results still come.
    pub fn cancel_all(&self) {
        for task in self.pending.values().rev() {
            task.cancel();
        }
    }

    /// Like `next`, but also `None` when no task finishes within `wait`.
    pub fn next_timeout(&mut self, wait: Duration) -> Option<(usize, Result<T, TaskError>)> {
        self.next_until(Deadline::after(wait))
    }

    fn next_until(&mut self, deadline: Deadline) -> Option<(usize, Result<T, TaskError>)> {
        while !self.is_empty() {
            let next = self.finished.lock().pop_front();
            if let Some(number) = next {
                let joined = || self.pending.remove(&number).map(Task::join);
                match self.early.remove(&number).or_else(joined) {
                    Some(result) => return Some((number, result)),
                    None => continue,
                }
            }
            if self.expire_one() || (deadline == Deadline::Never && self.help_one()) {
                continue;
            }
            if deadline.has_passed() {
                break;
            }
            let until = (self.expiries.first()).map_or(deadline, |first| deadline.min(first.0));
            let any = |finished: &VecDeque<_>| !finished.is_empty();
            (self.finished.lock()).wait_until(until, "one of several tasks", any);
        }
        None
    }

    fn expire_one(&mut self) -> bool {
        let Some(&(expiry, number)) = self.expiries.first().filter(|first| first.0.has_passed())
        else {
            return false;
        };
        self.expiries.remove(&(expiry, number));
        if let Some(task) = self.pending.remove(&number) {
            self.watch(number, task);
        }
        true
    }

    fn help_one(&mut self) -> bool {
        let Some((number, task)) = self.pending.range(self.helped..).next() else {
            return false;
        };
        self.helped = number + 1;
        task.help(false);
        true
    }
}

impl<T> Iterator for Completions<T> {
    type Item = (usize, Result<T, TaskError>);

    fn next(&mut self) -> Option<Self::Item> {
        self.next_until(Deadline::Never)
    }
}

impl<T> Default for Completions<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> Extend<Task<T>> for Completions<T> {
    fn extend<I: IntoIterator<Item = Task<T>>>(&mut self, tasks: I) {
        for task in tasks {
            self.push(task);
        }
    }
}

impl<T> FromIterator<Task<T>> for Completions<T> {
    fn from_iter<I: IntoIterator<Item = Task<T>>>(tasks: I) -> Self {
        let mut completions = Self::new();
        completions.extend(tasks);
        completions
    }
}

impl<T> fmt::Debug for Completions<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Completions").field("len", &self.len())).finish()
    }
}
