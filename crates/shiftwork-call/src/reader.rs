//! Who may read one connection: the I/O thread or, between frames, a lone blocked caller.

use std::mem;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::transport::Transport;

/// A caller leaves a slower reply to the I/O thread, which hears nothing from the peer meanwhile.
/// Linux also lets a long `poll` run over by a thousandth.
pub(crate) const LONGEST_DIRECT_READ: Duration = Duration::from_millis(50);

/// While a caller reads, the I/O thread checks this often whether it has finished.
pub(crate) const LOOK_EVERY: Duration = Duration::from_millis(10);

#[derive(Default)]
pub(crate) struct Reader {
    holder: Holder,
    /// When a caller last read its own reply.
    pub(crate) replied_at: Option<Instant>,
}

/// The right to read the connection with this number.
#[derive(Clone)]
pub(crate) struct ReadAccess {
    pub(crate) connection: u64,
    pub(crate) transport: Arc<Transport>,
}

#[derive(Default)]
pub(crate) enum Holder {
    #[default]
    IoThread,
    Nobody(ReadAccess),
    Caller,
    /// The I/O thread again, which has yet to see these bytes.
    Returned(Vec<u8>),
}

impl Reader {
    /// For whoever has the right, when it has no part of a frame left over.
    pub(crate) fn offer(&mut self, access: ReadAccess) {
        self.holder = Holder::Nobody(access);
    }

    /// For the I/O thread, which may then read unless a caller is. Says who had the right.
    pub(crate) fn reclaim(&mut self) -> Holder {
        match self.holder {
            Holder::Caller => Holder::Caller,
            _ => mem::take(&mut self.holder),
        }
    }

    /// For a caller, which gets the right if it is on offer.
    pub(crate) fn acquire(&mut self) -> Option<ReadAccess> {
        let Holder::Nobody(access) = &self.holder else {
            return None;
        };
        let access = access.clone();
        self.holder = Holder::Caller;
        Some(access)
    }

    /// For that caller, with what it has read and cannot use.
    pub(crate) fn give_back(&mut self, unused: &[u8]) {
        self.holder = Holder::Returned(unused.to_vec());
    }
}
