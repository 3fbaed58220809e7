//! loom models of composition, selects, hand-offs, keys, sweeps, scopes, the `sync` types and the
//! graceful endings.
//! `models.rs` says how the crate behaves under loom.
//!
//! `scripts/loom --weakened` shows that each of these fails once its protocol is weakened.

#![cfg(loom)]

use std::pin::pin;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::task::{Context, Waker};
use std::time::Duration;

use loom::thread;
use shiftwork::pool::PoolBuilder;
use shiftwork::queue::Select;
use shiftwork::sync::{Barrier, Latch, RateLimiter, Semaphore};
use shiftwork::{Platform, Pool, Queue, Schedule, TakeError, TaskError, Timer, task};

const HOUR: Duration = Duration::from_secs(3600);

/// Explores every interleaving that has at most `preemptions` forced switches.
fn model(preemptions: usize, scenario: impl Fn() + Send + Sync + 'static) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound.get_or_insert(preemptions);
    model.max_branches = 20_000;
    model.check(scenario);
}

fn beside<S: Clone + 'static, T: 'static>(
    shared: &S,
    body: impl FnOnce(S) -> T + 'static,
) -> thread::JoinHandle<T> {
    let shared = shared.clone();
    thread::spawn(move || body(shared))
}

/// Polls a future once, and checks that it has to wait.
fn start(future: std::pin::Pin<&mut impl Future>) {
    let poll = future.poll(&mut Context::from_waker(Waker::noop()));
    assert!(poll.is_pending());
}

/// A log that loom does not see, so that it adds no ordering of its own.
#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<u8>>>);

impl Log {
    fn task(&self, entry: u8) -> impl Fn() + Send + use<> {
        let log = self.clone();
        move || log.0.lock().unwrap().push(entry)
    }

    fn entries(&self) -> Vec<u8> {
        self.0.lock().unwrap().clone()
    }
}

fn one_thread() -> PoolBuilder {
    Pool::builder().threads(1..=1)
}

fn either(queues: &[Queue<u8>; 2]) -> Select<'_, Result<u8, TakeError>> {
    let select = Select::new().biased().take(&queues[0], |taken| taken);
    select.take(&queues[1], |taken| taken)
}

#[test]
fn a_select_hears_of_an_item_or_a_close() {
    for closes in [false, true] {
        model(3, move || {
            let queues = [Queue::unbounded(), Queue::unbounded()];
            let other = beside(&queues[1], move |queue| match closes {
                true => queue.close(),
                false => queue.put(7).unwrap(),
            });
            assert_eq!(either(&queues).wait().is_err(), closes);
            other.join().unwrap();
        });
    }
}

#[test]
fn a_select_passes_on_the_wake_up_of_the_queue_that_it_did_not_choose() {
    model(2, || {
        let queues = [Queue::unbounded(), Queue::unbounded()];
        let mut select = pin!(either(&queues).wait_async());
        start(select.as_mut());
        let taker = beside(&queues[1], |queue| queue.take());
        thread::yield_now();
        queues[1].put(2).unwrap();
        queues[0].put(1).unwrap();
        assert_eq!(task::block_on(select), Ok(1));
        assert_eq!(taker.join().unwrap(), Ok(2));
    });
}

#[test]
fn a_select_accepts_only_the_hand_off_that_it_takes() {
    model(2, || {
        let queues = [Queue::bounded(0), Queue::bounded(0)];
        let select = beside(&queues, |queues| either(&queues).wait().ok());
        let accepted = [1, 0].into_iter();
        let accepted = accepted.filter(|&n| queues[usize::from(n)].try_put(n).is_ok());
        let accepted: Vec<_> = accepted.collect();
        queues[0].close();
        assert_eq!(Vec::from_iter(select.join().unwrap()), accepted);
    });
}

#[test]
fn a_select_meets_a_putter_that_waits_to_hand_off() {
    for is_future in [false, true] {
        model(2, move || {
            let queues = [Queue::bounded(0), Queue::bounded(0)];
            let putter = beside(&queues[1], move |queue| match is_future {
                true => task::block_on(queue.put_async(7)),
                false => queue.put(7),
            });
            assert_eq!(either(&queues).wait(), Ok(7));
            putter.join().unwrap().unwrap();
        });
    }
}

#[test]
fn two_putters_that_wait_to_hand_off_are_both_served() {
    model(1, || {
        let queue = Queue::bounded(0);
        let putters = [1, 2].map(|item| beside(&queue, move |queue| queue.put(item).unwrap()));
        assert_eq!(queue.iter().take(2).sum::<u8>(), 3);
        (putters.into_iter()).for_each(|putter| putter.join().unwrap());
    });
}

#[test]
fn a_step_that_races_its_task_runs_once() {
    model(3, || {
        let (promise, task) = task::promise();
        let completer = thread::spawn(|| promise.complete(6));
        assert_eq!(task.apply(|n: u8| n + 1).join(), Ok(7));
        completer.join().unwrap();
    });
}

#[test]
fn a_cancel_that_races_a_step_reaches_the_task_that_the_step_gives() {
    model(3, || {
        let ((first, task), (inner, inner_task)) = (task::promise(), task::promise::<()>());
        let log = Log::default();
        let note = log.task(1);
        let chain = task.compose(move |()| {
            note();
            inner_task
        });
        let completer = thread::spawn(|| first.complete(()));
        assert!(chain.cancel());
        completer.join().unwrap();
        assert_eq!(inner.is_cancelled(), log.entries() == [1]);
    });
}

#[test]
fn every_waiter_of_a_shared_task_is_woken() {
    model(2, || {
        let (promise, task) = task::promise();
        let shared = task.share();
        let waiter = beside(&shared, |shared| shared.join());
        let completer = thread::spawn(|| promise.complete(7));
        assert_eq!(shared.task().join(), Ok(7));
        assert_eq!(waiter.join().unwrap(), Ok(7));
        completer.join().unwrap();
    });
}

#[test]
fn a_permit_that_races_a_dropped_future_reaches_the_next_waiter() {
    model(2, || {
        let semaphore = Semaphore::new(1);
        let held = semaphore.acquire().unwrap();
        let releaser;
        {
            let mut abandoned = pin!(semaphore.acquire_async());
            start(abandoned.as_mut());
            releaser = thread::spawn(|| drop(held));
            thread::yield_now();
        }
        drop(semaphore.acquire().unwrap());
        releaser.join().unwrap();
        assert_eq!(semaphore.available(), 1);
    });
}

#[test]
fn a_latch_wakes_whoever_found_it_shut() {
    model(3, || {
        let latch = Latch::new(1);
        let counter = beside(&latch, |latch| latch.count_down());
        latch.wait();
        counter.join().unwrap();
    });
}

#[test]
fn a_party_that_gives_up_as_the_last_arrives_passes_or_does_not_count() {
    model(3, || {
        let barrier = Barrier::new(2);
        let hasty = beside(&barrier, |barrier| barrier.wait_timeout(Duration::ZERO));
        let passed = barrier.try_wait();
        assert_eq!(hasty.join().unwrap().is_some(), passed);
    });
}

#[test]
fn a_rate_limiters_first_waiter_wakes_the_second_as_it_leaves() {
    model(3, || {
        let limiter = RateLimiter::new(1, Duration::MAX);
        assert!(limiter.try_acquire());
        let second;
        {
            let mut first = pin!(limiter.acquire_async());
            start(first.as_mut());
            second = beside(&limiter, |limiter| limiter.acquire());
            thread::yield_now();
            // The clock stands still, so this is the only way for a permission to come.
            drop(limiter.clone().burst(2));
        }
        second.join().unwrap();
    });
}

#[test]
fn a_key_passes_to_a_task_that_races_its_release() {
    model(2, || {
        let (pool, log) = (one_thread().build().unwrap(), Log::default());
        pool.task().key(()).execute(log.task(1)).unwrap();
        let second = pool.task().key(()).submit(log.task(2)).unwrap();
        assert_eq!((second.join(), log.entries()), (Ok(()), vec![1, 2]));
    });
}

#[test]
fn a_worker_that_joins_a_keyed_task_runs_it_though_its_predecessor_is_being_cancelled() {
    model(2, || {
        let pool = one_thread().build().unwrap();
        let (sender, second) = task::promise::<task::Task<()>>();
        let parent = pool.submit(|| second.join().unwrap().join()).unwrap();
        let first = pool.task().key(()).submit(|| ()).unwrap();
        sender.complete(pool.task().key(()).submit(|| ()).unwrap());
        first.cancel();
        assert_eq!(parent.join(), Ok(Ok(())));
    });
}

#[test]
fn the_last_worker_stays_for_the_successor_of_a_cancelled_task() {
    model(2, || {
        let (pool, log) = (one_thread().build().unwrap(), Log::default());
        let (opener, gate) = task::promise::<()>();
        pool.execute(|| _ = gate.join()).unwrap();
        let first = pool.task().key(()).submit(|| ()).unwrap();
        pool.task().key(()).execute(log.task(2)).unwrap();
        pool.shutdown();
        drop(opener);
        first.cancel();
        pool.terminate();
        assert_eq!(log.entries(), [2]);
    });
}

#[test]
fn a_submitter_that_waits_for_its_key_is_woken_when_no_worker_frees_up() {
    model(1, || {
        let pool = one_thread().queue_capacity(0).build().unwrap();
        let (opener, gate) = task::promise::<()>();
        let (submitted, was_submitted) = task::promise();
        let handle = pool.handle();
        // The worker stays in the step, and so never comes back to the queue to wake anybody.
        let first = pool.task().key(()).submit(|| _ = gate.join()).unwrap();
        let _step = first.apply(|()| was_submitted.join());
        let submitter =
            thread::spawn(move || submitted.complete(handle.task().key(()).execute(|| ()).is_ok()));
        thread::yield_now();
        drop(opener);
        submitter.join().unwrap();
    });
}

#[test]
fn a_task_handed_to_a_worker_that_is_retiring_is_not_stranded() {
    model(2, || {
        let pool = Pool::builder().threads(0..=1).queue_capacity(0);
        let pool = pool.keep_alive(Duration::ZERO).build().unwrap();
        pool.execute(|| ()).unwrap();
        thread::yield_now();
        assert_eq!(pool.submit(|| 7).unwrap().join(), Ok(7));
    });
}

#[test]
fn a_sweep_beside_a_worker_keeps_the_live_tasks_in_order() {
    model(1, || {
        let pool = one_thread().queue_capacity(5).build().unwrap();
        let (log, (opener, gate)) = (Log::default(), task::promise::<()>());
        pool.execute(|| _ = gate.join()).unwrap();
        pool.execute(log.task(1)).unwrap();
        pool.execute(log.task(2)).unwrap();
        (0..3).for_each(|_| assert!(pool.submit(|| ()).unwrap().cancel()));
        drop(opener);
        pool.execute(log.task(3)).unwrap();
        pool.terminate();
        assert_eq!(log.entries(), [1, 2, 3]);
    });
}

#[test]
fn a_scope_whose_caller_only_waits_has_all_its_tasks_run() {
    model(2, || {
        let pool = one_thread().run_on_join(false).build().unwrap();
        let log = Log::default();
        pool.scope(|scope| [1, 2].map(|entry| scope.execute(log.task(entry))));
        assert_eq!((log.entries(), pool.stats().completed), (vec![1, 2], 2));
    });
}

#[test]
fn a_map_hands_its_iterator_to_a_thread_that_waits_for_it() {
    model(2, || {
        let pool = one_thread().build().unwrap();
        let slow = (0..3).inspect(|_| (0..3).for_each(|_| thread::yield_now()));
        assert_eq!(pool.map(slow, |n| n * 2), [0, 2, 4]);
    });
}

#[test]
fn a_for_each_wakes_its_reader_for_room() {
    model(1, || {
        let pool = one_thread().run_on_join(false).build().unwrap();
        let (latch, sum) = (Latch::new(1), AtomicUsize::new(0));
        // The worker stays in the last item of the first bufferful until more has been read.
        let items = (0..5).inspect(|&n| _ = (n == 4).then(|| latch.count_down()));
        pool.for_each(items, |n| {
            _ = (n == 3).then(|| latch.wait());
            sum.fetch_add(n, Relaxed);
        });
        assert_eq!(sum.into_inner(), 10);
    });
}

#[test]
fn a_timed_terminate_waits_for_a_run_that_has_begun_and_does_not_stop_it() {
    model(1, || {
        let (pool, log) = (one_thread().build().unwrap(), Log::default());
        let timer = Timer::builder().run_on(pool.handle()).build();
        let (begun, ended) = (Latch::new(1), log.task(1));
        let now_and_hourly = Schedule::fixed_rate(HOUR).first_after(Duration::ZERO);
        let latch = begun.clone();
        let run = move || {
            latch.count_down();
            thread::yield_now();
            _ = (!task::is_cancelled()).then(&ended);
        };
        timer.repeat(now_and_hourly, run).unwrap();
        begun.wait();
        timer.terminate_timeout(HOUR).unwrap();
        assert_eq!(log.entries(), [1]);
    });
}

#[test]
fn a_drain_sees_work_that_moves_to_a_pool_that_it_has_found_idle() {
    model(1, || {
        let platform = Platform::with_workers(|workers| workers.threads(1..=1)).unwrap();
        let (workers, log) = (platform.workers(), Log::default());
        let other = platform.pool("other", |pool| pool.threads(1..=1)).unwrap();
        let (last, back) = (log.task(1), other.clone());
        let second = move || {
            thread::yield_now();
            drop(back.execute(last));
        };
        other
            .execute(move || drop(workers.execute(second)))
            .unwrap();
        platform.drain(HOUR).unwrap();
        assert_eq!(log.entries(), [1]);
    });
}

#[test]
fn a_drain_is_woken_when_its_timer_has_posted_what_was_due() {
    model(1, || {
        let platform = Platform::with_workers(|workers| workers.threads(1..=1)).unwrap();
        let due = platform.timer().submit_after(Duration::ZERO, || ());
        platform.drain(HOUR).unwrap();
        assert_eq!(due.unwrap().join(), Ok::<_, TaskError>(()));
    });
}
