//! The sink's side of one connection.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io;
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::mpsc;
use tokio::time::sleep_until;

use super::pdu::{self, Pdu, Submission};
use super::{Behaviour, Fault, Log};

pub struct Session {
    behaviour: Behaviour,
    log: Arc<Mutex<Log>>,
    /// Known once the client has logged in.
    account: Option<String>,
    /// The last sequence number of the sink's own requests.
    sequence: u32,
    /// PDUs, with the times at which they are due.
    held: BinaryHeap<Reverse<(Instant, Vec<u8>)>>,
    output: Vec<u8>,
    random: fastrand::Rng,
}

impl Session {
    pub fn new(behaviour: Behaviour, log: Arc<Mutex<Log>>) -> Self {
        Self {
            behaviour,
            log,
            account: None,
            sequence: 0,
            held: BinaryHeap::new(),
            output: Vec::new(),
            random: fastrand::Rng::with_seed(1),
        }
    }

    /// Serves the connection until it breaks. It goes on reading while its output is blocked.
    pub async fn serve(mut self, mut stream: TcpStream) -> io::Result<()> {
        stream.set_nodelay(true)?;
        let (mut reader, mut writer) = stream.split();
        let (handsets, mut replies) = mpsc::unbounded_channel();
        self.log.lock().unwrap().newest_session = Some(handsets);
        let mut input = Vec::with_capacity(1 << 16);
        loop {
            let due = self.release_due();
            tokio::select! {
                read = reader.read_buf(&mut input) => {
                    if read? == 0 {
                        return Ok(());
                    }
                    self.receive(&mut input)?;
                }
                written = writer.write(&self.output), if !self.output.is_empty() => {
                    self.output.drain(..written?);
                }
                Some(handsets) = replies.recv() => self.reply_from(handsets),
                () = sleep_until(due.unwrap_or_else(Instant::now).into()), if due.is_some() => {}
            }
        }
    }

    /// Moves what is due to the output, and tells when more will be.
    fn release_due(&mut self) -> Option<Instant> {
        let now = Instant::now();
        while let Some(Reverse((due, bytes))) = self.held.peek() {
            if *due > now {
                return Some(*due);
            }
            self.output.extend(bytes);
            self.held.pop();
        }
        None
    }

    /// Handles each whole PDU of `input`, and leaves the rest.
    fn receive(&mut self, input: &mut Vec<u8>) -> io::Result<()> {
        let shared = Arc::clone(&self.log);
        let (log, now) = (&mut *shared.lock().unwrap(), Instant::now());
        let mut rest = &input[..];
        while let Some(pdu) = Pdu::take(&mut rest) {
            match pdu.command {
                pdu::BIND_TRANSCEIVER => {
                    self.account = Some(pdu.system_id().to_owned());
                    log.logged_in += 1;
                    self.output.extend(pdu.response("sink\0"));
                }
                pdu::SUBMIT_SM => self.submit(&pdu, log, now)?,
                pdu::DELIVER_SM_RESP if pdu.status == 0 => {
                    log.acknowledged += 1;
                    log.last_acknowledged = Some(now);
                }
                command if command & pdu::RESPONSE != 0 => log.refused += 1,
                _ => self.output.extend(pdu.response("")),
            }
        }
        input.drain(..input.len() - rest.len());
        Ok(())
    }

    fn submit(&mut self, pdu: &Pdu, log: &mut Log, now: Instant) -> io::Result<()> {
        let submission = Submission::parse(pdu.body);
        let account = self.account.as_deref().expect("a client logs in first");
        log.note(account, &submission, now);
        let id = match self.behaviour.fault {
            Some(Fault::NoAnswers) => return Ok(()),
            Some(Fault::CutsAtFirstPart) if log.parts == 1 => {
                return Err(io::ErrorKind::ConnectionAborted.into());
            }
            Some(Fault::SameId) => 1,
            _ => log.parts,
        };
        let mut bytes = pdu.response(&format!("{id}\0"));
        if self.behaviour.reports && submission.wants_report {
            self.sequence += 1;
            log.reports_and_replies += 1;
            bytes.extend(pdu::report(self.sequence, submission.recipient, id));
        }
        let (least, most) = self.behaviour.answer_millis;
        let delay = Duration::from_millis(self.random.u64(least..=most));
        self.held.push(Reverse((now + delay, bytes)));
        Ok(())
    }

    fn reply_from(&mut self, handsets: Range<u64>) {
        for handset in handsets {
            self.sequence += 1;
            self.output.extend(pdu::reply(self.sequence, handset));
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if let (Some(_), Ok(mut log)) = (&self.account, self.log.lock()) {
            log.logged_in -= 1;
        }
    }
}
