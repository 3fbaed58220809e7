//! Waiting for several tasks.

use shiftwork::task::{self, Completions, NoSuccess};
use shiftwork::{Pool, PoolHandle, Task, TaskError, time};

use crate::support::*;

/// A task that gives `value` after some seconds, or stops early if it is cancelled.
fn after<T: Send + 'static>(pool: &PoolHandle, seconds: u64, value: T) -> Task<T> {
    pool.submit(move || task::sleep(secs(seconds)).map_or_else(|_| fail(), |()| value))
        .unwrap()
}

type Attempt = Result<u8, &'static str>;

sim_tests! {
    fn join_all_keeps_the_order_and_one_failure_stops_nothing() {
        let pool = Pool::fixed(3);
        let tasks = [after(&pool, 2, 'a'), pool.submit(fail).unwrap(), after(&pool, 1, 'c')];
        let results = takes(secs(2), || task::join_all(tasks));
        assert!(matches!(results[..], [Ok('a'), Err(TaskError::Panicked(_)), Ok('c')]));
        assert_eq!(task::join_all(Vec::<Task<()>>::new()), []);
    }

    fn join_all_submits_a_lazy_iterators_tasks_before_it_waits() {
        let pool = Pool::fixed(3);
        takes(secs(1), || task::join_all((0..3).map(|_| after(&pool, 1, ()))));
    }

    fn a_timed_join_all_cancels_the_stragglers() {
        let pool = Pool::fixed(2);
        let tasks = [(60, 'a'), (1, 'b'), (60, 'c'), (0, 'd')].map(|(seconds, value)| after(&pool, seconds, value));
        let results = takes(secs(5), || task::join_all_timeout(tasks, secs(5)));
        let cancelled = || Err(TaskError::Cancelled);
        assert_eq!(results, [cancelled(), Ok('b'), cancelled(), cancelled()]);
        takes(secs(0), || pool.terminate());
    }

    fn the_first_success_wins_and_the_rest_are_cancelled() {
        let pool = Pool::fixed(3);
        let tasks: [Task<Attempt>; 3] = [after(&pool, 60, Ok(1)), after(&pool, 1, Err("no")), after(&pool, 2, Ok(3))];
        assert_eq!(takes(secs(2), || task::first_success(tasks)), Ok(3));
        takes(secs(0), || pool.terminate());
    }

    fn first_success_says_why_there_is_none() {
        let pool = Pool::fixed(2);
        assert_eq!(task::first_success(Vec::<Task<Attempt>>::new()), Err(NoSuccess::NoTasks));
        let failing: [Task<Attempt>; 2] = [after(&pool, 2, Err("last")), after(&pool, 1, Err("first"))];
        assert_eq!(task::first_success(failing), Err(NoSuccess::Failed("last")));
        let panicking = [pool.submit(fail::<Attempt>).unwrap()];
        assert!(matches!(task::first_success(panicking), Err(NoSuccess::Task(TaskError::Panicked(_)))));
        let slow: [Task<Attempt>; 1] = [after(&pool, 60, Ok(1))];
        assert_eq!(takes(secs(5), || task::first_success_timeout(slow, secs(5))), Err(NoSuccess::TimedOut));
        takes(secs(0), || pool.terminate());
    }

    fn first_success_on_the_only_worker_does_not_starve_its_tasks() {
        let pool = Pool::single();
        let parent = with!(pool => move || task::first_success([after(&pool, 1, Err("no")), after(&pool, 1, Ok(2))]));
        assert_eq!(pool.submit(parent).unwrap().join(), Ok(Ok(2)));
    }

    fn first_success_on_a_worker_is_not_held_up_by_a_loser() {
        let pool = Pool::fixed(2);
        pool.execute(|| time::sleep(secs(1))).unwrap();
        let parent = pool.submit(with!(pool => move || {
            task::first_success::<u8, ()>([after(&pool, 3600, Ok(1)), after(&pool, 1, Ok(2))])
        }));
        assert_eq!(takes(secs(2), || parent.unwrap().join()), Ok(Ok(2)));
    }

    fn completions_come_in_the_order_that_tasks_finish() {
        let pool = Pool::fixed(3);
        let mut tasks: Completions<_> = [30, 10, 20].map(|seconds| after(&pool, seconds, seconds)).into_iter().collect();
        assert_eq!(takes(secs(5), || tasks.next_timeout(secs(5))), None);
        assert_eq!(takes(secs(5), || tasks.next()), Some((1, Ok(10))));
        assert_eq!((tasks.push(after(&pool, 1, 11)), tasks.len()), (3, 3));
        assert_eq!(tasks.collect::<Vec<_>>(), [(3, Ok(11)), (2, Ok(20)), (0, Ok(30))]);
    }

    fn completions_report_expiry_on_time_and_cancellation_at_once() {
        let pool = Pool::single();
        let mut tasks = Completions::new();
        tasks.push(after(&pool, 60, ()));
        tasks.push(pool.task().deadline(time::now() + secs(3)).submit(|| ()).unwrap());
        assert_eq!(takes(secs(3), || tasks.next()), Some((1, Err(TaskError::Expired))));
        tasks.cancel_all();
        assert_eq!(tasks.collect::<Vec<_>>(), [(0, Err(TaskError::Cancelled))]);
    }
}
