//! Databases from other versions.

use shiftwork_outbox::seam;
use shiftwork_store::{ErrorKind, Store};

use super::*;
use crate::schema::{self, STEPS};
use crate::service::{Change, Target};

on_both_stores!(
    version_2_opens_whole_and_carries_on,
    a_newer_version_is_refused
);

fn version_2_opens_whole_and_carries_on(database: &str) {
    let store = Store::open(database).unwrap();
    seam::migrate(&store).unwrap();
    store.migrate("sms", &STEPS[..2]).unwrap();
    let rows = include_str!("../../../tests/fixtures/schema-2.sql");
    store.migrate("fixture", &[rows]).unwrap();

    let main = smpp();
    let retry = "[retry]\nunknown_after = \"100ms\"\nlease = \"2s\"";
    let mut process = Process::open(database, &gateway("main", &main, retry));
    let history = process.column::<String>("SELECT status FROM sms_history ORDER BY id");
    let ended = "sent delivered undelivered unknown failed expired canceled";
    assert_eq!(history.join(" "), ended);
    assert_eq!(
        (process.count("sms_parts"), process.count("sms_send")),
        (9, 1)
    );
    let (key, owner) = (Some("order-1".into()), Some("shop".into()));
    assert_eq!(
        process.send(Draft {
            key,
            owner,
            ..draft(TO, "again")
        }),
        MessageId(4)
    );

    process.dispatch(Scope::Everything);
    for id in [1, 7, 8, 14] {
        process.wait_for(MessageId(id), Status::Delivered);
    }
    // Its process died during its last attempt.
    process.wait_for(MessageId(3), Status::Exhausted);
    process.wait_for(MessageId(17), Status::Failed);
    let accepted = main.accepted();
    let mut sent = texts(&accepted);
    sent.sort_unstable();
    assert_eq!(
        sent,
        ["exhausted", "queued", "second part", "unknown, and waiting"]
    );
    assert!(process.field::<bool>(MessageId(8), "possible_duplicate"));

    assert_eq!(process.service.retry(MessageId(9)).unwrap(), Change::Done);
    assert!(
        process
            .service
            .resume(&Target::Campaign("sale".into()))
            .unwrap()
    );
    for id in [9, 15] {
        process.wait_for(MessageId(id), Status::Delivered);
    }
    assert_eq!(process.status(MessageId(2)), Status::Queued);
    eventually("what was left half done to be tidied", || {
        process.count("sms_inbound WHERE text = 'the first half' AND NOT complete") == 1
            && process.count("sms_stray_report WHERE id_key = 'f99'") == 0
            && process.count("sms_message WHERE campaign = 'draft'") == 0
    });
}

fn a_newer_version_is_refused(database: &str) {
    let store = Store::open(database).unwrap();
    let future = [STEPS, &["CREATE TABLE sms_future (id BIGINT)"]].concat();
    store.migrate("sms", &future).unwrap();
    assert_eq!(
        schema::migrate(&store).unwrap_err().kind(),
        ErrorKind::TooNew
    );
}
