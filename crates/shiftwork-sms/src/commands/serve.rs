//! `serve`.

use anyhow::Result;
use clap::Args;

use super::context::{self, Context, Exit};
use crate::logging;
use crate::serve::Server;
use crate::service::Target;
use crate::settings::Secrets;
use crate::signal::StopSignal;

#[derive(Args)]
pub(super) struct Serve {
    /// Send nothing until `resume`, as after restoring a backup
    #[arg(long)]
    paused: bool,
}

impl Serve {
    pub(super) fn run(self, context: &Context) -> Result<Exit> {
        let signal = StopSignal::listen()?;
        let service = context::open(context.settings(Secrets::Needed)?)?;
        if self.paused {
            service.pause(&Target::Service)?;
        }
        let server = Server::start(&service)?;
        if service.settings().gateways.is_empty() {
            tracing::warn!("the settings name no gateway, so every message will be refused");
        }
        if service.pause_of_all()?.is_some() {
            let resume = context.suggest(&["resume"]);
            tracing::warn!("sending is paused until you run `{resume}`");
        }
        logging::line(format_args!("listening on {}", server.url()));

        signal.wait();
        tracing::info!("finishing what is in flight; a second signal stops at once");
        Ok(Exit::Done)
    }
}
