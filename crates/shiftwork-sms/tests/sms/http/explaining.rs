//! What the log, the trace and the metrics tell of a message, and what they keep to themselves.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};
use shiftwork_carrier::simulator::{Family, Faults, Options, Reaction, Simulator};
use shiftwork_store::on_both_stores;

use super::rig::{LATER, Rig, message, plain};
use crate::support::{eventually, gateway_section};

const NUMBER: &str = "8613912345678";

on_both_stores!(metrics_show_how_late_each_priority_is);

fn code() -> Value {
    json!({ "to": NUMBER, "text": "ZEBRA", "priority": "urgent" })
}

/// The first entry of a log in JSON that holds `needle`.
#[track_caller]
fn entry(rig: &Rig, needle: &str) -> Value {
    serde_json::from_str(&rig.server.process.wait_for_line(needle)).unwrap()
}

#[test]
fn refusals_and_failures_are_logged_with_their_causes_and_nothing_private() {
    let mut rig = Rig::sqlite("log = { level = 'debug', format = 'json' }");
    rig.gateway.script([Reaction::Refuse]);
    let id = rig.client.send(code());
    let failed = rig.client.until(&id, "failed");
    let refusal = entry(&rig, "the gateway refused a part");
    assert_eq!([&refusal["gateway"], &refusal["level"]], ["main", "warn"]);
    let fault = entry(&rig, r#""status":"failed""#);
    assert_eq!(fault["id"].to_string(), id);
    assert_eq!(fault["to"], "861******5678");
    assert_eq!(
        [&refusal["code"], &fault["code"]],
        [&failed["error_code"]; 2]
    );
    assert_eq!(fault["cause"], failed["error"]);

    let bad = json!({ "to": format!("{NUMBER}x"), "text": "ZEBRA" });
    let refused = rig.client.post("/v1/messages", &bad);
    let line = entry(&rig, refused.headers["x-request-id"].to_str().unwrap());
    assert_eq!(
        [&line["method"], &line["path"], &line["peer"]],
        ["POST", "/v1/messages", "127.0.0.1"]
    );
    assert_eq!(line["status"], 422);
    assert!(
        line["cause"].as_str().unwrap().starts_with("to: "),
        "{line}"
    );

    let named = rig
        .client
        .with("X-Request-Id", "proxy-17")
        .with_key("ZEBRA");
    let missing = named.get(&format!("/v1/{NUMBER}?text=ZEBRA"));
    assert_eq!(missing.headers["x-request-id"], "proxy-17");
    assert_eq!(entry(&rig, "proxy-17")["path"], "/v1/861******5678");
    let unfit = rig
        .client
        .with("X-Request-Id", "a \"ZEBRA\"")
        .get("/healthz");
    assert_eq!(unfit.headers["x-request-id"].len(), 16);
    rig.client.post("/v1/messages", &json!("ZEBRA"));
    rig.client.post(
        "/v1/messages",
        &json!({ "to": NUMBER, "text": "Hi", "priority": "9ZEBRA" }),
    );
    rig.client
        .get(&format!("/v1/messages?to={NUMBER}&status=ZEBRA"));
    rig.execute(&format!(
        "INSERT INTO sms_send (recipient, text) VALUES ('{NUMBER}x', 'ZEBRA')"
    ));
    assert_eq!(entry(&rig, "not admitted")["code"], "invalid");

    rig.server.process.signal("TERM");
    for line in rig.server.process.wait().success().stderr.lines() {
        let entry: Value = serde_json::from_str(line).unwrap();
        assert!(
            entry["time"]
                .as_str()
                .unwrap()
                .parse::<jiff::Timestamp>()
                .is_ok()
        );
        for private in ["ZEBRA", NUMBER, "\"888888"] {
            assert!(!line.contains(private), "{line}");
        }
    }
}

#[test]
fn a_flood_of_one_kind_of_line_is_counted_and_hides_no_other() {
    let mut rig = Rig::sqlite("");
    let mut sent = 0;
    while rig.metric("log_lines_suppressed_total") == 0. {
        assert!(sent < 2000, "no line is left out");
        (0..60).for_each(|_| drop(rig.client.get("/nowhere")));
        sent += 60;
    }
    rig.client.post("/v1/messages", &json!({})).json(422);
    assert_eq!(
        rig.metric("http_answers_total{status=\"404\"}"),
        f64::from(sent)
    );
    rig.server.process.signal("TERM");
    let log = rig.server.process.wait().success().stderr;
    let left_out = log
        .lines()
        .filter_map(|it| it.split_once(" status=404 lines="));
    let left_out: u32 = left_out.map(|it| it.1.parse::<u32>().unwrap()).sum();
    let logged = log.matches(" status=404 method=").count() as u32;
    assert!(left_out > 0 && left_out + logged == sent, "{log}");
    assert!(
        log.contains(" WARN a request was refused request_id=") && log.contains(" status=422 ")
    );
}

#[test]
fn the_level_and_the_format_change_with_a_reload() {
    let rig = Rig::sqlite("log.level = 'error'");
    let ask = |id| rig.client.with("X-Request-Id", id).get("/nowhere");
    ask("unheard");
    rig.reload("log.format = 'json'", "");
    ask("audible");
    assert_eq!(entry(&rig, "audible")["status"], 404);
    assert!(!rig.server.process.stderr().contains("unheard"));
}

#[test]
fn a_trace_is_turned_on_and_off_on_a_link_that_stays_up() {
    let mut rig = Rig::sqlite("");
    let send = |rig: &Rig| rig.client.until(&rig.client.send(code()), "delivered");
    let path = rig.site.path("main.trace");
    let until = |count, frame: &str| {
        eventually(frame, || {
            Some(fs::read_to_string(&path).unwrap()).filter(|it| it.matches(frame).count() == count)
        })
    };
    send(&rig);
    // The report's acknowledgement is the last frame.
    eventually("silence", || {
        (rig.gateway.stats().unacknowledged == 0).then_some(())
    });

    rig.reload("", "trace = 'main.trace'");
    send(&rig);
    let trace = until(1, "main/1 sent deliver_sm_resp ");
    for told in [
        "sent submit_sm ",
        "received submit_sm_resp ",
        "stat:DELIVRD",
        "861******5678",
    ] {
        assert!(trace.contains(told), "{told} is not in {trace}");
    }
    for private in ["ZEBRA", "5a 45 42", NUMBER, "39 31 32 33 34"] {
        assert!(!trace.contains(private), "{trace}");
    }
    assert_eq!(
        fs::metadata(&path).unwrap().permissions().mode() & 0o777,
        0o600
    );

    rig.reload(
        "",
        "trace = 'main.trace'\ntrace_texts = true\ntrace_numbers = true",
    );
    send(&rig);
    let trace = until(2, "sent deliver_sm_resp ");
    assert!(
        trace.contains("short_message=\"ZEBRA\"") && trace.contains(NUMBER),
        "{trace}"
    );

    rig.reload("", "");
    send(&rig);
    rig.server.process.signal("TERM");
    rig.server.process.wait().success();
    until(2, "sent submit_sm ");
    assert_eq!(rig.gateway.stats().logins, 1);
}

#[test]
fn a_trace_runs_from_the_login_to_the_logout_and_holds_no_password() {
    let cmpp = Simulator::start("127.0.0.1:0", Options::new(Family::Cmpp)).unwrap();
    let mut rig = Rig::sqlite("");
    let trace = "trace = 'all.trace'\ntrace_texts = true\ntrace_numbers = true\n";
    let second = gateway_section("cmpp", "cmpp3", &cmpp.address().to_string(), trace);
    rig.rewrite(
        "",
        &format!("smpp.bind = 'separate'\n{trace}{second}prefixes = ['86139']"),
    );
    rig.restart(&[]);
    rig.client.send_all([plain(1), code()]);
    rig.client.until_count(2, "delivered");
    rig.server.process.signal("TERM");
    rig.server.process.wait().success();
    let trace = fs::read_to_string(rig.site.path("all.trace")).unwrap();
    for told in [
        "main/1 sent bind_transmitter ",
        "main/1r received deliver_sm ",
        "main/1 sent unbind ",
        "password=(removed)",
        "cmpp/1 received cmpp_connect_resp ",
        "Msg_Content=\"ZEBRA\"",
        "Stat=\"DELIVRD\"",
        "cmpp/1 sent cmpp_terminate ",
    ] {
        assert!(trace.contains(told), "{told} is not in {trace}");
    }
    for untold in ["\"888888", "38 38 38 38 38 38", "malformed"] {
        assert!(!trace.contains(untold), "{trace}");
    }
}

fn metrics_show_how_late_each_priority_is(database: &str) {
    let rig = Rig::start(database, "");
    let of = |name: &str, priority: &str| rig.metric(&format!("{name}{{priority=\"{priority}\"}}"));
    rig.client.act("/console/gateways/main/pause").json(200);
    rig.client.send(message(1, json!({ "send_at": LATER })));
    let late = rig.client.send(code());
    rig.execute("UPDATE sms_message SET created_at = created_at - 1000000");
    assert!((1000.0..1800.0).contains(&of("oldest_waiting_seconds", "urgent")));
    assert_eq!(of("oldest_waiting_seconds", "normal"), 0.);

    rig.client.act("/console/gateways/main/resume").json(200);
    rig.client.until(&late, "delivered");
    assert_eq!(of("oldest_waiting_seconds", "urgent"), 0.);
    // They are counted just after the commit.
    eventually("the count", || {
        (of("time_to_report_seconds_count", "urgent") > 0.).then_some(())
    });
    for name in ["time_to_gateway_seconds", "time_to_report_seconds"] {
        assert_eq!(of(&format!("{name}_count"), "urgent"), 1.);
        assert!((1000.0..1800.0).contains(&of(&format!("{name}_sum"), "urgent")));
        assert_eq!(of(&format!("{name}_count"), "normal"), 0.);
    }
    assert_eq!(rig.metric("http_answers_total{status=\"202\"}"), 2.);
}

#[test]
fn status_names_a_gateway_for_as_long_as_it_is_unable() {
    let rig = Rig::sqlite("");
    let until_unable = |names: Value| {
        eventually("the gateway's state", || {
            let status = rig.site.run(&["status", "--json"]).success().json();
            (status["unable_gateways"] == names).then_some(())
        });
    };
    rig.reload("", "reconnect = '10ms'");
    rig.until_logged_in();
    rig.gateway.set_faults(Faults {
        refuse_logins: true,
        ..Faults::default()
    });
    rig.gateway.disconnect();
    until_unable(json!(["main"]));
    let words = rig.site.run(&["status"]).success().stdout;
    assert!(words.contains("Gateway main: unable to send"), "{words}");

    rig.gateway.set_faults(Faults::default());
    until_unable(json!([]));
}
