//! What the other rows stand on: the disk, and the relay that puts a database at a distance.

use std::fs::File;
use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;
use std::time::{Duration, Instant};

use harness::{Bench, Relay, Round, Row};

use super::{P50, P99, spread};
use crate::process::scratch_folder;

pub fn measure(bench: &mut Bench) {
    // Shiftwork syncs before every acknowledgement and Kannel never does, so the disk decides much.
    bench.measure(Row::new("disk-sync", [P50, P99]).contender("append 4 kB and sync", syncs));
    let row = Row::new("relay", [P50, P99])
        .contender("1 ms away, one request", |round| round_trips(1, round))
        .contender("1 ms away, the last of 10 pipelined", |round| {
            round_trips(10, round)
        });
    bench.measure(row);
}

fn samples(round: Round, sample: impl FnMut() -> Duration) -> [f64; 2] {
    let count = if round.quick { 5 } else { 200 };
    spread(std::iter::repeat_with(sample).take(count).collect())
}

fn syncs(round: Round) -> [f64; 2] {
    let folder = scratch_folder();
    let mut file = File::create(folder.path().join("probe")).expect("a scratch file");
    samples(round, || {
        let start = Instant::now();
        file.write_all(&[0; 4096]).expect("the disk has room");
        file.sync_all().expect("the disk syncs");
        start.elapsed()
    })
}

/// From the last of some requests to its echo. The earlier ones should not lengthen that.
fn round_trips(pipelined: usize, round: Round) -> [f64; 2] {
    const DELAY: Duration = Duration::from_millis(1);
    let server = TcpListener::bind("127.0.0.1:0").expect("a loopback port is free");
    let relay = Relay::start(server.local_addr().expect("it is bound"), DELAY);
    thread::spawn(move || {
        let (stream, _) = server.accept()?;
        stream.set_nodelay(true)?;
        io::copy(&mut &stream, &mut &stream)
    });
    let mut stream = TcpStream::connect(relay.address).expect("the relay listens");
    stream.set_nodelay(true).expect("the socket is open");
    samples(round, || {
        let mut sent = Instant::now();
        for _ in 0..pipelined {
            // A gap, so that the echoes reach the relay one by one.
            thread::sleep(Duration::from_micros(10));
            sent = Instant::now();
            stream.write_all(&[1]).expect("the relay reads");
        }
        let echoed = stream.read_exact(&mut vec![0; pipelined]);
        echoed.expect("every echo comes");
        assert!(sent.elapsed() >= DELAY, "an echo came early");
        sent.elapsed()
    })
}
