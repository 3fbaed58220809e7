//! Statements that apply to many rows.
//!
//! SQLite is quickest when a prepared statement runs once for each row. PostgreSQL is quickest
//! when one statement is given an array for each parameter. A [`Batch`] is spelt for either.

use crate::dialect::rename_parameters;
use crate::value::Param;

/// What to do with each row of parameters. Its parts say `$1` for the row's first value.
#[derive(Clone, Copy, Debug)]
pub enum Batch<'a> {
    /// Inserts the row.
    Insert {
        /// The table and its columns, such as `notes (id, text)`.
        into: &'a str,
        /// Nothing, or an `ON CONFLICT` clause. No two rows may update the same one.
        on_conflict: &'a str,
    },
    /// Inserts the row, and gives its `id`. The ids rise in the order of the rows.
    InsertReturningId {
        /// The table and its other columns.
        into: &'a str,
    },
    /// Changes the row whose `key` columns equal the first values. No two may have the same key.
    Update {
        /// The table.
        table: &'a str,
        /// Columns of which the first leads an index.
        key: &'a [&'a str],
        /// What follows `SET`.
        set: &'a str,
    },
    /// Deletes the rows whose `key` columns equal the values.
    Delete {
        /// The table.
        table: &'a str,
        /// Columns of which the first leads an index.
        key: &'a [&'a str],
    },
    /// Runs a query, and gives the results for one row after another.
    Select(&'a str),
}

impl<'a> Batch<'a> {
    /// An insert with no `ON CONFLICT` clause.
    pub const fn insert(into: &'a str) -> Self {
        let on_conflict = "";
        Self::Insert { into, on_conflict }
    }

    /// The statement for one row of `width` values.
    pub(crate) fn for_one_row(self, width: usize) -> String {
        let values = list(width, |n| format!("${n}"));
        let matches = |key| condition(key, |column, n| format!("{column} = ${n}"));
        match self {
            Self::Insert { into, on_conflict } => {
                format!("INSERT INTO {into} VALUES ({values}) {on_conflict}")
            }
            Self::InsertReturningId { into } => format!("INSERT INTO {into} VALUES ({values})"),
            Self::Update { table, key, set } => {
                format!("UPDATE {table} SET {set} WHERE {}", matches(key))
            }
            Self::Delete { table, key } => format!("DELETE FROM {table} WHERE {}", matches(key)),
            Self::Select(sql) => sql.to_owned(),
        }
    }

    /// Which columns PostgreSQL is given as arrays. One whose value is the same in all `rows` is a
    /// plain parameter, as each array costs the server a temporary table.
    pub(crate) fn array_columns(self, rows: &[&[Param<'_>]]) -> Vec<bool> {
        let always = match self {
            Self::Update { key, .. } | Self::Delete { key, .. } => key.len(),
            _ => 1,
        };
        let varies = |at| rows.iter().any(|row| row.get(at) != rows[0].get(at));
        Vec::from_iter((0..rows[0].len()).map(|at| at < always || varies(at)))
    }

    /// PostgreSQL's statement for [`array_columns`](Self::array_columns).
    pub(crate) fn for_arrays(self, is_array: &[bool]) -> String {
        let arrays = |prefix| {
            let numbers = (1..=is_array.len()).filter(|n| is_array[n - 1]);
            Vec::from_iter(numbers.map(|n| format!("{prefix}{n}"))).join(", ")
        };
        let given = format!("unnest({}) given ({})", arrays("$"), arrays("v"));
        let prefix = |n: usize| if is_array[n - 1] { "given.v" } else { "$" };
        let of_given = |sql| rename_parameters(sql, prefix);
        let values = || list(is_array.len(), |n| format!("{}{n}", prefix(n)));
        // Statistics lag behind a queue. Given `=`, the planner may take a large table for an empty
        // one, and scan it. This form leaves it only an index probe for each row.
        let matches = |key| condition(key, |column, n| format!("{column} = ANY (ARRAY[v{n}])"));
        match self {
            Self::Insert { into, on_conflict } => {
                format!(
                    "INSERT INTO {into} SELECT {} FROM {given} {on_conflict}",
                    values()
                )
            }
            Self::InsertReturningId { into } => {
                format!(
                    "INSERT INTO {into} SELECT {} FROM {given} RETURNING id",
                    values()
                )
            }
            Self::Update { table, key, set } => {
                let (set, matches) = (of_given(set), matches(key));
                format!("UPDATE {table} SET {set} FROM {given} WHERE {matches}")
            }
            Self::Delete { table, key } => {
                format!("DELETE FROM {table} USING {given} WHERE {}", matches(key))
            }
            // `OFFSET` keeps the query from being merged into a join, for the same reason.
            Self::Select(sql) => {
                let sql = of_given(sql);
                format!("SELECT found.* FROM {given}, LATERAL ({sql}\nOFFSET 0) found")
            }
        }
    }
}

fn list(length: usize, item: impl Fn(usize) -> String) -> String {
    (1..=length).map(item).collect::<Vec<_>>().join(", ")
}

fn condition(key: &[&str], compare: impl Fn(&str, usize) -> String) -> String {
    let comparisons = key.iter().zip(1..).map(|(column, n)| compare(column, n));
    comparisons.collect::<Vec<_>>().join(" AND ")
}
