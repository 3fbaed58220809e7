//! The rows that measure pools.

use std::hint::black_box;
use std::thread::sleep;
use std::time::{Duration, Instant};

use harness::{Bench, Metric, Round, Row, Usage, micros};

use crate::any_pool::{AnyPool, RUST_PEERS, Rusty, started, with_each_pool};
use crate::load::{
    MICROSECOND, beside_busy_threads, compute, latencies, paced, together, wake_ups,
};
use crate::metrics::{CPU, OURS, P50, P99, RATE, measure_idle};
use crate::{heap, java, tally};

const EXECUTOR: &str = "ThreadPoolExecutor";
const FORK_JOIN: &str = "ForkJoinPool";

/// Submitters and workers.
const SHAPES: [(u64, usize); 4] = [(1, 2), (4, 2), (1, 16), (4, 16)];

pub fn measure(bench: &mut Bench) {
    empty_tasks(bench);
    microsecond_tasks(bench);
    round_trips(bench);
    allocations(bench);
    idle(bench);
    trickle(bench);
    busy_machine(bench);
}

fn empty_tasks(bench: &mut Bench) {
    let peers = [&RUST_PEERS[..], &[EXECUTOR]].concat();
    for (submitters, workers) in SHAPES {
        let name = format!("pool/empty/{submitters}s{workers}w");
        let rates = bench.measure(throughput_row(
            &name,
            submitters,
            workers,
            0,
            tally::count_one,
        ));
        bench.at_least(
            format!("{name} ÷ best but {FORK_JOIN}"),
            rates.ratio(RATE, OURS, &peers),
            5.0,
        );
        bench.at_least(
            format!("{name} ÷ {FORK_JOIN}"),
            rates.ratio(RATE, OURS, &[FORK_JOIN]),
            1.2,
        );
    }
}

fn microsecond_tasks(bench: &mut Bench) {
    let peers = [&RUST_PEERS[..], &[EXECUTOR, FORK_JOIN]].concat();
    let steps = *MICROSECOND;
    let task = move || {
        compute(steps);
        tally::count_one();
    };
    for (submitters, workers) in [(1, 2), (4, 16)] {
        let name = format!("pool/1us/{submitters}s{workers}w");
        let rates = bench.measure(throughput_row(&name, submitters, workers, steps, task));
        bench.at_least(
            format!("{name} ÷ best peer"),
            rates.ratio(RATE, OURS, &peers),
            0.95,
        );
    }
}

/// Java's tasks compute for `steps`, to match `task`.
fn throughput_row(
    name: &str,
    submitters: u64,
    workers: usize,
    steps: u64,
    task: impl Fn() + Copy + Send + Sync + 'static,
) -> Row<'static, 1> {
    let java = |pool| java::counted(format!("pool {pool} {workers} {submitters} {steps}"));
    with_each_pool!(Row::new(name, [RATE]), P => paced(move |count| flood::<P>(submitters, workers, count, task)))
        .contender(EXECUTOR, java(EXECUTOR))
        .contender(FORK_JOIN, java(FORK_JOIN))
}

/// The time from the first submission until the last task has run.
fn flood<P: AnyPool>(
    submitters: u64,
    workers: usize,
    count: u64,
    task: impl Fn() + Copy + Send + Sync + 'static,
) -> Duration {
    let pool = started::<P>(workers);
    let submit = |_| (0..count / submitters).for_each(|_| pool.execute(task));
    let (start, _) = tally::expect(count, || together(submitters, submit));
    start.elapsed()
}

fn round_trips(bench: &mut Bench) {
    fn run<P: AnyPool>(round: Round) -> [f64; 2] {
        let pool = started::<P>(2);
        latencies(round, |number| {
            assert_eq!(pool.call(move || number), number)
        })
    }

    let row = with_each_pool!(Row::new("pool/submit-join", [P50, P99]), P => run::<P>)
        .contender(EXECUTOR, java::timed(format!("submit-join {EXECUTOR} 2")));
    let trips = bench.measure(row);
    bench.at_most(
        format!("pool/submit-join p50 ÷ {EXECUTOR}"),
        trips.ratio(P50, OURS, &[EXECUTOR]),
        0.2,
    );
    bench.at_most(
        "pool/submit-join p50 ÷ best Rust peer",
        trips.ratio(P50, OURS, &RUST_PEERS),
        1.0,
    );
}

fn allocations(bench: &mut Bench) {
    const EXECUTE: Metric = Metric::lower("execute", "allocations a task");
    const SUBMIT: Metric = Metric::lower("submit", "allocations a task");

    fn run<P: AnyPool>(round: Round) -> [f64; 2] {
        let tasks = if round.quick { 100 } else { 20_000 };
        let pool = started::<P>(2);
        let captured = [0u8; 48];
        let task = move || {
            black_box(captured);
            tally::count_one();
        };
        let per_task = |submit: &dyn Fn()| {
            let used = heap::meter(|| tally::expect(tasks, || (0..tasks).for_each(|_| submit())));
            used.allocations as f64 / tasks as f64
        };
        let answering = move || {
            task();
            42
        };
        [
            per_task(&|| pool.execute(task)),
            per_task(&|| assert_eq!(pool.call(answering), 42)),
        ]
    }

    let row = with_each_pool!(Row::new("pool/allocations", [EXECUTE, SUBMIT]), P => run::<P>);
    let counts = bench.measure(row.rounds(3).without_warm_up());
    bench.at_most(
        "pool/allocations for execute, 48 bytes captured",
        counts.series(EXECUTE, OURS),
        0.02,
    );
    bench.at_most(
        "pool/allocations for submit, 48 bytes captured",
        counts.series(SUBMIT, OURS),
        1.02,
    );
}

fn idle(bench: &mut Bench) {
    fn run<P: AnyPool>(round: Round) -> [f64; 1] {
        let _pool = started::<P>(2);
        [wake_ups(round)]
    }

    measure_idle(bench, "pool", |row| with_each_pool!(row, P => run::<P>));
}

/// The CPU time is the whole process's, so the row also shows what the submitter's sleeps cost.
fn trickle(bench: &mut Bench) {
    fn cpu_a_task(round: Round, submit: impl Fn()) -> [f64; 1] {
        let tasks = round.time.as_millis() as u64;
        let (start, usage) = (Instant::now(), Usage::now());
        tally::expect(tasks, || {
            for millis in 1..=tasks {
                submit();
                sleep(Duration::from_millis(millis).saturating_sub(start.elapsed()));
            }
        });
        [micros(usage.elapsed().cpu) / tasks as f64]
    }

    fn run<P: AnyPool>(round: Round) -> [f64; 1] {
        let pool = started::<P>(2);
        cpu_a_task(round, || pool.execute(tally::count_one))
    }

    let row = with_each_pool!(Row::new("pool/1000-a-second", [CPU]), P => run::<P>)
        .contender("no pool", |round| cpu_a_task(round, tally::count_one));
    let cpu = bench.measure(row);
    bench.at_most(
        "pool/1000-a-second CPU ÷ rusty_pool",
        cpu.ratio(CPU, OURS, &[Rusty::NAME]),
        1.2,
    );
}

fn busy_machine(bench: &mut Bench) {
    let row = with_each_pool!(
        Row::new("pool/busy", [RATE]),
        P => beside_busy_threads(paced(|count| flood::<P>(1, 2, count, tally::count_one)))
    );
    let rates = bench.measure(row);
    bench.at_least(
        "pool/busy ÷ rusty_pool",
        rates.ratio(RATE, OURS, &[Rusty::NAME]),
        3.0,
    );
}
