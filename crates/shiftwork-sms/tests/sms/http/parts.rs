//! From a carrier's id to the message, and to what became of each part.

use serde_json::{Value, json};
use shiftwork_carrier::simulator::Reaction;
use shiftwork_store::on_both_stores;

use super::receiver::{ADMIN, account};
use super::rig::{Rig, message, plain};

on_both_stores!(a_message_is_found_by_the_id_of_any_part_and_only_by_its_own_account);

fn a_message_is_found_by_the_id_of_any_part_and_only_by_its_own_account(database: &str) {
    let settings = [ADMIN.into(), account("fresh", ""), account("books", "")];
    let rig = Rig::start(database, &settings.concat());
    let [admin, fresh, books] =
        ["admin-key", "fresh-key", "books-key"].map(|it| rig.client.with_key(it));
    rig.gateway
        .script(["00FF", "Ab-x7"].map(|id| Reaction::AcceptAs {
            answer: id.into(),
            report: id.into(),
        }));
    let id = fresh.send(message(1, json!({ "text": "a".repeat(200) })));
    fresh.until(&id, "delivered");
    books.until(&books.send(plain(2)), "delivered");

    // A carrier's bill may give a hexadecimal id in decimal.
    for typed in ["00FF", "ff", "255", "Ab-x7"] {
        let query = format!("gateway_id={typed}");
        assert_eq!(fresh.find(&query), [&*id], "{typed}");
        assert_eq!(admin.find(&format!("{query}&status=delivered")), [&*id]);
        assert!(books.find(&query).is_empty());
    }
    assert!(admin.find("gateway_id=fe").is_empty());
    assert!(admin.find("gateway_id=ff&gateway=other").is_empty());
    let found = rig
        .site
        .run(&["history", "--gateway-id", "ff", "--format", "jsonl"]);
    assert_eq!(found.success().json_lines(), [fresh.message(&id)]);

    let path = format!("/v1/messages/{id}/parts");
    let parts = fresh.items(&path);
    let brief = |part: &Value| {
        json!([
            part["part"],
            part["gateway_id"],
            part["outcome"],
            part["report"]
        ])
    };
    assert_eq!(
        json!(parts.iter().map(brief).collect::<Vec<_>>()),
        json!([
            [1, "00FF", "accepted", "delivered"],
            [2, "Ab-x7", "accepted", "delivered"]
        ])
    );
    books.get(&path).problem(404, "no such message");

    let status = rig.site.run(&["status", &id]).success().stdout;
    let raw = parts[1]["raw_report"].as_str().unwrap();
    assert!(
        raw.contains("stat:DELIVRD") && status.contains(raw),
        "{status}"
    );
    let listed = rig
        .site
        .run(&["history", &id, "--parts", "--format", "jsonl"]);
    let mut listed = listed.success().json_lines();
    for part in &mut listed {
        assert_eq!(part.as_object_mut().unwrap().remove("message").unwrap(), id);
    }
    assert_eq!(listed, parts);
}
