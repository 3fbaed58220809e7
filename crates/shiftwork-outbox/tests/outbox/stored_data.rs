//! Databases of earlier versions, and backups.
//!
//! A fixture is a dump of a released schema with rows in every state. None may ever be changed.

use std::process::Command;

use shiftwork_outbox::{Cron, ErrorKind, Outbox, State};
use shiftwork_store::testing::Scratch;
use shiftwork_store::{Dialect, Store, Tx, on_both_stores, params};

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

#[test]
fn sqlite_upgrade_leaves_alone_what_only_the_application_can_read() {
    let scratch = Scratch::sqlite();
    let version_1 = include_str!("../../src/schema/001_outbox.sql");
    let store = Store::open(scratch.location()).unwrap();
    store.migrate("outbox", &[version_1]).unwrap();
    let application = rusqlite::Connection::open(scratch.location()).unwrap();
    let own = "CREATE TABLE names (name TEXT);
               CREATE VIEW old AS SELECT * FROM a_table_that_is_gone;
               CREATE INDEX sorted ON names (name COLLATE nocase);
               PRAGMA writable_schema = ON;
               UPDATE sqlite_schema SET sql = replace(sql, 'nocase', 'pinyin') WHERE name = 'sorted'";
    application.execute_batch(own).unwrap();

    let outbox = Outbox::open(scratch.location()).unwrap();
    outbox.enqueue(item("new")).unwrap();
    let kept = "SELECT count(*) FROM sqlite_schema WHERE name IN ('old', 'sorted')";
    assert_eq!(application.query_row(kept, [], |row| row.get(0)), Ok(2));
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

/// It has the rows of version 1, and other topics with what version 2 added.
fn opens_version_2_whole(location: &str) {
    let ((outbox, store), receiver) = (open(location), Receiver::default());
    let fresh = match store.dialect() {
        Dialect::Sqlite => Scratch::sqlite(),
        Dialect::Postgres => Scratch::postgres(),
    };
    assert_eq!(columns(&store), columns(&open(fresh.location()).1));
    opens_version_1_whole(location);

    let state = |id: i64| record(&outbox, id.into()).state;
    assert_eq!(
        [11, 12, 13].map(state),
        [State::Sending, State::Queued, State::Queued]
    );
    assert_eq!(record(&outbox, 14.into()).order_key.as_deref(), Some("b"));
    assert_eq!(outbox.find("orders", "k").unwrap().unwrap().id, 12.into());
    let dispatcher = outbox.dispatcher("orders").start(receiver.accepting());
    receiver.wait_for_calls(2);
    dispatcher.unwrap().stop();
    assert_eq!(receiver.calls(), ["first", "second"]);
    assert_eq!([11, 13].map(state), [State::Unknown, State::Cancelled]);

    assert_eq!(outbox.run_due("resting", receiver.accepting()).unwrap(), 0);
    outbox.resume("resting").unwrap();
    assert_eq!(outbox.run_due("resting", receiver.accepting()).unwrap(), 1);

    let hourly = Cron::new("@hourly", "UTC").unwrap();
    outbox.every("tick", hourly, item("made up")).unwrap();
    assert!(outbox.find(TOPIC, "tick@1700002800").unwrap().is_some());
}

/// The name of each index, and of each table with each of its columns.
fn columns(store: &Store) -> Vec<String> {
    let sql = "
        --sqlite SELECT it.name || ' ' || coalesce(col.name, '')
        --sqlite FROM sqlite_schema it LEFT JOIN pragma_table_info(it.name) col
        --postgres SELECT relname || ' ' || coalesce(attname, '') FROM pg_class it
        --postgres LEFT JOIN pg_attribute ON attrelid = it.oid AND attnum > 0 AND relkind = 'r'
        --postgres WHERE relname LIKE 'outbox%'
        ORDER BY 1";
    let columns = store.read(|tx| tx.query_map(sql, params![], |row| row.get(0)));
    columns.unwrap()
}

#[test]
fn sqlite_of_version_1_opens_whole_from_a_backup() {
    opens_version_1_whole(restore_sqlite(1).location());
}

#[test]
fn sqlite_of_version_2_opens_whole_from_a_backup() {
    opens_version_2_whole(restore_sqlite(2).location());
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/interop postgres"]
fn postgres_of_version_1_opens_whole_from_a_backup() {
    opens_version_1_whole(restore_postgres(1).location());
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/interop postgres"]
fn postgres_of_version_2_opens_whole_from_a_backup() {
    opens_version_2_whole(restore_postgres(2).location());
}

/// Loads a fixture, opens it, and gives a backup that was made while it was open.
fn restore_sqlite(version: u32) -> Scratch {
    let (original, backup) = (Scratch::sqlite(), Scratch::sqlite());
    let db = rusqlite::Connection::open(original.location()).unwrap();
    let fixture = std::fs::read_to_string(format!("{FIXTURES}/{version}.sqlite.sql"));
    db.execute_batch(&fixture.unwrap()).unwrap();
    let _running = open(original.location());
    db.execute("VACUUM INTO ?", [backup.location()]).unwrap();
    backup
}

fn restore_postgres(version: u32) -> Scratch {
    let run = |program, args: &[&str]| {
        let output = Command::new(program).args(args).output().unwrap();
        assert!(output.status.success(), "{output:?}");
    };
    let (original, restored) = (Scratch::postgres(), Scratch::postgres());
    let (from, to) = (original.location(), restored.location());
    let fixture = format!("{FIXTURES}/{version}.postgres.sql");
    let dump = tempfile::NamedTempFile::new().unwrap();
    let dump = dump.path().to_str().unwrap();
    run(
        "psql",
        &["-X", "--set=ON_ERROR_STOP=1", "--file", &fixture, from],
    );
    let _running = open(from);
    run("pg_dump", &["--format=custom", "--file", dump, from]);
    run("pg_restore", &["--dbname", to, dump]);
    restored
}
