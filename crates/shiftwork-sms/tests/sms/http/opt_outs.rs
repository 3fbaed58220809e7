//! The opt-out list over HTTP.

use serde_json::{Value, json};
use shiftwork_store::on_both_stores;

use super::client::{Client, Reply};
use super::rig::{Rig, message, number};

on_both_stores!(
    a_number_is_listed_found_and_removed_however_it_is_written,
    an_account_sees_what_stops_it_and_changes_only_its_own,
);

fn delete(client: &Client, rest: &str) -> Reply {
    (client.request("DELETE", &format!("/v1/opt-outs/{rest}"), b"")).unwrap()
}

fn add(client: &Client, query: &str, numbers: Value) -> Reply {
    client.post(
        &format!("/v1/opt-outs{query}"),
        &json!({ "numbers": numbers }),
    )
}

fn a_number_is_listed_found_and_removed_however_it_is_written(database: &str) {
    let rig = Rig::start(database, "region = 'CN'");
    let client = &rig.client;
    let numbers = json!(["138 0000 0001", "+8613800000001", "+13865550123", number(2)]);
    let added = add(client, "", numbers).json(200);
    assert_eq!(added, json!({ "added": 3, "already_listed": 1 }));
    let stopped = client.send(message(1, json!({ "priority": "bulk" })));
    assert_eq!(client.until(&stopped, "failed")["error_code"], "opted_out");
    let entry = client.get("/v1/opt-outs/+8613800000001").json(200);
    assert_eq!([&entry["phone"], &entry["source"]], [&number(1), "added"]);
    client
        .get("/v1/opt-outs/13865550123")
        .problem(404, "opt-out");

    let (mut listed, mut cursor) = (Vec::new(), Some(String::new()));
    while let Some(after) = cursor {
        let page = client
            .get(&format!("/v1/opt-outs?limit=1&cursor={after}"))
            .json(200);
        listed.push(page["items"][0].clone());
        cursor = page["next"].as_str().map(Into::into);
    }
    let by_command = rig
        .site
        .run(&["optout", "list", "--format", "jsonl"])
        .success();
    assert_eq!((listed.len(), listed), (3, by_command.json_lines()));

    assert_eq!(delete(client, "13800000001").json(200)["removed"], 1);
    delete(client, "13800000001").problem(404, "opt-out");
    client.until(
        &client.send(message(1, json!({ "priority": "bulk" }))),
        "delivered",
    );

    add(client, "", json!([number(3), "nobody"])).problem(422, "numbers[1]");
    add(client, "", json!([13800000003_u64])).problem(422, "numbers[0]");
    add(client, "", json!([])).problem(422, "numbers");
    add(client, "", json!(vec![number(3); 1001])).problem(422, "1000");
    add(client, "?account=nobody", json!([number(3)])).problem(404, "account");
    client.get("/v1/opt-outs/nobody").problem(400, "number");
    client.get("/v1/opt-outs?cursor=AAk").problem(400, "cursor");
    client
        .get("/v1/opt-outs?to=1")
        .problem(400, "no such parameter");
    assert_eq!(client.items("/v1/opt-outs").len(), 2);
}

fn an_account_sees_what_stops_it_and_changes_only_its_own(database: &str) {
    let keys = [
        ("fresh", "campaigns"),
        ("bank", "campaigns"),
        ("old", "send"),
        ("ops", "admin"),
    ];
    let tables = keys.map(|(name, scope)| {
        format!("[[api_key]]\nname = '{name}'\nkey = '{name}'\nscopes = ['{scope}']\n")
    });
    let rig = Rig::start(
        database,
        &(tables.concat() + "[account.fresh]\n[account.bank]"),
    );
    let [fresh, bank, old, ops] = keys.map(|(name, _)| rig.client.with_key(name));
    add(&ops, "", json!([number(1)])).json(200);
    add(&fresh, "", json!([number(2)])).json(200);
    add(&ops, "?account=bank", json!([number(3)])).json(200);
    let listed = |client: &Client| {
        Vec::from_iter(
            client
                .items("/v1/opt-outs")
                .iter()
                .map(|it| it["phone"].clone()),
        )
    };
    assert_eq!(listed(&fresh), [number(1), number(2)]);
    assert_eq!(listed(&bank), [number(1), number(3)]);
    let ask = |client: &Client, n| client.get(&format!("/v1/opt-outs/{}", number(n))).status;
    assert_eq!([1, 2, 3].map(|n| ask(&fresh, n)), [200, 200, 404]);

    delete(&fresh, &number(1)).problem(404, "own");
    delete(&fresh, &number(3)).problem(404, "own");
    delete(&fresh, &format!("{}?account=bank", number(3))).problem(403, "confined");
    add(&fresh, "?account=bank", json!([number(4)])).problem(403, "confined");
    old.get("/v1/opt-outs").problem(403, "`admin`");
    add(&old, "", json!([number(4)])).problem(403, "`admin`");
    delete(&old, &number(1)).problem(403, "`admin`");
    assert_eq!(listed(&ops), [1, 2, 3].map(number));
    delete(&fresh, &number(2)).json(200);

    let forget = ["forget", &number(3), "--remove-opt-out"];
    rig.site.run(&forget).success();
    assert_eq!(listed(&ops), [number(1)]);
}
