//! The writing end of one connection, where many frames become one write.
//!
//! There is one [`Batch`]. The thread that has taken it is the writer, and writes without the
//! link's lock while others go on adding frames for the next batch.

use std::io;
use std::sync::Arc;

use crate::ids::CallId;
use crate::table::Table;
use crate::transport::Transport;

/// A batch is closed at this size. What is behind it can still be withdrawn.
const BATCH_BYTES: usize = 64 << 10;

/// With this much unwritten, the peer is not reading, and nothing that needs an answer is read.
const MAX_URGENT_BYTES: usize = 256 << 10;

pub(crate) struct Outlet {
    /// Which of the client's connections this is.
    pub(crate) number: u64,
    /// Set once the greeting is accepted.
    pub(crate) takes_calls: bool,
    /// Why a write failed, for the I/O thread to act on.
    pub(crate) failure: Option<io::Error>,
    /// Greetings, heartbeats, answers and goodbyes, which go ahead of calls and past the window.
    urgent: Vec<u8>,
    batch: Option<Batch>,
    /// Someone wanted the batch while it was out. That may have been the I/O thread with the news
    /// that the socket is writable, which comes only once.
    wanted: bool,
}

pub(crate) struct Batch {
    transport: Arc<Transport>,
    bytes: Vec<u8>,
    written: usize,
    /// The calls that end when the batch is written.
    one_way: Vec<CallId>,
}

impl Outlet {
    pub(crate) fn new(number: u64, transport: Arc<Transport>) -> Self {
        let batch = Batch {
            transport,
            bytes: Vec::new(),
            written: 0,
            one_way: Vec::new(),
        };
        Self {
            number,
            takes_calls: false,
            failure: None,
            urgent: Vec::new(),
            batch: Some(batch),
            wanted: false,
        }
    }

    pub(crate) fn push_urgent(&mut self, frame: &[u8]) {
        self.urgent.extend_from_slice(frame);
    }

    pub(crate) fn is_clogged(&self) -> bool {
        self.urgent.len() >= MAX_URGENT_BYTES
    }

    pub(crate) fn is_flushed(&self) -> bool {
        self.urgent.is_empty()
            && self
                .batch
                .as_ref()
                .is_some_and(|batch| batch.bytes.is_empty())
    }

    /// Makes the caller the writer, if there is none and there is something to write.
    /// `spend` is given each waiter with its request, once that is copied, and says whether the
    /// call is one way.
    pub(crate) fn take_batch<W>(
        &mut self,
        table: &mut Table<W>,
        spend: impl Fn(&mut W, Vec<u8>) -> bool,
    ) -> Option<Batch> {
        self.wanted = self.batch.is_none();
        let batch = self.batch.as_mut().filter(|_| self.failure.is_none())?;
        if batch.bytes.is_empty() {
            batch.bytes.append(&mut self.urgent);
            while self.takes_calls
                && batch.bytes.len() < BATCH_BYTES
                && let Some((id, frame, waiter)) = table.take_frame()
            {
                batch.bytes.extend_from_slice(&frame);
                batch.one_way.extend(spend(waiter, frame).then_some(id));
            }
        }
        self.batch.take_if(|batch| !batch.bytes.is_empty())
    }

    /// Takes the batch back, and says whether the I/O thread has something to do because of that.
    pub(crate) fn return_batch<W>(&mut self, batch: Batch, table: &Table<W>) -> bool {
        let more = !self.urgent.is_empty() || (self.takes_calls && table.has_frame_to_write());
        let again = self.wanted || self.failure.is_some() || (more && batch.bytes.is_empty());
        self.batch = Some(batch);
        again
    }
}

impl Batch {
    /// Writes what the socket will take. Once that is all, returns the one-way calls among it.
    pub(crate) fn write(&mut self) -> io::Result<Vec<CallId>> {
        match self.transport.write(&self.bytes, &mut self.written) {
            Ok(()) => {
                self.written = 0;
                self.bytes.clear();
                self.bytes.shrink_to(2 * BATCH_BYTES);
                Ok(std::mem::take(&mut self.one_way))
            }
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(Vec::new()),
            Err(error) => Err(error),
        }
    }
}
