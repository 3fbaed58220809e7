//! Putting, and waiting for room.
//!
//! Waking a putter for every freed slot would cost two context switches an item. So on a roomy
//! channel a putter first *naps*: it asks to be woken when half the room is free, and wakes by
//! itself after a millisecond, or a few in a crowd. Only if there is still no room does it join the
//! line of putters, each of which is woken by the next pop. The takers have half a channel of work
//! meanwhile.
//!
//! The line is served in order. A putter that is woken and finds no room gets its place back.

use std::task::Waker;
use std::time::Duration;

use super::{Back, Channel, Front, Sleeper, wake};
use crate::primitives::atomic::Ordering;
use crate::spin_lock::SpinGuard;
use crate::wait::{self, Deadline, WaiterId};

/// The least capacity at which putters nap.
const ROOMY: usize = if cfg!(loom) { 2 } else { 64 };
const NAP: Duration = Duration::from_millis(1);
/// A nap lasts one `NAP` for each napper, up to this many. Otherwise a crowd of them would spend the
/// processors on waking up.
const LONGEST_NAP: usize = 8;

impl<T, const LANES: usize> Channel<T, LANES> {
    /// The fast path: puts `into_item(value)` if it plainly fits. A refusal is not final; only a
    /// [`Frozen`] channel can tell that. `into_item` runs under the lock, to build the item in place.
    #[inline(always)]
    pub(crate) fn offer<V>(
        &self,
        lane: usize,
        value: V,
        into_item: impl FnOnce(V) -> T,
    ) -> Result<(), V> {
        let mut back = self.back.lock();
        if back.credit == 0 && !self.renew_credit(&mut back) {
            return Err(value);
        }
        back.credit -= 1;
        back.lanes[lane].push(|| into_item(value));
        let (taker, upkeep) = (back.sleeper_needed(), back.lanes[lane].take_upkeep());
        drop(back);
        self.after_unlock(taker, lane, upkeep);
        Ok(())
    }

    /// How many items plainly fit. It looks no further once `enough` do.
    pub(crate) fn room(&self, enough: usize) -> usize {
        let mut back = self.back.lock();
        if back.credit < enough {
            self.renew_credit(&mut back);
        }
        back.credit
    }

    /// Puts an item into room that was reserved, even if the channel has been closed since.
    /// The caller is to wake the taker that this gives.
    #[must_use]
    pub(crate) fn put_reserved(&self, lane: usize, item: T) -> Option<Waker> {
        let mut back = self.back.lock();
        back.reserved -= 1;
        back.lanes[lane].push(|| item);
        let (taker, upkeep) = (back.sleeper_needed(), back.lanes[lane].take_upkeep());
        drop(back);
        self.after_unlock(None, lane, upkeep);
        taker
    }

    /// Like `offer`, for as many of `items` as plainly fit.
    pub(crate) fn offer_many(&self, items: &mut std::vec::IntoIter<T>) {
        let mut back = self.back.lock();
        if back.credit < items.len() && !self.renew_credit(&mut back) {
            return;
        }
        let count = back.credit.min(items.len());
        back.credit -= count;
        back.lanes[0].extend(items, count);
        let (taker, upkeep) = (back.sleeper_needed(), back.lanes[0].take_upkeep());
        drop(back);
        self.after_unlock(taker, 0, upkeep);
    }

    #[cold]
    fn renew_credit(&self, back: &mut Back<T, LANES>) -> bool {
        if self.is_closed() {
            return false;
        }
        if !back.gated && self.capacity() > 0 {
            back.credit = self.capacity().saturating_sub(self.len() + back.reserved);
        }
        if back.credit == 0 && back.hands_off && self.has_demand() {
            // For the item in hand, and used before the lock is released.
            back.credit = 1;
        }
        back.credit > 0
    }

    /// Spins until a good part of the capacity is free, and says whether it is. Coming back for
    /// each slot would keep a processor busy at the pace of the takers.
    pub(crate) fn spin_for_room(&self) -> bool {
        let capacity = self.capacity();
        let plenty = || self.len() <= capacity - capacity.div_ceil(8);
        capacity > 0 && self.room_spinner.spin(plenty)
    }

    /// Stops both ends, for an exact decision.
    pub(crate) fn freeze(&self) -> Frozen<'_, T, LANES> {
        Frozen {
            back: self.back.lock(),
            front: self.front.lock(),
            channel: self,
        }
    }

    /// For room that was made by other means than a pop.
    pub(crate) fn wake_putter(&self) {
        let putter = self.front.lock().next_putter();
        wake(putter);
    }
}

/// A channel that nobody else can put to or take from.
pub(crate) struct Frozen<'a, T, const LANES: usize> {
    channel: &'a Channel<T, LANES>,
    front: SpinGuard<'a, Front<T, LANES>>,
    back: SpinGuard<'a, Back<T, LANES>>,
}

impl<T, const LANES: usize> Frozen<'_, T, LANES> {
    pub(crate) fn len(&self) -> usize {
        self.channel.len()
    }

    pub(crate) fn waiting_takers(&self) -> usize {
        self.front.waiting_takers
    }

    /// Room that a putter who would wait anyway is to leave to those who have waited. At capacity 0
    /// a putter in a loop would otherwise be back before they have got a processor, every time.
    pub(crate) fn promised(&self) -> usize {
        match self.channel.capacity() {
            0 => self.front.woken_putters,
            _ => 0,
        }
    }

    pub(crate) fn reserved(&self) -> usize {
        self.back.reserved
    }

    /// Sets room aside for [`Channel::put_reserved`], whatever the capacity.
    pub(crate) fn reserve(&mut self) {
        self.back.reserved += 1;
        self.back.credit = self.back.credit.saturating_sub(1);
    }

    /// Gives up reserved room, and wakes nobody for it.
    pub(crate) fn unreserve(&mut self, items: usize) {
        self.back.reserved -= items;
    }

    /// Marks the present end of a lane.
    pub(crate) fn mark(&self, lane: usize) -> usize {
        self.channel.gauges[lane].written()
    }

    /// Whether every item that was in the lane when it was marked has left.
    pub(crate) fn has_passed(&self, lane: usize, mark: usize) -> bool {
        let read = self.channel.gauges[lane].read();
        read.wrapping_sub(mark).cast_signed() >= 0
    }

    /// While `gated`, `offer` refuses whatever would have to wait for a taker. With `hands_off` it
    /// accepts, gated or full, an item for which a taker waits.
    pub(crate) fn set_gate(&mut self, gated: bool, hands_off: bool) {
        (self.back.gated, self.back.hands_off) = (gated, hands_off);
        self.back.credit = 0;
    }

    /// [`Channel::wake_all`] must follow.
    pub(crate) fn set_capacity(&mut self, capacity: usize) {
        self.channel.capacity.store(capacity, Ordering::Relaxed);
        self.back.credit = 0;
    }

    /// [`Channel::wake_all`] must follow.
    pub(crate) fn close(&mut self) {
        self.channel.closed.store(true, Ordering::Release);
        self.back.credit = 0;
    }

    /// Puts the item, whatever the capacity.
    pub(crate) fn push(self, lane: usize, item: T) {
        wake(self.push_quietly(lane, item));
    }

    /// Like `push`, for a caller that has a lock to release before it wakes the taker that this gives.
    #[must_use]
    pub(crate) fn push_quietly(mut self, lane: usize, item: T) -> Option<Waker> {
        self.back.credit = 0;
        self.back.lanes[lane].push(|| item);
        self.back.sleeper_needed()
    }

    /// Takes a lane's first item, and wakes nobody for the room.
    pub(crate) fn evict(&mut self, lane: usize) -> Option<T> {
        let lane = &mut self.front.lanes[lane];
        lane.has_item().then(|| lane.pop())
    }

    /// Removes and returns every item, most urgent lane first.
    pub(crate) fn drain(&mut self) -> Vec<T> {
        let mut items = Vec::new();
        for lane in &mut self.front.lanes {
            lane.pop_many(&mut items, usize::MAX);
        }
        items
    }
}

/// One putter's wait for room. Dropping it passes on a wake-up that it has not used.
pub(crate) struct RoomWait<'a, T, const LANES: usize> {
    channel: &'a Channel<T, LANES>,
    place: Option<Place>,
    /// Its place in the line of putters, once it has had one.
    seniority: Option<WaiterId>,
    may_nap: bool,
    declined: bool,
}

#[derive(Clone, Copy)]
enum Place {
    Napping(WaiterId),
    InLine { id: WaiterId, is_thread: bool },
}

impl<'a, T, const LANES: usize> RoomWait<'a, T, LANES> {
    pub(crate) fn new(channel: &'a Channel<T, LANES>) -> Self {
        Self {
            channel,
            place: None,
            seniority: None,
            may_nap: true,
            declined: false,
        }
    }

    /// Whether it has never been in the line.
    pub(crate) fn is_newcomer(&self) -> bool {
        self.seniority.is_none()
    }

    /// Notes that there is room which this putter cannot use, so that the next is woken for it.
    pub(crate) fn decline_room(&mut self) {
        self.declined = true;
    }

    /// Blocks this thread, which has found the channel full, until it is worth trying again.
    pub(crate) fn block(
        &mut self,
        mut full: Frozen<'_, T, LANES>,
        deadline: Deadline,
        awaited: &'static str,
    ) {
        let capacity = self.channel.capacity();
        if std::mem::take(&mut self.may_nap) && capacity >= ROOMY {
            if full.front.pops_until_napper == 0 {
                full.front.pops_until_napper = capacity / 2;
            }
            self.place = Some(Place::Napping(full.front.nappers.push(wait::waker())));
            let nap = NAP * full.front.nappers.len().min(LONGEST_NAP) as u32;
            drop(full);
            let left = (deadline.instant()).map(|at| at.saturating_duration_since(wait::now()));
            wait::nap(left.map_or(nap, |left| left.min(nap)));
        } else {
            self.enter_line(full, wait::waker(), true);
            wait::park(deadline, awaited);
        }
        self.step_out();
    }

    /// Has `waker` woken when it is worth trying again.
    pub(crate) fn join_line(&mut self, full: Frozen<'_, T, LANES>, waker: Waker) {
        self.enter_line(full, waker, false);
    }

    fn enter_line(&mut self, mut full: Frozen<'_, T, LANES>, waker: Waker, is_thread: bool) {
        let front = &mut *full.front;
        let id = (front.putters).rejoin(self.seniority, Sleeper { waker, is_thread });
        (self.place, self.seniority) = (Some(Place::InLine { id, is_thread }), Some(id));
        let next = std::mem::take(&mut self.declined).then(|| front.putters.pop_behind(id));
        let next = next.flatten().map(|putter| front.count_woken(putter));
        drop(full);
        wake(next);
    }

    /// Comes before each new try. Says whether this putter had been woken from the line.
    pub(crate) fn step_out(&mut self) -> bool {
        match self.place.take() {
            None => false,
            Some(Place::Napping(id)) => {
                let _waker = self.channel.front.lock().nappers.remove(id);
                false
            }
            Some(Place::InLine { id, is_thread }) => {
                let mut front = self.channel.front.lock();
                let unwoken = front.putters.remove(id);
                front.woken_putters -= usize::from(is_thread && unwoken.is_none());
                drop(front);
                unwoken.is_none()
            }
        }
    }
}

impl<T, const LANES: usize> Drop for RoomWait<'_, T, LANES> {
    fn drop(&mut self) {
        if self.step_out() || self.declined {
            self.channel.wake_putter();
        }
    }
}
