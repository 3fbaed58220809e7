//! Old history is deleted.

use serde_json::json;
use shiftwork_store::on_both_stores;

use super::rig::{LATER, Rig, message, number, plain};
use crate::support::eventually;

on_both_stores!(only_what_ended_before_the_retention_is_deleted);

fn only_what_ended_before_the_retention_is_deleted(database: &str) {
    let mut rig = Rig::start(database, "retention = '30d'");
    let client = &rig.client;
    // More than a batch of each, so that old messages that still wait do not hide the rest.
    client.send_all((0..120).map(|n| message(n, json!({ "send_at": LATER }))));
    let keyed = |n: usize| message(n, json!({ "key": n.to_string(), "campaign": "old" }));
    let old = client.send_all((0..130).map(keyed));
    let lately_ended = client.send(plain(1));
    client.until_count(131, "delivered");
    let reply = |text, count| {
        rig.gateway.send_inbound(&number(1), "10690001", text);
        eventually("the reply", || {
            (client.items("/v1/inbound").len() == count).then_some(())
        });
    };
    reply("Old", 1);

    let age = 31_u64 * 24 * 3600 * 1000;
    rig.execute(&format!(
        "UPDATE sms_message SET created_at = created_at - {age}"
    ));
    rig.execute(&format!(
        "UPDATE sms_message SET finished_at = finished_at - {age} WHERE id <> {lately_ended}"
    ));
    rig.execute(&format!(
        "UPDATE sms_inbound SET received_at = received_at - {age}"
    ));
    rig.execute(&format!(
        "UPDATE sms_campaign SET created_at = created_at - {age}"
    ));
    reply("New", 2);

    rig.restart(&[]);
    let client = &rig.client;
    client.until_count(1, "delivered");
    assert_eq!(
        client.get("/console/status").json(200)["counts"]["scheduled"],
        120
    );
    assert_eq!(client.find("status=delivered"), [lately_ended.as_str()]);
    assert_eq!(
        rig.select("SELECT CAST(message AS TEXT) FROM sms_write"),
        [lately_ended]
    );
    assert_eq!(rig.select("SELECT text FROM sms_inbound"), ["New"]);
    eventually("the campaign to go", || {
        client.items("/v1/campaigns").is_empty().then_some(())
    });
    assert!(
        !old.contains(&client.send(keyed(0))),
        "its key is free again"
    );
}
