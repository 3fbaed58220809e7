//! What the workers of this process show of their gateways.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;
use shiftwork_carrier::{Outcome, Protocol};

use crate::process::lock;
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
    /// Why its messages go to its equals and fallbacks, if they do.
    pub(crate) unable: Option<String>,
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
                let (code, cause) = (&refusal.code, &refusal.reason);
                tracing::warn!(
                    gateway = self.name,
                    code,
                    cause,
                    "the gateway refused a part"
                );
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

/// Where the workers post their status, for anyone to read. Each version of the settings has its
/// own, which shares with the one before all that is about the same gateways.
#[derive(Default)]
pub(crate) struct Board {
    /// In the order of the settings.
    gateways: Vec<Posting>,
    is_dispatching: Arc<AtomicBool>,
    takes: Arc<Mutex<(u64, Duration)>>,
}

struct Posting {
    name: String,
    protocol: Protocol,
    address: String,
    window: usize,
    status: Arc<Mutex<GatewayStatus>>,
}

impl Board {
    pub(crate) fn new(settings: &Settings) -> Self {
        Self::default().succeed(settings)
    }

    /// The board for the settings that follow. A gateway that keeps its name keeps its status.
    pub(crate) fn succeed(&self, settings: &Settings) -> Self {
        let post = |gateway: &Gateway| {
            let known = self.gateways.iter().find(|it| it.name == gateway.name);
            let blank = || GatewayStatus {
                name: gateway.name.clone(),
                ..GatewayStatus::default()
            };
            Posting {
                name: gateway.name.clone(),
                protocol: gateway.link.protocol,
                address: gateway.link.address.clone(),
                window: window(settings, gateway),
                status: known.map_or_else(|| Arc::new(blank().into()), |it| it.status.clone()),
            }
        };
        Self {
            gateways: settings.gateways.iter().map(post).collect(),
            is_dispatching: self.is_dispatching.clone(),
            takes: self.takes.clone(),
        }
    }

    /// Pauses are in the database, and so are not filled in.
    pub(crate) fn gateways(&self) -> Vec<GatewayStatus> {
        let read = |it: &Posting| GatewayStatus {
            protocol: it.protocol.to_string(),
            address: it.address.clone(),
            window: it.window,
            ..lock(&it.status).clone()
        };
        self.gateways.iter().map(read).collect()
    }

    pub(crate) fn is_dispatching(&self) -> bool {
        self.is_dispatching.load(Ordering::Relaxed)
    }

    /// How often messages were taken from the table, and how long that took in all.
    pub(crate) fn take_latency(&self) -> (u64, Duration) {
        *lock(&self.takes)
    }

    pub(super) fn gateway(&self, index: usize) -> MutexGuard<'_, GatewayStatus> {
        lock(&self.gateways[index].status)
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
