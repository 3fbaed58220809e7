//! Waiting for a pool to be idle, and the ways to end it.

use std::cell::RefCell;
use std::sync::Arc;

use shiftwork::{Executor, Pool, Priority, RejectReason, TaskError, sim, task, time};

use crate::support::*;

sim_tests! {
    fn wait_idle_goes_on_between_one_task_and_the_next() {
        let pool = Pool::single();
        takes(secs(0), || pool.wait_idle());
        for _ in 0..50 {
            let child = with!(pool => move || pool.execute(|| time::sleep(secs(1))).unwrap());
            pool.execute(child).unwrap();
        }
        assert!(!takes(secs(10), || pool.wait_idle_timeout(secs(10))));
        takes(secs(40), || pool.wait_idle());
    }

    fn every_idle_waiter_returns_though_each_submits_again_at_once() {
        let (pool, later) = (Pool::fixed(2), Gate::new());
        let gate = occupy(&pool, 1);
        let waiters = [(); 5].map(|()| {
            blocked(with!(pool, later => move || {
                pool.wait_idle();
                pool.execute(later.task()).unwrap();
            }))
        });
        gate.open();
        waiters.into_iter().for_each(promptly);
        later.open();
    }

    fn wait_idle_panics_on_the_pools_own_worker() {
        let pool = Pool::single();
        let waiter = pool.submit(with!(pool => move || pool.wait_idle())).unwrap();
        assert!(waiter.join().unwrap_err().to_string().contains("own worker"));
    }

    fn shutdown_runs_the_queue_and_refuses_even_the_pools_own_tasks() {
        let pool = Pool::single();
        let state = || (pool.is_shut_down(), pool.is_terminated());
        let gate = occupy(&pool, 1);
        let queued = pool.submit(with!(pool => move || refusal(pool.execute(|| ())))).unwrap();
        assert_eq!(state(), (false, false));
        pool.shutdown();
        assert!(!takes(secs(1), || pool.await_termination(secs(1))));
        assert_eq!(state(), (true, false));
        gate.open();
        assert!(takes(secs(0), || pool.await_termination(secs(1))));
        assert_eq!(state(), (true, true));
        assert_eq!(queued.join(), Ok(RejectReason::ShutDown));
    }

    fn awaiting_a_pool_that_was_never_shut_down_times_out() {
        let pool = Pool::single();
        assert!(!takes(secs(5), || pool.await_termination(secs(5))));
        let waiter = blocked(with!(pool => move || pool.await_termination(YEAR)));
        pool.shutdown();
        assert!(promptly(waiter));
    }

    fn shutdown_hands_their_tasks_back_to_blocked_submitters() {
        let pool = sized(1..=1, 0).build().unwrap();
        let gate = occupy(&pool, 1);
        let thread = blocked(with!(pool => move || refusal(pool.execute(|| ()))));
        let future = Polled::pending(pool.submit_async(|| 7));
        pool.shutdown();
        assert_eq!(promptly(thread), RejectReason::ShutDown);
        assert_eq!(future.finish().unwrap_err().into_inner()(), 7);
        gate.open();
    }

    fn shutdown_now_returns_exactly_the_queued_jobs_and_asks_running_tasks_to_stop() {
        let pool = Pool::single();
        let running = pool.submit(|| task::sleep(YEAR)).unwrap();
        let [dropped, moved, cancelled] = [1, 2, 3].map(|number| pool.submit(move || number).unwrap());
        let urgent = pool.task().priority(Priority::High).submit(|| 4).unwrap();
        cancelled.cancel();
        sim::settle();

        let [first, second, third] = pool.shutdown_now().try_into().unwrap();
        assert_eq!(promptly(running), Err(task::Cancelled));
        assert!(!urgent.is_finished());
        first.run();
        drop(second);
        Pool::single().post(third).unwrap();
        assert_eq!(task::join_all([urgent, dropped, moved]), [Ok(4), Err(TaskError::ShutDown), Ok(2)]);
        assert_eq!((pool.stats().completed, pool.stats().queued), (1, 0));
    }

    fn dropping_the_pool_drains_it_and_a_handle_does_not_keep_it_alive() {
        let pool = Pool::fixed(2);
        let handle = pool.handle();
        (0..6).for_each(|_| pool.execute(|| time::sleep(secs(1))).unwrap());
        takes(secs(3), || drop(pool));
        assert_eq!(refusal(handle.execute(|| ())), RejectReason::ShutDown);
        assert_eq!((handle.stats().completed, handle.stats().threads), (6, 0));
    }

    fn every_caller_of_terminate_waits_and_it_may_be_called_again() {
        let pool = Pool::single();
        let gate = occupy(&pool, 1);
        let callers = [(); 3].map(|()| blocked(with!(pool => move || pool.terminate())));
        gate.open();
        callers.into_iter().for_each(promptly);
        pool.terminate();
    }

    fn a_timed_terminate_drops_the_queue_names_the_stragglers_and_detaches() {
        let (pool, gate) = (sized(1..=1, 8).build().unwrap(), Gate::new());
        let stuck = pool.task().name("report").submit(with!(gate => move || {
            gate.wait();
            task::is_cancelled()
        })).unwrap();
        let queued = pool.submit(|| ()).unwrap();
        let stragglers = takes(secs(5), || pool.terminate_timeout(secs(5))).unwrap_err();
        assert_eq!(
            stragglers.to_string(),
            "termination timed out; queued tasks dropped: 1; still running: pool-1 (report)"
        );
        assert_eq!(queued.join(), Err(TaskError::ShutDown));
        drop(pool);
        gate.open();
        assert!(promptly(stuck));
    }

    fn a_timed_terminate_returns_as_soon_as_the_work_is_done() {
        let pool = Pool::single();
        pool.execute(|| time::sleep(secs(1))).unwrap();
        takes(secs(1), || pool.terminate_timeout(secs(5))).unwrap();
    }

    fn a_pool_may_be_ended_by_its_own_task() {
        let endings: [fn(Pool); 3] =
            [drop, |pool| pool.terminate(), |pool| pool.terminate_timeout(YEAR).unwrap()];
        for ending in endings {
            let pool = Pool::single();
            let (handle, gate) = (pool.handle(), occupy(&pool, 1));
            let ender = handle.submit(move || ending(pool)).unwrap();
            let behind = handle.submit(|| 7).unwrap();
            gate.open();
            assert_eq!((promptly(ender), promptly(behind)), ((), 7));
            assert!(handle.is_terminated());
        }
    }

    fn a_pool_dropped_in_a_panic_cancels_and_does_not_wait() {
        let pool = Pool::fixed(2);
        let (stuck, sleeping) = (occupy(&pool, 1), pool.submit(|| task::sleep(YEAR)).unwrap());
        let queued = pool.submit(|| ()).unwrap();
        sim::settle();
        panic_message(move || {
            let _dropped = pool;
            fail::<()>();
        });
        assert_eq!(promptly(sleeping), Err(task::Cancelled));
        assert_eq!(queued.join(), Err(TaskError::ShutDown));
        stuck.open();
    }

    fn a_pool_ends_after_a_wait_for_it_has_timed_out_on_a_slow_stuck_callback() {
        let pool = sized(1..=1, 8).on_stuck(secs(1), |_| time::sleep(secs(60))).build().unwrap();
        pool.execute(|| time::sleep(secs(2))).unwrap();
        pool.shutdown();
        pool.await_termination(secs(5));
        drop(pool);
        pass(secs(60));
    }
}

#[test]
fn after_terminate_nothing_holds_what_tasks_captured_not_even_thread_locals() {
    thread_local!(static KEPT: RefCell<Option<Arc<()>>> = const { RefCell::new(None) });

    for _ in 0..100 {
        let (pool, captured) = (Pool::fixed(3), Arc::new(()));
        (0..10).for_each(|_| {
            pool.execute(with!(captured => move || KEPT.set(Some(captured))))
                .unwrap()
        });
        pool.terminate();
        assert_eq!(Arc::strong_count(&captured), 1);
    }
}
