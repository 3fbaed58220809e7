//! Runs the steps of composed tasks, on a stack of bounded depth.
//!
//! A step is the waker of the task that it follows, and its last act is to finish the next task. Run
//! directly, a chain would therefore nest. So a step that is woken by that last act is *deferred*,
//! and runs in a loop once its predecessor has returned.
//!
//! A step that a user's closure sets off is run at once, since that closure may go on to rely on it.
//! Only when such closures nest too deeply is it deferred too.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::sync::Arc;
use std::task::{Wake, Waker};

use super::error::TaskError;
use super::handle::Task;
use crate::panic::contain;
use crate::primitives::{Mutex, per_thread};

const MOST_NESTED: usize = 16;

per_thread! {
    /// How many steps this thread is inside.
    static DEPTH: Cell<usize> = Cell::new(0);
}
per_thread! {
    static DEFERRED: RefCell<Deferred> = RefCell::new(Deferred { steps: VecDeque::new(), ever: 0 });
}

struct Deferred {
    /// Each with how many were deferred before it.
    steps: VecDeque<(u64, Arc<dyn Run>)>,
    ever: u64,
}

impl Deferred {
    fn push(&mut self, step: Arc<dyn Run>) {
        self.steps.push_back((self.ever, step));
        self.ever += 1;
    }

    fn pop_since(&mut self, first: u64) -> Option<Arc<dyn Run>> {
        let index = self.steps.partition_point(|(number, _)| *number < first);
        self.steps.remove(index).map(|(_, step)| step)
    }
}

/// Calls `then` with the task's result, on the thread that ends the task, or here if it has ended.
pub(super) fn when_finished<T: 'static>(
    task: Task<T>,
    then: impl FnOnce(Result<T, TaskError>) + Send + 'static,
) {
    // The task and its step keep each other alive until the task ends, which every task does.
    let source = task.0.clone();
    let step = Arc::new(Step(Mutex::new(Some((task, then)))));
    if !source.watch(step.clone().into()) {
        step.wake();
    }
}

/// For the last act of a step. The steps that it wakes run after this one has returned.
pub(super) fn last(act: impl FnOnce()) {
    at_depth(MOST_NESTED, act);
}

/// Runs the steps that this thread has deferred, and says whether there were any. A thread does so
/// before it waits for a task, which may be one of theirs.
pub(super) fn run_deferred() -> bool {
    DEPTH.with(Cell::get) > 0 && drain(0)
}

/// Runs the deferred steps, but for the first `earlier` that were ever deferred.
fn drain(earlier: u64) -> bool {
    let next = || DEFERRED.try_with(|steps| steps.borrow_mut().pop_since(earlier));
    let mut any = false;
    while let Ok(Some(step)) = next() {
        contain(|| step.run());
        any = true;
    }
    any
}

fn at_depth(depth: usize, body: impl FnOnce()) {
    let outer = DEPTH.with(|current| current.replace(depth));
    contain(body);
    DEPTH.with(|current| current.set(outer));
}

struct Step<T, F>(Mutex<Option<(Task<T>, F)>>);

trait Run {
    fn run(&self);
}

impl<T, F: FnOnce(Result<T, TaskError>)> Run for Step<T, F> {
    fn run(&self) {
        let step = self.0.lock().take();
        let (task, then) = step.expect("a task wakes its waker once");
        let result = task.0.poll(&|| Waker::noop().clone());
        then(result.expect("a task wakes its waker when it has ended"));
    }
}

impl<T: 'static, F: FnOnce(Result<T, TaskError>) + Send + 'static> Wake for Step<T, F> {
    fn wake(self: Arc<Self>) {
        let depth = DEPTH.with(Cell::get);
        // The list is gone if this thread is ending, and a thread-local's destructor got here.
        let defer = |steps: &RefCell<Deferred>| steps.borrow_mut().push(self.clone());
        if depth < MOST_NESTED || DEFERRED.try_with(defer).is_err() {
            // Steps that are deferred already are left to an outer step's loop. This one may be
            // inside a user's closure, which may hold a lock that they need.
            let earlier = DEFERRED.try_with(|steps| steps.borrow().ever);
            at_depth(depth + 1, || {
                contain(|| self.run());
                drain(earlier.unwrap_or(0));
            });
        }
    }
}
