//! One gateway's thread. It decodes its links' events itself, on an inbox, and works in turns: one
//! transaction for everything that has happened, then the writes that this has put on record.
//!
//! Answers join a turn until the writer gets to it, and then gather for the next, so batches grow
//! with the load.
//! While the database is down, the turn waits for it, and nothing more is sent.

use std::collections::BTreeMap;
use std::mem;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use shiftwork::{Inbox, Queue};
use shiftwork_carrier::{Ack, Event, Link, LinkError, Outcome, Submission};
use shiftwork_store::Result;

use super::agenda::{Agenda, News, Room, Tag};
use super::bell::Bell;
use super::brake::Brake;
use super::shared::{Shared, cannot_start};
use super::shares::Shares;
use super::status::{self, GatewayState, GatewayStatus};
use super::survey::Survey;
use super::turn::{self, Outgoing, Work};
use crate::ledger::Kept;
use crate::settings::Gateway;
use crate::watchdog::Heartbeat;

/// How often logged-in time is counted towards the wait of `unknown` messages.
const TICK: Duration = Duration::from_millis(250);

/// The most that one tick counts. In a longer gap the lane was not reading its links.
const LONGEST_TICK: Duration = Duration::from_secs(1);

/// How long a stopping lane waits for the database. What it cannot record becomes `unknown`.
const PATIENCE_WHEN_STOPPING: Duration = Duration::from_secs(10);

const LOGOUT_WITHIN: Duration = Duration::from_secs(2);
const REST_AFTER_FAILURE: Duration = Duration::from_secs(1);

struct Connection {
    link: Link,
    up_since: Option<Instant>,
    in_flight: usize,
}

pub(super) struct Lane {
    shared: Arc<Shared>,
    /// The gateway's place in the settings.
    index: usize,
    inbox: Inbox,
    bell: Arc<Bell>,
    /// Events that the inbox has decoded, each with the index of its connection.
    events: Queue<(usize, Event)>,
    connections: Vec<Connection>,
    /// The state to show while no connection is up.
    offline: GatewayState,
    brake: Brake,
    shares: Shares,
    /// The messages in flight, so that recording an answer need not load its message.
    kept: BTreeMap<Tag, Kept>,
    news: News,
    /// To be given once the reports and inbound parts in `news` are stored.
    acks: Vec<Ack>,
    /// When there may next be something to take.
    look_at: Option<Instant>,
    /// Nothing is to be taken before this.
    wait_until: Instant,
    last_tick: Instant,
}

impl Lane {
    pub(super) fn connect(shared: Arc<Shared>, index: usize) -> Result<Self> {
        let gateway = &shared.books.settings.gateways[index];
        let (inbox, events) = (Inbox::new(), Queue::unbounded());
        let connect = |connection| {
            let events = events.clone();
            let on_event = move |event| drop(events.put((connection, event)));
            let link = Link::start(&shared.connector, &gateway.link, inbox.handle(), on_event);
            Ok(Connection {
                link: link.map_err(cannot_start)?,
                up_since: None,
                in_flight: 0,
            })
        };
        let now = Instant::now();
        Ok(Self {
            connections: (0..gateway.connections)
                .map(connect)
                .collect::<Result<_>>()?,
            bell: Arc::new(Bell::new(inbox.handle())),
            brake: Brake::new(gateway.pause_after_refusals),
            shared,
            index,
            inbox,
            events,
            offline: GatewayState::Connecting,
            shares: Shares::default(),
            kept: BTreeMap::new(),
            news: News::default(),
            acks: Vec::new(),
            look_at: None,
            wait_until: now,
            last_tick: now,
        })
    }

    pub(super) fn bell(&self) -> Arc<Bell> {
        self.bell.clone()
    }

    pub(super) fn run(mut self) {
        let heartbeat = Heartbeat::start(format!("the lane of gateway {:?}", self.gateway().name));
        loop {
            heartbeat.beat();
            self.inbox.run_pending();
            self.note_events();
            if self.is_stopping() && self.in_flight() == 0 && self.news.answers.is_empty() {
                break;
            }
            if !self.step() {
                break;
            }
        }
        self.show(GatewayState::Idle);
        // Closing waits for acknowledgements. Dropped, these ask the gateway to try again later.
        self.events.close();
        self.events.iter().for_each(drop);
        drop((self.inbox, self.acks));
        for connection in &self.connections {
            connection.link.close(LOGOUT_WITHIN);
        }
    }

    /// Takes a turn if there is reason to, and waits otherwise. Returns whether to go on.
    fn step(&mut self) -> bool {
        let now = Instant::now();
        if now >= self.last_tick + TICK {
            self.tick(now);
        }
        if self.bell.silence() {
            self.look_at = Some(now);
        }
        if !self.news.is_empty() {
            return self.take_turn();
        }
        let look_at = self.look_at.filter(|_| self.room().is_some());
        let look_at = look_at.map(|at| at.max(self.open_at()));
        if look_at.is_some_and(|at| at <= now) {
            return !self.finds_work() || self.take_turn();
        }
        let next_tick = self.last_tick + TICK;
        let wake_at = look_at.map_or(next_tick, |at| at.min(next_tick));
        self.inbox.run_one_timeout(wake_at - now);
        true
    }

    fn note_events(&mut self) {
        while let Ok((connection, event)) = self.events.try_take() {
            self.note(connection, event);
        }
        self.show(self.state());
    }

    fn note(&mut self, connection: usize, event: Event) {
        match event {
            Event::Up => {
                tracing::info!(gateway = self.gateway().name, "logged in");
                self.connections[connection].up_since = Some(Instant::now());
                self.offline = GatewayState::Connecting;
                self.bell.ring();
            }
            Event::Down(error) => self.note_loss(connection, &error),
            Event::Answer { tag, outcome } => {
                self.connections[connection].in_flight -= 1;
                self.note_answer(Tag(tag), outcome);
            }
            Event::LateAnswer { tag, outcome } => self.note_answer(Tag(tag), outcome),
            Event::Report(report, ack) => {
                self.status().reports += 1;
                self.news.reports.push(report);
                self.acks.push(ack);
            }
            Event::Inbound(part, ack) => {
                self.status().inbound += 1;
                self.news.inbound.push(part);
                self.acks.push(ack);
            }
        }
    }

    fn note_loss(&mut self, connection: usize, error: &LinkError) {
        let was_up = self.connections[connection].up_since.take().is_some();
        self.offline = match error.is_login_refused() {
            true => GatewayState::LoginRefused,
            false => GatewayState::Down,
        };
        let (words, mut status) = (error.to_string(), self.status());
        if was_up || status.last_error.as_ref() != Some(&words) {
            tracing::warn!(gateway = status.name, "{words}");
        }
        status.note_error(words);
    }

    fn note_answer(&mut self, tag: Tag, outcome: Outcome) {
        let mut status = self.status();
        match &outcome {
            Outcome::Accepted(_) => status.accepted += 1,
            Outcome::Throttled(_) => status.throttled += 1,
            Outcome::Retry(refusal) | Outcome::Refused(refusal) => {
                status.refused += 1;
                status.note_error(format!("{} ({})", refusal.reason, refusal.code));
            }
            Outcome::Unknown(why) => {
                status.unanswered += 1;
                status.note_error(why.clone());
            }
            Outcome::NotSent => {}
        }
        drop(status);
        let answer = self.brake.judge(outcome, Instant::now());
        self.news.answers.push((tag, answer));
        self.news.kept.extend(self.kept.remove(&tag));
        if let Some(reason) = self.brake.pause.take() {
            let name = &self.gateway().name;
            tracing::error!(
                gateway = name,
                "paused, as {reason}; `resume --gateway {name}` goes on"
            );
            self.news.pause = Some(reason);
        }
    }

    fn tick(&mut self, now: Instant) {
        let last_tick = mem::replace(&mut self.last_tick, now);
        let Some(up_since) = self.connections.iter().filter_map(|it| it.up_since).min() else {
            return;
        };
        let waiting = (self.shared.store).read(|tx| turn::awaiting_evidence(tx, self.gateway()));
        if waiting.is_ok_and(|ids| !ids.is_empty()) {
            self.news.logged_in = Some(LONGEST_TICK.min(now - up_since.max(last_tick)));
        }
    }

    /// Looks at the queues without writing, so that an idle service commits nothing.
    fn finds_work(&mut self) -> bool {
        let Shared {
            store,
            books,
            scope,
            ..
        } = &*self.shared;
        let survey = store.read(|tx| Survey::make(tx, &books.settings, self.gateway(), scope));
        // The store reports its own outages, and the next poll tries again.
        let survey = survey.unwrap_or_default();
        let has_work = !survey.sources.is_empty();
        // The turn may yet find that it has no room, and the work must not be forgotten then.
        let wait = has_work.then_some(Duration::ZERO).or(survey.next_due);
        self.look_at = wait.and_then(|wait| Instant::now().checked_add(wait));
        has_work
    }

    /// Nothing may be taken before this.
    fn open_at(&self) -> Instant {
        let rests_until = self.brake.rests_until();
        rests_until.map_or(self.wait_until, |until| until.max(self.wait_until))
    }

    fn room(&self) -> Option<Room> {
        let gateway = self.gateway();
        let up = self.connections.iter().filter(|it| it.up_since.is_some());
        let free: usize = up.map(|it| gateway.link.window - it.in_flight).sum();
        let limit = self
            .brake
            .limit(status::window(&self.shared.books.settings, gateway));
        let slots = free.min(limit.saturating_sub(self.in_flight()));
        let holder = self.shared.node.holder().filter(|_| slots > 0)?;
        Some(Room {
            slots,
            holder,
            scope: self.shared.scope.clone(),
            shares: self.shares,
            is_closing: self.is_stopping(),
        })
    }

    /// Returns whether to go on.
    fn take_turn(&mut self) -> bool {
        let (agenda, started) = (Arc::default(), Instant::now());
        let result = self.commit(&agenda);
        let acks = mem::take(&mut self.acks);
        match result {
            Some(Ok(work)) => {
                if self.in_flight() == 0 {
                    self.brake.forget_finished_run();
                }
                if let Some(work) = work {
                    self.start(work, started);
                }
                acks.into_iter().for_each(Ack::stored);
                true
            }
            // The gateway repeats what it gets no acknowledgement for, but never an answer.
            Some(Err(error)) if !self.is_stopping() => {
                tracing::error!(gateway = self.gateway().name, "cannot record: {error}");
                let news = mem::take(&mut agenda.close().news);
                (self.news.answers, self.news.pause) = (news.answers, news.pause);
                std::thread::sleep(REST_AFTER_FAILURE);
                true
            }
            Some(Err(_)) | None => {
                let name = &self.gateway().name;
                tracing::error!(
                    gateway = name,
                    "stopping before the last answers are recorded"
                );
                false
            }
        }
    }

    /// Waits for as long as the database is down, or returns `None` if the lane must stop first.
    fn commit(&mut self, agenda: &Arc<Agenda>) -> Option<Result<Option<Work>>> {
        self.amend(agenda);
        let (books, index, for_writer) = (self.shared.books.clone(), self.index, agenda.clone());
        let mut pending = pin!(self.shared.store.write_retrying(move |tx| {
            let gateway = &books.settings.gateways[index];
            turn::run(tx, &books, gateway, &mut for_writer.close())
        }));
        let waker = Waker::from(self.bell.clone());
        let mut stopping_since = None;
        loop {
            if let Poll::Ready(result) = pending.as_mut().poll(&mut Context::from_waker(&waker)) {
                return Some(result);
            }
            if self.is_stopping()
                && stopping_since.get_or_insert_with(Instant::now).elapsed()
                    > PATIENCE_WHEN_STOPPING
            {
                agenda.withdraw_room();
                return None;
            }
            self.inbox.run_one_timeout(TICK);
            self.inbox.run_pending();
            self.amend(agenda);
        }
    }

    /// Adds what has happened since, unless the writer has got to the agenda. Events then stay in
    /// their queue, so that the links are as the turn was told when its parts are submitted.
    fn amend(&mut self, agenda: &Agenda) {
        let Some(mut business) = agenda.open() else {
            return;
        };
        self.note_events();
        business.news.append(&mut self.news);
        business.room = self.room().filter(|_| self.open_at() <= Instant::now());
    }

    /// The waits in `work` count from the start of its turn.
    fn start(&mut self, work: Work, turn_started: Instant) {
        self.shares = work.shares;
        self.look_at = work.more_in.and_then(|wait| turn_started.checked_add(wait));
        self.wait_until = turn_started + work.rate_wait;
        if !work.parts.is_empty() {
            self.shared.board.count_take(work.took);
        }
        work.parts.into_iter().for_each(|part| self.submit(part));
    }

    fn submit(&mut self, Outgoing { tag, part, message }: Outgoing) {
        let notation = self.shared.books.settings.notation(self.gateway());
        let to = notation.recipient(&message.recipient);
        let from = notation.sender(message.sender.as_deref());
        let submission = Submission {
            to: &to,
            from: Some(&from),
            part: &part,
            expires_at: Timestamp::from_millisecond(message.progress.expires_at).ok(),
        };
        let connections = self.connections.iter_mut();
        if let Some(least_busy) = connections.min_by_key(|it| (it.up_since.is_none(), it.in_flight))
        {
            least_busy.in_flight += 1;
            least_busy.link.submit(tag.0, &submission);
            self.kept.insert(tag, Kept::new(message));
        }
    }

    fn state(&self) -> GatewayState {
        match self.connections.iter().any(|it| it.up_since.is_some()) {
            true if self.brake.is_slowed() => GatewayState::Throttled,
            true => GatewayState::Up,
            false => self.offline,
        }
    }

    fn show(&self, state: GatewayState) {
        let mut status = self.status();
        (status.state, status.in_flight) = (state, self.in_flight());
    }

    fn status(&self) -> std::sync::MutexGuard<'_, GatewayStatus> {
        self.shared.board.gateway(self.index)
    }

    fn gateway(&self) -> &Gateway {
        &self.shared.books.settings.gateways[self.index]
    }

    fn in_flight(&self) -> usize {
        self.connections.iter().map(|it| it.in_flight).sum()
    }

    fn is_stopping(&self) -> bool {
        self.bell.must_stop()
    }
}
