//! Reads what is stored, for the commands, the HTTP API and the console alike.
//!
//! Each call reads one snapshot, on the calling thread. The messages of an import that has not
//! been committed are never shown or counted.

mod account;
mod campaign;
mod counts;
mod inbound;
mod message;
mod page;
mod remaining;
mod result;
mod search;
mod sql;
mod timeline;
mod usage;
mod waiting;
mod waiting_age;

use std::collections::HashMap;
use std::iter;
use std::sync::Arc;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use shiftwork_store::{Result, Store};

pub(crate) use self::account::AccountFilter;
pub(crate) use self::campaign::Campaign;
pub(crate) use self::counts::Counts;
pub(crate) use self::inbound::{Inbound, InboundFilter};
pub(crate) use self::message::Message;
pub(crate) use self::page::{Order, Page, Paging};
pub(crate) use self::remaining::Remaining;
pub(crate) use self::result::{FileColumns, ResultRow, RowOutcome};
pub(crate) use self::search::Filter;
pub(crate) use self::timeline::Submission;
pub(crate) use self::usage::{Usage, UsageFilter};
pub(crate) use self::waiting::WaitingFor;
use super::write::Context;
use super::write::quota::{Charges, Quota};
use crate::message::{CampaignId, MessageId};
use crate::recipient::Numbering;
use crate::settings::Account;

#[derive(Clone)]
pub(crate) struct Records {
    store: Store,
    context: Arc<Context>,
    numbering: Numbering,
}

impl Records {
    pub(crate) fn new(store: Store, context: &Arc<Context>) -> Self {
        Self {
            store,
            context: context.clone(),
            numbering: context.settings.numbering,
        }
    }

    /// Of one campaign, or of everything.
    pub(crate) fn remaining(&self, campaign: Option<&CampaignId>) -> Result<Remaining> {
        self.store.read(|tx| remaining::of_many(tx, campaign))
    }

    pub(crate) fn remaining_of_one(&self, id: MessageId) -> Result<Remaining> {
        self.store.read(|tx| remaining::of_one(tx, id))
    }

    pub(crate) fn message(&self, id: MessageId) -> Result<Option<Message>> {
        self.store.read(|tx| {
            let mut found = Message::read(tx, self.numbering, &[id])?;
            waiting::explain(tx, &self.context.settings, &mut found).map(|()| found.pop())
        })
    }

    /// The messages that `owner` stored under these idempotency keys. With no keys, it does not
    /// block.
    pub(crate) fn messages_by_key(
        &self,
        owner: Option<&str>,
        keys: &[&str],
    ) -> Result<HashMap<String, Message>> {
        if keys.is_empty() {
            return Ok(HashMap::new());
        }
        let messages = self.store.read(|tx| {
            let mut found = Message::read_by_key(tx, self.numbering, owner, keys)?;
            waiting::explain(tx, &self.context.settings, &mut found).map(|()| found)
        })?;
        let keyed = |message: Message| Some((message.key.clone()?, message));
        Ok(messages.into_iter().filter_map(keyed).collect())
    }

    /// Those of the messages that exist, in no order.
    pub(crate) fn messages_by_id(&self, ids: &[MessageId]) -> Result<Vec<Message>> {
        self.store.read(|tx| Message::read(tx, self.numbering, ids))
    }

    /// Each write of one of the message's parts, oldest first.
    pub(crate) fn timeline(&self, id: MessageId) -> Result<Vec<Submission>> {
        self.store.read(|tx| timeline::read(tx, id))
    }

    pub(crate) fn messages(&self, filter: &Filter, paging: &Paging) -> Result<Page<Message>> {
        self.store.read(|tx| {
            let mut page = search::page(tx, self.numbering, filter, paging)?;
            waiting::explain(tx, &self.context.settings, &mut page.items).map(|()| page)
        })
    }

    /// Every match, read a page at a time, so that neither memory nor a snapshot is held for long.
    pub(crate) fn each_message(
        &self,
        filter: &Filter,
        order: Order,
    ) -> impl Iterator<Item = Result<Message>> {
        let mut paging = Some(Paging {
            order,
            after: None,
            limit: Paging::MAX_LIMIT,
        });
        let mut items = Vec::new().into_iter();
        iter::from_fn(move || {
            if items.as_slice().is_empty() {
                let current = paging.take()?;
                let page = match self.messages(filter, &current) {
                    Ok(page) => page,
                    Err(error) => return Some(Err(error)),
                };
                paging = page.next.map(|_| Paging {
                    after: page.next,
                    ..current
                });
                items = page.items.into_iter();
            }
            items.next().map(Ok)
        })
    }

    /// Cheap when the filter names no more than a campaign, an account and statuses. Otherwise it
    /// counts rows.
    pub(crate) fn counts(&self, filter: &Filter) -> Result<Counts> {
        self.store
            .read(|tx| search::count(tx, self.numbering, filter))
    }

    pub(crate) fn campaign(&self, id: &CampaignId) -> Result<Option<Campaign>> {
        self.store.read(|tx| campaign::read(tx, id))
    }

    /// The campaigns that a name may mean. Given no account, it means the one that belongs to
    /// none, and failing that any account's.
    pub(crate) fn campaigns_named(
        &self,
        name: &str,
        account: Option<&str>,
    ) -> Result<Vec<CampaignId>> {
        self.store.read(|tx| campaign::named(tx, name, account))
    }

    /// What an account has used today and this month.
    pub(crate) fn quotas(&self, account: &Account, zone: &TimeZone) -> Result<[Quota; 2]> {
        (self.store)
            .read(|tx| Ok(Charges::read(tx, &[&account.name])?.quotas(account, tx.now(), zone)))
    }

    /// The earliest time for which a message of the campaign that has not ended was scheduled.
    pub(crate) fn first_send_at(&self, campaign: &CampaignId) -> Result<Option<Timestamp>> {
        self.store.read(|tx| campaign::first_send_at(tx, campaign))
    }

    pub(crate) fn campaigns(
        &self,
        account: Option<&str>,
        paging: &Paging,
    ) -> Result<Page<Campaign>> {
        self.store.read(|tx| campaign::page(tx, account, paging))
    }

    pub(crate) fn inbound(&self, filter: &InboundFilter, paging: &Paging) -> Result<Page<Inbound>> {
        self.store
            .read(|tx| inbound::page(tx, self.numbering, filter, paging))
    }

    /// The parts to be paid for, by day in `zone`, gateway, account and campaign, in that order.
    pub(crate) fn usage(&self, filter: &UsageFilter, zone: &TimeZone) -> Result<Vec<Usage>> {
        self.store.read(|tx| usage::read(tx, filter, zone))
    }
}
