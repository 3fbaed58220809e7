//! The dispatch loop. Each commit records what has ended, and claims what goes next.
//!
//! A commit waits while the writer does other work, and many outcomes come meanwhile. They join it
//! until the writer gets to it, so commits grow with the load. While the database is down the
//! commit waits for it, and nothing more is claimed.

use std::collections::{BTreeSet, VecDeque};
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use shiftwork::Inbox;
use shiftwork_store::{Result, Tx, Via};

use super::claim::{Claim, Request, Scope, Summary};
use super::client::{Client, Commit};
use super::guard;
use super::heads::Route;
use super::membership::Membership;
use super::node::Node;
use super::rate::{Pacer, Rate};
use super::shares::Shares;
use super::tenants::Tenants;
use super::wakeup::Wakeup;
use crate::priority::Priority;

const AFTER_ERROR: Duration = Duration::from_secs(1);
/// How often a client is polled when nothing happens.
const POLL: Duration = Duration::from_secs(1);

type Attempt<C> = (Priority, <C as Commit>::Attempt);

/// How an [`Engine`] behaves.
#[derive(Clone, Debug)]
pub struct EngineSettings {
    /// A condition in SQL that is true while the group `head.group_name` is held.
    pub held: &'static str,
    /// An expression in SQL, on a row of `outbox_items`, for a text that its claim is to give.
    pub key: &'static str,
    /// What it claims.
    pub scope: Scope,
    /// A limit on its attempts.
    pub rate: Option<Rate>,
    /// Once it is stopping: how long it goes on starting attempts, and how long it waits for a
    /// commit. What it cannot record is recovered by the next node.
    pub stop_within: Duration,
}

/// Drives one client.
pub struct Engine<'a, C: Client> {
    client: &'a mut C,
    node: &'a Membership,
    inbox: &'a Inbox,
    wakeup: &'a Arc<Wakeup>,
    settings: EngineSettings,
    shares: Shares,
    pacer: Option<Pacer>,
    /// Attempts that are on record and wait for their slots, the most urgent first.
    waiting: VecDeque<Attempt<C::Commit>>,
    tenants: Tenants<<C::Commit as Commit>::Attempt>,
    may_have_work: bool,
    last_commit: Duration,
    draining_since: Option<Instant>,
}

/// A commit that the engine may add to until it has begun.
struct PendingCommit<C> {
    commit: C,
    request: Option<Request>,
    has_begun: bool,
}

impl<'a, C: Client> Engine<'a, C> {
    /// Dispatches on this thread, and runs the jobs of `inbox`, until `wakeup` has stopped it or
    /// the client has drained.
    pub fn run(
        client: &'a mut C,
        node: &'a Node,
        inbox: &'a Inbox,
        wakeup: &'a Arc<Wakeup>,
        settings: EngineSettings,
    ) {
        let mut engine = Self {
            client,
            node: &node.membership,
            inbox,
            wakeup,
            pacer: settings.rate.as_ref().map(Pacer::new),
            settings,
            shares: Shares::default(),
            waiting: VecDeque::new(),
            tenants: Tenants::new(),
            may_have_work: false,
            last_commit: Duration::ZERO,
            draining_since: None,
        };
        engine.node.look();
        while engine.step() {}
    }

    /// Commits if there is reason to, and waits otherwise. Returns whether to go on.
    fn step(&mut self) -> bool {
        self.poll();
        let claim_at = self.claim_at();
        if self.is_stopping() && self.is_idle() && claim_at.is_none() {
            return false;
        }
        match self.client.record_at(self.last_commit).or(claim_at) {
            Some(at) if at <= Instant::now() => return self.commit(),
            at => self.sleep_until(at),
        }
        true
    }

    fn poll(&mut self) {
        self.inbox.run_pending();
        self.client.poll();
        if self.draining_since.is_none() && self.client.is_draining() {
            self.draining_since = Some(Instant::now());
        }
        self.may_have_work |= self.wakeup.take_work();
        self.tenants.release(&mut self.waiting);
        while !self.waiting.is_empty()
            && (self.pacer.as_mut()).is_none_or(|pacer| pacer.try_use(Instant::now()))
            && let Some((_, attempt)) = self.waiting.pop_front()
        {
            self.client.start(attempt);
        }
        if self.is_out_of_time() || self.client.is_halted() {
            for (_, attempt) in self.waiting.drain(..).chain(self.tenants.drain()) {
                self.client.abandon(attempt);
            }
        }
    }

    fn sleep_until(&self, deadline: Option<Instant>) {
        let pacer = self.pacer.as_ref().filter(|_| !self.waiting.is_empty());
        let times = [
            deadline,
            pacer.and_then(Pacer::next_slot),
            self.tenants.next_slot(),
        ]
        .into_iter();
        let waits = (times.flatten()).map(|at| at.saturating_duration_since(Instant::now()));
        self.inbox.run_one_timeout(waits.fold(POLL, Duration::min));
    }

    /// When to commit for the sake of a claim, or of a slot.
    fn claim_at(&self) -> Option<Instant> {
        let (now, pacer) = (Instant::now(), self.pacer.as_ref());
        if pacer.is_some_and(|pacer| pacer.missing(self.waiting.len()) > 0)
            || self.tenants.lack_slots()
        {
            return Some(now);
        }
        let room = self.client.room();
        let opens_at = room.not_before.max(pacer.and_then(Pacer::opens_at));
        let work_at = self
            .may_have_work
            .then_some(now)
            .or(self.tenants.work_at(now))?;
        (self.may_claim() && room.slots > self.all_waiting())
            .then(|| opens_at.map_or(work_at, |at| at.max(work_at)))
    }

    fn request(&mut self) -> Option<Request> {
        let (room, waiting) = (self.client.room(), self.all_waiting());
        let is_open = self.may_claim() && room.not_before.is_none_or(|at| at <= Instant::now());
        let slots = if is_open {
            room.slots.saturating_sub(waiting)
        } else {
            0
        };
        let (tenant_of, rate) = (C::Commit::tenant_of_route, |name: &str| {
            self.client.tenant_rate(name)
        });
        let routes = self.worth_searching(room.routes);
        let served = routes
            .iter()
            .filter(|_| slots > 0)
            .filter_map(|route| tenant_of(&route.0));
        let topic = &self.node.settings.topic;
        let tenants = (self.tenants).slices(topic, served, rate, &mut self.waiting);
        (slots > 0 || waiting > 0).then(|| Request {
            topic: topic.clone(),
            held: self.settings.held,
            key: self.settings.key,
            scope: self.settings.scope.clone(),
            holder: self.node.holder,
            routes,
            slots,
            shares: self.shares,
            slice: self
                .pacer
                .as_ref()
                .map(|pacer| pacer.slice(self.waiting.len())),
            tenant_of,
            tenants,
        })
    }

    /// Leaves out the routes of tenants for whom the watcher found nothing due, so that an idle one
    /// costs a commit nothing. An engine that is stopping cannot wait for the watcher.
    fn worth_searching(&self, routes: Arc<[Route]>) -> Arc<[Route]> {
        let tenant_of = C::Commit::tenant_of_route;
        if self.is_stopping() || routes.iter().all(|route| tenant_of(&route.0).is_none()) {
            return routes;
        }
        let due = guard(&self.node.due).clone();
        let due = BTreeSet::from_iter(due.iter().filter_map(|route| tenant_of(&route.0)));
        let is_due = |route: &&Route| tenant_of(&route.0).is_none_or(|it| due.contains(it));
        routes.iter().filter(is_due).cloned().collect()
    }

    /// Returns whether to go on.
    fn commit(&mut self) -> bool {
        let (started, was_idle) = (Instant::now(), self.is_idle());
        let pending = Arc::new(Mutex::new(PendingCommit {
            commit: self.client.new_commit(),
            request: None,
            has_begun: false,
        }));
        let had_work = std::mem::take(&mut self.may_have_work);
        let Some(result) = self.wait_for(&pending, started) else {
            // Should it run after all, it must claim nothing.
            let _ = pending.try_lock().map(|mut it| it.request = None);
            tracing::error!("stopping before the last outcomes are recorded");
            return false;
        };
        self.last_commit = started.elapsed();
        (self.client).finish(&mut guard(&pending).commit, result.is_ok());
        match result {
            Ok((attempts, summary)) => self.follow(attempts, summary, had_work),
            Err(error) => {
                tracing::error!(topic = self.node.settings.topic, "cannot dispatch: {error}");
                if self.wakeup.stopping_since().is_some() {
                    return false;
                }
                std::thread::sleep(AFTER_ERROR);
                self.may_have_work = true;
            }
        }
        // An outcome may have queued the next step of something that is to be finished.
        self.may_have_work |= self.is_stopping() && !was_idle;
        true
    }

    /// Waits for as long as the database is down, or returns `None` if the engine must stop first.
    fn wait_for(
        &mut self,
        pending: &Arc<Mutex<PendingCommit<C::Commit>>>,
        started: Instant,
    ) -> Option<Result<Committed<C::Commit>>> {
        self.amend(pending);
        let (store, for_writer) = (self.node.store.via(Via::Pool), pending.clone());
        let mut result = pin!(store.write_retrying(move |tx| guard(&for_writer).run(tx)));
        let waker = Waker::from(self.wakeup.clone());
        loop {
            if let Poll::Ready(result) = result.as_mut().poll(&mut Context::from_waker(&waker)) {
                return Some(result);
            }
            let stopping_since = self.wakeup.stopping_since();
            if stopping_since.is_some_and(|at| self.is_long_ago(at.max(started))) {
                return None;
            }
            self.sleep_until(None);
            self.poll();
            self.amend(pending);
        }
    }

    /// This never waits for the writer.
    fn amend(&mut self, pending: &Mutex<PendingCommit<C::Commit>>) {
        if let Some(mut pending) = pending.try_lock().ok().filter(|it| !it.has_begun) {
            self.client.fill(&mut pending.commit);
            pending.request = self.request();
        }
    }

    fn follow(
        &mut self,
        attempts: Vec<Attempt<C::Commit>>,
        summary: Option<Summary>,
        had_work: bool,
    ) {
        let has_more = summary.as_ref().and_then(|summary| summary.has_more);
        self.may_have_work |= has_more.unwrap_or(had_work);
        if let Some(summary) = summary {
            self.shares = summary.shares;
            (self.tenants).note(summary.tenants, self.last_commit, has_more.is_some());
            if summary.has_moved_heads && !self.may_have_work {
                self.node.look();
            }
            if let Some((pacer, reservation)) = self.pacer.as_mut().zip(summary.reservation) {
                pacer.note(reservation, self.last_commit);
            }
        }
        for attempt in attempts {
            (self.tenants).add(attempt, C::Commit::tenant_of, &mut self.waiting);
        }
    }

    fn all_waiting(&self) -> usize {
        self.waiting.len() + self.tenants.waiting()
    }

    fn may_claim(&self) -> bool {
        self.node.may_claim() && !self.is_out_of_time()
    }

    fn is_idle(&self) -> bool {
        self.client.is_idle() && self.all_waiting() == 0
    }

    fn is_stopping(&self) -> bool {
        self.draining_since.is_some() || self.wakeup.stopping_since().is_some()
    }

    fn is_out_of_time(&self) -> bool {
        let since = self.draining_since.or(self.wakeup.stopping_since());
        since.is_some_and(|at| self.is_long_ago(at))
    }

    fn is_long_ago(&self, at: Instant) -> bool {
        at.elapsed() > self.settings.stop_within
    }
}

type Committed<C> = (Vec<Attempt<C>>, Option<Summary>);

impl<C: Commit> PendingCommit<C> {
    fn run(&mut self, tx: &mut Tx<'_>) -> Result<Committed<C>> {
        self.has_begun = true;
        let claim = self.request.as_ref().map(|it| Claim::prepare(tx, it));
        let mut claim = claim.transpose()?;
        let attempts = self.commit.run(tx, claim.as_mut())?;
        let tenants = attempts.iter().map(|(_, attempt)| C::tenant_of(attempt));
        let summary = claim.map(|claim| claim.finish(tx, tenants));
        Ok((attempts, summary.transpose()?))
    }
}
