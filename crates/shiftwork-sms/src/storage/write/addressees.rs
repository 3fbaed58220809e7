//! Tells which account a reply is for.
//!
//! It is the one whose extension or sender the reply was sent to. If no account has that number, or
//! several share it, it is the only one of them that has lately written to the handset.

use std::collections::{BTreeSet, HashMap};

use shiftwork_store::{Batch, Reply, Result, Tx, params};

use crate::settings::Settings;

/// How long ago a message may have gone out, for a reply to be taken as an answer to it.
const LATELY: i64 = 72 * 60 * 60 * 1000;

/// Only a handset's latest messages are read, however many it has.
const WRITERS: &str = "
SELECT recipient, account, max((
    SELECT max(written_at) FROM sms_write WHERE message = latest.id AND outcome <> 'refused'
)) FROM (
    SELECT id, recipient, account FROM sms_message
    --sqlite INDEXED BY sms_message_recipient
    WHERE recipient = $1 ORDER BY id DESC LIMIT 1000
) latest GROUP BY recipient, account";

/// For each handset, the accounts that have lately written to it. `None` stands for messages that
/// belong to no account.
#[derive(Default)]
pub(super) struct Writers(HashMap<String, BTreeSet<Option<String>>>);

impl Writers {
    /// `senders` are the stored forms of the handsets' numbers.
    pub(super) fn ask<'a>(
        tx: &mut Tx,
        settings: &Settings,
        senders: impl Iterator<Item = &'a String>,
    ) -> Result<Reply> {
        let numbering = settings.numbering;
        let senders = senders.filter(|_| !settings.accounts.is_empty());
        let numbers = senders.flat_map(|it| numbering.spellings(&numbering.handset(it)));
        let numbers = BTreeSet::from_iter(numbers);
        let rows = numbers.iter().map(|number| params![number]);
        tx.send_batch(Batch::Select(WRITERS), rows)
    }

    pub(super) fn receive(tx: &mut Tx, settings: &Settings, reply: Reply) -> Result<Self> {
        let mut writers = Self::default();
        for row in tx.receive(reply)? {
            if row.get::<Option<i64>>(2)? > Some(tx.now() - LATELY) {
                let handset = settings.numbering.handset(&row.get::<String>(0)?);
                writers.0.entry(handset).or_default().insert(row.get(1)?);
            }
        }
        Ok(writers)
    }

    /// The account for which a reply came through `gateway`, from a handset `to` one of our numbers.
    pub(super) fn addressee(
        &self,
        settings: &Settings,
        gateway: &str,
        from: &str,
        to: &str,
    ) -> Option<String> {
        let holders = settings.accounts_with_sender(to, settings.gateway(gateway));
        if let [only] = holders[..] {
            return Some(only.name.clone());
        }
        let may_be_meant = |writer: &&Option<String>| {
            holders.is_empty() || holders.iter().any(|it| Some(&it.name) == writer.as_ref())
        };
        let writers = self.0.get(&settings.numbering.handset(from))?;
        match Vec::from_iter(writers.iter().filter(may_be_meant))[..] {
            [only] => only.clone(),
            _ => None,
        }
    }
}
