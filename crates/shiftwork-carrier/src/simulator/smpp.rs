//! The gateway's end of an SMPP connection.

use jiff::Timestamp;

use super::speaker::{Content, Notice, Request, Speaker, Submitted, Verdict};
use crate::settings::{LinkSettings, Protocol};
use crate::smpp::pdu::{self, Header, Pdu, Role, ShortMessage};
use crate::smpp::{address, content, status};
use crate::wire::{self, Malformed};

#[derive(Clone)]
pub(super) struct Smsc {
    login: Option<(String, String)>,
    /// The default way to put text into a message.
    text: LinkSettings,
}

impl Smsc {
    pub(super) fn new(login: Option<(String, String)>) -> Self {
        Self {
            login,
            text: LinkSettings::new(Protocol::Smpp, "", "", ""),
        }
    }
}

impl Speaker for Smsc {
    fn fresh(&self) -> Box<dyn Speaker> {
        Box::new(self.clone())
    }

    fn first_id(&self, now: Timestamp) -> u64 {
        now.as_microsecond().unsigned_abs()
    }

    fn id_text(&self, id: u64) -> String {
        format!("{id:x}")
    }

    fn frame_len(&self, buffered: &[u8]) -> Result<Option<usize>, Malformed> {
        wire::frame_len(buffered, pdu::FRAME_LEN)
    }

    fn read(&mut self, frame: &[u8]) -> Result<Request, Malformed> {
        let Header {
            command, sequence, ..
        } = Header::read(frame)?.0;
        let response = |request, status| Pdu::response(request, status).encode(sequence);
        Ok(match Pdu::decode(frame) {
            Ok(Pdu::Bind {
                role,
                system_id,
                password,
                ..
            }) => {
                let known = self
                    .login
                    .as_ref()
                    .is_none_or(|login| (&login.0, &login.1) == (&system_id, &password));
                let welcome = Pdu::Response {
                    request: command,
                    status: 0,
                    id: "shiftwork".into(),
                };
                Request::Login {
                    account: system_id,
                    sends: role != Role::Receiver,
                    receives: role != Role::Transmitter,
                    welcome: known.then(|| welcome.encode(sequence)),
                    refusal: response(command, status::BAD_PASSWORD),
                }
            }
            Ok(Pdu::SubmitSm(message)) => Request::Submit(Submitted {
                sequence,
                part: content::read(&message, &self.text),
                wants_report: message.registered_delivery & 1 == 1,
                from: message.from.text,
                to: vec![address::read(&message.to)],
            }),
            Ok(Pdu::Response {
                request: pdu::DELIVER_SM,
                status,
                ..
            }) => Request::Acknowledge {
                sequence,
                try_later: !matches!(status, 0 | status::NEVER_AGAIN),
            },
            Ok(Pdu::Response { .. }) => Request::Routine(Vec::new()),
            Ok(Pdu::EnquireLink) => Request::Routine(response(command, 0)),
            Ok(Pdu::Unbind) => Request::Logout(response(command, 0)),
            Ok(Pdu::DeliverSm(_)) | Err(Malformed::Command(_)) => {
                Request::Routine(response(0, status::BAD_COMMAND))
            }
            Err(_) => Request::Routine(response(0, status::BAD_LENGTH)),
        })
    }

    fn answer(&self, sequence: u32, verdict: &Verdict) -> Vec<u8> {
        let (id, status) = match verdict {
            Verdict::Accepted(id) => (&id[..], 0),
            Verdict::Throttled => ("", status::THROTTLED),
            Verdict::Error => ("", status::SYSTEM_ERROR),
            Verdict::BadRecipient => ("", status::BAD_RECIPIENT),
            Verdict::Status(status) => ("", *status),
        };
        Pdu::Response {
            request: pdu::SUBMIT_SM,
            status,
            id: id.into(),
        }
        .encode(sequence)
    }

    fn notice(&self, sequence: u32, notice: &Notice) -> Vec<u8> {
        let mut message = match &notice.content {
            Content::Inbound(part) => content::write(part, &self.text),
            Content::Report { id, status, at } => {
                let minute = &wire::time(*at, 0)[..10];
                let delivered = u8::from(*status == "DELIVRD");
                let text = format!(
                    "id:{id} sub:001 dlvrd:{delivered:03} submit date:{minute} done date:{minute} stat:{status} err:000 text:"
                );
                ShortMessage {
                    esm_class: pdu::RECEIPT,
                    text: text.into(),
                    ..ShortMessage::default()
                }
            }
        };
        message.from = address::recipient(&notice.handset, &self.text.smpp);
        message.to.text = notice.application.clone();
        Pdu::DeliverSm(Box::new(message)).encode(sequence)
    }
}
