//! The connection to one provider.

use std::sync::Arc;
use std::time::Duration;

use shiftwork_call::{Cause, ClientBuilder, Connector, State, Stats};

use crate::error::Error;
use crate::protocol::{self, Dubbo};
use crate::provider::Provider;
use crate::service::Service;
use crate::url::Url;

/// One connection to one provider, shared by its clones and made again whenever it is lost.
///
/// [`connect`](Self::connect) is the short way. To share a thread between clients, or to change a
/// setting, start from [`builder`](Self::builder):
///
/// ```
/// use std::time::Duration;
/// use shiftwork_dubbo::{Client, call::Connector};
///
/// # let provider = std::net::TcpListener::bind("127.0.0.1:0")?;
/// # let address = provider.local_addr()?;
/// let connector = Connector::new()?;
/// let builder = Client::builder(&connector, address).timeout(Duration::from_secs(3)).window(200);
/// let client = Client::from(builder.build()?);
/// let greeter = client.service("com.example.Greeter");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Client {
    calls: shiftwork_call::Client<Dubbo>,
    /// The URL that `connect` was given.
    provider: Option<Arc<Provider>>,
}

impl Client {
    /// Connects to `host:port`, on an I/O thread of its own. Fails if the first attempt does.
    ///
    /// It also takes a provider's URL, such as `dubbo://host:20880/com.example.Users?version=2.0`.
    /// That service then starts from the URL's version, group, timeout and token.
    pub fn connect(address: impl ToString) -> Result<Self, Error> {
        let provider = Provider::parse(&address.to_string()).map_err(Error::Invalid)?;
        let address = &provider.address;
        if let Some(obstacle) = &provider.obstacle {
            return Err(Error::Invalid(format!("{address} {obstacle}")));
        }
        if provider.needs_tls {
            return Err(Error::Invalid(format!(
                "{address} needs TLS, which takes a builder"
            )));
        }
        let failed = |cause| Error::Connect {
            address: address.clone(),
            cause,
        };
        let connector = Connector::new().map_err(|error| failed(Cause::Io(Arc::new(error))))?;
        let built = protocol::builder(&connector, address, Dubbo::default()).build();
        let calls = built.map_err(|error| Error::Invalid(error.to_string()))?;
        // The connect timeout ends the attempt.
        match calls.wait_state(Duration::MAX, |state| !matches!(state, State::Connecting)) {
            State::Down(cause) => Err(failed(cause)),
            _ => Ok(Self {
                calls,
                provider: Some(Arc::new(provider)),
            }),
        }
    }

    /// A call client's builder with Dubbo's defaults: a timeout of 1 second, 3 seconds to connect, a
    /// heartbeat after 60 seconds, and bodies of up to 8 MiB.
    ///
    /// What it builds converts into a `Client`, and does not need the provider to be up yet. Of a
    /// provider's URL it takes only the host and the port.
    pub fn builder(connector: &Connector, address: impl ToString) -> ClientBuilder<Dubbo> {
        let address = address.to_string();
        let url = Url::parse(&address);
        let address = match url.scheme.as_deref() {
            Some("dubbo") | None => url.hosts,
            // `build` refuses it.
            Some(other) => format!("{other}://{}", url.hosts),
        };
        protocol::builder(connector, &address, Dubbo::default())
    }

    /// The service that implements the Java interface with this full name.
    pub fn service(&self, interface: impl Into<String>) -> Service {
        let interface = interface.into();
        let is_its = |url: &Arc<Provider>| url.interface.as_ref().is_none_or(|it| *it == interface);
        let provider = self.provider.clone().filter(is_its);
        Service::of_client(self.calls.clone(), provider, interface)
    }

    /// Where the connection stands. A provider that is shutting down makes it [`State::Draining`].
    pub fn state(&self) -> State {
        self.calls.state()
    }

    /// Waits to be connected, through failed attempts. The error is the state after `wait`.
    pub fn wait_connected(&self, wait: Duration) -> Result<(), State> {
        self.calls.wait_connected(wait)
    }

    /// The gauges and counters.
    pub fn stats(&self) -> Stats {
        self.calls.stats()
    }

    /// Refuses new calls, gives those under way up to `wait`, and closes for every clone. `false`
    /// if any were cut off.
    pub fn close(&self, wait: Duration) -> bool {
        self.calls.close(wait)
    }
}

impl From<shiftwork_call::Client<Dubbo>> for Client {
    fn from(calls: shiftwork_call::Client<Dubbo>) -> Self {
        Self {
            calls,
            provider: None,
        }
    }
}
