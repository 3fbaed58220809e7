//! Decides which stored items go next, and commits that together with what has just ended.
//!
//! An item *waits* in a queue until it is due. A *claimed* item belongs to a [`Node`], and may be
//! on its way out. If that node dies, another recovers it. Nothing is claimed before there is room
//! for it, so the table alone decides what goes next, and a pause or an urgent item counts from the
//! next commit. What an attempt is, and what its outcome means, is up to a [`Client`].
//!
//! # Locks
//!
//! SQLite has one writer, and needs none. On PostgreSQL a transaction that changes items takes its
//! locks in this order, so that two cannot wait for each other:
//!
//! 1. the client's advisory locks, in one call;
//! 2. the items that it knows of, with [`lock`], and then the client's rows for them;
//! 3. the items that it claims, skipping those that are locked;
//! 4. groups, and last the rates: those of tenants by name, and then the engine's own.

mod claim;
mod client;
mod driver;
mod heads;
mod heartbeat;
mod items;
mod lease;
mod membership;
mod node;
mod rate;
mod shares;
mod tenants;
mod wakeup;
mod watcher;

use shiftwork_store::{Error, Result, Store};

pub use self::claim::{Claim, Scope};
pub use self::client::{Client, Commit, Room};
pub use self::driver::{Engine, EngineSettings};
pub use self::heads::{Route, add_heads, first_items, release_group, routes_in_use};
pub use self::items::{
    Claimed, NEVER, Place, QueueKey, add_items, lock, lock_and_read_fences, remove, reschedule,
    restore,
};
pub(crate) use self::items::{Contents, insert};
pub(crate) use self::lease::{Tenure, milliseconds};
pub use self::membership::NodeSettings;
pub use self::node::Node;
pub use self::rate::Rate;
pub use self::wakeup::Wakeup;

const STEPS: &[&str] = &[
    include_str!("../schema/001_outbox.sql"),
    include_str!("../schema/002_heads.sql"),
];

/// Creates the outbox's tables, or brings them up to date.
///
/// A node of version 1 relies on locks that later ones do not take, so the upgrade is refused while
/// one is at work.
pub fn migrate(store: &Store) -> Result<()> {
    let same = store.clone();
    store.migrate_unless("outbox", STEPS, move |tx, version| {
        if version == 1 && (same.has_dispatch_lock_holder() || lease::has_version_1_node(tx)?) {
            return Err(Error::invalid(
                "a process of an earlier version of Shiftwork is dispatching from it. Stop them \
                 all, and start this one again. After a kill, wait until its lease has run out",
            ));
        }
        Ok(())
    })
}

/// Locks a mutex whose data no panic can leave half changed.
pub(crate) fn guard<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    (mutex.lock()).unwrap_or_else(std::sync::PoisonError::into_inner)
}
