//! The right to read one connection. It is the I/O thread's, which lends it between frames.

use std::mem;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::transport::Transport;

/// A slower reply is not worth a loan, in which the I/O thread is deaf. Linux also lets a long
/// `poll` run over by a thousandth.
pub(crate) const LONGEST_LOAN: Duration = Duration::from_millis(50);

/// While a caller has the socket, the I/O thread looks this often whether it is back.
pub(crate) const LOOK_EVERY: Duration = Duration::from_millis(10);

#[derive(Default)]
pub(crate) struct Inlet {
    holder: Holder,
    /// When a borrower last read a reply.
    pub(crate) replied_at: Option<Instant>,
}

/// The right to read the connection with this number.
#[derive(Clone)]
pub(crate) struct Loan {
    pub(crate) connection: u64,
    pub(crate) transport: Arc<Transport>,
}

#[derive(Default)]
pub(crate) enum Holder {
    #[default]
    IoThread,
    Nobody(Loan),
    Caller,
    /// The I/O thread again, which has yet to see these bytes.
    Returned(Vec<u8>),
}

impl Inlet {
    /// For whoever has the right, when it has no part of a frame left over.
    pub(crate) fn offer(&mut self, loan: Loan) {
        self.holder = Holder::Nobody(loan);
    }

    /// For the I/O thread, which may then read unless a caller is. Says who had the right.
    pub(crate) fn reclaim(&mut self) -> Holder {
        match self.holder {
            Holder::Caller => Holder::Caller,
            _ => mem::take(&mut self.holder),
        }
    }

    pub(crate) fn borrow(&mut self) -> Option<Loan> {
        let Holder::Nobody(loan) = &self.holder else {
            return None;
        };
        let loan = loan.clone();
        self.holder = Holder::Caller;
        Some(loan)
    }

    /// For a borrower, with what it has read and cannot use.
    pub(crate) fn give_back(&mut self, unused: &[u8]) {
        self.holder = Holder::Returned(unused.to_vec());
    }
}
