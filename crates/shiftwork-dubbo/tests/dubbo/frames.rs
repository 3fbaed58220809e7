//! Dubbo2 frames, against a provider that each test plays by hand.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use proptest::collection::vec;
use proptest::prelude::*;
use shiftwork_dubbo::call::{Cause, Connector, ErrorKind, Frame, Protocol, State};
use shiftwork_dubbo::{Client, Dubbo, Error, Response, Service, Status, Value, hessian};

use crate::hessian::scalars;
use crate::support::{PATIENCE, bytes, seeded};

fn frame(flags: u8, status: u8, id: u64, body: &[u8]) -> Vec<u8> {
    [
        &[0xda, 0xbb, flags, status][..],
        &id.to_be_bytes(),
        &(body.len() as u32).to_be_bytes(),
        body,
    ]
    .concat()
}

fn decode(flags: u8, status: u8, body: &str) -> Result<Response, Error> {
    Dubbo::default()
        .decode(&frame(flags, status, 1, &bytes(body)))
        .unwrap()
}

struct Provider(TcpStream);

impl Provider {
    fn with(connect: impl FnOnce(String) -> Client) -> (Client, Self) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let client = connect(listener.local_addr().unwrap().to_string());
        let (socket, _) = listener.accept().unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        (client, Self(socket))
    }

    fn new() -> (Client, Self) {
        Self::with(|address| Client::connect(format!("dubbo://{address}/")).unwrap())
    }

    /// The next frame's flags, id and body.
    fn next(&mut self) -> (u8, u64, Vec<u8>) {
        let mut header = [0; 16];
        self.0.read_exact(&mut header).unwrap();
        let mut body = vec![0; u32::from_be_bytes(header[12..].try_into().unwrap()) as usize];
        self.0.read_exact(&mut body).unwrap();
        assert_eq!(header[..2], [0xda, 0xbb]);
        (
            header[2],
            u64::from_be_bytes(header[4..12].try_into().unwrap()),
            body,
        )
    }

    fn send(&mut self, flags: u8, status: u8, id: u64, body: &str) {
        self.0
            .write_all(&frame(flags, status, id, &bytes(body)))
            .unwrap();
    }
}

#[test]
fn a_request_carries_its_service_types_arguments_and_attachments() {
    let (client, mut provider) = Provider::new();
    let service = client
        .service("a.S")
        .version("1")
        .group("g")
        .attachment("k", "v")
        .timeout(PATIENCE);
    let types = ["int[] []", "java.util.Map<K, V[]>", " long... "];
    let caller =
        thread::spawn(move || service.call("m", &types, &[Value::Null, 1.into(), "x".into()]));

    let (flags, id, body) = provider.next();
    let expected = "05 '2.0.2' 03 'a.S' 01 '1' 01 'm' 14 '[[ILjava/util/Map;[J' 4e 91 01 'x'
        48 01 'k' 01 'v' 04 'path' 03 'a.S' 09 'interface' 03 'a.S' 07 'version' 01 '1'
        07 'timeout' 05 '60000' 05 'group' 01 'g' 5a";
    assert_eq!((flags, body), (0xc2, bytes(expected)));
    provider.send(0x02, 20, id, "91 02 'ok'");
    assert_eq!(caller.join().unwrap().unwrap(), "ok".into());

    client
        .service("a.S")
        .timeout(PATIENCE)
        .send("m", &[], &[])
        .unwrap();
    assert_eq!(provider.next().0, 0x82);
}

#[test]
fn a_setting_that_is_changed_after_a_call_counts_from_the_next() {
    let (client, mut provider) = Provider::new();
    let mut body = |service: &Service| {
        service.send("m", &[], &[]).unwrap();
        provider.next().2
    };
    let changes: [fn(Service) -> Service; 5] = [
        |it| it.version("2"),
        |it| it.group("g"),
        |it| it.timeout(2 * PATIENCE),
        |it| it.attachment("k", "v"),
        Service::generic,
    ];
    let unused = || client.service("a.S").timeout(PATIENCE);
    for change in changes {
        let used = unused();
        let (before, after) = (body(&used), body(&change(used)));
        assert_ne!(after, before);
        assert_eq!(after, body(&change(unused())));
    }
}

#[test]
fn mistakes_in_a_call_are_named_and_nothing_is_sent() {
    let (client, _provider) = Provider::new();
    let problem = |types: &[&str], argument: Value| {
        let error = client
            .service("a.S")
            .call("m", types, &[argument])
            .unwrap_err();
        assert!(!error.may_have_reached_peer());
        error.to_string()
    };
    assert_eq!(
        problem(&["int", "int"], 1.into()),
        "m has 2 types but 1 arguments"
    );
    for name in ["", "Ljava/lang/String;", "java..String", "int[", "int, int"] {
        assert!(
            problem(&[name], 1.into()).contains("is not a Java type"),
            "{name}"
        );
    }
    assert!(problem(&["a.B"], Value::Cycle(0)).contains("a cycle leads out of the value"));
    assert!(problem(&["byte[]"], vec![0_u8; 8 << 20].into()).contains("over the limit"));
    assert_eq!(client.stats().writes, 0);
    assert!(matches!(Client::connect("no port"), Err(Error::Invalid(_))));
}

#[test]
fn connecting_to_a_closed_port_fails_with_the_cause() {
    // The port of a connected socket stays ours, and nothing listens on it.
    let (_client, provider) = Provider::new();
    let error = Client::connect(provider.0.peer_addr().unwrap()).unwrap_err();
    assert!(
        matches!(
            error,
            Error::Connect {
                cause: Cause::Io(_),
                ..
            }
        ),
        "{error}"
    );
}

#[test]
fn every_kind_of_result_is_read() {
    assert_eq!(decode(2, 20, "91 95").unwrap().value, Value::Int(5));
    assert_eq!(decode(2, 20, "92").unwrap().value, Value::Null);
    for body in ["94 95 48 01 'k' 01 'v' 5a", "95 48 01 'k' 01 'v' 5a"] {
        assert_eq!(
            decode(2, 20, body).unwrap().attachments.get("k"),
            Some(&"v".into())
        );
    }
    for kind in ["90", "93"] {
        let thrown =
            format!("{kind} 43 01 'E' 92 0d 'detailMessage' 05 'cause' 60 02 'no' 51 90 48 5a");
        let Err(Error::Exception(exception)) = decode(2, 20, &thrown) else {
            panic!()
        };
        assert_eq!(
            (exception.to_string(), exception.cause()),
            ("E: no".to_owned(), None)
        );
    }
    for (flags, body) in [
        (2, "96"),
        (2, "91"),
        (2, "94 95 95"),
        (2, ""),
        (23, "91 95"),
    ] {
        assert!(
            Dubbo::default()
                .decode(&frame(flags, 20, 1, &bytes(body)))
                .is_err(),
            "{body}"
        );
    }
}

#[test]
fn a_status_survives_text_that_cannot_be_read() {
    for (serialization, body, text) in [
        (2, "04 'busy'", "busy"),
        (23, "00 00 00 05 4d 'busy'", "busy"),
        (8, "01 02", "(unreadable text in serialization 8)"),
    ] {
        let Err(Error::Status {
            status, message, ..
        }) = decode(serialization, 100, body)
        else {
            panic!()
        };
        assert_eq!((status, &*message), (Status::THREAD_POOL_EXHAUSTED, text));
    }
}

#[test]
fn heartbeats_go_both_ways() {
    let (client, mut provider) = Provider::with(|address| {
        let builder = Client::builder(&Connector::new().unwrap(), address);
        builder
            .heartbeat(Duration::from_millis(20), PATIENCE)
            .build()
            .unwrap()
            .into()
    });
    let (flags, id, body) = provider.next();
    assert_eq!((flags, body), (0xe2, bytes("4e")));
    provider.send(0x22, 20, id, "4e");
    provider.send(0xe2, 0, 77, "4e");
    let answer = std::iter::repeat_with(|| provider.next()).find(|&(flags, ..)| flags != 0xe2);
    assert_eq!(answer, Some((0x22, 77, bytes("4e"))));
    assert_eq!(client.stats().late_replies, 0);
}

#[test]
fn a_read_only_provider_finishes_its_calls_and_gets_no_more_until_it_is_writable() {
    let (client, mut provider) = Provider::new();
    let service = client.service("a.S").timeout(PATIENCE);
    let (sender, results) = mpsc::channel();
    service
        .prepare("m", &[], &[])
        .unwrap()
        .then(move |result| sender.send(result).unwrap())
        .unwrap();
    let (_, id, _) = provider.next();
    provider.send(0xa2, 0, 1, "01 'R'");
    provider.send(0x02, 20, id, "92");
    results.recv_timeout(PATIENCE).unwrap().unwrap();
    assert!(matches!(client.state(), State::Draining));
    assert!(
        !service
            .call("m", &[], &[])
            .unwrap_err()
            .may_have_reached_peer()
    );

    provider.send(0xa2, 0, 2, "01 'W'");
    client.wait_connected(PATIENCE).unwrap();
}

#[test]
fn another_protocol_or_an_oversized_reply_ends_the_connection() {
    let oversized = [
        &frame(2, 20, 1, &[])[..12],
        &(8_u32 << 20 | 1).to_be_bytes(),
    ]
    .concat();
    for (input, text) in [
        (b"HTTP/1.1 400".to_vec(), "does not speak Dubbo2"),
        (oversized, "over the limit"),
    ] {
        let (client, mut provider) = Provider::new();
        let service = client.service("a.S").timeout(PATIENCE);
        let caller = thread::spawn(move || service.call("m", &[], &[]));
        provider.next();
        provider.0.write_all(&input).unwrap();
        let Err(Error::Call(error)) = caller.join().unwrap() else {
            panic!()
        };
        assert!(
            error.kind() == ErrorKind::Disconnected && error.to_string().contains(text),
            "{error}"
        );
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_reply_is_found_at_any_cut_and_read_whole(id: u64, value in scalars(), next in vec(any::<u8>(), 0..20)) {
        let dubbo = Dubbo::default();
        let reply = frame(2, 20, id, &[vec![0x91], hessian::encode(&value)?].concat());
        let stream = [reply.clone(), next].concat();
        for cut in 0..=stream.len() {
            prop_assert_eq!(dubbo.frame_len(&stream[..cut]).unwrap(), (cut >= 16).then_some(reply.len()));
        }
        prop_assert_eq!(dubbo.classify(&reply), Frame::Reply(id));
        prop_assert_eq!(dubbo.decode(&reply).unwrap()?.value, value);
    }

    #[test]
    fn any_frame_is_classified_and_keeps_its_status(flags: u8, status: u8, id: u64, body in vec(any::<u8>(), 0..40)) {
        let (dubbo, input) = (Dubbo::default(), frame(flags, status, id, &body));
        match dubbo.classify(&input) {
            Frame::Reply(_) => prop_assert_eq!(flags & 0xa0, 0),
            Frame::Answer(answer) => {
                prop_assert_eq!(dubbo.frame_len(&answer).unwrap(), Some(answer.len()));
                prop_assert_eq!((flags & 0xc0, answer[2] & 0x80, &answer[4..12]), (0xc0, 0, &input[4..12]));
            }
            _ => prop_assert_ne!(flags & 0xc0, 0xc0),
        }
        let kept = matches!(dubbo.decode(&input), Ok(Err(Error::Status { status: kept, .. })) if kept.code() == status);
        prop_assert_eq!(kept, status != 20);
    }
}
