//! The HTTP server that the console, and a program's own routes, are mounted on: one thread, with
//! a bound on everything that clients can hold.
//!
//! This module knows no route. It listens, accepts connections and stops gracefully.

mod app;
mod clients;
mod connection;
mod request_body;
mod response_body;
#[cfg(test)]
mod tests;

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use axum::Router;
use hyper_util::server::graceful::GracefulShutdown;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::oneshot;

use self::app::App;
pub use self::app::{Exchange, Observer, REQUEST_ID};
use self::clients::{Client, Clients};
pub use self::request_body::{BodyMemory, MAX_BODY};
use crate::error::StartError;

const BACKLOG: u32 = 1024;
const BLOCKING_THREADS: usize = 16;
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);
const HEARTBEAT_EVERY: Duration = Duration::from_secs(5);

/// How a [`Server`] behaves.
#[derive(Default)]
pub struct ServerOptions {
    /// Whether the routes ask for keys. If not, the server answers only this machine.
    pub has_keys: bool,
    /// What clients may hold.
    pub limits: Limits,
    /// Called every few seconds on the server's thread, and dropped when that ends.
    pub heartbeat: Option<Box<dyn Fn() + Send>>,
    /// Sees every response.
    pub observer: Option<Observer>,
}

/// What clients may hold, and for how long.
#[derive(Clone, Copy)]
pub struct Limits {
    /// A further connection takes the place of an idle one, or waits in the listener's backlog.
    pub connections: usize,
    /// The bytes in all large bodies together. A further upload waits.
    memory: usize,
    /// How long a client may take over its headers, over its body, or over reading a response.
    patience: Duration,
    /// How long a client must have been idle to lose its place to a new connection.
    idle_for_place: Duration,
    /// Likewise to lose its memory. It is longer, as a lossy network also halts a transfer.
    idle_for_memory: Duration,
    /// How long requests in flight get when the server stops.
    grace: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            connections: 1024,
            memory: 64 << 20,
            patience: Duration::from_secs(30),
            idle_for_place: Duration::from_millis(250),
            idle_for_memory: Duration::from_secs(2),
            grace: Duration::from_secs(10),
        }
    }
}

/// Serves until it is dropped.
pub struct Server {
    address: SocketAddr,
    app: Arc<App>,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Server {
    /// Serves `routes`, which set no fallback, on the first of the addresses that can be bound.
    pub fn start(
        address: impl ToSocketAddrs,
        routes: Router,
        options: ServerOptions,
    ) -> Result<Self, StartError> {
        let addresses: Vec<_> = address.to_socket_addrs().map_err(StartError::Io)?.collect();
        let routes = app::complete(routes, options.has_keys, &addresses)?;
        Self::spawn(addresses, routes, options).map_err(StartError::Io)
    }

    /// Checks other routes as [`start`](Self::start) does, and gives the step that puts them in
    /// force. That keeps every connection, and lets the requests that have begun end on the old ones.
    pub fn prepare_routes(
        &self,
        routes: Router,
        has_keys: bool,
    ) -> Result<impl FnOnce(), StartError> {
        let mut routes = app::complete(routes, has_keys, &[self.address])?;
        Ok(move || std::mem::swap(&mut *self.app.routes(), &mut routes))
    }

    /// The address that it listens on.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Where a browser on this machine finds it.
    pub fn url(&self) -> String {
        let mut address = self.address;
        if address.ip().is_unspecified() {
            address.set_ip(match address {
                SocketAddr::V4(_) => Ipv4Addr::LOCALHOST.into(),
                SocketAddr::V6(_) => Ipv6Addr::LOCALHOST.into(),
            });
        }
        format!("http://{address}")
    }

    fn spawn(
        addresses: Vec<SocketAddr>,
        routes: Router,
        options: ServerOptions,
    ) -> io::Result<Self> {
        let app = Arc::new(App::new(routes, options.observer));
        let served = app.clone();
        let (stop, stopped) = oneshot::channel();
        let (report, started) = std::sync::mpsc::channel();
        // The runtime is made and dropped on this thread, as the caller may be inside another one.
        let run = move || match prepare(&addresses) {
            Ok((runtime, listener)) => {
                let _ = report.send(listener.local_addr());
                if let Some(heartbeat) = options.heartbeat {
                    runtime.spawn(beat(heartbeat));
                }
                runtime.block_on(serve(listener, served, options.limits, stopped));
                runtime.shutdown_timeout(Duration::from_secs(1));
            }
            Err(error) => drop(report.send(Err(error))),
        };
        let thread = thread::Builder::new().name("http".into()).spawn(run)?;
        let address = started.recv().map_err(io::Error::other)??;
        Ok(Self {
            address,
            app,
            running: Some((stop, thread)),
        })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            // A panic there has been printed already, and a second one here could abort.
            let _ = thread.join();
        }
    }
}

fn prepare(addresses: &[SocketAddr]) -> io::Result<(tokio::runtime::Runtime, TcpListener)> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .thread_name("http-work")
        .max_blocking_threads(BLOCKING_THREADS)
        .enable_all()
        .build()?;
    let _inside = runtime.enter();
    let mut failure = io::Error::other("the name resolves to no address");
    for &address in addresses {
        match listen(address) {
            Ok(listener) => return Ok((runtime, listener)),
            Err(error) => failure = io::Error::new(error.kind(), format!("{address}: {error}")),
        }
    }
    Err(failure)
}

fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = match address {
        SocketAddr::V4(_) => TcpSocket::new_v4()?,
        SocketAddr::V6(_) => TcpSocket::new_v6()?,
    };
    // On Windows this option would let another program take the port.
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

async fn beat(heartbeat: Box<dyn Fn() + Send>) {
    loop {
        heartbeat();
        tokio::time::sleep(HEARTBEAT_EVERY).await;
    }
}

async fn serve(
    listener: TcpListener,
    app: Arc<App>,
    limits: Limits,
    mut stop: oneshot::Receiver<()>,
) {
    let (clients, shutdown) = (Clients::new(limits), GracefulShutdown::new());
    loop {
        let (stream, client) = tokio::select! {
            accepted = accept(&listener, &clients, limits) => accepted,
            _ = &mut stop => break,
        };
        tokio::spawn(connection::serve(
            stream,
            client,
            app.clone(),
            shutdown.watcher(),
        ));
    }
    drop(listener);
    let _ = tokio::time::timeout(limits.grace, shutdown.shutdown()).await;
}

/// It accepts before there is room, so that nobody is evicted unless somebody waits.
async fn accept(
    listener: &TcpListener,
    clients: &Arc<Clients>,
    limits: Limits,
) -> (TcpStream, Client) {
    loop {
        match listener.accept().await {
            Ok((stream, _)) if configure(&stream, limits).is_ok() => {
                return (stream, clients.admit().await);
            }
            Ok(_) => {}
            // Most likely out of file descriptors, until some connection ends.
            Err(_) => {
                clients.evict_idlest();
                tokio::time::sleep(ACCEPT_PAUSE).await;
            }
        }
    }
}

#[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
fn configure(stream: &TcpStream, limits: Limits) -> io::Result<()> {
    // Ends a connection whose client has stopped reading.
    #[cfg(target_os = "linux")]
    socket2::SockRef::from(stream).set_tcp_user_timeout(Some(limits.patience))?;
    stream.set_nodelay(true)
}
