//! Maintenance that only a process which dispatches does: it ends waits, and finishes what a dead
//! process left undone. Each step is one small transaction, and safe for every node to do.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use shiftwork_outbox::seam;
use shiftwork_store::{Result, Tx, params};

use super::shared::Shared;
use super::{recovery, refusals};
use crate::intake::StaleImports;
use crate::lifecycle::Moment;
use crate::maintenance::Chore;
use crate::routing;
use crate::schema::COMMITTED;
use crate::storage::write::walk::{BATCH, Selection, Walk};
use crate::storage::write::{Changeset, Entry, TOPIC, evidence_clock, inbound, outages, reports};

const TICK_EVERY: Duration = Duration::from_millis(250);
const CHECK_EVERY: Duration = Duration::from_millis(500);
const TIDY_EVERY: Duration = Duration::from_secs(15);

/// A cancel that has stood still for this many milliseconds has lost its process.
const CANCEL_ABANDONED_AFTER: i64 = 5_000;

/// Does a little, and tells whether there is more to do.
type Step = Box<dyn FnMut(&Shared) -> Result<bool> + Send>;

pub(super) fn start(shared: &Arc<Shared>) -> anyhow::Result<[Chore; 5]> {
    let start = |name, period, mut step: Step| {
        let shared = shared.clone();
        Chore::start(name, period, Duration::ZERO, move || Ok(step(&shared)?))
    };
    let (mut walks, mut outages) = (Walks::default(), Outages::default());
    let mut imports = StaleImports::default();
    let gateways = move |it: &Shared| outages.store(it).and_then(|()| refusals::settle(it));
    Ok([
        start("evidence", TICK_EVERY, Box::new(wait_for_evidence))?,
        start("refusals", TICK_EVERY, Box::new(gateways))?,
        start("expiry", CHECK_EVERY, Box::new(expire))?,
        start("rerouting", CHECK_EVERY, Box::new(move |it| walks.step(it)))?,
        start(
            "tidying",
            TIDY_EVERY,
            Box::new(move |it| tidy(it, &mut imports)),
        )?,
    ])
}

/// Keeps the evidence clocks running on which messages wait, and ends the waits that are over.
fn wait_for_evidence(shared: &Shared) -> Result<bool> {
    let workers = shared.workers().clone();
    let names = Vec::from_iter(workers.iter().map(|it| &*shared.gateway(it.index).name));
    let time_left = (shared.store).read(|tx| evidence_clock::time_left(tx, &names))?;
    let mut has_more = false;
    for ((worker, name), left) in workers.iter().zip(names).zip(time_left) {
        if left.is_some() {
            worker.must_tick.store(true, Ordering::Relaxed);
            worker.wakeup.poll();
        }
        if left.is_some_and(|left| left <= 0) {
            let (context, name) = (shared.context.clone(), name.to_owned());
            let ended = (shared.store).write(move |tx| recovery::end_waits(tx, &context, &name));
            has_more |= ended.wait()?;
        }
    }
    Ok(has_more)
}

/// Ends messages that no worker will reach in time, as when their gateway is down or paused.
fn expire(Shared { store, context, .. }: &Shared) -> Result<bool> {
    let select = format!(
        "SELECT id FROM sms_message
         WHERE finished_at IS NULL AND expires_at <= $1 AND status <> 'sending' AND {COMMITTED}
         ORDER BY expires_at LIMIT {BATCH}"
    );
    let ids: Vec<i64> =
        store.read(|tx| tx.query_map(&select, params![tx.now()], |it| it.get(0)))?;
    let (has_more, context) = (ids.len() == BATCH, context.clone());
    if !ids.is_empty() {
        let expired = store.write(move |tx| {
            let mut changes = Changeset::new(tx, &context);
            changes.load(&ids)?;
            changes.change(&ids, |entry, at| entry.progress.expire(at));
            changes.save().map(drop)
        });
        expired.wait()?;
    }
    Ok(has_more)
}

fn tidy(Shared { store, context, .. }: &Shared, imports: &mut StaleImports) -> Result<bool> {
    let context = context.clone();
    let tidied =
        store.write(move |tx| inbound::tidy(tx, &context).and_then(|()| reports::purge(tx)));
    tidied.wait()?;
    imports.discard_a_batch(store)
}

/// Stores which gateways this process finds unable.
#[derive(Default)]
struct Outages {
    /// For each gateway, whether it was stored as unable, and when that was.
    stored: Option<(Vec<bool>, Instant)>,
}

impl Outages {
    fn store(&mut self, shared: &Shared) -> Result<()> {
        let gateways = 0..shared.context.settings.gateways.len();
        let now: Vec<_> = shared.route(|router| gateways.map(|it| router.outage(it)).collect());
        let are_unable = Vec::from_iter(now.iter().map(Option::is_some));
        if self.stored.as_ref().is_some_and(|(were_unable, at)| {
            let must_renew = are_unable.contains(&true) && at.elapsed() > outages::RENEW_EVERY;
            *were_unable == are_unable && !must_renew
        }) {
            return Ok(());
        }
        let row = |index: usize| {
            let time = now[index].map(|it| it.since.elapsed());
            (shared.gateway(index).name.clone(), time)
        };
        let mut rows = Vec::from_iter((0..now.len()).map(row));
        // So that nodes lock them in one order.
        rows.sort();
        (shared.store.write(move |tx| outages::store(tx, &rows))).wait()?;
        self.stored = Some((are_unable, Instant::now()));
        Ok(())
    }
}

/// Moves messages whose route has gone from the settings, and then finishes abandoned cancels.
#[derive(Default)]
struct Walks {
    /// When routes were last checked, and how long to wait after that.
    routes_checked: Option<(Instant, Duration)>,
    current: Option<Walk>,
}

impl Walks {
    fn step(&mut self, shared: &Shared) -> Result<bool> {
        let Shared { store, context, .. } = shared;
        if self.current.is_none() {
            self.current = self.check_routes(shared)?;
        }
        if self.current.is_none() {
            let abandoned = |tx: &mut Tx| Walk::abandoned_cancel(tx, CANCEL_ABANDONED_AFTER);
            self.current = store.read(abandoned)?;
        }
        if let Some(walk) = &mut self.current
            && !walk.step(store, context)?
        {
            self.current = None;
        }
        Ok(self.current.is_some())
    }

    /// Work that began before a reload may still queue a message by the old routes, so those are
    /// checked again. That is done ever less often, as some messages may have no route to move to.
    /// Other routes are checked only once: they may be those of a node that has reloaded first.
    fn check_routes(&mut self, shared: &Shared) -> Result<Option<Walk>> {
        let (store, retired) = (&shared.store, &shared.retired_routes);
        let is_first = self.routes_checked.is_none();
        let wait = match self.routes_checked {
            None => CHECK_EVERY,
            Some((at, wait)) if !retired.is_empty() && at.elapsed() >= wait => wait * 2,
            Some(_) => return Ok(None),
        };
        let (in_use, served) = (
            store.read(|tx| seam::routes_in_use(tx, TOPIC))?,
            shared.routes(),
        );
        let is_gone = |it| !served.contains(it) && (is_first || retired.contains(it));
        let mut walk = None;
        if in_use.iter().any(is_gone) {
            tracing::warn!("some messages wait for a route that the settings no longer have");
            walk = Some(Walk::new(store, Selection::default(), reroute)?);
        }
        self.routes_checked = Some((Instant::now(), wait));
        Ok(walk)
    }
}

/// Queues a message by today's routes. One with none waits for the settings to be mended.
fn reroute(entry: &mut Entry, at: Moment) -> bool {
    let progress = &mut entry.progress;
    if (progress.gateway.as_ref()).is_some_and(|it| at.settings.gateway(it).is_none()) {
        progress.unbind();
    }
    let account = at.settings.account(entry.account.as_deref());
    entry.misplaced =
        routing::prefix_for(at.settings, &entry.recipient, progress.priority, account).is_some();
    entry.misplaced
}
