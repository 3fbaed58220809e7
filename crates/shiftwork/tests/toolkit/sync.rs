//! The semaphore, the latch, the barrier and the rate limiter.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use shiftwork::sync::AcquireError::{Closed, Unavailable};
use shiftwork::sync::{Barrier, Latch, RateLimiter, Semaphore};
use shiftwork::{sim, task, time};

use crate::support::*;

sim_tests! {
    fn a_semaphore_serves_threads_and_futures_in_order_and_nobody_overtakes() {
        let (semaphore, log) = (Semaphore::new(2), Log::new());
        let held = [semaphore.acquire().unwrap(), semaphore.try_acquire().unwrap()];
        let waiters = [0, 1, 2, 3].map(|number| blocked(with!(semaphore, log => move || {
            let _permit = if number % 2 == 0 { semaphore.acquire() } else { task::block_on(semaphore.acquire_async()) };
            log.push(number);
            time::sleep(secs(1));
        })));
        let [first, _second] = held;
        drop(first);
        assert_eq!(semaphore.try_acquire().unwrap_err(), Unavailable);
        task::join_all(waiters);
        assert_eq!((log.entries(), log.times(), semaphore.available()), (vec![0, 1, 2, 3], vec![0, 1000, 2000, 3000], 1));
    }

    fn a_waiter_that_gives_up_loses_no_permit() {
        let semaphore = Semaphore::new(1);
        let held = semaphore.acquire().unwrap();
        assert_eq!(takes(secs(2), || semaphore.acquire_timeout(secs(2))).unwrap_err(), Unavailable);
        let abandoned = Polled::pending(semaphore.acquire_async());
        let next = blocked(with!(semaphore => move || semaphore.acquire().is_ok()));
        drop(held);
        assert!(abandoned.is_woken());
        drop(abandoned);
        assert!(promptly(next));
        assert_eq!(semaphore.available(), 1);
    }

    fn a_close_refuses_the_waiters_but_not_one_that_has_been_served() {
        let semaphore = Semaphore::new(1);
        let held = semaphore.acquire().unwrap();
        let [served, refused, dropped] = [(); 3].map(|()| Polled::pending(semaphore.acquire_async()));
        let thread = blocked(with!(semaphore => move || semaphore.acquire().unwrap_err()));
        drop(held);
        semaphore.close();
        semaphore.close();
        drop(dropped);
        assert!(served.finish().is_ok() && semaphore.is_closed());
        assert_eq!([refused.finish().unwrap_err(), promptly(thread), semaphore.try_acquire().unwrap_err()], [Closed; 3]);
        assert_eq!(semaphore.available(), 1);
    }

    fn a_latch_opens_at_zero_and_stays_open() {
        let latch = Latch::new(2);
        let (thread, future) = (blocked(with!(latch => move || latch.wait())), Polled::pending(latch.wait_async()));
        latch.count_down();
        assert!(!takes(secs(1), || latch.wait_timeout(secs(1))) && !latch.try_wait() && !future.is_woken());
        latch.count_down();
        latch.count_down();
        promptly(thread);
        future.finish();
        assert!(latch.count() == 0 && latch.try_wait() && takes(secs(0), || latch.wait_timeout(YEAR)));
    }

    fn a_barrier_holds_each_round_for_the_slowest_and_names_one_leader() {
        let (barrier, log) = (Barrier::new(3), Log::new());
        let parties = [1, 2, 3].map(|pause| sim::spawn(with!(barrier, log => move || {
            [(); 2].map(|()| {
                time::sleep(secs(pause));
                let is_leader = if pause == 1 { task::block_on(barrier.wait_async()) } else { barrier.wait() };
                log.push(());
                is_leader
            })
        })));
        assert_eq!(parties.map(|party| party.join().unwrap()), [[false; 2], [false; 2], [true; 2]]);
        assert_eq!(log.times(), [3000, 3000, 3000, 6000, 6000, 6000]);
        assert!(Barrier::new(0).wait() && Barrier::new(1).wait());
    }

    fn a_party_that_gives_up_no_longer_counts() {
        let barrier = Barrier::new(2);
        assert_eq!(takes(secs(1), || barrier.wait_timeout(secs(1))), None);
        drop(Polled::pending(barrier.wait_async()));
        assert!(!barrier.try_wait());
        let other = blocked(with!(barrier => move || barrier.wait_timeout(YEAR)));
        assert!(barrier.try_wait());
        assert_eq!(promptly(other), Some(false));
    }

    fn permissions_are_evenly_spaced_without_drift_and_none_is_saved_up() {
        let limiter = RateLimiter::new(3, secs(1));
        takes(secs(100), || (0..=300).for_each(|_| limiter.acquire()));
        time::sleep(secs(60));
        assert_eq!([limiter.try_acquire(), limiter.try_acquire()], [true, false]);
        takes(Duration::from_nanos(333_333_334), || limiter.acquire());
    }

    fn a_burst_is_saved_up_to_its_limit() {
        let limiter = RateLimiter::new(10, secs(1)).burst(5);
        let at_once = || (0..100).filter(|_| limiter.try_acquire()).count();
        assert_eq!(at_once(), 5);
        takes(millis(200), || (0..2).for_each(|_| limiter.acquire()));
        time::sleep(millis(300));
        assert_eq!(at_once(), 3);
        time::sleep(YEAR);
        assert_eq!(at_once(), 5);
    }

    fn a_rate_limiter_serves_threads_and_futures_in_order_and_those_who_give_up_cost_nothing() {
        let (limiter, log) = (RateLimiter::new(1, secs(1)), Log::new());
        limiter.acquire();
        let abandoned = Polled::pending(limiter.acquire_async());
        let impatient = blocked(with!(limiter => move || limiter.acquire_timeout(millis(500))));
        let waiters = [0, 1, 2, 3].map(|number| blocked(with!(limiter, log => move || {
            if number % 2 == 0 { task::block_on(limiter.acquire_async()) } else { limiter.acquire() }
            log.push(number);
        })));
        drop(abandoned);
        assert_eq!(takes(millis(500), || impatient.join()), Ok(false));
        task::join_all(waiters);
        assert_eq!((log.entries(), log.times()), (vec![0, 1, 2, 3], vec![1000, 2000, 3000, 4000]));
    }

    fn a_dropped_future_leaves_no_thread_behind() {
        let limiter = RateLimiter::new(1, YEAR);
        limiter.acquire();
        let abandoned = Polled::pending(limiter.acquire_async());
        sim::settle();
        drop(abandoned);
    }

    fn extreme_rates_are_safe() {
        let (never, always) = (RateLimiter::new(1, Duration::MAX).burst(2), RateLimiter::new(u32::MAX, secs(0)));
        assert_eq!([(); 3].map(|()| never.acquire_timeout(YEAR)), [true, true, false]);
        assert!((0..1000).all(|_| always.try_acquire()));
        assert!(panic_message(|| RateLimiter::new(0, secs(1))).contains("at least one"));
    }
}

#[test]
fn a_semaphore_never_admits_more_than_its_permits() {
    let (semaphore, inside) = (Semaphore::new(2), AtomicUsize::new(0));
    std::thread::scope(|scope| {
        for patience in [0, 20, 50, 1 << 40] {
            let (semaphore, inside) = (&semaphore, &inside);
            scope.spawn(move || {
                for _ in 0..1000 {
                    if let Ok(_permit) = semaphore.acquire_timeout(Duration::from_micros(patience))
                    {
                        assert!(inside.fetch_add(1, SeqCst) < 2);
                        std::thread::yield_now();
                        inside.fetch_sub(1, SeqCst);
                    }
                }
            });
        }
    });
    assert_eq!(semaphore.available(), 2);
}

#[tokio::test]
async fn the_futures_can_be_spawned_and_a_rate_holds_on_the_real_clock() {
    let (start, limiter) = (Instant::now(), RateLimiter::new(1, millis(5)));
    let (semaphore, barrier, latch) = (Semaphore::new(1), Barrier::new(5), Latch::new(5));
    for _ in 0..5 {
        tokio::spawn(with!(limiter, semaphore, barrier, latch => async move {
            barrier.wait_async().await;
            let _permit = semaphore.acquire_async().await.unwrap();
            limiter.acquire_async().await;
            latch.count_down();
        }));
    }
    tokio::spawn(async move { latch.wait_async().await })
        .await
        .unwrap();
    assert!(start.elapsed() >= millis(20));
}
