//! One statement and its values, in the driver's terms.

use tokio_postgres::Client;
use tokio_postgres::types::{ToSql, Type};

use super::failure;
use crate::dialect::Dialect;
use crate::error::{Error, Result};
use crate::value::{Param, Row, Value};

/// From this many runs on, parsing and planning once is worth a round trip.
const PREPARE_FROM: usize = 4;

type Answer<T> = Result<T, tokio_postgres::Error>;

pub(super) struct Statement<'a> {
    client: &'a Client,
    sql: String,
    /// Dropping it closes it on the server, before the transaction's next statement.
    prepared: Option<tokio_postgres::Statement>,
}

impl<'a> Statement<'a> {
    pub(super) async fn new(client: &'a Client, sql: &str, runs: &[&[Param<'_>]]) -> Answer<Self> {
        let (sql, mut prepared) = (Dialect::Postgres.translate(sql), None);
        if runs.len() >= PREPARE_FROM {
            let types: Vec<_> = runs[0].iter().map(|param| typed(param).1).collect();
            prepared = Some(client.prepare_typed(&sql, &types).await?);
        }
        Ok(Self {
            client,
            sql,
            prepared,
        })
    }

    pub(super) async fn query(&self, params: &[Param<'_>]) -> Answer<Vec<tokio_postgres::Row>> {
        match &self.prepared {
            Some(prepared) => self.client.query(prepared, &values(params)).await,
            None => {
                self.client
                    .query_typed(&self.sql, &typed_values(params))
                    .await
            }
        }
    }

    pub(super) async fn execute(&self, params: &[Param<'_>]) -> Answer<u64> {
        match &self.prepared {
            Some(prepared) => self.client.execute(prepared, &values(params)).await,
            None => {
                self.client
                    .execute_typed(&self.sql, &typed_values(params))
                    .await
            }
        }
    }
}

fn values<'a>(params: &'a [Param<'_>]) -> Vec<&'a (dyn ToSql + Sync)> {
    params.iter().map(|param| typed(param).0).collect()
}

fn typed_values<'a>(params: &'a [Param<'_>]) -> Vec<(&'a (dyn ToSql + Sync), Type)> {
    params.iter().map(typed).collect()
}

fn typed<'a>(param: &'a Param<'_>) -> (&'a (dyn ToSql + Sync), Type) {
    match param {
        Param::Int(value) => (value, Type::INT8),
        Param::Real(value) => (value, Type::FLOAT8),
        Param::Bool(value) => (value, Type::BOOL),
        Param::Text(value) => (value, Type::TEXT),
        Param::Bytes(value) => (value, Type::BYTEA),
        Param::Ints(list) => (list, Type::INT8_ARRAY),
        Param::Strings(list) => (list, Type::TEXT_ARRAY),
        Param::Strs(list) => (list, Type::TEXT_ARRAY),
    }
}

pub(super) fn row(found: &tokio_postgres::Row) -> Result<Row> {
    let values = found.columns().iter().enumerate().map(|(at, column)| {
        let value = match *column.type_() {
            Type::INT8 => found.try_get::<_, Option<i64>>(at)?.map(Value::Int),
            Type::INT4 => found
                .try_get::<_, Option<i32>>(at)?
                .map(|n| Value::Int(n.into())),
            Type::INT2 => found
                .try_get::<_, Option<i16>>(at)?
                .map(|n| Value::Int(n.into())),
            Type::BOOL => found
                .try_get::<_, Option<bool>>(at)?
                .map(|b| Value::Int(b.into())),
            Type::FLOAT8 => found.try_get::<_, Option<f64>>(at)?.map(Value::Real),
            Type::BYTEA => found.try_get::<_, Option<Vec<u8>>>(at)?.map(Value::Bytes),
            _ => found.try_get::<_, Option<String>>(at)?.map(Value::Text),
        };
        Ok(value.unwrap_or_default())
    });
    let values: Answer<_> = values.collect();
    values
        .map(Row)
        .map_err(|error| Error::bug(failure::describe(&error)))
}
