//! `webhook`, and what `status` and `check` say of receivers that fail.

use anyhow::{Result, bail, ensure};
use clap::{Args, Subcommand};
use jiff::tz::TimeZone;
use serde_json::json;

use super::context::{Context, Exit};
use super::filter::time_flag;
use super::listing::{Fields, FormatFlag, Listing};
use super::lookup::whose;
use super::output::{counted, printable};
use crate::message::MessageId;
use crate::service::Service;
use crate::settings::Secrets;
use crate::storage::read::{Order, Paging};
use crate::time::{local, parse_end, parse_moment};
use crate::webhook::{self, Backlog, Event, Filter, Receiver, State};

/// How many events are read, or sent again, in one transaction.
const PAGE: usize = 250;

const EVENT: Fields = Fields {
    table: &[
        "id",
        "created_at",
        "type",
        "message",
        "receiver",
        "state",
        "attempts",
        "error",
    ],
    all: &[
        "id",
        "type",
        "state",
        "receiver",
        "account",
        "message",
        "url",
        "attempts",
        "error",
        "created_at",
        "tried_at",
        "body",
    ],
};

#[derive(Subcommand)]
pub(super) enum Webhook {
    /// List events, with what became of them
    List {
        #[command(flatten)]
        filter: EventFlags,
        #[command(flatten)]
        format: FormatFlag,
        /// Only the newest N, newest first
        #[arg(long, value_name = "N")]
        limit: Option<usize>,
    },
    /// Have `serve` deliver events again, now
    #[command(arg_required_else_help = true)]
    Resend {
        /// These events
        #[arg(value_name = "ID", conflicts_with = "EventFlags")]
        ids: Vec<String>,
        #[command(flatten)]
        filter: EventFlags,
    },
    /// Post a signed `webhook.test` event from this process, and show the answer
    Test {
        /// To where this account's events go
        #[arg(long, value_name = "NAME")]
        account: Option<String>,
    },
}

#[derive(Args, Default, PartialEq)]
pub(super) struct EventFlags {
    /// Only events in this state
    #[arg(long, value_enum)]
    state: Option<State>,
    /// Only this account's events
    #[arg(long, value_name = "NAME")]
    account: Option<String>,
    /// Only the events of this message
    #[arg(long, value_name = "ID")]
    message: Option<MessageId>,
    /// Only events from this date or time on
    #[arg(long, value_name = "TIME")]
    since: Option<String>,
    /// Only events before this time, or up to the end of this date
    #[arg(long, value_name = "TIME")]
    until: Option<String>,
}

impl Webhook {
    pub(super) fn run(self, context: &Context) -> Result<Exit> {
        match self {
            Self::List {
                filter,
                format,
                limit,
            } => list(context, filter, &format, limit),
            Self::Resend { ids, filter } => resend(context, ids, filter),
            Self::Test { account } => test(context, account.as_deref()),
        }
    }
}

impl EventFlags {
    fn resolve(self, service: &Service) -> Result<Filter> {
        let settings = service.settings();
        // A mistyped name must not look like an account with no events.
        whose(service, None, self.account.as_deref())?;
        Ok(Filter {
            state: self.state,
            account: self.account,
            message: self.message,
            since: time_flag("--since", &self.since, parse_moment, settings)?,
            until: time_flag("--until", &self.until, parse_end, settings)?,
        })
    }
}

/// The receivers that have failed to take an event which still waits, or has expired.
pub(super) fn failing(service: &Service) -> Result<Vec<Backlog>> {
    let mut backlogs = service.store().read(webhook::backlogs)?;
    backlogs.retain(|it| it.error.is_some() || it.expired > 0);
    Ok(backlogs)
}

pub(super) fn describe_backlog(context: &Context, backlog: &Backlog, zone: &TimeZone) -> String {
    let mut sentences = Vec::new();
    if let (Some(error), Some(failed_at), Some(oldest_at)) =
        (&backlog.error, backlog.failed_at, backlog.oldest_at)
    {
        sentences.push(format!(
            "failing, last at {}: {}. {} waiting, since {}",
            local(failed_at, zone),
            printable(error),
            counted(backlog.waiting, "event"),
            local(oldest_at, zone),
        ));
    }
    if backlog.expired > 0 {
        sentences.push(format!(
            "{} expired. To send them again: {}",
            counted(backlog.expired, "event"),
            context.suggest(&["webhook", "resend", "--state", "expired"])
        ));
    }
    sentences.join(". ")
}

fn list(
    context: &Context,
    flags: EventFlags,
    format: &FormatFlag,
    limit: Option<usize>,
) -> Result<Exit> {
    let service = context.service()?;
    let (filter, zone) = (flags.resolve(&service)?, &service.settings().timezone);
    let order = limit.map_or(Order::OldestFirst, |_| Order::NewestFirst);
    let mut left = limit.unwrap_or(usize::MAX);
    let mut listing = Listing::begin(format.resolve(context), &EVENT, zone)?;
    each_page(&service, &filter, order, |events| {
        for event in events.iter().take(left) {
            listing.add(event)?;
        }
        left = left.saturating_sub(events.len());
        Ok(left > 0 && !listing.is_unread())
    })?;
    listing.finish()?;
    Ok(Exit::Done)
}

fn resend(context: &Context, mut ids: Vec<String>, flags: EventFlags) -> Result<Exit> {
    let service = context.service()?;
    let again =
        |ids: Vec<String>| (service.store().write(move |tx| webhook::resend(tx, &ids))).wait();
    let mut count = 0;
    if ids.is_empty() {
        let is_chosen = flags != EventFlags::default();
        ensure!(
            is_chosen,
            "name some events, or choose them as with --state"
        );
        let filter = flags.resolve(&service)?;
        each_page(&service, &filter, Order::OldestFirst, |events| {
            count += again(events.into_iter().map(|event| event.id).collect())?;
            Ok(true)
        })?;
    } else {
        ids.sort();
        ids.dedup();
        let named = ids.len() as u64;
        count = again(ids)?;
        if count < named {
            let (missing, found) = (counted(named - count, "event"), counted(count, "other"));
            bail!("{missing} could not be found, and {found} will be sent again");
        }
    }
    let words = format!("{} will be sent again by `serve`", counted(count, "event"));
    context.result(&json!({ "events": count }), words)?;
    Ok(Exit::Done)
}

fn test(context: &Context, account: Option<&str>) -> Result<Exit> {
    let settings = context.settings(Secrets::Needed)?;
    if let Some(name) = account {
        let is_known = settings.account(account).is_some();
        ensure!(is_known, "there is no [account] called {name:?}");
    }
    let receiver = Receiver::of(settings.account(account));
    ensure!(
        receiver.webhook(&settings).is_some(),
        "there is no [webhook] in the settings. For an account's own, give --account"
    );
    let sent = webhook::send_test(&settings, &receiver);
    let error = sent.as_ref().err().map(ToString::to_string);
    let words = match &error {
        None => format!("{receiver} took the event"),
        Some(error) => format!("{receiver} did not take the event: {}", printable(error)),
    };
    let value = json!({"receiver": receiver, "ok": sent.is_ok(), "error": error});
    context.result(&value, words)?;
    Ok(Exit::done_if(sent.is_ok()))
}

/// Reads pages for as long as there are any, and `take` asks for more.
fn each_page(
    service: &Service,
    filter: &Filter,
    order: Order,
    mut take: impl FnMut(Vec<Event>) -> Result<bool>,
) -> Result<()> {
    let mut paging = Paging {
        order,
        after: None,
        limit: PAGE,
    };
    loop {
        let events = (service.store()).read(|tx| webhook::list(tx, filter, &paging))?;
        let is_full = events.len() == PAGE;
        paging.after = events.last().map(|event| event.row);
        if !take(events)? || !is_full {
            return Ok(());
        }
    }
}
