//! One-shot and periodic timers.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use shiftwork::timer::MissedRuns;
use shiftwork::{
    Alarm, Inbox, Pool, RejectReason, Schedule, TaskError, Timer, WhenFull, sim, task, time,
};

use crate::support::*;

/// When the first five runs start, if the first takes 250 ms and the others 20.
fn starts_after_an_overrun(timer: &Timer, schedule: Schedule) -> Vec<u128> {
    let starts = Log::new();
    let run = with!(starts => move || {
        starts.push(());
        match starts.entries().len() {
            1 => time::sleep(millis(250)),
            5 => assert!(task::cancel_current()),
            _ => time::sleep(millis(20)),
        }
    });
    timer
        .repeat(schedule.first_after(Duration::ZERO), run)
        .unwrap();
    pass(secs(10));
    starts.times()
}

sim_tests! {
    fn timers_set_for_5_4_3_2_and_1_fire_in_the_opposite_order() {
        let (timer, log) = (Timer::new(), Log::new());
        for delay in [5, 4, 3, 2, 1] {
            timer.after(secs(delay), log.task(delay)).unwrap();
            // Each has to wake a thread that sleeps until a later time.
            sim::settle();
        }
        pass(secs(5));
        assert_eq!(log.timed(), [1, 2, 3, 4, 5].map(|delay| (delay, secs(delay))));
    }

    fn an_instant_in_the_past_fires_at_once() {
        let past = time::now();
        time::sleep(secs(5));
        let (timer, log) = (Timer::builder().name("clock").build(), Log::new());
        timer.at(time::now() + secs(2), log.task("future".to_owned())).unwrap();
        timer.at(past, with!(log => move || log.push(thread_name()))).unwrap();
        pass(secs(2));
        assert_eq!(log.timed(), [("clock".to_owned(), secs(0)), ("future".to_owned(), secs(2))]);
    }

    fn cancel_frees_the_closure_at_once() {
        let (timer, captured) = (Timer::new(), Arc::new(()));
        let body = with!(captured => move || assert!(Arc::strong_count(&captured) == 0, "it ran"));
        let once = timer.after(YEAR, body.clone()).unwrap();
        let series = timer.repeat(Schedule::fixed_rate(YEAR), body.clone()).unwrap();
        let result = timer.submit_after(YEAR, body).unwrap();
        assert!(once.cancel() && series.cancel() && result.cancel());
        assert_eq!((Arc::strong_count(&captured), timer.stats().pending), (1, 0));
        assert!(!once.cancel() && !series.reset(secs(1)) && !once.is_pending());
        assert_eq!(result.join(), Err(TaskError::Cancelled));
    }

    fn eleven_timers_share_an_instant_and_ten_are_cancelled_while_the_first_runs() {
        let (timer, gate) = (Timer::new(), Gate::new());
        let alarms = [(); 11].map(|()| timer.after(secs(1), gate.task()).unwrap());
        pass(secs(1));
        assert!(!alarms[0].cancel());
        assert!(alarms[1..].iter().all(Alarm::cancel));
        gate.open();
        sim::settle();
        assert_eq!((timer.stats().pending, timer.stats().fired), (0, 1));
    }

    fn tasks_and_their_destructors_may_use_the_timer() {
        let (timer, log) = (Timer::new(), Log::new());
        let set = with!(timer, log => move || drop(timer.after(secs(1), log.task(())).unwrap()));
        let on_drop = OnDrop(set.clone());
        timer.after(YEAR, move || drop(on_drop)).unwrap().cancel();
        timer.after(secs(1), set).unwrap();
        pass(secs(2));
        assert_eq!(log.times(), [1000, 2000]);
    }

    fn the_longest_delay_is_never_and_blocks_nothing() {
        let (timer, log) = (Timer::new(), Log::new());
        timer.after(Duration::MAX, log.task("never")).unwrap();
        timer.after(secs(1), log.task("never")).unwrap().reset(Duration::MAX);
        timer.at(time::now() + 1000 * YEAR, log.task("never")).unwrap();
        for schedule in [Schedule::fixed_rate, Schedule::fixed_delay] {
            timer.repeat(schedule(Duration::MAX).first_after(secs(1)), log.task("once")).unwrap();
        }
        timer.after(100 * YEAR, log.task("a century")).unwrap();
        pass(200 * YEAR);
        assert_eq!(log.timed(), [("once", secs(1)), ("once", secs(1)), ("a century", 100 * YEAR)]);
    }

    fn a_fixed_rate_does_not_drift() {
        let (timer, log) = (Timer::new(), Log::new());
        timer.repeat(Schedule::fixed_rate(millis(100)), with!(log => move || {
            log.push(());
            time::sleep(millis(30));
        })).unwrap();
        pass(millis(850));
        assert_eq!(log.times(), [100, 200, 300, 400, 500, 600, 700, 800]);
    }

    fn runs_never_overlap_and_missed_ones_follow_the_policy() {
        let (pool, rate) = (Pool::fixed(4), Schedule::fixed_rate(millis(100)));
        for timer in [Timer::new(), Timer::builder().run_on(pool.handle()).build()] {
            let starts = |schedule| starts_after_an_overrun(&timer, schedule);
            assert_eq!(starts(rate), [0, 300, 400, 500, 600]);
            assert_eq!(starts(rate.missed_runs(MissedRuns::CatchUp)), [0, 250, 270, 300, 400]);
            assert_eq!(starts(rate.missed_runs(MissedRuns::Delay)), [0, 250, 350, 450, 550]);
            assert_eq!(starts(Schedule::fixed_delay(millis(100))), [0, 350, 470, 590, 710]);
            assert_eq!(timer.stats().pending, 0);
        }
    }

    fn a_series_that_is_always_behind_does_not_starve_other_timers() {
        let timer = Timer::new();
        let hog = Schedule::fixed_rate(Duration::ZERO).missed_runs(MissedRuns::CatchUp);
        timer.repeat(hog, || time::sleep(millis(10))).unwrap();
        assert!(timer.submit_after(secs(1), || ()).unwrap().join_timeout(millis(1020)).is_ok());
    }

    fn cancelling_a_series_during_a_run_asks_it_to_stop_and_makes_it_the_last() {
        let (timer, log) = (Timer::new(), Log::new());
        let run = with!(log => move || log.push(task::sleep(YEAR)));
        let series = timer.repeat(Schedule::fixed_rate(secs(1)), run).unwrap();
        pass(secs(2));
        assert!(series.cancel());
        pass(secs(60));
        assert_eq!(log.timed(), [(Err(task::Cancelled), secs(2))]);
    }

    fn a_series_can_be_reset_between_runs_and_from_inside_one() {
        let (timer, log, alarm) = (Timer::new(), Log::new(), Arc::new(OnceLock::<Alarm>::new()));
        let run = with!(log, alarm => move || {
            log.push(());
            if log.entries().len() == 2 {
                alarm.get().unwrap().reset(millis(5));
            }
        });
        let series = alarm.get_or_init(|| timer.repeat(Schedule::fixed_rate(millis(100)), run).unwrap());
        assert!(series.reset(millis(30)));
        pass(millis(300));
        assert_eq!(log.times(), [30, 130, 135, 235]);
    }

    fn a_panic_ends_only_that_run_and_is_reported() {
        let pool = Pool::single();
        for builder in [Timer::builder(), Timer::builder().run_on(pool.handle())] {
            let reports = Log::new();
            let timer = builder.on_panic(with!(reports => move |panic| reports.push(panic.to_string()))).build();
            timer.after(millis(5), fail).unwrap();
            timer.repeat(Schedule::fixed_rate(millis(10)), fail).unwrap();
            pass(millis(30));
            assert_eq!((reports.times(), timer.stats().panicked), (vec![5, 10, 20, 30], 4));
            let result = timer.submit_after(millis(1), fail::<()>).unwrap().join();
            assert!(matches!(result, Err(TaskError::Panicked(_))));
        }
    }

    fn a_slow_task_delays_the_others_only_on_the_timers_own_thread() {
        let pool = Pool::fixed(2);
        for (timer, delay) in [(Timer::new(), 11), (Timer::builder().run_on(pool.handle()).build(), 2)] {
            timer.after(secs(1), || time::sleep(secs(10))).unwrap();
            takes(secs(delay), || timer.submit_after(secs(2), || ()).unwrap().join().unwrap());
            assert_eq!(timer.stats().lateness.sum(), secs(delay - 2));
        }
    }

    fn a_full_pool_gets_its_runs_later_in_order_and_stalls_no_other_timer() {
        for policy in [WhenFull::Block, WhenFull::CallerRuns, WhenFull::DropNewest] {
            let pool = sized(1..=1, 0).when_full(policy).build().unwrap();
            let (timer, gate, log) = (Timer::new(), occupy(&pool, 1), Log::new());
            let on_pool = timer.on(pool.handle());
            for number in 1..=3 {
                on_pool.after(secs(1), log.task(number)).unwrap();
            }
            timer.after(secs(2), log.task(0)).unwrap();
            pass(secs(5));
            assert_eq!(log.timed(), [(0, secs(2))]);
            gate.open();
            pass(secs(1));
            assert_eq!(log.entries(), [0, 1, 2, 3]);
        }
    }

    fn a_pool_counts_a_timers_run_as_rejected_only_when_it_is_lost() {
        let pool = sized(1..=1, 0).build().unwrap();
        let (timer, gate, handle) = (Timer::new(), occupy(&pool, 1), pool.handle());
        let delayed = timer.on(pool.handle()).submit_after(secs(1), || ()).unwrap();
        pass(secs(5));
        let while_retrying = pool.stats().rejected;
        // This is on the timer's thread too, but nobody offers it again.
        timer.after(secs(0), move || drop(handle.try_execute(|| ()))).unwrap();
        sim::settle();
        let after_a_task_was_refused = pool.stats().rejected;
        pool.shutdown();
        gate.open();
        assert_eq!(delayed.join(), Err(TaskError::ShutDown));
        assert_eq!([while_retrying, after_a_task_was_refused, pool.stats().rejected], [0, 1, 2]);
    }

    fn a_series_outlives_a_run_that_its_pool_drops() {
        let pool = sized(1..=1, 1).when_full(WhenFull::DropOldest).build().unwrap();
        let (timer, gate, log) = (Timer::builder().run_on(pool.handle()).build(), occupy(&pool, 1), Log::new());
        timer.repeat(Schedule::fixed_rate(millis(10)), log.task(())).unwrap();
        pass(millis(15));
        pool.execute(|| ()).unwrap();
        gate.open();
        pass(millis(15));
        assert_eq!(log.times(), [20, 30]);
    }

    fn runs_for_an_executor_that_has_gone_are_resolved_and_counted() {
        let timer = Timer::builder().run_on(Inbox::new().handle()).build();
        let series = timer.repeat(Schedule::fixed_rate(secs(1)), || ()).unwrap();
        assert_eq!(timer.submit_after(secs(2), || ()).unwrap().join(), Err(TaskError::ShutDown));
        assert_eq!((series.is_pending(), timer.stats().dropped), (false, 2));
    }

    fn a_timer_at_its_capacity_hands_the_task_back() {
        let timer = Timer::builder().capacity(1).build();
        let only = timer.after(YEAR, || ()).unwrap();
        assert_eq!(refusal(timer.after(YEAR, || ())), RejectReason::Full);
        only.cancel();
        timer.after(YEAR, || ()).unwrap();
    }
}

#[test]
fn on_the_real_clock_no_timer_fires_early() {
    let timer = Timer::new();
    let tasks = (0..200).map(|step| {
        let (delay, set_at) = (Duration::from_micros(step * 97), Instant::now());
        timer
            .submit_after(delay, move || set_at.elapsed() >= delay)
            .unwrap()
    });
    assert!(
        task::join_all(tasks)
            .into_iter()
            .all(|on_time| on_time.unwrap())
    );
}
