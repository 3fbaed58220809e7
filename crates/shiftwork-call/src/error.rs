//! Why a call, a connection or a setting failed.

use std::error::Error;
use std::sync::Arc;
use std::{fmt, io};

/// The error of a [`Protocol`](crate::Protocol). Any error, and any string, converts into it.
pub type BoxError = Box<dyn Error + Send + Sync>;

/// A call that ended without a usable reply.
#[derive(Clone, Debug)]
pub struct CallError {
    kind: ErrorKind,
    written: bool,
    cause: Option<Cause>,
}

/// The ways in which a call fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The deadline passed.
    Timeout,
    /// The connection ended, or there was none to use.
    Disconnected,
    /// The caller gave up.
    Cancelled,
    /// Too many calls or callbacks are waiting already.
    Busy,
    /// The request could not be encoded, or its frame is over the limit.
    Encode,
    /// The reply came but could not be decoded.
    Decode,
}

/// What went wrong with a connection or a frame.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Cause {
    /// The name lookup, the socket or TLS failed.
    Io(Arc<io::Error>),
    /// The peer refused the greeting, with the error of
    /// [`check_greeting`](crate::Protocol::check_greeting).
    Refused(Arc<dyn Error + Send + Sync>),
    /// The protocol returned this error, or panicked.
    Protocol(Arc<dyn Error + Send + Sync>),
    /// A frame is over [`max_frame`](crate::ClientBuilder::max_frame).
    #[non_exhaustive]
    FrameTooLarge {
        /// The frame's length in bytes, or what is known of it so far.
        len: usize,
        /// The limit in bytes.
        limit: usize,
    },
    /// Connecting and greeting took too long.
    ConnectTimeout,
    /// The peer answered no heartbeat.
    Silent,
    /// The peer hung up or said goodbye.
    PeerClosed,
    /// The peer asked for no new calls.
    Draining,
    /// This side closed the connection.
    Closed,
}

/// A setting that cannot work.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConfigError(pub(crate) String);

impl CallError {
    /// How the call failed.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Whether the peer may have seen the request.
    ///
    /// `false` is certain: no byte of it was written, and none will be.
    pub fn may_have_reached_peer(&self) -> bool {
        self.written
    }

    /// The reason behind [`Disconnected`](ErrorKind::Disconnected), [`Encode`](ErrorKind::Encode)
    /// or [`Decode`](ErrorKind::Decode).
    pub fn cause(&self) -> Option<&Cause> {
        self.cause.as_ref()
    }

    pub(crate) fn new(kind: ErrorKind, written: bool) -> Self {
        Self {
            kind,
            written,
            cause: None,
        }
    }

    pub(crate) fn disconnected(cause: Cause, written: bool) -> Self {
        Self {
            kind: ErrorKind::Disconnected,
            written,
            cause: Some(cause),
        }
    }

    pub(crate) fn encode(cause: Cause) -> Self {
        Self {
            kind: ErrorKind::Encode,
            written: false,
            cause: Some(cause),
        }
    }

    pub(crate) fn decode(cause: Cause) -> Self {
        Self {
            kind: ErrorKind::Decode,
            written: true,
            cause: Some(cause),
        }
    }
}

impl Cause {
    pub(crate) fn io(error: io::Error) -> Self {
        Self::Io(Arc::new(error))
    }

    pub(crate) fn protocol(error: impl Into<BoxError>) -> Self {
        Self::Protocol(error.into().into())
    }
}

impl fmt::Display for CallError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match (self.kind, self.written) {
            (ErrorKind::Timeout, true) => "no reply in time",
            (ErrorKind::Timeout, false) => "timed out before the request was sent",
            (ErrorKind::Disconnected, true) => "disconnected while waiting for the reply",
            (ErrorKind::Disconnected, false) => "not connected, so nothing was sent",
            (ErrorKind::Cancelled, true) => "cancelled while waiting for the reply",
            (ErrorKind::Cancelled, false) => "cancelled before the request was sent",
            (ErrorKind::Busy, _) => "too many calls are waiting, so nothing was sent",
            (ErrorKind::Encode, _) => "cannot encode the message",
            (ErrorKind::Decode, _) => "cannot decode the reply",
        })?;
        self.cause
            .iter()
            .try_for_each(|cause| write!(f, ": {cause}"))
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Io(error) => error.fmt(f),
            Self::Refused(error) | Self::Protocol(error) => error.fmt(f),
            Self::FrameTooLarge { len, limit } => {
                write!(f, "a frame of {len} bytes is over the limit of {limit}")
            }
            Self::ConnectTimeout => f.write_str("connecting took too long"),
            Self::Silent => f.write_str("the peer answered no heartbeat"),
            Self::PeerClosed => f.write_str("the peer closed the connection"),
            Self::Draining => f.write_str("the peer takes no new calls"),
            Self::Closed => f.write_str("this side closed the connection"),
        }
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl Error for CallError {}
impl Error for Cause {}
impl Error for ConfigError {}
