//! Wireshark's reading of a whole session between a link and the simulator.

use std::io::{self, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::time::Duration;

use shiftwork::Queue;
use shiftwork_carrier::{LinkSettings, Protocol, Submission};

use crate::support::{PATIENCE, Probe, TO, eventually, gateway, read_frame};

/// Every frame of a session with a long and a flash message, reports, a reply and heartbeats.
fn record(protocol: Protocol) -> Vec<Vec<u8>> {
    let (gateway, settings) = gateway(protocol);
    let tap = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, heartbeat) = (
        tap.local_addr().unwrap().to_string(),
        Duration::from_millis(20),
    );
    let settings = LinkSettings {
        address,
        heartbeat,
        send_expiry: true,
        ..settings
    };
    let probe = Probe::start(&settings);

    let frames = Queue::unbounded();
    let (near, far) = (
        tap.accept().unwrap().0,
        TcpStream::connect(gateway.address()).unwrap(),
    );
    let pass = |mut from: &TcpStream, mut to: &TcpStream| -> io::Result<()> {
        loop {
            let frame = read_frame(&mut from)?;
            frames.put(frame.clone()).unwrap();
            to.write_all(&frame)?;
        }
    };
    std::thread::scope(|scope| {
        scope.spawn(|| pass(&near, &far));
        scope.spawn(|| pass(&far, &near));
        let probe = probe;
        probe.wait_up();
        let long = settings.split(&"好".repeat(71)).unwrap();
        let flash = settings.split_as("Look", true).unwrap();
        for part in long.parts(42).chain(flash.parts(43)) {
            let expires_at = "2030-01-02T03:04:05Z".parse().ok();
            probe.link.submit(
                1,
                &Submission {
                    to: &TO.into(),
                    from: None,
                    part: &part,
                    expires_at,
                },
            );
            probe.accepted();
            probe.report().1.stored();
        }
        gateway.send_inbound(TO, "10690001", "TD");
        probe.inbound();
        eventually(|| gateway.stats().unacknowledged == 0);
        let before_heartbeats = frames.len();
        eventually(|| frames.len() >= before_heartbeats + 2);
        probe.link.close(PATIENCE);
    });
    frames.close();
    frames.iter().collect()
}

fn assert_decoded(protocol: Protocol, port: u16, expected: &[&str]) {
    let frames = record(protocol);
    let folder = tempfile::tempdir().unwrap();
    let line = |frame: &Vec<u8>| {
        format!(
            "0000{}\n",
            frame
                .iter()
                .map(|byte| format!(" {byte:02x}"))
                .collect::<String>()
        )
    };
    std::fs::write(
        folder.path().join("frames"),
        frames.iter().map(line).collect::<String>(),
    )
    .unwrap();
    let run = |program, arguments: &[&str]| {
        let output = Command::new(program)
            .args(arguments)
            .current_dir(&folder)
            .env("TZ", "UTC")
            .output()
            .unwrap();
        assert!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8(output.stdout).unwrap()
    };
    run(
        "text2pcap",
        &["-T", &format!("40000,{port}"), "frames", "capture"],
    );
    let name = &protocol.as_str()[..4];
    let decoded = run(
        "tshark",
        &[
            "-n",
            "-r",
            "capture",
            "-d",
            &format!("tcp.port=={port},{name}"),
            "-Y",
            name,
            "-V",
        ],
    );

    assert_eq!(
        decoded
            .lines()
            .filter(|line| line.starts_with("Frame "))
            .count(),
        frames.len()
    );
    assert!(
        !decoded.contains("Malformed") && !decoded.contains("Expert Info"),
        "{decoded}"
    );
    for expected in expected {
        assert!(decoded.contains(expected), "no `{expected}` in {decoded}");
    }
}

#[test]
#[ignore = "needs tshark: run scripts/interop tshark"]
fn tshark_decodes_cmpp_3() {
    assert_decoded(
        Protocol::Cmpp3,
        7890,
        &[
            "Source Addr: 9001",
            "Version: 03.00",
            "Connect Response Status: Correct",
            "Part Number: 2",
            "TP udhi: 1",
            "Message Format: UCS2",
            "Message Format: Unknown (24)",
            "Fee Type: 01",
            "Valid time: 300102110405032+",
            "Source ID: 10690001",
            "Destination Address: 13800138000",
            "Message length: 140",
            "Deliver Status: DELIVRD",
            "Deliver Report: False",
            "CMPP_DELIVER_RESP",
            "CMPP_ACTIVE_TEST_RESP",
            "CMPP_TERMINATE_RESP",
        ],
    );
}

#[test]
#[ignore = "needs tshark: run scripts/interop tshark"]
fn tshark_decodes_smpp() {
    assert_decoded(
        Protocol::Smpp,
        2775,
        &[
            "System ID: 9001",
            "Version (if): 3.4",
            "Originator address: 10690001",
            "Recipient address: 13800138000",
            "Validity period: Jan  2, 2030 03:04:05",
            "Data coding: UCS2",
            "Data coding: Reserved (0x10)",
            "Message: 好好好好\n",
            "Message identifier: 42",
            "Message part number: 2",
            "Deliver_sm - resp",
            "Enquire_link - resp",
            "Unbind - resp",
        ],
    );
}
