//! The list of numbers that get no bulk messages.
//!
//! Operators and replies with a keyword add to it. Dispatch consults it at the moment of sending.
//!
//! An entry stops the messages of one account, or everybody's. Here an `account` of `None` means
//! everybody, and is stored as the empty text.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;
use serde::Serialize;
use shiftwork_store::{Batch, Reply, Result, Row, Store, Tx, params};

use crate::recipient::{Numbering, Recipient};
use crate::storage::write::time;

/// Rows to a transaction, so that a long list never holds up the writer.
pub(crate) const BATCH: usize = 1000;

/// A number that gets no bulk messages.
#[derive(Serialize, utoipa::ToSchema)]
pub(crate) struct OptOut {
    /// As it is stored, which is where the next page begins.
    #[serde(skip)]
    pub(crate) entry: String,
    // Named so that an exported list can be imported again.
    phone: String,
    /// The keyword that was received, or how else the number came to be listed.
    source: String,
    created_at: Timestamp,
    /// The only account whose messages it stops.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) account: Option<String>,
}

/// A number that is to be listed.
#[derive(Clone)]
pub(crate) struct NewOptOut {
    pub(crate) number: Recipient,
    pub(crate) source: String,
    pub(crate) account: Option<String>,
}

/// For some handsets, the accounts for which each is listed.
#[derive(Default)]
pub(crate) struct Listed(HashMap<String, HashSet<String>>);

impl Listed {
    /// Whether a bulk message of `account`, or of none, must not go to `handset`.
    pub(crate) fn stops(&self, handset: &str, account: Option<&str>) -> bool {
        let has = |listed: &HashSet<_>| listed.contains("") || listed.contains(stored(account));
        self.0.get(handset).is_some_and(has)
    }
}

/// Lists `numbers`, and says how many were not listed already.
pub(crate) fn add(
    store: &Store,
    numbering: Numbering,
    numbers: &[Recipient],
    source: &'static str,
    account: Option<&str>,
) -> Result<u64> {
    let add_batch = |batch: &[Recipient]| {
        let batch = Vec::from_iter(batch.iter().map(|number| NewOptOut {
            number: number.clone(),
            source: source.into(),
            account: account.map(Into::into),
        }));
        let pending =
            store.write(move |tx| Addition::ask(tx, numbering, batch.clone())?.insert(tx));
        pending.wait()
    };
    numbers.chunks(BATCH).map(add_batch).sum()
}

/// [`add`], within a transaction and in two steps, so that its read can share a round trip.
pub(crate) struct Addition {
    numbers: Vec<NewOptOut>,
    listed: Lookup,
}

impl Addition {
    pub(crate) fn ask(tx: &mut Tx, numbering: Numbering, numbers: Vec<NewOptOut>) -> Result<Self> {
        let handsets = numbers.iter().map(|it| it.number.handset().to_owned());
        let listed = Lookup::of(tx, handsets, |it| numbering.spellings(it))?;
        Ok(Self { numbers, listed })
    }

    pub(crate) fn insert(mut self, tx: &mut Tx) -> Result<u64> {
        let (mut listed, now) = (self.listed.receive(tx)?, tx.now());
        self.numbers.retain(|it| {
            let accounts = listed.0.entry(it.number.handset().into()).or_default();
            accounts.insert(stored(it.account.as_deref()).into())
        });
        // Two transactions that insert in the same order cannot wait for each other.
        self.numbers.sort_by(|a, b| a.key().cmp(&b.key()));
        let insert = Batch::Insert {
            into: "sms_opt_out (recipient, account, source, created_at)",
            on_conflict: "ON CONFLICT DO NOTHING",
        };
        let rows = self.numbers.iter();
        tx.send_batch(
            insert,
            rows.map(|it| params![it.key().0, it.key().1, &it.source, now]),
        )?;
        Ok(self.numbers.len() as u64)
    }
}

impl NewOptOut {
    fn key(&self) -> (&str, &str) {
        (self.number.opt_out_entry(), stored(self.account.as_deref()))
    }
}

/// Takes `entries` off the list, where they are for just this `account`. Says how many were on it.
pub(crate) fn remove(store: &Store, entries: Vec<String>, account: Option<&str>) -> Result<u64> {
    const DELETE: &str = "DELETE FROM sms_opt_out WHERE recipient = ANY($1) AND account = $2";
    let account = stored(account).to_owned();
    store
        .write(move |tx| tx.execute(DELETE, params![&entries, &account]))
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

    pub(crate) fn receive(self, tx: &mut Tx) -> Result<Listed> {
        let mut by_entry = HashMap::<String, Vec<String>>::new();
        for row in tx.receive(self.listed)? {
            by_entry.entry(row.get(0)?).or_default().push(row.get(1)?);
        }
        let listed = self.spellings.into_iter().map(|(handset, spellings)| {
            let accounts = spellings.iter().filter_map(|it| by_entry.get(it));
            (handset, accounts.flatten().cloned().collect())
        });
        Ok(Listed(listed.collect()))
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

/// What is listed of `handsets`.
pub(crate) fn among(tx: &mut Tx, numbering: Numbering, handsets: Vec<String>) -> Result<Listed> {
    Lookup::ask(tx, numbering, handsets)?.receive(tx)
}

/// Those of `entries` that are on the list, letter for letter.
pub(crate) fn listed(tx: &mut Tx, entries: &[&str]) -> Result<HashSet<String>> {
    let listed = ask_for(tx, entries)?;
    tx.receive_map(listed, |row| row.take(0))
}

fn ask_for(tx: &mut Tx, entries: &[&str]) -> Result<Reply> {
    const SELECT: &str = "SELECT recipient, account FROM sms_opt_out WHERE recipient = ANY($1)";
    tx.send_if(!entries.is_empty(), |tx| tx.send(SELECT, params![entries]))
}

/// The page of the list that follows an entry and its account, in order of number. It is empty at
/// the end. With `only`, it has just the entries that stop that account's messages.
pub(crate) fn page(
    store: &Store,
    numbering: Numbering,
    after: (&str, Option<&str>),
    only: Option<&str>,
    limit: usize,
) -> Result<Vec<OptOut>> {
    const SELECT: &str =
        "SELECT recipient, source, created_at, nullif(account, '') FROM sms_opt_out
        WHERE (recipient, account) > ($1, $2) AND ($3 OR account IN ('', $4))
        ORDER BY recipient, account LIMIT $5";
    let values = params![
        after.0,
        stored(after.1),
        only.is_none(),
        stored(only),
        limit
    ];
    store.read(|tx| tx.query_map(SELECT, values, |row| read(row, numbering)))
}

/// Those of `entries` that are on the list, for any account. Those for everybody come first.
pub(crate) fn find(store: &Store, numbering: Numbering, entries: &[String]) -> Result<Vec<OptOut>> {
    const SELECT: &str =
        "SELECT recipient, source, created_at, nullif(account, '') FROM sms_opt_out
        WHERE recipient = ANY($1) ORDER BY account, created_at";
    store.read(|tx| tx.query_map(SELECT, params![entries], |row| read(row, numbering)))
}

fn read(row: &Row, numbering: Numbering) -> Result<OptOut> {
    Ok(OptOut {
        entry: row.get(0)?,
        phone: numbering.show(row.get(0)?),
        source: row.get(1)?,
        created_at: time(row.get(2)?),
        account: row.get(3)?,
    })
}

fn stored(account: Option<&str>) -> &str {
    account.unwrap_or("")
}
