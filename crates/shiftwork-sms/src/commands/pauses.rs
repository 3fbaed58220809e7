//! Pauses in words, and in JSON.

use serde_json::{Value, json};

use super::context::Context;
use super::output::printable;
use crate::message::MessageId;
use crate::service::{Pause, Target};

pub(super) fn describe(target: &Target) -> String {
    match target {
        Target::Service => "all sending".into(),
        Target::Gateway(name) => format!("the gateway {name:?}"),
        Target::Campaign(name) => format!("the campaign {name:?}"),
    }
}

/// What is paused and why, and the command that lifts the pause.
pub(super) fn describe_pause(context: &Context, pause: &Pause) -> String {
    let resume = match &pause.target {
        Target::Service => context.suggest(&["resume"]),
        Target::Gateway(name) => context.suggest(&["resume", "--gateway", name]),
        Target::Campaign(name) => context.suggest(&["resume", "--campaign", name]),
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
        Target::Campaign(name) => ("campaign", Some(name)),
    };
    json!({"scope": scope, "name": name, "reason": pause.reason})
}
