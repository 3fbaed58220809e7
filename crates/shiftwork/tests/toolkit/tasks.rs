//! One task: its result, cancelling, priorities, deadlines, nested waits and futures.

use std::hint::black_box;
use std::sync::Arc;
use std::time::Duration;

use shiftwork::task::{self, Cancelled};
use shiftwork::{Pool, Priority, RejectReason, TaskError, sim, time};

use crate::support::*;

sim_tests! {
    fn a_panic_becomes_the_result_with_its_payload() {
        let pool = Pool::single();
        let panic_of = |body: fn()| match pool.submit(body).unwrap().join() {
            Err(TaskError::Panicked(panic)) => panic,
            other => panic!("{other:?}"),
        };
        assert_eq!(panic_of(|| panic!("row {}", black_box(7))).message(), Some("row 7"));
        let typed = panic_of(|| std::panic::panic_any(7u8));
        assert_eq!(typed.message(), None);
        assert_eq!(typed.into_payload().downcast_ref(), Some(&7u8));
    }

    fn a_panic_in_any_destructor_costs_no_thread() {
        let pool = sized(1..=1, 8).build().unwrap();
        let gate = occupy(&pool, 1);
        let bomb = || OnDrop(fail as fn());
        drop(pool.submit(bomb).unwrap());
        pool.execute(move || std::panic::resume_unwind(Box::new(bomb()))).unwrap();
        let captured = bomb();
        assert!(pool.submit(move || drop(captured)).unwrap().cancel());
        gate.open();
        assert_eq!(promptly(pool.submit(thread_name).unwrap()), "pool-1");
    }

    fn closures_of_any_size_and_alignment_run_or_come_back_whole() {
        #[derive(Clone, Copy, Debug, PartialEq)]
        #[repr(align(32))]
        struct Aligned(u8);

        fn check<T: Copy + PartialEq + Send + 'static>(value: T) {
            let (pool, matches) = (Pool::single(), Log::new());
            let expected = Box::new(value);
            let report = Arc::new(std::sync::Mutex::new(with!(matches => move |seen: T| matches.push(seen == *expected))));
            let body = move || report.lock().unwrap()(value);
            pool.execute(body.clone()).unwrap();
            pool.terminate();
            pool.execute(body).unwrap_err().into_inner()();
            assert_eq!(matches.entries(), [true; 2]);
        }

        check(());
        check([7u8; 40]);
        check([7u8; 41]);
        check([7u8; 4096]);
        check(u128::MAX);
        check(Aligned(7));
    }

    fn a_timed_join_gives_the_handle_back_and_cancels_nothing() {
        let pool = Pool::single();
        let slow = pool.submit(|| task::sleep(secs(5))).unwrap();
        let slow = takes(secs(2), || slow.join_timeout(secs(2))).unwrap_err();
        assert_eq!(takes(secs(3), || slow.join_timeout(Duration::MAX)).unwrap(), Ok(Ok(())));
    }

    fn cancelling_a_queued_task_frees_its_closure_and_its_slot() {
        let (pool, captured) = (sized(1..=1, 1).build().unwrap(), Arc::new(()));
        let gate = occupy(&pool, 1);
        for _ in 0..1000 {
            let queued = pool.try_submit(with!(captured => move || drop(captured))).unwrap();
            assert_eq!(refusal(pool.try_execute(|| ())), RejectReason::Full);
            assert_eq!((queued.cancel(), queued.cancel()), (true, false));
            assert_eq!((Arc::strong_count(&captured), pool.stats().queued), (1, 0));
            assert_eq!(queued.join(), Err(TaskError::Cancelled));
        }
        gate.open();
        pool.wait_idle();
        assert_eq!((pool.stats().cancelled, pool.stats().completed), (1000, 1));
    }

    fn cancelling_a_queued_task_releases_a_blocked_submitter() {
        let pool = sized(1..=1, 1).build().unwrap();
        let gate = occupy(&pool, 1);
        let queued = pool.submit(|| ()).unwrap();
        let submitter = blocked(with!(pool => move || pool.execute(|| ()).is_ok()));
        queued.cancel();
        assert!(promptly(submitter));
        gate.open();
    }

    fn of_two_racing_cancels_only_one_says_that_it_ended_the_task() {
        let pool = Pool::single();
        let (gate, slow_drop) = (occupy(&pool, 1), OnDrop(|| time::sleep(secs(1))));
        let queued = pool.submit(move || drop(slow_drop)).unwrap();
        let canceller = queued.canceller();
        let first = blocked(move || canceller.cancel());
        let second = queued.cancel();
        gate.open();
        assert_ne!(first.join().unwrap(), second);
    }

    fn cancelling_a_running_task_wins_over_its_result_and_wakes_its_waiter() {
        let endings: [fn() -> u8; 2] = [|| 7, fail];
        for ending in endings {
            let (pool, gate) = (Pool::single(), Gate::new());
            let running = pool.submit(with!(gate => move || {
                gate.wait();
                ending()
            })).unwrap();
            let canceller = running.canceller();
            let waiter = blocked(move || running.join_timeout(YEAR).unwrap());
            assert!(canceller.cancel());
            assert_eq!(promptly(waiter), Err(TaskError::Cancelled));
            gate.open();
            pool.wait_idle();
            assert_eq!(pool.stats().completed, 1);
        }
    }

    fn cancelling_a_finished_task_fails() {
        let finished = Pool::single().submit(|| 7).unwrap();
        assert!(!finished.cancel());
        assert_eq!(finished.join(), Ok(7));
    }

    fn a_running_task_hears_of_its_cancellation_and_the_next_does_not() {
        let (pool, log) = (Pool::single(), Log::new());
        let sleep = with!(log => move || log.push((task::sleep(secs(10)), task::is_cancelled())));
        let first = pool.submit(sleep.clone()).unwrap();
        pool.execute(sleep).unwrap();
        time::sleep(secs(1));
        first.cancel();
        pool.terminate();
        assert_eq!(log.timed(), [((Err(Cancelled), true), secs(1)), ((Ok(()), false), secs(11))]);
        assert!(!task::is_cancelled() && !task::cancel_current());
    }

    fn urgent_tasks_go_first_and_equals_in_order() {
        let (pool, log) = (Pool::single(), Log::new());
        let gate = occupy(&pool, 1);
        for (number, priority) in [Priority::Low, Priority::Normal, Priority::High].repeat(2).into_iter().enumerate() {
            pool.task().priority(priority).execute(log.task(number)).unwrap();
        }
        gate.open();
        pool.terminate();
        assert_eq!(log.entries(), [2, 5, 1, 4, 0, 3]);
    }

    fn no_priority_starves() {
        let (pool, log) = (Pool::single(), Log::new());
        let gate = occupy(&pool, 1);
        for priority in [Priority::Low, Priority::Normal, Priority::High] {
            (0..200).for_each(|_| pool.task().priority(priority).execute(log.task(priority)).unwrap());
        }
        gate.open();
        pool.terminate();
        for window in log.entries()[..200].windows(18) {
            assert!(window.contains(&Priority::Low) && window.contains(&Priority::Normal), "{window:?}");
        }
    }

    fn a_task_that_waits_past_its_deadline_never_starts() {
        let (pool, log) = (Pool::single(), Log::new());
        let (gate, start) = (occupy(&pool, 1), time::now());
        let within = |seconds| pool.task().deadline(start + secs(seconds));
        let joined = within(1).submit(log.task("joined")).unwrap();
        within(2).execute(log.task("unwatched")).unwrap();
        let awaited = Polled::pending(within(2).submit(log.task("awaited")).unwrap());
        let long = within(4).submit(|| time::sleep(YEAR)).unwrap();

        assert_eq!(takes(secs(1), || joined.join()), Err(TaskError::Expired));
        time::sleep(secs(2));
        gate.open();
        assert_eq!(long.join(), Ok(()), "a deadline does not stop a task that has started");
        assert_eq!(awaited.finish(), Err(TaskError::Expired));
        assert_eq!((log.entries(), pool.stats().expired), (vec![], 3));
    }

    fn workers_that_all_wait_for_children_do_not_starve_them() {
        fn fibonacci(pool: &shiftwork::PoolHandle, n: u32) -> u32 {
            if n < 2 {
                return n;
            }
            let children = [1, 2].map(|back| pool.submit(with!(pool => move || fibonacci(&pool, n - back))).unwrap());
            children.map(|child| child.join().unwrap()).iter().sum()
        }

        for threads in [1, 3] {
            let pool = Pool::fixed(threads);
            assert_eq!(fibonacci(&pool, 12), 144);
            assert_eq!((pool.stats().completed, pool.stats().queued), (464, 0));
        }
    }

    fn a_join_runs_only_that_task_under_its_own_hooks_and_cancel_flag() {
        let log = Log::new();
        let pool = sized(1..=1, 8)
            .before_task(with!(log => move |task| log.push(task.name().unwrap().to_owned())))
            .build()
            .unwrap();
        let parent = with!(pool, log => move || {
            pool.task().name("bystander").execute(|| ()).unwrap();
            let child = pool.task().name("child").submit(task::is_cancelled).unwrap();
            assert!(task::cancel_current());
            log.push(format!("{:?} {}", child.join(), task::is_cancelled()));
        });
        pool.task().name("parent").execute(parent).unwrap();
        pool.wait_idle();
        assert_eq!(log.entries(), ["parent", "child", "Ok(false) true", "bystander"]);
    }

    fn a_timed_join_or_another_pools_worker_only_waits() {
        let (pool, other) = (sized(1..=1, 8).build().unwrap(), Pool::single());
        let parent = with!(pool => move || pool.submit(thread_name).unwrap().join_timeout(secs(1)).unwrap_err());
        let child = pool.submit(parent).unwrap().join().unwrap();
        assert_eq!(promptly(child), "pool-1");

        let gate = occupy(&pool, 1);
        let queued = pool.submit(thread_name).unwrap();
        let joiner = other.submit(|| queued.join()).unwrap();
        sim::settle();
        gate.open();
        assert_eq!(promptly(joiner).unwrap(), "pool-1");
    }

    fn running_on_join_can_be_turned_off() {
        let pool = sized(2..=2, 8).run_on_join(false).build().unwrap();
        let gate = occupy(&pool, 1);
        let parent = pool.submit(with!(pool => move || pool.submit(thread_name).unwrap().join())).unwrap();
        sim::settle();
        gate.open();
        assert_eq!(promptly(parent).unwrap(), "pool-1");
    }

    fn a_task_wakes_its_latest_waker() {
        let (pool, gate) = (Pool::single(), Gate::new());
        let mut awaited = Polled::pending(pool.submit(gate.task()).unwrap());
        assert!(awaited.poll().is_pending());
        gate.open();
        sim::settle();
        assert_eq!(awaited.finish(), Ok(()));
    }

    fn a_promise_ends_its_task_whatever_becomes_of_it() {
        let [(kept, completed), (dropped, broken), (unwanted, cancelled)] = [(); 3].map(|()| task::promise());
        kept.complete(7);
        drop(dropped);
        assert!(cancelled.cancel() && unwanted.is_cancelled());
        unwanted.complete(8);
        let results = task::join_all([completed, broken, cancelled]);
        assert_eq!(results, [Ok(7), Err(TaskError::ShutDown), Err(TaskError::Cancelled)]);
    }
}

#[tokio::test]
async fn one_runtime_thread_can_feed_a_full_pool_and_its_tasks() {
    let (pool, inputs) = (
        sized(1..=1, 0).build().unwrap(),
        shiftwork::Queue::bounded(0),
    );
    let call = || {
        let (pool, inputs) = (pool.handle(), inputs.clone());
        tokio::spawn(async move {
            pool.submit_async(move || inputs.take())
                .await
                .unwrap()
                .await
        })
    };
    let calls: Vec<_> = (0..50).map(|_| call()).collect();
    for input in 1..=50 {
        inputs.put_async(input).await.unwrap();
    }
    let mut sum = 0;
    for call in calls {
        sum += call.await.unwrap().unwrap().unwrap();
    }
    assert_eq!(sum, 1275);
}

#[cfg(feature = "tracing")]
#[test]
fn a_task_runs_in_its_submitters_span() {
    use tracing::{Span, dispatcher};

    let dispatch = tracing::Dispatch::new(tracing_subscriber::registry());
    let pool = sized(1..=1, 8)
        .spawner(with!(dispatch => move |thread, work| {
            thread.spawn(with!(dispatch => move || dispatcher::with_default(&dispatch, || work.run())))
        }))
        .build()
        .unwrap();
    let spans = Log::new();
    let note =
        with!(spans => move || spans.push(Span::current().metadata().map(|span| span.name())));
    dispatcher::with_default(&dispatch, || {
        tracing::info_span!("executed").in_scope(|| pool.execute(note.clone()).unwrap());
        tracing::info_span!("submitted").in_scope(|| pool.submit(note.clone()).unwrap());
        pool.execute(note).unwrap();
    });
    pool.terminate();
    assert_eq!(spans.entries(), [Some("executed"), Some("submitted"), None]);
}
