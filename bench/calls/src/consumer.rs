//! Our side of a round: callers in a closed loop, as in the Java consumer.
//!
//! To the line `CALLERS MILLIS loop|paced` it answers with the calls made, the seconds taken, the
//! p99 and the CPU time in seconds, its process id, its threads beside the callers and the main one,
//! and its context switches.

use std::time::{Duration, Instant};
use std::{io, thread};

use harness::{Usage, percentile};
use shiftwork_call::{BoxError, Connector, Dispatch};
use shiftwork_dubbo::{Client, Cluster, Service, Value};

use crate::echo::{BODY, Echo};
use crate::process;

const SAMPLE: &str = "interop.Sample";

pub(crate) fn of_echo(port: &str, dispatch: Dispatch) -> Result<(), BoxError> {
    let builder = Connector::new()?.client(format!("127.0.0.1:{port}"), Echo);
    let client = builder.dispatch(dispatch).build()?;
    answer(|caller, _| {
        let body = [caller as u8; BODY];
        assert_eq!(client.call(&body).expect("the call succeeds"), body);
    })
}

pub(crate) fn of_dubbo(port: &str) -> Result<(), BoxError> {
    let client = Client::connect(format!("127.0.0.1:{port}"))?;
    call_samples(&[client.service(SAMPLE)])
}

/// Each caller keeps to one client, which is the least work that can use all the providers.
pub(crate) fn of_clients(ports: &[&str]) -> Result<(), BoxError> {
    let (connector, mut samples) = (Connector::new()?, Vec::new());
    for port in ports {
        let client = Client::builder(&connector, format!("127.0.0.1:{port}")).build()?;
        samples.push(Client::from(client).service(SAMPLE));
    }
    call_samples(&samples)
}

pub(crate) fn of_cluster(ports: &[&str]) -> Result<(), BoxError> {
    let cluster = Cluster::direct(ports.iter().map(|port| format!("127.0.0.1:{port}")))?;
    call_samples(&[cluster.service(SAMPLE)])
}

fn call_samples(samples: &[Service]) -> Result<(), BoxError> {
    let patient = |sample: &Service| sample.clone().timeout(Duration::from_secs(10));
    let samples: Vec<_> = samples.iter().map(patient).collect();
    answer(|caller, paced| {
        let sample = &samples[caller % samples.len()];
        if paced {
            let (count, micros) = (fastrand::i32(16..2048), fastrand::i32(0..300));
            let reply = sample.call("letters", &["int", "int"], &[count.into(), micros.into()]);
            let reply = reply.expect("the call succeeds");
            assert_eq!(reply.as_str().map(str::len), Some(count as usize));
        } else {
            let reply = sample.call("greet", &["java.lang.String"], &[Value::from("Ada")]);
            let reply = reply.expect("the call succeeds");
            assert_eq!(reply.as_str(), Some("Hello, Ada"));
        }
    })
}

/// `call` is given the caller's number, and whether the round is paced.
fn answer(call: impl Fn(usize, bool) + Sync) -> Result<(), BoxError> {
    for line in io::stdin().lines() {
        let line = line?;
        let [callers, millis, pace] = Vec::from_iter(line.split(' '))[..] else {
            return Err("expected CALLERS MILLIS loop|paced".into());
        };
        let time = Duration::from_millis(millis.parse()?);
        round(callers.parse()?, time, pace == "paced", &call);
    }
    Ok(())
}

fn round(callers: usize, time: Duration, paced: bool, call: &(impl Fn(usize, bool) + Sync)) {
    let (usage, start) = (Usage::now(), Instant::now());
    let (latencies, threads): (Vec<_>, _) = thread::scope(|scope| {
        let spawn =
            |caller| scope.spawn(move || call_until(start + time, paced, || call(caller, paced)));
        let callers: Vec<_> = (0..callers).map(spawn).collect();
        thread::sleep((time / 2).saturating_sub(start.elapsed()));
        let threads = process::status("self", "Threads");
        (
            callers
                .into_iter()
                .map(|caller| caller.join().expect("no caller fails"))
                .collect(),
            threads,
        )
    });
    let (usage, seconds) = (usage.elapsed(), start.elapsed().as_secs_f64());
    let mut latencies = latencies.concat();
    println!(
        "{} {seconds} {} {} {} {} {}",
        latencies.len(),
        percentile(&mut latencies, 99.0).as_secs_f64(),
        usage.cpu.as_secs_f64(),
        std::process::id(),
        (threads - 1.0 - callers as f64).max(0.0),
        usage.switches,
    );
}

fn call_until(end: Instant, paced: bool, call: impl Fn()) -> Vec<Duration> {
    let mut latencies = Vec::new();
    loop {
        if paced {
            thread::sleep(Duration::from_nanos(fastrand::u64(100_000..2_000_000)));
        }
        let before = Instant::now();
        call();
        let after = Instant::now();
        latencies.push(after - before);
        if after >= end {
            return latencies;
        }
    }
}
