//! A log that cannot be written costs lines, and nothing else.

use std::io::{BufRead, BufReader, PipeReader, Read, Write};
use std::net::TcpListener;
use std::thread;

use rlimit::Resource;
use shiftwork_carrier::simulator::{Family, Options, Simulator};

use super::client::Client;
use super::rig::{Rig, plain};
use crate::support::{Process, Site, eventually, gateway_section};

/// Starts `serve` with a pipe for its log, and reads that only as far as its address.
fn serve_into_a_pipe(site: &Site, gateway: &str) -> (Process, Client, BufReader<PipeReader>) {
    // At this level the log's rate has no bound, so that a flood fills the pipe.
    let log = "log.level = 'debug'";
    site.configure(log, &[gateway_section("main", "smpp", gateway, "")]);
    let (reader, writer) = std::io::pipe().unwrap();
    let process = Process::start_with_stderr(site.command(&["serve"]), writer);
    let mut log = BufReader::new(reader);
    let mut lines = (&mut log).lines().map(Result::unwrap);
    let client = lines.find_map(|line| line.strip_prefix("listening on ").map(Client::new));
    (process, client.unwrap(), log)
}

fn until_lines_are_dropped(client: &Client) {
    eventually("dropped lines to be counted", || {
        let metrics = client.get("/metrics").text;
        let mut lines = metrics.lines();
        let count = lines.find_map(|it| it.strip_prefix("shiftwork_sms_log_lines_dropped_total "));
        (count.unwrap() != "0").then_some(())
    });
}

#[test]
fn a_gateway_is_logged_in_to_again_after_the_reader_of_the_log_has_gone() {
    let (site, gateway) = (
        Site::new(),
        Simulator::start("127.0.0.1:0", Options::new(Family::Smpp)).unwrap(),
    );
    let (mut process, client, log) = serve_into_a_pipe(&site, &gateway.address().to_string());
    client.until(&client.send(plain(1)), "delivered");
    drop(log);
    gateway.disconnect();
    eventually("a new login", || (gateway.stats().logins > 1).then_some(()));
    client.until(&client.send(plain(2)), "delivered");
    until_lines_are_dropped(&client);
    process.signal("TERM");
    process.wait().success();
}

/// An SMPP gateway that accepts everything, and follows each submission with malformed `reports`.
fn serve_malformed_reports(listener: &TcpListener, reports: u32) -> std::io::Result<()> {
    const SUBMIT: u32 = 4;
    const DELIVER: u32 = 5;
    const ANSWER: u32 = 1 << 31;
    let frame = |command: u32, sequence: u32, body: &[u8]| {
        let head = [16 + body.len() as u32, command, 0, sequence].map(u32::to_be_bytes);
        [head.as_flattened(), body].concat()
    };
    let mut stream = listener.accept()?.0;
    loop {
        let mut head = [[0; 4]; 4];
        stream.read_exact(head.as_flattened_mut())?;
        let [length, command, _, sequence] = head.map(u32::from_be_bytes);
        stream.read_exact(&mut vec![0; length as usize - 16])?;
        if command & ANSWER == 0 {
            stream.write_all(&frame(
                command | ANSWER,
                sequence,
                format!("{sequence}\0").as_bytes(),
            ))?;
        }
        if command == SUBMIT {
            // Each ends in the middle of its addresses.
            let cut_short = (1..=reports).flat_map(|n| frame(DELIVER, n, b"\0\x01\x018613"));
            stream.write_all(&Vec::from_iter(cut_short))?;
        }
    }
}

#[test]
fn a_log_that_nobody_reads_stops_neither_sending_nor_sigterm() {
    let (site, listener) = (Site::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let address = listener.local_addr().unwrap().to_string();
    thread::spawn(move || serve_malformed_reports(&listener, 700));
    let (mut process, client, _unread) = serve_into_a_pipe(&site, &address);
    for n in 0..5 {
        client.until(&client.send(plain(n)), "sent");
    }
    until_lines_are_dropped(&client);
    process.signal("TERM");
    process.wait().success();
}

#[test]
fn the_service_recovers_once_the_disk_of_its_database_and_its_log_is_freed() {
    let mut rig = Rig::sqlite("");
    // A limit on the size of files stands in for the disk. Its signal would end the process.
    rig.restart_after("trap '' XFSZ");
    rig.client.until(&rig.client.send(plain(1)), "delivered");
    let (usual, hard) = Resource::FSIZE.get().unwrap();
    let process = rig.server.process.id() as i32;
    let limit_files = |size| rlimit::prlimit(process, Resource::FSIZE, Some((size, hard)), None);

    limit_files(0).unwrap();
    rig.client
        .post("/v1/messages", &plain(2))
        .problem(503, "database");
    until_lines_are_dropped(&rig.client);
    rig.client.get("/healthz").json(200);

    limit_files(usual).unwrap();
    rig.client.until(&rig.client.send(plain(3)), "delivered");
    rig.gateway.disconnect();
    rig.server.process.wait_for_line("log lines dropped: ");
}
