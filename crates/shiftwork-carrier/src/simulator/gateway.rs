//! What the simulator does with each request.
//!
//! It owns no socket and sets no timer. The server gives it bytes and the time, and takes from it
//! the steps that are due later.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use shiftwork::Queue;

use super::faults::{Plan, Reaction};
use super::peers::{Login, Owed, Peers, Route};
use super::record::{Accepted, Record, Stats};
use super::speaker::{Content, Notice, Request, Speaker, Submitted, Verdict};
use crate::message::Address;
use crate::text::{Encoding, Part, ucs2};
use crate::wire::Malformed;

/// The wait before a notice that the client could not store is sent again.
const TRY_AGAIN_AFTER: Duration = Duration::from_millis(200);

pub(super) struct Gateway {
    pub(super) plan: Plan,
    pub(super) peers: Peers,
    pub(super) record: Record,
    speaker: Box<dyn Speaker>,
    /// The time, as the server last gave it.
    now: Instant,
    wall_clock: Timestamp,
    later: Vec<(Duration, Step)>,
    /// Here `unacknowledged` counts only the notices that are due later.
    stats: Stats,
    last_connection: u64,
    last_id: u64,
    last_reference: u16,
}

/// Something to do, now or later.
pub(super) enum Step {
    /// The notices follow the answer, even if its connection has gone.
    Answer {
        connection: u64,
        frame: Vec<u8>,
        notices: Vec<Owed>,
    },
    Notify(Vec<Owed>),
}

impl Gateway {
    pub(super) fn new(speaker: Box<dyn Speaker>, plan: Plan, record: Record) -> Self {
        let wall_clock = Timestamp::now();
        Self {
            plan,
            peers: Peers::default(),
            record,
            now: Instant::now(),
            wall_clock,
            later: Vec::new(),
            stats: Stats::default(),
            last_connection: 0,
            last_id: speaker.first_id(wall_clock),
            last_reference: 0,
            speaker,
        }
    }

    pub(super) fn set_time(&mut self, now: Instant, wall_clock: Timestamp) {
        (self.now, self.wall_clock) = (now, wall_clock);
    }

    /// Numbers a new connection, whose bytes go to `output`.
    pub(super) fn connect(&mut self, output: Queue<Vec<u8>>) -> u64 {
        self.last_connection += 1;
        self.peers
            .add(self.last_connection, self.speaker.fresh(), output);
        self.last_connection
    }

    /// Takes the whole frames off the front of `buffered`. Returns false once the connection is cut.
    pub(super) fn receive(&mut self, connection: u64, buffered: &mut Vec<u8>) -> bool {
        let mut rest = &buffered[..];
        while let Some(peer) = self.peers.get(connection) {
            match next_request(&mut *peer.speaker, &mut rest) {
                Ok(Some(request)) => self.handle(connection, request),
                Ok(None) => {
                    buffered.drain(..buffered.len() - rest.len());
                    return true;
                }
                Err(error) => {
                    tracing::warn!("the simulator cut a connection: {error}");
                    self.peers.cut(connection);
                }
            }
        }
        false
    }

    pub(super) fn run(&mut self, step: Step) {
        match step {
            Step::Answer {
                connection,
                frame,
                notices,
            } => {
                if let Some(peer) = self.peers.get(connection) {
                    peer.unsent.extend(frame);
                    peer.unanswered -= 1;
                }
                self.after(self.plan.faults.report_delay, Step::Notify(notices));
            }
            Step::Notify(notices) => {
                self.stats.unacknowledged -= notices.len() as u64;
                notices
                    .into_iter()
                    .for_each(|owed| self.peers.owe(owed, self.now));
            }
        }
    }

    /// Writes the log and only then the answers. Returns the steps to run later, each after its wait.
    pub(super) fn flush(&mut self) -> Vec<(Duration, Step)> {
        if let Err(error) = self.record.flush() {
            tracing::error!(
                "the simulator cannot write its log, so it cuts its connections: {error}"
            );
            self.peers.abandon_all();
        }
        self.peers.flush(self.now);
        std::mem::take(&mut self.later)
    }

    pub(super) fn next_reference(&mut self) -> u16 {
        self.last_reference = self.last_reference.wrapping_add(1);
        self.last_reference
    }

    pub(super) fn send_inbound(&mut self, from: &str, to: &str, parts: Vec<Part>) {
        for part in parts {
            let notice = self.notice(&from.into(), to, Content::Inbound(part));
            self.peers.owe(
                Owed {
                    notice,
                    account: None,
                    route: Route::Any,
                },
                self.now,
            );
        }
    }

    pub(super) fn stats(&self) -> Stats {
        Stats {
            connections: self.peers.logged_in() as u64,
            unacknowledged: self.stats.unacknowledged + self.peers.owed() as u64,
            ..self.stats
        }
    }

    fn handle(&mut self, connection: u64, request: Request) {
        let Some(peer) = self.peers.get(connection) else {
            return;
        };
        match request {
            Request::Login {
                account,
                sends,
                receives,
                welcome: Some(welcome),
                ..
            } if !self.plan.faults.refuse_logins => {
                peer.login = Some(Login {
                    account,
                    sends,
                    receives,
                });
                peer.unsent.extend(welcome);
                self.stats.logins += 1;
            }
            Request::Login {
                refusal: last_words,
                ..
            }
            | Request::Logout(last_words) => {
                peer.unsent.extend(last_words);
                self.peers.cut(connection);
            }
            Request::Routine(answer) => peer.unsent.extend(answer),
            Request::Submit(submitted) => match peer.login.as_ref().filter(|login| login.sends) {
                Some(login) if !submitted.to.is_empty() => {
                    let account = login.account.clone();
                    peer.unanswered += 1;
                    self.stats.submitted += 1;
                    self.stats.most_unanswered = self.stats.most_unanswered.max(peer.unanswered);
                    self.react(connection, &account, &submitted);
                }
                _ => self.peers.cut(connection),
            },
            Request::Acknowledge {
                sequence,
                try_later,
            } => {
                if let Some(owed) = self
                    .peers
                    .take_acknowledged(connection, sequence)
                    .filter(|_| try_later)
                {
                    self.stats.unacknowledged += 1;
                    self.after(TRY_AGAIN_AFTER, Step::Notify(vec![owed]));
                }
            }
        }
    }

    fn react(&mut self, connection: u64, account: &str, submitted: &Submitted) {
        let reaction = self.plan.react(self.now);
        let (verdict, mut notices) = match reaction {
            Reaction::Ignore => return,
            Reaction::CutBefore => return self.peers.cut(connection),
            Reaction::Throttle => (Verdict::Throttled, Vec::new()),
            Reaction::Error => (Verdict::Error, Vec::new()),
            Reaction::Refuse => (Verdict::BadRecipient, Vec::new()),
            Reaction::Status(status) => (Verdict::Status(status), Vec::new()),
            _ => {
                self.plan.charge();
                self.accept(connection, account, submitted, &reaction)
            }
        };
        self.stats.unacknowledged += notices.len() as u64;
        if self.plan.strikes(|faults| faults.early_reports) {
            self.run(Step::Notify(std::mem::take(&mut notices)));
        }

        let Some(peer) = self.peers.get(connection) else {
            return;
        };
        let paced = peer
            .last_answer_due
            .map_or(self.now, |last| last + self.plan.faults.pace);
        let due = paced.max(self.now + self.plan.faults.delay);
        peer.last_answer_due = Some(due);
        let mut wait = due - self.now;
        let mut frame = peer.speaker.answer(submitted.sequence, &verdict);
        match reaction {
            Reaction::Late(by) => wait += by,
            Reaction::Garbage => frame = self.plan.noise(),
            Reaction::Silence => frame.clear(),
            Reaction::CutAfter => self.peers.cut(connection),
            _ => {}
        }
        self.after(
            wait,
            Step::Answer {
                connection,
                frame,
                notices,
            },
        );
    }

    /// Records a part for each recipient. CMPP's one id stands for as many consecutive ones.
    fn accept(
        &mut self,
        connection: u64,
        account: &str,
        submitted: &Submitted,
        reaction: &Reaction,
    ) -> (Verdict, Vec<Owed>) {
        let Submitted {
            sequence,
            from,
            to,
            part,
            wants_report,
        } = submitted;
        let first = self.last_id + 1;
        self.last_id += to.len() as u64;
        let route = if self.plan.faults.cross_reports {
            Route::Avoid(connection)
        } else {
            Route::Prefer(connection)
        };
        let (total, number) = part.place();
        let mut notices = Vec::new();
        for (to, id) in to.iter().zip(first..) {
            let (id, report_id) = self.ids(id, reaction);
            self.stats.accepted += 1;
            self.record.add(|| Accepted {
                id,
                account: account.into(),
                from: from.clone(),
                to: to.text.clone(),
                text: part.text(),
                part: number,
                parts: total,
                reference: part.concat.map(|concat| concat.reference),
                encoding: part.encoding.as_str().into(),
                flash: part.flash,
                connection,
                sequence: *sequence,
                at: self.wall_clock,
            });
            if *wants_report && !self.plan.strikes(|faults| faults.lost_reports) {
                let status = if *reaction == Reaction::Undeliverable {
                    "UNDELIV"
                } else {
                    "DELIVRD"
                };
                let report = self.notice(
                    to,
                    from,
                    Content::Report {
                        id: report_id,
                        status,
                        at: self.wall_clock,
                    },
                );
                let copies = 1 + usize::from(self.plan.strikes(|faults| faults.repeated_reports));
                notices.extend(std::iter::repeat_n(report, copies));
            }
            if number == total && self.plan.strikes(|faults| faults.reply) {
                let reply = Part {
                    encoding: Encoding::Ucs2,
                    bytes: ucs2("Thanks, 谢谢"),
                    concat: None,
                    flash: false,
                };
                notices.push(self.notice(to, from, Content::Inbound(reply)));
            }
        }
        let owed = notices.into_iter().map(|notice| Owed {
            notice,
            account: Some(account.into()),
            route,
        });
        (
            Verdict::Accepted(self.ids(first, reaction).0),
            owed.collect(),
        )
    }

    /// The ids for an answer and for its report.
    fn ids(&self, id: u64, reaction: &Reaction) -> (String, String) {
        match reaction {
            Reaction::AcceptAs { answer, report } => (answer.clone(), report.clone()),
            _ => (self.speaker.id_text(id), self.speaker.id_text(id)),
        }
    }

    fn notice(&mut self, handset: &Address, application: &str, content: Content) -> Notice {
        self.last_id += 1;
        Notice {
            id: self.last_id,
            handset: handset.clone(),
            application: application.into(),
            content,
        }
    }

    fn after(&mut self, wait: Duration, step: Step) {
        match step {
            Step::Notify(notices) if notices.is_empty() => {}
            _ if wait.is_zero() => self.run(step),
            _ => self.later.push((wait, step)),
        }
    }
}

fn next_request(speaker: &mut dyn Speaker, rest: &mut &[u8]) -> Result<Option<Request>, Malformed> {
    let frame = speaker
        .frame_len(rest)?
        .and_then(|len| rest.split_off(..len));
    frame.map(|frame| speaker.read(frame)).transpose()
}
