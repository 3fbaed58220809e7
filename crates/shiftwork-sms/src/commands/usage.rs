//! `usage`.

use anyhow::Result;
use clap::Args;
use indicatif::HumanCount;
use jiff::civil::Date;
use serde_json::json;

use super::context::{Context, Exit};
use super::listing::{Fields, FormatFlag, Listing};
use super::lookup::whose;
use super::output::counted;
use crate::storage::read::UsageFilter;

const FIELDS: Fields = Fields::all(&["day", "gateway", "campaign", "accepted", "unknown"]);

const WITH_ACCOUNT: Fields = Fields::all(&[
    "day", "gateway", "campaign", "accepted", "unknown", "account",
]);

#[derive(Args)]
pub(super) struct Usage {
    /// Only this campaign's parts
    #[arg(long, value_name = "NAME")]
    campaign: Option<String>,
    /// Only this account's parts
    #[arg(long, value_name = "NAME")]
    account: Option<String>,
    /// Only this gateway's parts
    #[arg(long, value_name = "NAME")]
    gateway: Option<String>,
    /// Only this month, as 2026-12
    #[arg(long, value_parser = first_day, conflicts_with_all = ["since", "until"])]
    month: Option<Date>,
    /// The first day to count, as 2026-12-01
    #[arg(long, value_name = "DAY")]
    since: Option<Date>,
    /// The last day to count
    #[arg(long, value_name = "DAY")]
    until: Option<Date>,
    #[command(flatten)]
    format: FormatFlag,
}

impl Usage {
    pub(super) fn run(self, context: &Context) -> Result<Exit> {
        let Self {
            campaign,
            account,
            month,
            gateway,
            since,
            until,
            format,
        } = self;
        let service = context.service()?;
        let records = service.records();
        let account = whose(&service, campaign.as_deref(), account.as_deref())?;
        let zone = &service.settings().timezone;
        let rows = records.usage(
            &UsageFilter {
                since: month.or(since),
                until: month.map(Date::last_of_month).or(until),
                account,
                gateway,
                campaign,
            },
            zone,
        )?;

        let has_accounts =
            !service.settings().accounts.is_empty() || rows.iter().any(|row| row.account.is_some());
        let fields = if has_accounts { &WITH_ACCOUNT } else { &FIELDS };
        let mut listing = Listing::begin(format.resolve(context), fields, zone)?;
        rows.iter().try_for_each(|row| listing.add(row))?;
        let accepted: u64 = rows.iter().map(|row| row.accepted).sum();
        let unknown: u64 = rows.iter().map(|row| row.unknown).sum();
        let words = format!(
            "\n{} accepted, and {} of unknown outcome.\n",
            counted(accepted, "part"),
            HumanCount(unknown)
        );
        listing.finish_with(&json!({"accepted": accepted, "unknown": unknown}), &words)?;
        Ok(Exit::Done)
    }
}

fn first_day(month: &str) -> Result<Date, &'static str> {
    format!("{month}-01")
        .parse()
        .or(Err("write a month as 2026-12"))
}
