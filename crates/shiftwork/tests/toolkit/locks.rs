//! The channel's locks under a crowd, and the work that is done in slices to keep them short.

use std::thread;

use shiftwork::{Priority, Queue, sim};

use crate::support::*;

sim_tests! {
    fn a_sweep_of_cancelled_tasks_keeps_the_live_ones_in_order() {
        let (capacity, rounds) = if cfg!(miri) { (100, 400) } else { (1000, 20_000) };
        let (pool, log) = (sized(1..=1, capacity).build().unwrap(), Log::new());
        let (gate, mut random, mut live) = (occupy(&pool, 1), fastrand::Rng::with_seed(1), Vec::new());
        for number in 0..rounds {
            let priority = [Priority::Normal, Priority::Low][number % 2];
            live.push((number, pool.task().priority(priority).try_submit(log.task(number)).unwrap()));
            if live.len() == capacity {
                assert!(live.remove(random.usize(..capacity)).1.cancel());
            }
        }
        assert_eq!(pool.stats().queued, live.len());
        gate.open();
        pool.wait_idle();
        for lane in [0, 1] {
            let expected = live.iter().map(|(number, _)| *number).filter(|number| number % 2 == lane);
            assert!(log.entries().into_iter().filter(|number| number % 2 == lane).eq(expected));
        }
    }

    fn a_pool_without_a_queue_hands_each_waiting_worker_exactly_one_task() {
        let pool = sized(3..=3, 0).build().unwrap();
        pool.prestart();
        for _ in 0..20 {
            sim::settle();
            let gate = Gate::new();
            assert_eq!((0..10).filter(|_| pool.try_execute(gate.task()).is_ok()).count(), 3);
            gate.open();
        }
    }
}

#[test]
fn sweeps_beside_running_workers_lose_and_repeat_nothing() {
    let pool = sized(2..=2, 500).build().unwrap();
    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                let submit = |_| pool.submit(thread::yield_now).unwrap();
                for _ in 0..50 {
                    let mut tasks: Vec<_> = (0..100).map(submit).collect();
                    tasks.drain(10..).for_each(|task| _ = task.cancel());
                }
            });
        }
    });
    pool.terminate();
    let stats = pool.stats();
    assert_eq!(
        (stats.completed + stats.cancelled, stats.queued),
        (15_000, 0)
    );
}

/// Far more threads than processors, so that holders are preempted and waiters sleep.
#[test]
fn a_crowd_gets_each_item_through_once() {
    const THREADS: u64 = 32;
    const EACH: u64 = 2000;
    let queue = &Queue::unbounded();
    let sum: u64 = thread::scope(|scope| {
        let put_and_take = |item| queue.put(item).map(|()| queue.try_take().unwrap()).unwrap();
        let work = move || (0..EACH).map(put_and_take).sum::<u64>();
        let threads: Vec<_> = (0..THREADS).map(|_| scope.spawn(work)).collect();
        threads.into_iter().map(|it| it.join().unwrap()).sum()
    });
    assert_eq!(sum, THREADS * EACH * (EACH - 1) / 2);
}
