//! Builds queries with optional conditions, and reads the columns that SQL has no type for.

use std::str::FromStr;

use jiff::Timestamp;
use shiftwork_store::{Error, Param, Result, Row, Tx};

use super::page::{Order, Paging};
use crate::storage::write;

/// A `SELECT` under construction. What users typed only ever becomes a parameter.
pub(super) struct Query<'a> {
    sql: String,
    params: Vec<Param<'a>>,
}

impl<'a> Query<'a> {
    /// `select` runs up to the end of its `FROM` clause.
    pub(super) fn new(select: &str) -> Self {
        Self {
            sql: format!("{select}\nWHERE TRUE"),
            params: Vec::new(),
        }
    }

    /// Supplies the next numbered parameter.
    pub(super) fn bind(mut self, value: impl Into<Param<'a>>) -> Self {
        self.params.push(value.into());
        self
    }

    pub(super) fn and(self, condition: &str) -> Self {
        self.then("AND").then(condition)
    }

    /// Adds a comparison such as `"campaign ="`, if there is a value to compare with.
    pub(super) fn and_if(self, comparison: &str, value: Option<impl Into<Param<'a>>>) -> Self {
        let Some(value) = value else { return self };
        let condition = format!("{comparison} ${}", self.params.len() + 1);
        self.bind(value).and(&condition)
    }

    /// Keeps the rows whose `column` is one of `values`, if there are any to compare with.
    pub(super) fn and_among(self, column: &str, values: Option<&'a [String]>) -> Self {
        let Some(values) = values else { return self };
        let condition = format!("{column} = ANY(${})", self.params.len() + 1);
        self.bind(values).and(&condition)
    }

    /// Keeps the rows whose `column` is at or after `since`, and before `until`.
    pub(super) fn between(
        self,
        column: &str,
        since: Option<Timestamp>,
        until: Option<Timestamp>,
    ) -> Self {
        self.and_if(
            &format!("{column} >="),
            since.map(Timestamp::as_millisecond),
        )
        .and_if(&format!("{column} <"), until.map(Timestamp::as_millisecond))
    }

    /// Ends the query with the order and limit of a page. See [`Paging::cut`].
    pub(super) fn page(self, paging: &Paging) -> Self {
        let (beyond, direction) = match paging.order {
            Order::NewestFirst => ("id <", "DESC"),
            Order::OldestFirst => ("id >", "ASC"),
        };
        let query = self.and_if(beyond, paging.after).bind(paging.limit + 1);
        let ending = format!("ORDER BY id {direction} LIMIT ${}", query.params.len());
        query.then(&ending)
    }

    pub(super) fn then(mut self, clause: &str) -> Self {
        self.sql.extend([" ", clause]);
        self
    }

    pub(super) fn rows(self, tx: &mut Tx) -> Result<Vec<Row>> {
        tx.query(&self.sql, &self.params)
    }

    pub(super) fn read<T>(
        self,
        tx: &mut Tx,
        each: impl FnMut(&Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        tx.query_map(&self.sql, &self.params, each)
    }
}

pub(super) fn time(row: &Row, column: usize) -> Result<Timestamp> {
    row.get(column).map(write::time)
}

pub(super) fn optional_time(row: &Row, column: usize) -> Result<Option<Timestamp>> {
    Ok(row.get::<Option<i64>>(column)?.map(write::time))
}

/// Reads a status or a priority.
pub(super) fn name<T: FromStr>(row: &Row, column: usize) -> Result<T> {
    let name: String = row.get(column)?;
    name.parse()
        .map_err(|_| Error::bug("a stored name is not known"))
}
