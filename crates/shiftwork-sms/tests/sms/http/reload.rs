//! Other settings while the service runs, and a stop that a proxy can see coming.

use std::collections::HashSet;
use std::thread;
use std::time::Duration;

use serde_json::json;
use shiftwork_carrier::simulator::{Family, Faults, Options, Reaction, Simulator};
use shiftwork_store::on_both_stores;

use super::client::Client;
use super::rig::{Rig, message, plain};
use crate::support::{Site, eventually, gateway_section};

on_both_stores!(
    reloads_under_load_lose_and_repeat_nothing,
    waiting_messages_follow_the_new_routes,
    reload_reaches_every_process_and_forgets_one_that_was_killed
);

fn simulator() -> Simulator {
    Simulator::start("127.0.0.1:0", Options::new(Family::Smpp)).unwrap()
}

fn section(name: &str, gateway: &Simulator, more: &str) -> String {
    gateway_section(name, "smpp", &gateway.address().to_string(), more)
}

fn api_key(name: &str, scope: &str) -> String {
    format!("[[api_key]]\nname = '{name}'\nkey = '{name}-0123456789abcdef'\nscopes = ['{scope}']\n")
}

fn holder(rig: &Rig, name: &str) -> Client {
    rig.client.with_key(&format!("{name}-0123456789abcdef"))
}

fn until_submitted(gateway: &Simulator, count: u64) {
    eventually("a part", || {
        (gateway.stats().submitted >= count).then_some(())
    });
}

fn reloads_under_load_lose_and_repeat_nothing(database: &str) {
    let (rig, spare) = (Rig::start(database, ""), simulator());
    for gateway in [&rig.gateway, &spare] {
        gateway.set_faults(Faults {
            delay: Duration::from_millis(30),
            ..Faults::default()
        });
    }
    let versions = [
        "rate = 500".to_owned(),
        format!("window = 4\n{}", section("spare", &spare, "")),
        format!(
            "prefixes = ['44']\n{}",
            section("spare", &spare, "prefixes = ['86']")
        ),
        "prefixes = ['861']\nconnections = 2".to_owned(),
        String::new(),
    ];
    let long = |n| message(n, json!({ "text": format!("{n:04} ").repeat(40) }));
    for (round, version) in versions.iter().enumerate() {
        thread::scope(|scope| {
            let (client, first) = (&rig.client, round * 100);
            scope.spawn(move || {
                (0..20).for_each(|n| drop(client.send_all((0..5).map(|m| long(first + 5 * n + m)))))
            });
            rig.rewrite("", version);
            rig.server.process.signal("HUP");
            eventually("the reload", || {
                let log = rig.server.process.stderr();
                (log.matches("the settings are reloaded").count() > round).then_some(())
            });
        });
    }
    rig.client.until_count(500, "delivered");
    let parts = [rig.gateway.accepted(), spare.accepted()].concat();
    let distinct = HashSet::<_>::from_iter(parts.iter().map(|it| (&it.to, it.part)));
    assert_eq!((parts.len(), distinct.len()), (1000, 1000));
}

#[test]
fn a_link_whose_settings_are_the_same_stays_up_and_does_not_wait_for_its_answers() {
    let rig = Rig::sqlite("");
    rig.reload("", "response_timeout = '1h'");
    eventually("a login", || {
        (rig.gateway.stats().connections == 1).then_some(())
    });
    rig.gateway.script([Reaction::Ignore]);
    let unanswered = rig.client.send(plain(1));
    until_submitted(&rig.gateway, 1);
    let logins = rig.gateway.stats().logins;

    let said = rig.reload("signature = '[New] '", "response_timeout = '1h'\nrate = 50");
    let changes = Vec::from_iter(said.lines().skip(1).map(str::trim));
    assert_eq!(
        changes,
        [
            "gateway.main.rate: set to 50",
            "signature: set to \"[New] \""
        ]
    );
    rig.client.until(&rig.client.send(plain(2)), "delivered");
    rig.execute("INSERT INTO sms_send (recipient, text) VALUES ('8613800000003', 'Row')");
    rig.client.until_count(2, "delivered");
    assert_eq!(rig.texts(), ["[New] Message 2", "[New] Row"]);
    assert_eq!(rig.gateway.stats().logins, logins);
    assert_eq!(rig.client.message(&unanswered)["status"], "sending");
    assert_eq!(rig.metric("gateway_in_flight{gateway=\"main\"}"), 1.);
}

#[test]
fn a_link_that_changes_first_gets_the_answers_that_it_awaits() {
    let rig = Rig::sqlite("");
    rig.gateway.script([Reaction::Late(Duration::from_secs(2))]);
    let slow = rig.client.send(plain(1));
    until_submitted(&rig.gateway, 1);
    rig.reload("", "window = 3");
    let next = rig.client.send(plain(2));
    for id in [slow, next] {
        assert_eq!(rig.client.until(&id, "delivered")["attempts"], 1);
    }
    assert_eq!(
        rig.metric("gateway_parts_total{gateway=\"main\",outcome=\"accepted\"}"),
        2.
    );
    assert_eq!(rig.metric("gateway_window{gateway=\"main\"}"), 3.);
    let parts = rig.gateway.accepted();
    assert_ne!(parts[0].connection, parts[1].connection);
}

#[test]
fn a_new_password_and_a_new_rate_count_at_once() {
    let mut options = Options::new(Family::Smpp);
    options.login = Some(("900001".into(), "renewed".into()));
    let (rig, strict) = (
        Rig::sqlite(""),
        Simulator::start("127.0.0.1:0", options).unwrap(),
    );
    let old = section("strict", &strict, "prefixes = ['86']\nrate = 0.001");
    rig.reload("", &old);
    rig.client.send_all((0..5).map(plain));
    rig.server.process.wait_for_line("refused the login");
    let said = rig.reload(
        "",
        &old.replace("888888", "renewed").replace("0.001", "1000"),
    );
    assert!(
        said.contains("gateway.strict.password: changed\n"),
        "{said}"
    );
    rig.client.until_count(5, "delivered");
    assert!(!(said + &rig.server.process.stderr()).contains("renewed"));
}

fn waiting_messages_follow_the_new_routes(database: &str) {
    let (rig, down) = (Rig::start(database, ""), simulator());
    down.set_faults(Faults {
        refuse_logins: true,
        ..Faults::default()
    });
    rig.reload("", &section("down", &down, "prefixes = ['86138']"));
    rig.client.send_all((0..3).map(plain));
    assert!(rig.reload("", "").contains("gateway.down: removed"));
    rig.client.until_count(3, "delivered");
    assert_eq!(rig.client.items("/console/gateways").len(), 1);
}

#[test]
fn sending_hours_open_with_a_reload() {
    let now = jiff::Timestamp::now();
    let [from, to] = [2, 3].map(|it| {
        (now + Duration::from_hours(it))
            .strftime("%H:00")
            .to_string()
    });
    let rig = Rig::sqlite(&format!(
        "timezone = 'UTC'\n[priority.normal]\nhours = '{from}-{to}'"
    ));
    let id = rig.client.send(plain(1));
    rig.client.until(
        &rig.client.send(message(2, json!({ "priority": "urgent" }))),
        "delivered",
    );
    assert_eq!(rig.texts(), ["Message 2"]);
    rig.reload("", "");
    rig.client.until(&id, "delivered");
}

#[test]
fn keys_change_for_the_api_the_console_and_the_metrics_on_connections_that_are_open() {
    let rig = Rig::sqlite("");
    let routes = [
        "/v1/messages",
        "/console/status",
        "/console/traffic",
        "/metrics",
    ];
    let statuses = |client: &Client| routes.map(|route| client.get(route).status);
    assert_eq!(statuses(&rig.client), [200; 4]);
    rig.reload(&api_key("old", "admin"), "");
    assert_eq!(statuses(&rig.client), [401; 4]);
    assert_eq!(statuses(&holder(&rig, "old")), [200; 4]);
    rig.reload(&api_key("new", "admin"), "");
    assert_eq!(statuses(&holder(&rig, "old")), [401; 4]);
    assert_eq!(statuses(&holder(&rig, "new")), [200; 4]);

    rig.rewrite("", "");
    let refused = rig.site.run(&["reload", "--wait", "2m"]).exits(2);
    assert!(
        refused.stdout.contains("no [[api_key]] any more"),
        "{refused:?}"
    );
    assert_eq!(statuses(&rig.client), [401; 4]);
}

#[test]
fn an_account_takes_its_new_signature_and_quota() {
    let key = api_key("shop", "send") + &api_key("root", "admin");
    let rig = Rig::sqlite(&key);
    let (shop, root) = (holder(&rig, "shop"), holder(&rig, "root"));
    let account = |parts| format!("{key}[account.shop]\nsignature = '[S] '\ndaily_parts = {parts}");
    assert!(rig.reload(&account(1), "").contains("account.shop: added"));
    shop.send(plain(1));
    shop.post("/v1/messages", &plain(2)).json(429);
    rig.reload(&account(2), "");
    shop.send(plain(2));
    root.until_count(2, "delivered");
    assert_eq!(rig.texts(), ["[S] Message 1", "[S] Message 2"]);
}

#[test]
fn a_bad_file_changes_nothing_and_says_why() {
    let rig = Rig::sqlite("");
    let signature = "signature = '[New] '";
    rig.rewrite(signature, "windwo = 3");
    rig.site
        .run(&["reload"])
        .refused(&["nothing has changed", "line 11", "windwo"]);
    rig.server.process.signal("HUP");
    assert!(
        rig.server
            .process
            .wait_for_line("the old settings stay")
            .contains("windwo")
    );

    // Only the service can know these.
    let key = "[[api_key]]\nname = 'a'\nkey_env = 'A_VARIABLE_THAT_IS_NOT_SET'";
    for (gateway, cause) in [
        (key, "A_VARIABLE_THAT_IS_NOT_SET is not set"),
        ("trace = 'no/such/folder'", "cannot be traced"),
        ("trace = 'shiftwork.toml'", "other than a trace"),
        ("trace = 'shiftwork.db-wal'", "the database's"),
    ] {
        rig.rewrite(signature, gateway);
        let answer = rig
            .site
            .run(&["reload", "--json", "--wait", "2m"])
            .exits(2)
            .json();
        assert_eq!(answer["servers"][0]["outcome"], "refused");
        assert!(answer.to_string().contains(cause), "{answer}");
    }
    rig.site.write("shiftwork.toml", "");
    rig.server.process.signal("HUP");
    rig.server.process.wait_for_line("no [[gateway]] any more");

    rig.client.until(&rig.client.send(plain(1)), "delivered");
    assert_eq!(rig.texts(), ["Message 1"]);
    assert_eq!(rig.metric("reload_failed"), 1.);
    assert!(rig.reload("", "").contains("nothing has changed"));
    assert_eq!(rig.metric("reload_failed"), 0.);
    assert!(!rig.client.get("/metrics").text.contains("retention#"));
}

#[test]
fn settings_that_need_a_restart_are_named_and_the_rest_is_applied() {
    let rig = Rig::sqlite("");
    let said = rig.reload("region = 'CN'\nnumbers = 'e164'\nretry.lease = '9s'", "");
    assert!(said.contains("retry.lease: needs a restart"), "{said}");
    let id = rig
        .client
        .send(json!({ "to": "13800138000", "text": "Hi" }));
    assert_eq!(rig.client.until(&id, "delivered")["to"], "+8613800138000");
    assert_eq!(
        rig.select("SELECT recipient FROM sms_history"),
        ["+8613800138000"]
    );

    rig.site.configure(
        "database = 'other.db'",
        &[section("main", &rig.gateway, "")],
    );
    rig.site
        .run(&["reload"])
        .refused(&["no `serve` is running", "needs a restart"]);
    rig.server.process.signal("HUP");
    rig.server
        .process
        .wait_for_line("database: needs a restart");
    assert!(!rig.site.path("other.db").exists());
}

fn reload_reaches_every_process_and_forgets_one_that_was_killed(database: &str) {
    let mut rig = Rig::start(database, "");
    let mut other = rig.site.serve(&[]);
    let said = rig.reload("retention = '9d'", "");
    assert_eq!(
        said.matches("retention: set to \"9d\"").count(),
        2,
        "{said}"
    );

    other.process.signal("TERM");
    other.process.wait().success();
    assert_eq!(rig.reload("", "").matches("has reloaded").count(), 1);

    rig.server.process.kill();
    let said = rig
        .site
        .run(&["reload", "--here", "--wait", "1ms"])
        .exits(1)
        .stdout;
    assert!(
        said.contains(&rig.server.url) && said.contains("has not answered"),
        "{said}"
    );
    rig.site
        .run(&["reload"])
        .refused(&["no `serve` is running"]);
}

#[test]
fn after_sigterm_readiness_fails_while_requests_are_still_answered() {
    let mut rig = Rig::sqlite("stop_delay = '1m'");
    rig.client.get("/readyz").json(200);
    rig.server.process.signal("TERM");
    rig.server.process.wait_for_line("/readyz fails now");
    let newcomer = Client::new(&rig.server.url);
    newcomer.get("/readyz").problem(503, "stopping");
    newcomer.get("/healthz").json(200);
    newcomer.until(&newcomer.send(plain(1)), "delivered");
    rig.server.process.signal("TERM");
    rig.server.process.wait();
}

#[test]
fn the_delay_ends_in_an_orderly_stop_and_is_left_out_if_nothing_watches() {
    for is_watched in [true, false] {
        let site = Site::new();
        site.configure("stop_delay = '10ms'", &[]);
        let mut server = site.serve(&[]);
        if is_watched {
            Client::new(&server.url).get("/readyz").json(200);
        }
        server.process.signal("TERM");
        let log = server.process.wait().success().stderr;
        assert_eq!(log.contains("/readyz fails now"), is_watched, "{log}");
    }
}
