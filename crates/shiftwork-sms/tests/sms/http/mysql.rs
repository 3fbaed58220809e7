//! Sending from an application's own table on MySQL.

mod server;

use std::collections::HashMap;

use serde_json::json;
use shiftwork_carrier::simulator::Reaction;
use shiftwork_store::testing::Scratch;

use self::server::{MySql, run};
use super::rig::{Rig, number, plain};
use crate::support::{Site, eventually};

/// An `INSERT` of these rows, each with its own `number` and a text that names it.
fn insert(rows: impl IntoIterator<Item = usize>) -> String {
    let values = rows
        .into_iter()
        .map(|n| format!("('{}', 'Row {n}')", number(n)));
    let values = Vec::from_iter(values).join(", ");
    format!("INSERT INTO sms_send (recipient, text) VALUES {values}")
}

#[test]
#[ignore = "needs MariaDB: run scripts/interop mysql"]
fn a_row_is_sent_and_follows_its_message() {
    let mysql = MySql::start();
    let account = "account = 'fresh'\n[account.fresh]\nsignature = '【生鲜】'";
    let rig = Rig::sqlite(&format!(
        "timezone = 'Europe/Paris'\n{}{account}",
        mysql.section()
    ));
    mysql.run(&format!("BEGIN; {}; ROLLBACK", insert([1])));
    mysql.run(
        r"INSERT INTO sms_send (recipient, text, flash) VALUES ('13800138000', '发货 📦 ''\\', 1)",
    );
    mysql.until_count(1, "delivered");
    let part = &rig.gateway.accepted()[0];
    assert_eq!((&*part.text, part.flash), (r"【生鲜】发货 📦 '\", true));
    let sent = rig.client.message(&mysql.rows("message_id")[0]);
    assert_eq!(sent["account"], "fresh");
    assert_eq!(
        mysql.rows("parts, gateway, possible_duplicate, error"),
        ["1 main 0"]
    );
    let sent_at: jiff::Timestamp = sent["sent_at"].as_str().unwrap().parse().unwrap();
    let written = mysql.rows("floor(unix_timestamp(sent_at) * 1000)");
    assert_eq!(written, [sent_at.as_millisecond().to_string()]);

    // The application's zone is not the server's, and neither is the service's.
    let row = "('13900139000', 'Later', '95555', 'bulk', '2037-01-01 09:00', \
        '2037-01-02 09:00:00.5', 'sale', '订单-1', 'k')";
    mysql.run(&format!(
        "SET time_zone = '-05:00';
         INSERT INTO sms_send (recipient, text, sender, priority, send_at, expires_at, campaign, reference, `key`)
         VALUES {row}, {row}"
    ));
    mysql.until_count(1, "duplicate");
    assert_eq!(
        mysql.rows("status, message_id")[1..],
        ["queued 2", "duplicate 2"]
    );
    let stored = rig.client.message("2");
    let expected = json!({
        "from": "95555", "priority": "bulk", "send_at": "2037-01-01T14:00:00Z",
        "expires_at": "2037-01-02T14:00:00.5Z", "campaign": "sale", "reference": "订单-1", "key": "k",
    });
    for (field, value) in expected.as_object().unwrap() {
        assert_eq!(&stored[field], value);
    }
    rig.site.run(&["cancel", "2"]).success();
    mysql.until_count(1, "canceled");

    rig.gateway.script([Reaction::Refuse]);
    mysql.run(&insert([3]));
    mysql.until_count(1, "failed");
    assert_eq!(mysql.rows("error_code")[3], "smpp:0x0B");
    rig.site.run(&["retry", "3"]).success();
    mysql.until_count(2, "delivered");
    assert_eq!(mysql.rows("error_code, error")[3], "");
}

#[test]
#[ignore = "needs MariaDB: run scripts/interop mysql"]
fn tables_with_no_account_do_not_share_keys() {
    let mysql = MySql::start();
    mysql.run("CREATE TABLE other LIKE sms_send");
    let rig = Rig::sqlite(&format!("{0}{0}table = 'other'", mysql.section()));
    for (n, table) in ["sms_send", "other"].into_iter().enumerate() {
        let row = format!("('{}', 'For {table}', 'order-7')", number(n));
        mysql.run(&format!(
            "INSERT INTO {table} (recipient, text, `key`) VALUES {row}"
        ));
        rig.client.until_count(n + 1, "delivered");
    }
    assert_eq!(rig.texts(), ["For sms_send", "For other"]);
}

#[test]
#[ignore = "needs MariaDB: run scripts/interop mysql"]
fn a_bad_row_gets_its_cause_and_an_urgent_one_goes_first() {
    let mysql = MySql::start();
    mysql.run("ALTER TABLE sms_send MODIFY text LONGBLOB");
    let bad = [
        ("NULL, 'a', NULL, NULL, NULL", "to: it is missing"),
        (
            "'📦''); DROP TABLE sms_send', 'a', NULL, NULL, NULL",
            "to: ",
        ),
        (
            "'13800138000', NULL, NULL, NULL, NULL",
            "text: it is missing",
        ),
        (
            "'13800138000', X'c4e3bac3', NULL, NULL, NULL",
            "text: it is not UTF-8",
        ),
        (
            "'13800138000', repeat('a', 5000000), NULL, NULL, NULL",
            "text: the text needs",
        ),
        ("'13800138000', 'a', '急📦', NULL, NULL", "priority: "),
        ("'13800138000', 'a', NULL, '0000-00-00', NULL", "send_at: "),
        ("'13800138000', 'a', NULL, NULL, 7", "flash: "),
    ];
    let values = bad.map(|(row, _)| format!("({row})")).join(", ");
    mysql.run(&format!(
        "SET sql_mode = '';
         INSERT INTO sms_send (recipient, text, priority, send_at, flash) VALUES {values};
         {}; INSERT INTO sms_send (recipient, text, priority) VALUES ('13900139000', 'Code', 'urgent')",
        insert(0..300)
    ));
    let rig = Rig::sqlite(&mysql.section());
    mysql.until_count(301, "delivered");
    for (row, (_, cause)) in mysql.rows("status, error_code, error").iter().zip(bad) {
        assert!(row.starts_with(&format!("failed invalid {cause}")), "{row}");
    }
    let ids = mysql.rows("message_id");
    assert_eq!(rig.client.message(&ids[5])["error"], mysql.rows("error")[5]);
    assert_eq!(ids.last().unwrap(), "1");
}

#[test]
#[ignore = "needs MariaDB: run scripts/interop mysql"]
fn a_row_over_the_quota_says_so_and_forget_reaches_what_was_written_back() {
    let mysql = MySql::start();
    // Where it is about noon, so that no other day's quota begins.
    let hours_west = jiff::Timestamp::now().as_second() / 3600 % 24 - 12;
    let rig = Rig::sqlite(&format!(
        "timezone = 'Etc/GMT{hours_west:+}'\nrecipient_limit = [{{ max = 1, per = '1h' }}]
         {}account = 'fresh'\n[account.fresh]\ndaily_parts = 2",
        mysql.section()
    ));
    rig.site.run(&["pause"]).success();
    mysql.run(&insert([1, 1, 2, 3]));
    mysql.until_count(0, "new");
    assert_eq!(
        mysql.rows("status, error_code"),
        [
            "queued",
            "failed recipient_limit",
            "queued",
            "failed over_quota"
        ]
    );
    assert!(mysql.rows("error")[1].contains(&number(1)));

    let over = &mysql.rows("message_id")[3];
    let refused = rig.site.run(&["retry", over, "--json"]).exits(1).json();
    assert_eq!(
        refused,
        json!({ "changed": 0, "too_late": 0, "over_quota": 1 })
    );

    rig.site.run(&["forget", &number(1)]).success();
    eventually("the erasure", || {
        (mysql.rows("status, error")[..2] == ["canceled", "failed erased"]).then_some(())
    });
    // The canceled message has made room.
    rig.site.run(&["retry", over]).success();
    rig.site.run(&["resume"]).success();
    mysql.until_count(2, "delivered");

    // The rows still have their numbers, and an erased message still tells that they were taken.
    mysql.run("UPDATE sms_send SET status = 'new'");
    mysql.until_count(0, "new");
    assert_eq!(
        rig.select("SELECT text FROM sms_message ORDER BY intake_row"),
        ["", "", "Row 2", "Row 3"]
    );
}

#[test]
#[ignore = "needs MariaDB: run scripts/interop mysql"]
fn rows_that_commit_late_are_held_or_cannot_be_updated_hold_up_no_other() {
    let mysql = MySql::start();
    mysql.run(&insert(1..=300));
    mysql.run(
        "CREATE TRIGGER refuse BEFORE UPDATE ON sms_send FOR EACH ROW
         IF NEW.text = 'Row 302' THEN SIGNAL SQLSTATE '45000'; END IF",
    );
    // More rows than a batch are locked, and a lower id has yet to commit.
    let mut slow = mysql.connect();
    run(
        &mut slow,
        "SET TRANSACTION ISOLATION LEVEL READ COMMITTED; BEGIN",
    );
    run(
        &mut slow,
        &format!("UPDATE sms_send SET reference = 'held'; {}", insert([301])),
    );
    mysql.run(&insert(302..=304));
    let mut rig = Rig::sqlite(&mysql.section());
    mysql.until_count(2, "delivered");
    rig.client.until_count(3, "delivered");
    rig.server
        .process
        .wait_for_line("refuses to have a row's outcome written");

    run(&mut slow, "COMMIT");
    mysql.until_count(303, "delivered");
    assert_eq!(rig.client.find("reference=held&limit=1000").len(), 300);

    // The refused row was stored and not marked, as after a crash between the two.
    assert_eq!(mysql.rows("text, status")[301], "Row 302 new");
    mysql.run("DROP TRIGGER refuse");
    rig.restart(&[]);
    mysql.until_count(304, "delivered");
    assert_eq!(
        (
            rig.texts().len(),
            rig.select("SELECT text FROM sms_message").len()
        ),
        (304, 304)
    );
}

#[test]
#[ignore = "needs MariaDB: run scripts/interop mysql"]
fn a_restored_row_is_recognised_and_a_reused_id_is_not() {
    let mysql = MySql::start();
    mysql.run(&insert([1]));
    mysql.run(
        "INSERT INTO sms_send (recipient, text, send_at) VALUES ('13800138000', 'Old', '2037-01-01');
         CREATE TABLE backup LIKE sms_send; INSERT INTO backup SELECT * FROM sms_send",
    );
    let rig = Rig::sqlite(&mysql.section());
    mysql.until_count(1, "delivered");
    let before = mysql.rows("id, status, message_id, sent_at");
    mysql.run("REPLACE INTO sms_send SELECT * FROM backup");
    mysql.until_count(0, "new");
    assert_eq!(mysql.rows("id, status, message_id, sent_at"), before);

    mysql.run(&format!("TRUNCATE sms_send; {}", insert([3, 4])));
    mysql.until_count(2, "delivered");
    // The second message's row is gone, and another has its id.
    rig.site.run(&["cancel", "2"]).success();
    let due = "SELECT text FROM sms_message WHERE intake_revision <> revision";
    eventually("every outcome", || rig.select(due).is_empty().then_some(()));
    assert_eq!(
        mysql.rows("id, status, message_id"),
        ["1 delivered 3", "2 delivered 4"]
    );
    assert_eq!(rig.texts(), ["Row 1", "Row 3", "Row 4"]);
}

#[test]
#[ignore = "needs MariaDB: run scripts/interop mysql"]
fn an_outage_stops_nothing_else_and_loses_no_outcome() {
    let mut mysql = MySql::start();
    let mut rig = Rig::sqlite(&format!("retention = '1s'\n{}", mysql.section()));
    rig.site.run(&["pause"]).success();
    mysql.run(&insert([1]));
    mysql.until_count(1, "queued");

    mysql.process.signal("STOP");
    rig.site.run(&["resume"]).success();
    rig.client.send(plain(2));
    rig.execute("INSERT INTO sms_send (recipient, text) VALUES ('13800138000', 'Shared')");
    eventually("all three", || (rig.texts().len() == 3).then_some(()));
    rig.server.process.wait_for_line("has not answered");

    // Retention takes the two later messages, and leaves the one whose row has yet to be told.
    mysql.process.kill();
    rig.restart(&[]);
    let kept = || rig.select("SELECT text FROM sms_message");
    eventually("retention", || (kept() == ["Row 1"]).then_some(()));
    rig.client.get("/readyz").json(200);
    let is_up = |value| {
        let line = format!("shiftwork_sms_intake_up{{intake=\"shop.sms_send\"}} {value}");
        eventually(&line, || {
            rig.client
                .get("/metrics")
                .text
                .contains(&line)
                .then_some(())
        });
    };
    is_up(0);
    rig.site.run(&["check"]).refused(&["intake shop.sms_send"]);

    mysql.restart();
    mysql.until_count(1, "delivered");
    is_up(1);
    eventually("retention", || kept().is_empty().then_some(()));
}

#[test]
#[ignore = "needs MariaDB: run scripts/interop mysql"]
fn a_reload_adds_changes_and_removes_a_table() {
    let (mysql, rig) = (MySql::start(), Rig::sqlite(""));
    let accounts = "[account.a]\nsignature = '[A]'\n[account.b]\nsignature = '[B]'\n";
    let sending_for = |name| format!("{accounts}{}account = '{name}'", mysql.section());
    let mut said = rig.reload(&sending_for("a"), "");
    mysql.run(&insert([1]));
    mysql.until_count(1, "delivered");
    said += &rig.reload(&sending_for("b"), "");
    mysql.run(&insert([2]));
    mysql.until_count(2, "delivered");

    // While the table is left out, a row waits, and so does an outcome.
    rig.site.run(&["pause"]).success();
    mysql.run(&insert([3]));
    mysql.until_count(1, "queued");
    said += &rig.reload(accounts, "");
    assert!(!rig.client.get("/metrics").text.contains("intake=\""));
    mysql.run(&insert([4]));
    rig.site.run(&["resume"]).success();
    rig.client.until_count(3, "delivered");
    assert_eq!(mysql.rows("status")[2..], ["queued", "new"]);
    rig.reload(&sending_for("a"), "");
    mysql.until_count(4, "delivered");

    assert_eq!(
        rig.texts(),
        ["[A]Row 1", "[B]Row 2", "[B]Row 3", "[A]Row 4"]
    );
    for change in [": added", ".account: changed from", ": removed"] {
        assert!(said.contains(&format!("intake.1{change}")), "{said}");
    }
    assert!(!said.contains("cret"), "{said}");
}

#[test]
#[ignore = "needs MariaDB: run scripts/interop mysql"]
fn each_row_is_taken_once_through_crashes_on_sqlite() {
    crash_both_sides(Scratch::sqlite().location());
}

#[test]
#[ignore = "needs MariaDB and PostgreSQL: run scripts/interop mysql"]
fn each_row_is_taken_once_through_crashes_of_a_cluster() {
    crash_both_sides(Scratch::postgres().location());
}

/// Three processes read the table. While they take each lot of rows, one of them is killed, or MySQL.
fn crash_both_sides(database: &str) {
    const LOT: usize = 300;
    const LOTS: usize = 6;
    let mut mysql = MySql::start();
    let retry = "retry = { lease = '2s', unknown_after = '300ms', max_attempts = 30 }";
    let rig = Rig::start(database, &format!("{retry}\n{}", mysql.section()));
    let mut others = [rig.site.serve(&[]), rig.site.serve(&[])];
    let mut rig = rig;
    let stored = |rig: &Rig| rig.select("SELECT text FROM sms_message").len();
    for lot in 0..LOTS {
        mysql.run(&insert(lot * LOT..(lot + 1) * LOT));
        eventually("the first rows", || {
            (stored(&rig) > lot * LOT).then_some(())
        });
        if lot % 3 == 2 {
            mysql.process.kill();
            mysql.restart();
        } else {
            others.iter_mut().for_each(|it| it.process.kill());
            rig.restart(&[]);
            others = [rig.site.serve(&[]), rig.site.serve(&[])];
        }
    }
    mysql.until_count(LOT * LOTS, "delivered");

    let mut messages = rig.select(
        "SELECT id || ' ' || text || CASE WHEN possible_duplicate THEN ' 1' ELSE ' 0' END FROM sms_message",
    );
    let mut rows = mysql.rows("message_id, text, possible_duplicate");
    messages.sort();
    rows.sort();
    assert_eq!(messages, rows);
    let mut copies = HashMap::<_, usize>::new();
    rig.texts()
        .into_iter()
        .for_each(|text| *copies.entry(text).or_default() += 1);
    for row in mysql.rows("possible_duplicate, text") {
        let (is_marked, text) = row.split_once(' ').unwrap();
        assert!(copies[text] == 1 || is_marked == "1", "{row}");
    }
}

#[test]
#[ignore = "needs MariaDB: run scripts/interop mysql"]
fn check_names_what_is_wrong_with_the_login_or_the_table() {
    let (mysql, site) = (MySql::start_with(true), Site::new());
    let gateway = site.simulate("smpp", &[]);
    let check = |url: &str, more: &str| {
        let intake = format!("[[intake]]\ndatabase = '{url}'\n{more}");
        site.configure("", &[gateway.section("main", ""), intake]);
        let outcome = site.run(&["check"]);
        assert!(!format!("{outcome:?}").contains("cret"), "{outcome:?}");
        outcome
    };
    let url = mysql.url("sms");
    let by_name = url.replace("127.0.0.1", "localhost") + "?ssl-mode=VERIFY_IDENTITY";
    let authority = format!("&ssl-ca={}", mysql.site.path("ca.pem").display());
    check(&url, "").success();
    check(&format!("{url}?ssl-mode=required"), "").success();
    check(&format!("{by_name}{authority}"), "").success();
    check(&by_name, "").refused(&["certificate"]);
    check(&format!("{url}?ssl-mode=VERIFY_IDENTITY{authority}"), "").refused(&["certificate"]);
    check(&format!("{url}?ssl-mode=DISABLED"), "").refused(&["ERROR"]);
    check(&url.replace("%40", "e"), "").refused(&["Access denied"]);

    let other = "table = 'order-sms'";
    check(&url, other).refused(&["order-sms", "send-table"]);
    mysql.run(&site.run(&["send-table", "order-sms"]).success().stdout);
    check(&url, other).success();
    mysql.run("ALTER TABLE `order-sms` DROP parts");
    check(&url, other).refused(&["parts", "send-table"]);
    mysql.run("ALTER TABLE `order-sms` MODIFY send_at DATETIME");
    check(&url, other).refused(&["`send_at` must be a TIMESTAMP"]);
    mysql.run("REVOKE UPDATE ON shop.* FROM 'sms'@'127.0.0.1'");
    check(&url, "").refused(&["denied"]);
}

#[test]
fn settings_that_cannot_work_are_refused_without_showing_the_password() {
    let site = Site::new();
    let url = "mysql://sms:hunter2@127.0.0.1:1/shop";
    let twice = format!("database = '{url}'\n[[intake]]\ndatabase = '{url}'");
    for (table, cause) in [
        (
            "database = 'postgres://sms:hunter2@127.0.0.1/shop'".into(),
            "mysql://",
        ),
        (
            "database = 'mysql://sms:hunter2@127.0.0.1'".into(),
            "mysql://",
        ),
        (
            "database = 'mysql://sms:hunter2?@127.0.0.1/shop'".into(),
            "percent-encoded",
        ),
        (format!("database = '{url}?useSSL=false'"), "no parameters"),
        (
            format!("database = '{url}?ssl-mode=VERIFY_CA'"),
            "VERIFY_IDENTITY",
        ),
        (format!("database = '{url}?ssl-ca=ca.pem'"), "ssl-ca needs"),
        (
            format!("database = '{url}'\naccount = 'fresh'"),
            "no account \"fresh\"",
        ),
        (
            format!("database = '{url}'\ntable = 'a`b'"),
            "a table's name",
        ),
        (String::new(), "`database_env`"),
        (twice, "give this one a name"),
    ] {
        site.configure("[[intake]]", &[table]);
        let outcome = site.run(&["status"]);
        assert!(!outcome.stderr.contains("hunter2"), "{outcome:?}");
        outcome.refused(&[cause]);
    }
    site.configure("[[intake]]\ndatabase_env = 'NOT_SET_ANYWHERE'", &[]);
    site.run(&["status"]).success();
    site.run(&["send-table", "a`b"])
        .refused(&["a table's name"]);
}
