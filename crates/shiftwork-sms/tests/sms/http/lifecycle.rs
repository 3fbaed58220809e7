//! Starting, stopping, outages, and what operators watch.

use std::collections::HashSet;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use serde_json::json;
use shiftwork_carrier::simulator::Faults;
use shiftwork_store::on_both_stores;

use super::client::{Client, id_of};
use super::rig::{Rig, message, number, plain};
use crate::support::{Site, eventually};

on_both_stores!(
    sigterm_under_load_loses_and_repeats_nothing,
    a_service_started_paused_sends_once_resumed,
    metrics_count_and_tell_no_secret
);

fn sigterm_under_load_loses_and_repeats_nothing(database: &str) {
    let mut rig = Rig::start(database, "");
    rig.gateway.set_faults(Faults {
        delay: Duration::from_millis(20),
        ..Faults::default()
    });
    let next = AtomicUsize::new(0);
    let flood = |client: &Client| {
        let mut acknowledged = Vec::new();
        while let n @ ..2000 = next.fetch_add(1, Ordering::Relaxed)
            && let Ok(reply) =
                client.request("POST", "/v1/messages", plain(n).to_string().as_bytes())
        {
            acknowledged.push(id_of(&reply.json(202)));
        }
        acknowledged
    };
    let acknowledged: HashSet<_> = thread::scope(|scope| {
        let threads: Vec<_> = (0..4).map(|_| scope.spawn(|| flood(&rig.client))).collect();
        eventually("some load", || {
            (rig.gateway.stats().accepted >= 30).then_some(())
        });
        rig.server.process.signal("TERM");
        threads
            .into_iter()
            .flat_map(|thread| thread.join().unwrap())
            .collect()
    });
    rig.server.process.wait().success();
    let left = rig.select("SELECT DISTINCT status FROM sms_message");
    assert!(
        left.iter()
            .all(|status| ["queued", "sent", "delivered"].contains(&status.as_str())),
        "{left:?}"
    );

    rig.gateway.set_faults(Faults::default());
    rig.restart(&[]);
    rig.client.until_count(acknowledged.len(), "delivered");
    let stored =
        rig.select("SELECT CAST(id AS TEXT) FROM sms_history WHERE NOT possible_duplicate");
    assert_eq!(HashSet::from_iter(stored), acknowledged);
    assert_eq!(rig.texts().len(), acknowledged.len());
}

fn a_service_started_paused_sends_once_resumed(database: &str) {
    let mut rig = Rig::start(database, "");
    rig.restart(&["--paused"]);
    let id = rig.client.send(message(1, json!({ "priority": "urgent" })));
    rig.restart(&[]);
    rig.server.process.wait_for_line("paused");
    rig.until_logged_in();
    let status = rig.client.get("/console/status").json(200);
    assert_eq!(
        (&status["paused"], &status["counts"]["queued"]),
        (&json!(true), &json!(1))
    );
    assert_eq!(rig.client.act("/console/resume").json(200)["paused"], false);
    rig.client.until(&id, "delivered");
}

fn metrics_count_and_tell_no_secret(database: &str) {
    let rig = Rig::start(database, "");
    let id = rig
        .client
        .send(message(1, json!({ "text": "Your code is ZEBRA" })));
    rig.client.until(&id, "delivered");
    let lines = [
        r#"shiftwork_sms_messages{status="delivered"} 1"#,
        r#"shiftwork_sms_messages{status="queued"} 0"#,
        r#"shiftwork_sms_gateway_up{gateway="main"} 1"#,
        r#"shiftwork_sms_gateway_parts_total{gateway="main",outcome="accepted"} 1"#,
        "shiftwork_sms_database_up 1",
        "shiftwork_sms_paused 0",
        "shiftwork_sms_webhooks_waiting 0",
    ];
    let metrics = rig.client.get("/metrics").text;
    for line in lines {
        assert!(
            metrics.lines().any(|it| it == line),
            "{line} is not in:\n{metrics}"
        );
    }
    for secret in ["ZEBRA", &number(1), "\"888888\""] {
        assert!(!metrics.contains(secret) && !rig.server.process.stderr().contains(secret));
    }
}

#[test]
fn intake_answers_503_while_the_database_is_locked_and_then_resumes() {
    let rig = Rig::sqlite("");
    let other_program = rusqlite::Connection::open(&rig.database).unwrap();
    other_program.busy_timeout(Duration::from_secs(60)).unwrap();
    other_program.execute_batch("BEGIN IMMEDIATE").unwrap();

    let refused = rig.client.post("/v1/messages", &plain(1));
    refused.problem(503, "database");
    assert!(refused.headers.contains_key("retry-after"));
    rig.client.get("/readyz").problem(503, "database");
    rig.client.get("/healthz").json(200);
    assert!(
        rig.client
            .get("/metrics")
            .text
            .contains("shiftwork_sms_database_up 0")
    );

    other_program.execute_batch("ROLLBACK").unwrap();
    eventually("readiness", || {
        (rig.client.get("/readyz").status == 200).then_some(())
    });
    rig.client.until(&rig.client.send(plain(2)), "delivered");
    assert_eq!(rig.texts(), ["Message 2"]);
}

#[test]
fn an_address_in_use_is_named() {
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    let site = Site::new();
    site.write("shiftwork.toml", format!("listen = '{address}'"));
    site.run(&["serve"]).refused(&[&address, "in use"]);
}

#[test]
fn with_no_gateway_a_message_is_refused() {
    let site = Site::new();
    site.configure("", &[]);
    let server = site.serve(&[]);
    Client::new(&server.url)
        .post("/v1/messages", &plain(1))
        .problem(422, "init");
}
