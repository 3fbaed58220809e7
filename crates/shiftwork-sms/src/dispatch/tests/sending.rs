//! Windows, rates, priorities, routes and retries.

use super::*;
use crate::service::{GatewayState, Target};

on_both_stores!(
    every_part_goes_out_once_and_is_reported,
    the_window_is_never_passed,
    the_rate_counts_parts_and_throttling_costs_nothing,
    only_the_missing_part_is_sent_after_a_restart,
    an_urgent_message_overtakes_a_backlog,
    campaigns_share_a_gateway,
    the_longest_prefix_wins_and_equals_share,
    a_healthy_gateway_covers_for_its_equals,
    waiting_messages_follow_a_change_of_routes,
    attempts_run_out_and_are_revived,
    a_run_of_refusals_pauses_the_gateway,
    bad_numbers_pause_nothing,
    scheduled_messages_wait_and_stale_ones_expire,
    a_stop_finishes_what_is_in_flight,
    a_stop_finishes_a_long_text_that_the_rate_holds_back,
    steps_of_the_clock_neither_stall_nor_hurry_a_gateway,
);

fn every_part_goes_out_once_and_is_reported(database: &str) {
    let gateways = [cmpp(), smpp()];
    let settings = gateway("a", &gateways[0], "connections = 2") + &gateway("b", &gateways[1], "");
    let process = Process::serve(database, &settings);
    let mut messages = drafts(300, Priority::Normal, None);
    for message in messages.iter_mut().step_by(3) {
        message.text = three_parts();
    }
    process.send_all(messages);

    process.wait_for_count(300, Status::Delivered);
    assert_each_once(&gateways.each_ref().map(Simulator::accepted).concat(), 500);
    assert_eq!(process.count("sms_parts WHERE report = 'delivered'"), 500);
    assert_eq!(
        process.count("sms_history WHERE attempts = 1 AND NOT possible_duplicate"),
        300
    );
}

fn the_window_is_never_passed(database: &str) {
    let pace = Duration::from_millis(5);
    let slow = simulator(
        Family::Smpp,
        Faults {
            pace,
            ..Faults::default()
        },
    );
    let process = Process::serve(database, &gateway("main", &slow, "window = 4"));
    process.send_all(drafts(100, Priority::Normal, None));

    process.wait_for_count(100, Status::Delivered);
    assert_each_once(&slow.accepted(), 100);
    assert!(slow.stats().most_unanswered <= 4);
}

fn the_rate_counts_parts_and_throttling_costs_nothing(database: &str) {
    let main = smpp();
    main.script([Reaction::Accept, Reaction::Throttle, Reaction::Throttle]);
    let process = Process::serve(database, &gateway("main", &main, "rate = 40"));
    let start = Instant::now();
    process.send_all(
        (0..20)
            .map(|n| draft(&format!("139{n:08}"), &three_parts()))
            .collect(),
    );

    process.wait_for_count(20, Status::Delivered);
    assert!(start.elapsed() >= Duration::from_millis(60 * 25));
    assert_each_once(&main.accepted(), 60);
    assert_eq!(process.count("sms_history WHERE attempts = 1"), 20);
}

fn only_the_missing_part_is_sent_after_a_restart(database: &str) {
    let first = simulator(
        Family::Cmpp,
        Faults {
            throttle: 1.0,
            ..Faults::default()
        },
    );
    first.script([Reaction::Accept, Reaction::Accept]);
    let process = Process::serve(database, &gateway("first", &first, ""));
    let id = process.send(draft(TO, &three_parts()));
    eventually("part 3 to be throttled", || first.stats().submitted > 2);
    drop(process);

    let other = cmpp();
    let process = Process::serve(
        database,
        &(gateway("other", &other, "") + &gateway("first", &first, "")),
    );
    eventually("the other gateway", || other.stats().connections == 1);
    first.set_faults(Faults::default());
    process.wait_for(id, Status::Delivered);
    let parts: Vec<_> = first
        .accepted()
        .iter()
        .map(|it| (it.part, it.reference))
        .collect();
    assert_eq!(parts, [1, 2, 3].map(|part| (part, parts[0].1)));
    assert_eq!(other.stats().submitted, 0);
}

fn an_urgent_message_overtakes_a_backlog(database: &str) {
    let main = cmpp();
    let process = Process::serve(database, &gateway("main", &main, "rate = 20\nwindow = 4"));
    process.send_all(drafts(1000, Priority::Bulk, Some("sale")));
    eventually("the backlog to start", || !main.accepted().is_empty());

    let id = process.send(Draft {
        priority: Priority::Urgent,
        ..draft(TO, "code")
    });
    let stored_by = process.service.store().read(|tx| Ok(tx.now())).unwrap();
    process.wait_for(id, Status::Delivered);
    // On PostgreSQL a claim that began before the code was stored may commit after it.
    let begun = process.count(&format!("sms_write WHERE written_at <= {stored_by}"));
    let place = texts(&main.accepted()).iter().position(|&it| it == "code");
    assert!(place.unwrap() <= begun, "{place:?}, {begun}");
}

fn campaigns_share_a_gateway(database: &str) {
    let main = cmpp();
    let mut process = Process::open(database, &gateway("main", &main, ""));
    process.send_all(drafts(500, Priority::Bulk, Some("large")));
    process.send_all(drafts(10, Priority::Bulk, Some("small")));
    process.dispatch(Scope::Everything);

    eventually("a hundred parts", || main.accepted().len() >= 100);
    assert!(texts(&main.accepted())[..100].contains(&"small 9"));
}

fn the_longest_prefix_wins_and_equals_share(database: &str) {
    let [rest, codes, left, right] = [(); 4].map(|()| smpp());
    let settings = [
        gateway("rest", &rest, ""),
        gateway(
            "codes",
            &codes,
            "prefixes = [\"1390\"]\npriorities = [\"urgent\"]",
        ),
        gateway("left", &left, "prefixes = [\"139\"]\nrate = 50"),
        gateway("right", &right, "prefixes = [\"44\", \"139\"]\nrate = 50"),
    ];
    let process = Process::serve(database, &settings.concat());
    let is_up = |it: &crate::service::GatewayStatus| it.state == GatewayState::Up;
    eventually("logins", || {
        process.service.gateways().unwrap().iter().all(is_up)
    });
    process.send(draft(TO, "elsewhere"));
    process.send_all(drafts(1, Priority::Urgent, None));
    process.send_all(drafts(40, Priority::Normal, None));

    process.wait_for_count(42, Status::Delivered);
    assert_eq!(texts(&rest.accepted()), ["elsewhere"]);
    assert_eq!(texts(&codes.accepted()), ["urgent 0"]);
    assert!(!left.accepted().is_empty() && !right.accepted().is_empty());
}

fn a_healthy_gateway_covers_for_its_equals(database: &str) {
    let refusing = simulator(
        Family::Cmpp,
        Faults {
            refuse_logins: true,
            ..Faults::default()
        },
    );
    let throttling = simulator(
        Family::Smpp,
        Faults {
            throttle: 1.0,
            ..Faults::default()
        },
    );
    let healthy = cmpp();
    let settings = [
        gateway("refusing", &refusing, ""),
        gateway("throttling", &throttling, ""),
        gateway("healthy", &healthy, ""),
    ];
    let process = Process::serve(database, &settings.concat());
    let healthy_one = Target::Gateway("healthy".into());
    assert!(process.service.pause(&healthy_one).unwrap());
    process.send_all(drafts(100, Priority::Normal, None));
    eventually("the troubles to show", || {
        let gateways = process.service.gateways().unwrap();
        [gateways[0].state, gateways[1].state]
            == [GatewayState::LoginRefused, GatewayState::Throttled]
    });
    process.service.resume(&healthy_one).unwrap();

    process.wait_for_count(100, Status::Delivered);
    assert_each_once(&healthy.accepted(), 100);
    assert_eq!(process.count("sms_history WHERE attempts = 1"), 100);
}

fn waiting_messages_follow_a_change_of_routes(database: &str) {
    let [old, wide, narrow] = [(); 3].map(|()| smpp());
    let before = Process::open(
        database,
        &gateway("old", &old, "prefixes = [\"13\", \"44\"]"),
    );
    for to in ["13800138000", "13900139000", "447700900123"] {
        before.send(draft(to, to));
    }
    let settings = gateway("wide", &wide, "prefixes = [\"13\"]")
        + &gateway("narrow", &narrow, "prefixes = [\"139\", \"4\"]");
    let process = Process::serve(database, &settings);

    process.wait_for_count(3, Status::Delivered);
    assert_eq!(texts(&wide.accepted()), ["13800138000"]);
}

fn attempts_run_out_and_are_revived(database: &str) {
    let main = simulator(
        Family::Smpp,
        Faults {
            error: 1.0,
            ..Faults::default()
        },
    );
    let retry =
        "[retry]\nmax_attempts = 2\nbackoff = \"10ms\"\nrevive_every = \"50ms\"\nmax_revivals = 2";
    let process = Process::serve(database, &gateway("main", &main, retry));
    let normal = process.send(draft(TO, "revived twice"));
    let urgent = process.send(Draft {
        priority: Priority::Urgent,
        ..draft(TO, "never revived")
    });

    process.wait_for_count(2, Status::Failed);
    assert_eq!(
        [normal, urgent].map(|id| process.field::<u32>(id, "attempts")),
        [6, 2]
    );
    assert_eq!(main.stats().submitted, 8);
    assert_eq!(process.count("sms_parts"), 0);
}

fn a_run_of_refusals_pauses_the_gateway(database: &str) {
    let main = cmpp();
    main.script((0..5).map(|_| Reaction::Status(150)));
    let settings = gateway("main", &main, "pause_after_refusals = 5\nwindow = 1");
    let process = Process::serve(database, &settings);
    process.send_all(drafts(50, Priority::Normal, None));

    let reason = || process.service.gateways().unwrap().remove(0).pause_reason;
    eventually("the pause", || reason().is_some());
    assert!(reason().unwrap().contains("refused 5 in a row"));
    eventually("the run's messages to be queued again", || {
        process.count("sms_message WHERE status = 'queued' AND attempts = 0") == 50
    });
    assert_eq!(main.stats().submitted, 5);

    process
        .service
        .resume(&Target::Gateway("main".into()))
        .unwrap();
    process.wait_for_count(50, Status::Delivered);
}

fn bad_numbers_pause_nothing(database: &str) {
    let main = cmpp();
    main.script((0..30).map(|_| Reaction::Status(13)));
    let process = Process::serve(database, &gateway("main", &main, ""));
    process.send_all(drafts(30, Priority::Normal, None));
    process.wait_for_count(30, Status::Failed);
    assert!(process.service.pauses().unwrap().is_empty());
}

fn scheduled_messages_wait_and_stale_ones_expire(database: &str) {
    let (main, down) = (
        cmpp(),
        simulator(
            Family::Smpp,
            Faults {
                refuse_logins: true,
                ..Faults::default()
            },
        ),
    );
    let settings = gateway("main", &main, "") + &gateway("down", &down, "prefixes = [\"44\"]");
    let process = Process::serve(database, &settings);
    let soon = Timestamp::now() + Duration::from_secs(1);
    let expires_at = Some(soon);
    let stale = process.send(Draft {
        expires_at,
        ..draft("447700900123", "stale")
    });
    let later = process.send(Draft {
        send_at: Some(soon),
        ..draft(TO, "later")
    });

    process.wait_for(later, Status::Delivered);
    assert!(main.accepted()[0].at.as_millisecond() >= soon.as_millisecond());
    process.wait_for(stale, Status::Expired);
    assert_eq!(process.field::<u32>(stale, "attempts"), 0);
}

fn a_stop_finishes_what_is_in_flight(database: &str) {
    let delay = Duration::from_millis(50);
    let main = simulator(
        Family::Cmpp,
        Faults {
            delay,
            ..Faults::default()
        },
    );
    let mut process = Process::serve(database, &gateway("main", &main, ""));
    process.send_all(drafts(200, Priority::Normal, None));
    eventually("sending to start", || main.stats().submitted > 0);
    process.dispatcher = None;

    assert_eq!(
        process.count("sms_message WHERE status IN ('sending', 'unknown')"),
        0
    );
    assert_eq!(process.count("sms_history"), main.accepted().len());
    process.dispatch(Scope::Everything);
    process.wait_for_count(200, Status::Delivered);
    assert_each_once(&main.accepted(), 200);
}

fn a_stop_finishes_a_long_text_that_the_rate_holds_back(database: &str) {
    let main = cmpp();
    let mut process = Process::serve(database, &gateway("main", &main, "rate = 5"));
    let id = process.send(draft(TO, &"长".repeat(67 * 4)));
    eventually("the first part", || !main.accepted().is_empty());
    process.dispatcher = None;

    assert_each_once(&main.accepted(), 4);
    assert!(process.field::<Option<i64>>(id, "sent_at").is_some());
}

fn steps_of_the_clock_neither_stall_nor_hurry_a_gateway(database: &str) {
    const HOUR: i64 = 3600 * 1000;
    let main = cmpp();
    let process = Process::serve(database, &gateway("main", &main, "rate = 40"));
    let start = Instant::now();
    process.send_all(drafts(45, Priority::Normal, None));
    for (accepted, step) in [(10, -HOUR), (25, 24 * HOUR)] {
        eventually("headway", || main.accepted().len() >= accepted);
        process.service.store().step_clock(step);
    }
    process.wait_for_count(45, Status::Delivered);
    assert!(start.elapsed() >= Duration::from_millis(38 * 25));
    assert_each_once(&main.accepted(), 45);
}

/// On PostgreSQL a commit has a connection to itself, and does not wait for another write.
#[test]
fn answers_join_a_commit_that_waits_for_the_writer() {
    let (scratch, main) = (shiftwork_store::testing::Scratch::sqlite(), smpp());
    let process = Process::serve(
        scratch.location(),
        &gateway("main", &main, "reports = false"),
    );
    eventually("the login", || {
        process.service.gateways().unwrap()[0].state == GatewayState::Up
    });
    main.stall(Duration::from_secs(3600));
    process.send_all(drafts(8, Priority::Normal, None));
    eventually("the writes", || process.count("sms_write") == 8);

    let (held, release) = (
        shiftwork::Queue::unbounded(),
        shiftwork::Queue::<()>::unbounded(),
    );
    let (tell, released) = (held.clone(), release.clone());
    let held_up = (process.service.store()).write(move |_| Ok((tell.put(()), released.take())));
    held.take().unwrap();
    main.stall(Duration::ZERO);
    eventually("the answers", || {
        process.service.gateways().unwrap()[0].accepted == 8
    });
    release.close();
    drop(held_up);
    process.wait_for_count(8, Status::Sent);
    // The last may have been counted a moment before it could join.
    assert!(process.count("(SELECT DISTINCT sent_at FROM sms_message) commits") <= 2);
}
