//! The list of numbers that get no bulk messages.
//!
//! Operators and replies with a keyword add to it. Dispatch consults it at the moment of sending.

use std::collections::HashSet;

use jiff::Timestamp;
use serde::Serialize;
use shiftwork_store::{Batch, Error, Reply, Result, Store, Tx, params};

use crate::recipient::{Numbering, Recipient};

/// Rows to a transaction, so that a long list never holds up the writer.
const BATCH: usize = 1000;

#[derive(Serialize)]
pub(crate) struct OptOut {
    /// As it is stored, which is where the next page begins.
    #[serde(skip)]
    pub(crate) entry: String,
    /// Named so that an exported list can be imported again.
    phone: String,
    /// The keyword that was received, or how else the number came to be listed.
    source: String,
    created_at: Timestamp,
}

/// Lists `numbers`, and says how many were not listed already.
pub(crate) fn add(
    store: &Store,
    numbering: Numbering,
    numbers: &[Recipient],
    source: &'static str,
) -> Result<u64> {
    let add_batch = |batch: &[Recipient]| {
        let batch = Vec::from_iter(batch.iter().map(|it| (it.clone(), source.to_owned())));
        let pending =
            store.write(move |tx| Addition::ask(tx, numbering, batch.clone())?.insert(tx));
        pending.wait()
    };
    numbers.chunks(BATCH).map(add_batch).sum()
}

/// [`add`], within a transaction and in two steps, so that its read can share a round trip.
pub(crate) struct Addition {
    /// Each with its source.
    numbers: Vec<(Recipient, String)>,
    listed: Lookup,
}

impl Addition {
    pub(crate) fn ask(
        tx: &mut Tx,
        numbering: Numbering,
        numbers: Vec<(Recipient, String)>,
    ) -> Result<Self> {
        let handsets = numbers.iter().map(|it| it.0.handset().to_owned());
        let listed = Lookup::of(tx, handsets, |it| numbering.spellings(it))?;
        Ok(Self { numbers, listed })
    }

    pub(crate) fn insert(mut self, tx: &mut Tx) -> Result<u64> {
        let (mut listed, now) = (self.listed.receive(tx)?, tx.now());
        self.numbers
            .retain(|it| listed.insert(it.0.handset().to_owned()));
        // Two transactions that insert in the same order cannot wait for each other.
        self.numbers
            .sort_by(|a, b| a.0.opt_out_entry().cmp(b.0.opt_out_entry()));
        let insert = Batch::Insert {
            into: "sms_opt_out (recipient, source, created_at)",
            on_conflict: "ON CONFLICT DO NOTHING",
        };
        let rows = self.numbers.iter();
        tx.send_batch(
            insert,
            rows.map(|it| params![it.0.opt_out_entry(), &it.1, now]),
        )?;
        Ok(self.numbers.len() as u64)
    }
}

/// Takes `entries` off the list, and says how many were on it.
pub(crate) fn remove(store: &Store, entries: Vec<String>) -> Result<u64> {
    const DELETE: &str = "DELETE FROM sms_opt_out WHERE recipient = ANY($1)";
    store
        .write(move |tx| tx.execute(DELETE, params![&entries]))
        .wait()
}

/// A search of the list for some handsets, whose read can share a round trip.
pub(crate) struct Lookup {
    /// Each handset, with the entries that would stand for it.
    spellings: Vec<(String, Vec<String>)>,
    listed: Reply,
}

impl Lookup {
    pub(crate) fn ask(tx: &mut Tx, numbering: Numbering, handsets: Vec<String>) -> Result<Self> {
        Self::of(tx, handsets.into_iter(), |it| {
            numbering.opt_out_spellings(it)
        })
    }

    /// Those of the handsets that have opted out.
    pub(crate) fn receive(self, tx: &mut Tx) -> Result<HashSet<String>> {
        let listed: HashSet<String> = tx.receive_map(self.listed, |row| row.take(0))?;
        let all = self.spellings.into_iter();
        let stopped = all.filter(|(_, spellings)| spellings.iter().any(|it| listed.contains(it)));
        Ok(stopped.map(|(handset, _)| handset).collect())
    }

    fn of(
        tx: &mut Tx,
        handsets: impl Iterator<Item = String>,
        spell: impl Fn(&str) -> Vec<String>,
    ) -> Result<Self> {
        let spellings = Vec::from_iter(handsets.map(|it| (it.clone(), spell(&it))));
        let all = Vec::from_iter(spellings.iter().flat_map(|it| &it.1).map(String::as_str));
        let listed = ask_for(tx, &all)?;
        Ok(Self { spellings, listed })
    }
}

/// Those of `handsets` that have opted out.
pub(crate) fn among(
    tx: &mut Tx,
    numbering: Numbering,
    handsets: Vec<String>,
) -> Result<HashSet<String>> {
    Lookup::ask(tx, numbering, handsets)?.receive(tx)
}

/// Those of `entries` that are on the list, letter for letter.
pub(crate) fn listed(tx: &mut Tx, entries: &[&str]) -> Result<HashSet<String>> {
    let listed = ask_for(tx, entries)?;
    tx.receive_map(listed, |row| row.take(0))
}

fn ask_for(tx: &mut Tx, entries: &[&str]) -> Result<Reply> {
    const SELECT: &str = "SELECT recipient FROM sms_opt_out WHERE recipient = ANY($1)";
    tx.send_if(!entries.is_empty(), |tx| tx.send(SELECT, params![entries]))
}

/// The next page of the list, in order of number. It is empty at the end.
pub(crate) fn page(store: &Store, numbering: Numbering, after: &str) -> Result<Vec<OptOut>> {
    const SELECT: &str = "SELECT recipient, source, created_at FROM sms_opt_out \
        WHERE recipient > $1 ORDER BY recipient LIMIT $2";
    store.read(|tx| {
        tx.query_map(SELECT, params![after, BATCH], |row| {
            let created_at = Timestamp::from_millisecond(row.get(2)?)
                .map_err(|_| Error::bug("an opt-out's time is out of range"))?;
            Ok(OptOut {
                entry: row.get(0)?,
                phone: numbering.show(row.get(0)?),
                source: row.get(1)?,
                created_at,
            })
        })
    })
}
