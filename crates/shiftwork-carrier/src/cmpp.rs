//! China Mobile's CMPP, versions 2.0 and 3.0.

mod client;
pub(crate) mod login;
pub(crate) mod pdu;
#[cfg(test)]
mod tests;
pub(crate) mod trace;

pub(crate) use client::Cmpp;

/// Gateways keep China time.
pub(crate) const HOURS_EAST: i8 = 8;
