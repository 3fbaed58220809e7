//! Several processes on one database.

use std::sync::{Arc, Barrier};

use shiftwork_store::testing::Scratch;

use super::*;
use crate::retention::Purge;

on_both_stores!(
    a_lone_send_dispatches_only_its_own_messages,
    a_lone_send_gives_way_to_a_serve,
    processes_share_the_rate_and_repeat_nothing,
    a_send_that_outlasts_the_lease_is_not_taken_over,
);

fn a_lone_send_dispatches_only_its_own_messages(database: &str) {
    let main = cmpp();
    let mut process = Process::open(database, &gateway("main", &main, ""));
    process.send_all(drafts(3, Priority::Urgent, Some("other")));
    process.send_all(drafts(1, Priority::Normal, Some("mine")));
    let mine = process.send_all(drafts(3, Priority::Normal, None))[1];

    for scope in [Scope::Message(mine), Scope::Campaign("mine".into())] {
        process.dispatch(scope.clone());
        eventually("its messages", || {
            process.service.remaining(&scope).unwrap().active == 0
        });
        process.dispatcher = None;
    }
    assert_eq!(texts(&main.accepted()), ["normal 1", "mine 0"]);
    assert_eq!(
        process
            .service
            .remaining(&Scope::Everything)
            .unwrap()
            .active,
        5
    );
}

fn a_lone_send_gives_way_to_a_serve(database: &str) {
    let main = cmpp();
    let settings = gateway("main", &main, "rate = 100");
    let mut send = Process::open(database, &settings);
    send.send_all(drafts(100, Priority::Bulk, Some("mine")));
    send.dispatch(Scope::Campaign("mine".into()));
    eventually("sending to start", || !main.accepted().is_empty());

    let serve = Process::serve(database, &settings);
    eventually("the handover", || {
        serve.service.is_dispatching() && !send.service.is_dispatching()
    });
    serve.wait_for_count(100, Status::Delivered);
    assert_each_once(&main.accepted(), 100);
    drop(serve);
    eventually("the way back", || send.service.is_dispatching());
}

/// On SQLite one of them dispatches. On PostgreSQL all do, and reports reach any of them.
fn processes_share_the_rate_and_repeat_nothing(database: &str) {
    let faults = Faults {
        cross_reports: true,
        early_reports: 0.5,
        ..Faults::default()
    };
    let main = simulator(Family::Smpp, faults);
    let settings = gateway("main", &main, "rate = 200\nwindow = 2");
    let processes = [(); 3].map(|()| Process::serve(database, &settings));
    let start = Instant::now();
    for (process, name) in processes.iter().zip(["a", "b", "c"]) {
        process.send_all(drafts(100, Priority::Normal, Some(name)));
    }

    processes[0].wait_for_count(300, Status::Delivered);
    assert!(start.elapsed() >= Duration::from_millis(294 * 5));
    assert_each_once(&main.accepted(), 300);
}

fn a_send_that_outlasts_the_lease_is_not_taken_over(database: &str) {
    let main = cmpp();
    main.script([Reaction::Late(Duration::from_secs(3))]);
    let settings = gateway(
        "main",
        &main,
        "window = 1\n[retry]\nlease = \"2s\"\nunknown_after = \"10ms\"",
    );
    let stopping = Process::serve(database, &settings);
    stopping.send_all(drafts(10, Priority::Normal, None));
    eventually("the slow send", || main.stats().submitted > 0);
    let other = Process::serve(database, &settings);
    drop(stopping);

    other.wait_for_count(10, Status::Delivered);
    assert_each_once(&main.accepted(), 10);
    assert_eq!(other.count("sms_history WHERE attempts = 1"), 10);
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/interop postgres"]
fn postgres_is_purged_in_small_steps_by_one_process_at_a_time() {
    let (scratch, main) = (Scratch::postgres(), cmpp());
    let settings = format!("retention = \"1d\"\n{}", gateway("main", &main, ""));
    let process = Process::serve(scratch.location(), &settings);
    process.send_all(drafts(250, Priority::Normal, None));
    process.wait_for_count(250, Status::Delivered);
    let (store, other) = (
        process.service.store(),
        Process::open(scratch.location(), &settings),
    );
    store.step_clock(48 * 3600 * 1000);
    let mut purge = Purge::new(process.service.clone());

    let both = Arc::new(Barrier::new(2));
    let with_test = both.clone();
    let other_is_purging = other.service.store().write(move |tx| {
        assert!(tx.try_lock("sms_retention")?);
        with_test.wait();
        with_test.wait();
        Ok(())
    });
    both.wait();
    let step = purge.step();
    both.wait();
    other_is_purging.wait().unwrap();
    assert_eq!((step.unwrap(), process.count("sms_history")), (false, 250));

    for left in [150, 50, 0] {
        purge.step().unwrap();
        assert_eq!(process.count("sms_history"), left);
    }
}
