//! Shiftwork as its users run it: one or more `serve` processes, with a database and a sink.

use std::net::SocketAddr;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use tempfile::TempDir;

use crate::client::{self, Connection};
use crate::database::{Database, Kind};
use crate::process::{self, Process};
use crate::sink::{Behaviour, SENDER, Sink};
use crate::traffic::{self, Message, Recipients};
use crate::wait;

/// With this variable set, the program is `shiftwork-sms`, so that one build serves as both.
pub const AS_SERVICE: &str = "BENCH_SMS_AS_SERVICE";

/// How a service differs from one with the default settings.
#[derive(Clone, Copy)]
pub struct Setup<'a> {
    pub database: Kind,
    pub nodes: usize,
    /// How many equal gateways it has, each with an account of its own at the sink.
    pub gateways: usize,
    pub window: usize,
    /// To each gateway, from each node.
    pub gateway_connections: usize,
    /// From the load generator to each node.
    pub http_connections: usize,
    /// Further TOML, for the top of the file and for each gateway.
    pub settings: &'a str,
    pub gateway_settings: &'a str,
    pub sink: Behaviour,
}

impl Setup<'_> {
    pub const USUAL: Self = Self {
        database: Kind::Sqlite,
        nodes: 1,
        gateways: 1,
        window: 256,
        gateway_connections: 1,
        http_connections: 64,
        settings: "",
        gateway_settings: "",
        sink: Behaviour::USUAL,
    };

    /// Starts the service, and waits until every gateway is logged in.
    pub fn start(self) -> Service {
        let (database, sink) = (Database::create(self.database), Sink::start(self.sink));
        let folder = process::scratch_folder();
        let start_node = |node| {
            let (address, file) = (process::free_address(), settings_file(node));
            let settings = self.toml(&database, address, sink.address);
            process::write(folder.path(), &file, &settings);
            let mut serve = program();
            serve.args(["serve", "--config", &file]);
            Process::start(&mut serve, folder.path(), address)
        };
        let service = Service {
            nodes: (0..self.nodes).map(start_node).collect(),
            sink,
            database,
            recipients: Recipients::default(),
            http_connections: self.http_connections,
            folder,
        };
        let logins = self.nodes * self.gateways * self.gateway_connections;
        service.sink.wait_for_logins(logins);
        service
    }

    fn toml(&self, database: &Database, listen: SocketAddr, sink: SocketAddr) -> String {
        let gateway = |number| {
            format!(
                r#"
                [[gateway]]
                name = "sink-{number}"
                protocol = "smpp"
                address = "{sink}"
                account = "bench-{number}"
                password = "bench"
                sender = "{SENDER}"
                window = {}
                connections = {}
                {}
                "#,
                self.window, self.gateway_connections, self.gateway_settings,
            )
        };
        let gateways: String = (0..self.gateways).map(gateway).collect();
        let (database, more) = (&database.location, self.settings);
        format!("database = '{database}'\nlisten = '{listen}'\n{more}\n{gateways}")
    }
}

pub struct Service {
    /// First, so that they have gone before what they use is dropped.
    nodes: Vec<Process>,
    pub sink: Sink,
    pub database: Database,
    pub recipients: Recipients,
    http_connections: usize,
    folder: TempDir,
}

/// What some messages took, from the first request to the acknowledgement of the last report.
pub struct Cost {
    pub elapsed: Duration,
    /// Of the service's processes, so with SQLite's and without PostgreSQL's.
    pub processor_time: Duration,
}

impl Service {
    /// The first node's.
    pub fn address(&self) -> SocketAddr {
        self.nodes[0].address
    }

    /// Makes a message for each of `count` new recipients.
    pub fn messages(&mut self, count: usize, make: impl Fn(u64) -> Message) -> Vec<Message> {
        self.recipients.take(count).map(make).collect()
    }

    /// Posts the messages one at a time, and checks that each went out once and ends `delivered`.
    pub fn deliver(&self, messages: &[Message]) -> Cost {
        self.deliver_by(messages.iter().map(Message::request).collect(), messages)
    }

    /// The same, with the `requests` that carry them.
    pub fn deliver_by(&self, requests: Vec<String>, messages: &[Message]) -> Cost {
        let parts = self.sink.parts() + traffic::parts(messages);
        let delivered = self.count("delivered") + messages.len();
        let used = self.processor_time();
        let start = self.flood(requests);
        let cost = Cost {
            elapsed: self.sink.wait_until_done(parts) - start,
            processor_time: self.processor_time() - used,
        };
        self.wait_for_count("delivered", delivered);
        cost
    }

    /// Makes the requests over all connections to all nodes, and tells when it began.
    pub fn flood(&self, requests: Vec<String>) -> Instant {
        let nodes: Vec<_> = self.nodes.iter().map(|node| node.address).collect();
        client::flood(&nodes, self.http_connections.min(requests.len()), requests)
    }

    /// Posts one message, and tells how long it took from the request to the sink.
    pub fn time_to_gateway(&self, message: &Message) -> Duration {
        let asked = client::run(async {
            let mut connection = Connection::open(self.address()).await;
            let asked = Instant::now();
            connection.ask(&message.request()).await;
            asked
        });
        self.sink.wait_for(message.to) - asked
    }

    pub fn get(&self, path: &str) -> String {
        client::ask(self.address(), &client::get(path))
    }

    /// Pauses, resumes or cancels a campaign.
    pub fn control(&self, campaign: &str, action: &str) {
        client::ask(self.address(), &control_request(campaign, action));
    }

    /// The value of a sample of `/metrics`, named without the common prefix.
    pub fn metric(&self, sample: &str) -> usize {
        let (metrics, name) = (self.get("/metrics"), format!("shiftwork_sms_{sample} "));
        let value = (metrics.lines()).find_map(|line| line.strip_prefix(&name)?.parse().ok());
        value.unwrap_or_else(|| panic!("/metrics has no {name}"))
    }

    /// How many messages have this status.
    pub fn count(&self, status: &str) -> usize {
        self.metric(&format!(r#"messages{{status="{status}"}}"#))
    }

    pub fn wait_for_count(&self, status: &str, expected: usize) {
        let look = || wait::exactly(status, self.count(status), expected);
        wait::until(Duration::from_millis(25), look);
    }

    pub fn processor_time(&self) -> Duration {
        self.nodes.iter().map(Process::processor_time).sum()
    }

    /// Runs a command of `shiftwork-sms` with the service's settings.
    pub fn run(&self, arguments: &[&str]) {
        let status = self.spawn(arguments).wait().expect("it ends");
        assert!(status.success(), "{arguments:?} failed");
    }

    /// Writes a file with a row for each number, and starts to store it as a bulk campaign.
    pub fn start_import(&self, campaign: &str, numbers: impl IntoIterator<Item = u64>) -> Child {
        let rows = (numbers.into_iter()).map(|to| format!("{to},The sale starts today\n"));
        let file = format!("{campaign}.csv");
        let table = format!("to,text\n{}", rows.collect::<String>());
        process::write(self.folder.path(), &file, &table);
        self.spawn(&["send", "--no-wait", "--file", &file])
    }

    fn spawn(&self, arguments: &[&str]) -> Child {
        let mut command = program();
        command
            .args(arguments)
            .arg("--config")
            .arg(settings_file(0));
        command.stdout(Stdio::null()).stderr(Stdio::null());
        (command.current_dir(&self.folder).spawn()).expect("it starts")
    }
}

pub fn control_request(campaign: &str, action: &str) -> String {
    client::post(&format!("/v1/campaigns/{campaign}/{action}"), "")
}

fn settings_file(node: usize) -> String {
    format!("node-{node}.toml")
}

fn program() -> Command {
    let mut command = Command::new(std::env::current_exe().expect("a program knows its path"));
    command.env(AS_SERVICE, "1");
    command
}
