//! Dubbo2 frames: a 16-byte header, then the body.
//!
//! | Bytes | Field |
//! |---|---|
//! | 0-1 | `da bb` |
//! | 2 | flags, and in the low five bits the serialization |
//! | 3 | a reply's status |
//! | 4-11 | the request's id |
//! | 12-15 | the body's length |

use std::time::Duration;

use shiftwork_call::{BoxError, ClientBuilder, Connector, Frame, Protocol};

use crate::error::{Error, Status};
use crate::hessian::Encoder;
use crate::response::{self, HESSIAN, OK, Response};

pub(crate) const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const PAYLOAD: usize = 8 << 20;

const HEADER_LEN: usize = 16;
const MAGIC: [u8; 2] = [0xda, 0xbb];

const REQUEST: u8 = 0x80;
const TWO_WAY: u8 = 0x40;
const EVENT: u8 = 0x20;
const SERIALIZATION: u8 = 0x1f;

/// The body of a heartbeat and of its reply.
const NULL: &[u8] = b"N";
/// Set in the id of the heartbeat that greets, whose reply is the only one that is waited for.
const GREETING: u64 = 1 << 63;

/// The Dubbo2 protocol, as [`Client::builder`](crate::Client::builder) hands it to the call client.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Dubbo {
    /// A connection is not used until the provider has answered a heartbeat on it. One that is
    /// shutting down still accepts connections and then drops them, and a call written to such a
    /// connection could not be told from one that ran.
    pub(crate) greets: bool,
}

/// A call's body. Only a [`Service`](crate::Service) makes one, and it is outside the
/// compatibility promise.
#[doc(hidden)]
#[derive(Debug)]
pub struct Request {
    pub(crate) body: Vec<u8>,
    pub(crate) wants_reply: bool,
}

struct Header {
    flags: u8,
    status: u8,
    id: u64,
    body_len: u32,
}

/// A connection's builder, with the defaults of Dubbo's own consumer.
pub(crate) fn builder(
    connector: &Connector,
    address: &str,
    protocol: Dubbo,
) -> ClientBuilder<Dubbo> {
    connector
        .client(address, protocol)
        .timeout(Duration::from_secs(1))
        .connect_timeout(CONNECT_TIMEOUT)
        .heartbeat(Duration::from_secs(60), Duration::from_secs(180))
        .max_frame(HEADER_LEN + PAYLOAD)
}

impl Protocol for Dubbo {
    type Outgoing = Request;
    type Incoming = Result<Response, Error>;

    fn frame_len(&self, buffered: &[u8]) -> Result<Option<usize>, BoxError> {
        if buffered
            .iter()
            .zip(MAGIC)
            .any(|(&byte, magic)| byte != magic)
        {
            return Err(
                "the peer does not speak Dubbo2; a Triple or HTTP port cannot be used".into(),
            );
        }
        Ok(Header::split(buffered)
            .map(|(header, _)| HEADER_LEN.saturating_add(header.body_len as usize)))
    }

    fn classify(&self, bytes: &[u8]) -> Frame {
        let Some((Header { flags, id, .. }, body)) = Header::split(bytes) else {
            return Frame::Ignore;
        };
        let has = |flag: u8| flags & flag != 0;
        match (has(REQUEST), has(EVENT), has(TWO_WAY)) {
            (false, false, _) => Frame::Reply(id),
            (false, true, _) if self.greets && id & GREETING != 0 => Frame::Reply(id & !GREETING),
            (true, true, true) => Frame::Answer(frame(EVENT, OK, id, NULL)),
            // The event is a string of one letter, which is the last byte in Hessian and fastjson2.
            (true, true, false) if body.ends_with(b"R") => Frame::Drain,
            (true, true, false) if body.ends_with(b"W") => Frame::Resume,
            (true, false, true) => {
                let mut text = Encoder::after(Vec::new());
                text.string("this consumer exports no services");
                Frame::Answer(frame(
                    0,
                    Status::SERVICE_NOT_FOUND.code(),
                    id,
                    &text.finish(),
                ))
            }
            _ => Frame::Ignore,
        }
    }

    fn encode(&self, id: u64, request: &Request) -> Result<Vec<u8>, BoxError> {
        i32::try_from(request.body.len()).map_err(|_| "the request is over 2 GiB")?;
        let flags = if request.wants_reply {
            REQUEST | TWO_WAY
        } else {
            REQUEST
        };
        Ok(frame(flags, 0, id, &request.body))
    }

    fn decode(&self, bytes: &[u8]) -> Result<Self::Incoming, BoxError> {
        let (header, body) = Header::split(bytes).ok_or("it is shorter than a header")?;
        response::read(header.status, header.flags & SERIALIZATION, body)
    }

    fn greeting(&self, id: u64) -> Option<Vec<u8>> {
        self.heartbeat(id | GREETING).filter(|_| self.greets)
    }

    fn heartbeat(&self, id: u64) -> Option<Vec<u8>> {
        Some(frame(REQUEST | TWO_WAY | EVENT, 0, id, NULL))
    }
}

impl Header {
    fn split(bytes: &[u8]) -> Option<(Self, &[u8])> {
        let (&[_, _, flags, status], rest) = bytes.split_first_chunk()?;
        let (&id, rest) = rest.split_first_chunk()?;
        let (&body_len, body) = rest.split_first_chunk()?;
        let (id, body_len) = (u64::from_be_bytes(id), u32::from_be_bytes(body_len));
        Some((
            Self {
                flags,
                status,
                id,
                body_len,
            },
            body,
        ))
    }
}

fn frame(flags: u8, status: u8, id: u64, body: &[u8]) -> Vec<u8> {
    let len = body.len() as u32;
    [
        &MAGIC[..],
        &[flags | HESSIAN, status],
        &id.to_be_bytes(),
        &len.to_be_bytes(),
        body,
    ]
    .concat()
}
