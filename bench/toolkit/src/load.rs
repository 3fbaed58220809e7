//! Ways to apply load and time it.

use std::fmt;
use std::hint::black_box;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Barrier, LazyLock};
use std::thread;
use std::time::{Duration, Instant};

use harness::{Round, Usage, micros, percentile, thread_cpu};

/// What the workloads are sized for.
pub const PROCESSORS: usize = 2;

/// Every count that `paced` asks for divides by this, and so among any of our threads and batches.
const COUNT_STEP: u64 = 512;

/// Turns "do this many, and say how long it took" into a contender that reports millions a second.
///
/// The count comes from the last rate seen. Submitting until the time is up instead would leave
/// a peer with an unbounded queue many rounds' worth of backlog.
pub fn paced(mut run: impl FnMut(u64) -> Duration) -> impl FnMut(Round) -> [f64; 1] {
    let mut rate = 0.0;
    move |round| {
        let (mut done, mut spent) = (0, Duration::ZERO);
        while spent < round.time {
            // Aiming long avoids a second, short run.
            let aim = (round.time - spent).as_secs_f64() * 1.15;
            let count = ((rate * aim) as u64 + 1).next_multiple_of(COUNT_STEP);
            spent += run(count);
            done += count;
            rate = done as f64 / spent.as_secs_f64();
        }
        [rate / 1e6]
    }
}

/// Runs `work(index)` on that many threads at once. Returns when they began, and their results.
pub fn together<T: Send>(threads: u64, work: impl Fn(u64) -> T + Sync) -> (Instant, Vec<T>) {
    let ready = Barrier::new(threads as usize);
    let run = |index| {
        ready.wait();
        (Instant::now(), work(index))
    };
    let (starts, results): (Vec<_>, Vec<_>) = thread::scope(|scope| {
        let threads: Vec<_> = (0..threads)
            .map(|index| scope.spawn(move || run(index)))
            .collect();
        threads
            .into_iter()
            .map(|thread| thread.join().unwrap())
            .unzip()
    });
    (starts.into_iter().min().unwrap(), results)
}

/// Times `trip` again and again for a round, and gives its p50 and p99 in microseconds.
pub fn latencies(round: Round, mut trip: impl FnMut(u64)) -> [f64; 2] {
    let fewest = if round.quick { 10 } else { 200 };
    let end = Instant::now() + round.time;
    let mut samples = Vec::new();
    loop {
        let start = Instant::now();
        if start >= end && samples.len() >= fewest {
            return p50_and_p99(&mut samples);
        }
        trip(samples.len() as u64);
        samples.push(start.elapsed());
    }
}

pub fn p50_and_p99(samples: &mut [Duration]) -> [f64; 2] {
    [50.0, 99.0].map(|percent| micros(percentile(samples, percent)))
}

/// Whether a contender has the processors to itself.
#[derive(Clone, Copy, PartialEq)]
pub enum Machine {
    Quiet,
    Busy,
}

impl Machine {
    pub const BOTH: [Self; 2] = [Self::Quiet, Self::Busy];

    pub fn run<T>(self, mut run: impl FnMut(Round) -> T) -> impl FnMut(Round) -> T {
        move |round| match self {
            Self::Quiet => run(round),
            Self::Busy => beside_busy_threads(&mut run)(round),
        }
    }
}

impl fmt::Display for Machine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Quiet => "quiet",
            Self::Busy => "busy",
        })
    }
}

static BUSY_NANOS: AtomicU64 = AtomicU64::new(0);

/// The processor time that the busy threads have used, to within about 0.2 ms each.
pub fn busy_threads_cpu() -> Duration {
    Duration::from_nanos(BUSY_NANOS.load(Relaxed))
}

/// Makes a contender compete with two threads that never wait.
pub fn beside_busy_threads<T>(mut run: impl FnMut(Round) -> T) -> impl FnMut(Round) -> T {
    struct StopOnDrop<'a>(&'a AtomicBool);

    impl Drop for StopOnDrop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Relaxed);
        }
    }

    move |round| {
        let stop = AtomicBool::new(false);
        thread::scope(|scope| {
            let _stop = StopOnDrop(&stop);
            for _ in 0..PROCESSORS {
                scope.spawn(|| {
                    let mut counted = Duration::ZERO;
                    while !stop.load(Relaxed) {
                        compute(100_000);
                        let used = thread_cpu();
                        BUSY_NANOS.fetch_add((used - counted).as_nanos() as u64, Relaxed);
                        counted = used;
                    }
                });
            }
            run(round)
        })
    }
}

/// A chain of dependent steps, which no compiler shortens. `Pools.java` has the same.
#[inline]
pub fn compute(steps: u64) {
    black_box((0..steps).fold(black_box(steps), |state, _| xorshift(state)));
}

#[inline]
pub fn xorshift(mut state: u64) -> u64 {
    state ^= state << 13;
    state ^= state >> 7;
    state ^ (state << 17)
}

/// How many steps of `compute` take a microsecond here.
pub static MICROSECOND: LazyLock<u64> = LazyLock::new(|| {
    const STEPS: u64 = 100_000;
    let time = |_| {
        let start = Instant::now();
        compute(STEPS);
        start.elapsed()
    };
    (STEPS as f64 / micros((0..20).map(time).min().unwrap())).ceil() as u64
});

/// How often the other threads of this process wake in a round, once they have had time to settle.
pub fn wake_ups(round: Round) -> f64 {
    thread::sleep(round.time / 10);
    let usage = Usage::now();
    thread::sleep(round.time);
    let own_sleep = 1;
    usage.elapsed().switches.saturating_sub(own_sleep) as f64
}
