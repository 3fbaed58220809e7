//! A lone blocked caller reads the socket itself, so that its reply wakes no other thread first.
//!
//! It reads once. Unless that is exactly its reply, the socket goes back to the I/O thread with the
//! bytes, and the caller waits like any other.

use std::panic::{self, AssertUnwindSafe};
use std::time::{Duration, Instant};

use crate::ids::CallId;
use crate::inlet::{LONGEST_LOAN, Loan};
use crate::link::Link;
use crate::protocol::{Frame, Protocol};

/// A longer reply is left to the I/O thread.
const READ_BYTES: usize = 4096;

/// Returns the reply to the call `id`, having ended the call, if that is what comes soon.
///
/// Every loan must come here, or the socket stays muted.
pub(crate) fn read_reply<P: Protocol>(
    link: &Link<P>,
    loan: Loan,
    id: CallId,
    wait: Duration,
) -> Option<Vec<u8>> {
    let mut buffer = [0; READ_BYTES];
    let bytes = loan
        .transport
        .read_within(wait.min(LONGEST_LOAN), &mut buffer);
    let is_reply = is_reply_to(link, id, bytes);

    let mut shared = link.lock();
    let is_current = shared.is_connection(loan.connection);
    let waiter = match is_current && is_reply && shared.table.answer(link.ids.of(id)).is_some() {
        true => shared.take_replied(id),
        false => None,
    };
    if waiter.is_some() {
        shared.inlet.finish(loan.clone(), Instant::now());
    } else if is_current {
        shared.inlet.give_back(bytes);
    }
    link.unlock_after_removal(shared);
    // Only now, as the I/O thread passes over an event that comes during the loan.
    loan.transport.unmute();
    if waiter.is_none() {
        link.bell.ring();
    }
    waiter.map(|_| bytes.to_vec())
}

/// After an error or a panic here, the I/O thread meets the same and ends the connection.
fn is_reply_to<P: Protocol>(link: &Link<P>, id: CallId, bytes: &[u8]) -> bool {
    let look = || {
        matches!(link.whole_frame_len(bytes), Ok(Some(len)) if len == bytes.len())
            && link.protocol.classify(bytes) == Frame::Reply(link.ids.of(id))
    };
    panic::catch_unwind(AssertUnwindSafe(look)).unwrap_or(false)
}
