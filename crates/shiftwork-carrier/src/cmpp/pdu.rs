//! CMPP's frames, for both ends of a link.
//!
//! Writing follows the standard. Reading goes by a frame's length wherever gateways are known to
//! use the other version's layout, and never needs the reserved bytes at a frame's end.

use std::ops::RangeInclusive;

use crate::text::{Encoding, Part, flash_scheme, header, is_flash_scheme};
use crate::wire::{Malformed, RESPONSE, Reader, Writer};

/// The largest legal frame has about 3,500 bytes.
pub(crate) const FRAME_LEN: RangeInclusive<usize> = 12..=4096;

pub(crate) const CONNECT: u32 = 1;
pub(crate) const TERMINATE: u32 = 2;
pub(crate) const SUBMIT: u32 = 4;
pub(crate) const DELIVER: u32 = 5;
pub(crate) const ACTIVE_TEST: u32 = 8;
pub(crate) const CONNECT_RESP: u32 = CONNECT | RESPONSE;
pub(crate) const TERMINATE_RESP: u32 = TERMINATE | RESPONSE;
pub(crate) const SUBMIT_RESP: u32 = SUBMIT | RESPONSE;
pub(crate) const DELIVER_RESP: u32 = DELIVER | RESPONSE;
pub(crate) const ACTIVE_TEST_RESP: u32 = ACTIVE_TEST | RESPONSE;

/// Results, in the responses to SUBMIT and DELIVER.
pub(crate) const MALFORMED: u32 = 1;
pub(crate) const FLOW_CONTROL: u32 = 8;

/// The two versions differ only in the widths of some fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Layout {
    V2,
    V3,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Header {
    pub(crate) command: u32,
    pub(crate) sequence: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Pdu {
    Connect {
        account: String,
        digest: [u8; 16],
        version: u8,
        timestamp: u32,
    },
    ConnectResp {
        status: u32,
        digest: [u8; 16],
        version: u8,
    },
    Submit(Box<Submit>),
    SubmitResp {
        id: u64,
        result: u32,
    },
    Deliver(Box<Deliver>),
    DeliverResp {
        id: u64,
        result: u32,
    },
    ActiveTest,
    ActiveTestResp,
    Terminate,
    TerminateResp,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Submit {
    pub(crate) total: u8,
    pub(crate) number: u8,
    pub(crate) wants_report: bool,
    pub(crate) level: u8,
    pub(crate) service_id: String,
    pub(crate) fee_user_type: u8,
    pub(crate) sp_id: String,
    pub(crate) fee_type: String,
    pub(crate) fee_code: String,
    pub(crate) valid_until: String,
    pub(crate) from: String,
    pub(crate) to: Vec<String>,
    pub(crate) content: Content,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Deliver {
    pub(crate) id: u64,
    pub(crate) to: String,
    pub(crate) service_id: String,
    pub(crate) from: String,
    pub(crate) is_report: bool,
    pub(crate) content: Content,
}

/// TP_udhi, Msg_Fmt and Msg_Content.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Content {
    pub(crate) has_header: bool,
    pub(crate) format: u8,
    pub(crate) bytes: Vec<u8>,
}

/// The content of a DELIVER that is a report.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct StatusReport {
    pub(crate) id: u64,
    pub(crate) stat: String,
    pub(crate) submitted: String,
    pub(crate) done: String,
    pub(crate) to: String,
    pub(crate) smsc_sequence: u32,
}

impl Layout {
    pub(crate) fn version(self) -> u8 {
        self.either(0x20, 0x30)
    }

    pub(super) fn write_status(self, out: &mut Writer, status: u32) {
        match self {
            Self::V2 => out.u8(status.try_into().unwrap_or(u8::MAX)),
            Self::V3 => out.u32(status),
        };
    }

    fn read_status(self, body: &mut Reader<'_>) -> Result<u32, Malformed> {
        match self {
            Self::V2 => body.u8().map(u32::from),
            Self::V3 => body.u32(),
        }
    }

    /// The layout of a body that has `v3_len` bytes in 3.0, and fewer in 2.0.
    fn of(body: &Reader<'_>, v3_len: usize) -> Self {
        if body.0.len() >= v3_len {
            Self::V3
        } else {
            Self::V2
        }
    }

    pub(super) fn number_len(self) -> usize {
        self.either(21, 32)
    }

    /// The width of the byte by which 3.0 marks a number as a pseudonym.
    pub(super) fn number_type_len(self) -> usize {
        self.either(0, 1)
    }

    /// The width of Reserve in 2.0, and of LinkID in 3.0.
    fn tail_len(self) -> usize {
        self.either(8, 20)
    }

    fn either<T>(self, v2: T, v3: T) -> T {
        if self == Self::V2 { v2 } else { v3 }
    }
}

impl Header {
    pub(crate) fn read(frame: &[u8]) -> Result<(Self, Reader<'_>), Malformed> {
        let ([command, sequence], body) = Reader::frame(frame)?;
        Ok((Self { command, sequence }, body))
    }
}

impl Pdu {
    pub(crate) fn encode(&self, layout: Layout, sequence: u32) -> Vec<u8> {
        let mut out = Writer::frame(&[self.command(), sequence]);
        match self {
            Self::Connect {
                account,
                digest,
                version,
                timestamp,
            } => {
                out.padded(account, 6)
                    .bytes(digest)
                    .u8(*version)
                    .u32(*timestamp);
            }
            Self::ConnectResp {
                status,
                digest,
                version,
            } => {
                layout.write_status(&mut out, *status);
                out.bytes(digest).u8(*version);
            }
            Self::Submit(submit) => submit.write(layout, &mut out),
            Self::Deliver(deliver) => deliver.write(layout, &mut out),
            Self::SubmitResp { id, result } | Self::DeliverResp { id, result } => {
                layout.write_status(out.u64(*id), *result);
            }
            Self::ActiveTestResp => {
                out.u8(0);
            }
            Self::ActiveTest | Self::Terminate | Self::TerminateResp => {}
        }
        out.finish()
    }

    pub(crate) fn decode(layout: Layout, frame: &[u8]) -> Result<Self, Malformed> {
        let (header, mut body) = Header::read(frame)?;
        Ok(match header.command {
            CONNECT => Self::Connect {
                account: body.padded(6)?,
                digest: body.array()?,
                version: body.u8()?,
                timestamp: body.u32()?,
            },
            CONNECT_RESP => {
                // A refusal's authenticator is empty, which some gateways take to mean left out.
                let layout = match body.0.len() {
                    4 | 5 | 20.. => Layout::V3,
                    _ => Layout::V2,
                };
                Self::ConnectResp {
                    status: layout.read_status(&mut body)?,
                    digest: body.array().unwrap_or_default(),
                    version: body.u8().unwrap_or_default(),
                }
            }
            SUBMIT => Self::Submit(Box::new(Submit::read(layout, body)?)),
            DELIVER => Self::Deliver(Box::new(Deliver::read(layout, body)?)),
            SUBMIT_RESP => Self::SubmitResp {
                id: body.u64()?,
                result: Layout::of(&body, 4).read_status(&mut body)?,
            },
            DELIVER_RESP => Self::DeliverResp {
                id: body.u64()?,
                result: Layout::of(&body, 4).read_status(&mut body)?,
            },
            ACTIVE_TEST => Self::ActiveTest,
            ACTIVE_TEST_RESP => Self::ActiveTestResp,
            TERMINATE => Self::Terminate,
            TERMINATE_RESP => Self::TerminateResp,
            other => return Err(Malformed::Command(other)),
        })
    }

    fn command(&self) -> u32 {
        match self {
            Self::Connect { .. } => CONNECT,
            Self::ConnectResp { .. } => CONNECT_RESP,
            Self::Submit(_) => SUBMIT,
            Self::SubmitResp { .. } => SUBMIT_RESP,
            Self::Deliver(_) => DELIVER,
            Self::DeliverResp { .. } => DELIVER_RESP,
            Self::ActiveTest => ACTIVE_TEST,
            Self::ActiveTestResp => ACTIVE_TEST_RESP,
            Self::Terminate => TERMINATE,
            Self::TerminateResp => TERMINATE_RESP,
        }
    }
}

impl Submit {
    fn write(&self, layout: Layout, out: &mut Writer) {
        out.u64(0)
            .u8(self.total)
            .u8(self.number)
            .u8(self.wants_report.into())
            .u8(self.level);
        out.padded(&self.service_id, 10).u8(self.fee_user_type);
        // Fee_terminal_Id, its type, and TP_pId.
        out.padded("", layout.number_len() + layout.number_type_len() + 1);
        out.u8(self.content.has_header.into())
            .u8(self.content.format);
        out.padded(&self.sp_id, 6)
            .padded(&self.fee_type, 2)
            .padded(&self.fee_code, 6);
        out.padded(&self.valid_until, 17).padded("", 17);
        out.padded(&self.from, 21).u8(self.to.len() as u8);
        for to in &self.to {
            out.padded(to, layout.number_len());
        }
        out.padded("", layout.number_type_len());
        out.counted(&self.content.bytes)
            .padded("", layout.tail_len());
    }

    fn read(layout: Layout, mut body: Reader<'_>) -> Result<Self, Malformed> {
        body.u64()?;
        let [total, number, wants_report, level] = body.array()?;
        let (service_id, fee_user_type) = (body.padded(10)?, body.u8()?);
        body.bytes(layout.number_len() + layout.number_type_len())?;
        let [_pid, has_header, format] = body.array()?;
        let (sp_id, fee_type, fee_code) = (body.padded(6)?, body.padded(2)?, body.padded(6)?);
        let (valid_until, _send_at, from) = (body.padded(17)?, body.bytes(17)?, body.padded(21)?);
        let to = (0..body.u8()?)
            .map(|_| body.padded(layout.number_len()))
            .collect::<Result<_, _>>()?;
        body.bytes(layout.number_type_len())?;
        let content = Content {
            has_header: has_header != 0,
            format,
            bytes: body.counted()?.into(),
        };
        let wants_report = wants_report == 1;
        Ok(Self {
            total,
            number,
            wants_report,
            level,
            service_id,
            fee_user_type,
            sp_id,
            fee_type,
            fee_code,
            valid_until,
            from,
            to,
            content,
        })
    }
}

impl Deliver {
    fn write(&self, layout: Layout, out: &mut Writer) {
        out.u64(self.id)
            .padded(&self.to, 21)
            .padded(&self.service_id, 10);
        out.u8(0)
            .u8(self.content.has_header.into())
            .u8(self.content.format);
        out.padded(&self.from, layout.number_len())
            .padded("", layout.number_type_len());
        out.u8(self.is_report.into())
            .counted(&self.content.bytes)
            .padded("", layout.tail_len());
    }

    fn read(layout: Layout, mut body: Reader<'_>) -> Result<Self, Malformed> {
        let (id, to, service_id) = (body.u64()?, body.padded(21)?, body.padded(10)?);
        let [_pid, has_header, format] = body.array()?;
        let from = body.padded(layout.number_len())?;
        body.bytes(layout.number_type_len())?;
        let is_report = body.u8()? == 1;
        let content = Content {
            has_header: has_header != 0,
            format,
            bytes: body.counted()?.into(),
        };
        Ok(Self {
            id,
            to,
            service_id,
            from,
            is_report,
            content,
        })
    }
}

impl Content {
    pub(crate) fn new(part: &Part) -> Self {
        let format = match part.encoding {
            // The standard has no class. Gateways that offer flash messages take the scheme here.
            encoding if part.flash => flash_scheme(encoding),
            Encoding::Ascii => 0,
            Encoding::Ucs2 => 8,
            Encoding::Gbk => 15,
            _ => 4,
        };
        let mut bytes = part
            .concat
            .map_or(Vec::new(), |concat| header::narrow(concat).into());
        bytes.extend(&part.bytes);
        Self {
            has_header: part.concat.is_some(),
            format,
            bytes,
        }
    }

    pub(crate) fn part(&self) -> Part {
        let encoding = match self.format {
            0 => Encoding::Ascii,
            8 | 9 => Encoding::Ucs2,
            15 => Encoding::Gbk,
            // Where GSM has its own alphabet, CMPP has ASCII.
            scheme => Encoding::of_scheme(scheme, Encoding::Ascii),
        };
        let (header, text) = match self.has_header {
            true => header::strip(&self.bytes),
            false => (header::Header::default(), &self.bytes[..]),
        };
        Part {
            flash: is_flash_scheme(self.format),
            ..header.part(encoding, text.into())
        }
    }
}

impl StatusReport {
    pub(crate) fn encode(&self, layout: Layout) -> Content {
        let mut out = Writer::default();
        out.u64(self.id)
            .padded(&self.stat, 7)
            .padded(&self.submitted, 10)
            .padded(&self.done, 10);
        out.padded(&self.to, layout.number_len())
            .u32(self.smsc_sequence);
        Content {
            has_header: false,
            format: 0,
            bytes: out.0,
        }
    }

    pub(crate) fn decode(content: &Content) -> Result<Self, Malformed> {
        // A gateway may also copy TP_udhi from the submission, and send no header.
        let (_, rest) = header::strip(&content.bytes);
        let is_report = |bytes: &[u8]| matches!(bytes.len(), 60 | 71);
        let has_header = content.has_header && is_report(rest) && !is_report(&content.bytes);
        let mut body = Reader(if has_header { rest } else { &content.bytes });
        let layout = Layout::of(&body, 71);
        Ok(Self {
            id: body.u64()?,
            stat: body.padded(7)?,
            submitted: body.padded(10)?,
            done: body.padded(10)?,
            to: body.padded(layout.number_len())?,
            smsc_sequence: body.u32()?,
        })
    }
}
