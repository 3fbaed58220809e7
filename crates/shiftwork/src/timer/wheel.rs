//! A hierarchical timing wheel, exact to the nanosecond. It reads no clock: it is told the time.
//!
//! An entry's level is the highest group of six bits in which its time differs from the wheel's,
//! and its slot is the value of those bits. So the first slot of the lowest level holds the earliest
//! entry, and a slot of level 0 holds one exact time, in order of arrival. When a higher slot's
//! earliest time comes, its entries are dealt out to the levels below. Nothing ticks in between.
//!
//! Entries are nodes of doubly linked lists in a slab, so adding and removing one take constant time.

const SLOT_BITS: u32 = 6;
const SLOTS: usize = 1 << SLOT_BITS;
const LEVELS: usize = u64::BITS.div_ceil(SLOT_BITS) as usize;
/// The slab grows by this many nodes, so that it never copies those it has.
const CHUNK: usize = 256;
const NONE: u32 = u32::MAX;
const UNLINKED: u16 = u16::MAX;

/// Names an entry. It goes dead when the entry is removed, even if the node is used again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Key {
    index: u32,
    generation: u32,
}

impl From<Key> for u64 {
    fn from(key: Key) -> Self {
        (u64::from(key.generation) << 32) | u64::from(key.index)
    }
}

impl From<u64> for Key {
    fn from(bits: u64) -> Self {
        let (index, generation) = (bits as u32, (bits >> 32) as u32);
        Self { index, generation }
    }
}

pub(super) struct Wheel<E> {
    /// No linked entry is earlier.
    time: u64,
    slots: Box<[Slot; LEVELS * SLOTS]>,
    occupied: [u64; LEVELS],
    chunks: Vec<Vec<Node<E>>>,
    first_vacant: u32,
    len: usize,
}

#[derive(Clone, Copy)]
struct Slot {
    first: u32,
    last: u32,
    /// No entry here is earlier, though the one that was this early may have been removed.
    earliest: u64,
}

const EMPTY: Slot = Slot {
    first: NONE,
    last: NONE,
    earliest: u64::MAX,
};

struct Node<E> {
    entry: Option<E>,
    due: u64,
    previous: u32,
    next: u32,
    generation: u32,
    slot: u16,
}

impl<E> Wheel<E> {
    pub(super) const MOST_ENTRIES: usize = (u32::MAX / 2) as usize;

    pub(super) fn new() -> Self {
        Self {
            time: 0,
            slots: Box::new([EMPTY; LEVELS * SLOTS]),
            occupied: [0; LEVELS],
            chunks: Vec::new(),
            first_vacant: NONE,
            len: 0,
        }
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    fn node(&mut self, index: u32) -> &mut Node<E> {
        &mut self.chunks[index as usize / CHUNK][index as usize % CHUNK]
    }

    #[inline]
    pub(super) fn insert(&mut self, due: u64, entry: impl FnOnce(Key) -> E) -> Key {
        if self.first_vacant == NONE {
            self.grow();
        }
        let index = self.first_vacant;
        let node = self.node(index);
        let key = Key {
            index,
            generation: node.generation,
        };
        node.entry = Some(entry(key));
        self.first_vacant = node.next;
        self.len += 1;
        self.link(index, due);
        key
    }

    #[cold]
    fn grow(&mut self) {
        let start = (self.chunks.len() * CHUNK) as u32;
        let vacant = |count: usize| Node {
            entry: None,
            due: 0,
            previous: NONE,
            next: if count < CHUNK {
                start + count as u32
            } else {
                NONE
            },
            generation: 0,
            slot: UNLINKED,
        };
        self.chunks.push((1..=CHUNK).map(vacant).collect());
        self.first_vacant = start;
    }

    pub(super) fn get(&mut self, key: Key) -> Option<&mut E> {
        let node = self.node(key.index);
        node.entry
            .as_mut()
            .filter(|_| node.generation == key.generation)
    }

    #[inline]
    pub(super) fn remove(&mut self, key: Key) -> Option<E> {
        self.get(key)?;
        self.unlink(key.index);
        self.len -= 1;
        let first_vacant = self.first_vacant;
        let node = self.node(key.index);
        let entry = node.entry.take();
        // A node that has run out of generations is never used again.
        if let Some(generation) = node.generation.checked_add(1) {
            (node.generation, node.next) = (generation, first_vacant);
            self.first_vacant = key.index;
        }
        entry
    }

    /// Removes the entries that `unwanted` picks by their time and content.
    pub(super) fn extract(&mut self, unwanted: impl Fn(u64, &E) -> bool) -> Vec<(Key, E)> {
        let nodes = (0..).zip(self.chunks.iter().flatten());
        let keys: Vec<_> = nodes
            .filter(|(_, node)| {
                node.entry
                    .as_ref()
                    .is_some_and(|entry| unwanted(node.due, entry))
            })
            .map(|(index, node)| Key {
                index,
                generation: node.generation,
            })
            .collect();
        keys.into_iter()
            .filter_map(|key| Some((key, self.remove(key)?)))
            .collect()
    }

    /// Gives a live entry a new time, also one that `pop_due` has returned.
    pub(super) fn reschedule(&mut self, key: Key, due: u64) {
        self.unlink(key.index);
        self.link(key.index, due);
    }

    /// No entry is due before this time.
    pub(super) fn next_due(&self) -> Option<u64> {
        self.first_slot().map(|slot| self.slots[slot].earliest)
    }

    /// The earliest entry that is due at `now`, and its time. It stays in the wheel, with no time,
    /// until it is removed or rescheduled.
    pub(super) fn pop_due(&mut self, now: u64) -> Option<(Key, u64)> {
        loop {
            let slot = self.first_slot()?;
            let Slot {
                mut first,
                earliest,
                ..
            } = self.slots[slot];
            if earliest > now {
                return None;
            }
            self.time = earliest;
            if slot < SLOTS {
                self.unlink(first);
                let generation = self.node(first).generation;
                return Some((
                    Key {
                        index: first,
                        generation,
                    },
                    earliest,
                ));
            }
            self.clear(slot);
            while first != NONE {
                let &mut Node { next, due, .. } = self.node(first);
                self.link(first, due);
                first = next;
            }
        }
    }

    fn first_slot(&self) -> Option<usize> {
        let level = self.occupied.iter().position(|&slots| slots != 0)?;
        Some(level * SLOTS + self.occupied[level].trailing_zeros() as usize)
    }

    fn clear(&mut self, slot: usize) {
        self.slots[slot] = EMPTY;
        self.occupied[slot / SLOTS] &= !(1 << (slot % SLOTS));
    }

    #[inline]
    fn link(&mut self, index: u32, due: u64) {
        let due = due.max(self.time);
        let level = ((due ^ self.time) | 1).ilog2() / SLOT_BITS;
        let digit = (due >> (level * SLOT_BITS)) as usize % SLOTS;
        let slot = level as usize * SLOTS + digit;
        self.occupied[level as usize] |= 1 << digit;

        let list = &mut self.slots[slot];
        list.earliest = list.earliest.min(due);
        let previous = std::mem::replace(&mut list.last, index);
        match previous {
            NONE => list.first = index,
            _ => self.node(previous).next = index,
        }
        let node = self.node(index);
        (node.due, node.slot, node.previous, node.next) = (due, slot as u16, previous, NONE);
    }

    #[inline]
    fn unlink(&mut self, index: u32) {
        let node = self.node(index);
        let (previous, next) = (node.previous, node.next);
        let slot = match std::mem::replace(&mut node.slot, UNLINKED) {
            UNLINKED => return,
            slot => usize::from(slot),
        };
        if previous == NONE && next == NONE {
            return self.clear(slot);
        }
        match previous {
            NONE => self.slots[slot].first = next,
            _ => self.node(previous).next = next,
        }
        match next {
            NONE => self.slots[slot].last = previous,
            _ => self.node(next).previous = previous,
        }
    }
}
