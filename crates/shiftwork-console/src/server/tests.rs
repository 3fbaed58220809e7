use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::mpsc;
use std::time::Instant;

use axum::routing::{get, post};
use tokio::sync::Semaphore;

use super::*;

const SHORT: Duration = Duration::from_millis(200);
const LONG: Duration = Duration::from_secs(20);
/// More than the buffers of two sockets take.
const LARGE: usize = 48 << 20;
const GET: &str = "GET / HTTP/1.1\r\nConnection: close\r\n\r\n";

fn start(app: Router, limits: Limits) -> Server {
    let options = ServerOptions {
        has_keys: true,
        limits,
        heartbeat: None,
        observer: None,
    };
    Server::start("127.0.0.1:0", app, options).unwrap()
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

/// Limits under which only eviction ends a connection, and any client that is idle may be evicted.
fn evicting() -> Limits {
    Limits {
        patience: Duration::from_secs(3600),
        idle_for_memory: SHORT,
        ..Limits::default()
    }
}

/// The head of an upload of `length` bytes, and `sent` of them.
fn upload(path: &str, length: usize, sent: usize) -> String {
    let head = format!("POST {path} HTTP/1.1\r\nConnection: close\r\nContent-Length: {length}");
    format!("{head}\r\n\r\n{}", "x".repeat(sent))
}

/// Reads to the end, which is a reset if the server left something unread.
fn rest_of(mut stream: TcpStream) -> String {
    let mut rest = Vec::new();
    if let Err(error) = stream.read_to_end(&mut rest) {
        assert_eq!(error.kind(), io::ErrorKind::ConnectionReset);
    }
    String::from_utf8(rest).unwrap()
}

/// A server whose `/held` keeps its request's body until the returned gate is closed.
fn gated(limits: Limits) -> (Server, mpsc::Receiver<()>, Arc<Semaphore>) {
    let ((entered, has_entered), gate) = (mpsc::channel(), Arc::new(Semaphore::new(0)));
    let closed = gate.clone();
    let held = post(async move |_body: String| {
        entered.send(()).unwrap();
        closed.acquire().await.unwrap_err();
        "finished"
    });
    let app = Router::new()
        .route(
            "/",
            post(async |body: String| body.len().to_string()).get(async || "hello"),
        )
        .route("/held", held)
        .route(
            "/large",
            get(async || "x".repeat(LARGE)).post(async || "x".repeat(LARGE)),
        );
    (start(app, limits), has_entered, gate)
}

#[test]
fn a_client_that_is_idle_in_any_way_gives_its_place_to_a_new_one() {
    let server = echo(Limits {
        connections: 1,
        ..evicting()
    });
    let answered = "GET / HTTP/1.1\r\n\r\n";
    for idling in ["", "GET / HT", answered, &upload("/", 9, 4)] {
        let idle = send(&server, idling);
        assert!(until_closed(send(&server, GET)).ends_with("hello"));
        assert_eq!(rest_of(idle).ends_with("hello"), idling == answered);
    }
}

#[test]
fn a_request_that_is_being_handled_keeps_its_place() {
    let (server, has_entered, gate) = gated(Limits {
        connections: 2,
        ..evicting()
    });
    let busy = send(&server, &upload("/held", 4, 4));
    has_entered.recv_timeout(LONG).unwrap();
    let idle = send(&server, "");
    assert!(until_closed(send(&server, GET)).ends_with("hello"));
    assert_eq!(rest_of(idle), "");
    gate.close();
    assert!(until_closed(busy).ends_with("finished"));
}

#[test]
fn a_stalled_upload_gives_its_memory_to_one_that_waits() {
    let (server, ..) = gated(Limits {
        memory: 100_000,
        ..evicting()
    });
    // There is memory for one of them, and either may be read first.
    let mut stalled = [(); 2].map(|()| send(&server, &upload("/", 60_000, 30_000)));
    let deadline = Instant::now() + LONG;
    let is_closed = |stream: &mut TcpStream| {
        assert!(Instant::now() < deadline, "neither was evicted");
        stream.set_read_timeout(Some(SHORT)).unwrap();
        matches!(stream.read(&mut [0]), Ok(0))
    };
    while !stalled.iter_mut().any(is_closed) {}
    assert!(until_closed(send(&server, &upload("/", 60_000, 60_000))).ends_with("60000"));
}

#[test]
fn an_upload_with_no_memory_is_told_to_try_again_and_a_small_one_needs_none() {
    let (server, has_entered, gate) = gated(Limits {
        memory: 100_000,
        patience: Duration::from_secs(3),
        ..Limits::default()
    });
    let holder = send(&server, &upload("/held", 60_000, 60_000));
    has_entered.recv_timeout(LONG).unwrap();
    let chunked = format!(
        "POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n7530\r\n{}",
        "x".repeat(30_000)
    );
    for waiting in [upload("/", 60_000, 30_000), chunked].map(|it| send(&server, &it)) {
        let refusal = rest_of(waiting);
        assert!(
            refusal.starts_with("HTTP/1.1 503") && refusal.contains("retry-after: 1"),
            "{refusal}"
        );
    }
    assert!(until_closed(send(&server, &upload("/", 10_000, 10_000))).ends_with("10000"));

    gate.close();
    assert!(until_closed(holder).ends_with("finished"));
    assert!(until_closed(send(&server, &upload("/", 60_000, 60_000))).ends_with("60000"));
}

/// Asks for the large response, and reads no more than its status.
fn leave_unread(server: &Server, method: &str) -> (TcpStream, String) {
    let mut stream = send(
        server,
        &format!("{method} /large HTTP/1.1\r\nConnection: close\r\n\r\n"),
    );
    let mut status = [0; 12];
    stream.read_exact(&mut status).unwrap();
    (stream, String::from_utf8_lossy(&status[9..]).into())
}

#[test]
fn unread_responses_are_bounded_but_the_answer_to_a_change_is_never_refused() {
    let (server, ..) = gated(Limits {
        memory: LARGE,
        idle_for_memory: Duration::MAX,
        ..evicting()
    });
    let (unread, statuses): (Vec<_>, Vec<_>) = ["GET", "GET", "GET", "POST"]
        .map(|it| leave_unread(&server, it))
        .into_iter()
        .unzip();
    assert_eq!(statuses, ["200", "200", "503", "200"]);
    let is_whole = unread.into_iter().map(|it| until_closed(it).len() > LARGE);
    assert!(is_whole.eq([true, true, false, true]));
    assert_eq!(leave_unread(&server, "GET").1, "200");
}

#[test]
fn an_unread_response_gives_its_memory_to_an_upload() {
    let (server, ..) = gated(Limits {
        memory: LARGE,
        ..evicting()
    });
    let (unread, _) = leave_unread(&server, "GET");
    assert!(until_closed(send(&server, &upload("/", 60_000, 60_000))).ends_with("60000"));
    assert!(rest_of(unread).len() < LARGE);
}

#[test]
fn time_in_which_the_server_did_not_read_does_not_make_a_client_idle() {
    let ((entered, has_entered), (release, released)) = (mpsc::channel(), mpsc::channel::<()>());
    let released = Arc::new(std::sync::Mutex::new(released));
    let holds_the_thread = get(async move || {
        entered.send(()).unwrap();
        released.lock().unwrap().recv().unwrap();
        thread::sleep(2 * SHORT);
        // A large response looks for idle clients before any socket has been read again.
        "x".repeat(200_000)
    });
    let app = Router::new()
        .route("/", holds_the_thread)
        .route("/upload", post(async |body: String| body.len().to_string()))
        .route("/ping", get(async || "pong"));
    let server = start(
        app,
        Limits {
            memory: 100_000,
            ..evicting()
        },
    );
    let mut uploading = send(&server, &upload("/upload", 90_000, 30_000));
    assert!(until_closed(send(&server, &GET.replace("/ ", "/ping "))).ends_with("pong"));

    let _large = send(&server, GET);
    has_entered.recv_timeout(LONG).unwrap();
    uploading.write_all(&[b'x'; 30_000]).unwrap();
    release.send(()).unwrap();
    assert!(until_closed(send(&server, &GET.replace("/ ", "/ping "))).ends_with("pong"));
    uploading.write_all(&[b'x'; 30_000]).unwrap();
    assert!(until_closed(uploading).ends_with("90000"));
}
