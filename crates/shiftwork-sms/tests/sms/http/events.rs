//! What an operator sees of events, and can do about them.

use serde_json::{Value, json};
use shiftwork_store::{Store, on_both_stores, params};

use super::receiver::{KEY, Receiver, until_waiting};
use super::rig::{Rig, plain};
use crate::support::{Process, eventually};

const DELIVERED: &str = "events = ['message.delivered']";

on_both_stores!(
    a_failing_receiver_is_told_of_and_its_events_can_be_sent_again,
    an_expired_event_is_kept_for_a_time_and_then_deleted,
    events_that_version_1_left_waiting_are_delivered
);

pub(super) fn until_status_says(rig: &Rig, words: &str) {
    eventually(words, || {
        let status = rig.site.run(&["status"]).success();
        status.stdout.contains(words).then_some(())
    });
}

fn list(rig: &Rig, flags: &[&str]) -> Vec<Value> {
    let arguments = [&["webhook", "list", "--format", "jsonl"], flags].concat();
    rig.site.run(&arguments).success().json_lines()
}

fn resend(rig: &Rig, flags: &[&str]) -> Value {
    let arguments = [&["webhook", "resend", "--json"], flags].concat();
    rig.site.run(&arguments).success().json()["events"].take()
}

fn a_failing_receiver_is_told_of_and_its_events_can_be_sent_again(database: &str) {
    let receiver = Receiver::start([Some("503 Busy\r\nRetry-After: 3600")]);
    let rig = Rig::start(database, &receiver.settings(DELIVERED));
    let first = rig.client.send(plain(1));
    until_status_says(&rig, "it answered 503 Service Unavailable. 1 event waiting");
    let backlog = &rig.site.run(&["status", "--json"]).json()["webhooks"][0];
    assert_eq!(
        (&backlog["receiver"], &backlog["waiting"]),
        (&json!("webhook"), &json!(1))
    );
    let check = rig.site.run(&["check"]).success().stdout;
    assert!(check.contains("warning webhook: failing"), "{check}");

    let second = rig.client.send(plain(2));
    let taken = eventually("the second", || list(&rig, &["--state", "delivered"]).pop());
    assert_eq!(taken["message"], second);
    assert_eq!(list(&rig, &["--limit", "1"]), [taken]);
    let [waiting] = &list(&rig, &["--message", &first])[..] else {
        panic!("the first message has one event");
    };
    assert_eq!(
        (&waiting["state"], &waiting["attempts"]),
        (&json!("waiting"), &json!(1))
    );
    assert!(list(&rig, &["--since", "2100-01-01"]).is_empty());

    // It was to wait for an hour.
    assert_eq!(resend(&rig, &[waiting["id"].as_str().unwrap()]), 1);
    until_waiting(&rig.client, 0);
    assert_eq!(
        rig.site.run(&["status", "--json"]).json()["webhooks"],
        json!([])
    );
    assert_eq!(resend(&rig, &["--message", &second]), 1);
    let requests = receiver.until_count(4);
    for (copy, original) in [(2, 0), (3, 1)] {
        let (copy, original) = (&requests[copy], &requests[original]);
        assert_eq!(copy.headers["webhook-id"], original.headers["webhook-id"]);
        assert!(copy.body == original.body && copy.is_signed_with(KEY));
    }

    rig.site
        .run(&["webhook", "resend", "evt_0"])
        .refused(&["1 event could not be found"]);
    rig.site.run(&["webhook", "resend", "--json"]).exits(2);
}

fn an_expired_event_is_kept_for_a_time_and_then_deleted(database: &str) {
    let receiver = Receiver::start([Some("503 Busy\r\nRetry-After: 3600")]);
    let mut rig = Rig::start(database, &receiver.settings(DELIVERED));
    rig.client.send(plain(1));
    until_status_says(&rig, "1 event waiting");
    let let_time_pass = |rig: &mut Rig| {
        rig.execute("UPDATE sms_event SET expires_at = 0");
        rig.restart(&[]);
    };
    let_time_pass(&mut rig);
    until_status_says(&rig, "1 event expired");
    until_waiting(&rig.client, 0);

    assert_eq!(resend(&rig, &["--state", "expired"]), 1);
    eventually("the event", || list(&rig, &["--state", "delivered"]).pop());
    let_time_pass(&mut rig);
    eventually("its deletion", || list(&rig, &[]).is_empty().then_some(()));
    assert!(rig.select("SELECT topic FROM outbox_items").is_empty());
}

#[test]
fn an_event_with_a_text_that_is_to_be_erased_is_not_kept() {
    let receiver = Receiver::start([]);
    let settings = "[priority.normal]\nerase_text = true\nunknown = 'hold'\n";
    let rig = Rig::sqlite(&(receiver.settings("") + settings));
    rig.until_logged_in();
    rig.gateway
        .script([shiftwork_carrier::simulator::Reaction::CutBefore]);
    rig.client.send(plain(1));
    assert_eq!(
        receiver.until("message.unknown")["data"]["text"],
        "Message 1"
    );
    until_waiting(&rig.client, 0);
    assert!(list(&rig, &[]).is_empty());
}

#[test]
fn a_test_event_is_signed_and_its_answer_shown() {
    let receiver = Receiver::start([Some("401 No")]);
    let rig = Rig::sqlite(&receiver.settings(DELIVERED));
    let refused = rig.site.run(&["webhook", "test"]).exits(1);
    assert!(
        refused.stdout.contains("it answered 401"),
        "{}",
        refused.stdout
    );
    let taken = rig.site.run(&["webhook", "test", "--json"]).success();
    assert_eq!(
        taken.json(),
        json!({"receiver": "webhook", "ok": true, "error": null})
    );
    assert_eq!(receiver.events()[1]["type"], "webhook.test");
    assert!(receiver.requests()[1].is_signed_with(KEY));
    assert!(list(&rig, &[]).is_empty());
    rig.site
        .run(&["webhook", "test", "--account", "none"])
        .refused(&["no [account]"]);
}

#[cfg(unix)]
#[test]
fn a_reload_starts_moves_and_revives_a_webhook_and_waits_for_none() {
    let (hung, gone) = (Receiver::broken(None), Receiver::start([Some("410 Gone")]));
    let rig = Rig::sqlite("# No webhook\n");
    let reload = |old: &str, new: &str| {
        rig.edit_settings(old, new);
        rig.site.run(&["reload"]).success();
    };
    reload(
        "# No webhook",
        &hung.settings(&format!("timeout = '10m'\n{DELIVERED}")),
    );
    rig.client.send(plain(1));
    hung.until_count(1);

    reload(&hung.url, &gone.url);
    rig.client.send(plain(2));
    until_status_says(&rig, "410 Gone");
    eventually("another attempt", || {
        let attempts = |event: &Value| event["attempts"].as_u64() > Some(1);
        list(&rig, &[]).into_iter().find(attempts)
    });
    assert_eq!(gone.requests().len(), 1);

    reload("10m", "11m");
    until_waiting(&rig.client, 1);
    assert_eq!((hung.requests().len(), gone.requests().len()), (1, 2));
}

fn events_that_version_1_left_waiting_are_delivered(database: &str) {
    let fixtures = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures");
    if database.starts_with("postgres://") {
        let mut psql = std::process::Command::new("psql");
        psql.args(["-X", &format!("--file={fixtures}/1.postgres.sql"), database]);
        Process::start(psql).wait().success();
    } else {
        let dump = std::fs::read_to_string(format!("{fixtures}/1.sqlite.sql")).unwrap();
        rusqlite::Connection::open(database)
            .unwrap()
            .execute_batch(&dump)
            .unwrap();
    }
    let events = [
        r#"{"type":"message.sent","data":{"id":"4","to":"8613800000004","text":"验证码. \\"}}"#,
        r#"{"type":"inbound.received","data":{"id":"1","from":"+6591234567","to":"1069"}}"#,
    ];
    let id = |place: usize| format!("evt_{place:032x}");
    // A process that was killed had claimed the second.
    for (place, holder) in [None, Some(77)].into_iter().enumerate() {
        let payload = format!("{}.{}", id(place), events[place]).into_bytes();
        let insert = "INSERT INTO outbox_items
                (topic, lane, priority, due, holder, created_at, attempts, expires_at, payload)
            VALUES ('sms.webhook', '', 1, $1, $2, $1, 3, $1 + 86400000, $3)";
        let store = Store::open(database).unwrap();
        let stored = store.write(move |tx| tx.execute(insert, params![tx.now(), holder, &payload]));
        stored.wait().unwrap();
    }

    let receiver = Receiver::start([]);
    let rig = Rig::start(database, &receiver.settings("events = []"));
    let mut requests = receiver.until_count(2);
    until_waiting(&rig.client, 0);
    requests.sort_by_key(|request| request.headers["webhook-id"].clone());
    for (place, request) in requests.iter().enumerate() {
        assert_eq!(request.headers["webhook-id"], id(place));
        assert!(request.body == events[place] && request.is_signed_with(KEY));
    }
}
