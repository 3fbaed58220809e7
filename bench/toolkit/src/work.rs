//! The rows that give pools the work that programs do, on a quiet machine and on a busy one.

use std::hint::black_box;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, LazyLock, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use harness::{Bench, Metric, Round, Row, Series, Usage, micros, percentile};
use rayon::prelude::*;
use shiftwork::Pool;

use crate::any_pool::{AnyPool, RUST_PEERS, started, with_each_pool};
use crate::load::{
    MICROSECOND, Machine, PROCESSORS, busy_threads_cpu, compute, paced, together, xorshift,
};
use crate::metrics::{CPU, OURS, P50, P999, RATE};
use crate::tally;

pub fn measure(bench: &mut Bench) {
    for machine in Machine::BOTH {
        tasks(bench, machine);
        bursts(bench, machine);
        crowd(bench, machine);
        map(bench, machine);
        keys(bench, machine);
        no_queue(bench, machine);
    }
}

/// Makes tasks that capture a `String` and an `Arc`, and compute for a given time.
struct Tasks(Arc<u64>);

impl Tasks {
    fn of_micros(micros: u64) -> Self {
        Self(Arc::new(micros * *MICROSECOND))
    }

    fn next(&self) -> impl FnOnce() + Send + use<> {
        let (text, steps) = (String::from("an order for customer 7"), self.0.clone());
        move || {
            compute(*steps);
            black_box(text);
            tally::count_one();
        }
    }
}

/// The time from the first submission until the last task has run. `submit` gets the task's number.
fn flood(submitters: u64, count: u64, submit: impl Fn(u64) + Sync) -> Duration {
    let share = |_| (0..count / submitters).for_each(&submit);
    let (start, _) = tally::expect(count, || together(submitters, share));
    start.elapsed()
}

fn tasks(bench: &mut Bench, machine: Machine) {
    const LIMIT: &str = "no pool";

    let mut short_tasks = Vec::new();
    for micros in [1, 10, 100] {
        for submitters in [1, 4, 32] {
            let name = format!("work/tasks/{machine}/{micros}us/{submitters}s");
            let row = with_each_pool!(Row::new(&name, [RATE]), P => machine.run(paced(move |count| {
                let (pool, tasks) = (started::<P>(PROCESSORS), Tasks::of_micros(micros));
                flood(submitters, count, |_| pool.execute(tasks.next()))
            })));
            // Each processor makes its tasks and runs them itself. Beside busy threads that is no
            // limit, since more threads get more of the processors' time.
            let limit = paced(move |count| {
                let tasks = Tasks::of_micros(micros);
                flood(PROCESSORS as u64, count, |_| black_box(tasks.next())())
            });
            let rates = match machine {
                Machine::Quiet => bench.measure(row.contender(LIMIT, limit)),
                Machine::Busy => bench.measure(row),
            };
            let ratio = rates.ratio(RATE, OURS, &RUST_PEERS);
            let of_limit = (machine == Machine::Quiet).then(|| rates.ratio(RATE, OURS, &[LIMIT]));
            match of_limit.flatten().filter(|share| share.median() >= 0.95) {
                Some(share) => bench.at_least(format!("{name} ÷ the limit"), Some(share), 0.95),
                None => bench.at_least(format!("{name} ÷ best peer"), ratio.clone(), 1.0),
            }
            if micros == 1 {
                short_tasks.push(ratio);
            }
        }
    }
    let mean = Series::geometric_mean(short_tasks);
    bench.at_least(format!("work/tasks/{machine}/1us mean"), mean, 1.5);
}

/// Every millisecond, 64 tasks of 2 µs. The last of them to end notes how long the burst took.
fn bursts(bench: &mut Bench, machine: Machine) {
    const TASKS: u64 = 64;

    fn run<P: AnyPool>(round: Round) -> [f64; 3] {
        // Long enough for a p99.9.
        let bursts = 5 * round.time.as_millis() as u64;
        let (pool, tasks) = (started::<P>(PROCESSORS), Tasks::of_micros(2));
        let times = Arc::new(Mutex::new(Vec::with_capacity(bursts as usize)));
        let (start, usage) = (Instant::now(), Usage::now());
        let busy_before = busy_threads_cpu();
        tally::expect(bursts * (TASKS + 1), || {
            for millis in 1..=bursts {
                let burst = Arc::new((Instant::now(), AtomicU64::new(TASKS), times.clone()));
                for _ in 0..TASKS {
                    let (task, burst) = (tasks.next(), burst.clone());
                    pool.execute(move || {
                        task();
                        let (began, left, times) = &*burst;
                        if left.fetch_sub(1, AcqRel) == 1 {
                            times.lock().unwrap().push(began.elapsed());
                            tally::count_one();
                        }
                    });
                }
                thread::sleep(Duration::from_millis(millis).saturating_sub(start.elapsed()));
            }
        });
        let cpu = (usage.elapsed().cpu).saturating_sub(busy_threads_cpu() - busy_before);
        let times = &mut times.lock().unwrap();
        let [p50, p999] = [50.0, 99.9].map(|percent| micros(percentile(times, percent)));
        [p50, p999, micros(cpu) / (bursts * TASKS) as f64]
    }

    let name = format!("work/bursts/{machine}");
    let row = with_each_pool!(Row::new(&name, [P50, P999, CPU]), P => machine.run(run::<P>));
    let bursts = bench.measure(row.rounds(3).without_warm_up());
    for (metric, label) in [(P50, "p50"), (P999, "p99.9"), (CPU, "CPU")] {
        let ratio = bursts.ratio(metric, OURS, &RUST_PEERS);
        bench.at_most(format!("{name} {label} ÷ best peer"), ratio, 1.0);
    }
}

/// Each of 64 threads gives one of 64 workers a task of 1 µs, again and again. In between it either
/// waits for that task, or sleeps for a millisecond.
fn crowd(bench: &mut Bench, machine: Machine) {
    const THREADS: u64 = 64;
    /// A pool can shorten its submissions by waking nobody, and this is where that shows.
    const DELAY: Metric = Metric::lower("mean time until a task starts", "µs");
    /// The tasks' times of starting, less their times of submission. With a sum, they capture no more.
    static DELAYS: AtomicU64 = AtomicU64::new(0);

    fn nanos(time: Instant) -> u64 {
        static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);
        time.saturating_duration_since(*EPOCH).as_nanos() as u64
    }

    fn run<P: AnyPool>(round: Round, waits: bool) -> [f64; 4] {
        let (pool, tasks) = (started::<P>(THREADS as usize), Tasks::of_micros(1));
        let before = tally::total();
        let (start, submissions) = together(THREADS, |_| {
            let (start, mut submissions) = (Instant::now(), Vec::new());
            let caller = Arc::new((AtomicBool::new(false), thread::current()));
            while submissions.is_empty() || start.elapsed() < round.time {
                let (task, answer) = (tasks.next(), waits.then(|| caller.clone()));
                let began = Instant::now();
                pool.execute(move || {
                    DELAYS.fetch_add(nanos(Instant::now()), Relaxed);
                    task();
                    if let Some(answer) = answer {
                        answer.0.store(true, Release);
                        answer.1.unpark();
                    }
                });
                submissions.push(began.elapsed());
                DELAYS.fetch_sub(nanos(began), Relaxed);
                if !waits {
                    thread::sleep(Duration::from_millis(1));
                }
                while waits && !caller.0.swap(false, Acquire) {
                    thread::park();
                }
            }
            submissions
        });
        let (elapsed, mut submissions) = (start.elapsed(), submissions.concat());
        tally::wait_for(before + submissions.len() as u64);
        let [p50, p999] = [50.0, 99.9].map(|percent| micros(percentile(&mut submissions, percent)));
        let count = submissions.len() as f64;
        let delays = micros(Duration::from_nanos(DELAYS.swap(0, Relaxed)));
        [p50, p999, count / micros(elapsed), delays / count]
    }

    for (kind, waits) in [("waiting", true), ("sleeping", false)] {
        let name = format!("work/crowd/{machine}/{kind}");
        let row = with_each_pool!(
            Row::new(&name, [P50, P999, RATE, DELAY]),
            P => machine.run(move |round| run::<P>(round, waits))
        );
        let crowd = bench.measure(row);
        let ratio = crowd.ratio(P999, OURS, &RUST_PEERS);
        bench.at_most(format!("{name} p99.9 ÷ best peer"), ratio, 1.0);
        let ratio = crowd.worst_round_ratio(P999, OURS, &RUST_PEERS);
        bench.at_most(format!("{name}, worst round ÷ best peer's"), ratio, 1.0);
    }
}

fn map(bench: &mut Bench, machine: Machine) {
    let scale = if bench.quick() { 100 } else { 1 };
    // From 1 to 256 µs, each doubling half as often as the one before.
    let uneven = |&random: &u64| {
        compute(*MICROSECOND << random.trailing_zeros().min(8));
        random
    };
    map_row(bench, machine, "cheap", 10_000_000 / scale, |&item| {
        xorshift(item)
    });
    map_row(bench, machine, "uneven", 10_000 / scale, uneven);
}

fn map_row(
    bench: &mut Bench,
    machine: Machine,
    kind: &str,
    count: usize,
    function: impl Fn(&u64) -> u64 + Copy + Send + Sync,
) {
    let name = format!("work/map/{machine}/{kind}");
    let count = if bench.wants(&name) { count } else { 0 };
    let random = std::iter::successors(Some(0x9E37_79B9_7F4A_7C15), |&last| Some(xorshift(last)));
    let items: Vec<u64> = random.take(count).collect();
    let expected: Vec<u64> = items.iter().map(function).collect();
    let rate = |round: Round, map: &dyn Fn() -> Vec<u64>| {
        let (mut spent, mut done) = (Duration::ZERO, 0);
        while spent < round.time {
            let start = Instant::now();
            let results = map();
            spent += start.elapsed();
            done += results.len();
            assert!(results == expected, "each result must be in its place");
        }
        [done as f64 / micros(spent)]
    };
    let ours = |round| {
        let pool = Pool::fixed(PROCESSORS);
        pool.prestart();
        rate(round, &|| pool.map(&items, function))
    };
    let rayon = |round| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(PROCESSORS);
        let pool = pool.build().unwrap();
        rate(round, &|| {
            pool.install(|| items.par_iter().map(function).collect())
        })
    };
    let row = Row::new(&name, [RATE])
        .contender(OURS, machine.run(ours))
        .contender("rayon", machine.run(rayon));
    let ratio = bench.measure(row).ratio(RATE, OURS, &["rayon"]);
    bench.at_least(format!("{name} ÷ rayon"), ratio, 0.9);
}

/// Each task has one of 1,000 keys, at random.
fn keys(bench: &mut Bench, machine: Machine) {
    const PLAIN: &str = "shiftwork without keys";

    for micros in [0, 1, 10] {
        let run = move |has_keys: bool| {
            machine.run(paced(move |count| {
                let (pool, tasks) = (Pool::fixed(PROCESSORS), Tasks::of_micros(micros));
                pool.prestart();
                flood(1, count, |number| {
                    let key = xorshift(number.wrapping_mul(0x9E37_79B9_7F4A_7C15)) % 1000;
                    let task = pool.task();
                    let task = if has_keys { task.key(key) } else { task };
                    task.execute(tasks.next()).unwrap();
                })
            }))
        };
        let name = format!("work/keys/{machine}/{micros}us");
        let row = (Row::new(&name, [RATE]).contender(OURS, run(true))).contender(PLAIN, run(false));
        let ratio = bench.measure(row).ratio(RATE, OURS, &[PLAIN]);
        bench.at_least(format!("{name} ÷ without keys"), ratio, 0.5);
    }
}

/// Four callers, which each wait for their task of 1 µs, on a pool that grows instead of queueing.
fn no_queue(bench: &mut Bench, machine: Machine) {
    const SUBMISSION: Metric = Metric::lower("a submission", "µs");

    let run = |pool: fn() -> Pool| {
        machine.run(move |round: Round| {
            let (pool, tasks) = (pool(), Tasks::of_micros(1));
            let (start, submissions) = together(4, |_| {
                let (start, mut submissions) = (Instant::now(), Vec::new());
                while submissions.is_empty() || start.elapsed() < round.time {
                    let (task, began) = (tasks.next(), Instant::now());
                    let task = pool.submit(task).unwrap();
                    submissions.push(began.elapsed());
                    task.join().unwrap();
                }
                submissions
            });
            let (elapsed, mut submissions) = (start.elapsed(), submissions.concat());
            let rate = submissions.len() as f64 / micros(elapsed);
            [rate, micros(percentile(&mut submissions, 50.0))]
        })
    };
    let row = Row::new(format!("work/no-queue/{machine}"), [RATE, SUBMISSION])
        .contender(OURS, run(Pool::cached))
        .contender("shiftwork with a queue", run(|| Pool::fixed(4)));
    bench.measure(row);
}
