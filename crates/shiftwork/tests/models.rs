//! loom models of the production code. `scripts/loom` runs them.
//!
//! Under loom a block of the ring holds one item, a queue of two is roomy enough to nap on, and the
//! clock stands still: a timeout of zero has passed and no other ever does. A lost wake-up is
//! reported as a deadlock, and a missing ordering as a data race on a slot or on a lock's contents.

#![cfg(loom)]

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Waker};
use std::time::Duration;

use loom::thread;
use shiftwork::pool::PoolBuilder;
use shiftwork::{Pool, PutError, Queue, TakeError, TaskError, Timer, WhenFull};

/// Explores every interleaving that has at most `preemptions` forced switches. Models of
/// three threads get one, to stay quick; `LOOM_MAX_PREEMPTIONS` overrides that.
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

/// A count that loom does not see, so that it adds no ordering of its own.
#[derive(Clone, Default)]
struct Count(Arc<AtomicUsize>);

impl Count {
    fn adder(&self) -> impl FnOnce() + Send + use<> {
        let count = self.clone();
        move || _ = count.0.fetch_add(1, Relaxed)
    }

    fn get(&self) -> usize {
        self.0.load(Relaxed)
    }
}

fn one_thread() -> PoolBuilder {
    Pool::builder().threads(1..=1)
}

#[test]
fn the_ring_passes_items_in_order_across_reused_blocks() {
    model(3, || {
        let queue = Queue::unbounded();
        let producer = beside(&queue, |queue| (0..3).for_each(|n| queue.put(n).unwrap()));
        let mut taken: Vec<_> = (0..3).filter_map(|_| queue.try_take().ok()).collect();
        producer.join().unwrap();
        taken.extend(std::iter::from_fn(|| queue.try_take().ok()));
        assert_eq!(taken, [0, 1, 2]);
    });
}

#[test]
fn two_producers_never_overfill() {
    model(3, || {
        let queue = Queue::bounded(1);
        let other = beside(&queue, |queue| queue.try_put(1).is_ok());
        let mine = queue.try_put(2).is_ok();
        assert_ne!(mine, other.join().unwrap());
    });
}

#[test]
fn a_producer_and_a_consumer_always_wake_each_other() {
    for capacity in [0, 1, 2] {
        model(2, move || {
            let queue = Queue::bounded(capacity);
            let items = capacity + 1;
            let producer = beside(&queue, move |queue| {
                (0..items).for_each(|n| queue.put(n).unwrap())
            });
            (0..items).for_each(|n| assert_eq!(queue.take(), Ok(n)));
            producer.join().unwrap();
        });
    }
}

#[test]
fn a_searcher_that_takes_an_item_wakes_a_sleeper_for_the_next() {
    model(1, || {
        let queue = Queue::unbounded();
        let takers = [(); 2].map(|()| beside(&queue, |queue| queue.take().unwrap()));
        // Starts the search from both takers asleep, which the bound would not reach.
        thread::yield_now();
        thread::yield_now();
        queue.put_batch([1, 2]).unwrap();
        assert_eq!(
            takers.map(|taker| taker.join().unwrap()).iter().sum::<u8>(),
            3
        );
    });
}

#[test]
fn a_dropped_future_passes_its_wake_up_on() {
    model(2, || {
        let queue = Queue::unbounded();
        let taker;
        {
            let future = pin!(queue.take_async());
            assert!(
                future
                    .poll(&mut Context::from_waker(Waker::noop()))
                    .is_pending()
            );
            taker = beside(&queue, |queue| queue.take());
            queue.put(1).unwrap();
        }
        assert_eq!(taker.join().unwrap(), Ok(1));
    });
}

#[test]
fn a_hand_off_is_accepted_only_for_a_taker_who_then_takes_it() {
    model(2, || {
        let queue = Queue::bounded(0);
        let taker = beside(&queue, |queue| queue.take().ok());
        let accepted = [1, 2].into_iter().filter(|&n| queue.try_put(n).is_ok());
        let accepted: Vec<_> = accepted.collect();
        queue.close();
        assert_eq!(Vec::from_iter(taker.join().unwrap()), accepted);
    });
}

#[test]
fn an_item_that_races_close_is_taken_or_handed_back() {
    model(1, || {
        let queue = Queue::bounded(1);
        let producer = beside(&queue, |queue| queue.put(1));
        let closer = beside(&queue, |queue| queue.close());
        match (queue.take(), producer.join().unwrap()) {
            (Ok(1), Ok(())) | (Err(TakeError::Closed), Err(PutError::Closed(1))) => {}
            outcome => panic!("{outcome:?}"),
        }
        closer.join().unwrap();
    });
}

#[test]
fn a_task_that_races_shutdown_runs_or_is_handed_back() {
    for prestart in [false, true] {
        model(1, move || {
            let (pool, ran) = (one_thread().build().unwrap(), Count::default());
            if prestart {
                pool.prestart();
            }
            let task = ran.adder();
            let submitter = beside(&pool.handle(), |pool| pool.execute(task).is_ok());
            pool.terminate();
            let ran_by_then = ran.get();
            assert_eq!(ran_by_then, usize::from(submitter.join().unwrap()));
        });
    }
}

#[test]
fn a_task_that_races_a_retiring_worker_is_not_stranded() {
    model(2, || {
        let pool = Pool::builder().threads(0..=1).keep_alive(Duration::ZERO);
        let pool = pool.build().unwrap();
        pool.execute(|| ()).unwrap();
        assert_eq!(pool.submit(|| 7).unwrap().join(), Ok(7));
    });
}

#[test]
fn a_worker_is_free_before_its_result_shows() {
    model(2, || {
        let pool = one_thread().queue_capacity(0).when_full(WhenFull::Reject);
        let pool = pool.build().unwrap();
        pool.submit(|| ()).unwrap().join().unwrap();
        assert_eq!(pool.stats().completed, 1);
        pool.execute(|| ()).unwrap();
    });
}

#[test]
fn a_submitter_blocked_on_a_busy_worker_is_woken() {
    model(2, || {
        let (pool, ran) = (
            one_thread().queue_capacity(0).build().unwrap(),
            Count::default(),
        );
        pool.execute(ran.adder()).unwrap();
        pool.execute(ran.adder()).unwrap();
        pool.wait_idle();
        assert_eq!(ran.get(), 2);
    });
}

#[test]
fn cancel_against_run_has_one_winner() {
    model(2, || {
        let (pool, ran) = (one_thread().build().unwrap(), Count::default());
        let task = pool.submit(ran.adder()).unwrap();
        let expected = if task.cancel() {
            Err(TaskError::Cancelled)
        } else {
            Ok(())
        };
        assert_eq!(task.join(), expected);
        pool.terminate();
        let stats = pool.stats();
        assert_eq!(stats.completed, ran.get() as u64);
        assert_eq!(stats.completed + stats.cancelled, 1);
    });
}

#[test]
fn an_alarm_is_cancelled_or_fires_but_not_both() {
    model(3, || {
        let (timer, ran) = (Timer::new(), Count::default());
        let alarm = timer.after(Duration::ZERO, ran.adder()).unwrap();
        let cancelled = alarm.cancel();
        timer.terminate();
        assert_eq!(ran.get(), usize::from(!cancelled));
    });
}

#[test]
fn an_earlier_task_wakes_the_timer() {
    model(3, || {
        let timer = Timer::new();
        timer.after(Duration::from_secs(1), || ()).unwrap();
        assert_eq!(
            timer.submit_after(Duration::ZERO, || 7).unwrap().join(),
            Ok(7)
        );
    });
}

#[test]
fn a_scope_returns_only_after_its_tasks_writes_are_visible() {
    struct Borrowed(loom::cell::Cell<u8>);
    let write = |borrowed: &mut Borrowed| borrowed.0.set(7);
    model(2, move || {
        let pool = one_thread().build().unwrap();
        let mut borrowed = Borrowed(loom::cell::Cell::new(0));
        pool.scope(|scope| scope.execute(|| write(&mut borrowed)));
        assert_eq!(borrowed.0.get(), 7);
    });
}

#[test]
fn lowering_the_maximum_retires_only_the_surplus() {
    model(1, || {
        let pool = Pool::builder().threads(2..=2).build().unwrap();
        pool.prestart();
        pool.wait_idle();
        pool.resize(0..=1).unwrap();
        while pool.stats().threads > 1 {
            thread::yield_now();
        }
        // Gives the other worker its chance to leave too.
        thread::yield_now();
        assert_eq!(pool.stats().threads, 1);
    });
}
