//! Makes the same requests of Debian's Kannel and of the service, and compares the answers, what
//! reaches the gateway, and what reaches the `dlr-url`.

use std::collections::BTreeMap;
use std::net::{TcpListener, TcpStream};
use std::process::Command;

use shiftwork_carrier::simulator::{Family, Options, Simulator};

use super::*;
use crate::support::{Process, Site, eventually};

/// Requests that both accept, each with how many parts it makes.
const SENT: [(&str, usize); 12] = [
    ("text=Hello+world", 1),
    (
        "text=Hi&from=Shop&priority=3&validity=60&account=x&other=1",
        1,
    ),
    ("text=%40%C2%A3%E2%82%AC%7B%2B;%zz&from=%2B447700900123", 1),
    ("text=caf%E9&charset=ISO-8859-1", 1),
    ("text=%4F%60%59%7D&coding=2", 1),
    ("text=%E4%BD%A0%F0%9F%98%80&coding=2&charset=utf-8", 1),
    ("text=%C4%E3%BA%C3&coding=2&charset=GBK", 1),
    ("text=Flash&mclass=0", 1),
    ("text=%4F%60&coding=2&mclass=0", 1),
    ("text=First&text=Second&smsc=main&pid=0&udh=&mclass=-1", 1),
    (
        "text=Both&to=8613900000001+bad+%2B8613900000002+8613900000001",
        2,
    ),
    ("text=Plus&to=+8613900000003", 1),
];

const REFUSED: [&str; 15] = [
    "to=",
    "to=abc",
    "to=8613900000001,8613900000002",
    "smsc=other",
    "charset=none",
    "coding=3",
    "mclass=4",
    "priority=4",
    "validity=-2",
    "deferred=-2",
    "dlr-mask=128",
    "dlr-url=ftp://127.0.0.1/",
    "pid=256",
    "mwi=8",
    "compress=2",
];

/// What can be seen of one program from outside.
#[derive(Debug, Default, PartialEq)]
struct Seen {
    answers: Vec<String>,
    parts: Vec<String>,
    /// The queries of the calls, sorted.
    reports: Vec<BTreeMap<String, String>>,
}

#[test]
#[ignore = "needs Kannel: scripts/interop kannel"]
fn real_kannel_answers_sends_and_reports_the_same() {
    let [for_kannel, for_us] = [(); 2].map(|()| Receiver::start([]));
    let kannel = Kannel::start();
    let theirs = exercise(&kannel.client, &kannel.gateway, &for_kannel);
    let rig = Rig::sqlite(&shop(&for_us));
    let ours = exercise(&rig.client, &rig.gateway, &for_us);
    assert_eq!(ours.answers, theirs.answers);
    assert_eq!(ours.parts, theirs.parts);
    assert_eq!(ours.reports, theirs.reports);
}

fn exercise(client: &Client, gateway: &Simulator, receiver: &Receiver) -> Seen {
    let (mut seen, mut parts) = (Seen::default(), 0);
    let usual = format!("to={}&text=Hi", number(1));
    for login in [
        "",
        "username=shop&password=wrong",
        "username=other&password=shop-key",
    ] {
        seen.answers.push(ask(client, &format!("{login}&{usual}")));
    }
    seen.answers.push(send(client, "text=Hi"));
    (seen.answers).extend(REFUSED.map(|query| send(client, &format!("{query}&{usual}"))));

    let mut accepted = |query: &str, more: usize| {
        assert_eq!(
            send(client, &format!("{query}&{usual}")),
            ACCEPTED,
            "{query}"
        );
        parts += more;
        eventually(query, || (gateway.accepted().len() >= parts).then_some(()));
    };
    SENT.iter()
        .for_each(|(query, parts)| accepted(query, *parts));
    accepted(&format!("text={}", "0123456789".repeat(20)), 2);
    accepted(&format!("text={}&coding=2", "%4F%60".repeat(100)), 2);

    let escapes = "dAFipPqQncCmMOBfuvxtT"
        .chars()
        .map(|it| format!("{it}=%{it}"));
    let url = dlr_url(&format!(
        "{}?{}&kept=%2F",
        receiver.url,
        Vec::from_iter(escapes).join("&")
    ));
    let mut calls = 0;
    for (reaction, query, parts, more) in [
        (
            Reaction::Accept,
            "dlr-mask=31&to=%2B8613900000004&from=Shop".into(),
            1,
            2,
        ),
        (Reaction::Accept, "dlr-mask=1".into(), 1, 1),
        (Reaction::Accept, "dlr-mask=8".into(), 1, 1),
        (Reaction::Accept, "dlr-mask=16".into(), 1, 0),
        (Reaction::Accept, String::new(), 1, 0),
        (
            Reaction::Accept,
            format!("dlrmask=9&text={}", "a".repeat(200)),
            2,
            2,
        ),
        (Reaction::Undeliverable, "dlr-mask=3".into(), 1, 1),
        (Reaction::Refuse, "dlr-mask=2".into(), 0, 1),
        (Reaction::Refuse, "dlr-mask=27".into(), 0, 1),
    ] {
        gateway.script([reaction]);
        accepted(&format!("{query}&{url}"), parts);
        calls += more;
        receiver.until_count(calls);
    }

    let parts = gateway.accepted();
    seen.parts.extend(parts.iter().map(|it| {
        let heading = (&it.from, &it.to, &it.encoding, it.flash, it.part, it.parts);
        format!("{heading:?} {}", it.text)
    }));
    seen.parts.sort();
    let ids: Vec<_> = parts.iter().map(|part| &*part.id).collect();
    seen.reports
        .extend(receiver.requests().iter().map(|it| report(&it.line, &ids)));
    seen.reports.sort();
    seen
}

/// A call's query, less what must differ: ids count by their place in `ids`, and times by their form.
fn report(line: &str, ids: &[&str]) -> BTreeMap<String, String> {
    let query = line
        .strip_prefix("GET /sms?")
        .unwrap()
        .split(' ')
        .next()
        .unwrap();
    let comparable = |(name, value): (String, String)| {
        let value = match &*name {
            "F" => format!("{:?}", ids.iter().position(|id| *id == value)),
            "t" | "T" => value.replace(char::is_numeric, "0"),
            // Each has its own words for a refusal.
            "A" if value.starts_with("NACK/") => "NACK/".into(),
            "A" => {
                let words = value.split(' ');
                let kept = words.filter(|it| !it.starts_with("id:") && !it.starts_with("date:"));
                Vec::from_iter(kept).join(" ")
            }
            _ => value,
        };
        (name, value)
    };
    (form_urlencoded::parse(query.as_bytes())
        .into_owned()
        .map(comparable))
    .collect()
}

/// All of it listens on loopback only.
struct Kannel {
    client: Client,
    _boxes: [Process; 2],
    gateway: Simulator,
    _site: Site,
}

impl Kannel {
    fn start() -> Self {
        let gateway = Simulator::start("127.0.0.1:0", Options::new(Family::Smpp)).unwrap();
        let free = [(); 3].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let ports = free.map(|it| it.local_addr().unwrap().port());
        let [admin, boxes, http] = ports;
        let (site, smsc, password) = (Site::new(), gateway.address().port(), fastrand::u64(..));
        let settings = format!(
            "group = core
            admin-interface = 127.0.0.1
            admin-port = {admin}
            admin-password = {password}
            smsbox-interface = 127.0.0.1
            smsbox-port = {boxes}

            group = smsc
            smsc = smpp
            smsc-id = main
            allowed-smsc-id = main
            host = 127.0.0.1
            port = {smsc}
            transceiver-mode = true
            smsc-username = 900001
            smsc-password = 888888
            system-type = test

            group = smsbox
            bearerbox-host = 127.0.0.1
            sendsms-interface = 127.0.0.1
            sendsms-port = {http}
            global-sender = 10690001

            group = sendsms-user
            username = shop
            password = shop-key
            default-smsc = main
            max-messages = 9
            concatenation = true
            "
        );
        let settings = site.write("kannel.conf", settings);
        let start = |program: &str, port: u16| {
            let mut command = Command::new(program);
            command.args(["--verbosity", "3"]).arg(&settings);
            let process = Process::start(command);
            eventually(program, || TcpStream::connect(("127.0.0.1", port)).ok());
            process
        };
        let bearerbox = start("bearerbox", boxes);
        // It is to be stopped first, as it restarts itself when the other is gone.
        let boxes = [start("smsbox", http), bearerbox];
        for port in ports {
            assert_eq!(listening_on(port), [format!("127.0.0.1:{port}")]);
        }
        // Until then it would answer "3: Queued for later delivery".
        let admin = Client::new(&format!("http://127.0.0.1:{admin}"));
        eventually("Kannel's login", || {
            admin
                .get("/status.txt")
                .text
                .contains("(online")
                .then_some(())
        });
        Self {
            client: Client::new(&format!("http://127.0.0.1:{http}")),
            _boxes: boxes,
            gateway,
            _site: site,
        }
    }
}

/// The addresses of the sockets that listen on a port.
fn listening_on(port: u16) -> Vec<String> {
    let mut ss = Command::new("ss");
    ss.args(["-Hltn", &format!("sport = :{port}")]);
    let sockets = Process::start(ss).wait().success().stdout;
    let address = |line: &str| line.split_whitespace().nth(3).unwrap().to_owned();
    sockets.lines().map(address).collect()
}
