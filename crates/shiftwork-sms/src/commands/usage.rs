//! `usage`.

use anyhow::Result;
use clap::Args;
use indicatif::HumanCount;
use jiff::civil::Date;
use serde_json::json;

use super::context::{Context, Exit};
use super::listing::{Fields, FormatFlag, Listing};
use super::lookup::check_campaign;
use super::output::counted;
use crate::storage::read::UsageFilter;

const FIELDS: Fields = Fields::all(&["day", "gateway", "campaign", "accepted", "unknown"]);

#[derive(Args)]
pub(super) struct Usage {
    /// Only this campaign's parts
    #[arg(long, value_name = "NAME")]
    campaign: Option<String>,
    /// Only this gateway's parts
    #[arg(long, value_name = "NAME")]
    gateway: Option<String>,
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
            gateway,
            since,
            until,
            format,
        } = self;
        let service = context.service()?;
        let records = service.records();
        check_campaign(&service, campaign.as_deref())?;
        let zone = &service.settings().timezone;
        let rows = records.usage(
            &UsageFilter {
                since,
                until,
                gateway,
                campaign,
            },
            zone,
        )?;

        let mut listing = Listing::begin(format.resolve(context), &FIELDS, zone)?;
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
