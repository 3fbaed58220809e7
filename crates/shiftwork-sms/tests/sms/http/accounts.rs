//! Accounts: what is each one's own, on every route and in every report, and their quotas.

use serde_json::{Value, json};
use shiftwork_carrier::simulator::Reaction;
use shiftwork_store::on_both_stores;

use super::client::{Client, id_of};
use super::rig::{LATER, Rig, message, number, plain};
use crate::support::eventually;

on_both_stores!(
    no_route_shows_or_changes_what_is_another_accounts,
    two_accounts_may_use_one_name_for_a_campaign,
    a_reply_goes_to_the_one_account_that_it_can_be_for,
    a_stop_reaches_all_accounts_or_only_its_own,
    a_quota_refuses_whole_requests_and_gives_back_what_did_not_go_out,
    a_message_that_expires_or_meets_an_opt_out_is_given_back,
    a_file_is_held_against_the_quota_and_the_bill_names_the_account,
);

/// Two accounts, a key that is none, and an admin. `fresh` is the rest of that account's table.
/// Each key is its name.
fn settings(fresh: &str) -> String {
    let own = "'send', 'read', 'inbound', 'campaigns'";
    let keys = [
        ("fresh", own),
        ("bank", own),
        ("old", "'send', 'read', 'inbound'"),
        ("ops", "'admin'"),
    ];
    let keys = keys.map(|(name, scopes)| {
        format!("[[api_key]]\nname = '{name}'\nkey = '{name}'\nscopes = [{scopes}]\n")
    });
    // Where it is about noon, so that no test runs into another day's quota.
    let hours_west = jiff::Timestamp::now().as_second() / 3600 % 24 - 12;
    format!(
        "timezone = 'Etc/GMT{hours_west:+}'\n{}\
         [account.bank]\nsenders = ['Bank', '95500']\npriorities = ['urgent', 'normal']\n\
         [account.fresh]\nextension = '02'\n{fresh}\n",
        keys.concat()
    )
}

fn clients(rig: &Rig) -> [Client; 4] {
    ["fresh", "bank", "old", "ops"].map(|key| rig.client.with_key(key))
}

fn in_sale(n: usize) -> Value {
    message(n, json!({"campaign": "sale", "send_at": LATER}))
}

fn fields(items: Vec<Value>, name: &str) -> Vec<Value> {
    items.iter().map(|item| item[name].clone()).collect()
}

fn no_route_shows_or_changes_what_is_another_accounts(database: &str) {
    let rig = Rig::start(database, &settings(""));
    let [fresh, bank, _, ops] = clients(&rig);
    let id = fresh.send(in_sale(1));
    rig.gateway.send_inbound(&number(1), "1069000102", "Hello");
    eventually("the reply", || fresh.items("/v1/inbound").pop());
    let opt_out = json!({ "numbers": [number(1)] });
    fresh.post("/v1/opt-outs", &opt_out).json(200);
    let lists = ["/v1/campaigns", "/v1/opt-outs"];
    let state = || (ops.message(&id), lists.map(|path| ops.items(path)));
    let before = state();
    assert_eq!(before.0["account"], "fresh");

    // The routes come from the API's own description, so that a new one cannot be forgotten.
    let document = bank.get("/openapi.json").json(200);
    let mut tried = Vec::new();
    for (path, methods) in document["paths"].as_object().unwrap() {
        let is_of_one = path.contains('{');
        let path = path.replace("{id}", &id).replace("{name}", "sale");
        let path = path.replace("{number}", &number(1));
        for method in methods.as_object().unwrap().keys() {
            if !path.starts_with("/v1/") || !(is_of_one || method == "get") {
                continue;
            }
            for query in ["", "?account=fresh"] {
                let reply = bank.request(&method.to_uppercase(), &(path.clone() + query), b"");
                let reply = reply.unwrap();
                match reply.status {
                    200 if !is_of_one => assert_eq!(reply.json(200)["items"], json!([]), "{path}"),
                    status => assert!(matches!(status, 403 | 404), "{path}: {reply:?}"),
                }
            }
            tried.push((method != "get", method.to_uppercase(), path.clone()));
        }
    }
    assert!(tried.len() >= 14, "{tried:?}");
    for path in ["/console/status", "/console/gateways", "/metrics"] {
        assert!(matches!(bank.get(path).status, 401 | 403), "{path}");
    }
    let timeline = bank.get(&format!("/v1/messages/{id}/parts"));
    assert!(matches!(timeline.status, 401 | 403 | 404), "{timeline:?}");
    for path in ["/console/pause", "/console/gateways/main/pause"] {
        assert!(matches!(bank.act(path).status, 401 | 403), "{path}");
    }
    assert_eq!(state(), before);

    // The same requests find something for its owner, so it was the key that they were refused for.
    tried.sort();
    for (_, method, path) in tried {
        let reply = fresh.request(&method, &path, b"").unwrap();
        let is_empty_list =
            !path.contains(&format!("/{id}/")) && reply.text.contains("\"items\":[]");
        assert!(reply.status == 200 && !is_empty_list, "{path}: {reply:?}");
    }

    // Nor does a known idempotency key give another account's message back.
    let keyed = message(2, json!({"key": "k", "send_at": LATER}));
    let first = fresh.send(keyed.clone());
    let too_late = message(2, json!({"key": "k", "expires_at": "2000-01-01T00:00:00Z"}));
    bank.post("/v1/messages", &too_late).problem(422, "passed");
    assert_ne!(bank.send_all([keyed]), [first]);
}

fn two_accounts_may_use_one_name_for_a_campaign(database: &str) {
    let rig = Rig::start(database, &settings(""));
    let [fresh, bank, old, ops] = clients(&rig);
    let ours = fresh.send_all([in_sale(1), in_sale(2)]);
    assert_eq!(ops.get("/v1/campaigns/sale").json(200)["account"], "fresh");
    let theirs = bank.send(in_sale(1));
    assert_eq!(fields(fresh.items("/v1/campaigns"), "total"), [2]);
    assert_eq!(
        fields(ops.items("/v1/campaigns"), "account"),
        ["bank", "fresh"]
    );
    assert_eq!(ops.find("campaign=sale&account=bank"), [theirs.as_str()]);
    ops.act("/v1/campaigns/sale/cancel")
        .problem(409, "several accounts");
    rig.site
        .run(&["cancel", "--campaign", "sale"])
        .refused(&["--account: bank, fresh"]);
    old.get("/v1/campaigns").problem(403, "`admin`");

    assert_eq!(
        fresh.act("/v1/campaigns/sale/pause").json(200)["state"],
        "paused"
    );
    let now = || message(3, json!({"campaign": "sale"}));
    let held = fresh.send(now());
    bank.until(&bank.send(now()), "delivered");
    assert_eq!(fresh.message(&held)["status"], "queued");
    ops.act("/v1/campaigns/sale/resume?account=fresh").json(200);
    fresh.until(&held, "delivered");

    let nobodys = old.send(in_sale(4));
    let canceled = fresh.act("/v1/campaigns/sale/cancel").json(200);
    assert_eq!(canceled["counts"]["canceled"], 2);
    assert_eq!(ops.find("status=scheduled"), [nobodys.as_str(), &theirs]);
    ops.act("/v1/campaigns/sale/cancel").json(200);
    assert_eq!(ops.find("status=scheduled"), [theirs.as_str()]);
    bank.act("/v1/campaigns/sale/retry?status=canceled")
        .json(200);
    assert_eq!(fresh.message(&ours[0])["status"], "canceled");
    let cancel = ["cancel", "--campaign", "sale", "--account", "bank"];
    rig.site.run(&cancel).success();
    assert_eq!(bank.message(&theirs)["status"], "canceled");
}

#[test]
fn an_account_keeps_to_its_senders_and_priorities_and_nobody_else_takes_them() {
    let rig = Rig::sqlite(&settings(""));
    let [fresh, bank, old, ops] = clients(&rig);
    let refused = |client: &Client, more, cause| {
        client
            .post("/v1/messages", &message(1, more))
            .problem(422, cause);
    };
    refused(&bank, json!({"priority": "bulk"}), "may not send bulk");
    refused(&bank, json!({"from": "Other"}), "not among the `senders`");
    refused(
        &bank,
        json!({"from": "1069000102"}),
        "not among the `senders`",
    );
    for client in [&fresh, &old, &ops] {
        for from in ["Bank", "BANK", "Bank ", "+95500", " 95500"] {
            refused(client, json!({"from": from}), "another account");
        }
    }
    refused(&old, json!({"from": "106900010277"}), "another account");
    for (client, from) in [(&bank, "Bank"), (&fresh, "106900010277"), (&old, "Other")] {
        client.until(&client.send(message(1, json!({"from": from}))), "delivered");
        assert_eq!(rig.gateway.accepted().pop().unwrap().from, from);
    }
}

fn a_reply_goes_to_the_one_account_that_it_can_be_for(database: &str) {
    let rig = Rig::start(database, &settings("senders = ['95500']"));
    let [fresh, bank, old, ops] = clients(&rig);
    bank.send_all([plain(1), plain(2), plain(3), plain(4), in_sale(5)]);
    fresh.send_all([plain(2), in_sale(1)]);
    old.send(plain(3));
    ops.until_count(6, "delivered");
    rig.execute(&format!(
        "UPDATE sms_write SET written_at = written_at - 73 * 3600000
         WHERE message IN (SELECT id FROM sms_message WHERE recipient = '{}')",
        number(4)
    ));
    let cases = [
        (1, "1069000102", Some("fresh"), "its extension"),
        (1, "106900010288", Some("fresh"), "more digits after it"),
        (9, "Bank", Some("bank"), "its sender"),
        (1, "10690001", Some("bank"), "the only one that wrote"),
        (
            3,
            "95500",
            Some("bank"),
            "the only one of a shared sender that wrote",
        ),
        (2, "95500", None, "both of a shared sender wrote"),
        (2, "10690001", None, "two wrote"),
        (3, "10690001", None, "one with no account wrote too"),
        (4, "10690001", None, "long ago"),
        (5, "10690001", None, "not sent yet"),
    ];
    for (from, to, _, why) in cases {
        rig.gateway.send_inbound(&number(from), to, why);
    }
    let all = eventually("the replies", || {
        Some(ops.items("/v1/inbound?order=oldest")).filter(|it| it.len() == cases.len())
    });
    for (reply, (.., account, why)) in all.iter().zip(cases) {
        assert_eq!(
            (&reply["text"], &reply["account"]),
            (&json!(why), &json!(account))
        );
    }
    assert_eq!(fields(fresh.items("/v1/inbound"), "account"), ["fresh"; 2]);
    assert_eq!(fields(bank.items("/v1/inbound"), "account"), ["bank"; 3]);
    assert_eq!(old.items("/v1/inbound?order=oldest"), all);
}

fn a_stop_reaches_all_accounts_or_only_its_own(database: &str) {
    for (handset, reach, others) in [(1, "all", "failed"), (3, "account", "delivered")] {
        let top = format!("opt_out_keywords = ['STOP']\nopt_out_reach = '{reach}'\n");
        let mut rig = Rig::start(database, &(top + &settings("")));
        let [fresh, _, old, ops] = clients(&rig);
        let (to_fresh, to_nobody) = (handset, handset + 1);
        rig.gateway
            .send_inbound(&number(to_fresh), "1069000102", "STOP");
        rig.gateway
            .send_inbound(&number(to_nobody), "10690001", "STOP");
        eventually("both", || {
            (ops.items("/v1/inbound").len() == to_nobody).then_some(())
        });
        let ends_as = |client: &Client, n, status| {
            client.until(
                &client.send(message(n, json!({"priority": "bulk"}))),
                status,
            );
        };
        ends_as(&fresh, to_fresh, "failed");
        ends_as(&old, to_fresh, others);
        ends_as(&fresh, to_nobody, "failed");
        ends_as(&old, to_nobody, "failed");

        let optout = |words: &[&str]| {
            let outcome = rig.site.run(&[&["optout"], words, &["--json"]].concat());
            outcome.success().json()
        };
        if reach == "account" {
            let listed = |account| optout(&["list", "--account", account])["items"].clone();
            assert_eq!(listed("fresh")[2]["account"], "fresh");
            assert_eq!(listed("bank").as_array().unwrap().len(), 3);
            assert_eq!(
                optout(&["remove", &number(3), "--account", "bank"])["removed"],
                0
            );
            assert_eq!(
                optout(&["remove", &number(3), "--account", "fresh"])["removed"],
                1
            );
            ends_as(&fresh, 3, "delivered");
        }
        rig.server.process.signal("TERM");
        rig.server.process.wait().success();
    }
}

fn a_quota_refuses_whole_requests_and_gives_back_what_did_not_go_out(database: &str) {
    let rig = Rig::start(database, &settings("daily_parts = 5"));
    let [fresh, bank, _, ops] = clients(&rig);
    let used = || {
        let status = rig.site.run(&["status", "--account", "fresh", "--json"]);
        status.success().json()["quotas"]["daily"]["used"].clone()
    };
    // Of three parts, the first goes out and the second is refused.
    rig.gateway.script([Reaction::Accept, Reaction::Refuse]);
    let long = fresh.send(json!({"to": number(1), "text": "长".repeat(150)}));
    fresh.until(&long, "failed");
    assert_eq!(used(), 1);

    let keyed = || message(2, json!({"key": "k", "send_at": LATER}));
    let first = fresh.send(keyed());
    let batch = json!({"messages": [in_sale(3), in_sale(4), in_sale(5), in_sale(6)]});
    let over = fresh.post("/v1/messages/batch", &batch);
    over.problem(429, "daily quota of 5 parts");
    let wait: u32 = over.headers["retry-after"]
        .to_str()
        .unwrap()
        .parse()
        .unwrap();
    assert!((10 * 3600..=12 * 3600).contains(&wait), "{wait}");
    assert_eq!(ops.find("").len(), 2);
    fresh.send_all([in_sale(3), in_sale(4), in_sale(5)]);
    fresh
        .post("/v1/messages", &plain(6))
        .problem(429, "has 0 left");
    assert_eq!(
        id_of(&fresh.post("/v1/messages", &keyed()).json(202)),
        first
    );
    bank.send(in_sale(6));

    fresh.act("/v1/campaigns/sale/cancel").json(200);
    assert_eq!(used(), 2);
    fresh.send_all([6, 7].map(|n| message(n, json!({"send_at": LATER}))));
    let retry = format!("/v1/messages/{long}/retry");
    fresh.act(&retry).problem(429, "has 1 left");
    assert_eq!(fresh.message(&long)["status"], "failed");
    let partly = fresh.act("/v1/campaigns/sale/retry?status=canceled");
    partly.problem(429, "no room for 2 of the messages; 1 were retried");
    assert_eq!(used(), 5);
    rig.site.run(&["cancel", "--account", "fresh"]).success();
    fresh.act(&retry).json(200);
    fresh.until(&long, "delivered");
    assert_eq!((used(), ops.find("status=scheduled").len()), (json!(3), 1));

    let metrics = ops.get("/metrics").text;
    for line in [
        r#"account_parts_used{account="fresh",period="monthly"} 3"#,
        r#"account_parts_quota{account="fresh",period="daily"} 5"#,
        r#"account_messages{account="bank",status="scheduled"} 1"#,
    ] {
        assert!(metrics.contains(line), "{line} is not in {metrics}");
    }
}

fn a_message_that_expires_or_meets_an_opt_out_is_given_back(database: &str) {
    let rig = Rig::start(database, &settings("daily_parts = 1"));
    let [fresh, ..] = clients(&rig);
    rig.site.run(&["optout", "add", &number(1)]).success();
    let stopped = fresh.send(message(1, json!({"priority": "bulk"})));
    assert_eq!(fresh.until(&stopped, "failed")["error_code"], "opted_out");

    let late = fresh.send(in_sale(2));
    (fresh.post("/v1/messages", &plain(3))).problem(429, "has 0 left");
    rig.execute("UPDATE sms_message SET expires_at = 0");
    fresh.until(&late, "expired");

    fresh.until(&fresh.send(plain(3)), "delivered");
    (fresh.post("/v1/messages", &plain(4))).problem(429, "has 0 left");
}

fn a_file_is_held_against_the_quota_and_the_bill_names_the_account(database: &str) {
    let rig = Rig::start(
        database,
        &settings("monthly_parts = 3\nsignature = '[Fresh]'"),
    );
    let [_, bank, _, ops] = clients(&rig);
    let send = |rows: usize, flags: &[&str]| {
        let rows: String = (0..rows).map(|n| number(n) + ",Hi\n").collect();
        rig.site.write("sale.csv", format!("to,text\n{rows}"));
        rig.site
            .run(&[&["send", "--file", "sale.csv"], flags].concat())
    };
    send(1, &["--account", "frsh"]).refused(&["no account \"frsh\""]);
    send(4, &["--account", "fresh"]).refused(&["3 left of its monthly quota", "needs 4"]);
    assert!(ops.items("/v1/campaigns").is_empty());
    send(2, &["--account", "fresh"]).success();
    send(4, &["--account", "fresh", "--append"]).refused(&["1 left", "needs 2"]);
    send(3, &["--account", "fresh", "--append"]).success();
    send(2, &[]).success();
    bank.send(plain(7));
    ops.until_count(6, "delivered");
    assert_eq!(
        rig.texts()[..5],
        ["[Fresh]Hi", "[Fresh]Hi", "[Fresh]Hi", "Hi", "Hi"]
    );

    let json = |words: &[&str]| {
        rig.site
            .run(&[words, &["--json"]].concat())
            .success()
            .json()
    };
    let all = json(&["usage"])["items"].as_array().unwrap().clone();
    let month = all[0]["day"].as_str().unwrap()[..7].to_owned();
    assert_eq!(
        fields(all, "account"),
        [json!(null), json!("bank"), json!("fresh")]
    );
    let bill = |month| json(&["usage", "--account", "fresh", "--month", month]);
    assert_eq!(
        (&bill(&month)["accepted"], &bill("2020-02")["accepted"]),
        (&json!(3), &json!(0))
    );
    let history = json(&["history", "--account", "bank"]);
    assert_eq!(
        fields(history["items"].as_array().unwrap().clone(), "to"),
        [number(7)]
    );
    rig.site
        .run(&["usage", "--account", "frsh"])
        .refused(&["no account"]);
    for view in ["sms_history", "sms_parts"] {
        let select = format!("SELECT account FROM {view} WHERE account IS NOT NULL ORDER BY 1");
        assert_eq!(rig.select(&select), ["bank", "fresh", "fresh", "fresh"]);
    }
}
