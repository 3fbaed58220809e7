//! Answering the peer's own requests.

use std::fmt;
use std::sync::Arc;

use crate::error::{CallError, Cause};
use crate::link::{Link, Shared};
use crate::protocol::Protocol;

/// The right to answer one request of the peer, from any thread and at any time.
///
/// Dropping it answers nothing. While it lives it counts towards
/// [`max_unhandled`](crate::ClientBuilder::max_unhandled), and a graceful close waits for it.
pub struct Responder<P: Protocol> {
    pub(crate) permit: Permit<P>,
    pub(crate) connection: u64,
    pub(crate) wire_id: u64,
}

impl<P: Protocol> Responder<P> {
    /// Sends the answer, ahead of waiting calls and past the window. Never blocks.
    ///
    /// It fails if the request's connection has ended: on a later one the id would mean something
    /// else.
    pub fn respond(self, answer: &P::Outgoing) -> Result<(), CallError> {
        let link = &self.permit.link;
        let frame = link.encode(self.wire_id, answer)?;
        let mut shared = link.lock();
        if !shared.is_connection(self.connection) {
            let cause = shared.state.obstacle().unwrap_or(Cause::PeerClosed);
            return Err(CallError::disconnected(cause, false));
        }
        shared.push_urgent(&frame);
        drop(shared);
        link.notifier.notify();
        Ok(())
    }
}

impl<P: Protocol> fmt::Debug for Responder<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Responder")
            .field("id", &self.wire_id)
            .finish_non_exhaustive()
    }
}

/// One place among the frames that no caller asked for and that a handler has yet to finish with.
pub(crate) struct Permit<P: Protocol> {
    pub(crate) link: Arc<Link<P>>,
}

impl<P: Protocol> Permit<P> {
    /// Dropping the permit takes the lock, so it must outlive the borrow of `shared`.
    pub(crate) fn take(link: &Arc<Link<P>>, shared: &mut Shared<P>) -> Option<Self> {
        (shared.stats.unhandled < link.settings.max_unhandled).then(|| {
            shared.stats.unhandled += 1;
            Self { link: link.clone() }
        })
    }
}

impl<P: Protocol> Drop for Permit<P> {
    fn drop(&mut self) {
        let mut shared = self.link.lock();
        let awaited =
            shared.stats.unhandled == self.link.settings.max_unhandled || shared.close_by.is_some();
        shared.stats.unhandled -= 1;
        drop(shared);
        if awaited {
            self.link.notifier.notify();
        }
    }
}
