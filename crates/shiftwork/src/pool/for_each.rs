//! One function over a stream of items.
//!
//! The caller reads the items, since the iterator may block, or be bound to its thread. It passes each
//! on at once, through a short buffer, and workers take them from there in chunks. A worker that finds
//! the buffer empty ends its turn, so none is held while the iterator waits.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::Waker;

use super::handle::PoolHandle;
use super::scope::Scope;
use super::turn::{self, Turn};
use crate::primitives::Mutex;
use crate::{panic, wait};

const LARGEST_CHUNK: usize = 32;
/// The buffer holds this many chunks for each thread.
const CHUNKS_AHEAD: usize = 4;
/// It holds no more than this, unless that is less than two items for each thread.
const MOST_AHEAD: usize = 256;

impl PoolHandle {
    /// Calls `function` on every item, on the pool's threads, and returns when all are done. Both may
    /// borrow. The caller reads the iterator, no more than 256 items or two for each thread ahead of
    /// the workers. It runs items too when no worker does, so this finishes even on a full pool.
    ///
    /// ```
    /// use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
    ///
    /// let (pool, words) = (shiftwork::Pool::fixed(2), AtomicUsize::new(0));
    /// pool.for_each("one two\nthree".lines(), |line| {
    ///     words.fetch_add(line.split(' ').count(), Relaxed);
    /// });
    /// assert_eq!(words.into_inner(), 3);
    /// ```
    ///
    /// # Panics
    ///
    /// With the first panic of `function` or of the iterator. No item is begun after that.
    pub fn for_each<I>(&self, items: I, function: impl Fn(I::Item) + Sync)
    where
        I: IntoIterator<Item: Send>,
    {
        let mut items = items.into_iter();
        let mut state = ForEach {
            function,
            stopped: AtomicBool::new(false),
            buffer: Mutex::new(Buffer {
                items: VecDeque::new(),
                turns: 0,
                busy_turns: 0,
                chunk: 1,
                reader: None,
            }),
        };
        let feed = || self.scope(|scope| state.stop_on_panic(|| state.feed(scope, &mut items)));
        if let Err(panic) = panic::catch(feed) {
            panic::discard(state.buffer.get_mut().items.drain(..));
            panic::discard([items]);
            panic::discard([state]);
            panic.resume();
        }
    }
}

struct ForEach<T, F> {
    function: F,
    stopped: AtomicBool,
    buffer: Mutex<Buffer<T>>,
}

struct Buffer<T> {
    items: VecDeque<T>,
    /// Turns that have been added to the scope and will look here again. There is one while there
    /// are items, unless a panic has stopped the work.
    turns: usize,
    /// Those of them that have a chunk.
    busy_turns: usize,
    /// The size of chunk that has lately been right.
    chunk: usize,
    /// The caller, while it waits for room.
    reader: Option<Waker>,
}

impl<T> Buffer<T> {
    fn capacity(&self, threads: usize) -> usize {
        let ahead = threads.saturating_mul(CHUNKS_AHEAD * self.chunk);
        ahead.min(MOST_AHEAD.max(threads.saturating_mul(2)))
    }
}

fn threads(scope: &Scope<'_, '_>) -> usize {
    scope.tasks.most_helpers.max(1)
}

impl<T: Send, F: Fn(T) + Sync> ForEach<T, F> {
    fn is_stopped(&self) -> bool {
        self.stopped.load(Relaxed)
    }

    fn stop_on_panic(&self, work: impl FnOnce()) {
        if let Err(panic) = panic::catch(work) {
            self.stopped.store(true, Relaxed);
            // The lock orders the flag with the reader's look at it.
            let reader = self.buffer.lock().reader.take();
            reader.into_iter().for_each(wait::wake);
            panic.resume();
        }
    }

    fn feed<'scope>(
        &'scope self,
        scope: &'scope Scope<'scope, '_>,
        items: impl Iterator<Item = T>,
    ) {
        let (pool, threads) = (&*scope.pool.0, threads(scope));
        for item in items {
            let mut buffer = self.buffer.lock();
            buffer.items.push_back(item);
            let idle_turns = buffer.turns - buffer.busy_turns;
            if buffer.turns < threads && idle_turns < buffer.items.len() {
                buffer.turns += 1;
                drop(buffer);
                self.add_turn(scope);
                // The next item may be long in coming, and this one is not to wait for it.
                while scope.tasks.is_stalled() {
                    scope.tasks.advance(pool);
                }
                buffer = self.buffer.lock();
            }
            while buffer.items.len() >= buffer.capacity(threads) && !self.is_stopped() {
                buffer.reader = Some(wait::waker());
                drop(buffer);
                scope.tasks.advance(pool);
                buffer = self.buffer.lock();
                buffer.reader = None;
            }
            if self.is_stopped() {
                return;
            }
        }
    }

    fn add_turn<'scope>(&'scope self, scope: &'scope Scope<'scope, '_>) {
        scope.execute(move || {
            let mut chunk = VecDeque::new();
            let ending = turn::catch(|| self.stop_on_panic(|| self.take_turn(scope, &mut chunk)));
            panic::discard(chunk);
            ending.unwrap_or_else(|panic| panic.resume());
        });
    }

    /// `chunk` is the caller's, so that it outlasts a panic.
    fn take_turn<'scope>(&'scope self, scope: &'scope Scope<'scope, '_>, chunk: &mut VecDeque<T>) {
        let threads = threads(scope);
        let mut buffer = self.buffer.lock();
        let mut turn = Turn::begin(buffer.chunk);
        while !buffer.items.is_empty() && !self.is_stopped() {
            let count = turn.chunk.min(buffer.items.len().div_ceil(threads));
            chunk.extend(buffer.items.drain(..count));
            buffer.busy_turns += 1;
            let has_room = buffer.items.len() <= buffer.capacity(threads) / 2;
            let reader = buffer.reader.take_if(|_| has_room);
            drop(buffer);
            reader.into_iter().for_each(wait::wake);
            while !self.is_stopped()
                && let Some(item) = chunk.pop_front()
            {
                (self.function)(item);
            }
            let goes_on = turn.chunk_done(count, LARGEST_CHUNK);
            buffer = self.buffer.lock();
            buffer.busy_turns -= 1;
            buffer.chunk = turn.chunk;
            if !goes_on && !buffer.items.is_empty() {
                drop(buffer);
                return self.add_turn(scope);
            }
        }
        buffer.turns -= 1;
    }
}
