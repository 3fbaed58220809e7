//! Stores new messages, after holding them against their keys, the limits on their recipients and
//! their accounts' quotas.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use shiftwork_outbox::seam::{self, Place};
use shiftwork_store::{Batch, Dialect, Error, Result, Tx, params};

use crate::lifecycle::millis;
use crate::message::{CampaignId, Checked, Fingerprint, MessageId, Status};
use crate::routing::{self, QueueName, Stage};
use crate::settings::{Priority, RecipientLimit, Settings};
use crate::storage::write::parse;
use crate::storage::write::quota::{Charges, Limited, OverQuota};
use crate::storage::write::{CountChanges, CountedUnder, TOPIC};

const INSERT: Batch = Batch::insert(
    "sms_message (id, recipient, sender, text, priority, campaign, reference, owner, account, key, import,
         place, status, parts, created_at, updated_at, send_at, due_at, expires_at, request_digest,
         flash, line, cells, callback_url, dlr_mask)",
);

const KNOWN: &str = "
SELECT owner, key, id, recipient, text, request_digest FROM sms_message WHERE key = ANY($1)";

const RECENT: &str = "
SELECT recipient, priority, created_at FROM sms_message
WHERE recipient = ANY($1) AND created_at > $2 AND status NOT IN ('failed', 'canceled', 'expired')";

/// What a new message was found to be.
#[derive(Clone)]
pub(crate) enum Admitted {
    /// To be stored. The number is its index among the admitted messages.
    New(usize),
    /// It repeats the key of the admitted message at this index.
    SameAs(usize),
    /// Its key is that of a stored message.
    Known(MessageId),
}

/// Why a message that passed its checks is not stored.
#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum NotAdmitted {
    /// Its recipient has reached a limit, and is under every limit again after `retry_after`.
    #[error("{cause}")]
    OverLimit {
        cause: String,
        retry_after: Duration,
    },
    #[error(transparent)]
    OverQuota(#[from] OverQuota),
    /// Only with `strict_keys`.
    #[error("this key was used for another message")]
    KeyReused,
}

/// Where a row of a file belongs.
#[derive(Clone, Copy)]
pub(crate) struct Origin {
    pub(crate) import: i64,
    pub(crate) place: u32,
}

/// Decides, one by one, which of some messages are to be stored, and then stores them together.
pub(crate) struct Admission<'a> {
    settings: &'a Settings,
    now: i64,
    /// The first message with each owner and key.
    keys: HashMap<(Option<String>, String), (Admitted, Option<Fingerprint>)>,
    /// The priority and time of each message that counts against a handset's limits.
    recent: HashMap<String, Vec<(Priority, i64)>>,
    /// By the accounts that have a quota, the admitted messages included.
    used: Charges,
    admitted: Vec<(&'a Checked, Option<Origin>)>,
}

impl<'a> Admission<'a> {
    /// Reads what is stored about the keys and recipients of `messages`.
    pub(crate) fn open(
        tx: &mut Tx,
        settings: &'a Settings,
        messages: impl Iterator<Item = &'a Checked> + Clone,
    ) -> Result<Self> {
        let keys = messages.clone().flat_map(Checked::known_as);
        let keys: Vec<_> = keys.map(String::as_str).collect();
        let is_limited = |it: &&Checked| limits(settings, it.priority).next().is_some();
        let limited = messages.clone().filter(is_limited);
        let accounts = Limited::among(settings, messages.clone().map(|it| it.account.as_deref()));
        // Keys need no lock. If another node stores one first, the unique index fails this
        // transaction, which is run again and finds it.
        tx.lock(
            limited
                .clone()
                .map(|it| format!("limit {}", it.to.handset()))
                .chain(accounts.locks()),
        )?;
        let used = accounts.ask(tx)?;
        let known = tx.send_if(!keys.is_empty(), |tx| tx.send(KNOWN, params![&keys]))?;
        let numbering = settings.numbering;
        let limited = Vec::from_iter(limited.flat_map(|it| numbering.spellings(it.to.handset())));

        let mut admission = Self {
            settings,
            now: tx.now(),
            keys: HashMap::new(),
            recent: HashMap::new(),
            used: Charges::receive(tx, used)?,
            admitted: Vec::new(),
        };
        for row in tx.receive(known)? {
            let fingerprint = Fingerprint {
                handset: numbering.handset(&row.get::<String>(3)?),
                text: row.get(4)?,
                digest: row.get(5)?,
            };
            let first = (Admitted::Known(MessageId(row.get(2)?)), Some(fingerprint));
            admission.keys.insert((row.get(0)?, row.get(1)?), first);
        }
        if !limited.is_empty() {
            let periods = settings.recipient_limits.iter().map(|limit| limit.per);
            let since = tx.now() - millis(periods.max().unwrap_or_default());
            for row in tx.query(RECENT, params![&limited, since])? {
                let handset = numbering.handset(&row.get::<String>(0)?);
                let recent = admission.recent.entry(handset).or_default();
                recent.push((parse(row.get(1)?)?, row.get(2)?));
            }
        }
        Ok(admission)
    }

    pub(crate) fn admit(
        &mut self,
        message: &'a Checked,
        origin: Option<Origin>,
    ) -> Result<Admitted, NotAdmitted> {
        let first = |key: &String| self.keys.get(&(message.owner.clone(), key.clone()));
        if let Some((first, fingerprint)) = message.known_as().find_map(first) {
            return match Option::zip(message.fingerprint.as_ref(), fingerprint.as_ref()) {
                Some((this, first)) if !this.repeats(first) => Err(NotAdmitted::KeyReused),
                _ => Ok(first.clone()),
            };
        }
        // An import is held against the quotas as a whole, when it is committed.
        let parts = origin.map_or(message.parts, |_| 0);
        let account = message.account.as_deref();
        (self.used).take(self.settings, account, self.now, parts.into())?;
        if limits(self.settings, message.priority).next().is_some() {
            let counted = self.count_against_limits(message);
            counted.inspect_err(|_| self.give_back(account, parts))?;
        }
        let index = self.admitted.len();
        if let Some(key) = scoped_key(message) {
            let first = (Admitted::SameAs(index), message.fingerprint.clone());
            self.keys.insert(key, first);
        }
        self.admitted.push((message, origin));
        Ok(Admitted::New(index))
    }

    /// Admits all of `messages` or none. The error names the first that is not admitted.
    pub(crate) fn admit_all(
        &mut self,
        messages: &'a [Checked],
    ) -> Result<Vec<Admitted>, (usize, NotAdmitted)> {
        let before = self.admitted.len();
        let each = messages.iter().enumerate();
        let all: Result<_, _> = each
            .map(|(index, message)| self.admit(message, None).map_err(|cause| (index, cause)))
            .collect();
        if all.is_err() {
            for (message, _) in self.admitted.split_off(before) {
                self.give_back(message.account.as_deref(), message.parts);
                if let Some(key) = scoped_key(message) {
                    self.keys.remove(&key);
                }
                if limits(self.settings, message.priority).next().is_some() {
                    self.recent.get_mut(message.to.handset()).and_then(Vec::pop);
                }
            }
        }
        all
    }

    /// Where each admitted message is to wait.
    pub(crate) fn places(&self) -> Result<Vec<Place>> {
        let place = |&(message, origin): &(&Checked, Option<Origin>)| {
            let account = self.settings.account(message.account.as_deref());
            let prefix = routing::prefix_for(
                self.settings,
                message.to.as_str(),
                message.priority,
                account,
            );
            let queue = QueueName {
                stage: Stage::Fresh,
                route: prefix.ok_or_else(|| Error::bug("a checked message has no route"))?,
                import: origin.map(|origin| origin.import),
                campaign: (message.campaign.as_ref())
                    .map(|name| CampaignId::new(message.account.as_deref(), name)),
                account,
            };
            Ok((queue.key(message.priority), self.due(message)))
        };
        self.admitted.iter().map(place).collect()
    }

    /// The parts of the admitted messages.
    pub(crate) fn parts(&self) -> u64 {
        self.admitted.iter().map(|it| u64::from(it.0.parts)).sum()
    }

    /// Stores the admitted messages, and returns their ids in order. The rows of an import are
    /// neither counted, charged nor shown to dispatchers until it is committed.
    pub(crate) fn store(self, tx: &mut Tx) -> Result<Vec<MessageId>> {
        let places = self.places()?;
        let stored = seam::add_items(tx, TOPIC, &places)?;

        // Two nodes that insert their keys in order cannot wait for each other.
        let mut rows = Vec::from_iter(self.admitted.iter().zip(&stored));
        if tx.dialect() == Dialect::Postgres {
            rows.sort_by_key(|((message, _), _)| (&message.key, &message.owner));
        }
        let rows = rows.into_iter().map(|((message, origin), &id)| {
            params![
                id,
                message.to.as_str(),
                message.from.as_ref(),
                &message.text,
                message.priority.as_str(),
                message.campaign.as_ref(),
                message.reference.as_ref(),
                message.owner.as_ref(),
                message.account.as_ref(),
                message.key.as_ref(),
                origin.map(|origin| origin.import),
                origin.map(|origin| origin.place),
                Status::Queued.as_str(),
                message.parts,
                self.now,
                self.now,
                message.send_at.map(|at| at.as_millisecond()),
                self.due(message),
                message.expires_at.as_millisecond(),
                message.fingerprint.as_ref().and_then(|it| it.digest),
                message.flash,
                message.file_row.as_ref().map(|row| row.line),
                message.file_row.as_ref().map(|row| &row.cells),
                message.callback_url.as_ref(),
                message.dlr_mask,
            ]
        });
        tx.send_batch(INSERT, rows)?;

        let direct = self
            .admitted
            .iter()
            .zip(&places)
            .filter(|it| it.0.1.is_none());
        seam::add_heads(tx, TOPIC, direct.clone().map(|(_, place)| place))?;
        let (direct, zone) = (direct.map(|it| it.0.0), &self.settings.timezone);
        let under = |it: &'a Checked| ((it.account.as_deref(), it.campaign.as_deref()), 1);
        count(tx, Status::Queued, direct.clone().map(under))?;
        let mut charges = Charges::default();
        direct.for_each(|it| charges.add(it.account.as_deref(), self.now, zone, it.parts.into()));
        charges.save(tx)?;
        Ok(stored.into_iter().map(MessageId).collect())
    }

    fn give_back(&mut self, account: Option<&str>, parts: u32) {
        let zone = &self.settings.timezone;
        self.used.add(account, self.now, zone, -i64::from(parts));
    }

    fn count_against_limits(&mut self, message: &Checked) -> Result<(), NotAdmitted> {
        let recent = self.recent.entry(message.to.handset().into()).or_default();
        let reached = limits(self.settings, message.priority).filter_map(|limit| {
            let since = self.now - millis(limit.per);
            let counts = |it: &&(Priority, i64)| limit.priorities.contains(&it.0) && it.1 > since;
            let mut times: Vec<_> = recent.iter().filter(counts).map(|it| it.1).collect();
            // There is room again once this one has left the period.
            let last_too_many = times.len().checked_sub(limit.max as usize)?;
            Some((limit, *times.select_nth_unstable(last_too_many).1 - since))
        });
        if let Some((limit, wait)) = reached.max_by_key(|&(_, wait)| wait) {
            let period = jiff::SignedDuration::from_millis(millis(limit.per));
            let (to, max) = (&message.to, limit.max);
            return Err(NotAdmitted::OverLimit {
                cause: format!("{to} has reached its limit of {max} in {period:#}"),
                retry_after: Duration::from_millis(wait.unsigned_abs()),
            });
        }
        recent.push((message.priority, self.now));
        Ok(())
    }

    fn due(&self, message: &Checked) -> i64 {
        let send_at = message.send_at.map(|at| at.as_millisecond());
        send_at.map_or(self.now, |at| at.max(self.now))
    }
}

/// Counts new messages by campaign, and creates the campaigns that are new too.
pub(crate) fn count<'a>(
    tx: &mut Tx,
    status: Status,
    additions: impl IntoIterator<Item = (CountedUnder<'a>, i64)>,
) -> Result<()> {
    let mut counts = CountChanges::default();
    let mut campaigns = BTreeSet::new();
    for ((account, campaign), added) in additions {
        counts.add((account, campaign), status, added);
        campaigns.extend(campaign.map(|name| (account, name)));
    }
    // The lock keeps retention from deleting a campaign that it has just seen to be empty.
    let keys = campaigns.iter().map(|it| CampaignId::new(it.0, it.1).key());
    let (keys, now) = (Vec::from_iter(keys), tx.now());
    let lock = "SELECT id FROM sms_campaign WHERE key = ANY($1) FOR KEY SHARE";
    tx.send_if(!keys.is_empty(), |tx| tx.send(lock, params![&keys]))?;
    let insert = Batch::Insert {
        into: "sms_campaign (key, account, name, created_at)",
        on_conflict: "ON CONFLICT (key) DO NOTHING",
    };
    let rows = keys.iter().zip(campaigns);
    tx.send_batch(
        insert,
        rows.map(|(key, (account, name))| params![key, account, name, now]),
    )?;
    counts.save(tx)
}

fn limits(settings: &Settings, priority: Priority) -> impl Iterator<Item = &RecipientLimit> {
    let limits = settings.recipient_limits.iter();
    limits.filter(move |limit| limit.priorities.contains(&priority))
}

fn scoped_key(message: &Checked) -> Option<(Option<String>, String)> {
    let key = message.key.clone()?;
    Some((message.owner.clone(), key))
}
