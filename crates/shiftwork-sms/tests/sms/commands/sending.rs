//! `send`, to a simulator in another process.

use super::*;
use crate::support::eventually;

const SEND_FILE: [&str; 3] = ["send", "--file", "messages.csv"];

#[test]
fn each_of_twenty_thousand_rows_reaches_the_gateway_exactly_once() {
    const ROWS: usize = 20_000;
    let (site, gateway) = site_with_gateway(&[], "", "window = 256");
    site.write("messages.csv", mixed_csv(0..ROWS));
    site.run(&SEND_FILE).success();

    let (handsets, history) = (received(&gateway), history(&site, &[]));
    assert_eq!((handsets.len(), history.len()), (ROWS, ROWS));
    for (row, message) in history.iter().enumerate() {
        let handset = &handsets[&number(row)];
        assert_eq!((handset.text(), handset.repeats), (text(row), 0));
        assert_eq!(
            (string(&message["to"]), string(&message["text"])),
            (number(row), text(row))
        );
        assert_eq!(message["parts"], handset.parts.len());
        assert_eq!(message["possible_duplicate"], false);
    }
}

#[test]
fn a_killed_send_resumes_with_nothing_lost_and_every_repeat_marked() {
    const ROWS: usize = 1000;
    // Without reports, nothing can settle the parts in flight, so they must be repeated.
    let flags = ["--delay", "20ms", "--lost-reports", "1"];
    let (site, gateway) = site_with_gateway(&flags, QUICK_RETRIES, "");
    site.write("messages.csv", mixed_csv(0..ROWS));
    let mut first = site.spawn(&SEND_FILE);
    eventually("half of the rows", || {
        (gateway.accepted().len() >= ROWS / 2).then_some(())
    });
    first.kill();
    assert!(
        received(&gateway).len() < ROWS,
        "the kill came too late to prove anything"
    );

    let second = site
        .run(&[&SEND_FILE[..], &["--json"]].concat())
        .success()
        .json();
    assert_eq!(
        (&second["stored"], &second["skipped"]),
        (&0.into(), &ROWS.into())
    );
    let (handsets, history) = (received(&gateway), history(&site, &[]));
    assert_eq!(history.len(), ROWS);
    for (row, message) in history.iter().enumerate() {
        let handset = &handsets[&number(row)];
        assert_eq!(handset.text(), text(row));
        assert!(
            handset.repeats == 0 || message["possible_duplicate"] == true,
            "{message}"
        );
    }
    assert!(
        handsets
            .values()
            .map(|handset| handset.repeats)
            .sum::<usize>()
            <= 16
    );
}

#[test]
fn ctrl_c_says_what_is_left_and_repeats_nothing() {
    let (site, gateway) = site_with_gateway(&["--delay", "20ms"], "", "window = 4");
    site.write("spring sale.csv", short_csv(300));
    let mut send = site.spawn(&["send", "--file", "spring sale.csv"]);
    eventually("the first row", || gateway.accepted().pop());
    send.signal("INT");
    let stderr = send.wait().exits(1).stderr;
    let left = 300 - gateway.accepted().len();
    assert!(
        stderr.contains(&format!("{left} messages left")),
        "{stderr}"
    );
    assert!(
        stderr.contains("shiftwork-sms cancel --campaign 'spring sale'"),
        "{stderr}"
    );

    site.configure("", &[gateway.section("main", "window = 100")]);
    site.run(&["send", "--file", "spring sale.csv"]).success();
    assert_eq!(
        (gateway.accepted().len(), received(&gateway).len()),
        (300, 300)
    );
}

#[test]
fn a_lone_send_dispatches_only_its_own_message() {
    let (site, gateway) = site_with_gateway(&[], "region = 'CN'\nsignature = '【Shop】'", "");
    site.run(&[
        "send",
        "--to",
        "13800138001",
        "--text",
        "Later",
        "--no-wait",
    ])
    .success();
    let sent = site.run(&[
        "send",
        "--to",
        "+86 138-0013-8000",
        "--text",
        "-5% {x}",
        "--json",
    ]);
    let id = string(&sent.success().json()["id"]);

    let handsets = received(&gateway);
    assert_eq!(
        (handsets.len(), handsets["13800138000"].text()),
        (1, "【Shop】-5% {x}".into())
    );
    assert_eq!(status(&site, &[&id])["to"], "8613800138000");
    assert_eq!(status(&site, &[])["counts"]["queued"], 1);
    assert!(
        site.run(&["status", &id])
            .success()
            .stdout
            .contains("part 1 to main: accepted")
    );
}

#[test]
fn send_waits_for_a_running_serve_to_dispatch() {
    let (site, gateway) = site_with_gateway(&[], "", "");
    let _server = site.serve(&[]);
    site.write("messages.csv", short_csv(50));
    site.run(&SEND_FILE).success();
    assert_eq!(gateway.accepted().len(), 50);
}

#[test]
fn a_refused_message_is_exit_status_one() {
    let (site, _gateway) = site_with_gateway(&["--refuse", "1"], "", "");
    let outcome = site
        .run(&["send", "--to", "13800138000", "--text", "Hi"])
        .exits(1);
    assert!(outcome.stdout.contains("is failed: "), "{outcome:?}");
}

#[test]
fn send_says_what_it_is_waiting_for() {
    let (site, _gateway) = site_with_gateway(&["--refuse-logins"], "timezone = 'UTC'", "");
    let mut send = site.spawn(&[
        "send",
        "--to",
        "13800138000",
        "--text",
        "Hi",
        "--send-at",
        "2999-01-01 09:00",
    ]);
    send.wait_for_line("Waiting until 2999-01-01 09:00:00");
    send.wait_for_line("Waiting for the gateway \"main\"");
    send.signal("TERM");
    assert!(send.wait().exits(1).stdout.contains("is scheduled"));
}
