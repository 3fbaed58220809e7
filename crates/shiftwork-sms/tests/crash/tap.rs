//! A relay in front of the gateway, which notes when each report leaves it and on which connection.
//!
//! It parses no frames, so garbage cannot confuse it: in a trial, a report is the only thing from
//! the gateway that names a recipient.

use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use jiff::Timestamp;

use crate::load::Sample;

/// Enough of a read to complete a number that the next one ends.
const OVERLAP: usize = 11;

pub(crate) struct Tap {
    pub(crate) address: SocketAddr,
    log: Option<Arc<Log>>,
}

type Log = Mutex<Vec<Entry>>;

#[derive(Clone, Copy)]
struct Entry {
    at: Timestamp,
    /// Counted from 0, in the order in which they were made.
    connection: u64,
    event: Event,
}

#[derive(Clone, Copy, PartialEq)]
enum Event {
    Login,
    Report(Sample),
    Logout,
}

impl Tap {
    pub(crate) fn start(gateway: SocketAddr) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (address, log) = (listener.local_addr().unwrap(), Arc::<Log>::default());
        let weak = Arc::downgrade(&log);
        thread::spawn(move || {
            for (connection, node) in (0..).zip(listener.incoming()) {
                let Some(log) = weak.upgrade() else { break };
                // The node sees a connection that failed, and tries again.
                let _ = node.and_then(|node| join(node, gateway, connection, log));
            }
        });
        Self {
            address,
            log: Some(log),
        }
    }

    /// For how long after `written` some node was logged in before the report for `sample` left.
    /// It is `None` if none did.
    pub(crate) fn wait_for_report(&self, sample: Sample, written: Timestamp) -> Option<Duration> {
        let (mut logins, mut waited, mut counted_to) = (0, Duration::ZERO, written);
        for entry in self.log().lock().unwrap().iter() {
            if let Ok(gap) = Duration::try_from(entry.at.duration_since(counted_to)) {
                waited += if logins > 0 { gap } else { Duration::ZERO };
                counted_to = entry.at;
            }
            match entry.event {
                Event::Login => logins += 1,
                Event::Logout => logins -= 1,
                Event::Report(of) if of == sample => return Some(waited),
                Event::Report(_) => {}
            }
        }
        None
    }

    /// Strikes out the reports that went to a frozen node, which had the `first` connections.
    pub(crate) fn disregard(&self, first: u64, since: Timestamp) {
        self.log().lock().unwrap().retain(|entry| {
            let is_report = matches!(entry.event, Event::Report(_));
            !(is_report && entry.connection < first && entry.at >= since)
        });
    }

    fn log(&self) -> &Log {
        self.log.as_ref().unwrap()
    }
}

impl Drop for Tap {
    fn drop(&mut self) {
        self.log = None;
        // Wakes the thread that accepts.
        let _ = TcpStream::connect(self.address);
    }
}

fn join(node: TcpStream, gateway: SocketAddr, connection: u64, log: Arc<Log>) -> io::Result<()> {
    let gateway = TcpStream::connect(gateway)?;
    let (from, to) = (node.try_clone()?, gateway.try_clone()?);
    thread::spawn(move || relay(&from, &to, |_| {}));
    thread::spawn(move || {
        let note = |event| {
            let mut log = log.lock().unwrap();
            log.push(Entry {
                at: Timestamp::now(),
                connection,
                event,
            });
        };
        let mut recent = Vec::new();
        relay(&gateway, &node, |bytes| {
            if recent.is_empty() {
                note(Event::Login);
            }
            recent.drain(..recent.len().saturating_sub(OVERLAP));
            recent.extend(bytes);
            Sample::addressed_in(&recent).for_each(|sample| note(Event::Report(sample)));
        });
        if !recent.is_empty() {
            note(Event::Logout);
        }
    });
    Ok(())
}

fn relay(mut from: &TcpStream, mut to: &TcpStream, mut watch: impl FnMut(&[u8])) {
    let _ = to.set_nodelay(true);
    let mut buffer = [0; 16 << 10];
    while let Ok(length @ 1..) = from.read(&mut buffer)
        && to.write_all(&buffer[..length]).is_ok()
    {
        watch(&buffer[..length]);
    }
    let _ = to.shutdown(Shutdown::Both);
}
