//! The load generator: keep-alive HTTP connections, all on one thread.

use std::net::SocketAddr;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::task::JoinSet;

use crate::PATIENCE;

/// Makes the request that sends a message to a number.
pub type Request = fn(u64) -> String;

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

/// Runs `work`, which must end in reasonable time.
pub fn run<T>(work: impl Future<Output = T>) -> T {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime = builder.enable_all().build().expect("a runtime starts");
    let bounded = runtime.block_on(async { tokio::time::timeout(PATIENCE, work).await });
    bounded.expect("the contender answers in time")
}

/// Sends to each recipient. Every connection waits for an answer before it asks again.
pub async fn flood(connections: Vec<Connection>, request: Request, recipients: Range<u64>) {
    let next = Arc::new(AtomicU64::new(recipients.start));
    let mut tasks = JoinSet::new();
    for mut connection in connections {
        let next = Arc::clone(&next);
        tasks.spawn(async move {
            loop {
                let recipient = next.fetch_add(1, Ordering::Relaxed);
                if recipient >= recipients.end {
                    break;
                }
                connection.ask(&request(recipient)).await;
            }
        });
    }
    tasks.join_all().await;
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

    /// Sends a request and reads its whole answer, which must be a success.
    pub async fn ask(&mut self, request: &str) {
        let sent = self.stream.write_all(request.as_bytes()).await;
        sent.expect("the connection stays open");
        self.input.clear();
        loop {
            let read = self.stream.read_buf(&mut self.input).await;
            assert!(read.is_ok_and(|count| count > 0), "the connection closed");
            if let Some(status) = self.whole_answer() {
                let answer = || String::from_utf8_lossy(&self.input);
                assert!((200..300).contains(&status), "{request}\n{}", answer());
                return;
            }
        }
    }

    /// The status, once all of the answer has come.
    fn whole_answer(&self) -> Option<u16> {
        let mut headers = [httparse::EMPTY_HEADER; 24];
        let mut response = httparse::Response::new(&mut headers);
        let httparse::Status::Complete(head) = response.parse(&self.input).expect("HTTP") else {
            return None;
        };
        let length: usize = (response.headers.iter())
            .find(|header| header.name.eq_ignore_ascii_case("content-length"))
            .and_then(|header| str::from_utf8(header.value).ok()?.parse().ok())
            .expect("the answer states its length");
        response.code.filter(|_| self.input.len() >= head + length)
    }
}
