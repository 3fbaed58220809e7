//! A first-in, first-out ring of blocks, with one writer and one reader.
//!
//! The writer fills a block and chains the next; the reader hands each block that it has emptied
//! back for reuse. So the ring has no capacity of its own, allocates nothing at a steady depth,
//! and gives memory back after a burst.
//!
//! The two ends share only their counts. Slots carry no flags, so the reader never writes to a
//! cache line that the writer needs, and it looks at the writer's count once for a whole run of items.
//!
//! Each end is used under a lock, so it leaves allocating and freeing to [`Gauge::upkeep`], which is
//! called outside. A writer allocates in place only if it finds no spare block, as for the first, small
//! blocks or in a long batch.

#![allow(unsafe_code)]

use std::collections::VecDeque;
use std::mem::{self, MaybeUninit};
use std::sync::Arc;
use std::vec;

use crate::primitives::atomic::{AtomicUsize, Ordering};
use crate::primitives::{Mutex, Padded, UnsafeCell};

const FIRST_BLOCK_SLOTS: usize = if cfg!(loom) { 1 } else { 8 };
const BLOCK_BYTES: usize = if cfg!(loom) { 0 } else { 8 * 1024 };
const SPARE_BLOCKS: usize = 16;
const CACHE_LINE: usize = 64;
const PREFETCH_LINES: usize = 16;

pub(crate) fn ring<T>() -> (Writer<T>, Reader<T>, Gauge<T>) {
    let shared = Arc::new(Shared {
        written: Padded(AtomicUsize::new(0)),
        read: Padded(AtomicUsize::new(0)),
        blocks: Mutex::new(Blocks {
            unread: VecDeque::new(),
            spare: Vec::new(),
        }),
    });
    let cursor = || Cursor {
        block: Arc::default(),
        index: 0,
        count: 0,
        wants_upkeep: false,
        shared: shared.clone(),
    };
    let reader = Reader {
        cursor: cursor(),
        seen_written: 0,
    };
    (Writer(cursor()), reader, Gauge(shared))
}

struct Slot<T>(UnsafeCell<MaybeUninit<T>>);

// SAFETY: `written` and the spare list pass each slot between the two ends, so one thread at a time
// touches it, and only to move an item in or out.
unsafe impl<T: Send> Sync for Slot<T> {}

type Block<T> = Arc<[Slot<T>]>;

struct Shared<T> {
    /// Both counts wrap.
    written: Padded<AtomicUsize>,
    read: Padded<AtomicUsize>,
    blocks: Mutex<Blocks<T>>,
}

struct Blocks<T> {
    /// Those that the writer has begun and the reader has not, oldest first.
    unread: VecDeque<Block<T>>,
    spare: Vec<Block<T>>,
}

const fn full_block_slots<T>() -> usize {
    match BLOCK_BYTES.checked_div(size_of::<T>()) {
        Some(slots) if slots > FIRST_BLOCK_SLOTS => slots,
        _ => FIRST_BLOCK_SLOTS,
    }
}

/// It is written to, so that its pages are there before a writer needs them.
fn new_block<T>(slots: usize) -> Block<T> {
    let empty = |_| Slot(UnsafeCell::new(MaybeUninit::zeroed()));
    (0..slots).map(empty).collect()
}

/// Where one end stands.
struct Cursor<T> {
    block: Block<T>,
    index: usize,
    count: usize,
    wants_upkeep: bool,
    shared: Arc<Shared<T>>,
}

impl<T> Cursor<T> {
    /// The index of the slot that this end is to use next.
    #[inline(always)]
    fn next_slot(&mut self, next_block: impl FnOnce(&mut Self)) -> usize {
        if self.index >= self.block.len() {
            next_block(self);
        }
        self.index
    }

    #[inline(always)]
    fn advance(&mut self, slots: usize) {
        self.index += slots;
        self.count = self.count.wrapping_add(slots);
    }

    #[inline(always)]
    fn take_upkeep(&mut self) -> bool {
        self.wants_upkeep && mem::take(&mut self.wants_upkeep)
    }

    /// The slot that lies `offset` past the next one, given the blocks that follow this end's.
    fn slot_at<'a>(&'a self, following: &'a VecDeque<Block<T>>, offset: usize) -> &'a Slot<T> {
        let (mut block, mut index, mut passed) = (&self.block, self.index + offset, 0);
        while index >= block.len() {
            // Blocks never get smaller, so after a full one all are full.
            let is_full = block.len() == full_block_slots::<T>();
            let skipped = if is_full { index / block.len() } else { 1 };
            (index, passed) = (index - skipped * block.len(), passed + skipped);
            block = &following[passed - 1];
        }
        &block[index]
    }

    /// Asks for the cache line that lies `lines` past the next slot, if the block reaches that far.
    #[inline(always)]
    fn prefetch(&self, lines: usize) {
        let ahead = lines * CACHE_LINE / size_of::<T>().max(1);
        if let Some(slot) = self.block.get(self.index + ahead) {
            prefetch_for_writing(slot);
        }
    }

    #[cold]
    fn chain_block(&mut self) {
        let mut blocks = self.shared.blocks.lock();
        let slots = (self.block.len() * 2).clamp(FIRST_BLOCK_SLOTS, full_block_slots::<T>());
        self.block = blocks.spare.pop().unwrap_or_else(|| new_block(slots));
        let next_is_full = 2 * self.block.len() >= full_block_slots::<T>();
        self.wants_upkeep = next_is_full && blocks.spare.is_empty() && !cfg!(loom);
        blocks.unread.push_back(self.block.clone());
        self.index = 0;
        (0..PREFETCH_LINES).for_each(|lines| self.prefetch(lines));
    }

    #[cold]
    fn follow_chain(&mut self) {
        let mut blocks = self.shared.blocks.lock();
        let next = blocks.unread.pop_front();
        let emptied = mem::replace(&mut self.block, next.expect("a counted item has a block"));
        if emptied.len() == full_block_slots::<T>() {
            blocks.spare.push(emptied);
        }
        self.wants_upkeep = blocks.spare.len() > SPARE_BLOCKS;
        self.index = 0;
    }
}

pub(crate) struct Writer<T>(Cursor<T>);

impl<T> Writer<T> {
    /// `item` is called once its slot is known, so that the compiler builds it there.
    #[inline(always)]
    pub(crate) fn push(&mut self, item: impl FnOnce() -> T) {
        let index = self.0.next_slot(Cursor::chain_block);
        self.0.prefetch(PREFETCH_LINES);
        // SAFETY: the block is new or the reader has given it up, and the reader stays away from
        // this slot until `publish` counts it.
        (self.0.block[index].0).with_mut(|slot| unsafe { slot.cast::<T>().write(item()) });
        self.0.advance(1);
        self.publish();
    }

    /// Pushes the first `count` of `items`, a block's run at a time, which compiles to a plain copy.
    pub(crate) fn extend(&mut self, items: &mut vec::IntoIter<T>, count: usize) {
        let mut left = count.min(items.len());
        while left > 0 {
            let index = self.0.next_slot(Cursor::chain_block);
            let run = left.min(self.0.block.len() - index);
            for (slot, item) in self.0.block[index..index + run].iter().zip(&mut *items) {
                // SAFETY: as in `push`.
                (slot.0).with_mut(|slot| unsafe { slot.cast::<T>().write(item) });
            }
            self.0.advance(run);
            left -= run;
        }
        self.publish();
    }

    /// Whether to call [`Gauge::upkeep`].
    #[inline(always)]
    pub(crate) fn take_upkeep(&mut self) -> bool {
        self.0.take_upkeep()
    }

    #[inline(always)]
    fn publish(&self) {
        // Release pairs with the Acquire in `Reader::has_item`: whoever sees the count sees the items.
        self.0.shared.written.store(self.0.count, Ordering::Release);
    }
}

pub(crate) struct Reader<T> {
    cursor: Cursor<T>,
    seen_written: usize,
}

impl<T> Reader<T> {
    #[inline(always)]
    pub(crate) fn has_item(&mut self) -> bool {
        if self.seen_written == self.cursor.count {
            self.seen_written = self.cursor.shared.written.load(Ordering::Acquire);
        }
        self.seen_written != self.cursor.count
    }

    /// Like `!has_item()`, for a lane that is nearly always empty.
    #[inline(always)]
    pub(crate) fn is_empty(&self) -> bool {
        self.cursor.shared.written.load(Ordering::Relaxed) == self.cursor.count
    }

    /// Panics unless [`has_item`](Self::has_item) has said that there is one.
    #[inline(always)]
    pub(crate) fn pop(&mut self) -> T {
        assert!(self.unread() > 0);
        let index = self.cursor.next_slot(Cursor::follow_chain);
        self.cursor.advance(1);
        self.publish();
        // Reading comes last, so that the compiler moves the item straight to where it is wanted.
        // SAFETY: the writer has counted this slot, so it holds an item, and cannot have the block
        // back before `follow_chain`. The cursor has moved on, so the item is read once.
        (self.cursor.block[index].0).with_mut(|slot| unsafe { slot.cast::<T>().read() })
    }

    /// Moves up to `max` items to the end of `items`, and says how many.
    pub(crate) fn pop_many(&mut self, items: &mut Vec<T>, max: usize) -> usize {
        if self.unread() < max {
            self.seen_written = self.cursor.shared.written.load(Ordering::Acquire);
        }
        let count = self.unread().min(max);
        let mut left = count;
        while left > 0 {
            let index = self.cursor.next_slot(Cursor::follow_chain);
            let run = left.min(self.cursor.block.len() - index);
            self.cursor.advance(run);
            left -= run;
            items.extend(self.cursor.block[index..index + run].iter().map(|slot| {
                // SAFETY: as in `pop`.
                (slot.0).with_mut(|slot| unsafe { slot.cast::<T>().read() })
            }));
        }
        self.publish();
        count
    }

    /// Whether to call [`Gauge::upkeep`].
    #[inline(always)]
    pub(crate) fn take_upkeep(&mut self) -> bool {
        self.cursor.take_upkeep()
    }

    /// Pops the first item if `test` picks it.
    pub(crate) fn pop_if(&mut self, test: impl Fn(&T) -> bool) -> Option<T> {
        if !self.has_item() {
            return None;
        }
        let index = self.cursor.next_slot(Cursor::follow_chain);
        // SAFETY: the writer has counted this slot, so it holds an item, which only this end touches.
        let picked = (self.cursor.block[index].0).with_mut(|slot| test(unsafe { &*slot.cast() }));
        picked.then(|| self.pop())
    }

    /// Begins to gather at the front those of the present items that are unwanted.
    pub(crate) fn begin_gathering(&mut self) -> Gathering {
        self.seen_written = self.cursor.shared.written.load(Ordering::Acquire);
        Gathering {
            examined: self.seen_written,
            gap: 0,
        }
    }

    /// Examines up to `most` more items, from the back, and says whether any are left. Each wanted one
    /// changes places with the last unwanted one behind it. So the wanted ones keep their order, and
    /// the ring can be used between two calls. An item that is unwanted must stay so.
    pub(crate) fn gather(
        &mut self,
        progress: &mut Gathering,
        most: usize,
        unwanted: impl Fn(&T) -> bool,
    ) -> bool {
        let (cursor, blocks) = (&self.cursor, self.cursor.shared.blocks.lock());
        for _ in 0..most {
            let offset = (progress.examined.wrapping_sub(1)).wrapping_sub(cursor.count);
            if offset.saturating_add(progress.gap) >= self.unread() {
                return false;
            }
            progress.examined = progress.examined.wrapping_sub(1);
            let slot = |offset| &cursor.slot_at(&blocks.unread, offset).0;
            slot(offset).with_mut(|item| {
                // SAFETY: the writer has counted this slot and the reader has not passed it, as just
                // checked. So it holds an item, which only this end touches.
                if unwanted(unsafe { &*item.cast() }) {
                    progress.gap += 1;
                } else if progress.gap > 0 {
                    // SAFETY: the same check holds for this other slot.
                    slot(offset + progress.gap).with_mut(|last| unsafe { item.swap(last) });
                }
            });
        }
        true
    }

    #[inline(always)]
    fn unread(&self) -> usize {
        self.seen_written.wrapping_sub(self.cursor.count)
    }

    #[inline(always)]
    fn publish(&self) {
        // Release pairs with the Acquire in `Gauge::read`, so that a length is never negative.
        let cursor = &self.cursor;
        cursor.shared.read.store(cursor.count, Ordering::Release);
    }
}

/// How far [`Reader::gather`] has got.
pub(crate) struct Gathering {
    /// The count of the foremost item that has been examined.
    examined: usize,
    /// How many unwanted items lie in a row from there.
    gap: usize,
}

impl<T> Drop for Reader<T> {
    fn drop(&mut self) {
        crate::panic::drop_all(std::iter::from_fn(|| self.has_item().then(|| self.pop())));
    }
}

/// Shows the counts to any thread. They are exact for a thread that keeps one end from moving.
pub(crate) struct Gauge<T>(Arc<Shared<T>>);

impl<T> Gauge<T> {
    /// Sees to it that there is a spare block, and not too many.
    #[cold]
    pub(crate) fn upkeep(&self) {
        let mut blocks = self.0.blocks.lock();
        if blocks.spare.is_empty() {
            drop(blocks);
            let block = new_block(full_block_slots::<T>());
            self.0.blocks.lock().spare.push(block);
        } else {
            let kept = blocks.spare.len().min(SPARE_BLOCKS);
            let _surplus = blocks.spare.split_off(kept);
            drop(blocks);
        }
    }

    pub(crate) fn read(&self) -> usize {
        self.0.read.load(Ordering::Acquire)
    }

    pub(crate) fn written(&self) -> usize {
        self.0.written.load(Ordering::Acquire)
    }

    pub(crate) fn len(&self) -> usize {
        let read = self.read();
        self.written().wrapping_sub(read)
    }
}

/// Each slot was last in the reader's cache. Without this, the writer's next atomic instruction waits
/// for that line to come over, which for a task takes longer than everything else together.
#[inline(always)]
fn prefetch_for_writing<T>(_slot: &T) {
    #[cfg(all(target_arch = "x86_64", not(miri)))]
    // SAFETY: a prefetch is a hint. It changes nothing that a program can see, and never faults.
    unsafe {
        let line = std::ptr::from_ref(_slot).addr();
        std::arch::asm!("prefetchw [{}]", in(reg) line, options(nomem, nostack, preserves_flags));
    }
}
