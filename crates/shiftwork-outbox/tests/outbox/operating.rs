//! Enqueueing, the intake table, and an operator's controls.

use std::thread;
use std::time::Duration;

use shiftwork_outbox::{Counts, ErrorKind, Item, Outcome, Priority, State};
use shiftwork_store::{Error, on_both_stores, params};

use crate::support::*;

on_both_stores!(
    key_gives_the_first_item_back_even_in_a_race,
    bad_item_stores_nothing_of_its_batch,
    enqueue_can_be_awaited,
    intake_row_is_sent_only_if_its_transaction_commits,
    intake_table_refuses_bad_rows,
    pause_holds_across_a_restart,
    cancel_is_too_late_once_sending_and_retry_undoes_it,
    list_pages_through_one_state,
    purge_is_done_in_small_steps_and_spares_live_keys,
);

fn key_gives_the_first_item_back_even_in_a_race(location: &str) {
    let enqueue = || {
        let (outbox, _) = open(location);
        (0..40)
            .map(|n| outbox.enqueue(item(n).key(format!("key {n}"))).unwrap())
            .collect::<Vec<_>>()
    };
    let [first, second, third] = thread::scope(|scope| {
        [(); 3]
            .map(|()| scope.spawn(enqueue))
            .map(|thread| thread.join().unwrap())
    });
    assert!(first == second && first == third);

    let (outbox, _) = open(location);
    let batch = [
        item("a").key("new"),
        item("b").key("new"),
        Item::new("other", "c").key("new"),
    ];
    let ids = outbox.enqueue_all(batch).unwrap();
    assert!(ids[0] == ids[1] && ids[0] != ids[2]);
    assert_eq!(record(&outbox, ids[1]).payload, b"a");
    assert_eq!(outbox.counts(TOPIC).unwrap().queued, 41);
}

fn bad_item_stores_nothing_of_its_batch(location: &str) {
    let (outbox, _) = open(location);
    for (bad, cause) in [
        (Item::new("Mail", "x"), "cannot name a topic"),
        (Item::new("_sms", "x"), "cannot name a topic"),
        (item("x").key(""), "a key has 1 to 255 bytes"),
        (item("x").key("a\0"), "no NUL"),
        (Item::new(TOPIC, vec![0; (4 << 20) + 1]), "4 MiB"),
    ] {
        let error = outbox.enqueue_all([item("good"), bad]).unwrap_err();
        assert!(
            error.kind() == ErrorKind::Invalid && error.to_string().contains(cause),
            "{error}"
        );
    }
    assert_eq!(outbox.counts(TOPIC).unwrap(), Counts::default());
    for payload in [vec![], vec![0xFF; 4 << 20]] {
        let id = outbox.enqueue(Item::new(TOPIC, payload.clone())).unwrap();
        assert!(record(&outbox, id).payload == payload);
    }
}

fn enqueue_can_be_awaited(location: &str) {
    let (outbox, _) = open(location);
    let runtime = tokio::runtime::Builder::new_current_thread()
        .build()
        .unwrap();
    let handle = outbox.clone();
    let task = runtime.spawn(async move { handle.enqueue_async(item("x")).await });
    let id = runtime.block_on(task).unwrap().unwrap();
    assert_eq!(record(&outbox, id).state, State::Queued);
}

fn intake_row_is_sent_only_if_its_transaction_commits(location: &str) {
    let ((outbox, _), (_, application), receiver) =
        (open(location), open(location), Receiver::default());
    let insert = "INSERT INTO outbox_intake (topic, payload) VALUES ('mail', $1)";
    let undone = application.write(move |tx| {
        tx.execute(insert, params!["undone"])
            .and(Err::<(), _>(Error::bug("no")))
    });
    undone.wait().unwrap_err();
    let committed = application.write(move |tx| {
        let texts: Vec<_> = (0..600).map(|n| n.to_string()).collect();
        for text in &texts {
            tx.send(insert, params![text])?;
        }
        let full = "INSERT INTO outbox_intake (topic, payload_bytes, key, priority, due_at_ms, expires_at_ms)
                    VALUES ('mail', $1, $2, 'bulk', $3, $4)";
        let (bytes, later) = (&[0u8, 255][..], tx.now() + HOUR_MS);
        let scheduled = params![bytes, "twice", later, i64::MAX];
        let rows = [params![bytes, "stale", i64::MIN, i64::MIN], scheduled, scheduled];
        rows.iter().try_for_each(|row| tx.send(full, row).map(drop))
    });
    committed.wait().unwrap();
    assert_eq!(outbox.counts(TOPIC).unwrap().queued, 603);

    let _dispatcher = quick(&outbox)
        .threads(16)
        .start(receiver.accepting())
        .unwrap();
    wait_until_done(&outbox, 600);
    wait_for(
        &outbox,
        outbox.enqueue(item("x").key("stale")).unwrap(),
        State::Expired,
    );
    receiver.assert_each_once(600);
    let [scheduled] = &outbox.list(TOPIC, State::Scheduled, None, 9).unwrap()[..] else {
        panic!("one key, one item")
    };
    assert_eq!(
        (&*scheduled.payload, scheduled.priority),
        (&[0, 255][..], Priority::Bulk)
    );
}

fn intake_table_refuses_bad_rows(location: &str) {
    let (_, application) = open(location);
    for (row, cause) in [
        (
            "(topic, payload) VALUES ('Mail', 'x')",
            "topic_is_a_valid_name",
        ),
        (
            "(topic, payload) VALUES ('a b', 'x')",
            "topic_is_a_valid_name",
        ),
        ("(topic) VALUES ('mail')", "give_payload_or_payload_bytes"),
        (
            "(topic, payload, key) VALUES ('mail', 'x', '')",
            "key_is_1_to_255_bytes",
        ),
        (
            "(topic, payload, priority) VALUES ('mail', 'x', 'high')",
            "priority_is_urgent",
        ),
        (
            "(topic, payload, due_at_ms) VALUES ('mail', 'x', '2030-01-01')",
            "",
        ),
    ] {
        let sql = format!("INSERT INTO outbox_intake {row}");
        let error = application
            .write(move |tx| tx.execute(&sql, params![]))
            .wait()
            .unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
}

fn pause_holds_across_a_restart(location: &str) {
    let ((outbox, _), receiver, gate) = (open(location), Receiver::default(), Gate::new());
    outbox.enqueue_all((0..10).map(item)).unwrap();
    let dispatcher = quick(&outbox)
        .threads(2)
        .start(receiver.gated(&gate))
        .unwrap();
    receiver.wait_for_calls(2);
    outbox.pause(TOPIC).unwrap();
    gate.open();
    wait_until_done(&outbox, 2);
    drop((dispatcher, outbox));

    let (outbox, _) = open(location);
    assert_eq!(outbox.run_due(TOPIC, receiver.accepting()).unwrap(), 0);
    assert!(outbox.is_paused(TOPIC).unwrap() && receiver.calls().len() == 2);
    let _dispatcher = quick(&outbox).start(receiver.accepting()).unwrap();
    outbox.resume(TOPIC).unwrap();
    wait_until_done(&outbox, 10);
    receiver.assert_each_once(10);
}

fn cancel_is_too_late_once_sending_and_retry_undoes_it(location: &str) {
    let ((outbox, _), receiver, gate) = (open(location), Receiver::default(), Gate::new());
    let [sending, waiting] = [0, 1].map(|n| outbox.enqueue(item(n)).unwrap());
    let _dispatcher = quick(&outbox)
        .threads(1)
        .start(receiver.gated(&gate))
        .unwrap();
    receiver.wait_for_calls(1);
    assert!(!outbox.cancel(sending).unwrap() && !outbox.retry(sending).unwrap());
    assert!(!outbox.settle(waiting).unwrap() && outbox.cancel(waiting).unwrap());
    gate.open();
    wait_for(&outbox, sending, State::Done);
    assert_eq!(record(&outbox, waiting).state, State::Cancelled);

    assert!(!outbox.retry(sending).unwrap() && outbox.retry(waiting).unwrap());
    wait_until_done(&outbox, 2);
    receiver.assert_each_once(2);
    assert!(!outbox.cancel(999.into()).unwrap() && outbox.get(999.into()).unwrap().is_none());
}

fn list_pages_through_one_state(location: &str) {
    let (outbox, _) = open(location);
    let ids = outbox.enqueue_all((0..6).map(item)).unwrap();
    for at in [0, 2, 5] {
        outbox.cancel(ids[at]).unwrap();
    }
    let page = |state, after| {
        outbox
            .list(TOPIC, state, after, 2)
            .unwrap()
            .iter()
            .map(|item| item.id)
            .collect::<Vec<_>>()
    };
    assert_eq!(page(State::Cancelled, None), [ids[0], ids[2]]);
    assert_eq!(page(State::Cancelled, Some(ids[2])), [ids[5]]);
    assert_eq!(page(State::Queued, Some(ids[1])), [ids[3], ids[4]]);
}

fn purge_is_done_in_small_steps_and_spares_live_keys(location: &str) {
    let (outbox, store) = open(location);
    let old = outbox
        .enqueue_all((0..2500).map(|n| item(n).key(n.to_string())))
        .unwrap();
    let live = outbox
        .enqueue(item("live").key("live").delay(Duration::MAX))
        .unwrap();
    let dispatcher = quick(&outbox)
        .repeat_safe(true)
        .start(|_| Outcome::Done)
        .unwrap();
    wait_until_done(&outbox, 2500);
    store.step_clock(2 * HOUR_MS);
    wait_for(
        &outbox,
        outbox.enqueue(item("recent")).unwrap(),
        State::Done,
    );
    dispatcher.stop();

    let before = store.stats().commits;
    assert_eq!(outbox.purge(TOPIC, HOUR).unwrap(), 2500);
    assert!(store.stats().commits - before >= 3);
    assert_eq!(outbox.counts(TOPIC).unwrap().done, 1);
    assert_eq!(outbox.enqueue(item("x").key("live")).unwrap(), live);
    assert!(outbox.enqueue(item("x").key("2499")).unwrap() > old[2499]);
}
