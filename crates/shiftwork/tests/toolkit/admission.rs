//! What a pool does with a new task: threads, the queue, and the when-full policies.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::task::{Context, Poll, Waker};

use shiftwork::RejectReason::{Full, ShutDown};
use shiftwork::pool::ConfigError;
use shiftwork::{Executor, Growth, Job, Pool, Priority, TaskError, WhenFull, sim, time};

use crate::support::*;

const POLICIES: [WhenFull; 5] = [
    WhenFull::Block,
    WhenFull::Reject,
    WhenFull::CallerRuns,
    WhenFull::DropNewest,
    WhenFull::DropOldest,
];

/// A pool whose one worker is held at the gate.
fn held(queue_capacity: usize, policy: WhenFull) -> (Pool, Gate) {
    let pool = sized(1..=1, queue_capacity)
        .when_full(policy)
        .build()
        .unwrap();
    let gate = occupy(&pool, 1);
    (pool, gate)
}

sim_tests! {
    fn a_future_counts_as_rejected_only_when_it_is_refused_for_good() {
        let pool = sized(1..=1, 0).build().unwrap();
        let gate = occupy(&pool, 1);
        let waiting = Polled::pending(pool.execute_async(|| ()));
        let while_waiting = pool.stats().rejected;
        pool.shutdown();
        gate.open();
        assert_eq!(refusal(waiting.finish()), ShutDown);
        let late = pin!(pool.execute_async(|| ())).poll(&mut Context::from_waker(Waker::noop()));
        assert_eq!(late.map(refusal), Poll::Ready(ShutDown));
        assert_eq!([while_waiting, pool.stats().rejected], [0, 2]);
    }

    fn ten_tasks_fill_core_threads_then_the_queue_then_extra_threads_and_the_eleventh_comes_back() {
        let pool = sized(3..=9, 1).when_full(WhenFull::Reject).build().unwrap();
        let (gate, started) = (Gate::new(), Log::new());
        let mut threads = Vec::new();
        for number in 1..=10 {
            pool.execute(with!(gate, started => move || {
                started.push(number);
                gate.wait();
            })).unwrap();
            sim::settle();
            threads.push(pool.stats().threads);
        }
        assert_eq!(threads, [1, 2, 3, 3, 4, 5, 6, 7, 8, 9]);

        let rejected = pool.execute(started.task(11)).unwrap_err();
        assert_eq!(rejected.reason(), Full);
        rejected.into_inner()();
        gate.open();
        pool.terminate();
        assert_eq!(started.entries(), [1, 2, 3, 5, 6, 7, 8, 9, 10, 11, 4]);
    }

    fn below_core_a_task_starts_a_thread_even_if_another_idles() {
        let pool = sized(2..=2, 8).build().unwrap();
        assert_eq!(pool.stats().threads, 0);
        for name in ["pool-1", "pool-2"] {
            assert_eq!(promptly(pool.submit(thread_name).unwrap()), name);
        }
    }

    fn a_pool_without_core_threads_starts_one_for_its_queue() {
        let pool = sized(0..=1, usize::MAX).build().unwrap();
        assert_eq!(promptly(pool.submit(|| 7).unwrap()), 7);
    }

    fn threads_first_reaches_the_maximum_in_a_burst_whose_tasks_meet_in_fours() {
        let pool = sized(1..=4, usize::MAX).growth(Growth::ThreadsFirst).build().unwrap();
        let (arrivals, meetings) = (Arc::new(AtomicUsize::new(0)), [(); 3].map(|()| Gate::new()));
        for _ in 0..12 {
            pool.execute(with!(arrivals, meetings => move || {
                let arrival = arrivals.fetch_add(1, SeqCst);
                if arrival % 4 == 3 {
                    meetings[arrival / 4].open();
                }
                meetings[arrival / 4].wait();
            })).unwrap();
        }
        pool.wait_idle();
        assert_eq!((pool.stats().largest, pool.stats().completed), (4, 12));
    }

    fn threads_first_prefers_a_free_worker_to_a_new_thread() {
        let pool = sized(1..=4, 8).growth(Growth::ThreadsFirst).build().unwrap();
        for _ in 0..100 {
            pool.submit(|| ()).unwrap().join().unwrap();
        }
        assert_eq!(pool.stats().largest, 1);
    }

    fn the_presets_have_their_documented_bounds() {
        let bounds = |pool: Pool| {
            let stats = pool.stats();
            (stats.core_threads..=stats.max_threads, stats.queue_capacity)
        };
        let processors = std::thread::available_parallelism().unwrap().get();
        assert_eq!(bounds(Pool::builder().build().unwrap()), (processors..=processors, Some(1024)));
        assert_eq!(bounds(Pool::fixed(4)), (4..=4, Some(1024)));
        assert_eq!(bounds(Pool::single()), (1..=1, Some(1024)));
        assert_eq!(bounds(Pool::cached()), (0..=512, Some(0)));
    }

    fn settings_that_cannot_work_are_refused() {
        let (more, fewer) = (3, 2);
        assert_eq!(sized(0..=0, 1).build().unwrap_err(), ConfigError::NoThreads);
        assert_eq!(sized(more..=fewer, 1).build().unwrap_err(), ConfigError::CoreAboveMax);
        assert_eq!(sized(2..=3, usize::MAX).build().unwrap_err(), ConfigError::UnreachableMax);
        assert_eq!(Pool::builder().name("a\0b").build().unwrap_err(), ConfigError::NulInName);
    }

    fn endless_submission_to_stuck_workers_stops_at_the_limit() {
        for capacity in [0, 2, 1000] {
            let (pool, gate) = held(capacity, WhenFull::Reject);
            let accepted = (0..2000).filter(|_| pool.execute(|| ()).is_ok()).count();
            let stats = pool.stats();
            assert_eq!((accepted, stats.queued), (capacity, capacity));
            assert_eq!(stats.rejected, 2000 - capacity as u64);
            gate.open();
        }
    }

    fn block_waits_for_exactly_one_slot() {
        for capacity in [0, 2, 100] {
            let pool = sized(1..=1, capacity).build().unwrap();
            let gate = occupy(&pool, 1 + capacity);
            let submit = || blocked(with!(pool, gate => move || pool.execute(gate.task()).is_ok()));
            let (first, second) = (submit(), submit());
            gate.let_one_through();
            assert!(promptly(first));
            assert!(!second.is_finished());
            gate.open();
            assert!(promptly(second));
        }
    }

    fn block_rejects_the_pools_own_worker_but_not_another_pools() {
        let pool = sized(1..=1, 0).build().unwrap();
        let own = pool.submit(with!(pool => move || refusal(pool.execute(|| ()))));
        assert_eq!(promptly(own.unwrap()), Full);

        let (gate, other) = (occupy(&pool, 1), Pool::single());
        let foreign = other.submit(with!(pool => move || pool.execute(|| ()).is_ok())).unwrap();
        sim::settle();
        gate.open();
        assert!(promptly(foreign));
    }

    fn try_timeout_async_and_post_ignore_the_policy() {
        for policy in POLICIES {
            let (pool, gate) = held(1, policy);
            let queued = pool.submit(|| 1).unwrap();
            takes(secs(0), || {
                assert_eq!(refusal(pool.try_execute(|| ())), Full);
                assert_eq!(pool.try_submit(|| 7).unwrap_err().into_inner()(), 7);
                assert_eq!(refusal(pool.post(Job::new(|| ()))), Full);
            });
            assert_eq!(takes(secs(2), || refusal(pool.execute_timeout(|| (), secs(2)))), Full);
            assert_eq!(takes(secs(3), || refusal(pool.submit_timeout(|| (), secs(3)))), Full);
            let awaiting = Polled::pending(pool.submit_async(|| 2));
            gate.open();
            assert_eq!(promptly(queued), 1);
            assert_eq!(promptly(awaiting.finish().unwrap()), 2);
        }
    }

    fn a_timed_submission_returns_as_soon_as_there_is_room() {
        let pool = sized(1..=1, 0).build().unwrap();
        pool.execute(|| time::sleep(secs(1))).unwrap();
        assert_eq!(promptly(takes(secs(1), || pool.submit_timeout(|| 7, secs(5))).unwrap()), 7);
    }

    fn a_dropped_submission_never_runs_and_passes_its_room_on() {
        let ((pool, gate), log) = (held(0, WhenFull::Block), Log::new());
        let abandoned = Polled::pending(pool.execute_async(log.task("abandoned")));
        let next = blocked(with!(pool, log => move || pool.execute(log.task("next")).is_ok()));
        gate.open();
        sim::settle();
        drop(abandoned);
        assert!(promptly(next));
        assert_eq!(log.entries(), ["next"]);
    }

    fn a_waker_that_panics_costs_no_task_and_no_thread() {
        let (pool, gate) = held(1, WhenFull::Block);
        let queued = pool.submit(thread_name).unwrap();
        let (submission, waker) = (pin!(pool.submit_async(|| ())), waker(fail));
        assert!(submission.poll(&mut Context::from_waker(&waker)).is_pending());
        gate.open();
        assert_eq!(promptly(queued), "pool-1");
    }

    fn caller_runs_uses_the_submitting_thread_and_leaves_hooks_and_counters_alone() {
        let hooks = Log::new();
        let before = with!(hooks => move |_: shiftwork::pool::TaskInfo<'_>| hooks.push(()));
        let pool = sized(1..=1, 0).when_full(WhenFull::CallerRuns).before_task(before).build().unwrap();
        let gate = occupy(&pool, 1);
        assert_eq!(pool.submit(thread_name).unwrap().join(), Ok(thread_name()));
        pool.execute(fail).unwrap();
        let stats = pool.stats();
        assert_eq!((stats.completed, stats.panicked, stats.rejected, hooks.entries().len()), (0, 0, 0, 1));
        gate.open();
    }

    fn a_policy_that_drops_a_task_resolves_its_handle_at_once() {
        for (policy, victim) in [(WhenFull::DropOldest, 0), (WhenFull::DropNewest, 2)] {
            let (pool, gate) = held(2, policy);
            let mut tasks: Vec<_> = (0..3).map(|_| pool.submit(|| ()).unwrap()).collect();
            assert_eq!(tasks.remove(victim).join(), Err(TaskError::Dropped));
            assert_eq!((pool.stats().dropped, pool.stats().queued), (1, 2));
            gate.open();
            tasks.into_iter().for_each(promptly);
        }
    }

    fn drop_oldest_with_nothing_to_drop_rejects() {
        let (pool, gate) = held(0, WhenFull::DropOldest);
        assert_eq!(refusal(pool.execute(|| ())), Full);
        gate.open();
    }

    fn drop_oldest_never_drops_a_more_urgent_task() {
        let (pool, gate) = held(2, WhenFull::DropOldest);
        let submit = |priority| pool.task().priority(priority).submit(|| ());
        let (high, low) = (submit(Priority::High).unwrap(), submit(Priority::Low).unwrap());
        let normal = submit(Priority::Normal).unwrap();
        assert_eq!(low.join(), Err(TaskError::Dropped));
        assert_eq!(refusal(submit(Priority::Low)), Full);
        gate.open();
        assert_eq!((high.join(), normal.join()), (Ok(()), Ok(())));
    }

    fn a_custom_handler_can_pass_the_job_to_another_pool() {
        let overflow = sized(1..=1, 8).name("overflow").build().unwrap();
        let handler = with!(overflow => move |job| overflow.post(job).unwrap());
        let pool = sized(1..=1, 0).on_full(handler).build().unwrap();
        let gate = occupy(&pool, 1);
        assert_eq!(promptly(pool.submit(thread_name).unwrap()), "overflow-1");
        assert_eq!(pool.stats().rejected, 1);
        gate.open();
    }

    fn after_shutdown_every_policy_hands_the_task_back_and_keeps_the_queue() {
        for policy in POLICIES {
            let (pool, gate) = held(1, policy);
            let queued = pool.submit(|| ()).unwrap();
            pool.shutdown();
            assert_eq!(refusal(pool.execute(|| unreachable!())), ShutDown);
            assert_eq!(refusal(pool.submit_timeout(|| (), secs(1))), ShutDown);
            gate.open();
            promptly(queued);
        }
    }

    fn a_closure_that_a_policy_drops_may_use_the_pool_as_it_goes() {
        for policy in [WhenFull::DropOldest, WhenFull::DropNewest] {
            let ((pool, gate), queued) = (held(1, policy), Log::new());
            for _ in 0..2 {
                let probe = OnDrop(with!(pool, queued => move || queued.push(pool.stats().queued)));
                pool.execute(move || drop(probe)).unwrap();
            }
            assert_eq!(queued.entries(), [1]);
            gate.open();
        }
    }
}

#[test]
fn a_pool_without_a_queue_never_rejects_while_a_worker_is_free() {
    const WORKERS: usize = 4;
    let pool = sized(WORKERS..=WORKERS, 0)
        .when_full(WhenFull::Reject)
        .build()
        .unwrap();
    std::thread::scope(|scope| {
        for _ in 0..WORKERS {
            scope.spawn(|| (0..5_000).for_each(|_| pool.submit(|| ()).unwrap().join().unwrap()));
        }
    });
    assert_eq!(pool.stats().completed, 20_000);
}

/// During a burst of tiny tasks, spare workers are deliberately left asleep.
#[test]
fn a_task_that_blocks_right_after_a_burst_does_not_strand_the_next() {
    let pool = Pool::fixed(4);
    for _ in 0..20 {
        (0..5_000).for_each(|_| pool.execute(|| ()).unwrap());
        let gate = Gate::new();
        (0..3).for_each(|_| pool.execute(gate.task()).unwrap());
        let last = pool.submit(move || gate.open()).unwrap();
        assert_eq!(last.join_timeout(secs(60)).unwrap(), Ok(()));
    }
}
