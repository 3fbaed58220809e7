//! What an open console costs a pool that is flooded with empty tasks.
//!
//! An open console samples the pool each second, and here its page and Prometheus each ask once a
//! second too. All three also happen as a round begins, so rounds shorter than a second overstate
//! the cost. The client's work is charged to the console; a browser's drawing is not.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use harness::{Bench, Metric, Round, Row, Usage};
use shiftwork::Pool;
use shiftwork_console::Console;

const RATE: Metric = Metric::higher("tasks", "M/s");
const CPU: Metric = Metric::lower("processor time", "% of one core");
const OPEN: &str = "open console";
const NONE: &str = "no console";

fn main() {
    let mut bench = Bench::from_args();
    for (submitters, workers) in [(1, 2), (4, 16)] {
        let name = format!("console/{submitters}s{workers}w");
        let run = move |period| move |round| [measure(round, submitters, workers, period)];
        let row = Row::new(&name, [RATE])
            .contender(OPEN, run(Some(Duration::from_secs(1))))
            .contender(NONE, run(None))
            .contender("asked every 10 ms", run(Some(Duration::from_millis(10))));
        let rates = bench.measure(row);
        bench.at_least(
            format!("{name} open ÷ none"),
            rates.ratio(RATE, OPEN, &[NONE]),
            0.97,
        );
    }
    let row = Row::new("console/cpu", [CPU]).contender(OPEN, |round| [processor_share(round)]);
    bench.measure(row.rounds(3).without_warm_up());
    bench.finish();
}

/// The processor time that an open console takes beside sixteen idle threads. Rates vary by more
/// than the console costs, so this is the finer measure, though it leaves out any contention.
fn processor_share(round: Round) -> f64 {
    let pool = Pool::fixed(16);
    pool.prestart();
    let console = Console::start("127.0.0.1:0").unwrap();
    console.watch_pool(&pool);
    let (start, usage) = (Instant::now(), Usage::now());
    let (open, closed) = mpsc::channel::<()>();
    thread::scope(|scope| {
        let console = &console;
        scope.spawn(move || keep_asking(console, Duration::from_secs(1), &closed));
        thread::sleep(round.time * 25);
        drop(open);
    });
    100.0 * usage.elapsed().cpu.as_secs_f64() / start.elapsed().as_secs_f64()
}

/// With a `period`, a console watches the pool and is asked that often.
fn measure(round: Round, submitters: usize, workers: usize, period: Option<Duration>) -> f64 {
    let pool = Pool::fixed(workers);
    let (flooding, flood_ended) = mpsc::channel::<()>();
    thread::scope(|scope| {
        if let Some(period) = period {
            let console = Console::start("127.0.0.1:0").unwrap();
            console.watch_pool(&pool);
            scope.spawn(move || keep_asking(&console, period, &flood_ended));
        }
        let rate = flood(&pool, submitters, round.time);
        drop(flooding);
        rate
    })
}

fn keep_asking(console: &Console, period: Duration, ended: &Receiver<()>) {
    loop {
        for path in ["/console/update", "/metrics"] {
            let mut stream = TcpStream::connect(console.address()).unwrap();
            let request = format!("GET {path} HTTP/1.0\r\nHost: localhost\r\n\r\n");
            stream.write_all(request.as_bytes()).unwrap();
            let mut answer = String::new();
            stream.read_to_string(&mut answer).unwrap();
            assert!(answer.contains("max_threads"), "{answer}");
        }
        if ended.recv_timeout(period) != Err(RecvTimeoutError::Timeout) {
            return;
        }
    }
}

/// Millions of tasks a second, until the last has run.
fn flood(pool: &Pool, submitters: usize, time: Duration) -> f64 {
    const BURST: u64 = 1024;
    let start = Instant::now();
    let submit = || {
        let mut tasks = 0;
        while tasks == 0 || start.elapsed() < time {
            (0..BURST).for_each(|_| pool.execute(|| {}).unwrap());
            tasks += BURST;
        }
        tasks
    };
    let tasks: u64 = thread::scope(|scope| {
        let threads: Vec<_> = (0..submitters).map(|_| scope.spawn(submit)).collect();
        threads
            .into_iter()
            .map(|thread| thread.join().unwrap())
            .sum()
    });
    pool.wait_idle();
    let elapsed = start.elapsed();
    assert_eq!(pool.stats().completed, tasks);
    tasks as f64 / elapsed.as_secs_f64() / 1e6
}
