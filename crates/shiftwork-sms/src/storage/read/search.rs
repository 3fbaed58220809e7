//! Finds messages by filter.
//!
//! Every index slows sending, so there are few. The running totals make up for that: they tell
//! when there is nothing to find, and when a small index holds all that could match. A filter that
//! no index serves reads the table until its page is full.

use jiff::Timestamp;
use shiftwork_carrier::GatewayId;
use shiftwork_store::{Result, Tx, params};

use super::AccountFilter;
use super::counts::Counts;
use super::message::{Message, SELECT};
use super::page::{Page, Paging};
use super::sql::{self, Query};
use crate::message::{CampaignId, Status};
use crate::recipient::Numbering;
use crate::schema::{COMMITTED, IN_TROUBLE};
use crate::settings::Priority;

/// Up to this many unfinished messages, sorting them all beats searching history for them.
const FEW: u64 = 20_000;

/// Which messages are wanted: those that meet every condition given.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Filter {
    /// Any of these, or any at all when empty.
    pub(crate) statuses: Vec<Status>,
    /// A handset's key: parse what was typed first.
    pub(crate) to: Option<String>,
    pub(crate) campaign: Option<String>,
    pub(crate) gateway: Option<String>,
    /// The id that a gateway gave any of its parts, as typed.
    pub(crate) gateway_id: Option<String>,
    pub(crate) reference: Option<String>,
    pub(crate) error_code: Option<String>,
    pub(crate) account: AccountFilter,
    /// The name of an API key.
    pub(crate) owner: Option<String>,
    pub(crate) priority: Option<Priority>,
    /// Created at or after.
    pub(crate) since: Option<Timestamp>,
    /// Created before.
    pub(crate) until: Option<Timestamp>,
    /// Only those that have entered history.
    pub(crate) finished: bool,
}

pub(super) fn page(
    tx: &mut Tx,
    numbering: Numbering,
    filter: &Filter,
    paging: &Paging,
) -> Result<Page<Message>> {
    let (now, to) = (tx.now(), filter.spellings(numbering));
    let id_keys = filter.id_keys(tx)?;
    let read = |tx: &mut Tx, query: Query| {
        let page = filter
            .narrow(query, to.as_deref(), id_keys.as_deref())
            .page(paging);
        page.read(tx, |row| Message::from_row(row, numbering, now))
    };
    let found = if filter.statuses.is_empty() {
        read(tx, filter.source(SELECT, None))?
    } else {
        let campaign = filter.campaign.as_deref();
        let overall = Counts::read_as_stored(tx, None, &AccountFilter::Any)?;
        let in_reach = Counts::read_as_stored(tx, campaign, &filter.account)?;
        // A query for each status, as only that reads an index in the order of ids.
        let mut found = Vec::new();
        for status in Status::ALL {
            if filter.admits(status) && in_reach.of(stored(status)) > 0 {
                let query = filter.source(SELECT, index_for(status, &overall, &in_reach));
                found.extend(read(tx, with_status(query, status, now))?);
            }
        }
        found
    };
    Ok(paging.cut(found, |message| message.id.0))
}

pub(super) fn count(tx: &mut Tx, numbering: Numbering, filter: &Filter) -> Result<Counts> {
    let totalled = Filter {
        statuses: filter.statuses.clone(),
        campaign: filter.campaign.clone(),
        account: filter.account.clone(),
        ..Filter::default()
    };
    let counts = if *filter == totalled {
        Counts::read(tx, filter.campaign.as_deref(), &filter.account)?
            .iter()
            .collect()
    } else {
        let select = "SELECT CASE WHEN status = 'queued' AND send_at > $1 THEN 'scheduled' \
            ELSE status END, count(*) FROM sms_message";
        let (to, id_keys) = (filter.spellings(numbering), filter.id_keys(tx)?);
        let query = filter.source(select, None).bind(tx.now());
        let query = filter
            .narrow(query, to.as_deref(), id_keys.as_deref())
            .then("GROUP BY 1");
        query.read(tx, |row| Ok((sql::name(row, 0)?, row.get(1)?)))?
    };
    Ok((counts
        .into_iter()
        .filter(|&(status, _)| filter.admits(status)))
    .collect())
}

impl Filter {
    pub(crate) fn of(campaign: &CampaignId) -> Self {
        Self {
            campaign: Some(campaign.name.clone()),
            account: AccountFilter::Only(campaign.account.clone()),
            ..Self::default()
        }
    }

    /// An account is the owner of its messages, so the index of owners serves for it too.
    fn owner(&self) -> Option<&str> {
        self.owner.as_deref().or(self.account.name())
    }

    fn admits(&self, status: Status) -> bool {
        self.statuses.is_empty() || self.statuses.contains(&status)
    }

    /// Starts a query on the narrowest index. SQLite has no statistics to choose by.
    fn source<'a>(&self, select: &str, by_status: Option<&str>) -> Query<'a> {
        let index = (self.to.as_ref().map(|_| "recipient"))
            .or(self.reference.as_ref().map(|_| "reference"))
            .or(by_status)
            .or(self.campaign.as_ref().map(|_| "campaign"))
            .or(self.owner().map(|_| "owner"));
        // A carrier's id leads to the primary key.
        Query::new(&match index.filter(|_| self.gateway_id.is_none()) {
            Some(index) => format!("{select}\n--sqlite INDEXED BY sms_message_{index}"),
            None => format!("{select}\n--sqlite NOT INDEXED"),
        })
    }

    fn spellings(&self, numbering: Numbering) -> Option<Vec<String>> {
        self.to.as_ref().map(|to| numbering.spellings(to))
    }

    /// The keys under which the carrier's id may be stored. A report or a bill may give it in
    /// another base than the answer did, which is tried only if no part has it as it is.
    fn id_keys(&self, tx: &mut Tx) -> Result<Option<Vec<String>>> {
        let Some(typed) = &self.gateway_id else {
            return Ok(None);
        };
        let id = GatewayId::new(typed.trim().into());
        // Version 1 of the schema kept letter case in its keys.
        let keys = vec![id.key.clone(), id.exact_key().into()];
        let select =
            "SELECT 1 FROM sms_write WHERE id_key = ANY($1) AND id_key IS NOT NULL LIMIT 1";
        Ok(Some(match tx.query_opt(select, params![&keys])? {
            Some(_) => keys,
            None => id.keys_in_other_bases(),
        }))
    }

    /// Adds every condition but the status. The lists are from [`Self::spellings`] and
    /// [`Self::id_keys`].
    fn narrow<'a>(
        &'a self,
        mut query: Query<'a>,
        to: Option<&'a [String]>,
        id_keys: Option<&'a [String]>,
    ) -> Query<'a> {
        if id_keys.is_some() {
            query = (query.and("id IN (SELECT message FROM sms_write WHERE id_key IS NOT NULL"))
                .and_among("id_key", id_keys)
                .then(")");
        }
        let query = (self.account.narrow(query))
            .and_among("recipient", to)
            .and_if("campaign =", self.campaign.as_ref())
            .and_if("gateway =", self.gateway.as_ref())
            .and_if("reference =", self.reference.as_ref())
            .and_if("error_code =", self.error_code.as_ref())
            .and_if("owner =", self.owner())
            .and_if("priority =", self.priority.map(Priority::as_str))
            .between("created_at", self.since, self.until)
            .and(COMMITTED);
        if self.finished {
            query.and("finished_at IS NOT NULL")
        } else {
            query
        }
    }
}

/// The partial index that holds every message of this status, if it is worth reading.
fn index_for(status: Status, overall: &Counts, in_reach: &Counts) -> Option<&'static str> {
    match stored(status) {
        Status::Sent | Status::Delivered => None,
        Status::Queued | Status::Sending => {
            let live = [
                Status::Queued,
                Status::Sending,
                Status::Exhausted,
                Status::Unknown,
            ];
            let live: u64 = live.iter().map(|&status| overall.of(status)).sum();
            (live <= FEW).then_some("live")
        }
        _ => (overall.of(status) <= in_reach.total()).then_some("trouble"),
    }
}

/// A partial index is used only by a query that spells out its condition, however redundant.
fn with_status(query: Query<'_>, status: Status, now: i64) -> Query<'_> {
    let query = query.and(&format!("status = '{}'", stored(status)));
    match status {
        Status::Sent | Status::Delivered => query,
        Status::Sending => query.and("finished_at IS NULL"),
        Status::Scheduled => query
            .and("finished_at IS NULL")
            .and_if("send_at >", Some(now)),
        Status::Queued => {
            (query.and("finished_at IS NULL")).and_if("coalesce(send_at, 0) <=", Some(now))
        }
        _ => query.and(IN_TROUBLE),
    }
}

fn stored(status: Status) -> Status {
    match status {
        Status::Scheduled => Status::Queued,
        status => status,
    }
}
