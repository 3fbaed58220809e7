//! The two digests by which each side shows that it knows the password.

use md5::{Digest, Md5};

use super::pdu::Layout;
use crate::wire::Writer;

/// AuthenticatorSource. `timestamp` is the decimal number MMDDHHMMSS.
pub(crate) fn source_digest(
    account: &str,
    padded: bool,
    password: &str,
    timestamp: u32,
) -> [u8; 16] {
    let mut text = Writer::default();
    text.padded(account, if padded { 6 } else { account.len() });
    text.bytes(&[0; 9])
        .bytes(format!("{password}{timestamp:010}").as_bytes());
    Md5::digest(text.0).into()
}

/// AuthenticatorISMG for a login that succeeded.
pub(crate) fn gateway_digest(layout: Layout, source_digest: &[u8; 16], password: &str) -> [u8; 16] {
    let mut text = Writer::default();
    layout.write_status(&mut text, 0);
    text.bytes(source_digest).bytes(password.as_bytes());
    Md5::digest(text.0).into()
}
