//! Many concurrent calls over one connection, for any request/reply protocol.
//!
//! Describe the protocol with [`Protocol`]. A [`Connector`] then makes [`Client`]s that share its
//! one I/O thread. That thread only finds where frames end: a blocked caller decodes its own reply
//! and keeps its own deadline, so a call occupies no thread but the caller's.
//!
//! Each call ends exactly once: with a reply, a timeout, a disconnect or a cancel. Nothing is ever
//! sent twice, and [`CallError::may_have_reached_peer`] says whether sending again is safe.
//!
//! ```no_run
//! # use shiftwork_call::{BoxError, Connector, Protocol};
//! # fn run(lines: impl Protocol<Outgoing = str, Incoming = String>) -> Result<(), BoxError> {
//! let client = Connector::new()?.client("127.0.0.1:7000", lines).window(64).build()?;
//! let reply = client.call("hello")?;
//! # Ok(()) }
//! ```
#![forbid(unsafe_code)]

mod blocking;
mod builder;
mod call;
mod caller;
mod client;
mod connection;
mod connector;
mod delivery;
mod direct_read;
mod error;
mod ids;
mod link;
#[cfg_attr(not(target_os = "linux"), path = "os/elsewhere.rs")]
mod os;
mod outlet;
mod owner;
mod protocol;
mod reactor;
mod reader;
mod responder;
#[doc(hidden)]
pub mod seam;
mod session;
mod settings;
mod state;
mod table;
#[cfg(feature = "tls")]
mod tls;
mod transport;

pub use builder::ClientBuilder;
pub use call::{Call, Canceller, PendingCall};
pub use client::Client;
pub use connector::Connector;
pub use error::{BoxError, CallError, Cause, ConfigError, ErrorKind};
pub use ids::CallId;
pub use protocol::{Frame, Protocol};
pub use responder::Responder;
pub use settings::Dispatch;
pub use state::{State, Stats};
#[cfg(feature = "tls")]
pub use tls::Tls;
