//! Keeps a link open for as long as a call can still be made on it.

use std::ops::Deref;
use std::sync::Arc;
use std::time::Instant;

use crate::link::Link;
use crate::protocol::Protocol;
use crate::settings::after;

/// Shared by a client's clones and unsent calls. When the last of them goes, the link closes.
pub(crate) struct Owner<P: Protocol>(pub(crate) Arc<Link<P>>);

impl<P: Protocol> Deref for Owner<P> {
    type Target = Link<P>;

    fn deref(&self) -> &Link<P> {
        &self.0
    }
}

impl<P: Protocol> Drop for Owner<P> {
    fn drop(&mut self) {
        let last_deadline = self.lock().table.last_deadline();
        let calls_over = last_deadline.unwrap_or_else(Instant::now);
        self.begin_close(after(calls_over, self.settings.timeout));
    }
}
