//! One gateway's client of the outbox's engine. It writes parts to its links, decodes their events
//! on the engine's inbox, and gathers those for the next commit.

use std::collections::{BTreeMap, VecDeque};
use std::mem;
use std::sync::atomic::Ordering;
use std::sync::{Arc, MutexGuard};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use shiftwork::{Inbox, Queue};
use shiftwork_carrier::{Ack, Delivery, Event, Link, LinkError, Outcome, Submission};
use shiftwork_outbox::seam::{self, Client, Engine, EngineSettings, Node, Rate, Room, Wakeup};
use shiftwork_store::Result;

use super::commit::{GatewayEvents, Outgoing, RECIPIENT_IF_BULK};
use super::health::{Cause, Health};
use super::router::Assignment;
use super::shared::{Latest, Scope, Shared, WorkerHandle, cannot_start};
use super::status::{self, GatewayState, GatewayStatus};
use super::throttle::Throttle;
use crate::lifecycle::{Answer, Report, Verdict};
use crate::routing::{self, Stage};
use crate::settings::Gateway;
use crate::storage::write::inbound::Received;
use crate::storage::write::reports::Answered;
use crate::storage::write::{CachedMessage, pauses};
use crate::watchdog::Heartbeat;

/// The most answers in one commit, and the most notices. Answers free the window, so they do not
/// wait behind a burst of notices.
const MAX_PER_COMMIT: usize = 256;

/// How many writes that got no answer in time are remembered, for their late answers. A link
/// remembers as many.
const MAX_UNANSWERED: usize = 65_536;

/// How long a stopping worker goes on with long texts, and waits for the database.
const STOP_WITHIN: Duration = Duration::from_secs(10);
const LOGOUT_WITHIN: Duration = Duration::from_secs(2);

struct Connection {
    link: Link,
    up_since: Option<Instant>,
    in_flight: usize,
}

/// A write that the link knows by a tag.
struct Written {
    message: i64,
    number: u32,
    handset: String,
    written_at: i64,
    /// The same on this machine's clock.
    at: Instant,
    /// Until its first answer, so that recording that need not load the message.
    cached: Option<CachedMessage>,
}

/// What is recorded in the order in which it came, so that time counts only after the evidence.
enum Notice {
    Report(Report, Ack),
    Inbound(Received, Ack),
    LoggedIn(Duration),
}

/// What a worker does after a reload.
#[derive(Clone, Copy, PartialEq)]
enum Next {
    /// Its links still suit, so it takes what is in flight on to the new settings.
    GoOn,
    /// It finishes what is in flight, and logs out.
    End,
}

pub(super) struct GatewayWorker {
    latest: Arc<Latest>,
    shared: Arc<Shared>,
    /// Once the settings have been reloaded.
    next: Option<Next>,
    handle: Arc<WorkerHandle>,
    heartbeat: Heartbeat,
    /// Events that the inbox has decoded, each with the index of its connection.
    events: Queue<(usize, Event)>,
    connections: Vec<Connection>,
    /// The state to show while no connection is up.
    offline: GatewayState,
    throttle: Throttle,
    health: Health,
    assignment: Assignment,
    written: BTreeMap<u64, Written>,
    last_tag: u64,
    answers: VecDeque<(Answered, Option<CachedMessage>)>,
    notices: VecDeque<Notice>,
    /// To be given once the commit that is under way has stored their notices.
    acks: Vec<Ack>,
    last_tick: Instant,
    has_begun_long_text: bool,
}

impl GatewayWorker {
    pub(super) fn connect(
        latest: &Arc<Latest>,
        shared: &Arc<Shared>,
        index: usize,
    ) -> Result<(Self, Inbox)> {
        let (gateway, inbox, events) = (shared.gateway(index), Inbox::new(), Queue::unbounded());
        let connect = |connection| {
            let events = events.clone();
            let on_event = move |event| drop(events.put((connection, event)));
            let on_frame = shared.context.process.traces.recorder(gateway, connection);
            let (connector, executor) = (&shared.connector, inbox.handle());
            let link = Link::start_traced(connector, &gateway.link, executor, on_event, on_frame);
            Ok(Connection {
                link: link.map_err(cannot_start)?,
                up_since: None,
                in_flight: 0,
            })
        };
        let worker = Self {
            connections: (0..gateway.connections)
                .map(connect)
                .collect::<Result<_>>()?,
            shared: shared.clone(),
            latest: latest.clone(),
            next: None,
            handle: shared.add_worker(index, Wakeup::new(&inbox)),
            heartbeat: Heartbeat::start(format!("the worker of gateway {:?}", gateway.name)),
            events,
            offline: GatewayState::Connecting,
            throttle: Throttle::default(),
            health: Health::new(shared.route(|it| it.outage(index)), Instant::now()),
            assignment: Assignment::default(),
            written: BTreeMap::new(),
            last_tag: 0,
            answers: VecDeque::new(),
            notices: VecDeque::new(),
            acks: Vec::new(),
            last_tick: Instant::now(),
            has_begun_long_text: false,
        };
        Ok((worker, inbox))
    }

    pub(super) fn wakeup(&self) -> Arc<Wakeup> {
        self.handle.wakeup.clone()
    }

    fn engine_settings(&self) -> EngineSettings {
        let name = self.gateway().name.clone();
        let mut scope = seam::Scope::default();
        match &self.shared.scope {
            Scope::Everything => {}
            Scope::Campaign(campaign) => scope.group = Some(campaign.key()),
            Scope::Message(id) => scope.item = Some(id.0),
        }
        EngineSettings {
            held: pauses::CAMPAIGN_IS_HELD,
            key: RECIPIENT_IF_BULK,
            scope,
            rate: (self.gateway().rate).map(|per_second| Rate { name, per_second }),
            stop_within: STOP_WITHIN,
        }
    }

    pub(super) fn run(mut self, node: &Node, inbox: Inbox) {
        loop {
            let (wakeup, settings) = (self.wakeup(), self.engine_settings());
            Engine::run(&mut self, node, &inbox, &wakeup, settings);
            if self.next.take() != Some(Next::GoOn) {
                break;
            }
            // If the settings have just changed again and do not suit, the next run drains.
            let shared = self.latest.get();
            if let Some(index) = shared.place_for_links(self.gateway()) {
                self.adopt(shared, index);
            }
        }

        self.show(GatewayState::Idle);
        // After a reload the next worker is to say whether the gateway is well again.
        if self.is_stopping() {
            self.status().unable = None;
        }
        // Closing waits for acknowledgements. Dropped, these ask the gateway to try again later.
        self.events.close();
        self.events.iter().for_each(drop);
        drop((inbox, self.acks, self.notices));
        for connection in &self.connections {
            connection.link.close(LOGOUT_WITHIN);
        }
    }

    /// Goes on as the gateway at `index` in other settings.
    fn adopt(&mut self, shared: Arc<Shared>, index: usize) {
        self.handle = shared.add_worker(index, self.wakeup());
        self.shared = shared;
    }

    fn is_stopping(&self) -> bool {
        self.handle.wakeup.stopping_since().is_some()
    }

    fn note(&mut self, connection: usize, event: Event) {
        let notation = self.shared.context.settings.notation(self.gateway());
        match event {
            Event::Up => {
                tracing::info!(gateway = self.gateway().name, "logged in");
                self.connections[connection].up_since = Some(Instant::now());
                self.offline = GatewayState::Connecting;
                self.health.note_login();
            }
            Event::Down(error) => self.note_loss(connection, &error),
            Event::Answer { tag, outcome } => {
                self.connections[connection].in_flight -= 1;
                let (now, timeout) = (Instant::now(), self.gateway().link.response_timeout);
                let has_timed_out =
                    (self.written.get(&tag)).is_some_and(|it| now - it.at >= timeout);
                self.health.note(&outcome, has_timed_out, now);
                self.note_answer(tag, outcome);
            }
            Event::LateAnswer { tag, outcome } => self.note_answer(tag, outcome),
            Event::Report(report, ack) => {
                self.status().reports += 1;
                // The link knows its sender only as it was typed, and with no extension.
                let settings = &self.shared.context.settings;
                let other = report.other_address.as_ref();
                let other = other.filter(|it| !settings.is_usual_sender(self.gateway(), &it.text));
                let report = Report {
                    handset: notation.handset(&report.recipient),
                    other_handset: other.map(|it| notation.handset(it)),
                    verdict: match report.state {
                        Delivery::Delivered => Some(Verdict::Delivered),
                        Delivery::Undelivered => Some(Verdict::Undelivered),
                        Delivery::Pending => None,
                    },
                    id: report.id,
                    status: report.status,
                    raw: report.raw,
                    // The commit fills it in, by the database's clock.
                    received_at: 0,
                };
                self.notices.push_back(Notice::Report(report, ack));
            }
            Event::Inbound(part, ack) => {
                self.status().inbound += 1;
                let part = Received::new(&self.gateway().name, notation.read(&part.from), part);
                self.notices.push_back(Notice::Inbound(part, ack));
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

    fn note_answer(&mut self, tag: u64, outcome: Outcome) {
        self.status().count(&outcome);
        let answer = self.throttle.judge(
            outcome,
            Instant::now(),
            self.shared.gateway(self.handle.index),
            self.health.is_failing(),
        );
        let Some(mut written) = self.written.remove(&tag) else {
            return;
        };
        let may_come_late = matches!(answer, Answer::Missing(_));
        self.answers.push_back(written.answered(answer));
        if may_come_late {
            self.written.insert(tag, written);
            if self.written.len() > MAX_UNANSWERED + self.in_flight() {
                let mut unanswered = self.written.extract_if(.., |_, it| it.cached.is_none());
                unanswered.next();
            }
        }
    }

    fn tick(&mut self) {
        let now = Instant::now();
        let last_tick = mem::replace(&mut self.last_tick, now);
        let up_since = self.connections.iter().filter_map(|it| it.up_since).min();
        let is_pending = |notice: &Notice| matches!(notice, Notice::LoggedIn(_));
        if let Some(up_since) = up_since.filter(|_| !self.notices.iter().any(is_pending)) {
            (self.notices).push_back(Notice::LoggedIn(now - up_since.max(last_tick)));
        }
    }

    /// Tells the router how the gateway is, and learns from which routes to take.
    fn review(&mut self, state: GatewayState) {
        let (settings, index) = (&self.shared.context.settings, self.handle.index);
        let window = (self.in_flight(), self.limit());
        let outage = self.health.judge(state, window, Instant::now());
        let unable;
        (self.assignment, unable) = self.shared.route(|router| {
            router.note_outage(settings, index, outage);
            (
                router.assignment(index).clone(),
                router.knows_pauses.then(|| router.cause(index)),
            )
        });
        // A first login that is under way is no news.
        let Some(unable) = unable.filter(|&it| it != Some(Cause::Connecting)) else {
            return;
        };
        let (unable, mut status) = (unable.map(|it| it.words()), self.status());
        if status.unable.as_deref() != unable {
            match unable {
                Some(cause) => tracing::warn!(gateway = status.name, "unable to send: {cause}"),
                None => tracing::info!(gateway = status.name, "able to send again"),
            }
            status.unable = unable.map(Into::into);
        }
    }

    /// Whether it fails so much that it is given one part at a time. That would only hold up
    /// messages that have no other gateway.
    fn is_on_probation(&self) -> bool {
        self.health.is_failing() && self.assignment.is_covered
    }

    /// How many parts may be in flight.
    fn limit(&self) -> usize {
        let (settings, gateway) = (&self.shared.context.settings, self.gateway());
        let up = self.connections.iter().filter(|it| it.up_since.is_some());
        let window = match self.is_on_probation() {
            true => 1,
            false => self.throttle.limit(status::window(settings, gateway)),
        };
        window.min(up.count() * gateway.link.window)
    }

    fn show(&self, state: GatewayState) {
        let mut status = self.status();
        (status.state, status.in_flight) = (state, self.in_flight());
    }

    fn status(&self) -> MutexGuard<'_, GatewayStatus> {
        self.shared.board.gateway(self.handle.index)
    }

    fn gateway(&self) -> &Gateway {
        self.shared.gateway(self.handle.index)
    }

    fn in_flight(&self) -> usize {
        self.connections.iter().map(|it| it.in_flight).sum()
    }
}

impl Client for GatewayWorker {
    type Commit = GatewayEvents;

    fn poll(&mut self) {
        self.heartbeat.beat();
        if self.shared.is_replaced() {
            self.next = Some(match self.latest.get().place_for_links(self.gateway()) {
                Some(_) if !self.is_stopping() => Next::GoOn,
                _ => Next::End,
            });
        }
        while let Ok((connection, event)) = self.events.try_take() {
            self.note(connection, event);
        }
        if self.handle.must_tick.swap(false, Ordering::Relaxed) {
            self.tick();
        }
        let state = match self.connections.iter().any(|it| it.up_since.is_some()) {
            true if self.throttle.is_slowed() => GatewayState::Throttled,
            true => GatewayState::Up,
            false => self.offline,
        };
        self.review(state);
        self.show(state);
    }

    fn record_at(&mut self, _: Duration) -> Option<Instant> {
        let has_events = !self.answers.is_empty() || !self.notices.is_empty();
        (has_events || self.throttle.pause.is_some()).then(Instant::now)
    }

    fn is_idle(&self) -> bool {
        self.next == Some(Next::GoOn) || (self.in_flight() == 0 && self.answers.is_empty())
    }

    fn is_draining(&self) -> bool {
        self.next.is_some()
    }

    fn new_commit(&self) -> GatewayEvents {
        GatewayEvents::new(self.shared.clone(), self.handle.index)
    }

    fn fill(&mut self, commit: &mut GatewayEvents) {
        while commit.answers.len() < MAX_PER_COMMIT
            && let Some((answered, cached)) = self.answers.pop_front()
        {
            commit.answers.push(answered);
            commit.cached.extend(cached);
        }
        while self.acks.len() < MAX_PER_COMMIT
            && let Some(notice) = self.notices.pop_front()
        {
            match notice {
                Notice::Report(report, ack) => {
                    commit.reports.push(report);
                    self.acks.push(ack);
                }
                Notice::Inbound(part, ack) => {
                    commit.inbound.push(part);
                    self.acks.push(ack);
                }
                Notice::LoggedIn(time) => commit.logged_in = Some(time),
            }
        }
        commit.pause = commit.pause.take().or(self.throttle.pause.take());
        commit.availability = self.assignment.availability.clone();
    }

    fn room(&self) -> Room {
        let slots = self.limit().saturating_sub(self.in_flight());
        let rests_until = self.health.rests_until().filter(|_| self.is_on_probation());
        let mut room = Room {
            // An answer that is not recorded would be lost in a crash, like one that has not come.
            slots: slots.saturating_sub(self.answers.len()),
            not_before: self.throttle.rests_until().max(rests_until),
            routes: self.assignment.routes.clone(),
        };
        if self.next == Some(Next::GoOn) {
            room.slots = 0;
        } else if self.is_stopping() || self.is_draining() {
            let settings = &self.shared.context.settings;
            room.routes = routing::own_routes(settings, self.gateway(), Stage::Midway).into();
            room.slots *= usize::from(self.has_begun_long_text);
        }
        room
    }

    fn tenant_rate(&self, account: &str) -> Option<f64> {
        self.shared.context.settings.account(Some(account))?.rate
    }

    fn start(&mut self, outgoing: Outgoing) {
        let gateway = self.shared.gateway(self.handle.index);
        let is_first = self.in_flight() == 0;
        let free = self.connections.iter_mut();
        let free = free.filter(|it| it.up_since.is_some() && it.in_flight < gateway.link.window);
        let is_in_time = outgoing.deadline.is_none_or(|at| Instant::now() < at);
        let Some(connection) = free.min_by_key(|it| it.in_flight).filter(|_| is_in_time) else {
            return self.abandon(outgoing);
        };
        let (settings, message) = (&self.shared.context.settings, &outgoing.message);
        let (account, sender) = (message.account.as_deref(), message.sender.as_deref());
        let submission = Submission {
            to: &settings.notation(gateway).recipient(&message.recipient),
            from: Some(&settings.sender(gateway, account, sender)),
            part: &outgoing.part,
            expires_at: Timestamp::from_millisecond(message.progress.expires_at).ok(),
        };
        let now = Instant::now();
        self.last_tag += 1;
        connection.in_flight += 1;
        connection.link.submit(self.last_tag, &submission);
        self.has_begun_long_text |= message.progress.parts > 1;
        self.written
            .insert(self.last_tag, Written::new(outgoing, now));
        if is_first {
            self.health.note_first_write(now);
        }
    }

    fn abandon(&mut self, outgoing: Outgoing) {
        (self.answers).push_back(Written::new(outgoing, Instant::now()).answered(Answer::NotTaken));
    }

    fn finish(&mut self, commit: &mut GatewayEvents, is_committed: bool) {
        let acks = mem::take(&mut self.acks);
        if is_committed {
            acks.into_iter().for_each(Ack::stored);
            if commit.has_parts && self.in_flight() == 0 && self.answers.is_empty() {
                self.throttle.forget_finished_run();
            }
        } else {
            // The gateway repeats what it gets no acknowledgement for, but never an answer.
            for answered in commit.answers.drain(..).rev() {
                self.answers.push_front((answered, None));
            }
            self.throttle.pause = commit.pause.take().or(self.throttle.pause.take());
        }
    }
}

impl Written {
    fn new(outgoing: Outgoing, at: Instant) -> Self {
        Self {
            message: outgoing.message.id,
            number: outgoing.number,
            handset: outgoing.message.handset.clone(),
            written_at: outgoing.written_at,
            at,
            cached: Some(CachedMessage::new(outgoing.message)),
        }
    }

    fn answered(&mut self, answer: Answer) -> (Answered, Option<CachedMessage>) {
        let answered = Answered {
            message: self.message,
            number: self.number,
            handset: self.handset.clone(),
            written_at: self.written_at,
            answer,
        };
        (answered, self.cached.take())
    }
}
