//! What the workers of this process show of their gateways.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;
use shiftwork_carrier::Outcome;

use crate::settings::{Gateway, Settings};

/// How this process stands with a gateway.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum GatewayState {
    /// This process is not dispatching.
    #[default]
    Idle,
    /// The first login has not been answered yet.
    Connecting,
    /// Logged in, on one connection at least.
    Up,
    /// Logged in, but asked to slow down.
    Throttled,
    /// It cannot be reached.
    Down,
    /// It refuses the account.
    LoginRefused,
}

/// A gateway as this process sees it. The counts run from the start of the process.
#[derive(Clone, Debug, Default, Serialize, utoipa::ToSchema)]
pub(crate) struct GatewayStatus {
    pub(crate) name: String,
    pub(crate) protocol: String,
    pub(crate) address: String,
    pub(crate) state: GatewayState,
    pub(crate) paused: bool,
    pub(crate) pause_reason: Option<String>,
    /// The most parts that may await an answer, over all its connections.
    pub(crate) window: usize,
    pub(crate) in_flight: usize,
    pub(crate) last_error: Option<String>,
    pub(crate) last_error_at: Option<Timestamp>,
    /// Parts that it accepted.
    pub(crate) accepted: u64,
    /// Parts that it refused, for now or for good.
    pub(crate) refused: u64,
    /// Parts that it throttled.
    pub(crate) throttled: u64,
    /// Parts that it did not answer in time.
    pub(crate) unanswered: u64,
    /// Delivery reports received.
    pub(crate) reports: u64,
    /// Parts of inbound messages received.
    pub(crate) inbound: u64,
}

impl GatewayStatus {
    pub(super) fn count(&mut self, outcome: &Outcome) {
        match outcome {
            Outcome::Accepted(_) => self.accepted += 1,
            Outcome::Throttled(_) => self.throttled += 1,
            Outcome::Retry(refusal) | Outcome::Refused(refusal) => {
                self.refused += 1;
                self.note_error(format!("{} ({})", refusal.reason, refusal.code));
            }
            Outcome::Unknown(why) => {
                self.unanswered += 1;
                self.note_error(why.clone());
            }
            Outcome::NotSent => {}
        }
    }

    pub(super) fn note_error(&mut self, words: String) {
        self.last_error = Some(words);
        self.last_error_at = Some(Timestamp::now());
    }
}

/// Where the workers post their status, for anyone to read.
pub(crate) struct Board {
    /// In the order of the settings.
    gateways: Vec<Mutex<GatewayStatus>>,
    is_dispatching: AtomicBool,
    takes: Mutex<(u64, Duration)>,
}

impl Board {
    pub(crate) fn new(settings: &Settings) -> Self {
        let blank = |gateway: &Gateway| GatewayStatus {
            name: gateway.name.clone(),
            protocol: gateway.link.protocol.to_string(),
            address: gateway.link.address.clone(),
            window: window(settings, gateway),
            ..GatewayStatus::default()
        };
        Self {
            gateways: settings
                .gateways
                .iter()
                .map(blank)
                .map(Mutex::new)
                .collect(),
            is_dispatching: AtomicBool::new(false),
            takes: Mutex::default(),
        }
    }

    /// Pauses are in the database, and so are not filled in.
    pub(crate) fn gateways(&self) -> Vec<GatewayStatus> {
        self.gateways.iter().map(|it| lock(it).clone()).collect()
    }

    pub(crate) fn is_dispatching(&self) -> bool {
        self.is_dispatching.load(Ordering::Relaxed)
    }

    /// How often messages were taken from the table, and how long that took in all.
    pub(crate) fn take_latency(&self) -> (u64, Duration) {
        *lock(&self.takes)
    }

    pub(super) fn gateway(&self, index: usize) -> MutexGuard<'_, GatewayStatus> {
        lock(&self.gateways[index])
    }

    pub(super) fn set_dispatching(&self, is_dispatching: bool) {
        self.is_dispatching.store(is_dispatching, Ordering::Relaxed);
    }

    pub(super) fn count_take(&self, took: Duration) {
        let mut takes = lock(&self.takes);
        *takes = (takes.0 + 1, takes.1 + took);
    }
}

/// The most messages that a gateway's worker holds in memory, which are those in flight.
pub(super) fn window(settings: &Settings, gateway: &Gateway) -> usize {
    (gateway.link.window * gateway.connections).min(settings.queue_capacity)
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
