//! A process's right to dispatch one topic, and its duty to recover what dead ones held.
//!
//! On SQLite one process at a time has that right, by an operating-system lock. Whoever gets the
//! lock knows that every other holder is dead, so a restart waits for nothing. On PostgreSQL any
//! number have it, and one is dead when its lease runs out.
//!
//! Being wrong about a death is safe: what the node held is treated as possibly sent, which it is.

use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use shiftwork::{Alarm, Queue, Schedule, Timer};
use shiftwork_store::{DispatchLock, Error, Result, Store, Subscription, Tx, Via};

use super::heads::Route;
use super::heartbeat::Heartbeat;
use super::items::{Claimed, Holder};
use super::lease::{self, Tenure};
use super::membership::{Membership, NodeSettings, Role};
use super::{guard, watcher};

/// How often to try for SQLite's lock, or look whether it is wanted. Neither touches the database.
const LOCK_EVERY: Duration = Duration::from_millis(100);
const MAX_LEASE: Duration = Duration::from_secs(24 * 3600);
const RENEW_EVERY: Duration = Duration::from_secs(1);

/// Keeps the right to dispatch until it is dropped. What it holds then is recovered by the next.
pub struct Node {
    pub(super) membership: Arc<Membership>,
    _subscription: Subscription,
    watcher: Option<JoinHandle<()>>,
    heartbeat: Alarm,
    timer: Timer,
}

impl Node {
    /// `recover` is given items that a dead node had claimed. It must [`lock`](super::lock) them,
    /// and remove or reschedule each whose fence is still the same.
    ///
    /// `on_look` is given the routes that are due, after each look at the queues, and wakes the
    /// engines that serve them.
    pub fn start(
        store: &Store,
        mut settings: NodeSettings,
        recover: impl Fn(&mut Tx<'_>, &[Claimed]) -> Result<()> + Send + Sync + 'static,
        on_look: impl Fn(&mut Tx<'_>, &[Route]) -> Result<()> + Send + 'static,
    ) -> Result<Self> {
        settings.lease = settings.lease.min(MAX_LEASE);
        let lock = store.dispatch_lock(&settings.topic)?;
        // A lock never runs out, and a lease has yet to be stored.
        let (tenure, beat_every) = match lock {
            Some(_) => (Duration::MAX, LOCK_EVERY),
            None => (Duration::ZERO, RENEW_EVERY.min(settings.lease / 4)),
        };
        let hints = Queue::bounded(1);
        let membership = Arc::new(Membership {
            store: store.clone(),
            lock,
            tenure: Mutex::new(Arc::new(Tenure::new(Instant::now(), tenure))),
            settings,
            holder: Holder(fastrand::i64(1..)),
            role: Mutex::new(Role::Waiting),
            recover: Arc::new(recover),
            hints: hints.clone(),
            due: Mutex::default(),
        });

        let mut heartbeat = Heartbeat::new(membership.clone());
        let timer = Timer::builder().name("outbox-node").build();
        let beats = Schedule::fixed_rate(beat_every).first_after(Duration::ZERO);
        let heartbeat = timer.repeat(beats, move || heartbeat.beat());
        Ok(Self {
            heartbeat: heartbeat.map_err(|_| Error::bug("cannot start a thread"))?,
            watcher: Some(watcher::start(membership.clone(), hints.clone(), on_look)?),
            _subscription: store.listen(&membership.settings.topic, move || _ = hints.try_put(())),
            membership,
            timer,
        })
    }

    /// Whether this process has the right to dispatch. A guest that loses it must finish what is in
    /// flight, and then [`step_down`](Self::step_down).
    pub fn is_dispatching(&self) -> bool {
        self.membership.is_dispatching()
    }

    /// Lets another process dispatch, if one has asked to. This one goes on trying to.
    pub fn step_down(&self) {
        let mut role = guard(&self.membership.role);
        if *role == Role::Yielding {
            self.membership.lock.iter().for_each(DispatchLock::release);
            *role = Role::Waiting;
        }
    }

    /// What is claimed now is safe from recovery for as long as this lasts.
    pub(crate) fn tenure(&self) -> Arc<Tenure> {
        guard(&self.membership.tenure).clone()
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.membership.hints.close();
        self.heartbeat.cancel();
        self.timer.terminate();
        let _ = self.watcher.take().map(JoinHandle::join);
        let Membership {
            ref store,
            ref lock,
            holder,
            ..
        } = *self.membership;
        if lock.is_none() {
            // If this fails, the lease runs out.
            let given_up = store
                .via(Via::Lease)
                .write(move |tx| lease::give_up(tx, holder));
            let _ = given_up.wait_timeout(RENEW_EVERY);
        }
    }
}
