//! Tasks that borrow.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use shiftwork::{Pool, TaskError, WhenFull, sim, task, time};

use crate::support::*;

sim_tests! {
    fn scoped_tasks_borrow_and_run_side_by_side() {
        let (pool, mut numbers) = (Pool::fixed(3), [1, 2, 3]);
        takes(secs(1), || {
            pool.scope(|scope| {
                for number in &mut numbers {
                    scope.execute(|| {
                        time::sleep(secs(1));
                        *number *= 10;
                    });
                }
            });
        });
        let largest = pool.scope(|scope| scope.submit(|| numbers.iter().max()).join());
        assert_eq!(largest, Ok(Some(&30)));
    }

    fn the_caller_runs_what_a_busy_full_or_ended_pool_does_not() {
        for (capacity, shut_down) in [(8, false), (0, false), (8, true)] {
            let pool = sized(1..=1, capacity).build().unwrap();
            let gate = occupy(&pool, 1);
            if shut_down {
                pool.shutdown();
            }
            let mut names = [String::new(), String::new()];
            pool.scope(|scope| names.iter_mut().for_each(|name| scope.execute(|| *name = thread_name())));
            assert_eq!(names, [thread_name(), thread_name()]);
            assert_eq!(pool.stats().rejected, 0);
            gate.open();
        }
    }

    fn a_ticket_that_is_dropped_or_outlives_its_scope_is_harmless() {
        let pool = sized(1..=1, 1).when_full(WhenFull::DropOldest).build().unwrap();
        let (gate, runs) = (occupy(&pool, 1), Box::new(AtomicUsize::new(0)));
        pool.scope(|scope| {
            scope.execute(|| _ = runs.fetch_add(1, SeqCst));
            pool.submit(|| ()).unwrap().cancel();
        });
        let tickets = pool.scope(|scope| {
            scope.execute(|| _ = runs.fetch_add(1, SeqCst));
            pool.shutdown_now()
        });
        assert_eq!((runs.into_inner(), tickets.len()), (2, 1));
        tickets.into_iter().for_each(shiftwork::Job::run);
        gate.open();
    }

    fn a_scope_on_the_only_worker_may_nest_and_submit_from_its_tasks() {
        let pool = Pool::single();
        let parent = with!(pool => move || {
            let leaves = AtomicUsize::new(0);
            pool.scope(|outer| {
                outer.execute(|| {
                    outer.execute(|| _ = leaves.fetch_add(1, SeqCst));
                    pool.scope(|inner| inner.execute(|| _ = leaves.fetch_add(1, SeqCst)));
                });
            });
            leaves.into_inner()
        });
        assert_eq!(promptly(pool.submit(parent).unwrap()), 2);
    }

    fn unjoined_results_are_dropped_before_the_scope_returns_even_if_their_handles_leak() {
        let (pool, drops) = (Pool::fixed(2), AtomicUsize::new(0));
        let result = || {
            OnDrop(|| {
                time::sleep(secs(1));
                drops.fetch_add(1, SeqCst);
            })
        };
        pool.scope(|scope| {
            drop(scope.submit(result));
            let _leaked = std::mem::ManuallyDrop::new(scope.submit(result));
            sim::settle();
        });
        assert_eq!(drops.into_inner(), 2);
    }

    fn a_scope_waits_for_a_cancelled_task_that_is_still_running() {
        let (pool, mut heard) = (Pool::single(), false);
        pool.scope(|scope| {
            let running = scope.submit(|| {
                time::sleep(secs(1));
                heard = task::is_cancelled();
            });
            sim::settle();
            assert!(running.cancel());
            assert_eq!(takes(secs(0), || running.join()), Err(TaskError::Cancelled));
        });
        assert!(heard);
    }

    fn a_scope_unwinds_only_after_its_tasks_have_ended() {
        let (pool, mut ended) = (Pool::single(), false);
        let message = panic_message(|| {
            pool.scope(|scope| {
                scope.execute(|| {
                    time::sleep(secs(1));
                    ended = true;
                });
                sim::settle();
                panic!("in the body");
            })
        });
        assert_eq!((message.as_str(), ended), ("in the body", true));
    }

    fn an_unjoined_panic_is_raised_again_and_a_joined_one_is_not() {
        let pool = Pool::fixed(2);
        assert_eq!(panic_message(|| pool.scope(|scope| scope.execute(fail))), "on purpose");
        assert_eq!(panic_message(|| pool.scope(|scope| drop(scope.submit(fail::<()>)))), "on purpose");
        assert!(pool.scope(|scope| scope.submit(fail::<()>).join().is_err()));
    }
}

#[test]
fn short_scopes_race_with_workers_without_touching_freed_memory() {
    let pool = Pool::fixed(2);
    for round in 0..5_000 {
        let mut cells = vec![0; 3];
        pool.scope(|scope| {
            cells
                .iter_mut()
                .for_each(|cell| drop(scope.submit(move || OnDrop(move || *cell += round))))
        });
        assert_eq!(cells, [round; 3]);
    }
}
