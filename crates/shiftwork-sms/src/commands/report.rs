//! `status`, `history` and `usage`.

use std::fmt::Write;

use anyhow::{Context as _, Result, ensure};
use clap::Args;
use indicatif::HumanCount;
use jiff::civil::Date;
use serde_json::json;

use super::context::{Context, Exit};
use super::filter::FilterFlags;
use super::listing::{Fields, FormatFlag, Listing, shown};
use super::output::{count_lines, counted, printable};
use super::pauses::{describe_pause, pause_json};
use crate::message::MessageId;
use crate::records::{Filter, Message, Order, Paging, Records, UsageFilter};
use crate::service::Service;
use crate::time::local;

const MESSAGE: Fields = Fields {
    table: &[
        "id",
        "created_at",
        "to",
        "status",
        "parts",
        "error_code",
        "text",
    ],
    all: &[
        "id",
        "to",
        "from",
        "text",
        "status",
        "priority",
        "parts",
        "attempts",
        "possible_duplicate",
        "error",
        "error_code",
        "gateway",
        "campaign",
        "reference",
        "key",
        "created_at",
        "send_at",
        "expires_at",
        "sent_at",
        "finished_at",
        "updated_at",
    ],
};
const USAGE_FIELDS: &[&str] = &["day", "gateway", "campaign", "accepted", "unknown"];
const USAGE: Fields = Fields {
    table: USAGE_FIELDS,
    all: USAGE_FIELDS,
};
const RECENT_CAMPAIGNS: usize = 10;

#[derive(Args)]
pub(super) struct Status {
    /// Show this message, with each write of its parts
    #[arg(conflicts_with = "FilterFlags")]
    id: Option<MessageId>,
    #[command(flatten)]
    filter: FilterFlags,
}

impl Status {
    pub(super) fn run(self, context: &Context) -> Result<Exit> {
        let service = context.service()?;
        let records = Records::new(service.store().clone());
        match self.id {
            Some(id) => show_message(context, &service, &records, id)?,
            None => {
                let filter = self.filter.resolve(service.settings())?;
                show_counts(context, &service, &records, &filter)?;
            }
        }
        Ok(Exit::Done)
    }
}

fn show_message(
    context: &Context,
    service: &Service,
    records: &Records,
    id: MessageId,
) -> Result<()> {
    let zone = &service.settings().timezone;
    let message = find_message(records, id)?;
    let fields = serde_json::to_value(&message)?;
    let mut words = String::new();
    for field in MESSAGE.all.iter().filter(|field| !fields[field].is_null()) {
        writeln!(words, "{field:<19} {}", shown(field, &fields[field], zone))?;
    }
    words.push('\n');
    for write in records.timeline(id)? {
        let when = local(write.written_at, zone);
        let what = format!(
            "part {} to {}: {}",
            write.part, write.gateway, write.outcome
        );
        let details: Vec<_> = [write.gateway_id, write.error, write.report]
            .into_iter()
            .flatten()
            .collect();
        writeln!(words, "{when}  {what}  {}", printable(&details.join(", ")))?;
    }
    context.result(&message, words)
}

fn show_counts(
    context: &Context,
    service: &Service,
    records: &Records,
    filter: &Filter,
) -> Result<()> {
    check_campaign(records, filter.campaign.as_deref())?;
    let counts = records.counts(filter)?;
    let mut words = format!(
        "{}\n{}",
        counted(counts.total(), "message"),
        count_lines(&counts)
    );

    let campaigns = match &filter.campaign {
        Some(name) => records.campaign(name)?.into_iter().collect(),
        None => {
            records
                .campaigns(&Paging {
                    limit: RECENT_CAMPAIGNS,
                    ..Paging::default()
                })?
                .items
        }
    };
    for campaign in &campaigns {
        let begun = local(campaign.created_at, &service.settings().timezone);
        let size = counted(campaign.total, "message");
        writeln!(
            words,
            "Campaign {:?}: {}, {size}, begun {begun}",
            campaign.name, campaign.state
        )?;
    }
    let mut pauses = Vec::new();
    for pause in service.pauses()? {
        writeln!(words, "{}", describe_pause(context, &pause))?;
        pauses.push(pause_json(&pause));
    }
    let value = json!({"total": counts.total(), "counts": counts, "campaigns": campaigns, "pauses": pauses});
    context.result(&value, words)
}

pub(super) fn find_message(records: &Records, id: MessageId) -> Result<Message> {
    records
        .message(id)?
        .with_context(|| format!("there is no message {id}"))
}

/// A mistyped name must not look like a campaign with nothing in it.
pub(super) fn check_campaign(records: &Records, name: Option<&str>) -> Result<()> {
    if let Some(name) = name {
        ensure!(
            records.campaign(name)?.is_some(),
            "there is no campaign {name:?}"
        );
    }
    Ok(())
}

#[derive(Args)]
pub(super) struct History {
    /// Only this message
    #[arg(conflicts_with = "FilterFlags")]
    id: Option<MessageId>,
    #[command(flatten)]
    filter: FilterFlags,
    #[command(flatten)]
    format: FormatFlag,
    /// Only the newest N, newest first
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
}

impl History {
    pub(super) fn run(self, context: &Context) -> Result<Exit> {
        let service = context.service()?;
        let records = Records::new(service.store().clone());
        let mut filter = self.filter.resolve(service.settings())?;
        check_campaign(&records, filter.campaign.as_deref())?;
        // Whoever names a status that is not final wants to see those messages too.
        filter.finished = filter.statuses.is_empty();
        let listed: Box<dyn Iterator<Item = _>> = match (self.id, self.limit) {
            (Some(id), _) => Box::new([Ok(find_message(&records, id)?)].into_iter()),
            (None, Some(_)) => Box::new(records.each_message(&filter, Order::NewestFirst)),
            (None, None) => Box::new(records.each_message(&filter, Order::OldestFirst)),
        };

        let zone = &service.settings().timezone;
        let mut listing = Listing::begin(self.format.resolve(context), &MESSAGE, zone)?;
        for message in listed.take(self.limit.unwrap_or(usize::MAX)) {
            listing.add(&message?)?;
            if listing.is_unread() {
                break;
            }
        }
        listing.finish().map(|()| Exit::Done)
    }
}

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
        let records = Records::new(service.store().clone());
        check_campaign(&records, campaign.as_deref())?;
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

        let mut listing = Listing::begin(format.resolve(context), &USAGE, zone)?;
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
