//! A small protocol that uses every hook, and its other end.

use std::cell::Cell;
use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::ops::RangeInclusive;
use std::pin::pin;
use std::sync::{Arc, mpsc};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use shiftwork::{Pool, Queue};
use shiftwork_call::{
    BoxError, CallError, Client, ClientBuilder, Connector, ErrorKind, Frame, Protocol,
};

/// Longer than anything should take, on a machine however busy.
pub(crate) const PATIENCE: Duration = Duration::from_secs(30);
pub(crate) const MOMENT: Duration = Duration::from_millis(30);

/// A frame is its length in four bytes, a kind in one, an id in four, and text.
#[derive(Clone, Copy, Default)]
pub(crate) struct Toy<const LAST_ID: u64 = 0x7fff_ffff> {
    pub(crate) password: Option<&'static str>,
    pub(crate) says_goodbye: bool,
}

pub(crate) const HEADER: usize = 9;

thread_local!(pub(crate) static FRAMES_CLASSIFIED_HERE: Cell<usize> = const { Cell::new(0) });

pub(crate) mod kind {
    /// From the client, a request or an answer. From the peer, a reply.
    pub(crate) const TEXT: u8 = 0;
    pub(crate) const REQUEST: u8 = 1;
    pub(crate) const LOGIN: u8 = 2;
    pub(crate) const PING: u8 = 3;
    pub(crate) const PONG: u8 = 4;
    pub(crate) const BYE: u8 = 5;
    pub(crate) const DRAIN: u8 = 6;
    pub(crate) const RESUME: u8 = 7;
    pub(crate) const PANIC: u8 = 8;
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Message {
    pub(crate) kind: u8,
    pub(crate) id: u64,
    pub(crate) text: String,
}

#[derive(Debug)]
pub(crate) struct Reply {
    pub(crate) text: String,
    pub(crate) decoded_on: Thread,
}

pub(crate) fn frame(kind: u8, id: u64, text: &str) -> Vec<u8> {
    let len = (HEADER + text.len()) as u32;
    [
        &len.to_be_bytes()[..],
        &[kind],
        &(id as u32).to_be_bytes(),
        text.as_bytes(),
    ]
    .concat()
}

fn id_of(frame: &[u8]) -> u64 {
    u32::from_be_bytes(frame[5..HEADER].try_into().unwrap()).into()
}

impl<const LAST_ID: u64> Protocol for Toy<LAST_ID> {
    type Outgoing = str;
    type Incoming = Reply;
    const IDS: RangeInclusive<u64> = 1..=LAST_ID;

    fn frame_len(&self, buffered: &[u8]) -> Result<Option<usize>, BoxError> {
        match buffered
            .first_chunk()
            .map(|&len| u32::from_be_bytes(len) as usize)
        {
            Some(1..HEADER) => Err("shorter than a header".into()),
            len => Ok(len),
        }
    }

    fn classify(&self, bytes: &[u8]) -> Frame {
        FRAMES_CLASSIFIED_HERE.set(FRAMES_CLASSIFIED_HERE.get() + 1);
        let id = id_of(bytes);
        match bytes[4] {
            kind::TEXT => Frame::Reply(id),
            kind::REQUEST => Frame::Request(id),
            kind::PING => Frame::Answer(frame(
                kind::PONG,
                id,
                &String::from_utf8_lossy(&bytes[HEADER..]),
            )),
            kind::BYE => Frame::Goodbye(frame(kind::TEXT, id, "farewell")),
            kind::DRAIN => Frame::Drain,
            kind::RESUME => Frame::Resume,
            kind::PANIC => panic!("the test asked for a panic"),
            _ => Frame::Ignore,
        }
    }

    fn encode(&self, id: u64, text: &str) -> Result<Vec<u8>, BoxError> {
        match text {
            "unencodable" => Err("no such word".into()),
            _ => Ok(frame(kind::TEXT, id, text)),
        }
    }

    fn decode(&self, frame: &[u8]) -> Result<Reply, BoxError> {
        match str::from_utf8(&frame[HEADER..])? {
            "undecodable" => Err("no such word".into()),
            "panic" => panic!("the test asked for a panic"),
            text => Ok(Reply {
                text: text.to_owned(),
                decoded_on: thread::current(),
            }),
        }
    }

    fn greeting(&self, id: u64) -> Option<Vec<u8>> {
        self.password
            .map(|password| frame(kind::LOGIN, id, password))
    }

    fn check_greeting(&self, _: &[u8], reply: &[u8]) -> Result<(), BoxError> {
        match &reply[HEADER..] {
            b"welcome" => Ok(()),
            _ => Err(io::Error::from(io::ErrorKind::PermissionDenied).into()),
        }
    }

    fn heartbeat(&self, id: u64) -> Option<Vec<u8>> {
        Some(frame(kind::PING, id, ""))
    }

    fn goodbye(&self, id: u64) -> Option<Vec<u8>> {
        self.says_goodbye.then(|| frame(kind::BYE, id, ""))
    }
}

pub(crate) struct Server(pub(crate) TcpListener);

/// The server's end of one connection.
pub(crate) struct Peer<S = TcpStream>(pub(crate) S);

impl Server {
    pub(crate) fn new() -> Self {
        Self(TcpListener::bind("127.0.0.1:0").unwrap())
    }

    pub(crate) fn address(&self) -> SocketAddr {
        self.0.local_addr().unwrap()
    }

    pub(crate) fn client<P: Protocol>(&self, protocol: P) -> ClientBuilder<P> {
        let quickly = Duration::from_millis(1)..=Duration::from_millis(20);
        let builder = Connector::new().unwrap().client(self.address(), protocol);
        builder
            .timeout(PATIENCE)
            .connect_timeout(PATIENCE)
            .reconnect(quickly)
    }

    pub(crate) fn accept(&self) -> Peer {
        self.0.set_nonblocking(true).unwrap();
        let (socket, _) = eventually_some(|| self.0.accept().ok());
        socket.set_nonblocking(false).unwrap();
        socket.set_nodelay(true).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket.set_write_timeout(Some(PATIENCE)).unwrap();
        Peer(socket)
    }

    /// A connected client with these settings, and its peer.
    pub(crate) fn connect(
        &self,
        settings: impl FnOnce(ClientBuilder<Toy>) -> ClientBuilder<Toy>,
    ) -> (Client<Toy>, Peer) {
        let client = settings(self.client(Toy::default())).build().unwrap();
        let peer = self.accept();
        client.wait_connected(PATIENCE).unwrap();
        (client, peer)
    }
}

impl<S: Read + Write> Peer<S> {
    /// The next frame, or `None` once the client has hung up.
    pub(crate) fn next(&mut self) -> Option<Message> {
        let mut header = [0; HEADER];
        match self.0.read_exact(&mut header).map_err(|error| error.kind()) {
            Err(io::ErrorKind::UnexpectedEof | io::ErrorKind::ConnectionReset) => return None,
            result => result.unwrap(),
        }
        let mut text =
            vec![0; u32::from_be_bytes(*header.first_chunk().unwrap()) as usize - HEADER];
        self.0.read_exact(&mut text).unwrap();
        Some(Message {
            kind: header[4],
            id: id_of(&header),
            text: String::from_utf8(text).unwrap(),
        })
    }

    /// Reads a frame that must be this one, and returns its id.
    #[track_caller]
    pub(crate) fn expect(&mut self, kind: u8, text: &str) -> u64 {
        let message = self.next().expect("the client hung up");
        assert_eq!((message.kind, &*message.text), (kind, text));
        message.id
    }

    #[track_caller]
    pub(crate) fn request(&mut self, text: &str) -> u64 {
        self.expect(kind::TEXT, text)
    }

    pub(crate) fn send(&mut self, kind: u8, id: u64, text: &str) {
        self.0.write_all(&frame(kind, id, text)).unwrap();
    }

    pub(crate) fn reply(&mut self, id: u64, text: &str) {
        self.send(kind::TEXT, id, text);
    }

    /// Proves that the client has read all that was sent, and has written nothing since.
    #[track_caller]
    pub(crate) fn sync(&mut self) {
        self.send(kind::PING, 0, "sync");
        self.expect(kind::PONG, "sync");
    }

    /// Replies to each request with its own text, until the client hangs up.
    pub(crate) fn echo(mut self) {
        while let Some(Message { kind, id, text }) = self.next() {
            self.send(
                if kind == kind::PING {
                    kind::PONG
                } else {
                    kind::TEXT
                },
                id,
                &text,
            );
        }
    }
}

pub(crate) type Outcome = Result<Reply, CallError>;

/// Begins a blocking call on a thread of its own.
pub(crate) fn call_aside(client: &Client<Toy>, text: &str) -> thread::JoinHandle<Outcome> {
    let call = client.prepare(text).unwrap();
    thread::spawn(move || call.wait())
}

/// How a call failed, and whether it may have reached the peer.
#[track_caller]
pub(crate) fn failure(outcome: Outcome) -> (ErrorKind, bool) {
    let error = outcome.unwrap_err();
    (error.kind(), error.may_have_reached_peer())
}

/// A callback, and where its argument arrives.
pub(crate) fn callback<T: Send>() -> (impl Fn(T) + Clone + Send + Sync, Arrivals<T>) {
    let (sender, receiver) = mpsc::channel();
    (move |value| drop(sender.send(value)), Arrivals(receiver))
}

pub(crate) struct Arrivals<T>(pub(crate) mpsc::Receiver<T>);

impl<T> Arrivals<T> {
    #[track_caller]
    pub(crate) fn next(&self) -> T {
        self.0.recv_timeout(PATIENCE).unwrap()
    }
}

#[track_caller]
pub(crate) fn eventually(mut holds: impl FnMut() -> bool) {
    eventually_some(|| holds().then_some(()));
}

#[track_caller]
fn eventually_some<T>(mut look: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(Instant::now() < deadline, "it never happened");
        thread::sleep(Duration::from_millis(1));
    }
}

#[track_caller]
pub(crate) fn assert_no_calls<P: Protocol>(client: &Client<P>) {
    let stats = client.stats();
    assert_eq!((stats.in_flight, stats.waiting), (0, 0));
}

pub(crate) fn block_on<F: Future>(future: F) -> F::Output {
    struct Unpark(Thread);
    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }
    let waker = Waker::from(Arc::new(Unpark(thread::current())));
    let mut future = pin!(future);
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return output;
        }
        thread::park_timeout(PATIENCE);
        assert!(Instant::now() < deadline, "the future was never woken");
    }
}

/// A pool whose one thread is stuck and whose queue is full, until `release`.
pub(crate) struct FullPool {
    gate: Queue<()>,
    pub(crate) pool: Pool,
}

impl FullPool {
    pub(crate) fn new() -> Self {
        let pool = Pool::builder()
            .name("callbacks")
            .threads(1..=1)
            .queue_capacity(1)
            .build()
            .unwrap();
        let gate = Queue::bounded(0);
        for gate in [gate.clone(), gate.clone()] {
            pool.execute(move || assert!(gate.take().is_err())).unwrap();
        }
        Self { gate, pool }
    }

    pub(crate) fn release(&self) {
        self.gate.close();
    }
}

impl Drop for FullPool {
    fn drop(&mut self) {
        self.release();
    }
}
