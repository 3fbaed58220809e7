//! Fallbacks, weights, held refusals, and what a message says that it waits for.

use super::*;
use crate::service::{GatewayState, Target};
use crate::storage::read::WaitingFor;

on_both_stores!(
    a_standby_takes_over_while_the_link_is_down_and_hands_back,
    only_urgent_messages_leave_before_fallback_after,
    a_throttling_gateway_gives_way,
    a_code_that_meets_a_fault_tries_another_gateway_at_once,
    a_failing_gateway_is_given_little_until_it_is_well,
    a_retry_leaves_a_gateway_that_is_unable_and_is_cut_anew,
    a_message_with_an_accepted_part_never_moves,
    an_open_write_moves_only_when_it_is_resent_and_is_marked,
    equals_share_by_weight,
    an_empty_balance_fails_nothing,
    a_lone_refusal_is_held_across_a_restart_and_then_fails,
    a_short_run_of_refusals_goes_to_the_fallback,
    a_message_says_what_it_waits_for,
    codes_do_not_wait_for_links_that_a_reload_replaces,
    a_reload_changes_the_weights,
    what_waits_for_a_gateway_that_is_removed_goes_to_another,
    a_retry_leaves_a_dead_gateway_that_has_lost_its_route,
);

const AT_ONCE: &str = "fallback = [\"spare\"]\nfallback_after = \"0s\"";
const PATIENT: &str = "fallback = [\"spare\"]\nfallback_after = \"1h\"";
const SLOW_RETRIES: &str = "[retry]\nbackoff = \"1h\"";

/// A first choice with `keys`, a standby, and a process that is logged in to both.
fn pair(database: &str, keys: &str, tables: &str) -> (Process, Simulator, Simulator) {
    let (main, spare) = (cmpp(), smpp());
    let standby = gateway("spare", &spare, "standby = true");
    let process = Process::serve(
        database,
        &(gateway("main", &main, keys) + &standby + tables),
    );
    process.wait_until_well();
    (process, main, spare)
}

fn faults(change: impl FnOnce(&mut Faults)) -> Faults {
    let mut faults = Faults::default();
    change(&mut faults);
    faults
}

fn take_down(gateway: &Simulator) {
    gateway.set_faults(faults(|it| it.refuse_logins = true));
    gateway.disconnect();
}

fn code(text: &str) -> Draft {
    Draft {
        priority: Priority::Urgent,
        ..draft(TO, text)
    }
}

fn main_gateway() -> Target {
    Target::Gateway("main".into())
}

impl Process {
    fn wait_until_well(&self) {
        eventually("every gateway to be well", || {
            let mut gateways = self.service.gateways_in_memory().into_iter();
            gateways.all(|it| it.state == GatewayState::Up && it.unable.is_none())
        });
    }

    fn wait_until_unable(&self, cause: &str) {
        eventually(cause, || {
            let unable = self.service.gateways_in_memory().remove(0).unable;
            unable.is_some_and(|words| words.contains(cause))
        });
    }

    #[track_caller]
    fn expect_wait(&self, id: MessageId, reason: Option<WaitingFor>) {
        let message = || self.service.records().message(id).unwrap().unwrap();
        eventually(&format!("{reason:?}"), || message().waiting_for == reason);
    }
}

fn a_standby_takes_over_while_the_link_is_down_and_hands_back(database: &str) {
    let (process, main, spare) = pair(database, AT_ONCE, "");
    let mut sent = 0;
    let mut send_twenty = || {
        process.send_all(drafts(20, Priority::Normal, None));
        sent += 20;
        process.wait_for_count(sent, Status::Delivered);
        [main.accepted().len(), spare.accepted().len()]
    };
    assert_eq!(send_twenty(), [20, 0]);
    take_down(&main);
    process.wait_until_unable("login");
    assert_eq!(send_twenty(), [20, 20]);
    main.set_faults(Faults::default());
    process.wait_until_well();
    assert_eq!(send_twenty(), [40, 20]);
}

fn only_urgent_messages_leave_before_fallback_after(database: &str) {
    let (process, _main, spare) = pair(database, PATIENT, "");
    process.service.pause(&main_gateway()).unwrap();
    let normal = process.send(draft(TO, "normal"));
    process.wait_for(process.send(code("code")), Status::Delivered);
    assert_eq!(texts(&spare.accepted()), ["code"]);
    process.expect_wait(normal, Some(WaitingFor::Pause));

    process.service.store().step_clock(3600 * 1000);
    process.wait_for(normal, Status::Delivered);
    assert_eq!(texts(&spare.accepted()), ["code", "normal"]);
}

fn a_throttling_gateway_gives_way(database: &str) {
    let (process, main, spare) = pair(database, AT_ONCE, "");
    main.set_faults(faults(|it| it.throttle = 1.0));
    process.send_all(drafts(20, Priority::Normal, None));
    process.wait_for_count(20, Status::Delivered);
    assert_each_once(&spare.accepted(), 20);
    assert_eq!(process.count("sms_history WHERE attempts = 1"), 20);
}

fn a_code_that_meets_a_fault_tries_another_gateway_at_once(database: &str) {
    let (process, main, spare) = pair(database, PATIENT, SLOW_RETRIES);
    main.script([Reaction::Error, Reaction::Error]);
    let normal = process.send(draft(TO, "normal"));
    process.expect_wait(normal, Some(WaitingFor::Retry));
    let id = process.send(code("code"));

    process.wait_for(id, Status::Delivered);
    assert_eq!(texts(&spare.accepted()), ["code"]);
    assert_eq!(process.field::<String>(id, "gateway"), "spare");
    assert_eq!(process.field::<String>(normal, "gateway"), "main");
}

fn a_failing_gateway_is_given_little_until_it_is_well(database: &str) {
    let (faulty, healthy) = (simulator(Family::Smpp, faults(|it| it.error = 1.0)), cmpp());
    let settings = gateway("faulty", &faulty, "weight = 1")
        + &gateway(
            "healthy",
            &healthy,
            "[retry]\nmax_attempts = 2\nbackoff = \"1h\"",
        );
    let process = Process::serve(database, &settings);
    process.wait_until_well();
    process.send_all(drafts(400, Priority::Urgent, None));

    process.wait_for_count(400, Status::Delivered);
    assert_each_once(&healthy.accepted(), 400);
    process.wait_until_unable("fails most");
    // Its share would be 200.
    assert!(faulty.stats().submitted < 100);

    faulty.set_faults(Faults::default());
    eventually("the gateway to be tried again", || {
        process.send_all(drafts(40, Priority::Normal, None));
        eventually("the messages to go", || process.count("outbox_items") == 0);
        faulty.accepted().len() > 20
    });
    process.wait_until_well();
}

/// CMPP takes 140 of these characters in a message, and SMPP 160.
fn of_two_parts_on_main() -> Draft {
    draft(TO, &"a".repeat(150))
}

fn a_retry_leaves_a_gateway_that_is_unable_and_is_cut_anew(database: &str) {
    let (process, main, spare) = pair(database, AT_ONCE, SLOW_RETRIES);
    main.script([Reaction::Error]);
    let id = process.send(of_two_parts_on_main());
    process.expect_wait(id, Some(WaitingFor::Retry));
    assert_eq!(process.field::<u32>(id, "parts"), 2);
    take_down(&main);
    process.wait_until_unable("login");
    process.service.store().step_clock(2 * 3600 * 1000);

    process.wait_for(id, Status::Delivered);
    assert_eq!(texts(&spare.accepted()), ["a".repeat(150)]);
    assert_eq!(
        process.count("sms_history WHERE parts = 1 AND NOT possible_duplicate"),
        1
    );
}

fn a_message_with_an_accepted_part_never_moves(database: &str) {
    let (process, main, spare) = pair(database, AT_ONCE, "[retry]\nbackoff = \"1ms\"");
    main.set_faults(faults(|it| it.throttle = 1.0));
    main.script([Reaction::Accept, Reaction::Error]);
    let id = process.send(code(&three_parts()));
    eventually("the second part to be throttled", || {
        main.stats().submitted > 2
    });
    process.service.pause(&main_gateway()).unwrap();
    process.wait_for(process.send(code("short")), Status::Delivered);
    process.expect_wait(id, Some(WaitingFor::Pause));

    main.set_faults(Faults::default());
    process.service.resume(&main_gateway()).unwrap();
    process.wait_for(id, Status::Delivered);
    assert_each_once(&main.accepted(), 3);
    assert_eq!(texts(&spare.accepted()), ["short"]);
}

fn an_open_write_moves_only_when_it_is_resent_and_is_marked(database: &str) {
    let (process, main, spare) = pair(database, AT_ONCE, "[retry]\nunknown_after = \"1ms\"");
    main.set_faults(faults(|it| it.refuse_logins = true));
    main.script([Reaction::CutBefore]);
    let id = process.send(of_two_parts_on_main());
    process.expect_wait(id, Some(WaitingFor::Evidence));
    process.wait_for(process.send(code("short")), Status::Delivered);
    assert_eq!(process.status(id), Status::Unknown);

    // Logged in, the gateway brings no evidence; paused, it cannot take the resend.
    process.service.pause(&main_gateway()).unwrap();
    main.set_faults(Faults::default());
    process.wait_for(id, Status::Delivered);
    assert_eq!(texts(&spare.accepted()), ["short", &"a".repeat(150)]);
    assert!(process.field::<bool>(id, "possible_duplicate"));
}

fn equals_share_by_weight(database: &str) {
    let (light, heavy) = (smpp(), cmpp());
    let settings = gateway("light", &light, "") + &gateway("heavy", &heavy, "weight = 3");
    let process = Process::serve(database, &settings);
    process.wait_until_well();
    for count in 1..=8 {
        process.send(draft(TO, "one by one"));
        process.wait_for_count(count, Status::Delivered);
    }
    assert!((2..=3).contains(&light.accepted().len()));

    process.send_all(drafts(392, Priority::Normal, None));
    process.wait_for_count(400, Status::Delivered);
    let share = light.accepted().len();
    assert!((88..=112).contains(&share), "{share}");

    process
        .service
        .pause(&Target::Gateway("heavy".into()))
        .unwrap();
    process.send_all(drafts(50, Priority::Normal, None));
    process.wait_for_count(450, Status::Delivered);
}

fn an_empty_balance_fails_nothing(database: &str) {
    let keys = format!("{PATIENT}\nwindow = 64\nconnections = 2");
    let (process, main, spare) = pair(database, &keys, "");
    main.set_faults(faults(|it| it.balance = Some(30)));
    let mut messages = drafts(50, Priority::Urgent, None);
    messages.extend(drafts(200, Priority::Normal, None));
    process.send_all(messages);

    eventually("the codes to go, and the rest to wait", || {
        process.count("sms_history WHERE priority = 'urgent'") == 50
            && !process.service.pauses().unwrap().is_empty()
            && process.count("sms_message WHERE status = 'sending' OR refusal_run IS NOT NULL") == 0
    });
    main.set_faults(Faults::default());
    process.service.resume(&main_gateway()).unwrap();
    process.wait_for_count(250, Status::Delivered);
    assert_each_once(&[main.accepted(), spare.accepted()].concat(), 250);
    assert!(
        texts(&spare.accepted())
            .iter()
            .all(|it| it.starts_with("urgent"))
    );
    assert_eq!(process.count("sms_history WHERE attempts = 1"), 250);
}

fn a_lone_refusal_is_held_across_a_restart_and_then_fails(database: &str) {
    let (mut process, main, spare) = pair(database, AT_ONCE, "");
    main.script([Reaction::Status(150)]);
    let id = process.send(draft(TO, "refused"));
    eventually("the refusal", || {
        process.count("sms_write WHERE outcome = 'refused'") == 1
    });
    process.dispatcher = None;
    let message = process.service.records().message(id).unwrap().unwrap();
    assert!(message.waiting_for == Some(WaitingFor::Refusal) || message.status == Status::Failed);

    process.service.store().step_clock(4000);
    process.dispatch(Scope::Everything);
    process.wait_for(id, Status::Failed);
    assert_eq!(process.field::<String>(id, "error_code"), "cmpp:150");
    assert!(process.field::<i64>(id, "finished_at - created_at") > 5000);
    assert_eq!([main.stats().submitted, spare.stats().submitted], [1, 0]);
    assert_eq!(process.count("sms_refusal_run"), 0);
}

fn a_short_run_of_refusals_goes_to_the_fallback(database: &str) {
    let (process, main, spare) = pair(database, PATIENT, "");
    main.set_faults(faults(|it| it.balance = Some(0)));
    process.send_all(drafts(8, Priority::Urgent, None));
    process.wait_for_count(8, Status::Delivered);
    assert_each_once(&spare.accepted(), 8);
    assert!(process.service.pauses().unwrap().is_empty());
}

fn a_message_says_what_it_waits_for(database: &str) {
    let (main, now) = (cmpp(), Timestamp::now());
    take_down(&main);
    let hour = now.as_second() / 3600;
    let (opens, closes) = ((hour + 3) % 24, (hour + 4) % 24);
    let settings = |prefix: &str| {
        let hours = format!("[priority.bulk]\nhours = \"{opens:02}:00-{closes:02}:00\"");
        let keys = format!("prefixes = [\"{prefix}\"]\n{hours}");
        format!("timezone = \"UTC\"\n{}", gateway("main", &main, &keys))
    };
    let process = Process::serve(database, &settings("13"));
    let plain = process.send(draft(TO, "plain"));
    let bulk = process.send_all(drafts(1, Priority::Bulk, Some("sale")))[0];
    let later = process.send(Draft {
        send_at: Some(now + Duration::from_secs(3600)),
        ..draft(TO, "later")
    });
    // Another process reads them, as a command would.
    let reader = Process::open(database, &settings("13"));
    reader.expect_wait(plain, Some(WaitingFor::Gateway));
    reader.expect_wait(bulk, Some(WaitingFor::Hours));
    reader.expect_wait(later, Some(WaitingFor::Time));
    Process::open(database, &settings("44")).expect_wait(plain, Some(WaitingFor::Route));

    let sale = Target::Campaign(crate::message::CampaignId::new(None, "sale"));
    for (target, id) in [
        (sale, bulk),
        (main_gateway(), plain),
        (Target::Service, later),
    ] {
        process.service.pause(&target).unwrap();
        reader.expect_wait(id, Some(WaitingFor::Pause));
        process.service.resume(&target).unwrap();
    }
    main.set_faults(Faults::default());
    process.wait_for(plain, Status::Delivered);
    reader.expect_wait(plain, None);
}

fn codes_do_not_wait_for_links_that_a_reload_replaces(database: &str) {
    let keys = format!("{PATIENT}\nresponse_timeout = \"1h\"");
    let (mut process, main, spare) = pair(database, &keys, "[retry]\nunknown_after = \"1ms\"");
    main.script([Reaction::Ignore]);
    let in_flight = process.send(draft(TO, "in flight"));
    eventually("the write", || main.stats().submitted == 1);
    let standby = gateway("spare", &spare, "standby = true");
    process.reload(database, &(gateway("main", &main, PATIENT) + &standby));

    let normal = process.send(draft(TO, "normal"));
    process.wait_for(process.send(code("code")), Status::Delivered);
    assert_eq!(texts(&spare.accepted()), ["code"]);
    assert_eq!(process.status(in_flight), Status::Sending);

    main.disconnect();
    process.wait_for(normal, Status::Delivered);
    process.wait_until_well();
    process.wait_for(process.send(code("next")), Status::Delivered);
    assert_eq!(texts(&spare.accepted()), ["code"]);
}

fn a_reload_changes_the_weights(database: &str) {
    let (left, right) = (smpp(), cmpp());
    let settings = |one, other| gateway("left", &left, one) + &gateway("right", &right, other);
    let mut process = Process::serve(database, &settings("weight = 3", ""));
    process.wait_until_well();
    process.send_all(drafts(200, Priority::Normal, None));
    process.wait_for_count(200, Status::Delivered);
    let before = left.accepted().len();

    process.reload(database, &settings("", "weight = 3"));
    process.send_all(drafts(200, Priority::Normal, None));
    process.wait_for_count(400, Status::Delivered);
    let after = left.accepted().len() - before;
    assert!(before >= 140 && after <= 60, "{before}, then {after}");
    assert_eq!([left.stats().logins, right.stats().logins], [1, 1]);
}

fn what_waits_for_a_gateway_that_is_removed_goes_to_another(database: &str) {
    let (old, new) = (cmpp(), smpp());
    let keys = format!("prefixes = [\"138\"]\n{SLOW_RETRIES}");
    let mut process = Process::serve(database, &gateway("old", &old, &keys));
    old.script([Reaction::Error, Reaction::CutBefore]);
    let retried = process.send(draft(TO, "retried"));
    process.expect_wait(retried, Some(WaitingFor::Retry));
    old.set_faults(faults(|it| it.refuse_logins = true));
    let in_doubt = process.send(draft(TO, "in doubt"));
    process.expect_wait(in_doubt, Some(WaitingFor::Evidence));
    let fresh = process.send(draft(TO, "fresh"));

    process.reload(database, &gateway("new", &new, ""));
    process.wait_for(fresh, Status::Delivered);
    process.service.store().step_clock(2 * 3600 * 1000);
    process.wait_for(retried, Status::Delivered);
    assert_eq!(texts(&new.accepted()), ["fresh", "retried"]);
    process.expect_wait(in_doubt, Some(WaitingFor::Operator));
}

fn a_retry_leaves_a_dead_gateway_that_has_lost_its_route(database: &str) {
    let (mut process, main, spare) = pair(database, "", SLOW_RETRIES);
    main.script([Reaction::Error]);
    let id = process.send(draft(TO, "retried"));
    process.expect_wait(id, Some(WaitingFor::Retry));
    take_down(&main);

    let standby = gateway("main", &main, "standby = true");
    process.reload(database, &(standby + &gateway("spare", &spare, "")));
    process.service.store().step_clock(2 * 3600 * 1000);
    process.wait_for(id, Status::Delivered);
    assert_eq!(texts(&spare.accepted()), ["retried"]);
}
