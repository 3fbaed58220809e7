//! Setting a client up.

use std::fmt;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use shiftwork::Executor;

use crate::client::Client;
use crate::connector::Connector;
use crate::delivery::Handlers;
use crate::error::ConfigError;
use crate::ids::{CallId, WireIds};
use crate::link::Link;
use crate::protocol::Protocol;
use crate::responder::Responder;
use crate::session::Session;
use crate::settings::{Dispatch, Settings};
use crate::state::State;

/// The settings and handlers of a [`Client`], from [`Connector::client`].
///
/// ```
#[doc = include_str!("echo_for_docs.txt")]
/// let client = Connector::new()?
///     .client(address, Echo)
///     .timeout(Duration::from_secs(20))
///     .window(16)
///     .on_state(|state| println!("now {state}"))
///     .build()?;
/// assert_eq!(client.call("hello")?, "hello");
/// # Ok::<(), BoxError>(())
/// ```
#[must_use]
pub struct ClientBuilder<P: Protocol> {
    connector: Connector,
    protocol: P,
    settings: Settings,
    handlers: Handlers<P>,
}

impl Connector {
    /// Begins a client for the peer at `host:port`. A name is looked up again at each attempt.
    pub fn client<P: Protocol>(&self, address: impl ToString, protocol: P) -> ClientBuilder<P> {
        let executor = Box::new(self.platform().clone());
        ClientBuilder {
            connector: self.clone(),
            protocol,
            settings: Settings::new(address.to_string()),
            handlers: Handlers {
                executor,
                request: None,
                late_reply: None,
                state: None,
            },
        }
    }
}

impl<P: Protocol> ClientBuilder<P> {
    /// How long a call may take in all: waiting for the connection and the window, being written,
    /// and being answered. The default is 30 seconds.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.settings.timeout = timeout;
        self
    }

    /// How many calls may be written and unanswered. More wait, in order. The default is 1,024.
    ///
    /// A call that times out gives its place up. Heartbeats and answers need none.
    pub fn window(mut self, calls: usize) -> Self {
        self.settings.window = calls;
        self
    }

    /// How many calls may wait behind a full window. More fail as
    /// [`Busy`](crate::ErrorKind::Busy). The default is 65,536.
    pub fn max_waiting(mut self, calls: usize) -> Self {
        self.settings.max_waiting = calls;
        self
    }

    /// The largest frame, in either direction. The default is 16 MiB.
    ///
    /// A larger request fails unsent. A larger frame from the peer ends the connection as soon as
    /// its length is known.
    pub fn max_frame(mut self, bytes: usize) -> Self {
        self.settings.max_frame = bytes;
        self
    }

    /// How many [`Responder`]s and late replies may be unfinished. The default is 1,024.
    ///
    /// Nothing is dropped at the limit. Reading stops at the next such frame, and replies behind it
    /// wait too.
    pub fn max_unhandled(mut self, frames: usize) -> Self {
        self.settings.max_unhandled = frames;
        self
    }

    /// The limit on looking the name up, and on connecting to and greeting each of its addresses.
    /// The default is 10 seconds.
    pub fn connect_timeout(mut self, timeout: Duration) -> Self {
        self.settings.connect_timeout = timeout;
        self
    }

    /// Sends a [heartbeat](Protocol::heartbeat) after each `interval` with nothing received, and
    /// gives the connection up after `silence`. The defaults are 30 and 90 seconds.
    pub fn heartbeat(mut self, interval: Duration, silence: Duration) -> Self {
        self.settings.heartbeat = interval;
        self.settings.silence = silence;
        self
    }

    /// The wait between attempts to connect, which doubles from the first value to the second, less
    /// up to a quarter at random. The default is 100 milliseconds to 10 seconds.
    pub fn reconnect(mut self, backoff: RangeInclusive<Duration>) -> Self {
        self.settings.reconnect = backoff;
        self
    }

    /// The wait after the peer has refused the greeting. The default is 60 seconds.
    pub fn retry_refused_after(mut self, wait: Duration) -> Self {
        self.settings.retry_refused_after = wait;
        self
    }

    /// Who decodes the reply to a blocking call. The default is the caller.
    pub fn dispatch(mut self, dispatch: Dispatch) -> Self {
        self.settings.dispatch = dispatch;
        self
    }

    /// Does nothing: no request is ever held back for another.
    #[deprecated(note = "it does nothing, and can be left out")]
    pub fn convoys(self, _allowed: bool) -> Self {
        self
    }

    /// Where this client's callbacks and handlers run, and its futures' replies are decoded. The
    /// default is the workers of the connector's platform.
    pub fn executor(mut self, executor: impl Executor + 'static) -> Self {
        self.handlers.executor = Box::new(executor);
        self
    }

    /// Speaks TLS.
    #[cfg(feature = "tls")]
    pub fn tls(mut self, tls: crate::tls::Tls) -> Self {
        self.settings.tls = Some(tls);
        self
    }

    /// Handles the peer's own requests, on the executor and so in no fixed order. Without a handler
    /// they are counted and dropped.
    pub fn on_request(
        mut self,
        handler: impl Fn(P::Incoming, Responder<P>) + Send + Sync + 'static,
    ) -> Self {
        self.handlers.request = Some(Arc::new(handler));
        self
    }

    /// Handles replies that find no call waiting, on the executor. Without a handler they are
    /// counted and dropped, as is any whose id was not issued for the connection that it came on.
    ///
    /// The handler may run before the caller has seen its timeout. To tie the two together, note
    /// [`Call::id`](crate::Call::id) before sending.
    pub fn on_late_reply(
        mut self,
        handler: impl Fn(CallId, P::Incoming) + Send + Sync + 'static,
    ) -> Self {
        self.handlers.late_reply = Some(Arc::new(handler));
        self
    }

    /// Hears of changes of state, on the executor, one at a time and in order. A handler that falls
    /// behind skips to the latest.
    pub fn on_state(mut self, handler: impl Fn(State) + Send + Sync + 'static) -> Self {
        self.handlers.state = Some(Arc::new(handler));
        self
    }

    /// Makes the client, which connects in the background. The peer need not be up.
    pub fn build(self) -> Result<Client<P>, ConfigError> {
        self.settings.check()?;
        let ids = WireIds::new(P::IDS)
            .ok_or_else(|| ConfigError("the protocol has no ids".to_owned()))?;
        let mailbox = self.connector.mailbox();
        let link = Arc::new(Link::new(
            self.protocol,
            self.settings,
            ids,
            mailbox.new_notifier(),
        ));
        let session = Session::new(
            link.clone(),
            self.handlers,
            self.connector.platform().clone(),
        );
        mailbox.join(link.notifier.token, Box::new(session));
        Ok(Client::new(link))
    }
}

impl<P: Protocol> fmt::Debug for ClientBuilder<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ClientBuilder")
            .field(&self.settings)
            .finish()
    }
}
