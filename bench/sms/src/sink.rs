//! An SMPP server that accepts every message at once, and notes when each arrived.
//!
//! It shares no code with either contender, and does as little as it can: they share its cores.

use std::collections::HashMap;
use std::io::{self, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::ops::Range;
use std::sync::{Arc, Condvar, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use crate::PATIENCE;

const RESPONSE: u32 = 0x8000_0000;
const BIND_TRANSCEIVER: u32 = 0x09;
const SUBMIT_SM: u32 = 0x04;

pub struct Sink {
    pub address: SocketAddr,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    log: Mutex<Log>,
    changed: Condvar,
}

#[derive(Default)]
struct Log {
    bound: bool,
    /// By recipient. No workload writes to a number twice.
    arrivals: HashMap<u64, Instant>,
    repeats: usize,
    awaited: Option<u64>,
}

impl Sink {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a loopback port is free");
        let sink = Self {
            address: listener.local_addr().expect("the listener is bound"),
            shared: Arc::default(),
        };
        let shared = Arc::clone(&sink.shared);
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let shared = Arc::clone(&shared);
                thread::spawn(move || answer(&stream, &shared));
            }
        });
        sink
    }

    pub fn wait_for_login(&self) {
        let log = self.shared.log.lock().unwrap();
        let changed = &self.shared.changed;
        let (log, _) = (changed.wait_timeout_while(log, PATIENCE, |log| !log.bound)).unwrap();
        assert!(log.bound, "the contender did not log in");
    }

    /// Waits for a message to each of `recipients`, and tells when the last one arrived.
    pub fn wait_for(&self, recipients: Range<u64>) -> Instant {
        let mut log = self.shared.log.lock().unwrap();
        let mut latest = None;
        // From the end, so that this thread is woken only a few times.
        for recipient in recipients.rev() {
            log.awaited = Some(recipient);
            let missing = |log: &mut Log| !log.arrivals.contains_key(&recipient);
            (log, _) = (self
                .shared
                .changed
                .wait_timeout_while(log, PATIENCE, missing))
            .unwrap();
            let arrival = log.arrivals.get(&recipient).copied();
            assert!(arrival.is_some(), "nothing arrived for {recipient}");
            latest = latest.max(arrival);
        }
        assert_eq!(log.repeats, 0, "messages arrived twice");
        latest.expect("there is a recipient")
    }

    /// Waits for `count` more messages, to anyone.
    pub fn wait_for_more(&self, count: usize) {
        let arrived = || self.shared.log.lock().unwrap().arrivals.len();
        let (enough, start) = (arrived() + count, Instant::now());
        while arrived() < enough {
            assert!(start.elapsed() < PATIENCE, "messages stopped arriving");
            thread::sleep(Duration::from_millis(10));
        }
    }
}

/// Serves one connection until it breaks.
fn answer(mut stream: &TcpStream, shared: &Shared) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let mut input = BufReader::with_capacity(1 << 16, stream);
    let (mut body, mut output) = (Vec::new(), Vec::new());
    loop {
        let mut header = [[0; 4]; 4];
        input.read_exact(header.as_flattened_mut())?;
        let [length, command, _, sequence] = header.map(u32::from_be_bytes);
        body.resize(length as usize - 16, 0);
        input.read_exact(&mut body)?;

        let reply = match command {
            BIND_TRANSCEIVER => {
                shared.log.lock().unwrap().bound = true;
                shared.changed.notify_all();
                "sink\0".to_owned()
            }
            SUBMIT_SM => format!("{}\0", shared.note(recipient(&body))),
            _ => String::new(),
        };
        let header = [16 + reply.len() as u32, command | RESPONSE, 0, sequence];
        output.extend(header.map(u32::to_be_bytes).as_flattened());
        output.extend(reply.as_bytes());
        if input.buffer().is_empty() {
            stream.write_all(&output)?;
            output.clear();
        }
    }
}

impl Shared {
    /// Notes an arrival, and gives it an id.
    fn note(&self, recipient: u64) -> usize {
        let mut log = self.log.lock().unwrap();
        if log.arrivals.insert(recipient, Instant::now()).is_some() {
            log.repeats += 1;
        }
        if log.awaited == Some(recipient) {
            self.changed.notify_all();
        }
        log.arrivals.len()
    }
}

/// A submit_sm starts with a service type, then two addresses, each after two bytes of its kind.
fn recipient(body: &[u8]) -> u64 {
    let end = |text: &[u8]| text.iter().position(|&byte| byte == 0).expect("a C string");
    let source = &body[end(body) + 3..];
    let destination = &source[end(source) + 3..];
    let digits = String::from_utf8_lossy(&destination[..end(destination)]);
    digits.parse().expect("a number")
}
