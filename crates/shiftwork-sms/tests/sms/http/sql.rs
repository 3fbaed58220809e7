//! Sending by `INSERT INTO sms_send`.

use std::collections::HashSet;

use serde_json::json;
use shiftwork_store::on_both_stores;

use super::client::id_of;
use super::rig::{LATER, Rig, number};

on_both_stores!(
    a_row_is_sent_and_appears_in_history,
    a_bad_row_fails_with_its_cause_and_holds_up_nothing,
    two_processes_take_each_row_once_and_urgent_ones_first,
);

fn a_row_is_sent_and_appears_in_history(database: &str) {
    let rig = Rig::start(database, "timezone = 'Asia/Shanghai'");
    rig.execute(
        "INSERT INTO sms_send (recipient, text) VALUES ('13800138000', 'Your order has shipped')",
    );
    rig.client.until_count(1, "delivered");
    assert_eq!(
        rig.select("SELECT status FROM sms_history WHERE recipient = '13800138000'"),
        ["delivered"]
    );
    assert_eq!(rig.texts(), ["Your order has shipped"]);

    let full = format!(
        "('13900139000', '你好', '95555', 'bulk', '{LATER}', '2100-01-02 08:00:00+08:00', 'sale', 'A-1', 'k')"
    );
    rig.execute(&format!(
        "INSERT INTO sms_send (recipient, text, sender, priority, send_at, expires_at, campaign, reference, key)
         VALUES {full}, {full}"
    ));
    rig.client.until_count(1, "scheduled");
    let [stored] = rig
        .client
        .items("/v1/messages?reference=A-1")
        .try_into()
        .unwrap();
    let expected = json!({
        "to": "13900139000", "text": "你好", "from": "95555", "priority": "bulk", "send_at": LATER,
        "expires_at": "2100-01-02T00:00:00Z", "campaign": "sale", "key": "k",
    });
    for (field, value) in expected.as_object().unwrap() {
        assert_eq!(&stored[field], value);
    }
    assert!(rig.select("SELECT recipient FROM sms_send").is_empty());
}

fn a_bad_row_fails_with_its_cause_and_holds_up_nothing(database: &str) {
    let rig = Rig::start(database, "");
    let noise: String = std::iter::repeat_with(fastrand::alphanumeric)
        .take(20_000)
        .collect();
    let rows = [
        (
            "NULL, 'a', NULL, NULL, NULL".to_owned(),
            "to: it is missing",
        ),
        (format!("'{noise}', 'a', NULL, NULL, NULL"), "to: "),
        (
            "'13800138000', NULL, NULL, NULL, NULL".to_owned(),
            "text: it is missing",
        ),
        (
            "'13800138000', 'a', 'high', NULL, NULL".to_owned(),
            "priority: ",
        ),
        (
            "'13800138000', 'a', NULL, 'infinity', NULL".to_owned(),
            "send_at: ",
        ),
        (
            format!("'13800138000', 'a', NULL, NULL, '{noise}'"),
            "campaign: ",
        ),
    ];
    let values: String = (rows.iter().enumerate())
        .map(|(n, (row, _))| format!("({row}, 'bad {n}'), "))
        .collect();
    rig.execute(&format!(
        "INSERT INTO sms_send (recipient, text, priority, send_at, campaign, reference)
         VALUES {values}('13800138000', 'Good', NULL, NULL, NULL, NULL)"
    ));
    rig.client.until_count(1, "delivered");
    let errors =
        rig.select("SELECT error FROM sms_history WHERE status = 'failed' ORDER BY reference");
    assert_eq!(errors.len(), rows.len());
    for (error, (_, cause)) in errors.iter().zip(&rows) {
        assert!(error.starts_with(cause), "{error}");
    }
    for bad in rig
        .client
        .items("/v1/messages?status=failed&error_code=invalid")
    {
        rig.client
            .act(&format!("/v1/messages/{}/retry", id_of(&bad)))
            .problem(409, "failed");
    }
    assert_eq!(rig.texts(), ["Good"]);
}

#[test]
fn sqlite_rows_are_read_as_its_users_write_them() {
    let rig = Rig::sqlite("timezone = 'Asia/Shanghai'");
    let application = rusqlite::Connection::open(&rig.database).unwrap();
    application
        .busy_timeout(std::time::Duration::from_secs(60))
        .unwrap();
    let script = "
        BEGIN IMMEDIATE;
        INSERT INTO sms_send (recipient, text) VALUES ('13800138000', 'Rolled back');
        ROLLBACK;
        INSERT INTO sms_send (recipient, text, send_at) VALUES
            (13800138000, 'A number', NULL),
            ('13800138000', CAST('A blob' AS BLOB), NULL),
            ('13800138000', 'UTC', datetime('2100-01-01')),
            ('13800138000', CAST(x'c4e3bac3' AS TEXT), NULL),
            ('13800138000', 'a' || char(0) || 'b', NULL);";
    application.execute_batch(script).unwrap();
    rig.client.until_count(2, "delivered");
    assert_eq!(rig.texts(), ["A number", "A blob"]);
    assert_eq!(
        rig.client.items("/v1/messages?status=scheduled")[0]["send_at"],
        LATER
    );
    let errors = rig.select("SELECT error FROM sms_history WHERE status = 'failed' ORDER BY 1");
    assert!(
        errors[0].contains("UTF-8") && errors[1].contains("NUL"),
        "{errors:?}"
    );
}

fn two_processes_take_each_row_once_and_urgent_ones_first(database: &str) {
    const ROWS: usize = 1500;
    let rig = Rig::start(database, "");
    let _second = rig.site.serve(&[]);
    let rows: String = (0..ROWS)
        .map(|n| format!("('{}', 'Sale', 'bulk', '{LATER}'), ", number(n)))
        .collect();
    rig.execute(&format!(
        "INSERT INTO sms_send (recipient, text, priority, send_at) VALUES {rows}('13900139000', 'Code', 'urgent', NULL)"
    ));
    rig.client.until_count(ROWS, "scheduled");
    rig.client.until_count(1, "delivered");
    let taken = rig.select("SELECT recipient FROM sms_message ORDER BY id");
    assert_eq!(
        (taken.len(), HashSet::<_>::from_iter(&taken).len()),
        (ROWS + 1, ROWS + 1)
    );
    assert!(taken.iter().position(|to| to == "13900139000").unwrap() < ROWS);
}
