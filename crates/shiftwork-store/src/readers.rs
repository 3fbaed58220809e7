//! Read-only connections, opened on demand and kept for the next read.

use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use crate::connection::{Access, Connection, Database};
use crate::error::{Error, Result};
use crate::lock;
use crate::tx::Tx;

const MAX_CONNECTIONS: usize = 12;
/// How long a read waits for a connection when all are in use.
const MAX_WAIT: Duration = Duration::from_secs(20);

type Slot = Option<Box<dyn Connection>>;

pub(crate) struct Readers {
    database: Arc<dyn Database>,
    skew: Arc<AtomicI64>,
    /// A stack, so that a slot with no connection yet is used only when the others are busy.
    free: Mutex<Vec<Slot>>,
    freed: Condvar,
}

/// Gives its slot back when dropped, after a panic too.
struct Borrowed<'a>(&'a Readers, Slot);

impl Readers {
    pub(crate) fn new(database: Arc<dyn Database>, skew: Arc<AtomicI64>) -> Self {
        Self {
            database,
            skew,
            free: Mutex::new((0..MAX_CONNECTIONS).map(|_| None).collect()),
            freed: Condvar::new(),
        }
    }

    pub(crate) fn read<T>(&self, read: impl FnOnce(&mut Tx<'_>) -> Result<T>) -> Result<T> {
        let mut slot = self.borrow()?;
        let connection = match &mut slot.1 {
            Some(connection) => connection,
            empty => empty.insert(self.database.connect(Access::Read)?),
        };
        let mut tx = Tx::begin(&mut **connection, self.skew.load(Ordering::Relaxed))?;
        let result = read(&mut tx);
        tx.check().and(result)
    }

    fn borrow(&self) -> Result<Borrowed<'_>> {
        let waited =
            (self.freed).wait_timeout_while(lock(&self.free), MAX_WAIT, |it| it.is_empty());
        let slot = waited.unwrap_or_else(PoisonError::into_inner).0.pop();
        let slot = slot.ok_or_else(|| Error::unavailable("too many reads are under way"))?;
        Ok(Borrowed(self, slot))
    }
}

impl Drop for Borrowed<'_> {
    fn drop(&mut self) {
        lock(&self.0.free).push(self.1.take());
        self.0.freed.notify_one();
    }
}
