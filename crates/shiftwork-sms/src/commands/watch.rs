//! Waits for messages to go out, showing progress and whatever is in their way.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use anyhow::Result;
use indicatif::{HumanCount, ProgressBar, ProgressStyle};
use jiff::Timestamp;

use super::context::Context;
use super::output::{notice, printable};
use super::pauses::{describe_pause, describe_paused_message};
use crate::logging;
use crate::message::Draft;
use crate::service::{GatewayState, Scope, Service};
use crate::signal::StopSignal;
use crate::time::local;

const POLL: Duration = Duration::from_millis(50);
/// How often a log, which cannot show a bar, gets a line of progress.
const LINE_EVERY: Duration = Duration::from_secs(5);

/// A bar on a terminal, and a line now and then elsewhere.
pub(super) struct ProgressMeter {
    bar: ProgressBar,
    last_line: Instant,
}

impl ProgressMeter {
    pub(super) fn new(verb: &'static str, done: u64, total: u64) -> Self {
        let template = "{prefix} [{wide_bar}] {human_pos}/{human_len}, {eta} left";
        let style = ProgressStyle::with_template(template).expect("the template is valid");
        let bar = ProgressBar::new(total).with_style(style.progress_chars("=> "));
        let bar = bar.with_prefix(verb).with_position(done);
        bar.reset_eta();
        Self {
            bar,
            last_line: Instant::now(),
        }
    }

    pub(super) fn set(&mut self, done: u64) {
        self.bar.set_position(done);
        if self.bar.is_hidden() && self.last_line.elapsed() >= LINE_EVERY {
            self.last_line = Instant::now();
            let total = self.bar.length().unwrap_or(done);
            // Over hours, these would fill a pipe that nobody reads.
            let (verb, done, total) = (self.bar.prefix(), HumanCount(done), HumanCount(total));
            logging::line(tracing::Level::INFO, format_args!("{verb} {done}/{total}"));
        }
    }

    fn say(&self, line: &str) {
        self.bar.suspend(|| notice!("{line}"));
    }
}

impl Drop for ProgressMeter {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}

/// The messages that a command waits for.
pub(super) struct Watch<'a> {
    pub(super) context: &'a Context,
    pub(super) service: &'a Service,
    pub(super) scope: &'a Scope,
    /// What they share: their priority, campaign and time.
    pub(super) common: &'a Draft,
    pub(super) total: u64,
}

impl Watch<'_> {
    /// Returns when each has been handed to a gateway or has ended, or on an interrupt.
    pub(super) fn wait(&self, interrupt: &StopSignal) -> Result<()> {
        let done = |active| self.total.saturating_sub(active);
        let active = self.service.remaining(self.scope)?.active;
        let mut progress = ProgressMeter::new("Sending", done(active), self.total);
        let mut said = HashSet::new();
        while !interrupt.is_raised() {
            let obstacles = self.service.remaining(self.scope).and_then(|remaining| {
                progress.set(done(remaining.active));
                (remaining.active > 0).then(|| self.obstacles()).transpose()
            });
            let obstacles = match obstacles {
                Ok(None) => return Ok(()),
                Ok(Some(obstacles)) => obstacles,
                Err(error) if error.is_unavailable() => vec![format!("Waiting: {error}")],
                Err(error) => return Err(error.into()),
            };
            for obstacle in obstacles {
                if said.insert(obstacle.clone()) {
                    progress.say(&obstacle);
                }
            }
            std::thread::sleep(POLL);
        }
        progress.say("Stopping once what is in flight has been answered. Ctrl-C again stops now.");
        Ok(())
    }

    fn obstacles(&self) -> shiftwork_store::Result<Vec<String>> {
        // A campaign's rows may have been stored with another time, or moved to one since.
        let send_at = match self.scope {
            Scope::Campaign(campaign) => self.service.records().first_send_at(campaign)?,
            _ => self.common.send_at,
        };
        let mut obstacles: Vec<String> = self.later(send_at).into_iter().collect();
        let campaign = self.common.campaign_id(self.service.settings());
        for pause in self.service.pauses_affecting(campaign.as_ref())? {
            obstacles.push(describe_pause(self.context, &pause));
        }
        if let Scope::Message(id) = *self.scope
            && (self.service.records().message(id)?).is_some_and(|message| message.paused)
        {
            obstacles.push(describe_paused_message(self.context, id));
        }
        for gateway in self.service.gateways()? {
            if matches!(
                gateway.state,
                GatewayState::Down | GatewayState::LoginRefused
            ) {
                let cause = printable(gateway.last_error.as_deref().unwrap_or("it is down"));
                obstacles.push(format!(
                    "Waiting for the gateway {:?}: {cause}",
                    gateway.name
                ));
            }
        }
        Ok(obstacles)
    }

    /// Says so if it is not yet the time to send.
    fn later(&self, send_at: Option<Timestamp>) -> Option<String> {
        let (settings, now) = (self.service.settings(), Timestamp::now());
        let due = send_at.map_or(now, |send_at| send_at.max(now));
        let hours = settings.priority(self.common.priority).hours;
        let opens = hours.map_or(due, |hours| hours.next_open(due, &settings.timezone));
        let time = local(opens, &settings.timezone);
        match hours {
            Some(hours) if opens > due => Some(format!(
                "Waiting until {time}: {} messages go out {hours}.",
                self.common.priority
            )),
            _ => (due > now).then(|| format!("Waiting until {time}.")),
        }
    }
}
