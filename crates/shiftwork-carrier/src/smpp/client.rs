//! The application's end of an SMPP link.

use std::ops::RangeInclusive;

use shiftwork_call::{BoxError, Frame};

use super::pdu::{self, Address, Header, Pdu, Role, ShortMessage};
use super::{content, receipt, status};
use crate::dialect::{Dialect, Incoming, LoginRefused, Notice};
use crate::id::GatewayId;
use crate::message::{Inbound, Outcome, Submission};
use crate::settings::{LinkSettings, is_number};
use crate::wire::{self, Malformed, RESPONSE};

/// Types of number, each with its numbering plan.
const UNKNOWN: (u8, u8) = (0, 0);
const INTERNATIONAL: (u8, u8) = (1, 1);
const SHORT_CODE: (u8, u8) = (3, 0);
const NAME: (u8, u8) = (5, 0);

const LONGEST_SHORT_CODE: usize = 8;

pub(crate) struct Smpp {
    settings: LinkSettings,
    role: Role,
}

impl Smpp {
    pub(crate) fn new(settings: &LinkSettings, role: Role) -> Self {
        Self {
            settings: settings.clone(),
            role,
        }
    }

    fn answer(&self, header: Header, id: String) -> Result<Incoming<Pdu>, Malformed> {
        let Header {
            command, status, ..
        } = header;
        let is_response = command == pdu::SUBMIT_SM | RESPONSE;
        if !is_response && (command != pdu::GENERIC_NACK || status == 0) {
            return Err(Malformed::Command(command));
        }
        Ok(match status {
            0 => Incoming::Answer(Outcome::Accepted(GatewayId::new(id))),
            status::NOT_BOUND => Incoming::LoggedOut,
            _ => Incoming::Answer(status::meaning(status).outcome(
                status,
                format!("smpp:{status:#04X}"),
                &self.settings,
            )),
        })
    }

    fn notice(&self, message: ShortMessage) -> Notice {
        if let Some(report) = receipt::read(&message, &self.settings) {
            return Notice::Report(report);
        }
        let part = content::read(&message, &self.settings);
        Notice::Inbound(Inbound {
            from: message.from.text,
            to: message.to.text,
            part,
            id: None,
        })
    }
}

impl Dialect for Smpp {
    type Pdu = Pdu;

    fn request(&self, submission: &Submission<'_>) -> Pdu {
        let LinkSettings { sender, smpp, .. } = &self.settings;
        let from = submission.from.unwrap_or(sender);
        let (from, kind) = match from.strip_prefix('+') {
            _ if from.is_empty() => (from, UNKNOWN),
            _ if !is_number(from) => (from, NAME),
            Some(digits) => (digits, INTERNATIONAL),
            None if from.len() <= LONGEST_SHORT_CODE => (from, SHORT_CODE),
            None => (from, INTERNATIONAL),
        };
        let address = |text: &str, (ton, npi), set_ton: Option<u8>, set_npi: Option<u8>| Address {
            ton: set_ton.unwrap_or(ton),
            npi: set_npi.unwrap_or(npi),
            text: text.into(),
        };
        let expiry = submission.expires_at.filter(|_| self.settings.send_expiry);
        Pdu::SubmitSm(Box::new(ShortMessage {
            service_type: smpp.service_type.clone(),
            from: address(from, kind, smpp.source_ton, smpp.source_npi),
            to: address(submission.to, INTERNATIONAL, smpp.dest_ton, smpp.dest_npi),
            valid_until: expiry
                .map(|moment| wire::time(moment, 0))
                .unwrap_or_default(),
            registered_delivery: self.settings.reports.into(),
            ..content::write(submission.part, &self.settings)
        }))
    }
}

impl shiftwork_call::Protocol for Smpp {
    type Outgoing = Pdu;
    type Incoming = Incoming<Pdu>;

    const IDS: RangeInclusive<u64> = 1..=wire::LAST_SEQUENCE as u64;

    fn frame_len(&self, buffered: &[u8]) -> Result<Option<usize>, BoxError> {
        Ok(wire::frame_len(buffered, pdu::FRAME_LEN)?)
    }

    fn classify(&self, frame: &[u8]) -> Frame {
        let Ok((
            Header {
                command, sequence, ..
            },
            _,
        )) = Header::read(frame)
        else {
            return Frame::Ignore;
        };
        let response = |request, status| Pdu::response(request, status).encode(sequence);
        match command {
            pdu::DELIVER_SM | pdu::DATA_SM => Frame::Request(sequence.into()),
            pdu::ENQUIRE_LINK => Frame::Answer(response(command, 0)),
            pdu::UNBIND => Frame::Goodbye(response(command, 0)),
            pdu::ALERT_NOTIFICATION | pdu::OUTBIND => Frame::Ignore,
            _ if command == pdu::ENQUIRE_LINK | RESPONSE => Frame::Ignore,
            RESPONSE.. => Frame::Reply(sequence.into()),
            _ => Frame::Answer(response(0, status::BAD_COMMAND)),
        }
    }

    fn greeting(&self, id: u64) -> Option<Vec<u8>> {
        let bind = Pdu::Bind {
            role: self.role,
            system_id: self.settings.account.clone(),
            password: self.settings.password.clone(),
            system_type: self.settings.smpp.system_type.clone(),
        };
        Some(bind.encode(id as u32))
    }

    fn check_greeting(&self, _greeting: &[u8], reply: &[u8]) -> Result<(), BoxError> {
        let Header {
            command, status, ..
        } = Header::read(reply)?.0;
        if status != 0 {
            let words = status::meaning(status).words;
            return Err(LoginRefused(format!("{words} (SMPP status {status:#04X})")).into());
        }
        if command != self.role as u32 | RESPONSE {
            return Err(Malformed::Command(command).into());
        }
        Ok(())
    }

    fn heartbeat(&self, id: u64) -> Option<Vec<u8>> {
        Some(Pdu::EnquireLink.encode(id as u32))
    }

    fn goodbye(&self, id: u64) -> Option<Vec<u8>> {
        Some(Pdu::Unbind.encode(id as u32))
    }

    fn encode(&self, id: u64, pdu: &Pdu) -> Result<Vec<u8>, BoxError> {
        Ok(pdu.encode(id as u32))
    }

    fn decode(&self, frame: &[u8]) -> Result<Incoming<Pdu>, BoxError> {
        let header = Header::read(frame)?.0;
        let answer = |status| Pdu::response(header.command, status);
        Ok(match Pdu::decode(frame) {
            Ok(Pdu::Response { id, .. }) => self.answer(header, id)?,
            Ok(Pdu::DeliverSm(message)) => Incoming::Notice {
                notice: self.notice(*message),
                stored: answer(0),
                try_later: Some(answer(status::TRY_LATER)),
            },
            _ => Incoming::Unreadable(answer(status::NEVER_AGAIN)),
        })
    }
}
