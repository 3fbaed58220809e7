//! The engine, as a program that makes its own attempts uses it.

use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant};

use shiftwork::{Inbox, Queue};
use shiftwork_outbox::Priority::{self, Bulk, Urgent};
use shiftwork_outbox::seam::{
    self, Claim, Client, Commit, Engine, EngineSettings, NEVER, Node, NodeSettings, Place,
    QueueKey, Room, Route, Scope, Wakeup,
};
use shiftwork_store::testing::{Scratch, eventually};
use shiftwork_store::{Pending, Result, Store, Tx, Via, on_both_stores, params};

use crate::support::{HOUR_MS, SOON, open};

const TOPIC: &str = "_jobs";

on_both_stores!(
    only_what_is_due_on_a_served_route_is_claimed,
    a_held_group_is_parked_until_it_is_released,
    next_node_recovers_what_was_claimed,
    guest_yields_to_a_resident_and_comes_back,
);

/// The routes that the watcher last found due.
type Due = Arc<Mutex<Vec<Route>>>;

/// A queue whose route and group have its name.
fn place(name: &str, priority: Priority, due: i64) -> Place {
    let queue = QueueKey {
        priority,
        name: name.into(),
        route: name.into(),
        group: name.into(),
    };
    (queue, due)
}

fn start(store: &Store, guest: bool) -> (Node, Due) {
    let settings = NodeSettings {
        topic: TOPIC.into(),
        lease: Duration::from_secs(4),
        poll: SOON,
        guest,
    };
    let due = Due::default();
    let seen = due.clone();
    let node = Node::start(
        store,
        settings,
        |tx, items| {
            let fences = seam::lock(tx, &items.iter().map(|it| it.id).collect::<Vec<_>>())?;
            let fences: Vec<_> = tx.receive_map(fences, |row| Ok((row.get(0)?, row.get(1)?)))?;
            let orphans = items
                .iter()
                .filter(|it| fences.contains(&(it.id, it.fence)));
            let moves = orphans.map(|item| (item.id, place("recovered", Bulk, NEVER)));
            seam::reschedule(tx, TOPIC, &moves.collect::<Vec<_>>())
        },
        move |_, routes| {
            *seen.lock().unwrap() = routes.to_vec();
            Ok(())
        },
    );
    (node.unwrap(), due)
}

fn wait_until_elected(node: &Node) {
    eventually("it may dispatch", || node.is_dispatching());
}

fn enqueue(store: &Store, places: Vec<Place>) -> Vec<i64> {
    let added = store.write(move |tx| {
        seam::add_heads(tx, TOPIC, &places)?;
        seam::add_items(tx, TOPIC, &places)
    });
    added.wait().unwrap()
}

/// A client that serves the route `a`, and makes no attempt but to note it.
struct Taker {
    slots: usize,
    ids: Vec<i64>,
}

struct Take;

impl Commit for Take {
    type Attempt = i64;

    fn run(&mut self, tx: &mut Tx, claim: Option<&mut Claim>) -> Result<Vec<(Priority, i64)>> {
        let items = claim.map_or(Ok(Vec::new()), |claim| claim.take(tx, |_| Some(0)))?;
        Ok(items.iter().map(|it| (it.priority, it.id)).collect())
    }
}

impl Client for Taker {
    type Commit = Take;

    fn poll(&mut self) {}

    fn record_at(&mut self, _: Duration) -> Option<Instant> {
        None
    }

    fn is_idle(&self) -> bool {
        true
    }

    fn new_commit(&self) -> Take {
        Take
    }

    fn fill(&mut self, _: &mut Take) {}

    fn room(&self) -> Room {
        Room {
            slots: self.slots - self.ids.len(),
            not_before: None,
            routes: Priority::ALL.map(|it| ("a".to_owned(), it)).into(),
        }
    }

    fn start(&mut self, id: i64) {
        self.ids.push(id);
    }

    fn abandon(&mut self, id: i64) {
        panic!("{id} was abandoned");
    }

    fn finish(&mut self, _: &mut Take, is_committed: bool) {
        assert!(is_committed);
    }
}

/// Runs an engine until it has claimed `slots` items, or all that there are.
fn claim_with(node: &Node, slots: usize, item: Option<i64>, held: &'static str) -> Vec<i64> {
    wait_until_elected(node);
    let (inbox, ids) = (Inbox::new(), Vec::new());
    let (mut taker, wakeup) = (Taker { slots, ids }, Wakeup::new(&inbox));
    let settings = EngineSettings {
        held,
        key: "key",
        scope: Scope { group: None, item },
        rate: None,
        stop_within: Duration::MAX,
    };
    wakeup.stop();
    Engine::run(&mut taker, node, &inbox, &wakeup, settings);
    taker.ids
}

fn claim(node: &Node, slots: usize) -> Vec<i64> {
    claim_with(node, slots, None, "FALSE")
}

fn waiting(store: &Store, queue: &str) -> Vec<i64> {
    let sql = "SELECT id FROM outbox_items WHERE queue = $1 AND holder IS NULL ORDER BY priority";
    store
        .read(|tx| tx.query_map(sql, params![queue], |row| row.get(0)))
        .unwrap()
}

/// Starts a write that locks some items, and runs `then` once the queue is closed.
fn hold(
    store: &Store,
    ids: Vec<i64>,
    then: impl Fn(&mut Tx<'_>) -> Result<()> + Send + 'static,
) -> (Queue<()>, Pending<()>) {
    let (gate, (tell, has_lock)) = (Queue::unbounded(), mpsc::channel());
    let closed = gate.clone();
    let write = store.write(move |tx| {
        let locked = seam::lock(tx, &ids)?;
        let _ = tell.send((tx.now(), tx.receive(locked)?));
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

fn only_what_is_due_on_a_served_route_is_claimed(location: &str) {
    let (outbox, store) = open(location);
    let places = [
        ("b", Bulk, 7),
        ("a", Bulk, 9),
        ("a", Bulk, 5),
        ("a", Bulk, 5),
        ("a", Bulk, NEVER),
        ("a", Urgent, 8),
        ("c", Urgent, NEVER - 1),
    ];
    let ids = enqueue(&store, places.map(|it| place(it.0, it.1, it.2)).into());
    assert!(outbox.get(ids[0].into()).unwrap().is_none() && !outbox.cancel(ids[0].into()).unwrap());
    let (node, due) = start(&store, false);
    let are_due = |routes: &[(&str, Priority)]| {
        let routes: Vec<_> = routes.iter().map(|it| (it.0.to_owned(), it.1)).collect();
        eventually("the watcher agrees", || {
            let mut due = due.lock().unwrap().clone();
            due.sort();
            due == routes
        });
    };
    are_due(&[("a", Urgent), ("a", Bulk), ("b", Bulk)]);

    assert_eq!(claim_with(&node, 9, Some(ids[3]), "FALSE"), [ids[3]]);
    assert_eq!(claim(&node, 2), [ids[5], ids[2]]);
    assert_eq!(claim(&node, 9), [ids[1]]);
    assert_eq!(waiting(&store, "a"), [ids[4]]);
    are_due(&[("b", Bulk)]);

    let id = ids[1];
    let put_back = store.write(move |tx| {
        seam::remove(tx, &[id, 999])?;
        seam::restore(tx, TOPIC, &[(id, place("a", Bulk, 0))])
    });
    put_back.wait().unwrap();
    assert_eq!(claim(&node, 9), [id]);
}

fn a_held_group_is_parked_until_it_is_released(location: &str) {
    let (_, store) = open(location);
    let ids = enqueue(&store, vec![place("a", Bulk, 0); 2]);
    let (node, due) = start(&store, false);
    eventually("it is due", || due.lock().unwrap().len() == 1);
    assert_eq!(claim_with(&node, 9, None, "head.group_name = 'a'"), [0; 0]);
    eventually("it is parked", || due.lock().unwrap().is_empty());
    assert_eq!(claim(&node, 9), [0; 0]);

    let released = store.write(|tx| seam::release_group(tx, TOPIC, "a"));
    released.wait().unwrap();
    assert_eq!(claim(&node, 9), ids);
}

fn next_node_recovers_what_was_claimed(location: &str) {
    let (_, store) = open(location);
    enqueue(&store, vec![place("a", Bulk, 0); 1201]);
    let (first, _) = start(&store, false);
    let mut claimed = claim(&first, 1200);
    let _second = start(&store, false);
    std::thread::sleep(SOON * 15);
    assert!(waiting(&store, "recovered").is_empty());

    let finished = claimed.pop().unwrap();
    store
        .write(move |tx| seam::remove(tx, &[finished]))
        .wait()
        .unwrap();
    drop(first);
    eventually("all are recovered", || {
        waiting(&store, "recovered").len() == claimed.len()
    });
    assert_eq!(waiting(&store, "a").len(), 1);
}

fn guest_yields_to_a_resident_and_comes_back(location: &str) {
    let (_, store) = open(location);
    let (guest, _) = start(&store, true);
    wait_until_elected(&guest);
    let (resident, _) = start(&store, false);
    eventually("it is asked to yield", || !guest.is_dispatching());

    guest.step_down();
    wait_until_elected(&resident);
    assert!(!guest.is_dispatching());
    drop(resident);
    wait_until_elected(&guest);
}

/// Each step falls while the renewals wait for their connection.
#[test]
#[ignore = "needs PostgreSQL: run scripts/interop postgres"]
fn postgres_steps_of_the_clock_take_no_live_node_for_dead() {
    const BEAT: Duration = Duration::from_millis(1100);
    let scratch = Scratch::postgres();
    let (_, store) = open(scratch.location());
    let nodes = [(); 2].map(|()| start(&store, false).0);
    enqueue(&store, vec![place("a", Bulk, 0); 2]);
    for node in &nodes {
        assert_eq!(claim(node, 1).len(), 1);
    }
    for step in [-HOUR_MS, 24 * HOUR_MS] {
        let (gate, write) = hold(&store.via(Via::Lease), Vec::new(), |_| Ok(()));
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
fn postgres_paused_rescuer_leaves_what_was_finished_or_claimed_again() {
    let scratch = Scratch::postgres();
    let [store, of_rescuer, of_other] = [(); 3].map(|()| open(scratch.location()).1);
    let ids = enqueue(&store, vec![place("a", Bulk, 0); 3]);
    let [finished, claimed_again, abandoned] = ids[..] else {
        unreachable!()
    };
    let (dead, _) = start(&of_other, false);
    assert_eq!(claim(&dead, 3), ids);
    let (rescuer, _) = start(&of_rescuer, false);
    wait_until_elected(&rescuer);

    let (gate, write) = hold(&store, ids.clone(), move |tx| {
        seam::remove(tx, &[finished])?;
        // As a claim by the rescuer, which is the one live node, would leave it.
        let claim = "UPDATE outbox_items SET fence = fence + 2,
                         holder = (SELECT holder FROM outbox_leases) WHERE id = $1";
        tx.execute(claim, params![claimed_again]).map(drop)
    });
    drop(dead);
    let waits = "SELECT pid FROM pg_stat_activity
                 WHERE datname = current_database() AND wait_event_type = 'Lock'";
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
    let others = "SELECT id FROM outbox_items WHERE queue = 'a' AND holder IS NOT NULL";
    let others = store.read(|tx| tx.query_map(others, params![], |row| row.get::<i64>(0)));
    assert_eq!(others.unwrap(), [claimed_again]);
}
