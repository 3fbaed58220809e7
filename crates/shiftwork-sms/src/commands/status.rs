//! `status`.

use std::fmt::Write;

use anyhow::Result;
use clap::Args;
use indicatif::{HumanCount, HumanDuration};
use jiff::tz::TimeZone;
use serde_json::json;

use super::context::{Context, Exit};
use super::filter::FilterFlags;
use super::history::MESSAGE;
use super::listing::shown;
use super::lookup::find_message;
use super::output::{count_lines, counted, printable};
use super::pauses::{describe_pause, describe_paused_message, pause_json};
use super::webhook;
use crate::message::{CampaignId, MessageId};
use crate::service::Service;
use crate::storage::read::{Campaign, Filter, Paging};
use crate::storage::write::outages;
use crate::time::local;

const RECENT_CAMPAIGNS: usize = 10;

#[derive(Args)]
pub(super) struct ShowStatus {
    /// Show this message, with each write of its parts
    #[arg(conflicts_with = "FilterFlags")]
    id: Option<MessageId>,
    #[command(flatten)]
    filter: FilterFlags,
}

impl ShowStatus {
    pub(super) fn run(self, context: &Context) -> Result<Exit> {
        let service = context.service()?;
        match self.id {
            Some(id) => show_message(context, &service, id)?,
            None => {
                let filter = self.filter.resolve(&service)?;
                show_counts(context, &service, &filter)?;
            }
        }
        Ok(Exit::Done)
    }
}

fn show_message(context: &Context, service: &Service, id: MessageId) -> Result<()> {
    let zone = &service.settings().timezone;
    let message = find_message(service, id)?;
    let fields = serde_json::to_value(&message)?;
    let mut words = String::new();
    for field in MESSAGE.all.iter().filter(|field| !fields[field].is_null()) {
        writeln!(words, "{field:<19} {}", shown(field, &fields[field], zone))?;
    }
    words.push('\n');
    for write in service.records().timeline(id)? {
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
        if let Some((at, report)) = write.reported_at.zip(write.raw_report) {
            let (when, report) = (local(at, zone), printable(&report));
            writeln!(words, "{when}  part {} reported: {report}", write.part)?;
        }
    }
    if message.paused {
        words += &describe_paused_message(context, id);
    }
    context.result(&message, words)
}

fn show_counts(context: &Context, service: &Service, filter: &Filter) -> Result<()> {
    let records = service.records();
    let counts = records.counts(filter)?;
    let mut words = format!(
        "{}\n{}",
        counted(counts.total(), "message"),
        count_lines(&counts)
    );

    let account = filter.account.name();
    let campaigns = match &filter.campaign {
        Some(name) => records
            .campaign(&CampaignId::new(account, name))?
            .into_iter()
            .collect(),
        None => {
            records
                .campaigns(
                    account,
                    &Paging {
                        limit: RECENT_CAMPAIGNS,
                        ..Paging::default()
                    },
                )?
                .items
        }
    };
    for campaign in &campaigns {
        writeln!(
            words,
            "{}",
            describe_campaign(campaign, &service.settings().timezone)
        )?;
    }
    let mut pauses = Vec::new();
    for pause in service.pauses()? {
        writeln!(words, "{}", describe_pause(context, &pause))?;
        pauses.push(pause_json(&pause));
    }
    let mut value = json!({"total": counts.total(), "counts": counts, "campaigns": campaigns, "pauses": pauses});
    let mut unable = service.store().read(outages::all)?;
    unable.sort();
    for (name, time) in &unable {
        let time = HumanDuration(*time);
        writeln!(
            words,
            "Gateway {name}: unable to send for {time}. The log says why"
        )?;
    }
    value["unable_gateways"] = unable.into_iter().map(|(name, _)| name).collect();
    let mut backlogs = webhook::failing(service)?;
    backlogs.retain(|it| {
        account.is_none() || it.receiver.account().is_none_or(|it| Some(it) == account)
    });
    for backlog in &backlogs {
        let trouble = webhook::describe_backlog(context, backlog, &service.settings().timezone);
        writeln!(words, "Receiver {}: {trouble}", backlog.receiver)?;
    }
    value["webhooks"] = json!(backlogs);
    if let Some(account) = service.settings().account(account) {
        for quota in records.quotas(account, &service.settings().timezone)? {
            let (period, used, limit) = (quota.period, quota.used, quota.limit);
            value["quotas"][period] = json!({"used": used, "limit": limit});
            if let Some(limit) = limit {
                let (used, limit) = (HumanCount(used), counted(limit.into(), "part"));
                writeln!(words, "Used of the {period} quota: {used} of {limit}")?;
            }
        }
    }
    context.result(&value, words)
}

fn describe_campaign(campaign: &Campaign, zone: &TimeZone) -> String {
    let state = match (campaign.state, campaign.send_at) {
        ("running", Some(time)) => format!("scheduled for {}", local(time, zone)),
        (state, Some(time)) => format!("{state}, scheduled for {}", local(time, zone)),
        (state, None) => state.to_owned(),
    };
    let (size, stored) = (
        counted(campaign.total, "message"),
        local(campaign.created_at, zone),
    );
    format!(
        "Campaign {}: {state}, {size}, stored {stored}",
        campaign.id()
    )
}
