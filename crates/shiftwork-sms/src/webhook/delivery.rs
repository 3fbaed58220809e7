//! Delivers events: the outbox engine's client, and the threads that make its requests.
//!
//! Every new event enters one common queue, which is always served. An event whose receiver cannot
//! take it now is moved to that receiver's own queue, which is read only while the receiver has
//! room. So a backlog is not read while its receiver is down, and is in nobody else's way.

use std::collections::BTreeMap;
use std::mem;
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use shiftwork::{Growth, Inbox, Pool};
use shiftwork_outbox::seam::{
    Client, Engine, EngineSettings, Node, NodeSettings, Room, Route, Scope, Wakeup,
};
use shiftwork_store::{Store, Tx};

use super::commit::{self, Attempt, Ending, Outcomes};
use super::flow::{BATCH, Flow, THREADS};
use super::receiver::Receiver;
use super::request::{Blame, Failure, Sender};
use super::table::{LIFETIME, TOPIC};
use crate::process::lock;
use crate::settings::Settings;

/// How often to look for events that were not announced, such as a command's on SQLite.
const POLL: Duration = Duration::from_millis(250);
/// The longest that an outcome waits for others to share its commit.
const LINGER: Duration = Duration::from_millis(10);

/// Delivers stored events, and those to come. Dropping it waits for the requests that are open.
pub(crate) struct Delivery {
    shared: Arc<Shared>,
    engine: Option<JoinHandle<()>>,
}

struct Shared {
    wakeup: Arc<Wakeup>,
    updates: Mutex<Updates>,
}

/// What other threads have for the engine's.
#[derive(Default)]
struct Updates {
    settings: Option<Arc<Settings>>,
    /// The routes that were due when the watcher last looked.
    due: Option<Vec<Route>>,
    answers: Vec<(Attempt, Result<(), Failure>)>,
}

impl Delivery {
    /// Has later requests go by `settings`, and waits for none that is open. It starts the delivery
    /// when the settings first have a receiver.
    pub(crate) fn follow(
        running: Option<Self>,
        store: &Store,
        settings: &Settings,
    ) -> anyhow::Result<Option<Self>> {
        let Some(running) = running else {
            let start = || Self::start(store, settings);
            return settings.has_receivers().then(start).transpose();
        };
        running.shared.updates().settings = Some(Arc::new(settings.clone()));
        running.shared.wakeup.work();
        Ok(Some(running))
    }

    fn start(store: &Store, settings: &Settings) -> anyhow::Result<Self> {
        let inbox = Inbox::new();
        let shared = Arc::new(Shared {
            wakeup: Wakeup::new(&inbox),
            updates: Mutex::default(),
        });
        let node = NodeSettings {
            topic: TOPIC.into(),
            lease: settings.retry.lease,
            poll: POLL,
            guest: false,
        };
        let for_watcher = shared.clone();
        let on_look = move |_: &mut Tx<'_>, due: &[Route]| {
            for_watcher.updates().due = Some(due.to_vec());
            if !due.is_empty() {
                for_watcher.wakeup.work();
            }
            Ok(())
        };
        let node = Node::start(store, node, commit::recover, on_look)?;
        let pool = Pool::builder().name("webhooks").threads(0..=THREADS);
        let mut worker = Worker {
            pool: pool.growth(Growth::ThreadsFirst).build()?,
            sender: Sender::new(),
            shared: shared.clone(),
            settings: Arc::new(settings.clone()),
            due: Vec::new(),
            flows: BTreeMap::new(),
            open: 0,
            ended: Vec::new(),
            ended_since: None,
        };
        let engine = EngineSettings {
            held: "FALSE",
            key: commit::claimed_key(store.dialect()),
            scope: Scope::default(),
            rate: None,
            stop_within: Duration::MAX,
        };
        let wakeup = shared.wakeup.clone();
        let run = move || Engine::run(&mut worker, &node, &inbox, &wakeup, engine);
        let engine = thread::Builder::new().name("webhooks".into()).spawn(run)?;
        Ok(Self {
            shared,
            engine: Some(engine),
        })
    }
}

impl Drop for Delivery {
    fn drop(&mut self) {
        self.shared.wakeup.stop();
        let _ = self.engine.take().map(JoinHandle::join);
    }
}

impl Shared {
    fn updates(&self) -> MutexGuard<'_, Updates> {
        lock(&self.updates)
    }
}

struct Worker {
    pool: Pool,
    sender: Sender,
    shared: Arc<Shared>,
    settings: Arc<Settings>,
    due: Vec<Route>,
    flows: BTreeMap<Receiver, Flow<Attempt>>,
    /// Requests, to all receivers together.
    open: usize,
    /// Attempts that are not yet in a commit, and since when there have been any.
    ended: Vec<(Attempt, Ending)>,
    ended_since: Option<Instant>,
}

impl Worker {
    fn note_answer(&mut self, attempt: Attempt, answer: Result<(), Failure>) {
        let receiver = &attempt.request.receiver;
        let flow = self.flows.entry(receiver.clone()).or_default();
        let was_failing = mem::replace(&mut flow.is_failing, answer.is_err());
        let ending = match answer {
            Ok(()) => {
                if was_failing {
                    tracing::info!(%receiver, "the webhook's receiver takes events again");
                }
                flow.note_success(attempt.message);
                Ending::Taken
            }
            Err(failure) => {
                let (was_gone, now) = (flow.is_gone, Instant::now());
                let wait = flow.note_failure(attempt.message, &failure, attempt.attempts, now);
                let (cause, days) = (failure.cause, LIFETIME.as_secs() / (24 * 3600));
                if !was_failing || flow.is_gone != was_gone {
                    tracing::warn!(
                        %receiver,
                        "the webhook's receiver fails: {cause}. Events are retried for {days} days"
                    );
                }
                if flow.is_down() {
                    (self.ended).extend(flow.drain().map(|it| (it, Ending::Untouched)));
                }
                Ending::Failed { cause, wait }
            }
        };
        self.open -= 1;
        self.ended.push((attempt, ending));
    }

    fn start_requests(&mut self) {
        let is_stopping = self.is_stopping();
        for flow in self.flows.values_mut() {
            if is_stopping {
                (self.ended).extend(flow.drain().map(|it| (it, Ending::Untouched)));
            }
            while let Some(attempt) = flow.start(self.open) {
                self.open += 1;
                let mut job = Job(Some(attempt), self.shared.clone());
                if flow.is_gone {
                    job.finish(Err(Failure::gone()));
                    continue;
                }
                let (sender, settings) = (self.sender.clone(), self.settings.clone());
                if let Err(rejected) = self.pool.execute(move || job.run(&sender, &settings)) {
                    tracing::error!("cannot deliver an event: {rejected}");
                }
            }
        }
        self.flows.retain(|_, flow| !flow.is_blank());
    }

    fn is_stopping(&self) -> bool {
        self.shared.wakeup.stopping_since().is_some()
    }
}

impl Client for Worker {
    type Commit = Outcomes;

    fn poll(&mut self) {
        let updates = mem::take(&mut *self.shared.updates());
        for (attempt, answer) in updates.answers {
            self.note_answer(attempt, answer);
        }
        if let Some(settings) = updates.settings {
            self.settings = settings;
            self.flows.values_mut().for_each(Flow::reset);
        }
        if let Some(due) = updates.due {
            self.due = due;
        }
        self.start_requests();
    }

    fn record_at(&mut self, last_commit: Duration) -> Option<Instant> {
        if self.ended.is_empty() {
            return None;
        }
        Some(*self.ended_since.get_or_insert_with(Instant::now) + LINGER.min(last_commit / 2))
    }

    fn is_idle(&self) -> bool {
        self.open == 0 && self.ended.is_empty()
    }

    fn new_commit(&self) -> Outcomes {
        Outcomes {
            ended: Vec::new(),
            retention: self.settings.retention,
        }
    }

    fn fill(&mut self, commit: &mut Outcomes) {
        commit.ended.append(&mut self.ended);
        self.ended_since = None;
    }

    fn room(&self) -> Room {
        let now = Instant::now();
        let has_room = |(name, _): &&Route| {
            (self.flows.get(&Receiver(name.clone()))).is_none_or(|flow| flow.has_room(now))
        };
        let routes: Arc<[Route]> = self.due.iter().filter(has_room).cloned().collect();
        let is_closed = routes.is_empty() || self.is_stopping();
        Room {
            slots: if is_closed { 0 } else { BATCH },
            not_before: None,
            routes,
        }
    }

    fn start(&mut self, attempt: Attempt) {
        let receiver = attempt.request.receiver.clone();
        let (message, is_new) = (attempt.message, attempt.is_new);
        let flow = self.flows.entry(receiver).or_default();
        match flow.offer(message, attempt, is_new, Instant::now()) {
            Some(attempt) => self.abandon(attempt),
            None => self.start_requests(),
        }
    }

    fn abandon(&mut self, attempt: Attempt) {
        self.ended.push((attempt, Ending::Untouched));
    }

    fn finish(&mut self, commit: &mut Outcomes, is_committed: bool) {
        if !is_committed {
            self.ended.append(&mut commit.ended);
        }
    }
}

/// An attempt on its way to a thread. It is answered even if it never gets there.
struct Job(Option<Attempt>, Arc<Shared>);

impl Job {
    fn run(mut self, sender: &Sender, settings: &Settings) {
        if let Some(attempt) = &self.0 {
            self.finish(sender.send(settings, &attempt.request));
        }
    }

    fn finish(&mut self, answer: Result<(), Failure>) {
        if let Some(attempt) = self.0.take() {
            self.1.updates().answers.push((attempt, answer));
            self.1.wakeup.poll();
        }
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        self.finish(Err(Failure::new(
            Blame::Receiver,
            "the service could not make the request",
        )));
    }
}
