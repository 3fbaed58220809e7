//! A gateway's part of one commit: it records what the gateway has said since the last, and records
//! as `sending` the parts that are to be written next.
//!
//! Whatever it carries, it takes at most four round trips:
//!
//! 1. lock the handsets and ids, and read what the reports and replies may belong to;
//! 2. lock the messages that are known to change, and claim the next;
//! 3. load all of them, and look the claimed ones up in the opt-out list;
//! 4. write everything, and commit.

use std::sync::Arc;
use std::time::{Duration, Instant};

use shiftwork_carrier::Part;
use shiftwork_outbox::seam::{Claim, Claimed, Commit, QueueKey};
use shiftwork_store::{Error, Result, Tx};

use super::moves;
use super::shared::Shared;
use crate::lifecycle::{Answer, Fault, Moment, Report};
use crate::opt_out;
use crate::routing::{self, Availability};
use crate::settings::{Gateway, Priority};
use crate::storage::write::inbound::{self, Joiner, Received};
use crate::storage::write::pauses::{self, GatewayPauses, Target};
use crate::storage::write::reports::{Answered, Lookup};
use crate::storage::write::{CachedMessage, Changeset, Entry, evidence_clock, refusal_runs};

/// Has a claim give the recipient of a message that an opt-out would stop. 2 is `bulk`.
pub(super) const RECIPIENT_IF_BULK: &str = "CASE priority WHEN 2 THEN (SELECT recipient FROM sms_message m WHERE m.id = outbox_items.id) END";

/// What one commit records.
pub(super) struct GatewayEvents {
    shared: Arc<Shared>,
    /// The gateway's place in the settings.
    index: usize,
    /// As it was when the routes to claim from were chosen.
    pub(super) availability: Arc<Availability>,
    pub(super) answers: Vec<Answered>,
    /// Messages that `answers` are for, as they were when they were begun.
    pub(super) cached: Vec<CachedMessage>,
    pub(super) reports: Vec<Report>,
    pub(super) inbound: Vec<Received>,
    /// Why the gateway is to be paused.
    pub(super) pause: Option<String>,
    /// Time logged in, for the gateway's evidence clock.
    pub(super) logged_in: Option<Duration>,
    /// Whether it begins any part.
    pub(super) has_parts: bool,
}

/// A part that is on record, and is to be written.
pub(super) struct Outgoing {
    /// The number of its write.
    pub(super) number: u32,
    pub(super) part: Part,
    pub(super) message: Box<Entry>,
    pub(super) written_at: i64,
    /// When the message expires, on this machine's clock.
    pub(super) deadline: Option<Instant>,
}

impl GatewayEvents {
    pub(super) fn new(shared: Arc<Shared>, index: usize) -> Self {
        Self {
            shared,
            index,
            availability: Arc::default(),
            answers: Vec::new(),
            cached: Vec::new(),
            reports: Vec::new(),
            inbound: Vec::new(),
            pause: None,
            logged_in: None,
            has_parts: false,
        }
    }

    /// Whether a message that was claimed is to go out on this gateway now.
    fn is_to_send(&self, entry: &mut Entry, at: Moment) -> bool {
        let (shared, index) = (&self.shared, self.index);
        entry.progress.expire(at);
        // An answer or a report in this commit may have ended it.
        entry.progress.awaits_attempt()
            && moves::accepts(
                entry,
                shared.gateway(index),
                &self.availability,
                at,
                |choices| shared.route(|router| router.take_share(at.settings, choices, index)),
            )
    }
}

impl Commit for GatewayEvents {
    type Attempt = Outgoing;

    fn tenant_of_route(route: &str) -> Option<&str> {
        routing::split_account(route).1
    }

    fn tenant_of(outgoing: &Outgoing) -> Option<&str> {
        outgoing.message.account.as_deref()
    }

    fn run(
        &mut self,
        tx: &mut Tx,
        claim: Option<&mut Claim>,
    ) -> Result<Vec<(shiftwork_outbox::Priority, Outgoing)>> {
        let (context, gateway) = (&*self.shared.context, self.shared.gateway(self.index));
        let (settings, name) = (&context.settings, &*gateway.name);

        let (events, senders) = ((&*self.answers, &*self.reports), self.inbound.iter());
        let lookup = Lookup::send(
            tx,
            settings,
            name,
            events,
            senders.filter_map(Received::lock),
        )?;
        let fragments = inbound::ask(tx, settings, &self.inbound)?;
        let paused = tx.send_if(claim.is_some(), pauses::ask_of_gateways)?;
        let is_missing = |it: &Answered| matches!(it.answer, Answer::Missing(_));
        let clock = tx.send_if(self.answers.iter().any(is_missing), |tx| {
            evidence_clock::ask(tx, name)
        })?;
        let (now, instant) = tx.clock();
        self.reports.iter_mut().for_each(|it| it.received_at = now);

        let paused = GatewayPauses::receive(tx, paused)?;
        let claim = claim.filter(|_| self.pause.is_none() && !paused.stop(gateway));
        let (mut matching, histories) = lookup.receive(tx, &self.reports)?;
        let mut joiner = Joiner::with(tx, settings, fragments)?;
        self.inbound.iter().for_each(|part| joiner.add(part));
        let replies = joiner.store(tx, context)?;
        let (mut changes, known) = (Changeset::new(tx, context), matching.messages());
        changes.lock(&Vec::from_iter(known.iter().copied()))?;
        // Should this be run again, it loads them.
        let cached = std::mem::take(&mut self.cached);
        let revisions = changes.check(&cached)?;
        let (started, rank) = (Instant::now(), |queue: &QueueKey| {
            routing::rank(settings, &(queue.route.clone(), queue.priority), now)
        });
        let claimed = claim.map_or(Ok(Vec::new()), |claim| claim.take(changes.tx, rank))?;
        if !claimed.is_empty() {
            self.shared.board.count_take(started.elapsed());
        }

        changes.reuse(cached, revisions)?;
        matching.decide(changes.tx, histories)?;
        replies.finish(changes.tx, context)?;
        let mut all = matching.messages();
        // These few are locked out of order. If that deadlocks, the store runs this again.
        changes.lock(&Vec::from_iter(all.difference(&known).copied()))?;
        all.extend(claimed.iter().map(|item| item.id));
        let bulk = claimed.iter().filter_map(|item| item.key.as_ref());
        let bulk = bulk.map(|recipient| settings.numbering.handset(recipient));
        let opt_outs = opt_out::Lookup::ask(changes.tx, settings.numbering, bulk.collect())?;
        changes.load_locked(&Vec::from_iter(all))?;

        let evidence_clock = evidence_clock::at_most(changes.tx, clock)?;
        let at = Moment {
            evidence_clock,
            ..changes.at()
        };
        for answered in &self.answers {
            if let Some(entry) = changes.entry(answered.message) {
                (entry.progress).answer(answered.number, &answered.answer, at);
                if matches!(answered.answer, Answer::Transient(_)) {
                    moves::after_fault(entry, &self.availability, at);
                }
            }
        }
        matching.apply(&mut changes)?;
        let opted_out = opt_outs.receive(changes.tx)?;
        let mut parts = Vec::new();
        for Claimed { id, priority, .. } in claimed {
            let entry = changes.entry(id);
            let entry = entry.ok_or_else(|| Error::bug("a claimed item has no message"))?;
            // If it is not begun, it must go back into a queue.
            entry.misplaced = true;
            if entry.progress.priority == Priority::Bulk
                && opted_out.stops(&entry.handset, entry.account.as_deref())
            {
                let fault = Fault::new(Fault::OPTED_OUT, "the recipient has opted out");
                entry.progress.fail(fault, at);
            } else if self.is_to_send(entry, at) {
                parts.extend(begin(entry, gateway, at).map(|it| (id, priority, it)));
            }
        }
        let mut saved = changes.save()?;
        refusal_runs::extend(tx, name, &self.answers)?;
        if let Some(reason) = &self.pause {
            pauses::set(tx, &Target::Gateway(name.into()), reason)?;
        }
        if let Some(logged_in) = self.logged_in {
            evidence_clock::tick(tx, name, logged_in)?;
        }

        self.has_parts = !parts.is_empty();
        let outgoing = parts
            .into_iter()
            .filter_map(|(id, priority, (number, part))| {
                let message = saved.remove(&id)?;
                let life = Duration::from_millis(message.progress.expires_at.abs_diff(now));
                let outgoing = Outgoing {
                    number,
                    part,
                    message,
                    written_at: now,
                    deadline: instant.checked_add(life),
                };
                Some((priority, outgoing))
            });
        Ok(outgoing.collect())
    }
}

/// Records a write of the message's next part, and returns its number and the part.
fn begin(entry: &mut Entry, gateway: &Gateway, at: Moment) -> Option<(u32, Part)> {
    let progress = &mut entry.progress;
    let split = gateway.link.split_as(&entry.text, entry.flash);
    let split = split.map_err(|it| it.to_string()).and_then(|split| {
        match progress.cut_for(&gateway.name, split.count().into()) {
            true => Ok(split),
            false => Err("the gateway's settings now cut the text differently".to_owned()),
        }
    });
    let split = split
        .map_err(|why| progress.fail(Fault::new(Fault::UNSENDABLE, why), at))
        .ok()?;

    let write = progress.begin(&gateway.name, at)?;
    Some((
        write.number,
        split.part(write.part as u8, entry.concat_reference),
    ))
}
