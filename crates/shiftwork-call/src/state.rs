//! What a client reports about itself.

use std::fmt;

use crate::error::{Cause, ErrorKind};

/// Where a client's connection stands.
///
/// `Connecting` leads to `Connected` or `Down`, and `Down` to `Connected`. Losing the connection
/// leads to `Reconnecting`, or to `Down` if connections keep ending as soon as they are made.
/// Any state may lead to `Closing`, and that only to `Closed`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum State {
    /// The first attempt. Calls wait for its result.
    Connecting,
    /// The first attempt since the connection was lost, for this cause. Calls wait for its result.
    Reconnecting(Cause),
    /// Connected, and the greeting was accepted.
    Connected,
    /// The peer asked for no new calls. They fail at once, unsent.
    Draining,
    /// The last attempt failed, and more will follow. Calls fail at once, unsent.
    Down(Cause),
    /// A graceful close is under way. New calls fail at once, unsent.
    Closing,
    /// Closed for good.
    Closed,
}

/// A snapshot of a client's gauges and counters.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Calls that were written and have not ended.
    pub in_flight: usize,
    /// Calls that wait for the connection, the window or the socket.
    pub waiting: usize,
    /// The peer's requests that are still to be answered, and late replies still to be handled.
    pub unhandled: usize,
    /// Calls that ended with a reply.
    pub replied: u64,
    /// One-way messages that were written.
    pub sent_one_way: u64,
    /// Calls that ended at their deadline.
    pub timed_out: u64,
    /// Calls that ended with their connection, or with the attempt to make one.
    pub disconnected: u64,
    /// Calls that were cancelled.
    pub cancelled: u64,
    /// Calls that were turned away at once, for want of a connection or of room.
    pub rejected: u64,
    /// Replies that found no call waiting.
    pub late_replies: u64,
    /// Requests that the peer made.
    pub peer_requests: u64,
    /// Connections that were made and greeted.
    pub connects: u64,
    /// Batches of frames given to the socket. Under load there are far fewer than calls.
    pub writes: u64,
}

impl State {
    /// Whether this is [`State::Connected`].
    pub fn is_connected(&self) -> bool {
        matches!(self, Self::Connected)
    }

    pub(crate) fn is_closing_or_closed(&self) -> bool {
        matches!(self, Self::Closing | Self::Closed)
    }

    /// Why a new call cannot be taken in this state.
    pub(crate) fn obstacle(&self) -> Option<Cause> {
        match self {
            Self::Connecting | Self::Reconnecting(_) | Self::Connected => None,
            Self::Draining => Some(Cause::Draining),
            Self::Down(cause) => Some(cause.clone()),
            Self::Closing | Self::Closed => Some(Cause::Closed),
        }
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Connecting => f.write_str("connecting"),
            Self::Reconnecting(cause) => write!(f, "reconnecting: {cause}"),
            Self::Connected => f.write_str("connected"),
            Self::Draining => f.write_str("draining"),
            Self::Down(cause) => write!(f, "down: {cause}"),
            Self::Closing => f.write_str("closing"),
            Self::Closed => f.write_str("closed"),
        }
    }
}

/// Lets `?` carry the state that [`wait_connected`](crate::Client::wait_connected) gave up in.
impl std::error::Error for State {}

impl Stats {
    pub(crate) fn count_failure(&mut self, kind: ErrorKind) {
        *match kind {
            ErrorKind::Timeout => &mut self.timed_out,
            ErrorKind::Cancelled => &mut self.cancelled,
            _ => &mut self.disconnected,
        } += 1;
    }
}
