//! Bad requests are told why, and store nothing.

use serde_json::json;
use shiftwork_store::on_both_stores;

use super::rig::{LATER, Rig, message, plain};

on_both_stores!(a_bad_field_is_named, a_bad_parameter_is_named);

fn a_bad_field_is_named(database: &str) {
    let rig = Rig::start(database, "");
    let cases = [
        ("to", json!({ "to": null }), "missing"),
        ("to", json!({ "to": "" }), "to: "),
        ("to", json!({ "to": 13800138000_u64 }), "expected a string"),
        ("to", json!({ "to": "1.38E+10" }), "spreadsheet"),
        ("text", json!({ "text": null }), "missing"),
        ("text", json!({ "text": " \n" }), "empty"),
        ("text", json!({ "text": "a\0b" }), "NUL"),
        ("text", json!({ "text": "long ".repeat(200_000) }), "parts"),
        ("from", json!({ "from": "x".repeat(40) }), "from: "),
        ("priority", json!({ "priority": "high" }), "urgent"),
        ("send_at", json!({ "send_at": "tomorrow" }), "not a time"),
        (
            "send_at",
            json!({ "send_at": 1798000000 }),
            "expected a string",
        ),
        (
            "expires_at",
            json!({ "expires_at": "2001-01-01T00:00:00Z" }),
            "passed",
        ),
        (
            "expires_at",
            json!({ "send_at": LATER, "expires_at": LATER }),
            "not after",
        ),
        ("key", json!({ "key": "k".repeat(201) }), "200"),
        ("key", json!({ "key": "a\0b" }), "control"),
        ("campaign", json!({ "campaign": "a\nb" }), "line break"),
        ("sendAt", json!({ "sendAt": LATER }), "send_at"),
    ];
    for (field, fields, cause) in cases {
        let bad = message(1, fields);
        assert_eq!(
            rig.client.post("/v1/messages", &bad).problem(422, cause)["field"],
            field
        );
        let batch = rig.client.post(
            "/v1/messages/batch",
            &json!({ "messages": [plain(2), bad] }),
        );
        assert_eq!(
            batch.problem(422, cause)["field"],
            format!("messages[1].{field}")
        );
    }
    assert_eq!(rig.client.get("/console/status").json(200)["total"], 0);
}

fn a_bad_parameter_is_named(database: &str) {
    let rig = Rig::start(database, "");
    let cases = [
        ("messages?status=lost", "status", "delivered"),
        ("messages?state=failed", "state", "no such parameter"),
        ("messages?limit=0", "limit", "1 to 1000"),
        ("messages?limit=1001", "limit", "1 to 1000"),
        ("messages?cursor=abc", "cursor", "next"),
        ("messages?order=up", "order", "oldest"),
        ("messages?since=yesterday", "since", "not a time"),
        ("messages?to=mum", "to", "to: "),
        (
            "messages?campaign=a&campaign=b",
            "campaign",
            "more than once",
        ),
        ("messages?reference=a%00b", "reference", "NUL"),
        ("campaigns/a%00b", "path", "NUL"),
        ("inbound?limit=many", "limit", "1 to 1000"),
        ("inbound?until=monday", "until", "not a time"),
    ];
    for (path, field, cause) in cases {
        assert_eq!(
            rig.client.get(&format!("/v1/{path}")).problem(400, cause)["field"],
            field
        );
    }
    for path in [
        "messages/1",
        "messages/abc",
        "messages/99999999999999999999",
        "campaigns/none",
    ] {
        rig.client
            .get(&format!("/v1/{path}"))
            .problem(404, "no such");
    }
    assert!(rig.client.find("reference=%27%20OR%201=1%20--").is_empty());
    assert!(rig.client.find("until=9999-12-31").is_empty());
}

#[test]
fn a_body_that_is_not_a_json_object_is_refused() {
    let rig = Rig::sqlite("");
    let post = |body: &[u8]| rig.client.request("POST", "/v1/messages", body).unwrap();
    post(b"").problem(400, "not JSON");
    post(br#"{"to": "13800138000", "#).problem(400, "line 1");
    post(br#"{"to": "13800138000", "text": "a"} {}"#).problem(400, "trailing");
    post(b"{\"to\": \"13800138000\", \"text\": \"\xc4\xe3\xba\xc3\"}").problem(400, "UTF-8");
    post(br#"{"to": "13800138000", "text": "\ud83d"}"#).problem(400, "not JSON");
    post(br#"{"to": "13800138000", "to": "13900139000", "text": "a"}"#).problem(422, "duplicate");
    post(b"\"hello\"").problem(422, "an object with `to` and `text`");
    post(&b"[".repeat(100_000)).problem(422, "expected a string");
    post(&vec![b' '; (1 << 20) + 1]).problem(413, "1 MiB");
    let batch = |size| {
        rig.client
            .request("POST", "/v1/messages/batch", &vec![b' '; size])
            .unwrap()
    };
    batch(8 << 20).problem(400, "not JSON");
    batch((8 << 20) + 1).problem(413, "8 MiB");
    let form = rig
        .client
        .with("Content-Type", "application/x-www-form-urlencoded");
    form.post("/v1/messages", &plain(1))
        .problem(415, "application/json");
    rig.client
        .request("DELETE", "/v1/messages", b"")
        .unwrap()
        .problem(405, "");
    rig.client.get("/v2/messages").problem(404, "");
    assert!(rig.client.find("").is_empty());

    let windows = rig
        .client
        .with("Content-Type", "Application/JSON; charset=utf-8");
    let with_bom = format!("\u{feff}{}\r\n", plain(1));
    windows
        .request("POST", "/v1/messages", with_bom.as_bytes())
        .unwrap()
        .json(202);
}
