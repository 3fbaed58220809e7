//! Waiting for the first of several queues and tasks.
//!
//! A select tries each arm. If none has anything, it *watches* them all, which fails if one has got
//! something meanwhile, and sleeps. Several queues may then wake it, each counting on it to take an
//! item. So it stops watching before it runs its handler, and that wakes another taker for each item
//! that it has left.

use std::cell::Cell;
use std::fmt;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::Duration;

use super::claim::Claim;
use super::ends::{Consumer, Queue};
use super::fifo::{Fifo, Watch};
use crate::channel::TakeError;
use crate::primitives::per_thread;
use crate::task::{Task, TaskError};
use crate::wait::{self, Deadline, Spinner};

/// Room for this many arms is allocated at once.
const USUAL_ARMS: usize = 4;

/// Waits for the first of several queues and tasks, takes exactly one item or result, and gives
/// what its handler makes of that. Among those that are ready it picks at random, unless it is
/// [`biased`](Self::biased). A queue that is closed and drained is ready, with [`TakeError::Closed`].
///
/// ```
/// use shiftwork::{Queue, queue::Select};
///
/// let (names, numbers) = (Queue::<&str>::bounded(8), Queue::bounded(8));
/// numbers.put(7)?;
/// let text = Select::new()
///     .take(&names, |name| name.map(String::from))
///     .take(&numbers, |number| number.map(|number| format!("number {number}")))
///     .wait();
/// assert_eq!(text?, "number 7");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
// A program builds one for each item. The methods that pass it on by value are inlined, because
// copying fields that have just been written stalls the processor for longer than a take lasts.
#[must_use = "a select does nothing until it is waited for"]
pub struct Select<'a, R> {
    arms: Vec<Box<dyn Arm<R> + 'a>>,
    biased: bool,
    skips_closed: bool,
    /// Present while the arms are watched.
    claim: Option<Arc<Claim>>,
}

/// What a [`Select`] can take from: a [`Queue`] or a [`Consumer`].
pub trait Selectable<T>: Sealed<T> {}

/// Public only in name, so that no other crate can implement [`Selectable`].
#[allow(unnameable_types)]
pub trait Sealed<T> {
    fn source(&self) -> Source<'_, T>;
}

#[allow(unnameable_types, missing_debug_implementations)]
pub struct Source<'a, T>(&'a Fifo<T>);

impl<T> Selectable<T> for Queue<T> {}
impl<T> Selectable<T> for Consumer<T> {}
impl<T, Q: Selectable<T>> Selectable<T> for &Q {}

impl<T> Sealed<T> for Queue<T> {
    fn source(&self) -> Source<'_, T> {
        Source(&self.0)
    }
}

impl<T> Sealed<T> for Consumer<T> {
    fn source(&self) -> Source<'_, T> {
        Source(&self.0)
    }
}

impl<T, Q: Sealed<T>> Sealed<T> for &Q {
    fn source(&self) -> Source<'_, T> {
        Q::source(self)
    }
}

impl<'a, R> Select<'a, R> {
    /// A select with no arms yet.
    #[inline(always)]
    pub fn new() -> Self {
        Self {
            arms: Vec::with_capacity(USUAL_ARMS),
            biased: false,
            skips_closed: false,
            claim: None,
        }
    }

    /// Adds a queue. Its handler gets an item, or [`TakeError::Closed`].
    #[inline(always)]
    pub fn take<T: 'a>(
        mut self,
        queue: &'a impl Selectable<T>,
        handler: impl FnOnce(Result<T, TakeError>) -> R + 'a,
    ) -> Self {
        self.arms.push(Box::new(Take {
            fifo: queue.source().0,
            watch: None,
            taken: Err(TakeError::Empty),
            handler,
        }));
        self
    }

    /// Adds a task. If it is chosen, `task` becomes `None` and the handler gets the result. A `None`
    /// is never ready, so a loop can keep the arm. Like `join_timeout`, this only waits.
    #[inline(always)]
    pub fn join<T: 'a>(
        mut self,
        task: &'a mut Option<Task<T>>,
        handler: impl FnOnce(Result<T, TaskError>) -> R + 'a,
    ) -> Self {
        self.arms.push(Box::new(Join { task, handler }));
        self
    }

    /// Of the arms that are ready, picks the one that was added first.
    pub fn biased(mut self) -> Self {
        self.biased = true;
        self
    }

    /// Reports a closed queue only when every queue is closed and drained, and no task is left.
    /// So a loop that ends at `Closed` leaves no item behind.
    pub fn until_all_closed(mut self) -> Self {
        self.skips_closed = true;
        self
    }

    /// Waits until an arm is ready, and runs its handler.
    ///
    /// # Panics
    ///
    /// If it has neither a queue nor a task to wait for.
    #[inline(always)]
    pub fn wait(mut self) -> R {
        self.assert_can_end();
        let chosen = self.wait_until(|| Deadline::Never);
        self.finish(chosen.expect("a wait without a deadline has a result"))
    }

    /// Runs the handler of an arm that is ready now, if there is one.
    pub fn try_wait(mut self) -> Option<R> {
        self.choose().map(|arm| self.finish(arm))
    }

    /// Like [`wait`](Self::wait), for at most `wait`. After a timeout nothing has been taken.
    #[inline(always)]
    pub fn wait_timeout(mut self, wait: Duration) -> Option<R> {
        let chosen = self.wait_until(|| Deadline::after(wait))?;
        Some(self.finish(chosen))
    }

    /// Like [`wait`](Self::wait), on any runtime. If the future is dropped early, no item is lost.
    /// It is not `Send`, since the handlers need not be.
    pub async fn wait_async(mut self) -> R {
        self.assert_can_end();
        let chosen = poll_fn(|cx| {
            loop {
                if let Some(arm) = self.choose() {
                    return Poll::Ready(arm);
                }
                if self.watch(cx.waker().clone()) {
                    return Poll::Pending;
                }
            }
        });
        let arm = chosen.await;
        self.finish(arm)
    }

    fn assert_can_end(&self) {
        let can_end = self.arms.iter().any(|arm| !arm.is_vacant());
        assert!(can_end, "a select has nothing to wait for");
    }

    /// Gives the number of the arm that has taken something.
    fn wait_until(&mut self, deadline: impl FnOnce() -> Deadline) -> Option<usize> {
        per_thread! {
            static SPINNER: Spinner = Spinner::new();
        }

        if let Some(arm) = self.choose() {
            return Some(arm);
        }
        let deadline = deadline();
        if !deadline.has_passed() {
            let any_ready = || self.arms.iter().any(|arm| arm.seems_ready());
            let _ = SPINNER.try_with(|spinner| spinner.spin(any_ready));
        }
        loop {
            if let Some(arm) = self.choose() {
                return Some(arm);
            }
            if deadline.has_passed() {
                return None;
            }
            if self.watch(wait::waker()) {
                let expiries = self.arms.iter().map(|arm| arm.expiry());
                let until = expiries.fold(deadline, Deadline::min);
                wait::park(until, "one of several queues or tasks");
            }
        }
    }

    /// Lets one arm take what it has, and gives that arm's number.
    fn choose(&mut self) -> Option<usize> {
        if let Some(bound) = self.claim.take().and_then(|claim| claim.close())
            && self.arms[bound].try_take() == Found::Something
        {
            return Some(bound);
        }
        let (arms, mut closed, mut any_open) = (&mut self.arms, None, false);
        for next in 0..arms.len() {
            let untried = arms.len() - next;
            if !self.biased && untried > 1 {
                arms.swap(next, next + random_below(untried));
            }
            match arms[next].try_take() {
                Found::Nothing => any_open |= !arms[next].is_vacant(),
                Found::Closed if self.skips_closed => closed = closed.or(Some(next)),
                Found::Closed | Found::Something => return Some(next),
            }
        }
        closed.filter(|_| !any_open)
    }

    /// Fails if there is a reason to try the arms again.
    fn watch(&mut self, waker: Waker) -> bool {
        let claim = self.claim.insert(Arc::new(Claim::new(waker)));
        (self.arms.iter_mut().enumerate()).all(|(number, arm)| arm.watch(claim, number))
    }

    #[inline(always)]
    fn finish(mut self, chosen: usize) -> R {
        let chosen = self.arms.swap_remove(chosen);
        drop(self);
        chosen.finish()
    }
}

impl<R> Default for Select<'_, R> {
    fn default() -> Self {
        Self::new()
    }
}

impl<R> fmt::Debug for Select<'_, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Select")
            .field("arms", &self.arms.len())
            .field("biased", &self.biased)
            .finish_non_exhaustive()
    }
}

/// Taking turns instead would starve an arm of one of two selects that a thread alternates between.
fn random_below(bound: usize) -> usize {
    per_thread! {
        static STATE: Cell<u64> = Cell::new(0x9E37_79B9_7F4A_7C15);
    }

    STATE.with(|state| {
        let mut bits = state.get();
        bits ^= bits << 13;
        bits ^= bits >> 7;
        bits ^= bits << 17;
        state.set(bits);
        ((u128::from(bits) * bound as u128) >> 64) as usize
    })
}

#[derive(Clone, Copy, PartialEq)]
enum Found {
    Nothing,
    Closed,
    Something,
}

/// A queue or a task, and its handler.
trait Arm<R> {
    /// Keeps what it finds for `finish`.
    fn try_take(&mut self) -> Found;
    /// A hint that takes no lock.
    fn seems_ready(&self) -> bool;
    /// Has the claim's waker woken when there may be something, unless that is so already.
    fn watch(&mut self, claim: &Arc<Claim>, number: usize) -> bool;
    fn finish(self: Box<Self>) -> R;

    /// Whether it has nothing to wait for.
    fn is_vacant(&self) -> bool {
        false
    }

    /// When to try again without being woken.
    fn expiry(&self) -> Deadline {
        Deadline::Never
    }
}

struct Take<'a, T, F> {
    fifo: &'a Fifo<T>,
    /// Boxed to keep the arm small, since most selects never sleep.
    watch: Option<Box<Watch<'a, T>>>,
    taken: Result<T, TakeError>,
    handler: F,
}

impl<T, F> Take<'_, T, F> {
    fn found(&self) -> Found {
        match self.taken {
            Ok(_) => Found::Something,
            Err(TakeError::Closed) => Found::Closed,
            Err(TakeError::Empty) => Found::Nothing,
        }
    }
}

impl<T, R, F: FnOnce(Result<T, TakeError>) -> R> Arm<R> for Take<'_, T, F> {
    fn try_take(&mut self) -> Found {
        self.taken = self.fifo.try_take();
        self.found()
    }

    fn seems_ready(&self) -> bool {
        self.fifo.channel.len() > 0
    }

    fn watch(&mut self, claim: &Arc<Claim>, number: usize) -> bool {
        self.watch = None;
        // A close that the select has seen and passed over is no news.
        self.found() == Found::Closed || {
            self.watch = self.fifo.watch(claim, number).map(Box::new);
            self.watch.is_some()
        }
    }

    fn finish(self: Box<Self>) -> R {
        drop(self.watch);
        (self.handler)(self.taken)
    }
}

struct Join<'a, T, F> {
    task: &'a mut Option<Task<T>>,
    handler: F,
}

impl<T, R, F: FnOnce(Result<T, TaskError>) -> R> Arm<R> for Join<'_, T, F> {
    fn try_take(&mut self) -> Found {
        self.task.iter().for_each(|task| task.0.expire_if_overdue());
        if self.seems_ready() {
            Found::Something
        } else {
            Found::Nothing
        }
    }

    fn seems_ready(&self) -> bool {
        self.task.as_ref().is_some_and(Task::is_finished)
    }

    fn watch(&mut self, claim: &Arc<Claim>, _number: usize) -> bool {
        (self.task.as_ref()).is_none_or(|task| task.0.watch(claim.waker()))
    }

    fn finish(self: Box<Self>) -> R {
        let task = self.task.take().expect("a vacant arm is never chosen");
        (self.handler)(task.join())
    }

    fn is_vacant(&self) -> bool {
        self.task.is_none()
    }

    fn expiry(&self) -> Deadline {
        (self.task.as_ref()).map_or(Deadline::Never, |task| task.0.expiry())
    }
}
