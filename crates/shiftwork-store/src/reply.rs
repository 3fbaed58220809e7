//! The answer to a statement that has been sent, and that nobody has waited for yet.

use std::sync::{Arc, Mutex};

use crate::lock;
use crate::value::Row;

/// Give it to [`Tx::receive`](crate::Tx::receive) for the statement's rows, or drop it.
#[derive(Clone, Debug, Default)]
pub struct Reply(Arc<Mutex<Option<Vec<Row>>>>);

impl Reply {
    /// Takes the rows, if they have come. They have once their transaction is committed.
    pub fn take(&self) -> Option<Vec<Row>> {
        lock(&self.0).take()
    }

    pub(crate) fn ready(rows: Vec<Row>) -> Self {
        Self(Arc::new(Mutex::new(Some(rows))))
    }

    pub(crate) fn fill(&self, rows: Vec<Row>) {
        *lock(&self.0) = Some(rows);
    }
}
