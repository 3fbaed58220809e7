//! Databases of earlier versions, and backups.
//!
//! A fixture is a dump of a released schema with rows in every state. None may ever be changed.

use std::process::Command;

use shiftwork_outbox::{ErrorKind, Outbox, State};
use shiftwork_store::testing::Scratch;
use shiftwork_store::{Store, Tx, on_both_stores, params};

use crate::support::*;

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/outbox/fixtures");

on_both_stores!(
    newer_database_is_refused,
    upgrade_is_refused_while_a_node_of_version_1_is_at_work
);

fn upgrade_is_refused_while_a_node_of_version_1_is_at_work(location: &str) {
    let store = Store::open(location).unwrap();
    let version_1 = include_str!("../../src/schema/001_outbox.sql");
    store.migrate("outbox", &[version_1]).unwrap();
    let set_lease = |age: i64| {
        let renew = "INSERT INTO outbox_nodes VALUES (7, 'mail', FALSE, $1, $2)
                     ON CONFLICT (holder) DO UPDATE SET renewed_at = $1";
        let renew = move |tx: &mut Tx| tx.execute(renew, params![tx.now() - age, HOUR_MS]);
        store.write(renew).wait()
    };
    let lock = store.dispatch_lock(TOPIC).unwrap();
    match &lock {
        Some(lock) => assert!(lock.try_take()),
        None => drop(set_lease(0).unwrap()),
    }
    let error = Outbox::open(location).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Invalid);
    assert!(error.to_string().contains("earlier version"), "{error}");

    drop(lock);
    set_lease(2 * HOUR_MS).unwrap();
    Outbox::open(location).unwrap();
    // Should that node wake, it can neither renew its lease nor claim.
    assert!(set_lease(0).is_err());
    let claim = "UPDATE outbox_items SET holder = 7, turn = turn + 1";
    assert!(
        store
            .write(|tx| tx.execute(claim, params![]))
            .wait()
            .is_err()
    );
}

fn newer_database_is_refused(location: &str) {
    let upgrade = "UPDATE shiftwork_versions SET version = version + 1 WHERE owner = 'outbox'";
    open(location)
        .1
        .write(move |tx| tx.execute(upgrade, params![]))
        .wait()
        .unwrap();
    let error = Outbox::open(location).unwrap_err();
    assert!(
        error.kind() == ErrorKind::TooNew && error.to_string().contains("newer version"),
        "{error}"
    );
}

/// Each item's payload names its state.
fn opens_version_1_whole(location: &str) {
    use State::*;
    let ((outbox, _), receiver) = (open(location), Receiver::default());
    let live = [Scheduled, Queued, Sending, Exhausted, Unknown];
    let ended = [Done, Failed, Expired, Cancelled, Unknown];
    for (id, state) in (1..).zip(live.into_iter().chain(ended)) {
        let item = record(&outbox, id.into());
        assert_eq!((item.state, item.finished_at.is_some()), (state, id > 5));
        assert_eq!(item.payload, state.as_str().as_bytes());
    }
    assert_eq!(outbox.enqueue(item("again").key("done")).unwrap(), 6.into());
    assert!(outbox.enqueue(item("new")).unwrap() > 10.into());
    assert!(outbox.is_paused(TOPIC).unwrap());

    outbox.resume(TOPIC).unwrap();
    let _dispatcher = quick(&outbox).start(receiver.accepting()).unwrap();
    wait_until_done(&outbox, 6);
    let mut calls = receiver.calls();
    calls.sort();
    assert_eq!(calls, ["exhausted", "intake", "new", "queued", "sending*"]);
}

#[test]
fn sqlite_of_version_1_opens_whole_from_a_backup() {
    let (original, backup) = (Scratch::sqlite(), Scratch::sqlite());
    let db = rusqlite::Connection::open(original.location()).unwrap();
    db.execute_batch(&std::fs::read_to_string(format!("{FIXTURES}/1.sqlite.sql")).unwrap())
        .unwrap();
    let _running = open(original.location());
    db.execute("VACUUM INTO ?", [backup.location()]).unwrap();
    opens_version_1_whole(backup.location());
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/interop postgres"]
fn postgres_of_version_1_opens_whole_from_a_backup() {
    let run = |program, args: &[&str]| {
        assert!(
            Command::new(program)
                .args(args)
                .output()
                .unwrap()
                .status
                .success()
        )
    };
    let (original, restored, dump) = (
        Scratch::postgres(),
        Scratch::postgres(),
        tempfile::NamedTempFile::new().unwrap(),
    );
    let (fixture, dump) = (
        format!("{FIXTURES}/1.postgres.sql"),
        dump.path().to_str().unwrap(),
    );
    run(
        "psql",
        &[
            "-X",
            "--set=ON_ERROR_STOP=1",
            "--file",
            &fixture,
            original.location(),
        ],
    );
    let _running = open(original.location());
    run(
        "pg_dump",
        &["--format=custom", "--file", dump, original.location()],
    );
    run("pg_restore", &["--dbname", restored.location(), dump]);
    opens_version_1_whole(restored.location());
}
