//! Tasks with keys.

use std::hash::{Hash, Hasher};
use std::sync::{Arc, Mutex};

use shiftwork::RejectReason::Full;
use shiftwork::{Growth, Pool, PoolHandle, Priority, Task, TaskError, WhenFull, sim, task, time};

use crate::support::*;

/// Submits a task that logs its name as it starts, and takes a second. The name's letter is its key.
#[track_caller]
fn submit(pool: &PoolHandle, log: &Log<&'static str>, name: &'static str) -> Task<()> {
    let work = with!(log => move || {
        log.push(name);
        time::sleep(secs(1));
    });
    pool.task().key(&name[..1]).submit(work).unwrap()
}

/// Holds the key until the gate opens.
fn hold(pool: &PoolHandle, key: &'static str) -> Gate {
    let gate = Gate::new();
    pool.task().key(key).execute(gate.task()).unwrap();
    sim::settle();
    gate
}

fn starts(log: &Log<&'static str>) -> Vec<(&'static str, u64)> {
    let mut starts: Vec<_> = (log.timed().into_iter())
        .map(|(name, at)| (name, at.as_secs()))
        .collect();
    starts.sort_unstable();
    starts
}

sim_tests! {
    fn equal_keys_run_in_order_and_hold_no_worker_and_no_other_key() {
        let (pool, log) = (Pool::fixed(2), Log::new());
        for name in ["a1", "a2", "a3", "a4", "b1", "b2"] {
            submit(&pool, &log, name);
        }
        takes(secs(4), || pool.wait_idle());
        assert_eq!(starts(&log), [("a1", 0), ("a2", 1), ("a3", 2), ("a4", 3), ("b1", 0), ("b2", 1)]);
        assert_eq!(pool.stats().completed, 6);
    }

    fn keys_are_told_apart_by_equality_and_not_by_hash() {
        #[derive(PartialEq, Eq)]
        struct Colliding(u8);

        impl Hash for Colliding {
            fn hash<H: Hasher>(&self, _: &mut H) {}
        }

        let pool = Pool::fixed(3);
        for key in [1, 2, 1] {
            pool.task().key(Colliding(key)).execute(|| time::sleep(secs(1))).unwrap();
        }
        takes(secs(2), || pool.terminate());
    }

    fn a_priority_does_not_reorder_a_key() {
        let (pool, log) = (Pool::single(), Log::new());
        let gate = occupy(&pool, 1);
        for (number, priority) in [Priority::Low, Priority::High, Priority::Normal].into_iter().enumerate() {
            pool.task().key(()).priority(priority).execute(log.task(number)).unwrap();
        }
        gate.open();
        pool.terminate();
        assert_eq!(log.entries(), [0, 1, 2]);
    }

    fn waiting_tasks_take_capacity_but_start_no_thread_and_leave_free_workers_to_others() {
        let pool = sized(1..=4, 3).growth(Growth::ThreadsFirst).when_full(WhenFull::Reject).build().unwrap();
        let gate = hold(&pool, "a");
        let accepted = (0..10).filter(|_| pool.task().key("a").execute(|| ()).is_ok()).count();
        let stats = pool.stats();
        assert_eq!((accepted, stats.queued, stats.threads, stats.rejected), (3, 3, 1, 7));
        let others = occupy(&pool, 3);
        assert_eq!(refusal(pool.execute(|| ())), Full);
        others.open();
        sim::settle();
        promptly(pool.task().key("b").submit(|| ()).unwrap());
        gate.open();
    }

    fn a_cancel_a_panic_or_an_expiry_lets_the_next_go() {
        let (pool, log) = (sized(1..=1, 5).build().unwrap(), Log::new());
        let gate = occupy(&pool, 1);
        let keyed = || pool.task().key("a");
        let first = submit(&pool, &log, "a1");
        keyed().execute(fail).unwrap();
        let held = submit(&pool, &log, "a3");
        keyed().deadline(time::now()).execute(log.task("expired")).unwrap();
        submit(&pool, &log, "a5");
        assert!(held.cancel() && first.cancel());
        assert_eq!(pool.stats().queued, 3);
        gate.open();
        pool.terminate();
        let stats = pool.stats();
        assert_eq!((log.entries(), stats.cancelled, stats.panicked, stats.expired), (vec!["a5"], 2, 1, 1));
    }

    fn a_cancelled_task_keeps_its_key_until_it_returns() {
        let (pool, log) = (Pool::fixed(2), Log::new());
        let [running, _] = ["a1", "a2"].map(|name| submit(&pool, &log, name));
        sim::settle();
        assert!(running.cancel());
        pool.terminate();
        assert_eq!(starts(&log), [("a1", 0), ("a2", 1)]);
    }

    fn drop_oldest_drops_the_oldest_whether_it_waits_for_a_worker_or_for_its_key() {
        let (pool, log) = (sized(1..=1, 3).when_full(WhenFull::DropOldest).build().unwrap(), Log::new());
        let gate = hold(&pool, "a");
        let tasks = ["a1", "b1", "b2", "c1", "a2"].map(|name| submit(&pool, &log, name));
        assert_eq!(tasks.each_ref().map(Task::is_finished), [true, true, false, false, false]);
        assert_eq!((pool.stats().queued, pool.stats().dropped), (3, 2));
        gate.open();
        pool.terminate();
        assert_eq!(log.entries(), ["c1", "b2", "a2"]);
    }

    fn a_full_pool_never_runs_a_keyed_task_elsewhere() {
        let pool = sized(1..=1, 0).when_full(WhenFull::CallerRuns).build().unwrap();
        let gate = hold(&pool, "a");
        let submitter = blocked(with!(pool => move || pool.task().key("a").submit(thread_name).unwrap().join()));
        gate.open();
        assert_eq!(promptly(submitter).unwrap(), "pool-1");

        let pool = sized(1..=1, 0).on_full(shiftwork::Job::run).build().unwrap();
        let gate = hold(&pool, "a");
        assert_eq!(refusal(pool.task().key("a").execute(|| ())), Full);
        gate.open();
    }

    fn a_submitter_that_waits_for_its_key_does_not_hold_up_one_that_waits_for_a_worker() {
        for capacity in [0, 1] {
            let pool = sized(2..=2, capacity).build().unwrap();
            let (key, worker) = (hold(&pool, "a"), occupy(&pool, 1));
            (0..capacity).for_each(|_| pool.task().key("a").execute(|| ()).unwrap());
            let keyed = blocked(with!(pool => move || pool.task().key("a").execute(|| ()).is_ok()));
            let awaited = Polled::pending(pool.task().key("a").execute_async(|| ()));
            drop(awaited);
            let other = blocked(with!(pool => move || pool.execute(|| ()).is_ok()));
            worker.open();
            assert!(promptly(other) && !keyed.is_finished());
            key.open();
            assert!(promptly(keyed));
        }
    }

    fn a_key_is_free_before_its_tasks_result_shows() {
        let pool = sized(1..=1, 0).when_full(WhenFull::Reject).build().unwrap();
        (0..200).for_each(|_| pool.task().key(1).submit(|| ()).unwrap().join().unwrap());
    }

    fn a_task_whose_key_is_taken_while_its_thread_starts_waits_its_turn() {
        let slow_start = || {
            time::sleep(secs(if thread_name() == "pool-1" { 2 } else { 1 }));
            Ok(())
        };
        let (pool, log) = (sized(2..=2, 8).on_thread_start(slow_start).build().unwrap(), Log::new());
        let first = blocked(with!(pool, log => move || submit(&pool, &log, "a2").join()));
        time::sleep(millis(500));
        submit(&pool, &log, "a1");
        first.join().unwrap().unwrap();
        assert_eq!(log.timed(), [("a1", millis(1500)), ("a2", millis(2500))]);
    }

    fn shutdown_runs_the_waiting_tasks_and_shutdown_now_returns_them_in_order() {
        let (pool, log) = (Pool::fixed(2), Log::new());
        let tasks = ["a1", "a2", "a3"].map(|name| submit(&pool, &log, name));
        takes(secs(3), || pool.terminate());
        assert_eq!(task::join_all(tasks), [Ok(()), Ok(()), Ok(())]);

        let (pool, log) = (Pool::single(), Log::new());
        let gate = hold(&pool, "a");
        let [.., dropped] = ["a1", "b1", "a2", "b2"].map(|name| submit(&pool, &log, name));
        pool.shutdown_now().into_iter().take(3).for_each(shiftwork::Job::run);
        assert_eq!((log.entries(), dropped.join()), (vec!["b1", "a1", "a2"], Err(TaskError::ShutDown)));
        gate.open();
    }

    fn a_worker_that_joins_a_keyed_task_runs_its_predecessors_first() {
        let (pool, log) = (Pool::single(), Log::new());
        let parent = pool.submit(with!(pool, log => move || {
            let [_, _, third, _] = ["a1", "a2", "a3", "a4"].map(|name| submit(&pool, &log, name));
            third.join().unwrap();
            log.push("joined");
        }));
        parent.unwrap().join().unwrap();
        pool.wait_idle();
        assert_eq!((log.entries(), pool.stats().queued), (vec!["a1", "a2", "a3", "joined", "a4"], 0));
    }

    fn a_worker_that_joins_a_keyed_task_runs_it_if_the_other_worker_has_left() {
        let (pool, log) = (Pool::fixed(2), Log::new());
        let gate = hold(&pool, "a");
        let parent = pool.submit(with!(pool, log => move || submit(&pool, &log, "a2").join()));
        sim::settle();
        pool.resize(1..=1).unwrap();
        gate.open();
        assert_eq!(takes(secs(1), || parent.unwrap().join()), Ok(Ok(())));
    }

    fn a_worker_that_waits_for_a_key_hears_of_a_deadline_a_cancel_and_a_shutdown() {
        let pool = Pool::fixed(2);
        let gate = hold(&pool, "a");
        let join = |task: Task<()>| {
            let joined = pool.submit(|| task.join()).unwrap();
            sim::settle();
            joined
        };
        let held = || pool.task().key("a");
        let late = join(held().deadline(time::now() + secs(3)).submit(|| ()).unwrap());
        assert_eq!(takes(secs(3), || late.join()), Ok(Err(TaskError::Expired)));

        let task = held().submit(|| ()).unwrap();
        let (canceller, cancelled) = (task.canceller(), join(task));
        canceller.cancel();
        assert_eq!(promptly(cancelled), Err(TaskError::Cancelled));

        let dropped = join(held().submit(|| ()).unwrap());
        drop(pool.shutdown_now());
        assert_eq!(promptly(dropped), Err(TaskError::ShutDown));
        gate.open();
    }

    fn a_submitter_whose_key_is_idle_starts_a_thread_though_others_wait_before_it() {
        let pool = Pool::cached();
        let [a, b] = ["a", "b"].map(|key| hold(&pool, key));
        let mut for_a = [(); 3].map(|()| Polled::pending(pool.task().key("a").execute_async(|| ())));
        let for_b = blocked(with!(pool => move || pool.task().key("b").execute(|| ()).is_ok()));
        b.open();
        sim::settle();
        // Some were woken for the worker that came free, and this takes it before they look.
        let busy = occupy(&pool, 1);
        for submitter in &mut for_a {
            assert!(!submitter.is_woken() || submitter.poll().is_pending());
        }
        assert!(promptly(for_b));
        [a, busy].iter().for_each(Gate::open);
    }

    fn an_idle_key_is_forgotten() {
        let (pool, key) = (Pool::single(), Arc::new(7));
        let gate = occupy(&pool, 1);
        let cancelled = pool.task().key(key.clone()).submit(|| ()).unwrap();
        (0..3).for_each(|_| pool.task().key(key.clone()).execute(|| ()).unwrap());
        assert!(cancelled.cancel());
        drop(cancelled);
        gate.open();
        pool.wait_idle();
        assert_eq!(Arc::strong_count(&key), 1);
    }
}

#[test]
fn keys_keep_their_order_among_racing_submitters_cancels_and_retiring_workers() {
    const KEYS: usize = 5;
    for (capacity, policy) in [
        (0, WhenFull::Block),
        (4, WhenFull::Block),
        (100, WhenFull::Block),
        (4, WhenFull::DropOldest),
    ] {
        let pool = sized(0..=3, capacity)
            .growth(Growth::ThreadsFirst)
            .keep_alive(secs(0))
            .when_full(policy)
            .build()
            .unwrap();
        let ran = Arc::new([(); KEYS].map(|()| Mutex::new(Vec::new())));
        std::thread::scope(|scope| {
            for submitter in 0..3 {
                let (pool, ran) = (&pool, &ran);
                scope.spawn(move || {
                    let mut random = fastrand::Rng::with_seed(submitter);
                    for number in 0..500 {
                        let key = random.usize(..KEYS);
                        let task = pool.task().key(key).submit(with!(ran => move || {
                            let mut ran = ran[key].try_lock().expect("one at a time");
                            std::thread::yield_now();
                            ran.push((submitter, number));
                        }));
                        if let (Ok(task), 0) = (task, random.u8(..4)) {
                            task.cancel();
                        }
                    }
                });
            }
        });
        pool.terminate();
        let stats = pool.stats();
        assert_eq!(
            (
                stats.completed + stats.cancelled + stats.dropped + stats.rejected,
                stats.panicked,
                stats.queued
            ),
            (1500, 0, 0)
        );
        for (ran, submitter) in ran
            .iter()
            .flat_map(|ran| [0, 1, 2].map(|submitter| (ran, submitter)))
        {
            assert!(
                ran.lock()
                    .unwrap()
                    .iter()
                    .filter(|run| run.0 == submitter)
                    .is_sorted()
            );
        }
    }
}
