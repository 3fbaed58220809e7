//! SMS text, CMPP and SMPP clients and a gateway simulator.
//!
//! This crate is internal to `shiftwork-sms`, and its interface may change in any release.

#![forbid(unsafe_code)]
#![warn(missing_debug_implementations)]

mod cmpp;
mod dialect;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzz;
mod id;
mod link;
mod lock;
mod message;
mod settings;
pub mod simulator;
mod smpp;
mod states;
mod text;
pub mod trace;
mod wire;

pub use id::GatewayId;
pub use link::{Ack, Event, Link, LinkError, check_login};
pub use message::{Address, Delivery, Inbound, NumberType, Outcome, Refusal, Report, Submission};
pub use settings::{
    Alphabet, Bind, CmppSettings, Concatenation, LinkSettings, Protocol, ReceiptIds, SettingError,
    SmppSettings,
};
pub use text::{Concat, Encoding, Part, Split, Tables, TextError, join};
