//! The calls that have not ended: which wait, which are in flight, and when they expire.
//!
//! This module owns no socket and reads no clock. Whoever removes an entry ends that call, and is
//! given its waiter to tell, so a call ends once and a late reply finds nothing.
//!
//! A request's bytes stay here until they are taken for the socket. Removing a call before then
//! removes its bytes too, which is what makes "not sent" certain.

use std::collections::{BTreeMap, BTreeSet, hash_map};
use std::ops::RangeInclusive;
use std::time::Instant;

use rustc_hash::FxHashMap;

use crate::ids::{CallId, WireIds};

pub(crate) struct Table<W> {
    ids: WireIds,
    window: usize,
    /// By wire id, which no peer chooses.
    entries: FxHashMap<u64, Entry<W>>,
    /// The frames of the entries in [`Stage::Waiting`].
    frames: BTreeMap<CallId, Vec<u8>>,
    deadlines: BTreeSet<(Instant, CallId)>,
    /// How many entries are in [`Stage::Written`].
    in_flight: usize,
    /// The least and greatest ids written on the present connection.
    written: Option<RangeInclusive<CallId>>,
}

/// A call that has just been removed.
pub(crate) struct Ended<W> {
    pub(crate) waiter: W,
    pub(crate) written: bool,
}

struct Entry<W> {
    id: CallId,
    waiter: W,
    stage: Stage,
    /// `None` when a blocked caller keeps its own.
    deadline: Option<Instant>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Waiting,
    Written,
    /// The reply is on its way through the executor. Only the deadline or a cancel can beat it.
    Answered,
}

impl<W> Table<W> {
    pub(crate) fn new(ids: WireIds, window: usize) -> Self {
        Self {
            ids,
            window,
            entries: FxHashMap::default(),
            frames: BTreeMap::new(),
            deadlines: BTreeSet::new(),
            in_flight: 0,
            written: None,
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.entries.len()
    }

    pub(crate) fn waiting(&self) -> usize {
        self.frames.len()
    }

    /// How many calls still need the connection.
    pub(crate) fn unanswered(&self) -> usize {
        self.waiting() + self.in_flight
    }

    pub(crate) fn holds_wire_id_of(&self, id: CallId) -> bool {
        self.entries.contains_key(&self.ids.of(id))
    }

    /// Adds a call, unless another has its wire id.
    pub(crate) fn insert(
        &mut self,
        id: CallId,
        frame: Vec<u8>,
        deadline: Option<Instant>,
        waiter: W,
    ) -> Result<(), W> {
        let hash_map::Entry::Vacant(place) = self.entries.entry(self.ids.of(id)) else {
            return Err(waiter);
        };
        place.insert(Entry {
            id,
            waiter,
            stage: Stage::Waiting,
            deadline,
        });
        self.frames.insert(id, frame);
        self.deadlines
            .extend(deadline.map(|deadline| (deadline, id)));
        Ok(())
    }

    pub(crate) fn has_frame_to_write(&self) -> bool {
        self.in_flight < self.window && !self.frames.is_empty()
    }

    /// Takes the oldest waiting frame, if the window has room. From now on the peer may have it.
    pub(crate) fn take_frame(&mut self) -> Option<(CallId, Vec<u8>, &mut W)> {
        if !self.has_frame_to_write() {
            return None;
        }
        let (id, frame) = self.frames.pop_first()?;
        let entry = self.entries.get_mut(&self.ids.of(id))?;
        entry.stage = Stage::Written;
        self.in_flight += 1;
        let (least, greatest) = self
            .written
            .take()
            .map_or((id, id), RangeInclusive::into_inner);
        self.written = Some(least.min(id)..=greatest.max(id));
        Some((id, frame, &mut entry.waiter))
    }

    /// The call that a reply would be for.
    pub(crate) fn awaiting(&self, wire: u64) -> Option<(CallId, &W)> {
        let entry = self.entries.get(&wire)?;
        (entry.stage == Stage::Written).then_some((entry.id, &entry.waiter))
    }

    /// Notes a reply, which frees a place in the window. The entry stays until it is removed.
    pub(crate) fn answer(&mut self, wire: u64) -> Option<(CallId, &W)> {
        let entry = self
            .entries
            .get_mut(&wire)
            .filter(|entry| entry.stage == Stage::Written)?;
        entry.stage = Stage::Answered;
        self.in_flight -= 1;
        Some((entry.id, &entry.waiter))
    }

    /// The ended call that a reply on the present connection can belong to.
    pub(crate) fn late(&self, wire: u64) -> Option<CallId> {
        self.ids.latest(wire, self.written.as_ref()?)
    }

    pub(crate) fn remove(&mut self, id: CallId) -> Option<Ended<W>> {
        let entry = match self.entries.entry(self.ids.of(id)) {
            hash_map::Entry::Occupied(place) if place.get().id == id => place.remove(),
            _ => return None,
        };
        match entry.stage {
            Stage::Waiting => drop(self.frames.remove(&id)),
            Stage::Written => self.in_flight -= 1,
            Stage::Answered => {}
        }
        if let Some(deadline) = entry.deadline {
            self.deadlines.remove(&(deadline, id));
        }
        Some(Ended {
            waiter: entry.waiter,
            written: entry.stage != Stage::Waiting,
        })
    }

    pub(crate) fn first_deadline(&self) -> Option<Instant> {
        self.deadlines.first().map(|&(deadline, _)| deadline)
    }

    pub(crate) fn last_deadline(&self) -> Option<Instant> {
        self.deadlines.last().map(|&(deadline, _)| deadline)
    }

    pub(crate) fn remove_expired(&mut self, now: Instant) -> Vec<Ended<W>> {
        let due = self
            .deadlines
            .iter()
            .take_while(|(deadline, _)| *deadline <= now);
        self.remove_all(due.map(|&(_, id)| id).collect())
    }

    pub(crate) fn remove_waiting(&mut self) -> Vec<Ended<W>> {
        self.remove_all(self.frames.keys().copied().collect())
    }

    /// Removes every call that still needs the connection, which has ended.
    pub(crate) fn disconnect(&mut self) -> Vec<Ended<W>> {
        self.written = None;
        let unanswered = self
            .entries
            .values()
            .filter(|entry| entry.stage != Stage::Answered);
        self.remove_all(unanswered.map(|entry| entry.id).collect())
    }

    fn remove_all(&mut self, ids: Vec<CallId>) -> Vec<Ended<W>> {
        ids.into_iter().filter_map(|id| self.remove(id)).collect()
    }
}
