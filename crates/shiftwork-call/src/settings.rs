//! A client's settings, and their defaults.

use std::net::SocketAddr;
use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use crate::error::ConfigError;

/// Who decodes the reply to a blocking call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Dispatch {
    /// The blocked caller, as in Dubbo since 2.7.5. It saves a thread and a context switch.
    #[default]
    Caller,
    /// A thread of the executor, which then wakes the caller, as in Dubbo 2.6.
    Pool,
}

/// The builder's methods of the same names say what these mean.
#[derive(Debug)]
pub(crate) struct Settings {
    pub(crate) address: String,
    pub(crate) timeout: Duration,
    pub(crate) window: usize,
    pub(crate) max_waiting: usize,
    pub(crate) max_frame: usize,
    pub(crate) max_unhandled: usize,
    pub(crate) connect_timeout: Duration,
    pub(crate) heartbeat: Duration,
    pub(crate) silence: Duration,
    pub(crate) reconnect: RangeInclusive<Duration>,
    pub(crate) retry_refused_after: Duration,
    pub(crate) dispatch: Dispatch,
    #[cfg(feature = "tls")]
    pub(crate) tls: Option<crate::tls::Tls>,
}

impl Settings {
    pub(crate) fn new(address: String) -> Self {
        Self {
            address,
            timeout: Duration::from_secs(30),
            window: 1024,
            max_waiting: 65_536,
            max_frame: 16 << 20,
            max_unhandled: 1024,
            connect_timeout: Duration::from_secs(10),
            heartbeat: Duration::from_secs(30),
            silence: Duration::from_secs(90),
            reconnect: Duration::from_millis(100)..=Duration::from_secs(10),
            retry_refused_after: Duration::from_secs(60),
            dispatch: Dispatch::default(),
            #[cfg(feature = "tls")]
            tls: None,
        }
    }

    pub(crate) fn check(&self) -> Result<(), ConfigError> {
        let host = self.host().ok_or_else(|| {
            ConfigError(format!(
                "the address {:?} is not of the form host:port",
                self.address
            ))
        })?;
        #[cfg(feature = "tls")]
        if let Some(tls) = &self.tls {
            tls.name_for(host)?;
        }
        let rules = [
            (!host.is_empty(), "the address has no host"),
            (self.window > 0, "the window must hold at least one call"),
            (self.max_frame > 0, "max_frame must be above zero"),
            (self.max_unhandled > 0, "max_unhandled must be above zero"),
            (
                !self.connect_timeout.is_zero(),
                "connect_timeout must be above zero",
            ),
            (
                !self.heartbeat.is_zero(),
                "the heartbeat interval must be above zero",
            ),
            (
                self.silence > self.heartbeat,
                "the silence must be longer than the heartbeat interval",
            ),
            (
                !self.reconnect.start().is_zero(),
                "the reconnect delay must be above zero",
            ),
            (
                !self.reconnect.is_empty(),
                "the first reconnect delay is above the longest",
            ),
            (
                !self.retry_refused_after.is_zero(),
                "retry_refused_after must be above zero",
            ),
        ];
        match rules.into_iter().find(|(holds, _)| !holds) {
            Some((_, broken)) => Err(ConfigError(broken.to_owned())),
            None => Ok(()),
        }
    }

    pub(crate) fn uses_tls(&self) -> bool {
        #[cfg(feature = "tls")]
        if self.tls.is_some() {
            return true;
        }
        false
    }

    /// The address without its port, and without the brackets of IPv6.
    pub(crate) fn host(&self) -> Option<&str> {
        let (host, port) = self.address.rsplit_once(':')?;
        port.parse::<u16>().ok()?;
        if self.address.parse::<SocketAddr>().is_ok() {
            return Some(host.trim_matches(['[', ']']));
        }
        (!host.contains([':', '/', ' '])).then_some(host)
    }
}

/// `start + wait`, where a wait too long for the clock, such as `Duration::MAX`, means never.
pub(crate) fn after(start: Instant, wait: Duration) -> Instant {
    const NEVER: Duration = Duration::from_secs(30 * 365 * 24 * 3600);
    start + wait.min(NEVER)
}
