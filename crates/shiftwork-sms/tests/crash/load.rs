//! Clients that post numbered messages, and repeat each request until it is acknowledged.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use shiftwork_carrier::simulator::Simulator;

use crate::client::Client;

const CLIENTS: usize = 6;
const MAX_MESSAGES: u64 = 100_000;
const MAX_TIME: Duration = Duration::from_secs(3600);
/// How many parts the clients run ahead of the gateway: enough to keep every window full.
const LEAD: u64 = 100;

/// A message, all of which follows from its number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Sample(pub(crate) u64);

pub(crate) struct Load {
    shared: Arc<Shared>,
    clients: Vec<JoinHandle<()>>,
}

struct Shared {
    gateways: Mutex<Vec<Arc<Simulator>>>,
    has_codes: AtomicBool,
    nodes: Mutex<BTreeMap<String, Client>>,
    /// The service's id for each.
    acknowledged: Mutex<BTreeMap<Sample, String>>,
    next: AtomicU64,
    parts_posted: AtomicU64,
    lead: AtomicU64,
    refusals: AtomicU64,
    finishing: AtomicBool,
    deadline: Instant,
}

impl Sample {
    /// The samples whose tags are in `text`.
    pub(crate) fn tagged_in(text: &str) -> impl Iterator<Item = Self> {
        let number = |after: &str| after.get(..7)?.strip_suffix(';')?.parse().ok();
        text.split("No").skip(1).filter_map(number).map(Self)
    }

    /// The samples with a recipient to themselves whose numbers are in a gateway's `bytes`.
    pub(crate) fn addressed_in(bytes: &[u8]) -> impl Iterator<Item = Self> {
        let number = |field: &[u8]| {
            let digits = field.strip_prefix(b"13800")?.strip_suffix(b"\0")?;
            str::from_utf8(digits).ok()?.parse().ok()
        };
        bytes.windows(12).filter_map(number).map(Self)
    }

    pub(crate) fn tag(self) -> String {
        format!("No{:06};", self.0)
    }

    /// Every part of a long one holds a whole tag.
    pub(crate) fn text(self) -> String {
        self.tag().repeat(if self.parts() == 1 { 1 } else { 38 })
    }

    pub(crate) fn parts(self) -> u64 {
        if self.0 % 8 == 1 { 3 } else { 1 }
    }

    /// Whether it has its recipient to itself. The rest, long ones among them, share three.
    pub(crate) fn is_alone(self) -> bool {
        self.0.is_multiple_of(2)
    }

    /// Whether it is urgent, in a load that includes codes.
    pub(crate) fn is_code(self) -> bool {
        self.0.is_multiple_of(4)
    }

    pub(crate) fn recipient(self) -> String {
        if self.is_alone() {
            format!("13800{:06}", self.0)
        } else {
            format!("1390000000{}", self.0 % 3)
        }
    }

    pub(crate) fn request(self) -> Value {
        json!({"to": self.recipient(), "text": self.text(), "key": self.tag()})
    }
}

impl Load {
    pub(crate) fn start(gateway: Arc<Simulator>) -> Self {
        let shared = Arc::new(Shared {
            gateways: Mutex::new(vec![gateway]),
            has_codes: AtomicBool::new(false),
            nodes: Mutex::default(),
            acknowledged: Mutex::default(),
            next: AtomicU64::new(0),
            parts_posted: AtomicU64::new(0),
            lead: AtomicU64::new(LEAD),
            refusals: AtomicU64::new(0),
            finishing: AtomicBool::new(false),
            deadline: Instant::now() + MAX_TIME,
        });
        let client = |shared: Arc<Shared>| thread::spawn(move || shared.run());
        Self {
            clients: (0..CLIENTS).map(|_| client(shared.clone())).collect(),
            shared,
        }
    }

    /// Counts what this gateway accepts too.
    pub(crate) fn count_on(&self, gateway: Arc<Simulator>) {
        self.shared.gateways.lock().unwrap().push(gateway);
    }

    /// Makes every fourth message urgent. Call it before aiming at any node.
    pub(crate) fn include_codes(&self) {
        self.shared.has_codes.store(true, Relaxed);
    }

    pub(crate) fn aim_at(&self, url: &str) {
        self.shared
            .nodes
            .lock()
            .unwrap()
            .insert(url.into(), Client::new(url));
    }

    /// Call this before a node's port is free for some other program to take.
    pub(crate) fn spare(&self, url: &str) {
        self.shared.nodes.lock().unwrap().remove(url);
    }

    pub(crate) fn acknowledged(&self) -> BTreeMap<Sample, String> {
        self.shared.acknowledged.lock().unwrap().clone()
    }

    /// How many requests were answered 503.
    pub(crate) fn refusals(&self) -> u64 {
        self.shared.refusals.load(Relaxed)
    }

    /// Lets the clients post so many more parts, whether or not any reach the gateway.
    pub(crate) fn run_ahead(&self, parts: u64) {
        self.shared.lead.fetch_add(parts, Relaxed);
    }

    /// Starts no more messages, and waits until those begun are acknowledged.
    pub(crate) fn finish(&mut self) {
        self.shared.finishing.store(true, Relaxed);
        self.clients
            .drain(..)
            .for_each(|client| client.join().unwrap());
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        self.shared.finishing.store(true, Relaxed);
        self.shared.nodes.lock().unwrap().clear();
    }
}

impl Shared {
    fn run(&self) {
        while !self.finishing.load(Relaxed) && self.next.load(Relaxed) < MAX_MESSAGES {
            if self.parts_posted.load(Relaxed) > self.accepted() + self.lead.load(Relaxed) {
                self.pause();
                continue;
            }
            let sample = Sample(self.next.fetch_add(1, Relaxed));
            self.parts_posted.fetch_add(sample.parts(), Relaxed);
            if let Some(id) = self.post(sample) {
                self.acknowledged.lock().unwrap().insert(sample, id);
            }
        }
    }

    fn accepted(&self) -> u64 {
        let gateways = self.gateways.lock().unwrap();
        gateways.iter().map(|it| it.stats().accepted).sum()
    }

    /// Gives up only if the load finishes with no node left to ask.
    fn post(&self, sample: Sample) -> Option<String> {
        let mut request = sample.request();
        loop {
            let node = fastrand::choice(self.nodes.lock().unwrap().values()).cloned();
            if self.has_codes.load(Relaxed) && sample.is_code() {
                request["priority"] = "urgent".into();
            }
            let body = request.to_string();
            match node.map(|node| node.request("POST", "/v1/messages", body.as_bytes())) {
                Some(Ok(reply)) if reply.status == 503 => _ = self.refusals.fetch_add(1, Relaxed),
                Some(Ok(reply)) => {
                    assert!(matches!(reply.status, 200 | 202), "{reply:?}");
                    let message: Value = serde_json::from_str(&reply.text).unwrap();
                    return Some(message["id"].as_str().unwrap().into());
                }
                None if self.finishing.load(Relaxed) => return None,
                None | Some(Err(_)) => {}
            }
            self.pause();
        }
    }

    fn pause(&self) {
        assert!(Instant::now() < self.deadline, "the load ran out of time");
        thread::sleep(Duration::from_millis(10));
    }
}
