//! Millions of tasks on the real clock, amid resizing, cancelling, panics and shutdown.
//!
//! Each closure carries a token that records whether it ran and that it was dropped. What the
//! tokens saw must agree with what the submitters and the pool's statistics say.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicUsize};
use std::thread;
use std::time::Duration;

use fastrand::Rng;
use shiftwork::{Growth, PoolHandle, Priority, Task, TaskError, WhenFull, time};

use crate::support::*;

const SUBMITTERS: usize = 3;
const TASKS_A_POOL: usize = 50_000;

#[test]
fn every_task_and_every_drop_is_accounted_for() {
    stress(10);
}

#[test]
#[ignore = "slow unoptimised: run scripts/stress"]
fn ten_million_tasks_are_accounted_for() {
    stress(10_000_000 / TASKS_A_POOL);
}

fn stress(pools: usize) {
    (0..pools as u64).for_each(one_pools_life);
}

// What happened to a closure. The marks are added, so that a second run or drop shows.
const RAN_ON_A_WORKER: u8 = 1;
const RAN_ELSEWHERE: u8 = 4;
const DROPPED: u8 = 16;
const HANDED_BACK: u8 = 64;

struct Ledger {
    marks: Vec<AtomicU8>,
    issued: AtomicUsize,
    /// Whoever is issued this number ends the pool.
    end_at: usize,
    sets_deadlines: bool,
}

struct Token(Arc<Ledger>, usize);

impl Token {
    fn run(self) -> usize {
        let on_a_worker = thread::current()
            .name()
            .is_some_and(|name| name.starts_with("pool-"));
        self.0.mark(
            self.1,
            if on_a_worker {
                RAN_ON_A_WORKER
            } else {
                RAN_ELSEWHERE
            },
        );
        if panics(self.1) { fail() } else { self.1 }
    }
}

impl Drop for Token {
    fn drop(&mut self) {
        self.0.mark(self.1, DROPPED);
    }
}

fn panics(number: usize) -> bool {
    number.is_multiple_of(499)
}

impl Ledger {
    fn mark(&self, number: usize, mark: u8) {
        self.marks[number].fetch_add(mark, Relaxed);
    }

    fn ran(&self, number: usize) -> bool {
        self.marks[number].load(Relaxed) & (RAN_ON_A_WORKER | RAN_ELSEWHERE) != 0
    }

    /// The numbers of the closures that were dropped once, and have exactly this mark besides.
    fn with(&self, mark: u8) -> impl Iterator<Item = usize> {
        (0..TASKS_A_POOL).filter(move |&number| self.marks[number].load(Relaxed) == DROPPED + mark)
    }
}

fn one_pools_life(seed: u64) {
    let mut random = Rng::with_seed(seed);
    let policies = [
        WhenFull::Block,
        WhenFull::Reject,
        WhenFull::CallerRuns,
        WhenFull::DropNewest,
        WhenFull::DropOldest,
    ];
    let policy = policies[seed as usize % policies.len()];
    let pool = sized(1..=3, 256)
        .when_full(policy)
        .growth(if random.bool() {
            Growth::QueueFirst
        } else {
            Growth::ThreadsFirst
        })
        .core_threads_time_out(random.bool())
        .replace_after_panic(random.bool())
        .build()
        .unwrap();
    let ledger = Arc::new(Ledger {
        marks: (0..TASKS_A_POOL).map(|_| AtomicU8::new(0)).collect(),
        issued: AtomicUsize::new(0),
        end_at: TASKS_A_POOL - random.usize(1..1000),
        // A task that expires on its submitter is in none of the pool's counters.
        sets_deadlines: policy != WhenFull::CallerRuns,
    });

    let returned: usize = thread::scope(|scope| {
        let (pool, ledger) = (&*pool, &ledger);
        let submitters = [(); SUBMITTERS].map(|()| {
            let random = random.fork();
            scope.spawn(move || submit_until_none_are_left(pool, ledger, random))
        });
        submitters
            .into_iter()
            .map(|submitter| submitter.join().unwrap())
            .sum()
    });
    pool.terminate();

    let (stats, count) = (pool.stats(), |mark| ledger.with(mark).count() as u64);
    let context = format!("seed {seed}: {stats:?}");
    let outcomes = [RAN_ON_A_WORKER, RAN_ELSEWHERE, HANDED_BACK, 0].map(count);
    assert_eq!(
        outcomes.iter().sum::<u64>(),
        TASKS_A_POOL as u64,
        "{context}"
    );
    assert_eq!(Arc::strong_count(&ledger), 1, "{context}");
    let [on_workers, _, handed_back, never_ran] = outcomes;
    let panicked = ledger
        .with(RAN_ON_A_WORKER)
        .filter(|&number| panics(number))
        .count() as u64;
    assert_eq!(
        (stats.completed, stats.panicked, stats.rejected),
        (on_workers, panicked, handed_back),
        "{context}"
    );
    assert_eq!(
        (stats.threads, stats.active, stats.queued),
        (0, 0, 0),
        "{context}"
    );
    // A job that `shutdown_now` returned may also be cancelled or expire, before or after it is counted here.
    let by_the_pool = stats.dropped + stats.cancelled + stats.expired;
    assert!(
        (by_the_pool..=by_the_pool + returned as u64).contains(&never_ran),
        "{never_ran} never ran; {context}"
    );
}

/// Returns how many jobs it got from `shutdown_now`.
fn submit_until_none_are_left(pool: &PoolHandle, ledger: &Arc<Ledger>, mut random: Rng) -> usize {
    let (mut watched, mut returned) = (VecDeque::new(), 0);
    loop {
        let number = ledger.issued.fetch_add(1, Relaxed);
        if number >= TASKS_A_POOL {
            watched
                .into_iter()
                .for_each(|(number, task)| check(ledger, number, task));
            return returned;
        }
        if number == ledger.end_at {
            returned = end(pool, &mut random);
        } else if random.usize(..500) == 0 {
            retune(pool, &mut random);
        }
        match submit(pool, Token(ledger.clone(), number), &mut random) {
            Ok(task) => watched.extend(task.map(|task| (number, task))),
            Err(()) => ledger.mark(number, HANDED_BACK),
        }
        if random.usize(..20) == 0 && !watched.is_empty() {
            watched[random.usize(..watched.len())].1.cancel();
        }
        if watched.len() > 64 {
            let (number, task) = watched.pop_front().unwrap();
            check(ledger, number, task);
        }
    }
}

fn submit(pool: &PoolHandle, token: Token, random: &mut Rng) -> Result<Option<Task<usize>>, ()> {
    let priority = [Priority::Low, Priority::Normal, Priority::High][random.usize(..3)];
    let (task, soon) = (
        pool.task().priority(priority),
        Duration::from_micros(random.u64(..200)),
    );
    match random.u8(..32) {
        0 if token.0.sets_deadlines => task
            .deadline(time::now() + soon)
            .submit(|| token.run())
            .map(Some)
            .map_err(drop),
        1 => task
            .submit_timeout(|| token.run(), soon)
            .map(Some)
            .map_err(drop),
        2 => task
            .try_execute(|| _ = token.run())
            .map(|()| None)
            .map_err(drop),
        3..8 => task.submit(|| token.run()).map(Some).map_err(drop),
        _ => task
            .execute(|| _ = token.run())
            .map(|()| None)
            .map_err(drop),
    }
}

fn check(ledger: &Ledger, number: usize, task: Task<usize>) {
    match task.join() {
        Ok(result) => assert!(result == number && ledger.ran(number) && !panics(number)),
        Err(TaskError::Panicked(_)) => assert!(ledger.ran(number) && panics(number)),
        Err(TaskError::Cancelled) => {}
        Err(TaskError::Dropped | TaskError::Expired | TaskError::ShutDown) => {
            assert!(!ledger.ran(number))
        }
    }
}

fn retune(pool: &PoolHandle, random: &mut Rng) {
    let core = random.usize(..4);
    pool.resize(core..=core + random.usize(1..4)).unwrap();
    pool.set_keep_alive(Duration::from_micros(random.u64(..2000)));
    pool.set_queue_capacity([0, 1, 16, 256, 1024, 1024, 4096, 4096][random.usize(..8)])
        .unwrap();
}

fn end(pool: &PoolHandle, random: &mut Rng) -> usize {
    match random.u8(..3) {
        0 => pool.shutdown(),
        1 => pool.terminate(),
        _ => return pool.shutdown_now().len(),
    }
    0
}
