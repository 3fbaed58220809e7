//! One connection on the I/O thread, from dialling to goodbye.

use std::io::ErrorKind;
use std::mem;
use std::sync::Arc;
use std::time::{Duration, Instant};

use mio::event::Event;

use crate::delivery::{Delivery, Saturated};
use crate::error::{CallError, Cause};
use crate::link::Link;
use crate::outlet::Outlet;
use crate::protocol::{Frame, Protocol};
use crate::reactor::Context;
use crate::reader::{Holder, LOOK_EVERY, ReadAccess};
use crate::settings::after;
use crate::state::State;
use crate::transport::Transport;

/// More room than this, left by a large frame, is given back.
const KEPT_BUFFER_BYTES: usize = 128 << 10;

pub(crate) struct Connection<P: Protocol> {
    link: Arc<Link<P>>,
    number: u64,
    transport: Arc<Transport>,
    stage: Stage,
    dialled: Instant,
    /// Bytes that were read and not yet handed on.
    buffer: Vec<u8>,
    readable: bool,
    hung_up: bool,
    stall: Option<Stall>,
    /// The last read or heartbeat.
    quiet_since: Instant,
    /// Set while a heartbeat is unanswered.
    given_up_at: Option<Instant>,
    carried_a_reply: bool,
}

/// Stages only move down this list.
enum Stage {
    Dialling,
    Greeting {
        wire_id: u64,
        greeting: Vec<u8>,
    },
    Open,
    /// Our goodbye is queued, and `awaited` is its id until the peer replies.
    Leaving {
        awaited: Option<u64>,
    },
}

/// Why the frame at the head of the buffer cannot be handed on yet.
#[derive(PartialEq, Eq)]
enum Stall {
    /// Our handlers are behind. The peer is not to blame for the silence.
    Handlers,
    /// The peer is not reading our answers.
    Peer,
}

impl<P: Protocol> Connection<P> {
    pub(crate) fn new(link: Arc<Link<P>>, number: u64, transport: Transport, now: Instant) -> Self {
        Self {
            link,
            number,
            transport: Arc::new(transport),
            stage: Stage::Dialling,
            dialled: now,
            buffer: Vec::new(),
            readable: true,
            hung_up: false,
            stall: None,
            quiet_since: now,
            given_up_at: None,
            carried_a_reply: false,
        }
    }

    pub(crate) fn note(&mut self, event: &Event) {
        self.hung_up |= event.is_read_closed() || event.is_error();
        self.readable |= event.is_readable() || self.hung_up;
    }

    pub(crate) fn is_dialling(&self) -> bool {
        matches!(self.stage, Stage::Dialling)
    }

    pub(crate) fn was_opened(&self) -> bool {
        matches!(self.stage, Stage::Open | Stage::Leaving { .. })
    }

    pub(crate) fn is_leaving(&self) -> bool {
        matches!(self.stage, Stage::Leaving { .. })
    }

    /// Whether it was opened, and then was of use or lasted this long.
    pub(crate) fn was_sound(&self, lasted: Duration, now: Instant) -> bool {
        let was_of_use = self.carried_a_reply || self.link.lock().reader.replied_at.is_some();
        self.was_opened() && (was_of_use || now >= after(self.dialled, lasted))
    }

    /// Reads once and writes once. Returns when it next needs a turn, or why it has ended.
    pub(crate) fn turn(
        &mut self,
        context: &mut Context<'_>,
        delivery: &mut Delivery<P>,
    ) -> Result<Instant, Cause> {
        if self.is_dialling() {
            self.establish()?;
        }
        let next = if self.is_dialling() {
            self.keep_time(context.now)?
        } else if self.reclaim_reading(context.now, delivery)? {
            self.receive(context, delivery)?;
            self.offer_reading();
            self.keep_time(context.now)?
        } else {
            // Silence cannot be judged without reading.
            context.now + LOOK_EVERY
        };
        self.send()?;
        Ok(next)
    }

    fn establish(&mut self) -> Result<(), Cause> {
        match self.transport.establish() {
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(()),
            result => result.map_err(Cause::io)?,
        }
        self.link.lock().outlet = Some(Outlet::new(self.number, self.transport.clone()));
        match self.queue(P::greeting) {
            Some((wire_id, greeting)) => self.stage = Stage::Greeting { wire_id, greeting },
            None => self.open(),
        }
        Ok(())
    }

    fn open(&mut self) {
        tracing::debug!(peer = self.link.settings.address, "connected");
        self.stage = Stage::Open;
        let mut shared = self.link.lock();
        shared.stats.connects += 1;
        shared.let_calls_out(true);
        self.link.set_state(&mut shared, State::Connected);
    }

    /// Queues the greeting, heartbeat or goodbye, if the protocol has one.
    fn queue(&self, make: fn(&P, u64) -> Option<Vec<u8>>) -> Option<(u64, Vec<u8>)> {
        let wire_id = self.link.ids.of(self.link.next_id());
        let frame = make(&self.link.protocol, wire_id)?;
        self.link.lock().push_urgent(&frame);
        Some((wire_id, frame))
    }

    /// Takes over from any caller that has been reading. `false` if one still is.
    fn reclaim_reading(&mut self, now: Instant, delivery: &mut Delivery<P>) -> Result<bool, Cause> {
        let mut shared = self.link.lock();
        let (holder, replied_at) = (shared.reader.reclaim(), shared.reader.replied_at.take());
        drop(shared);
        if let Some(replied_at) = replied_at {
            (self.quiet_since, self.given_up_at) = (replied_at, None);
            self.carried_a_reply = true;
        }
        // While a caller reads, no event says what has come.
        self.readable |= matches!(holder, Holder::Caller | Holder::Returned(_));
        if let Holder::Returned(unused) = &holder
            && !unused.is_empty()
        {
            (self.quiet_since, self.given_up_at) = (now, None);
            self.buffer.extend_from_slice(unused);
            self.hand_on(delivery)?;
        }
        Ok(!matches!(holder, Holder::Caller))
    }

    fn offer_reading(&self) {
        let is_between_frames = self.buffer.is_empty() && !self.readable;
        if is_between_frames
            && matches!(self.stage, Stage::Open)
            && self.transport.allows_direct_reads()
        {
            self.link.lock().reader.offer(ReadAccess {
                connection: self.number,
                transport: self.transport.clone(),
            });
        }
    }

    fn receive(
        &mut self,
        context: &mut Context<'_>,
        delivery: &mut Delivery<P>,
    ) -> Result<(), Cause> {
        if let Some(stall) = self.stall.take() {
            if stall == Stall::Handlers {
                self.given_up_at = None;
            }
            self.hand_on(delivery)?;
        }
        if !self.readable || self.stall.is_some() {
            return Ok(());
        }
        match self.transport.read(context.scratch) {
            Ok(0) => return Err(Cause::PeerClosed),
            Ok(len) => {
                let drained = len < context.scratch.len() && self.transport.short_read_drains();
                self.readable = self.hung_up || !drained;
                (self.quiet_since, self.given_up_at) = (context.now, None);
                self.buffer.extend_from_slice(&context.scratch[..len]);
                self.hand_on(delivery)?;
            }
            Err(error) if error.kind() == ErrorKind::WouldBlock => self.readable = false,
            Err(error) => return Err(Cause::io(error)),
        }
        // The other connections get their turns before this one reads more.
        if self.readable {
            self.link.notifier.notify();
        }
        Ok(())
    }

    /// Hands on the whole frames in the buffer.
    fn hand_on(&mut self, delivery: &mut Delivery<P>) -> Result<(), Cause> {
        let mut buffer = mem::take(&mut self.buffer);
        let mut rest = &buffer[..];
        while let Some(len) = self.link.whole_frame_len(rest)? {
            self.stall = self.accept(&rest[..len], delivery)?;
            if self.stall.is_some() {
                break;
            }
            rest = &rest[len..];
        }
        buffer.drain(..buffer.len() - rest.len());
        if buffer.len() < KEPT_BUFFER_BYTES / 2 {
            buffer.shrink_to(KEPT_BUFFER_BYTES);
        }
        self.buffer = buffer;
        Ok(())
    }

    fn accept(&mut self, frame: &[u8], delivery: &mut Delivery<P>) -> Result<Option<Stall>, Cause> {
        let saturated = |result: Result<(), Saturated>| result.err().map(|_| Stall::Handlers);
        let link = &self.link;
        match (link.protocol.classify(frame), &mut self.stage) {
            (Frame::Reply(id), Stage::Greeting { wire_id, greeting }) if id == *wire_id => {
                let verdict = link.protocol.check_greeting(greeting, frame);
                verdict.map_err(|error| Cause::Refused(error.into()))?;
                self.open();
            }
            (Frame::Reply(id), Stage::Leaving { awaited }) if Some(id) == *awaited => {
                *awaited = None
            }
            (Frame::Reply(id), _) => {
                self.carried_a_reply = true;
                return Ok(saturated(delivery.reply(id, frame)));
            }
            (Frame::Request(_) | Frame::Answer(_), _) if link.lock().is_clogged() => {
                return Ok(Some(Stall::Peer));
            }
            (Frame::Request(id), _) => {
                return Ok(saturated(delivery.request(self.number, id, frame)));
            }
            (Frame::Answer(answer), _) => link.lock().push_urgent(&answer),
            (Frame::Goodbye(answer), _) => {
                let mut shared = link.lock();
                shared.let_calls_out(false);
                shared.push_urgent(&answer);
                link.flush(shared);
                return Err(Cause::PeerClosed);
            }
            (Frame::Drain, Stage::Open) => {
                let mut shared = link.lock();
                link.set_state(&mut shared, State::Draining);
                let unsent = shared.table.remove_waiting();
                shared.fail(unsent, |written| {
                    CallError::disconnected(Cause::Draining, written)
                });
            }
            (Frame::Drain, Stage::Greeting { .. }) => return Err(Cause::Draining),
            (Frame::Resume, Stage::Open) => link.set_state(&mut link.lock(), State::Connected),
            (Frame::Drain | Frame::Resume | Frame::Ignore, _) => {}
        }
        Ok(None)
    }

    /// Acts on the connect timeout and the heartbeat, and says when they next matter.
    fn keep_time(&mut self, now: Instant) -> Result<Instant, Cause> {
        let settings = &self.link.settings;
        if !self.was_opened() {
            let deadline = after(self.dialled, settings.connect_timeout);
            return if now < deadline {
                Ok(deadline)
            } else {
                Err(Cause::ConnectTimeout)
            };
        }
        if self.given_up_at.is_some_and(|time| now >= time) {
            return Err(Cause::Silent);
        }
        if now >= after(self.quiet_since, settings.heartbeat) {
            self.quiet_since = now;
            let clogged = self.link.lock().is_clogged();
            if clogged || self.is_leaving() || self.queue(P::heartbeat).is_some() {
                // The peer's time counts from the asking, even if this thread ran late.
                self.given_up_at
                    .get_or_insert(after(now, settings.silence - settings.heartbeat));
            }
        }
        let heartbeat = after(self.quiet_since, settings.heartbeat);
        Ok(self
            .given_up_at
            .map_or(heartbeat, |time| time.min(heartbeat)))
    }

    /// Writes what is due, which once a graceful close has nothing to wait for is the goodbye.
    fn send(&mut self) -> Result<(), Cause> {
        let mut shared = self.link.lock();
        let Some(outlet) = &mut shared.outlet else {
            return Ok(());
        };
        // What the peer wrote before it left may be the replies that callers wait for.
        if (!self.readable || self.stall == Some(Stall::Peer))
            && let Some(error) = outlet.failure.take()
        {
            return Err(Cause::io(error));
        }
        if matches!(self.stage, Stage::Leaving { awaited: None }) && outlet.is_flushed() {
            return Err(Cause::Closed);
        }
        let idle = shared.table.unanswered() == 0 && shared.stats.unhandled == 0;
        if idle && shared.close_by.is_some() && matches!(self.stage, Stage::Open) {
            drop(shared);
            self.stage = Stage::Leaving {
                awaited: self.queue(P::goodbye).map(|(id, _)| id),
            };
            return self.send();
        }
        self.link.flush(shared);
        if self.stall == Some(Stall::Peer) && !self.link.lock().is_clogged() {
            self.link.notifier.notify();
        }
        Ok(())
    }
}

impl<P: Protocol> Drop for Connection<P> {
    fn drop(&mut self) {
        self.transport.shut_down();
    }
}
