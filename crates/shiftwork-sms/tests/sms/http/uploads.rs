//! Campaigns from files that the console uploads, and the rows that are kept for their results.

use std::io::Cursor;

use calamine::{Reader, Xlsx};
use serde_json::{Value, json};
use shiftwork_store::on_both_stores;

use super::client::Client;
use super::rig::{LATER, Rig, number};
use crate::support::eventually;

on_both_stores!(
    an_upload_starts_once_and_only_as_it_was_previewed,
    a_result_has_every_row_until_retention_deletes_it,
);

const ACCOUNTS: &str = "
    [[api_key]]\nname = 'fresh'\nkey = 'fresh'\nscopes = ['campaigns']\n[account.fresh]
    [[api_key]]\nname = 'bank'\nkey = 'bank'\nscopes = ['campaigns']\n[account.bank]";

/// Sends two rows, and gives the upload's path.
fn upload(client: &Client) -> String {
    let file = format!("to,name\n{},Ann\n{},Bo\n", number(1), number(2));
    let new = json!({ "file_name": "sale.csv", "size": file.len() });
    let id = &client.post("/console/uploads", &new).json(200)["id"];
    let path = format!("/console/uploads/{}", id.as_str().unwrap());
    let sent = client.request("PUT", &path, file.as_bytes());
    sent.unwrap().json(200);
    path
}

fn until(client: &Client, path: &str, state: &str) -> Value {
    eventually(state, || {
        Some(client.get(path).json(200)).filter(|it| it["state"] == state)
    })
}

/// Gives the body of a request that starts what was checked.
fn check(client: &Client, path: &str, text: &str) -> Value {
    let choices = json!({ "campaign": "sale", "text": text });
    client.post(&format!("{path}/check"), &choices).json(200);
    json!({ "check": until(client, path, "checked")["check"] })
}

fn an_upload_starts_once_and_only_as_it_was_previewed(database: &str) {
    let rig = Rig::start(database, ACCOUNTS);
    let client = rig.client.with_key("fresh");
    let path = upload(&client);
    let start = format!("{path}/start");
    let (earlier, last) = (
        check(&client, &path, "Hi {name}"),
        check(&client, &path, "Dear {name}"),
    );
    client.post(&start, &earlier).problem(409, "checked anew");
    let in_the_past = json!({ "check": last["check"], "send_at": "2020-01-01T00:00:00Z" });
    client.post(&start, &in_the_past).problem(409, "has passed");

    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| client.post(&start, &last).json(200));
        }
    });
    until(&client, &path, "started");
    assert_eq!(client.post(&start, &last).json(200)["state"], "started");
    let stored = rig.select("SELECT text FROM sms_message ORDER BY id");
    assert_eq!(stored, ["Dear Ann", "Dear Bo"]);
}

#[test]
fn another_accounts_key_reaches_neither_an_upload_nor_its_campaign() {
    let rig = Rig::sqlite(ACCOUNTS);
    let [fresh, bank] = ["fresh", "bank"].map(|key| rig.client.with_key(key));
    let path = upload(&fresh);
    let mut start = check(&fresh, &path, "Hi {name}");
    start["send_at"] = LATER.into();
    let test = json!({ "check": start["check"], "to": number(3), "key": "k" });
    for reply in [
        bank.get(&path),
        bank.get(&format!("{path}/left-out")),
        bank.request("PUT", &path, b"x").unwrap(),
        bank.post(&format!("{path}/check"), &json!({})),
        bank.post(&format!("{path}/test"), &test),
        bank.post(&format!("{path}/start"), &start),
    ] {
        reply.problem(404, "upload");
    }
    let for_fresh = json!({ "file_name": "a.csv", "size": 1, "account": "fresh" });
    assert_eq!(bank.post("/console/uploads", &for_fresh).status, 403);

    fresh.post(&format!("{path}/start"), &start).json(200);
    until(&fresh, &path, "started");
    for (query, status) in [("", 404), ("?account=fresh", 403)] {
        let route = |verb| format!("/console/campaigns/sale/{verb}{query}");
        let replies = [
            bank.get(&route("result")),
            bank.act(&route("cancel")),
            bank.act(&route("retry")),
            bank.post(&route("reschedule"), &json!({ "send_at": LATER })),
        ];
        assert_eq!(replies.map(|it| it.status), [status; 4]);
    }
    assert_eq!(bank.get("/console/usage?account=fresh").status, 403);
    let usage = bank.get("/console/usage").json(200);
    assert!(!usage.to_string().contains("fresh"), "{usage}");
    let campaign = fresh.get("/v1/campaigns/sale").json(200);
    assert_eq!(campaign["counts"]["scheduled"], 2);
}

fn a_result_has_every_row_until_retention_deletes_it(database: &str) {
    let mut rig = Rig::start(database, "retention = '30d'");
    let rows = "to,name\n+86 138 0000 0001,=1+1\nnobody,Bo\n8613800000001,Cy\n8613800000002,Di\n";
    rig.site.write("sale.csv", rows);
    let send = ["send", "--file", "sale.csv", "--text", "Hi {name}"];
    let flags = ["--unique", "--skip-invalid", "--no-wait"];
    rig.site.run(&["pause"]).success();
    rig.site.run(&[&send[..], &flags].concat()).success();

    let export = ["history", "--campaign", "sale", "--format", "xlsx"];
    let workbook = rig.site.command(&export).output().unwrap().stdout;
    let mut workbook = Xlsx::new(Cursor::new(workbook)).unwrap();
    assert!(workbook.worksheet_formula("Sheet1").unwrap().is_empty());
    let sheet = workbook.worksheet_range("Sheet1").unwrap();
    assert_eq!(
        Vec::from_iter(sheet.rows().map(|row| &row[..3])),
        [
            ["to", "name", "Status"],
            ["+86 138 0000 0001", "=1+1", "queued"],
            ["nobody", "Bo", "left out"],
            ["8613800000001", "Cy", "left out"],
            ["8613800000002", "Di", "queued"],
        ]
    );

    rig.site.run(&["resume"]).success();
    rig.client.until_count(2, "delivered");
    rig.execute("UPDATE sms_message SET created_at = 0, finished_at = 0");
    for table in ["sms_campaign", "sms_left_out"] {
        rig.execute(&format!("UPDATE {table} SET created_at = 0"));
    }
    rig.restart(&[]);
    let kept = "SELECT cells FROM sms_message UNION ALL SELECT cells FROM sms_left_out
                UNION ALL SELECT columns FROM sms_file";
    eventually("the rows to go", || {
        rig.select(kept).is_empty().then_some(())
    });
}

#[test]
fn an_upload_starts_neither_with_no_good_row_nor_once_its_account_has_gone() {
    let admin = "[[api_key]]\nname = 'admin'\nkey = 'admin'\nscopes = ['admin']";
    let rig = Rig::sqlite(&format!("{ACCOUNTS}\n{admin}"));
    let [fresh, operator] = ["fresh", "admin"].map(|key| rig.client.with_key(key));
    let path = upload(&fresh);
    let refusal = |start: &Value| {
        operator.post(&format!("{path}/start"), start).json(200);
        until(&operator, &path, "refused")["error"].clone()
    };
    let too_long = check(&fresh, &path, &"长".repeat(20_000));
    assert_eq!(refusal(&too_long), "the file has no good row");

    let good = check(&fresh, &path, "Hi {name}");
    rig.reload(admin, "");
    assert_eq!(refusal(&good), "the account has left the settings");
    assert!(rig.select("SELECT text FROM sms_message").is_empty());
}
