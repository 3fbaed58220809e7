//! `history`.

use anyhow::Result;
use clap::Args;
use serde::Serialize;

use super::context::{Context, Exit};
use super::filter::FilterFlags;
use super::listing::{Fields, Format, FormatFlag, Listing};
use super::lookup::{find_campaign, find_message};
use super::output::{self, counted, notice};
use crate::export;
use crate::language::Language;
use crate::message::{MessageId, Status};
use crate::service::Service;
use crate::storage::read::{Filter, Order, Submission};

/// The statuses that a message may have before it ends.
const WAITING: [Status; 5] = [
    Status::Scheduled,
    Status::Queued,
    Status::Sending,
    Status::Exhausted,
    Status::Unknown,
];

pub(super) const MESSAGE: Fields = Fields {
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
        "paused",
        "account",
        "flash",
        "waiting_for",
        "callback_url",
    ],
};

const PART: Fields = Fields {
    table: &[
        "message",
        "part",
        "written_at",
        "gateway",
        "gateway_id",
        "outcome",
        "report",
        "raw_report",
    ],
    all: &[
        "message",
        "part",
        "attempt",
        "gateway",
        "gateway_id",
        "written_at",
        "answered_at",
        "outcome",
        "error",
        "report",
        "reported_at",
        "raw_report",
    ],
};

#[derive(Serialize)]
struct Part {
    message: MessageId,
    #[serde(flatten)]
    submission: Submission,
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
    /// List each write of the messages' parts, with its answer and its report
    #[arg(long)]
    parts: bool,
}

impl History {
    pub(super) fn run(self, context: &Context) -> Result<Exit> {
        let service = context.service()?;
        let records = service.records();
        let (format, zone) = (self.format.resolve(context), &service.settings().timezone);
        if let Some((name, account)) = self.filter.whole_campaign()
            && (format == Format::Xlsx && self.limit.is_none() && !self.parts)
        {
            let (campaign, locale) = (
                find_campaign(&service, name, account)?,
                (Language::English, zone),
            );
            return export::write(&records, &campaign, locale, output::binary()?)
                .map(|()| Exit::Done);
        }
        let mut filter = self.filter.resolve(&service)?;
        // Whoever names a status that is not final, or a carrier's id, wants those messages too.
        filter.finished = filter.statuses.is_empty() && filter.gateway_id.is_none();
        let listed: Box<dyn Iterator<Item = _>> = match (self.id, self.limit) {
            (Some(id), _) => Box::new([Ok(find_message(&service, id)?)].into_iter()),
            (None, Some(_)) => Box::new(records.each_message(&filter, Order::NewestFirst)),
            (None, None) => Box::new(records.each_message(&filter, Order::OldestFirst)),
        };

        let fields = if self.parts { &PART } else { &MESSAGE };
        let mut listing = Listing::begin(format, fields, zone)?;
        for message in listed.take(self.limit.unwrap_or(usize::MAX)) {
            if self.parts {
                let message = message?.id;
                for submission in records.timeline(message)? {
                    listing.add(&Part {
                        message,
                        submission,
                    })?;
                }
            } else {
                listing.add(&message?)?;
            }
            if listing.is_unread() {
                break;
            }
        }
        listing.finish()?;
        if filter.finished && self.id.is_none() {
            point_out_waiting(&service, filter)?;
        }
        Ok(Exit::Done)
    }
}

/// Whoever exports a campaign, or looks for one recipient's messages, expects to see them all.
fn point_out_waiting(service: &Service, mut filter: Filter) -> Result<()> {
    if filter.campaign.is_none() && filter.to.is_none() && filter.reference.is_none() {
        return Ok(());
    }
    let records = service.records();
    let listed = records.counts(&filter)?;
    filter.finished = false;
    let left_out = records
        .counts(&filter)?
        .iter()
        .filter_map(|(status, all)| {
            let may_wait = WAITING.contains(&status);
            Some((
                status,
                all.checked_sub(listed.of(status))
                    .filter(|&n| n > 0 && may_wait)?,
            ))
        })
        .collect::<Vec<_>>();
    if !left_out.is_empty() {
        let count = counted(
            left_out.iter().map(|(_, count)| count).sum(),
            "waiting message",
        );
        let statuses: Vec<_> = left_out.iter().map(|(status, _)| status.as_str()).collect();
        notice!(
            "Left out: {count}. To list those, add --status {}",
            statuses.join(",")
        );
    }
    Ok(())
}
