//! Turns a link's submissions into calls, and what its clients report into events.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use shiftwork_call::{CallError, CallId, Cause, Client, Connector, ErrorKind, Responder, State};

use super::error::LinkError;
use super::event::{Ack, Event, Listener};
use super::silence::Silence;
use super::tls::tls;
use super::writes::Writes;
use crate::dialect::{Dialect, Incoming, Notice};
use crate::lock::lock;
use crate::message::{Outcome, Submission};
use crate::settings::{LinkSettings, SettingError};

/// The longest wait before connecting again, in multiples of the first.
const MAX_BACKOFF: u32 = 30;
/// An address that a firewall hides should not hold up `check`, or failover, for a minute.
const MAX_LOGIN_WAIT: Duration = Duration::from_secs(15);

/// The places of a link's connections in `logged_in`.
const SENDER: usize = 0;
const RECEIVER: usize = 1;

/// A link's connections, with their protocol out of sight.
pub(super) trait Session: Send + Sync {
    /// Returns false if nothing was written, and then no event follows.
    fn write(&self, tag: u64, submission: &Submission<'_>) -> bool;
    fn close(&self, wait: Duration);
}

pub(super) struct Connections<D: Dialect> {
    /// Callbacks hold it weakly, so that dropping the link closes it.
    sender: Arc<Client<D>>,
    receiver: Option<Client<D>>,
    shared: Arc<Shared>,
}

struct Shared {
    settings: LinkSettings,
    listener: Listener,
    writes: Mutex<Writes<CallId>>,
    silence: Silence,
    /// Why this side last dropped the sender's connection.
    grievance: Mutex<Option<&'static str>>,
    /// Whether the sender and the receiver are logged in. The link is up when both are.
    logged_in: Mutex<[bool; 2]>,
}

impl<D: Dialect> Connections<D> {
    pub(super) fn open(
        connector: &Connector,
        settings: &LinkSettings,
        listener: &Listener,
        sender: D,
        receiver: Option<D>,
    ) -> Result<Self, SettingError> {
        let shared = Arc::new(Shared {
            settings: settings.clone(),
            listener: listener.clone(),
            writes: Mutex::new(Writes::new()),
            silence: Silence::default(),
            grievance: Mutex::new(None),
            logged_in: Mutex::new([false, receiver.is_none()]),
        });
        Ok(Self {
            sender: Arc::new(shared.connect(connector, SENDER, sender)?),
            receiver: receiver
                .map(|dialect| shared.connect(connector, RECEIVER, dialect))
                .transpose()?,
            shared,
        })
    }
}

impl<D: Dialect> Session for Connections<D> {
    fn write(&self, tag: u64, submission: &Submission<'_>) -> bool {
        if !matches!(self.sender.state(), State::Connected) {
            return false;
        }
        let Ok(call) = self
            .sender
            .prepare(&self.sender.protocol().request(submission))
        else {
            return false;
        };
        let (id, shared, sender) = (call.id(), self.shared.clone(), Arc::downgrade(&self.sender));
        lock(&shared.writes).open(id, tag);
        let round = shared.silence.round();
        let started = call.then(move |reply| {
            let grievance = match &reply {
                Ok(Incoming::LoggedOut) => Some("the gateway had forgotten the login"),
                Err(error) if error.kind() == ErrorKind::Timeout => {
                    (shared.silence.timed_out(round))
                        .then_some("the gateway stopped answering submissions")
                }
                _ => None,
            };
            if let (Some(grievance), Some(sender)) = (grievance, sender.upgrade()) {
                *lock(&shared.grievance) = Some(grievance);
                sender.reconnect();
            }
            match reply {
                Ok(reply) => shared.answered(id, reply),
                Err(error) => shared.failed(id, &error),
            }
        });
        if started.is_err() {
            lock(&self.shared.writes).close(&id, Outcome::NotSent);
        }
        started.is_ok()
    }

    fn close(&self, wait: Duration) {
        let start = Instant::now();
        *lock(&self.shared.grievance) = None;
        self.sender.close(wait);
        if let Some(receiver) = &self.receiver {
            receiver.close(wait.saturating_sub(start.elapsed()));
        }
    }
}

impl Shared {
    fn connect<D: Dialect>(
        self: &Arc<Self>,
        connector: &Connector,
        index: usize,
        dialect: D,
    ) -> Result<Client<D>, SettingError> {
        let LinkSettings {
            address,
            window,
            response_timeout,
            heartbeat,
            reconnect,
            smpp,
            ..
        } = &self.settings;
        let (on_request, on_late_reply, on_state) = (self.clone(), self.clone(), self.clone());
        let mut builder = connector
            .client(address.as_str(), dialect)
            .timeout(*response_timeout)
            .window(*window)
            .max_waiting(0)
            .connect_timeout(MAX_LOGIN_WAIT.min(*response_timeout))
            .heartbeat(*heartbeat, *heartbeat + *response_timeout)
            .reconnect(*reconnect..=*reconnect * MAX_BACKOFF)
            .retry_refused_after(*reconnect * MAX_BACKOFF)
            .executor(self.listener.executor.clone())
            .on_request(move |request, responder| on_request.notified(request, responder))
            .on_late_reply(move |id, reply| on_late_reply.answered(id, reply))
            .on_state(move |state| on_state.changed(index, &state));
        if smpp.tls {
            builder = builder.tls(tls(smpp)?);
        }
        builder
            .build()
            .map_err(|error| SettingError::new("address", format!("cannot be used: {error}")))
    }

    fn answered<Pdu>(&self, id: CallId, reply: Incoming<Pdu>) {
        self.silence.reset();
        let outcome = match reply {
            Incoming::Answer(outcome) => outcome,
            Incoming::LoggedOut => Outcome::NotSent,
            Incoming::Notice { .. } | Incoming::Unreadable(_) => {
                Outcome::Unknown("the gateway's answer made no sense".into())
            }
        };
        let event = lock(&self.writes).close(&id, outcome);
        self.tell(event);
    }

    fn failed(&self, id: CallId, error: &CallError) {
        let why = || match (error.kind(), error.cause()) {
            (ErrorKind::Timeout, _) => format!(
                "the gateway did not answer within {:?}",
                self.settings.response_timeout
            ),
            (_, Some(cause)) => format!("no answer came, because {}", self.explain(cause)),
            _ => format!("the gateway's answer was of no use: {error}"),
        };
        let event = match (error.may_have_reached_peer(), error.kind()) {
            (false, _) => lock(&self.writes).close(&id, Outcome::NotSent),
            (true, ErrorKind::Timeout) => lock(&self.writes).give_up(&id, why()),
            (true, _) => lock(&self.writes).close(&id, Outcome::Unknown(why())),
        };
        self.tell(event);
    }

    /// An answer that cannot be written needs no remedy: the gateway will send its notice again.
    fn notified<D: Dialect>(&self, request: Incoming<D::Pdu>, responder: Responder<D>) {
        match request {
            Incoming::Notice {
                notice,
                stored,
                try_later,
            } => {
                let ack = Ack::new(move |is_stored| {
                    if let Some(answer) = if is_stored { Some(stored) } else { try_later } {
                        drop(responder.respond(&answer));
                    }
                });
                self.tell(Some(match notice {
                    Notice::Report(report) => Event::Report(report, ack),
                    Notice::Inbound(inbound) => Event::Inbound(inbound, ack),
                }));
            }
            Incoming::Unreadable(refusal) => {
                tracing::warn!(
                    address = self.settings.address,
                    "refused a malformed report or inbound message"
                );
                drop(responder.respond(&refusal));
            }
            Incoming::Answer(_) | Incoming::LoggedOut => {}
        }
    }

    fn changed(&self, index: usize, state: &State) {
        if index == SENDER {
            self.silence.reset();
        }
        let logged_in = {
            let mut logged_in = lock(&self.logged_in);
            logged_in[index] = matches!(state, State::Connected);
            *logged_in
        };
        self.tell(match state {
            State::Connected if logged_in == [true; 2] => Some(Event::Up),
            State::Reconnecting(cause) | State::Down(cause) => {
                Some(Event::Down(self.explain(cause)))
            }
            _ => None,
        });
    }

    fn explain(&self, cause: &Cause) -> LinkError {
        match (cause, *lock(&self.grievance)) {
            (Cause::Closed, Some(grievance)) => LinkError::local(grievance),
            _ => LinkError::new(cause, &self.settings),
        }
    }

    fn tell(&self, event: Option<Event>) {
        if let Some(event) = event {
            (self.listener.on_event)(event);
        }
    }
}
