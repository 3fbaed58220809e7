//! Puts a server on loopback at a distance, by holding each of its answers for a while.
//!
//! Each answer is held from its own arrival, so those to pipelined requests wait side by side, as
//! on a long wire. The relay has threads, since tokio's timers round up to a millisecond.

use std::collections::VecDeque;
use std::io::{self, BufReader, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, ppoll};

const BUFFER: usize = 1 << 16;

pub struct Relay {
    pub address: SocketAddr,
    /// The thread that accepts ends once this is gone.
    connections: Arc<AtomicUsize>,
}

impl Relay {
    pub fn start(server: SocketAddr, delay: Duration) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a loopback port is free");
        let relay = Self {
            address: listener.local_addr().expect("the listener is bound"),
            connections: Arc::default(),
        };
        let connections = Arc::downgrade(&relay.connections);
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let Some(connections) = connections.upgrade() else {
                    return;
                };
                connections.fetch_add(1, Ordering::Relaxed);
                thread::spawn(move || join(&client, server, delay));
            }
        });
        relay
    }

    /// Starts a relay for the server of a URL with a login, and returns the URL that leads through it.
    pub fn for_url(url: &str, delay: Duration) -> (Self, String) {
        let server = url.split(['@', '/']).nth(3).expect("the URL has a login");
        let address = server.parse().expect("the URL has an address and a port");
        let relay = Self::start(address, delay);
        let url = url.replace(server, &relay.address.to_string());
        (relay, url)
    }

    /// How many connections have been made through it.
    pub fn connections(&self) -> usize {
        self.connections.load(Ordering::Relaxed)
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.connections = Arc::default();
        // Wakes the thread that accepts.
        let _ = TcpStream::connect(self.address);
    }
}

/// Serves one connection until either end closes it.
fn join(client: &TcpStream, server: SocketAddr, delay: Duration) -> io::Result<()> {
    let server = &TcpStream::connect(server)?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    thread::scope(|scope| {
        scope.spawn(|| {
            let _ = io::copy(&mut BufReader::with_capacity(BUFFER, client), &mut &*server);
            server.shutdown(Shutdown::Write)
        });
        let _ = copy_late(server, client, delay);
        client.shutdown(Shutdown::Both)
    })
}

/// Copies all that `from` sends, each piece `delay` after it came.
fn copy_late(mut from: &TcpStream, mut to: &TcpStream, delay: Duration) -> io::Result<()> {
    let mut buffer = vec![0; BUFFER];
    let mut held: VecDeque<(Instant, Vec<u8>)> = VecDeque::new();
    loop {
        let next = held.front().map(|(due, _)| time_until(*due).into());
        let mut readable = [PollFd::new(from.as_fd(), PollFlags::POLLIN)];
        if ppoll(&mut readable, next, None)? > 0 {
            match from.read(&mut buffer)? {
                0 => break,
                length => held.push_back((Instant::now() + delay, buffer[..length].to_vec())),
            }
        }
        while let Some((_, bytes)) = held.pop_front_if(|(due, _)| *due <= Instant::now()) {
            to.write_all(&bytes)?;
        }
    }
    held.into_iter().try_for_each(|(due, bytes)| {
        thread::sleep(time_until(due));
        to.write_all(&bytes)
    })
}

fn time_until(due: Instant) -> Duration {
    due.saturating_duration_since(Instant::now())
}
