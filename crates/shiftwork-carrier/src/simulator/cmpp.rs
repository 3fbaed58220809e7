//! The gateway's end of a CMPP connection.

use jiff::Timestamp;
use jiff::tz::Offset;

use super::speaker::{Content, Notice, Request, Speaker, Submitted, Verdict};
use crate::cmpp::pdu::{self, Deliver, Header, Layout, Pdu, StatusReport};
use crate::cmpp::{HOURS_EAST, login};
use crate::wire::{self, Malformed};

const WRONG_PASSWORD: u32 = 3;

#[derive(Clone)]
pub(super) struct Ismg {
    login: Option<(String, String)>,
    layout: Layout,
}

impl Ismg {
    pub(super) fn new(login: Option<(String, String)>) -> Self {
        Self {
            login,
            layout: Layout::V3,
        }
    }

    /// The digest that lets this login in. A short account may be hashed with or without padding.
    fn admit(&self, account: &str, digest: &[u8; 16], timestamp: u32) -> Option<[u8; 16]> {
        let Some((known, password)) = &self.login else {
            return Some([0; 16]);
        };
        let proves = |padded| login::source_digest(account, padded, password, timestamp) == *digest;
        (account == known && (proves(true) || proves(false)))
            .then(|| login::gateway_digest(self.layout, digest, password))
    }
}

impl Speaker for Ismg {
    fn fresh(&self) -> Box<dyn Speaker> {
        Box::new(self.clone())
    }

    fn first_id(&self, now: Timestamp) -> u64 {
        let now = Offset::constant(HOURS_EAST).to_datetime(now);
        let time = [
            (now.month(), 60),
            (now.day(), 55),
            (now.hour(), 50),
            (now.minute(), 44),
            (now.second(), 38),
        ];
        // The microseconds stand in for the gateway's code.
        let code = (now.subsec_nanosecond() as u64 / 1000) << 16;
        time.into_iter()
            .fold(code, |id, (field, shift)| id | (field as u64) << shift)
    }

    fn id_text(&self, id: u64) -> String {
        id.to_string()
    }

    fn frame_len(&self, buffered: &[u8]) -> Result<Option<usize>, Malformed> {
        wire::frame_len(buffered, pdu::FRAME_LEN)
    }

    fn read(&mut self, frame: &[u8]) -> Result<Request, Malformed> {
        let Header { command, sequence } = Header::read(frame)?.0;
        Ok(match Pdu::decode(self.layout, frame)? {
            Pdu::Connect {
                account,
                digest,
                version,
                timestamp,
            } => {
                self.layout = if version < Layout::V3.version() {
                    Layout::V2
                } else {
                    Layout::V3
                };
                let version = self.layout.version();
                let answer = |status, digest| {
                    Pdu::ConnectResp {
                        status,
                        digest,
                        version,
                    }
                    .encode(self.layout, sequence)
                };
                Request::Login {
                    welcome: self
                        .admit(&account, &digest, timestamp)
                        .map(|digest| answer(0, digest)),
                    refusal: answer(WRONG_PASSWORD, [0; 16]),
                    account,
                    sends: true,
                    receives: true,
                }
            }
            Pdu::Submit(submit) => Request::Submit(Submitted {
                sequence,
                part: submit.content.part(),
                from: submit.from,
                to: submit.to.iter().map(|to| to.as_str().into()).collect(),
                wants_report: submit.wants_report,
            }),
            Pdu::DeliverResp { result, .. } => Request::Acknowledge {
                sequence,
                try_later: result == pdu::FLOW_CONTROL,
            },
            Pdu::ActiveTest => Request::Routine(Pdu::ActiveTestResp.encode(self.layout, sequence)),
            Pdu::ActiveTestResp => Request::Routine(Vec::new()),
            Pdu::Terminate => Request::Logout(Pdu::TerminateResp.encode(self.layout, sequence)),
            _ => return Err(Malformed::Command(command)),
        })
    }

    fn answer(&self, sequence: u32, verdict: &Verdict) -> Vec<u8> {
        let (id, result) = match verdict {
            Verdict::Accepted(id) => (id.parse().unwrap_or(0), 0),
            Verdict::Throttled => (0, pdu::FLOW_CONTROL),
            // "Sequence number repeated" is CMPP's only other answer that is worth a retry.
            Verdict::Error => (0, 3),
            Verdict::BadRecipient => (0, 13),
            Verdict::Status(result) => (0, *result),
        };
        Pdu::SubmitResp { id, result }.encode(self.layout, sequence)
    }

    fn notice(&self, sequence: u32, notice: &Notice) -> Vec<u8> {
        let content = match &notice.content {
            Content::Inbound(part) => pdu::Content::new(part),
            Content::Report { id, status, at } => {
                let minute = wire::time(*at, HOURS_EAST)[..10].to_string();
                let report = StatusReport {
                    id: id.parse().unwrap_or(0),
                    stat: status.to_string(),
                    submitted: minute.clone(),
                    done: minute,
                    to: notice.handset.text.clone(),
                    smsc_sequence: 0,
                };
                report.encode(self.layout)
            }
        };
        let deliver = Deliver {
            id: notice.id,
            to: notice.application.clone(),
            service_id: String::new(),
            from: notice.handset.text.clone(),
            is_report: matches!(notice.content, Content::Report { .. }),
            content,
        };
        Pdu::Deliver(Box::new(deliver)).encode(self.layout, sequence)
    }
}
