//! What a `Queue` adds to the channel: the rule for room, batches, and the count of its ends.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Poll, Waker};

use super::claim::Claim;
use crate::channel::{Channel, Frozen, ItemWait, PutError, RoomWait, TakeError, WakeOrder};
use crate::panic;
use crate::primitives::Mutex;
use crate::primitives::atomic::AtomicUsize;
use crate::wait::{self, Deadline, WaiterId, Waiters};

pub(super) struct Fifo<T> {
    pub(super) channel: Channel<T>,
    /// The items of threads that are blocked in a hand-off, within reach of a take that does not wait.
    offers: Mutex<Waiters<(T, Waker)>>,
    /// Selects that wait for a hand-off, each with the number of its arm for this queue.
    selects: Mutex<Waiters<(Arc<Claim>, usize)>>,
    pub(super) producers: AtomicUsize,
    pub(super) consumers: AtomicUsize,
}

enum Attempt<'a, T> {
    Over(Result<(), PutError<T>>),
    Full(T, Frozen<'a, T, 1>),
}

impl<T> Fifo<T> {
    pub(super) fn new(capacity: usize) -> Self {
        Self {
            channel: Channel::new(capacity, WakeOrder::Oldest),
            offers: Mutex::default(),
            selects: Mutex::default(),
            producers: AtomicUsize::new(0),
            consumers: AtomicUsize::new(0),
        }
    }

    /// Room beyond the capacity: a hand-off queue holds an item for each taker that waits.
    fn hand_offs(&self, frozen: &Frozen<'_, T, 1>) -> usize {
        match self.channel.capacity() {
            0 => frozen.waiting_takers(),
            _ => 0,
        }
    }

    pub(super) fn len(&self) -> usize {
        let frozen = self.channel.freeze();
        frozen.len().saturating_sub(self.hand_offs(&frozen))
    }

    /// A putter that `defers` leaves alone the room that others have been woken for.
    fn attempt(&self, item: T, defers: bool) -> Attempt<'_, T> {
        let frozen = self.channel.freeze();
        let promised = if defers { frozen.promised() } else { 0 };
        if self.channel.is_closed() {
            Attempt::Over(Err(PutError::Closed(item)))
        } else if frozen.len() + promised < self.channel.capacity() + self.hand_offs(&frozen) {
            frozen.push(0, item);
            Attempt::Over(Ok(()))
        } else if let Some(select) = self.claim_select() {
            frozen.push(0, item);
            select.wake();
            Attempt::Over(Ok(()))
        } else {
            Attempt::Full(item, frozen)
        }
    }

    /// Binds a waiting select to take its item from this queue. The channel is frozen.
    fn claim_select(&self) -> Option<Arc<Claim>> {
        if self.channel.capacity() > 0 {
            return None;
        }
        let selects = self.selects.lock();
        let won = selects.iter().find(|(claim, arm)| claim.bind(*arm));
        won.map(|(claim, _)| claim.clone())
    }

    /// Has a select woken when there may be something to take, unless that is so already.
    pub(super) fn watch(&self, claim: &Arc<Claim>, arm: usize) -> Option<Watch<'_, T>> {
        // First, so that a change of the capacity from here on wakes the select.
        let mut watch = Watch {
            _items: self.channel.watch(claim.waker())?,
            fifo: self,
            hand_off: None,
        };
        if self.channel.capacity() == 0 {
            let frozen = self.channel.freeze();
            if self.offers.lock().is_empty() {
                watch.hand_off = Some(self.selects.lock().push((claim.clone(), arm)));
            }
            drop(frozen);
            watch.hand_off?;
            // A future that waits to put leaves no offer.
            self.channel.wake_putter();
        }
        Some(watch)
    }

    #[inline(always)]
    fn offer(&self, item: T) -> Result<(), T> {
        self.channel.offer(0, item, |item| item)
    }

    #[inline]
    pub(super) fn try_put(&self, item: T) -> Result<(), PutError<T>> {
        (self.offer(item)).or_else(|item| match self.attempt(item, false) {
            Attempt::Over(outcome) => outcome,
            Attempt::Full(item, _) => Err(PutError::Full(item)),
        })
    }

    #[inline(always)]
    pub(super) fn put(
        &self,
        item: T,
        deadline: impl FnOnce() -> Deadline,
    ) -> Result<(), PutError<T>> {
        (self.offer(item)).or_else(|item| self.wait_to_put(item, deadline()))
    }

    #[inline(never)]
    fn wait_to_put(&self, mut item: T, deadline: Deadline) -> Result<(), PutError<T>> {
        if !deadline.has_passed() && self.channel.spin_for_room() {
            match self.offer(item) {
                Ok(()) => return Ok(()),
                Err(refused) => item = refused,
            }
        }
        let (mut wait, mut former_offer) = (RoomWait::new(&self.channel), None);
        loop {
            let defers = wait.is_newcomer() && !deadline.has_passed();
            let full;
            (item, full) = match self.attempt(item, defers) {
                Attempt::Over(outcome) => return outcome,
                Attempt::Full(item, _) if !defers && deadline.has_passed() => {
                    return Err(PutError::Full(item));
                }
                Attempt::Full(item, full) => (item, full),
            };
            if self.channel.capacity() > 0 {
                wait.block(full, deadline, "room in a queue");
                continue;
            }
            let offer = (self.offers.lock()).rejoin(former_offer, (item, wait::waker()));
            former_offer = Some(offer);
            wait.block(full, deadline, "a taker to hand an item to");
            let untaken = self.offers.lock().remove(offer);
            let Some((kept, _)) = untaken else {
                // It may also have been woken for a taker that waits.
                self.channel.wake_putter();
                return Ok(());
            };
            item = kept;
        }
    }

    #[inline]
    pub(super) fn try_take(&self) -> Result<T, TakeError> {
        match self.channel.try_take() {
            Err(TakeError::Empty) if self.channel.capacity() == 0 => self.take_offer(),
            outcome => outcome,
        }
    }

    fn take_offer(&self) -> Result<T, TakeError> {
        let (item, putter) = self.offers.lock().pop_oldest().ok_or(TakeError::Empty)?;
        putter.wake();
        Ok(item)
    }

    pub(super) async fn put_async(&self, item: T) -> Result<(), PutError<T>> {
        let mut pending = match self.offer(item) {
            Ok(()) => return Ok(()),
            Err(item) => Some(item),
        };
        let mut wait = RoomWait::new(&self.channel);
        poll_fn(|cx| {
            wait.step_out();
            let waker = cx.waker().clone();
            match self.attempt(pending.take().expect("polled only until ready"), false) {
                Attempt::Over(outcome) => Poll::Ready(outcome),
                Attempt::Full(item, full) => {
                    wait.join_line(full, waker);
                    pending = Some(item);
                    Poll::Pending
                }
            }
        })
        .await
    }

    /// Items pass through a `Vec`, because the caller's iterator must not run under the lock.
    pub(super) fn put_batch(
        &self,
        unread: impl Iterator<Item = T>,
    ) -> Result<(), PutError<Vec<T>>> {
        let mut unread = unread.fuse();
        loop {
            let most = unread.size_hint().1.unwrap_or(usize::MAX);
            let room = self.channel.room(most).max(1);
            let items = read(Vec::new(), unread.by_ref().take(room));
            let is_last = items.len() < room;
            if let Err(refused) = self.put_all(items) {
                return Err(refused.map(|items| read(items, unread)));
            }
            if is_last {
                return Ok(());
            }
        }
    }

    fn put_all(&self, items: Vec<T>) -> Result<(), PutError<Vec<T>>> {
        let mut items = items.into_iter();
        while items.len() > 0 {
            self.channel.offer_many(&mut items);
            if let Some(item) = items.next()
                && let Err(error) = self.wait_to_put(item, Deadline::Never)
            {
                return Err(error.map(|item| std::iter::once(item).chain(items).collect()));
            }
        }
        Ok(())
    }

    /// `first` gets one item, or the reason that there is none, when the queue is found empty.
    pub(super) fn take_batch(
        &self,
        items: &mut Vec<T>,
        max: usize,
        first: impl FnOnce() -> Result<T, TakeError>,
    ) -> Result<usize, TakeError> {
        let count = self.channel.pop_many(items, max);
        if count > 0 || max == 0 {
            return Ok(count);
        }
        items.push(first()?);
        Ok(1 + self.channel.pop_many(items, max - 1))
    }
}

/// Appends `more` to `items`. If the iterator panics, they are dropped before the panic goes on.
fn read<T>(mut items: Vec<T>, more: impl Iterator<Item = T>) -> Vec<T> {
    if let Err(panic) = panic::catch(|| items.extend(more)) {
        panic::discard(items);
        panic.resume();
    }
    items
}

/// A select's wait for one queue. Dropping it passes on a wake-up that the select has not used.
pub(super) struct Watch<'a, T> {
    _items: ItemWait<'a, T, 1>,
    fifo: &'a Fifo<T>,
    hand_off: Option<WaiterId>,
}

impl<T> Drop for Watch<'_, T> {
    fn drop(&mut self) {
        if let Some(id) = self.hand_off {
            let _claim = self.fifo.selects.lock().remove(id);
        }
    }
}
