//! A number is one handset, by every way in and out.

use serde_json::{Value, json};
use shiftwork_store::on_both_stores;

use super::client::id_of;
use super::rig::Rig;
use crate::support::eventually;

on_both_stores!(
    a_stop_from_abroad_opts_out_its_sender_and_nobody_else,
    a_reply_can_be_answered_searched_for_and_imported_by_its_from,
    the_views_follow_the_style_of_numbers,
    without_a_region_a_search_finds_what_an_opt_out_would,
);

fn settings(region: &str) -> String {
    format!("region = '{region}'\nopt_out_keywords = ['STOP']")
}

/// Has a handset send a text, with an international type of number, and gives what is stored.
fn reply(rig: &Rig, from: &str, to: &str, text: &str) -> Value {
    let before = rig.client.items("/v1/inbound").len();
    rig.gateway.send_inbound(from, to, text);
    eventually("the reply", || {
        let replies = rig.client.items("/v1/inbound");
        (replies.len() > before).then(|| replies[0].clone())
    })
}

fn stop(rig: &Rig, from: &str) -> Value {
    reply(rig, from, "10690001", "STOP")
}

/// Whether a bulk message to this number fails because it has opted out.
fn is_stopped(rig: &Rig, to: &str) -> bool {
    let id = (rig.client).send(json!({"to": to, "text": "Sale", "priority": "bulk"}));
    eventually("its end", || {
        let message = rig.client.message(&id);
        let is_stopped = message["error_code"] == "opted_out";
        (is_stopped || message["status"] == "delivered").then_some(is_stopped)
    })
}

/// Sends a message, and gives it with the digits that the gateway got.
fn deliver(rig: &Rig, to: &Value) -> (Value, String) {
    let message = json!({"to": to, "text": "Hi"});
    let answer = rig.client.post("/v1/messages", &message).json(202);
    let delivered = rig.client.until(&id_of(&answer), "delivered");
    assert_eq!(delivered["to"], answer["to"]);
    (answer, rig.gateway.accepted().pop().unwrap().to)
}

fn opt_outs(rig: &Rig) -> Vec<Value> {
    let list = rig.site.run(&["optout", "list", "--format", "jsonl"]);
    let entries = list.success().json_lines().into_iter();
    entries.map(|entry| entry["phone"].clone()).collect()
}

fn a_stop_from_abroad_opts_out_its_sender_and_nobody_else(database: &str) {
    let rig = Rig::start(database, &settings("US"));
    stop(&rig, "6581234567");
    assert_eq!(opt_outs(&rig), ["+6581234567"]);
    assert!(is_stopped(&rig, "+6581234567"));
    assert!(!is_stopped(&rig, "(658) 123-4567"));
}

#[test]
fn a_stop_stops_its_handset_however_its_number_is_written() {
    for (region, from, listed, same, other) in [
        (
            "DE",
            "33639980123",
            "+33639980123",
            "+33 6 39 98 01 23",
            "033639980123",
        ),
        (
            "CN",
            "13865550123",
            "+13865550123",
            "+1 386 555 0123",
            "138 6555 0123",
        ),
        (
            "CN",
            "8613865550123",
            "8613865550123",
            "138 6555 0123",
            "+1 386 555 0123",
        ),
        (
            "MX",
            "5215512345678",
            "525512345678",
            "55 1234 5678",
            "55 1234 5679",
        ),
        (
            "AR",
            "541123456789",
            "5491123456789",
            "011 15 2345 6789",
            "011 15 2345 6780",
        ),
        (
            "AR",
            "5491123456789",
            "5491123456789",
            "11 2345 6789",
            "11 2345 6780",
        ),
    ] {
        let rig = Rig::sqlite(&settings(region));
        assert_eq!(stop(&rig, from)["from"], listed);
        assert_eq!(opt_outs(&rig), [listed]);
        assert!(is_stopped(&rig, same) && !is_stopped(&rig, other), "{from}");
    }
}

#[test]
fn the_to_that_comes_back_reaches_the_same_handset() {
    for (region, typed, shown, wire) in [
        ("US", "+6591234567", "+6591234567", "6591234567"),
        ("CN", "+13865550123", "+13865550123", "13865550123"),
        ("AR", "011 15 2345 6789", "5491123456789", "5491123456789"),
        ("DE", "0151/23456789", "4915123456789", "4915123456789"),
    ] {
        let rig = Rig::sqlite(&settings(region));
        let (first, got) = deliver(&rig, &typed.into());
        assert_eq!([first["to"].as_str().unwrap(), &got], [shown, wire]);
        assert_eq!(deliver(&rig, &first["to"]).1, wire);
    }
}

fn a_reply_can_be_answered_searched_for_and_imported_by_its_from(database: &str) {
    let rig = Rig::start(database, &settings("US"));
    let from = stop(&rig, "447700900123")["from"].clone();
    assert_eq!(from, "+447700900123");
    let (answer, got) = deliver(&rig, &from);
    assert_eq!(got, "447700900123");
    // A short code is found too, though it is not listed.
    stop(&rig, "20202");
    assert_eq!(rig.client.items("/v1/inbound?from=20202").len(), 1);
    for typed in ["%2B447700900123", "+447700900123"] {
        assert_eq!(rig.client.find(&format!("to={typed}")), [id_of(&answer)]);
        let replies = rig.client.items(&format!("/v1/inbound?from={typed}"));
        assert_eq!(replies.len(), 1);
    }

    let list = rig.site.run(&["optout", "list", "--format", "csv"]);
    rig.site.write("list.csv", list.success().stdout);
    (rig.site.run(&["optout", "remove", "+447700900123"])).success();
    assert!(opt_outs(&rig).is_empty());
    rig.site.run(&["optout", "import", "list.csv"]).success();
    assert_eq!(opt_outs(&rig), [from]);
    assert!(is_stopped(&rig, "+447700900123"));
}

fn without_a_region_a_search_finds_what_an_opt_out_would(database: &str) {
    let rig = Rig::start(database, "");
    let (message, _) = deliver(&rig, &"13800138000".into());
    assert_eq!(message["to"], "13800138000");
    assert_eq!(rig.client.find("to=%2B86+138+0013+8000"), [id_of(&message)]);
    let history = ["history", "--to", "+86 138 0013 8000", "--format", "jsonl"];
    assert_eq!(rig.site.run(&history).success().json_lines().len(), 1);
}

#[test]
fn a_limit_counts_by_handset() {
    let limit = "[[recipient_limit]]\nmax = 1\nper = '1h'\npriorities = ['normal']";
    for (region, first, same, other) in [
        ("", "13800138000", "+8613800138000", "13800138001"),
        (
            "region = 'CN'",
            "13865550123",
            "+8613865550123",
            "+13865550123",
        ),
        (
            "region = 'AR'",
            "11 2345 6789",
            "011 15 2345 6789",
            "11 2345 6780",
        ),
    ] {
        let rig = Rig::sqlite(&format!("{region}\n{limit}"));
        for (to, status) in [(first, 202), (same, 429), (other, 202)] {
            let message = json!({"to": to, "text": "Hi"});
            rig.client.post("/v1/messages", &message).json(status);
        }
    }
}

#[test]
fn a_strict_key_knows_its_handset_in_any_form() {
    let rig = Rig::sqlite("region = 'CN'\nnumbers = 'e164'\nstrict_keys = true");
    for (to, is_same) in [
        ("13865550123", true),
        ("+8613865550123", true),
        ("+13865550123", false),
    ] {
        let message = json!({"to": to, "text": "Hi", "key": "k"});
        let status = rig.client.post("/v1/messages", &message).status;
        assert_eq!(status != 422, is_same, "{to}: {status}");
    }
}

#[test]
fn opt_outs_from_an_earlier_version_still_hold_and_can_be_removed() {
    let rig = Rig::sqlite(&settings("CN"));
    // An old marker, a foreign number, one from before the region was set, and a name.
    rig.execute(
        "INSERT INTO sms_opt_out (recipient, source, created_at) VALUES ('5215512345678', 'STOP', 0),
         ('447700900123', 'STOP', 0), ('13800138000', 'STOP', 0), ('Bank', 'STOP', 0)",
    );
    let numbers = ["+52 55 1234 5678", "+447700900123", "13800138000"];
    assert!(numbers.iter().all(|to| is_stopped(&rig, to)));
    let listed = opt_outs(&rig);
    let mut remove = vec!["optout", "remove", "--json"];
    remove.extend(listed.iter().map(|entry| entry.as_str().unwrap()));
    assert_eq!(rig.site.run(&remove).success().json()["removed"], 4);
    assert!(!numbers.iter().any(|to| is_stopped(&rig, to)));
}

#[test]
fn a_national_sender_goes_out_in_international_form() {
    for (style, shown) in [("digits", "07700900001"), ("e164", "+447700900001")] {
        let rig = Rig::sqlite(&format!("region = 'GB'\nnumbers = '{style}'"));
        let message = json!({"to": "07700900123", "from": "07700900001", "text": "Hi"});
        let id = rig.client.send(message);
        assert_eq!(rig.client.until(&id, "delivered")["from"], shown);
        assert_eq!(rig.gateway.accepted()[0].from, "447700900001");
        assert_eq!(
            reply(&rig, "447700900123", "07700900001", "Hi")["to"],
            shown
        );
        let replies = rig.client.items("/v1/inbound?to=%2B447700900001");
        assert_eq!(replies.len(), 1);
    }
}

fn the_views_follow_the_style_of_numbers(database: &str) {
    let mut rig = Rig::start(database, "region = 'US'\nnumbers = 'digits'");
    rig.execute(
        "INSERT INTO sms_send (recipient, text) VALUES ('202 555 0123', 'Hi'),
         ('+65 9123 4567', 'Hi'), ('12345', 'Hi')",
    );
    rig.client.until_count(2, "delivered");
    let view = |rig: &Rig, name: &str, order: &str| {
        rig.select(&format!("SELECT recipient FROM {name} ORDER BY {order}"))
    };
    let history = |rig: &Rig| view(rig, "sms_history", "status, length(recipient)");
    let parts = |rig: &Rig| view(rig, "sms_parts", "message_id");
    let definitions = |rig: &Rig| {
        let texts = rig.select(
            "--sqlite SELECT sql FROM sqlite_schema WHERE type = 'view' ORDER BY name
             --postgres SELECT definition FROM pg_views WHERE viewname LIKE 'sms%' ORDER BY viewname",
        );
        texts
            .concat()
            .replace("recipient AS ", "")
            .replace("m.recipient", "recipient")
    };
    let restyle = |rig: &mut Rig, from: &str, to: &str| {
        let settings = std::fs::read_to_string(rig.site.path("shiftwork.toml")).unwrap();
        rig.site.write("shiftwork.toml", settings.replace(from, to));
        rig.restart(&[]);
    };
    let migrated = definitions(&rig);
    assert_eq!(history(&rig), ["6591234567", "12025550123", "12345"]);
    assert_eq!(parts(&rig), ["12025550123", "6591234567"]);

    restyle(&mut rig, "'digits'", "'e164'");
    assert_eq!(history(&rig), ["+6591234567", "+12025550123", "12345"]);
    assert_eq!(parts(&rig), ["+12025550123", "+6591234567"]);
    let shown = rig.client.items("/v1/messages?status=delivered");
    assert_eq!(
        [&shown[0]["to"], &shown[1]["to"]],
        ["+6591234567", "+12025550123"]
    );
    if !database.starts_with("postgres") {
        let explain =
            "EXPLAIN QUERY PLAN SELECT id FROM sms_history WHERE recipient = '+6591234567'";
        let sqlite = rusqlite::Connection::open(database).unwrap();
        let plan: String = sqlite.query_row(explain, [], |row| row.get(3)).unwrap();
        assert!(plan.starts_with("SEARCH"), "{plan}");
    }

    // It fails if a migration has changed the views, and `views.sql` has not followed.
    restyle(&mut rig, "'e164'", "'digits'");
    assert_eq!(definitions(&rig), migrated);
}

#[test]
fn a_row_that_fails_its_checks_still_names_its_handset() {
    let rig = Rig::sqlite("region = 'CN'\nnumbers = 'e164'");
    rig.execute("INSERT INTO sms_send (recipient, text) VALUES ('138 6555 0123', '')");
    rig.client.until_count(1, "failed");
    assert_eq!(
        rig.select("SELECT recipient FROM sms_history"),
        ["+8613865550123"]
    );
    assert_eq!(
        rig.client.items("/v1/messages?to=13865550123")[0]["to"],
        "+8613865550123"
    );
}
