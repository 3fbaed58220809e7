//! A topic's rate, and its rests.

use std::time::{Duration, Instant};

use shiftwork_outbox::{ErrorKind, Outcome, State};
use shiftwork_store::on_both_stores;
use shiftwork_store::testing::{Scratch, eventually};

use crate::support::*;

on_both_stores!(
    nodes_share_one_rate,
    slow_rate_outlasts_a_restart_and_never_holds_up_a_stop,
    rest_holds_for_every_node_until_its_time,
    resume_ends_a_rest,
);

/// A slow machine only makes it take longer.
fn nodes_share_one_rate(location: &str) {
    let ((outbox, _), receiver) = (open(location), Receiver::default());
    let node = |()| {
        let dispatcher = quick(&open(location).0).rate(40, Duration::from_secs(1));
        dispatcher
            .repeat_safe(true)
            .start(receiver.accepting())
            .unwrap()
    };
    let _nodes = [(); 3].map(node);
    let started = Instant::now();
    outbox.enqueue_all((0..61).map(item)).unwrap();
    receiver.wait_for_calls(61);
    assert!(started.elapsed() >= Duration::from_millis(1500));
    receiver.assert_each_once(61);
}

fn slow_rate_outlasts_a_restart_and_never_holds_up_a_stop(location: &str) {
    let ((outbox, store), receiver) = (open(location), Receiver::default());
    outbox.enqueue_all((0..5).map(item)).unwrap();
    let node = |()| {
        quick(&outbox)
            .rate(1, HOUR)
            .start(receiver.accepting())
            .unwrap()
    };
    // Nodes that race for the first slot may each claim an item, and wait with it for a later one.
    let nodes = [(); 3].map(node);
    wait_until_done(&outbox, 1);
    drop(nodes);
    assert_eq!(outbox.counts(TOPIC).unwrap().queued, 4);

    store.step_clock(4 * HOUR_MS);
    let node = node(());
    wait_until_done(&outbox, 2);
    node.stop();
    assert_eq!(receiver.calls().len(), 2);
}

fn rest_holds_for_every_node_until_its_time(location: &str) {
    let ((outbox, _), receiver) = (open(location), Receiver::default());
    outbox.enqueue_all((0..500).map(item)).unwrap();
    let throttled = receiver.answering(|_| Outcome::Throttled(HOUR));
    let first = quick(&outbox).threads(1).start(throttled).unwrap();
    receiver.wait_for_calls(1);
    first.stop();

    let (other, store) = open(location);
    assert_eq!(other.run_due(TOPIC, receiver.accepting()).unwrap(), 0);
    let second = quick(&other)
        .threads(32)
        .start(receiver.accepting())
        .unwrap();
    // It has looked at the topic by the time it has moved this row.
    commit_own(&store, [item("later").delay(HOUR * 9)]);
    eventually("the row is moved", || {
        other.counts(TOPIC).unwrap().scheduled == 1
    });
    assert_eq!(
        (other.counts(TOPIC).unwrap().queued, receiver.calls().len()),
        (500, 1)
    );

    store.step_clock(HOUR_MS);
    wait_until_done(&other, 500);
    second.stop();
}

fn resume_ends_a_rest(location: &str) {
    let ((outbox, _), receiver) = (open(location), Receiver::default());
    let ids = outbox.enqueue_all((0..2).map(item)).unwrap();
    let handler = receiver.answering(|delivery| match delivery.payload() {
        b"0" => Outcome::Throttled(Duration::MAX),
        _ => Outcome::Done,
    });
    let _dispatcher = quick(&outbox).threads(1).start(handler).unwrap();
    receiver.wait_for_calls(1);
    wait_for(&outbox, ids[0], State::Queued);
    outbox.resume(TOPIC).unwrap();
    wait_for(&outbox, ids[1], State::Done);
}

#[test]
fn rate_of_nothing_is_refused() {
    let scratch = Scratch::sqlite();
    let (outbox, _) = open(scratch.location());
    for (attempts, period) in [(0, HOUR), (1, Duration::ZERO)] {
        let started = quick(&outbox)
            .rate(attempts, period)
            .start(|_| Outcome::Done);
        let error = started.unwrap_err();
        assert!(error.kind() == ErrorKind::Invalid && error.to_string().contains("rate"));
    }
}
