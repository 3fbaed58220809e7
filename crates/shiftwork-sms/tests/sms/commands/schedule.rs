//! Times that are unlikely to be meant, `reschedule`, and other slips that must not pass in silence.

use jiff::{SignedDuration, Timestamp};
use shiftwork_store::on_both_stores;

use super::*;
use crate::support::Outcome;

on_both_stores!(a_campaign_is_moved_and_its_default_expiry_with_it);

const UTC: &str = "timezone = 'UTC'";

/// A site with a file of three rows, `sale.csv`.
fn sale(top: &str) -> (Site, Simulator) {
    let (site, gateway) = site_with_gateway(&[], &format!("{UTC}\n{top}"), "");
    site.write("sale.csv", short_csv(3));
    (site, gateway)
}

fn store(site: &Site, flags: &[&str]) -> Outcome {
    site.run(&[&["send", "--file", "sale.csv", "--no-wait"], flags].concat())
}

fn reschedule(site: &Site, time: &str, flags: &[&str]) -> Outcome {
    site.run(
        &[
            &["reschedule", "--campaign", "sale", "--send-at", time],
            flags,
        ]
        .concat(),
    )
}

/// The distinct times to send and expiries of the messages that wait.
fn times(site: &Site) -> Vec<[String; 2]> {
    let waiting = history(site, &["--status", "scheduled,queued"]);
    let times = waiting
        .iter()
        .map(|it| [&it["send_at"], &it["expires_at"]].map(string));
    let mut times: Vec<_> = times.collect();
    times.dedup();
    times
}

#[track_caller]
fn assert_says(output: &str, words: &str) {
    assert!(output.contains(words), "{words:?} is not in: {output}");
}

#[test]
fn a_time_well_in_the_past_is_warned_of_and_a_script_goes_on() {
    let (site, _gateway) = sale("");
    let warning = "--send-at 2020-01-02 09:00:00 is in the past";
    let past = ["--send-at", "2020-01-02 09:00"];
    assert_says(
        &store(&site, &[&past[..], &["--dry-run"]].concat())
            .success()
            .stderr,
        warning,
    );
    assert_says(&store(&site, &past).success().stderr, warning);
    assert_eq!(status(&site, &[])["counts"]["queued"], 3);
    let one = ["send", "--to", "13800138000", "--text", "Hi", "--dry-run"];
    assert_says(
        &site.run(&[&one[..], &past].concat()).success().stderr,
        warning,
    );
    assert_says(&reschedule(&site, past[1], &[]).success().stderr, warning);

    let just_now = (Timestamp::now() - SignedDuration::from_mins(1)).to_string();
    let said = store(&site, &["--send-at", &just_now]).success().stderr;
    assert!(!said.contains("warning"), "{said}");
}

/// `script` of util-linux gives the program a terminal.
#[cfg(target_os = "linux")]
#[test]
fn on_a_terminal_a_time_well_in_the_past_is_sent_only_if_confirmed() {
    let (site, _gateway) = sale("");
    let answer = |typed: &str| {
        let send = "\"$PROGRAM\" send --file sale.csv --no-wait --send-at 2020-01-02";
        let typed = std::fs::File::open(site.write("typed", typed)).unwrap();
        let output = std::process::Command::new("script")
            .args(["--quiet", "--return", "--command", send, "/dev/null"])
            .env("PROGRAM", env!("CARGO_BIN_EXE_shiftwork-sms"))
            .current_dir(site.path(""))
            .stdin(typed)
            .output()
            .unwrap();
        assert_says(&String::from_utf8_lossy(&output.stdout), "Send now?");
        (
            output.status.code().unwrap(),
            status(&site, &[])["total"].as_u64().unwrap(),
        )
    };
    assert_eq!(answer("\n"), (2, 0));
    assert_eq!(answer("y\n"), (0, 3));
}

#[test]
fn a_second_run_says_which_of_its_flags_the_stored_rows_do_not_take() {
    let (site, _gateway) = sale("");
    let first = ["--send-at", "2100-01-01 09:00"];
    store(&site, &first).success();
    let same = store(&site, &first).success().stderr;
    assert!(!same.contains("warning"), "{same}");

    let kept = "--send-at stays 2100-01-01 09:00:00 for 3 waiting rows";
    assert_says(&store(&site, &[]).success().stderr, kept);
    let second = [
        "--send-at",
        "2100-01-02 10:00",
        "--priority",
        "normal",
        "--from",
        "95555",
        "--dry-run",
    ];
    for flags in [&second[..], &second[..6]] {
        let said = store(&site, flags).success().stderr;
        assert_says(&said, kept);
        assert_says(
            &said,
            "reschedule --campaign sale --send-at '2100-01-02 10:00:00'",
        );
        assert_says(&said, "--priority stays bulk");
        assert_says(&said, "--from does not apply to 3 waiting rows");
    }
    let waiting = site.spawn(&["send", "--file", "sale.csv", second[0], second[1]]);
    waiting.wait_for_line("Waiting until 2100-01-01 09:00:00");
}

fn a_campaign_is_moved_and_its_default_expiry_with_it(database: &str) {
    let (site, gateway) = sale(&format!("database = '{database}'"));
    store(&site, &[]).success();
    for day in ["2100-06", "2100-01"] {
        let moved = reschedule(&site, &format!("{day}-01 09:00"), &["--json"]).success();
        assert_eq!(
            moved.json(),
            serde_json::json!({ "changed": 3, "too_late": 0 })
        );
        assert_eq!(
            times(&site),
            [[format!("{day}-01T09:00:00Z"), format!("{day}-04T09:00:00Z")]]
        );
    }

    let _server = site.serve(&[]);
    site.run(&[
        "send",
        "--to",
        &number(9),
        "--text",
        "Later, and sent first",
    ])
    .success();
    assert_eq!(gateway.accepted().len(), 1);
    reschedule(&site, &Timestamp::now().to_string(), &[]).success();
    crate::support::eventually("the campaign", || {
        (status(&site, &[])["counts"]["delivered"] == 4).then_some(())
    });
    assert_says(
        &reschedule(&site, "2100-01-01", &[]).exits(1).stdout,
        "0 messages moved",
    );
}

#[test]
fn an_expiry_that_was_given_is_moved_only_when_asked() {
    let (site, _gateway) = sale("");
    store(
        &site,
        &["--send-at", "2100-01-01", "--expires-at", "2100-01-10"],
    )
    .success();
    reschedule(&site, "2100-01-05", &[]).success();
    reschedule(&site, "2100-01-11", &[]).refused(&["2100-01-10 00:00:00", "--expires-at"]);
    reschedule(&site, "2100-01-11", &["--expires-at", "2100-01-11"]).refused(&["after --send-at"]);
    assert_eq!(
        times(&site),
        [["2100-01-05T00:00:00Z", "2100-01-10T00:00:00Z"]]
    );

    reschedule(&site, "2100-01-11", &["--expires-at", "2100-01-12"]).success();
    assert_eq!(
        times(&site),
        [["2100-01-11T00:00:00Z", "2100-01-12T00:00:00Z"]]
    );
    site.run(&[
        "reschedule",
        "--campaign",
        "slae",
        "--send-at",
        "2100-01-01",
    ])
    .refused(&["slae"]);
}

#[test]
fn a_scheduled_campaign_shows_its_time_and_a_canceled_one_is_not_said_to_have_run() {
    let (site, _gateway) = sale("");
    let scheduled = "scheduled for 2100-01-01 09:00:00";
    assert_says(
        &store(&site, &["--send-at", "2100-01-01 09:00"])
            .success()
            .stdout,
        scheduled,
    );
    let shown = site.run(&["status"]).success().stdout;
    assert_says(
        &shown,
        &format!("Campaign \"sale\": {scheduled}, 3 messages"),
    );
    assert_eq!(
        status(&site, &[])["campaigns"][0]["send_at"],
        "2100-01-01T09:00:00Z"
    );

    site.run(&["cancel", "--campaign", "sale"]).success();
    assert!(status(&site, &[])["campaigns"][0]["send_at"].is_null());
    let said = store(&site, &[]).exits(2).stderr;
    assert_says(&said, "canceled before any of it went out");
    assert!(!said.contains("ran on"), "{said}");
}

#[test]
fn history_says_when_it_leaves_waiting_messages_out() {
    let (site, _gateway) = sale("");
    store(&site, &["--send-at", "2100-01-01"]).success();
    let first = &history(&site, &["--status", "scheduled"])[0];
    site.run(&["cancel", &string(&first["id"])]).success();
    let export = || {
        site.run(&["history", "--campaign", "sale", "--format", "jsonl"])
            .success()
    };
    let partial = export();
    assert_eq!(partial.json_lines().len(), 1);
    assert_says(
        &partial.stderr,
        "2 waiting messages. To list those, add --status scheduled",
    );

    site.run(&["cancel", "--campaign", "sale"]).success();
    assert_eq!(export().stderr, "");
}

#[test]
fn a_column_after_a_dollar_sign_is_warned_of_and_filled_as_ever() {
    let (site, _gateway) = sale("");
    site.write("sale.csv", "to,name\n13800138000,Ann\n");
    let preview = |text| store(&site, &["--text", text, "--dry-run", "--json"]).success();
    let mistyped = preview("Hi ${name}");
    assert_says(&mistyped.stderr, "warning: --text has ${name}");
    assert_eq!(mistyped.json()["items"][0]["text"], "Hi $Ann");
    assert_eq!(preview("$5 off for {name}").stderr, "");
}
