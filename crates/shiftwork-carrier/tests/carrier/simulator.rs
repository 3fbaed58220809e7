//! The simulator's own promises.

use std::io::{self, Read, Write};
use std::net::TcpStream;

use shiftwork_carrier::simulator::{Accepted, Family, Options, Simulator};
use shiftwork_carrier::{Outcome, Protocol};

use crate::support::{PATIENCE, Probe, each_protocol, gateway, without_reports};

fn logging_to(log: impl Write + Send + 'static) -> (Simulator, Probe) {
    let options = Options {
        log: Some(Box::new(log)),
        ..Options::new(Family::Cmpp)
    };
    let gateway = Simulator::start("127.0.0.1:0", options).unwrap();
    let probe = Probe::up(&without_reports(gateway.settings()));
    (gateway, probe)
}

#[test]
fn a_part_is_in_the_log_by_the_time_it_is_answered() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let (gateway, probe) = logging_to(io::BufWriter::new(file.reopen().unwrap()));
    probe.send("two\nlines");
    let log = std::fs::read_to_string(file.path()).unwrap();
    let logged: Vec<Accepted> = log
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    assert_eq!(
        (&logged[0].text[..], &logged),
        ("two\nlines", &gateway.accepted())
    );
}

#[test]
fn what_cannot_be_logged_is_not_answered() {
    let (_gateway, probe) = logging_to(io::Cursor::new([0; 10]));
    assert!(matches!(probe.send("a"), Outcome::Unknown(_)));
}

#[test]
fn a_client_that_sends_garbage_is_cut_and_harms_no_other() {
    each_protocol(|gateway, settings| {
        let probe = Probe::up(&settings);
        let mut socket = TcpStream::connect(gateway.address()).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket.write_all(b"GET / HTTP/1.1\r\n\r\n").unwrap();
        assert_eq!(socket.read(&mut [0]).unwrap(), 0);
        assert!(matches!(probe.send("a"), Outcome::Accepted(_)));
    });
}

#[test]
fn a_frame_may_arrive_a_byte_at_a_time() {
    let (gateway, _) = gateway(Protocol::Smpp);
    let mut socket = TcpStream::connect(gateway.address()).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    socket.set_nodelay(true).unwrap();
    for byte in hex::decode("00000010000000150000000000000009").unwrap() {
        socket.write_all(&[byte]).unwrap();
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
    let mut answer = [0; 16];
    socket.read_exact(&mut answer).unwrap();
    assert_eq!(hex::encode(answer), "00000010800000150000000000000009");
}
