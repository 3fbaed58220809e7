//! One client on the I/O thread: its run of connections, its deadlines and its end.

use std::net::{SocketAddr, ToSocketAddrs};
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{io, mem};

use mio::event::Event;
use shiftwork::task::{self, Task};
use shiftwork::{Executor, Growth, Job, PlatformHandle};

use crate::connection::Connection;
use crate::delivery::{Delivery, Handlers};
use crate::error::{CallError, Cause, ErrorKind};
use crate::link::Link;
use crate::protocol::Protocol;
use crate::reactor::{Context, Driven, Next};
use crate::settings::after;
use crate::state::State;
use crate::transport::Transport;

/// How soon a full executor is offered its jobs again.
const BACKLOG_RETRY: Duration = Duration::from_millis(2);

pub(crate) struct Session<P: Protocol> {
    link: Arc<Link<P>>,
    delivery: Delivery<P>,
    platform: PlatformHandle,
    phase: Phase<P>,
    /// The addresses that this attempt has yet to try, the next one last.
    addresses: Vec<SocketAddr>,
    dials: u64,
    /// The wait after the next failure.
    backoff: Duration,
}

enum Phase<P: Protocol> {
    Resting {
        until: Instant,
    },
    Resolving {
        lookup: Task<io::Result<Vec<SocketAddr>>>,
        deadline: Instant,
    },
    Dialled(Connection<P>),
    Closed,
}

impl<P: Protocol> Session<P> {
    pub(crate) fn new(link: Arc<Link<P>>, handlers: Handlers<P>, platform: PlatformHandle) -> Self {
        Self {
            delivery: Delivery::new(link.clone(), handlers),
            platform,
            phase: Phase::Resting {
                until: Instant::now(),
            },
            addresses: Vec::new(),
            dials: 0,
            backoff: *link.settings.reconnect.start(),
            link,
        }
    }

    /// Expires calls, and obeys `reconnect` and `close`.
    fn follow_orders(&mut self, now: Instant) {
        let mut shared = self.link.lock();
        let expired = shared.table.remove_expired(now);
        shared.fail(expired, |written| {
            CallError::new(ErrorKind::Timeout, written)
        });
        let reconnect = mem::take(&mut shared.reconnect);
        let (close_by, idle) = (shared.close_by, shared.table.unanswered() == 0);
        drop(shared);

        let open = self.connection().is_some_and(Connection::was_opened);
        match close_by {
            _ if matches!(self.phase, Phase::Closed) => {}
            Some(_) if idle && !open => self.close(Cause::Closed, true),
            Some(deadline) if now >= deadline => self.close(Cause::Closed, false),
            None if reconnect && open => self.fail(Cause::Closed, now),
            _ => {}
        }
    }

    fn connection(&self) -> Option<&Connection<P>> {
        match &self.phase {
            Phase::Dialled(connection) => Some(connection),
            _ => None,
        }
    }

    /// Takes the present phase as far as it goes. Returns when it next needs a turn.
    fn advance(&mut self, context: &mut Context<'_>) -> Result<Instant, Cause> {
        let now = context.now;
        match &mut self.phase {
            Phase::Resting { until } if now < *until => Ok(*until),
            Phase::Resting { .. } if !self.addresses.is_empty() => self.dial(context),
            Phase::Resting { .. } => match self.link.settings.address.parse() {
                Ok(address) => {
                    self.addresses.push(address);
                    self.dial(context)
                }
                Err(_) => self.resolve(now).map_err(Cause::io),
            },
            Phase::Resolving { lookup, deadline } if !lookup.is_finished() => {
                if now < *deadline {
                    Ok(*deadline)
                } else {
                    Err(Cause::ConnectTimeout)
                }
            }
            Phase::Resolving { .. } => {
                if let Phase::Resolving { lookup, .. } =
                    mem::replace(&mut self.phase, Phase::Resting { until: now })
                {
                    self.addresses = lookup
                        .join()
                        .map_err(io::Error::other)
                        .flatten()
                        .map_err(Cause::io)?;
                    self.addresses.reverse();
                }
                self.dial(context)
            }
            Phase::Dialled(connection) => panic::catch_unwind(AssertUnwindSafe(|| {
                connection.turn(context, &mut self.delivery)
            }))
            .unwrap_or_else(|_| Err(Cause::protocol("the protocol panicked"))),
            Phase::Closed => Ok(after(now, Duration::MAX)),
        }
    }

    /// Looks the name up on a pool of its own: it blocks, and the workers may all be waiting for
    /// this very connection.
    fn resolve(&mut self, now: Instant) -> io::Result<Instant> {
        let pool = self.platform.pool("resolver", |pool| {
            pool.threads(0..=4)
                .growth(Growth::ThreadsFirst)
                .keep_alive(Duration::from_secs(1))
        });
        let (promise, lookup) = task::promise();
        let link = self.link.clone();
        let job = Job::new(move || {
            if !promise.is_cancelled() {
                promise.complete(link.settings.address.to_socket_addrs().map(Vec::from_iter));
                link.notifier.notify();
            }
        });
        let posted = pool.map_err(io::Error::other)?.post(job);
        posted
            .map_err(|refused| io::Error::other(format!("cannot look the name up: {refused}")))?;
        let deadline = after(now, self.link.settings.connect_timeout);
        self.phase = Phase::Resolving { lookup, deadline };
        Ok(deadline)
    }

    fn dial(&mut self, context: &Context<'_>) -> Result<Instant, Cause> {
        let Link {
            settings, notifier, ..
        } = &*self.link;
        let transport = (self.addresses.pop())
            .ok_or_else(|| io::Error::other("the name has no address"))
            .and_then(|address| {
                Transport::dial(address, settings, context.registry, notifier.token)
            })
            .map_err(Cause::io)?;
        self.dials += 1;
        let connection = Connection::new(self.link.clone(), self.dials, transport, context.now);
        self.phase = Phase::Dialled(connection);
        Ok(after(context.now, settings.connect_timeout))
    }

    /// Ends the present connection or attempt, and decides when the next one is.
    fn fail(&mut self, cause: Cause, now: Instant) {
        let connection = self.connection();
        if connection.is_none_or(Connection::is_dialling) && !self.addresses.is_empty() {
            self.phase = Phase::Resting { until: now };
            return;
        }
        if self.link.lock().close_by.is_some() {
            let said_goodbye = connection.is_some_and(Connection::is_leaving);
            let orderly = matches!(cause, Cause::Closed | Cause::PeerClosed);
            return self.close(cause, said_goodbye && orderly);
        }
        let opened = connection.is_some_and(Connection::was_opened);
        let sound = connection.is_some_and(|connection| connection.was_sound(self.backoff, now));
        let settings = &self.link.settings;
        tracing::debug!(peer = settings.address, %cause, "not connected");

        let (shortest, longest) = settings.reconnect.clone().into_inner();
        if sound {
            self.backoff = shortest;
        }
        let state = match opened && self.backoff == shortest {
            true => State::Reconnecting(cause.clone()),
            false => State::Down(cause.clone()),
        };
        // The jitter keeps clients that lost the same peer from all returning together.
        let wait = match cause {
            Cause::Refused(_) => settings.retry_refused_after,
            _ => self.backoff - (self.backoff / 4).mul_f64(fastrand::f64()),
        };
        self.backoff = self.backoff.saturating_mul(2).min(longest);
        self.disconnect(
            cause,
            state,
            Phase::Resting {
                until: after(now, wait),
            },
        );
    }

    fn close(&mut self, cause: Cause, gracefully: bool) {
        self.link.lock().closed_gracefully = gracefully;
        self.disconnect(cause, State::Closed, Phase::Closed);
    }

    fn disconnect(&mut self, cause: Cause, state: State, next: Phase<P>) {
        self.addresses.clear();
        if let Phase::Resolving { lookup, .. } = mem::replace(&mut self.phase, next) {
            lookup.cancel();
        }
        let mut shared = self.link.lock();
        (shared.reader, shared.outlet) = Default::default();
        let calls = shared.table.disconnect();
        shared.fail(calls, |written| {
            CallError::disconnected(cause.clone(), written)
        });
        self.link.set_state(&mut shared, state);
    }

    /// Tells the failed calls and the state handler, and sets the alarm.
    fn end_turn(&mut self, now: Instant, needed: Instant) -> Next {
        let mut shared = self.link.lock();
        while !shared.failed.is_empty() {
            let failed = mem::take(&mut shared.failed);
            drop(shared);
            for (waiter, error) in failed {
                self.delivery.failure(waiter, error);
            }
            shared = self.link.lock();
        }
        if !self.delivery.has_told(shared.changes) {
            drop(shared);
            self.delivery.tell_state();
            shared = self.link.lock();
        }
        shared.congested = self.delivery.is_congested();

        let closed = matches!(self.phase, Phase::Closed);
        let retry = self.delivery.has_backlog().then(|| now + BACKLOG_RETRY);
        let owes_nothing = shared.table.len() == 0 && shared.failed.is_empty() && retry.is_none();
        if closed && owes_nothing && self.delivery.has_told(shared.changes) {
            return Next::Finished;
        }
        // An alarm is only ever brought forward. If it were put back as calls end, each new call
        // would have to wake the I/O thread to bring it forward again.
        let standing = Some(shared.alarm).filter(|&alarm| alarm > now);
        let close_by = shared.close_by.filter(|_| !closed);
        let others = [standing, retry, close_by, shared.table.first_deadline()];
        shared.alarm = others.into_iter().flatten().fold(needed, Instant::min);
        Next::At(shared.alarm)
    }
}

impl<P: Protocol> Driven for Session<P> {
    fn note(&mut self, event: &Event) {
        if let Phase::Dialled(connection) = &mut self.phase {
            connection.note(event);
        }
    }

    fn turn(&mut self, context: &mut Context<'_>) -> Next {
        let now = context.now;
        self.link.notifier.clear();
        self.delivery.offer_backlog();
        self.follow_orders(now);
        let needed = self.advance(context).unwrap_or_else(|cause| {
            self.fail(cause, now);
            now
        });
        let next = self.end_turn(now, needed);
        self.delivery.wake_callers();
        next
    }

    /// Dropping the user's handlers and executor may block, as a pool joins its threads, so a
    /// worker does it if one can be had.
    fn dispose(self: Box<Self>) {
        let platform = self.platform.clone();
        drop(platform.post(Job::new(move || drop(self))));
    }
}
