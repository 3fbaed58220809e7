//! A blocking heap: what `PriorityQueue` and `DelayQueue` have in common.

use std::cmp::{Ordering, Reverse};
use std::collections::BinaryHeap;
use std::task::Waker;

use crate::channel::{PutError, TakeError, bound};
use crate::primitives::{Mutex, MutexGuard};
use crate::wait::{self, Deadline, Waiters};

/// What the heap holds. The least comes out first.
pub(super) trait Rank {
    fn compare(&self, other: &Self) -> Ordering;

    /// When it may come out, unless that is at once.
    fn due(&self) -> Option<Deadline>;
}

pub(super) struct Ranked<R>(Mutex<State<R>>);

struct State<R> {
    heap: BinaryHeap<Reverse<Entry<R>>>,
    arrivals: u64,
    capacity: usize,
    closed: bool,
    putters: Waiters,
    takers: Waiters,
}

impl<R: Rank> Ranked<R> {
    pub(super) fn new(capacity: usize) -> Self {
        Self(Mutex::new(State {
            heap: BinaryHeap::new(),
            arrivals: 0,
            capacity: at_least_one(capacity),
            closed: false,
            putters: Waiters::default(),
            takers: Waiters::default(),
        }))
    }

    pub(super) fn put(&self, item: R, deadline: Deadline) -> Result<(), PutError<R>> {
        let mut state = self.0.lock();
        loop {
            if state.closed {
                return Err(PutError::Closed(item));
            }
            if state.heap.len() < state.capacity {
                state.arrivals += 1;
                let arrival = state.arrivals;
                state.heap.push(Reverse(Entry { item, arrival }));
                relay(state);
                return Ok(());
            }
            if deadline.has_passed() {
                return Err(PutError::Full(item));
            }
            state = self.wait(
                state,
                |state| &mut state.putters,
                deadline,
                "room in a queue",
            );
        }
    }

    pub(super) fn take(&self, deadline: Deadline) -> Result<R, TakeError> {
        let mut state = self.0.lock();
        let outcome = loop {
            let due = match state.heap.peek().map(|Reverse(first)| first.item.due()) {
                None if state.closed => break Err(TakeError::Closed),
                None => Deadline::Never,
                Some(Some(due)) if !due.has_passed() => due,
                Some(_) => break Ok(state.heap.pop().expect("just seen").0.item),
            };
            if deadline.has_passed() {
                break Err(TakeError::Empty);
            }
            let until = due.min(deadline);
            state = self.wait(
                state,
                |state| &mut state.takers,
                until,
                "an item in a queue",
            );
        };
        relay(state);
        outcome
    }

    fn wait<'a>(
        &'a self,
        mut state: MutexGuard<'a, State<R>>,
        line: fn(&mut State<R>) -> &mut Waiters,
        deadline: Deadline,
        awaited: &'static str,
    ) -> MutexGuard<'a, State<R>> {
        let id = line(&mut state).push(wait::waker());
        drop(state);
        wait::park(deadline, awaited);
        let mut state = self.0.lock();
        line(&mut state).remove(id);
        state
    }

    /// Looks at the first item, under the lock.
    pub(super) fn peek<V>(&self, look: impl FnOnce(&R) -> V) -> Option<V> {
        (self.0.lock().heap.peek()).map(|Reverse(first)| look(&first.item))
    }

    /// Removes every item, due or not, first to last.
    pub(super) fn drain(&self) -> Vec<R> {
        let mut state = self.0.lock();
        let heap = std::mem::take(&mut state.heap);
        relay(state);
        let last_to_first = heap.into_sorted_vec().into_iter();
        last_to_first.rev().map(|entry| entry.0.item).collect()
    }

    pub(super) fn close(&self) {
        let mut state = self.0.lock();
        state.closed = true;
        let mut waiters = state.putters.pop_all();
        waiters.extend(state.takers.pop_all());
        drop(state);
        waiters.into_iter().for_each(Waker::wake);
    }

    pub(super) fn set_capacity(&self, capacity: usize) {
        let capacity = at_least_one(capacity);
        let mut state = self.0.lock();
        state.capacity = capacity;
        relay(state);
    }

    pub(super) fn is_closed(&self) -> bool {
        self.0.lock().closed
    }

    pub(super) fn len(&self) -> usize {
        self.0.lock().heap.len()
    }

    pub(super) fn capacity(&self) -> Option<usize> {
        bound(self.0.lock().capacity)
    }
}

fn at_least_one(capacity: usize) -> usize {
    assert!(capacity > 0, "a queue that sorts needs room for an item");
    capacity
}

/// Ends every change: unlocks, and wakes one waiter of each kind that has something to see. Each
/// of those does the same when it leaves, so all who can proceed do.
fn relay<R>(mut state: MutexGuard<'_, State<R>>) {
    let (room, news) = (
        state.heap.len() < state.capacity,
        !state.heap.is_empty() || state.closed,
    );
    let putter = room.then(|| state.putters.pop_oldest()).flatten();
    let taker = news.then(|| state.takers.pop_oldest()).flatten();
    drop(state);
    putter.into_iter().chain(taker).for_each(Waker::wake);
}

struct Entry<R> {
    item: R,
    arrival: u64,
}

impl<R: Rank> Ord for Entry<R> {
    fn cmp(&self, other: &Self) -> Ordering {
        (self.item.compare(&other.item)).then(self.arrival.cmp(&other.arrival))
    }
}

impl<R: Rank> PartialOrd for Entry<R> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<R: Rank> PartialEq for Entry<R> {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl<R: Rank> Eq for Entry<R> {}

/// The methods that read the same on both queues. Their heaps hold a struct with an `item` field.
macro_rules! ranked_methods {
    ($queue:ident $(: $bound:path)?) => {
        impl<T $(: $bound)?> $queue<T> {
            /// A queue of at most `capacity` items.
            ///
            /// # Panics
            ///
            /// If `capacity` is 0.
            pub fn bounded(capacity: usize) -> Self {
                Self(Arc::new(Ranked::new(capacity)))
            }

            /// A queue that is never full.
            pub fn unbounded() -> Self {
                Self::bounded(usize::MAX)
            }

            /// Takes the first item, waiting until there is one to take.
            pub fn take(&self) -> Result<T, TakeError> {
                self.0.take(Deadline::Never).map(|entry| entry.item)
            }

            /// Takes the first item if it can be taken now.
            pub fn try_take(&self) -> Result<T, TakeError> {
                self.take_timeout(Duration::ZERO)
            }

            /// Takes the first item, waiting at most `wait`. A timeout is [`TakeError::Empty`].
            pub fn take_timeout(&self, wait: Duration) -> Result<T, TakeError> {
                self.0.take(Deadline::after(wait)).map(|entry| entry.item)
            }

            /// Takes items, waiting for each, until the queue is closed and drained.
            pub fn iter(&self) -> impl Iterator<Item = T> {
                std::iter::from_fn(|| self.take().ok())
            }

            /// Removes everything inside at once, first to last.
            pub fn drain(&self) -> Vec<T> {
                self.0.drain().into_iter().map(|entry| entry.item).collect()
            }

            /// A copy of the first item, which stays in the queue.
            pub fn peek(&self) -> Option<T>
            where
                T: Clone,
            {
                self.0.peek(|entry| entry.item.clone())
            }

            /// Refuses further puts and wakes everyone. What is inside can still be taken.
            pub fn close(&self) {
                self.0.close();
            }

            /// Whether the queue has been closed. It may still hold items.
            pub fn is_closed(&self) -> bool {
                self.0.is_closed()
            }

            /// How many items are inside.
            pub fn len(&self) -> usize {
                self.0.len()
            }

            /// Whether no item is inside.
            pub fn is_empty(&self) -> bool {
                self.len() == 0
            }

            /// The most items that the queue takes, or `None` if it is unbounded.
            pub fn capacity(&self) -> Option<usize> {
                self.0.capacity()
            }

            /// Changes the capacity; `usize::MAX` removes the bound. Shrinking loses nothing.
            ///
            /// # Panics
            ///
            /// If `capacity` is 0.
            pub fn set_capacity(&self, capacity: usize) {
                self.0.set_capacity(capacity);
            }
        }

        impl<T> Clone for $queue<T> {
            fn clone(&self) -> Self {
                Self(self.0.clone())
            }
        }

        impl<T $(: $bound)?> std::fmt::Debug for $queue<T> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct(stringify!($queue))
                    .field("len", &self.len())
                    .field("capacity", &self.capacity())
                    .field("closed", &self.is_closed())
                    .finish()
            }
        }
    };
}
pub(super) use ranked_methods;
