//! Stores what handsets send: joins long messages, drops repeats, and acts on opt-out keywords.

use std::collections::{BTreeMap, BTreeSet};

use shiftwork_carrier::{Concat, Encoding, Part};
use shiftwork_store::{Batch, Param, Reply, Result, Row, Tx, params};

use super::Context;
use super::addressees::Writers;
use super::rows::{parse, time};
use crate::opt_out;
use crate::settings::{OptOutReach, Settings};
use crate::storage::read::Inbound;
use crate::webhook;

/// How long the parts of a long message are waited for. What has come by then is stored as it is.
const JOIN_WITHIN: i64 = 10 * 60 * 1000;

/// How long parts are remembered, so that a gateway's repeat of one is recognised.
const REMEMBER_FOR: i64 = 60 * 60 * 1000;

const WHOLE: Concat = Concat {
    reference: 0,
    total: 1,
    number: 1,
};

const FRAGMENTS: &str = "
SELECT gateway, sender, recipient, reference, total, id, part, gateway_id, encoding, content, joined
FROM sms_fragment
--sqlite INDEXED BY sms_fragment_sender
WHERE gateway = $1 AND sender = $2 AND recipient = $3 AND reference = $4 AND total = $5";

const OVERDUE: &str = "
SELECT DISTINCT gateway, sender, recipient, reference, total FROM sms_fragment
WHERE joined = FALSE AND received_at < $1 LIMIT 100";

const PURGE: &str = "
DELETE FROM sms_fragment WHERE id IN (
    SELECT id FROM sms_fragment WHERE joined = TRUE AND received_at < $1 LIMIT 5000
    FOR UPDATE SKIP LOCKED
)";

/// What the parts of one message have in common.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Envelope {
    gateway: String,
    sender: String,
    recipient: String,
    reference: u16,
    total: u8,
}

/// A part as it came.
#[derive(Clone)]
struct Fragment {
    /// `None` until it is stored.
    id: Option<i64>,
    number: u8,
    gateway_id: Option<String>,
    encoding: Encoding,
    content: Vec<u8>,
    is_joined: bool,
}

/// A part that a gateway has delivered.
pub(crate) struct Received(Envelope, Fragment);

/// Makes messages of parts, in memory.
#[derive(Default)]
pub(crate) struct Joiner {
    fragments: BTreeMap<Envelope, Vec<Fragment>>,
    /// Stored fragments that have been used.
    joined: Vec<i64>,
    messages: Vec<Joined>,
    writers: Writers,
}

/// A message that has been made of its parts.
struct Joined {
    envelope: Envelope,
    text: String,
    /// Whether it has all of them.
    is_complete: bool,
    /// Filled in when it is stored.
    account: Option<String>,
}

/// The reads that a [`Joiner`] needs.
pub(crate) struct Reads {
    fragments: Vec<Reply>,
    writers: Reply,
}

/// Messages that have been sent to the database.
pub(crate) struct Stored {
    messages: Vec<Joined>,
    ids: Reply,
    opt_outs: opt_out::Addition,
}

impl Received {
    /// `sender` is the stored form of the handset's number.
    pub(crate) fn new(gateway: &str, sender: String, inbound: shiftwork_carrier::Inbound) -> Self {
        let Part {
            encoding,
            bytes,
            concat,
            ..
        } = inbound.part;
        let concat = concat.unwrap_or(WHOLE);
        let envelope = Envelope {
            gateway: gateway.to_owned(),
            sender,
            recipient: inbound.to,
            reference: concat.reference,
            total: concat.total,
        };
        let fragment = Fragment {
            id: None,
            number: concat.number,
            gateway_id: inbound.id,
            encoding,
            content: bytes,
            is_joined: false,
        };
        Self(envelope, fragment)
    }

    /// The lock to hold before its fragments are read, unless it needs none.
    pub(crate) fn lock(&self) -> Option<String> {
        (self.0.total > 1 || self.1.gateway_id.is_some()).then(|| self.0.lock())
    }
}

/// Asks for the stored fragments that `parts` may repeat or complete, and for whom they may answer.
pub(crate) fn ask(tx: &mut Tx, settings: &Settings, parts: &[Received]) -> Result<Reads> {
    let (whole, long): (Vec<_>, Vec<_>) = parts.iter().partition(|it| it.0.total == 1);
    let long = BTreeSet::from_iter(long.iter().map(|it| &it.0));
    let whole = whole.iter();
    let whole =
        BTreeSet::from_iter(whole.filter_map(|it| Some((&it.0, it.1.gateway_id.as_ref()?))));
    let same_id = format!("{FRAGMENTS} AND gateway_id = $6");
    let whole = whole
        .iter()
        .map(|(envelope, id)| envelope.and(params![*id]));
    let fragments = vec![
        tx.send_batch(Batch::Select(FRAGMENTS), long.iter().map(|it| it.and([])))?,
        tx.send_batch(Batch::Select(&same_id), whole)?,
    ];
    let writers = Writers::ask(tx, settings, parts.iter().map(|it| &it.0.sender))?;
    Ok(Reads { fragments, writers })
}

/// Stores the long messages whose missing parts are overdue, and forgets old parts.
pub(crate) fn tidy(tx: &mut Tx, context: &Context) -> Result<()> {
    let now = tx.now();
    let overdue = tx.query_map(OVERDUE, params![now - JOIN_WITHIN], Envelope::read)?;
    tx.lock(overdue.iter().map(Envelope::lock))?;
    let stored = tx.send_batch(
        Batch::Select(FRAGMENTS),
        overdue.iter().map(|it| it.and([])),
    )?;
    let reads = Reads {
        fragments: vec![stored],
        writers: Writers::ask(tx, &context.settings, overdue.iter().map(|it| &it.sender))?,
    };
    let mut joiner = Joiner::with(tx, &context.settings, reads)?;
    overdue.iter().for_each(|envelope| joiner.join(envelope, 1));
    joiner.store(tx, context)?.finish(tx, context)?;
    tx.send(PURGE, params![now - REMEMBER_FOR]).map(drop)
}

impl Joiner {
    pub(crate) fn with(tx: &mut Tx, settings: &Settings, reads: Reads) -> Result<Self> {
        let mut joiner = Self {
            writers: Writers::receive(tx, settings, reads.writers)?,
            ..Self::default()
        };
        for reply in reads.fragments {
            for mut row in tx.receive(reply)? {
                let known = joiner.fragments.entry(Envelope::read(&row)?).or_default();
                known.push(Fragment {
                    id: row.get(5)?,
                    number: row.get(6)?,
                    gateway_id: row.take(7)?,
                    encoding: parse(row.take(8)?)?,
                    content: row.take(9)?,
                    is_joined: row.get(10)?,
                });
            }
        }
        Ok(joiner)
    }

    pub(crate) fn add(&mut self, Received(envelope, part): &Received) {
        let known = self.fragments.entry(envelope.clone()).or_default();
        // Someone may well send the same short text twice, so only the gateway's id shows a repeat.
        let same_place = known.iter().filter(|it| match envelope.total {
            1 => it.gateway_id.is_some() && it.gateway_id == part.gateway_id,
            _ => it.number == part.number,
        });
        if same_place.clone().any(|it| it.content == part.content) {
            return;
        }
        // A part that differs from a waiting one with its number shows that the reference has come
        // round again. The earlier message will then never be whole, and is stored as it is.
        if same_place.clone().any(|it| !it.is_joined) {
            self.join(envelope, 1);
        }
        (self.fragments.entry(envelope.clone()).or_default()).push(part.clone());
        self.join(envelope, envelope.total);
    }

    /// Sends the writes. [`Stored::finish`] must follow.
    pub(crate) fn store(mut self, tx: &mut Tx, context: &Context) -> Result<Stored> {
        let (now, settings) = (tx.now(), &context.settings);
        let all = self.fragments.iter();
        let all = all.flat_map(|(envelope, known)| known.iter().map(move |it| (envelope, it)));
        let new = all.filter(|(envelope, it)| {
            it.id.is_none() && (envelope.total > 1 || it.gateway_id.is_some())
        });
        let rows = new.map(|(envelope, it)| {
            let (id, encoding) = (it.gateway_id.as_ref(), it.encoding.as_str());
            envelope.and(params![
                it.number,
                id,
                encoding,
                &it.content,
                it.is_joined,
                now
            ])
        });
        let into = "sms_fragment (gateway, sender, recipient, reference, total, part, gateway_id,
                        encoding, content, joined, received_at)";
        tx.send_batch(Batch::insert(into), rows)?;
        let (table, key, set) = ("sms_fragment", &["id"][..], "joined = TRUE");
        let used = self.joined.iter().map(|&id| params![id]);
        tx.send_batch(Batch::Update { table, key, set }, used)?;

        for Joined {
            envelope: it,
            account,
            ..
        } in &mut self.messages
        {
            *account = (self.writers).addressee(settings, &it.gateway, &it.sender, &it.recipient);
        }
        let into = "sms_inbound (gateway, sender, recipient, text, complete, account, received_at)";
        let rows = self.messages.iter().map(|message| {
            let it = &message.envelope;
            params![
                &it.gateway,
                &it.sender,
                &it.recipient,
                &message.text,
                message.is_complete,
                message.account.as_ref(),
                now
            ]
        });
        let stops = self.messages.iter().filter_map(
            |Joined {
                 envelope,
                 text,
                 account,
                 ..
             }| {
                let (mut keywords, numbering) =
                    (settings.opt_out_keywords.iter(), settings.numbering);
                let keyword = keywords.find(|keyword| bare_word(keyword) == bare_word(text))?;
                // A name or a short code is left out: nothing can be sent to it.
                let number = numbering.parse_any(&numbering.show(envelope.sender.clone()));
                Some(opt_out::NewOptOut {
                    number: number.ok()?,
                    source: keyword.clone(),
                    account: account
                        .clone()
                        .filter(|_| settings.opt_out_reach == OptOutReach::Account),
                })
            },
        );
        Ok(Stored {
            ids: tx.send_batch(Batch::InsertReturningId { into }, rows)?,
            opt_outs: opt_out::Addition::ask(tx, settings.numbering, stops.collect())?,
            messages: self.messages,
        })
    }

    /// Makes a message of the envelope's waiting parts, if there are at least `enough`.
    fn join(&mut self, envelope: &Envelope, enough: u8) {
        let known = self.fragments.get_mut(envelope).into_iter().flatten();
        let mut parts: Vec<_> = known.filter(|it| !it.is_joined).collect();
        if parts.len() < enough.into() {
            return;
        }
        parts.sort_by_key(|part| part.number);
        let text = shiftwork_carrier::join(parts.iter().map(|it| (it.encoding, &*it.content)));
        self.messages.push(Joined {
            envelope: envelope.clone(),
            text,
            is_complete: parts.len() >= envelope.total.into(),
            account: None,
        });
        for part in parts {
            part.is_joined = true;
            self.joined.extend(part.id);
        }
    }
}

impl Stored {
    /// Sends the opt-outs and the events.
    pub(crate) fn finish(self, tx: &mut Tx, context: &Context) -> Result<()> {
        self.opt_outs.insert(tx)?;
        let (numbering, received_at) = (context.settings.numbering, time(tx.now()));
        let ids: Vec<i64> = tx.receive_map(self.ids, |row| row.get(0))?;
        let shown = self.messages.into_iter().zip(ids);
        let shown = shown.map(|(message, id)| Inbound {
            id,
            from: numbering.show(message.envelope.sender),
            to: numbering.show_own(message.envelope.recipient),
            text: message.text,
            complete: message.is_complete,
            gateway: message.envelope.gateway,
            account: message.account,
            received_at,
        });
        webhook::inbound_received(tx, &context.settings, shown)
    }
}

/// A reply without what phones and people add: letter case, full-width forms, and the spaces and
/// punctuation around it.
fn bare_word(reply: &str) -> String {
    let narrow = |c| match c {
        // Turkish pairs İ with i and I with ı, and people type any of them for the others.
        'İ' | 'ı' => 'i',
        '！'..='～' => char::from_u32(c as u32 - '！' as u32 + '!' as u32).unwrap_or(c),
        _ => c,
    };
    let word = match reply.trim_matches(|c: char| !c.is_alphanumeric()) {
        "" => reply.trim(),
        word => word,
    };
    word.chars()
        .map(narrow)
        .flat_map(char::to_lowercase)
        .collect()
}

impl Envelope {
    fn read(row: &Row) -> Result<Self> {
        Ok(Self {
            gateway: row.get(0)?,
            sender: row.get(1)?,
            recipient: row.get(2)?,
            reference: row.get(3)?,
            total: row.get(4)?,
        })
    }

    fn lock(&self) -> String {
        format!("reply {}", self.sender)
    }

    /// The parameters of a statement whose first five are the envelope's.
    fn and<'a, const N: usize>(&'a self, rest: [Param<'a>; N]) -> Vec<Param<'a>> {
        let (gateway, sender, recipient) = (&self.gateway, &self.sender, &self.recipient);
        let own = params![gateway, sender, recipient, self.reference, self.total];
        own.into_iter().chain(rest).collect()
    }
}
