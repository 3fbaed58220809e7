//! `history`.

use anyhow::Result;
use clap::Args;

use super::context::{Context, Exit};
use super::filter::FilterFlags;
use super::listing::{Fields, FormatFlag, Listing};
use super::lookup::{check_campaign, find_message};
use crate::message::MessageId;
use crate::records::Order;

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
    ],
};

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
        let records = service.records();
        let mut filter = self.filter.resolve(service.settings())?;
        check_campaign(&service, filter.campaign.as_deref())?;
        // Whoever names a status that is not final wants to see those messages too.
        filter.finished = filter.statuses.is_empty();
        let listed: Box<dyn Iterator<Item = _>> = match (self.id, self.limit) {
            (Some(id), _) => Box::new([Ok(find_message(&service, id)?)].into_iter()),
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
