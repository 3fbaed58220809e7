//! Several dispatchers on one topic.

use std::thread;
use std::time::Duration;

use shiftwork_outbox::{Outcome, State};
use shiftwork_store::testing::{Fault, Proxy, Scratch};
use shiftwork_store::{on_both_stores, params};

use crate::support::*;

const LEASE: Duration = Duration::from_secs(2);

on_both_stores!(
    three_nodes_send_each_item_once,
    slow_node_keeps_its_items_while_running_and_stopping
);

fn three_nodes_send_each_item_once(location: &str) {
    let receiver = Receiver::default();
    let nodes = [(); 3].map(|()| open(location).0);
    let mut dispatchers: Vec<_> = nodes
        .iter()
        .map(|node| quick(node).threads(8).start(receiver.accepting()).unwrap())
        .collect();
    for (round, node) in nodes.iter().enumerate() {
        node.enqueue_all((round * 300..).take(300).map(item))
            .unwrap();
        receiver.wait_for_calls(round * 300 + 100);
        if round < 2 {
            dispatchers.remove(0).stop();
        }
    }
    wait_until_done(&nodes[0], 900);
    receiver.assert_each_once(900);
}

fn slow_node_keeps_its_items_while_running_and_stopping(location: &str) {
    let ((slow, _), (other, _)) = (open(location), open(location));
    let (receiver, gate) = (Receiver::default(), Gate::new());
    let settings = quick(&slow).threads(1).queue_capacity(10).lease(LEASE);
    let dispatcher = settings.start(receiver.gated(&gate)).unwrap();
    gate.answer(Outcome::Done);
    wait_for(&slow, slow.enqueue(item(0)).unwrap(), State::Done);
    slow.enqueue_all((1..11).map(item)).unwrap();
    receiver.wait_for_calls(2);

    let _other = quick(&other)
        .lease(LEASE)
        .start(receiver.accepting())
        .unwrap();
    thread::sleep(LEASE / 2);
    assert!(!dispatcher.stop_timeout(LEASE + LEASE / 2));
    assert_eq!(other.counts(TOPIC).unwrap().sending, 10);
    gate.open();
    wait_until_done(&other, 11);
    receiver.assert_each_once(11);
}

/// Has a node lose its database during its attempt, and another begin a second one. The first
/// then comes back with `late`. Returns the item's state once both have stopped.
fn late_outcome(late: Outcome, second: Outcome) -> State {
    let scratch = Scratch::postgres();
    let proxy = Proxy::start(scratch.location());
    let ((cut_off, _), (heir, store)) = (open(proxy.url()), open(scratch.location()));
    let (receiver, first_gate, second_gate) = (Receiver::default(), Gate::new(), Gate::new());
    let id = heir.enqueue(item("x")).unwrap();
    let first = quick(&cut_off)
        .lease(LEASE)
        .start(receiver.gated(&first_gate))
        .unwrap();
    receiver.wait_for_calls(1);
    proxy.set(Fault::Cut);
    let next = quick(&heir)
        .lease(LEASE)
        .start(receiver.gated(&second_gate))
        .unwrap();
    receiver.wait_for_calls(2);

    proxy.set(Fault::None);
    first_gate.answer(late);
    first.stop();
    second_gate.answer(second);
    next.stop();
    assert_eq!(receiver.calls(), ["x", "x*"]);
    let rows = "SELECT id FROM outbox_items UNION ALL SELECT id FROM outbox_history";
    assert_eq!(store.read(|tx| tx.query(rows, params![])).unwrap().len(), 1);
    let ended = record(&heir, id);
    assert!(ended.possible_duplicate && ended.finished_at.is_some());
    ended.state
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/interop postgres"]
fn postgres_fences_a_late_failure() {
    assert_eq!(
        late_outcome(Outcome::Failed("late".into()), Outcome::Done),
        State::Done
    );
    assert_eq!(
        late_outcome(Outcome::Retry("late".into()), Outcome::Failed("no".into())),
        State::Unknown
    );
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/interop postgres"]
fn postgres_believes_a_late_success() {
    assert_eq!(
        late_outcome(Outcome::Done, Outcome::Failed("no".into())),
        State::Done
    );
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/interop postgres"]
fn postgres_node_lost_in_the_last_attempt_leaves_a_visible_state() {
    let scratch = Scratch::postgres();
    let proxy = Proxy::start(scratch.location());
    let ((lost, _), (heir, _)) = (open(proxy.url()), open(scratch.location()));
    let (receiver, gate) = (Receiver::default(), Gate::new());
    let [last, next] = [0, 1].map(|n| heir.enqueue(item(n)).unwrap());
    let settings = |outbox| {
        quick(outbox)
            .threads(1)
            .lease(LEASE)
            .max_attempts(1)
            .max_revivals(0)
    };
    let _lost = settings(&lost).start(receiver.gated(&gate)).unwrap();
    receiver.wait_for_calls(1);
    proxy.set(Fault::Cut);
    let _heir = settings(&heir).start(receiver.accepting()).unwrap();
    wait_for(&heir, next, State::Done);
    assert_eq!(wait_for_end(&heir, last).state, State::Unknown);

    proxy.set(Fault::None);
    gate.open();
    wait_for(&heir, last, State::Done);
    receiver.assert_each_once(2);
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/interop postgres"]
fn postgres_node_past_its_lease_sends_nothing_from_its_memory() {
    let scratch = Scratch::postgres();
    let proxy = Proxy::start(scratch.location());
    let ((cut_off, _), (heir, _)) = (open(proxy.url()), open(scratch.location()));
    let (receiver, gate) = (Receiver::default(), Gate::new());
    let settings = quick(&cut_off).threads(1).queue_capacity(5).lease(LEASE);
    let _cut_off = settings.start(receiver.gated(&gate)).unwrap();
    warm_up(&cut_off, &gate);
    heir.enqueue_all(["running", "waiting"].map(item)).unwrap();
    receiver.wait_for_calls(2);

    proxy.set(Fault::Cut);
    let next = quick(&heir)
        .threads(1)
        .lease(LEASE)
        .start(receiver.accepting())
        .unwrap();
    wait_until_done(&heir, 3);
    next.stop();
    proxy.set(Fault::None);
    gate.open();
    wait_for(&heir, heir.enqueue(item("later")).unwrap(), State::Done);
    assert_eq!(
        receiver.calls(),
        ["warm", "running", "running*", "waiting*", "later"]
    );
}
