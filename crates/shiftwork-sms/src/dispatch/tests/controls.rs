//! Pause, resume, cancel, retry, sending hours and erasure.

use super::*;
use crate::service::{Change, Selection, Tally, Target};
use crate::storage::write::walk::Walk;

on_both_stores!(
    a_cancel_takes_hold_within_a_window_while_urgent_messages_go_on,
    a_cancel_that_lost_its_process_is_finished,
    a_pause_survives_a_restart,
    one_message_can_be_paused_canceled_and_retried,
    a_change_to_a_message_in_flight_is_seen_with_its_answer,
    nothing_leaves_outside_its_hours,
    an_urgent_text_is_erased_once_it_is_final,
    retention_forgets_only_what_has_ended,
);

fn campaign(name: &str) -> Selection {
    Selection {
        campaign: Some(name.into()),
        ..Selection::default()
    }
}

fn a_cancel_takes_hold_within_a_window_while_urgent_messages_go_on(database: &str) {
    let delay = Duration::from_millis(100);
    let main = simulator(
        Family::Cmpp,
        Faults {
            delay,
            ..Faults::default()
        },
    );
    let process = Process::serve(database, &gateway("main", &main, "window = 8"));
    process.send_all(drafts(1200, Priority::Bulk, Some("mistake")));
    eventually("sending to start", || main.accepted().len() > 8);

    let (store, context) = (process.service.store(), process.service.context());
    let walk = Walk::cancel_campaign(store, &"mistake".into()).unwrap();
    let accepted_before = main.accepted().len();
    let urgent = process.send(Draft {
        priority: Priority::Urgent,
        ..draft(TO, "code")
    });
    process.wait_for(urgent, Status::Delivered);
    walk.finish(store, context).unwrap();

    eventually("the end", || process.count("sms_history") == 1201);
    let went_out = main.accepted().len() - 1;
    assert!(went_out <= accepted_before + 8);
    process.wait_for_count(1200 - went_out, Status::Canceled);
}

fn a_cancel_that_lost_its_process_is_finished(database: &str) {
    let main = cmpp();
    let mut process = Process::open(database, &gateway("main", &main, ""));
    process.send_all(drafts(600, Priority::Bulk, Some("mistake")));
    let store = process.service.store();
    drop(Walk::cancel_campaign(store, &"mistake".into()).unwrap());
    let long_ago = "UPDATE sms_campaign SET cancel_touched_at = 0";
    store
        .write(|tx| tx.execute(long_ago, params![]))
        .wait()
        .unwrap();
    let added = process.send(Draft {
        campaign: Some("mistake".into()),
        ..draft(TO, "added later")
    });
    process.dispatch(Scope::Everything);

    process.wait_for_count(600, Status::Canceled);
    process.wait_for(added, Status::Delivered);
    assert_eq!(texts(&main.accepted()), ["added later"]);
}

fn a_pause_survives_a_restart(database: &str) {
    let main = cmpp();
    let (settings, sale) = (gateway("main", &main, ""), Target::Campaign("sale".into()));
    let process = Process::open(database, &settings);
    assert!(!process.service.pause(&sale).unwrap());
    process.send_all(drafts(20, Priority::Urgent, Some("sale")));
    assert!(process.service.pause(&sale).unwrap());
    drop(process);

    let process = Process::serve(database, &settings);
    process.wait_for(process.send(draft(TO, "another")), Status::Delivered);
    assert_eq!(texts(&main.accepted()), ["another"]);
    eventually("the campaign to cost nothing", || {
        process.count("outbox_heads WHERE NOT parked") == 0
    });
    process.service.resume(&sale).unwrap();
    process.wait_for_count(21, Status::Delivered);
    assert_eq!(
        process.service.cancel_all(&campaign("sale")).unwrap(),
        Tally::default()
    );
}

fn one_message_can_be_paused_canceled_and_retried(database: &str) {
    let main = cmpp();
    let mut process = Process::open(database, &gateway("main", &main, ""));
    let service = process.service.clone();
    let ids = process.send_all(drafts(3, Priority::Normal, Some("three")));
    assert_eq!(service.pause_message(ids[0]).unwrap(), Change::Done);
    assert_eq!(service.cancel(ids[1]).unwrap(), Change::Done);
    assert_eq!(
        service.retry(ids[2]).unwrap(),
        Change::TooLate(Status::Queued)
    );
    assert_eq!(service.cancel(MessageId(999)).unwrap(), Change::NotFound);
    process.dispatch(Scope::Everything);

    process.wait_for(ids[2], Status::Delivered);
    assert_eq!(texts(&main.accepted()), ["three 2"]);
    assert_eq!(
        service.cancel(ids[2]).unwrap(),
        Change::TooLate(Status::Delivered)
    );
    assert_eq!(
        service.retry_all(&campaign("three")).unwrap(),
        Tally::default()
    );
    assert_eq!(service.resume_message(ids[0]).unwrap(), Change::Done);
    assert_eq!(service.retry(ids[1]).unwrap(), Change::Done);
    process.wait_for_count(3, Status::Delivered);
}

fn a_change_to_a_message_in_flight_is_seen_with_its_answer(database: &str) {
    let slow = Faults {
        delay: Duration::from_millis(200),
        ..Faults::default()
    };
    let main = simulator(Family::Cmpp, slow);
    let process = Process::serve(database, &gateway("main", &main, "reports = false"));
    let id = process.send(draft(TO, &"长".repeat(67 * 9)));
    process.wait_for(id, Status::Sending);
    assert_eq!(process.service.pause_message(id).unwrap(), Change::Done);
    let written = process.count("sms_write");

    process.wait_for(id, Status::Queued);
    main.set_faults(Faults::default());
    // The rest of a long text would go before a new one.
    process.wait_for(process.send(draft(TO, "later")), Status::Sent);
    assert_eq!(main.accepted().len(), written + 1);
    assert_eq!(process.service.resume_message(id).unwrap(), Change::Done);
    process.wait_for(id, Status::Sent);
    assert_each_once(&main.accepted(), 9 + 1);
}

fn nothing_leaves_outside_its_hours(database: &str) {
    let main = simulator(
        Family::Smpp,
        Faults {
            error: 1.0,
            ..Faults::default()
        },
    );
    let hour = Timestamp::now().in_tz("Asia/Shanghai").unwrap().hour();
    let open_from = |hours_ahead: i8| {
        let [from, until] = [0, 4].map(|it| (hour + hours_ahead + it).rem_euclid(24));
        let rules = format!(
            "[retry]\nbackoff = \"200ms\"\nmax_attempts = 50\n[priority.bulk]\nhours = \"{from:02}:00-{until:02}:00\""
        );
        format!(
            "timezone = \"Asia/Shanghai\"\n{}",
            gateway("main", &main, &rules)
        )
    };
    let process = Process::serve(database, &open_from(-1));
    process.send(Draft {
        priority: Priority::Bulk,
        ..draft(TO, "to be retried")
    });
    eventually("an attempt", || main.stats().submitted > 0);
    drop(process);

    main.set_faults(Faults::default());
    let process = Process::serve(database, &open_from(3));
    process.send(Draft {
        priority: Priority::Bulk,
        ..draft(TO, "new")
    });
    // The retry is now due, so the claim that takes the next message has room for all three.
    process.service.store().step_clock(60_000);
    process.wait_for(process.send(draft(TO, "any time")), Status::Delivered);
    assert_eq!(process.count("sms_message WHERE status = 'queued'"), 2);
    assert_eq!(texts(&main.accepted()), ["any time"]);
    drop(process);
    Process::serve(database, &open_from(-1)).wait_for_count(3, Status::Delivered);
}

fn an_urgent_text_is_erased_once_it_is_final(database: &str) {
    let main = cmpp();
    main.script([Reaction::Refuse]);
    let process = Process::serve(
        database,
        &gateway("main", &main, "[priority.urgent]\nerase_text = true"),
    );
    let refused = process.send_all(drafts(2, Priority::Urgent, None))[0];
    process.send(draft(TO, "kept"));

    process.wait_for_count(2, Status::Delivered);
    assert!(texts(&main.accepted()).contains(&"urgent 1"));
    assert_eq!(
        process.column::<String>("SELECT text FROM sms_history ORDER BY id"),
        ["", "", "kept"]
    );
    assert_eq!(
        process.service.retry(refused).unwrap(),
        Change::TooLate(Status::Failed)
    );
}

fn retention_forgets_only_what_has_ended(database: &str) {
    let main = cmpp();
    let process = Process::serve(database, &gateway("main", &main, ""));
    let send_at = Some(Timestamp::now() + Duration::from_secs(3600));
    let ids = process.send_all(vec![
        draft(TO, "now"),
        Draft {
            send_at,
            ..draft(TO, "later")
        },
    ]);
    process.wait_for(ids[0], Status::Delivered);

    let forgotten = process
        .service
        .store()
        .write(move |tx| crate::storage::write::history::delete(tx, &ids));
    assert_eq!(forgotten.wait().unwrap(), 1);
    assert_eq!(
        (process.count("sms_message"), process.count("sms_write")),
        (1, 0)
    );
}
