//! `send`: one message, or a file as a campaign.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};
use clap::{ArgGroup, Args};
use indicatif::HumanCount;
use jiff::Timestamp;
use serde_json::json;
use shiftwork_carrier::simulator::Faults;

use super::context::{self, Context, Exit};
use super::dry_run::DryRun;
use super::filter::time_flag;
use super::input::{Checking, FileFlags};
use super::lookup::{find_account, find_message, with_campaign};
use super::output::{count_lines, counted, notice, printable};
use super::rehearsal::{self, Rehearsal};
use super::schedule::{confirm_sending_now, point_out_unapplied, warn_if_past};
use super::watch::{ProgressMeter, Watch};
use crate::files::{self, Template, Visit};
use crate::intake::campaign::{self, ImportMode, Plan, Repeat, Unapplied};
use crate::lifecycle::Fault;
use crate::message::{CampaignId, Checked, Draft, Status};
use crate::service::{Scope, Service};
use crate::settings::{Priority, Secrets, Settings};
use crate::signal::StopSignal;
use crate::storage::read::{Counts, Filter};
use crate::time::{local, parse_moment};
use crate::watchdog::Watchdog;

const WENT_OUT: [Status; 3] = [Status::Sent, Status::Delivered, Status::Undelivered];

#[derive(Args)]
#[command(group(ArgGroup::new("what").required(true)))]
pub(super) struct Send {
    /// The recipient of one message
    #[arg(long, group = "what", requires = "text", value_name = "NUMBER")]
    to: Option<String>,
    /// A CSV, TSV, XLSX or JSON Lines file, with the columns `to` and `text`
    #[arg(long, group = "what")]
    file: Option<PathBuf>,
    /// The text. With --file, each {name} in it is filled from that column
    #[arg(long, allow_hyphen_values = true)]
    text: Option<String>,
    /// Send for this account of the settings, with its signature, limits and bill
    #[arg(long, value_name = "NAME")]
    account: Option<String>,
    /// The sender [default: the gateway's]
    #[arg(long, value_name = "SENDER")]
    from: Option<String>,
    /// Have the handset show it at once, and not store it
    #[arg(long)]
    flash: bool,
    /// How soon it goes out [default: normal for one message, bulk for a file]
    #[arg(long, value_enum)]
    priority: Option<Priority>,
    /// Not before this time, as "2026-12-25 09:00" or RFC 3339
    #[arg(long, value_name = "TIME")]
    send_at: Option<String>,
    /// Not after this time [default: by the priority's expiry]
    #[arg(long, value_name = "TIME")]
    expires_at: Option<String>,
    /// The campaign [default for a file: its name without the extension]
    #[arg(long, value_name = "NAME")]
    campaign: Option<String>,
    /// Your own label, to find the messages by
    #[arg(long)]
    reference: Option<String>,
    /// Send only the rows that a finished campaign lacks
    #[arg(long, requires = "file")]
    append: bool,
    /// Only store the messages, for `serve` to send
    #[arg(long, conflicts_with = "simulate")]
    no_wait: bool,
    /// Show the texts and their parts, and store nothing
    #[arg(long)]
    dry_run: bool,
    /// Use the built-in gateway and a scratch database
    #[arg(long)]
    simulate: bool,
    #[command(flatten)]
    reading: FileFlags,
}

impl Send {
    pub(super) fn run(self, context: &Context) -> Result<Exit> {
        let (settings, _rehearsal) = self.settings(context)?;
        let common = self.common(&settings)?;
        let Some(file) = &self.file else {
            let (to, text) = self.to.clone().zip(self.text.clone()).unwrap_or_default();
            let message = Draft {
                to,
                text,
                ..common.clone()
            }
            .check(&settings, Timestamp::now())?;
            self.question_time(&common, &settings)?;
            return if self.dry_run {
                DryRun::new(settings)?.of_message(context, message)
            } else {
                self.send_one(context, &context::open(settings)?, &common, message)
            };
        };
        let mut checking = Checking::begin();
        let plan = self.plan(file, &common, &settings, &mut checking)?;
        let verdict = checking.verdict(&self.reading);
        point_out_repeats(&plan, self.reading.unique);
        if self.dry_run {
            DryRun::new(settings.clone())?.of_campaign(context, &plan, self.append)?;
            // Last, so that a long preview does not push it off the screen.
            self.question_time(&common, &settings)?;
            return verdict.map(|()| Exit::Done);
        }
        verdict?;
        self.question_time(&common, &settings)?;
        self.send_campaign(context, &context::open(settings)?, &common, &plan)
    }

    fn question_time(&self, common: &Draft, settings: &Settings) -> Result<()> {
        if warn_if_past(common.send_at, settings) && !self.dry_run && !self.simulate {
            confirm_sending_now()?;
        }
        Ok(())
    }

    fn settings(&self, context: &Context) -> Result<(Settings, Option<Rehearsal>)> {
        if self.simulate {
            let mut settings = context.settings_or_defaults()?;
            let rehearsal = Rehearsal::stage(&mut settings, Faults::default())?;
            notice!("Simulating: nothing reaches a carrier, and nothing is kept.");
            return Ok((settings, Some(rehearsal)));
        }
        if self.dry_run {
            let mut settings = context.settings_or_defaults()?;
            if settings.gateways.is_empty() {
                notice!("There is no gateway in the settings, so parts are counted as for CMPP.");
                // A dry run connects to nothing.
                settings.gateways = rehearsal::stand_in("127.0.0.1:7890")?;
            }
            return Ok((settings, None));
        }
        let secrets = if self.no_wait {
            Secrets::Unused
        } else {
            Secrets::Needed
        };
        let settings = context.settings(secrets)?;
        settings.require_gateway()?;
        Ok((settings, None))
    }

    /// All of a message but its recipient and text.
    fn common(&self, settings: &Settings) -> Result<Draft> {
        let file_name = self.file.as_deref().and_then(Path::file_stem);
        let usual = if self.file.is_some() {
            Priority::Bulk
        } else {
            Priority::Normal
        };
        find_account(settings, self.account.as_deref())?;
        Ok(Draft {
            owner: self.account.clone(),
            flash: self.flash,
            from: self.from.clone(),
            priority: self.priority.unwrap_or(usual),
            send_at: time_flag("--send-at", &self.send_at, parse_moment, settings)?,
            expires_at: time_flag("--expires-at", &self.expires_at, parse_moment, settings)?,
            campaign: self
                .campaign
                .clone()
                .or(file_name.map(|name| name.to_string_lossy().into())),
            reference: self.reference.clone(),
            ..Draft::default()
        })
    }

    fn plan(
        &self,
        file: &Path,
        common: &Draft,
        settings: &Settings,
        checking: &mut Checking,
    ) -> Result<Plan> {
        let template = self.text.as_deref().map(str::parse).transpose();
        let template: Option<Template> = template.map_err(|cause| anyhow!("--text: {cause}"))?;
        for name in template.iter().flat_map(Template::columns_after_dollar) {
            let name = printable(name);
            notice!(
                "warning: --text has ${{{name}}}, so each text gets a $ before that value. \
                 For the value alone, write {{{name}}}."
            );
        }
        let options = self.reading.options(template);
        let read = |visit: Visit| files::read(file, &options, visit);
        Plan::check(
            read,
            common.clone(),
            self.reading.unique,
            settings,
            |line, fault| {
                checking.row(line, fault);
                Ok(())
            },
        )
    }

    fn send_one(
        &self,
        context: &Context,
        service: &Service,
        common: &Draft,
        message: Checked,
    ) -> Result<Exit> {
        let interrupt = StopSignal::listen()?;
        let id = service.intake().submit(vec![message]).join()??[0].id;
        let watch = Watch {
            context,
            service,
            scope: &Scope::Message(id),
            common,
            total: 1,
        };
        self.dispatch(&watch, &interrupt)?;

        let message = find_message(service, id)?;
        let cause = message
            .error
            .as_deref()
            .map(|error| format!(": {}", printable(error)));
        let parts = counted(message.parts.into(), "part");
        let words = format!(
            "Message {id} to {} ({parts}) is {}{}",
            message.to,
            message.status,
            cause.unwrap_or_default()
        );
        context.result(&message, words)?;
        if message.finished_at.is_none() && !self.simulate {
            notice!(
                "It goes out while this runs: {}",
                context.suggest(&["serve"])
            );
            notice!(
                "To withdraw it: {}",
                context.suggest(&["cancel", &id.to_string()])
            );
        }
        Ok(Exit::done_if(
            self.no_wait || WENT_OUT.contains(&message.status),
        ))
    }

    fn send_campaign(
        &self,
        context: &Context,
        service: &Service,
        common: &Draft,
        plan: &Plan,
    ) -> Result<Exit> {
        let campaign = plan.campaign();
        let mode = ImportMode::of(service.intake(), campaign, self.append)?;
        let records = service.records();
        let filter = Filter::of(campaign);
        // What a finished campaign failed to send is not this run's failure.
        let unsent_before = if mode == ImportMode::Append {
            not_out(&records.counts(&filter)?)
        } else {
            0
        };

        let interrupt = StopSignal::listen()?;
        let mut unapplied = Unapplied::default();
        let stored = store(service, plan, &mut unapplied, &interrupt)?;
        let skipped = plan.valid - stored;
        if mode != ImportMode::New {
            let (new, skipped) = (counted(stored, "new row"), HumanCount(skipped));
            notice!("Continuing the campaign {campaign}: {new}, and {skipped} stored before.");
            point_out_unapplied(context, plan, &unapplied, service.settings());
        }
        let (scope, total) = (
            &Scope::Campaign(campaign.clone()),
            records.counts(&filter)?.total(),
        );
        self.dispatch(
            &Watch {
                context,
                service,
                scope,
                common,
                total,
            },
            &interrupt,
        )?;

        let counts = records.counts(&filter)?;
        let send_at = records.campaign(campaign)?.and_then(|it| it.send_at);
        let value = json!({
            "campaign": campaign.name, "stored": stored, "skipped": skipped, "invalid": plan.invalid,
            "repeated": plan.repeated, "total": counts.total(), "counts": counts,
            "send_at": send_at,
        });
        let mut size = counted(counts.total(), "message");
        if let Some(time) = send_at {
            size += &format!(
                ", scheduled for {}",
                local(time, &service.settings().timezone)
            );
        }
        context.result(
            &value,
            format!("Campaign {campaign}: {size}\n{}", count_lines(&counts)),
        )?;
        let complete = not_out(&counts) <= unsent_before;
        if !complete && !self.simulate {
            advise(context, service, campaign)?;
        }
        Ok(Exit::done_if(complete || self.no_wait))
    }

    fn dispatch(&self, watch: &Watch, interrupt: &StopSignal) -> Result<()> {
        if self.no_wait {
            return Ok(());
        }
        let _watchdog = Watchdog::start(watch.service)?;
        let _dispatcher = watch.service.dispatch(watch.scope.clone())?;
        watch.wait(interrupt)
    }
}

fn point_out_repeats(plan: &Plan, unique: bool) {
    for Repeat {
        to,
        line,
        first_line,
    } in &plan.first_repeats
    {
        notice!("line {line}: {to} is repeated from line {first_line}");
    }
    if plan.repeated > 0 {
        let fate = if unique {
            "They are left out."
        } else {
            "Each gets its message."
        };
        notice!(
            "Repeated numbers: {}. {fate}",
            counted(plan.repeated, "row")
        );
    }
}

fn store(
    service: &Service,
    plan: &Plan,
    unapplied: &mut Unapplied,
    interrupt: &StopSignal,
) -> Result<u64> {
    let (mut progress, mut done) = (ProgressMeter::new("Storing", 0, plan.valid), 0);
    campaign::import(service.intake(), plan, Some(unapplied), |rows| {
        ensure!(
            !interrupt.is_raised(),
            "interrupted, so nothing of this file was stored"
        );
        done += rows as u64;
        progress.set(done);
        Ok(())
    })
}

fn not_out(counts: &Counts) -> u64 {
    counts.total()
        - WENT_OUT
            .iter()
            .map(|&status| counts.of(status))
            .sum::<u64>()
}

/// Says what can be done about the messages of a campaign that have not gone out.
fn advise(context: &Context, service: &Service, campaign: &CampaignId) -> Result<()> {
    let suggest = |command: &[&str]| context.suggest(&with_campaign(command, campaign));
    let opted_out = service.records().counts(&Filter {
        statuses: vec![Status::Failed],
        error_code: Some(Fault::OPTED_OUT.into()),
        ..Filter::of(campaign)
    })?;
    if opted_out.total() > 0 {
        notice!(
            "Failed for an opt-out: {}.",
            counted(opted_out.total(), "message")
        );
    }
    let remaining = service.remaining(&Scope::Campaign(campaign.clone()))?;
    if remaining.active > 0 {
        notice!("{} left to send.", counted(remaining.active, "message"));
        notice!(
            "To resume, send the same file again. They also go out while this runs: {}",
            context.suggest(&["serve"])
        );
        notice!("To withdraw them: {}", suggest(&["cancel"]));
    } else {
        let unsent = "failed,expired,exhausted,unknown";
        notice!(
            "To see what did not go out: {}",
            suggest(&["history", "--status", unsent])
        );
    }
    Ok(())
}
