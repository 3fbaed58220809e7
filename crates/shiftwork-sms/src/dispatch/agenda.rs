//! What a lane asks of its next turn.
//!
//! A turn waits while the writer commits other work, and most of a window's answers come meanwhile.
//! Were they left for the turn after, each turn would refill only part of the window.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use shiftwork_carrier::Inbound;
use shiftwork_outbox::seam::Holder;

use super::shared::Scope;
use super::shares::Shares;
use crate::ledger::Kept;
use crate::progress::Answer;

/// A turn's business, which its lane may add to until the writer gets to it.
#[derive(Default)]
pub(super) struct Agenda(Mutex<Business>);

#[derive(Default)]
pub(super) struct Business {
    pub(super) news: News,
    pub(super) room: Option<Room>,
    is_closed: bool,
}

impl Agenda {
    /// `None` if it is too late. This never waits for the writer.
    pub(super) fn open(&self) -> Option<MutexGuard<'_, Business>> {
        self.0.try_lock().ok().filter(|it| !it.is_closed)
    }

    /// For a lane that leaves without its turn, which must then take nothing if it runs after all.
    pub(super) fn withdraw_room(&self) {
        if let Ok(mut business) = self.0.try_lock() {
            business.room = None;
        }
    }

    pub(super) fn close(&self) -> MutexGuard<'_, Business> {
        let mut business = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        business.is_closed = true;
        business
    }
}

/// Names a write to its link, which hands the name back with the answer.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Tag(pub(super) u64);

impl Tag {
    const NUMBER_BITS: u32 = 20;

    pub(super) fn new(message: i64, number: u32) -> Self {
        Self((message as u64) << Self::NUMBER_BITS | u64::from(number))
    }

    pub(super) fn message(self) -> i64 {
        (self.0 >> Self::NUMBER_BITS) as i64
    }

    pub(super) fn number(self) -> u32 {
        (self.0 % (1 << Self::NUMBER_BITS)) as u32
    }
}

/// What there is to record.
#[derive(Default)]
pub(super) struct News {
    pub(super) answers: Vec<(Tag, Answer)>,
    /// Messages that `answers` are for, as they were when they were begun.
    pub(super) kept: Vec<Kept>,
    pub(super) reports: Vec<shiftwork_carrier::Report>,
    pub(super) inbound: Vec<Inbound>,
    /// Why the gateway is to be paused.
    pub(super) pause: Option<String>,
    /// Time logged in, to count towards the wait of the gateway's `unknown` messages.
    pub(super) logged_in: Option<Duration>,
}

impl News {
    pub(super) fn is_empty(&self) -> bool {
        (self.answers.is_empty() && self.reports.is_empty() && self.inbound.is_empty())
            && (self.pause.is_none() && self.logged_in.is_none())
    }

    /// Takes over all that is in `later`.
    pub(super) fn append(&mut self, later: &mut Self) {
        self.answers.append(&mut later.answers);
        self.kept.append(&mut later.kept);
        self.reports.append(&mut later.reports);
        self.inbound.append(&mut later.inbound);
        self.pause = self.pause.take().or(later.pause.take());
        self.logged_in = self.logged_in.or(later.logged_in.take());
    }
}

/// Room for more parts.
pub(super) struct Room {
    pub(super) slots: usize,
    pub(super) holder: Holder,
    pub(super) scope: Scope,
    pub(super) shares: Shares,
    /// The lane is stopping, and only completes long messages.
    pub(super) is_closing: bool,
}
