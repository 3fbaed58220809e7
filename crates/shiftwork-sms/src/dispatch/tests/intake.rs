//! Checks, keys, limits and imports.

use super::*;
use crate::intake::{StaleImports, SubmitError};
use crate::service::Change;

on_both_stores!(
    a_draft_is_refused_with_its_field,
    a_key_stores_one_message_for_each_owner,
    a_batch_over_a_limit_stores_nothing,
    a_bad_row_from_sql_enters_history_and_holds_up_nothing,
    a_row_over_a_limit_keeps_its_times_for_a_retry,
    a_campaign_moved_to_the_end_of_the_calendar_can_still_be_read,
    an_import_is_all_or_nothing,
    a_stale_import_is_removed_and_what_it_was_to_join_stays,
);

const TWO_AN_HOUR: &str = "[[recipient_limit]]\nmax = 2\nper = \"1h\"\npriorities = [\"normal\"]";

fn keyed(key: &str, owner: Option<&str>) -> Draft {
    Draft {
        key: Some(key.into()),
        owner: owner.map(Into::into),
        ..draft(TO, "once")
    }
}

fn a_draft_is_refused_with_its_field(database: &str) {
    let process = Process::open(database, &gateway("main", &cmpp(), "prefixes = [\"13\"]"));
    let (now, good) = (Timestamp::now(), || draft(TO, "hello"));
    let later = Some(now + Duration::from_secs(60));
    for (field, draft) in [
        ("to", draft("not a number", "hello")),
        ("to", draft("447700900123", "no route")),
        ("text", draft(TO, " \n")),
        ("text", draft(TO, "a\0b")),
        ("text", draft(TO, &"长".repeat(20_000))),
        (
            "from",
            Draft {
                from: Some("1".repeat(40)),
                ..good()
            },
        ),
        (
            "key",
            Draft {
                key: Some("k".repeat(201)),
                ..good()
            },
        ),
        (
            "campaign",
            Draft {
                campaign: Some("a\tb".into()),
                ..good()
            },
        ),
        (
            "expires_at",
            Draft {
                expires_at: Some(now),
                ..good()
            },
        ),
        (
            "expires_at",
            Draft {
                send_at: later,
                expires_at: later,
                ..good()
            },
        ),
        (
            "send_at",
            Draft {
                send_at: Some(Timestamp::MAX),
                ..good()
            },
        ),
    ] {
        let invalid = draft.check(process.service.settings(), now).err();
        assert_eq!(invalid.map(|it| it.field), Some(field));
    }
}

fn a_key_stores_one_message_for_each_owner(database: &str) {
    let process = Process::open(database, &gateway("main", &cmpp(), ""));
    let submit = |_| {
        process
            .service
            .intake()
            .submit(vec![process.check(keyed("a", None)); 2])
    };
    let tasks: Vec<_> = (0..50).map(submit).collect();
    let stored: Vec<_> = tasks
        .into_iter()
        .flat_map(|it| it.join().unwrap().unwrap())
        .collect();

    assert!(stored.iter().all(|it| it.id == stored[0].id));
    assert_eq!(stored.iter().filter(|it| !it.repeated).count(), 1);
    assert_ne!(process.send(keyed("a", Some("shop"))), stored[0].id);
    assert_eq!(process.count("sms_message"), 2);
}

fn a_batch_over_a_limit_stores_nothing(database: &str) {
    let process = Process::open(database, &gateway("main", &cmpp(), TWO_AN_HOUR));
    let submit = |keys: &[&str]| {
        let messages = keys.iter().map(|key| process.check(keyed(key, None)));
        process.service.intake().submit(messages.collect())
    };
    let [first, too_many, second, repeat] = [&["a"][..], &["b", "c"], &["b"], &["a"]].map(submit);

    let error = too_many.join().unwrap().err();
    assert!(matches!(
        error,
        Some(SubmitError::NotAdmitted { index: 1, .. })
    ));
    let repeated = [first, second, repeat].map(|it| it.join().unwrap().unwrap()[0].repeated);
    assert_eq!(repeated, [false, false, true]);
    let error = submit(&["d"]).join().unwrap().err().unwrap();
    assert_eq!(
        error.to_string(),
        "13800138000 has reached its limit of 2 in 1h"
    );
    process.send(Draft {
        priority: Priority::Urgent,
        ..draft(TO, "no limit")
    });
    assert_eq!(process.count("sms_message"), 3);
}

fn a_bad_row_from_sql_enters_history_and_holds_up_nothing(database: &str) {
    let main = cmpp();
    let process = Process::serve(database, &gateway("main", &main, TWO_AN_HOUR));
    let junk = "\0x".repeat(50_000);
    let bad = Draft {
        campaign: Some(junk.clone()),
        reference: Some(junk.clone()),
        ..draft(&junk, &junk)
    };
    let rows = [
        bad,
        keyed("a", None),
        keyed("a", None),
        draft(TO, "two"),
        draft(TO, "three"),
    ];
    let service = process.service.clone();
    let stored = process.service.store().write(move |tx| {
        service
            .intake()
            .submit_in(tx, rows.iter().map(|it| (it.clone(), Ok(()))).collect())
    });
    stored.wait().unwrap();

    process.wait_for_count(2, Status::Delivered);
    let failed = "FROM sms_history WHERE status = 'failed' ORDER BY id";
    let codes = process.column::<String>(&format!("SELECT error_code {failed}"));
    assert_eq!(codes, ["invalid", "recipient_limit"]);
    let ids = process.column(&format!("SELECT id {failed}"));
    let retry = |id| process.service.retry(MessageId(id)).unwrap();
    assert_eq!(retry(ids[0]), Change::TooLate(Status::Failed));
    assert_eq!(retry(ids[1]), Change::Done);
    process.wait_for_count(3, Status::Delivered);
}

fn a_row_over_a_limit_keeps_its_times_for_a_retry(database: &str) {
    let process = Process::open(database, &gateway("main", &cmpp(), TWO_AN_HOUR));
    let [send_at, expires_at] =
        ["2100-01-01T00:00:00Z", "2100-01-01T00:10:00Z"].map(|it| it.parse().ok());
    let row = Draft {
        send_at,
        expires_at,
        ..draft(TO, "later")
    };
    let service = process.service.clone();
    let store = move |tx: &mut shiftwork_store::Tx| {
        service
            .intake()
            .submit_in(tx, vec![(row.clone(), Ok(())); 3])
    };
    process.service.store().write(store).wait().unwrap();

    let id = MessageId(process.column("SELECT id FROM sms_message WHERE status = 'failed'")[0]);
    assert_eq!(process.service.retry(id).unwrap(), Change::Done);
    let retried = process.service.records().message(id).unwrap().unwrap();
    assert_eq!(
        (retried.status, retried.expires_at),
        (Status::Scheduled, expires_at)
    );
    assert_eq!(
        Some(process.field(id, "due_at")),
        send_at.map(Timestamp::as_millisecond)
    );
}

fn a_campaign_moved_to_the_end_of_the_calendar_can_still_be_read(database: &str) {
    let process = Process::open(database, &gateway("main", &cmpp(), ""));
    let id = process.send_all(drafts(1, Priority::Bulk, Some("sale")))[0];
    let (service, late) = (&process.service, "9999-12-30T00:00:00Z".parse().unwrap());
    service.reschedule(&"sale".into(), late, None).unwrap();
    let moved = service.records().message(id).unwrap().unwrap();
    assert_eq!(
        (moved.send_at, moved.expires_at),
        (Some(late), Some(Timestamp::MAX))
    );
}

fn a_stale_import_is_removed_and_what_it_was_to_join_stays(database: &str) {
    let process = Process::open(database, &gateway("main", &cmpp(), ""));
    process.send_all(drafts(3, Priority::Bulk, Some("file")));
    let mut import = (process.service.intake().begin_import(&"file".into())).unwrap();
    let rows = drafts(1100, Priority::Bulk, Some("file")).into_iter();
    import
        .add(rows.map(|it| (process.check(it), 0)).collect())
        .unwrap();

    let (store, mut stale) = (process.service.store(), StaleImports::default());
    assert!(!stale.discard_a_batch(store).unwrap());
    store.step_clock(3_600_000);
    while stale.discard_a_batch(store).unwrap() {}
    assert_eq!(
        ["sms_message", "sms_import"].map(|it| process.count(it)),
        [3, 0]
    );
}

fn an_import_is_all_or_nothing(database: &str) {
    let main = cmpp();
    let process = Process::serve(database, &gateway("main", &main, ""));
    let service = &process.service;
    let rows = |count| {
        let rows = drafts(count, Priority::Bulk, Some("file")).into_iter();
        rows.map(|it| (process.check(it), 0)).collect()
    };
    let mut dropped = service.intake().begin_import(&"file".into()).unwrap();
    dropped.add(rows(600)).unwrap();
    drop(dropped);
    assert_eq!(process.count("sms_message"), 0);

    let mut overtaken = service.intake().begin_import(&"file".into()).unwrap();
    overtaken.add(rows(5)).unwrap();
    let mut import = service.intake().begin_import(&"file".into()).unwrap();
    assert!(overtaken.commit().is_err());
    import.add(rows(10)).unwrap();
    let meanwhile = process.send(Draft {
        priority: Priority::Bulk,
        ..draft(TO, "meanwhile")
    });
    process.wait_for(meanwhile, Status::Delivered);
    assert_eq!(texts(&main.accepted()), ["meanwhile"]);
    let stored = || {
        service
            .intake()
            .campaign_rows(&"file".into(), &["13900000003"])
            .unwrap()
    };
    assert!(stored().is_empty());

    import.commit().unwrap();
    process.wait_for_count(11, Status::Delivered);
    assert_eq!(stored()[0].text, "file 3");
}
