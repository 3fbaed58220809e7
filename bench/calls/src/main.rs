//! Blocking calls over one connection, at 1, 8 and 64 callers.
//!
//! The `modes` rows set caller mode beside pool mode, against an echo server. The others call one Java
//! provider; they need Java and Maven, and `--quick` leaves them out. They set `shiftwork-dubbo` beside
//! Dubbo's own consumer: `paced` with 0.1 to 2 ms between a thread's calls and with uneven replies,
//! `busy` the same beside two busy threads, and `loop` with no pause and one short reply.
//! The `cluster` rows set a `Cluster` beside direct clients, on three providers and on one.
//!
//! Each server and each contender is a process of its own, so that threads, context switches, CPU
//! time and memory are the consumer's alone. Ours are this program again, in another role.

mod consumer;
mod echo;
mod process;

use std::process::Command;
use std::sync::Arc;
use std::time::Duration;
use std::{env, hint, thread};

use harness::{Bench, Metric, Program, Round, Row};
use shiftwork_call::{BoxError, Dispatch};

const RATE: Metric = Metric::higher("calls", "k/s");
const P99: Metric = Metric::lower("p99", "µs");
const CPU: Metric = Metric::lower("CPU a call", "µs");
const THREADS: Metric = Metric::lower("threads", "beside the callers");
const SWITCHES: Metric = Metric::lower("context switches", "a call");
const MEMORY: Metric = Metric::lower("resident memory", "MiB");

const CALLERS: [usize; 3] = [1, 8, 64];
const INTEROP: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../interop/dubbo");

/// How the callers of a Dubbo row behave, and what competes with them.
struct Workload {
    name: &'static str,
    pace: &'static str,
    busy_threads: usize,
}

const WORKLOADS: [Workload; 3] = [
    Workload {
        name: "paced",
        pace: "paced",
        busy_threads: 0,
    },
    Workload {
        name: "busy",
        pace: "paced",
        busy_threads: 2,
    },
    Workload {
        name: "loop",
        pace: "loop",
        busy_threads: 0,
    },
];

fn main() -> Result<(), BoxError> {
    let arguments: Vec<String> = env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["--role", "echo"] => echo::serve(),
        ["--role", "caller-mode", port] => consumer::of_echo(port, Dispatch::Caller),
        ["--role", "pool-mode", port] => consumer::of_echo(port, Dispatch::Pool),
        ["--role", "dubbo", port] => consumer::of_dubbo(port),
        ["--role", "clients", ref ports @ ..] => consumer::of_clients(ports),
        ["--role", "cluster", ref ports @ ..] => consumer::of_cluster(ports),
        _ => {
            let mut bench = Bench::from_args();
            modes(&mut bench)?;
            if !bench.quick() {
                dubbo(&mut bench)?;
                cluster(&mut bench)?;
            }
            bench.finish();
            Ok(())
        }
    }
}

fn modes(bench: &mut Bench) -> Result<(), BoxError> {
    let mut server = role(&["echo"])?;
    let port = port_of(&mut server);
    for (callers, target) in CALLERS.into_iter().zip([Some(1.2), None, Some(1.4)]) {
        let mut row = Row::new(
            row_name("modes", callers),
            [RATE, P99, CPU, THREADS, SWITCHES],
        );
        for (name, mode) in [("caller mode", "caller-mode"), ("pool mode", "pool-mode")] {
            let mut consumer = role(&[mode, &port])?;
            row = row.contender(name, move |round| {
                let answer = consumer.ask::<7>(&request(callers, round.time, "loop"));
                let ([rate, p99, cpu, _], [calls, .., threads, switches]) =
                    (figures(&answer), answer);
                [rate, p99, cpu, threads, switches / calls]
            });
        }
        let ratio = bench
            .measure(row)
            .ratio(RATE, "caller mode", &["pool mode"]);
        if let Some(target) = target {
            bench.at_least(
                format!("{callers} calling: caller mode / pool mode"),
                ratio,
                target,
            );
        }
    }
    Ok(())
}

fn dubbo(bench: &mut Bench) -> Result<(), BoxError> {
    // Java's clock of CPU time ticks every 10 ms.
    const SHORTEST_ROUND: Duration = Duration::from_millis(500);
    // The JIT compilers of a consumer and the provider need about this long on two cores.
    const WARM_UP: Duration = Duration::from_secs(22);
    const JAVA: [(&str, &str); 2] = [
        ("Java", ""),
        ("Java, 64 MiB heap", "-Xmx64m -XX:+UseSerialGC"),
    ];

    // The most callers come first: what the JIT compilers have left to do would swamp a lone caller's time.
    let rows = (WORKLOADS.iter())
        .flat_map(|work| CALLERS.iter().rev().map(move |&callers| (work, callers)));
    let rows: Vec<_> = rows
        .filter(|(work, callers)| bench.wants(&row_name(work.name, *callers)))
        .collect();
    let Some((first, _)) = rows.first() else {
        return Ok(());
    };
    build_java()?;
    let mut provider = java(&["Provider", "0"], "")?;
    let port = port_of(&mut provider);
    let mut peers = Vec::new();
    for (name, options) in JAVA {
        let mut consumer = java(&["Consumer", &port], options)?;
        consumer.ask::<5>(&request(64, WARM_UP, first.pace));
        peers.push((name, consumer));
    }
    let mut ours = role(&["dubbo", &port])?;

    for (work, callers) in rows {
        let name = row_name(work.name, callers);
        let request = |round: Round| request(callers, round.time.max(SHORTEST_ROUND), work.pace);
        let mut row = Row::new(&name, [RATE, P99, CPU, MEMORY])
            .without_warm_up()
            .contender("shiftwork", |round| {
                figures(&ours.ask::<7>(&request(round)))
            });
        for (name, peer) in &mut peers {
            row = row.contender(*name, move |round| figures(&peer.ask::<5>(&request(round))));
        }
        let measured = beside_busy_threads(work.busy_threads, || bench.measure(row));
        let ratio = |metric| measured.ratio(metric, "shiftwork", &JAVA.map(|(name, _)| name));
        // Few paced callers spend most of their time in the pause, so no client can set their rate.
        if work.pace == "loop" || callers == 64 {
            bench.at_least(format!("{name}: calls / Java's"), ratio(RATE), 1.3);
        }
        bench.at_most(format!("{name}: CPU a call / Java's"), ratio(CPU), 0.5);
        bench.at_most(format!("{name}: memory / Java's"), ratio(MEMORY), 0.1);
    }
    Ok(())
}

fn cluster(bench: &mut Bench) -> Result<(), BoxError> {
    // The JIT compilers of three providers share the two cores.
    const WARM_UP: Duration = Duration::from_secs(30);
    const ROWS: [(&str, usize); 2] = [("cluster/3-providers", 3), ("cluster/1-provider", 1)];

    if !ROWS.iter().any(|(name, _)| bench.wants(name)) {
        return Ok(());
    }
    build_java()?;
    let providers = (0..3).map(|_| java(&["Provider", "0"], ""));
    let mut providers = providers.collect::<Result<Vec<_>, _>>()?;
    let ports: Vec<_> = providers.iter_mut().map(port_of).collect();
    let start = |name, count| {
        let ports = ports[..count].iter().map(String::as_str);
        role(&Vec::from_iter([name].into_iter().chain(ports)))
    };
    start("clients", 3)?.ask::<7>(&request(64, WARM_UP, "loop"));

    for (name, count) in ROWS {
        let mut row = Row::new(name, [RATE, P99, CPU, MEMORY]);
        for contender in ["cluster", "clients"] {
            let mut consumer = start(contender, count)?;
            row = row.contender(contender, move |round| {
                figures(&consumer.ask::<7>(&request(64, round.time, "loop")))
            });
        }
        let ratio = bench.measure(row).ratio(RATE, "cluster", &["clients"]);
        bench.at_least(format!("{name}: calls / direct clients'"), ratio, 0.9);
    }
    Ok(())
}

fn build_java() -> Result<(), BoxError> {
    match Command::new(format!("{INTEROP}/build")).status()?.success() {
        true => Ok(()),
        false => Err("cannot build the Java programs".into()),
    }
}

fn beside_busy_threads<T>(count: usize, run: impl FnOnce() -> T) -> T {
    thread::scope(|scope| {
        // Dropped when `run` ends, even by a panic.
        let running = Arc::new(());
        for _ in 0..count {
            let running = Arc::downgrade(&running);
            scope.spawn(move || while hint::black_box(&running).strong_count() > 0 {});
        }
        run()
    })
}

fn row_name(group: &str, callers: usize) -> String {
    format!("{group}/{callers}-callers")
}

fn request(callers: usize, time: Duration, pace: &str) -> String {
    format!("{callers} {} {pace}", time.as_millis())
}

/// The rate, p99, CPU time and memory, from the five numbers that every consumer's answer starts with.
fn figures(answer: &[f64]) -> [f64; 4] {
    let [calls, seconds, p99, cpu, id] = *answer.first_chunk().expect("five numbers");
    let resident = process::status(&id.to_string(), "VmRSS");
    [
        calls / seconds / 1e3,
        p99 * 1e6,
        cpu / calls * 1e6,
        resident / 1024.0,
    ]
}

fn role(arguments: &[&str]) -> Result<Program, BoxError> {
    Ok(Program::start(
        Command::new(env::current_exe()?)
            .arg("--role")
            .args(arguments),
    )?)
}

fn java(arguments: &[&str], options: &str) -> Result<Program, BoxError> {
    let mut launch = Command::new(format!("{INTEROP}/launch"));
    Ok(Program::start(
        launch.args(arguments).env("JVM_OPTIONS", options),
    )?)
}

fn port_of(server: &mut Program) -> String {
    server.ask::<1>("port")[0].to_string()
}
