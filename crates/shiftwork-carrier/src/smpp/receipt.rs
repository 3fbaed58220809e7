//! Reads delivery receipts.

use std::fmt::Write;

use super::pdu::{self, ShortMessage};
use super::{address, content};
use crate::id::GatewayId;
use crate::message::{Delivery, Report};
use crate::settings::{LinkSettings, ReceiptIds};
use crate::text::{Encoding, header, join};
use crate::wire::field_text;
use crate::{dialect, states};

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

/// The report in `message`, or `None` if it comes from a handset.
pub(super) fn read(message: &ShortMessage, link: &LinkSettings) -> Option<Report> {
    let kind = message.esm_class & pdu::MESSAGE_TYPE;
    let tagged_id = message
        .parameter(pdu::RECEIPTED_MESSAGE_ID)
        .map(field_text)
        .filter(|id| !id.is_empty());
    let tagged_state = message.parameter(pdu::MESSAGE_STATE).and_then(<[u8]>::last);
    // Some gateways do not mark their receipts. A handset can imitate the text, but not these.
    let is_unmarked = matches!(kind, 0 | pdu::USER_ACKNOWLEDGEMENT);
    if is_unmarked && (tagged_id.is_none() || tagged_state.is_none()) {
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

    let id = match link.smpp.receipt_ids {
        ReceiptIds::Same => tagged_id.or(written_id),
        // On such links the parameter may be in either base, but the text is always in the other.
        ReceiptIds::HexDecimal | ReceiptIds::DecimalHex => written_id.or(tagged_id),
    };
    let id = GatewayId::in_receipt(id.unwrap_or_default(), link.smpp.receipt_ids);
    let status = match (tagged_status, written_status) {
        // The parameter has no value for a word of the carrier's own.
        (Some(tagged), Some(word))
            if tagged == "UNKNOWN" && states::configured(&word, link).is_some() =>
        {
            word
        }
        (tagged, written) => tagged.or(written).unwrap_or_default(),
    };
    let mut report = dialect::report(
        id,
        address::read(&message.from),
        status,
        raw.trim().into(),
        link,
    );
    let other = message.to.text.trim_start_matches('+');
    if !other.is_empty() && other != link.sender.trim_start_matches('+') {
        report.other_address = Some(address::read(&message.to));
    }
    if !matches!(kind, 0 | pdu::RECEIPT | pdu::DELIVERY_ACKNOWLEDGEMENT) {
        report.state = Delivery::Pending;
    }
    Some(report)
}

/// A receipt's text up to `text:`, after which it quotes the user's message.
fn fields(message: &ShortMessage, link: &LinkSettings) -> String {
    // Whatever data_coding says, gateways write these in ASCII, bar a few that do use UCS-2.
    let data = without_header(message.user_data());
    let is_wide =
        content::encoding(message.data_coding, link) == Encoding::Ucs2 && data.starts_with(&[0]);
    let encoding = match is_wide {
        true => Encoding::Ucs2,
        false => Encoding::Latin1,
    };
    let mut text = join([(encoding, data)]);
    let end = text
        .to_ascii_lowercase()
        .find("text:")
        .unwrap_or(text.len());
    text.truncate(text[..end].trim_end().len());
    text
}

/// Gateways copy a part's header into its receipt, or only the flag that announces one, or both. So
/// this goes by the bytes alone. A leading 0 is the first half of a UCS-2 character.
fn without_header(data: &[u8]) -> &[u8] {
    match header::strip(data) {
        (header, text) if header.is_well_formed && !data.starts_with(&[0]) => text,
        _ => data,
    }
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
