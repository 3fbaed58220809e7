//! `pause`, `resume`, `cancel` and `retry`.

use anyhow::{Result, bail, ensure};
use clap::{ArgGroup, Args};
use indicatif::HumanCount;
use serde_json::json;

use super::context::{Context, Exit};
use super::lookup::{campaign_if_any, whose};
use super::output::{counted, notice};
use super::pauses::{describe, describe_pause};
use crate::message::{CampaignId, MessageId, Status};
use crate::service::{Change, Selection, Service, Tally, Target};

/// What to pause or resume.
#[derive(Args)]
#[command(group(ArgGroup::new("what")))]
pub(super) struct Hold {
    /// One message
    #[arg(group = "what")]
    id: Option<MessageId>,
    /// A campaign
    #[arg(long, group = "what", value_name = "NAME")]
    campaign: Option<String>,
    /// Whose campaign, if several accounts have one of that name
    #[arg(long, requires = "campaign", conflicts_with_all = ["id", "gateway"], value_name = "NAME")]
    account: Option<String>,
    /// A gateway
    #[arg(long, group = "what", value_name = "NAME")]
    gateway: Option<String>,
}

impl Hold {
    pub(super) fn pause(self, context: &Context) -> Result<Exit> {
        self.switch(context, &context.service()?, true)
    }

    pub(super) fn resume(self, context: &Context) -> Result<Exit> {
        let service = context.service()?;
        let exit = self.switch(context, &service, false)?;
        for pause in service.pauses()? {
            notice!("{}", describe_pause(context, &pause));
        }
        Ok(exit)
    }

    fn switch(self, context: &Context, service: &Service, paused: bool) -> Result<Exit> {
        let (changed, words) = match self.id {
            Some(id) if paused => judge(id, service.pause_message(id)?, "paused")?,
            Some(id) => judge(id, service.resume_message(id)?, "resumed")?,
            None => {
                let target = self.target(service)?;
                let (exists, done) = if paused {
                    (service.pause(&target)?, "Paused")
                } else {
                    (service.resume(&target)?, "Resumed")
                };
                ensure!(exists, "{} does not exist", describe(&target));
                (true, format!("{done} {}.", describe(&target)))
            }
        };
        context.result(&json!({"paused": paused && changed}), words)?;
        Ok(Exit::done_if(changed))
    }

    fn target(self, service: &Service) -> Result<Target> {
        let (account, Some(name)) = (self.account.as_deref(), &self.campaign) else {
            return Ok(self.gateway.map_or(Target::Service, Target::Gateway));
        };
        let found = campaign_if_any(service, name, account)?;
        Ok(Target::Campaign(
            found.unwrap_or_else(|| CampaignId::new(account, name)),
        ))
    }
}

/// Which messages to cancel or retry.
#[derive(Args)]
#[command(group(ArgGroup::new("which").required(true).multiple(true)))]
pub(super) struct Choice {
    /// One message
    #[arg(group = "which", conflicts_with_all = ["campaign", "account", "gateway", "error", "status"])]
    id: Option<MessageId>,
    /// A campaign's messages
    #[arg(long, group = "which", value_name = "NAME")]
    campaign: Option<String>,
    /// An account's messages
    #[arg(long, group = "which", value_name = "NAME")]
    account: Option<String>,
    /// Messages whose last attempt was on this gateway, or whose next is to be
    #[arg(long, group = "which", value_name = "NAME")]
    gateway: Option<String>,
    /// Messages with this error code, as `history` shows it
    #[arg(long, group = "which", value_name = "CODE")]
    error: Option<String>,
    /// Messages with these statuses. `retry` takes `unknown` and `canceled` ones only if named
    #[arg(long, group = "which", value_delimiter = ',')]
    status: Vec<Status>,
}

impl Choice {
    pub(super) fn cancel(self, context: &Context) -> Result<Exit> {
        // A selection cannot tell the two apart, and a cancel must not take more than was named.
        ensure!(
            self.status.contains(&Status::Scheduled) == self.status.contains(&Status::Queued),
            "--status: scheduled and queued messages are canceled together, so name both"
        );
        let service = context.service()?;
        match self.id {
            Some(id) => report_change(context, id, service.cancel(id)?, "canceled"),
            None => report_tally(
                context,
                service.cancel_all(&self.selection(&service)?)?,
                "canceled",
            ),
        }
    }

    pub(super) fn retry(self, context: &Context) -> Result<Exit> {
        const DONE: &str = "queued again";
        let service = context.service()?;
        match self.id {
            Some(id) => report_change(context, id, service.retry(id)?, DONE),
            None => report_tally(
                context,
                service.retry_all(&self.selection(&service)?)?,
                DONE,
            ),
        }
    }

    fn selection(self, service: &Service) -> Result<Selection> {
        let account = whose(service, self.campaign.as_deref(), self.account.as_deref())?;
        let Self {
            campaign,
            gateway,
            error: error_code,
            status: statuses,
            ..
        } = self;
        Ok(Selection {
            account: account.name().map(Into::into),
            campaign,
            gateway,
            error_code,
            statuses,
        })
    }
}

/// Whether the message was changed, and that in words.
fn judge(id: MessageId, change: Change, done: &str) -> Result<(bool, String)> {
    Ok(match change {
        Change::Done => (true, format!("Message {id} is {done}.")),
        Change::TooLate(status) => (
            false,
            format!("Message {id} cannot be {done}: it is {status}."),
        ),
        Change::OverQuota(over) => (false, format!("Message {id} cannot be {done}: {over}.")),
        Change::NotFound => bail!("there is no message {id}"),
    })
}

fn report_change(context: &Context, id: MessageId, change: Change, done: &str) -> Result<Exit> {
    let is_late = matches!(change, Change::TooLate(_));
    let (changed, words) = judge(id, change, done)?;
    let mut value = json!({"changed": u8::from(changed), "too_late": u8::from(is_late)});
    if !changed && !is_late {
        value["over_quota"] = 1.into();
    }
    context.result(&value, words)?;
    Ok(Exit::done_if(changed))
}

fn report_tally(context: &Context, tally: Tally, done: &str) -> Result<Exit> {
    let Tally {
        changed,
        too_late,
        over_quota,
    } = tally;
    let mut words = format!("{} {done}.", counted(changed, "message"));
    if too_late > 0 {
        words += &format!(" It was too late for {}.", HumanCount(too_late));
    }
    let mut value = json!({"changed": changed, "too_late": too_late});
    if over_quota > 0 {
        words += &format!(" The quota has no room for {}.", HumanCount(over_quota));
        value["over_quota"] = over_quota.into();
    }
    context.result(&value, words)?;
    Ok(Exit::done_if(over_quota == 0))
}
