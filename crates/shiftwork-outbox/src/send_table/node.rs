//! A process's right to dispatch one topic, and its duty to recover what dead ones held.
//!
//! On SQLite one process at a time has that right, by an operating-system lock. Whoever gets the
//! lock knows that every other holder is dead, so a restart waits for nothing. On PostgreSQL any
//! number have it, and one is dead when its lease runs out.
//!
//! Being wrong about a death is safe: what the node held is treated as possibly sent, which it is.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use shiftwork::{Alarm, Schedule, Timer};
use shiftwork_store::{DispatchLock, Error, Result, Store, Subscription, Tx};

use super::beat::Beat;
use super::items::{Holder, Taken};
use super::keeper::{Event, Keeper, NodeSettings, Role};
use super::lease::{self, Tenure};

/// How often to try for SQLite's lock, or look whether it is wanted. Neither touches the database.
const LOCK_EVERY: Duration = Duration::from_millis(100);
const MAX_LEASE: Duration = Duration::from_secs(24 * 3600);
const RENEW_EVERY: Duration = Duration::from_secs(1);

/// Keeps the right to dispatch until it is dropped. What it holds then is recovered by the next.
pub struct Node {
    keeper: Arc<Keeper>,
    _subscription: Subscription,
    alarms: [Alarm; 2],
    timer: Timer,
}

impl Node {
    /// `recover` is given items that a dead node had taken, and must remove or reschedule each.
    /// `on_event` must not block.
    pub fn start(
        store: &Store,
        mut settings: NodeSettings,
        recover: impl Fn(&mut Tx<'_>, &[Taken]) -> Result<()> + Send + Sync + 'static,
        on_event: impl Fn(Event) + Send + Sync + 'static,
    ) -> Result<Self> {
        settings.lease = settings.lease.min(MAX_LEASE);
        let on_event = Arc::new(on_event);
        let lock = store.dispatch_lock(&settings.topic)?;
        // A lock never runs out, and a lease has yet to be stored.
        let tenure = if lock.is_some() {
            Duration::MAX
        } else {
            Duration::ZERO
        };
        let keeper = Arc::new(Keeper {
            store: store.clone(),
            lock,
            tenure: Mutex::new(Arc::new(Tenure::new(Instant::now(), tenure))),
            settings: Arc::new(settings),
            holder: Holder(fastrand::i64(1..)),
            role: Mutex::new(Role::Waiting),
            recover: Arc::new(recover),
            on_event: on_event.clone(),
        });
        let poll = move || on_event(Event::Poll);
        let subscription = store.listen(&keeper.settings.topic, poll.clone());

        let beat_every = match keeper.lock {
            Some(_) => LOCK_EVERY,
            None => RENEW_EVERY.min(keeper.settings.lease / 4),
        };
        let mut beat = Beat::new(keeper.clone());
        let timer = Timer::builder().name("outbox-node").build();
        let no_thread = || Error::bug("cannot start a thread");
        let beats = Schedule::fixed_rate(beat_every).first_after(Duration::ZERO);
        let alarms = [
            timer
                .repeat(beats, move || beat.run())
                .map_err(|_| no_thread())?,
            timer
                .repeat(Schedule::fixed_delay(keeper.settings.poll), poll)
                .map_err(|_| no_thread())?,
        ];
        Ok(Self {
            keeper,
            _subscription: subscription,
            alarms,
            timer,
        })
    }

    /// The name to take items under, unless this process may not take any just now.
    pub fn holder(&self) -> Option<Holder> {
        (*self.keeper.role() == Role::Dispatching).then_some(self.keeper.holder)
    }

    /// What is taken now is safe from recovery for as long as this lasts.
    pub(crate) fn tenure(&self) -> Arc<Tenure> {
        self.keeper.tenure().clone()
    }

    /// Lets another process dispatch, after [`Event::Yield`]. This one goes on trying to.
    pub fn step_down(&self) {
        let mut role = self.keeper.role();
        if *role == Role::Yielding {
            self.keeper.lock.iter().for_each(DispatchLock::release);
            *role = Role::Waiting;
        }
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        for alarm in &self.alarms {
            alarm.cancel();
        }
        self.timer.terminate();
        let holder = self.keeper.holder;
        if self.keeper.lock.is_none() {
            // If this fails, the lease runs out.
            let given_up = self
                .keeper
                .store
                .write(move |tx| lease::give_up(tx, holder));
            let _ = given_up.wait_timeout(RENEW_EVERY);
        }
    }
}
