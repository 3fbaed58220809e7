//! A line of waiters, kept under the lock of whatever they wait for.
//!
//! Waking or dropping a future's waker runs foreign code, so this list does neither. It hands wakers
//! out, to be dealt with once the lock is released.

use std::collections::VecDeque;
use std::task::Waker;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct WaiterId(u64);

pub(crate) struct Waiters<W = Waker> {
    /// In order of arrival, and so of id.
    line: VecDeque<(WaiterId, W)>,
    arrivals: u64,
}

impl<W> Default for Waiters<W> {
    fn default() -> Self {
        Self {
            line: VecDeque::new(),
            arrivals: 0,
        }
    }
}

impl<W> Waiters<W> {
    #[inline(always)]
    pub(crate) fn is_empty(&self) -> bool {
        self.line.is_empty()
    }

    pub(crate) fn len(&self) -> usize {
        self.line.len()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &W> {
        self.line.iter().map(|(_, waiter)| waiter)
    }

    pub(crate) fn oldest(&self) -> Option<WaiterId> {
        self.line.front().map(|(id, _)| *id)
    }

    pub(crate) fn push(&mut self, waiter: W) -> WaiterId {
        self.arrivals += 1;
        let id = WaiterId(self.arrivals);
        self.line.push_back((id, waiter));
        id
    }

    /// Like `push`, but a waiter that has been in this line before, as `former`, gets its place back.
    pub(crate) fn rejoin(&mut self, former: Option<WaiterId>, waiter: W) -> WaiterId {
        let Some(id) = former else {
            return self.push(waiter);
        };
        self.line.insert(self.place_after(id), (id, waiter));
        id
    }

    fn place_after(&self, id: WaiterId) -> usize {
        self.line.partition_point(|(other, _)| *other <= id)
    }

    pub(crate) fn get_mut(&mut self, id: WaiterId) -> Option<&mut W> {
        let place = self.line.binary_search_by_key(&id, |(id, _)| *id).ok()?;
        Some(&mut self.line[place].1)
    }

    /// `None` means that the waiter has been picked to be woken.
    pub(crate) fn remove(&mut self, id: WaiterId) -> Option<W> {
        let place = self.line.binary_search_by_key(&id, |(id, _)| *id).ok()?;
        self.line.remove(place).map(|(_, waiter)| waiter)
    }

    pub(crate) fn pop_oldest(&mut self) -> Option<W> {
        self.line.pop_front().map(|(_, waiter)| waiter)
    }

    pub(crate) fn pop_behind(&mut self, id: WaiterId) -> Option<W> {
        let behind = self.line.remove(self.place_after(id));
        behind.map(|(_, waiter)| waiter)
    }

    pub(crate) fn pop_newest(&mut self) -> Option<W> {
        self.line.pop_back().map(|(_, waiter)| waiter)
    }

    pub(crate) fn pop_all(&mut self) -> Vec<W> {
        self.line.drain(..).map(|(_, waiter)| waiter).collect()
    }
}
