//! Flash messages, by every way in.

use std::collections::BTreeMap;

use serde_json::json;
use shiftwork_store::on_both_stores;

use super::rig::{Rig, message, number, plain};
use crate::support::Site;

on_both_stores!(every_way_in_can_send_a_flash_message);

fn every_way_in_can_send_a_flash_message(database: &str) {
    let rig = Rig::start(database, "");
    let asked = message(1, json!({ "flash": true }));
    let stored = rig.client.post("/v1/messages", &asked).json(202);
    assert_eq!(stored["flash"], true);
    (rig.client).send_all([message(2, json!({ "flash": true })), plain(3)]);
    rig.execute(&format!(
        "INSERT INTO sms_send (recipient, text, flash) VALUES ('{}', 'a', TRUE), ('{}', 'a', FALSE)",
        number(4),
        number(5),
    ));
    rig.site.write("list.csv", format!("to\n{}\n", number(7)));
    for what in [["--to", &number(6)], ["--file", "list.csv"]] {
        let send = ["send", "--no-wait", "--flash", "--text", "a"];
        rig.site.run(&[&send[..], &what].concat()).success();
    }
    rig.client.until_count(7, "delivered");

    let expected = BTreeMap::from_iter((1..=7).map(|n| (number(n), n != 3 && n != 5)));
    let accepted = rig.gateway.accepted().into_iter();
    let on_the_wire = BTreeMap::from_iter(accepted.map(|part| (part.to, part.flash)));
    assert_eq!(on_the_wire, expected);
    for shown in rig.client.items("/v1/messages") {
        assert_eq!(shown["flash"], expected[shown["to"].as_str().unwrap()]);
    }
}

#[test]
fn a_flash_message_on_cmpp_is_counted_and_sent_as_ucs2() {
    let site = Site::new();
    let gateway = site.simulate("cmpp", &[]);
    site.configure("", &[gateway.section("main", "")]);
    let (to, text) = (number(1), "a".repeat(71));
    let send = ["send", "--json", "--flash", "--to", &to, "--text", &text];
    let preview = site.run(&[&send[..], &["--dry-run"]].concat()).success();
    assert_eq!(preview.json()["items"][0]["encoding"], "ucs2");
    assert_eq!(site.run(&send).success().json()["parts"], 2);
    let parts = gateway.accepted();
    assert_eq!(parts.len(), 2);
    assert!(
        parts
            .iter()
            .all(|it| it["flash"] == true && it["encoding"] == "ucs2")
    );
}

#[test]
fn a_flash_that_is_unclear_or_changed_is_refused() {
    let rig = Rig::sqlite("strict_keys = true");
    let post = |more| rig.client.post("/v1/messages", &message(1, more));
    post(json!({ "flash": "yes" })).problem(422, "flash");
    post(json!({ "key": "k" })).json(202);
    post(json!({ "key": "k", "flash": false })).json(202);
    post(json!({ "key": "k", "flash": true })).problem(422, "key");

    rig.execute("INSERT INTO sms_send (recipient, text, flash) VALUES ('13800138000', 'a', 'no')");
    rig.client.until_count(1, "failed");
    let errors = rig.select("SELECT error FROM sms_history WHERE status = 'failed'");
    assert!(errors[0].starts_with("flash: "), "{errors:?}");
}
