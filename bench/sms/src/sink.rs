//! An SMPP server on loopback that stands for the gateways, and notes when each part arrived.
//!
//! It shares no code with either contender, and does as little as it can, on one thread: they
//! share its cores.

mod pdu;
mod session;

use std::collections::{BTreeMap, HashMap};
use std::net::SocketAddr;
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio::net::TcpListener;
use tokio::sync::{mpsc, oneshot};

use self::pdu::Submission;
use self::session::Session;
use crate::{client, wait};

/// The number that messages come from, and that replies go to.
pub const SENDER: &str = "10690001";

#[derive(Clone, Copy)]
pub struct Behaviour {
    /// The least and the most that an answer takes.
    pub answer_millis: (u64, u64),
    /// Whether a part that asks for a report gets one, straight after its answer.
    pub reports: bool,
    pub fault: Option<Fault>,
}

#[derive(Clone, Copy)]
pub enum Fault {
    NoAnswers,
    /// Closes the connection in place of answering the first part that it ever gets.
    CutsAtFirstPart,
    /// Gives every part the same id.
    SameId,
}

impl Behaviour {
    pub const USUAL: Self = Self {
        answer_millis: (20, 20),
        reports: true,
        fault: None,
    };
    pub const INSTANT_WITHOUT_REPORTS: Self = Self {
        answer_millis: (0, 0),
        reports: false,
        fault: None,
    };

    pub fn with(self, fault: Fault) -> Self {
        let fault = Some(fault);
        Self { fault, ..self }
    }
}

pub struct Sink {
    pub address: SocketAddr,
    log: Arc<Mutex<Log>>,
    /// Its thread ends when this is dropped.
    _running: oneshot::Sender<()>,
}

#[derive(Default)]
struct Log {
    /// Connections that are logged in now.
    logged_in: usize,
    /// Takes the handsets that are to reply.
    newest_session: Option<mpsc::UnboundedSender<Range<u64>>>,
    parts: usize,
    /// The latest arrival for each recipient and place in a message.
    by_recipient: HashMap<(u64, u8), Instant>,
    by_account: BTreeMap<String, Vec<Instant>>,
    /// How many were sent or are about to be, and what the client made of them.
    reports_and_replies: usize,
    acknowledged: usize,
    refused: usize,
    last_acknowledged: Option<Instant>,
}

impl Log {
    fn note(&mut self, account: &str, submission: &Submission, now: Instant) {
        self.parts += 1;
        (self.by_recipient).insert((submission.recipient, submission.part), now);
        match self.by_account.get_mut(account) {
            Some(arrivals) => arrivals.push(now),
            None => drop(self.by_account.insert(account.to_owned(), vec![now])),
        }
    }

    fn check_no_repeats(&self) {
        assert_eq!(self.parts, self.by_recipient.len(), "parts arrived twice");
    }
}

impl Sink {
    pub fn start(behaviour: Behaviour) -> Self {
        let runtime = client::runtime();
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0"));
        let listener = listener.expect("a loopback port is free");
        let (running, dropped) = oneshot::channel();
        let sink = Self {
            address: listener.local_addr().expect("the listener is bound"),
            log: Arc::default(),
            _running: running,
        };
        let log = Arc::clone(&sink.log);
        runtime.spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(Session::new(behaviour, Arc::clone(&log)).serve(stream));
            }
        });
        std::thread::spawn(move || runtime.block_on(dropped));
        sink
    }

    /// How many parts have arrived.
    pub fn parts(&self) -> usize {
        self.log.lock().unwrap().parts
    }

    /// For each account, when its parts have arrived since the last call.
    pub fn take_arrivals(&self) -> Vec<Vec<Instant>> {
        let by_account = std::mem::take(&mut self.log.lock().unwrap().by_account);
        by_account.into_values().collect()
    }

    /// Sends a reply from each handset, all at once.
    pub fn reply_from(&self, handsets: Range<u64>) {
        let mut log = self.log.lock().unwrap();
        log.reports_and_replies += handsets.clone().count();
        let session = log.newest_session.as_ref().expect("a client has connected");
        session.send(handsets).expect("it is still connected");
    }

    /// How many reports and replies the client has acknowledged.
    pub fn acknowledged(&self) -> usize {
        self.log.lock().unwrap().acknowledged
    }

    pub fn wait_for_logins(&self, connections: usize) {
        self.wait(|log| wait::exactly("logins", log.logged_in, connections));
    }

    /// Waits for the one message to `recipient`, and tells when it arrived.
    pub fn wait_for(&self, recipient: u64) -> Instant {
        self.wait(|log| {
            log.check_no_repeats();
            let arrival = log.by_recipient.get(&(recipient, 1)).copied();
            arrival.ok_or_else(|| format!("nothing arrived for {recipient}"))
        })
    }

    /// Waits until at least `total` parts have arrived, for anyone.
    pub fn wait_for_parts(&self, total: usize) {
        self.wait(|log| wait::exactly("parts", log.parts.min(total), total));
    }

    /// Waits until `total` different parts have arrived and no more, and every report and reply
    /// has been acknowledged. Tells when the last one was.
    pub fn wait_until_done(&self, total: usize) -> Instant {
        self.wait_for_parts(total);
        self.wait(|log| {
            log.check_no_repeats();
            assert_eq!(log.parts, total, "too many parts arrived");
            wait::exactly("acknowledged", log.acknowledged, log.reports_and_replies)?;
            Ok(log.last_acknowledged.expect("reports were asked for"))
        })
    }

    /// Polls, so that the sink wakes nobody. The times in the log do not depend on it.
    fn wait<T>(&self, look: impl Fn(&Log) -> Result<T, String>) -> T {
        wait::until(Duration::from_millis(5), || {
            let log = self.log.lock().unwrap();
            assert_eq!(log.refused, 0, "reports or replies were refused");
            look(&log)
        })
    }
}
