//! The rules of failover: where a call goes next, and when it is given up.
//!
//! A call that surely did not run goes to another provider, within the same deadline. One that may
//! have run is repeated only as often as the service's `retries` allow, each time with a new deadline.
//!
//! Whoever drives the call asks for the next [`Step`], takes it, and reports a failure.

use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use shiftwork_call::{Call, Client, ErrorKind, seam};

use crate::cluster::Endpoint;
use crate::cluster::route::{Choice, Route};
use crate::error::{Error, Status};
use crate::protocol::{CONNECT_TIMEOUT, Dubbo, Request};
use crate::provider::Provider;
use crate::target::Target;

/// A request that is itself at fault would be refused by every provider in turn.
const MOST_REFUSALS: u32 = 3;

/// A call that has waited this long for a connection has every provider dialled.
const DIAL_ALL_AFTER: Duration = Duration::from_millis(100);

/// Whom a call can go to.
#[derive(Clone)]
pub(crate) enum Peers {
    /// With the URL that the client was made from, if that is the service's.
    One(Client<Dubbo>, Option<Arc<Provider>>),
    Many(Arc<Route>),
}

pub(crate) struct Attempts {
    pub(crate) peers: Peers,
    target: Arc<Target>,
    method: String,
    /// The encoded method and arguments.
    call: Vec<u8>,
    wants_reply: bool,
    /// When the clock of the present deadline started.
    began: Option<Instant>,
    /// The service's own, or else that of the first provider chosen.
    timeout: Option<Duration>,
    tried: Vec<Arc<Endpoint>>,
    /// A repeat prefers another provider, but takes the same one if there is no other.
    may_try_again: bool,
    refusals: u32,
    repeats: u32,
    /// What to report if no later attempt tells more.
    failure: Option<Error>,
}

// Only `failure` stands in the way of these, and nothing changes an error.
impl UnwindSafe for Attempts {}
impl RefUnwindSafe for Attempts {}

pub(crate) enum Step {
    Send(Call<Dubbo>),
    /// No provider is connected yet. Ask again after this long.
    Pause(Duration),
}

/// What a failure says about the method.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Fate {
    NotSent,
    /// The provider has said that it did not run it.
    Refused,
    MayHaveRun,
    /// Another attempt would end the same way, or is not wanted.
    Final,
}

impl Attempts {
    pub(crate) fn new(
        peers: Peers,
        target: Arc<Target>,
        method: &str,
        call: Vec<u8>,
        wants_reply: bool,
    ) -> Self {
        Self {
            peers,
            timeout: target.timeout,
            target,
            method: method.to_owned(),
            call,
            wants_reply,
            began: None,
            tried: Vec::new(),
            may_try_again: false,
            refusals: 0,
            repeats: 0,
            failure: None,
        }
    }

    /// Drives the call on this thread. `send` blocks for one attempt.
    pub(crate) fn run<T>(
        mut self,
        send: impl Fn(Call<Dubbo>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        loop {
            match self.next()? {
                Step::Pause(pause) => thread::sleep(pause),
                Step::Send(call) => match send(call) {
                    Ok(result) => return Ok(result),
                    Err(error) => self.fail(error)?,
                },
            }
        }
    }

    /// The error ends the call.
    pub(crate) fn next(&mut self) -> Result<Step, Error> {
        let now = Instant::now();
        let route = match &self.peers {
            Peers::Many(route) => route,
            Peers::One(client, provider) => {
                let (target, provider) = (&self.target, provider.as_deref());
                let timeout = timeout_of(target, &self.method, client, provider);
                return self.send(client, provider, timeout);
            }
        };
        let waited = now - *self.began.get_or_insert(now);
        // Until a provider is chosen, its timeout is not known.
        let mut left = (self.timeout.unwrap_or(CONNECT_TIMEOUT)).saturating_sub(waited);
        let dial_all = waited >= DIAL_ALL_AFTER.min(left);
        let mut choice = route.choose(&self.target, &self.tried, dial_all, now);
        if matches!(choice, Choice::Nobody) && std::mem::take(&mut self.may_try_again) {
            self.tried.clear();
            choice = route.choose(&self.target, &[], dial_all, now);
        }
        match choice {
            Choice::Connected(endpoint) if !left.is_zero() => {
                let provider = Some(&endpoint.provider);
                let client = endpoint.connection.client().expect("it is connected");
                if self.timeout.is_none() {
                    left = timeout_of(&self.target, &self.method, client, provider);
                    (self.began, self.timeout) = (Some(now), Some(left));
                }
                let step = self.send(client, provider, left);
                self.tried.push(endpoint);
                self.may_try_again = false;
                step
            }
            Choice::Soon if !left.is_zero() => Ok(Step::Pause(pause_after(waited).min(left))),
            Choice::Connected(_) => {
                Err(self.give_up(seam::call_error(ErrorKind::Timeout, false).into()))
            }
            Choice::Soon | Choice::Nobody => Err(self.give_up(route.no_provider(&self.target))),
        }
    }

    /// Notes that an attempt has failed. The error ends the call.
    pub(crate) fn fail(&mut self, error: Error) -> Result<(), Error> {
        let (fate, kind) = (fate(&error), kind(&error));
        if kind == Some(ErrorKind::Cancelled) {
            return Err(self.cancelled(error.may_have_reached_peer()));
        }
        // A later attempt that did not run must not hide an earlier one that may have.
        let error = match self.failure.take() {
            Some(earlier)
                if self::fate(&earlier) == Fate::MayHaveRun
                    && matches!(fate, Fate::NotSent | Fate::Refused) =>
            {
                earlier
            }
            _ => error,
        };
        self.refusals += u32::from(fate == Fate::Refused);
        let moves_on = match fate {
            Fate::NotSent => kind != Some(ErrorKind::Timeout),
            Fate::Refused => self.refusals < MOST_REFUSALS,
            Fate::MayHaveRun => false,
            Fate::Final => return Err(error),
        };
        if !(moves_on && matches!(self.peers, Peers::Many(_))) {
            if self.repeats == self.target.retries {
                return Err(error);
            }
            (self.repeats, self.began, self.may_try_again) = (self.repeats + 1, None, true);
        }
        tracing::debug!(service = %self.target.key, method = self.method, %error, "trying again");
        self.failure = Some(error);
        Ok(())
    }

    /// The error of a call that is cancelled now.
    pub(crate) fn cancelled(&self, is_written: bool) -> Error {
        let earlier = (self.failure.as_ref()).is_some_and(Error::may_have_reached_peer);
        seam::call_error(ErrorKind::Cancelled, is_written || earlier).into()
    }

    fn send(
        &self,
        client: &Client<Dubbo>,
        provider: Option<&Provider>,
        timeout: Duration,
    ) -> Result<Step, Error> {
        let body = self.target.body(&self.call, provider, timeout);
        let call = client.prepare(&Request {
            body,
            wants_reply: self.wants_reply,
        });
        let call = call.map_err(|error| self.give_up(error.into()))?;
        Ok(Step::Send(call.timeout(timeout)))
    }

    /// What became of an attempt matters more than why there is no next one.
    fn give_up(&self, reason: Error) -> Error {
        self.failure.clone().unwrap_or(reason)
    }
}

pub(crate) fn timeout_of(
    target: &Target,
    method: &str,
    client: &Client<Dubbo>,
    provider: Option<&Provider>,
) -> Duration {
    (target.timeout.or_else(|| provider?.timeout(method))).unwrap_or_else(|| client.timeout())
}

/// How long to leave before looking again for a connected provider, which makes the wait up to a
/// quarter longer. To be told instead would take a thread for the connections' state handlers.
pub(crate) fn pause_after(waited: Duration) -> Duration {
    (waited / 4).clamp(Duration::from_micros(250), Duration::from_millis(50))
}

fn kind(error: &Error) -> Option<ErrorKind> {
    match error {
        Error::Call(error) => Some(error.kind()),
        _ => None,
    }
}

fn fate(error: &Error) -> Fate {
    // Both come before the method. What a method itself throws comes as an exception, not a status.
    const NOT_DISPATCHED: [&str; 2] = [
        // Between unexporting a service and closing the port.
        "org.apache.dubbo.remoting.RemotingException: Not found exported service",
        // Between restarting on the same port and registering its new token.
        "org.apache.dubbo.rpc.RpcException: Invalid token!",
    ];
    match error {
        Error::Call(error) => match error.kind() {
            ErrorKind::Timeout | ErrorKind::Disconnected if error.may_have_reached_peer() => {
                Fate::MayHaveRun
            }
            ErrorKind::Timeout | ErrorKind::Disconnected | ErrorKind::Busy => Fate::NotSent,
            _ => Fate::Final,
        },
        Error::Status { status, message } => match *status {
            Status::BAD_REQUEST | Status::SERVICE_NOT_FOUND | Status::THREAD_POOL_EXHAUSTED => {
                Fate::Refused
            }
            Status::SERVICE_ERROR if NOT_DISPATCHED.iter().any(|it| message.starts_with(it)) => {
                Fate::Refused
            }
            Status::SERIALIZATION_ERROR | Status::BAD_RESPONSE => Fate::Final,
            _ => Fate::MayHaveRun,
        },
        _ => Fate::Final,
    }
}
