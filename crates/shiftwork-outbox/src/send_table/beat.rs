//! A node's heartbeat, which keeps its lock or lease, looks for the dead and watches the clock.

use std::sync::Arc;
use std::time::Instant;

use shiftwork_store::{DispatchLock, Result, Tx};

use super::items;
use super::keeper::{Keeper, NodeSettings, Role};
use super::lease::{self, milliseconds};

pub(super) struct Beat {
    keeper: Arc<Keeper>,
    has_recovered: bool,
    /// The database's time at the last look, with our own just before and just after it.
    last_look: Option<(i64, Instant, Instant)>,
    /// After an outage or a step of the clock every lease seems to have run out. Until this time
    /// the others may renew theirs.
    grace_until: Instant,
    is_failing: bool,
}

impl Beat {
    pub(super) fn new(keeper: Arc<Keeper>) -> Self {
        let grace_until = Instant::now();
        Self {
            keeper,
            has_recovered: false,
            last_look: None,
            grace_until,
            is_failing: false,
        }
    }

    pub(super) fn run(&mut self) {
        let keeper = self.keeper.clone();
        let result = match &keeper.lock {
            Some(lock) => self.keep_lock(lock),
            None => self.keep_lease(),
        };
        // The store itself reports outages.
        if let Err(error) = &result
            && !error.is_unavailable()
            && !self.is_failing
        {
            tracing::error!(
                topic = keeper.settings.topic,
                "cannot recover items: {error}"
            );
        }
        self.is_failing = result.is_err();
    }

    fn keep_lock(&mut self, lock: &DispatchLock) -> Result<()> {
        let guest = self.keeper.settings.guest;
        let try_lock = if guest {
            DispatchLock::try_borrow
        } else {
            DispatchLock::try_take
        };
        let role = *self.keeper.role();
        match role {
            Role::Waiting if try_lock(lock) => self.has_recovered = false,
            Role::Dispatching if guest && lock.is_wanted() => {
                self.keeper.allow(false);
                return Ok(());
            }
            Role::Dispatching => {}
            Role::Waiting | Role::Yielding => return Ok(()),
        }
        // Recovery goes first, so that crashes in a row do not pile up open attempts.
        let recovered = self.recover_once();
        self.keeper.allow(true);
        recovered.and_then(|()| self.watch_clock())
    }

    fn recover_once(&mut self) -> Result<()> {
        if !self.has_recovered {
            self.keeper
                .recover(self.keeper.holders()?, &[self.keeper.holder.0])?;
            self.has_recovered = true;
        }
        Ok(())
    }

    fn keep_lease(&mut self) -> Result<()> {
        let (holder, settings) = (self.keeper.holder, self.keeper.settings.clone());
        self.watch_clock()?;
        let holders = self.keeper.holders()?;
        let NodeSettings { guest, lease, .. } = *settings;
        let renewal =
            move |tx: &mut Tx<'_>| lease::renew(tx, holder, &settings.topic, guest, lease);
        let asked = Instant::now();
        let roll = self
            .keeper
            .store
            .write(renewal)
            .wait()
            .inspect_err(|_| self.grant_grace())?;
        self.keeper.note_renewal(asked);
        self.keeper.allow(!(guest && roll.has_resident));
        if self.is_failing || self.is_late() {
            self.grant_grace();
        }
        // The clock may have stepped since the look above.
        if holders.iter().any(|holder| !roll.alive.contains(holder)) {
            self.watch_clock()?;
        }
        if Instant::now() < self.grace_until {
            return Ok(());
        }
        self.keeper.recover(holders, &roll.alive)
    }

    /// Whether this beat was held up for long enough that the others' may have been too.
    fn is_late(&self) -> bool {
        self.last_look
            .is_some_and(|(_, asked, _)| asked.elapsed() > self.keeper.settings.lease / 2)
    }

    fn grant_grace(&mut self) {
        self.grace_until = Instant::now() + self.keeper.settings.lease / 2;
    }

    fn watch_clock(&mut self) -> Result<()> {
        let asked = Instant::now();
        let now = self.keeper.store.read(|tx| Ok(tx.now()))?;
        if let Some((then, then_asked, then_answered)) = self.last_look {
            if (now - then).abs() > milliseconds(self.keeper.settings.lease / 2) {
                self.grant_grace();
            }
            let at_least = then + milliseconds(asked - then_answered);
            if now < at_least - 1000 {
                let topic = self.keeper.settings.topic.clone();
                let since = now - milliseconds(then_asked.elapsed());
                let keep_due = move |tx: &mut Tx<'_>| items::keep_due(tx, &topic, at_least, since);
                self.keeper.store.write(keep_due).wait()?;
            }
        }
        self.last_look = Some((now, asked, Instant::now()));
        Ok(())
    }
}
