//! The value that owns a process's threads.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use shiftwork::pool::ConfigError;
use shiftwork::{Platform, PlatformHandle, Priority, RejectReason, TaskError, sim, task, time};

use crate::support::*;

fn one_worker(queue_capacity: usize) -> Platform {
    Platform::with_workers(|workers| workers.threads(1..=1).queue_capacity(queue_capacity)).unwrap()
}

#[test]
fn no_thread_starts_before_it_is_needed() {
    // `run` would report any thread that is left.
    let _platform = sim::run(|| {
        let platform = Platform::new();
        platform.pool("unused", |pool| pool).unwrap();
        assert_eq!(platform.timer().stats().pending, 0);
        platform
    });
}

sim_tests! {
    fn a_timed_terminate_reports_the_timers_runs_that_it_drops() {
        let (platform, full) = (Platform::new(), shiftwork::Inbox::new());
        full.set_capacity(0);
        let refused = platform.timer().on(full.handle()).submit_after(secs(0), || ()).unwrap();
        // The deadline falls between two of the timer's offers.
        let wait = millis(1010);
        let stragglers = takes(wait, || platform.terminate_timeout(wait)).unwrap_err();
        assert_eq!((stragglers.dropped, stragglers.workers.len()), (1, 0));
        platform.terminate();
        assert_eq!(refused.join(), Err(TaskError::ShutDown));
    }

    fn posts_run_on_the_workers_by_priority_and_delay() {
        let (platform, log) = (one_worker(8), Log::new());
        let gate = occupy(&platform.workers(), 1);
        platform.execute_after(secs(5), with!(log => move || log.push(thread_name()))).unwrap();
        platform.execute(log.task("normal".to_owned())).unwrap();
        platform.workers().task().priority(Priority::High).execute(log.task("high".to_owned())).unwrap();
        gate.open();
        pass(secs(5));
        assert_eq!(log.entries(), ["high", "normal", "worker-1"]);
        assert_eq!(log.times(), [0, 0, 5000]);
    }

    fn a_named_pool_is_made_once_however_many_ask() {
        let platform = Platform::new();
        assert_eq!(platform.pool("db", |pool| pool.threads(0..=0)), Err(ConfigError::NoThreads));
        let slow_settings = |pool| {
            time::sleep(secs(1));
            pool
        };
        let askers = [(); 3].map(|()| blocked(with!(platform => move || platform.pool("db", slow_settings).unwrap())));
        let pools = askers.map(|asker| asker.join().unwrap());
        assert_eq!(platform.pools(), [platform.workers(), pools[0].clone()]);
        assert!(pools.iter().all(|pool| *pool == pools[0]));
        assert_eq!(promptly(pools[0].submit(thread_name).unwrap()), "db-1");
    }

    fn terminate_runs_due_timers_and_queued_tasks_and_refuses_the_rest() {
        let platform = one_worker(0);
        let named = platform.pool("db", |pool| pool.threads(1..=1)).unwrap();
        platform.execute(|| time::sleep(secs(60))).unwrap();
        let due = platform.timer().submit_after(secs(1), || ()).unwrap();
        let distant = platform.timer().submit_after(YEAR, || ()).unwrap();
        let queued = [(); 2].map(|()| named.submit(|| time::sleep(secs(40))).unwrap());
        pass(secs(2));

        takes(secs(78), || platform.terminate());
        assert_eq!(task::join_all([due, distant]), [Ok(()), Err(TaskError::ShutDown)]);
        assert_eq!(task::join_all(queued), [Ok(()), Ok(())]);
        assert_eq!(refusal(platform.submit(|| ())), RejectReason::ShutDown);
        assert_eq!(refusal(platform.execute_after(secs(0), || ())), RejectReason::ShutDown);
        assert_eq!(refusal(platform.pool("late", |pool| pool).unwrap().execute(|| ())), RejectReason::ShutDown);
        assert!(platform.pools().iter().all(|pool| pool.is_terminated()));
    }

    fn a_timed_terminate_has_one_deadline_for_all_its_pools() {
        let platform = one_worker(8);
        platform.pool("db", |pool| pool.threads(1..=1)).unwrap();
        let gates: Vec<_> = platform.pools().iter().map(|pool| occupy(pool, 2)).collect();
        let stragglers = takes(secs(5), || platform.terminate_timeout(secs(5))).unwrap_err();
        let names: Vec<_> = stragglers.workers.iter().map(|worker| worker.name.as_str()).collect();
        assert_eq!((names, stragglers.dropped), (vec!["worker-1", "db-1"], 2));
        drop(platform);
        gates.iter().for_each(Gate::open);
    }

    fn a_platform_dropped_by_its_own_task_does_not_wait_for_its_pools() {
        let platform = one_worker(8);
        let gate = occupy(&platform.pool("db", |pool| pool).unwrap(), 1);
        let ender = platform.workers().submit(move || drop(platform)).unwrap();
        promptly(ender);
        gate.open();
    }

    fn a_platform_dropped_in_a_panic_does_not_wait() {
        let platform = one_worker(8);
        let (handle, gate) = (platform.handle(), occupy(&platform.workers(), 1));
        let queued = platform.submit(|| ()).unwrap();
        panic_message(move || {
            let _dropped = platform;
            fail::<()>();
        });
        assert_eq!(queued.join(), Err(TaskError::ShutDown));
        drop(handle);
        gate.open();
    }
}

#[test]
fn terminate_finishes_all_that_was_accepted_while_tasks_go_on_posting() {
    #[derive(Default)]
    struct Counts {
        accepted: AtomicU64,
        ran: AtomicU64,
    }

    /// Each task posts the next, by one of three ways, until it is refused.
    fn post(platform: &PlatformHandle, counts: &Arc<Counts>, turn: u64) {
        let next = with!(platform, counts => move || {
            counts.ran.fetch_add(1, SeqCst);
            post(&platform, &counts, turn + 1);
        });
        let accepted = match turn % 3 {
            0 => platform.execute(next).is_ok(),
            1 => platform.execute_after(secs(0), next).is_ok(),
            _ => platform
                .pool(&format!("pool{}", turn % 4), |pool| pool)
                .unwrap()
                .execute(next)
                .is_ok(),
        };
        counts.accepted.fetch_add(accepted.into(), SeqCst);
    }

    for round in 0..50 {
        let (platform, counts) = (Platform::new(), Arc::<Counts>::default());
        (0..6).for_each(|turn| post(&platform, &counts, turn));
        while counts.ran.load(SeqCst) < 10 * round {
            std::thread::yield_now();
        }
        platform.terminate();
        assert_eq!(counts.ran.load(SeqCst), counts.accepted.load(SeqCst));
        assert_eq!(Arc::strong_count(&counts), 1);
    }
}
