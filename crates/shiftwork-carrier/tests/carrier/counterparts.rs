//! Links to gateways made with other people's libraries, from interop/cmpp and interop/smpp.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Lines};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Duration;

use shiftwork_carrier::{
    Bind, Concatenation, Delivery, Event, LinkSettings, Outcome, Part, Protocol, check_login, join,
};

use crate::support::{PATIENCE, Probe, TO};

const EVERY_GSM_CHARACTER: &str = "@£$¥èéùìòÇ\nØø\rÅåΔ_ΦΓΛΩΠΨΣΘΞÆæßÉ !\"#¤%&'()*+,-./0123456789:;<=>?\
    ¡ABCDEFGHIJKLMNOPQRSTUVWXYZÄÖÑÜ§¿abcdefghijklmnopqrstuvwxyzäöñüà\u{C}^{}\\[~]|€";

/// A gateway that prints the text that it gets, reports it delivered and sends it back.
struct Echo {
    process: Child,
    output: Lines<BufReader<ChildStdout>>,
    address: String,
}

impl Echo {
    fn start(folder: &str, command: &mut Command) -> Self {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR"))
            .join("../../interop")
            .join(folder);
        let mut process = command
            .current_dir(folder)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut output = BufReader::new(process.stdout.take().unwrap()).lines();
        let address = format!("127.0.0.1:{}", output.next().expect("a port").unwrap());
        Self {
            process,
            output,
            address,
        }
    }

    fn settings(&self, protocol: Protocol, account: &str) -> LinkSettings {
        let link = LinkSettings::new(protocol, &self.address, account, "secret");
        LinkSettings {
            sender: "10690001".into(),
            heartbeat: Duration::from_millis(50),
            ..link
        }
    }

    fn refuses(&self, settings: &LinkSettings) -> bool {
        check_login(settings).is_err_and(|error| error.is_login_refused())
    }

    fn exchange_all(&mut self, settings: &LinkSettings) {
        assert!(self.refuses(&LinkSettings {
            password: "guess".into(),
            ..settings.clone()
        }));
        let probe = Probe::up(settings);
        for text in [
            "Code 1234 @$_",
            "你好 😀",
            EVERY_GSM_CHARACTER,
            &"长短信😀".repeat(40),
            &"Long {text}. ".repeat(30),
        ] {
            self.exchange(&probe, settings.split(text).unwrap().count().into(), text);
            // Long enough for a heartbeat.
            std::thread::sleep(settings.heartbeat * 2);
        }
        probe.link.close(PATIENCE);
    }

    fn exchange(&mut self, probe: &Probe, count: usize, text: &str) {
        probe.submit(1, text);
        let (mut answered, mut reported, mut echoed) =
            (BTreeSet::new(), BTreeSet::new(), Vec::<Part>::new());
        let is_whole = |parts: &[Part]| {
            parts
                .first()
                .is_some_and(|first| parts.len() == first.concat.map_or(1, |it| it.total.into()))
        };
        while answered.len() < count || reported.len() < count || !is_whole(&echoed) {
            match probe.next() {
                Event::Answer {
                    outcome: Outcome::Accepted(id),
                    ..
                } => assert!(answered.insert(id.key)),
                Event::Report(report, ack) => {
                    assert_eq!(
                        (report.state, report.recipient.text.trim_start_matches('+')),
                        (Delivery::Delivered, TO)
                    );
                    reported.insert(report.id.key);
                    ack.stored();
                }
                Event::Inbound(inbound, ack) => {
                    assert_eq!([inbound.from.text, inbound.to], [TO, "10690001"]);
                    echoed.push(inbound.part);
                    ack.stored();
                }
                other => panic!("{other:?}"),
            }
        }
        assert_eq!(answered, reported);
        echoed.sort_by_key(|part| part.concat.map(|concat| concat.number));
        assert_eq!(
            join(echoed.iter().map(|part| (part.encoding, &part.bytes[..]))),
            text
        );

        let mut understood = String::new();
        while understood.len() < text.len() {
            understood +=
                &String::from_utf8(hex::decode(self.output.next().unwrap().unwrap()).unwrap())
                    .unwrap();
            assert!(text.starts_with(&understood), "{understood}");
        }
    }
}

impl Drop for Echo {
    /// Waiting closes its input, which stops it.
    fn drop(&mut self) {
        self.process.wait().unwrap();
    }
}

#[test]
#[ignore = "needs SMSGate: run scripts/interop cmpp"]
fn smsgate_understands_both_versions() {
    let mut gateway = Echo::start(
        "cmpp",
        Command::new("java").args(["-cp", "target/classes:target/lib/*", "Gateway"]),
    );
    gateway.exchange_all(&gateway.settings(Protocol::Cmpp2, "900002"));
    let mut settings = gateway.settings(Protocol::Cmpp3, "900003");
    settings.cmpp.verify_gateway = true;
    gateway.exchange_all(&settings);

    let mut short = gateway.settings(Protocol::Cmpp3, "9003");
    assert!(gateway.refuses(&short));
    short.cmpp.pad_account = false;
    check_login(&short).unwrap();
}

#[test]
#[ignore = "needs npm's smpp: run scripts/interop smpp"]
fn node_smpp_understands_each_bind_and_concatenation() {
    let mut gateway = Echo::start("smpp", Command::new("node").arg("smsc.js"));
    for (bind, concatenation) in [
        (Bind::Transceiver, Concatenation::Udh),
        (Bind::Transceiver, Concatenation::Udh16),
        (Bind::Separate, Concatenation::Sar),
    ] {
        let mut settings = gateway.settings(Protocol::Smpp, "shop");
        (settings.smpp.bind, settings.smpp.concatenation) = (bind, concatenation);
        gateway.exchange_all(&settings);
    }
}

#[test]
#[ignore = "needs npm's smpp: run scripts/interop smpp"]
fn node_smpp_is_reached_through_tls() {
    let folder = tempfile::tempdir().unwrap();
    let (certificate, key) = (
        folder.path().join("certificate.pem"),
        folder.path().join("key.pem"),
    );
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_string()]).unwrap();
    std::fs::write(&certificate, identity.cert.pem()).unwrap();
    std::fs::write(&key, identity.signing_key.serialize_pem()).unwrap();

    let mut gateway = Echo::start(
        "smpp",
        Command::new("node")
            .arg("smsc.js")
            .args([&certificate, &key]),
    );
    let mut settings = gateway.settings(Protocol::Smpp, "shop");
    (settings.smpp.tls, settings.smpp.ca_file) = (true, Some(certificate));
    gateway.exchange_all(&settings);
}
