//! The first minutes: `demo`, `init` and `check`.

use super::*;
use crate::support::Process;

#[test]
fn the_demo_accounts_for_every_message_and_leaves_nothing_behind() {
    let site = Site::new();
    let report = site.run(&["demo", "--json"]).success().json();
    let count = |value: &Value| value.as_u64().unwrap();
    let ended = ["sent", "delivered", "undelivered", "failed"].map(|s| count(&report["counts"][s]));
    // Now and then a part gets no answer and is repeated, and its message then meets a refusal.
    // That one ends as `unknown`, marked as a possible duplicate.
    let in_doubt = count(&report["counts"]["unknown"]);
    assert!(
        in_doubt <= count(&report["possible_duplicates"]),
        "{report}"
    );
    assert_eq!(
        ended.iter().sum::<u64>() + in_doubt,
        count(&report["total"]),
        "{report}"
    );
    assert!(
        count(&report["total"]) >= 2000 && count(&report["retried"]) > 0,
        "{report}"
    );
    let [accepted, unknown, billed] =
        ["accepted", "unknown", "counted_by_gateway"].map(|name| count(&report["parts"][name]));
    assert!(
        (accepted..=accepted + unknown).contains(&billed),
        "{report}"
    );
    assert_eq!(std::fs::read_dir(site.path("")).unwrap().count(), 0);
}

#[test]
fn the_demo_serves_until_it_is_stopped() {
    let site = Site::new();
    let mut demo = site.spawn(&["demo", "--serve", "--listen", "127.0.0.1:0"]);
    let url = format!("http://{}/v1/campaigns", demo.wait_for_address());
    let campaigns = ureq::get(&url)
        .call()
        .unwrap()
        .body_mut()
        .read_to_string()
        .unwrap();
    assert!(campaigns.contains("spring-sale"), "{campaigns}");
    demo.signal("INT");
    assert!(demo.wait().success().stdout.contains("delivered"));
}

#[test]
fn init_writes_settings_that_pass_check_with_every_comment_taken_out() {
    let site = Site::new();
    let simulator = site.simulate("cmpp", &["--account", "900001", "--password", "888888"]);
    site.run(&["init"]).success();
    site.run(&["init"]).refused(&["exists already"]);

    let written = std::fs::read_to_string(site.path("shiftwork.toml")).unwrap();
    let uncommented = written.lines().map(|line| match line.strip_prefix("# ") {
        Some(setting) if setting.starts_with(|c: char| c == '[' || c.is_lowercase()) => setting,
        _ => line,
    });
    let settings = uncommented.collect::<Vec<_>>().join("\n");
    // There is no MySQL here, so its table is the one thing that must fail, on a port that hangs up.
    let mysql = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let table = format!("@{}/shop", mysql.local_addr().unwrap());
    std::thread::spawn(move || mysql.incoming().for_each(drop));
    let settings = settings.replace("127.0.0.1:7890", &simulator.address);
    site.write(
        "shiftwork.toml",
        settings.replace("@127.0.0.1/shop", &table),
    );
    site.run(&["check"]).refused(&["line ", "SHOP_KEY"]);
    site.run(&["status"]).success();

    let mut check = site.command(&["check", "--json"]);
    check
        .env("SHOP_KEY", "sesame")
        .env("WEBHOOK_SECRET", "whsec_c2VjcmV0");
    let report = Process::start(check).wait().json();
    let checks = report["checks"].as_array().unwrap().iter();
    let failed = Vec::from_iter(checks.filter(|it| it["ok"] != true));
    assert!(
        matches!(failed[..], [it] if string(&it["subject"]).starts_with("intake ")),
        "{report}"
    );
}

#[test]
fn check_names_the_gateway_that_refuses_its_login() {
    let (site, _gateway) = site_with_gateway(&["--account", "900001", "--password", "x"], "", "");
    let outcome = site.run(&["check"]);
    assert!(outcome.stdout.contains("ok      database") && !outcome.stdout.contains("888888"));
    outcome.refused(&["gateway main"]);
}

#[test]
fn a_bad_setting_is_refused_by_line_and_nothing_is_stored() {
    let site = Site::new();
    site.write("other.toml", "retention = '1d'\n\nwindw = 3\n");
    site.run(&[
        "send",
        "--to",
        "13800138000",
        "--text",
        "Hi",
        "--config",
        "other.toml",
    ])
    .refused(&["other.toml, line 3", "windw"]);
    assert!(!site.path("shiftwork.db").exists());
}

#[test]
fn without_a_gateway_nothing_is_simulated_unasked() {
    let site = Site::new();
    let send = ["send", "--to", "13800138000", "--text", "Hi"];
    site.run(&send).refused(&["init", "--simulate"]);
    site.configure("", &[]);
    site.run(&send).refused(&["init", "--simulate"]);

    let message = site
        .run(&[&send[..], &["--simulate", "--json"]].concat())
        .success()
        .json();
    assert_eq!(message["gateway"], "simulator");
    assert!(!site.path("shiftwork.db").exists());
}

#[test]
fn check_and_the_dry_run_show_which_gateway_a_number_takes() {
    let site = Site::new();
    let gateway = site.simulate("smpp", &[]);
    let configure = |fallback: &str| {
        let left = format!("prefixes = [\"86\"]\nweight = 3\nfallback = [\"{fallback}\"]");
        let tables = [
            ("spare", "standby = true\npriorities = [\"urgent\"]"),
            ("idle", "standby = true"),
            ("left", &left),
            ("right", "prefixes = [\"86\"]"),
        ];
        let tables = tables.map(|(name, keys)| gateway.section(name, keys));
        site.configure("region = \"CN\"", &tables);
    };
    configure("spare");
    let route =
        "urgent: left (75%) or right (25%), then spare; normal and bulk: left (75%) or right (25%)";
    for (flags, line) in [
        (&[][..], format!("route of 86: {route}")),
        (
            &["--to", "138 0013 8000"],
            format!("route of 138 0013 8000: {route}"),
        ),
        (
            &[],
            "warning standby idle: it is no gateway's `fallback`".into(),
        ),
    ] {
        let shown = site.run(&[&["check"], flags].concat()).success().stdout;
        assert!(shown.contains(&line), "{shown}");
    }
    let unserved = site.run(&["check", "--to", "+447400123456"]).stdout;
    assert!(
        unserved.contains("FAILED  route of +447400123456: no gateway takes it"),
        "{unserved}"
    );

    let send = [
        "send",
        "--to",
        "13800138000",
        "--text",
        "hi",
        "--dry-run",
        "--json",
    ];
    assert_eq!(
        site.run(&send).success().json()["items"][0]["gateway"],
        "left"
    );

    for (fallback, cause) in [
        ("sprae", "no gateway \"sprae\""),
        ("left", "its own fallback"),
    ] {
        configure(fallback);
        let refused = site.run(&["check"]).stderr;
        assert!(refused.contains(cause), "{refused}");
    }
}
