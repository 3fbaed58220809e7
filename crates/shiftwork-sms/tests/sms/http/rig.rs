//! A running `serve`, with a gateway that the test scripts.

use serde_json::{Value, json};
use shiftwork_carrier::simulator::{Family, Options, Simulator};
use shiftwork_store::{Store, params};

use super::client::Client;
use crate::support::{Server, Site, eventually, gateway_section};

/// Far enough ahead that a message waits for it.
pub(crate) const LATER: &str = "2100-01-01T00:00:00Z";

pub(crate) struct Rig {
    pub(crate) client: Client,
    pub(crate) server: Server,
    pub(crate) gateway: Simulator,
    pub(crate) site: Site,
    pub(crate) database: String,
}

impl Rig {
    /// `settings` are top-level keys, then any tables. The gateway is called `main`.
    pub(crate) fn start(database: &str, settings: &str) -> Self {
        Self::at(Site::new(), database.to_owned(), settings)
    }

    pub(crate) fn sqlite(settings: &str) -> Self {
        let site = Site::new();
        let database = site.path("shiftwork.db").display().to_string();
        Self::at(site, database, settings)
    }

    fn at(site: Site, database: String, settings: &str) -> Self {
        let gateway = Simulator::start("127.0.0.1:0", Options::new(Family::Smpp)).unwrap();
        let top = format!("database = '{database}'\n{settings}");
        site.configure(
            &top,
            &[gateway_section(
                "main",
                "smpp",
                &gateway.address().to_string(),
                "",
            )],
        );
        let server = site.serve(&[]);
        Self {
            client: Client::new(&server.url),
            server,
            gateway,
            site,
            database,
        }
    }

    /// Writes other settings, with `gateway` for further keys of `main` and then further tables.
    pub(crate) fn rewrite(&self, settings: &str, gateway: &str) {
        let address = self.gateway.address().to_string();
        let top = format!("database = '{}'\n{settings}", self.database);
        (self.site).configure(&top, &[gateway_section("main", "smpp", &address, gateway)]);
    }

    /// Does that, runs `reload`, and gives what it prints.
    #[track_caller]
    pub(crate) fn reload(&self, settings: &str, gateway: &str) -> String {
        self.rewrite(settings, gateway);
        self.site.run(&["reload", "--wait", "2m"]).success().stdout
    }

    /// The value of one of the service's metrics, named with its labels.
    #[track_caller]
    pub(crate) fn metric(&self, name: &str) -> f64 {
        let (metrics, start) = (
            self.client.get("/metrics").text,
            format!("shiftwork_sms_{name} "),
        );
        let value = metrics.lines().find_map(|line| line.strip_prefix(&start));
        (value
            .unwrap_or_else(|| panic!("{name} is not in:\n{metrics}"))
            .parse())
        .unwrap()
    }

    /// Kills the process, unless it has ended, and starts another.
    pub(crate) fn restart(&mut self, flags: &[&str]) {
        self.server.process.kill();
        self.server = self.site.serve(flags);
        self.client = Client::new(&self.server.url);
    }

    /// The same, from a shell that has first run `setup`.
    pub(crate) fn restart_after(&mut self, setup: &str) {
        self.server.process.kill();
        self.server = self.site.serve_after(setup);
        self.client = Client::new(&self.server.url);
    }

    /// Replaces some text of the settings' file.
    pub(crate) fn edit_settings(&self, old: &str, new: &str) {
        let settings = std::fs::read_to_string(self.site.path("shiftwork.toml")).unwrap();
        assert!(settings.contains(old), "{old:?} is not in the settings");
        self.site
            .write("shiftwork.toml", settings.replace(old, new));
    }

    /// Waits until the service has logged in, and gives its account of the gateway.
    pub(crate) fn until_logged_in(&self) -> Value {
        eventually("a login", || {
            self.client
                .items("/console/gateways")
                .pop()
                .filter(|it| it["state"] == "up")
        })
    }

    /// Runs a statement, as an application that shares the database would.
    pub(crate) fn execute(&self, sql: &str) {
        let sql = sql.to_owned();
        self.store()
            .write(move |tx| tx.execute(&sql, params![]))
            .wait()
            .unwrap();
    }

    /// Runs a query for one column of text.
    pub(crate) fn select(&self, sql: &str) -> Vec<String> {
        self.store()
            .read(|tx| tx.query_map(sql, params![], |row| row.get(0)))
            .unwrap()
    }

    /// The texts of the parts that the gateway has accepted.
    pub(crate) fn texts(&self) -> Vec<String> {
        self.gateway
            .accepted()
            .into_iter()
            .map(|part| part.text)
            .collect()
    }

    fn store(&self) -> Store {
        Store::open(&self.database).unwrap()
    }
}

/// A message to the `n`th of some numbers, with `more` fields.
pub(crate) fn message(n: usize, more: Value) -> Value {
    let mut message = json!({ "to": number(n), "text": format!("Message {n}") });
    message
        .as_object_mut()
        .unwrap()
        .extend(more.as_object().unwrap().clone());
    message
}

pub(crate) fn plain(n: usize) -> Value {
    message(n, json!({}))
}

pub(crate) fn number(n: usize) -> String {
    format!("86138{n:08}")
}
