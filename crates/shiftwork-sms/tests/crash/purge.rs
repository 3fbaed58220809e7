//! One-time codes go out while a long history is purged.

use std::collections::BTreeSet;

use serde_json::json;
use shiftwork_carrier::simulator::{Family, Options, Simulator};

use crate::client::Client;
use crate::support::{Site, eventually, gateway_section};

const ROWS: u32 = 500_000;
const STRETCHES: u32 = 20;
const MAX_CODES: u32 = 10_000;

/// Delivered messages from 1970, each with its write.
fn fill(database: &rusqlite::Connection) {
    let script = format!(
        "WITH RECURSIVE old (id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM old WHERE id < {ROWS})
         INSERT INTO sms_message (id, recipient, text, priority, status, parts, gateway,
             created_at, due_at, expires_at, finished_at, updated_at)
         SELECT id, 13700000000 + id, 'old', 'bulk', 'delivered', 1, 'main', 1, 1, 1, 1, 1 FROM old;
         INSERT INTO sms_write (message, number, part, attempt, gateway, outcome, written_at, report)
         SELECT id, 1, 1, 1, 'main', 'accepted', 1, 'delivered' FROM sms_message;
         INSERT INTO sms_count (campaign, status, shard, n) VALUES ('', 'delivered', 0, {ROWS});
         INSERT INTO sqlite_sequence VALUES ('outbox_items', {ROWS});"
    );
    database.execute_batch(&script).unwrap();
}

#[test]
#[ignore = "takes most of a minute: run scripts/interop crash"]
fn codes_go_out_all_through_a_purge_of_500_000_messages() {
    let gateway = Simulator::start("127.0.0.1:0", Options::new(Family::Smpp)).unwrap();
    let site = Site::new();
    let section = gateway_section("main", "smpp", &gateway.address().to_string(), "");
    site.configure("database = 'shiftwork.db'\nretention = '30d'", &[section]);
    drop(site.serve(&[]));
    let database = rusqlite::Connection::open(site.path("shiftwork.db")).unwrap();
    fill(&database);
    let number = |query| -> u32 { database.query_row(query, [], |row| row.get(0)).unwrap() };
    // The oldest go first.
    let purged = || number("SELECT min(id) - 1 FROM sms_message");

    let node = site.serve(&[]);
    let client = Client::new(&node.url);
    let (mut codes, mut served) = (Vec::new(), BTreeSet::new());
    for code in (0..MAX_CODES).map(|code| code.to_string()) {
        let before = purged();
        if before == ROWS {
            break;
        }
        let id = client.send(json!({"to": "13800138000", "text": code, "priority": "urgent"}));
        client.until(&id, "delivered");
        codes.push(code);
        let [first, last] = [before, purged()].map(|rows| rows / (ROWS / STRETCHES));
        served.extend((first == last).then_some(first));
        eventually("the purge to go on", || {
            (purged() >= ROWS.min(before + 1000)).then_some(())
        });
    }

    assert_eq!(
        served,
        (0..STRETCHES).collect(),
        "in each stretch of the purge, a code went all the way"
    );
    // What a purge, or a table that needs a vacuum, costs a claim is there for an operator to see.
    let metrics = client.get("/metrics").text;
    let metric = |name| -> f64 {
        let value = metrics.lines().find_map(|line| line.strip_prefix(name));
        value.unwrap().parse().unwrap()
    };
    assert!(
        metric("shiftwork_sms_claims_total ") >= codes.len() as f64
            && metric("shiftwork_sms_claim_seconds_total ") > 0.0
    );
    let sent = gateway.accepted().into_iter().map(|part| part.text);
    assert_eq!(sent.collect::<Vec<_>>(), codes);
    let left = [
        "SELECT count(*) FROM sms_history",
        "SELECT count(*) FROM sms_write",
        "SELECT sum(n) FROM sms_count",
    ];
    assert_eq!(left.map(number), [codes.len() as u32; 3]);
}
