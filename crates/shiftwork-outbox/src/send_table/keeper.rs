//! What a node and its heartbeat share: its role, its tenure, and recovery from the dead.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use shiftwork_store::{DispatchLock, Result, Store, Tx};

use super::items::{self, Holder, Taken};
use super::lease::Tenure;

const RECOVERY_BATCH: usize = 500;

/// How a [`Node`](super::Node) behaves.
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

/// What a [`Node`](super::Node) tells its owner.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// There may be something to take.
    Poll,
    /// A guest must finish what is in flight, and then [`step_down`](super::Node::step_down).
    Yield,
}

type Recover = dyn Fn(&mut Tx<'_>, &[Taken]) -> Result<()> + Send + Sync;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Waiting,
    Dispatching,
    Yielding,
}

pub(super) struct Keeper {
    pub(super) store: Store,
    pub(super) lock: Option<DispatchLock>,
    pub(super) settings: Arc<NodeSettings>,
    pub(super) holder: Holder,
    pub(super) role: Mutex<Role>,
    pub(super) tenure: Mutex<Arc<Tenure>>,
    pub(super) recover: Arc<Recover>,
    pub(super) on_event: Arc<dyn Fn(Event) + Send + Sync>,
}

impl Keeper {
    pub(super) fn role(&self) -> MutexGuard<'_, Role> {
        self.role.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn tenure(&self) -> MutexGuard<'_, Arc<Tenure>> {
        self.tenure.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn note_renewal(&self, asked: Instant) {
        let mut tenure = self.tenure();
        if !tenure.extend(asked, self.settings.lease) {
            *tenure = Arc::new(Tenure::new(asked, self.settings.lease));
        }
    }

    /// Starts or stops dispatching, and says so.
    pub(super) fn allow(&self, may_dispatch: bool) {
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
    pub(super) fn recover(&self, mut holders: Vec<i64>, alive: &[i64]) -> Result<()> {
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

    pub(super) fn holders(&self) -> Result<Vec<i64>> {
        self.store
            .read(|tx| items::holders(tx, &self.settings.topic))
    }
}
