//! The ways to end a timer.

use shiftwork::timer::OnShutdown;
use shiftwork::{RejectReason, Schedule, TaskError, Timer, sim, task, time};

use crate::support::*;

sim_tests! {
    fn the_owner_chooses_what_becomes_of_a_job_an_hour_away() {
        let cases = [
            (OnShutdown::Drop, secs(0), Err(TaskError::ShutDown)),
            (OnShutdown::RunNow, secs(0), Ok(7)),
            (OnShutdown::Wait, secs(3600), Ok(7)),
        ];
        for (policy, wait, result) in cases {
            let (timer, runs) = (Timer::builder().on_shutdown(policy).build(), Log::new());
            let (handle, distant) = (timer.handle(), timer.submit_after(secs(3600), || 7).unwrap());
            timer.repeat(Schedule::fixed_rate(secs(1)), runs.task(())).unwrap();
            takes(wait, || drop(timer));
            assert_eq!((distant.join(), runs.entries()), (result, vec![]));
            assert_eq!(refusal(handle.after(secs(0), || ())), RejectReason::ShutDown);
        }
    }

    fn what_is_due_runs_under_every_policy_and_a_running_series_ends_when_it_returns() {
        for policy in [OnShutdown::Drop, OnShutdown::RunNow, OnShutdown::Wait] {
            let (timer, log) = (Timer::builder().on_shutdown(policy).build(), Log::new());
            timer.repeat(Schedule::fixed_rate(secs(1)), with!(log => move || {
                time::sleep(secs(10));
                log.push("series");
            })).unwrap();
            timer.after(secs(2), log.task("due")).unwrap();
            pass(secs(2));
            timer.terminate();
            assert_eq!(log.timed(), [("series", secs(11)), ("due", secs(11))]);
        }
    }

    fn cancelling_the_last_task_ends_a_timer_that_was_waiting_for_it() {
        let timer = Timer::builder().on_shutdown(OnShutdown::Wait).build();
        let last = timer.after(YEAR, || ()).unwrap();
        let ender = blocked(move || drop(timer));
        assert!(last.cancel());
        promptly(ender);
    }

    fn a_timed_terminate_drops_the_rest_and_detaches() {
        let (timer, gate) = (Timer::new(), Gate::new());
        timer.after(secs(0), gate.task()).unwrap();
        let behind = timer.submit_after(secs(0), || ()).unwrap();
        let stragglers = takes(secs(5), || timer.terminate_timeout(secs(5))).unwrap_err();
        assert_eq!(
            stragglers.to_string(),
            "termination timed out; queued tasks dropped: 1; still running: shiftwork-timer"
        );
        assert_eq!(behind.join(), Err(TaskError::ShutDown));
        drop(timer);
        gate.open();
    }

    fn a_timer_may_be_dropped_by_its_own_task() {
        let timer = Timer::new();
        let distant = timer.submit_after(YEAR, || ()).unwrap();
        let ender = timer.handle().submit_after(secs(1), move || drop(timer)).unwrap();
        assert_eq!(task::join_all([ender, distant]), [Ok(()), Err(TaskError::ShutDown)]);
    }

    fn a_timer_dropped_by_the_only_worker_of_its_full_pool_still_ends() {
        let pool = sized(1..=1, 0).build().unwrap();
        let timer = Timer::builder().run_on(pool.handle()).build();
        let refused = timer.submit_after(secs(1), || ()).unwrap();
        let ender = pool.submit(move || {
            time::sleep(secs(2));
            drop(timer);
        });
        assert_eq!(task::join_all([ender.unwrap(), refused]), [Ok(()), Err(TaskError::ShutDown)]);
    }

    fn a_timer_dropped_in_a_panic_does_not_wait() {
        let timer = Timer::builder().on_shutdown(OnShutdown::Wait).build();
        let distant = timer.submit_after(YEAR, || ()).unwrap();
        sim::settle();
        panic_message(move || {
            let _dropped = timer;
            fail::<()>();
        });
        assert_eq!(takes(secs(0), || distant.join()), Err(TaskError::ShutDown));
    }
}
