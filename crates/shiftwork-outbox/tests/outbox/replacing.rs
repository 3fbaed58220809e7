//! Items that take over a key.

use std::thread;
use std::time::Duration;

use shiftwork_outbox::{Enqueued, Item, Outcome, State, WhenUnknown};
use shiftwork_store::on_both_stores;

use crate::support::*;

on_both_stores!(
    cancelled_key_is_known_until_it_is_replaced,
    waiting_item_is_cancelled_and_an_ended_one_stays_as_it_is,
    item_that_is_being_sent_finishes_its_attempt_and_gets_no_other,
    replaced_item_that_may_have_got_through_ends_as_unknown,
    one_batch_may_replace_its_own_items,
    racing_replacements_leave_one_item,
);

fn reminder(text: impl ToString) -> Item {
    item(text).key("visit").replace()
}

fn cancelled_key_is_known_until_it_is_replaced(location: &str) {
    let (outbox, _) = open(location);
    let first = outbox.enqueue_keyed(item("monday").key("visit").delay(HOUR));
    let Ok(Enqueued::New(old)) = first else {
        panic!("{first:?}");
    };
    assert!(outbox.cancel(old).unwrap());
    let again = outbox.enqueue_keyed(item("friday").key("visit"));
    assert_eq!(again.unwrap(), Enqueued::Known(old));

    let moved = outbox
        .enqueue_keyed(reminder("friday").delay(HOUR))
        .unwrap();
    let found = outbox.find(TOPIC, "visit").unwrap().unwrap();
    assert_eq!(moved, Enqueued::Replaced { id: found.id, old });
    assert_eq!(
        (found.state, found.payload),
        (State::Scheduled, "friday".into())
    );

    // The key has outlived the item that first had it.
    assert_eq!(outbox.purge(TOPIC, Duration::ZERO).unwrap(), 1);
    assert_eq!(outbox.enqueue(item("x").key("visit")).unwrap(), found.id);
}

fn waiting_item_is_cancelled_and_an_ended_one_stays_as_it_is(location: &str) {
    let ((outbox, _), receiver) = (open(location), Receiver::default());
    let _dispatcher = quick(&outbox).start(receiver.accepting()).unwrap();
    let waiting = outbox.enqueue(reminder("later").delay(HOUR)).unwrap();
    let sent = outbox.enqueue(reminder("now")).unwrap();
    assert_eq!(record(&outbox, waiting).state, State::Cancelled);
    wait_for(&outbox, sent, State::Done);

    wait_for(
        &outbox,
        outbox.enqueue(reminder("again")).unwrap(),
        State::Done,
    );
    assert_eq!(record(&outbox, sent).state, State::Done);
    assert_eq!(receiver.calls(), ["now", "again"]);
}

fn item_that_is_being_sent_finishes_its_attempt_and_gets_no_other(location: &str) {
    let ((outbox, _), receiver, gate) = (open(location), Receiver::default(), Gate::new());
    let _dispatcher = quick(&outbox).start(receiver.gated(&gate)).unwrap();
    let endings = [
        (Outcome::Done, State::Done),
        (Outcome::Retry("busy".into()), State::Cancelled),
        (Outcome::NotNow(SOON), State::Cancelled),
        (Outcome::Unknown("timeout".into()), State::Unknown),
        (Outcome::Failed("refused".into()), State::Failed),
    ];
    for (n, (outcome, state)) in endings.into_iter().enumerate() {
        let old = outbox.enqueue(reminder(n)).unwrap();
        receiver.wait_for_calls(n + 1);
        let new = outbox.enqueue(reminder("new").delay(HOUR)).unwrap();
        let sending = record(&outbox, old);
        assert_eq!(
            (sending.state, sending.payload),
            (State::Sending, n.to_string().into())
        );

        gate.answer(outcome);
        assert_eq!(wait_for_end(&outbox, old).state, state);
        let found = outbox.find(TOPIC, "visit").unwrap().unwrap();
        assert_eq!((found.id, found.state), (new, State::Scheduled));
    }
    receiver.assert_each_once(5);
}

fn replaced_item_that_may_have_got_through_ends_as_unknown(location: &str) {
    let (outbox, _) = open(location);
    let dispatcher = quick(&outbox).when_unknown(WhenUnknown::Hold);
    let _dispatcher = dispatcher.start(|_| Outcome::Unknown("timeout".into()));
    let held = outbox.enqueue(reminder("old")).unwrap();
    wait_for(&outbox, held, State::Unknown);
    outbox.enqueue(reminder("new").delay(HOUR)).unwrap();
    let held = record(&outbox, held);
    assert!(held.state == State::Unknown && held.finished_at.is_some());
}

fn one_batch_may_replace_its_own_items(location: &str) {
    let (outbox, _) = open(location);
    let plain = |text| item(text).key("visit");
    let ids = outbox.enqueue_all([plain("a"), reminder("b"), plain("c"), reminder("d")]);
    let ids = ids.unwrap();
    assert_eq!(ids[1], ids[2]);
    let states = [ids[0], ids[1], ids[3]].map(|id| record(&outbox, id).state);
    assert_eq!(states, [State::Cancelled, State::Cancelled, State::Queued]);
    assert_eq!(outbox.find(TOPIC, "visit").unwrap().unwrap().payload, b"d");
}

fn racing_replacements_leave_one_item(location: &str) {
    let (outbox, _) = open(location);
    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                let (outbox, _) = open(location);
                for n in 0..20 {
                    outbox.enqueue(reminder(n)).unwrap();
                }
            });
        }
    });
    let counts = outbox.counts(TOPIC).unwrap();
    assert_eq!((counts.queued, counts.cancelled), (1, 59));
    let last = outbox.find(TOPIC, "visit").unwrap().unwrap();
    assert_eq!((last.state, last.payload), (State::Queued, "19".into()));
}
