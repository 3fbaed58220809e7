//! Unknown outcomes, delivery reports and inbound messages.

use super::*;
use crate::service::Change;
use crate::storage::write::evidence_clock;

on_both_stores!(
    a_late_answer_makes_an_unknown_message_sent,
    a_report_settles_a_write_that_a_cut_left_open,
    a_shared_account_settles_nothing_by_recipient,
    a_write_with_no_evidence_is_repeated_and_marked,
    a_held_message_is_repeated_only_on_request,
    time_logged_out_does_not_count,
    two_nodes_do_not_count_the_same_time_twice,
    a_message_is_not_touched_while_it_waits_for_evidence,
    early_and_repeated_reports_on_other_connections_all_match,
    ids_match_in_another_base_and_when_reused,
    an_old_report_says_nothing_of_a_new_use_of_its_id,
    a_report_after_a_restart_finds_its_part,
    the_bill_agrees_with_the_gateway_after_faults,
    inbound_parts_are_joined_once,
    a_keyword_stops_bulk_messages_that_already_wait,
);

const SOON: &str = "[retry]\nunknown_after = \"100ms\"\n";

fn without_reports() -> Faults {
    Faults {
        lost_reports: 1.0,
        ..Faults::default()
    }
}

fn a_late_answer_makes_an_unknown_message_sent(database: &str) {
    let main = simulator(Family::Smpp, without_reports());
    main.script([Reaction::Late(Duration::from_millis(1500))]);
    let process = Process::serve(
        database,
        &gateway("main", &main, "response_timeout = \"500ms\""),
    );
    let id = process.send(draft(TO, "slow"));

    process.wait_for(id, Status::Sent);
    assert_eq!(process.service.gateways().unwrap()[0].unanswered, 1);
    assert_eq!(
        (main.stats().submitted, process.field(id, "attempts")),
        (1, 1)
    );
    assert!(!process.field::<bool>(id, "possible_duplicate"));
}

fn a_report_settles_a_write_that_a_cut_left_open(database: &str) {
    let main = cmpp();
    main.script([Reaction::CutAfter, Reaction::Accept, Reaction::CutAfter]);
    let process = Process::serve(
        database,
        &format!("region = \"CN\"\n{}", gateway("main", &main, "")),
    );
    let id = process.send(draft(TO, &three_parts()));

    process.wait_for(id, Status::Delivered);
    assert_each_once(&main.accepted(), 3);
    assert!(!process.field::<bool>(id, "possible_duplicate"));
    assert_eq!(process.count("sms_stray_report"), 0);
}

fn a_shared_account_settles_nothing_by_recipient(database: &str) {
    let main = cmpp();
    main.script([Reaction::CutAfter]);
    let process = Process::serve(
        database,
        &gateway("main", &main, "settle_by_recipient = false"),
    );
    let id = process.send(draft(TO, "whose report is it?"));

    eventually("the report", || process.count("sms_stray_report") == 1);
    assert_eq!(process.status(id), Status::Unknown);
}

fn a_write_with_no_evidence_is_repeated_and_marked(database: &str) {
    let main = smpp();
    main.script([Reaction::CutBefore]);
    let process = Process::serve(database, &gateway("main", &main, SOON));
    let id = process.send(draft(TO, "lost"));

    process.wait_for(id, Status::Delivered);
    assert!(process.field::<bool>(id, "possible_duplicate"));
    let outcomes = process.column::<String>("SELECT outcome FROM sms_parts ORDER BY outcome");
    assert_eq!(outcomes, ["accepted", "unknown"]);
}

fn a_held_message_is_repeated_only_on_request(database: &str) {
    let main = smpp();
    main.script([Reaction::CutBefore]);
    let process = Process::serve(
        database,
        &gateway("main", &main, &format!("{SOON}unknown = \"hold\"")),
    );
    let id = process.send(draft(TO, "held"));

    for scope in [Scope::Message(id), Scope::Everything] {
        eventually("the hold", || {
            process.service.remaining(&scope).unwrap().stalled == 1
        });
    }
    assert_eq!(
        process.service.cancel(id).unwrap(),
        Change::TooLate(Status::Unknown)
    );
    assert!(main.accepted().is_empty());
    assert_eq!(process.service.retry(id).unwrap(), Change::Done);
    process.wait_for(id, Status::Delivered);
    assert!(process.field::<bool>(id, "possible_duplicate"));
}

fn time_logged_out_does_not_count(database: &str) {
    let (main, other) = (cmpp(), cmpp());
    let settings = gateway("other", &other, "prefixes = [\"139\"]") + &gateway("main", &main, SOON);
    let process = Process::serve(database, &settings);
    eventually("the login", || main.stats().connections == 1);
    main.set_faults(Faults {
        refuse_logins: true,
        ..Faults::default()
    });
    main.script([Reaction::CutAfter]);
    let id = process.send(draft(TO, "its report waits at the gateway"));

    process.wait_for(id, Status::Unknown);
    // A whole wait begins and ends on a gateway that is logged in.
    other.script([Reaction::CutBefore]);
    process.wait_for(
        process.send(draft("13900139000", "lost")),
        Status::Delivered,
    );
    assert!(process.field::<i64>(id, "evidence_deadline") >= 100);
    let running = "SELECT gateway FROM sms_evidence_clock WHERE reading > 0";
    assert_eq!(process.column::<String>(running), ["other"]);
}

fn two_nodes_do_not_count_the_same_time_twice(database: &str) {
    let process = Process::open(database, "");
    let tick =
        |tx: &mut shiftwork_store::Tx| evidence_clock::tick(tx, "main", Duration::from_millis(200));
    let twice = (process.service.store()).write(move |tx| tick(tx).and_then(|()| tick(tx)));
    twice.wait().unwrap();
    assert_eq!(
        process.column::<i64>("SELECT reading FROM sms_evidence_clock"),
        [200]
    );
}

fn a_message_is_not_touched_while_it_waits_for_evidence(database: &str) {
    let main = smpp();
    main.script([Reaction::CutBefore]);
    let process = Process::serve(
        database,
        &gateway("main", &main, "[retry]\nunknown_after = \"1h\""),
    );
    let id = process.send(draft(TO, "lost"));
    process.wait_for(id, Status::Unknown);
    let revision = process.field::<i64>(id, "revision");

    eventually("a second to be counted", || {
        process.count("sms_evidence_clock WHERE reading > 1000") == 1
    });
    assert_eq!(process.field::<i64>(id, "revision"), revision);
}

fn early_and_repeated_reports_on_other_connections_all_match(database: &str) {
    let faults = Faults {
        delay: Duration::from_millis(10),
        early_reports: 0.5,
        repeated_reports: 0.5,
        undelivered: 0.3,
        cross_reports: true,
        ..Faults::default()
    };
    let main = simulator(Family::Smpp, faults);
    let process = Process::serve(database, &gateway("main", &main, "connections = 3"));
    process.send_all((0..100).map(|_| draft(TO, &three_parts())).collect());

    eventually("every report", || {
        process.count("sms_parts WHERE report IS NOT NULL") == 300
    });
    let lost =
        "sms_history WHERE id IN (SELECT message_id FROM sms_parts WHERE report = 'undelivered')";
    let lost = process.count(lost);
    assert!((1..100).contains(&lost));
    process.wait_for_count(lost, Status::Undelivered);
    process.wait_for_count(100 - lost, Status::Delivered);
    assert_eq!(process.count("sms_stray_report"), 0);
}

fn ids_match_in_another_base_and_when_reused(database: &str) {
    let faults = Faults {
        early_reports: 1.0,
        delay: Duration::from_millis(50),
        ..Faults::default()
    };
    let main = simulator(Family::Smpp, faults);
    let same_id = |_| Reaction::AcceptAs {
        answer: "1c2d3e4f".into(),
        report: "0472727119".into(),
    };
    main.script((0..3).map(same_id));
    let more = "window = 1\nsmpp.receipt_ids = \"hex-decimal\"";
    let process = Process::serve(database, &gateway("main", &main, more));
    process.send_all(drafts(3, Priority::Normal, None));
    process.wait_for_count(3, Status::Delivered);
}

fn an_old_report_says_nothing_of_a_new_use_of_its_id(database: &str) {
    let main = smpp();
    let ids = |answer: &str, report: &str| Reaction::AcceptAs {
        answer: answer.into(),
        report: report.into(),
    };
    main.script([ids("1", "2"), ids("2", "3")]);
    let process = Process::serve(database, &gateway("main", &main, ""));
    for strays in [1, 2] {
        let id = process.send(draft(TO, "its report has another id"));
        process.wait_for(id, Status::Sent);
        eventually("the report", || process.count("sms_stray_report") == strays);
        std::thread::sleep(Duration::from_millis(5));
    }
    assert_eq!(process.count("sms_history WHERE status = 'sent'"), 2);
}

fn a_report_after_a_restart_finds_its_part(database: &str) {
    let main = simulator(
        Family::Cmpp,
        Faults {
            report_delay: Duration::from_millis(500),
            ..Faults::default()
        },
    );
    let settings = gateway("main", &main, "");
    let process = Process::serve(database, &settings);
    let id = process.send(draft(TO, "hello"));
    eventually("the part", || !main.accepted().is_empty());
    drop(process);

    Process::serve(database, &settings).wait_for(id, Status::Delivered);
    eventually("the acknowledgement", || main.stats().unacknowledged == 0);
}

fn the_bill_agrees_with_the_gateway_after_faults(database: &str) {
    let faults = Faults {
        throttle: 0.05,
        error: 0.05,
        refuse: 0.03,
        disconnect: 0.01,
        ..Faults::default()
    };
    let main = simulator(Family::Smpp, faults);
    let retry = "[retry]\nunknown_after = \"100ms\"\nbackoff = \"5ms\"\nmax_attempts = 50";
    let process = Process::serve(database, &gateway("main", &main, retry));
    let mut messages = drafts(150, Priority::Normal, None);
    for message in messages.iter_mut().step_by(2) {
        message.text = three_parts();
    }
    process.send_all(messages);

    eventually("the end", || process.count("sms_history") == 150);
    let accepted = main.accepted();
    let billed = process.count("sms_parts WHERE outcome = 'accepted'");
    assert!((billed..=process.count("sms_parts")).contains(&accepted.len()));
    let unmarked = "SELECT recipient || ' ' || parts FROM sms_history
                    WHERE status IN ('sent', 'delivered') AND NOT possible_duplicate";
    for row in process.column::<String>(unmarked) {
        let (to, parts) = row.split_once(' ').unwrap();
        assert_eq!(
            accepted.iter().filter(|it| it.to == to).count().to_string(),
            parts
        );
    }
}

fn inbound_parts_are_joined_once(database: &str) {
    for main in [cmpp(), smpp()] {
        let name = main.settings().protocol.to_string();
        let process = Process::serve(database, &gateway(&name, &main, "connections = 2"));
        let long = format!("{}{}{}", "一".repeat(67), "二".repeat(67), "三😀");
        main.send_inbound_parts(TO, "10690001", &long, &[3, 1, 1, 2, 3]);
        main.send_inbound(TO, "10690001", "yes");
        main.send_inbound(TO, "10690001", "yes");

        eventually("the acknowledgements", || main.stats().unacknowledged == 0);
        let select =
            format!("SELECT text FROM sms_inbound WHERE gateway = '{name}' ORDER BY length(text)");
        assert_eq!(process.column::<String>(&select), ["yes", "yes", &long]);
    }
}

fn a_keyword_stops_bulk_messages_that_already_wait(database: &str) {
    let main = cmpp();
    let settings = format!(
        "opt_out_keywords = [\"STOP\", \"TD\"]\n{}",
        gateway("main", &main, "")
    );
    let process = Process::serve(database, &settings);
    let bulk = |to| Draft {
        priority: Priority::Bulk,
        ..draft(to, "sale")
    };
    process
        .service
        .pause(&crate::service::Target::Service)
        .unwrap();
    let ids = process.send_all(vec![bulk(TO), draft(TO, "your order"), bulk("13900139000")]);
    main.send_inbound("8613800138000", "10690001", " ｔｄ。");
    main.send_inbound("13900139000", "10690001", "do not stop");
    eventually("the replies", || process.count("sms_inbound") == 2);
    process
        .service
        .resume(&crate::service::Target::Service)
        .unwrap();

    process.wait_for_count(2, Status::Delivered);
    process.wait_for(ids[0], Status::Failed);
    assert_eq!(process.field::<String>(ids[0], "error_code"), "opted_out");
}
