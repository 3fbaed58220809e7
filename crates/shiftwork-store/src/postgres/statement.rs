//! One statement and its values, in the driver's terms.

use futures_util::TryStreamExt;
use tokio_postgres::Client;
use tokio_postgres::types::{ToSql, Type};

use crate::batch::Batch;
use crate::dialect::Dialect;
use crate::error::{Error, Result};
use crate::reply::Reply;
use crate::value::{Param, Row, Value};

pub(super) type DriverResult<T> = Result<T, tokio_postgres::Error>;
type Typed = (Box<dyn ToSql + Send + Sync>, Type);

/// It owns its values, so that it can wait for the next round trip.
pub(super) struct Statement {
    pub(super) sql: String,
    values: Vec<Typed>,
    pub(super) reply: Reply,
}

impl Statement {
    pub(super) fn new(sql: &str, params: &[Param<'_>]) -> Self {
        Self::with(sql, params.iter().map(typed).collect())
    }

    pub(super) fn of_batch(batch: Batch<'_>, rows: &[&[Param<'_>]]) -> Result<Self> {
        let is_array = batch.array_columns(rows);
        let values = (is_array.iter().enumerate()).map(|(column, is_array)| match is_array {
            true => array(rows, column),
            false => Some(typed(&rows[0][column])),
        });
        let values = values.collect::<Option<_>>();
        let values = values.ok_or_else(|| Error::bug("a batch has a list, or mixed types"))?;
        Ok(Self::with(&batch.for_arrays(&is_array), values))
    }

    /// Fills the reply, and returns how many rows the statement gave or changed. It is sent when
    /// this is first polled.
    pub(super) async fn run(&self, client: &Client) -> DriverResult<u64> {
        let values = self.values.iter();
        let values = values.map(|(value, kind)| (&**value as &(dyn ToSql + Sync), kind.clone()));
        let values: Vec<_> = values.collect();
        let mut found = std::pin::pin!(client.query_typed_raw(&self.sql, values).await?);
        let mut rows = Vec::new();
        while let Some(next) = found.try_next().await? {
            rows.push(row(&next)?);
        }
        self.reply.fill(rows);
        Ok(found.rows_affected().unwrap_or(0))
    }

    fn with(sql: &str, values: Vec<Typed>) -> Self {
        Self {
            sql: Dialect::Postgres.translate(sql),
            values,
            reply: Reply::default(),
        }
    }
}

fn typed(param: &Param<'_>) -> Typed {
    match *param {
        Param::Int(value) => (Box::new(value), Type::INT8),
        Param::Bool(value) => (Box::new(value), Type::BOOL),
        Param::Text(value) => (Box::new(value.map(str::to_owned)), Type::TEXT),
        Param::Bytes(value) => (Box::new(value.map(<[u8]>::to_vec)), Type::BYTEA),
        Param::Ints(list) => (Box::new(list.to_vec()), Type::INT8_ARRAY),
        Param::Strings(list) => (Box::new(list.to_vec()), Type::TEXT_ARRAY),
        Param::Strs(list) => {
            let list: Vec<_> = list.iter().map(|&text| text.to_owned()).collect();
            (Box::new(list), Type::TEXT_ARRAY)
        }
    }
}

/// One column of `rows`.
fn array(rows: &[&[Param<'_>]], column: usize) -> Option<Typed> {
    macro_rules! gather {
        ($variant:ident, $own:expr, $kind:ident) => {{
            let each = rows.iter().map(|row| match row.get(column) {
                Some(Param::$variant(value)) => Some(value.map($own)),
                _ => None,
            });
            Some((Box::new(each.collect::<Option<Vec<_>>>()?), Type::$kind))
        }};
    }
    match rows[0][column] {
        Param::Int(_) => gather!(Int, i64::from, INT8_ARRAY),
        Param::Bool(_) => gather!(Bool, bool::from, BOOL_ARRAY),
        Param::Text(_) => gather!(Text, str::to_owned, TEXT_ARRAY),
        Param::Bytes(_) => gather!(Bytes, <[u8]>::to_vec, BYTEA_ARRAY),
        Param::Ints(_) | Param::Strings(_) | Param::Strs(_) => None,
    }
}

fn row(found: &tokio_postgres::Row) -> DriverResult<Row> {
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
            Type::BYTEA => found.try_get::<_, Option<Vec<u8>>>(at)?.map(Value::Bytes),
            _ => found.try_get::<_, Option<String>>(at)?.map(Value::Text),
        };
        Ok(value.unwrap_or_default())
    });
    values.collect::<DriverResult<_>>().map(Row)
}
