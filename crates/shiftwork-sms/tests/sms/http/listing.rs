//! Filters, paging, counts and the bill.

use serde_json::{Value, json};
use shiftwork_carrier::simulator::Reaction;
use shiftwork_store::on_both_stores;

use super::client::id_of;
use super::rig::{LATER, Rig, message, number, plain};
use crate::support::eventually;

on_both_stores!(
    filters_find_exactly_the_messages_that_match,
    paging_neither_skips_nor_repeats_while_messages_arrive,
    inbound_messages_are_listed,
    usage_counts_accepted_parts_by_local_day,
);

/// Each pair of filters is held against the same test on the full list.
fn filters_find_exactly_the_messages_that_match(database: &str) {
    let rig = Rig::start(database, "");
    let client = &rig.client;
    let varied = |n: usize, send_at: Option<&str>| {
        let fields = json!({
            "campaign": (!n.is_multiple_of(3)).then(|| format!("c{}", n % 2)),
            "reference": n.is_multiple_of(2).then_some("even"),
            "priority": if n % 4 == 1 { "bulk" } else { "normal" },
            "send_at": send_at,
        });
        message(n % 5, fields)
    };
    let fates = [
        (Reaction::Accept, "delivered"),
        (Reaction::Refuse, "failed"),
        (Reaction::Undeliverable, "undelivered"),
    ];
    for n in 0..9 {
        let (reaction, status) = fates[n / 3].clone();
        rig.gateway.script([reaction]);
        client.until(&client.send(varied(n, None)), status);
    }
    client.act("/console/pause").json(200);
    client.send_all((9..13).map(|n| varied(n, None)));
    let scheduled = client.send_all((13..19).map(|n| varied(n, Some(LATER))));
    client
        .act(&format!("/v1/messages/{}/cancel", scheduled[0]))
        .json(200);

    let all = client.items("/v1/messages");
    let counts = client.get("/console/status").json(200);
    assert_eq!(counts["total"], 19);
    for (status, count) in counts["counts"].as_object().unwrap() {
        assert_eq!(
            count,
            all.iter().filter(|it| it["status"] == *status).count(),
            "{status}"
        );
    }

    let code = all.iter().find(|it| it["status"] == "failed").unwrap()["error_code"]
        .as_str()
        .unwrap();
    let middle = all[12]["created_at"].as_str().unwrap();
    let statuses = [
        "scheduled",
        "queued",
        "sent",
        "delivered",
        "failed",
        "queued,canceled,undelivered",
    ];
    let to = number(3);
    let filters: Vec<_> = (statuses.map(|status| ("status", status)).into_iter())
        .chain([
            ("to", to.as_str()),
            ("reference", "even"),
            ("campaign", "c1"),
            ("gateway", "main"),
        ])
        .chain([
            ("priority", "bulk"),
            ("error_code", code),
            ("since", middle),
            ("until", middle),
        ])
        .collect();
    let time = |text: &str| text.parse::<jiff::Timestamp>().unwrap();
    let meets = |message: &Value, (name, value): (&str, &str)| match name {
        "since" => time(message["created_at"].as_str().unwrap()) >= time(value),
        "until" => time(message["created_at"].as_str().unwrap()) < time(value),
        _ => value.split(',').any(|value| message[name] == value),
    };
    for (index, &a) in filters.iter().enumerate() {
        let others = filters[index..].iter().filter(|b| b.0 != a.0);
        for &b in others.chain([&("order", "newest")]) {
            let expected = all
                .iter()
                .filter(|it| meets(it, a) && (b.0 == "order" || meets(it, b)));
            let query = format!("{}={}&{}={}", a.0, a.1, b.0, b.1);
            assert_eq!(
                client.find(&query),
                expected.map(id_of).collect::<Vec<_>>(),
                "{query}"
            );
        }
    }
}

#[test]
fn a_filter_may_be_typed_as_people_type_it() {
    let rig = Rig::sqlite("region = 'CN'\ntimezone = 'Asia/Shanghai'");
    let home = rig
        .client
        .send(json!({ "to": "13800138000", "text": "a", "send_at": LATER }));
    let abroad = rig
        .client
        .send(json!({ "to": "+14155552671", "text": "a", "send_at": LATER }));
    for typed in [
        "13800138000",
        "+8613800138000",
        "%2B86%20138-0013-8000",
        "008613800138000",
    ] {
        assert_eq!(rig.client.find(&format!("to={typed}")), [home.as_str()]);
    }
    assert_eq!(
        rig.client.find("to=+14155552671&status=&campaign="),
        [abroad.as_str()]
    );
    for typed in [
        "2020-01-01",
        "2020-01-01+09:00",
        "2020-01-01T09:00:00+08:00",
    ] {
        assert_eq!(
            rig.client
                .find(&format!("since={typed}&status=sent&status=scheduled"))
                .len(),
            2
        );
    }
}

fn paging_neither_skips_nor_repeats_while_messages_arrive(database: &str) {
    let rig = Rig::start(database, "");
    let waiting = |n| message(n, json!({ "send_at": LATER }));
    let mut ids = rig.client.send_all((0..12).map(waiting));
    for id in ids.iter().step_by(3) {
        rig.client
            .act(&format!("/v1/messages/{id}/cancel"))
            .json(200);
    }
    let read = |query: &str, between: &dyn Fn()| {
        let (mut found, mut cursor) = (Vec::new(), String::new());
        loop {
            let page = rig
                .client
                .get(&format!("/v1/messages?limit=4&{query}&cursor={cursor}"))
                .json(200);
            let items = page["items"].as_array().unwrap();
            assert_eq!(items.len(), 4);
            found.extend(items.iter().map(id_of));
            let Some(next) = page["next"].as_str() else {
                break found;
            };
            cursor = next.to_owned();
            between();
        }
    };
    assert_eq!(read("order=oldest", &|| ()), ids);
    assert_eq!(read("order=oldest&status=canceled,scheduled", &|| ()), ids);
    ids.reverse();
    assert_eq!(
        read("status=canceled,scheduled", &|| drop(
            rig.client.send(waiting(0))
        )),
        ids
    );
}

fn inbound_messages_are_listed(database: &str) {
    let rig = Rig::start(database, "");
    let long = "长".repeat(100);
    for (count, (from, text)) in [(1, "Hello"), (2, long.as_str()), (1, "Again")]
        .into_iter()
        .enumerate()
    {
        rig.gateway.send_inbound(&number(from), "10690001", text);
        eventually("the reply", || {
            (rig.client.items("/v1/inbound").len() > count).then_some(())
        });
    }
    let texts = |query: &str| {
        let items = rig.client.items(&format!("/v1/inbound?{query}"));
        items
            .iter()
            .map(|it| it["text"].as_str().unwrap().to_owned())
            .collect::<Vec<_>>()
    };
    assert_eq!(
        texts("to=10690001&gateway=main&since=2020-01-01"),
        ["Again", &long, "Hello"]
    );
    assert_eq!(
        texts(&format!("from={}&order=oldest", number(1))),
        ["Hello", "Again"]
    );
    assert!(texts("until=2020-01-01").is_empty());
    let first = rig.client.get("/v1/inbound?order=oldest&limit=2").json(200);
    assert_eq!(first["items"][0]["from"], number(1));
    assert_eq!(
        texts(&format!(
            "order=oldest&cursor={}",
            first["next"].as_str().unwrap()
        )),
        ["Again"]
    );
}

fn usage_counts_accepted_parts_by_local_day(database: &str) {
    // Its midnight is at 18:15 UTC.
    let rig = Rig::start(
        database,
        "timezone = 'Asia/Kathmandu'\n[retry]\nunknown = 'hold'",
    );
    let client = &rig.client;
    let two_parts = json!({ "text": "a".repeat(200), "campaign": "sale" });
    let before = client.send(message(1, two_parts.clone()));
    client.until(&before, "delivered");
    rig.gateway.script([Reaction::Accept, Reaction::Refuse]);
    client.until(&client.send(message(2, two_parts)), "failed");
    rig.gateway.script([Reaction::Throttle]);
    client.until(&client.send(plain(3)), "delivered");
    rig.gateway.script([Reaction::CutBefore]);
    client.until(&client.send(plain(4)), "unknown");
    assert_eq!(rig.gateway.accepted().len(), 4);

    let midnight = "2026-03-01T18:15:00Z"
        .parse::<jiff::Timestamp>()
        .unwrap()
        .as_millisecond();
    rig.execute(&format!("UPDATE sms_write SET written_at = {midnight} - CASE message WHEN {before} THEN 1 ELSE 0 END"));
    let row = |day, campaign: Option<&str>, accepted, unknown| json!({ "day": day, "gateway": "main", "campaign": campaign, "accepted": accepted, "unknown": unknown });
    let rows = [
        row("2026-03-01", Some("sale"), 2, 0),
        row("2026-03-02", None, 1, 1),
        row("2026-03-02", Some("sale"), 1, 0),
    ];
    let usage = |flags: &str| {
        let command = format!("usage --format jsonl {flags}");
        let words: Vec<_> = command.split_whitespace().collect();
        rig.site.run(&words).success().json_lines()
    };
    assert_eq!(usage(""), rows);
    assert_eq!(usage("--until 2026-03-01"), rows[..1]);
    assert_eq!(
        usage("--since 2026-03-02 --until 2026-03-02 --gateway main"),
        rows[1..]
    );
    assert_eq!(usage("--since 2026-03-02 --campaign sale"), rows[2..]);
    assert_eq!(usage("--since=-009999-01-01 --until 9999-12-31"), rows);

    // A list's last day is included too.
    rig.execute(&format!(
        "UPDATE sms_message SET created_at = {midnight} - CASE id WHEN {before} THEN 1 ELSE 0 END"
    ));
    assert_eq!(client.find("until=2026-03-01"), [before.as_str()]);
    let listed = rig
        .site
        .run(&["history", "--until", "2026-03-01", "--format", "jsonl"]);
    assert_eq!(listed.success().json_lines(), [client.message(&before)]);
    assert_eq!(
        rig.select("SELECT outcome FROM sms_parts ORDER BY 1"),
        ["accepted", "accepted", "accepted", "accepted", "unknown"]
    );
}
