//! One function over many items.

use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use shiftwork::{Pool, Queue, sim, task, time};

use crate::support::*;

/// Gives `0..count`, and claims to give `claimed` items.
struct Miscounted {
    items: std::ops::Range<usize>,
    claimed: usize,
}

impl Iterator for Miscounted {
    type Item = usize;

    fn next(&mut self) -> Option<usize> {
        self.items.next()
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.claimed, Some(self.claimed))
    }
}

sim_tests! {
    fn map_keeps_the_order_for_any_iterator_and_any_result() {
        let pool = Pool::fixed(3);
        for count in [0, 1, 2, 100] {
            let texts: Vec<_> = (0..count).map(|number: usize| number.to_string()).collect();
            assert!(pool.map(&texts, String::as_str).into_iter().eq(&texts));
            assert_eq!(pool.map((0..2 * count).filter(|&number| number < count), |number| number.to_string()), texts);
            assert_eq!(pool.map(texts, drop).len(), count);
        }
    }

    fn map_is_right_about_an_iterator_that_is_wrong_about_its_length() {
        let pool = Pool::fixed(2);
        for claimed in [0, 30, 90] {
            let results = pool.map(Miscounted { items: 0..60, claimed }, Box::new);
            assert!(results.into_iter().map(|boxed| *boxed).eq(0..60));
        }
    }

    fn slow_items_are_shared_evenly() {
        let (pool, second) = (Pool::fixed(3), |_| time::sleep(secs(1)));
        takes(secs(10), || pool.map(0..40, second));
        let pool = sized(4..=4, 8).run_on_join(false).build().unwrap();
        takes(secs(10), || pool.map(0..40, second));
        takes(secs(10), || pool.for_each(0..40, second));
        takes(secs(20), || pool.for_each(0..40, |number| time::sleep(secs(if number == 0 { 20 } else { 1 }))));
    }

    fn a_long_job_raises_no_false_alarm_and_lets_other_tasks_in() {
        let log = Log::new();
        let pool = sized(1..=1, 8).run_on_join(false).on_stuck(secs(5), with!(log => move |_| log.push("stuck"))).build().unwrap();
        let job = blocked(with!(pool => move || {
            pool.map(0..30, |_| time::sleep(secs(1)));
            pool.for_each(0..30, |_| time::sleep(secs(1)));
        }));
        pool.execute(log.task("other")).unwrap();
        job.join().unwrap();
        assert_eq!(log.timed(), [("other", secs(1))]);
    }

    fn both_finish_on_a_busy_full_or_ended_pool_and_on_its_only_worker() {
        fn sums(pool: &shiftwork::PoolHandle) -> (usize, usize) {
            let sum = AtomicUsize::new(0);
            pool.for_each(0..1000, |number| _ = sum.fetch_add(number, SeqCst));
            (sum.into_inner(), pool.map(0..1000, |number| number).iter().sum())
        }

        for (capacity, shut_down) in [(8, false), (0, false), (8, true)] {
            let pool = sized(1..=1, capacity).build().unwrap();
            let gate = occupy(&pool, 1);
            if shut_down {
                pool.shutdown();
            }
            assert_eq!((sums(&pool), pool.stats().rejected), ((499_500, 499_500), 0));
            gate.open();
        }
        let pool = Pool::single();
        assert_eq!(promptly(pool.submit(with!(pool => move || sums(&pool))).unwrap()), (499_500, 499_500));
    }

    fn both_stop_at_a_panic_and_drop_each_value_once() {
        let (pool, begun, token) = (Pool::fixed(2), AtomicUsize::new(0), Arc::new(()));
        let work = |(number, token)| {
            begun.fetch_add(1, SeqCst);
            time::sleep(secs(1));
            if number == 10 {
                task::cancel_current();
                fail()
            }
            token
        };
        let items = || (0..1000).map(|number| (number, token.clone()));
        assert_eq!(panic_message(|| pool.map(items().collect::<Vec<_>>(), work)), "on purpose");
        assert!(begun.swap(0, SeqCst) < 20);
        assert_eq!(panic_message(|| pool.for_each(items().cycle(), |item| drop(work(item)))), "on purpose");
        assert!(begun.swap(0, SeqCst) < 20);
        assert_eq!((Arc::strong_count(&token), pool.stats().panicked), (1, 2));
    }

    fn a_panic_of_the_iterator_comes_through() {
        let (pool, token) = (Pool::fixed(2), Arc::new(()));
        let items = || (0..100).map(|number| if number == 50 { fail() } else { token.clone() });
        assert_eq!(panic_message(|| pool.map(items(), |token| token)), "on purpose");
        assert_eq!(panic_message(|| pool.for_each(items(), drop)), "on purpose");
        assert_eq!(Arc::strong_count(&token), 1);
    }

    fn an_iterator_may_wait_in_virtual_time() {
        let slow = (0..20).inspect(|_| time::sleep(secs(1)));
        assert_eq!(takes(secs(20), || Pool::fixed(2).map(slow, |number| number)).len(), 20);
    }

    fn for_each_reads_only_a_little_ahead_from_an_iterator_that_stays_on_its_thread() {
        for (pause, most_ahead) in [(millis(1), 16), (millis(0), 256 + 3 * 32)] {
            let (pool, done, not_send) = (Pool::fixed(2), AtomicUsize::new(0), Rc::new(most_ahead));
            let items = (0..2000).inspect(|read| assert!(read - done.load(SeqCst) <= *not_send));
            pool.for_each(items, |_| {
                time::sleep(pause);
                done.fetch_add(1, SeqCst);
            });
            assert_eq!(done.into_inner(), 2000);
        }
    }

    fn for_each_holds_back_no_item_and_no_worker_while_its_iterator_waits() {
        for is_own_worker in [false, true] {
            let (pool, pages) = (Pool::single(), Queue::unbounded());
            let crawl = with!(pool, pages => move || pool.for_each(&pages, |page: u32| match page {
                50 => (),
                _ => pages.put(page + 1).unwrap(),
            }));
            pages.put(0).unwrap();
            let crawler = if is_own_worker { pool.submit(crawl).unwrap() } else { sim::spawn(crawl) };
            sim::settle();
            assert_eq!((pool.stats().completed > 0, pool.stats().active), (true, usize::from(is_own_worker)));
            pages.close();
            promptly(crawler);
        }
    }
}

#[test]
fn cheap_items_are_each_done_once_on_the_real_clock() {
    let count = if cfg!(miri) { 200 } else { 200_000 };
    let (pool, sum) = (Pool::fixed(3), AtomicUsize::new(0));
    assert!(
        pool.map(0..count, |number| number * 2)
            .into_iter()
            .eq((0..count).map(|number| number * 2))
    );
    pool.for_each(0..count, |number| _ = sum.fetch_add(number, SeqCst));
    assert_eq!(sum.into_inner(), count * (count - 1) / 2);
}

#[test]
fn a_pool_with_no_limit_on_its_threads_can_map() {
    let pool = Pool::builder().threads(1..=usize::MAX).build().unwrap();
    assert_eq!(pool.map([1, 2, 3], |n| n * 2), [2, 4, 6]);
    let sum = std::sync::Mutex::new(0);
    pool.for_each(1..=3, |n| *sum.lock().unwrap() += n);
    assert_eq!(sum.into_inner().unwrap(), 6);
}
