//! The simulator's account of what it accepted, which tests hold a sender's against.

use std::io::{self, Write};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// A part that the simulator accepted, whether or not its answer reached the client.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Accepted {
    /// The id in its answer.
    pub id: String,
    /// Who sent it.
    pub account: String,
    /// The sender shown.
    pub from: String,
    /// The recipient.
    pub to: String,
    /// The text of this part alone.
    pub text: String,
    /// Which part this is, from 1.
    pub part: u8,
    /// How many its message has.
    pub parts: u8,
    /// Shared by the parts of a long message.
    pub reference: Option<u16>,
    /// As [`Encoding::as_str`](crate::Encoding::as_str) names it.
    pub encoding: String,
    /// Whether it has message class 0.
    pub flash: bool,
    /// Which connection it came on, counting from 1.
    pub connection: u64,
    /// The request's sequence number.
    pub sequence: u32,
    /// When it came.
    pub at: Timestamp,
}

/// A simulator's counters.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Stats {
    /// Logins that succeeded.
    pub logins: u64,
    /// Connections that are logged in now.
    pub connections: u64,
    /// Submissions received.
    pub submitted: u64,
    /// Parts accepted.
    pub accepted: u64,
    /// The most submissions that awaited their answers on one connection.
    pub most_unanswered: u64,
    /// Reports and inbound parts that are due later, waiting, or sent and not yet acknowledged.
    pub unacknowledged: u64,
}

pub(super) struct Record {
    memory: Option<Vec<Accepted>>,
    log: Option<Box<dyn Write + Send>>,
    unwritten: Vec<u8>,
}

impl Record {
    pub(super) fn new(remember: bool, log: Option<Box<dyn Write + Send>>) -> Self {
        Self {
            memory: remember.then(Vec::new),
            log,
            unwritten: Vec::new(),
        }
    }

    /// A sink that keeps nothing does not even describe the part.
    pub(super) fn add(&mut self, describe: impl FnOnce() -> Accepted) {
        if self.memory.is_none() && self.log.is_none() {
            return;
        }
        let accepted = describe();
        if self.log.is_some() {
            serde_json::to_writer(&mut self.unwritten, &accepted).expect("plain fields serialise");
            self.unwritten.push(b'\n');
        }
        if let Some(memory) = &mut self.memory {
            memory.push(accepted);
        }
    }

    pub(super) fn flush(&mut self) -> io::Result<()> {
        match &mut self.log {
            Some(log) if !self.unwritten.is_empty() => {
                log.write_all(&std::mem::take(&mut self.unwritten))?;
                log.flush()
            }
            _ => Ok(()),
        }
    }

    pub(super) fn accepted(&self) -> Vec<Accepted> {
        self.memory.clone().unwrap_or_default()
    }
}
