//! Messages that came from handsets.

use jiff::Timestamp;
use serde::{Serialize, Serializer};
use shiftwork_store::{Result, Row, Tx};
use utoipa::ToSchema;

use super::page::{Page, Paging};
use super::sql::{self, Query};
use crate::recipient::Numbering;

const SELECT: &str =
    "SELECT id, sender, recipient, text, complete, gateway, received_at, account FROM sms_inbound";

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
    /// The account that it is for. Null if that could be none, or several.
    pub(crate) account: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct InboundFilter {
    /// A handset's key: parse what was typed first.
    pub(crate) from: Option<String>,
    /// As typed.
    pub(crate) to: Option<String>,
    pub(crate) gateway: Option<String>,
    pub(crate) account: Option<String>,
    /// Received at or after.
    pub(crate) since: Option<Timestamp>,
    /// Received before.
    pub(crate) until: Option<Timestamp>,
}

impl Inbound {
    fn from_row(row: &Row, numbering: Numbering) -> Result<Self> {
        Ok(Self {
            id: row.get(0)?,
            from: numbering.show(row.get(1)?),
            to: numbering.show_own(row.get(2)?),
            text: row.get(3)?,
            complete: row.get(4)?,
            gateway: row.get(5)?,
            received_at: sql::time(row, 6)?,
            account: row.get(7)?,
        })
    }
}

pub(super) fn page(
    tx: &mut Tx,
    numbering: Numbering,
    filter: &InboundFilter,
    paging: &Paging,
) -> Result<Page<Inbound>> {
    let from = filter.from.as_ref().map(|from| numbering.spellings(from));
    let to = filter.to.as_ref().map(|to| numbering.own_spellings(to));
    let query = Query::new(SELECT)
        .and_among("sender", from.as_deref())
        .and_among("recipient", to.as_deref())
        .and_if("gateway =", filter.gateway.as_ref())
        .and_if("account =", filter.account.as_ref())
        .between("received_at", filter.since, filter.until)
        .page(paging);
    let found = query.read(tx, |row| Inbound::from_row(row, numbering))?;
    Ok(paging.cut(found, |inbound| inbound.id))
}

fn as_text<S: Serializer>(id: &i64, serializer: S) -> std::result::Result<S::Ok, S::Error> {
    serializer.collect_str(id)
}
