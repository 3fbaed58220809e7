//! Calls to a real Apache Dubbo provider, which `interop/dubbo` holds.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::{LazyLock, mpsc};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};
use std::{fs, thread};

use proptest::collection::vec;
use proptest::prelude::*;
use shiftwork_dubbo::call::{Connector, ErrorKind, State};
use shiftwork_dubbo::{Client, Error, Exception, List, Map, Object, Service, Status, Value};

use crate::hessian::scalars;
use crate::support::{PATIENCE, seeded};

const STRING: &str = "java.lang.String";
const PERSON: &str = "interop.Sample$Person";

/// It ends when its input closes, which it does at the latest when this process ends.
struct Provider {
    process: Child,
    port: u16,
}

static SHARED: LazyLock<Provider> = LazyLock::new(|| Provider::start(&["0"]));

impl Provider {
    fn start(arguments: &[&str]) -> Self {
        let mut launch = Command::new(concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/../../interop/dubbo/launch"
        ));
        let mut process = launch
            .arg("Provider")
            .args(arguments)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        writeln!(process.stdin.as_ref().unwrap()).unwrap();
        let line = BufReader::new(process.stdout.take().unwrap())
            .lines()
            .next();
        Self {
            process,
            port: line
                .expect("the provider did not start")
                .unwrap()
                .parse()
                .unwrap(),
        }
    }

    fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    fn connect(&self) -> Client {
        Client::connect(self.address()).unwrap()
    }
}

impl Drop for Provider {
    fn drop(&mut self) {
        self.process
            .kill()
            .and_then(|()| self.process.wait())
            .unwrap();
    }
}

fn sample_of(client: &Client) -> Service {
    client.service("interop.Sample").timeout(PATIENCE)
}

fn sample() -> Service {
    sample_of(&SHARED.connect())
}

fn greet(service: &Service) -> Result<Value, Error> {
    service.call("greet", &[STRING], &["Ada".into()])
}

fn echo(service: &Service, value: &Value) -> Value {
    service
        .call("echo", &["java.lang.Object"], std::slice::from_ref(value))
        .unwrap()
}

#[track_caller]
fn thrown(result: Result<Value, Error>) -> Exception {
    match result {
        Err(Error::Exception(exception)) => exception,
        other => panic!("{other:?}"),
    }
}

#[track_caller]
fn check_status(result: Result<Value, Error>, expected: Status, text: &str) {
    match result {
        Err(Error::Status {
            status, message, ..
        }) => assert!(
            status == expected && message.contains(text),
            "{status}: {message:.300}"
        ),
        other => panic!("{other:?}"),
    }
}

#[track_caller]
fn eventually(mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !holds() {
        assert!(Instant::now() < deadline, "it never happened");
        thread::sleep(Duration::from_millis(10));
    }
}

#[test]
#[ignore = "needs a Dubbo provider: run scripts/interop dubbo"]
fn the_provider_listens_on_loopback_alone() {
    let process = format!("/proc/{}", SHARED.process.id());
    let files = fs::read_dir(format!("{process}/fd")).unwrap();
    let files: Vec<_> = files
        .filter_map(|file| fs::read_link(file.ok()?.path()).ok())
        .collect();
    let tables = ["tcp", "tcp6"]
        .map(|table| fs::read_to_string(format!("{process}/net/{table}")).unwrap_or_default());
    let sockets = tables
        .iter()
        .flat_map(|table| table.lines())
        .map(|line| Vec::from_iter(line.split_whitespace()));
    let listening: Vec<_> = sockets
        .filter(|socket| {
            socket[3] == "0A" && files.contains(&format!("socket:[{}]", socket[9]).into())
        })
        .map(|socket| socket[1])
        .collect();
    let loopback = format!("0100007F:{:04X}", SHARED.port);
    assert!(
        matches!(listening[..], [only] if only.ends_with(&loopback)),
        "{listening:?}"
    );
}

#[test]
#[ignore = "needs a Dubbo provider: run scripts/interop dubbo"]
fn java_reads_primitives_and_containers_as_they_were_meant() {
    let service = sample();
    assert_eq!(greet(&service).unwrap().as_str(), Some("Hello, Ada"));
    let types = [
        "boolean", "byte", "char", "short", "int", "long", "float", "double",
    ];
    let arguments = [
        true.into(),
        (-8_i8).into(),
        '好'.into(),
        300_i16.into(),
        i32::MIN.into(),
        i64::MAX.into(),
        0.1_f32.into(),
        (-0.0).into(),
    ];
    let seen = service.call("primitives", &types, &arguments).unwrap();
    assert_eq!(
        seen,
        "[true, -8, 好, 300, -2147483648, 9223372036854775807, 0.1, -0.0]".into()
    );

    let types = [
        "int[]",
        "java.lang.String[][]",
        "java.util.List<Long>",
        "java.util.Set",
        "java.util.Map",
    ];
    let arguments = [
        [1, 2].into(),
        [["a"], ["b"]].into(),
        [3_i64].into(),
        ["y", "x", "y"].into(),
        Map::new().with("k", 4).into(),
    ];
    let seen = service.call("containers", &types, &arguments).unwrap();
    assert_eq!(seen, "[[1, 2], [[a], [b]], [3], [x, y], {k=4}]".into());
}

#[test]
#[ignore = "needs a Dubbo provider: run scripts/interop dubbo"]
fn emoji_and_long_strings_are_the_same_strings_in_java() {
    let service = sample();
    for text in [
        "".to_owned(),
        "a\0é好😀".to_owned(),
        "x".repeat(0x7fff) + "😀",
        "😀".repeat(50_000),
        "x".repeat(3_000_000),
    ] {
        let hash = text.encode_utf16().fold(0_i32, |hash, unit| {
            hash.wrapping_mul(31).wrapping_add(unit.into())
        });
        let expected = List::from_iter([text.encode_utf16().count() as i32, hash]).typed("[int");
        let text = Value::from(text);
        assert_eq!(
            service
                .call("measure", &[STRING], std::slice::from_ref(&text))
                .unwrap(),
            expected.into()
        );
        assert!(echo(&service, &text) == text);
    }
    let data = Value::from(Vec::from_iter((0..200_000).map(|n| n as u8)));
    assert!(echo(&service, &data) == data);
}

#[test]
#[ignore = "needs a Dubbo provider: run scripts/interop dubbo"]
fn random_values_come_back_from_java_unchanged() {
    let service = sample();
    let values = scalars().prop_recursive(3, 40, 12, |value| {
        prop_oneof![
            vec(value.clone(), 0..12).prop_map(Value::from),
            vec(value.clone(), 0..12)
                .prop_map(|items| List::from_iter(items).typed("[object").into()),
            vec(value, 0..5).prop_map(|items| Map::from_iter((0..).zip(items))
                .typed("java.util.TreeMap")
                .into()),
        ]
    });
    proptest!(ProptestConfig { cases: 1000, ..seeded() }, |(value in values)| prop_assert_eq!(echo(&service, &value), value));
    assert_eq!(echo(&service, &Value::Null), Value::Null);
}

#[test]
#[ignore = "needs a Dubbo provider: run scripts/interop dubbo"]
fn objects_keep_their_fields_and_cycles() {
    let service = sample();
    let person = |age| {
        Object::new(PERSON)
            .with("name", "Ada")
            .with("age", age)
            .with(
                "role",
                Object::new("interop.Sample$Role").with("name", "ADMIN"),
            )
            .with("joined", Value::Date(1_700_000_000_123))
            .with(
                "balance",
                Object::new("java.math.BigDecimal").with("value", "19.99"),
            )
            .with("friend", Value::Cycle(0))
    };
    assert_eq!(
        service
            .call("birthday", &[PERSON], &[person(36).into()])
            .unwrap(),
        person(37).into()
    );
    assert_eq!(
        service
            .call("isOwnFriend", &[PERSON], &[person(36).into()])
            .unwrap(),
        true.into()
    );

    let couple = service.call("couple", &[], &[]).unwrap();
    for (place, friend) in [(0, "second"), (1, "first")] {
        assert_eq!(couple[place]["friend"]["name"].as_str(), Some(friend));
        assert_eq!(couple[place]["friend"]["friend"], Value::Cycle(1));
    }
}

#[test]
#[ignore = "needs a Dubbo provider: run scripts/interop dubbo"]
fn exceptions_have_their_class_message_fields_and_cause() {
    let service = sample();
    let refusal = thrown(service.call("refuse", &[STRING], &["不行 😀".into()]));
    assert_eq!(
        (refusal.class(), refusal.message()),
        ("interop.Sample$Refusal", Some("不行 😀"))
    );
    assert_eq!(refusal.value()["code"], 42.into());
    assert_eq!(
        refusal.value()["stackTrace"][0]["methodName"],
        "refuse".into()
    );
    let root = refusal.cause().unwrap();
    assert_eq!(
        (root.to_string(), root.cause()),
        ("java.lang.IllegalStateException: the root".to_owned(), None)
    );
    assert_eq!(
        thrown(service.call("fail", &[], &[])).to_string(),
        "java.lang.IllegalStateException: unchecked"
    );
}

#[test]
#[ignore = "needs a Dubbo provider: run scripts/interop dubbo"]
fn the_providers_own_failures_are_statuses() {
    let client = SHARED.connect();
    let service = sample_of(&client);
    check_status(
        service.call("missing", &[], &[]),
        Status::SERVICE_ERROR,
        "missing",
    );
    check_status(
        service.call("missing", &["int"], &[1.into()]),
        Status::BAD_REQUEST,
        "missing",
    );
    check_status(
        greet(&client.service("interop.Missing").timeout(PATIENCE)),
        Status::BAD_REQUEST,
        "methodName=greet",
    );
    check_status(
        service.call("crash", &[], &[]),
        Status::BAD_RESPONSE,
        "ArithmeticException",
    );
    check_status(
        greet(&service.clone().group("red")),
        Status::SERVICE_ERROR,
        "red/interop.Sample",
    );
    check_status(
        service.call("zeros", &["int"], &[(9 << 20).into()]),
        Status::SERIALIZATION_ERROR,
        "too large",
    );
    greet(&service).unwrap();
    assert_eq!(client.stats().connects, 1);
}

#[test]
#[ignore = "needs a Dubbo provider: run scripts/interop dubbo"]
fn group_version_and_attachments_arrive() {
    let service = sample();
    assert_eq!(service.call("whoAreYou", &[], &[]).unwrap(), "plain".into());
    assert_eq!(
        service
            .clone()
            .group("blue")
            .version("2.0")
            .call("whoAreYou", &[], &[])
            .unwrap(),
        "blue 2.0".into()
    );
    let traced = service.attachment("trace", "4bf9");
    let response = traced
        .prepare("attachment", &[STRING], &["trace".into()])
        .unwrap()
        .wait()
        .unwrap();
    assert_eq!(
        (&response.value, response.attachments.get("seen")),
        (&"4bf9".into(), Some(&"4bf9".into()))
    );
}

#[test]
#[ignore = "needs a Dubbo provider: run scripts/interop dubbo"]
fn a_generic_call_passes_objects_as_maps() {
    let service = sample().generic();
    assert_eq!(greet(&service).unwrap(), "Hello, Ada".into());
    let older = service
        .call(
            "birthday",
            &[PERSON],
            &[Map::new().with("age", 36).with("role", "GUEST").into()],
        )
        .unwrap();
    assert!(older.as_map().is_some());
    assert_eq!(
        [&older["class"], &older["age"], &older["role"]],
        [&PERSON.into(), &37.into(), &"GUEST".into()]
    );
    let refusal = thrown(service.call("refuse", &[STRING], &["no".into()]));
    assert_eq!(
        (refusal.class(), refusal.message()),
        ("interop.Sample$Refusal", Some("no"))
    );
}

#[test]
#[ignore = "needs a Dubbo provider: run scripts/interop dubbo"]
fn one_way_calls_and_futures_run() {
    let client = SHARED.connect();
    let service = sample_of(&client);
    service
        .send("remember", &[STRING], &["milk".into()])
        .unwrap();
    eventually(|| service.call("recall", &[], &[]).unwrap() == "milk".into());
    assert_eq!(client.stats().late_replies, 0);

    let mut future = Box::pin(
        service
            .prepare("greet", &[STRING], &["you".into()])
            .unwrap()
            .start(),
    );
    eventually(|| {
        match future
            .as_mut()
            .poll(&mut Context::from_waker(Waker::noop()))
        {
            Poll::Ready(response) => response.unwrap().value == "Hello, you".into(),
            Poll::Pending => false,
        }
    });
}

#[test]
#[ignore = "needs a Dubbo provider: run scripts/interop dubbo"]
fn a_call_times_out_and_its_reply_comes_late() {
    let (sender, late) = mpsc::channel();
    let builder = Client::builder(&Connector::new().unwrap(), SHARED.address());
    let client = Client::from(
        builder
            .on_late_reply(move |id, reply| sender.send((id, reply)).unwrap())
            .build()
            .unwrap(),
    );
    client.wait_connected(PATIENCE).unwrap();
    let slow = sample_of(&client)
        .timeout(Duration::from_millis(200))
        .prepare("sleep", &["int"], &[2000.into()])
        .unwrap();
    let id = slow.id();
    let Err(Error::Call(error)) = slow.wait() else {
        panic!("it did not time out")
    };
    assert_eq!(
        (error.kind(), error.may_have_reached_peer()),
        (ErrorKind::Timeout, true)
    );

    assert_eq!(greet(&sample_of(&client)).unwrap(), "Hello, Ada".into());
    let (late_id, reply) = late.recv_timeout(PATIENCE).unwrap();
    assert_eq!((late_id, reply.unwrap().value), (id, "slept".into()));
}

#[test]
#[ignore = "needs a Dubbo provider: run scripts/interop dubbo"]
fn the_provider_answers_heartbeats() {
    let builder = Client::builder(&Connector::new().unwrap(), SHARED.address());
    let silence = Duration::from_secs(5);
    let client = Client::from(
        builder
            .heartbeat(Duration::from_millis(100), silence)
            .build()
            .unwrap(),
    );
    client.wait_connected(PATIENCE).unwrap();
    thread::sleep(silence + Duration::from_secs(1));
    let stats = client.stats();
    assert!(
        client.state().is_connected() && stats.writes > 1,
        "{stats:?}"
    );
    assert_eq!((stats.connects, stats.late_replies), (1, 0));
}

/// The second provider prefers fastjson2 as Dubbo 3.2 does, and so speaks it for errors and events.
#[test]
#[ignore = "needs a Dubbo provider: run scripts/interop dubbo"]
fn the_client_outlives_a_crash_and_a_graceful_stop() {
    let first = Provider::start(&["0"]);
    let (port, client) = (first.port.to_string(), first.connect());
    let service = sample_of(&client);
    let begin_sleep = |millis: i32| {
        let (sender, result) = mpsc::channel();
        let call = service
            .prepare("sleep", &["int"], &[millis.into()])
            .unwrap();
        call.then(move |outcome| sender.send(outcome).unwrap())
            .unwrap();
        greet(&service).unwrap();
        result
    };

    let doomed = begin_sleep(60_000);
    drop(first);
    let Err(Error::Call(error)) = doomed.recv_timeout(PATIENCE).unwrap() else {
        panic!("it survived")
    };
    assert_eq!(
        (error.kind(), error.may_have_reached_peer()),
        (ErrorKind::Disconnected, true)
    );
    assert!(!greet(&service).unwrap_err().may_have_reached_peer());

    let mut second = Provider::start(&[&port, "fastjson2,hessian2"]);
    client.wait_connected(PATIENCE).unwrap();
    check_status(
        service.call("missing", &["int"], &[1.into()]),
        Status::BAD_REQUEST,
        "missing",
    );
    check_status(
        service.call("不存在", &["int"], &[1.into()]),
        Status::BAD_REQUEST,
        "不存在",
    );

    let under_way = begin_sleep(2000);
    drop(second.process.stdin.take());
    eventually(|| matches!(client.state(), State::Draining));
    assert!(!greet(&service).unwrap_err().may_have_reached_peer());
    assert_eq!(
        under_way.recv_timeout(PATIENCE).unwrap().unwrap().value,
        "slept".into()
    );
}
