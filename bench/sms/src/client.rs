//! The load generator: keep-alive HTTP connections, all on one thread.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::runtime::Runtime;
use tokio::task::JoinSet;

use crate::wait::PATIENCE;

pub fn get(path: &str) -> String {
    format!("GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n")
}

pub fn post(path: &str, json: &str) -> String {
    format!(
        "POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n\
         Content-Length: {}\r\n\r\n{json}",
        json.len()
    )
}

/// A runtime with no threads of its own.
pub fn runtime() -> Runtime {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    builder.enable_all().build().expect("a runtime starts")
}

/// Runs `work`, which must end in reasonable time.
pub fn run<T>(work: impl Future<Output = T>) -> T {
    let bounded = runtime().block_on(async { tokio::time::timeout(PATIENCE, work).await });
    bounded.expect("the contender answers in time")
}

/// Makes one request on a connection of its own, and gives the answer's body.
pub fn ask(server: SocketAddr, request: &str) -> String {
    run(async {
        let mut connection = Connection::open(server).await;
        String::from_utf8_lossy(connection.ask(request).await).into_owned()
    })
}

/// Makes each request once, over so many `connections` to each server, and tells when it began.
/// Every connection waits for an answer before it asks again.
pub fn flood(servers: &[SocketAddr], connections: usize, requests: Vec<String>) -> Instant {
    let shared = Arc::new((requests, AtomicUsize::new(0)));
    run(async {
        let mut open = Vec::new();
        for &server in servers.iter().cycle().take(servers.len() * connections) {
            open.push(Connection::open(server).await);
        }
        let (start, mut tasks) = (Instant::now(), JoinSet::new());
        for mut connection in open {
            let shared = Arc::clone(&shared);
            tasks.spawn(async move {
                let (requests, next) = &*shared;
                while let Some(request) = requests.get(next.fetch_add(1, Ordering::Relaxed)) {
                    connection.ask(request).await;
                }
            });
        }
        tasks.join_all().await;
        start
    })
}

pub struct Connection {
    stream: TcpStream,
    input: Vec<u8>,
}

impl Connection {
    pub async fn open(address: SocketAddr) -> Self {
        let stream = TcpStream::connect(address).await.expect("it listens");
        stream.set_nodelay(true).expect("the socket is open");
        let input = Vec::with_capacity(4096);
        Self { stream, input }
    }

    /// Sends a request and gives the body of its answer, which must be a success.
    pub async fn ask(&mut self, request: &str) -> &[u8] {
        let sent = self.stream.write_all(request.as_bytes()).await;
        sent.expect("the connection stays open");
        self.input.clear();
        loop {
            let read = self.stream.read_buf(&mut self.input).await;
            assert!(read.is_ok_and(|count| count > 0), "the connection closed");
            if let Some((status, body)) = self.whole_answer() {
                let answer = || String::from_utf8_lossy(&self.input);
                assert!((200..300).contains(&status), "{request:.500}\n{}", answer());
                return &self.input[body..];
            }
        }
    }

    /// The status and where the body starts, once all of the answer has come.
    fn whole_answer(&self) -> Option<(u16, usize)> {
        let mut headers = [httparse::EMPTY_HEADER; 24];
        let mut response = httparse::Response::new(&mut headers);
        let httparse::Status::Complete(head) = response.parse(&self.input).expect("HTTP") else {
            return None;
        };
        let length: usize = (response.headers.iter())
            .find(|header| header.name.eq_ignore_ascii_case("content-length"))
            .and_then(|header| str::from_utf8(header.value).ok()?.parse().ok())
            .expect("the answer states its length");
        (self.input.len() >= head + length).then_some((response.code?, head))
    }
}
