//! Items that are enqueued by the calendar.

use std::collections::BTreeMap;

use shiftwork_outbox::{Cron, ErrorKind, Outbox, State, WhenMissed};
use shiftwork_store::testing::{Scratch, eventually};
use shiftwork_store::{Store, on_both_stores};

use crate::support::*;

on_both_stores!(
    each_occurrence_is_enqueued_once_by_three_nodes,
    missed_occurrences_are_made_up_once_or_skipped,
    late_node_loses_nothing_to_one_that_has_just_started,
    occurrences_may_replace_each_other,
    dispatcher_keeps_periodic_items_going,
);

/// 2100-01-01T00:00:00Z, in hours.
const START: i64 = 1_139_568;

/// An outbox whose clock is set to a quarter past an hour, so that a slow test cannot reach the next.
struct Node {
    outbox: Outbox,
    store: Store,
}

impl Node {
    fn at(location: &str, hour: i64) -> Self {
        let (outbox, store) = open(location);
        go_to(&store, hour);
        Self { outbox, store }
    }

    fn hourly(self, when_missed: WhenMissed) -> Self {
        let registered = (self.outbox).every_with("tick", hourly(), item("tock"), when_missed);
        registered.map(|()| self).unwrap()
    }

    /// Moves its clock, and enqueues what is due by then.
    fn run_until(&self, hour: i64) {
        go_to(&self.store, hour);
        self.outbox.run_due("other", |_| unreachable!()).unwrap();
    }

    /// The hours of the occurrences that wait.
    fn hours(&self) -> Vec<i64> {
        // By an earlier node's clock one may be due in a moment, and so change its state between
        // the two reads. In this order it is then seen twice, and not missed.
        let list = |state| self.outbox.list(TOPIC, state, None, 1000).unwrap();
        let items = [State::Scheduled, State::Queued].into_iter().flat_map(list);
        let items = BTreeMap::from_iter(items.map(|it| (it.id, it)));
        let hour = |key: &str| key["tick@".len()..].parse::<i64>().unwrap() / 3600 - START;
        let mut hours: Vec<_> = items
            .values()
            .map(|it| hour(it.key.as_ref().unwrap()))
            .collect();
        hours.sort_unstable();
        hours
    }
}

fn go_to(store: &Store, hour: i64) {
    let now = store.read(|tx| Ok(tx.now())).unwrap();
    store.step_clock((START + hour) * HOUR_MS + HOUR_MS / 4 - now);
}

fn hourly() -> Cron {
    Cron::new("@hourly", "UTC").unwrap()
}

fn each_occurrence_is_enqueued_once_by_three_nodes(location: &str) {
    let nodes = [(); 3].map(|()| Node::at(location, 0).hourly(WhenMissed::Skip));
    for hour in [1, 2, 300] {
        std::thread::scope(|scope| {
            for node in &nodes {
                scope.spawn(move || node.run_until(hour));
            }
        });
        assert_eq!(nodes[0].hours(), Vec::from_iter(1..=hour));
    }
}

fn missed_occurrences_are_made_up_once_or_skipped(location: &str) {
    let restart = |hour, when_missed| Node::at(location, hour).hourly(when_missed);
    restart(0, WhenMissed::MakeUpOnce).run_until(1);
    assert_eq!(restart(1, WhenMissed::MakeUpOnce).hours(), [1]);
    assert_eq!(restart(5, WhenMissed::MakeUpOnce).hours(), [1, 2]);
    assert_eq!(restart(5, WhenMissed::MakeUpOnce).hours(), [1, 2]);

    let node = restart(9, WhenMissed::Skip);
    node.run_until(10);
    assert_eq!(node.hours(), [1, 2, 10]);
}

fn late_node_loses_nothing_to_one_that_has_just_started(location: &str) {
    let late = Node::at(location, 0).hourly(WhenMissed::MakeUpOnce);
    let new = Node::at(location, 3).hourly(WhenMissed::MakeUpOnce);
    new.run_until(4);
    assert_eq!(new.hours(), [1, 4]);

    // It is not the keys that keep an occurrence from coming twice.
    new.outbox
        .run_due(TOPIC, |_| shiftwork_outbox::Outcome::Done)
        .unwrap();
    assert_eq!(
        new.outbox.purge(TOPIC, std::time::Duration::ZERO).unwrap(),
        2
    );
    late.run_until(4);
    assert_eq!(late.hours(), [2, 3]);
}

fn occurrences_may_replace_each_other(location: &str) {
    let node = Node::at(location, 0);
    let refresh = item("refresh").key("cache").replace();
    node.outbox.every("tick", hourly(), refresh).unwrap();
    node.run_until(3);
    let counts = node.outbox.counts(TOPIC).unwrap();
    assert_eq!((counts.queued, counts.cancelled), (1, 2));
}

fn dispatcher_keeps_periodic_items_going(location: &str) {
    let ((outbox, _), receiver) = (open(location), Receiver::default());
    let each_second = Cron::new("* * * * * *", "UTC").unwrap();
    outbox.every("tick", each_second, item("tock")).unwrap();
    let _dispatcher = quick(&outbox).start(receiver.accepting()).unwrap();
    drop(outbox);
    let (outbox, _) = open(location);
    let so_far = outbox.counts(TOPIC).unwrap();
    let so_far = (so_far.queued + so_far.sending + so_far.done) as usize;
    eventually("another is sent", || receiver.calls().len() > so_far);
}

#[test]
fn bad_periodic_item_is_refused() {
    let scratch = Scratch::sqlite();
    let (outbox, _) = open(scratch.location());
    for (name, item, cause) in [
        (String::new(), item("x"), "name has 1 to"),
        ("n".repeat(201), item("x"), "200 bytes"),
        ("tick".into(), item("x").key("k".repeat(201)), "200 bytes"),
        ("tick".into(), item("x").replace(), "needs a key"),
    ] {
        let error = outbox.every(name, hourly(), item).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Invalid);
        assert!(error.to_string().contains(cause), "{error}");
    }
}
