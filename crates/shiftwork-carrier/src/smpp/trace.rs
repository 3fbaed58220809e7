//! The fields of SMPP's frames, by the standard's names, for a trace.

use super::content;
use super::pdu::{self, Pdu};
use crate::settings::LinkSettings;
use crate::trace::Fields;
use crate::wire::{Malformed, RESPONSE};

/// How the words of a receipt begin, up to where it quotes the message.
const RECEIPT_WORDS: [&str; 8] = [
    "id:", "sub:", "dlvrd:", "submit", "done", "date:", "stat:", "err:",
];

pub(crate) fn read(fields: &mut Fields<'_>, link: &LinkSettings) -> Result<(), Malformed> {
    let command = fields.command(name)?;
    fields.code("status", 4)?;
    fields.integer("sequence", 4)?;
    let is_bind = |command| name(command).is_some_and(|name| name.starts_with("bind"));
    match command {
        pdu::SUBMIT_SM | pdu::DELIVER_SM | pdu::DATA_SM => message(fields, command, link),
        _ if fields.left() == 0 => Ok(()),
        RESPONSE.. => match command - RESPONSE {
            pdu::SUBMIT_SM | pdu::DELIVER_SM | pdu::DATA_SM => {
                fields.may_hold_password = false;
                fields.string("message_id", fields.terminated())
            }
            request if is_bind(request) => fields.string("system_id", fields.terminated()),
            _ => Ok(()),
        },
        _ if is_bind(command) => {
            fields.string("system_id", fields.terminated())?;
            fields.secret("password", fields.terminated())?;
            fields.string("system_type", fields.terminated())?;
            fields.code("interface_version", 1)?;
            fields.bytes(["addr_ton", "addr_npi"])?;
            fields.number("address_range", fields.terminated())
        }
        _ => Ok(()),
    }
}

fn name(command: u32) -> Option<&'static str> {
    Some(match command {
        pdu::GENERIC_NACK => "generic_nack",
        0x01 => "bind_receiver",
        0x02 => "bind_transmitter",
        0x09 => "bind_transceiver",
        pdu::SUBMIT_SM => "submit_sm",
        pdu::DELIVER_SM => "deliver_sm",
        pdu::UNBIND => "unbind",
        pdu::OUTBIND => "outbind",
        pdu::ENQUIRE_LINK => "enquire_link",
        pdu::ALERT_NOTIFICATION => "alert_notification",
        pdu::DATA_SM => "data_sm",
        _ => return None,
    })
}

fn message(fields: &mut Fields<'_>, command: u32, link: &LinkSettings) -> Result<(), Malformed> {
    fields.may_hold_password = false;
    fields.string("service_type", fields.terminated())?;
    fields.bytes(["source_addr_ton", "source_addr_npi"])?;
    fields.number("source_addr", fields.terminated())?;
    fields.bytes(["dest_addr_ton", "dest_addr_npi"])?;
    fields.number("destination_addr", fields.terminated())?;
    let esm_class = fields.code("esm_class", 1)? as u8;
    let text = match Pdu::decode(fields.frame()) {
        Ok(Pdu::SubmitSm(it) | Pdu::DeliverSm(it)) => content::read(&it, link).text(),
        _ => String::new(),
    };
    let user_data = |fields: &mut Fields<'_>, name, len: usize| {
        let data = fields.rest.0.get(..len).ok_or(Malformed::Truncated)?;
        let is_receipt = esm_class & pdu::MESSAGE_TYPE == pdu::RECEIPT;
        let told = if is_receipt { receipt_len(data) } else { 0 };
        fields.string("receipt", told)?;
        fields.text(name, len - told, esm_class & pdu::HAS_HEADER != 0, &text)
    };
    if command == pdu::DATA_SM {
        fields.bytes(["registered_delivery", "data_coding"])?;
    } else {
        fields.bytes(["protocol_id", "priority_flag"])?;
        fields.string("schedule_delivery_time", fields.terminated())?;
        fields.string("validity_period", fields.terminated())?;
        let [.., len] = fields.bytes([
            "registered_delivery",
            "replace_if_present_flag",
            "data_coding",
            "sm_default_msg_id",
            "sm_length",
        ])?;
        user_data(fields, "short_message", len as usize)?;
    }
    while fields.left() >= 4 {
        let (tag, len) = (fields.code("tag", 2)?, fields.integer("len", 2)? as usize);
        let name = match tag as u16 {
            pdu::SAR_REFERENCE => "sar_msg_ref_num",
            pdu::SAR_TOTAL => "sar_total_segments",
            pdu::SAR_NUMBER => "sar_segment_seqnum",
            pdu::MESSAGE_STATE => "message_state",
            pdu::NETWORK_ERROR_CODE => "network_error_code",
            _ => "",
        };
        match tag as u16 {
            pdu::MESSAGE_PAYLOAD => user_data(fields, "message_payload", len)?,
            pdu::RECEIPTED_MESSAGE_ID => fields.string("receipted_message_id", len)?,
            _ if !name.is_empty() && len <= 3 => drop(fields.code(name, len)?),
            _ => fields.unknown("value", len)?,
        }
    }
    Ok(())
}

/// How many bytes at the start of a receipt are the usual words about the message's fate.
fn receipt_len(data: &[u8]) -> usize {
    let is_usual = |word: &&[u8]| {
        let word = word.to_ascii_lowercase();
        (RECEIPT_WORDS.iter()).any(|start| word.starts_with(start.as_bytes()))
    };
    let words = data.split_inclusive(u8::is_ascii_whitespace);
    words.take_while(is_usual).map(<[u8]>::len).sum()
}
