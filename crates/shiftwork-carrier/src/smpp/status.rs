//! SMPP's command_status values.

use crate::dialect::{Fault, Meaning};

pub(crate) const BAD_LENGTH: u32 = 0x02;
pub(crate) const BAD_COMMAND: u32 = 0x03;
pub(crate) const NOT_BOUND: u32 = 0x04;
pub(crate) const SYSTEM_ERROR: u32 = 0x08;
pub(crate) const BAD_RECIPIENT: u32 = 0x0B;
pub(crate) const BAD_PASSWORD: u32 = 0x0E;
pub(crate) const THROTTLED: u32 = 0x58;
pub(crate) const TRY_LATER: u32 = 0x64;
pub(crate) const NEVER_AGAIN: u32 = 0x65;

pub(super) fn meaning(status: u32) -> Meaning {
    let (fault, words) = match status {
        0x01 => (Fault::Message, "the message's length is wrong"),
        BAD_LENGTH => (Fault::Account, "the gateway found the request malformed"),
        BAD_COMMAND => (
            Fault::Account,
            "the gateway does not know this request: see `smpp.bind`",
        ),
        NOT_BOUND => (Fault::Passing, "the connection is not bound for this"),
        0x05 => (Fault::Account, "the account is already bound"),
        0x07 => (
            Fault::Account,
            "the gateway gives no receipts: set `reports = false`",
        ),
        SYSTEM_ERROR => (Fault::Passing, "the gateway had a system error"),
        0x0A => (Fault::Account, "the sender is not allowed"),
        BAD_RECIPIENT => (Fault::Message, "the recipient's number is not valid"),
        0x0D => (
            Fault::Account,
            "the bind failed; check the account, the password and the allow list",
        ),
        BAD_PASSWORD => (Fault::Account, "the password is wrong"),
        0x0F => (Fault::Account, "the account (system_id) is unknown"),
        0x14 => (Fault::Passing, "the gateway's queue is full"),
        0x15 => (Fault::Account, "bad service_type: see `smpp.service_type`"),
        0x43 => (Fault::Account, "bad esm_class: see `smpp.concatenation`"),
        0x45 => (
            Fault::Account,
            "the gateway refused the message and gave no reason",
        ),
        0x48 => (
            Fault::Account,
            "bad type of number for the sender: see `smpp.source_ton`",
        ),
        0x49 => (
            Fault::Account,
            "bad numbering plan for the sender: see `smpp.source_npi`",
        ),
        0x50 => (
            Fault::Account,
            "bad type of number for the recipient: see `smpp.dest_ton`",
        ),
        0x51 => (
            Fault::Account,
            "bad numbering plan for the recipient: see `smpp.dest_npi`",
        ),
        0x53 => (Fault::Account, "bad system_type: see `smpp.system_type`"),
        THROTTLED => (Fault::TooFast, "the gateway is throttling this account"),
        0x61 => (Fault::Message, "the scheduled time is not valid"),
        0x62 => (Fault::Message, "the expiry is not valid: see `send_expiry`"),
        TRY_LATER => (Fault::Passing, "the gateway had a passing error"),
        0xC0..=0xC4 => (
            Fault::Account,
            "the gateway refused an optional parameter: see `smpp.concatenation`",
        ),
        _ => return Meaning::UNKNOWN,
    };
    Meaning { fault, words }
}
