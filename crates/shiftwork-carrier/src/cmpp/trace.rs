//! The fields of CMPP's frames, by the standard's names, for a trace.

use super::pdu::{self, Layout, Pdu};
use crate::settings::{LinkSettings, Protocol};
use crate::trace::Fields;
use crate::wire::Malformed;

pub(crate) fn read(fields: &mut Fields<'_>, link: &LinkSettings) -> Result<(), Malformed> {
    let layout = match link.protocol {
        Protocol::Cmpp2 => Layout::V2,
        _ => Layout::V3,
    };
    let command = fields.command(name)?;
    fields.integer("sequence", 4)?;
    match command {
        pdu::CONNECT => {
            fields.string("Source_Addr", 6)?;
            fields.secret("AuthenticatorSource", 16)?;
            fields.code("Version", 1)?;
            fields.integer("Timestamp", 4)?;
        }
        pdu::CONNECT_RESP => {
            // Gateways differ over the width of the status, and over what they send after it.
            let is_wide = fields.rest.0.starts_with(&[0; 3]) && fields.left() != 18;
            fields.integer("Status", if is_wide { 4 } else { 1 })?;
            fields.secret("AuthenticatorISMG", fields.left().min(16))?;
            if matches!(fields.rest.0, [0x20 | 0x21 | 0x30]) {
                fields.code("Version", 1)?;
            }
        }
        pdu::SUBMIT => submit(fields, layout)?,
        pdu::DELIVER => deliver(fields, layout)?,
        pdu::SUBMIT_RESP | pdu::DELIVER_RESP => {
            fields.integer("Msg_Id", 8)?;
            fields.integer("Result", if fields.left() >= 4 { 4 } else { 1 })?;
        }
        _ => {}
    }
    Ok(())
}

fn name(command: u32) -> Option<&'static str> {
    Some(match command {
        pdu::CONNECT => "cmpp_connect",
        pdu::TERMINATE => "cmpp_terminate",
        pdu::SUBMIT => "cmpp_submit",
        pdu::DELIVER => "cmpp_deliver",
        pdu::ACTIVE_TEST => "cmpp_active_test",
        _ => return None,
    })
}

fn submit(fields: &mut Fields<'_>, layout: Layout) -> Result<(), Malformed> {
    fields.may_hold_password = false;
    fields.integer("Msg_Id", 8)?;
    fields.bytes(["Pk_total", "Pk_number", "Registered_Delivery", "Msg_level"])?;
    fields.string("Service_Id", 10)?;
    fields.integer("Fee_UserType", 1)?;
    fields.number("Fee_terminal_Id", layout.number_len())?;
    fields.unknown("Fee_terminal_type", layout.number_type_len())?;
    let [_, has_header, _] = fields.bytes(["TP_pId", "TP_udhi", "Msg_Fmt"])?;
    fields.string("Msg_src", 6)?;
    fields.string("FeeType", 2)?;
    fields.string("FeeCode", 6)?;
    fields.string("ValId_Time", 17)?;
    fields.string("At_Time", 17)?;
    fields.number("Src_Id", 21)?;
    for _ in 0..fields.integer("DestUsr_tl", 1)? {
        fields.number("Dest_terminal_Id", layout.number_len())?;
    }
    fields.unknown("Dest_terminal_type", layout.number_type_len())?;
    let len = fields.integer("Msg_Length", 1)? as usize;
    content(fields, layout, len, has_header != 0)
}

fn deliver(fields: &mut Fields<'_>, layout: Layout) -> Result<(), Malformed> {
    fields.may_hold_password = false;
    fields.integer("Msg_Id", 8)?;
    fields.number("Dest_Id", 21)?;
    fields.string("Service_Id", 10)?;
    let [_, has_header, _] = fields.bytes(["TP_pid", "TP_udhi", "Msg_Fmt"])?;
    fields.number("Src_terminal_Id", layout.number_len())?;
    fields.unknown("Src_terminal_type", layout.number_type_len())?;
    let [is_report, len] = fields.bytes(["Registered_Delivery", "Msg_Length"])?;
    if is_report != 1 || !matches!(len, 60 | 71) {
        return content(fields, layout, len as usize, has_header != 0);
    }
    let layout = if len == 71 { Layout::V3 } else { Layout::V2 };
    fields.integer("report.Msg_Id", 8)?;
    fields.string("Stat", 7)?;
    fields.string("Submit_time", 10)?;
    fields.string("Done_time", 10)?;
    fields.number("Dest_terminal_Id", layout.number_len())?;
    fields.integer("SMSC_sequence", 4).map(drop)
}

fn content(
    fields: &mut Fields<'_>,
    layout: Layout,
    len: usize,
    has_header: bool,
) -> Result<(), Malformed> {
    let text = match Pdu::decode(layout, fields.frame()) {
        Ok(Pdu::Submit(submit)) => submit.content.part().text(),
        Ok(Pdu::Deliver(deliver)) => deliver.content.part().text(),
        _ => String::new(),
    };
    fields.text("Msg_Content", len, has_header, &text)
}
