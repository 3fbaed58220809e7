//! A scratch database for a service: SQLite, or PostgreSQL at a distance.

use std::iter;

use harness::Relay;
use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify};
use shiftwork_store::testing::Scratch;

#[derive(Clone, Copy)]
pub enum Kind {
    Sqlite,
    Postgres { millis_away: u64 },
}

pub fn has_postgres() -> bool {
    std::env::var_os("SHIFTWORK_TEST_POSTGRES").is_some()
}

pub struct Database {
    /// The value of the setting `database`.
    pub location: String,
    relay: Option<Relay>,
    _scratch: Scratch,
}

impl Database {
    pub fn create(kind: Kind) -> Self {
        let Kind::Postgres { millis_away } = kind else {
            let scratch = Scratch::sqlite();
            return Self {
                location: scratch.location().to_owned(),
                relay: None,
                _scratch: scratch,
            };
        };
        let scratch = Scratch::postgres();
        let delay = std::time::Duration::from_millis(millis_away);
        let (relay, location) = Relay::for_url(scratch.location(), delay);
        Self {
            location,
            relay: Some(relay),
            _scratch: scratch,
        }
    }

    /// Runs `work`, and counts the connections that were opened meanwhile.
    pub fn new_connections<T>(&self, work: impl FnOnce() -> T) -> (T, usize) {
        let Some(relay) = &self.relay else {
            // SQLite's connections may share a descriptor for the database, but not for its log.
            return opens(&format!("{}-wal", self.location), work);
        };
        let before = relay.connections();
        (work(), relay.connections() - before)
    }
}

/// Runs `work`, and counts how often a file was opened meanwhile. Linux merges equal events that
/// follow each other and keeps only some thousands, so a count above zero may be too low.
fn opens<T>(file: &str, work: impl FnOnce() -> T) -> (T, usize) {
    let watcher = Inotify::init(InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC).expect("inotify");
    let watched = watcher.add_watch(file, AddWatchFlags::IN_OPEN | AddWatchFlags::IN_CLOSE);
    watched.expect("a database in use has a log");
    let result = work();
    let events = iter::from_fn(|| watcher.read_events().ok()).flatten();
    let opens = events.filter(|event| event.mask.contains(AddWatchFlags::IN_OPEN));
    (result, opens.count())
}
