//! Debian's Kannel, with its store file on and its logs off. All of it listens on loopback only.

use std::net::SocketAddr;
use std::process::Command;
use std::time::Duration;

use tempfile::TempDir;

use crate::process::{self, Process};
use crate::sink::{Behaviour, SENDER, Sink};
use crate::traffic::{self, Message, Recipients};
use crate::{client, wait};

const BEARERBOX: &str = "bearerbox";
const SMSBOX: &str = "smsbox";

pub fn is_installed() -> bool {
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&path).any(|folder| folder.join(BEARERBOX).exists())
}

pub struct Kannel {
    smsbox: Process,
    _bearerbox: Process,
    admin: SocketAddr,
    sink: Sink,
    recipients: Recipients,
    _folder: TempDir,
}

impl Kannel {
    pub fn start(window: usize) -> Self {
        let (sink, folder) = (Sink::start(Behaviour::USUAL), process::scratch_folder());
        let [admin, boxes, http] = [(); 3].map(|()| process::free_address());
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
            smsc-id = sink
            host = 127.0.0.1
            port = {sink}
            transceiver-mode = true
            smsc-username = bench
            smsc-password = bench
            system-type = bench
            max-pending-submits = {window}

            group = smsbox
            bearerbox-host = 127.0.0.1
            sendsms-interface = 127.0.0.1
            sendsms-port = {http}

            group = sendsms-user
            username = bench
            password = bench
            max-messages = 2
            concatenation = true
            ",
            admin = admin.port(),
            password = fastrand::u64(..),
            boxes = boxes.port(),
            sink = sink.address.port(),
            http = http.port(),
        );
        process::write(folder.path(), "kannel.conf", &settings);
        let start = |program, address| {
            let mut command = Command::new(program);
            command.args(["--verbosity", "4", "kannel.conf"]);
            Process::start(&mut command, folder.path(), address)
        };
        let (bearerbox, smsbox) = (start(BEARERBOX, boxes), start(SMSBOX, http));
        sink.wait_for_logins(1);
        Self {
            smsbox,
            _bearerbox: bearerbox,
            admin,
            sink,
            recipients: Recipients::default(),
            _folder: folder,
        }
    }

    /// Posts so many of the usual messages, and tells how long it took from the first request to
    /// the acknowledgement of the last report. Kannel asks for one report a message, not a part.
    pub fn deliver(&mut self, count: usize, connections: usize) -> Duration {
        let messages: Vec<_> = self.recipients.take(count).map(Message::usual).collect();
        let parts = self.sink.parts() + traffic::parts(&messages);
        let reports = self.sink.acknowledged() + count;
        let requests = messages.iter().map(request).collect();
        let start = client::flood(&[self.smsbox.address], connections, requests);
        let elapsed = self.sink.wait_until_done(parts) - start;
        assert_eq!(self.sink.acknowledged(), reports, "reports");
        self.wait_until_idle();
        elapsed
    }

    /// Waits until each report has found its message and left the store, so that none of this
    /// work falls into another contender's round.
    fn wait_until_idle(&self) {
        wait::until(Duration::from_millis(25), || {
            let status = client::ask(self.admin, &client::get("/status.txt"));
            let is_idle = status.contains("DLR: 0 queued") && status.contains("store size 0\n");
            if is_idle { Ok(()) } else { Err(status) }
        });
    }
}

fn request(message: &Message) -> String {
    let escape = |byte: u8| match byte {
        b' ' => "+".to_owned(),
        _ if byte.is_ascii_alphanumeric() => char::from(byte).to_string(),
        _ => format!("%{byte:02X}"),
    };
    let (to, text) = (message.to, message.text.bytes().map(escape));
    let coding = if message.text.is_ascii() { 0 } else { 2 };
    client::get(&format!(
        "/cgi-bin/sendsms?username=bench&password=bench&from={SENDER}&to={to}&dlr-mask=3\
         &charset=UTF-8&coding={coding}&text={}",
        text.collect::<String>()
    ))
}
