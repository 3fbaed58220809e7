//! SMPP 3.4.

pub(crate) mod address;
mod client;
pub(crate) mod content;
pub(crate) mod pdu;
mod receipt;
pub(crate) mod status;
#[cfg(test)]
mod tests;
pub(crate) mod trace;

pub(crate) use client::Smpp;
