//! The application's end of an SMPP link.

use std::ops::RangeInclusive;

use shiftwork_call::{BoxError, Frame};

use super::pdu::{self, Header, Pdu, Role, ShortMessage};
use super::{address, content, receipt, status};
use crate::dialect::{Dialect, Incoming, LoginRefused, Notice};
use crate::id::GatewayId;
use crate::message::{Inbound, Outcome, Submission};
use crate::settings::LinkSettings;
use crate::wire::{self, Malformed, RESPONSE};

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
            from: address::read(&message.from),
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
        let own = sender.as_str().into();
        let expiry = submission.expires_at.filter(|_| self.settings.send_expiry);
        Pdu::SubmitSm(Box::new(ShortMessage {
            service_type: smpp.service_type.clone(),
            from: address::sender(submission.from.unwrap_or(&own), smpp),
            to: address::recipient(submission.to, smpp),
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
