//! The executor with no thread.

use std::time::Duration;

use shiftwork::{Executor, Inbox, Job, RejectReason, Schedule, TaskError, Timer, sim, task, time};

use crate::support::*;

sim_tests! {
    fn jobs_run_on_the_owner_in_order_and_only_when_it_asks() {
        let (inbox, log) = (Inbox::new(), Log::new());
        let handle = inbox.handle();
        let posted = promptly(sim::spawn(with!(log => move || {
            handle.execute(log.task(1)).unwrap();
            handle.execute(fail).unwrap();
            handle.post(Job::new(log.task(2))).unwrap();
            handle.submit(thread_name).unwrap()
        })));
        assert!(log.entries().is_empty());
        assert!(inbox.try_run_one());
        assert_eq!((inbox.run_pending(), inbox.run_pending(), inbox.try_run_one()), (3, 0, false));
        assert_eq!((log.entries(), posted.join()), (vec![1, 2], Ok(thread_name())));
    }

    fn run_pending_leaves_what_its_jobs_post_for_the_next_call() {
        let inbox = Inbox::new();
        let handle = inbox.handle();
        inbox.handle().execute(move || handle.execute(|| ()).unwrap()).unwrap();
        assert_eq!([(); 3].map(|()| inbox.run_pending()), [1, 1, 0]);
    }

    fn run_one_waits_for_a_post() {
        let inbox = Inbox::new();
        assert!(!takes(secs(2), || inbox.run_one_timeout(secs(2))));
        let handle = inbox.handle();
        sim::spawn(move || {
            time::sleep(secs(3));
            handle.execute(|| ()).unwrap();
        });
        takes(secs(3), || inbox.run_one());
    }

    fn delayed_jobs_run_at_their_time_and_an_earlier_one_wakes_the_owner() {
        let (inbox, log) = (Inbox::new(), Log::new());
        let handle = inbox.handle();
        handle.execute_after(Duration::MAX, log.task("never")).unwrap();
        handle.execute_after(secs(9), log.task("later")).unwrap();
        handle.execute_after(secs(9), log.task("its twin")).unwrap();
        assert_eq!(inbox.run_pending(), 0);
        sim::spawn(with!(log => move || {
            time::sleep(secs(1));
            handle.execute_after(secs(1), log.task("sooner")).unwrap();
        }));
        assert_eq!(takes(secs(60), || inbox.run_for(secs(60))), 3);
        assert_eq!(log.timed(), [("sooner", secs(2)), ("later", secs(9)), ("its twin", secs(9))]);
    }

    fn run_until_returns_when_a_job_or_another_thread_supplies_the_result() {
        let (inbox, timer) = (Inbox::new(), Timer::new());
        for timer in [timer.handle(), timer.on(inbox.handle())] {
            let (reply, call) = task::promise();
            timer.after(secs(1), || reply.complete(7)).unwrap();
            assert_eq!(takes(secs(1), || inbox.run_until(call)), Ok(7));
        }
    }

    fn run_until_keeps_its_own_deadline_however_many_jobs_come() {
        let (inbox, timer) = (Inbox::new(), Timer::new());
        timer.on(inbox.handle()).repeat(Schedule::fixed_rate(millis(300)), || ()).unwrap();
        let (_reply, call) = task::promise::<()>();
        let call = takes(secs(1), || inbox.run_until_timeout(call, secs(1))).unwrap_err();
        assert!(!call.is_finished());
    }

    fn a_job_may_wait_on_the_inbox_that_runs_it() {
        let inbox = std::sync::Arc::new(Inbox::new());
        let outer = with!(inbox => move || inbox.run_until(inbox.handle().submit(|| 7).unwrap()));
        assert_eq!(inbox.run_until(inbox.handle().submit(outer).unwrap()), Ok(Ok(7)));
    }

    fn a_full_inbox_hands_the_job_back() {
        let inbox = Inbox::new();
        inbox.set_capacity(1);
        inbox.handle().execute(|| ()).unwrap();
        assert_eq!(inbox.handle().submit(|| 7).unwrap_err().into_inner()(), 7);
        assert_eq!(refusal(inbox.handle().execute_after(secs(1), || ())), RejectReason::Full);
    }

    fn without_a_fallback_leftovers_are_resolved_and_late_posts_refused() {
        let inbox = Inbox::new();
        let handle = inbox.handle();
        let leftover = handle.submit(|| ()).unwrap();
        drop(inbox);
        assert_eq!(leftover.join(), Err(TaskError::ShutDown));
        assert_eq!(refusal(handle.execute(|| ())), RejectReason::ShutDown);
    }

    fn leftovers_and_late_posts_go_to_the_fallback_while_it_takes_them() {
        let pool = sized(1..=1, 8).build().unwrap();
        let inbox = Inbox::with_fallback(pool.handle());
        let handle = inbox.handle();
        let leftover = handle.submit(thread_name).unwrap();
        drop(inbox);
        assert_eq!([leftover, handle.submit(thread_name).unwrap()].map(promptly), ["pool-1"; 2]);

        pool.shutdown();
        let log = Log::new();
        handle.execute(log.task("handed back")).unwrap_err().into_inner()();
        assert_eq!(log.entries(), ["handed back"]);
    }

    fn leftovers_that_the_fallback_has_no_room_for_run_on_the_owner() {
        let pool = sized(1..=1, 1).build().unwrap();
        let (gate, inbox, log) = (occupy(&pool, 1), Inbox::with_fallback(pool.handle()), Log::new());
        let fits = inbox.handle().submit(thread_name).unwrap();
        inbox.handle().execute(fail).unwrap();
        inbox.handle().execute(log.task("closure")).unwrap();
        let refused = inbox.handle().submit(thread_name).unwrap();
        drop(inbox);
        gate.open();
        assert_eq!((log.entries(), refused.join()), (vec!["closure"], Ok(thread_name())));
        assert_eq!(promptly(fits), "pool-1");
    }

    fn an_owner_that_is_panicking_or_whose_fallback_has_shut_down_runs_no_leftover() {
        let pool = sized(1..=1, 0).build().unwrap();
        let gate = occupy(&pool, 1);
        let inboxes = [(); 2].map(|()| Inbox::with_fallback(pool.handle()));
        let leftovers = inboxes.each_ref().map(|inbox| inbox.handle().submit(|| ()).unwrap());
        let [first, second] = inboxes;
        panic_message(move || {
            let _dropped = first;
            fail::<()>();
        });
        pool.shutdown();
        drop(second);
        gate.open();
        assert_eq!(task::join_all(leftovers), [Err(TaskError::ShutDown), Err(TaskError::ShutDown)]);
    }

    fn a_leftover_whose_destructor_panics_does_not_reach_the_owner() {
        let (inbox, log) = (Inbox::new(), Log::new());
        for delay in [secs(0), secs(0), YEAR, YEAR] {
            let captured = OnDrop(with!(log => move || {
                log.push(delay);
                fail()
            }));
            inbox.handle().execute_after(delay, move || drop(captured)).unwrap();
        }
        drop(inbox);
        assert_eq!(log.entries(), [secs(0), secs(0), YEAR, YEAR]);
    }
}
