//! Starting a console, and telling it what to show.

use std::fmt;
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;

use shiftwork::{PlatformHandle, PoolHandle, TimerHandle};

use crate::access::Keys;
use crate::error::StartError;
use crate::routes::ConsoleRoutes;
use crate::server::{Server, ServerOptions};
use crate::watched::{AnyQueue, Watched};

/// A running console: the pages at `/`, Prometheus metrics at `/metrics`, and the same figures at
/// `/metrics.json`.
///
/// ```
/// use shiftwork::{Pool, Queue};
/// use shiftwork_console::Console;
///
/// let pool = Pool::builder().name("resize").threads(2..=8).build()?;
/// let uploads = Queue::<Vec<u8>>::bounded(100);
///
/// let console = Console::start("127.0.0.1:0")?;
/// console.watch_pool(&pool);
/// console.watch_queue("uploads", &uploads);
/// println!("Open {}", console.url());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// What is watched stays listed for as long as the console runs. Two things of one kind with the
/// same name are shown as `name` and `name#2`.
///
/// Dropping the console stops it. Requests in flight get up to ten seconds to finish.
#[must_use = "the console stops when it is dropped"]
pub struct Console {
    server: Server,
    watched: Arc<Watched>,
}

impl Console {
    /// Starts a read-only console on a loopback address. Port 0 takes any free port.
    ///
    /// # Errors
    ///
    /// As for [`ConsoleBuilder::start`].
    pub fn start(address: impl ToSocketAddrs) -> Result<Self, StartError> {
        Self::builder().start(address)
    }

    /// Configures a console with a title, a key or tuning.
    pub fn builder() -> ConsoleBuilder {
        ConsoleBuilder {
            title: "Shiftwork".to_owned(),
            keys: Vec::new(),
            tuning: false,
        }
    }

    /// Shows a platform's timer and pools, including the pools that it makes later.
    pub fn watch_platform(&self, platform: &PlatformHandle) {
        self.watched.add_platform(platform);
    }

    /// Shows a pool. This does not keep it running.
    pub fn watch_pool(&self, pool: &PoolHandle) {
        self.watched.add_pool(pool);
    }

    /// Shows a timer. This does not keep it running.
    pub fn watch_timer(&self, timer: &TimerHandle) {
        self.watched.add_timer(timer);
    }

    /// Shows a queue's depth. The console keeps a clone of the queue, and never looks at its items.
    pub fn watch_queue(&self, name: &str, queue: &impl AnyQueue) {
        self.watched.add_queue(name, queue);
    }

    /// Adds to `/metrics` whatever `read` gives at each scrape, such as `move || outbox.metrics()`.
    ///
    /// It must be in Prometheus's text format, with names that nothing else there has. `read` runs
    /// on a thread where it may block.
    pub fn add_metrics(&self, read: impl Fn() -> String + Send + Sync + 'static) {
        self.watched.add_metrics(read);
    }

    /// The address that the console listens on.
    pub fn address(&self) -> SocketAddr {
        self.server.address()
    }

    /// Where a browser on this machine finds the console, such as `http://127.0.0.1:7070`.
    pub fn url(&self) -> String {
        self.server.url()
    }
}

impl fmt::Debug for Console {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Console")
            .field("address", &self.address())
            .finish_non_exhaustive()
    }
}

/// Configures a [`Console`].
///
/// ```
/// # let key = "a long random secret";
/// let console = shiftwork_console::Console::builder()
///     .title("Thumbnails")
///     .key(key)
///     .allow_tuning(true)
///     .start("127.0.0.1:0")?;
/// # Ok::<(), shiftwork_console::StartError>(())
/// ```
#[must_use]
pub struct ConsoleBuilder {
    title: String,
    keys: Vec<String>,
    tuning: bool,
}

impl ConsoleBuilder {
    /// Names the program in the page's header and the browser's tab.
    pub fn title(mut self, title: impl Into<String>) -> Self {
        self.title = title.into();
        self
    }

    /// Requires a key, which lets the console listen on any address. Call it again to accept more
    /// than one.
    ///
    /// The page asks for the key, and other clients send `Authorization: Bearer KEY`. It travels in
    /// the clear, so use a TLS proxy on a network that you do not trust. White space around the key
    /// is ignored.
    pub fn key(mut self, key: impl Into<String>) -> Self {
        self.keys.push(key.into().trim().to_owned());
        self
    }

    /// Lets the page change a pool's threads, keep-alive and queue capacity. Off by default.
    pub fn allow_tuning(mut self, allow: bool) -> Self {
        self.tuning = allow;
        self
    }

    /// Starts the console on threads of its own. Port 0 takes any free port.
    ///
    /// # Errors
    ///
    /// If the address cannot be bound, if it is not loopback and there is no key, or if a key could
    /// not be sent in a header.
    pub fn start(self, address: impl ToSocketAddrs) -> Result<Console, StartError> {
        let Self {
            title,
            keys,
            tuning,
        } = self;
        let is_printable = |key: &String| key.bytes().all(|byte| matches!(byte, b' '..=b'~'));
        if keys.iter().any(|key| key.is_empty() || !is_printable(key)) {
            return Err(StartError::BadKey);
        }
        let (has_keys, watched) = (!keys.is_empty(), Arc::<Watched>::default());
        let routes = ConsoleRoutes {
            title,
            tuning,
            watched: Arc::clone(&watched),
            ..ConsoleRoutes::default()
        };
        let keys = has_keys.then(|| Keys {
            console: keys,
            ..Keys::default()
        });
        let console = routes.start().map_err(StartError::Io)?;
        let options = ServerOptions {
            has_keys,
            ..ServerOptions::default()
        };
        let server = Server::start(address, console.router(keys, axum::Router::new()), options)?;
        Ok(Console { server, watched })
    }
}

impl fmt::Debug for ConsoleBuilder {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("ConsoleBuilder")
            .field("title", &self.title)
            .field("tuning", &self.tuning)
            .finish_non_exhaustive()
    }
}
