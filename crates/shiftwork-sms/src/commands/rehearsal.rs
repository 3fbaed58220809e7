//! The built-in gateway and a scratch database, for `demo` and `send --simulate`.

use std::path::Path;

use anyhow::{Context, Result};
use shiftwork_carrier::simulator::{Family, Faults, Options, Simulator};
use tempfile::TempDir;

use crate::settings::{Database, Gateway, Settings};

/// Must outlive the service that uses it.
pub(super) struct Rehearsal {
    pub(super) simulator: Simulator,
    _folder: TempDir,
}

impl Rehearsal {
    /// Changes `settings` so that nothing reaches a carrier, a webhook or the real database.
    pub(super) fn stage(settings: &mut Settings, faults: Faults) -> Result<Self> {
        let options = Options {
            faults,
            remember: false,
            ..Options::new(Family::Cmpp)
        };
        let simulator = Simulator::start("127.0.0.1:0", options)
            .context("cannot start the built-in gateway")?;
        let folder = TempDir::new().context("cannot make a scratch folder")?;
        settings.database = Database::Sqlite(folder.path().join("shiftwork.db"));
        settings.gateways = stand_in(&simulator.address().to_string())?;
        settings.webhook = None;
        for account in settings.accounts.values_mut() {
            (account.gateways, account.webhook) = (None, None);
        }
        Ok(Self {
            simulator,
            _folder: folder,
        })
    }
}

/// A CMPP gateway with the usual settings, which takes every message.
pub(super) fn stand_in(address: &str) -> Result<Vec<Gateway>> {
    let table = format!(
        "gateway = [{{ name = 'simulator', protocol = 'cmpp3', address = '{address}', \
         account = '900001', password = '888888', sender = '10690001', reconnect = '100ms' }}]"
    );
    Ok(Settings::parse(&table, Path::new(""))?.gateways)
}
