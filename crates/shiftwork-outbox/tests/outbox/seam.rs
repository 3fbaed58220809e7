//! The seam, as a program with its own way of dispatching uses it.

use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use shiftwork_outbox::Priority;
use shiftwork_outbox::seam::{self, Event, Holder, Lane, NEVER, NewItem, Node, NodeSettings};
use shiftwork_store::testing::eventually;
use shiftwork_store::{Store, on_both_stores, params};

use crate::support::{SOON, open};

const TOPIC: &str = "_jobs";

on_both_stores!(
    lanes_are_listed_and_taken_apart,
    next_node_recovers_what_was_taken,
    guest_yields_to_a_resident_and_comes_back,
);

fn start(store: &Store, guest: bool) -> (Node, Receiver<Event>) {
    let (topic, lease, lock) = (TOPIC.into(), Duration::from_secs(4), Some("jobs".into()));
    let (tell, events) = mpsc::channel();
    let node = Node::start(
        store,
        NodeSettings {
            topic,
            lease,
            poll: SOON,
            guest,
            lock,
        },
        |tx, items| {
            let moves: Vec<_> = items
                .iter()
                .map(|item| (item.id, NEVER, "recovered"))
                .collect();
            seam::reschedule(tx, TOPIC, &moves).map(drop)
        },
        move |event| {
            let _ = tell.send(event);
        },
    );
    (node.unwrap(), events)
}

fn elected(node: &Node) -> Holder {
    eventually("it may dispatch", || node.holder().is_some());
    node.holder().unwrap()
}

fn enqueue(store: &Store, places: Vec<(&'static str, Priority, i64)>) -> Vec<i64> {
    let items: Vec<_> = places
        .into_iter()
        .map(|(lane, priority, due)| NewItem {
            lane,
            priority,
            due,
        })
        .collect();
    store
        .write(move |tx| seam::enqueue(tx, TOPIC, &items))
        .wait()
        .unwrap()
}

fn take(
    store: &Store,
    holder: Holder,
    limit: usize,
    ids: Option<std::ops::RangeInclusive<i64>>,
) -> Vec<i64> {
    let taken = store
        .write(move |tx| seam::take(tx, holder, TOPIC, "a", Priority::Bulk, limit, ids.clone()));
    taken.wait().unwrap().iter().map(|item| item.id).collect()
}

fn waiting(store: &Store, lane: &str) -> Vec<i64> {
    let sql = "SELECT id FROM outbox_items WHERE lane = $1 AND holder IS NULL ORDER BY priority";
    store
        .read(|tx| tx.query_map(sql, params![lane], |row| row.get(0)))
        .unwrap()
}

fn lanes_are_listed_and_taken_apart(location: &str) {
    use Priority::{Bulk, Urgent};
    let (outbox, store) = open(location);
    let places = [
        ("b", Bulk, 7),
        ("a", Bulk, 9),
        ("a", Bulk, 5),
        ("a", Bulk, 5),
        ("a", Bulk, NEVER),
        ("a", Urgent, 8),
    ];
    let ids = enqueue(&store, places.into());
    let expected =
        [("a", Urgent, 8), ("a", Bulk, 5), ("b", Bulk, 7)].map(|(name, priority, due)| Lane {
            name: name.into(),
            priority,
            due,
        });
    assert_eq!(store.read(|tx| seam::lanes(tx, TOPIC)).unwrap(), expected);
    assert!(outbox.get(ids[0].into()).unwrap().is_none() && !outbox.cancel(ids[0].into()).unwrap());

    let (node, _) = start(&store, false);
    let holder = elected(&node);
    assert_eq!(take(&store, holder, 9, Some(ids[3]..=ids[3])), [ids[3]]);
    assert_eq!(take(&store, holder, 1, None), [ids[2]]);
    assert_eq!(take(&store, holder, 9, None), [ids[1]]);
    assert_eq!(waiting(&store, "a"), [ids[5], ids[4]]);

    let id = ids[1];
    let put_back = store.write(move |tx| {
        assert_eq!(seam::remove(tx, &[id, 999])?, 1);
        seam::restore(
            tx,
            TOPIC,
            id,
            &NewItem {
                lane: "a",
                priority: Bulk,
                due: 0,
            },
        )
    });
    put_back.wait().unwrap();
    assert_eq!(take(&store, holder, 9, None), [id]);
}

fn next_node_recovers_what_was_taken(location: &str) {
    let (_, store) = open(location);
    enqueue(&store, vec![("a", Priority::Bulk, 0); 1201]);
    let (first, _) = start(&store, false);
    let mut taken = take(&store, elected(&first), 1200, None);
    let _second = start(&store, false);
    std::thread::sleep(SOON * 15);
    assert!(waiting(&store, "recovered").is_empty());

    let finished = taken.pop().unwrap();
    store
        .write(move |tx| seam::remove(tx, &[finished]))
        .wait()
        .unwrap();
    drop(first);
    eventually("all are recovered", || {
        waiting(&store, "recovered").len() == taken.len()
    });
    assert_eq!(waiting(&store, "a").len(), 1);
}

fn guest_yields_to_a_resident_and_comes_back(location: &str) {
    let (_, store) = open(location);
    let (guest, events) = start(&store, true);
    elected(&guest);
    let (resident, _) = start(&store, false);
    eventually("it is asked to yield", || {
        events.try_iter().any(|event| event == Event::Yield)
    });
    assert!(guest.holder().is_none());

    guest.step_down();
    elected(&resident);
    assert!(guest.holder().is_none());
    drop(resident);
    elected(&guest);
}
