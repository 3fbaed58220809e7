//! The engine's part of one commit: it finds the queues that are due, and claims from them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use shiftwork_store::{Batch, Dialect, Reply, Result, Tx, params};

use super::heads::{self, Head, Route};
use super::items::{CLAIMED, Claimed, Holder, QueueKey};
use super::rate::{Reservation, Slice};
use super::shares::{Candidate, Shares, Want};
use super::tenants::TenantSummary;
use crate::priority::Priority;

/// How many heads of one route a commit reads: as many as it has slots, within these bounds.
const FEWEST_HEADS: usize = 4;
const MOST_HEADS: usize = 64;

const CLAIM: &str = "
UPDATE outbox_items SET holder = $1, fence = fence + 1, possible_duplicate = unanswered";

/// For one queue. `id + 0` keeps the planner off the primary key.
const ON_SQLITE: &str = "
WHERE id IN (
    SELECT id FROM outbox_items
    WHERE holder IS NULL AND topic = $2 AND due <= $3 AND id + 0 = coalesce($4, id)
        AND queue = $6 AND priority = $7
    ORDER BY due, id LIMIT $5
)";

/// For all the queues, which are read one after another until there are enough items. The array
/// has it lock just one set of rows, where a join might run the subquery again. Their addresses
/// spare it a search of the primary key; a row that changed just now is left for the next commit.
const ON_POSTGRES: &str = "
WHERE ctid = ANY (ARRAY(
    SELECT item.ctid FROM unnest($6, $7, $8, $9) want (queue, priority, skip, most), LATERAL (
        SELECT ctid FROM outbox_items
        WHERE holder IS NULL AND topic = $2 AND due <= $3 AND id + 0 = coalesce($4, id)
            AND queue = want.queue AND priority = want.priority
        ORDER BY due, id OFFSET want.skip LIMIT want.most FOR UPDATE SKIP LOCKED
    ) item LIMIT $5
))";

/// Narrows what an engine claims.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    /// Only the items of this group.
    pub group: Option<String>,
    /// Only the item with this id.
    pub item: Option<i64>,
}

/// What an engine asks of a commit.
#[derive(Clone)]
pub(super) struct Request {
    pub(super) topic: String,
    pub(super) held: &'static str,
    pub(super) key: &'static str,
    pub(super) scope: Scope,
    pub(super) holder: Holder,
    pub(super) routes: Arc<[Route]>,
    pub(super) slots: usize,
    pub(super) shares: Shares,
    pub(super) slice: Option<Slice>,
    pub(super) tenant_of: fn(&str) -> Option<&str>,
    /// For the tenants that have a rate.
    pub(super) tenants: BTreeMap<String, Slice>,
}

/// What came of it.
pub(super) struct Summary {
    pub(super) shares: Shares,
    /// Whether more is due now. `None` if there was no slot to look for.
    pub(super) has_more: Option<bool>,
    /// A queue that it served has items left, of which the watcher may not know the time.
    pub(super) has_moved_heads: bool,
    pub(super) reservation: Option<Reservation>,
    pub(super) tenants: Vec<TenantSummary>,
}

/// The right to claim items in one transaction.
pub struct Claim<'a> {
    request: &'a Request,
    heads: Reply,
    next_slot: Reply,
    /// The same for each of the request's tenants.
    tenants_next_slots: Vec<Reply>,
    /// The tenants whose rates may have kept items from being claimed.
    limited: BTreeSet<&'a str>,
    /// The heads that were deleted, and what is needed to replace them.
    served: Option<(Vec<Head>, Reply)>,
    shares: Shares,
    has_more: bool,
}

impl<'a> Claim<'a> {
    /// Sends the reads that [`take`](Self::take) needs.
    pub(super) fn prepare(tx: &mut Tx<'_>, request: &'a Request) -> Result<Self> {
        let (columns, held, scope) = (Head::COLUMNS, request.held, &request.scope);
        // PostgreSQL plans this for every commit, so it has no condition that it does not need.
        let of_group = (scope.group.as_ref()).map_or("", |_| "AND group_name = $4");
        let of_item = "AND queue = (SELECT queue FROM outbox_items WHERE id = $5)";
        let of_item = scope.item.map_or("", |_| of_item);
        let sql = format!(
            "SELECT {columns}, {held} FROM outbox_heads head
             WHERE topic = $1 AND route = $2 AND priority = $3 AND NOT parked {of_group} {of_item}
                 AND NOT EXISTS (SELECT 1 FROM outbox_pauses WHERE topic = $1)
             ORDER BY due LIMIT $6"
        );
        let (group, limit) = (scope.group.as_ref(), request.head_limit());
        let routes = request.routes.iter().filter(|_| request.slots > 0);
        let rows = routes.map(|(route, priority)| {
            params![
                &request.topic,
                route,
                priority.index(),
                group,
                scope.item,
                limit
            ]
        });
        Ok(Self {
            heads: tx.send_batch(Batch::Select(&sql), rows)?,
            next_slot: Slice::ask(tx, request.slice.as_ref())?,
            tenants_next_slots: (request.tenants.values())
                .map(|slice| Slice::ask(tx, Some(slice)))
                .collect::<Result<_>>()?,
            limited: BTreeSet::new(),
            request,
            served: None,
            shares: request.shares,
            has_more: false,
        })
    }

    /// Claims the items that go next, in one round trip, and returns them in order. Once this is
    /// committed they count as possibly sent, unless they are removed or rescheduled.
    ///
    /// Within a priority, a queue of lower `rank` goes first, and one with none is left alone.
    pub fn take(
        &mut self,
        tx: &mut Tx<'_>,
        rank: impl Fn(&QueueKey) -> Option<u8>,
    ) -> Result<Vec<Claimed>> {
        let Request {
            topic,
            held,
            tenant_of,
            ..
        } = self.request;
        let mut due: Vec<_> = tx.receive_map(self.heads.clone(), Head::read)?;
        due.retain(|head| head.due <= tx.now() && rank(&head.queue).is_some());
        let allowances = self.allowances(tx)?;
        let rated = |route: &str| allowances.get_key_value(tenant_of(route)?);
        due.retain(|head| match rated(&head.queue.route) {
            Some((tenant, 0)) if !head.is_held => {
                self.limited.insert(tenant);
                false
            }
            _ => true,
        });
        let slots = match &self.request.slice {
            Some(slice) => slice.allowance(tx, &self.next_slot)?,
            None => usize::MAX,
        };
        let slots = slots.min(self.request.slots);
        if slots == 0 || due.is_empty() {
            self.has_more = !due.is_empty();
            return Ok(Vec::new());
        }

        let (found, mut seen) = (due.len(), BTreeSet::new());
        due.retain(|head| seen.insert(head.queue.clone()));
        // So that no queue or tenant is always the first, when there are fewer slots than those.
        fastrand::shuffle(&mut due);
        let tenants = BTreeSet::from_iter(due.iter().map(|head| tenant_of(&head.queue.route)));
        let mut tenants = Vec::from_iter(tenants);
        fastrand::shuffle(&mut tenants);
        let candidate = |queue: &QueueKey| Candidate {
            priority: queue.priority,
            rank: rank(queue).unwrap_or_default(),
            tenant: (tenants.iter().position(|it| *it == tenant_of(&queue.route))).unwrap_or(0),
        };
        let open = due.iter().filter(|head| !head.is_held);
        let mut open = Vec::from_iter(open.map(|it| (&it.queue, candidate(&it.queue))));
        open.sort_by_key(|it| it.1);
        let (open, candidates): (Vec<_>, Vec<_>) = open.into_iter().unzip();
        let allowance = |tenant: &Option<&str>| allowances.get((*tenant)?).copied();
        let limits = tenants.iter().map(|it| allowance(it).unwrap_or(usize::MAX));
        let wants = self.shares.plan(&candidates, limits.collect(), slots);

        let mut items = self.claim(tx, &open, &wants, slots)?;
        for queue in &open {
            let is_served = |_: &_| items.iter().any(|item| item.queue == queue.name);
            (self.limited).extend(rated(&queue.route).filter(is_served).map(|it| *it.0));
        }
        items.sort_unstable_by_key(|item| (item.priority, item.due, item.id));
        self.shares.note(Priority::ALL.map(|priority| {
            let count = items
                .iter()
                .filter(|item| item.priority == priority)
                .count();
            open.iter()
                .any(|it| it.priority == priority)
                .then_some(count)
        }));
        let is_full = items.len() == slots;
        self.has_more = is_full || found >= self.request.head_limit();
        // If one head filled every slot, its queue probably has more due, so that head can stay.
        if !is_full || found > 1 {
            let firsts = heads::delete(tx, topic, &due, held)?;
            self.served = Some((due, firsts));
        }
        Ok(items)
    }

    /// Sends the last writes of a commit, given the tenant of each attempt that it starts.
    pub(super) fn finish<'t>(
        self,
        tx: &mut Tx<'_>,
        attempts: impl Iterator<Item = Option<&'t str>> + Clone,
    ) -> Result<Summary> {
        let Request { topic, slice, .. } = self.request;
        let served = self.served;
        let replaced = served.map(|(heads, firsts)| heads::reinsert(tx, topic, &heads, firsts));
        // An attempt that waits for its tenant's rate gets a slot of the engine's own afterwards.
        let (mut tenants, mut unpaced) = (Vec::new(), attempts.clone().count());
        for (name, slice) in &self.request.tenants {
            let own = attempts.clone().filter(|it| *it == Some(name)).count();
            unpaced -= own;
            tenants.push(TenantSummary {
                name: name.clone(),
                reservation: slice.reserve(tx, own)?,
                has_work: self.limited.contains(name.as_str()),
            });
        }
        Ok(Summary {
            tenants,
            shares: self.shares,
            has_more: (self.request.slots > 0).then_some(self.has_more),
            has_moved_heads: replaced.transpose()?.unwrap_or(false),
            reservation: (slice.as_ref().map(|it| it.reserve(tx, unpaced))).transpose()?,
        })
    }

    /// How many more attempts the rate of each tenant allows.
    fn allowances(&self, tx: &mut Tx<'_>) -> Result<BTreeMap<&'a str, usize>> {
        let tenants = self.request.tenants.iter().zip(&self.tenants_next_slots);
        tenants
            .map(|((name, slice), next_slot)| Ok((&**name, slice.allowance(tx, next_slot)?)))
            .collect()
    }

    fn claim(
        &self,
        tx: &mut Tx<'_>,
        queues: &[&QueueKey],
        wants: &[Want],
        slots: usize,
    ) -> Result<Vec<Claimed>> {
        let Request {
            holder, topic, key, ..
        } = self.request;
        let common = params![holder.0, topic, tx.now(), self.request.scope.item];
        let priority = |want: &Want| queues[want.queue].priority.index();
        if tx.dialect() == Dialect::Postgres {
            let names: Vec<_> = wants.iter().map(|it| &*queues[it.queue].name).collect();
            let numbers = |of: &dyn Fn(&Want) -> usize| -> Vec<_> {
                wants.iter().map(|want| of(want) as i64).collect()
            };
            let (skips, limits) = (numbers(&|it| it.skip), numbers(&|it| it.most));
            let priorities = numbers(&priority);
            let own = params![slots, &names, &priorities, &skips, &limits];
            let sql = format!("{CLAIM} {ON_POSTGRES} RETURNING {CLAIMED}, {key}");
            let claimed = tx.send(&sql, [&common[..], &own].concat())?;
            return tx.receive_map(claimed, Claimed::read);
        }
        let (sql, mut items) = (
            format!("{CLAIM} {ON_SQLITE} RETURNING {CLAIMED}, {key}"),
            Vec::new(),
        );
        for want in wants {
            let (most, name) = (want.most.min(slots - items.len()), &queues[want.queue].name);
            let own = params![most, name, priority(want)];
            let claimed = tx.send_if(most > 0, |tx| tx.send(&sql, [&common[..], &own].concat()))?;
            items.extend(tx.receive_map::<_, Vec<_>>(claimed, Claimed::read)?);
        }
        Ok(items)
    }
}

impl Request {
    fn head_limit(&self) -> usize {
        self.slots.clamp(FEWEST_HEADS, MOST_HEADS)
    }
}
