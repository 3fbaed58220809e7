//! What a node's threads share: its role, its tenure, and recovery from the dead.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use shiftwork::Queue;
use shiftwork_store::{DispatchLock, Error, Result, Store, Tx, Via};

use super::guard;
use super::heads::Route;
use super::items::{self, Claimed, Holder};
use super::lease::Tenure;

const RECOVERY_BATCH: usize = 250;

/// How a [`Node`](super::Node) behaves.
#[derive(Clone, Debug)]
pub struct NodeSettings {
    /// What it dispatches.
    pub topic: String,
    /// How long it may be silent before others take it for dead.
    pub lease: Duration,
    /// The time between two looks at the queues when nothing else causes one.
    pub poll: Duration,
    /// Whether it dispatches only while there is no node that is not a guest.
    pub guest: bool,
}

type Recover = dyn Fn(&mut Tx<'_>, &[Claimed]) -> Result<()> + Send + Sync;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Waiting,
    Dispatching,
    /// A guest that must finish what is in flight, and then step down.
    Yielding,
}

pub(super) struct Membership {
    pub(super) store: Store,
    pub(super) lock: Option<DispatchLock>,
    pub(super) settings: NodeSettings,
    pub(super) holder: Holder,
    pub(super) role: Mutex<Role>,
    pub(super) tenure: Mutex<Arc<Tenure>>,
    pub(super) recover: Arc<Recover>,
    /// Has the watcher look. It holds one hint, so that many count as one.
    pub(super) hints: Queue<()>,
    /// The routes that were due at the watcher's last look.
    pub(super) due: Mutex<Arc<[Route]>>,
}

impl Membership {
    pub(super) fn is_dispatching(&self) -> bool {
        *guard(&self.role) == Role::Dispatching
    }

    pub(super) fn may_claim(&self) -> bool {
        self.is_dispatching() && guard(&self.tenure).lasts(Instant::now())
    }

    /// Has the watcher look at the queues.
    pub(super) fn look(&self) {
        let _ = self.hints.try_put(());
    }

    pub(super) fn note_renewal(&self, asked: Instant) {
        let mut tenure = guard(&self.tenure);
        if !tenure.extend(asked, self.settings.lease) {
            *tenure = Arc::new(Tenure::new(asked, self.settings.lease));
            self.look();
        }
    }

    /// Starts or stops dispatching.
    pub(super) fn allow(&self, may_dispatch: bool) {
        let mut role = guard(&self.role);
        *role = match (*role, may_dispatch) {
            (Role::Waiting, true) => Role::Dispatching,
            (Role::Dispatching, false) => Role::Yielding,
            _ => return,
        };
        self.look();
    }

    /// Recovers all that the `dead` hold now, whatever they held earlier.
    pub(super) fn recover(&self, dead: &[i64]) -> Result<()> {
        let mut has_more = !dead.is_empty();
        while has_more {
            let (topic, dead) = (self.settings.topic.clone(), dead.to_vec());
            let recover = self.recover.clone();
            let recovered = self.store.via(Via::Pool).write(move |tx| {
                let orphans = items::claimed_by(tx, &topic, &dead, RECOVERY_BATCH)?;
                recover(tx, &orphans).map(|()| orphans.len())
            });
            has_more = recovered.wait()? == RECOVERY_BATCH;
        }
        Ok(())
    }

    /// Logs an error, unless it is an outage, which the store reports itself.
    pub(super) fn report(&self, what: &str, error: &Error) {
        if !error.is_unavailable() {
            tracing::error!(topic = self.settings.topic, "{what}: {error}");
        }
    }
}
