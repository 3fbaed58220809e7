//! SMPP's frames, for both ends of a link.
//!
//! Writing follows the standard. Reading takes what gateways really send: bodies that are missing
//! or have extra bytes, strings that are too long or lack their NUL, and parameters cut short.

use std::ops::RangeInclusive;

use crate::wire::{Malformed, RESPONSE, Reader, Writer};

/// Room for the longest parameter, of 64 KiB, and the fields around it.
pub(crate) const FRAME_LEN: RangeInclusive<usize> = 16..=72 * 1024;

pub(crate) const GENERIC_NACK: u32 = RESPONSE;
pub(crate) const SUBMIT_SM: u32 = 0x04;
pub(crate) const DELIVER_SM: u32 = 0x05;
pub(crate) const UNBIND: u32 = 0x06;
pub(crate) const OUTBIND: u32 = 0x0B;
pub(crate) const ENQUIRE_LINK: u32 = 0x15;
pub(crate) const ALERT_NOTIFICATION: u32 = 0x102;
pub(crate) const DATA_SM: u32 = 0x103;

pub(crate) const RECEIPTED_MESSAGE_ID: u16 = 0x001E;
pub(crate) const SAR_REFERENCE: u16 = 0x020C;
pub(crate) const SAR_TOTAL: u16 = 0x020E;
pub(crate) const SAR_NUMBER: u16 = 0x020F;
pub(crate) const NETWORK_ERROR_CODE: u16 = 0x0423;
pub(crate) const MESSAGE_PAYLOAD: u16 = 0x0424;
pub(crate) const MESSAGE_STATE: u16 = 0x0427;

/// The bits of esm_class that give a message's type, and three of the types.
pub(crate) const MESSAGE_TYPE: u8 = 0x3C;
pub(crate) const RECEIPT: u8 = 0x04;
/// By the standard a handset sends this, but some gateways mark their receipts so.
pub(crate) const DELIVERY_ACKNOWLEDGEMENT: u8 = 0x08;
/// An answer that the handset's user chose or wrote.
pub(crate) const USER_ACKNOWLEDGEMENT: u8 = 0x10;
/// The bit of esm_class that says that the text starts with a header.
pub(crate) const HAS_HEADER: u8 = 0x40;

const INTERFACE_VERSION: u8 = 0x34;

/// What a connection is bound as. Each value is the command that binds so.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Receiver = 0x01,
    Transmitter = 0x02,
    Transceiver = 0x09,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Header {
    pub(crate) command: u32,
    pub(crate) status: u32,
    pub(crate) sequence: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Pdu {
    Bind {
        role: Role,
        system_id: String,
        password: String,
        system_type: String,
    },
    SubmitSm(Box<ShortMessage>),
    /// A data_sm is read as this too.
    DeliverSm(Box<ShortMessage>),
    EnquireLink,
    Unbind,
    /// The response to `request`, or a generic_nack if that is 0. `id` is the system_id of a
    /// bind's, and the message_id of a message's.
    Response {
        request: u32,
        status: u32,
        id: String,
    },
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct ShortMessage {
    pub(crate) service_type: String,
    pub(crate) from: Address,
    pub(crate) to: Address,
    pub(crate) esm_class: u8,
    pub(crate) valid_until: String,
    pub(crate) registered_delivery: u8,
    pub(crate) data_coding: u8,
    pub(crate) text: Vec<u8>,
    pub(crate) parameters: Vec<(u16, Vec<u8>)>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Address {
    pub(crate) ton: u8,
    pub(crate) npi: u8,
    pub(crate) text: String,
}

impl Role {
    fn of(command: u32) -> Option<Self> {
        let roles = [Self::Receiver, Self::Transmitter, Self::Transceiver];
        roles.into_iter().find(|&role| role as u32 == command)
    }
}

impl Header {
    pub(crate) fn read(frame: &[u8]) -> Result<(Self, Reader<'_>), Malformed> {
        let ([command, status, sequence], body) = Reader::frame(frame)?;
        Ok((
            Self {
                command,
                status,
                sequence,
            },
            body,
        ))
    }
}

impl Pdu {
    /// A response that carries no id.
    pub(crate) fn response(request: u32, status: u32) -> Self {
        Self::Response {
            request,
            status,
            id: String::new(),
        }
    }

    pub(crate) fn encode(&self, sequence: u32) -> Vec<u8> {
        let (command, status) = match self {
            Self::Bind { role, .. } => (*role as u32, 0),
            Self::SubmitSm(_) => (SUBMIT_SM, 0),
            Self::DeliverSm(_) => (DELIVER_SM, 0),
            Self::EnquireLink => (ENQUIRE_LINK, 0),
            Self::Unbind => (UNBIND, 0),
            Self::Response {
                request, status, ..
            } => (request | RESPONSE, *status),
        };
        let mut out = Writer::frame(&[command, status, sequence]);
        match self {
            Self::Bind {
                system_id,
                password,
                system_type,
                ..
            } => {
                out.terminated(system_id)
                    .terminated(password)
                    .terminated(system_type);
                // No address range.
                out.u8(INTERFACE_VERSION).u8(0).u8(0).terminated("");
            }
            Self::SubmitSm(message) | Self::DeliverSm(message) => message.write(&mut out),
            Self::Response { request, id, .. } if has_id(*request, status) => {
                out.terminated(id);
            }
            Self::EnquireLink | Self::Unbind | Self::Response { .. } => {}
        }
        out.finish()
    }

    pub(crate) fn decode(frame: &[u8]) -> Result<Self, Malformed> {
        let (
            Header {
                command, status, ..
            },
            mut body,
        ) = Header::read(frame)?;
        Ok(match command {
            SUBMIT_SM => Self::SubmitSm(Box::new(ShortMessage::read(command, body)?)),
            DELIVER_SM | DATA_SM => Self::DeliverSm(Box::new(ShortMessage::read(command, body)?)),
            ENQUIRE_LINK => Self::EnquireLink,
            UNBIND => Self::Unbind,
            RESPONSE.. => Self::Response {
                request: command - RESPONSE,
                status,
                id: body.terminated(),
            },
            _ => Self::Bind {
                role: Role::of(command).ok_or(Malformed::Command(command))?,
                system_id: body.terminated(),
                password: body.terminated(),
                system_type: body.terminated(),
            },
        })
    }
}

fn has_id(request: u32, status: u32) -> bool {
    let if_accepted = request == SUBMIT_SM || Role::of(request).is_some();
    matches!(request, DELIVER_SM | DATA_SM) || (if_accepted && status == 0)
}

impl ShortMessage {
    pub(crate) fn parameter(&self, tag: u16) -> Option<&[u8]> {
        self.parameters
            .iter()
            .find(|found| found.0 == tag)
            .map(|found| &found.1[..])
    }

    /// The text with any header, from whichever of its two places it is in.
    pub(crate) fn user_data(&self) -> &[u8] {
        self.parameter(MESSAGE_PAYLOAD)
            .filter(|_| self.text.is_empty())
            .unwrap_or(&self.text)
    }

    fn write(&self, out: &mut Writer) {
        out.terminated(&self.service_type);
        for address in [&self.from, &self.to] {
            out.u8(address.ton)
                .u8(address.npi)
                .terminated(&address.text);
        }
        // No protocol id, priority or schedule; replace nothing; no canned message.
        out.u8(self.esm_class)
            .u8(0)
            .u8(0)
            .terminated("")
            .terminated(&self.valid_until);
        out.u8(self.registered_delivery)
            .u8(0)
            .u8(self.data_coding)
            .u8(0)
            .counted(&self.text);
        for (tag, value) in &self.parameters {
            out.u16(*tag).u16(value.len() as u16).bytes(value);
        }
    }

    fn read(command: u32, mut body: Reader<'_>) -> Result<Self, Malformed> {
        let mut message = Self {
            service_type: body.terminated(),
            from: Address::read(&mut body)?,
            to: Address::read(&mut body)?,
            esm_class: body.u8()?,
            ..Self::default()
        };
        if command == DATA_SM {
            [message.registered_delivery, message.data_coding] = body.array()?;
        } else {
            let ([_protocol, _priority], _schedule) = (body.array()?, body.terminated());
            message.valid_until = body.terminated();
            [message.registered_delivery, _, message.data_coding, _] = body.array()?;
            message.text = body.counted()?.into();
        }
        while let (Ok(tag), Ok(len)) = (body.u16(), body.u16()) {
            let value = body.bytes(usize::from(len).min(body.0.len()))?;
            message.parameters.push((tag, value.into()));
        }
        Ok(message)
    }
}

impl Address {
    fn read(body: &mut Reader<'_>) -> Result<Self, Malformed> {
        Ok(Self {
            ton: body.u8()?,
            npi: body.u8()?,
            text: body.terminated(),
        })
    }
}
