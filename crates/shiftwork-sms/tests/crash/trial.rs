//! A service, its gateway and its clients, with short timers.

use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use shiftwork_carrier::simulator::{Family, Faults, Options, Simulator};

use crate::load::Load;
use crate::support::{Process, Server, Site, eventually, gateway_section};
use crate::tap::Tap;

pub(crate) const WINDOW: u64 = 8;
pub(crate) const CONNECTIONS: u64 = 2;
pub(crate) const UNKNOWN_AFTER: Duration = Duration::from_secs(2);
pub(crate) const LEASE: Duration = Duration::from_secs(2);
/// Longer than any trial: for where nothing should wait for a lease to run out.
pub(crate) const ENDLESS_LEASE: Duration = Duration::from_secs(3600);

pub(crate) struct Trial {
    pub(crate) load: Load,
    pub(crate) gateway: Arc<Simulator>,
    /// Those besides `main`, with their names.
    pub(crate) other_gateways: Vec<(&'static str, Arc<Simulator>)>,
    pub(crate) tap: Tap,
    pub(crate) site: Site,
    /// A path or a URL.
    pub(crate) database: String,
    pub(crate) random: fastrand::Rng,
}

/// A gateway that is slow enough for a crash to catch parts and reports on their way.
pub(crate) fn unhurried() -> Faults {
    Faults {
        delay: Duration::from_millis(15),
        report_delay: Duration::from_millis(15),
        ..Faults::default()
    }
}

impl Trial {
    /// `link` has further keys for the gateway's table.
    pub(crate) fn on_sqlite(family: Family, link: &str) -> Self {
        Self::new(family, None, link, ENDLESS_LEASE)
    }

    pub(crate) fn on_postgres(url: &str, lease: Duration) -> Self {
        Self::new(Family::Smpp, Some(url), "", lease)
    }

    pub(crate) fn new(family: Family, database: Option<&str>, link: &str, lease: Duration) -> Self {
        let seed = std::env::var("SHIFTWORK_TEST_SEED").map_or(1, |seed| seed.parse().unwrap());
        let options = Options {
            faults: unhurried(),
            seed,
            ..Options::new(family)
        };
        let gateway = Arc::new(Simulator::start("127.0.0.1:0", options).unwrap());
        let site = Site::new();
        let database = database.map_or(site.path("shiftwork.db").display().to_string(), Into::into);

        let (tap, protocol) = (Tap::start(gateway.address()), gateway.settings().protocol);
        let link =
            format!("window = {WINDOW}\nconnections = {CONNECTIONS}\nreconnect = \"10ms\"\n{link}");
        let retry = format!(
            "[retry]\nmax_attempts = 50\nbackoff = \"10ms\"\nunknown_after = \"{UNKNOWN_AFTER:?}\"\nlease = \"{lease:?}\""
        );
        let section = gateway_section("main", protocol.as_str(), &tap.address.to_string(), &link);
        site.configure(&format!("database = {database:?}"), &[section, retry]);
        Self {
            load: Load::start(gateway.clone()),
            gateway,
            other_gateways: Vec::new(),
            tap,
            site,
            database,
            random: fastrand::Rng::with_seed(seed),
        }
    }

    /// Every gateway with its name, `main` first.
    pub(crate) fn gateways(&self) -> impl Iterator<Item = (&'static str, &Simulator)> {
        let others = self.other_gateways.iter().map(|it| (it.0, &*it.1));
        [("main", &*self.gateway)].into_iter().chain(others)
    }

    /// Starts a node, and aims the load at it too.
    pub(crate) fn serve(&self) -> Server {
        self.enlist(self.site.spawn(&["serve"]))
    }

    /// Like `serve`, at the end of the shell command `wrapper`, which must keep the process's id.
    pub(crate) fn serve_through(&self, wrapper: &str) -> (Server, String) {
        let mut command = Command::new("sh");
        let script = format!("echo pid=$$ >&2; {wrapper} \"$0\" serve");
        command
            .args(["-c", &script, env!("CARGO_BIN_EXE_shiftwork-sms")])
            .current_dir(self.site.path(""));
        let process = Process::start(command);
        let pid = process.wait_for_line("pid=").replace("pid=", "");
        (self.enlist(process), pid)
    }

    pub(crate) fn kill(&self, mut node: Server) {
        self.load.spare(&node.url);
        node.process.kill();
    }

    pub(crate) fn terminate(&self, mut node: Server) {
        self.load.spare(&node.url);
        node.process.signal("TERM");
        node.process.wait().success();
    }

    /// Waits until the gateway has accepted so many more parts.
    #[track_caller]
    pub(crate) fn let_through(&self, parts: u64) {
        let goal = self.gateway.stats().accepted + parts;
        eventually("more parts to be sent", || {
            (self.gateway.stats().accepted >= goal).then_some(())
        });
    }

    pub(crate) fn sleep_up_to(&mut self, most: Duration) {
        std::thread::sleep(most.mul_f64(self.random.f64()));
    }

    fn enlist(&self, process: Process) -> Server {
        let url = format!("http://{}", process.wait_for_address());
        self.load.aim_at(&url);
        Server { process, url }
    }
}
