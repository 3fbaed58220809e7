//! Keeps tasks with equal keys in order.
//!
//! Of a key's tasks only the first, its *holder*, is in the channel or running. The others are
//! *held* here, each with room reserved in the channel. Whoever claims the holder's closure, to run
//! it or to drop it, afterwards passes the key on, which queues the next. So no worker ever meets a
//! task that it may not run, and the channel knows nothing of keys.
//!
//! All of this is under the roster's lock. A key that has no holder has no entry.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::hash::BuildHasherDefault;
use std::sync::Arc;

use super::config::Priority;
use super::sampling::Stamp;
use super::shared::{Queued, Shared};
use crate::job::Job;
use crate::key::{Key, Prehashed};
use crate::task::Runnable;
use crate::{panic, wait};

/// The table gives memory back once it is this large and mostly empty.
const LARGE_TABLE: usize = 256;
const LANES: u64 = Priority::LANES as u64;

#[derive(Default)]
pub(super) struct Keys {
    in_use: HashMap<Key, Line, BuildHasherDefault<Prehashed>>,
    /// For each lane, by token.
    held: [BTreeMap<u64, Held>; Priority::LANES],
    arrivals: u64,
}

/// One key's tasks.
struct Line {
    holder: Arc<dyn Runnable>,
    /// The tokens of the held ones. A token grows with the order of arrival, and tells the lane.
    tokens: BTreeSet<u64>,
}

/// Not a `Queued`, whose alignment would make the table's nodes slow to allocate.
struct Held {
    job: Job,
    stamp: Stamp,
    /// Where its lane ended when it came, which tells its age among the tasks there.
    mark: usize,
}

impl Held {
    fn into_queued(self) -> Queued {
        let Self { job, stamp, .. } = self;
        Queued { job, stamp }
    }
}

fn lane_of(token: u64) -> usize {
    (token % LANES) as usize
}

const KEYED: &str = "a job with a key stands for a task of this pool";

pub(super) fn task_of(queued: &Queued) -> Arc<dyn Runnable> {
    queued.job.ticket().expect(KEYED).0.clone()
}

impl Keys {
    pub(super) fn holder(&self, key: &Key) -> Option<&Arc<dyn Runnable>> {
        self.in_use.get(key).map(|line| &line.holder)
    }

    /// Gives a key that is not in use to `holder`.
    pub(super) fn grant(&mut self, key: &Key, holder: Arc<dyn Runnable>) {
        let tokens = BTreeSet::new();
        self.in_use.insert(key.clone(), Line { holder, tokens });
    }

    /// Keeps a task whose key is in use.
    pub(super) fn hold(&mut self, lane: usize, mark: usize, queued: Queued) {
        self.arrivals += 1;
        let token = self.arrivals * LANES + lane as u64;
        let origin = queued.job.task().and_then(Runnable::origin).expect(KEYED);
        origin.set_token(token);
        if let Some(line) = self.line_of(&queued) {
            line.tokens.insert(token);
        }
        let Queued { job, stamp } = queued;
        self.held[lane].insert(token, Held { job, stamp, mark });
    }

    fn line_of(&mut self, queued: &Queued) -> Option<&mut Line> {
        let key = queued.job.task()?.origin()?.key.as_ref()?;
        self.in_use.get_mut(key)
    }

    fn remove(&mut self, token: u64) -> Option<Queued> {
        let queued = self.held[lane_of(token)].remove(&token)?.into_queued();
        if let Some(line) = self.line_of(&queued) {
            line.tokens.remove(&token);
        }
        Some(queued)
    }

    pub(super) fn oldest_mark(&self, lane: usize) -> Option<usize> {
        self.held[lane].first_key_value().map(|(_, held)| held.mark)
    }

    pub(super) fn remove_oldest(&mut self, lane: usize) -> Option<Queued> {
        self.remove(*self.held[lane].first_key_value()?.0)
    }

    /// In order of arrival.
    pub(super) fn into_held(self) -> impl Iterator<Item = Queued> {
        panic::discard(self.in_use);
        let all: BTreeMap<_, _> = self.held.into_iter().flatten().collect();
        all.into_values().map(Held::into_queued)
    }

    /// Takes the key from `task`, if that is its holder.
    fn release(&mut self, key: &Key, task: &dyn Runnable) -> Option<Released> {
        let line = self.in_use.get_mut(key)?;
        if !std::ptr::addr_eq(Arc::as_ptr(&line.holder), task) {
            return None;
        }
        if let Some(token) = line.tokens.pop_first() {
            let held = self.held[lane_of(token)].remove(&token);
            let next = held.expect("a line's tokens are held").into_queued();
            line.holder = task_of(&next);
            return Some(Released::To(lane_of(token), next));
        }
        let (key, _) = self.in_use.remove_entry(key)?;
        if self.in_use.capacity() > LARGE_TABLE.max(8 * self.in_use.len()) {
            self.in_use.shrink_to(2 * self.in_use.len());
        }
        Some(Released::Idle(key))
    }
}

enum Released {
    /// The new holder, and its lane.
    To(usize, Queued),
    /// The table's copy of the key, which must not be dropped under the lock.
    Idle(Key),
}

impl Shared {
    /// For a task with a key that has run, or never will.
    pub(super) fn pass_key_on(&self, task: &dyn Runnable, key: &Key, token: u64) {
        let (mut taker, mut idle_key, mut stale_ticket) = (None, None, None);
        let mut roster = self.roster.lock();
        match roster.keys.release(key, task) {
            Some(Released::To(lane, next)) => taker = self.channel.put_reserved(lane, next),
            Some(Released::Idle(key)) => idle_key = Some(key),
            None => stale_ticket = roster.keys.remove(token),
        }
        if stale_ticket.is_some() {
            // It was withdrawn while it was held.
            self.channel.freeze().unreserve(1);
            self.stale_ticket_left();
        }
        if roster.key_waiters > 0 || (roster.idle_waiters > 0 && stale_ticket.is_some()) {
            self.announce(roster);
        } else {
            drop(roster);
        }
        taker.into_iter().for_each(wait::wake);
        // A putter may have been waiting for this key, or for a place to be held in.
        self.channel.wake_putter();
        panic::discard(idle_key);
    }
}
