//! The rows that measure timers. `Timers.java` does the same to the Java peers.

use std::collections::VecDeque;
use std::hint::black_box;
use std::iter::successors;
use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant};

use harness::{Bench, Metric, Round, Row, Usage, micros};
use scheduled_thread_pool::ScheduledThreadPool;
use shiftwork::Timer;

use crate::any_timer::AnyTimer;
use crate::load::{Machine, p50_and_p99, wake_ups, xorshift};
use crate::metrics::{CPU, OURS, P50, P99, RATE, measure_idle};
use crate::{heap, java, tally};

const SCHEDULED: &str = "scheduled-thread-pool";
const NETTY: &str = "HashedWheelTimer";
const JAVA_PEERS: [&str; 3] = [NETTY, "ScheduledThreadPoolExecutor", "java.util.Timer"];

pub fn measure(bench: &mut Bench) {
    let pending = if bench.quick() { 1_000 } else { 1_000_000 };
    after_and_cancel(bench, pending);
    for machine in Machine::BOTH {
        timeouts(bench, machine, pending);
    }
    memory(bench, pending);
    lateness(bench);
    idle(bench);
}

/// Runs a round on a new timer, and leaves nothing behind to disturb the next.
fn on_new_timer<T: AnyTimer, R>(round: impl FnOnce(&T) -> R) -> R {
    let result = round(&T::start());
    heap::wait_until_still();
    result
}

/// Without end, sets timers that capture 24 bytes and are due in one to two hours.
fn distant<T: AnyTimer>(timer: &T) -> impl Iterator<Item = T::Handle> {
    const HOUR_MICROS: u64 = 3_600_000_000;
    successors(Some(1), |&random| Some(xorshift(random))).map(|random| {
        let captured = [random; 3];
        let delay = Duration::from_micros(HOUR_MICROS + random % HOUR_MICROS);
        timer.schedule(delay, move || {
            black_box(captured);
        })
    })
}

fn with_java_peers<'a, const N: usize>(
    row: Row<'a, N>,
    workload: impl Fn(&str) -> String,
) -> Row<'a, N> {
    JAVA_PEERS.into_iter().fold(row, |row, peer| {
        row.contender(peer, java::timed(workload(peer)))
    })
}

fn after_and_cancel(bench: &mut Bench, pending: usize) {
    const CROWDED: &str = "shiftwork with 10M pending";

    fn run<T: AnyTimer>(round: Round, pending: usize) -> [f64; 1] {
        on_new_timer(|timer: &T| {
            let mut timers = distant(timer);
            timers.by_ref().take(pending).for_each(drop);
            let (start, mut pairs) = (Instant::now(), 0);
            while start.elapsed() < round.time {
                timers.by_ref().take(1024).for_each(T::cancel);
                pairs += 1024;
            }
            [f64::from(pairs) / micros(start.elapsed())]
        })
    }

    let row = Row::new("timer/after-cancel", [RATE])
        .contender(OURS, |round| run::<Timer>(round, pending))
        .contender(CROWDED, |round| run::<Timer>(round, 10 * pending))
        .contender(SCHEDULED, |round| {
            run::<ScheduledThreadPool>(round, pending)
        });
    let rates = bench.measure(with_java_peers(row, |peer| {
        format!("after-cancel {peer} {pending}")
    }));
    bench.at_least(
        format!("timer/after-cancel ÷ {SCHEDULED}"),
        rates.ratio(RATE, OURS, &[SCHEDULED]),
        2.0,
    );
    bench.at_least(
        format!("timer/after-cancel ÷ {NETTY}"),
        rates.ratio(RATE, OURS, &[NETTY]),
        1.0,
    );
    bench.at_most(
        "timer/after-cancel cost at 10M ÷ cost at 1M",
        rates.ratio(RATE, OURS, &[CROWDED]),
        2.0,
    );
}

/// As a server sets them: all for 30 s, and each cancelled when a million more have been set. One in
/// a hundred more is set for 10 ms, and fires.
fn timeouts(bench: &mut Bench, machine: Machine, pending: usize) {
    fn run<T: AnyTimer>(round: Round, machine: Machine, pending: usize) -> [f64; 1] {
        on_new_timer(|timer: &T| {
            let set = |number: usize| {
                let captured = [number; 3];
                timer.schedule(Duration::from_secs(30), move || _ = black_box(captured))
            };
            let mut oldest_first: VecDeque<_> = (0..pending).map(set).collect();
            let serve = |round: Round| {
                let (start, mut fired, before) = (Instant::now(), 0, tally::total());
                while start.elapsed() < round.time {
                    for number in 0..99 {
                        T::cancel(oldest_first.pop_front().unwrap());
                        oldest_first.push_back(set(number));
                    }
                    timer.schedule(Duration::from_millis(10), tally::count_one);
                    fired += 1;
                }
                let elapsed = start.elapsed();
                tally::wait_for(before + fired);
                [100.0 * fired as f64 / micros(elapsed)]
            };
            machine.run(serve)(round)
        })
    }

    let name = format!("timer/timeouts/{machine}");
    let netty = java::timed(format!("timeouts {NETTY} {pending}"));
    let row = Row::new(&name, [RATE])
        .contender(OURS, |round| run::<Timer>(round, machine, pending))
        .contender(SCHEDULED, |round| {
            run::<ScheduledThreadPool>(round, machine, pending)
        })
        .contender(NETTY, machine.run(netty));
    let rates = bench.measure(row);
    for (peer, goal) in [(SCHEDULED, 2.0), (NETTY, 1.0)] {
        let ratio = rates.ratio(RATE, OURS, &[peer]);
        bench.at_least(format!("{name} ÷ {peer}"), ratio, goal);
    }
}

fn memory(bench: &mut Bench, pending: usize) {
    const FIRST: Metric = Metric::lower("pending", "bytes a timer");
    const AGAIN: Metric = Metric::lower(
        "more after cancelling all and setting as many",
        "bytes a timer",
    );

    fn run<T: AnyTimer>(pending: usize) -> [f64; 2] {
        on_new_timer(|timer: &T| {
            let mut handles = Vec::with_capacity(pending);
            [FIRST, AGAIN].map(|_| {
                let used = heap::meter(|| {
                    handles.drain(..).for_each(T::cancel);
                    handles.extend(distant(timer).take(pending));
                });
                used.growth as f64 / pending as f64
            })
        })
    }

    let row = Row::new("timer/memory", [FIRST, AGAIN])
        .contender(OURS, |_| run::<Timer>(pending))
        .contender(SCHEDULED, |_| run::<ScheduledThreadPool>(pending));
    let bytes = bench.measure(row.rounds(3).without_warm_up());
    bench.at_most(
        "timer/memory bytes a timer",
        bytes.series(FIRST, OURS),
        96.0,
    );
    bench.at_most(
        "timer/memory bytes a timer set after a cancel",
        bytes.series(AGAIN, OURS),
        1.0,
    );
}

/// The CPU column shows whether a timer buys its precision by spinning.
fn lateness(bench: &mut Bench) {
    fn run<T: AnyTimer>(round: Round) -> [f64; 3] {
        on_new_timer(|timer: &T| {
            let count = round.time.as_millis() as usize;
            let samples = Arc::new(Mutex::new(Vec::with_capacity(count)));
            let (running, finished) = mpsc::channel::<()>();
            let start = Instant::now() + Duration::from_millis(5);
            for due in (0..count).map(|millis| start + Duration::from_millis(millis as u64)) {
                let (samples, running) = (Arc::clone(&samples), running.clone());
                timer.schedule(due.saturating_duration_since(Instant::now()), move || {
                    let late = Instant::now().checked_duration_since(due);
                    samples.lock().unwrap().extend(late);
                    drop(running);
                });
            }
            drop(running);
            let usage = Usage::now();
            finished.recv().unwrap_err();
            let cpu = micros(usage.elapsed().cpu) / count as f64;
            let mut samples = samples.lock().unwrap();
            assert_eq!(samples.len(), count, "each timer must fire, and none early");
            let [p50, p99] = p50_and_p99(&mut samples);
            [p50, p99, cpu]
        })
    }

    let row = Row::new("timer/lateness", [P50, P99, CPU])
        .contender(OURS, run::<Timer>)
        .contender(SCHEDULED, run::<ScheduledThreadPool>);
    let late = bench.measure(with_java_peers(row, |peer| format!("lateness {peer}")));
    bench.at_most(
        format!("timer/lateness p50 ÷ {SCHEDULED}"),
        late.ratio(P50, OURS, &[SCHEDULED]),
        0.5,
    );
    bench.at_most(
        format!("timer/lateness CPU ÷ {SCHEDULED}"),
        late.ratio(CPU, OURS, &[SCHEDULED]),
        1.2,
    );
}

fn idle(bench: &mut Bench) {
    fn run<T: AnyTimer>(round: Round) -> [f64; 1] {
        on_new_timer(|timer: &T| {
            distant(timer).take(100).for_each(drop);
            [wake_ups(round)]
        })
    }

    measure_idle(bench, "timer", |row| {
        row.contender(OURS, run::<Timer>)
            .contender(SCHEDULED, run::<ScheduledThreadPool>)
    });
}
