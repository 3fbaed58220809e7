//! A lone blocked caller reads the socket itself, so that its reply wakes no other thread first.
//!
//! At anything but its own whole reply, the socket goes back to the I/O thread with the bytes, and
//! the caller waits like any other.

use std::panic::{self, AssertUnwindSafe};
use std::time::Instant;

use crate::ids::CallId;
use crate::link::Link;
use crate::protocol::{Frame, Protocol};
use crate::reader::{LONGEST_DIRECT_READ, ReadAccess};

/// A longer reply is left to the I/O thread.
const READ_BYTES: usize = 4096;

/// Returns the reply to the call `id`, having ended the call, if that comes soon and first.
///
/// Every `ReadAccess` that a caller acquires must come here, or the socket's events stay paused.
pub(crate) fn read_reply<P: Protocol>(
    link: &Link<P>,
    access: ReadAccess,
    id: CallId,
    deadline: Instant,
) -> Option<Vec<u8>> {
    let wait = deadline.saturating_duration_since(Instant::now());
    let mut buffer = [0; READ_BYTES];
    // An error or the end of the stream is left for the I/O thread to find.
    let len = match access
        .transport
        .wait_readable(wait.min(LONGEST_DIRECT_READ))
    {
        true => access.transport.read(&mut buffer).unwrap_or(0),
        false => 0,
    };
    let (bytes, wire_id) = (&buffer[..len], link.ids.of(id));
    let reply_len = first_reply(link, bytes).and_then(|(it, len)| (it == wire_id).then_some(len));

    let mut shared = link.lock();
    let is_current = shared.is_connection(access.connection);
    let replied = (reply_len.filter(|_| is_current))
        .and_then(|len| Some((shared.take_caller(wire_id)?, len)));
    let (reply, unused) = bytes.split_at(replied.as_ref().map_or(0, |&(_, len)| len));
    let is_done = replied.is_some() && unused.is_empty();
    if replied.is_some() {
        shared.reader.replied_at = Some(Instant::now());
    }
    if is_done {
        shared.reader.offer(access.clone());
    } else if is_current {
        shared.reader.give_back(unused);
    }
    link.unlock_after_removal(shared);
    // Only now, as the I/O thread passes over an event that comes while a caller reads.
    access.transport.resume_events();
    if !is_done {
        link.notifier.notify();
    }
    replied.map(|(caller, _)| caller.keep(reply))
}

/// The wire id and the length of the reply that `bytes` starts with. After an error or a panic here,
/// the I/O thread meets the same and ends the connection.
fn first_reply<P: Protocol>(link: &Link<P>, bytes: &[u8]) -> Option<(u64, usize)> {
    let look = || {
        let len = link.whole_frame_len(bytes).ok()??;
        match link.protocol.classify(&bytes[..len]) {
            Frame::Reply(wire_id) => Some((wire_id, len)),
            _ => None,
        }
    };
    panic::catch_unwind(AssertUnwindSafe(look)).ok()?
}
