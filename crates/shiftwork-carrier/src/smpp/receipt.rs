//! Reads delivery receipts, and makes their ids comparable with those of responses.

use std::fmt::Write;

use super::content;
use super::pdu::{self, ShortMessage};
use crate::dialect;
use crate::message::{Delivery, GatewayId, Report};
use crate::settings::{LinkSettings, ReceiptIds};
use crate::text::{Encoding, join};
use crate::wire::field_text;

/// The words for message_state, from 0.
const STATES: [&str; 9] = [
    "SCHEDULED",
    "ENROUTE",
    "DELIVRD",
    "EXPIRED",
    "DELETED",
    "UNDELIV",
    "ACCEPTD",
    "UNKNOWN",
    "REJECTD",
];

/// Twice what the standard allows. Changing an id's base takes time by the square of its length.
const LONGEST_NUMBER: usize = 128;

/// The id in a response.
pub(super) fn accepted_id(text: String) -> GatewayId {
    GatewayId {
        key: canonical(&text),
        text,
    }
}

/// The report in `message`, or `None` if it comes from a handset.
pub(super) fn read(message: &ShortMessage, link: &LinkSettings) -> Option<Report> {
    let kind = message.esm_class & pdu::MESSAGE_TYPE;
    let tagged_id = message
        .parameter(pdu::RECEIPTED_MESSAGE_ID)
        .map(field_text)
        .filter(|id| !id.is_empty());
    let tagged_state = message.parameter(pdu::MESSAGE_STATE).and_then(<[u8]>::last);
    // Some gateways do not mark their receipts. A handset can imitate the text, but not these.
    if kind == 0 && (tagged_id.is_none() || tagged_state.is_none()) {
        return None;
    }

    let mut raw = fields(message, link);
    let (written_id, written_status) = (field(&raw, "id:"), field(&raw, "stat:"));
    let tagged_status = tagged_state.map(|&state| {
        STATES
            .get(usize::from(state))
            .unwrap_or(&"UNKNOWN")
            .to_string()
    });
    let tagged_error = message.parameter(pdu::NETWORK_ERROR_CODE).map(hex::encode);
    for (name, value) in [
        ("receipted_message_id", &tagged_id),
        ("message_state", &tagged_status),
        ("network_error_code", &tagged_error),
    ] {
        if let Some(value) = value {
            let _ = write!(raw, " {name}:{value}");
        }
    }

    let id = receipt_id(tagged_id, written_id, link.smpp.receipt_ids);
    let status = tagged_status.or(written_status).unwrap_or_default();
    let mut report = dialect::report(id, &message.from.text, status, raw.trim().into());
    if !matches!(kind, 0 | pdu::RECEIPT) {
        report.state = Delivery::Pending;
    }
    Some(report)
}

/// A receipt's text up to `text:`, after which it quotes the user's message.
fn fields(message: &ShortMessage, link: &LinkSettings) -> String {
    // Whatever data_coding says, gateways write these in ASCII, bar a few that do use UCS-2.
    let data = message.user_data();
    let is_wide =
        content::encoding(message.data_coding, link) == Encoding::Ucs2 && data.starts_with(&[0]);
    let mut text = join([(
        if is_wide {
            Encoding::Ucs2
        } else {
            Encoding::Ascii
        },
        data,
    )]);
    let end = text
        .to_ascii_lowercase()
        .find("text:")
        .unwrap_or(text.len());
    text.truncate(text[..end].trim_end().len());
    text
}

fn field(fields: &str, key: &str) -> Option<String> {
    let mut words = fields.split_ascii_whitespace();
    let value = words.find_map(|word| {
        let (name, value) = word.split_at_checked(key.len())?;
        name.eq_ignore_ascii_case(key).then_some(value)
    })?;
    let mut after_a_space = || words.next().filter(|word| !word.contains(':'));
    if value.is_empty() {
        after_a_space()
    } else {
        Some(value)
    }
    .map(|value| field_text(value.as_bytes()))
}

fn receipt_id(tagged: Option<String>, written: Option<String>, ids: ReceiptIds) -> GatewayId {
    let (from, to) = match ids {
        ReceiptIds::Same => return accepted_id(tagged.or(written).unwrap_or_default()),
        ReceiptIds::HexDecimal => (10, 16),
        ReceiptIds::DecimalHex => (16, 10),
    };
    // On such links the parameter may be in either base, but the text is always in the other.
    let text = written.or(tagged).unwrap_or_default();
    GatewayId {
        key: rebase(&text, from, to).unwrap_or_else(|| canonical(&text)),
        text,
    }
}

/// Drops what does not tell numbers or UUIDs apart. Any other id may depend on its case.
fn canonical(id: &str) -> String {
    if !id
        .bytes()
        .all(|byte| byte.is_ascii_hexdigit() || byte == b'-')
    {
        return id.into();
    }
    let zeros = id.len() - id.trim_start_matches('0').len();
    id[zeros.min(id.len().saturating_sub(1))..].to_ascii_lowercase()
}

/// The number `id` in another base, in canonical form. Ids can exceed any integer type.
fn rebase(id: &str, from: u32, to: u32) -> Option<String> {
    if id.is_empty() || id.len() > LONGEST_NUMBER {
        return None;
    }
    let mut low_first = vec![0];
    for digit in id.chars() {
        let mut carry = digit.to_digit(from)?;
        for place in &mut low_first {
            carry += *place * from;
            (*place, carry) = (carry % to, carry / to);
        }
        while carry > 0 {
            low_first.push(carry % to);
            carry /= to;
        }
    }
    low_first
        .iter()
        .rev()
        .map(|&digit| char::from_digit(digit, to))
        .collect()
}
