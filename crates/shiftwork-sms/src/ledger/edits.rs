//! Saves rows by naming only the columns that have changed.
//!
//! SQLite's work on a row grows with the columns that a statement names, and with their indexes.

use std::collections::BTreeMap;

use shiftwork_store::{Param, Result, Tx};

/// A row is given as the values of `key`, then those of `columns`.
pub(super) struct Table<const KEYS: usize> {
    pub(super) name: &'static str,
    pub(super) key: [&'static str; KEYS],
    /// At most 32, separated by commas.
    pub(super) columns: &'static str,
}

/// Changes to one table. Rows that change alike share a statement.
pub(super) struct Edits<'a, const KEYS: usize> {
    table: &'a Table<KEYS>,
    /// The values of the key and the named columns, row after row.
    groups: BTreeMap<(Verb, Columns), Vec<Param<'a>>>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Verb {
    Insert,
    Update,
}

/// A bit for each of a table's `columns`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Columns(u32);

impl<'a, const KEYS: usize> Edits<'a, KEYS> {
    pub(super) fn of(table: &'a Table<KEYS>) -> Self {
        let groups = BTreeMap::new();
        Self { table, groups }
    }

    /// Leaves out NULL numbers and texts, so a column that may hold one must have no default.
    pub(super) fn insert(&mut self, row: &[Param<'a>]) {
        let is_given = |value| !matches!(value, Param::Int(None) | Param::Text(None));
        self.add(Verb::Insert, row, |at| is_given(row[at]));
    }

    pub(super) fn update(&mut self, before: &[Param], row: &[Param<'a>]) {
        self.add(Verb::Update, row, |at| before[at] != row[at]);
    }

    pub(super) fn save(self, tx: &mut Tx) -> Result<()> {
        for (&(verb, columns), values) in &self.groups {
            let rows = values.chunks(KEYS + columns.0.count_ones() as usize);
            tx.execute_many(&self.table.statement(verb, columns), rows)?;
        }
        Ok(())
    }

    fn add(&mut self, verb: Verb, row: &[Param<'a>], is_named: impl Fn(usize) -> bool) {
        let named = (KEYS..row.len()).filter(|&at| is_named(at));
        let columns = Columns(named.map(|at| 1 << (at - KEYS)).sum());
        if columns != Columns(0) {
            let (key, values) = row.split_at(KEYS);
            let group = self.groups.entry((verb, columns)).or_default();
            group.extend(key.iter().chain(columns.pick(values)));
        }
    }
}

impl Columns {
    fn pick<T>(self, all: impl IntoIterator<Item = T>) -> impl Iterator<Item = T> {
        let numbered = all.into_iter().enumerate();
        numbered.filter_map(move |(at, it)| (self.0 >> at & 1 == 1).then_some(it))
    }
}

impl<const KEYS: usize> Table<KEYS> {
    fn statement(&self, verb: Verb, columns: Columns) -> String {
        let table = self.name;
        let names = (self.key.into_iter()).chain(columns.pick(self.columns.split(',')));
        match verb {
            Verb::Insert => {
                let (names, values): (Vec<_>, Vec<_>) =
                    names.zip((1..).map(|n| format!("${n}"))).unzip();
                let (names, values) = (names.join(","), values.join(","));
                format!("INSERT INTO {table} ({names}) VALUES ({values})")
            }
            Verb::Update => {
                let pair = |(name, n)| format!("{name} = ${n}");
                let pairs: Vec<_> = names.zip(1..).map(pair).collect();
                let (key, set) = (pairs[..KEYS].join(" AND "), pairs[KEYS..].join(","));
                format!("UPDATE {table} SET {set} WHERE {key}")
            }
        }
    }
}
