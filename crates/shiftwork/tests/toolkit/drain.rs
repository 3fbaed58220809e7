//! Graceful endings: a platform's drain, and the time that a periodic task's last run is given.

use shiftwork::{
    Platform, PlatformHandle, Pool, RejectReason, Schedule, TaskError, Timer, TimerHandle, sim,
    task, time,
};

use crate::support::*;

/// Sets a job of ten steps of a minute, and lets it get to the fourth. The log has its steps.
fn start_nightly_job(timer: &TimerHandle) -> Log<u32> {
    let log = Log::new();
    let job = with!(log => move || {
        for step in 1..=10 {
            if task::sleep(secs(60)).is_err() {
                return;
            }
            log.push(step);
        }
    });
    timer.repeat(Schedule::fixed_delay(secs(1)), job).unwrap();
    pass(secs(181));
    log
}

/// Passes a task back and forth between two pools, and through the timer.
fn relay(platform: &PlatformHandle, hops: u32, log: Log<()>) {
    time::sleep(secs(1));
    let next = with!(platform, log => move || relay(&platform, hops - 1, log));
    match hops % 3 {
        _ if hops == 0 => log.push(()),
        0 => drop(platform.execute_after(secs(0), next).unwrap()),
        1 => platform.execute(next).unwrap(),
        _ => platform
            .pool(&format!("pool{}", hops % 2), |pool| pool)
            .unwrap()
            .execute(next)
            .unwrap(),
    }
}

sim_tests! {
    fn a_timed_terminate_lets_a_series_finish_its_run_and_start_no_other() {
        let pool = Pool::single();
        for timer in [Timer::new(), Timer::builder().run_on(pool.handle()).build()] {
            let steps = start_nightly_job(&timer);
            takes(secs(420), || timer.terminate_timeout(secs(3600))).unwrap();
            pass(secs(3600));
            assert!(steps.entries().into_iter().eq(1..=10));
        }
        let endings: [fn(&PlatformHandle, _) -> _; 2] = [PlatformHandle::terminate_timeout, PlatformHandle::drain];
        for ending in endings {
            for is_elsewhere in [false, true] {
                let platform = Platform::new();
                let timer = if is_elsewhere { platform.timer().on(pool.handle()) } else { platform.timer() };
                let steps = start_nightly_job(&timer);
                takes(secs(420), || ending(&platform, secs(3600))).unwrap();
                assert!(steps.entries().into_iter().eq(1..=10));
            }
        }
    }

    fn a_last_run_is_asked_to_stop_and_named_when_its_time_is_up() {
        let pool = sized(1..=1, 8).build().unwrap();
        let (own, posting, platform) = (Timer::new(), Timer::builder().run_on(pool.handle()).build(), Platform::new());
        let check = |timer: &TimerHandle, end: &dyn Fn() -> Result<(), shiftwork::Stragglers>, thread| {
            let steps = start_nightly_job(timer);
            let stragglers = takes(secs(90), end).unwrap_err();
            let names: Vec<_> = stragglers.workers.iter().map(|worker| worker.name.as_str()).collect();
            pass(secs(3600));
            assert_eq!((names, steps.entries().len()), (vec![thread], 4));
        };
        check(&own, &|| own.terminate_timeout(secs(90)), "shiftwork-timer");
        check(&posting, &|| posting.terminate_timeout(secs(90)), "pool-1");
        check(&platform.timer(), &|| platform.drain(secs(90)), "worker-1");
    }

    fn a_drop_still_asks_a_series_run_to_stop_at_once() {
        let (timer, platform) = (Timer::new(), Platform::new());
        let steps = start_nightly_job(&timer);
        takes(secs(0), || drop(timer));
        let more_steps = start_nightly_job(&platform.timer());
        takes(secs(0), || drop(platform));
        assert_eq!((steps.entries().len(), more_steps.entries().len()), (3, 3));
    }

    fn a_run_that_is_posted_but_has_not_begun_never_does() {
        let (pool, log) = (Pool::single(), Log::new());
        let (timer, gate) = (Timer::builder().run_on(pool.handle()).build(), occupy(&pool, 1));
        timer.repeat(Schedule::fixed_rate(secs(1)), log.task(())).unwrap();
        pass(secs(2));
        takes(secs(0), || timer.terminate_timeout(YEAR)).unwrap();
        gate.open();
        sim::settle();
        assert_eq!(log.entries(), []);
    }

    fn a_series_may_end_its_own_timer_and_be_cancelled_in_its_last_run() {
        let (pool, log) = (Pool::single(), Log::new());
        let timer = Timer::builder().run_on(pool.handle()).build();
        let series = timer.repeat(Schedule::fixed_rate(secs(1)), with!(timer, log => move || {
            log.push(timer.terminate_timeout(YEAR).is_ok());
            log.push(task::sleep(YEAR).is_ok());
        })).unwrap();
        pass(secs(2));
        assert!(series.cancel());
        sim::settle();
        assert_eq!(log.timed(), [(true, secs(1)), (false, secs(2))]);
    }

    fn a_drain_lets_the_second_stage_store_all_that_the_first_hands_it() {
        let platform = Platform::with_workers(|workers| workers.threads(2..=2)).unwrap();
        let (store, stored) = (platform.pool("store", |pool| pool.threads(1..=1).queue_capacity(2)).unwrap(), Log::new());
        for item in 0..100 {
            platform.execute(with!(store, stored => move || {
                time::sleep(secs(1));
                store.execute(stored.task(item)).unwrap();
            })).unwrap();
        }
        takes(secs(50), || platform.drain(YEAR)).unwrap();
        assert_eq!(stored.entries().len(), 100);
        assert!(platform.pools().iter().all(|pool| pool.is_terminated()));
        assert_eq!(refusal(platform.execute(|| ())), RejectReason::ShutDown);
    }

    fn a_drain_follows_work_back_and_forth_through_the_timer_and_into_new_pools() {
        let (platform, log) = (Platform::new(), Log::new());
        platform.execute(with!(platform, log => move || relay(&platform, 30, log))).unwrap();
        let distant = platform.timer().submit_after(secs(60), || ()).unwrap();
        takes(secs(31), || platform.drain(YEAR)).unwrap();
        assert_eq!((log.times(), distant.join()), (vec![31_000], Err(TaskError::ShutDown)));
    }

    fn a_drain_that_runs_out_of_time_reports_what_is_left() {
        let platform = Platform::with_workers(|workers| workers.threads(1..=1)).unwrap();
        let gate = occupy(&platform.workers(), 3);
        let stragglers = takes(secs(5), || platform.drain(secs(5))).unwrap_err();
        assert_eq!((stragglers.workers.len(), stragglers.dropped), (1, 2));
        gate.open();
    }

    fn a_drain_refuses_new_series_and_on_the_platforms_own_thread_only_shuts_down() {
        let platform = Platform::new();
        let late = platform.submit(with!(platform => move || {
            time::sleep(secs(1));
            let series = refusal(platform.timer().repeat(Schedule::fixed_rate(secs(1)), || ()));
            (series, platform.drain(YEAR).is_ok())
        }));
        takes(secs(1), || platform.drain(YEAR)).unwrap();
        assert_eq!(late.unwrap().join(), Ok((RejectReason::ShutDown, true)));
    }

    fn a_pool_shows_its_own_capacity_during_and_after_a_platforms_end() {
        let platform = Platform::with_workers(|workers| workers.threads(1..=2).queue_capacity(7)).unwrap();
        let (workers, gate) = (platform.workers(), occupy(&platform.workers(), 1));
        let ender = blocked(move || drop(platform));
        assert_eq!(workers.stats().queue_capacity, Some(7));
        gate.open();
        promptly(ender);
        assert_eq!(workers.stats().queue_capacity, Some(7));
    }
}

#[test]
fn a_drain_never_ends_while_a_task_is_between_two_pools() {
    fn hop(platform: PlatformHandle, hops: u32, done: shiftwork::sync::Latch) {
        let next = with!(platform, done => move || hop(platform, hops - 1, done));
        match hops % 3 {
            _ if hops == 0 => done.count_down(),
            0 => drop(platform.execute_after(secs(0), next)),
            1 => drop(platform.execute(next)),
            _ => drop(platform.pool("other", |pool| pool).unwrap().execute(next)),
        }
    }

    for hops in 0..100 {
        let (platform, done) = (Platform::new(), shiftwork::sync::Latch::new(1));
        hop(platform.handle(), hops, done.clone());
        platform.drain(YEAR).unwrap();
        assert!(done.try_wait(), "{hops} hops");
    }
}
