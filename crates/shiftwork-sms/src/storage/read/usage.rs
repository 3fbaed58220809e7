//! The bill: parts that gateways accepted, or may have.

use std::collections::BTreeMap;

use jiff::civil::Date;
use jiff::tz::TimeZone;
use serde::Serialize;
use shiftwork_store::{Result, Tx};

use super::AccountFilter;
use super::sql::{self, Query};
use crate::time::{end_of, start_of};

/// The databases know no time zones, so they count by the quarter of an hour. Every zone's
/// midnight falls between two of those.
const SELECT: &str = "SELECT w.written_at / 900000 * 900000, w.gateway, m.campaign,
    count(*) FILTER (WHERE w.outcome = 'accepted'), count(*) FILTER (WHERE w.outcome <> 'accepted'),
    m.account
    FROM sms_write w JOIN sms_message m ON m.id = w.message";

/// The parts of one campaign that went to one gateway on one day.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct Usage {
    /// In the service's time zone.
    pub(crate) day: Date,
    pub(crate) gateway: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) account: Option<String>,
    pub(crate) campaign: Option<String>,
    /// Parts that the gateway accepted, repeats and those of failed messages included.
    pub(crate) accepted: u64,
    /// Parts that were written and not answered. The carrier may charge for them.
    pub(crate) unknown: u64,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct UsageFilter {
    /// The first day.
    pub(crate) since: Option<Date>,
    /// The last day.
    pub(crate) until: Option<Date>,
    pub(crate) gateway: Option<String>,
    pub(crate) account: AccountFilter,
    pub(crate) campaign: Option<String>,
}

pub(super) fn read(tx: &mut Tx, filter: &UsageFilter, zone: &TimeZone) -> Result<Vec<Usage>> {
    // These only spare the database some work. They are left out at the ends of the calendar.
    let since = filter.since.and_then(|day| start_of(day, zone));
    let until = filter.until.and_then(|day| end_of(day, zone));
    let query = (filter.account.narrow(Query::new(SELECT)))
        // An account is the owner of its messages, and owners have an index.
        .and_if("m.owner =", filter.account.name())
        .and("w.outcome <> 'refused'")
        .and_if("w.gateway =", filter.gateway.as_ref())
        .and_if("m.campaign =", filter.campaign.as_ref())
        .between("w.written_at", since, until)
        .then("GROUP BY 1, 2, 3, 6");

    let days = filter.since.unwrap_or(Date::MIN)..=filter.until.unwrap_or(Date::MAX);
    let mut sums = BTreeMap::<_, (u64, u64)>::new();
    for row in query.rows(tx)? {
        let day = zone.to_datetime(sql::time(&row, 0)?).date();
        if days.contains(&day) {
            let key = (day, row.get(1)?, row.get(5)?, row.get(2)?);
            let (accepted, unknown) = sums.entry(key).or_default();
            *accepted += row.get::<u64>(3)?;
            *unknown += row.get::<u64>(4)?;
        }
    }
    let usage = |((day, gateway, account, campaign), (accepted, unknown))| Usage {
        day,
        gateway,
        account,
        campaign,
        accepted,
        unknown,
    };
    Ok(sums.into_iter().map(usage).collect())
}
