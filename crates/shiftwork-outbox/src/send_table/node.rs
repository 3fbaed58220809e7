//! A process's right to dispatch one topic, and its duty to recover what dead ones held.
//!
//! On SQLite one process at a time has that right, by an operating-system lock. Whoever gets the
//! lock knows that every other holder is dead, so a restart waits for nothing. On PostgreSQL any
//! number have it, and one is dead when its lease runs out.
//!
//! Being wrong about a death is safe: what the node held is treated as possibly sent, which it is.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use shiftwork::{Alarm, Schedule, Timer};
use shiftwork_store::{DispatchLock, Error, Result, Store, Subscription, Tx};

use super::items::{self, Holder, Taken};
use super::lease::{self, Tenure, milliseconds};

const RECOVERY_BATCH: usize = 500;
/// How often to try for SQLite's lock, or look whether it is wanted. Neither touches the database.
const LOCK_EVERY: Duration = Duration::from_millis(100);
const MAX_LEASE: Duration = Duration::from_secs(24 * 3600);
const RENEW_EVERY: Duration = Duration::from_secs(1);

/// How a [`Node`] behaves.
#[derive(Clone, Debug)]
pub struct NodeSettings {
    /// What it dispatches.
    pub topic: String,
    /// How long it may be silent before others take it for dead.
    pub lease: Duration,
    /// The time between two [`Event::Poll`]s when nothing else causes one.
    pub poll: Duration,
    /// Whether it dispatches only while there is no node that is not a guest.
    pub guest: bool,
    /// A key for [`Tx::lock`], taken before recovery touches any row.
    pub lock: Option<String>,
}

/// What a [`Node`] tells its owner.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// There may be something to take.
    Poll,
    /// A guest must finish what is in flight, and then [`step_down`](Node::step_down).
    Yield,
}

/// Keeps the right to dispatch until it is dropped. What it holds then is recovered by the next.
pub struct Node {
    keeper: Arc<Keeper>,
    _subscription: Subscription,
    alarms: [Alarm; 2],
    timer: Timer,
}

type Recover = dyn Fn(&mut Tx<'_>, &[Taken]) -> Result<()> + Send + Sync;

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

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Waiting,
    Dispatching,
    Yielding,
}

struct Keeper {
    store: Store,
    lock: Option<DispatchLock>,
    settings: Arc<NodeSettings>,
    holder: Holder,
    role: Mutex<Role>,
    tenure: Mutex<Arc<Tenure>>,
    recover: Arc<Recover>,
    on_event: Arc<dyn Fn(Event) + Send + Sync>,
}

impl Keeper {
    fn role(&self) -> MutexGuard<'_, Role> {
        self.role.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn tenure(&self) -> MutexGuard<'_, Arc<Tenure>> {
        self.tenure.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn note_renewal(&self, asked: Instant) {
        let mut tenure = self.tenure();
        if !tenure.extend(asked, self.settings.lease) {
            *tenure = Arc::new(Tenure::new(asked, self.settings.lease));
        }
    }

    /// Starts or stops dispatching, and says so.
    fn allow(&self, may_dispatch: bool) {
        let mut role = self.role();
        let event;
        (*role, event) = match (*role, may_dispatch) {
            (Role::Waiting, true) => (Role::Dispatching, Event::Poll),
            (Role::Dispatching, false) => (Role::Yielding, Event::Yield),
            _ => return,
        };
        drop(role);
        (self.on_event)(event);
    }

    /// Recovers from those of `holders` that are not `alive`. A holder's lease is stored before
    /// it takes anything, so `holders` must have been read first.
    fn recover(&self, mut holders: Vec<i64>, alive: &[i64]) -> Result<()> {
        holders.retain(|holder| !alive.contains(holder));
        while !holders.is_empty() {
            let (settings, recover) = (self.settings.clone(), self.recover.clone());
            let (heir, dead) = (self.holder, holders.clone());
            let recovered = self.store.write(move |tx| {
                if let Some(key) = &settings.lock {
                    tx.lock(key)?;
                }
                let items = items::inherit(tx, heir, &settings.topic, &dead, RECOVERY_BATCH)?;
                if !items.is_empty() {
                    recover(tx, &items)?;
                    tx.notify(&settings.topic);
                }
                Ok(items.len())
            });
            if recovered.wait()? < RECOVERY_BATCH {
                break;
            }
        }
        Ok(())
    }

    fn holders(&self) -> Result<Vec<i64>> {
        self.store
            .read(|tx| items::holders(tx, &self.settings.topic))
    }
}

/// The work that the node's thread does at intervals.
struct Beat {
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
    fn new(keeper: Arc<Keeper>) -> Self {
        let grace_until = Instant::now();
        Self {
            keeper,
            has_recovered: false,
            last_look: None,
            grace_until,
            is_failing: false,
        }
    }

    fn run(&mut self) {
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
