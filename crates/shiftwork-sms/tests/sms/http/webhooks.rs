//! Signed events, retried until the receiver takes them.

use std::collections::{HashMap, VecDeque};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use base64::prelude::{BASE64_STANDARD, Engine};
use ring::hmac;
use serde_json::{Value, json};
use shiftwork_carrier::simulator::Reaction;
use shiftwork_store::on_both_stores;

use super::rig::{LATER, Rig, message, number, plain};
use crate::support::eventually;

const KEY: &[u8] = b"twenty-four bytes or more";

on_both_stores!(
    each_outcome_and_reply_is_told_and_signed,
    an_event_is_repeated_until_it_is_taken
);

fn each_outcome_and_reply_is_told_and_signed(database: &str) {
    let receiver = Receiver::start([]);
    let rig = Rig::start(database, &receiver.settings(""));
    rig.gateway
        .script([Reaction::Undeliverable, Reaction::Refuse]);
    let lost = rig.client.send(plain(1));
    let undelivered = rig.client.until(&lost, "undelivered");
    let refused = rig.client.send(plain(2));
    let canceled = rig.client.send(message(3, json!({ "send_at": LATER })));
    rig.client
        .act(&format!("/v1/messages/{canceled}/cancel"))
        .json(200);
    rig.gateway.send_inbound(&number(1), "10690001", "好的");

    assert_eq!(receiver.until("message.undelivered")["data"], undelivered);
    assert_eq!(receiver.until("message.failed")["data"]["id"], refused);
    assert_eq!(receiver.until("message.canceled")["data"]["id"], canceled);
    let reply = receiver.until("inbound.received");
    assert_eq!(reply["data"], rig.client.items("/v1/inbound")[0]);
    assert_eq!(reply["timestamp"], reply["data"]["received_at"]);
    for request in receiver.requests() {
        let [id, time] = ["webhook-id", "webhook-timestamp"].map(|name| &request.headers[name]);
        let signed = format!("{id}.{time}.{}", request.body);
        let signature = request.headers["webhook-signature"]
            .strip_prefix("v1,")
            .unwrap();
        let signature = BASE64_STANDARD.decode(signature).unwrap();
        hmac::verify(
            &hmac::Key::new(hmac::HMAC_SHA256, KEY),
            signed.as_bytes(),
            &signature,
        )
        .unwrap();
        assert!(
            time.parse::<i64>()
                .unwrap()
                .abs_diff(jiff::Timestamp::now().as_second())
                < 300
        );
    }
}

#[test]
fn events_show_numbers_as_the_api_does() {
    let receiver = Receiver::start([]);
    let rig = Rig::sqlite(&format!("region = 'US'\n{}", receiver.settings("")));
    rig.client
        .send(json!({"to": "+65 9123 4567", "text": "Hi"}));
    rig.gateway.send_inbound("6591234567", "10690001", "Hello");
    assert_eq!(
        receiver.until("message.delivered")["data"]["to"],
        "+6591234567"
    );
    assert_eq!(
        receiver.until("inbound.received")["data"]["from"],
        "+6591234567"
    );
}

#[test]
fn a_throttled_message_is_told_of_once_as_delivered() {
    let receiver = Receiver::start([]);
    let events = "events = ['message.delivered', 'message.failed', 'message.unknown']";
    let rig = Rig::sqlite(&receiver.settings(events));
    rig.gateway
        .script([Reaction::Status(0x58), Reaction::Status(0x58)]);
    rig.client.send(plain(1));
    assert_eq!(receiver.until("message.delivered")["data"]["attempts"], 1);
    until_all_are_taken(&rig);
    assert_eq!(receiver.requests().len(), 1);
}

fn an_event_is_repeated_until_it_is_taken(database: &str) {
    let redirect = "307 Moved\r\nLocation: /elsewhere";
    let receiver = Receiver::start([Some(redirect), Some("503 Busy\r\nRetry-After: 1"), None]);
    let settings = receiver.settings("events = ['message.delivered']");
    let mut rig = Rig::start(database, &format!("[retry]\nlease = '2s'\n{settings}"));
    rig.client.send(plain(1));
    eventually("the third request", || {
        (receiver.requests().len() == 3).then_some(())
    });
    rig.restart(&[]);
    until_all_are_taken(&rig);

    let requests = receiver.requests();
    assert_eq!(requests.len(), 4);
    for request in &requests {
        assert!(request.line.starts_with("POST /sms "));
        assert_eq!(
            request.headers["webhook-id"],
            requests[0].headers["webhook-id"]
        );
        assert_eq!(request.body, requests[0].body);
    }
}

#[test]
fn a_receiver_that_never_answers_delays_no_message() {
    let receiver = Receiver::start([None; 100]);
    let rig = Rig::sqlite(&receiver.settings("timeout = '10m'"));
    rig.client.send_all((0..20).map(plain));
    eventually("a request", || receiver.requests().pop());
    rig.client.send_all((20..50).map(plain));
    rig.client.until_count(50, "delivered");
}

#[test]
fn a_reload_adds_a_receiver_and_moves_waiting_events_to_another() {
    let (broken, mended) = (Receiver::start([Some("500 No"); 100]), Receiver::start([]));
    let rig = Rig::sqlite("");
    rig.reload(&broken.settings(""), "");
    let id = rig.client.send(plain(1));
    broken.until("message.delivered");
    let said = rig.reload(&mended.settings(""), "");
    assert!(said.contains("webhook.url: changed\n"), "{said}");
    assert_eq!(mended.until("message.delivered")["data"]["id"], id);
}

fn until_all_are_taken(rig: &Rig) {
    let taken = || {
        rig.client
            .get("/metrics")
            .text
            .contains("shiftwork_sms_webhooks_waiting 0")
    };
    eventually("every event to be taken", || taken().then_some(()));
}

/// An application's endpoint.
struct Receiver {
    url: String,
    requests: Arc<Mutex<Vec<Request>>>,
}

#[derive(Clone)]
struct Request {
    line: String,
    headers: HashMap<String, String>,
    body: String,
}

impl Receiver {
    /// Answers with each of these status lines, or not at all for `None`, and then with 204.
    fn start(script: impl Into<VecDeque<Option<&'static str>>>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/sms", listener.local_addr().unwrap());
        let receiver = Self {
            url,
            requests: Arc::default(),
        };
        let (requests, mut script) = (Arc::clone(&receiver.requests), script.into());
        thread::spawn(move || {
            let mut unanswered = Vec::new();
            for mut stream in listener.incoming().flatten() {
                let Some(request) = Request::read(&stream) else {
                    continue;
                };
                requests.lock().unwrap().push(request);
                let end = "Content-Length: 0\r\nConnection: close\r\n\r\n";
                match script.pop_front().unwrap_or(Some("204 Taken")) {
                    Some(status) => drop(write!(stream, "HTTP/1.1 {status}\r\n{end}")),
                    None => unanswered.push(stream),
                }
            }
        });
        receiver
    }

    fn settings(&self, more: &str) -> String {
        let secret = BASE64_STANDARD.encode(KEY);
        format!(
            "[webhook]\nurl = '{}'\nsecret = 'whsec_{secret}'\n{more}",
            self.url
        )
    }

    fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }

    /// Waits for an event of this type.
    fn until(&self, kind: &str) -> Value {
        let parse = |request: &Request| serde_json::from_str::<Value>(&request.body).unwrap();
        eventually(kind, || {
            self.requests()
                .iter()
                .map(parse)
                .find(|event| event["type"] == kind)
        })
    }
}

impl Request {
    fn read(stream: &TcpStream) -> Option<Self> {
        let mut input = BufReader::new(stream);
        let mut head = input.by_ref().lines().map_while(Result::ok);
        let line = head.next()?;
        let header = |line: String| {
            line.split_once(": ")
                .map(|(name, value)| (name.to_lowercase(), value.to_owned()))
        };
        let headers: HashMap<_, _> = head.map_while(header).collect();
        let mut body = vec![0; headers.get("content-length")?.parse().ok()?];
        input.read_exact(&mut body).ok()?;
        Some(Self {
            line,
            headers,
            body: String::from_utf8(body).ok()?,
        })
    }
}
