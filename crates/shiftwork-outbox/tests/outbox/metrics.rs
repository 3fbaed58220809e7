//! The figures for Prometheus.

use shiftwork_outbox::{Item, Outbox, Outcome};
use shiftwork_store::{on_both_stores, params};

use crate::support::*;

on_both_stores!(
    each_topic_has_its_counts,
    age_counts_from_when_an_item_was_first_due,
    database_that_cannot_be_read_shows_as_down,
);

fn value(outbox: &Outbox, series: &str) -> Option<f64> {
    let (text, start) = (outbox.metrics(), format!("shiftwork_outbox_{series} "));
    let value = text.lines().find_map(|line| line.strip_prefix(&start));
    value.map(|value| value.parse().unwrap())
}

fn each_topic_has_its_counts(location: &str) {
    let (outbox, store) = open(location);
    outbox
        .enqueue_all([item(1), item(2), item(3).delay(HOUR)])
        .unwrap();
    outbox.enqueue(Item::new("sent", "")).unwrap();
    outbox.run_due("sent", |_| Outcome::Done).unwrap();
    outbox.pause("idle").unwrap();
    let sql = "INSERT INTO outbox_intake (topic, payload) VALUES ('rows', '')";
    store.write(|tx| tx.execute(sql, params![])).wait().unwrap();
    for (series, expected) in [
        ("up", 1.0),
        (r#"items{topic="mail",state="queued"}"#, 2.0),
        (r#"items{topic="mail",state="scheduled"}"#, 1.0),
        (r#"items{topic="mail",state="done"}"#, 0.0),
        (r#"items{topic="sent",state="done"}"#, 1.0),
        (r#"items{topic="rows",state="queued"}"#, 1.0),
        (r#"oldest_waiting_seconds{topic="sent"}"#, 0.0),
        (r#"paused{topic="idle"}"#, 1.0),
        (r#"paused{topic="mail"}"#, 0.0),
    ] {
        assert_eq!(value(&outbox, series), Some(expected), "{series}");
    }
    // With no dispatcher, a row of the intake table must age too.
    outbox.advance_clock(HOUR);
    assert!(value(&outbox, r#"oldest_waiting_seconds{topic="rows"}"#) >= Some(3600.0));
}

fn age_counts_from_when_an_item_was_first_due(location: &str) {
    let (outbox, _) = open(location);
    let hours =
        || value(&outbox, r#"oldest_waiting_seconds{topic="mail"}"#).map(|it| it as u64 / 3600);
    let reminder = outbox.enqueue(item("reminder").delay(HOUR * 5)).unwrap();
    outbox.advance_clock(HOUR * 2);
    assert_eq!(hours(), Some(0));
    outbox.advance_clock(HOUR * 4);
    assert_eq!(hours(), Some(1));

    outbox.cancel(reminder).unwrap();
    outbox.enqueue(item("put off")).unwrap();
    outbox
        .run_due(TOPIC, |_| Outcome::NotNow(HOUR * 9))
        .unwrap();
    outbox.advance_clock(HOUR * 3);
    assert_eq!(hours(), Some(3));
}

fn database_that_cannot_be_read_shows_as_down(location: &str) {
    let (outbox, store) = open(location);
    outbox.enqueue(item(1)).unwrap();
    let hide = "ALTER TABLE outbox_history RENAME TO hidden";
    store.write(|tx| tx.script(hide)).wait().unwrap();
    let text = outbox.metrics();
    let series: Vec<_> = text.lines().filter(|it| !it.starts_with('#')).collect();
    assert_eq!(series, ["shiftwork_outbox_up 0"]);
}
