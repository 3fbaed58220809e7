//! Tasks made from tasks, shared results, time limits and `block_on`.

use std::sync::Arc;

use shiftwork::task::{self, Cancelled, promise};
use shiftwork::{Inbox, Platform, Pool, Queue, RejectReason, Task, TaskError, Timer, sim, time};

use crate::support::*;

fn ready<T: Send + 'static>(value: T) -> Task<T> {
    let (promise, task) = promise();
    promise.complete(value);
    task
}

#[track_caller]
fn message<T>(task: Task<T>) -> String {
    match task.join() {
        Err(TaskError::Panicked(panic)) => panic.message().unwrap().to_owned(),
        _ => panic!("the task did not panic"),
    }
}

sim_tests! {
    fn a_step_runs_where_its_task_completes_or_where_it_is_posted() {
        let (pool, other) = (sized(1..=1, 8).build().unwrap(), sized(1..=1, 8).name("other").build().unwrap());
        let note = |mut names: Vec<String>| {
            names.push(thread_name());
            names
        };
        let gate = occupy(&pool, 1);
        let chain = pool.submit(Vec::new).unwrap().apply(note).apply_on(other.handle(), note).apply(note);
        gate.open();
        sim::settle();
        assert_eq!(promptly(chain.apply(note)), ["pool-1", "other-1", "other-1", &thread_name()]);
    }

    fn no_thread_waits_between_the_steps() {
        let (pool, timer) = (Pool::single(), Timer::new());
        let later = with!(timer => move |n: u32| timer.submit_after(secs(1), move || n + 1).unwrap());
        let chains: Vec<_> = (0..100).map(|n| pool.submit(move || n).unwrap().compose(later.clone()).compose(later.clone())).collect();
        assert!(takes(secs(2), || task::join_all(chains)).into_iter().eq((2..102).map(Ok)));
    }

    fn an_error_passes_down_and_drops_the_steps_unrun() {
        let (pool, captured) = (Pool::single(), Arc::new(()));
        let step = || with!(captured => move |()| -> () { panic!("{captured:?} ran") });
        let chain = pool.submit(fail).unwrap().apply(step()).apply_on(pool.handle(), step()).compose(|()| ready(()));
        assert_eq!((message(chain.combine(ready(7))).as_str(), Arc::strong_count(&captured)), ("on purpose", 1));
    }

    fn a_panic_in_a_step_ends_that_steps_task_and_nothing_else() {
        let pool = sized(1..=1, 8).build().unwrap();
        let start = || pool.submit(|| time::sleep(secs(1))).unwrap();
        let chains = [
            start().apply(|()| fail()),
            start().apply_on(pool.handle(), |()| fail()),
            start().compose(|()| fail()),
            start().apply(|()| panic!("first")).recover(|_| fail::<()>()),
        ];
        assert_eq!(chains.map(message), ["on purpose"; 4]);
        assert_eq!(promptly(pool.submit(thread_name).unwrap()), "pool-1");
    }

    fn recover_gets_any_error_and_leaves_a_value_alone() {
        let recovered = |task: Task<String>| task.recover(|error| error.to_string()).join().unwrap();
        assert_eq!(recovered(ready("value".to_owned())), "value");
        let (_, broken) = promise();
        assert_eq!(recovered(broken), "whatever was to complete the task was shut down or dropped");
        let (_promise, task) = promise();
        task.cancel();
        assert_eq!(recovered(task), "the task was cancelled");
    }

    fn a_refused_step_ends_with_the_reason() {
        let pool = sized(1..=1, 0).build().unwrap();
        let gate = occupy(&pool, 1);
        assert_eq!(ready(()).apply_on(pool.handle(), |()| ()).join(), Err(TaskError::Dropped));
        pool.shutdown();
        assert_eq!(ready(()).apply_on(pool.handle(), |()| ()).join(), Err(TaskError::ShutDown));
        gate.open();
        let inbox = Inbox::new();
        let posted = ready(()).apply_on(inbox.handle(), |()| ());
        drop(inbox);
        assert_eq!(posted.join(), Err(TaskError::ShutDown));
    }

    fn a_cancel_reaches_the_work_at_whichever_stage_it_is() {
        let (pool, log) = (Pool::fixed(2), Log::new());
        let work = with!(log => move |()| log.push(task::sleep(YEAR)));
        let submit = with!(pool, work => move |()| pool.submit(move || work(())).unwrap());
        let slow_start = || pool.submit(|| time::sleep(secs(1))).unwrap();
        let chains: [&dyn Fn() -> Task<()>; 5] = [
            &|| submit.clone()(()),
            &|| slow_start().apply(work.clone()),
            &|| slow_start().apply_on(pool.handle(), work.clone()),
            &|| slow_start().compose(submit.clone()),
            &|| submit.clone()(()).combine(ready(())).apply(drop),
        ];
        for (number, chain) in chains.iter().enumerate() {
            let chain = chain().recover(|_| panic!("recovered")).apply(|()| ());
            pass(secs(2));
            assert!(chain.cancel());
            assert_eq!(chain.join(), Err(TaskError::Cancelled));
            sim::settle();
            assert_eq!(log.entries(), vec![Err(Cancelled); number + 1]);
        }
        assert_eq!(pool.stats().panicked, 0);
    }

    fn a_task_that_a_step_gives_after_the_cancel_is_cancelled_too() {
        let (pool, (inner, inner_task)) = (Pool::single(), promise::<()>());
        let chain = pool.submit(|| time::sleep(secs(1))).unwrap().compose(|()| {
            time::sleep(secs(2));
            inner_task
        });
        pass(secs(2));
        assert!(chain.cancel());
        pass(secs(1));
        assert!(inner.is_cancelled());
    }

    fn combine_ends_at_the_first_error_and_cancels_the_other() {
        let pool = Pool::fixed(2);
        let after = |seconds| pool.submit(move || task::sleep(secs(seconds)).map(|()| seconds)).unwrap();
        assert_eq!(takes(secs(2), || after(2).combine(after(1)).join()), Ok((Ok(2), Ok(1))));
        let failing = || after(1).apply(|_| fail::<()>());
        assert_eq!(takes(secs(1), || message(after(60).combine(failing()))), "on purpose");
        assert_eq!(takes(secs(1), || message(failing().combine(after(60)))), "on purpose");
        takes(secs(0), || pool.terminate());
    }

    fn a_later_deadline_is_heard_once_the_task_with_the_first_has_started() {
        let pool = Pool::single();
        let gate = occupy(&pool, 1);
        let within = |limit| pool.task().deadline(time::now() + secs(limit));
        let long = within(1).submit(|| task::sleep(YEAR)).unwrap();
        let both = long.combine(within(2).submit(|| ()).unwrap()).apply(drop);
        gate.open();
        assert_eq!(takes(secs(2), || both.join()), Err(TaskError::Expired));
    }

    fn a_worker_that_joins_a_branch_runs_the_shared_task_and_a_joiner_hears_its_deadline() {
        let pool = Pool::single();
        let parent = pool.submit(with!(pool => move || {
            pool.submit(|| 6).unwrap().share().task().apply(|n| n * 7).join()
        }));
        assert_eq!(promptly(parent.unwrap()), Ok(42));

        let gate = occupy(&pool, 1);
        let late = pool.task().deadline(time::now() + secs(3)).submit(|| ());
        let branch = late.unwrap().share().task();
        assert_eq!(takes(secs(3), || branch.join()), Err(TaskError::Expired));
        gate.open();
    }

    fn completions_hear_a_later_deadline_of_a_combined_task() {
        let pool = Pool::single();
        let gate = occupy(&pool, 1);
        let within = |limit| pool.task().deadline(time::now() + secs(limit));
        let long = within(1).submit(|| task::sleep(YEAR)).unwrap();
        let mut results = task::Completions::new();
        results.push(long.combine(within(2).submit(|| ()).unwrap()).apply(drop));
        gate.open();
        assert_eq!(takes(secs(2), || results.next()), Some((0, Err(TaskError::Expired))));
    }

    fn a_time_limit_on_a_branch_frees_a_worker_whose_shared_task_waits_for_its_key() {
        let (pool, timer, gate) = (Pool::fixed(2), Timer::new(), Gate::new());
        pool.task().key(()).execute(gate.task()).unwrap();
        sim::settle();
        let shared = pool.task().key(()).submit(|| ()).unwrap().share();
        let branch = shared.task().cancel_after(&timer, secs(1)).unwrap();
        let joined = pool.submit(|| branch.join()).unwrap();
        assert_eq!(takes(secs(1), || joined.join()), Ok(Err(TaskError::Cancelled)));
        gate.open();
        assert_eq!(shared.join(), Ok(()));
    }

    fn branches_that_part_and_meet_again_and_again_are_each_followed_once() {
        let pool = Pool::fixed(2);
        let first = pool.submit(|| time::sleep(secs(1))).unwrap();
        sim::settle();
        let last = (0..100).fold(first, |task, _| {
            let shared = task.share();
            shared.task().combine(shared.task()).apply(drop)
        });
        let joined = pool.submit(|| last.join()).unwrap();
        assert_eq!(takes(secs(1), || joined.join()), Ok(Ok(())));
    }

    fn a_deadline_is_heard_on_time_through_a_chain() {
        let pool = Pool::single();
        let gate = occupy(&pool, 1);
        let doomed = || pool.task().deadline(time::now() + secs(3)).submit(|| ()).unwrap().apply(|()| ());
        let chain = pool.submit(|| ()).unwrap().combine(doomed());
        assert_eq!(takes(secs(3), || chain.join()), Err(TaskError::Expired));
        assert_eq!(takes(secs(3), || doomed().share().join()), Err(TaskError::Expired));
        gate.open();
    }

    fn a_worker_that_joins_a_chain_runs_the_queued_tasks_behind_it() {
        let pool = Pool::single();
        let parent = with!(pool => move || {
            let number = with!(pool => move |n: u32| pool.submit(move || n).unwrap());
            let sum = number(1).combine(number(2)).compose(with!(number => move |(a, b)| number(a + b)));
            (sum.apply(|sum| sum * 10).join(), number(4).share().join())
        });
        assert_eq!(promptly(pool.submit(parent).unwrap()), (Ok(30), Ok(4)));
    }

    fn a_step_may_complete_and_join_other_chains_however_deeply() {
        fn nest(depth: u32) -> u32 {
            if depth == 0 { 0 } else { ready(()).apply(move |()| nest(depth - 1) + 1).join().unwrap() }
        }
        assert_eq!(nest(40), 40);
        let inner_has_ended = ready(()).apply(|()| ready(()).apply(|()| ()).is_finished());
        assert_eq!(inner_has_ended.join(), Ok(true));
    }

    fn every_waiter_of_a_shared_task_gets_its_result() {
        let (promise, task) = promise();
        let shared = task.share();
        let threads = [(); 3].map(|()| blocked(with!(shared => move || shared.join())));
        let (future, branch, unwanted) = (Polled::pending(shared.clone()), shared.task(), shared.task());
        assert_eq!(takes(secs(1), || shared.join_timeout(secs(1))), None);
        assert!(unwanted.cancel() && !promise.is_cancelled());
        promise.complete(7);
        assert_eq!(threads.map(promptly), [Ok(7), Ok(7), Ok(7)]);
        assert_eq!([future.finish(), branch.join(), shared.join(), shared.task().join()], [Ok(7), Ok(7), Ok(7), Ok(7)]);
    }

    fn a_shared_panic_keeps_its_payload_for_the_first_and_its_message_for_all() {
        let shared = Pool::single().submit(fail::<()>).unwrap().share();
        let Err(TaskError::Panicked(first)) = shared.join() else { panic!("it panicked") };
        assert_eq!(first.into_payload().downcast_ref(), Some(&"on purpose"));
        assert_eq!(message(shared.task()), "on purpose");
    }

    fn cancelling_a_shared_task_reaches_the_work_and_every_waiter() {
        let (promise, task) = promise::<()>();
        let shared = task.share();
        let waiter = blocked(with!(shared => move || shared.join()));
        assert!(shared.cancel() && promise.is_cancelled());
        assert_eq!(promptly(waiter), Err(TaskError::Cancelled));
    }

    fn a_time_limit_cancels_the_work_even_if_the_timers_own_pool_is_stuck() {
        let platform = Platform::with_workers(|workers| workers.threads(1..=1)).unwrap();
        let slow = platform.submit(|| task::sleep(YEAR)).unwrap().cancel_after(&platform.timer(), secs(5)).unwrap();
        assert_eq!(takes(secs(5), || slow.join()), Err(TaskError::Cancelled));
        takes(secs(0), || platform.terminate());
    }

    fn a_time_limit_is_freed_by_an_early_end_and_a_refusal_hands_the_task_back() {
        let (timer, (promise, task)) = (Timer::new(), promise());
        let limited = task.cancel_after(&timer, YEAR).unwrap();
        assert_eq!(timer.stats().pending, 1);
        promise.complete(7);
        assert_eq!((timer.stats().pending, limited.join()), (0, Ok(7)));
        timer.shutdown();
        let refused = ready(8).cancel_after(&timer, YEAR).unwrap_err();
        assert_eq!((refused.reason(), refused.into_inner().join()), (RejectReason::ShutDown, Ok(8)));
    }

    fn cancel_if_queued_leaves_a_running_task_alone() {
        let pool = Pool::single();
        let [running, queued] = [(); 2].map(|()| pool.submit(|| task::sleep(secs(1))).unwrap());
        sim::settle();
        assert_eq!([running.cancel_if_queued(), queued.canceller().cancel_if_queued(), queued.cancel_if_queued()], [false, true, false]);
        assert_eq!(task::join_all([running, queued]), [Ok(Ok(())), Err(TaskError::Cancelled)]);
        assert_eq!(pool.stats().cancelled, 1);
    }

    fn block_on_waits_in_virtual_time_and_survives_a_blocking_call_in_its_future() {
        let (timer, queue) = (Timer::new(), Queue::bounded(1));
        timer.after(secs(1), with!(queue => move || queue.put(7).unwrap())).unwrap();
        let mut take = Box::pin(queue.take_async());
        let woken_while_blocked = std::future::poll_fn(|cx| {
            let poll = take.as_mut().poll(cx);
            time::sleep(secs(2));
            poll
        });
        assert_eq!(takes(secs(4), || task::block_on(woken_while_blocked)), Ok(7));
    }
}

/// On a stack far too small for recursion.
fn on_a_small_stack(test: impl FnOnce() + Send + 'static) {
    let thread = std::thread::Builder::new().stack_size(256 << 10);
    thread.spawn(test).unwrap().join().unwrap();
}

#[test]
fn a_chain_of_a_million_needs_no_stack() {
    on_a_small_stack(|| {
        let (start, first) = promise();
        let last = (0..1_000_000).fold(first, |task, _| task.apply(|n: u32| n + 1));
        start.complete(0);
        assert_eq!(last.join(), Ok(1_000_000));
    });
}

#[test]
fn no_kind_of_chain_needs_a_stack_to_finish_fail_or_be_cancelled() {
    const LINKS: u32 = 10_000;

    fn count_down(left: u32) -> Task<u32> {
        match left {
            0 => ready(0),
            _ => ready(()).compose(move |()| count_down(left - 1)),
        }
    }

    on_a_small_stack(|| {
        let links: [fn(Task<u32>) -> Task<u32>; 4] = [
            |task| task.compose(ready),
            |task| task.combine(ready(())).apply(|(n, ())| n),
            |task| task.recover(|_| fail()),
            |task| task.share().task(),
        ];
        for (kind, link) in links.into_iter().enumerate() {
            let chain = || {
                let (start, first) = promise();
                (start, (0..LINKS).fold(first, |task, _| link(task)))
            };
            let (start, last) = chain();
            start.complete(7);
            assert_eq!(last.join(), Ok(7));
            let (_, broken) = chain();
            assert!(broken.join().is_err());
            let (start, last) = chain();
            assert!(last.cancel());
            assert_eq!(start.is_cancelled(), kind < 3);
        }
        assert_eq!(count_down(LINKS).join(), Ok(0));
    });
}

#[test]
fn a_branch_does_not_run_inside_its_sibling() {
    on_a_small_stack(|| {
        let (start, first) = promise();
        let (shared, settings) = (first.share(), ready(7).share());
        let lock = Arc::new(std::sync::Mutex::new(()));
        let branch = |_| {
            shared.task().apply(with!(settings, lock => move |()| {
                let _held = lock.try_lock().expect("no sibling holds it");
                ready(6).apply(|n| n).join().unwrap() * settings.join().unwrap()
            }))
        };
        let branches = Vec::from_iter((0..10_000).map(branch));
        start.complete(());
        assert!(branches.into_iter().all(|it| it.join() == Ok(42)));
    });
}

#[test]
fn branches_that_nobody_waits_for_are_let_go() {
    #[derive(Default)]
    struct Counted(Arc<std::sync::atomic::AtomicUsize>);

    impl Clone for Counted {
        fn clone(&self) -> Self {
            self.0.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
            Self(self.0.clone())
        }
    }

    let (end, ended) = promise::<Counted>();
    let (shared, value) = (ended.share(), Counted::default());
    let (kept, clones) = (shared.task().apply(drop), value.0.clone());
    for _ in 0..1000 {
        drop(shared.task());
        shared.task().apply(drop).cancel();
    }
    end.complete(value);
    assert_eq!(kept.join(), Ok(()));
    assert!(clones.load(std::sync::atomic::Ordering::Relaxed) < 20);
}
