//! The running service: what it starts, and the order in which it stops.

mod background;
mod descriptors;
mod metrics;

use std::sync::Arc;

use anyhow::Context;
use shiftwork_console::StartError;
use shiftwork_console::seam::{ConsoleRoutes, Server as HttpServer, ServerOptions, Watched};
use shiftwork_outbox::Outbox;

use self::background::Background;
use self::metrics::Metrics;
use crate::service::{self, Scope, Service};
use crate::watchdog::{Heartbeat, Watchdog};
use crate::{http, pages, webhook};

/// Everything that `serve` runs. Dropping it stops the fields in order: first nothing more comes
/// in, then what is in flight is finished.
pub(crate) struct Server {
    http: HttpServer,
    _background: Background,
    _dispatcher: service::Dispatcher,
    _webhooks: Option<shiftwork_outbox::Dispatcher>,
    _watchdog: Watchdog,
}

impl Server {
    pub(crate) fn start(service: &Service) -> anyhow::Result<Self> {
        let (settings, outbox) = (service.settings(), Outbox::on(service.store().clone())?);
        let watched = Arc::<Watched>::default();
        watched.add_platform(service.platform());
        // First, so that nothing has been sent if the address cannot be had.
        let http = listen(service, &outbox, watched.clone())?;
        let dispatcher = service.dispatch(Scope::Everything)?;
        let deliver = |webhook| webhook::start_delivery(&outbox, webhook, settings.retry.lease);
        let webhooks = settings.webhook.as_ref().map(deliver).transpose()?;
        Ok(Self {
            http,
            _background: Background::start(service, &outbox, &watched)?,
            _dispatcher: dispatcher,
            _webhooks: webhooks,
            _watchdog: Watchdog::start(service)?,
        })
    }

    pub(crate) fn url(&self) -> String {
        self.http.url()
    }
}

/// Mounts the API and the console on one HTTP server.
fn listen(service: &Service, outbox: &Outbox, watched: Arc<Watched>) -> anyhow::Result<HttpServer> {
    let (settings, routes) = (service.settings(), http::routes(service)?);
    let console = ConsoleRoutes {
        title: "Shiftwork SMS".to_owned(),
        tuning: false,
        watched,
        keys: http::console_keys(settings),
        collector: Some(Box::new(Metrics::new(service, outbox))),
        pages: pages::pages(service.records(), routes.console)?,
    };
    let heartbeat = Heartbeat::start("the HTTP server");
    let options = ServerOptions {
        has_keys: console.keys.is_some(),
        limits: descriptors::http_limits(settings)
            .context("cannot raise the limit on open files")?,
        heartbeat: Some(Box::new(move || heartbeat.beat())),
    };
    match HttpServer::start(
        &settings.listen,
        routes.api.merge(console.into_router()?),
        options,
    ) {
        Err(StartError::NeedsKey(address)) => anyhow::bail!(
            "other machines could reach {address} and send messages: \
             add an [[api_key]] to the settings, or listen on 127.0.0.1"
        ),
        started => started.with_context(|| format!("cannot listen on {}", settings.listen)),
    }
}
