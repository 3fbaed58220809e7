//! One periodic item, and the transaction that enqueues its occurrences.

use std::ops::ControlFlow;
use std::time::{Duration, SystemTime};

use shiftwork::timer::Cron;
use shiftwork_store::{Batch, Tx, params};

use super::spans::{LARGEST_ADJUSTMENT_MS, Planner, Span};
use crate::engine::{NEVER, milliseconds};
use crate::error::{Error, Result};
use crate::item::{Item, check_key};
use crate::{enqueue, intake};

/// This leaves room in a key for the time of an occurrence.
const MAX_NAME_BYTES: usize = 200;

pub(super) struct Series {
    name: String,
    cron: Cron,
    item: Item,
    makes_up: bool,
}

/// How far this node has got with a series, on the database's clock.
#[derive(Clone, Copy)]
pub(super) struct Progress {
    joined_at: i64,
    checked_at: i64,
    pub(super) next_at: i64,
}

impl Progress {
    /// Whether an occurrence has come, or the clock has been set far back.
    pub(super) fn is_due(self, now: i64) -> bool {
        !(self.checked_at - LARGEST_ADJUSTMENT_MS..self.next_at).contains(&now)
    }
}

impl Series {
    pub(super) fn new(name: String, cron: Cron, item: Item, makes_up: bool) -> Result<Self> {
        item.check()?;
        check_key("a periodic item's name", &name)?;
        if name.len().max(item.key.as_ref().map_or(0, String::len)) > MAX_NAME_BYTES {
            return Err(Error::invalid(format!(
                "a periodic item's name and key have at most {MAX_NAME_BYTES} bytes"
            )));
        }
        Ok(Self {
            name,
            cron,
            item,
            makes_up,
        })
    }

    pub(super) fn name(&self) -> &str {
        &self.name
    }

    /// Enqueues a batch of the occurrences that are due. With no `progress`, this node joins.
    pub(super) fn enqueue_due(
        &self,
        tx: &mut Tx<'_>,
        progress: Option<Progress>,
    ) -> shiftwork_store::Result<Progress> {
        let name = &self.name;
        tx.lock([format!("outbox periodic {name}")])?;
        let sql = "SELECT starts_after, first_at, ends_at FROM outbox_periodic
                   WHERE name = $1 ORDER BY starts_after";
        let stored = tx.query_map(sql, params![name], |row| {
            Ok(Span {
                after: row.get(0)?,
                first: row.get(1)?,
                until: row.get(2)?,
            })
        })?;
        let planner = Planner {
            next_after: |time| self.next_after(time),
            makes_up: self.makes_up,
        };
        let plan = planner.plan(stored.clone(), progress.map(|it| it.joined_at), tx.now());

        if plan.spans != stored {
            tx.send("DELETE FROM outbox_periodic WHERE name = $1", params![name])?;
            let insert = Batch::insert("outbox_periodic (name, starts_after, first_at, ends_at)");
            let rows = plan.spans.iter();
            tx.send_batch(
                insert,
                rows.map(|it| params![name, it.after, it.first, it.until]),
            )?;
        }
        let items: Vec<_> = plan.occurrences.iter().map(|&at| self.at(at)).collect();
        if self.item.needs_locks() {
            // Occurrences must be committed with their spans, however many rows come before them.
            let mut up_to = i64::MAX;
            while let ControlFlow::Continue(row) = intake::try_store_behind(tx, &items, up_to)? {
                up_to = row;
            }
        } else {
            enqueue::store(tx, &items)?;
        }
        Ok(Progress {
            joined_at: plan.joined_at,
            checked_at: tx.now(),
            next_at: plan.next_at,
        })
    }

    /// The item for one occurrence.
    fn at(&self, time: i64) -> Item {
        let item = self.item.clone();
        if item.replaces {
            return item;
        }
        let prefix = self.item.key.as_ref().unwrap_or(&self.name);
        item.key(format!("{prefix}@{}", time / 1000))
    }

    fn next_after(&self, time: i64) -> i64 {
        let time = SystemTime::UNIX_EPOCH.checked_add(Duration::from_millis(time.max(0) as u64));
        let next = time.and_then(|time| self.cron.next_after(time));
        let next = next.and_then(|next| next.duration_since(SystemTime::UNIX_EPOCH).ok());
        next.map_or(NEVER, milliseconds)
    }
}
