//! Many producers and many consumers on the ring: the engine of both `Queue` and `Pool`.
//!
//! The ring's writer sits under one spin lock, the *back*, and its reader under another, the
//! *front*. So producers and consumers never contend with each other, and each end's bookkeeping is
//! plain data. Whoever needs both locks takes the back first.
//!
//! No wake-up can be lost, because a waiter joins the line under the lock that its waker must take:
//! takers under the back, having seen the ring empty, and putters under the front, having seen it
//! full. `take.rs` and `put.rs` have the two protocols.
//!
//! A channel has one ring, or *lane*, for each priority. They share the capacity.

mod error;
mod put;
mod sweep;
mod take;

use std::array;
use std::task::Waker;

pub use error::{PutError, TakeError};
pub(crate) use put::{Frozen, RoomWait};
pub(crate) use take::{ItemWait, Taker};

use crate::primitives::Padded;
use crate::primitives::atomic::{AtomicBool, AtomicUsize, Ordering};
use crate::ring::{self, Gauge, Reader, Writer};
use crate::spin_lock::SpinLock;
use crate::wait::{self, Spinner, Waiters};

/// How many items may overtake the first of a less urgent lane.
const MOST_OVERTAKES: u8 = 16;

pub(crate) struct Channel<T, const LANES: usize = 1> {
    back: Padded<SpinLock<Back<T, LANES>>>,
    front: Padded<SpinLock<Front<T, LANES>>>,
    gauges: [Gauge<T>; LANES],
    /// Changed under both locks.
    capacity: AtomicUsize,
    /// Set under both locks.
    closed: AtomicBool,
    /// While fewer items than this have ever been put, a taker is waiting for one more. It is set
    /// under the front lock, may lag behind, and wraps.
    demand: Padded<AtomicUsize>,
    room_spinner: Padded<Spinner>,
    item_spinner: Padded<Spinner>,
}

struct Back<T, const LANES: usize> {
    lanes: [Writer<T>; LANES],
    /// How many more items surely fit. It saves a look at the front for each.
    credit: usize,
    /// Room that is set aside for items that are accepted, but may not be taken yet.
    reserved: usize,
    /// While set, no credit is given, so every item comes in through a [`Frozen`] channel.
    gated: bool,
    /// While set, an item for which a taker waits needs no credit. The takers must then look once
    /// more, through a [`Frozen`] channel, after they have given up.
    hands_off: bool,
    sleepers: Waiters<Sleeper>,
    wake_order: WakeOrder,
    /// Threads that will look for an item before they do anything else.
    searchers: usize,
}

struct Front<T, const LANES: usize> {
    lanes: [Reader<T>; LANES],
    overtakes: [u8; LANES],
    /// Each is owed a wake-up as soon as there is room.
    putters: Waiters<Sleeper>,
    /// Threads that have been woken from `putters`, and have yet to try again.
    woken_putters: usize,
    /// Putters that wake by themselves before long, and are woken early only for plenty of room.
    nappers: Waiters,
    /// Zero when no napper is to be woken.
    pops_until_napper: usize,
    /// Takers that found nothing and will look here at least once more.
    waiting_takers: usize,
    is_being_swept: bool,
}

struct Sleeper {
    waker: Waker,
    /// Others can rely on a woken thread to look. Not on a future: nobody knows when it is polled.
    is_thread: bool,
}

/// Which sleeping taker an item wakes.
#[derive(Clone, Copy)]
pub(crate) enum WakeOrder {
    /// Fair to each.
    Oldest,
    /// Keeps few threads warm, and lets the others reach their keep-alive.
    Newest,
}

impl<T, const LANES: usize> Channel<T, LANES> {
    pub(crate) fn new(capacity: usize, wake_order: WakeOrder) -> Self {
        let mut rings: [_; LANES] = array::from_fn(|_| {
            let (writer, reader, gauge) = ring::ring();
            (Some(writer), Some(reader), Some(gauge))
        });
        let part = "each part of a ring is taken once";
        Self {
            back: Padded(SpinLock::new(Back {
                lanes: array::from_fn(|lane| rings[lane].0.take().expect(part)),
                credit: 0,
                reserved: 0,
                gated: false,
                hands_off: false,
                sleepers: Waiters::default(),
                wake_order,
                searchers: 0,
            })),
            front: Padded(SpinLock::new(Front {
                lanes: array::from_fn(|lane| rings[lane].1.take().expect(part)),
                overtakes: [0; LANES],
                putters: Waiters::default(),
                woken_putters: 0,
                nappers: Waiters::default(),
                pops_until_napper: 0,
                waiting_takers: 0,
                is_being_swept: false,
            })),
            gauges: array::from_fn(|lane| rings[lane].2.take().expect(part)),
            capacity: AtomicUsize::new(capacity),
            closed: AtomicBool::new(false),
            demand: Padded::default(),
            room_spinner: Padded::default(),
            item_spinner: Padded::default(),
        }
    }

    /// Exact under either lock, and otherwise a hint.
    pub(crate) fn len(&self) -> usize {
        self.gauges.iter().map(Gauge::len).sum()
    }

    /// How many items have ever been taken. It wraps.
    pub(crate) fn taken(&self) -> usize {
        (self.gauges.iter().map(Gauge::read)).fold(0, usize::wrapping_add)
    }

    /// Whether a taker waits who has no item coming. Under the back lock, a yes can be relied on.
    fn has_demand(&self) -> bool {
        let put = (self.gauges.iter().map(Gauge::written)).fold(0, usize::wrapping_add);
        let unmet = self.demand.load(Ordering::Relaxed).wrapping_sub(put);
        unmet.cast_signed() > 0
    }

    fn publish_demand(&self, front: &Front<T, LANES>) {
        let demand = self.taken().wrapping_add(front.waiting_takers);
        self.demand.store(demand, Ordering::Relaxed);
    }

    /// What an end has left to do once it has released its lock.
    #[inline(always)]
    fn after_unlock(&self, waker: Option<Waker>, lane: usize, wants_upkeep: bool) {
        wake(waker);
        if wants_upkeep {
            self.gauges[lane].upkeep();
        }
    }

    pub(crate) fn capacity(&self) -> usize {
        self.capacity.load(Ordering::Relaxed)
    }

    pub(crate) fn is_closed(&self) -> bool {
        // Acquire pairs with the Release in `Frozen::close`: whoever sees `true` sees every item put.
        self.closed.load(Ordering::Acquire)
    }

    /// Makes every waiter look again, after a change to the capacity or a close.
    pub(crate) fn wake_all(&self) {
        let (mut back, mut front) = (self.back.lock(), self.front.lock());
        let mut wakers: Vec<_> = std::iter::from_fn(|| front.next_putter()).collect();
        wakers.extend(front.nappers.pop_all());
        wakers.extend(std::iter::from_fn(|| back.pick_sleeper()));
        drop((front, back));
        wakers.into_iter().for_each(wait::wake);
    }
}

impl<T, const LANES: usize> Back<T, LANES> {
    /// The sleeper to wake for an item, unless a searcher is going to find it anyway.
    #[inline(always)]
    fn sleeper_needed(&mut self) -> Option<Waker> {
        if self.sleepers.is_empty() || self.searchers > 0 {
            return None;
        }
        self.pick_sleeper()
    }

    #[cold]
    fn pick_sleeper(&mut self) -> Option<Waker> {
        let sleeper = match self.wake_order {
            WakeOrder::Oldest => self.sleepers.pop_oldest(),
            WakeOrder::Newest => self.sleepers.pop_newest(),
        }?;
        self.searchers += usize::from(sleeper.is_thread);
        Some(sleeper.waker)
    }
}

impl<T, const LANES: usize> Front<T, LANES> {
    /// The lane that nearly all items use. With a constant for it, a pop follows no computed pointer.
    const USUAL: usize = LANES / 2;

    #[inline(always)]
    fn only_usual_lane_has_items(&mut self) -> bool {
        let unused = |lane: usize| lane == Self::USUAL || self.lanes[lane].is_empty();
        (0..LANES).all(unused) && self.lanes[Self::USUAL].has_item()
    }

    /// The first item of the most urgent lane, or of one that has been overtaken too often.
    fn pop_by_priority(&mut self) -> Option<T> {
        let waiting = self.lanes.each_mut().map(Reader::has_item);
        let lanes = (0..LANES).filter(|&lane| waiting[lane]);
        let starved = lanes
            .clone()
            .rfind(|&lane| self.overtakes[lane] >= MOST_OVERTAKES);
        let chosen = starved.or(lanes.clone().next())?;
        for overtaken in lanes.filter(|&lane| lane > chosen) {
            self.overtakes[overtaken] += 1;
        }
        self.overtakes[chosen] = 0;
        Some(self.lanes[chosen].pop())
    }

    /// The putter to wake for one freed slot.
    #[inline(always)]
    fn putter_needed(&mut self, channel: &Channel<T, LANES>) -> Option<Waker> {
        let napper_is_due = self.pops_until_napper == 1;
        self.pops_until_napper = self.pops_until_napper.saturating_sub(1);
        if self.putters.is_empty() && !napper_is_due {
            return None;
        }
        self.pick_putter(channel)
    }

    #[cold]
    fn pick_putter(&mut self, channel: &Channel<T, LANES>) -> Option<Waker> {
        if self.pops_until_napper == 0 && !self.nappers.is_empty() {
            // While another putter keeps the channel filled, a napper would only get in its way.
            self.pops_until_napper = channel.len().saturating_sub(channel.capacity() / 2);
            if self.pops_until_napper > 0 {
                self.pops_until_napper = self.pops_until_napper.max(channel.capacity() / 4);
            } else if self.putters.is_empty() {
                return self.nappers.pop_oldest();
            }
        }
        // At capacity 0 the only room is a waiting taker, so the pop may have made none.
        if channel.capacity() == 0 && channel.len() >= self.waiting_takers {
            return None;
        }
        self.next_putter()
    }

    fn next_putter(&mut self) -> Option<Waker> {
        let putter = self.putters.pop_oldest()?;
        Some(self.count_woken(putter))
    }

    fn count_woken(&mut self, putter: Sleeper) -> Waker {
        self.woken_putters += usize::from(putter.is_thread);
        putter.waker
    }
}

/// `usize::MAX` stands for no bound.
pub(crate) fn bound(capacity: usize) -> Option<usize> {
    (capacity != usize::MAX).then_some(capacity)
}

#[inline(always)]
fn wake(waker: Option<Waker>) {
    if let Some(waker) = waker {
        wait::wake(waker);
    }
}
