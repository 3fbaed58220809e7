//! Taking messages over HTTP.

use std::collections::HashSet;
use std::thread;

use jiff::{SignedDuration, Timestamp};
use serde_json::json;
use shiftwork_store::on_both_stores;

use super::client::id_of;
use super::rig::{LATER, Rig, message, number, plain};
use crate::support::eventually;

on_both_stores!(
    a_message_is_stored_sent_and_reported,
    a_key_gets_the_first_message_back,
    a_batch_is_stored_whole_or_not_at_all,
    a_message_waits_for_its_time_and_not_past_its_expiry,
);

fn soon() -> Timestamp {
    Timestamp::now() + SignedDuration::from_millis(1500)
}

fn a_message_is_stored_sent_and_reported(database: &str) {
    let rig = Rig::start(database, "region = 'CN'\nsignature = '【店】'");
    let text = format!("{}🎁", "货".repeat(80));
    let asked = json!({ "to": "138 0013-8000", "text": text, "from": "95555", "reference": "A-1" });
    let stored = rig.client.post("/v1/messages", &asked).json(202);
    assert_eq!(
        (&stored["to"], &stored["status"]),
        (&json!("8613800138000"), &json!("queued"))
    );
    assert_eq!(
        (&stored["parts"], &stored["priority"]),
        (&json!(2), &json!("normal"))
    );

    let id = id_of(&stored);
    let delivered = rig.client.until(&id, "delivered");
    assert_eq!(rig.texts().concat(), format!("【店】{text}"));
    assert_eq!(rig.gateway.accepted()[0].from, "95555");
    assert_eq!(
        (&delivered["attempts"], &delivered["gateway"]),
        (&json!(1), &json!("main"))
    );
    assert_eq!(delivered["possible_duplicate"], false);
    assert!(delivered["error"].is_null() && delivered["sent_at"].is_string());

    let timeline = rig.client.items(&format!("/v1/messages/{id}/parts"));
    let seen: Vec<_> = timeline
        .iter()
        .map(|it| json!([it["part"], it["attempt"], it["outcome"], it["report"]]))
        .collect();
    assert_eq!(
        seen,
        [
            json!([1, 1, "accepted", "delivered"]),
            json!([2, 1, "accepted", "delivered"])
        ]
    );
    assert!(
        timeline[0]["raw_report"]
            .as_str()
            .unwrap()
            .contains("DELIVRD")
    );
}

#[test]
fn the_answer_is_the_message_as_it_was_stored() {
    let rig = Rig::sqlite("timezone = 'Asia/Shanghai'");
    let fields = json!({
        "send_at": "2100-01-01 08:00:00.1234567", "priority": "bulk", "campaign": "spring",
        "key": "k", "reference": "", "from": null,
    });
    let stored = rig
        .client
        .post("/v1/messages", &message(1, fields))
        .json(202);
    assert_eq!(stored["send_at"], "2100-01-01T00:00:00.123Z");
    assert_eq!(stored["status"], "scheduled");
    assert_eq!(rig.client.message(&id_of(&stored)), stored);
}

fn a_key_gets_the_first_message_back(database: &str) {
    let mut rig = Rig::start(database, "");
    let racing: HashSet<_> = thread::scope(|scope| {
        let send = || rig.client.send(message(1, json!({ "key": "order-7" })));
        let threads: Vec<_> = (0..8).map(|_| scope.spawn(send)).collect();
        threads
            .into_iter()
            .map(|thread| thread.join().unwrap())
            .collect()
    });
    let [first] = Vec::from_iter(racing).try_into().unwrap();
    rig.client.until(&first, "delivered");

    rig.restart(&[]);
    let keyed = rig.client.with("Idempotency-Key", "order-7");
    let again = keyed.post("/v1/messages", &plain(2)).json(202);
    assert_eq!(
        (id_of(&again), &again["status"]),
        (first.clone(), &json!("delivered"))
    );
    // The request is repeated after the expiry that it names.
    assert_eq!(
        keyed.send(message(1, json!({ "expires_at": "2001-01-01T00:00:00Z" }))),
        first
    );
    let both = keyed.post("/v1/messages", &message(1, json!({ "key": "other" })));
    assert_eq!(both.problem(422, "Idempotency-Key")["field"], "key");
    assert_eq!(rig.client.find(""), [first]);
    assert_eq!(rig.texts(), ["Message 1"]);
}

fn a_batch_is_stored_whole_or_not_at_all(database: &str) {
    let rig = Rig::start(database, "[[recipient_limit]]\nmax = 2\nper = '1h'");
    let post = |messages: Vec<_>| {
        rig.client
            .post("/v1/messages/batch", &json!({ "messages": messages }))
    };
    let bad_number = post(vec![
        plain(1),
        plain(2),
        message(3, json!({ "to": "call me" })),
    ]);
    assert_eq!(
        bad_number.problem(422, "messages[2].to")["field"],
        "messages[2].to"
    );
    let too_often = post(vec![plain(2), plain(1), plain(1), plain(1)]);
    assert_eq!(too_often.problem(429, "limit")["field"], "messages[3].to");
    for size in [0, 1001] {
        let refused = post((0..size).map(plain).collect());
        assert_eq!(refused.problem(422, "1 to 1000")["field"], "messages");
    }
    assert_eq!(rig.client.get("/console/status").json(200)["total"], 0);

    let keyed = rig.client.with("Idempotency-Key", "friday");
    let batch = || (0..1000).map(|n| message(n, json!({ "send_at": LATER })));
    let ids = keyed.send_all(batch());
    assert_eq!(rig.client.message(&ids[999])["to"], number(999));
    assert_eq!(keyed.send_all(batch()), ids);
    let expired = message(1, json!({ "expires_at": "2001-01-01T00:00:00Z" }));
    assert_eq!(keyed.send_all([plain(0), expired, plain(2)]), ids[..3]);
    assert_eq!(rig.client.find("order=oldest&limit=1000"), ids);
    assert_eq!(rig.client.get("/console/status").json(200)["total"], 1000);
}

fn a_message_waits_for_its_time_and_not_past_its_expiry(database: &str) {
    let rig = Rig::start(database, "");
    let time = soon();
    let scheduled = rig.client.send(message(1, json!({ "send_at": time })));
    rig.client.until(&scheduled, "delivered");
    assert!(rig.gateway.accepted()[0].at.as_millisecond() >= time.as_millisecond());

    rig.client.act("/console/gateways/main/pause").json(200);
    // On a busy machine the expiry may pass before the request is read.
    let expiring = eventually("a message to be taken", || {
        let reply = rig
            .client
            .post("/v1/messages", &message(2, json!({ "expires_at": soon() })));
        (reply.status != 422).then(|| id_of(&reply.json(202)))
    });
    assert_eq!(
        rig.client.until(&expiring, "expired")["error_code"],
        "expired"
    );
    assert_eq!(rig.texts(), ["Message 1"]);
}
