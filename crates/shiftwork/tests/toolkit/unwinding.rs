//! A destructor that panics while its thread unwinds would abort the process, and these tests with it.

use std::panic::resume_unwind;
use std::pin::pin;
use std::task::Context;

use shiftwork::{Executor, Inbox, Job, Pool, Queue, Rejected, TaskError, Timer, sim, task};

use crate::support::*;

fn bomb() -> OnDrop<fn()> {
    OnDrop(|| resume_unwind(Box::new("bomb")))
}

fn throw_bomb<T>() -> T {
    resume_unwind(Box::new(bomb()))
}

fn holding_bomb() -> impl FnOnce() + Send {
    let bomb = bomb();
    move || drop(bomb)
}

/// Checks that `value` can be dropped by a panic.
#[track_caller]
fn unwind_past<T>(value: T) {
    let message = panic_message(move || {
        let _dropped = value;
        fail::<()>();
    });
    assert_eq!(message, "on purpose");
}

sim_tests! {
    fn a_scope_drops_what_it_does_not_raise_before_it_unwinds() {
        let pool = Pool::fixed(2);
        let with_a_second_panic = || pool.scope(|scope| {
            scope.execute(throw_bomb);
            fail::<()>();
        });
        assert_eq!(panic_message(with_a_second_panic), "on purpose");
        let with_a_value = || pool.scope(|scope| {
            scope.execute(fail);
            bomb()
        });
        assert_eq!(panic_message(with_a_value), "on purpose");
    }

    fn a_result_or_a_payload_that_nobody_took_is_dropped_safely() {
        let pool = Pool::single();
        let tasks = (pool.submit(bomb).unwrap(), pool.submit(throw_bomb::<()>).unwrap());
        let shared = pool.submit(throw_bomb::<()>).unwrap().share();
        sim::settle();
        unwind_past((tasks, shared));
    }

    fn jobs_and_queued_items_are_dropped_safely() {
        unwind_past([Job::new(holding_bomb()), Job::new(holding_bomb())]);
        for is_split in [false, true] {
            let filled = || {
                let queue = Queue::unbounded();
                queue.put_batch([bomb(), bomb(), bomb()]).unwrap();
                (is_split.then(|| queue.split().1), queue)
            };
            unwind_past(filled());
            assert_eq!(panic_message(|| drop(filled())), "bomb");
        }
    }

    fn a_batch_whose_iterator_panics_drops_what_was_read_safely() {
        let items = (0..4).map(|number| if number < 3 { bomb() } else { fail() });
        assert_eq!(panic_message(|| Queue::unbounded().put_batch(items)), "on purpose");
    }

    fn a_handler_or_an_executor_that_panics_drops_its_job_safely() {
        struct Failing;

        impl Executor for Failing {
            fn post(&self, _job: Job) -> Result<(), Rejected<Job>> {
                fail()
            }
        }

        let pool = sized(1..=1, 0).on_full(|_job| fail()).build().unwrap();
        let gate = occupy(&pool, 1);
        assert_eq!(panic_message(|| pool.execute(holding_bomb())), "on purpose");
        gate.open();
        let timer = Timer::new();
        timer.on(Failing).after(secs(1), holding_bomb()).unwrap();
        assert_eq!(timer.submit_after(secs(2), || 7).unwrap().join(), Ok(7));
    }

    fn owners_dropped_in_a_panic_drop_their_tasks_safely() {
        let (pool, timer, inbox) = (Pool::single(), Timer::new(), Inbox::new());
        let gate = occupy(&pool, 1);
        for _ in 0..2 {
            pool.execute(holding_bomb()).unwrap();
            pool.task().key(1).execute(holding_bomb()).unwrap();
            timer.after(YEAR, holding_bomb()).unwrap();
            inbox.handle().execute(holding_bomb()).unwrap();
        }
        unwind_past((pool, timer, inbox));
        gate.open();
    }

    fn a_promise_dropped_in_a_panic_wakes_safely() {
        let (promise, task) = task::promise::<()>();
        let mut task = pin!(task);
        assert!(task.as_mut().poll(&mut Context::from_waker(&waker(fail))).is_pending());
        let (second, chained) = task::promise();
        let held = bomb();
        let chained = chained.apply(move |()| drop(held));
        unwind_past((promise, second));
        assert!(task.is_finished());
        assert_eq!(chained.join(), Err(TaskError::ShutDown));
    }

    fn map_and_for_each_drop_results_and_items_safely() {
        let pool = Pool::fixed(2);
        let results = |number| if number < 500 { bomb() } else { fail() };
        assert_eq!(panic_message(|| pool.map(0..1000, results)), "on purpose");
        let first_fails = |(number, bomb)| {
            std::mem::forget(bomb);
            assert!(number < 500, "item");
        };
        let items = || (0..1000).map(|number| (number, bomb()));
        assert_eq!(panic_message(|| pool.map(items(), first_fails)), "item");
        assert_eq!(panic_message(|| pool.for_each(items(), first_fails)), "item");
    }
}

#[test]
fn a_runs_result_is_dropped_before_its_report_is_raised() {
    let leave_a_thread = || {
        sim::spawn(|| Gate::new().wait());
        bomb()
    };
    assert!(panic_message(|| sim::run(leave_a_thread)).contains("left waiting"));
}
