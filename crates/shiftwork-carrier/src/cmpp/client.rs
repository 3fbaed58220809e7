//! The service provider's end of a CMPP link.

use std::ops::RangeInclusive;

use jiff::Timestamp;
use jiff::tz::Offset;
use shiftwork_call::{BoxError, Frame};

use super::pdu::{self, Content, Deliver, Header, Layout, Pdu, StatusReport, Submit};
use super::{HOURS_EAST, login};
use crate::dialect::{self, Dialect, Fault, Incoming, LoginRefused, Meaning, Notice};
use crate::id::GatewayId;
use crate::message::{Inbound, Outcome, Submission};
use crate::settings::{LinkSettings, Protocol};
use crate::wire::{self, Malformed, RESPONSE};

pub(crate) struct Cmpp {
    settings: LinkSettings,
    layout: Layout,
}

impl Cmpp {
    pub(crate) fn new(settings: &LinkSettings) -> Self {
        let layout = if settings.protocol == Protocol::Cmpp2 {
            Layout::V2
        } else {
            Layout::V3
        };
        Self {
            settings: settings.clone(),
            layout,
        }
    }

    pub(super) fn connect(&self, now: Timestamp) -> Pdu {
        let LinkSettings {
            account,
            password,
            cmpp,
            ..
        } = &self.settings;
        let now = Offset::constant(HOURS_EAST).to_datetime(now);
        let fields = [
            now.month(),
            now.day(),
            now.hour(),
            now.minute(),
            now.second(),
        ];
        let timestamp = fields
            .into_iter()
            .fold(0, |digits, field| digits * 100 + field as u32);
        Pdu::Connect {
            account: account.clone(),
            digest: login::source_digest(account, cmpp.pad_account, password, timestamp),
            version: cmpp.version.unwrap_or(self.layout.version()),
            timestamp,
        }
    }

    fn outcome(&self, id: u64, result: u32) -> Outcome {
        match result {
            0 => Outcome::Accepted(gateway_id(id)),
            _ => meaning(result).outcome(result, format!("cmpp:{result}"), &self.settings),
        }
    }

    fn deliver(&self, frame: &[u8]) -> Result<Incoming<Pdu>, Malformed> {
        let id = Header::read(frame)?.1.u64().unwrap_or(0);
        let answer = |result| Pdu::DeliverResp { id, result };
        let notice = match Pdu::decode(self.layout, frame) {
            Ok(Pdu::Deliver(deliver)) => notice(*deliver, &self.settings).ok(),
            _ => None,
        };
        Ok(match notice {
            Some(notice) => Incoming::Notice {
                notice,
                stored: answer(0),
                // The standard has a gateway resend only what goes unanswered.
                try_later: None,
            },
            None => Incoming::Unreadable(answer(pdu::MALFORMED)),
        })
    }
}

impl Dialect for Cmpp {
    type Pdu = Pdu;

    fn request(&self, submission: &Submission<'_>) -> Pdu {
        let LinkSettings {
            account,
            sender,
            cmpp,
            ..
        } = &self.settings;
        let (total, number) = submission.part.place();
        let expiry = submission.expires_at.filter(|_| self.settings.send_expiry);
        Pdu::Submit(Box::new(Submit {
            total,
            number,
            wants_report: self.settings.reports,
            level: cmpp.level,
            service_id: cmpp.service_id.clone(),
            fee_user_type: cmpp.fee_user_type,
            sp_id: cmpp.sp_id.as_ref().unwrap_or(account).clone(),
            fee_type: cmpp.fee_type.clone(),
            fee_code: cmpp.fee_code.clone(),
            valid_until: expiry
                .map(|moment| wire::time(moment, HOURS_EAST))
                .unwrap_or_default(),
            from: submission.from.map_or(sender, |from| &from.text).clone(),
            to: vec![submission.to.text.clone()],
            content: Content::new(submission.part),
        }))
    }
}

impl shiftwork_call::Protocol for Cmpp {
    type Outgoing = Pdu;
    type Incoming = Incoming<Pdu>;

    const IDS: RangeInclusive<u64> = 1..=wire::LAST_SEQUENCE as u64;

    fn frame_len(&self, buffered: &[u8]) -> Result<Option<usize>, BoxError> {
        Ok(wire::frame_len(buffered, pdu::FRAME_LEN)?)
    }

    fn classify(&self, frame: &[u8]) -> Frame {
        let Ok((Header { command, sequence }, _)) = Header::read(frame) else {
            return Frame::Ignore;
        };
        match command {
            pdu::DELIVER => Frame::Request(sequence.into()),
            pdu::ACTIVE_TEST => Frame::Answer(Pdu::ActiveTestResp.encode(self.layout, sequence)),
            pdu::TERMINATE => Frame::Goodbye(Pdu::TerminateResp.encode(self.layout, sequence)),
            pdu::CONNECT_RESP | pdu::SUBMIT_RESP | pdu::TERMINATE_RESP => {
                Frame::Reply(sequence.into())
            }
            _ => Frame::Ignore,
        }
    }

    fn greeting(&self, id: u64) -> Option<Vec<u8>> {
        Some(
            self.connect(Timestamp::now())
                .encode(self.layout, id as u32),
        )
    }

    fn check_greeting(&self, greeting: &[u8], reply: &[u8]) -> Result<(), BoxError> {
        let (Pdu::Connect { digest: ours, .. }, Pdu::ConnectResp { status, digest, .. }) = (
            Pdu::decode(self.layout, greeting)?,
            Pdu::decode(self.layout, reply)?,
        ) else {
            return Err(Malformed::Command(Header::read(reply)?.0.command).into());
        };
        if status != 0 {
            return Err(
                LoginRefused(format!("{} (CMPP status {status})", login_refusal(status))).into(),
            );
        }
        // Gateways differ over the width of the status that they hash.
        let proves =
            |layout| login::gateway_digest(layout, &ours, &self.settings.password) == digest;
        if self.settings.cmpp.verify_gateway && !proves(Layout::V2) && !proves(Layout::V3) {
            return Err(
                "it did not prove that it knows the password, as `cmpp.verify_gateway` demands"
                    .into(),
            );
        }
        Ok(())
    }

    fn heartbeat(&self, id: u64) -> Option<Vec<u8>> {
        Some(Pdu::ActiveTest.encode(self.layout, id as u32))
    }

    fn goodbye(&self, id: u64) -> Option<Vec<u8>> {
        Some(Pdu::Terminate.encode(self.layout, id as u32))
    }

    fn encode(&self, id: u64, pdu: &Pdu) -> Result<Vec<u8>, BoxError> {
        Ok(pdu.encode(self.layout, id as u32))
    }

    fn decode(&self, frame: &[u8]) -> Result<Incoming<Pdu>, BoxError> {
        let command = Header::read(frame)?.0.command;
        if command & RESPONSE == 0 {
            return Ok(self.deliver(frame)?);
        }
        match Pdu::decode(self.layout, frame)? {
            Pdu::SubmitResp { id, result } => Ok(Incoming::Answer(self.outcome(id, result))),
            _ => Err(Malformed::Command(command).into()),
        }
    }
}

fn gateway_id(id: u64) -> GatewayId {
    GatewayId::new(id.to_string())
}

fn notice(deliver: Deliver, link: &LinkSettings) -> Result<Notice, Malformed> {
    let Deliver {
        id,
        from,
        to,
        is_report,
        content,
        ..
    } = deliver;
    if !is_report {
        let id = (id != 0).then(|| id.to_string());
        return Ok(Notice::Inbound(Inbound {
            from: from.as_str().into(),
            to,
            part: content.part(),
            id,
        }));
    }
    let StatusReport {
        id,
        stat,
        submitted,
        done,
        to,
        smsc_sequence,
    } = StatusReport::decode(&content)?;
    let raw = format!(
        "id:{id} stat:{stat} submitted:{submitted} done:{done} to:{to} sequence:{smsc_sequence}"
    );
    let recipient = if to.is_empty() { from } else { to };
    Ok(Notice::Report(dialect::report(
        gateway_id(id),
        recipient.as_str().into(),
        stat,
        raw,
        link,
    )))
}

fn login_refusal(status: u32) -> &'static str {
    match status {
        1 => "it found the login malformed",
        2 => "the account is unknown, or this machine's address is not on its allow list",
        3 => "the account or password is wrong",
        4 => "it does not speak this version of CMPP; try protocol = \"cmpp2\"",
        _ => "it gave a reason of its own, which is often too many connections",
    }
}

fn meaning(result: u32) -> Meaning {
    let (fault, words) = match result {
        pdu::MALFORMED => (Fault::Account, "the gateway found the submission malformed"),
        2 => (Fault::Account, "the gateway does not take submissions"),
        // A sequence number is never sent twice, so no earlier copy can have been accepted.
        3 => (
            Fault::Passing,
            "the gateway found the sequence number repeated",
        ),
        4 => (Fault::Message, "the message's length is wrong"),
        5 => (Fault::Account, "the fee code is wrong: see `cmpp.fee_code`"),
        6 => (Fault::Message, "the text is too long"),
        7 => (
            Fault::Account,
            "the service id is wrong: see `cmpp.service_id`",
        ),
        pdu::FLOW_CONTROL => (Fault::TooFast, "the gateway is throttling this account"),
        9 => (
            Fault::Account,
            "the gateway does not serve the charged number",
        ),
        10 => (Fault::Account, "the sender is not allowed"),
        11 => (Fault::Account, "the SP id is wrong: see `cmpp.sp_id`"),
        12 => (Fault::Account, "the charged number is wrong"),
        13 => (Fault::Message, "the recipient's number is not valid"),
        _ => return Meaning::UNKNOWN,
    };
    Meaning { fault, words }
}
