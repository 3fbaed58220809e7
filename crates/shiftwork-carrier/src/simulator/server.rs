//! The simulator's sockets and threads: one that accepts, a timer, and for each connection one that
//! reads and one that writes, so that a client which stops reading holds up no other.

use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex, PoisonError, Weak};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use shiftwork::{Queue, Schedule, Timer, TimerHandle};

use super::gateway::{Gateway, Step};
use crate::lock::lock;

const MAX_CONNECTIONS: usize = 256;
/// Writes that may wait for a client to read, before it is cut.
const MAX_BACKLOG: usize = 16_384;
const WRITE_TIMEOUT: Duration = Duration::from_secs(60);

pub(super) struct Server {
    shared: Arc<Shared>,
    address: SocketAddr,
    acceptor: Option<JoinHandle<()>>,
    _timer: Timer,
}

struct Shared {
    gateway: Mutex<Gateway>,
    timer: TimerHandle,
    mode: Mutex<Mode>,
    mode_changed: Condvar,
}

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    RunningFrom(Instant),
    Stopped,
}

impl Server {
    pub(super) fn start(listener: TcpListener, gateway: Gateway) -> io::Result<Self> {
        let timer = Timer::new();
        let shared = Arc::new(Shared {
            gateway: Mutex::new(gateway),
            timer: timer.handle(),
            mode: Mutex::new(Mode::RunningFrom(Instant::now())),
            mode_changed: Condvar::new(),
        });
        let (ticking, accepting) = (shared.clone(), shared.clone());
        let resend = move || ticking.with(|gateway| gateway.peers.resend_overdue(Instant::now()));
        timer
            .repeat(Schedule::fixed_delay(Duration::from_secs(1)), resend)
            .map_err(|error| io::Error::other(error.to_string()))?;
        let address = listener.local_addr()?;
        let acceptor = named("simulator").spawn(move || accepting.accept(&listener))?;
        Ok(Self {
            shared,
            address,
            acceptor: Some(acceptor),
            _timer: timer,
        })
    }

    pub(super) fn address(&self) -> SocketAddr {
        self.address
    }

    pub(super) fn with<T>(&self, action: impl FnOnce(&mut Gateway) -> T) -> T {
        self.shared.with(action)
    }

    pub(super) fn stall(&self, duration: Duration) {
        self.shared
            .set_mode(Mode::RunningFrom(Instant::now() + duration));
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.shared.set_mode(Mode::Stopped);
        // Only a connection wakes a thread that is blocked in accept.
        if TcpStream::connect(self.address).is_ok() {
            self.acceptor.take().map(JoinHandle::join);
        }
    }
}

impl Shared {
    /// Runs `action`, then sends what it has produced and sets timers for what it has put off.
    fn with<T>(self: &Arc<Self>, action: impl FnOnce(&mut Gateway) -> T) -> T {
        let (result, later) = {
            let mut gateway = lock(&self.gateway);
            gateway.set_time(Instant::now(), Timestamp::now());
            (action(&mut gateway), gateway.flush())
        };
        for (wait, step) in later {
            self.schedule(wait, step);
        }
        result
    }

    fn schedule(self: &Arc<Self>, wait: Duration, step: Step) {
        let shared = self.clone();
        let run = move || shared.with(|gateway| gateway.run(step));
        // The timer refuses only once the simulator has stopped.
        let _ = self.timer.after(wait, run);
    }

    fn accept(self: &Arc<Self>, listener: &TcpListener) {
        thread::scope(|scope| {
            let mut sockets: Vec<Weak<TcpStream>> = Vec::new();
            for socket in listener.incoming() {
                if *lock(&self.mode) == Mode::Stopped {
                    break;
                }
                sockets.retain(|socket| socket.strong_count() > 0);
                let served = socket.map(Arc::new).and_then(|socket| {
                    if sockets.len() >= MAX_CONNECTIONS {
                        return Err(io::Error::other(format!(
                            "it has {MAX_CONNECTIONS} already"
                        )));
                    }
                    sockets.push(Arc::downgrade(&socket));
                    named("simulator-read").spawn_scoped(scope, move || self.serve(&socket))
                });
                if let Err(error) = served {
                    tracing::warn!("the simulator cannot take a connection: {error}");
                    thread::sleep(Duration::from_millis(10));
                }
            }
            for socket in sockets.iter().filter_map(Weak::upgrade) {
                let _ = socket.shutdown(Shutdown::Both);
            }
        });
    }

    /// However it ends, the connection is over, and there is nobody to tell.
    fn serve(self: &Arc<Self>, socket: &TcpStream) -> io::Result<()> {
        socket.set_nodelay(true)?;
        socket.set_write_timeout(Some(WRITE_TIMEOUT))?;
        let output = Queue::bounded(MAX_BACKLOG);
        thread::scope(|scope| {
            named("simulator-write").spawn_scoped(scope, || self.write(socket, &output))?;
            let connection = self.with(|gateway| gateway.connect(output.clone()));
            self.read(socket, connection);
            self.with(|gateway| gateway.peers.cut(connection));
            Ok(())
        })
    }

    fn read(self: &Arc<Self>, mut socket: &TcpStream, connection: u64) {
        let (mut chunk, mut buffered) = (vec![0; 64 * 1024], Vec::new());
        while let Ok(len @ 1..) = socket.read(&mut chunk) {
            buffered.extend_from_slice(&chunk[..len]);
            if !self.wait_out_stall()
                || !self.with(|gateway| gateway.receive(connection, &mut buffered))
            {
                return;
            }
        }
    }

    fn write(&self, mut socket: &TcpStream, output: &Queue<Vec<u8>>) {
        let mut batch = Vec::new();
        while output.take_batch(&mut batch, 256).is_ok()
            && self.wait_out_stall()
            && socket.write_all(&batch.concat()).is_ok()
        {
            batch.clear();
        }
        let _ = socket.shutdown(Shutdown::Both);
    }

    /// Returns false if the simulator has stopped.
    fn wait_out_stall(&self) -> bool {
        let mut mode = lock(&self.mode);
        while let Mode::RunningFrom(start) = *mode {
            let wait = start.saturating_duration_since(Instant::now());
            if wait.is_zero() {
                return true;
            }
            mode = self
                .mode_changed
                .wait_timeout(mode, wait)
                .unwrap_or_else(PoisonError::into_inner)
                .0;
        }
        false
    }

    fn set_mode(&self, mode: Mode) {
        *lock(&self.mode) = mode;
        self.mode_changed.notify_all();
    }
}

fn named(name: &str) -> thread::Builder {
    thread::Builder::new().name(name.into())
}
