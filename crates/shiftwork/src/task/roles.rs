//! How a task looks to those who deal with it, and how they look to the task.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};
use std::task::Waker;
use std::time::Instant;

use super::error::TaskError;
use crate::key::Key;
use crate::panic::Panic;
use crate::wait::Deadline;

/// Work that can be asked to stop.
pub(crate) trait Interrupt: Send + Sync {
    /// Says whether this call ended it.
    fn cancel(&self) -> bool;
    fn is_cancelled(&self) -> bool;
    /// For the thread that runs it, which is about to sleep.
    fn wake_on_cancel(&self, waker: Waker);
}

/// A task, as the one who is to run it sees it.
pub(crate) trait Runnable: Interrupt {
    /// Runs the closure, unless it is gone or overdue.
    fn run(&self, host: &dyn Host);
    /// Ends the task if it has not started, and says whether it did.
    fn abandon(&self, why: TaskError) -> bool;
    fn is_queued(&self) -> bool;
    /// Where its ticket waits.
    fn origin(&self) -> Option<&Origin>;
    /// Records that its ticket has left that place.
    fn disown(&self);
}

/// A task, as those who wait for it see it, whatever the type of its value.
pub(crate) trait Awaited: Runnable {
    fn is_finished(&self) -> bool;
    /// Has `waker`, instead of any earlier one, woken when there is a result. Fails if there is one.
    fn watch(&self, waker: Waker) -> bool;
    /// When a waiter should call [`expire_if_overdue`](Self::expire_if_overdue).
    fn expiry(&self) -> Deadline;
    fn expire_if_overdue(&self);
    /// Says whether this call ended it.
    fn cancel_if_queued(&self) -> bool;
    /// What it waits for, if it was composed from other tasks and has not ended.
    fn sources(&self) -> Option<Sources>;
    /// Cancels a composed task, and leaves the rest to the caller. Any other is cancelled outright.
    fn cancel_link(&self) -> Option<(Sources, Wakers)>;
}

pub(crate) type Wakers = [Option<Waker>; 2];

/// The tasks that a composed task waits for. The links are weak, so that no drop recurses along a
/// chain. An unfinished task is kept alive by its ticket or its promise.
#[derive(Clone, Default)]
pub(crate) struct Sources {
    pub(super) tasks: [Option<Weak<dyn Awaited>>; 2],
    /// The task, however far up the chain, whose deadline came first among the queued when this was
    /// last worked out. It may have started since.
    pub(super) expiring: Option<Expiring>,
    /// Others wait for them too, so a cancel stops here.
    pub(super) are_shared: bool,
}

pub(super) type Expiring = (Deadline, Weak<dyn Awaited>);

/// The shared tasks that a walk up a chain has met. Branches may part and meet again and again, so
/// following each every time would take exponential time.
#[derive(Default)]
pub(super) struct Visited(BTreeMap<usize, Arc<dyn Awaited>>);

impl Visited {
    /// Those of `sources` that have not been given before.
    pub(super) fn unvisited(
        &mut self,
        sources: &Sources,
    ) -> impl Iterator<Item = Arc<dyn Awaited>> {
        let mut is_new = |task: &Arc<dyn Awaited>| {
            self.0
                .insert(Arc::as_ptr(task).addr(), task.clone())
                .is_none()
        };
        (sources.iter().rev()).filter(move |task| !sources.are_shared || is_new(task))
    }
}

impl Sources {
    pub(super) fn of<const N: usize>(tasks: [Arc<dyn Awaited>; N]) -> Self {
        let expiring = tasks.iter().filter_map(|task| match task.sources() {
            Some(sources) => sources.expiring,
            None => own_expiry(task),
        });
        Self {
            tasks: std::array::from_fn(|index| tasks.get(index).map(Arc::downgrade)),
            expiring: expiring.min_by_key(|(expiry, _)| *expiry),
            are_shared: false,
        }
    }

    /// Walks up the chain for the queued task whose deadline comes first now.
    pub(super) fn find_expiring(&self) -> Option<Expiring> {
        let (mut tasks, mut visited) = (Vec::from_iter(self.iter()), Visited::default());
        let mut queued = Vec::new();
        while let Some(task) = tasks.pop() {
            match task.sources() {
                Some(sources) if sources.expiring.is_none() => {}
                Some(sources) => tasks.extend(visited.unvisited(&sources)),
                None => queued.extend(own_expiry(&task)),
            }
        }
        queued.into_iter().min_by_key(|(expiry, _)| *expiry)
    }

    pub(super) fn iter(&self) -> impl DoubleEndedIterator<Item = Arc<dyn Awaited>> {
        self.tasks.iter().flatten().filter_map(Weak::upgrade)
    }

    /// Whether both name the same tasks.
    pub(super) fn is(&self, other: &Self) -> bool {
        let address = |task: &Option<Weak<dyn Awaited>>| task.as_ref().map(|t| t.as_ptr().addr());
        (self.tasks.iter().map(address)).eq(other.tasks.iter().map(address))
    }
}

fn own_expiry(task: &Arc<dyn Awaited>) -> Option<Expiring> {
    let expiry = task.expiry();
    (expiry != Deadline::Never).then(|| (expiry, Arc::downgrade(task)))
}

/// A task, as the one who wants its result sees it.
pub(crate) trait Outcome<T>: Awaited {
    /// Takes the result, or has `waker` woken when there is one.
    fn poll(&self, waker: &dyn Fn() -> Waker) -> Option<Result<T, TaskError>>;
    /// Whether it holds a value that passes `test`, which runs under its lock.
    fn holds(&self, test: fn(&T) -> bool) -> bool;
}

/// The executor's side of one run. Each call comes before the result can be seen.
pub(crate) trait Host {
    fn begin(&self, _name: Option<&Arc<str>>) {}
    fn end(&self, _name: Option<&Arc<str>>, _panic: Option<&Panic>) {}
    /// Instead of `begin` and `end`: the deadline has passed.
    fn expired(&self) {}
    /// Instead of `begin` and `end`: the task was taken away while its ticket waited.
    fn stale(&self, _origin: Option<&Origin>) {}
}

/// For a run that nobody counts.
pub(crate) struct Unhosted;

impl Host for Unhosted {}

/// A pool or a timer: it holds tickets, and it has threads.
pub(crate) trait Home: Send + Sync {
    /// A task was cancelled, or found expired, while its ticket waited here.
    fn withdrawn(&self, token: u64, expired: bool);

    /// A task with a key has run, or never will.
    fn release_key(&self, _task: &dyn Runnable, _key: &Key, _origin: &Origin) {}

    /// Whether whatever runs on its threads has been asked to stop.
    fn is_stopping(&self) -> bool {
        false
    }

    /// One of its threads is about to wait for one of its queued tasks. If that waits for a key, the
    /// thread may wait here `until` then. Returns whether the task is left waiting for its key.
    fn help(&self, _task: Arc<dyn Runnable>, _until: Option<Deadline>) -> bool {
        false
    }
}

pub(crate) struct Origin {
    pub(crate) home: Weak<dyn Home>,
    /// Whatever lets the home find the ticket. It is changed only under a lock of the home's.
    token: AtomicU64,
    pub(crate) key: Option<Key>,
}

impl Origin {
    pub(crate) fn new(home: Weak<dyn Home>, token: u64, key: Option<Key>) -> Self {
        let token = AtomicU64::new(token);
        Self { home, token, key }
    }

    pub(crate) fn token(&self) -> u64 {
        self.token.load(Ordering::Relaxed)
    }

    pub(crate) fn set_token(&self, token: u64) {
        self.token.store(token, Ordering::Relaxed);
    }
}

#[derive(Default)]
pub(crate) struct Details {
    pub(crate) name: Option<Arc<str>>,
    pub(crate) deadline: Option<Instant>,
    pub(crate) origin: Option<Origin>,
    #[cfg(feature = "tracing")]
    pub(crate) span: Option<tracing::Span>,
}

impl Details {
    /// For a task that is to run in the current span.
    pub(crate) fn traced() -> Self {
        Self {
            #[cfg(feature = "tracing")]
            span: Some(tracing::Span::current()),
            ..Self::default()
        }
    }
}
