//! The running service: what it starts, and the order in which it stops.

mod chore;
mod metrics;

use std::time::Duration;

use anyhow::Context;
use shiftwork_console::seam::Extension;
use shiftwork_console::{Console, StartError};
use shiftwork_outbox::Outbox;

use self::chore::Chore;
use self::metrics::Metrics;
use crate::retention::Purge;
use crate::service::{self, Scope, Service};
use crate::watchdog::Watchdog;
use crate::{http, intake, pages, webhook};

/// Everything that `serve` runs. Dropping it stops the fields in order: first nothing more comes
/// in, then what is in flight is finished.
pub(crate) struct Server {
    console: Console,
    _chores: [Chore; 2],
    _dispatcher: service::Dispatcher,
    _webhooks: Option<shiftwork_outbox::Dispatcher>,
    _watchdog: Watchdog,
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
            _watchdog: Watchdog::start(service)?,
        })
    }

    pub(crate) fn url(&self) -> String {
        self.console.url()
    }
}

fn listen(service: &Service, outbox: &Outbox) -> anyhow::Result<Console> {
    let settings = service.settings();
    let routes = http::routes(service)?;
    let extension = Extension {
        routes: routes.api,
        keys: http::console_keys(settings),
        collector: Some(Box::new(Metrics::new(service, outbox))),
        pages: pages::pages(service.records(), routes.console)?,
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
