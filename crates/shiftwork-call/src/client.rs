//! The callers' handle on one peer.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::call::Call;
use crate::error::CallError;
use crate::link::Link;
use crate::owner::Owner;
use crate::protocol::Protocol;
use crate::settings::after;
use crate::state::{State, Stats};

/// How long to wait for the I/O thread to confirm that it has ended a connection.
const CONFIRMATION: Duration = Duration::from_secs(1);

/// One connection to one peer, kept up for as long as the client lives and shared by its clones.
///
/// Dropping the last clone closes it gracefully in the background, after the calls under way.
///
/// ```
#[doc = include_str!("echo_for_docs.txt")]
/// let client = Connector::new()?.client(address, Echo).window(64).build()?;
///
/// assert_eq!(client.call("blocking")?, "blocking");
///
/// let call = client.prepare("with its own timeout")?.timeout(Duration::from_secs(20));
/// assert_eq!(call.wait()?, "with its own timeout");
///
/// let (sender, replies) = std::sync::mpsc::channel();
/// client.prepare("called back")?.then(move |reply| sender.send(reply).unwrap())?;
/// assert_eq!(replies.recv()??, "called back");
///
/// assert!(client.close(Duration::from_secs(5)));
/// # Ok::<(), BoxError>(())
/// ```
pub struct Client<P: Protocol> {
    link: Arc<Owner<P>>,
}

impl<P: Protocol> Client<P> {
    pub(crate) fn new(link: Arc<Link<P>>) -> Self {
        Self {
            link: Arc::new(Owner(link)),
        }
    }

    /// Sends a request and blocks until its reply, for at most the client's timeout.
    pub fn call(&self, request: &P::Outgoing) -> Result<P::Incoming, CallError> {
        self.prepare(request)?.wait()
    }

    /// Gives a request its id and encodes it. Nothing is sent until the [`Call`] is told how.
    pub fn prepare(&self, request: &P::Outgoing) -> Result<Call<P>, CallError> {
        let link = &self.link;
        let id = link.next_id();
        let frame = link.encode(link.ids.of(id), request)?;
        Ok(Call::new(link.clone(), id, frame))
    }

    /// Where the connection stands.
    pub fn state(&self) -> State {
        self.link.lock().state.clone()
    }

    /// Waits to be connected, through failed attempts. The error is the state after `wait`, or at
    /// once if the client is closed.
    pub fn wait_connected(&self, wait: Duration) -> Result<(), State> {
        match self.wait_state(wait, |state| {
            state.is_connected() || state.is_closing_or_closed()
        }) {
            State::Connected => Ok(()),
            state => Err(state),
        }
    }

    /// Waits for a state that is `wanted` and returns it, or else the state after `wait`.
    ///
    /// A state that lasts only a moment may be missed.
    pub fn wait_state(&self, wait: Duration, mut wanted: impl FnMut(&State) -> bool) -> State {
        let deadline = after(Instant::now(), wait);
        loop {
            let shared = self.link.lock();
            let (state, seen) = (shared.state.clone(), shared.changes);
            drop(shared);
            let left = deadline.saturating_duration_since(Instant::now());
            if wanted(&state) || left.is_zero() {
                return state;
            }
            self.link.wait_for_change(seen, left);
        }
    }

    /// Drops the present connection, if there is one, and makes another in the background. Its
    /// calls end as disconnected.
    pub fn reconnect(&self) {
        let mut shared = self.link.lock();
        if matches!(shared.state, State::Connected | State::Draining) {
            shared.reconnect = true;
            shared.let_calls_out(false);
            let seen = shared.changes;
            drop(shared);
            self.link.notifier.notify();
            self.link.wait_for_change(seen, CONFIRMATION);
        }
    }

    /// Closes for good, for every clone, and says whether that went gracefully.
    ///
    /// New calls are refused. Calls and [`Responder`](crate::Responder)s under way may finish, and
    /// then the protocol's goodbye is exchanged. Whatever is left after `wait` is cut off.
    pub fn close(&self, wait: Duration) -> bool {
        self.link.begin_close(after(Instant::now(), wait));
        self.wait_state(wait.saturating_add(CONFIRMATION), |state| {
            matches!(state, State::Closed)
        });
        self.link.lock().closed_gracefully
    }

    /// The gauges and counters, all at one moment.
    pub fn stats(&self) -> Stats {
        let shared = self.link.lock();
        let waiting = shared.table.waiting();
        Stats {
            in_flight: shared.table.len() - waiting,
            waiting,
            ..shared.stats
        }
    }

    /// The timeout of calls that set none of their own.
    pub fn timeout(&self) -> Duration {
        self.link.settings.timeout
    }

    /// The protocol that the client was built with.
    pub fn protocol(&self) -> &P {
        &self.link.protocol
    }
}

impl<P: Protocol> Clone for Client<P> {
    fn clone(&self) -> Self {
        Self {
            link: self.link.clone(),
        }
    }
}

impl<P: Protocol> fmt::Debug for Client<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let address = &self.link.settings.address;
        f.debug_struct("Client")
            .field("address", address)
            .field("state", &self.state())
            .finish()
    }
}
