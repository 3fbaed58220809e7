//! `forget`, on a running service.

use serde_json::{Value, json};
use shiftwork_carrier::simulator::{Family, Faults, Options, Reaction, Simulator};
use shiftwork_store::{Dialect, Store, on_both_stores, params};

use super::client::Client;
use super::receiver::{ADMIN, KEY, Receiver, account, until_waiting};
use super::rig::{LATER, Rig};
use crate::support::{Site, eventually, gateway_section};

on_both_stores!(
    no_table_holds_the_number_or_its_texts_afterwards,
    a_message_with_an_open_write_is_left_until_that_is_settled,
    rows_that_hold_the_number_as_it_was_typed_are_found,
    rows_whose_number_could_not_be_read_are_found,
    events_and_callbacks_lose_the_number_too,
);

const PERSON: &str = "13912345678";
const OTHER: &str = "13887654321";

/// Each table that holds `needle` in any column, as text or as bytes.
fn tables_with(database: &str, needle: &str) -> Vec<String> {
    let store = Store::open(database).unwrap();
    let list = match store.dialect() {
        Dialect::Sqlite => {
            "SELECT t.name, c.name, upper(c.type) FROM sqlite_schema t, pragma_table_info(t.name) c
             WHERE t.type = 'table'"
        }
        Dialect::Postgres => {
            "SELECT table_name::text, column_name::text, upper(data_type)
             FROM information_schema.columns JOIN information_schema.tables
                 USING (table_schema, table_name)
             WHERE table_schema = current_schema AND table_type = 'BASE TABLE'"
        }
    };
    let ucs2 = Vec::from_iter(needle.encode_utf16().flat_map(u16::to_be_bytes));
    let holds = |cell: &Vec<u8>| {
        let forms = [needle.as_bytes(), &ucs2];
        (forms.iter()).any(|form| cell.windows(form.len()).any(|it| it == *form))
    };
    let found = store.read(|tx| {
        let mut found = Vec::new();
        for row in tx.query(list, params![])? {
            let (table, column): (String, String) = (row.get(0)?, row.get(1)?);
            let cell = match &*row.get::<String>(2)? {
                "BYTEA" | "BLOB" => format!("\"{column}\""),
                _ => format!("CAST(\"{column}\" AS TEXT)"),
            };
            let select = format!("SELECT {cell} FROM {table} WHERE {cell} IS NOT NULL");
            if tx
                .query_map(&select, params![], |row| row.get(0))?
                .iter()
                .any(holds)
            {
                found.push(table);
            }
        }
        Ok(found)
    });
    let mut found = found.unwrap();
    found.sort();
    found.dedup();
    found
}

fn forget(site: &Site, more: &[&str], status: i32) -> Value {
    let arguments = [&["forget", "--json", "+86 139 1234 5678"], more].concat();
    site.run(&arguments).exits(status).json()
}

/// CMPP, whose reports name the recipient and whose replies have ids, leaves the most behind.
fn no_table_holds_the_number_or_its_texts_afterwards(database: &str) {
    let gateway = Simulator::start("127.0.0.1:0", Options::new(Family::Cmpp)).unwrap();
    let (site, address) = (Site::new(), gateway.address().to_string());
    let settings = format!(
        "database = '{database}'\nregion = 'CN'\nnumbers = 'e164'\nstrict_keys = true
         opt_out_keywords = ['TD']\nrecipient_limit = [{{ max = 4, per = '1h' }}]"
    );
    site.configure(&settings, &[gateway_section("main", "cmpp3", &address, "")]);
    let server = site.serve(&[]);
    let client = Client::new(&server.url);
    let send = |mut message: Value, status| {
        (message["to"], message["text"]) = (PERSON.into(), "Private".into());
        let id = client.send(message);
        client.until(&id, status);
        id
    };

    let other = client.send(json!({ "to": OTHER, "text": "Public" }));
    let other = client.until(&other, "delivered");
    let labels = json!({ "key": format!("login-{PERSON}"), "reference": "139-1234-5678" });
    send(labels, "delivered");
    let kept = send(json!({ "key": "k", "reference": "order-7" }), "delivered");
    let (answer, report) = ("7".into(), "8".into());
    gateway.script([Reaction::AcceptAs { answer, report }]);
    send(json!({}), "sent");
    let waiting = send(json!({ "send_at": LATER, "campaign": "sale" }), "scheduled");
    let rows = format!("to,text,name\n{PERSON},Hello,Private\n{PERSON},,Private\n");
    site.write("over.csv", rows);
    site.run(&["send", "--file", "over.csv", "--no-wait", "--skip-invalid"])
        .success();
    gateway.send_inbound(OTHER, "10690001", "Public");
    gateway.send_inbound(PERSON, "10690001", "Private");
    gateway.send_inbound(PERSON, "10690001", "TD");
    gateway.send_inbound_parts(PERSON, "10690001", &"Private 好".repeat(20), &[1]);
    eventually("the replies", || {
        (gateway.stats().unacknowledged == 0).then_some(())
    });
    let before = tables_with(database, PERSON);
    for table in [
        "fragment",
        "inbound",
        "left_out",
        "message",
        "opt_out",
        "stray_report",
        "write",
    ] {
        assert!(before.contains(&format!("sms_{table}")), "{before:?}");
    }
    let bill = site.run(&["usage", "--json"]).success().json();
    assert_eq!(bill["accepted"], 4);

    let erased = forget(&site, &[], 0);
    for (field, count) in [("messages", 5), ("canceled", 1), ("replies", 2)] {
        assert_eq!(erased[field], count, "{erased}");
    }
    assert_eq!(erased["opt_out_kept"], true);
    assert_eq!(tables_with(database, "12345678"), ["sms_opt_out"]);
    for gone in ["Private", "1234-5678"] {
        assert_eq!(tables_with(database, gone), [""; 0], "{gone}");
    }
    assert_eq!(site.run(&["usage", "--json"]).success().json(), bill);
    assert_eq!(client.message(other["id"].as_str().unwrap()), other);
    assert_eq!(client.items("/v1/inbound")[0]["text"], "Public");
    let kept = client.message(&kept);
    assert_eq!(
        [&kept["to"], &kept["text"], &kept["key"], &kept["reference"]],
        ["", "", "k", "order-7"]
    );
    assert_eq!(
        client.get("/v1/campaigns/sale").json(200)["counts"]["canceled"],
        1
    );
    (client.act(&format!("/v1/messages/{waiting}/retry"))).problem(409, "canceled");
    let shown = "SELECT recipient FROM sms_history WHERE reference = 'order-7'";
    let store = Store::open(database).unwrap();
    let shown = store.read(|tx| tx.query_one(shown, params![])?.get::<String>(0));
    assert_eq!(shown.unwrap(), "");

    assert_eq!(
        forget(&site, &["--remove-opt-out"], 0)["opt_out_kept"],
        false
    );
    assert_eq!(tables_with(database, "12345678"), [""; 0]);
}

fn events_and_callbacks_lose_the_number_too(database: &str) {
    let busy = Some("503 Busy\r\nRetry-After: 3600");
    let (webhook, callback) = (Receiver::start([]), Receiver::broken(busy));
    let events = "events = ['message.delivered', 'message.failed', 'message.canceled', \
                  'inbound.received']";
    let shop = account("shop", &format!("callback_urls = ['{}']", callback.url));
    let settings = format!("region = 'CN'\n{}{shop}{ADMIN}", webhook.settings(events));
    let rig = Rig::start(database, &settings);
    let [shop, admin] = ["shop-key", "admin-key"].map(|key| rig.client.with_key(key));
    let private = |mut message: Value| {
        (message["to"], message["text"]) = (PERSON.into(), "Private".into());
        shop.send(message)
    };

    // One event has been taken, and all later ones wait.
    private(json!({}));
    webhook.until_count(1);
    until_waiting(&admin, 0);
    webhook.fail(busy);
    shop.send(json!({ "to": OTHER, "text": "Public" }));
    private(json!({ "key": format!("login-{PERSON}"), "reference": "order-7" }));
    private(json!({ "callback_url": format!("{}/{PERSON}", callback.url) }));
    private(json!({ "send_at": LATER }));
    let kannel = format!(
        "/cgi-bin/sendsms?user=shop&pass=shop-key&to={PERSON}&text=Private&dlr-mask=1&dlr-url={}/%25p",
        callback.url
    );
    assert_eq!(rig.client.get(&kannel).status, 202);
    rig.execute(
        "INSERT INTO sms_send (recipient, text, priority) VALUES ('139-1234-5678', 'Private', 'bad')",
    );
    rig.gateway
        .send_inbound(&format!("86{PERSON}"), "10690001", "Private");
    let all_have_failed = |count: usize| {
        let failed = "SELECT type FROM sms_event WHERE error IS NOT NULL";
        eventually("the attempts", || {
            (rig.select(failed).len() == count).then_some(())
        });
    };
    all_have_failed(7);
    assert!(tables_with(database, PERSON).contains(&"sms_event".into()));

    assert_eq!(forget(&rig.site, &[], 0)["canceled"], 1);
    for gone in ["12345678", "1234-5678", "Private"] {
        assert_eq!(tables_with(database, gone), [""; 0], "{gone}");
    }

    // The cancel has made one more, whose first attempt may have begun before it was erased.
    all_have_failed(6);
    let before = webhook.requests().len();
    webhook.mend();
    rig.site
        .run(&["webhook", "resend", "--state", "waiting"])
        .success();
    until_waiting(&admin, 0);
    let brief = |event: &Value| {
        let data = &event["data"];
        json!([event["type"], data["text"], data["reference"]]).to_string()
    };
    let mut told = Vec::from_iter(webhook.events()[before..].iter().map(brief));
    told.sort();
    assert_eq!(
        told,
        [
            r#"["inbound.received","",null]"#,
            r#"["message.canceled","",null]"#,
            r#"["message.delivered","","order-7"]"#,
            r#"["message.delivered","",null]"#,
            r#"["message.delivered","Public",null]"#,
            r#"["message.failed","",null]"#,
        ]
    );
    assert!(webhook.requests().iter().all(|it| it.is_signed_with(KEY)));
    assert_eq!(callback.requests().len(), 2);
}

#[test]
fn a_report_that_comes_afterwards_counts_and_brings_nothing_back() {
    let gateway = Simulator::start("127.0.0.1:0", Options::new(Family::Cmpp)).unwrap();
    let (site, address) = (Site::new(), gateway.address().to_string());
    site.configure("", &[gateway_section("main", "cmpp3", &address, "")]);
    // `send` leaves once it has its answer, and the report waits for the next login.
    gateway.set_faults(Faults {
        report_delay: std::time::Duration::from_secs(3),
        ..Faults::default()
    });
    site.run(&["send", "--to", PERSON, "--text", "Private"])
        .success();
    assert_eq!(forget(&site, &[], 0)["messages"], 1);
    let server = site.serve(&[]);
    Client::new(&server.url).until("1", "delivered");
    let database = site.path("shiftwork.db").display().to_string();
    assert_eq!(tables_with(&database, "12345678"), [""; 0]);
}

fn a_message_with_an_open_write_is_left_until_that_is_settled(database: &str) {
    let mut rig = Rig::start(database, "retry = { lease = '1s', unknown_after = '1h' }");
    rig.gateway.script([Reaction::Ignore]);
    let open = rig.client.send(json!({ "to": PERSON, "text": "Private" }));
    eventually("the write", || {
        (rig.gateway.stats().submitted == 1).then_some(())
    });
    let outcome = rig.site.run(&["forget", PERSON]).exits(1);
    assert!(
        outcome.stdout.contains(&format!("Left message {open}")),
        "{outcome:?}"
    );

    rig.restart(&[]);
    assert_eq!(rig.client.until(&open, "unknown")["to"], PERSON);
    let erased = forget(&rig.site, &[], 1);
    assert_eq!(erased["messages"], 0);
    assert_eq!(
        [&erased["left"][0]["id"], &erased["left"][0]["status"]],
        [&open, "unknown"]
    );

    // Its expiry ends the wait, since no evidence will come.
    rig.execute("UPDATE sms_message SET expires_at = 0");
    eventually("its end", || {
        rig.client.message(&open)["finished_at"].as_str().map(drop)
    });
    assert_eq!(forget(&rig.site, &[], 0)["messages"], 1);
    assert_eq!(tables_with(database, "12345678"), [""; 0]);
    assert_eq!(
        rig.site.run(&["usage", "--json"]).success().json()["unknown"],
        1
    );
}

fn rows_that_hold_the_number_as_it_was_typed_are_found(database: &str) {
    let mut rig = Rig::start(database, "");
    let insert = format!(
        "INSERT INTO sms_send (recipient, text, priority)
         VALUES ('(+86) 139-1234-5678', 'Private', 'bad'), ('{OTHER}', 'Public', 'bad'), (NULL, 'a', NULL)"
    );
    rig.execute(&insert);
    rig.client.until_count(3, "failed");
    rig.server.process.kill();
    rig.execute(&insert);

    assert_eq!(forget(&rig.site, &[], 0)["messages"], 2);
    for gone in ["Private", "1234-5678"] {
        assert_eq!(tables_with(database, gone), [""; 0], "{gone}");
    }
    assert_eq!(tables_with(database, "Public"), ["sms_message", "sms_send"]);
    rig.site.run(&["forget", "nobody"]).refused(&["\"nobody\""]);
}

fn rows_whose_number_could_not_be_read_are_found(database: &str) {
    let url = Receiver::start([]).url;
    let webhook = format!("[webhook]\nurl = '{url}'\nsecret = 'whsec_AAAA'");
    let rig = Rig::start(database, &webhook);
    rig.execute(&format!(
        "INSERT INTO sms_send (recipient, text)
         VALUES ('Ann {PERSON}', 'Private'), ('Bo {OTHER}', 'Public')"
    ));
    rig.client.until_count(2, "failed");
    let rows = format!(
        "to,text\n{OTHER},Hello\n{PERSON} (work),Private\nPrivate,{PERSON}\n{OTHER} (work),Public\n"
    );
    rig.site.write("bad.csv", rows);
    (rig.site
        .run(&["send", "--file", "bad.csv", "--no-wait", "--skip-invalid"]))
    .success();
    let all = ["sms_event", "sms_left_out", "sms_message"];
    assert_eq!(tables_with(database, "Private"), all);

    assert_eq!(forget(&rig.site, &[], 0)["messages"], 1);
    for gone in ["Private", "12345678"] {
        assert_eq!(tables_with(database, gone), [""; 0], "{gone}");
    }
    assert_eq!(tables_with(database, "Public"), all);
}

/// Before `region` was set, numbers were stored as they were typed.
#[test]
fn a_number_stored_without_its_country_code_is_erased_unless_it_may_be_a_foreign_one() {
    let site = Site::new();
    let gateway = [gateway_section("main", "smpp", "127.0.0.1:1", "")];
    let send = |to| {
        site.run(&["send", "--no-wait", "--to", to, "--text", "a"])
            .success()
    };
    let erased = |to| site.run(&["forget", "--json", to]).success().json()["messages"].clone();
    site.configure("", &gateway);
    send("13800138000");
    site.configure("region = 'CN'", &gateway);
    send("13800138000");
    send("+13865550123");
    assert_eq!(erased("13800138000"), 2);
    assert_eq!(erased("13865550123"), 0);
    assert_eq!(erased("+13865550123"), 1);
}
