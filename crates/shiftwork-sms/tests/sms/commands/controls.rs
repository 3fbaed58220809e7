//! `pause`, `resume`, `cancel`, `retry` and `optout`.

use super::*;
use crate::support::eventually;

const CODE: [&str; 7] = [
    "send",
    "--to",
    "13900139000",
    "--text",
    "1234",
    "--priority",
    "urgent",
];

#[test]
fn a_cancel_lets_at_most_one_window_more_out_and_urgent_messages_go_on() {
    const WINDOW: usize = 8;
    let (site, gateway) =
        site_with_gateway(&["--delay", "50ms"], "", &format!("window = {WINDOW}"));
    let _server = site.serve(&[]);
    site.write("sale.csv", short_csv(3000));
    let mut send = site.spawn(&["send", "--file", "sale.csv"]);
    let gone = || {
        gateway
            .accepted()
            .iter()
            .filter(|part| part["text"] == "Hi")
            .count()
    };
    eventually("the campaign to run", || {
        (gone() > 2 * WINDOW).then_some(())
    });
    site.run(&CODE).success();

    site.run(&["cancel", "--campaign", "sale"]).success();
    let at_cancel = gone();
    site.run(&CODE).success();
    send.wait().exits(1);
    assert!(
        gone() <= at_cancel + WINDOW && gone() < 3000,
        "{at_cancel}, then {}",
        gone()
    );
    assert_eq!(
        status(&site, &["--campaign", "sale"])["counts"]["canceled"],
        3000 - gone()
    );
    assert_eq!(gateway.accepted().len(), gone() + 2);
}

#[test]
fn a_pause_outlives_the_process_and_holds_only_its_campaign() {
    let (site, gateway) = site_with_gateway(&[], "", "");
    site.write("sale.csv", short_csv(20));
    site.run(&["send", "--file", "sale.csv", "--no-wait"])
        .success();
    site.run(&["pause", "--campaign", "sale"]).success();

    let _server = site.serve(&[]);
    let mut send = site.spawn(&["send", "--file", "sale.csv"]);
    send.wait_for_line("shiftwork-sms resume --campaign sale");
    site.run(&CODE).success();
    assert_eq!(gateway.accepted().len(), 1);
    site.run(&["resume", "--campaign", "sale"]).success();
    send.wait().success();
    assert_eq!(gateway.accepted().len(), 21);
}

#[test]
fn a_message_that_is_paused_by_its_id_says_so_until_it_is_resumed_or_ends() {
    let (site, _gateway) = site_with_gateway(&[], "", "");
    let stored = site.run(&[&CODE[..], &["--no-wait", "--json"]].concat());
    let id = &string(&stored.success().json()["id"]);
    for (command, paused) in [("pause", true), ("resume", false), ("pause", true)] {
        let answer = site.run(&[command, id, "--json"]).success().json();
        assert_eq!(
            [&answer["paused"], &status(&site, &[id])["paused"]],
            [paused; 2]
        );
        let words = site.run(&["status", id]).success().stdout;
        assert_eq!(
            words.contains(&format!("shiftwork-sms resume {id}")),
            paused
        );
    }
    site.run(&["cancel", id]).success();
    assert_eq!(status(&site, &[id])["paused"], false);
    site.run(&["pause", id]).exits(1);
}

#[test]
fn a_cancel_by_status_takes_no_more_than_was_named() {
    let (site, _gateway) = site_with_gateway(&[], "", "");
    site.run(&[&CODE[..], &["--no-wait"]].concat()).success();
    site.run(&["cancel", "--status", "scheduled"])
        .refused(&["name both"]);
    assert_eq!(status(&site, &[])["counts"]["queued"], 1);
    site.run(&["cancel", "--status", "scheduled,queued"])
        .success();
    assert_eq!(status(&site, &[])["counts"]["canceled"], 1);
}

#[test]
fn a_service_started_paused_sends_after_a_bare_resume() {
    let (site, gateway) = site_with_gateway(&[], "", "");
    site.run(&[&CODE[..], &["--no-wait"]].concat()).success();
    let _server = site.serve(&["--paused"]);
    assert!(
        site.run(&["status"])
            .success()
            .stdout
            .contains("Paused: all sending")
    );
    assert_eq!(status(&site, &[])["pauses"][0]["scope"], "service");
    assert!(gateway.accepted().is_empty());
    site.run(&["resume"]).success();
    eventually("the message", || gateway.accepted().pop());
}

#[test]
fn opted_out_numbers_get_no_bulk_until_they_are_removed_and_retried() {
    let (site, gateway) = site_with_gateway(&[], "region = 'CN'", "");
    site.write(
        "stop.txt",
        "+86 138 0000 0001\n13900139000\n008613900139000\n",
    );
    assert_eq!(
        site.run(&["optout", "import", "stop.txt", "--json"])
            .success()
            .json()["added"],
        2
    );
    let exported = site
        .run(&["optout", "list", "--format", "csv"])
        .success()
        .stdout;
    site.write("again.csv", exported);
    let again = site
        .run(&["optout", "import", "again.csv", "--json"])
        .success()
        .json();
    assert_eq!([&again["added"], &again["already_listed"]], [0, 2]);

    site.write("sale.csv", short_csv(2));
    let advice = site.run(&["send", "--file", "sale.csv"]).exits(1).stderr;
    assert!(advice.contains("opt-out: 1 message."), "{advice}");
    site.run(&CODE).success();
    assert!(
        received(&gateway)
            .into_keys()
            .eq([number(0), "13900139000".into()])
    );
    assert_eq!(
        history(&site, &["--error", "opted_out"])[0]["to"],
        "8613800000001"
    );

    site.run(&["optout", "remove", &number(1)]).success();
    assert_eq!(
        site.run(&["retry", "--error", "opted_out", "--json"])
            .success()
            .json()["changed"],
        1
    );
    site.run(&["send", "--file", "sale.csv"]).success();
    assert_eq!(gateway.accepted().len(), 3);
}

#[test]
fn a_control_says_when_it_is_too_late_or_names_nothing() {
    let (site, _gateway) = site_with_gateway(&[], "", "");
    let id = string(
        &site
            .run(&[&CODE[..], &["--json"]].concat())
            .success()
            .json()["id"],
    );
    assert!(
        site.run(&["cancel", &id])
            .exits(1)
            .stdout
            .contains("cannot be canceled")
    );
    site.run(&["cancel"]).refused(&["--campaign"]);
    site.run(&["retry", "999"]).refused(&["no message 999"]);
    for command in [
        "pause", "resume", "cancel", "retry", "status", "history", "usage",
    ] {
        site.run(&[command, "--campaign", "slae"])
            .refused(&["\"slae\""]);
    }
    site.run(&["pause", "--gateway", "mian"])
        .refused(&["\"mian\""]);
    site.run(&["optout", "add", "138x"]).refused(&["138x"]);
}
