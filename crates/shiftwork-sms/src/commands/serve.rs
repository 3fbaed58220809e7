//! `serve`.

use std::sync::atomic::Ordering;
use std::thread;
use std::time::Duration;

use anyhow::Result;
use clap::Args;
use tracing::Level;

use super::context::{self, Context, Exit};
use crate::reload::{Listener, ReloadResult};
use crate::serve::Server;
use crate::service::{Service, Target};
use crate::settings::Secrets;
use crate::signal::{self, ReloadSignal, StopSignal};
use crate::{logging, watchdog};

/// Whoever has asked `/readyz` within this time is taken to be watching it.
const WATCHED_WITHIN: Duration = Duration::from_secs(60);

#[derive(Args)]
pub(super) struct Serve {
    /// Send nothing until `resume`, as after restoring a backup
    #[arg(long)]
    paused: bool,
}

impl Serve {
    pub(super) fn run(self, context: &Context) -> Result<Exit> {
        let (stop, hangup) = (StopSignal::listen()?, ReloadSignal::listen()?);
        let settings = context.settings(Secrets::Needed)?;
        logging::configure(settings.log);
        let service = context::open(settings)?;
        if self.paused {
            service.pause(&Target::Service)?;
        }
        let mut server = Server::start(&service)?;
        let listener = Listener::start(service.store(), server.url())?;
        if service.settings().gateways.is_empty() {
            tracing::warn!("the settings name no gateway, so every message will be refused");
        }
        if service.pause_of_all()?.is_some() {
            let resume = context.suggest(&["resume"]);
            tracing::warn!("sending is paused until you run `{resume}`");
        }
        logging::line(Level::INFO, format_args!("listening on {}", server.url()));

        while !stop.is_raised() {
            let request = listener.request();
            if hangup.take() || request.is_some() {
                let answer = reload(&mut server, context);
                let has_failed = matches!(answer, ReloadResult::Refused { .. });
                (service.process().has_reload_failed).store(has_failed, Ordering::Relaxed);
                log(&answer);
                if let Some(request) = request {
                    listener.answer(request, &answer);
                }
            }
            thread::sleep(signal::POLL);
        }
        let_proxies_leave(&service.latest());
        tracing::info!("finishing what is in flight; a second signal stops at once");
        // The listener may wait for the database, and intake must stop before that.
        drop(server);
        Ok(Exit::Done)
    }
}

fn reload(server: &mut Server, context: &Context) -> ReloadResult {
    let settings = context.settings(Secrets::Needed).map_err(Into::into);
    match settings.and_then(|settings| server.reload(settings)) {
        Ok(changes) => ReloadResult::Reloaded(changes),
        Err(error) => ReloadResult::Refused {
            error: format!("{error:#}"),
        },
    }
}

fn log(answer: &ReloadResult) {
    match answer {
        ReloadResult::Reloaded(found) => {
            for change in &found.changes {
                tracing::info!("{change}");
            }
            for setting in &found.needs_restart {
                tracing::warn!("{setting}: needs a restart, and stays as it was");
            }
            tracing::info!(changes = found.changes.len(), "the settings are reloaded");
        }
        ReloadResult::Refused { error } => {
            tracing::error!("the old settings stay, because {error}")
        }
        ReloadResult::Silent => {}
    }
}

/// Goes on serving while `/readyz` fails, if anything is there to see that. After a failure the
/// watchdog has given the probes their time already.
fn let_proxies_leave(service: &Service) {
    let (asked_at, delay) = (
        *service.process().readiness_asked_at(),
        service.settings().stop_delay,
    );
    if asked_at.is_some_and(|at| at.elapsed() < WATCHED_WITHIN) && watchdog::failure().is_none() {
        tracing::info!("/readyz fails now, and requests are answered for another {delay:?}");
        thread::sleep(delay);
    }
}
