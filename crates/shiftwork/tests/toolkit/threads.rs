//! A pool's threads: starting, failing to start, retiring, resizing and hooks.

use std::error::Error;
use std::hint::black_box;
use std::io;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use shiftwork::pool::{ConfigError, PoolBuilder};
use shiftwork::{Pool, PoolHandle, RejectReason, TaskError, Timer, sim, time};

use crate::support::*;

/// Pools that get only `allowed` threads: one is refused by the system, the others by a start hook.
fn rationed(builder: &PoolBuilder, allowed: usize) -> [Pool; 3] {
    let ration = || {
        let asked = AtomicUsize::new(0);
        move || {
            if asked.fetch_add(1, SeqCst) < allowed {
                Ok(())
            } else {
                Err(io::Error::other("no more"))
            }
        }
    };
    let (spawn, start) = (ration(), ration());
    [
        builder
            .clone()
            .spawner(move |thread, work| spawn().and_then(|()| thread.spawn(|| work.run()))),
        builder.clone().on_thread_start(ration()),
        builder.clone().on_thread_start(move || {
            start().or_else(|_| std::panic::resume_unwind(Box::new("no more")))
        }),
    ]
    .map(|builder| builder.build().unwrap())
}

sim_tests! {
    fn prestart_stops_at_core_and_says_what_it_started() {
        let pool = sized(3..=5, 1).build().unwrap();
        pool.execute(|| ()).unwrap();
        assert_eq!((pool.prestart(), pool.prestart()), (2, 0));
        sim::settle();
        assert_eq!((pool.stats().threads, pool.stats().active), (3, 0));
    }

    fn threads_above_core_retire_after_the_keep_alive_and_core_threads_only_if_allowed() {
        for (core_times_out, left) in [(false, 2), (true, 0)] {
            let pool = sized(2..=5, 0).keep_alive(secs(10)).core_threads_time_out(core_times_out).build().unwrap();
            occupy(&pool, 5).open();
            pass(millis(9_999));
            assert_eq!(pool.stats().threads, 5);
            pass(millis(1));
            assert_eq!(pool.stats().threads, left);
            pass(YEAR);
            assert_eq!((pool.stats().threads, pool.stats().completed), (left, 5));
            assert_eq!(promptly(pool.submit(|| 7).unwrap()), 7);
        }
    }

    fn a_trickle_of_tasks_keeps_only_one_thread_alive() {
        let pool = sized(0..=8, 0).keep_alive(secs(10)).build().unwrap();
        occupy(&pool, 8).open();
        for _ in 0..11 {
            pass(secs(1));
            pool.execute(|| ()).unwrap();
        }
        assert_eq!(pool.stats().threads, 1);
    }

    fn a_task_that_comes_as_the_last_worker_retires_still_runs() {
        for capacity in [0, 8] {
            let pool = sized(0..=1, capacity).keep_alive(secs(1)).build().unwrap();
            for _ in 0..100 {
                takes(secs(0), || pool.submit(|| ()).unwrap().join().unwrap());
                time::sleep(secs(1));
            }
        }
    }

    fn a_new_keep_alive_applies_to_threads_that_are_idling() {
        let pool = sized(0..=2, 0).keep_alive(Duration::MAX).build().unwrap();
        occupy(&pool, 2).open();
        pass(secs(4));
        pool.set_keep_alive(secs(5));
        sim::settle();
        assert_eq!(pool.stats().threads, 2);
        pass(secs(1));
        assert_eq!(pool.stats().threads, 0);
    }

    fn resizing_is_one_step_in_either_direction_and_a_bad_pair_changes_nothing() {
        let pool = sized(10..=10, 100).build().unwrap();
        pool.prestart();
        pool.resize(9..=9).unwrap();
        sim::settle();
        assert_eq!(pool.stats().threads, 9);

        let gate = occupy(&pool, 50);
        pool.resize(40..=40).unwrap();
        let (more, fewer) = (5, 4);
        assert_eq!(pool.resize(more..=fewer), Err(ConfigError::CoreAboveMax));
        assert_eq!(pool.resize(0..=0), Err(ConfigError::NoThreads));
        sim::settle();
        let stats = pool.stats();
        assert_eq!((stats.core_threads, stats.max_threads), (40, 40));
        assert_eq!((stats.active, stats.queued), (40, 10));
        gate.open();
    }

    fn threads_above_a_lowered_maximum_leave_between_tasks() {
        let pool = sized(3..=3, 8).build().unwrap();
        let gate = occupy(&pool, 6);
        pool.resize(1..=1).unwrap();
        for threads in [2, 1, 1] {
            gate.let_one_through();
            sim::settle();
            assert_eq!(pool.stats().threads, threads);
        }
        assert_eq!(pool.stats().queued, 2);
        gate.open();
    }

    fn threads_above_a_lowered_core_leave_after_the_keep_alive() {
        let pool = sized(3..=3, 8).keep_alive(secs(10)).build().unwrap();
        pool.prestart();
        sim::settle();
        pool.resize(1..=3).unwrap();
        pass(secs(9));
        assert_eq!(pool.stats().threads, 3);
        pass(secs(1));
        assert_eq!(pool.stats().threads, 1);
    }

    fn a_higher_maximum_or_a_longer_queue_releases_blocked_submitters() {
        let changes: [fn(&Pool); 2] = [|pool| pool.resize(1..=3).unwrap(), |pool| pool.set_queue_capacity(3).unwrap()];
        for change in changes {
            let pool = sized(1..=1, 1).build().unwrap();
            let gate = occupy(&pool, 2);
            let submitters = [(); 2].map(|()| blocked(with!(pool, gate => move || pool.execute(gate.task()).is_ok())));
            change(&pool);
            assert_eq!(submitters.map(promptly), [true; 2]);
            gate.open();
        }
    }

    fn a_shorter_queue_drops_no_task() {
        let pool = sized(1..=1, 5).build().unwrap();
        let gate = occupy(&pool, 4);
        pool.set_queue_capacity(1).unwrap();
        assert_eq!(refusal(pool.try_execute(|| ())), RejectReason::Full);
        gate.open();
        pool.terminate();
        assert_eq!(pool.stats().completed, 4);
    }

    fn no_live_change_makes_the_maximum_unreachable() {
        let (elastic, unbounded) = (sized(1..=2, 1).build().unwrap(), sized(1..=1, usize::MAX).build().unwrap());
        assert_eq!(elastic.set_queue_capacity(usize::MAX), Err(ConfigError::UnreachableMax));
        assert_eq!(unbounded.resize(1..=2), Err(ConfigError::UnreachableMax));
        assert_eq!((elastic.stats().queue_capacity, unbounded.stats().max_threads), (Some(1), 1));
    }

    fn with_no_thread_to_be_had_the_submitter_hears_why() {
        for pool in rationed(&sized(2..=2, 8), 0) {
            let rejected = pool.submit(|| 7).unwrap_err();
            assert_eq!(rejected.reason(), RejectReason::NoThread);
            assert!(rejected.source().unwrap().to_string().contains("no more"));
            assert_eq!(rejected.into_inner()(), 7);
            assert_eq!((pool.prestart(), pool.stats().threads, pool.stats().queued), (0, 0, 0));
        }
    }

    fn work_goes_on_with_one_thread_when_no_more_can_be_had() {
        for pool in rationed(&sized(4..=4, 1), 1) {
            let tasks: Vec<_> = (0..10).map(|_| pool.submit(thread_name).unwrap()).collect();
            assert!(tasks.into_iter().all(|task| promptly(task) == "pool-1"));
        }
    }

    fn a_task_is_not_left_to_a_thread_that_then_fails_to_start() {
        let gate = Gate::new();
        let hook = with!(gate => move || {
            gate.wait();
            Err(io::Error::other("no"))
        });
        let pool = sized(1..=1, 8).on_thread_start(hook).build().unwrap();
        let submitters = [(); 3].map(|()| blocked(with!(pool => move || refusal(pool.execute(|| ())))));
        gate.open();
        assert_eq!(submitters.map(promptly), [RejectReason::NoThread; 3]);
    }

    fn a_start_hook_cannot_queue_a_task_for_the_thread_that_it_may_yet_fail() {
        let (own, refusals) = (Arc::new(OnceLock::<PoolHandle>::new()), Log::new());
        let hook = with!(own, refusals => move || {
            refusals.push(refusal(own.get().unwrap().execute(|| ())));
            Err(io::Error::other("no"))
        });
        let pool = sized(1..=1, 8).on_thread_start(hook).build().unwrap();
        own.set(pool.handle()).unwrap();
        assert_eq!((pool.prestart(), pool.stats().queued), (0, 0));
        assert_eq!(refusals.entries(), [RejectReason::NoThread]);
    }

    fn hooks_run_on_the_worker_in_order_and_before_the_result_shows() {
        let log = Log::new();
        let note = with!(log => move |what: &str, task: Option<&str>| {
            time::sleep(secs(1));
            log.push(format!("{} {what} {}", thread_name(), task.unwrap_or("-")));
        });
        let pool = sized(1..=1, 8)
            .on_thread_start(with!(note => move || {
                note("start", None);
                Ok(())
            }))
            .before_task(with!(note => move |task| note("before", task.name())))
            .on_panic(with!(note => move |task, panic| note(panic.message().unwrap(), task.name())))
            .after_task(with!(note => move |task| note("after", task.name())))
            .on_thread_stop(move || note("stop", None))
            .build()
            .unwrap();
        pool.execute(fail).unwrap();
        pool.task().name("named").submit(|| ()).unwrap().join().unwrap();
        log.push("joined".to_owned());
        pool.terminate();
        let expected = [
            "pool-1 start -",
            "pool-1 before -",
            "pool-1 on purpose -",
            "pool-1 after -",
            "pool-1 before named",
            "pool-1 after named",
            "joined",
            "pool-1 stop -",
        ];
        assert_eq!(log.entries(), expected);
    }

    fn a_panic_in_a_hook_costs_no_task_and_no_thread() {
        let builder = sized(1..=1, 8).before_task(|_| fail()).after_task(|_| fail()).on_panic(|_, _| fail());
        let pool = builder.on_thread_stop(fail).build().unwrap();
        pool.execute(fail).unwrap();
        assert_eq!(promptly(pool.submit(thread_name).unwrap()), "pool-1");
    }

    fn a_thread_outlives_a_panic_unless_it_is_to_be_replaced() {
        for (replace, next) in [(false, "pool-1"), (true, "pool-3")] {
            let pool = sized(1..=1, 8).replace_after_panic(replace).build().unwrap();
            pool.execute(fail).unwrap();
            let failed = pool.submit(fail::<()>).unwrap();
            assert_eq!(promptly(pool.submit(thread_name).unwrap()), next);
            assert!(matches!(failed.join(), Err(TaskError::Panicked(_))));
            assert_eq!((pool.stats().threads, pool.stats().completed), (1, 3));
        }
    }

    fn a_thread_is_replaced_after_a_panic_in_a_task_that_it_ran_by_joining() {
        let pool = sized(1..=1, 8).replace_after_panic(true).build().unwrap();
        let parent = with!(pool => move || pool.submit(fail::<()>).unwrap().join().is_err());
        assert!(promptly(pool.submit(parent).unwrap()));
        assert_eq!(promptly(pool.submit(thread_name).unwrap()), "pool-2");
    }

    fn a_thread_that_cannot_be_replaced_stays() {
        for pool in rationed(&sized(1..=1, 8).replace_after_panic(true), 1) {
            pool.execute(fail).unwrap();
            assert_eq!(promptly(pool.submit(thread_name).unwrap()), "pool-1");
        }
    }

    fn a_spawner_gets_the_name_and_the_stack_size() {
        let spawned = Arc::new(AtomicUsize::new(0));
        let pool = sized(1..=1, 8)
            .stack_size(64 << 20)
            .spawner(with!(spawned => move |thread, work| {
                spawned.fetch_add(1, SeqCst);
                thread.spawn(|| work.run())
            }))
            .build()
            .unwrap();
        let deep = pool.submit(|| (black_box(&mut [0u8; 4 << 20]).len(), thread_name()));
        assert_eq!(promptly(deep.unwrap()), (4 << 20, "pool-1".to_owned()));
        assert_eq!(spawned.load(SeqCst), 1);
    }
}

#[test]
fn nothing_wakes_while_a_job_is_a_minute_away() {
    sim::Builder::new().max_jumps(1).run(|| {
        let elastic = sized(0..=4, 8).keep_alive(Duration::ZERO).build().unwrap();
        let idle = Pool::fixed(2);
        idle.prestart();
        let timer = Timer::builder().run_on(elastic.handle()).build();
        takes(secs(60), || {
            timer.submit_after(secs(60), || ()).unwrap().join().unwrap()
        });
    });
}
