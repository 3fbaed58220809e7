//! Stores what handsets send: joins long messages, drops repeats, and acts on opt-out keywords.

use shiftwork_carrier::{Concat, Encoding, Inbound};
use shiftwork_store::{Result, Tx, params};

use super::Ledger;
use super::rows::parse;
use crate::recipient::Recipient;

/// How long the parts of a long message are waited for. What has come by then is stored as it is.
const JOIN_WITHIN: i64 = 10 * 60 * 1000;

/// How long parts are remembered, so that a gateway's repeat of one is recognised.
const REMEMBER_FOR: i64 = 60 * 60 * 1000;

const WHOLE: Concat = Concat {
    reference: 0,
    total: 1,
    number: 1,
};

const SAME_PART: &str = "
SELECT content, gateway_id, joined FROM sms_fragment
--sqlite INDEXED BY sms_fragment_sender
WHERE gateway = $1 AND sender = $2 AND recipient = $3 AND reference = $4 AND total = $5
    AND part = $6";

const KEEP_PART: &str = "
INSERT INTO sms_fragment
    (gateway, sender, recipient, reference, total, part, gateway_id, encoding, content, received_at)
VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)";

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
pub(crate) fn receive(ledger: &mut Ledger, gateway: &str, inbound: &Inbound) -> Result<()> {
    let (part, concat) = (&inbound.part, inbound.part.concat.unwrap_or(WHOLE));
    let envelope = Envelope {
        gateway: gateway.to_owned(),
        sender: Recipient::from_gateway(&inbound.from, ledger.at.settings.region),
        recipient: inbound.to.clone(),
        reference: concat.reference,
        total: concat.total,
    };
    let [gateway, sender, recipient, reference, total] = envelope.params();
    let number = concat.number.into();

    let same_part = [gateway, sender, recipient, reference, total, number];
    for row in ledger.tx.query(SAME_PART, same_part)? {
        // Someone may well send the same short text twice; only the gateway's id shows a repeat.
        let has_same_id = inbound.id.is_some() && row.get::<Option<String>>(1)? == inbound.id;
        if row.get::<Vec<u8>>(0)? == part.bytes && (has_same_id || concat.total > 1) {
            return Ok(());
        }
        // The reference has come round again, so the earlier message will never be whole.
        if !row.get::<bool>(2)? {
            join(ledger, &envelope, 1)?;
        }
    }

    let (id, encoding) = (inbound.id.as_ref(), part.encoding.as_str());
    let rest = params![id, encoding, &part.bytes, ledger.at.now];
    (ledger.tx).execute(KEEP_PART, [&same_part[..], &rest].concat())?;
    join(ledger, &envelope, concat.total)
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

/// Makes a message of the envelope's waiting parts, if there are at least `enough`.
fn join(ledger: &mut Ledger, envelope: &Envelope, enough: u8) -> Result<()> {
    let (tx, at) = (&mut *ledger.tx, ledger.at);
    let parts: Vec<(i64, Encoding, Vec<u8>)> =
        tx.query_map(WAITING_PARTS, envelope.params(), |row| {
            Ok((row.get(0)?, parse(row.get(1)?)?, row.get(2)?))
        })?;
    if parts.len() < enough.into() {
        return Ok(());
    }
    let text = shiftwork_carrier::join(parts.iter().map(|(_, coding, bytes)| (*coding, &**bytes)));
    let is_complete = parts.len() >= envelope.total.into();

    let used = parts.iter().map(|(id, ..)| params![*id]);
    tx.execute_many("UPDATE sms_fragment SET joined = TRUE WHERE id = $1", used)?;
    let [gateway, sender, recipient, ..] = envelope.params();
    let [content, is_complete, now] = params![&text, is_complete, at.now];
    let stored = tx.query_one(
        "INSERT INTO sms_inbound (gateway, sender, recipient, text, complete, received_at)
         VALUES ($1, $2, $3, $4, $5, $6) RETURNING id",
        [gateway, sender, recipient, content, is_complete, now],
    )?;

    let mut keywords = at.settings.opt_out_keywords.iter();
    if let Some(keyword) = keywords.find(|keyword| bare_word(keyword) == bare_word(&text)) {
        tx.execute(
            "INSERT INTO sms_opt_out (recipient, source, created_at) VALUES ($1, $2, $3)
             ON CONFLICT (recipient) DO NOTHING",
            [sender, keyword.into(), now],
        )?;
    }
    ledger.webhooks.inbound_received(tx, stored.get(0)?)
}

/// A reply without what phones and people add: letter case, full-width forms, and the spaces and
/// punctuation around it.
fn bare_word(reply: &str) -> String {
    let narrow = |c| match c {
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
    fn params(&self) -> [shiftwork_store::Param<'_>; 5] {
        params![
            &self.gateway,
            &self.sender,
            &self.recipient,
            self.reference,
            self.total
        ]
    }
}
