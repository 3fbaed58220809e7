//! Pauses in words, and in JSON.

use serde_json::{Value, json};

use super::context::Context;
use super::lookup::with_campaign;
use super::output::printable;
use crate::message::{CampaignId, MessageId};
use crate::service::{Pause, Target};

pub(super) fn describe(target: &Target) -> String {
    match target {
        Target::Service => "all sending".into(),
        Target::Gateway(name) => format!("the gateway {name:?}"),
        Target::Campaign(campaign) => format!("the campaign {campaign}"),
    }
}

/// What is paused and why, and the command that lifts the pause.
pub(super) fn describe_pause(context: &Context, pause: &Pause) -> String {
    let resume = match &pause.target {
        Target::Service => context.suggest(&["resume"]),
        Target::Gateway(name) => context.suggest(&["resume", "--gateway", name]),
        Target::Campaign(campaign) => context.suggest(&with_campaign(&["resume"], campaign)),
    };
    let (target, reason) = (describe(&pause.target), printable(&pause.reason));
    format!("Paused: {target} ({reason}). To go on: {resume}")
}

pub(super) fn describe_paused_message(context: &Context, id: MessageId) -> String {
    let resume = context.suggest(&["resume", &id.to_string()]);
    format!("Paused: message {id}. To go on: {resume}")
}

pub(super) fn pause_json(pause: &Pause) -> Value {
    let (scope, name) = match &pause.target {
        Target::Service => ("service", None),
        Target::Gateway(name) => ("gateway", Some(name)),
        Target::Campaign(campaign) => ("campaign", Some(&campaign.name)),
    };
    let mut value = json!({"scope": scope, "name": name, "reason": pause.reason});
    if let Target::Campaign(CampaignId {
        account: Some(account),
        ..
    }) = &pause.target
    {
        value["account"] = account.as_str().into();
    }
    value
}
