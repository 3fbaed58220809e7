//! Items that an application enqueues inside its own transaction.

use std::time::{Duration, SystemTime};

use rusqlite::{Connection, TransactionBehavior, params_from_iter};
use shiftwork_outbox::{Enqueued, ErrorKind, Item, Priority, State};
use shiftwork_store::testing::Scratch;
use shiftwork_store::{on_both_stores, params};

use crate::support::*;

on_both_stores!(
    statement_carries_all_of_an_item,
    row_is_found_cancelled_and_replaced_at_once,
    list_and_counts_agree_on_rows,
    item_goes_behind_many_rows_that_move_in_small_commits,
    wake_has_a_row_sent_without_the_poll,
    row_with_a_bad_order_key_or_nothing_to_replace_is_refused,
);

fn statement_carries_all_of_an_item(location: &str) {
    let (outbox, store) = open(location);
    let noon = SystemTime::UNIX_EPOCH + Duration::from_secs(4_102_488_000);
    let bytes = [0, 255, b'\'', b'$', b'1'];
    let full = Item::new(TOPIC, bytes).key("it's 中").order_key("ada");
    let items = [
        full.priority(Priority::Bulk).due_at(noon).expires_at(noon),
        item("").key("soon").delay(HOUR).expires_in(HOUR * 2),
    ];
    let now = || store.read(|tx| Ok(tx.now())).unwrap();
    let before = now();
    commit_own(&store, items);
    let after = now();

    let times = "SELECT due_at_ms, expires_at_ms FROM outbox_intake ORDER BY id";
    let times: Vec<(i64, i64)> = store
        .read(|tx| tx.query_map(times, params![], |row| Ok((row.get(0)?, row.get(1)?))))
        .unwrap();
    assert_eq!(times[0], (4_102_488_000_000, 4_102_488_000_000));
    assert!((before - 1..=after + 1).contains(&(times[1].0 - HOUR_MS)));
    assert_eq!(times[1].1 - times[1].0, HOUR_MS);

    let full = outbox.find(TOPIC, "it's 中").unwrap().unwrap();
    assert_eq!(
        (&*full.payload, full.priority),
        (&bytes[..], Priority::Bulk)
    );
    assert_eq!(full.order_key.as_deref(), Some("ada"));
    let empty = outbox.find(TOPIC, "soon").unwrap().unwrap();
    assert_eq!((empty.state, empty.payload), (State::Scheduled, vec![]));
}

fn row_is_found_cancelled_and_replaced_at_once(location: &str) {
    let (outbox, store) = open(location);
    let found = |key| outbox.find(TOPIC, key).unwrap().unwrap();
    // The row that is asked for is several batches back.
    let ahead = || (0..600).map(item);
    assert_eq!(outbox.find(TOPIC, "a").unwrap(), None);

    commit_own(&store, ahead().chain([item("found").key("a")]));
    assert_eq!(found("a").payload, b"found");

    commit_own(&store, [item("cancelled").key("b")]);
    assert!(outbox.cancel_key(TOPIC, "b").unwrap());
    assert_eq!(found("b").state, State::Cancelled);
    assert!(!outbox.cancel_key(TOPIC, "b").unwrap() && !outbox.cancel_key(TOPIC, "z").unwrap());

    commit_own(&store, ahead().chain([item("old").key("c")]));
    let replaced = outbox.enqueue_keyed(item("new").key("c").replace());
    let Ok(Enqueued::Replaced { id, old }) = replaced else {
        panic!("{replaced:?}");
    };
    assert_eq!(
        (found("c").id, record(&outbox, old).payload),
        (id, "old".into())
    );

    commit_own(
        &store,
        ["newer", "newest"].map(|it| item(it).key("c").replace()),
    );
    assert_eq!(found("c").payload, b"newest");

    commit_own(&store, [item("first").key("d")]);
    let known = outbox.enqueue_keyed(item("second").key("d")).unwrap();
    assert_eq!(
        (known, found("d").payload),
        (Enqueued::Known(found("d").id), "first".into())
    );

    let counts = outbox.counts(TOPIC).unwrap();
    assert_eq!((counts.queued, counts.cancelled), (1203, 4));
}

fn item_goes_behind_many_rows_that_move_in_small_commits(location: &str) {
    let (outbox, store) = open(location);
    commit_own(&store, (0..1100).map(|n| item(n).order_key("ada")));
    let before = store.stats().commits;
    let last = outbox.enqueue(item("last").order_key("ada")).unwrap();
    assert_eq!(store.stats().commits - before, 1100_u64.div_ceil(256));
    let all = outbox.list(TOPIC, State::Queued, None, 2000).unwrap();
    assert_eq!((all.len(), all[1100].id), (1101, last));
}

fn list_and_counts_agree_on_rows(location: &str) {
    let (outbox, store) = open(location);
    commit_own(&store, (0..300).map(item));
    let counted = outbox.counts(TOPIC).unwrap().queued;
    let listed = outbox.list(TOPIC, State::Queued, None, 1000).unwrap();
    assert_eq!((counted, listed.len()), (300, 300));
    assert_eq!(outbox.counts(TOPIC).unwrap().queued, 300);
    assert!(outbox.cancel(listed[299].id).unwrap());
}

fn wake_has_a_row_sent_without_the_poll(location: &str) {
    let ((outbox, store), receiver) = (open(location), Receiver::default());
    let dispatcher = outbox.dispatcher(TOPIC).poll_every(HOUR);
    let _dispatcher = dispatcher.start(receiver.accepting()).unwrap();
    for n in 0..20 {
        commit_own(&store, [item(n)]);
        outbox.wake(TOPIC);
        wait_until_done(&outbox, n + 1);
    }
    receiver.assert_each_once(20);
}

fn row_with_a_bad_order_key_or_nothing_to_replace_is_refused(location: &str) {
    let (_, store) = open(location);
    for (column, value, cause) in [
        ("order_key", "''", "order_key_is_1_to_255_bytes"),
        ("replaces", "TRUE", "replaces_needs_a_key"),
    ] {
        let sql = format!(
            "INSERT INTO outbox_intake (topic, payload, {column}) VALUES ('mail', 'x', {value})"
        );
        let refused = store.write(move |tx| tx.execute(&sql, params![])).wait();
        let error = refused.unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
}

#[test]
fn bad_item_gives_no_statement() {
    for (bad, cause) in [
        (Item::new("Mail", "x"), "topic"),
        (item("x").replace(), "needs a key"),
        (item("x").order_key(""), "an order key has"),
        (item("x").order_key("k".repeat(256)), "an order key has"),
    ] {
        let error = bad.postgres_statement().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Invalid);
        assert!(error.to_string().contains(cause), "{error}");
    }
}

/// The manual's transaction. With a plain `BEGIN`, a dispatcher's commit between its read and its
/// write would fail it as "database is locked".
#[test]
fn sqlite_transaction_that_reads_first_succeeds_beside_a_busy_dispatcher() {
    let scratch = Scratch::sqlite();
    let ((outbox, _), receiver) = (open(scratch.location()), Receiver::default());
    let mut shop = Connection::open(scratch.location()).unwrap();
    shop.busy_timeout(Duration::from_secs(60)).unwrap();
    shop.execute_batch("CREATE TABLE orders (id INTEGER)")
        .unwrap();
    let _dispatcher = quick(&outbox).start(receiver.accepting()).unwrap();
    for _ in 0..100 {
        let tx = shop.transaction_with_behavior(TransactionBehavior::Immediate);
        let tx = tx.unwrap();
        let count = tx.query_row("SELECT count(*) FROM orders", [], |row| row.get(0));
        let id: i64 = count.unwrap();
        tx.execute("INSERT INTO orders VALUES (?)", [id]).unwrap();
        let receipt = item(id).sqlite_statement().unwrap();
        tx.execute(receipt.sql(), params_from_iter(receipt.values()))
            .unwrap();
        tx.commit().unwrap();
        outbox.wake(TOPIC);
    }
    wait_until_done(&outbox, 100);
    receiver.assert_each_once(100);
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/interop postgres"]
fn postgres_row_that_the_application_has_locked_holds_up_no_other() {
    let scratch = Scratch::postgres();
    let ((outbox, store), receiver) = (open(scratch.location()), Receiver::default());
    commit_own(&store, ["locked", "free"].map(item));
    let (application, gate) = (open(scratch.location()).1, shiftwork::Queue::bounded(0));
    let held = gate.clone();
    let transaction = application.write(move |tx| {
        tx.execute("DELETE FROM outbox_intake WHERE id = 1", params![])?;
        Ok([(); 2].map(|()| held.take().is_ok()))
    });
    gate.put(()).unwrap();

    assert_eq!(outbox.run_due(TOPIC, receiver.accepting()).unwrap(), 1);
    gate.close();
    // It could not commit if the server had dropped it for being idle so long.
    transaction.wait().unwrap();
    assert_eq!(receiver.calls(), ["free"]);
}
