//! Sending a file a second time, and interrupting its import.

use super::*;
use crate::support::eventually;

fn send(site: &Site, flags: &[&str]) -> crate::support::Outcome {
    site.run(&[&["send", "--file", "sale.csv", "--json"], flags].concat())
}

#[test]
fn a_finished_campaign_goes_out_again_only_when_told_how() {
    let (site, gateway) = site_with_gateway(&[], "", "");
    site.write("sale.csv", short_csv(3));
    send(&site, &[]).success();
    send(&site, &[]).refused(&["\"sale\" ran on 2", "--campaign", "--append"]);

    // A second row for a number is new, wherever it stands.
    site.write(
        "sale.csv",
        short_csv(5).replace("to,text\n", &format!("to,text\n{},Hi\n", number(2))),
    );
    let preview = send(&site, &["--append", "--dry-run"]).success().json();
    assert_eq!([&preview["messages"], &preview["skipped"]], [3, 3]);
    assert_eq!(send(&site, &["--append"]).success().json()["stored"], 3);
    assert_eq!(gateway.accepted().len(), 6);

    send(&site, &["--campaign", "again"]).success();
    assert_eq!(gateway.accepted().len(), 12);
}

#[test]
fn resuming_skips_stored_rows_and_cancelled_ones() {
    let (site, gateway) = site_with_gateway(&[], "", "");
    site.write("sale.csv", mixed_csv(0..3));
    send(&site, &["--no-wait"]).success();
    let first = &history(&site, &["--status", "queued", "--to", &number(0)])[0];
    site.run(&["cancel", &string(&first["id"])]).success();

    site.write("sale.csv", mixed_csv((0..4).rev()));
    let result = send(&site, &[]).exits(1).json();
    assert_eq!(
        [
            &result["stored"],
            &result["skipped"],
            &result["counts"]["canceled"]
        ],
        [1, 3, 1]
    );
    assert!(received(&gateway).into_keys().eq((1..4).map(number)));
}

#[test]
fn a_changed_text_stores_nothing() {
    let (site, _gateway) = site_with_gateway(&[], "", "");
    site.write("sale.csv", format!("to,text\n{},Ho\n", number(1499)));
    send(&site, &["--no-wait"]).success();
    site.write("sale.csv", short_csv(1500));
    send(&site, &[]).refused(&["line 1501", "has changed", "--campaign"]);
    assert_eq!(status(&site, &[])["total"], 1);
}

#[test]
fn mending_a_skipped_row_repeats_no_other() {
    let (site, gateway) = site_with_gateway(&[], "", "");
    site.write("sale.csv", "to,text\n13800138000,\n13800138000,Second\n");
    send(&site, &["--skip-invalid"]).success();
    site.write(
        "sale.csv",
        "to,text\n13800138000,First\n13800138000,Second\n",
    );
    send(&site, &["--append"]).success();
    let texts: Vec<String> = gateway
        .accepted()
        .iter()
        .map(|part| string(&part["text"]))
        .collect();
    assert_eq!(texts, ["Second", "First"]);
}

#[test]
fn urgent_messages_pass_an_import_and_a_killed_import_never_happened() {
    let (site, gateway) = site_with_gateway(&[], "", "");
    let server = site.serve(&[]);
    site.write("sale.csv", short_csv(50_000));
    let mut import = site.spawn(&["send", "--file", "sale.csv", "--no-wait"]);
    let database = rusqlite::Connection::open(site.path("shiftwork.db")).unwrap();
    let count = |table: &str| -> i64 {
        database
            .query_row(&format!("SELECT count(*) FROM {table}"), [], |row| {
                row.get(0)
            })
            .unwrap()
    };
    eventually("the first batch", || {
        (count("sms_message") > 0).then_some(())
    });

    let code = r#"{"to": "13900139000", "text": "1234", "priority": "urgent"}"#;
    let request = ureq::post(format!("{}/v1/messages", server.url));
    request.content_type("application/json").send(code).unwrap();
    eventually("the urgent message", || gateway.accepted().pop());
    import.kill();
    assert_eq!(
        count("sms_import"),
        1,
        "the urgent message waited for the whole import"
    );
    assert_eq!(status(&site, &[])["total"], 1);

    site.write("sale.csv", mixed_csv(0..2));
    assert_eq!(send(&site, &[]).success().json()["total"], 2);
    assert_eq!(gateway.accepted().len(), 3);
}
