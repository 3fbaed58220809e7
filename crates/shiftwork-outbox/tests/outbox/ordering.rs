//! Items with order keys.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use shiftwork_outbox::{Delivery, Item, Outcome, Priority, State, WhenUnknown};
use shiftwork_store::testing::{Scratch, eventually};
use shiftwork_store::{on_both_stores, params};

use crate::support::*;

on_both_stores!(
    one_key_goes_one_at_a_time_whichever_way_it_comes_in,
    retrying_item_holds_back_only_its_own_key,
    every_ending_lets_the_next_go,
    unknown_item_holds_its_key_until_it_is_settled,
    retried_item_goes_next_but_never_beside_another,
    late_done_does_not_let_the_next_overtake_a_repeat,
    blocked_items_are_not_looked_for,
    no_race_leaves_an_item_blocked_behind_nothing,
);

fn of(key: &str, text: impl ToString) -> Item {
    item(text).order_key(key)
}

/// Three producers have four keys each, and three nodes take them.
fn one_key_goes_one_at_a_time_whichever_way_it_comes_in(location: &str) {
    const EACH: u32 = 12;
    // Each key's calls: the number as an attempt begins, and `None` as it ends.
    let log = Arc::<Mutex<HashMap<String, Vec<Option<u32>>>>>::default();
    let node = |_| {
        let log = log.clone();
        let handler = move |delivery: &Delivery| {
            let text = str::from_utf8(delivery.payload()).unwrap();
            let (key, n) = text.split_once(' ').unwrap();
            let n: u32 = n.parse().unwrap();
            let note = |it| log.lock().unwrap().entry(key.into()).or_default().push(it);
            note(Some(n));
            thread::sleep(Duration::from_millis(1));
            note(None);
            match (n % 5, delivery.attempt()) {
                (0, 1) => Outcome::Retry("busy".into()),
                _ => Outcome::Done,
            }
        };
        let dispatcher = quick(&open(location).0).threads(3).queue_capacity(5);
        dispatcher.start(handler).unwrap()
    };
    let _nodes = [(); 3].map(node);
    thread::scope(|scope| {
        for producer in 0..3 {
            scope.spawn(move || {
                let (outbox, store) = open(location);
                for n in 0..EACH {
                    let items = (0..4).map(|key| {
                        let key = format!("{producer}.{key}");
                        of(&key, format!("{key} {n}")).priority(Priority::ALL[2 - n as usize % 3])
                    });
                    match (n + producer) % 3 {
                        0 => drop(outbox.enqueue_all(items).unwrap()),
                        _ => commit_own(&store, items),
                    }
                }
            });
        }
    });
    wait_until_done(&open(location).0, u64::from(12 * EACH));
    let attempts = |n| [Some(n), None].repeat(if n % 5 == 0 { 2 } else { 1 });
    let expected: Vec<_> = (0..EACH).flat_map(attempts).collect();
    let log = log.lock().unwrap();
    assert_eq!(log.len(), 12);
    log.values().for_each(|calls| assert_eq!(*calls, expected));
}

fn retrying_item_holds_back_only_its_own_key(location: &str) {
    let ((outbox, _), receiver) = (open(location), Receiver::default());
    let items = [
        of("a", "a1"),
        of("a", "a2"),
        of("b", "b1"),
        of("b", "b2"),
        item("c"),
    ];
    let ids = outbox.enqueue_all(items).unwrap();
    // The same order key in another topic is another key.
    let other = outbox
        .enqueue(Item::new("other", "x").order_key("a"))
        .unwrap();
    let _other = outbox.dispatcher("other").start(|_| Outcome::Done);
    let handler = receiver.answering(|delivery| match delivery.payload() {
        b"a1" => Outcome::Retry("busy".into()),
        _ => Outcome::Done,
    });
    let dispatcher = quick(&outbox).threads(1).backoff(HOUR).start(handler);
    wait_until_done(&outbox, 3);
    wait_for(&outbox, other, State::Done);
    dispatcher.unwrap().stop();
    assert_eq!(receiver.calls().len(), 4);
    assert_eq!(record(&outbox, ids[1]).state, State::Queued);
    assert!(!outbox.retry(ids[1]).unwrap(), "it is not stalled");
    assert_eq!(outbox.counts(TOPIC).unwrap().queued, 2);
}

fn every_ending_lets_the_next_go(location: &str) {
    let ((outbox, _), receiver) = (open(location), Receiver::default());
    let items = [
        of("a", "cancelled first").delay(HOUR),
        of("a", "replaced").key("k").delay(HOUR),
        of("a", "failed"),
        of("a", "cancelled behind"),
        of("a", "expired").expires_in(Duration::ZERO),
        of("a", "unknown"),
        of("a", "done"),
        of("a", "last"),
    ];
    let ids = outbox.enqueue_all(items).unwrap();
    let handler = receiver.answering(|delivery| match delivery.payload() {
        b"failed" => Outcome::Failed("refused".into()),
        b"unknown" => Outcome::Unknown("timeout".into()),
        _ => Outcome::Done,
    });
    let dispatcher = quick(&outbox).max_attempts(1).max_revivals(0);
    let _dispatcher = dispatcher.history(false).start(handler).unwrap();
    assert!(outbox.cancel(ids[3]).unwrap() && outbox.cancel(ids[0]).unwrap());
    let elsewhere = of("b", "replacement").key("k").replace().delay(HOUR);
    outbox.enqueue(elsewhere).unwrap();

    receiver.wait_for_calls(4);
    assert_eq!(receiver.calls(), ["failed", "unknown", "done", "last"]);
    let states: Vec<_> = ids[..6]
        .iter()
        .map(|&id| record(&outbox, id).state)
        .collect();
    use State::*;
    assert_eq!(
        states,
        [Cancelled, Cancelled, Failed, Cancelled, Expired, Unknown]
    );
}

fn unknown_item_holds_its_key_until_it_is_settled(location: &str) {
    let ((outbox, _), receiver) = (open(location), Receiver::default());
    let ids = outbox
        .enqueue_all([of("a", "held"), of("a", "next")])
        .unwrap();
    let handler = receiver.answering(|delivery| match delivery.payload() {
        b"held" => Outcome::Unknown("timeout".into()),
        _ => Outcome::Done,
    });
    let dispatcher = quick(&outbox).threads(1).when_unknown(WhenUnknown::Hold);
    let _dispatcher = dispatcher.start(handler).unwrap();
    wait_for(&outbox, ids[0], State::Unknown);
    wait_for(
        &outbox,
        outbox.enqueue(item("younger")).unwrap(),
        State::Done,
    );
    assert!(outbox.settle(ids[0]).unwrap());
    wait_for(&outbox, ids[1], State::Done);
    assert_eq!(receiver.calls(), ["held", "younger", "next"]);
}

fn retried_item_goes_next_but_never_beside_another(location: &str) {
    let ((outbox, _), receiver, gate) = (open(location), Receiver::default(), Gate::new());
    let ids = outbox.enqueue_all((0..3).map(|n| of("a", n))).unwrap();
    let _dispatcher = quick(&outbox).start(receiver.gated(&gate)).unwrap();
    gate.answer(Outcome::Failed("refused".into()));
    receiver.wait_for_calls(2);
    assert!(outbox.retry(ids[0]).unwrap());
    outbox.enqueue(item("younger")).unwrap();
    receiver.wait_for_calls(3);
    assert_eq!(record(&outbox, ids[0]).state, State::Queued);
    gate.open();
    wait_until_done(&outbox, 4);
    assert_eq!(receiver.calls(), ["0", "1", "younger", "0", "2"]);

    // With nothing ahead of it, it goes at once.
    let alone = outbox.enqueue(of("a", "alone").delay(HOUR)).unwrap();
    assert!(outbox.cancel(alone).unwrap() && outbox.retry(alone).unwrap());
    wait_for(&outbox, alone, State::Done);
}

fn late_done_does_not_let_the_next_overtake_a_repeat(location: &str) {
    let ((outbox, store), receiver, gate) = (open(location), Receiver::default(), Gate::new());
    let ids = outbox.enqueue_all((0..2).map(|n| of("a", n))).unwrap();
    let dispatcher = quick(&outbox).start(receiver.gated(&gate)).unwrap();
    receiver.wait_for_calls(1);
    // This is how the row looks once it has been recovered and claimed again.
    let reclaim = "UPDATE outbox_items SET fence = fence + 2 WHERE holder IS NOT NULL";
    store
        .write(|tx| tx.execute(reclaim, params![]))
        .wait()
        .unwrap();
    gate.open();
    dispatcher.stop();
    assert_eq!(record(&outbox, ids[0]).state, State::Sending);

    let _dispatcher = quick(&outbox).start(receiver.accepting()).unwrap();
    wait_until_done(&outbox, 2);
    assert_eq!(receiver.calls(), ["0", "0*", "1"]);
}

fn blocked_items_are_not_looked_for(location: &str) {
    let (outbox, store) = open(location);
    let items = (0..3000).map(|n| of(&(n % 1000).to_string(), n));
    outbox.enqueue_all(items).unwrap();
    let count = |rows: &str| -> u64 {
        let sql = format!("SELECT count(*) FROM {rows}");
        store
            .read(|tx| tx.query_one(&sql, params![])?.get(0))
            .unwrap()
    };
    assert_eq!(count("outbox_heads"), 1);
    assert_eq!(count("outbox_items JOIN outbox_heads USING (queue)"), 1000);
}

/// Each thread adds to its own key just as the item before ends, and nothing that comes later could
/// unblock it.
fn no_race_leaves_an_item_blocked_behind_nothing(location: &str) {
    let node = |()| quick(&open(location).0).start(|_| Outcome::Done).unwrap();
    let _nodes = [(); 2].map(node);
    thread::scope(|scope| {
        for seed in 0..3 {
            scope.spawn(move || {
                let ((outbox, _), key) = (open(location), seed.to_string());
                let mut random = fastrand::Rng::with_seed(seed);
                for _ in 0..15 {
                    let first = outbox.enqueue(of(&key, "first").key(&key).replace());
                    let (first, way) = (first.unwrap(), random.u8(..3));
                    thread::sleep(Duration::from_micros(random.u64(..5000)));
                    let second = thread::scope(|scope| {
                        scope.spawn(|| way == 0 && outbox.cancel(first).unwrap());
                        let second = of(&key, "second");
                        let replacing = second.clone().key(&key).replace();
                        outbox.enqueue(if way == 1 { replacing } else { second })
                    });
                    wait_for(&outbox, second.unwrap(), State::Done);
                }
            });
        }
    });
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/interop postgres"]
fn postgres_items_with_no_order_key_pay_no_round_trip_for_it() {
    let scratch = Scratch::postgres();
    let (outbox, store) = open(scratch.location());
    let _dispatcher = quick(&outbox).start(|_| Outcome::Done).unwrap();
    let done = |count| {
        eventually("all are done", || {
            outbox.counts(TOPIC).unwrap().done == count
        });
        store.stats().most_round_trips
    };
    outbox.enqueue_all((0..20).map(item)).unwrap();
    // The time, the outcomes, the claim, the next head and the commit.
    assert!(done(20) <= 5);
    commit_own(&store, (0..20).map(item));
    // The intake table's rows come with the time, and their ids take one more.
    assert!(done(40) <= 6);
}
