//! What both databases must do alike.

use std::sync::{Barrier, mpsc};
use std::thread;
use std::time::{Duration, SystemTime};

use shiftwork_store::{Batch, Error, ErrorKind, Result, Store, Tx, on_both_stores, params};

use crate::{ADD, NOTES, add, notes, open};

on_both_stores!(
    values_come_back_as_they_went_in,
    lists_and_parameters_in_any_order,
    a_batch_applies_to_each_row,
    waiting_writes_share_one_commit,
    failing_writes_spoil_no_neighbour,
    reads_see_one_snapshot_and_cannot_write,
    ids_are_never_reused,
    stores_that_start_together_migrate_once,
    failed_migration_leaves_nothing_and_newer_schema_is_refused,
    hint_comes_after_the_commit,
    an_action_runs_once_and_only_if_its_write_is_committed,
    closing_waits_for_queued_writes,
    works_inside_an_async_runtime,
);

/// Keeps the writer busy until the result is dropped, so that later writes make one batch.
fn hold_writer(store: &Store) -> mpsc::Sender<()> {
    let ((release, released), (started, has_started)) = (mpsc::channel(), mpsc::channel());
    drop(store.write(move |_| Ok((started.send(()), released.recv()))));
    has_started.recv().unwrap();
    release
}

fn insert(tx: &mut Tx<'_>, texts: &[String]) -> Result<Vec<i64>> {
    let into = "notes (text)";
    let rows = texts.iter().map(|text| params![text]);
    let ids = tx.send_batch(Batch::InsertReturningId { into }, rows)?;
    tx.receive_map(ids, |row| row.get(0))
}

fn an_action_runs_once_and_only_if_its_write_is_committed(location: &str) {
    let (store, (ran, runs)) = (open(location), mpsc::channel());
    // In one batch, the bad write has the good ones run again.
    let held = hold_writer(&store);
    let writes = ["SELECT 1", "not SQL", "SELECT 2"].map(|sql| {
        let ran = ran.clone();
        store.write(move |tx| {
            let ran = ran.clone();
            tx.after_commit(move || ran.send(sql).unwrap());
            tx.query(sql, params![]).map(drop)
        })
    });
    drop(held);
    assert_eq!(writes.map(|it| it.wait().is_ok()), [true, false, true]);
    assert_eq!(Vec::from_iter(runs.try_iter()), ["SELECT 1", "SELECT 2"]);
}

fn a_batch_applies_to_each_row(location: &str) {
    let store = open(location);
    let found = store.write(|tx| {
        insert(tx, &["a", "b", "c", "d"].map(String::from))?;
        let (table, key, set) = ("notes", &["id"][..], "text = text || $2");
        let update = Batch::Update { table, key, set };
        tx.send_batch(update, [params![3, "3"], params![1, "1"], params![9, "9"]])?;
        let key = &["id", "text"];
        let delete = Batch::Delete { table, key };
        tx.send_batch(delete, [params![2, "b"], params![4, "other"]])?;
        let next = Batch::Select("SELECT text FROM notes WHERE id >= $1 ORDER BY id LIMIT 2");
        let found = tx.send_batch(next, [params![4], params![1]])?;
        tx.receive_map::<String, Vec<_>>(found, |row| row.get(0))
    });
    assert_eq!(found.wait().unwrap(), ["d", "a1", "c3"]);
}

fn values_come_back_as_they_went_in(location: &str) {
    let store = open(location);
    store
        .migrate(
            "all",
            &["CREATE TABLE kinds (n BIGINT, b BOOLEAN, t TEXT, y BYTEA)"],
        )
        .unwrap();
    let full = (
        Some(i64::MIN),
        Some(true),
        Some("你好 '$1' 🙂".to_owned()),
        Some(vec![0, 255]),
    );
    let empty = (Some(0), Some(false), Some(String::new()), Some(Vec::new()));
    let rows = [full, empty, (None, None, None, None)];
    let stored = rows.clone();
    let write = store.write(move |tx| {
        let rows = stored
            .iter()
            .map(|(n, b, t, y)| params![*n, *b, t.as_ref(), y.as_ref()]);
        tx.send_batch(Batch::insert("kinds"), rows)
    });
    write.wait().unwrap();

    let (found, now) = store
        .read(|tx| {
            let sql = "SELECT * FROM kinds WHERE $1 IS NULL ORDER BY n NULLS LAST";
            let found = tx.query_map(sql, params![None::<i64>], |row| {
                Ok((row.get(0)?, row.get(1)?, row.get(2)?, row.get(3)?))
            })?;
            Ok((found, tx.now()))
        })
        .unwrap();
    assert_eq!(found, rows);
    let ours = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64;
    assert!(ours.abs_diff(now) < 60_000);
}

fn lists_and_parameters_in_any_order(location: &str) {
    let store = open(location);
    let texts: Vec<_> = (0..2500).map(|n| n.to_string()).collect();
    let ids = store.write(move |tx| insert(tx, &texts));
    assert_eq!(ids.wait().unwrap(), (1..=2500).collect::<Vec<_>>());

    let found = store.write(|tx| {
        let sql = "SELECT GREATEST(id, $3) FROM notes WHERE NOT text = ANY($2) AND id = ANY($1)
                   ORDER BY id FOR UPDATE SKIP LOCKED";
        tx.query_map(sql, params![&[1i64, 2, 9][..], &["1"][..], 5], |row| {
            row.get::<i64>(0)
        })
    });
    assert_eq!(found.wait().unwrap(), [5, 9]);
}

fn waiting_writes_share_one_commit(location: &str) {
    let store = open(location);
    let before = store.stats().commits;
    let held = hold_writer(&store);
    let writes: Vec<_> = (0..200).map(|n| add(&store, &n.to_string())).collect();
    assert!(notes(&store).is_empty());
    drop(held);
    writes
        .into_iter()
        .for_each(|write| assert_eq!(write.wait().unwrap(), 1));
    assert_eq!(store.stats().commits - before, 2);
    assert_eq!(
        notes(&store),
        (0..200).map(|n| n.to_string()).collect::<Vec<_>>()
    );
}

fn failing_writes_spoil_no_neighbour(location: &str) {
    let store = open(location);
    let held = hold_writer(&store);
    let first = add(&store, "first");
    let clashes = add(&store, "first");
    let gives_up = store.write(|tx| tx.execute(ADD, params!["a"]).and(Err(Error::bug("no"))));
    let panics = store.write(|tx| tx.execute(ADD, params!["b"]).map(|_| panic!("on purpose")));
    let ignores_error = store.write(|tx| {
        tx.execute(ADD, params!["c"])?;
        Ok(tx.execute("nonsense", params![]).unwrap_or(0))
    });
    let fails_later = store.write(|tx| tx.send(ADD, params!["first"]).map(drop));
    store.write_then(|_| Ok(()), |_| panic!("on purpose"));
    let last = add(&store, "last");
    drop(held);

    assert_eq!((first.wait().unwrap(), last.wait().unwrap()), (1, 1));
    assert_eq!(clashes.wait().unwrap_err().kind(), ErrorKind::Constraint);
    assert_eq!(
        fails_later.wait().unwrap_err().kind(),
        ErrorKind::Constraint
    );
    for write in [gives_up, panics, ignores_error] {
        assert_eq!(write.wait().unwrap_err().kind(), ErrorKind::Bug);
    }
    assert_eq!(notes(&store), ["first", "last"]);
}

fn reads_see_one_snapshot_and_cannot_write(location: &str) {
    let store = open(location);
    let counts = store.read(|tx| {
        let before = tx.query("SELECT id FROM notes", params![])?.len();
        add(&store, "meanwhile").wait()?;
        Ok((before, tx.query("SELECT id FROM notes", params![])?.len()))
    });
    assert_eq!(counts.unwrap(), (0, 0));
    assert!(store.read(|tx| tx.execute(ADD, params!["read"])).is_err());
    assert_eq!(notes(&store), ["meanwhile"]);
}

fn ids_are_never_reused(location: &str) {
    let store = open(location);
    for expected in [1, 2] {
        let ids = store.write(|tx| {
            let ids = insert(tx, &["again".into()])?;
            tx.execute("DELETE FROM notes", params![]).and(Ok(ids))
        });
        assert_eq!(ids.wait().unwrap(), [expected]);
    }
}

fn stores_that_start_together_migrate_once(location: &str) {
    let together = Barrier::new(6);
    thread::scope(|scope| {
        for _ in 0..6 {
            scope.spawn(|| {
                together.wait();
                let steps = [NOTES, "INSERT INTO notes (text) VALUES ('once')"];
                Store::open(location)
                    .unwrap()
                    .migrate("notes", &steps)
                    .unwrap();
            });
        }
    });
    assert_eq!(notes(&Store::open(location).unwrap()), ["once"]);
}

fn failed_migration_leaves_nothing_and_newer_schema_is_refused(location: &str) {
    let store = open(location);
    let second = "INSERT INTO notes (text) VALUES ('second')";
    assert!(
        store
            .migrate("notes", &[NOTES, second, "nonsense"])
            .is_err()
    );
    assert!(notes(&store).is_empty());

    store.migrate("notes", &[NOTES, second]).unwrap();
    let refused = store.migrate("notes", &[NOTES]).unwrap_err();
    assert_eq!(refused.kind(), ErrorKind::TooNew);
    assert!(
        refused
            .to_string()
            .contains("version 2, and this program knows up to 1"),
        "{refused}"
    );
}

fn hint_comes_after_the_commit(location: &str) {
    let store = open(location);
    let ((hint, hints), reader) = (mpsc::channel(), store.clone());
    let _subscription = store.listen("notes", move || drop(hint.send(notes(&reader))));
    let write = store.write(|tx| {
        tx.notify("notes");
        tx.execute(ADD, params!["news"])
    });
    write.wait().unwrap();
    // A listener on PostgreSQL is also called when it has connected.
    while hints.recv_timeout(Duration::from_secs(60)).unwrap() != ["news"] {}
}

fn closing_waits_for_queued_writes(location: &str) {
    let store = open(location);
    (0..500).for_each(|n| drop(add(&store, &n.to_string())));
    drop(store);
    assert_eq!(notes(&open(location)).len(), 500);
}

fn works_inside_an_async_runtime(location: &str) {
    tokio::runtime::Builder::new_current_thread()
        .build()
        .unwrap()
        .block_on(async {
            let store = open(location);
            add(&store, "awaited").await.unwrap();
            assert_eq!(notes(&store), ["awaited"]);
        });
}
