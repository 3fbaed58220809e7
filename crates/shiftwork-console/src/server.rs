//! The HTTP server: one thread, with a bound on everything a client can hold.
//!
//! This module knows no route. It accepts connections, times out the slow ones and stops gracefully.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use axum::Router;
use hyper::Request;
use hyper::body::Incoming;
use hyper::header::{CONNECTION, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

use crate::timed_body::TimedBody;

const BACKLOG: u32 = 1024;
const BLOCKING_THREADS: usize = 16;
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

#[derive(Clone, Copy)]
pub(crate) struct Limits {
    /// Further connections wait in the listener's backlog.
    connections: usize,
    /// How long a client may take over its headers, over its body, or over reading a response.
    patience: Duration,
    /// How long requests in flight get when the server stops.
    grace: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            connections: 1024,
            patience: Duration::from_secs(30),
            grace: Duration::from_secs(10),
        }
    }
}

/// Serves until it is dropped.
pub(crate) struct Server {
    address: SocketAddr,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Server {
    /// Listens on the first of `addresses` that can be bound.
    pub(crate) fn start(addresses: &[SocketAddr], app: Router, limits: Limits) -> io::Result<Self> {
        let addresses = addresses.to_vec();
        let (stop, stopped) = oneshot::channel();
        let (report, started) = std::sync::mpsc::channel();
        // The runtime is made and dropped on this thread, as the caller may be inside another one.
        let thread =
            thread::Builder::new()
                .name("console-http".into())
                .spawn(move || match prepare(&addresses) {
                    Ok((runtime, listener)) => {
                        let _ = report.send(listener.local_addr());
                        runtime.block_on(serve(listener, app, limits, stopped));
                        runtime.shutdown_timeout(Duration::from_secs(1));
                    }
                    Err(error) => drop(report.send(Err(error))),
                })?;
        let address = started.recv().map_err(io::Error::other)??;
        Ok(Self {
            address,
            running: Some((stop, thread)),
        })
    }

    pub(crate) fn address(&self) -> SocketAddr {
        self.address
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
        .thread_name("console-work")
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

async fn serve(
    listener: TcpListener,
    app: Router,
    limits: Limits,
    mut stop: oneshot::Receiver<()>,
) {
    let slots = Arc::new(Semaphore::new(limits.connections));
    let connections = GracefulShutdown::new();
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new())
        .header_read_timeout(limits.patience);
    loop {
        let (stream, slot) = tokio::select! {
            accepted = accept(&listener, &slots, limits) => accepted,
            _ = &mut stop => break,
        };
        let app = TowerToHyperService::new(app.clone());
        let service = service_fn(move |request: Request<Incoming>| {
            let request = request.map(|body| TimedBody::new(body, limits.patience));
            let was_read = request.body().was_read.clone();
            let response = app.call(request);
            async move {
                let mut response = response.await?;
                // hyper may hang up after an unread body. Unless the client is told, its next
                // request goes into a closed connection.
                if !was_read.load(Ordering::Relaxed) {
                    let close = HeaderValue::from_static("close");
                    response.headers_mut().insert(CONNECTION, close);
                }
                Ok::<_, Infallible>(response)
            }
        });
        let connection = connections.watch(http.serve_connection(TokioIo::new(stream), service));
        tokio::spawn(async move {
            // A connection's failure concerns only its client.
            let _ = connection.await;
            drop(slot);
        });
    }
    drop(listener);
    let _ = tokio::time::timeout(limits.grace, connections.shutdown()).await;
}

async fn accept(
    listener: &TcpListener,
    slots: &Arc<Semaphore>,
    limits: Limits,
) -> (TcpStream, OwnedSemaphorePermit) {
    let slot = Arc::clone(slots)
        .acquire_owned()
        .await
        .expect("the semaphore is never closed");
    loop {
        match listener.accept().await {
            Ok((stream, _)) if configure(&stream, limits).is_ok() => return (stream, slot),
            Ok(_) => {}
            // Most likely out of file descriptors, until some connection ends.
            Err(_) => tokio::time::sleep(ACCEPT_PAUSE).await,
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

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::net::TcpStream;
    use std::sync::mpsc;

    use axum::routing::{get, post};

    use super::*;

    const SHORT: Duration = Duration::from_millis(200);
    const LONG: Duration = Duration::from_secs(20);
    const GET: &str = "GET / HTTP/1.1\r\nConnection: close\r\n\r\n";

    fn start(app: Router, limits: Limits) -> Server {
        Server::start(&[([127, 0, 0, 1], 0).into()], app, limits).unwrap()
    }

    fn echo(limits: Limits) -> Server {
        let echo = post(async |body: String| body).get(async || "hello");
        start(Router::new().route("/", echo), limits)
    }

    fn send(server: &Server, bytes: &str) -> TcpStream {
        let mut stream = TcpStream::connect(server.address()).unwrap();
        stream.set_read_timeout(Some(LONG)).unwrap();
        stream.write_all(bytes.as_bytes()).unwrap();
        stream
    }

    fn until_closed(mut stream: TcpStream) -> String {
        let mut response = String::new();
        stream.read_to_string(&mut response).unwrap();
        response
    }

    #[test]
    fn unfinished_headers_end_the_connection() {
        let server = echo(Limits {
            patience: SHORT,
            ..Limits::default()
        });
        assert!(!until_closed(send(&server, "GET / HTTP/1.1\r\nHo")).contains("hello"));
    }

    #[test]
    fn an_unfinished_body_is_refused() {
        let server = echo(Limits {
            patience: SHORT,
            ..Limits::default()
        });
        let stream = send(&server, "POST / HTTP/1.1\r\nContent-Length: 9\r\n\r\nhalf");
        assert!(until_closed(stream).contains("took too long"));
    }

    #[test]
    fn only_an_answer_that_leaves_the_body_unread_announces_a_close() {
        let server = echo(Limits::default());
        let read = "POST / HTTP/1.1\r\nContent-Length: 4\r\n\r\necho";
        let unread = "POST /missing HTTP/1.1\r\nContent-Length: 4\r\n\r\n";
        let answers = until_closed(send(&server, &format!("{read}{unread}")));
        let (first, second) = answers.split_once("echo").unwrap();
        assert!(!first.contains("connection: close"), "{first}");
        assert!(second.contains("connection: close"), "{second}");
    }

    #[test]
    fn a_connection_over_the_limit_waits_for_a_slot() {
        let server = echo(Limits {
            connections: 1,
            ..Limits::default()
        });
        let first = send(&server, "");
        let mut second = send(&server, GET);
        second.set_read_timeout(Some(SHORT)).unwrap();
        assert!(second.read(&mut [0]).is_err());

        drop(first);
        second.set_read_timeout(Some(LONG)).unwrap();
        assert!(until_closed(second).ends_with("hello"));
    }

    /// A server whose handler takes `time`, and a connection whose request has reached it.
    fn in_flight(time: Duration, limits: Limits) -> (Server, TcpStream) {
        let (entered, has_entered) = mpsc::channel();
        let slow = get(async move || {
            entered.send(()).unwrap();
            tokio::time::sleep(time).await;
            "finished"
        });
        let server = start(Router::new().route("/", slow), limits);
        let stream = send(&server, GET);
        has_entered.recv_timeout(LONG).unwrap();
        (server, stream)
    }

    #[test]
    fn stopping_finishes_a_request_in_flight() {
        let (server, stream) = in_flight(SHORT, Limits::default());
        drop(server);
        assert!(until_closed(stream).ends_with("finished"));
    }

    #[test]
    fn stopping_abandons_a_request_that_outlasts_the_grace() {
        let (server, stream) = in_flight(
            LONG,
            Limits {
                grace: SHORT,
                ..Limits::default()
            },
        );
        drop(server);
        assert_eq!(until_closed(stream), "");
    }
}
