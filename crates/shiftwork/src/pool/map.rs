//! One function over many items, with the results in order.
//!
//! Each thread takes a chunk of items together with the part of the result that belongs to them, and
//! writes there directly. Collecting each chunk apart and joining them would take as long again.

#![allow(unsafe_code)]

use std::mem::{self, MaybeUninit};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use super::handle::PoolHandle;
use super::scope::Scope;
use super::turn::{self, Turn};
use crate::panic;
use crate::primitives::Mutex;
use crate::wait::{Deadline, Monitor, Spinner};

const LARGEST_CHUNK: usize = 4096;
/// A chunk is at most this fraction of a thread's share of what is left, in case the rest is dearer.
const CHUNKS_A_SHARE: usize = 8;

impl PoolHandle {
    /// Calls `function` on every item, on the pool's threads, and gives the results in order. Both
    /// may borrow, and the caller takes part, as in a [`scope`](Self::scope). So this finishes even on
    /// a full pool. To the pool, each few milliseconds of a thread's work are one task.
    ///
    /// An iterator that does not know its length is collected first.
    ///
    /// ```
    /// let pool = shiftwork::Pool::fixed(2);
    /// let words = ["one", "three", "seven"];
    /// assert_eq!(pool.map(&words, |word| word.len()), [3, 5, 5]);
    /// assert_eq!(pool.map(1..=3, |n| n * n), [1, 4, 9]);
    /// ```
    ///
    /// # Panics
    ///
    /// With the first panic of `function` or of the iterator. No item is begun after that.
    pub fn map<I, U>(&self, items: I, function: impl Fn(I::Item) -> U + Sync) -> Vec<U>
    where
        I: IntoIterator<IntoIter: Send, Item: Send>,
        U: Send,
    {
        let items = items.into_iter();
        match items.size_hint() {
            (least, Some(most)) if least == most => self.map_counted(items, least, function),
            _ => {
                let items = Vec::from_iter(items);
                let count = items.len();
                self.map_counted(items.into_iter(), count, function)
            }
        }
    }

    fn map_counted<I, U, F>(&self, items: I, count: usize, function: F) -> Vec<U>
    where
        I: Iterator<Item: Send> + Send,
        F: Fn(I::Item) -> U + Sync,
        U: Send,
    {
        let mut results = Vec::with_capacity(count);
        let map = Map {
            function,
            unread: Monitor::new(Some(Unread {
                items,
                slots: &mut results.spare_capacity_mut()[..count],
                position: 0,
            })),
            spinner: Spinner::new(),
            threads: AtomicUsize::new(1),
            stopped: AtomicBool::new(false),
            written: Mutex::default(),
        };
        let ending = panic::catch(|| {
            self.scope(|scope| {
                if count > 0 {
                    map.add_turn(scope, 1);
                }
            });
        });
        let unread = map.unread.lock().take().map(|unread| unread.items);
        let mut written = mem::take(&mut *map.written.lock());
        let function = map.function;
        let total: usize = written.iter().map(Range::len).sum();
        if ending.is_ok() && total == count {
            // SAFETY: the ranges lie within `..count` and do not overlap, so together they are all of
            // it. The scope has ended, so their writes have happened.
            unsafe { results.set_len(count) };
            // An iterator may be wrong about its length.
            results.extend(unread.into_iter().flatten().map(function));
            return results;
        }
        written.sort_by_key(|range| range.start);
        let slots = results.spare_capacity_mut();
        // SAFETY: these slots have been written, and each is read once: `results` has no length.
        let read = |index: usize| unsafe { slots[index].assume_init_read() };
        let results = written.into_iter().flatten().map(read);
        let Err(panic) = ending else {
            return results.collect();
        };
        panic::discard(results);
        panic::discard(unread);
        panic::discard([function]);
        panic.resume()
    }
}

struct Map<'a, I, U, F> {
    function: F,
    /// Absent while a thread reads from it. The iterator is user code, so no lock is held meanwhile.
    unread: Monitor<Option<Unread<'a, I, U>>>,
    spinner: Spinner,
    /// How many threads have been asked to take part.
    threads: AtomicUsize,
    stopped: AtomicBool,
    /// Which slots hold results.
    written: Mutex<Vec<Range<usize>>>,
}

struct Unread<'a, I, U> {
    items: I,
    slots: &'a mut [MaybeUninit<U>],
    /// The index of the first of `slots`.
    position: usize,
}

impl<'a, I, U, F> Map<'a, I, U, F>
where
    I: Iterator<Item: Send> + Send,
    F: Fn(I::Item) -> U + Sync,
    U: Send,
{
    fn add_turn<'scope>(&'scope self, scope: &'scope Scope<'scope, '_>, chunk: usize) {
        scope.execute(move || {
            let (mut items, mut written) = (Vec::new().into_iter(), Vec::new());
            let ending = turn::catch(|| self.take_turn(scope, chunk, &mut items, &mut written));
            if ending.is_err() {
                self.stopped.store(true, Relaxed);
            }
            self.written.lock().append(&mut written);
            panic::discard(items);
            ending.unwrap_or_else(|panic| panic.resume());
        });
    }

    /// `items` and `written` are the caller's, so that they outlast a panic.
    fn take_turn<'scope>(
        &'scope self,
        scope: &'scope Scope<'scope, '_>,
        chunk: usize,
        items: &mut std::vec::IntoIter<I::Item>,
        written: &mut Vec<Range<usize>>,
    ) {
        let caller = usize::from(scope.pool.0.caller_takes_part());
        let most_threads = scope.tasks.most_helpers.saturating_add(caller);
        let (mut turn, mut recruits) = (Turn::begin(chunk), true);
        while !self.stopped.load(Relaxed) {
            let (chunk, is_last) = self.read(turn.chunk, most_threads);
            *items = chunk.items.into_iter();
            // Each turn asks for one more thread, so that a short job on a large pool starts few.
            let one_more = |threads| (threads < most_threads).then_some(threads + 1);
            if !is_last
                && mem::take(&mut recruits)
                && (self.threads.fetch_update(Relaxed, Relaxed, one_more)).is_ok()
            {
                self.add_turn(scope, 1);
            }
            let count = items.len();
            written.push(chunk.position..chunk.position);
            let range = written.last_mut().expect("just pushed");
            if !self.stopped.load(Relaxed) {
                self.fill(chunk.slots, items, &mut range.end);
            }
            if is_last {
                return;
            }
            if !turn.chunk_done(count, LARGEST_CHUNK) {
                return self.add_turn(scope, turn.chunk);
            }
        }
    }

    /// Takes the next chunk, and says whether it is the last.
    fn read(&self, wanted: usize, threads: usize) -> (Unread<'a, Vec<I::Item>, U>, bool) {
        let mut unread = self.borrow_unread();
        let left = unread.slots.len();
        let wanted = wanted.min(left.div_ceil(CHUNKS_A_SHARE.saturating_mul(threads)));
        let mut items = Vec::with_capacity(wanted);
        let reading = panic::catch(|| items.extend(unread.items.by_ref().take(wanted)));
        let (slots, rest) = mem::take(&mut unread.slots).split_at_mut(items.len());
        let position = unread.position;
        if items.len() == wanted {
            (unread.slots, unread.position) = (rest, position + wanted);
        }
        let is_last = unread.slots.is_empty();
        let mut place = self.unread.lock();
        *place = Some(unread);
        place.notify_all();
        if let Err(panic) = reading {
            panic::discard(items);
            panic.resume();
        }
        let chunk = Unread {
            items,
            slots,
            position,
        };
        (chunk, is_last)
    }

    fn borrow_unread(&self) -> Unread<'a, I, U> {
        let mut unread = self.unread.lock().take();
        if unread.is_none() {
            self.spinner.spin(|| {
                unread = self.unread.lock().take();
                unread.is_some()
            });
        }
        unread.unwrap_or_else(|| {
            let place = self.unread.lock();
            let mut place =
                place.wait_until(Deadline::Never, "the items of a map", Option::is_some);
            place.take().expect("just seen")
        })
    }

    /// Adds to `end` how many of the slots it has written, also if it unwinds.
    fn fill(
        &self,
        slots: &mut [MaybeUninit<U>],
        items: &mut std::vec::IntoIter<I::Item>,
        end: &mut usize,
    ) {
        /// Counts in a register, where `end` would be a store for each item.
        struct Count<'a>(usize, &'a mut usize);

        impl Drop for Count<'_> {
            fn drop(&mut self) {
                *self.1 += self.0;
            }
        }

        let mut count = Count(0, end);
        for (slot, item) in slots.iter_mut().zip(items) {
            slot.write((self.function)(item));
            count.0 += 1;
            if self.stopped.load(Relaxed) {
                return;
            }
        }
    }
}
