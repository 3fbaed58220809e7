//! `reschedule`, and what `send` says about a time that is unlikely to be meant.

use std::io::{self, IsTerminal, Write};

use anyhow::{Result, anyhow, bail, ensure};
use clap::Args;
use indicatif::HumanCount;
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::context::{Context, Exit};
use super::filter::time_flag;
use super::lookup::{find_campaign, with_campaign};
use super::output::{counted, notice};
use crate::intake::campaign::{Field, Plan, Unapplied};
use crate::service::{RescheduleError, Tally};
use crate::settings::Settings;
use crate::time::{local, parse_moment};

/// More than a slow hand or a slow clock explains, and less than a wrong time zone does.
const LONG_PAST: SignedDuration = SignedDuration::from_mins(15);

#[derive(Args)]
pub(super) struct Reschedule {
    /// The campaign
    #[arg(long, value_name = "NAME")]
    campaign: String,
    /// Whose campaign, if several accounts have one of that name
    #[arg(long, value_name = "NAME")]
    account: Option<String>,
    /// Not before this time, as "2026-12-25 09:00" or RFC 3339
    #[arg(long, value_name = "TIME")]
    send_at: String,
    /// Not after this time [default: one that was given stays, and the priority's moves along]
    #[arg(long, value_name = "TIME")]
    expires_at: Option<String>,
}

impl Reschedule {
    pub(super) fn run(self, context: &Context) -> Result<Exit> {
        let service = context.service()?;
        let (settings, zone) = (service.settings(), &service.settings().timezone);
        let campaign = find_campaign(&service, &self.campaign, self.account.as_deref())?;
        let send_at =
            parse_moment(&self.send_at, zone).map_err(|cause| anyhow!("--send-at: {cause}"))?;
        let expires_at = time_flag("--expires-at", &self.expires_at, parse_moment, settings)?;
        ensure!(
            expires_at.is_none_or(|at| at > send_at.max(Timestamp::now())),
            "--expires-at: it must be in the future, and after --send-at"
        );
        if warn_if_past(Some(send_at), settings) {
            confirm_sending_now()?;
        }

        let Tally {
            changed, too_late, ..
        } = match service.reschedule(&campaign, send_at, expires_at) {
            Err(RescheduleError::WouldExpire(at)) => bail!(
                "some messages of the campaign {campaign} expire before that, at {}. \
                 Nothing was moved; give them more time with --expires-at",
                local(at, zone)
            ),
            tally => tally?,
        };
        let mut words = format!(
            "{} moved to {}.",
            counted(changed, "message"),
            local(send_at, zone)
        );
        if too_late > 0 {
            words += &format!(" It was too late for {}.", HumanCount(too_late));
        }
        context.result(&json!({"changed": changed, "too_late": too_late}), words)?;
        Ok(Exit::done_if(changed > 0))
    }
}

/// Warns of a time that is long past, as after typing the old year in January. Returns whether it is.
pub(super) fn warn_if_past(send_at: Option<Timestamp>, settings: &Settings) -> bool {
    let past = send_at.filter(|at| Timestamp::now().duration_since(*at) > LONG_PAST);
    if let Some(past) = past {
        notice!(
            "warning: --send-at {} is in the past (it is {} now), so sending starts at once.",
            local(past, &settings.timezone),
            local(Timestamp::now(), &settings.timezone)
        );
    }
    past.is_some()
}

/// Fails unless the user agrees. A script cannot be asked, and goes on.
pub(super) fn confirm_sending_now() -> Result<()> {
    if !io::stdin().is_terminal() || !io::stderr().is_terminal() {
        return Ok(());
    }
    write!(io::stderr(), "Send now? [y/N] ")?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    let agrees = matches!(answer.trim().to_lowercase().as_str(), "y" | "yes");
    ensure!(agrees, "not confirmed, so nothing was changed");
    Ok(())
}

/// Says which flags of this run do not hold for the rows that an earlier one stored.
pub(super) fn point_out_unapplied(
    context: &Context,
    plan: &Plan,
    unapplied: &Unapplied,
    settings: &Settings,
) {
    for (field, rows, kept) in unapplied.iter() {
        let (flag, rows) = (field.flag(), counted(rows, "waiting row"));
        match kept {
            Some(kept) => notice!("warning: {flag} stays {kept} for {rows} stored before."),
            None => notice!("warning: {flag} does not apply to {rows} stored before without it."),
        }
        if field == Field::SendAt {
            let time = plan.common().send_at.unwrap_or_else(Timestamp::now);
            let time = local(time, &settings.timezone);
            let mut command = with_campaign(&["reschedule"], plan.campaign());
            command.extend(["--send-at", &time]);
            notice!("To move them: {}", context.suggest(&command));
        }
    }
}
