//! A lane's one transaction: it records what the gateway has said since the last, and then records
//! as `sending` the parts that are to be written next.
//!
//! Messages are taken from the table only when a slot is free for them. Pauses, cancels, expiry,
//! opt-outs, sending hours and priorities therefore hold from the very next turn.

use std::collections::VecDeque;
use std::mem;
use std::time::{Duration, Instant};

use shiftwork_carrier::{Delivery, Part};
use shiftwork_outbox::seam;
use shiftwork_store::{Error, Result, Tx, params};

use super::agenda::{Business, News, Room, Tag};
use super::rate::Rate;
use super::shared::Scope;
use super::shares::Shares;
use super::survey::{Source, Survey};
use crate::ledger::pauses::{self, Target};
use crate::ledger::{Books, Entry, Ledger, TOPIC, inbound, rank, reports};
use crate::opt_out;
use crate::progress::{Fault, Moment, Report, Verdict, millis};
use crate::routing::{self, Stage};
use crate::settings::{Gateway, Priority};

/// The parts to write, now that they are on record.
pub(super) struct Work {
    pub(super) parts: Vec<Outgoing>,
    pub(super) shares: Shares,
    /// When there will be more to take, unless something new arrives first.
    pub(super) more_in: Option<Duration>,
    /// How long the rate forbids taking any.
    pub(super) rate_wait: Duration,
    /// How long taking from the table took.
    pub(super) took: Duration,
}

pub(super) struct Outgoing {
    pub(super) tag: Tag,
    pub(super) part: Part,
    pub(super) message: Box<Entry>,
}

pub(super) fn run(
    tx: &mut Tx,
    books: &Books,
    gateway: &Gateway,
    business: &mut Business,
) -> Result<Option<Work>> {
    let (news, room) = (&mut business.news, business.room.as_ref());
    let mut ledger = Ledger::open(tx, books)?;
    // Should this be run again, it loads them.
    ledger.recall(mem::take(&mut news.kept))?;
    record(&mut ledger, gateway, news)?;
    room.map(|room| fill(&mut ledger, gateway, room))
        .transpose()
}

/// The gateway's `unknown` messages that are still waiting for evidence.
pub(super) fn awaiting_evidence(tx: &mut Tx, gateway: &Gateway) -> Result<Vec<i64>> {
    let select = "SELECT id FROM sms_message WHERE gateway = $1 AND patience IS NOT NULL";
    tx.query_map(select, params![&gateway.name], |row| row.get(0))
}

fn record(ledger: &mut Ledger, gateway: &Gateway, news: &News) -> Result<()> {
    let at = ledger.at;
    if !news.answers.is_empty() || !news.reports.is_empty() {
        ledger.load(news.answers.iter().map(|(tag, _)| tag.message()))?;
        for (tag, answer) in &news.answers {
            if let Some(entry) = ledger.entry(tag.message()) {
                entry.progress.answer(tag.number(), answer, at);
            }
        }
        let reports: Vec<_> = news
            .reports
            .iter()
            .map(|it| as_evidence(it, gateway, at))
            .collect();
        reports::apply(ledger, &gateway.name, &reports)?;
    }
    for part in &news.inbound {
        inbound::receive(ledger, gateway, part)?;
    }
    if let Some(reason) = &news.pause {
        pauses::set(ledger.tx, &Target::Gateway(gateway.name.clone()), reason)?;
    }
    if let Some(logged_in) = news.logged_in {
        let (waiting, since) = (
            awaiting_evidence(ledger.tx, gateway)?,
            at.now - millis(logged_in),
        );
        ledger.change(&waiting, |entry, at| {
            entry.progress.count_logged_in(since, at)
        })?;
        ledger.save()?;
    }
    Ok(())
}

fn as_evidence(report: &shiftwork_carrier::Report, gateway: &Gateway, at: Moment) -> Report {
    let notation = at.settings.notation(gateway);
    let named = |address| notation.handset(address);
    // The link knows its sender only as it was typed.
    let other = report.other_address.as_ref();
    let other = other.filter(|it| it.text != notation.sender(None).text);
    Report {
        id: report.id.clone(),
        handset: named(&report.recipient),
        other_handset: other.map(named),
        verdict: match report.state {
            Delivery::Delivered => Some(Verdict::Delivered),
            Delivery::Undelivered => Some(Verdict::Undelivered),
            Delivery::Pending => None,
        },
        status: report.status.clone(),
        raw: report.raw.clone(),
        received_at: at.now,
    }
}

fn fill(ledger: &mut Ledger, gateway: &Gateway, room: &Room) -> Result<Work> {
    let started = Instant::now();
    let rate = gateway
        .rate
        .map(|it| Rate::load(ledger.tx, &gateway.name, it));
    let mut rate = rate.transpose()?;
    let slots = rate
        .as_ref()
        .map_or(room.slots, |it| it.available().min(room.slots));

    let mut survey = Survey::default();
    if slots > 0 {
        survey = Survey::make(ledger.tx, ledger.at.settings, gateway, &room.scope)?;
        (survey.sources).retain(|it| !room.is_closing || it.stage == Stage::Midway);
        // So that no campaign is always the first, when there are fewer slots than campaigns.
        fastrand::shuffle(&mut survey.sources);
    }
    let (mut shares, mut taken) = (room.shares, Vec::new());
    shares.divide(slots, |priority, most| {
        let ids = take(ledger.tx, room, &survey.sources, priority, most)?;
        taken.extend(&ids);
        Ok::<_, Error>(ids.len())
    })?;
    let took = started.elapsed();

    let parts = begin_all(ledger, gateway, &taken)?;
    if let Some(rate) = rate.as_mut().filter(|_| !parts.is_empty()) {
        rate.spend(parts.len());
        rate.save(ledger.tx, &gateway.name)?;
    }
    let may_have_more = taken.len() == slots;
    Ok(Work {
        parts,
        shares,
        more_in: may_have_more.then_some(Duration::ZERO).or(survey.next_due),
        rate_wait: rate.map_or(Duration::ZERO, |rate| rate.wait()),
        took,
    })
}

/// Takes up to `most` messages of one priority: stage by stage, and evenly among a stage's queues.
fn take(
    tx: &mut Tx,
    room: &Room,
    sources: &[Source],
    priority: Priority,
    most: usize,
) -> Result<Vec<i64>> {
    let only = match room.scope {
        Scope::Message(id) => Some(id.0..=id.0),
        Scope::Campaign(_) | Scope::Everything => None,
    };
    let mut ids = Vec::new();
    for stage in [Stage::Midway, Stage::Bound, Stage::Fresh] {
        let is_wanted = |it: &&Source| it.priority == priority && it.stage == stage;
        let mut queues: VecDeque<_> = sources.iter().filter(is_wanted).collect();
        while ids.len() < most
            && let Some(source) = queues.pop_front()
        {
            let share = (most - ids.len()).div_ceil(queues.len() + 1);
            let (queue, rank) = (&source.queue, rank(priority));
            let items = seam::take(tx, room.holder, TOPIC, queue, rank, share, only.clone())?;
            if items.len() == share {
                queues.push_back(source);
            }
            ids.extend(items.iter().map(|item| item.id));
        }
    }
    Ok(ids)
}

fn begin_all(ledger: &mut Ledger, gateway: &Gateway, taken: &[i64]) -> Result<Vec<Outgoing>> {
    let mut bulk = Vec::new();
    ledger.change(taken, |entry, _| {
        if entry.progress.priority == Priority::Bulk {
            bulk.push(entry.handset.clone());
        }
    })?;
    let opted_out = opt_out::among(ledger.tx, ledger.at.settings.numbering, bulk)?;

    let mut parts = Vec::new();
    ledger.change(taken, |entry, at| {
        // If it is not begun, it must go back into a queue.
        entry.misplaced = true;
        if entry.progress.priority == Priority::Bulk && opted_out.contains(&entry.handset) {
            let fault = Fault::new(Fault::OPTED_OUT, "the recipient has opted out");
            entry.progress.fail(fault, at);
        } else {
            parts.extend(begin(entry, gateway, at));
        }
    })?;
    let mut saved = ledger.save_and_release()?;
    let outgoing = parts.into_iter().map(|(tag, part)| {
        let message = saved.remove(&tag.message());
        let message = message.ok_or_else(|| Error::bug("a message was begun and not saved"))?;
        Ok(Outgoing { tag, part, message })
    });
    outgoing.collect()
}

fn begin(entry: &mut Entry, gateway: &Gateway, at: Moment) -> Option<(Tag, Part)> {
    let progress = &mut entry.progress;
    // A longer prefix may have been added to the settings since it was queued.
    let mut routes = routing::gateways_for(at.settings, &entry.recipient, progress.priority);
    if progress.gateway.is_none() && !routes.any(|it| it.name == gateway.name) {
        return None;
    }

    let split = gateway.link.split(&entry.text).map_err(|it| it.to_string());
    let split = split.and_then(|split| {
        let is_cut_alike = u32::from(split.count()) == progress.parts;
        match is_cut_alike || !progress.may_have_gone_out() {
            true => Ok(split),
            false => Err("the gateway's settings now cut the text differently".to_owned()),
        }
    });
    let split = split
        .map_err(|why| progress.fail(Fault::new(Fault::UNSENDABLE, why), at))
        .ok()?;

    progress.parts = split.count().into();
    let write = progress.begin(&gateway.name, at)?;
    // The low bits of the id are the same for every copy of a part, and differ for neighbours.
    let part = split.part(write.part as u8, entry.id as u16);
    Some((Tag::new(entry.id, write.number), part))
}
