//! The running service: what it starts, and the order in which it stops.

mod chore;
mod metrics;
mod signal;

use std::time::Duration;

use anyhow::Context;
use shiftwork_console::seam::Extension;
use shiftwork_console::{Console, StartError};
use shiftwork_outbox::Outbox;

use self::chore::Chore;
use self::metrics::Metrics;
pub(crate) use self::signal::StopSignal;
use crate::records::Records;
use crate::retention::Purge;
use crate::service::{self, Scope, Service, Target};
use crate::settings::Settings;
use crate::{http, intake, pages, webhook};

/// Serves until the process is asked to stop.
pub(crate) fn run(settings: Settings, paused: bool) -> anyhow::Result<()> {
    let signal = StopSignal::listen()?;
    let service = Service::open(settings)?;
    if paused {
        service.pause(&Target::Service)?;
    }
    let server = Server::start(&service)?;
    if service.settings().gateways.is_empty() {
        tracing::warn!("the settings name no gateway, so every message will be refused");
    }
    if service
        .pauses()?
        .iter()
        .any(|pause| pause.target == Target::Service)
    {
        tracing::warn!("sending is paused until you run `shiftwork-sms resume`");
    }
    eprintln!("listening on {}", server.url());

    signal.wait();
    tracing::info!("finishing what is in flight; a second signal stops at once");
    Ok(())
}

/// Everything that `serve` runs. Dropping it stops the fields in order: first nothing more comes
/// in, then what is in flight is finished.
pub(crate) struct Server {
    console: Console,
    _chores: [Chore; 2],
    _dispatcher: service::Dispatcher,
    _webhooks: Option<shiftwork_outbox::Dispatcher>,
}

impl Server {
    pub(crate) fn start(service: &Service) -> anyhow::Result<Self> {
        let (settings, outbox) = (service.settings(), Outbox::on(service.store().clone())?);
        // First, so that nothing has been sent if the address cannot be had.
        let console = listen(service, &outbox)?;
        let dispatcher = service.dispatch(Scope::Everything)?;
        let deliver = |webhook| webhook::start_delivery(&outbox, webhook, settings.retry.lease);
        let webhooks = settings.webhook.as_ref().map(deliver).transpose()?;

        let (taker, mut purge) = (service.clone(), Purge::new(service.clone(), outbox));
        let chores = [
            Chore::start("sms_send", intake::POLL, Duration::ZERO, move || {
                Ok(intake::take_rows(&taker)?)
            })?,
            Chore::start("retention", purge.period(), Purge::REST, move || {
                purge.step()
            })?,
        ];
        for chore in &chores {
            console.watch_timer(&chore.timer);
        }
        Ok(Self {
            console,
            _chores: chores,
            _dispatcher: dispatcher,
            _webhooks: webhooks,
        })
    }

    pub(crate) fn url(&self) -> String {
        self.console.url()
    }
}

fn listen(service: &Service, outbox: &Outbox) -> anyhow::Result<Console> {
    let settings = service.settings();
    let extension = Extension {
        routes: http::routes(service)?,
        keys: http::console_keys(settings),
        collector: Some(Box::new(Metrics::new(service, outbox))),
        pages: pages::pages(Records::new(service.store().clone()))?,
    };
    let console = match Console::builder()
        .title("Shiftwork SMS")
        .extend(extension)
        .start(&settings.listen)
    {
        Err(StartError::NeedsKey(address)) => anyhow::bail!(
            "other machines could reach {address} and send messages: \
             add an [[api_key]] to the settings, or listen on 127.0.0.1"
        ),
        started => started.with_context(|| format!("cannot listen on {}", settings.listen))?,
    };
    console.watch_platform(service.platform());
    Ok(console)
}
