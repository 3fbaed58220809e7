//! What a client needs to know about the bytes on the wire.

use std::ops::RangeInclusive;

use crate::error::BoxError;

/// A request/reply protocol whose replies repeat the id of their request.
///
/// [`encode`](Self::encode) and [`decode`](Self::decode) run on callers and on the executor. The
/// other methods run on the I/O thread that all of a connector's clients share, so they should look
/// at headers only and must never block. A panic in one of them costs the connection, no more. A
/// lone blocked caller may also run `frame_len` and `classify`, on what it has read.
///
/// ```
/// use shiftwork_call::{BoxError, Frame, Protocol};
///
/// /// One byte of id, one of length, then text.
/// struct Tiny;
///
/// impl Protocol for Tiny {
///     type Outgoing = str;
///     type Incoming = String;
///     const IDS: std::ops::RangeInclusive<u64> = 0..=255;
///
///     fn frame_len(&self, buffered: &[u8]) -> Result<Option<usize>, BoxError> {
///         Ok(buffered.get(1).map(|&len| 2 + usize::from(len)))
///     }
///     fn classify(&self, frame: &[u8]) -> Frame {
///         Frame::Reply(frame[0].into())
///     }
///     fn encode(&self, id: u64, text: &str) -> Result<Vec<u8>, BoxError> {
///         Ok([&[id.try_into()?, text.len().try_into()?], text.as_bytes()].concat())
///     }
///     fn decode(&self, frame: &[u8]) -> Result<String, BoxError> {
///         Ok(str::from_utf8(&frame[2..])?.to_owned())
///     }
/// }
/// assert_eq!(Tiny.encode(7, "hi")?, b"\x07\x02hi");
/// # Ok::<(), BoxError>(())
/// ```
pub trait Protocol: Send + Sync + 'static {
    /// Our requests, and our answers to the peer's requests.
    type Outgoing: ?Sized;

    /// The peer's replies, and the peer's own requests.
    type Incoming: Send + 'static;

    /// The ids that the wire can carry. They are used in order and wrap, skipping any still in use.
    const IDS: RangeInclusive<u64> = 1..=u64::MAX;

    /// The whole length of the frame that `buffered` starts with, or `None` if it is too soon to say.
    ///
    /// Answer as soon as the header is there, so that an oversized frame is refused before its body
    /// is stored. An error means that the stream is broken: the connection is dropped.
    fn frame_len(&self, buffered: &[u8]) -> Result<Option<usize>, BoxError>;

    /// Says what one whole frame is. It may be asked more than once about the same frame.
    fn classify(&self, frame: &[u8]) -> Frame;

    /// Makes a whole frame. For an answer to the peer's request, `id` is the peer's.
    fn encode(&self, id: u64, message: &Self::Outgoing) -> Result<Vec<u8>, BoxError>;

    /// Reads one whole frame. A late reply or a peer's request that fails here is logged and dropped.
    fn decode(&self, frame: &[u8]) -> Result<Self::Incoming, BoxError>;

    /// The first frame of every connection, such as a login.
    ///
    /// No call is written until the [`Frame::Reply`] with this id has passed
    /// [`check_greeting`](Self::check_greeting).
    fn greeting(&self, id: u64) -> Option<Vec<u8>> {
        let _ = id;
        None
    }

    /// Judges the reply to a greeting. An error becomes [`Cause::Refused`](crate::Cause::Refused).
    fn check_greeting(&self, greeting: &[u8], reply: &[u8]) -> Result<(), BoxError> {
        let _ = (greeting, reply);
        Ok(())
    }

    /// A frame that makes a quiet peer say something. Classify the reply as [`Frame::Ignore`].
    ///
    /// Without one, a silent connection is never given up.
    fn heartbeat(&self, id: u64) -> Option<Vec<u8>> {
        let _ = id;
        None
    }

    /// The last frame of a graceful close, which then waits for the [`Frame::Reply`] with this id or
    /// for the peer to hang up.
    fn goodbye(&self, id: u64) -> Option<Vec<u8>> {
        let _ = id;
        None
    }
}

/// What a frame from the peer is. Every frame counts as a sign of life.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Frame {
    /// The reply to our request with this id.
    Reply(u64),
    /// The peer's own request with this id, for [`on_request`](crate::ClientBuilder::on_request).
    Request(u64),
    /// Something that these bytes answer at once, such as the peer's heartbeat.
    Answer(Vec<u8>),
    /// The peer is leaving: write these bytes, close, and connect again.
    Goodbye(Vec<u8>),
    /// The peer wants no new calls on this connection, but will answer those it has.
    Drain,
    /// The peer takes calls again, after [`Drain`](Self::Drain).
    Resume,
    /// Nothing to act on, such as the reply to a heartbeat.
    Ignore,
}
