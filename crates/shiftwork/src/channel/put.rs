//! Putting, and waiting for room.
//!
//! Waking a putter for every freed slot would cost two context switches an item. So on a roomy
//! channel a putter first *naps*: it asks to be woken when half the room is free, and wakes by
//! itself after a millisecond. Only if there is still no room does it join the line of putters,
//! each of which is woken by the next pop. The takers have half a channel of work meanwhile.

use std::task::Waker;
use std::time::Duration;

use super::{Back, Channel, Front, wake};
use crate::spin_lock::SpinGuard;
use crate::sync::atomic::Ordering;
use crate::wait::{self, Deadline, WaiterId};

/// The least capacity at which putters nap.
const ROOMY: usize = if cfg!(loom) { 2 } else { 64 };
const NAP: Duration = Duration::from_millis(1);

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
        let taker = back.sleeper_needed();
        drop(back);
        wake(taker);
        Ok(())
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
        let taker = back.sleeper_needed();
        drop(back);
        wake(taker);
    }

    #[cold]
    fn renew_credit(&self, back: &mut Back<T, LANES>) -> bool {
        if !back.gated && !self.is_closed() {
            back.credit = self.capacity().saturating_sub(self.len());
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
        let putter = self.front.lock().putters.pop_oldest();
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

    /// While gated, `offer` refuses everything.
    pub(crate) fn set_gated(&mut self, gated: bool) {
        self.back.gated = gated;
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
    pub(crate) fn push(mut self, lane: usize, item: T) {
        self.back.credit = 0;
        self.back.lanes[lane].push(|| item);
        let taker = self.back.sleeper_needed();
        drop(self);
        wake(taker);
    }

    /// Takes a lane's first item, and wakes nobody for the room.
    pub(crate) fn evict(&mut self, lane: usize) -> Option<T> {
        let lane = &mut self.front.lanes[lane];
        lane.has_item().then(|| lane.pop())
    }

    /// Removes and returns the items that `unwanted` picks, most urgent lane first.
    pub(crate) fn extract(&mut self, unwanted: impl Fn(&T) -> bool) -> Vec<T> {
        let mut removed = Vec::new();
        for (reader, writer) in self.front.lanes.iter_mut().zip(&mut self.back.lanes) {
            let mut items = Vec::new();
            reader.pop_many(&mut items, usize::MAX);
            removed.extend(items.extract_if(.., |item| unwanted(item)));
            writer.extend(&mut items.into_iter(), usize::MAX);
        }
        removed
    }
}

/// One putter's wait for room. Dropping it passes on a wake-up that it has not used.
pub(crate) struct RoomWait<'a, T, const LANES: usize> {
    channel: &'a Channel<T, LANES>,
    place: Option<Place>,
    may_nap: bool,
}

#[derive(Clone, Copy)]
enum Place {
    Napping(WaiterId),
    InLine(WaiterId),
}

impl<'a, T, const LANES: usize> RoomWait<'a, T, LANES> {
    pub(crate) fn new(channel: &'a Channel<T, LANES>) -> Self {
        Self {
            channel,
            place: None,
            may_nap: true,
        }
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
            drop(full);
            let left = (deadline.instant()).map(|at| at.saturating_duration_since(wait::now()));
            wait::nap(left.map_or(NAP, |left| left.min(NAP)));
        } else {
            self.join_line(full, wait::waker());
            wait::park(deadline, awaited);
        }
        self.step_out();
    }

    /// Has `waker` woken when it is worth trying again.
    pub(crate) fn join_line(&mut self, mut full: Frozen<'_, T, LANES>, waker: Waker) {
        self.place = Some(Place::InLine(full.front.putters.push(waker)));
    }

    /// Comes before each new try. Says whether this putter had been woken from the line.
    pub(crate) fn step_out(&mut self) -> bool {
        let Some(place) = self.place.take() else {
            return false;
        };
        let mut front = self.channel.front.lock();
        let waker = match place {
            Place::Napping(id) => front.nappers.remove(id),
            Place::InLine(id) => front.putters.remove(id),
        };
        drop(front);
        waker.is_none() && matches!(place, Place::InLine(_))
    }
}

impl<T, const LANES: usize> Drop for RoomWait<'_, T, LANES> {
    fn drop(&mut self) {
        if self.step_out() {
            self.channel.wake_putter();
        }
    }
}
