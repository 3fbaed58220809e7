//! What a pool shows of itself.

use std::time::Duration;

use shiftwork::pool::WorkerState;
use shiftwork::{Histogram, Pool, sim, time};

use crate::support::*;

#[track_caller]
fn assert_percentile(histogram: &Histogram, percent: f64, exact: Duration) {
    let shown = histogram.percentile(percent).unwrap();
    assert!(
        exact <= shown && shown <= exact + exact / 16,
        "{shown:?} for {exact:?}"
    );
}

sim_tests! {
    fn active_queued_and_completed_add_up_to_the_tasks_accepted() {
        let pool = sized(2..=2, 3).build().unwrap();
        let gate = occupy(&pool, 5);
        for expected in [(2, 3, 0), (2, 2, 1), (2, 1, 2), (2, 0, 3), (1, 0, 4), (0, 0, 5)] {
            let stats = pool.stats();
            assert_eq!((stats.active, stats.queued, stats.completed), expected);
            gate.let_one_through();
            sim::settle();
        }
    }

    fn waiting_and_running_times_have_percentiles() {
        let pool = Pool::single();
        (0..10).for_each(|_| pool.execute(|| time::sleep(secs(1))).unwrap());
        pool.wait_idle();
        let first = pool.stats();
        assert_eq!((first.run.count(), first.run.sum(), first.wait.sum()), (10, secs(10), secs(45)));
        assert_percentile(&first.wait, 50.0, secs(4));
        assert_percentile(&first.wait, 99.0, secs(9));

        pool.submit(|| time::sleep(millis(5))).unwrap().join().unwrap();
        assert_percentile(&pool.stats().run.since(&first.run), 99.0, millis(5));
    }

    fn sampled_times_stand_for_all_the_tasks() {
        let pool = Pool::single();
        (0..20_000).for_each(|_| pool.execute(|| ()).unwrap());
        pool.wait_idle();
        assert!(pool.stats().run.count().abs_diff(20_000) < 400);
    }

    fn each_worker_shows_its_state_its_task_and_the_time_in_it() {
        let pool = sized(2..=2, 8).build().unwrap();
        pool.task().name("export").execute(|| time::sleep(secs(10))).unwrap();
        pool.task().name("brief").execute(|| ()).unwrap();
        pass(secs(3));
        let shown: Vec<_> = pool.workers().into_iter().map(|w| (w.name, w.state, w.task, w.running_for)).collect();
        let expected = [
            ("pool-1".to_owned(), WorkerState::Running, Some("export".to_owned()), Some(secs(3))),
            ("pool-2".to_owned(), WorkerState::Idle, None, None),
        ];
        assert_eq!(shown, expected);
    }

    fn a_stuck_task_is_reported_once_and_on_time() {
        let reports = Log::new();
        let pool = sized(1..=1, 8)
            .on_stuck(secs(5), with!(reports => move |worker| reports.push((worker.task.clone(), worker.running_for))))
            .build()
            .unwrap();
        for (name, seconds) in [("quick", 4), ("also quick", 4), ("stuck", 60)] {
            pool.task().name(name).execute(move || time::sleep(secs(seconds))).unwrap();
        }
        pool.terminate();
        assert_eq!(reports.timed(), [((Some("stuck".to_owned()), Some(secs(5))), secs(13))]);
        assert_eq!(pool.stats().stuck_after, Some(secs(5)));
    }
}

#[test]
fn a_task_is_counted_and_its_worker_free_before_its_result_shows() {
    let pool = Pool::single();
    for done in 1..=5_000 {
        let panics = done % 2 == 0;
        let _ = pool
            .submit(move || {
                if panics {
                    fail()
                }
            })
            .unwrap()
            .join();
        let stats = pool.stats();
        assert_eq!(
            (stats.completed, stats.panicked, stats.active),
            (done, done / 2, 0)
        );
    }
}
