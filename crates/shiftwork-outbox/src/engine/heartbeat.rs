//! A node's heartbeat, which keeps its lock or lease, looks for the dead and watches the clock.

use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Instant;

use shiftwork_store::{DispatchLock, Result, Via};

use super::lease::{self, milliseconds};
use super::membership::{Membership, Role};
use super::{guard, items};

pub(super) struct Heartbeat {
    node: Arc<Membership>,
    has_recovered: bool,
    /// Recovery may wait for a frozen node's locks, and the renewal of a lease must not.
    recovery: Option<JoinHandle<()>>,
    /// The database's time at the last beat, with our own just before and just after it.
    last_beat: Option<(i64, Instant, Instant)>,
    /// After an outage or a step of the clock every lease seems to have run out. Until this time
    /// the others may renew theirs.
    grace_until: Instant,
    is_failing: bool,
}

impl Heartbeat {
    pub(super) fn new(node: Arc<Membership>) -> Self {
        Self {
            node,
            has_recovered: false,
            recovery: None,
            last_beat: None,
            grace_until: Instant::now(),
            is_failing: false,
        }
    }

    pub(super) fn beat(&mut self) {
        let node = self.node.clone();
        let result = match &node.lock {
            Some(lock) => self.keep_lock(lock),
            None => self.keep_lease(),
        };
        if let Some(error) = result.as_ref().err().filter(|_| !self.is_failing) {
            node.report("cannot recover items", error);
        }
        self.is_failing = result.is_err();
    }

    fn keep_lock(&mut self, lock: &DispatchLock) -> Result<()> {
        let guest = self.node.settings.guest;
        let try_lock = if guest {
            DispatchLock::try_borrow
        } else {
            DispatchLock::try_take
        };
        let role = *guard(&self.node.role);
        match role {
            Role::Waiting if try_lock(lock) => self.has_recovered = false,
            Role::Dispatching if guest && lock.is_wanted() => {
                self.node.allow(false);
                return Ok(());
            }
            Role::Dispatching => {}
            Role::Waiting | Role::Yielding => return Ok(()),
        }
        // Recovery goes first, so that crashes in a row do not pile up open attempts.
        let recovered = self.recover_once();
        self.node.allow(true);
        let asked = Instant::now();
        self.watch_clock(self.node.store.read(|tx| Ok(tx.now()))?, asked);
        recovered
    }

    fn recover_once(&mut self) -> Result<()> {
        if !self.has_recovered {
            let mut dead: Vec<_> = self.node.store.read(|tx| {
                let holders = items::holders(tx, &self.node.settings.topic)?;
                tx.receive_map(holders, |row| row.get(0))
            })?;
            dead.retain(|&holder| holder != self.node.holder.0);
            self.node.recover(&dead)?;
            self.has_recovered = true;
        }
        Ok(())
    }

    fn keep_lease(&mut self) -> Result<()> {
        let (node, asked) = (self.node.clone(), Instant::now());
        let (holder, settings) = (node.holder, node.settings.clone());
        let renewal =
            (node.store.via(Via::Lease)).write(move |tx| lease::renew(tx, holder, &settings));
        let renewal = renewal.wait()?;
        node.note_renewal(asked);
        node.allow(!(node.settings.guest && renewal.has_resident));

        // Whatever held this node up, or moved its clock, may have done the same to the others.
        let half = node.settings.lease / 2;
        let gap = self.last_beat.map_or(0, |(then, ..)| renewal.now - then);
        if self.is_failing || asked.elapsed() > half || gap.abs() > milliseconds(half) {
            self.grace_until = Instant::now() + half;
        }
        self.watch_clock(renewal.now, asked);
        let is_free = self.recovery.as_ref().is_none_or(JoinHandle::is_finished);
        if is_free && !renewal.dead.is_empty() && Instant::now() >= self.grace_until {
            let recover = move || {
                let recovered = node.recover(&renewal.dead);
                recovered.unwrap_or_else(|error| node.report("cannot recover items", &error));
            };
            // Without a thread, the next beat tries again.
            let thread = thread::Builder::new().name("outbox-recovery".into());
            self.recovery = thread.spawn(recover).ok();
        }
        Ok(())
    }

    /// Takes in the database's time, which was `asked` for then.
    fn watch_clock(&mut self, now: i64, asked: Instant) {
        if let Some((then, then_asked, then_answered)) = self.last_beat {
            let at_least = then + milliseconds(asked - then_answered);
            if now < at_least - 1000 {
                let topic = self.node.settings.topic.clone();
                let since = now - milliseconds(then_asked.elapsed());
                let store = self.node.store.via(Via::Pool);
                drop(store.write_retrying(move |tx| items::keep_due(tx, &topic, at_least, since)));
            }
        }
        self.last_beat = Some((now, asked, Instant::now()));
    }
}

impl Drop for Heartbeat {
    fn drop(&mut self) {
        let _ = self.recovery.take().map(JoinHandle::join);
    }
}
