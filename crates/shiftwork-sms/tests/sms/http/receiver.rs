//! An application's endpoint for webhooks and callbacks.

use std::collections::{HashMap, VecDeque};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use base64::prelude::{BASE64_STANDARD, Engine};
use ring::hmac;
use serde_json::Value;

use super::client::Client;
use crate::support::eventually;

pub(crate) const KEY: &[u8] = b"twenty-four bytes or more";

type Script = VecDeque<Option<&'static str>>;

pub(crate) struct Receiver {
    /// It ends in `/sms`.
    pub(crate) url: String,
    requests: Arc<Mutex<Vec<Request>>>,
    script: Arc<Mutex<Script>>,
}

#[derive(Clone)]
pub(crate) struct Request {
    pub(crate) line: String,
    pub(crate) headers: HashMap<String, String>,
    pub(crate) body: String,
}

impl Receiver {
    /// Answers with each of these status lines, or not at all for `None`, and then with 204.
    pub(crate) fn start(script: impl Into<Script>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let receiver = Self {
            url: format!("http://{}/sms", listener.local_addr().unwrap()),
            requests: Arc::default(),
            script: Arc::new(Mutex::new(script.into())),
        };
        let (requests, script) = (receiver.requests.clone(), receiver.script.clone());
        thread::spawn(move || {
            let mut unanswered = Vec::new();
            for mut stream in listener.incoming().flatten() {
                let Some(request) = Request::read(&stream) else {
                    continue;
                };
                let answer = script.lock().unwrap().pop_front();
                requests.lock().unwrap().push(request);
                let end = "Content-Length: 0\r\nConnection: close\r\n\r\n";
                match answer.unwrap_or(Some("204 Taken")) {
                    Some(status) => drop(write!(stream, "HTTP/1.1 {status}\r\n{end}")),
                    None => unanswered.push(stream),
                }
            }
        });
        receiver
    }

    /// Answers so until it is [mended](Self::mend).
    pub(crate) fn broken(answer: Option<&'static str>) -> Self {
        let receiver = Self::start([]);
        receiver.fail(answer);
        receiver
    }

    /// The same, from now on.
    pub(crate) fn fail(&self, answer: Option<&'static str>) {
        *self.script.lock().unwrap() = vec![answer; 100_000].into();
    }

    pub(crate) fn mend(&self) {
        self.script.lock().unwrap().clear();
    }

    /// The `[webhook]` table.
    pub(crate) fn settings(&self, more: &str) -> String {
        let (url, secret) = (&self.url, secret(KEY));
        format!("[webhook]\nurl = '{url}'\nsecret = '{secret}'\n{more}\n")
    }

    pub(crate) fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }

    pub(crate) fn events(&self) -> Vec<Value> {
        let parse = |request: &Request| serde_json::from_str(&request.body).unwrap();
        self.requests().iter().map(parse).collect()
    }

    /// Waits for an event of this type.
    pub(crate) fn until(&self, kind: &str) -> Value {
        let is_it = |event: &Value| event["type"] == kind;
        eventually(kind, || self.events().into_iter().find(is_it))
    }

    /// Waits for at least so many requests.
    pub(crate) fn until_count(&self, count: usize) -> Vec<Request> {
        eventually(&format!("{count} requests"), || {
            Some(self.requests()).filter(|all| all.len() >= count)
        })
    }
}

impl Request {
    pub(crate) fn is_signed_with(&self, key: &[u8]) -> bool {
        let [id, time] = ["webhook-id", "webhook-timestamp"].map(|name| &self.headers[name]);
        let signed = format!("{id}.{time}.{}", self.body);
        let signature = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), signed.as_bytes());
        self.headers["webhook-signature"] == format!("v1,{}", BASE64_STANDARD.encode(signature))
    }

    fn read(stream: &TcpStream) -> Option<Self> {
        let mut input = BufReader::new(stream);
        let mut head = input.by_ref().lines().map_while(Result::ok);
        let line = head.next()?;
        let header = |line: String| {
            line.split_once(": ")
                .map(|(name, value)| (name.to_lowercase(), value.to_owned()))
        };
        let headers: HashMap<_, _> = head.map_while(header).collect();
        let length = headers.get("content-length").map_or(Ok(0), |it| it.parse());
        let mut body = vec![0; length.ok()?];
        input.read_exact(&mut body).ok()?;
        Some(Self {
            line,
            headers,
            body: String::from_utf8(body).ok()?,
        })
    }
}

pub(crate) fn secret(key: &[u8]) -> String {
    format!("whsec_{}", BASE64_STANDARD.encode(key))
}

/// An account with these settings, and a key that is `NAME-key`.
pub(crate) fn account(name: &str, settings: &str) -> String {
    format!("[[api_key]]\nname = '{name}'\nkey = '{name}-key'\n[account.{name}]\n{settings}\n")
}

/// The key `admin-key`.
pub(crate) const ADMIN: &str =
    "[[api_key]]\nname = 'admin'\nkey = 'admin-key'\nscopes = ['admin']\n";

/// Waits until so many events have yet to be taken.
pub(crate) fn until_waiting(client: &Client, count: usize) {
    let line = format!("shiftwork_sms_webhooks_waiting {count}\n");
    eventually(&line, || {
        client.get("/metrics").text.contains(&line).then_some(())
    });
}
