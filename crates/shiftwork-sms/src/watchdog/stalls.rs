//! Finds threads that have stalled, and tells them from threads that wait for the database.
//!
//! Time is counted in the watchdog's own rounds, so a process that was suspended has not stalled.
//! The database is asked only when something is late, so a sound process pays nothing.

use std::collections::HashMap;
use std::sync::atomic::Ordering;
use std::time::Duration;

use jiff::Timestamp;
use shiftwork::{Schedule, Timer};

use super::heartbeat;
use crate::service::{GatewayStatus, Scope, Service};

const ROUND: Duration = Duration::from_secs(5);
/// A thread is late after this many rounds without progress.
const LATE: u32 = 4;
/// It has stalled after this many, which is longer than any one wait for a database that answers.
const STALLED: u32 = 18;

/// Watches for stalls until it is dropped.
pub(crate) struct Watchdog {
    _timer: Timer,
}

impl Watchdog {
    pub(crate) fn start(service: &Service) -> anyhow::Result<Self> {
        let mut rounds = Rounds::new(service, STALLED);
        let timer = Timer::builder().name("watchdog").build();
        timer.repeat(Schedule::fixed_delay(ROUND), move || {
            if let Some(name) = rounds.find_stall() {
                super::fail(format!("{name} has stalled"));
            }
        })?;
        Ok(Self { _timer: timer })
    }
}

/// Besides the loops that have a heartbeat, it watches two threads of other crates by their results.
pub(super) struct Rounds {
    service: Service,
    /// The rounds without progress that make a stall.
    limit: u32,
    /// The store's writer ends every transaction, if only in failure.
    writer: Unchanged<u64>,
    /// The thread that serves the gateways' sockets ends every part, if only in a timeout.
    links: HashMap<String, Link>,
}

#[derive(Default)]
struct Link {
    outcomes: Unchanged<Outcomes>,
    /// The longest that its gateway has had, since a part may be in flight from before a reload.
    response_timeout: Duration,
}

/// How many parts of a gateway have ended, and when it last had an error.
type Outcomes = (u64, Option<Timestamp>);

/// Counts the rounds for which a value has stayed the same.
#[derive(Default)]
struct Unchanged<T> {
    value: T,
    rounds: u32,
}

impl Rounds {
    pub(super) fn new(service: &Service, limit: u32) -> Self {
        Self {
            service: service.clone(),
            limit,
            writer: Unchanged::default(),
            links: HashMap::new(),
        }
    }

    /// Makes a round, and names what has stalled.
    pub(super) fn find_stall(&mut self) -> Option<String> {
        let loops = heartbeat::all().into_iter();
        let missed = loops.map(|it| {
            (
                it.missed.fetch_add(1, Ordering::Relaxed) + 1,
                it.name.clone(),
            )
        });
        let (missed, name) = missed.chain(self.overdue_links()).max().unwrap_or_default();
        let stats = self.service.store().stats();
        let writer_missed = self.writer.note(stats.commits + stats.failures);
        if missed.max(writer_missed) < LATE {
            return None;
        }

        let takes_reads = self.service.remaining(&Scope::Everything).is_ok();
        // This also gives a writer that is merely idle something to end.
        if takes_reads && self.service.store().check().is_ok() {
            return (missed >= self.limit).then_some(name);
        }
        self.reset_missed_rounds();
        if !takes_reads {
            self.writer.rounds = 0;
        }
        (self.writer.rounds >= self.limit).then(|| "the database's writer".to_owned())
    }

    /// For each gateway, the rounds since its parts in flight should have timed out.
    fn overdue_links(&mut self) -> Vec<(u32, String)> {
        let service = self.service.latest();
        let gateways = service.settings().gateways.iter();
        let overdue = gateways
            .zip(service.gateways_in_memory())
            .map(|(gateway, status)| {
                let link = self.links.entry(gateway.name.clone()).or_default();
                link.outcomes.note(outcomes(&status));
                if status.in_flight == 0 {
                    link.outcomes.rounds = 0;
                }
                link.response_timeout = link.response_timeout.max(gateway.link.response_timeout);
                let allowed = link.response_timeout.div_duration_f64(ROUND).ceil();
                let name = format!("the link to gateway {:?}", status.name);
                (link.outcomes.rounds.saturating_sub(allowed as u32), name)
            });
        overdue.collect()
    }

    /// Any loop or link may be waiting for the database.
    fn reset_missed_rounds(&mut self) {
        for watched in heartbeat::all() {
            watched.missed.store(0, Ordering::Relaxed);
        }
        self.links
            .values_mut()
            .for_each(|link| link.outcomes.rounds = 0);
    }
}

fn outcomes(status: &GatewayStatus) -> Outcomes {
    let ended = status.accepted + status.refused + status.throttled + status.unanswered;
    (ended, status.last_error_at)
}

impl<T: PartialEq> Unchanged<T> {
    fn note(&mut self, value: T) -> u32 {
        self.rounds = if value == self.value {
            self.rounds + 1
        } else {
            0
        };
        self.value = value;
        self.rounds
    }
}
