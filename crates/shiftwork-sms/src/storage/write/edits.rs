//! Saves rows by naming only the columns that have changed.
//!
//! SQLite's work on a row grows with the columns that a statement names, and with their indexes, so
//! there only rows that change alike share a statement. PostgreSQL pays for each statement instead.

use std::collections::BTreeMap;

use shiftwork_store::{Batch, Dialect, Param, Result, Tx};

/// A row is given as the values of `key`, then those of `columns`, which are at most 32.
pub(super) struct Table {
    pub(super) name: &'static str,
    pub(super) key: &'static [&'static str],
    pub(super) columns: &'static str,
}

/// A bit for each of a table's `columns`.
type Columns = u32;

/// Changes to one table, whose rows have `N` values.
pub(super) struct Edits<'a, const N: usize> {
    table: &'a Table,
    inserts: Vec<(Columns, [Param<'a>; N])>,
    updates: Vec<(Columns, [Param<'a>; N])>,
}

impl<'a, const N: usize> Edits<'a, N> {
    pub(super) fn of(table: &'a Table) -> Self {
        Self {
            table,
            inserts: Vec::new(),
            updates: Vec::new(),
        }
    }

    /// Leaves out NULL numbers and texts, so a column that may hold one must have no default.
    pub(super) fn insert(&mut self, row: [Param<'a>; N]) {
        let columns = self.columns(|at| !matches!(row[at], Param::Int(None) | Param::Text(None)));
        self.inserts.push((columns, row));
    }

    pub(super) fn update(&mut self, before: &[Param], row: [Param<'a>; N]) {
        let columns = self.columns(|at| before[at] != row[at]);
        self.updates
            .extend((columns != 0).then_some((columns, row)));
    }

    pub(super) fn save(self, tx: &mut Tx) -> Result<()> {
        let Table { name, key, .. } = *self.table;
        for (names, values) in self.groups(&self.inserts, tx.dialect()) {
            let into = format!("{name} ({}, {})", key.join(", "), names.join(","));
            tx.send_batch(Batch::insert(&into), values.chunks(key.len() + names.len()))?;
        }
        for (names, values) in self.groups(&self.updates, tx.dialect()) {
            let pairs = names.iter().zip(key.len() + 1..);
            let pairs: Vec<_> = pairs.map(|(name, n)| format!("{name} = ${n}")).collect();
            let (table, set) = (name, &pairs.join(","));
            let update = Batch::Update { table, key, set };
            tx.send_batch(update, values.chunks(key.len() + names.len()))?;
        }
        Ok(())
    }

    fn columns(&self, is_named: impl Fn(usize) -> bool) -> Columns {
        let keys = self.table.key.len();
        let named = (keys..N).filter(|&at| is_named(at));
        named.map(|at| 1 << (at - keys)).sum()
    }

    /// For each statement: the columns that it names, and their values after the key's, row by row.
    fn groups(
        &self,
        rows: &[(Columns, [Param<'a>; N])],
        dialect: Dialect,
    ) -> impl Iterator<Item = (Vec<&'static str>, Vec<Param<'a>>)> {
        let any = rows.iter().fold(0, |any, (columns, _)| any | columns);
        let mut groups = BTreeMap::<Columns, Vec<_>>::new();
        for (own, row) in rows {
            let columns = if dialect == Dialect::Sqlite {
                *own
            } else {
                any
            };
            let (key, values) = row.split_at(self.table.key.len());
            (groups.entry(columns).or_default()).extend(key.iter().chain(pick(columns, values)));
        }
        let names = |columns| pick(columns, self.table.columns.split(',')).collect();
        groups.into_iter().map(move |it| (names(it.0), it.1))
    }
}

fn pick<T>(columns: Columns, all: impl IntoIterator<Item = T>) -> impl Iterator<Item = T> {
    let numbered = all.into_iter().enumerate();
    numbered.filter_map(move |(at, it)| (columns >> at & 1 == 1).then_some(it))
}
