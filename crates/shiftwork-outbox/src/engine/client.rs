//! What an engine needs from whoever makes the attempts.

use std::sync::Arc;
use std::time::{Duration, Instant};

use shiftwork_store::{Result, Tx};

use super::claim::Claim;
use super::heads::Route;
use crate::priority::Priority;

/// Makes attempts, and gathers their outcomes. It lives on its engine's thread.
pub trait Client {
    /// Its part of a commit.
    type Commit: Commit;

    /// Takes in what has happened. It is called whenever the engine's inbox has run a job.
    fn poll(&mut self);

    /// When to commit what it has to record, if anything, given how long the last commit took.
    fn record_at(&mut self, last_commit: Duration) -> Option<Instant>;

    /// Whether every attempt has ended, and has been put into a commit.
    fn is_idle(&self) -> bool;

    /// Whether the engine is to end, though the node goes on. It is as a stop, except that no other
    /// node would recover what is left unrecorded, so the engine waits for the database.
    fn is_draining(&self) -> bool {
        false
    }

    /// An empty commit.
    fn new_commit(&self) -> Self::Commit;

    /// Moves what it has to record into a commit that has not begun. This may be called many times.
    fn fill(&mut self, commit: &mut Self::Commit);

    /// Its room, once all that it has put into a commit is recorded.
    fn room(&self) -> Room;

    /// How many attempts a [tenant](Commit::tenant_of_route) may start in a second, over all the
    /// engines of the topic.
    fn tenant_rate(&self, _tenant: &str) -> Option<f64> {
        None
    }

    /// Whether it would make no attempt now, so that those which wait for a slot of the rate are
    /// abandoned.
    fn is_halted(&self) -> bool {
        false
    }

    /// Makes an attempt that is now on record.
    fn start(&mut self, attempt: <Self::Commit as Commit>::Attempt);

    /// Takes back an attempt that is on record, and is not to be made.
    fn abandon(&mut self, attempt: <Self::Commit as Commit>::Attempt);

    /// Learns how a commit ended. One that has failed changed nothing.
    fn finish(&mut self, commit: &mut Self::Commit, is_committed: bool);
}

/// A client's part of one transaction.
pub trait Commit: Send + 'static {
    /// What it takes to make one attempt.
    type Attempt: Send + 'static;

    /// Whose items wait on a route. Tenants share slots evenly, however many queues each has.
    fn tenant_of_route(_route: &str) -> Option<&str> {
        None
    }

    /// The tenant from whose route an attempt was claimed.
    fn tenant_of(_attempt: &Self::Attempt) -> Option<&str> {
        None
    }

    /// Records the outcomes, claims items, and returns the attempts to make. It runs on a writer's
    /// thread, and may be run again.
    fn run(
        &mut self,
        tx: &mut Tx<'_>,
        claim: Option<&mut Claim<'_>>,
    ) -> Result<Vec<(Priority, Self::Attempt)>>;
}

/// What a client could take on.
pub struct Room {
    /// How many more attempts.
    pub slots: usize,
    /// None before this.
    pub not_before: Option<Instant>,
    /// From the queues of these routes.
    pub routes: Arc<[Route]>,
}
