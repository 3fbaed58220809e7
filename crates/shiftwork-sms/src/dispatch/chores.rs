//! Work that no lane does: expiring what waits, and finishing what a dead process left undone.
//! Each chore is one small transaction at a time, and safe for every node to do.

use std::time::{Duration, Instant};

use shiftwork_outbox::seam;
use shiftwork_store::{Result, Tx, params};

use super::shared::Shared;
use crate::ledger::walk::{BATCH, Selection, Walk};
use crate::ledger::{Entry, Ledger, TOPIC, imports, inbound, rank, reports};
use crate::progress::Moment;
use crate::routing::{self, QueueName};
use crate::schema::COMMITTED;
use crate::settings::{Priority, Settings};

const CHECK_EVERY: Duration = Duration::from_millis(500);
const TIDY_EVERY: Duration = Duration::from_secs(15);

/// A cancel that has stood still for this many milliseconds has lost its process.
const CANCEL_ABANDONED_AFTER: i64 = 5_000;

pub(super) struct Chores<'a> {
    shared: &'a Shared,
    has_checked_routes: bool,
    walk: Option<Walk>,
    next_check: Instant,
    next_tidy: Instant,
}

impl<'a> Chores<'a> {
    pub(super) fn new(shared: &'a Shared) -> Self {
        let now = Instant::now();
        Self {
            shared,
            has_checked_routes: false,
            walk: None,
            next_check: now,
            next_tidy: now + CHECK_EVERY,
        }
    }

    /// Does a little of what is due, and returns the time until more is.
    pub(super) fn run_due(&mut self) -> Duration {
        let now = Instant::now();
        if now >= self.next_check {
            let has_more = self.check(now).unwrap_or_else(|error| {
                // The store reports its own outages.
                if !error.is_unavailable() {
                    tracing::error!("cannot tidy up: {error}");
                }
                false
            });
            self.next_check = if has_more { now } else { now + CHECK_EVERY };
        }
        self.next_check.saturating_duration_since(Instant::now())
    }

    /// Returns whether more is waiting to be done.
    fn check(&mut self, now: Instant) -> Result<bool> {
        let mut has_more = self.expire()? | self.walk_on()?;
        if now >= self.next_tidy {
            let Shared { store, books, .. } = self.shared;
            let books = books.clone();
            let tidied = store.write(move |tx| {
                inbound::tidy(&mut Ledger::open(tx, &books)?)?;
                reports::purge(tx)
            });
            tidied.wait()?;
            match imports::discard_a_stale_batch(store)? {
                true => has_more = true,
                false => self.next_tidy = now + TIDY_EVERY,
            }
        }
        Ok(has_more)
    }

    /// Ends messages that no lane will reach in time, as when their gateway is down or paused.
    fn expire(&self) -> Result<bool> {
        let Shared { store, books, .. } = self.shared;
        let select = format!(
            "SELECT id FROM sms_message
             WHERE finished_at IS NULL AND expires_at <= $1 AND status <> 'sending' AND {COMMITTED}
             ORDER BY expires_at LIMIT {BATCH}"
        );
        let ids: Vec<i64> =
            store.read(|tx| tx.query_map(&select, params![tx.now()], |it| it.get(0)))?;
        let has_more = ids.len() == BATCH;
        if !ids.is_empty() {
            let books = books.clone();
            let expired = store.write(move |tx| {
                let mut ledger = Ledger::open(tx, &books)?;
                ledger.change(&ids, |entry, at| entry.progress.expire(at))?;
                ledger.save()
            });
            expired.wait()?;
        }
        Ok(has_more)
    }

    fn walk_on(&mut self) -> Result<bool> {
        let Shared { store, books, .. } = self.shared;
        if !self.has_checked_routes {
            if store.read(|tx| has_unserved_queue(tx, &books.settings))? {
                tracing::warn!("some messages wait for a route that the settings no longer have");
                self.walk = Some(Walk::new(store, Selection::default(), reroute)?);
            }
            self.has_checked_routes = true;
        }
        if self.walk.is_none() {
            self.walk = store.read(|tx| Walk::abandoned_cancel(tx, CANCEL_ABANDONED_AFTER))?;
        }
        if let Some(walk) = &mut self.walk
            && !walk.step(store, books)?
        {
            self.walk = None;
        }
        Ok(self.walk.is_some())
    }
}

fn has_unserved_queue(tx: &mut Tx, settings: &Settings) -> Result<bool> {
    let is_served = |queue: &QueueName, priority| {
        let mut gateways = settings.gateways.iter();
        gateways.any(|gateway| queue.is_served_by(gateway, priority))
    };
    Ok(seam::lanes(tx, TOPIC)?.iter().any(|lane| {
        let priority = Priority::ALL
            .into_iter()
            .find(|&it| rank(it) == lane.priority);
        let queue = QueueName::parse(&lane.name).zip(priority);
        queue.is_some_and(|(queue, priority)| !is_served(&queue, priority))
    }))
}

/// Queues a message by today's routes. One with none waits for the settings to be mended.
fn reroute(entry: &mut Entry, at: Moment) -> bool {
    let progress = &mut entry.progress;
    let mut gateways = at.settings.gateways.iter();
    if !gateways.any(|it| Some(&it.name) == progress.gateway.as_ref()) {
        progress.unbind();
    }
    entry.misplaced =
        routing::prefix_for(at.settings, &entry.recipient, progress.priority).is_some();
    entry.misplaced
}
