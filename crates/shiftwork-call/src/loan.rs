//! A blocked caller reads the socket itself, so that its reply wakes no other thread first. That
//! is a lone caller, or the one that has written a whole convoy.
//!
//! It hands on other blocked callers' replies too. At anything else the socket goes back to the
//! I/O thread with the bytes, and the caller waits like any other.

use std::panic::{self, AssertUnwindSafe};
use std::time::Instant;

use crate::convoy::PATIENCE;
use crate::ids::CallId;
use crate::inlet::{LONGEST_LOAN, LOOK_EVERY, Loan};
use crate::link::Link;
use crate::os::WakeList;
use crate::protocol::{Frame, Protocol};

/// A longer reply is left to the I/O thread.
const READ_BYTES: usize = 4096;

struct Borrower<'a, P: Protocol> {
    link: &'a Link<P>,
    loan: Loan,
    id: CallId,
    reply: Option<Vec<u8>>,
    /// Known once it has its reply.
    loops: bool,
    to_wake: WakeList,
    has_read_a_reply: bool,
}

/// Returns the reply to the call `id`, having ended the call, if that comes soon. It does not look
/// before `reply_bytes` have come, unless they take long.
///
/// Every loan must come here, or the socket stays muted.
pub(crate) fn read_reply<P: Protocol>(
    link: &Link<P>,
    loan: Loan,
    id: CallId,
    reply_bytes: usize,
    deadline: Instant,
) -> Option<Vec<u8>> {
    let mut now = Instant::now();
    let until = deadline.min(now + LONGEST_LOAN);
    let mut is_readable = false;
    if reply_bytes > 0 {
        is_readable = (loan.transport).wait_for_bytes(reply_bytes.min(READ_BYTES), PATIENCE);
        if !is_readable {
            link.lock().table.convoy.fall_short();
            now = Instant::now();
        }
    }
    let mut borrower = Borrower {
        link,
        loan,
        id,
        reply: None,
        loops: false,
        to_wake: WakeList::default(),
        has_read_a_reply: false,
    };
    let mut buffer = [0; READ_BYTES];
    loop {
        let (transport, left) = (&borrower.loan.transport, until - now);
        // An error or the end of the stream is left for the I/O thread to find.
        let len = match is_readable || transport.wait_for_bytes(1, left) {
            true => transport.read(&mut buffer).unwrap_or(0),
            false => 0,
        };
        let unused = borrower.hand_on(&buffer[..len]);
        if borrower.reply.is_some() || !unused.is_empty() || len == 0 || left.is_zero() {
            return borrower.give_back(unused);
        }
        link.dormitory.wake(&mut borrower.to_wake);
        (is_readable, now) = (false, Instant::now());
    }
}

impl<P: Protocol> Borrower<'_, P> {
    /// Ends the blocked calls whose replies `bytes` starts with, and returns the rest.
    fn hand_on<'b>(&mut self, mut bytes: &'b [u8]) -> &'b [u8] {
        while let Some((wire_id, frame)) = self.first_reply(bytes) {
            let mut shared = self.link.lock();
            let is_current = shared.is_connection(self.loan.connection);
            let caller = is_current.then(|| shared.take_caller(wire_id, frame.len()));
            self.link.unlock_after_removal(shared);
            match caller.flatten() {
                Some(caller) if caller.id == self.id => {
                    self.loops = caller.looping_at.is_some();
                    self.reply = Some(caller.keep(frame));
                }
                Some(caller) => caller.give(frame, &mut self.to_wake),
                None => break,
            }
            self.has_read_a_reply = true;
            bytes = &bytes[frame.len()..];
        }
        bytes
    }

    /// After an error or a panic here, the I/O thread meets the same and ends the connection.
    fn first_reply<'b>(&self, bytes: &'b [u8]) -> Option<(u64, &'b [u8])> {
        let look = || {
            let frame = &bytes[..self.link.whole_frame_len(bytes).ok()??];
            match self.link.protocol.classify(frame) {
                Frame::Reply(wire_id) => Some((wire_id, frame)),
                _ => None,
            }
        };
        panic::catch_unwind(AssertUnwindSafe(look)).ok()?
    }

    fn give_back(mut self, unused: &[u8]) -> Option<Vec<u8>> {
        let Self { link, loan, .. } = &self;
        let is_done = self.reply.is_some() && unused.is_empty();
        let now = Instant::now();
        let mut shared = link.lock();
        let will_be_back = is_done && self.loops && shared.table.in_flight() == 0;
        // An alarm that has yet to ring is never put back, and its turn will unmute the socket.
        let is_far = shared.alarm > now + LOOK_EVERY;
        let is_muted = will_be_back && now < shared.alarm && !is_far;
        if shared.is_connection(loan.connection) {
            if self.has_read_a_reply {
                shared.inlet.replied_at = Some(now);
            }
            match is_done {
                true => shared.inlet.offer(Loan {
                    is_muted,
                    ..loan.clone()
                }),
                false => shared.inlet.give_back(unused),
            }
        }
        link.unlock_after_removal(shared);
        if !is_muted {
            // Only now, as the I/O thread passes over an event that comes during the loan.
            loan.transport.unmute();
        }
        if !is_done || (will_be_back && is_far) {
            link.bell.ring();
        }
        link.dormitory.wake(&mut self.to_wake);
        self.reply
    }
}
