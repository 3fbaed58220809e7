//! Taking, and waiting for an item.
//!
//! A waiting thread is a *searcher* or a *sleeper*. The invariant: **while there are items and
//! sleepers, there is a searcher**, or a woken future. A put wakes a sleeper only if nobody is
//! searching, and whoever stops searching wakes the next sleeper if items remain. A thread that is
//! merely awake does not count, since the item that it has taken may keep it for ever.

use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use super::{Channel, Front, Sleeper, TakeError, wake};

use crate::ring::Reader;
use crate::wait::{self, Deadline, WaiterId};

/// More spinning threads than this would only take cache lines from each other.
const MOST_SEARCHERS_SPINNING: usize = 2;

/// A thread that takes.
pub(crate) trait Taker {
    /// Completes "waits for ..." in a deadlock report.
    const AWAITED: &'static str;

    /// Called under the front lock, as an item becomes this taker's.
    fn claimed(&self) {}

    /// Called before each sleep, once the taker is sure to be woken by [`Channel::wake_all`].
    fn deadline(&self) -> Deadline;
}

impl Taker for Deadline {
    const AWAITED: &'static str = "an item in a queue";

    fn deadline(&self) -> Deadline {
        *self
    }
}

impl<T, const LANES: usize> Channel<T, LANES> {
    /// Pops, and lets `then` see under the lock whether there was an item.
    #[inline(always)]
    fn pop(&self, then: impl FnOnce(&mut Front<T, LANES>, bool)) -> Option<T> {
        let mut front = self.front.lock();
        let item = front.pop_by_priority();
        then(&mut front, item.is_some());
        let putter = item.as_ref().and_then(|_| front.putter_needed(self));
        let upkeep = front.lanes.iter_mut().position(Reader::take_upkeep);
        drop(front);
        self.after_unlock(putter, upkeep.unwrap_or(0), upkeep.is_some());
        item
    }

    /// Why a pop found nothing, given whether the channel was closed before it.
    fn no_item(closed_before: bool) -> TakeError {
        if closed_before {
            TakeError::Closed
        } else {
            TakeError::Empty
        }
    }

    #[inline]
    pub(crate) fn try_take(&self) -> Result<T, TakeError> {
        let closed = self.is_closed();
        self.pop(|_, _| ()).ok_or(Self::no_item(closed))
    }

    /// Moves up to `max` items from the first lane to `items`, and says how many.
    pub(crate) fn pop_many(&self, items: &mut Vec<T>, max: usize) -> usize {
        let mut front = self.front.lock();
        let count = front.lanes[0].pop_many(items, max);
        let mut putters = Vec::new();
        if !front.putters.is_empty() || front.pops_until_napper > 0 {
            putters.extend((0..count).filter_map(|_| front.putter_needed(self)));
        }
        let upkeep = front.lanes[0].take_upkeep();
        drop(front);
        putters.into_iter().for_each(wait::wake);
        self.after_unlock(None, 0, upkeep);
        count
    }

    #[inline(always)]
    pub(crate) fn take(&self, taker: &impl Taker) -> Result<T, TakeError> {
        let mut item = None;
        self.claim(taker, &mut item);
        item.map_or_else(|| self.wait_for_item(taker), Ok)
    }

    /// The fast path of `take`, for the usual lane. It fills `item`, which is empty, because
    /// returning a large value costs copies.
    #[inline(always)]
    pub(crate) fn claim(&self, taker: &impl Taker, item: &mut Option<T>) {
        let mut front = self.front.lock();
        if front.only_usual_lane_has_items() {
            taker.claimed();
            front.overtakes[Front::<T, LANES>::USUAL] = 0;
            item.get_or_insert_with(|| front.lanes[Front::<T, LANES>::USUAL].pop());
            let putter = front.putter_needed(self);
            let upkeep = front.lanes[Front::<T, LANES>::USUAL].take_upkeep();
            drop(front);
            self.after_unlock(putter, Front::<T, LANES>::USUAL, upkeep);
        }
    }

    /// The slow path of `take`.
    #[inline(never)]
    pub(crate) fn wait_for_item<K: Taker>(&self, taker: &K) -> Result<T, TakeError> {
        let claim = |_: &mut _, found: bool| _ = found.then(|| taker.claimed());
        if LANES > 1
            && let Some(item) = self.pop(claim)
        {
            return Ok(item);
        }
        let mut wait = ItemWait::begin(self);
        if wait.start_searching() <= MOST_SEARCHERS_SPINNING {
            (self.item_spinner).spin(|| self.len() > 0 || self.is_closed());
        }
        let mut last_look = false;
        loop {
            match wait.look(last_look, || taker.claimed()) {
                Err(TakeError::Empty) if !last_look => {}
                outcome => return outcome,
            }
            if !wait.join_sleepers(wait::waker()) {
                continue;
            }
            let deadline = taker.deadline();
            last_look = deadline.has_passed();
            if !last_look {
                wait::park(deadline, K::AWAITED);
            }
            wait.leave_sleepers();
        }
    }

    /// Has `waker` woken for an item or a close, unless there is one already. The waiter need not
    /// take the item: dropping the wait passes the wake-up on.
    pub(crate) fn watch(&self, waker: Waker) -> Option<ItemWait<'_, T, LANES>> {
        let mut wait = ItemWait {
            channel: self,
            counted: false,
            is_thread: false,
            asleep: None,
        };
        wait.join_sleepers(waker).then_some(wait)
    }

    pub(crate) fn take_async(&self) -> TakeFuture<'_, T, LANES> {
        TakeFuture {
            channel: self,
            wait: None,
        }
    }
}

/// One taker's wait. Dropping it hands the search on.
pub(crate) struct ItemWait<'a, T, const LANES: usize> {
    channel: &'a Channel<T, LANES>,
    /// Whether it is among the front's `waiting_takers`.
    counted: bool,
    /// If so, it is among the back's `searchers` whenever it is not among the sleepers.
    is_thread: bool,
    asleep: Option<WaiterId>,
}

impl<'a, T, const LANES: usize> ItemWait<'a, T, LANES> {
    fn begin(channel: &'a Channel<T, LANES>) -> Self {
        let mut front = channel.front.lock();
        front.waiting_takers += 1;
        // At capacity 0, a waiting taker is the room that a putter waits for.
        let putter = front.next_putter();
        if putter.is_none() && front.woken_putters == 0 {
            // Not while putters have waited for this room, or a newcomer would get it first.
            channel.publish_demand(&front);
        }
        drop(front);
        let wait = Self {
            channel,
            counted: true,
            is_thread: false,
            asleep: None,
        };
        wake(putter);
        wait
    }

    /// Says how many search now.
    fn start_searching(&mut self) -> usize {
        let mut back = self.channel.back.lock();
        self.is_thread = true;
        back.searchers += 1;
        back.searchers
    }

    /// Pops. The taker stops counting as waiting in the same step, so that a hand-off is never
    /// accepted for one who already has an item, or has given up.
    fn look(&mut self, last: bool, claimed: impl FnOnce()) -> Result<T, TakeError> {
        let closed = self.channel.is_closed();
        let item = self.channel.pop(|front, found| {
            if found {
                claimed();
            }
            if found || last {
                front.waiting_takers -= 1;
                self.counted = false;
            }
            if !found && last {
                self.channel.publish_demand(front);
            }
        });
        item.ok_or(Channel::<T, LANES>::no_item(closed))
    }

    /// Fails if there is a reason to look again.
    fn join_sleepers(&mut self, waker: Waker) -> bool {
        let channel = self.channel;
        // Nappers were counting on takers who have now run dry.
        let napper = channel.front.lock().nappers.pop_oldest();
        let mut back = channel.back.lock();
        if channel.len() == 0 && !channel.is_closed() {
            let is_thread = self.is_thread;
            back.searchers -= usize::from(is_thread);
            self.asleep = Some(back.sleepers.push(Sleeper { waker, is_thread }));
        }
        drop(back);
        wake(napper);
        self.asleep.is_some()
    }

    fn leave_sleepers(&mut self) {
        if let Some(id) = self.asleep.take() {
            let mut back = self.channel.back.lock();
            let unwoken = back.sleepers.remove(id);
            back.searchers += usize::from(self.is_thread && unwoken.is_some());
            drop(back);
        }
    }
}

impl<T, const LANES: usize> Drop for ItemWait<'_, T, LANES> {
    fn drop(&mut self) {
        self.leave_sleepers();
        if self.counted {
            let mut front = self.channel.front.lock();
            front.waiting_takers -= 1;
            self.channel.publish_demand(&front);
        }
        let mut back = self.channel.back.lock();
        back.searchers -= usize::from(self.is_thread);
        if !back.sleepers.is_empty() && self.channel.len() > 0 {
            let next = back.sleeper_needed();
            drop(back);
            wake(next);
        }
    }
}

/// Takes an item only in the poll that returns it, so dropping it loses nothing.
pub(crate) struct TakeFuture<'a, T, const LANES: usize> {
    channel: &'a Channel<T, LANES>,
    wait: Option<ItemWait<'a, T, LANES>>,
}

impl<T, const LANES: usize> Future for TakeFuture<'_, T, LANES> {
    type Output = Result<T, TakeError>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let channel = self.channel;
        let mut wait = match self.wait.take() {
            Some(wait) => wait,
            None => match channel.try_take() {
                Err(TakeError::Empty) => ItemWait::begin(channel),
                outcome => return Poll::Ready(outcome),
            },
        };
        wait.leave_sleepers();
        loop {
            match wait.look(false, || ()) {
                Err(TakeError::Empty) => {}
                outcome => return Poll::Ready(outcome),
            }
            if wait.join_sleepers(cx.waker().clone()) {
                self.wait = Some(wait);
                return Poll::Pending;
            }
        }
    }
}
