//! The HTTP server, with the API and the console mounted on it.

use std::sync::Arc;

use anyhow::{Context, anyhow};
use axum::Router;
use shiftwork_console::StartError;
use shiftwork_console::seam::{ConsoleRoutes, RunningConsole, Server, ServerOptions, Watched};

use super::descriptors;
use super::metrics::Metrics;
use crate::http::{self, Handlers};
use crate::pages;
use crate::service::Service;
use crate::watchdog::Heartbeat;

pub(super) struct Front {
    server: Server,
    mounted: Mounted,
}

/// What outlives the routes, so that a reload leaves no gap in the console's charts.
struct Mounted {
    handlers: Handlers,
    console: RunningConsole,
}

impl Front {
    pub(super) fn start(service: &Service, watched: Arc<Watched>) -> anyhow::Result<Self> {
        let console = ConsoleRoutes {
            title: "Shiftwork SMS".to_owned(),
            tuning: false,
            watched,
            collector: Some(Box::new(Metrics::new(service))),
            pages: pages::pages(service.records())?,
        };
        let mounted = Mounted {
            handlers: Handlers::new(service)?,
            console: console.start()?,
        };
        let (settings, heartbeat) = (service.settings(), Heartbeat::start("the HTTP server"));
        let (routes, has_keys) = mounted.routes(service);
        let options = ServerOptions {
            has_keys,
            limits: descriptors::http_limits(settings)
                .context("cannot raise the limit on open files")?,
            heartbeat: Some(Box::new(move || heartbeat.beat())),
            observer: Some(http::observer(service)),
        };
        let server = match Server::start(&settings.listen, routes, options) {
            Err(StartError::NeedsKey(address)) => Err(anyhow!(
                "other machines could reach {address} and send messages: \
                 add an [[api_key]] to the settings, or listen on 127.0.0.1"
            )),
            started => started.with_context(|| format!("cannot listen on {}", settings.listen)),
        }?;
        Ok(Self { server, mounted })
    }

    /// Gives the step that has requests answered by the settings of `service`.
    pub(super) fn prepare(&self, service: &Service) -> anyhow::Result<impl FnOnce() + use<'_>> {
        // More gateways need more descriptors.
        descriptors::http_limits(service.settings())
            .context("cannot raise the limit on open files")?;
        let (routes, has_keys) = self.mounted.routes(service);
        Ok(self.server.prepare_routes(routes, has_keys)?)
    }

    pub(super) fn url(&self) -> String {
        self.server.url()
    }
}

impl Mounted {
    /// All the routes, and whether they ask for keys.
    fn routes(&self, service: &Service) -> (Router, bool) {
        let keys = http::console_keys(service.settings());
        let (routes, has_keys) = (self.handlers.routes(service), keys.is_some());
        let console = self.console.router(keys, routes.console);
        (routes.api.merge(console), has_keys)
    }
}
