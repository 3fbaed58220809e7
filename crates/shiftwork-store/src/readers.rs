//! Read-only connections, opened on demand and kept for the next read.

use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Mutex};

use crate::connection::{Access, Connection, Database};
use crate::error::Result;
use crate::lock;
use crate::tx::Tx;

/// A read holds a thread, so threads bound the connections in use. This bounds the others.
const MAX_IDLE: usize = 4;

pub(crate) struct Readers {
    database: Arc<dyn Database>,
    skew: Arc<AtomicI64>,
    idle: Mutex<Vec<Box<dyn Connection>>>,
}

impl Readers {
    pub(crate) fn new(database: Arc<dyn Database>, skew: Arc<AtomicI64>) -> Self {
        Self {
            database,
            skew,
            idle: Mutex::default(),
        }
    }

    pub(crate) fn read<T>(&self, read: impl FnOnce(&mut Tx<'_>) -> Result<T>) -> Result<T> {
        let idle = lock(&self.idle).pop();
        let mut connection = idle.map_or_else(|| self.database.connect(Access::Read), Ok)?;
        let skew = self.skew.load(Ordering::Relaxed);
        let result = Tx::begin(&mut *connection, skew).and_then(|mut tx| read(&mut tx));
        let mut idle = lock(&self.idle);
        if idle.len() < MAX_IDLE {
            idle.push(connection);
        }
        result
    }
}
