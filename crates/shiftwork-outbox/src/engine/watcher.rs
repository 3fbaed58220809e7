//! The one thread of a node that looks for due queues, so that engines with no work do nothing.
//!
//! It looks when a commit is announced, when a queue falls due, and at every poll.

use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use shiftwork::Queue;
use shiftwork_store::{Error, Result, Tx};

use super::guard;
use super::heads::{self, Route};
use super::membership::Membership;

/// After a look it sleeps for this long, or for four times as long as the look took. Hints come with
/// every commit, and an engine that is busy finds its work without them.
const SHORTEST_GAP: Duration = Duration::from_millis(1);
const LONGEST_GAP: Duration = Duration::from_millis(50);

/// Runs until `hints` is closed.
pub(super) fn start(
    membership: Arc<Membership>,
    hints: Queue<()>,
    on_look: impl Fn(&mut Tx<'_>, &[Route]) -> Result<()> + Send + 'static,
) -> Result<JoinHandle<()>> {
    let watch = move || {
        let Membership {
            store, settings, ..
        } = &*membership;
        let mut wait = settings.poll;
        while hints.take_timeout(wait).is_ok() || !hints.is_closed() {
            wait = settings.poll;
            if !membership.is_dispatching() {
                continue;
            }
            let started = Instant::now();
            let next_due = store.read(|tx| {
                let firsts = heads::first_of_each_route(tx, &settings.topic)?.into_iter();
                let (due, later): (Vec<_>, Vec<_>) = firsts.partition(|it| it.1 <= tx.now());
                let due: Arc<[Route]> = due.into_iter().map(|it| it.0).collect();
                *guard(&membership.due) = due.clone();
                on_look(tx, &due)?;
                Ok(later.iter().map(|it| it.1.abs_diff(tx.now())).min())
            });
            match next_due {
                Ok(next) => wait = next.map_or(wait, Duration::from_millis).min(wait),
                Err(error) => membership.report("cannot look for work", &error),
            }
            let gap = (started.elapsed() * 4).clamp(SHORTEST_GAP, LONGEST_GAP);
            thread::sleep(gap.min(wait));
            wait = wait.saturating_sub(gap);
        }
    };
    let thread = thread::Builder::new().name("outbox-watcher".into());
    (thread.spawn(watch)).map_err(|error| Error::bug(format!("cannot start a thread: {error}")))
}
