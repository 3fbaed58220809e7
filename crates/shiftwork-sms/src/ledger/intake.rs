//! Stores new messages, after holding them against their keys and the limits on their recipients.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use shiftwork_outbox::seam;
use shiftwork_store::{Error, Result, Tx, params};

use super::rows::parse;
use super::{Books, Counts, TOPIC, item};
use crate::message::{Checked, Draft, Fingerprint, MessageId, Status};
use crate::progress::{Fault, millis};
use crate::routing::{self, QueueName, Stage};
use crate::settings::{Priority, RecipientLimit, Settings};

const INSERT: &str = "
INSERT INTO sms_message (id, recipient, sender, text, priority, campaign, reference, owner, key,
    import, place, status, parts, created_at, send_at, due_at, expires_at, updated_at, request_digest)
VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, 'queued', $12, $13, $14, $15, $16, $13, $17)";

const KNOWN: &str = "
SELECT owner, key, id, recipient, text, request_digest FROM sms_message WHERE key = ANY($1)";

const INSERT_FAILED: &str = "
INSERT INTO sms_message (id, recipient, sender, text, priority, campaign, reference, import, place,
    status, parts, error_code, error, created_at, due_at, expires_at, finished_at, updated_at)
VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, 'failed', $10, $11, $12, $13, $13, $13, $13, $13)";

const RECENT: &str = "
SELECT recipient, priority, created_at FROM sms_message
WHERE recipient = ANY($1) AND created_at > $2 AND status NOT IN ('failed', 'canceled', 'expired')";

/// What a new message was found to be.
#[derive(Clone)]
pub(crate) enum Admitted {
    /// To be stored, as this one of the admitted messages.
    New(usize),
    /// Its key is that of this one of the admitted messages.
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
        let numbering = settings.numbering;
        let limited = limited.flat_map(|it| numbering.spellings(it.to.handset()));
        let limited: Vec<_> = limited.collect();
        // Plain messages depend on no other row, so nodes store them side by side.
        let in_campaign = messages.clone().any(|it| it.campaign.is_some());
        if in_campaign || !keys.is_empty() || !limited.is_empty() {
            tx.lock(TOPIC)?;
        }

        let mut admission = Self {
            settings,
            now: tx.now(),
            keys: HashMap::new(),
            recent: HashMap::new(),
            admitted: Vec::new(),
        };
        if !keys.is_empty() {
            for row in tx.query(KNOWN, params![&keys])? {
                let fingerprint = Fingerprint {
                    handset: numbering.handset(&row.get::<String>(3)?),
                    text: row.get(4)?,
                    digest: row.get(5)?,
                };
                let first = (Admitted::Known(MessageId(row.get(2)?)), Some(fingerprint));
                admission.keys.insert((row.get(0)?, row.get(1)?), first);
            }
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
        if limits(self.settings, message.priority).next().is_some() {
            self.count_against_limits(message)?;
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
            for (message, _) in self.admitted.drain(before..) {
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

    /// Stores the admitted messages, and returns their ids in order. The rows of an import are not
    /// counted until it is committed.
    pub(crate) fn store(self, tx: &mut Tx) -> Result<Vec<MessageId>> {
        let admitted = self.admitted.iter();
        let queues = admitted.map(|&(message, origin)| self.queue(message, origin));
        let queues = queues.collect::<Result<Vec<_>>>()?;
        let items: Vec<_> = (self.admitted.iter().zip(&queues))
            .map(|((message, _), queue)| item(queue, message.priority, self.due(message)))
            .collect();
        let stored = seam::enqueue(tx, TOPIC, &items)?;

        let rows = self.admitted.iter().zip(&stored);
        let rows = rows.map(|((message, origin), &id)| {
            params![
                id,
                message.to.as_str(),
                message.from.as_ref(),
                &message.text,
                message.priority.as_str(),
                message.campaign.as_ref(),
                message.reference.as_ref(),
                message.owner.as_ref(),
                message.key.as_ref(),
                origin.map(|origin| origin.import),
                origin.map(|origin| origin.place),
                message.parts,
                self.now,
                message.send_at.map(|at| at.as_millisecond()),
                self.due(message),
                message.expires_at.as_millisecond(),
                message.fingerprint.as_ref().and_then(|it| it.digest),
            ]
        });
        tx.execute_many(INSERT, rows)?;

        let direct = self.admitted.iter().filter(|(_, origin)| origin.is_none());
        let campaigns = direct.map(|(message, _)| (message.campaign.as_deref(), 1));
        count(tx, Status::Queued, campaigns)?;
        Ok(stored.into_iter().map(MessageId).collect())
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

    fn queue(&self, message: &Checked, origin: Option<Origin>) -> Result<String> {
        let prefix = routing::prefix_for(self.settings, message.to.as_str(), message.priority);
        let queue = QueueName {
            stage: Stage::Fresh,
            route: prefix.ok_or_else(|| Error::bug("a checked message has no route"))?,
            import: origin.map(|origin| origin.import),
            campaign: message.campaign.as_deref(),
        };
        Ok(queue.to_string())
    }

    fn due(&self, message: &Checked) -> i64 {
        let send_at = message.send_at.map(|at| at.as_millisecond());
        send_at.map_or(self.now, |at| at.max(self.now))
    }
}

/// A message that was not admitted, and has nobody waiting to be told so.
pub(crate) struct Rejected {
    /// May hold anything at all.
    pub(crate) draft: Draft,
    /// Zero unless it passed its checks, and so could be retried.
    pub(crate) parts: u32,
    pub(crate) fault: Fault,
    pub(crate) origin: Option<Origin>,
}

impl Rejected {
    pub(crate) fn new(message: &Checked, why: &NotAdmitted, origin: Option<Origin>) -> Self {
        let code = match why {
            NotAdmitted::OverLimit { .. } => Fault::RECIPIENT_LIMIT,
            NotAdmitted::KeyReused => Fault::INVALID,
        };
        let draft = Draft {
            to: message.to.as_str().into(),
            text: message.text.clone(),
            from: message.from.clone(),
            priority: message.priority,
            campaign: message.campaign.clone(),
            reference: message.reference.clone(),
            ..Draft::default()
        };
        Self {
            draft,
            parts: message.parts,
            fault: Fault::new(code, why.to_string()),
            origin,
        }
    }

    /// Enters it in history as `failed`. Its key stays free for a corrected message.
    pub(crate) fn store(&self, tx: &mut Tx, books: &Books) -> Result<()> {
        tx.lock(TOPIC)?;
        let Self { draft, fault, .. } = self;
        // Ids come from the outbox.
        let parked = item(QueueName::PARKED, draft.priority, seam::NEVER);
        let id = seam::enqueue(tx, TOPIC, &[parked])?[0];
        seam::remove(tx, &[id])?;

        let label = |text: &String| printable(text, 200);
        // With no parts, a row holds its number as it is shown, for it may be no number at all.
        let numbering = books.settings.numbering;
        let to = match numbering.parse(&draft.to) {
            Ok(number) if self.parts == 0 && numbering.region.is_some() => number.to_string(),
            _ => label(&draft.to),
        };
        let campaign = draft.campaign.as_ref().map(label);
        let campaign = campaign.filter(|name| !name.trim().is_empty());
        let (from, reference) = (draft.from.as_ref(), draft.reference.as_ref());
        let (from, reference) = (from.map(label), reference.map(label));
        let text = match books.settings.priority(draft.priority).erase_text {
            true => String::new(),
            false => draft.text.replace('\0', "\u{FFFD}"),
        };
        let words = printable(&fault.words, 1000);
        let row = params![
            id,
            &to,
            from.as_ref(),
            &text,
            draft.priority.as_str(),
            campaign.as_ref(),
            reference.as_ref(),
            self.origin.map(|origin| origin.import),
            self.origin.map(|origin| origin.place),
            self.parts,
            &fault.code,
            &words,
            tx.now(),
        ];
        tx.execute(INSERT_FAILED, row)?;
        if self.origin.is_none() {
            count(tx, Status::Failed, [(campaign.as_deref(), 1)])?;
            books.webhooks.messages_changed(tx, &[MessageId(id)])?;
        }
        Ok(())
    }
}

/// Counts new messages by campaign, and creates the campaigns that are new too.
pub(crate) fn count<'a>(
    tx: &mut Tx,
    status: Status,
    additions: impl IntoIterator<Item = (Option<&'a str>, i64)>,
) -> Result<()> {
    let mut counts = Counts::default();
    let mut campaigns = BTreeSet::new();
    for (campaign, added) in additions {
        counts.add(campaign, status, added);
        campaigns.extend(campaign);
    }
    let now = tx.now();
    tx.execute_many(
        "INSERT INTO sms_campaign (name, created_at)
         SELECT $1, $2 WHERE NOT EXISTS (SELECT 1 FROM sms_campaign WHERE name = $1)",
        campaigns.into_iter().map(|name| params![name, now]),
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

fn printable(text: &str, most: usize) -> String {
    let visible = |c: char| if c.is_control() { '\u{FFFD}' } else { c };
    text.chars().take(most).map(visible).collect()
}
