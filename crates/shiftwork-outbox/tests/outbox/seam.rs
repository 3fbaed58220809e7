//! The seam, as a program with its own way of dispatching uses it.

use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use shiftwork::Queue;
use shiftwork_outbox::Priority;
use shiftwork_outbox::seam::{self, Event, Holder, Lane, NEVER, NewItem, Node, NodeSettings};
use shiftwork_store::testing::{Scratch, eventually};
use shiftwork_store::{Pending, Result, Store, Tx, on_both_stores, params};

use crate::support::{HOUR_MS, SOON, open};

const TOPIC: &str = "_jobs";

on_both_stores!(
    lanes_are_listed_and_taken_apart,
    next_node_recovers_what_was_taken,
    guest_yields_to_a_resident_and_comes_back,
);

pub(crate) fn start(store: &Store, guest: bool) -> (Node, Receiver<Event>) {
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

pub(crate) fn elected(node: &Node) -> Holder {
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

/// Starts a write that holds the nodes' lock, and runs `then` once the queue is closed.
fn hold_lock(
    store: &Store,
    then: impl Fn(&mut Tx<'_>) -> Result<()> + Send + 'static,
) -> (Queue<()>, Pending<()>) {
    let (gate, (tell, has_lock)) = (Queue::unbounded(), mpsc::channel());
    let closed = gate.clone();
    let write = store.write(move |tx| {
        tx.lock("jobs")?;
        let _ = tell.send(());
        // The server would end a transaction that stayed idle.
        for _ in 0..60 {
            if closed.take_timeout(Duration::from_secs(1)).is_err() && closed.is_closed() {
                break;
            }
            tx.query("SELECT 1", params![])?;
        }
        then(tx)
    });
    has_lock.recv().unwrap();
    (gate, write)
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

/// Each step falls between a beat's look at the clock and its renewal, which waits for the writer.
#[test]
#[ignore = "needs PostgreSQL: run scripts/interop postgres"]
fn postgres_steps_of_the_clock_take_no_live_node_for_dead() {
    const BEAT: Duration = Duration::from_millis(1100);
    let scratch = Scratch::postgres();
    let (_, store) = open(scratch.location());
    let nodes = [(); 2].map(|()| start(&store, false).0);
    enqueue(&store, vec![("a", Priority::Bulk, 0); 2]);
    for holder in nodes.iter().map(elected) {
        assert_eq!(take(&store, holder, 1, None).len(), 1);
    }
    for step in [-HOUR_MS, 24 * HOUR_MS] {
        let (gate, write) = hold_lock(&store, |_| Ok(()));
        std::thread::sleep(BEAT);
        store.step_clock(step);
        gate.close();
        write.wait().unwrap();
        // Long enough for the grace after a step to end, so that only renewals keep them alive.
        std::thread::sleep(BEAT * 3);
        assert!(waiting(&store, "recovered").is_empty());
    }
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/interop postgres"]
fn postgres_paused_rescuer_leaves_what_was_finished_or_taken_again() {
    let scratch = Scratch::postgres();
    let [store, of_rescuer, of_other] = [(); 3].map(|()| open(scratch.location()).1);
    let ids = enqueue(&store, vec![("a", Priority::Bulk, 0); 3]);
    let [finished, taken_again, abandoned] = ids[..] else {
        unreachable!()
    };
    let (dead, _) = start(&of_other, false);
    assert_eq!(take(&store, elected(&dead), 3, None), ids);
    let (rescuer, _) = start(&of_rescuer, false);
    let living = elected(&rescuer);

    let (gate, write) = hold_lock(&store, move |tx| {
        seam::remove(tx, &[finished])?;
        seam::reschedule(tx, TOPIC, &[(taken_again, 0, "a")])?;
        seam::take(tx, living, TOPIC, "a", Priority::Bulk, 1, None).map(drop)
    });
    drop(dead);
    let waits = "SELECT pid FROM pg_stat_activity
                 WHERE datname = current_database() AND wait_event = 'advisory'";
    eventually("the rescuer has chosen, and waits for the lock", || {
        let waiters = store.read(|tx| tx.query(waits, params![]));
        !waiters.unwrap().is_empty()
    });
    gate.close();
    write.wait().unwrap();

    eventually("it has rescued", || {
        !waiting(&store, "recovered").is_empty()
    });
    assert_eq!(waiting(&store, "recovered"), [abandoned]);
    let others = "SELECT id FROM outbox_items WHERE lane = 'a' AND holder IS NOT NULL";
    let others = store.read(|tx| tx.query_map(others, params![], |row| row.get::<i64>(0)));
    assert_eq!(others.unwrap(), [taken_again]);
}
