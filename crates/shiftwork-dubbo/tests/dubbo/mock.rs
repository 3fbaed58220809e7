//! A provider that answers as a test tells it to, and keeps what it was sent.

use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;
use std::time::{Duration, Instant};

use shiftwork_dubbo::{Value, hessian};

/// The name of all its threads.
pub(crate) const THREAD: &str = "mock";

#[derive(Clone, Copy, Default)]
pub(crate) enum Answer {
    /// Its own port.
    #[default]
    Port,
    Status(u8, &'static str),
    Exception,
    /// Nothing, until `release`.
    Hold,
    HangUp,
}

pub(crate) struct Mock {
    pub(crate) address: SocketAddr,
    state: Arc<Mutex<State>>,
}

/// What it does on reading any frame, a heartbeat included, before it answers.
#[derive(Clone, Copy, Default)]
pub(crate) enum Welcome {
    #[default]
    Serve,
    HangUp,
    AnnounceShutdown,
}

#[derive(Default)]
pub(crate) struct State {
    pub(crate) answer: Answer,
    pub(crate) welcome: Welcome,
    pub(crate) requests: Vec<Vec<u8>>,
    pub(crate) sockets: Vec<TcpStream>,
    pub(crate) closed: usize,
    held: Vec<(TcpStream, [u8; 8])>,
}

impl Mock {
    pub(crate) fn new() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mock = Self {
            address: listener.local_addr().unwrap(),
            state: Arc::default(),
        };
        let state = mock.state.clone();
        spawn(move || {
            for socket in listener.incoming().flatten() {
                socket.set_nodelay(true).unwrap();
                let state = state.clone();
                state
                    .lock()
                    .unwrap()
                    .sockets
                    .push(socket.try_clone().unwrap());
                spawn(move || {
                    let _ = serve(&socket, &state);
                    let _ = socket.shutdown(Shutdown::Both);
                    state.lock().unwrap().closed += 1;
                });
            }
        });
        mock
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub(crate) fn port(&self) -> Value {
        self.address.port().into()
    }

    pub(crate) fn url(&self, parameters: &str) -> String {
        format!("dubbo://{}/a.S?{parameters}", self.address)
    }

    pub(crate) fn calls(&self) -> usize {
        self.state().requests.len()
    }

    /// Whether the last request has these strings next to each other.
    pub(crate) fn was_sent(&self, texts: &[&str]) -> bool {
        let encode = |&text: &&str| hessian::encode(&text.into()).unwrap();
        let wanted: Vec<_> = texts.iter().flat_map(encode).collect();
        let state = self.state();
        (state.requests.last().unwrap().windows(wanted.len())).any(|it| it == wanted)
    }

    pub(crate) fn announce_shutdown(&self) {
        for socket in &self.state().sockets {
            write(socket, 0xa2, 0, [0; 8], b"\x01R").unwrap();
        }
    }

    pub(crate) fn release(&self) {
        for (socket, id) in self.state().held.drain(..) {
            write_port(&socket, id).unwrap();
        }
    }
}

#[track_caller]
pub(crate) fn eventually(mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !holds() {
        assert!(Instant::now() < deadline, "it never happened");
        thread::sleep(Duration::from_millis(2));
    }
}

fn spawn(run: impl FnOnce() + Send + 'static) {
    thread::Builder::new()
        .name(THREAD.to_owned())
        .spawn(run)
        .unwrap();
}

fn serve(mut socket: &TcpStream, state: &Mutex<State>) -> io::Result<()> {
    loop {
        let mut header = [0; 16];
        socket.read_exact(&mut header)?;
        let mut body = vec![0; u32::from_be_bytes(header[12..].try_into().unwrap()) as usize];
        socket.read_exact(&mut body)?;
        let id = header[4..12].try_into().unwrap();
        let mut state = state.lock().unwrap();
        match state.welcome {
            Welcome::Serve => {}
            Welcome::HangUp => return Ok(()),
            Welcome::AnnounceShutdown => write(socket, 0xa2, 0, [0; 8], b"\x01R")?,
        }
        if header[2] == 0xe2 {
            write(socket, 0x22, 20, id, b"N")?;
            continue;
        }
        state.requests.push(body);
        match state.answer {
            Answer::Port => write_port(socket, id)?,
            Answer::Status(status, text) => write(
                socket,
                2,
                status,
                id,
                &hessian::encode(&text.into()).unwrap(),
            )?,
            Answer::Exception => write(socket, 2, 20, id, b"\x90C\x01E\x90\x60")?,
            Answer::Hold => state.held.push((socket.try_clone()?, id)),
            Answer::HangUp => return Ok(()),
        }
    }
}

fn write_port(socket: &TcpStream, id: [u8; 8]) -> io::Result<()> {
    let port = hessian::encode(&socket.local_addr()?.port().into()).unwrap();
    write(socket, 2, 20, id, &[&[0x91], &port[..]].concat())
}

fn write(
    mut socket: &TcpStream,
    flags: u8,
    status: u8,
    id: [u8; 8],
    body: &[u8],
) -> io::Result<()> {
    let len = (body.len() as u32).to_be_bytes();
    socket.write_all(&[&[0xda, 0xbb, flags, status][..], &id, &len, body].concat())
}
