//! The flags that choose messages for `status` and `history`.

use anyhow::{Context, Result, anyhow};
use clap::Args;
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::lookup::whose;
use crate::message::Status;
use crate::service::Service;
use crate::settings::{Priority, Settings};
use crate::storage::read::Filter;
use crate::time::{parse_end, parse_moment};

#[derive(Args, Default, PartialEq)]
pub(super) struct FilterFlags {
    /// Only this campaign's messages
    #[arg(long, value_name = "NAME")]
    campaign: Option<String>,
    /// Only this account's messages
    #[arg(long, value_name = "NAME")]
    account: Option<String>,
    /// Only messages whose last attempt was on this gateway, or whose next is to be
    #[arg(long, value_name = "NAME")]
    gateway: Option<String>,
    /// Only messages with a part to which the carrier gave this id
    #[arg(long, value_name = "ID")]
    gateway_id: Option<String>,
    /// Only messages with this error code
    #[arg(long, value_name = "CODE")]
    error: Option<String>,
    /// Only these statuses, separated by commas
    #[arg(long, value_delimiter = ',')]
    status: Vec<Status>,
    /// Only messages to this number
    #[arg(long, value_name = "NUMBER")]
    to: Option<String>,
    /// Only messages with this reference
    #[arg(long)]
    reference: Option<String>,
    /// Only this priority
    #[arg(long, value_enum)]
    priority: Option<Priority>,
    /// Only messages stored from this date or time on
    #[arg(long, value_name = "TIME")]
    since: Option<String>,
    /// Only messages stored before this time, or up to the end of this date
    #[arg(long, value_name = "TIME")]
    until: Option<String>,
}

impl FilterFlags {
    /// The campaign and its account, if nothing else narrows the choice.
    pub(super) fn whole_campaign(&self) -> Option<(&str, Option<&str>)> {
        let whole = Self {
            campaign: self.campaign.clone(),
            account: self.account.clone(),
            ..Self::default()
        };
        Some((self.campaign.as_deref()?, self.account.as_deref())).filter(|_| *self == whole)
    }

    pub(super) fn resolve(self, service: &Service) -> Result<Filter> {
        let settings = service.settings();
        let to = self
            .to
            .map(|to| settings.numbering.parse_any(&to))
            .transpose();
        Ok(Filter {
            statuses: self.status,
            to: to.context("--to")?.map(|to| to.handset().into()),
            account: whose(service, self.campaign.as_deref(), self.account.as_deref())?,
            campaign: self.campaign,
            gateway: self.gateway,
            gateway_id: self.gateway_id,
            reference: self.reference,
            error_code: self.error,
            priority: self.priority,
            since: time_flag("--since", &self.since, parse_moment, settings)?,
            until: time_flag("--until", &self.until, parse_end, settings)?,
            ..Filter::default()
        })
    }
}

/// The value of a flag that holds a time, which may be a local one.
pub(super) fn time_flag(
    flag: &str,
    typed: &Option<String>,
    parse: fn(&str, &TimeZone) -> Result<Timestamp, String>,
    settings: &Settings,
) -> Result<Option<Timestamp>> {
    let time = typed.as_ref().map(|typed| parse(typed, &settings.timezone));
    time.transpose().map_err(|cause| anyhow!("{flag}: {cause}"))
}
