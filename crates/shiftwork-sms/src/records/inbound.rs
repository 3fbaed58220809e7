//! Messages that came from handsets.

use jiff::Timestamp;
use serde::{Serialize, Serializer};
use shiftwork_store::{Result, Row, Tx};
use utoipa::ToSchema;

use super::page::{Page, Paging};
use super::sql::{self, Query};

const SELECT: &str =
    "SELECT id, sender, recipient, text, complete, gateway, received_at FROM sms_inbound";

/// A message from a handset.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub(crate) struct Inbound {
    #[serde(serialize_with = "as_text")]
    #[schema(value_type = String, example = "7")]
    pub(crate) id: i64,
    pub(crate) from: String,
    pub(crate) to: String,
    pub(crate) text: String,
    /// False when some parts of a long message never came.
    pub(crate) complete: bool,
    pub(crate) gateway: String,
    pub(crate) received_at: Timestamp,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct InboundFilter {
    pub(crate) from: Option<String>,
    pub(crate) to: Option<String>,
    pub(crate) gateway: Option<String>,
    /// Received at or after.
    pub(crate) since: Option<Timestamp>,
    /// Received before.
    pub(crate) until: Option<Timestamp>,
}

impl Inbound {
    /// One message, as `tx` sees it.
    pub(crate) fn read(tx: &mut Tx, id: i64) -> Result<Option<Self>> {
        let query = Query::new(SELECT).and_if("id =", Some(id));
        Ok(query.read(tx, Self::from_row)?.pop())
    }

    fn from_row(row: &Row) -> Result<Self> {
        Ok(Self {
            id: row.get(0)?,
            from: row.get(1)?,
            to: row.get(2)?,
            text: row.get(3)?,
            complete: row.get(4)?,
            gateway: row.get(5)?,
            received_at: sql::time(row, 6)?,
        })
    }
}

pub(super) fn page(tx: &mut Tx, filter: &InboundFilter, paging: &Paging) -> Result<Page<Inbound>> {
    let query = Query::new(SELECT)
        .and_if("sender =", filter.from.as_ref())
        .and_if("recipient =", filter.to.as_ref())
        .and_if("gateway =", filter.gateway.as_ref())
        .between("received_at", filter.since, filter.until)
        .page(paging);
    Ok(paging.cut(query.read(tx, Inbound::from_row)?, |inbound| inbound.id))
}

fn as_text<S: Serializer>(id: &i64, serializer: S) -> std::result::Result<S::Ok, S::Error> {
    serializer.collect_str(id)
}
