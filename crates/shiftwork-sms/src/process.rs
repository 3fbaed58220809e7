//! What the process keeps in memory whatever the settings are, and so across reloads.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use prometheus_client::metrics::histogram::Histogram;

use crate::trace::Traces;

/// In seconds. They are closest where a login code begins to be late.
const BUCKETS: [f64; 15] = [
    0.01, 0.05, 0.1, 0.25, 0.5, 1., 2., 5., 10., 30., 60., 300., 1800., 7200., 86400.,
];

#[derive(Default)]
pub(crate) struct Process {
    /// From when a message was asked for until a gateway had accepted all of it.
    pub(crate) until_sent: Latency,
    /// From then too, until its final report.
    pub(crate) until_reported: Latency,
    pub(crate) traces: Arc<Traces>,
    pub(crate) has_reload_failed: AtomicBool,
    http_answers: Mutex<BTreeMap<u16, u64>>,
    readiness_asked_at: Mutex<Option<Instant>>,
}

/// A histogram for each priority, in their order.
pub(crate) struct Latency(pub(crate) [Histogram; 3]);

impl Process {
    /// How many HTTP answers have had each status.
    pub(crate) fn http_answers(&self) -> MutexGuard<'_, BTreeMap<u16, u64>> {
        lock(&self.http_answers)
    }

    /// When `/readyz` was last asked.
    pub(crate) fn readiness_asked_at(&self) -> MutexGuard<'_, Option<Instant>> {
        lock(&self.readiness_asked_at)
    }
}

impl Default for Latency {
    fn default() -> Self {
        Self([(); 3].map(|()| Histogram::new(BUCKETS)))
    }
}

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
