//! A gateway to test against, on a real socket, with the faults that real ones have.
//!
//! It keeps each account's reports and inbound messages, and sends them again on any of the
//! account's connections until they are acknowledged.
//!
//! ```
//! use shiftwork_carrier::simulator::{Family, Faults, Options, Simulator};
//!
//! let gateway = Simulator::start("127.0.0.1:0", Options::new(Family::Smpp))?;
//! gateway.set_faults(Faults { refuse_logins: true, ..Faults::default() });
//! let error = shiftwork_carrier::check_login(&gateway.settings()).unwrap_err();
//! assert!(error.is_login_refused());
//! # Ok::<(), std::io::Error>(())
//! ```

mod cmpp;
mod faults;
mod gateway;
mod peers;
mod record;
mod server;
mod smpp;
mod speaker;

use std::fmt;
use std::io::{self, Write};
use std::net::{SocketAddr, TcpListener, ToSocketAddrs};
use std::time::Duration;

use self::faults::Plan;
pub use self::faults::{Faults, Reaction};
use self::gateway::Gateway;
use self::record::Record;
pub use self::record::{Accepted, Stats};
use self::server::Server;
use self::speaker::Speaker;
use crate::settings::{LinkSettings, Protocol};

/// Which protocol to speak.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    /// CMPP 2.0 or 3.0, as each client logs in.
    Cmpp,
    /// SMPP 3.4, where data_coding 0 is GSM 03.38, one septet in each byte.
    Smpp,
}

/// How to start a [`Simulator`].
pub struct Options {
    /// What it speaks.
    pub family: Family,
    /// The one account and password to let in. With `None`, any will do.
    pub login: Option<(String, String)>,
    /// The faults to start with.
    pub faults: Faults,
    /// Decides which submissions the faults strike.
    pub seed: u64,
    /// Whether to keep every part in memory, for [`Simulator::accepted`].
    pub remember: bool,
    /// Gets each [`Accepted`] as a line of JSON, flushed before the client is answered.
    pub log: Option<Box<dyn Write + Send>>,
}

/// A running gateway. Dropping it cuts its connections and stops its threads.
pub struct Simulator {
    server: Server,
    settings: LinkSettings,
}

impl Options {
    /// A gateway that lets anyone in, has no faults, and remembers what it accepts.
    pub fn new(family: Family) -> Self {
        Self {
            family,
            login: None,
            faults: Faults::default(),
            seed: 0,
            remember: true,
            log: None,
        }
    }
}

impl Simulator {
    /// Listens at `address`.
    pub fn start(address: impl ToSocketAddrs, options: Options) -> io::Result<Self> {
        let Options {
            family,
            login,
            faults,
            seed,
            remember,
            log,
        } = options;
        let listener = TcpListener::bind(address)?;
        let (protocol, speaker): (_, Box<dyn Speaker>) = match family {
            Family::Cmpp => (Protocol::Cmpp3, Box::new(cmpp::Ismg::new(login.clone()))),
            Family::Smpp => (Protocol::Smpp, Box::new(smpp::Smsc::new(login.clone()))),
        };
        let (account, password) = login.unwrap_or(("900001".into(), "888888".into()));
        let mut settings = LinkSettings::new(
            protocol,
            listener.local_addr()?.to_string(),
            account,
            password,
        );
        settings.sender = "10690001".into();
        let gateway = Gateway::new(speaker, Plan::new(faults, seed), Record::new(remember, log));
        Ok(Self {
            server: Server::start(listener, gateway)?,
            settings,
        })
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.server.address()
    }

    /// Settings with which a link can log in.
    pub fn settings(&self) -> LinkSettings {
        self.settings.clone()
    }

    /// Replaces the faults.
    pub fn set_faults(&self, faults: Faults) {
        self.server.with(|gateway| gateway.plan.faults = faults);
    }

    /// Says how to treat the next submissions, one reaction each, ahead of the faults.
    pub fn script(&self, reactions: impl IntoIterator<Item = Reaction>) {
        let reactions: Vec<_> = reactions.into_iter().collect();
        self.server
            .with(|gateway| gateway.plan.script.extend(reactions));
    }

    /// Cuts every connection.
    pub fn disconnect(&self) {
        self.server.with(|gateway| gateway.peers.cut_all());
    }

    /// Reads and writes nothing for so long, then carries on with what has piled up. It returns at
    /// once, and replaces any earlier stall.
    pub fn stall(&self, duration: Duration) {
        self.server.stall(duration);
    }

    /// Sends a message from a handset, to whichever account next has a connection.
    ///
    /// # Panics
    ///
    /// If `text` is empty or needs more than 255 parts.
    pub fn send_inbound(&self, from: &str, to: &str, text: &str) {
        let count = self
            .settings
            .split(text)
            .expect("the text fits a message")
            .count();
        self.send_inbound_parts(from, to, text, &Vec::from_iter(1..=count));
    }

    /// Like [`send_inbound`](Self::send_inbound), but sends the parts with these numbers, in this
    /// order.
    ///
    /// # Panics
    ///
    /// If `text` has no such part.
    pub fn send_inbound_parts(&self, from: &str, to: &str, text: &str, order: &[u8]) {
        let split = self.settings.split(text).expect("the text fits a message");
        let reference = self.server.with(|gateway| gateway.next_reference());
        let parts: Vec<_> = order
            .iter()
            .map(|&number| split.part(number, reference))
            .collect();
        self.server
            .with(|gateway| gateway.send_inbound(from, to, parts));
    }

    /// Every part that it has accepted, in order.
    pub fn accepted(&self) -> Vec<Accepted> {
        self.server.with(|gateway| gateway.record.accepted())
    }

    /// Its counters.
    pub fn stats(&self) -> Stats {
        self.server.with(|gateway| gateway.stats())
    }
}

impl fmt::Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Options")
            .field("family", &self.family)
            .field("faults", &self.faults)
            .finish_non_exhaustive()
    }
}

impl fmt::Debug for Simulator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Simulator").field(&self.settings).finish()
    }
}
