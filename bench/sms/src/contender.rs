//! Starts Shiftwork and Kannel, each with a sink of its own. All of it listens on loopback only.

use std::fs;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::ops::Range;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use tempfile::TempDir;

use crate::client::{self, Request};
use crate::sink::Sink;
use crate::{AS_SERVICE, PATIENCE};

const BEARERBOX: &str = "/usr/sbin/bearerbox";
const SMSBOX: &str = "/usr/sbin/smsbox";
const WINDOW: usize = 64;

pub struct Contender {
    pub address: SocketAddr,
    pub request: Request,
    pub sink: Sink,
    next_recipient: u64,
    processes: Vec<Child>,
    folder: TempDir,
}

impl Contender {
    /// `serve` on SQLite with its default settings, and `gateway_settings` for its one gateway.
    pub fn shiftwork(gateway_settings: &str) -> Self {
        let mut this = Self::new(|to| {
            let message = format!(r#"{{"to":"{to}","text":"Your order has shipped"}}"#);
            client::post("/v1/messages", &message)
        });
        let settings = format!(
            r#"
            database = "shiftwork.db"
            listen = "{listen}"

            [[gateway]]
            name = "sink"
            protocol = "smpp"
            address = "{sink}"
            account = "bench"
            password = "bench"
            sender = "10690001"
            window = {WINDOW}
            {gateway_settings}
            "#,
            listen = this.address,
            sink = this.sink.address,
        );
        this.write("shiftwork.toml", &settings);
        this.start(service().arg("serve"), this.address);
        this.sink.wait_for_login();
        this
    }

    pub fn has_kannel() -> bool {
        Path::new(BEARERBOX).exists()
    }

    /// Debian's Kannel, with its store file on and its logs off.
    pub fn kannel() -> Self {
        let mut this = Self::new(|to| {
            client::get(&format!(
                "/cgi-bin/sendsms?username=bench&password=bench&from=10690001&to={to}\
                 &text=Your+order+has+shipped"
            ))
        });
        let (admin, boxes) = (free_address(), free_address());
        let settings = format!(
            "group = core
            admin-interface = 127.0.0.1
            admin-port = {admin}
            admin-password = {password}
            smsbox-interface = 127.0.0.1
            smsbox-port = {boxes}
            store-type = file
            store-location = kannel.store

            group = smsc
            smsc = smpp
            host = 127.0.0.1
            port = {sink}
            transceiver-mode = true
            smsc-username = bench
            smsc-password = bench
            system-type = bench
            max-pending-submits = {WINDOW}

            group = smsbox
            bearerbox-host = 127.0.0.1
            sendsms-interface = 127.0.0.1
            sendsms-port = {http}

            group = sendsms-user
            username = bench
            password = bench
            ",
            admin = admin.port(),
            password = fastrand::u64(..),
            boxes = boxes.port(),
            sink = this.sink.address.port(),
            http = this.address.port(),
        );
        this.write("kannel.conf", &settings);
        let quietly = ["--verbosity", "4", "kannel.conf"];
        this.start(Command::new(BEARERBOX).args(quietly), boxes);
        this.start(Command::new(SMSBOX).args(quietly), this.address);
        this.sink.wait_for_login();
        this
    }

    /// Numbers that have had no message yet.
    pub fn recipients(&mut self, count: u64) -> Range<u64> {
        self.next_recipient += count;
        self.next_recipient - count..self.next_recipient
    }

    /// Stores a campaign of bulk messages in Shiftwork.
    pub fn import(&mut self, campaign: &str, count: u64) {
        let numbers = self.recipients(count);
        let status = self.start_import(campaign, numbers).wait();
        assert!(status.expect("it ends").success(), "the import failed");
    }

    /// Writes a file with a row for each number, and starts to store it as a campaign.
    pub fn start_import(&self, campaign: &str, numbers: impl IntoIterator<Item = u64>) -> Child {
        let rows = (numbers.into_iter()).map(|to| format!("{to},The sale starts today\n"));
        let file = format!("{campaign}.csv");
        self.write(&file, &format!("to,text\n{}", rows.collect::<String>()));
        let mut send = service();
        send.args(["send", "--no-wait", "--file", &file]);
        send.stdout(Stdio::null()).stderr(Stdio::null());
        send.current_dir(&self.folder).spawn().expect("it starts")
    }

    fn new(request: Request) -> Self {
        Self {
            address: free_address(),
            request,
            sink: Sink::start(),
            next_recipient: 8_613_800_000_000,
            processes: Vec::new(),
            folder: crate::scratch_folder(),
        }
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.folder.path().join(name), text).expect("the scratch folder has room");
    }

    fn start(&mut self, command: &mut Command, listens_on: SocketAddr) {
        let log = self
            .folder
            .path()
            .join(format!("{}.log", listens_on.port()));
        command.current_dir(&self.folder).stdout(Stdio::null());
        command.stderr(fs::File::create(&log).expect("the scratch folder has room"));
        self.processes.push(command.spawn().expect("it starts"));
        let start = Instant::now();
        while TcpStream::connect(listens_on).is_err() {
            let log = fs::read_to_string(&log).unwrap_or_default();
            assert!(start.elapsed() < PATIENCE, "{command:?} is silent: {log}");
            sleep(Duration::from_millis(20));
        }
    }
}

impl Drop for Contender {
    fn drop(&mut self) {
        for process in &mut self.processes {
            // Either call fails only if the process has already gone.
            let _ = process.kill();
            let _ = process.wait();
        }
    }
}

fn service() -> Command {
    let mut command = Command::new(std::env::current_exe().expect("a program knows its path"));
    command.env(AS_SERVICE, "1");
    command
}

/// Kannel cannot be told to choose its own ports.
fn free_address() -> SocketAddr {
    let address = TcpListener::bind("127.0.0.1:0").and_then(|listener| listener.local_addr());
    address.expect("a loopback port is free")
}
