//! A scoped task is a task: hooks, counts and where it runs. Also scopes in a failed virtual time.

use std::cell::Cell;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;

use shiftwork::pool::PoolBuilder;
use shiftwork::{Pool, PoolHandle, WhenFull, sim, time};

use crate::support::*;

thread_local!(static HAS_CONNECTION: Cell<bool> = const { Cell::new(false) });

fn connected(builder: PoolBuilder) -> Pool {
    let connect = || {
        HAS_CONNECTION.set(true);
        Ok(())
    };
    builder
        .run_on_join(false)
        .on_thread_start(connect)
        .build()
        .unwrap()
}

/// How many of `tasks` scoped tasks of a second had no connection.
fn without_connection(pool: &PoolHandle, tasks: usize) -> usize {
    let mut had = vec![false; tasks];
    pool.scope(|scope| {
        for had in &mut had {
            scope.execute(|| {
                time::sleep(secs(1));
                *had = HAS_CONNECTION.get();
            });
        }
    });
    had.iter().filter(|had| !**had).count()
}

sim_tests! {
    fn hooks_and_counts_see_each_scoped_task_wherever_it_runs() {
        for run_on_join in [true, false] {
            let log = Log::new();
            let pool = sized(2..=2, 8)
                .run_on_join(run_on_join)
                .before_task(with!(log => move |_| log.push("before")))
                .after_task(with!(log => move |_| log.push("after")))
                .on_panic(with!(log => move |_, _| log.push("panic")))
                .on_stuck(secs(5), with!(log => move |_| log.push("stuck")))
                .build()
                .unwrap();
            let message = panic_message(|| pool.scope(|scope| {
                (0..28).for_each(|_| scope.execute(|| time::sleep(secs(1))));
                scope.execute(fail);
                assert!(scope.submit(fail::<()>).join().is_err());
            }));
            let count = |what| log.entries().into_iter().filter(|entry| *entry == what).count();
            assert_eq!(["before", "after", "panic", "stuck"].map(count), [30, 30, 2, 0]);
            let stats = pool.stats();
            assert_eq!((message.as_str(), stats.completed, stats.panicked), ("on purpose", 30, 2));
        }
    }

    fn a_stuck_scoped_task_is_reported_on_a_worker_and_on_the_caller() {
        let log = Log::new();
        let pool = sized(1..=1, 8).on_stuck(secs(5), with!(log => move |worker| log.push(worker.name.clone()))).build().unwrap();
        pool.scope(|scope| {
            scope.execute(|| time::sleep(secs(9)));
            pass(secs(1));
            scope.execute(|| time::sleep(secs(9)));
        });
        assert_eq!(log.timed(), [("pool-1".to_owned(), secs(5)), (thread_name(), secs(6))]);
    }

    fn a_cancelled_scoped_task_is_counted_as_that() {
        let pool = Pool::single();
        let gate = occupy(&pool, 1);
        pool.scope(|scope| assert!(scope.submit(|| ()).cancel()));
        assert_eq!((pool.stats().cancelled, pool.stats().completed), (1, 0));
        gate.open();
    }

    fn other_tasks_get_their_turn_between_a_scopes() {
        let (pool, log) = (connected(sized(1..=1, 8)), Log::new());
        pool.scope(|scope| {
            (0..10).for_each(|_| scope.execute(|| time::sleep(secs(1))));
            pool.execute(log.task(())).unwrap();
        });
        assert_eq!(log.times(), [1000]);
    }

    fn without_run_on_join_no_scoped_task_runs_on_the_caller() {
        for capacity in [0, 8] {
            let pool = connected(sized(2..=2, capacity));
            assert_eq!(takes(secs(15), || without_connection(&pool, 30)), 0);
            assert_eq!(pool.scope(|scope| scope.submit(|| HAS_CONNECTION.get()).join()), Ok(true));
            assert_eq!(pool.map(0..100, |_| HAS_CONNECTION.get()), [true; 100]);
            pool.for_each(0..1000, |_| assert!(HAS_CONNECTION.get()));
        }
    }

    fn without_run_on_join_the_caller_waits_for_a_full_pool_and_then_uses_all_of_it() {
        for policy in [WhenFull::Block, WhenFull::Reject] {
            let pool = connected(sized(2..=2, 0).when_full(policy));
            pool.execute(|| time::sleep(secs(60))).unwrap();
            pool.execute(|| time::sleep(millis(60_500))).unwrap();
            assert_eq!(takes(secs(66), || without_connection(&pool, 11)), 0);
            assert_eq!(pool.stats().rejected, 0);
        }
    }

    fn without_run_on_join_the_caller_still_runs_what_the_pool_never_could() {
        let ended = connected(sized(1..=1, 8));
        ended.shutdown();
        assert_eq!(without_connection(&ended, 3), 3);

        let no_thread = sized(1..=1, 8).run_on_join(false).on_thread_start(|| Err(std::io::Error::other("no")));
        assert_eq!(without_connection(&no_thread.build().unwrap(), 3), 3);

        let pool = connected(sized(2..=2, 8));
        let nested = [(); 2].map(|()| pool.submit(with!(pool => move || without_connection(&pool, 3))).unwrap());
        assert_eq!(nested.map(|task| task.join().unwrap()), [0, 0]);

        let gate = occupy(&pool, 2);
        let caller = blocked(with!(pool => move || without_connection(&pool, 3)));
        let _kept = pool.shutdown_now();
        assert_eq!(caller.join(), Ok(3));
        gate.open();
    }

    fn a_scope_that_has_begun_keeps_its_workers_through_a_shutdown() {
        let pool = connected(sized(2..=2, 8));
        let caller = blocked(with!(pool => move || without_connection(&pool, 10)));
        takes(secs(5), || pool.terminate());
        assert_eq!(promptly(caller), 0);
    }
}

/// The child is no member of the virtual time, so the deadlock is found while it runs.
fn deadlock_beside_a_borrowing_child(borrowed: &AtomicBool) {
    let stuck_task_unwinds = AtomicBool::new(false);
    thread::scope(|threads| {
        threads.spawn(|| {
            while !stuck_task_unwinds.load(SeqCst) {
                thread::yield_now();
            }
            borrowed.store(true, SeqCst);
        });
        let _guard = OnDrop(|| {
            time::sleep(secs(1));
            stuck_task_unwinds.store(true, SeqCst);
        });
        Gate::new().wait();
    });
}

#[test]
fn a_failed_virtual_time_unwinds_the_stuck_tasks_before_their_scope() {
    for is_nested in [false, true] {
        let child_has_ended = AtomicBool::new(false);
        let report = panic_message(|| {
            sim::run(|| {
                let pool = Pool::fixed(2);
                let on_worker = |task: &(dyn Fn() + Sync)| {
                    pool.scope(|scope| {
                        scope.execute(task);
                        // A wait of the body's own keeps the caller from running the task.
                        Gate::new().wait();
                    });
                };
                let stuck = || deadlock_beside_a_borrowing_child(&child_has_ended);
                if is_nested {
                    on_worker(&|| on_worker(&stuck));
                } else {
                    on_worker(&stuck);
                }
            });
        });
        assert!(
            report.contains("deadlock") && report.contains("an item in a queue"),
            "{report}"
        );
        assert!(child_has_ended.into_inner());
    }
}

#[test]
fn a_deadlock_in_map_or_for_each_is_reported() {
    let never = |_| Gate::new().wait();
    assert!(panic_message(|| sim::run(|| Pool::fixed(2).map(0..100, never))).contains("deadlock"));
    assert!(
        panic_message(|| sim::run(|| Pool::fixed(2).for_each(0..100, never))).contains("deadlock")
    );
}

#[test]
fn a_scope_can_be_used_inside_catch_unwind() {
    let sum =
        Pool::single().scope(|scope| std::panic::catch_unwind(|| scope.submit(|| 1 + 1).join()));
    assert_eq!(sum.unwrap(), Ok(2));
}
