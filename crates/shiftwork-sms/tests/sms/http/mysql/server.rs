//! A private MySQL or MariaDB server, and an application's connections to it.

use std::net::TcpListener;
use std::process::Command;

use mysql::prelude::Queryable;
use mysql::{Conn, Opts, OptsBuilder, SslOpts};

use crate::support::{Process, Site, eventually};

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../interop/mysql/server");

/// Killed when dropped.
pub(super) struct MySql {
    pub(super) process: Process,
    pub(super) site: Site,
    port: u16,
    has_tls: bool,
}

impl MySql {
    /// With the table that `send-table` prints.
    pub(super) fn start() -> Self {
        Self::start_with(false)
    }

    pub(super) fn start_with(has_tls: bool) -> Self {
        // Below the ports that the system hands out, so that none takes it while the server is down.
        let is_free = |port: &u16| TcpListener::bind(("127.0.0.1", *port)).is_ok();
        let mut ports = std::iter::repeat_with(|| fastrand::u16(10_000..30_000));
        let (site, port) = (Site::new(), ports.find(is_free).unwrap());
        let process = spawn(&site, port, has_tls);
        let this = Self {
            process,
            site,
            port,
            has_tls,
        };
        this.run(&this.site.run(&["send-table"]).success().stdout);
        this
    }

    /// Starts it again, after it was killed.
    pub(super) fn restart(&mut self) {
        self.process = spawn(&self.site, self.port, self.has_tls);
    }

    pub(super) fn url(&self, user: &str) -> String {
        format!("mysql://{user}:s%40cret@127.0.0.1:{}/shop", self.port)
    }

    /// An `[[intake]]` table that points here.
    pub(super) fn section(&self) -> String {
        format!("[[intake]]\ndatabase = '{}'\n", self.url("sms"))
    }

    /// The application's. It waits for a server that is starting.
    pub(super) fn connect(&self) -> Conn {
        let tls = SslOpts::default().with_danger_accept_invalid_certs(true);
        let options = OptsBuilder::from_opts(Opts::from_url(&self.url("app")).unwrap())
            .prefer_socket(false)
            .ssl_opts(self.has_tls.then_some(tls))
            .init(vec!["SET NAMES utf8mb4"]);
        eventually("MySQL", || Conn::new(options.clone()).ok())
    }

    #[track_caller]
    pub(super) fn run(&self, sql: &str) {
        run(&mut self.connect(), sql);
    }

    /// Each row, in order, as the expressions in `columns` that are not NULL, with spaces between.
    #[track_caller]
    pub(super) fn rows(&self, columns: &str) -> Vec<String> {
        let select = format!("SELECT concat_ws(' ', {columns}) FROM sms_send ORDER BY id");
        self.connect().query(select).unwrap()
    }

    /// Waits until `count` rows have this status.
    #[track_caller]
    pub(super) fn until_count(&self, count: usize, status: &str) {
        let mut conn = self.connect();
        let select = format!("SELECT count(*) FROM sms_send WHERE status = '{status}'");
        eventually(&format!("{count} rows to be {status}"), || {
            (conn.query_first(&select).unwrap() == Some(count)).then_some(())
        });
    }
}

/// Runs statements, and fails if any of them does.
#[track_caller]
pub(super) fn run(conn: &mut Conn, sql: &str) {
    let mut results = conn.query_iter(sql).unwrap();
    while let Some(rows) = results.iter() {
        rows.for_each(|row| drop(row.unwrap()));
    }
}

fn spawn(site: &Site, port: u16, has_tls: bool) -> Process {
    let mut command = Command::new(SCRIPT);
    command.arg(site.path("")).arg(port.to_string());
    command.args(has_tls.then_some("--tls"));
    Process::start(command)
}
