//! The virtual clock itself.

use std::sync::Barrier;
use std::thread;
use std::time::Instant;

use shiftwork::{Inbox, Pool, Queue, Schedule, TaskError, Timer, sim, time};

use crate::support::*;

#[track_caller]
fn assert_mentions(report: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| report.contains(part)), "{report}");
}

sim_tests! {
    fn a_year_passes_at_once() {
        let pool = Pool::fixed(2);
        let task = pool.submit(|| time::sleep(YEAR)).unwrap();
        takes(secs(0), sim::settle);
        takes(YEAR, || task.join().unwrap());
    }

    fn time_stands_still_while_a_worker_computes_and_moves_once_it_waits() {
        let (pool, log) = (Pool::single(), Log::new());
        pool.execute(with!(log => move || {
            // To the virtual clock, this is computing.
            thread::sleep(millis(50));
            log.push("computed");
            time::sleep(secs(2));
            log.push("slept");
        })).unwrap();
        time::sleep(secs(1));
        log.push("caller");
        pool.terminate();
        assert_eq!(log.timed(), [("computed", secs(0)), ("caller", secs(1)), ("slept", secs(2))]);
    }

    fn time_does_not_jump_while_a_wake_up_is_on_its_way() {
        let ((ping, pings), (pong, pongs)) = (Queue::bounded(0).split(), Queue::bounded(0).split());
        let timer = Timer::new();
        timer.repeat(Schedule::fixed_rate(millis(1)), || ()).unwrap();
        sim::spawn(move || pings.iter().try_for_each(|number| pong.put(number)));
        takes(secs(0), || {
            for number in 0..1000 {
                ping.put(number).unwrap();
                assert_eq!(pongs.take_timeout(secs(1)), Ok(number));
            }
        });
    }

    fn a_spawned_threads_panic_is_its_result() {
        assert!(matches!(sim::spawn(fail::<()>).join(), Err(TaskError::Panicked(_))));
    }
}

#[test]
fn a_deadlock_is_reported_with_each_thread_and_what_it_waits_for() {
    let report = panic_message(|| {
        sim::run(|| {
            let pool = sized(1..=1, 8).build().unwrap();
            sim::spawn(|| Inbox::new().run_one());
            pool.submit(|| Queue::<()>::unbounded().take())
                .unwrap()
                .join()
        })
    });
    assert_mentions(
        &report,
        &[
            "deadlock",
            &format!("{} waits for a task's result", thread_name()),
            "pool-1 waits for an item in a queue",
            file!(),
            "waits for a job in an inbox",
        ],
    );
}

#[test]
fn a_deadlock_in_a_scope_or_a_destructor_is_reported_too() {
    let never = || Gate::new().wait();
    let in_scope = panic_message(|| {
        sim::run(|| {
            Pool::single().scope(|scope| {
                scope.execute(never);
                sim::settle();
            });
        });
    });
    assert_mentions(&in_scope, &["deadlock", "a scope's tasks"]);
    let in_drop = panic_message(|| sim::run(|| Pool::single().execute(never).unwrap()));
    assert_mentions(&in_drop, &["deadlock", "a pool's threads to end"]);
}

#[test]
fn a_thread_left_waiting_at_the_end_is_reported() {
    let report = panic_message(|| sim::run(|| drop(sim::spawn(|| time::sleep(YEAR)))));
    assert_mentions(&report, &["left waiting", "a sleep to end"]);
}

#[test]
fn a_periodic_timer_cannot_hide_a_hang_for_ever() {
    let report = panic_message(|| {
        sim::Builder::new().max_jumps(100).run(|| {
            let timer = Timer::builder().name("ticker").build();
            timer.repeat(Schedule::fixed_rate(secs(1)), || ()).unwrap();
            Gate::new().wait();
        });
    });
    assert_mentions(&report, &["100 jumps", "100s", "ticker waits"]);
}

#[test]
fn a_tests_own_panic_comes_through_and_the_thread_can_run_again() {
    let message = panic_message(|| {
        sim::run(|| {
            let pool = Pool::single();
            occupy(&pool, 1);
            fail::<()>();
        });
    });
    assert_eq!((message.as_str(), sim::run(|| 7)), ("on purpose", 7));
}

#[test]
fn several_clocks_run_beside_the_real_one() {
    let meeting = Barrier::new(3);
    thread::scope(|scope| {
        for years in [1, 2] {
            let meeting = &meeting;
            scope.spawn(move || {
                sim::run(|| {
                    takes(years * YEAR, || {
                        time::sleep(years * YEAR);
                        meeting.wait();
                        meeting.wait();
                    });
                });
            });
        }
        meeting.wait();
        let (before, now) = (Instant::now(), time::now());
        time::sleep(millis(5));
        let slept = before.elapsed();
        meeting.wait();
        assert!(now - before <= slept && slept >= millis(5));
    });
}

#[test]
fn the_helpers_say_when_they_are_misplaced() {
    assert_mentions(&panic_message(sim::settle), &["not inside sim::run"]);
    assert_mentions(&panic_message(|| sim::run(|| sim::run(|| ()))), &["nested"]);
}
