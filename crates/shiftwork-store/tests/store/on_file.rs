//! What is particular to SQLite.

use std::sync::mpsc;

use shiftwork_store::testing::{Scratch, eventually};
use shiftwork_store::{ErrorKind, Store, params};

use crate::{add, add_retrying, notes, open};

#[test]
fn bad_locations_are_refused_with_their_cause() {
    let scratch = Scratch::sqlite();
    std::fs::write(
        scratch.location(),
        "to,text\n13800138000,this is no database\n",
    )
    .unwrap();
    let folder = scratch.location().trim_end_matches("scratch.db");
    for (location, cause) in [
        (scratch.location(), "not a database"),
        (folder, "is a folder"),
        (&format!("{folder}/missing/new.db"), "is its folder there"),
        (":memory:", "a file's path"),
        ("sqlite::memory:", "in memory"),
        ("sqlite://:memory:", "in memory"),
        ("sqlite:shop?mode=memory&cache=shared", "in memory"),
        ("sqlite://", "a file's path"),
        ("sqlite:shop.db?mode=ro", "\"mode\" cannot be honoured"),
        ("sqlite:shop.db?key=secret", "\"key\" cannot be honoured"),
        (
            "mysql://ada:secret@127.0.0.1/db",
            "mysql:// is not supported",
        ),
        (
            "postgres://ada:secret@127.0.0.1/db?sslmode=maybe",
            "sslmode is maybe",
        ),
        ("postgres://ada:secret@127.0.0.1:port/db", "port"),
    ] {
        let error = Store::open(location).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Invalid, "{error}");
        assert!(
            error.to_string().contains(cause) && !error.to_string().contains("secret"),
            "{error}"
        );
    }
}

#[test]
fn url_as_sqlx_writes_it_opens_its_file() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path().canonicalize().unwrap();
    let at = folder.display();
    for (url, name) in [
        (format!("sqlite:{at}/a.db"), "a.db"),
        (format!("sqlite://{at}/b.db?mode=rwc&cache=shared"), "b.db"),
        (format!("sqlite://{at}/why%3F%20not.db"), "why? not.db"),
    ] {
        assert_eq!(Store::open(&url).unwrap().path(), Some(&*folder.join(name)));
    }
}

#[test]
fn every_commit_is_synced() {
    let scratch = Scratch::sqlite();
    let settings = open(scratch.location()).write(|tx| {
        let sql = "SELECT * FROM pragma_journal_mode, pragma_synchronous";
        tx.query_one(sql, params![])
            .and_then(|row| Ok((row.get::<String>(0)?, row.get::<i64>(1)?)))
    });
    assert_eq!(settings.wait().unwrap(), ("wal".to_owned(), 2));
}

#[test]
fn lock_of_another_program_fails_plain_writes_and_delays_retrying_ones() {
    let scratch = Scratch::sqlite();
    let store = open(scratch.location());
    let other = rusqlite::Connection::open(scratch.location()).unwrap();
    other.execute_batch("BEGIN IMMEDIATE").unwrap();

    let (plain, retrying) = (add(&store, "plain"), add_retrying(&store, "retrying"));
    assert!(plain.wait().unwrap_err().is_unavailable());
    assert!(store.check().unwrap_err().is_unavailable());
    assert!(
        notes(&open(scratch.location())).is_empty(),
        "opening and reading need no lock"
    );

    drop(other);
    retrying.wait().unwrap();
    eventually("the store is ready", || store.check().is_ok());
    assert_eq!(notes(&store), ["retrying"]);
}

#[test]
fn full_database_keeps_retrying_writes_in_order_and_lets_others_make_room() {
    let scratch = Scratch::sqlite();
    let store = open(scratch.location());
    let limit = |pages: u32| {
        let sql = format!("PRAGMA max_page_count = {pages}");
        store
            .write(move |tx| tx.execute(&sql, params![]))
            .wait()
            .unwrap();
    };
    let big = "x".repeat(100_000);
    limit(1);
    assert!(add(&store, &big).wait().unwrap_err().is_unavailable());

    let first = add_retrying(&store, &big);
    eventually("it is set aside", || store.stats().failures >= 2);
    let second = add_retrying(&store, "small");
    limit(10_000);
    assert_eq!((first.wait().unwrap(), second.wait().unwrap()), (1, 1));
    assert_eq!(notes(&store), [&big, "small"]);
}

#[test]
fn busy_writer_lets_another_store_in() {
    fn keep_busy(store: Store, stop: mpsc::Receiver<()>) {
        let slow = |_: &mut shiftwork_store::Tx<'_>| {
            std::thread::sleep(std::time::Duration::from_millis(5));
            Ok(())
        };
        store.clone().write_then(slow, move |_| {
            if stop.try_recv() == Err(mpsc::TryRecvError::Empty) {
                keep_busy(store, stop);
            }
        });
    }
    let scratch = Scratch::sqlite();
    let (busy, other) = (open(scratch.location()), open(scratch.location()));
    let (_going, stop) = mpsc::channel();
    keep_busy(busy.clone(), stop);
    for n in 0..30 {
        add(&other, &n.to_string()).wait().unwrap();
    }
}

#[test]
fn guest_gives_the_dispatch_lock_to_a_resident() {
    let scratch = Scratch::sqlite();
    let store = open(scratch.location());
    let lock = |name| store.dispatch_lock(name).unwrap().unwrap();
    let (guest, resident) = (lock("mail"), lock("mail"));
    assert!(guest.try_borrow() && !guest.is_wanted());
    assert!(!lock("mail").try_borrow() && lock("other").try_take());

    assert!(!resident.try_take() && guest.is_wanted());
    guest.release();
    assert!(!guest.try_borrow() && resident.try_take());

    drop(resident);
    assert!(guest.try_borrow());
}
