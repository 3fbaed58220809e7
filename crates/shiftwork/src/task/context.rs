//! What the current thread is running, and for whom.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::Duration;

use super::error::Cancelled;
use super::roles::{Awaited, Home, Host, Interrupt, Runnable, Sources, Visited};
use crate::primitives::per_thread;
use crate::wait::{self, Deadline};

per_thread! {
    static CURRENT: RefCell<Option<Arc<dyn Interrupt>>> = RefCell::new(None);
}
per_thread! {
    static EMPLOYER: RefCell<Option<Arc<dyn Home>>> = RefCell::new(None);
}

/// Whether the running task has been asked to stop: it was cancelled, its periodic series was, or
/// its pool was stopped by `shutdown_now`. Outside a task it is `false`.
pub fn is_cancelled() -> bool {
    current().is_some_and(|task| task.is_cancelled())
        || employer().is_some_and(|home| home.is_stopping())
}

/// Cancels the running task or periodic series, from inside it, and says whether this call did.
/// A closure given to `execute` or `after` has nothing to cancel.
pub fn cancel_current() -> bool {
    current().is_some_and(|task| task.cancel())
}

/// Blocks for `duration`, or until [`is_cancelled`] holds.
pub fn sleep(duration: Duration) -> Result<(), Cancelled> {
    let deadline = Deadline::after(duration);
    if let Some(task) = current() {
        task.wake_on_cancel(wait::waker());
    }
    while !is_cancelled() {
        if deadline.has_passed() {
            return Ok(());
        }
        wait::park(deadline, "a sleep to end");
    }
    Err(Cancelled)
}

fn current() -> Option<Arc<dyn Interrupt>> {
    CURRENT.try_with(|task| task.borrow().clone()).ok()?
}

fn employer() -> Option<Arc<dyn Home>> {
    EMPLOYER.try_with(|home| home.borrow().clone()).ok()?
}

/// Runs `body` with `task` as the running task, or with none.
pub(crate) fn within<R>(task: Option<Arc<dyn Interrupt>>, body: impl FnOnce() -> R) -> R {
    struct Restore(Option<Arc<dyn Interrupt>>);

    impl Drop for Restore {
        fn drop(&mut self) {
            let _inner = CURRENT.try_with(|task| task.replace(self.0.take()));
        }
    }

    let _outer = Restore(
        CURRENT
            .try_with(|current| current.replace(task))
            .unwrap_or(None),
    );
    body()
}

/// Runs a task under its own cancel flag.
pub(crate) fn run(task: Arc<dyn Runnable>, host: &dyn Host) {
    within(Some(task.clone()), || task.run(host));
}

/// Marks this thread as one of `home`'s own, or as nobody's.
pub(crate) fn set_employer(home: Option<Arc<dyn Home>>) {
    let _former = EMPLOYER.with(|employer| employer.replace(home));
}

pub(crate) fn works_for(home: &dyn Home) -> bool {
    employer().is_some_and(|employer| std::ptr::addr_eq(Arc::as_ptr(&employer), home))
}

/// Offers this thread's employer to run here whatever `task` waits for that is queued with it.
///
/// What waits for its key cannot be run yet. A thread that `has_no_other` task to wait for waits for
/// that key too, since by then it may be the only one that is left to run the task.
pub(super) fn help(task: Arc<dyn Awaited>, has_no_other: bool) {
    let Some(employer) = employer() else {
        return;
    };
    let mut until = None;
    while help_sources(&task, &employer, until) && has_no_other && !task.is_finished() {
        task.expire_if_overdue();
        until = Some(task.expiry());
    }
}

/// Returns whether any is left waiting for its key. A shared one does not count, and is not waited
/// for here: a cancel of its branch would not end that wait.
fn help_sources(
    task: &Arc<dyn Awaited>,
    employer: &Arc<dyn Home>,
    until: Option<Deadline>,
) -> bool {
    // A composed task is visited again after its sources, since their results may give it new ones.
    let mut path: Vec<(_, bool, Option<Sources>)> = Vec::new();
    let mut next = Some((task.clone(), false, None));
    let (mut shared, mut is_held) = (Visited::default(), false);
    while let Some((task, is_shared, visited)) = next.take().or_else(|| path.pop()) {
        match task.sources() {
            Some(sources) if visited.is_some_and(|visited| visited.is(&sources)) => {}
            Some(sources) => {
                path.push((task, is_shared, Some(sources.clone())));
                let are_shared = is_shared || sources.are_shared;
                path.extend(shared.unvisited(&sources).map(|it| (it, are_shared, None)));
            }
            None if is_queued_with(&*task, employer) => {
                is_held |= employer.help(task, until.filter(|_| !is_shared)) && !is_shared;
            }
            None => {}
        }
    }
    is_held
}

fn is_queued_with(task: &dyn Runnable, home: &Arc<dyn Home>) -> bool {
    let origin = task.origin().filter(|_| task.is_queued());
    origin.is_some_and(|origin| std::ptr::addr_eq(Arc::as_ptr(home), origin.home.as_ptr()))
}
