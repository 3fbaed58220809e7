//! Cancel, retry, pause and resume.

use serde_json::json;
use shiftwork_carrier::simulator::Reaction;
use shiftwork_store::on_both_stores;

use super::rig::{LATER, Rig, message, plain};

on_both_stores!(
    a_message_is_canceled_or_retried_until_it_is_too_late,
    a_campaign_is_paused_resumed_canceled_and_retried,
    a_paused_gateway_stays_paused_over_a_restart,
);

fn a_message_is_canceled_or_retried_until_it_is_too_late(database: &str) {
    let rig = Rig::start(database, "");
    let act = |id: &str, action| rig.client.act(&format!("/v1/messages/{id}/{action}"));
    let waiting = rig.client.send(message(1, json!({ "send_at": LATER })));
    for _ in 0..2 {
        assert_eq!(act(&waiting, "cancel").json(200)["status"], "canceled");
    }

    rig.gateway.script([Reaction::Refuse]);
    let refused = rig.client.send(plain(2));
    assert!(rig.client.until(&refused, "failed")["error"].is_string());
    act(&refused, "cancel").problem(409, "failed");
    act(&refused, "retry").json(200);
    assert_eq!(rig.client.until(&refused, "delivered")["attempts"], 2);
    let timeline = rig.client.items(&format!("/v1/messages/{refused}/parts"));
    assert_eq!(
        [&timeline[0]["outcome"], &timeline[1]["outcome"]],
        ["refused", "accepted"]
    );

    for action in ["cancel", "retry"] {
        act(&refused, action).problem(409, "delivered");
        act("999", action).problem(404, "no such message");
    }
    assert_eq!(rig.texts(), ["Message 2"]);
}

fn a_campaign_is_paused_resumed_canceled_and_retried(database: &str) {
    let rig = Rig::start(database, "");
    let client = &rig.client;
    let path = "/v1/campaigns/%E6%98%A5%20sale%2F1";
    let act = |action| client.act(&format!("{path}/{action}")).json(200);
    let row = |n, send_at: Option<&str>| {
        message(n, json!({ "campaign": "春 sale/1", "send_at": send_at }))
    };
    client.send(message(9, json!({ "campaign": "other", "send_at": LATER })));
    client.send(row(0, Some(LATER)));
    assert_eq!(client.get(path).json(200)["state"], "running");

    assert_eq!(act("pause")["state"], "paused");
    client.send_all((1..4).map(|n| row(n, None)));
    client.until(&client.send(plain(8)), "delivered");
    let counts = client.get(path).json(200)["counts"].clone();
    assert_eq!([&counts["scheduled"], &counts["queued"]], [1, 3]);

    rig.gateway.script([Reaction::Refuse]);
    assert_eq!(act("resume")["state"], "running");
    client.until_count(3, "delivered");
    client.until_count(1, "failed");
    act("retry?error_code=other");
    assert_eq!(client.get(path).json(200)["counts"]["failed"], 1);
    act("retry");
    client.until_count(4, "delivered");

    client
        .act(&format!("{path}/cancel?status=queued"))
        .problem(400, "no such parameter");
    let canceled = act("cancel");
    assert_eq!(
        (&canceled["state"], &canceled["total"]),
        (&json!("canceled"), &json!(4))
    );
    assert_eq!(
        [
            &canceled["counts"]["canceled"],
            &canceled["counts"]["delivered"]
        ],
        [1, 3]
    );

    let newest = client.get("/v1/campaigns?limit=1").json(200);
    assert_eq!(newest["items"], json!([canceled]));
    let older = client.items(&format!(
        "/v1/campaigns?cursor={}",
        newest["next"].as_str().unwrap()
    ));
    assert_eq!(
        (&older[0]["name"], &older[0]["counts"]["scheduled"]),
        (&json!("other"), &json!(1))
    );
    for action in ["pause", "resume", "cancel", "retry"] {
        client
            .act(&format!("/v1/campaigns/none/{action}"))
            .problem(404, "no such campaign");
    }
}

fn a_paused_gateway_stays_paused_over_a_restart(database: &str) {
    let mut rig = Rig::start(database, "");
    rig.client
        .act("/console/gateways/none/pause")
        .problem(404, "no such gateway");
    assert_eq!(
        rig.client.act("/console/gateways/main/pause").json(200)["paused"],
        true
    );
    let id = rig.client.send(plain(1));

    rig.restart(&[]);
    let gateway = rig.until_logged_in();
    assert_eq!(
        (&gateway["name"], &gateway["paused"]),
        (&json!("main"), &json!(true))
    );
    assert!(!gateway.to_string().contains("888888"));
    assert_eq!(rig.client.message(&id)["status"], "queued");

    assert_eq!(
        rig.client.act("/console/gateways/main/resume").json(200)["paused"],
        false
    );
    rig.client.until(&id, "delivered");
}
