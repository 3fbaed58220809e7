//! `reload`.

use anyhow::{Context as _, Result, bail};
use clap::Args;
use serde_json::json;

use super::context::{Context, Exit};
use crate::reload::{self, ReloadResult, ServerReload};
use crate::service;
use crate::settings::{Change, Database, Secrets};
use crate::time::parse_duration;

#[derive(Args)]
pub(super) struct Reload {
    /// Only on this machine, and not on every node that shares the database
    #[arg(long)]
    here: bool,
    /// How long to wait for the answers
    #[arg(long, value_name = "DURATION", default_value = "15s", value_parser = parse_duration)]
    wait: std::time::Duration,
}

impl Reload {
    pub(super) fn run(self, context: &Context) -> Result<Exit> {
        let settings = context.settings(Secrets::Unused);
        let database = settings.context("nothing has changed")?.database;
        let answers = match &database {
            Database::Sqlite(path) if !path.exists() => Vec::new(),
            _ => service::open_store(&database)
                .and_then(|store| reload::ask(&store, self.here, self.wait))
                .with_context(|| format!("cannot use the database ({database})"))?,
        };
        if answers.is_empty() {
            bail!(
                "no `serve` is running on this database ({database}). \
                 If `database` is what you have changed, that needs a restart"
            );
        }
        let words = Vec::from_iter(answers.iter().map(describe)).join("\n");
        context.result(&json!({ "servers": answers }), words)?;
        let any = |is: fn(&ReloadResult) -> bool| answers.iter().any(|it| is(&it.answer));
        if any(|it| matches!(it, ReloadResult::Refused { .. })) {
            bail!("the settings were refused");
        }
        Ok(Exit::done_if(!any(|it| matches!(it, ReloadResult::Silent))))
    }
}

fn describe(ServerReload { host, url, answer }: &ServerReload) -> String {
    let (verdict, lines) = match answer {
        ReloadResult::Reloaded(found) => {
            let fixed = found.needs_restart.iter();
            let fixed = fixed.map(|it| format!("{it}: needs a restart, and stays as it was"));
            let lines = found.changes.iter().map(Change::to_string).chain(fixed);
            match found.changes.is_empty() {
                true => ("has reloaded, and nothing has changed", lines.collect()),
                false => ("has reloaded", lines.collect()),
            }
        }
        ReloadResult::Refused { error } => ("keeps its old settings", vec![error.clone()]),
        ReloadResult::Silent => {
            let advice = "If it is still running, reload again. If not, it is now forgotten.";
            ("has not answered", vec![advice.into()])
        }
    };
    let head = format!("{url} on {host} {verdict}");
    lines.iter().fold(head, |all, line| all + "\n  " + line)
}
