//! A loopback proxy in front of a scratch PostgreSQL, which fails on request.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, Weak};
use std::thread;

use crate::lock;

/// What a [`Proxy`] does to traffic.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// Passes it on.
    None,
    /// Closes each connection that carries any.
    Cut,
    /// Swallows it. A connection that has lost some stays open, and silent for good.
    Stall,
    /// Closes the connection in place of passing on the next commit, once.
    LoseCommit,
    /// Closes the connection in place of passing on the answer to the next commit, once.
    LoseCommitAnswer,
}

/// Stands between a store and its server until it is dropped.
#[derive(Debug)]
pub struct Proxy {
    url: String,
    address: SocketAddr,
    fault: Option<Arc<Mutex<Fault>>>,
}

impl Proxy {
    /// Starts a proxy for a URL with a login, and without TLS.
    pub fn start(url: &str) -> Self {
        let (_, rest) = url.split_once('@').expect("the URL has a login");
        let (server, _) = rest.split_once('/').expect("the URL has a database");
        let listener = TcpListener::bind("127.0.0.1:0").expect("cannot listen");
        let address = listener.local_addr().expect("a listener has an address");
        let fault = Arc::new(Mutex::new(Fault::None));
        let (target, shared) = (server.to_owned(), Arc::downgrade(&fault));
        thread::spawn(move || {
            for client in listener
                .incoming()
                .flatten()
                .take_while(|_| shared.strong_count() > 0)
            {
                let _ =
                    TcpStream::connect(&target).and_then(|server| join(client, server, &shared));
            }
        });
        Self {
            url: url.replace(server, &address.to_string()),
            address,
            fault: Some(fault),
        }
    }

    /// The URL that leads through the proxy.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// What it does from now on.
    pub fn set(&self, fault: Fault) {
        self.fault.iter().for_each(|current| *lock(current) = fault);
    }

    /// Whether it passes traffic on, as it does again after a fault that happens once.
    pub fn is_healthy(&self) -> bool {
        self.fault
            .iter()
            .all(|current| *lock(current) == Fault::None)
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.fault = None;
        // Wakes the thread that accepts.
        let _ = TcpStream::connect(self.address);
    }
}

fn join(client: TcpStream, server: TcpStream, fault: &Weak<Mutex<Fault>>) -> std::io::Result<()> {
    let up = (client.try_clone()?, server.try_clone()?, Fault::LoseCommit);
    for (from, to, loses_commit) in [up, (server, client, Fault::LoseCommitAnswer)] {
        to.set_nodelay(true)?;
        let fault = fault.clone();
        thread::spawn(move || pass_on(from, to, &fault, loses_commit));
    }
    Ok(())
}

fn pass_on(
    mut from: TcpStream,
    mut to: TcpStream,
    fault: &Weak<Mutex<Fault>>,
    loses_commit: Fault,
) {
    let (mut buffer, mut is_stalled) = ([0; 16 << 10], false);
    while let (Ok(length @ 1..), Some(fault)) = (from.read(&mut buffer), fault.upgrade()) {
        let (bytes, mut fault) = (&buffer[..length], lock(&fault));
        // A commit and its answer are both spelt this way.
        if *fault == loses_commit && bytes.windows(7).any(|word| word == b"COMMIT\0") {
            *fault = Fault::None;
            break;
        }
        is_stalled |= *fault == Fault::Stall;
        let is_cut = *fault == Fault::Cut;
        drop(fault);
        if is_cut || (!is_stalled && to.write_all(bytes).is_err()) {
            break;
        }
    }
    let _ = to.shutdown(Shutdown::Both);
    let _ = from.shutdown(Shutdown::Both);
}
