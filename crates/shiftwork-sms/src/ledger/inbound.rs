//! Stores what handsets send: joins long messages, drops repeats, and acts on opt-out keywords.

use shiftwork_carrier::{Concat, Encoding, Inbound};
use shiftwork_store::{Param, Result, Tx, params};

use super::Ledger;
use super::rows::parse;
use crate::opt_out;
use crate::settings::Gateway;

/// How long the parts of a long message are waited for. What has come by then is stored as it is.
const JOIN_WITHIN: i64 = 10 * 60 * 1000;

/// How long parts are remembered, so that a gateway's repeat of one is recognised.
const REMEMBER_FOR: i64 = 60 * 60 * 1000;

const WHOLE: Concat = Concat {
    reference: 0,
    total: 1,
    number: 1,
};

const SAME_DELIVERY: &str = "
SELECT 1 FROM sms_fragment
--sqlite INDEXED BY sms_fragment_sender
WHERE gateway = $1 AND sender = $2 AND recipient = $3 AND reference = $4 AND total = $5
    AND gateway_id = $6 AND content = $7";

const SAME_PART: &str = "
SELECT content, joined FROM sms_fragment
--sqlite INDEXED BY sms_fragment_sender
WHERE gateway = $1 AND sender = $2 AND recipient = $3 AND reference = $4 AND total = $5
    AND part = $6";

const KEEP_PART: &str = "
INSERT INTO sms_fragment (gateway, sender, recipient, reference, total, part, gateway_id, encoding,
    content, joined, received_at)
VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)";

const WAITING_PARTS: &str = "
SELECT id, encoding, content FROM sms_fragment
--sqlite INDEXED BY sms_fragment_sender
WHERE gateway = $1 AND sender = $2 AND recipient = $3 AND reference = $4 AND total = $5
    AND NOT joined
ORDER BY part";

const OVERDUE: &str = "
SELECT DISTINCT gateway, sender, recipient, reference, total FROM sms_fragment
WHERE joined = FALSE AND received_at < $1 LIMIT 100";

const PURGE: &str = "
DELETE FROM sms_fragment WHERE id IN (
    SELECT id FROM sms_fragment WHERE joined = TRUE AND received_at < $1 LIMIT 5000
)";

/// What the parts of one message have in common.
struct Envelope {
    gateway: String,
    sender: String,
    recipient: String,
    reference: u16,
    total: u8,
}

/// Stores one part, and its message if that is now whole.
pub(crate) fn receive(ledger: &mut Ledger, gateway: &Gateway, inbound: &Inbound) -> Result<()> {
    let (part, concat) = (&inbound.part, inbound.part.concat.unwrap_or(WHOLE));
    let envelope = Envelope {
        gateway: gateway.name.clone(),
        sender: ledger.at.settings.notation(gateway).read(&inbound.from),
        recipient: inbound.to.clone(),
        reference: concat.reference,
        total: concat.total,
    };
    let is_whole = concat.total == 1;
    let is_repeat = match is_whole {
        true => is_repeated_delivery(ledger.tx, &envelope, inbound)?,
        false => is_repeated_part(ledger, &envelope, concat.number, &part.bytes)?,
    };
    if is_repeat {
        return Ok(());
    }

    let (id, encoding, now) = (inbound.id.as_ref(), part.encoding.as_str(), ledger.at.now);
    let row = envelope.and(params![
        concat.number,
        id,
        encoding,
        &part.bytes,
        is_whole,
        now
    ]);
    ledger.tx.execute(KEEP_PART, row)?;
    if is_whole {
        let text = shiftwork_carrier::join([(part.encoding, &*part.bytes)]);
        store(ledger, &envelope, &text, true)
    } else {
        join(ledger, &envelope, concat.total)
    }
}

/// Stores the long messages whose missing parts are overdue, and forgets old parts.
pub(crate) fn tidy(ledger: &mut Ledger) -> Result<()> {
    let now = ledger.at.now;
    for envelope in overdue(ledger.tx, now - JOIN_WITHIN)? {
        join(ledger, &envelope, 1)?;
    }
    (ledger.tx)
        .execute(PURGE, params![now - REMEMBER_FOR])
        .map(drop)
}

fn overdue(tx: &mut Tx, before: i64) -> Result<Vec<Envelope>> {
    tx.query_map(OVERDUE, params![before], |row| {
        Ok(Envelope {
            gateway: row.get(0)?,
            sender: row.get(1)?,
            recipient: row.get(2)?,
            reference: row.get(3)?,
            total: row.get(4)?,
        })
    })
}

/// Someone may well send the same short text twice, so only the gateway's id shows a repeat.
fn is_repeated_delivery(tx: &mut Tx, envelope: &Envelope, inbound: &Inbound) -> Result<bool> {
    let same = envelope.and(params![inbound.id.as_ref(), &inbound.part.bytes]);
    Ok(tx.query_opt(SAME_DELIVERY, same)?.is_some())
}

/// A part that differs from a waiting one with its number shows that the reference has come round
/// again. The earlier message will then never be whole, and is stored as it is.
fn is_repeated_part(
    ledger: &mut Ledger,
    envelope: &Envelope,
    number: u8,
    content: &[u8],
) -> Result<bool> {
    let same_number = envelope.and(params![number]);
    let known: Vec<(Vec<u8>, bool)> =
        (ledger.tx).query_map(SAME_PART, same_number, |row| Ok((row.get(0)?, row.get(1)?)))?;
    let is_repeat = known.iter().any(|(bytes, _)| bytes == content);
    if !is_repeat && known.iter().any(|(_, is_joined)| !is_joined) {
        join(ledger, envelope, 1)?;
    }
    Ok(is_repeat)
}

/// Makes a message of the envelope's waiting parts, if there are at least `enough`.
fn join(ledger: &mut Ledger, envelope: &Envelope, enough: u8) -> Result<()> {
    let parts: Vec<(i64, Encoding, Vec<u8>)> =
        (ledger.tx).query_map(WAITING_PARTS, envelope.and([]), |row| {
            Ok((row.get(0)?, parse(row.get(1)?)?, row.get(2)?))
        })?;
    if parts.len() < enough.into() {
        return Ok(());
    }
    let used = parts.iter().map(|(id, ..)| params![*id]);
    (ledger.tx).execute_many("UPDATE sms_fragment SET joined = TRUE WHERE id = $1", used)?;
    let text = shiftwork_carrier::join(parts.iter().map(|(_, coding, bytes)| (*coding, &**bytes)));
    store(
        ledger,
        envelope,
        &text,
        parts.len() >= envelope.total.into(),
    )
}

fn store(ledger: &mut Ledger, envelope: &Envelope, text: &str, is_complete: bool) -> Result<()> {
    let (tx, at) = (&mut *ledger.tx, ledger.at);
    let Envelope {
        gateway,
        sender,
        recipient,
        ..
    } = envelope;
    let stored = tx.query_one(
        "INSERT INTO sms_inbound (gateway, sender, recipient, text, complete, received_at)
         VALUES ($1, $2, $3, $4, $5, $6) RETURNING id",
        params![gateway, sender, recipient, text, is_complete, at.now],
    )?;

    let mut keywords = at.settings.opt_out_keywords.iter();
    if let Some(keyword) = keywords.find(|keyword| bare_word(keyword) == bare_word(text)) {
        // A name or a short code is left out: nothing can be sent to it.
        let numbering = at.settings.numbering;
        if let Ok(number) = numbering.parse_any(&numbering.show(sender.clone())) {
            opt_out::insert(tx, numbering, &[number], keyword)?;
        }
    }
    ledger.webhooks.inbound_received(tx, stored.get(0)?)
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
    /// The parameters of a statement whose first five are the envelope's.
    fn and<'a, const N: usize>(&'a self, rest: [Param<'a>; N]) -> Vec<Param<'a>> {
        let own = params![
            &self.gateway,
            &self.sender,
            &self.recipient,
            self.reference,
            self.total
        ];
        own.into_iter().chain(rest).collect()
    }
}
