//! The running service: what it starts, how it takes other settings, and the order in which it
//! stops.

mod background;
mod descriptors;
mod front;
mod metrics;

use std::sync::Arc;

use anyhow::ensure;
use shiftwork_console::seam::Watched;

use self::background::Background;
use self::front::Front;
use crate::service::{self, Scope, Service};
use crate::settings::{Changes, Settings};
use crate::trace::{self, Traces};
use crate::watchdog::{self, Watchdog};
use crate::webhook::Delivery;
use crate::{logging, schema};

/// Everything that `serve` runs. Dropping it stops the fields in order: first nothing more comes
/// in, then what is in flight is finished.
pub(crate) struct Server {
    front: Front,
    background: Option<Background>,
    dispatcher: service::Dispatcher,
    /// It outlives a reload, which must not wait for a receiver that hangs.
    webhooks: Option<Delivery>,
    _traces: trace::Writer,
    _watchdog: Watchdog,
    watched: Arc<Watched>,
    /// With the settings in force.
    service: Service,
}

impl Server {
    pub(crate) fn start(service: &Service) -> anyhow::Result<Self> {
        let settings = service.settings();
        let (watched, traces) = (Arc::<Watched>::default(), &service.process().traces);
        watched.add_platform(service.platform());
        Traces::check(settings)?;
        traces.configure(settings);
        Ok(Self {
            // First, so that nothing has been sent if the address cannot be had.
            front: Front::start(service, watched.clone())?,
            _traces: traces.start_writer()?,
            dispatcher: service.dispatch(Scope::Everything)?,
            background: Some(Background::start(service, &watched)?),
            webhooks: Delivery::follow(None, service.store(), settings)?,
            _watchdog: Watchdog::start(service)?,
            watched,
            service: service.clone(),
        })
    }

    pub(crate) fn url(&self) -> String {
        self.front.url()
    }

    /// Puts `settings` in force, or changes nothing.
    pub(crate) fn reload(&mut self, mut settings: Settings) -> anyhow::Result<Changes> {
        let running = self.service.settings();
        // A file that is empty or half written is valid TOML, and would stop all sending or let
        // in every caller.
        for (table, before, after) in [
            ("gateway", running.gateways.len(), settings.gateways.len()),
            ("api_key", running.api_keys.len(), settings.api_keys.len()),
        ] {
            ensure!(
                before == 0 || after > 0,
                "the file has no [[{table}]] any more; if that is meant, restart"
            );
        }
        let changes = settings.follow(running);
        let service = self.service.successor(settings);
        let (settings, replace_routes) = (service.settings(), self.front.prepare(&service)?);
        Traces::check(settings)?;
        if settings.numbering.style != running.numbering.style {
            schema::set_number_style(service.store(), settings.numbering.style)?;
        }

        // Nothing is refused from here on.
        logging::configure(settings.log);
        service.process().traces.configure(settings);
        let fail = |error| watchdog::fail(format!("cannot go on after a reload: {error:#}"));
        // First, so that no event for a new receiver meets the old settings.
        match Delivery::follow(self.webhooks.take(), service.store(), settings) {
            Ok(webhooks) => self.webhooks = webhooks,
            Err(error) => fail(error),
        }
        service.publish(&self.dispatcher);
        replace_routes();
        self.background = None;
        match Background::start(&service, &self.watched) {
            Ok(background) => self.background = Some(background),
            Err(error) => fail(error),
        }
        self.service = service;
        Ok(changes)
    }
}
