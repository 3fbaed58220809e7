//! What a client is told when it repeats a key, and when it may try again.

use serde_json::{Value, json};
use shiftwork_store::on_both_stores;

use super::client::{Client, Reply, id_of};
use super::rig::{LATER, Rig, message, plain};
use crate::support::eventually;

on_both_stores!(
    only_a_known_key_is_answered_as_replayed,
    strict_keys_refuse_another_message,
    keys_that_were_stored_with_quotes_still_match,
);

const STRICT: &str = "strict_keys = true\nregion = 'CN'";
const PAST: &str = "2001-01-01T00:00:00Z";

fn keyed(n: usize, key: &str) -> Value {
    message(n, json!({ "key": key }))
}

fn post_one(client: &Client, message: Value) -> Reply {
    client.post("/v1/messages", &message)
}

fn post_batch(client: &Client, messages: &[Value]) -> Reply {
    client.post("/v1/messages/batch", &json!({ "messages": messages }))
}

#[track_caller]
fn is_replay(reply: Reply) -> bool {
    reply.json(202);
    let header = reply.headers.get("idempotent-replayed");
    header.inspect(|value| assert_eq!(*value, "true")).is_some()
}

fn total(rig: &Rig) -> Value {
    rig.client.get("/console/status").json(200)["total"].clone()
}

fn only_a_known_key_is_answered_as_replayed(database: &str) {
    let rig = Rig::start(database, "");
    let client = &rig.client;
    assert!(!is_replay(post_one(client, keyed(1, "a"))));
    assert!(is_replay(post_one(client, keyed(1, "a"))));
    assert!(is_replay(post_one(client, keyed(2, "a"))));
    let expired = message(1, json!({ "key": "a", "expires_at": PAST }));
    assert!(is_replay(post_one(client, expired)));

    let batch = [keyed(1, "a"), keyed(2, "b")];
    assert!(!is_replay(post_batch(client, &batch)));
    assert!(is_replay(post_batch(client, &batch)));
}

fn strict_keys_refuse_another_message(database: &str) {
    let rig = Rig::start(database, STRICT);
    let client = &rig.client;
    let first = |more: Value| {
        let mut fields = json!({ "key": "a", "to": "13800138000", "send_at": LATER });
        let more = more.as_object().unwrap().clone();
        fields.as_object_mut().unwrap().extend(more);
        message(1, fields)
    };
    client.send(first(json!({})));
    let written_otherwise = json!({ "to": "+86 138 0013 8000", "priority": "normal", "from": "" });
    assert!(is_replay(post_one(client, first(written_otherwise))));
    for other in [
        json!({ "to": "13800138001" }),
        json!({ "text": "Another" }),
        json!({ "from": "95555" }),
        json!({ "priority": "bulk" }),
        json!({ "send_at": null }),
        json!({ "expires_at": "2100-02-01T00:00:00Z" }),
        json!({ "campaign": "other" }),
        json!({ "reference": "other" }),
    ] {
        let refusal = post_one(client, first(other)).problem(422, "another message");
        assert_eq!(refusal["field"], "key");
    }
    post_one(client, first(json!({ "expires_at": PAST }))).problem(422, "has passed");

    for batch in [
        [keyed(2, "b"), keyed(3, "a")],
        [keyed(2, "b"), keyed(3, "b")],
    ] {
        let refusal = post_batch(client, &batch).problem(422, "another message");
        assert_eq!(refusal["field"], "messages[1].key");
    }
    assert_eq!(total(&rig), 1);
    let by_header = client.with("Idempotency-Key", "friday");
    by_header.send_all([plain(4), plain(5)]);
    post_batch(&by_header, &[plain(4), plain(6)]).problem(422, "messages[1].key");
    assert!(is_replay(post_batch(&by_header, &[plain(4), plain(5)])));
}

#[test]
fn a_repeat_is_known_after_its_text_was_erased_or_its_signature_or_time_changed() {
    let settings = format!("{STRICT}\nsignature = '[A]'\n[priority.urgent]\nerase_text = true");
    let mut rig = Rig::sqlite(&settings);
    let code = |text| {
        message(
            1,
            json!({ "key": "code", "priority": "urgent", "text": text }),
        )
    };
    let offer = message(
        2,
        json!({ "key": "offer", "campaign": "sale", "send_at": LATER }),
    );
    let id = rig.client.send(code("Your code is 123456"));
    assert_eq!(rig.client.until(&id, "delivered")["text"], "");
    rig.client.send(offer.clone());

    let reschedule = [
        "reschedule",
        "--campaign",
        "sale",
        "--send-at",
        "2101-01-01",
    ];
    rig.site.run(&reschedule).success();
    let settings = std::fs::read_to_string(rig.site.path("shiftwork.toml")).unwrap();
    rig.site
        .write("shiftwork.toml", settings.replace("[A]", "[B]"));
    rig.restart(&[]);
    assert!(is_replay(post_one(&rig.client, offer)));
    assert!(is_replay(post_one(
        &rig.client,
        code("Your code is 123456")
    )));
    post_one(&rig.client, code("Your code is 654321")).problem(422, "another message");
}

#[test]
fn a_key_from_before_strict_keys_is_held_to_its_recipient_and_text() {
    let rig = Rig::sqlite(STRICT);
    rig.client.send(keyed(1, "a"));
    rig.execute("UPDATE sms_message SET request_digest = NULL");
    assert!(is_replay(post_one(&rig.client, keyed(1, "a"))));
    let other = message(1, json!({ "key": "a", "text": "Another" }));
    post_one(&rig.client, other).problem(422, "another message");
}

#[test]
fn a_row_that_reuses_a_strict_key_enters_history_as_failed() {
    let rig = Rig::sqlite(STRICT);
    rig.execute(
        "INSERT INTO sms_send (recipient, text, key) VALUES
         ('13800138000', 'First', 'a'), ('13800138000', 'First', 'a'), ('13800138000', 'Other', 'a')",
    );
    let failed = "SELECT text || ': ' || error FROM sms_history WHERE status = 'failed'";
    let failed = eventually("the failure", || rig.select(failed).pop());
    assert_eq!(failed, "Other: this key was used for another message");
    assert_eq!(total(&rig), 2);
}

#[test]
fn a_quoted_header_is_the_same_key() {
    let rig = Rig::sqlite(STRICT);
    let [quoted, bare] =
        ["\"order-7\"", "order-7"].map(|it| rig.client.with("Idempotency-Key", it));
    assert_eq!(post_one(&quoted, plain(1)).json(202)["key"], "order-7");
    assert!(is_replay(post_one(&bare, plain(1))));
    assert!(is_replay(post_one(&rig.client, keyed(1, "order-7"))));
    assert!(is_replay(post_one(&quoted, keyed(1, "order-7"))));
    assert_eq!(quoted.send_all([plain(2)]), bare.send_all([plain(2)]));
    assert_eq!(total(&rig), 2);
}

fn keys_that_were_stored_with_quotes_still_match(database: &str) {
    let rig = Rig::start(database, "");
    let header = |key| rig.client.with("Idempotency-Key", key);
    // A key in the body is stored as it is, which the header's once was too.
    let stored = ["\"a\"", "\"a\"/0", "\"b\"", "b"].map(|key| rig.client.send(keyed(1, key)));
    for client in [header("\"a\""), header("a")] {
        assert_eq!(client.send(plain(1)), stored[0]);
        assert_eq!(client.send(keyed(1, "\"a\"")), stored[0]);
        assert_eq!(
            client.send(message(1, json!({ "expires_at": PAST }))),
            stored[0]
        );
        assert_eq!(client.send_all([plain(1)]), stored[1..2]);
    }
    let each = ["\"b\"", "b"].map(|key| id_of(&post_one(&header(key), plain(1)).json(202)));
    assert_eq!(each, stored[2..]);
    assert_eq!(total(&rig), 4);
}

#[test]
fn a_429_says_when_every_limit_has_room_again() {
    let limit = |max, per| format!("[[recipient_limit]]\nmax = {max}\nper = '{per}'\n");
    let rig = Rig::sqlite(&(limit(1, "1h") + &limit(2, "24h")));
    let hours_to_wait = |reply: Reply| {
        reply.problem(429, "limit");
        let seconds: u64 = reply.headers["retry-after"]
            .to_str()
            .unwrap()
            .parse()
            .unwrap();
        seconds.div_ceil(3600)
    };
    rig.client.send(plain(1));
    assert_eq!(hours_to_wait(post_one(&rig.client, plain(1))), 1);
    rig.execute("UPDATE sms_message SET created_at = created_at - 5 * 3600000");
    rig.client.send(plain(1));
    assert_eq!(hours_to_wait(post_one(&rig.client, plain(1))), 19);
    assert_eq!(
        hours_to_wait(post_batch(&rig.client, &[plain(2), plain(1)])),
        19
    );
}
