//! One dispatcher, and what it makes of each outcome.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use shiftwork_outbox::{ErrorKind, Item, Outcome, Priority, State, WhenUnknown};
use shiftwork_store::on_both_stores;
use shiftwork_store::testing::eventually;

use crate::support::*;

on_both_stores!(
    each_item_is_handled_once_and_enters_history,
    new_item_skips_the_poll,
    retries_are_exhausted_revived_and_then_fail,
    not_now_costs_no_attempt,
    throttled_rests_the_whole_topic,
    unknown_is_resent_marked_and_never_called_failed,
    panic_is_an_unknown_outcome,
    held_item_waits_for_an_operator_or_its_expiry,
    delay_and_expiry_follow_the_databases_clock,
    item_that_expires_in_memory_is_not_sent,
    urgent_goes_first_and_bulk_keeps_a_share,
    overflow_stays_in_the_table,
    stop_finishes_what_runs_and_releases_what_waits,
    handler_may_drop_its_own_dispatcher,
    repeat_safe_topic_without_history_leaves_only_failures,
    clock_set_back_holds_up_nothing_that_was_due,
    bad_settings_are_refused,
);

fn each_item_is_handled_once_and_enters_history(location: &str) {
    let ((outbox, _), receiver) = (open(location), Receiver::default());
    let other = outbox.enqueue(Item::new("other", "not ours")).unwrap();
    let ids = outbox.enqueue_all((0..300).map(item)).unwrap();
    let _dispatcher = quick(&outbox)
        .threads(8)
        .start(receiver.accepting())
        .unwrap();
    wait_until_done(&outbox, 300);
    receiver.assert_each_once(300);
    let done = record(&outbox, ids[7]);
    assert_eq!(
        (done.attempts, done.possible_duplicate, &*done.payload),
        (1, false, &b"7"[..])
    );
    assert_eq!(record(&outbox, other).state, State::Queued);
}

fn new_item_skips_the_poll(location: &str) {
    let ((outbox, _), receiver) = (open(location), Receiver::default());
    let _dispatcher = quick(&outbox)
        .poll_every(HOUR)
        .start(receiver.accepting())
        .unwrap();
    for n in 0..5 {
        wait_for(&outbox, outbox.enqueue(item(n)).unwrap(), State::Done);
    }
    wait_for(
        &outbox,
        outbox.enqueue(item("later").delay(SOON * 5)).unwrap(),
        State::Done,
    );
}

fn retries_are_exhausted_revived_and_then_fail(location: &str) {
    let ((outbox, store), receiver) = (open(location), Receiver::default());
    let id = outbox.enqueue(item("x")).unwrap();
    let handler = receiver.answering(|it| Outcome::Retry(format!("busy\0 at {}", it.attempt())));
    let settings = quick(&outbox)
        .max_attempts(3)
        .max_revivals(1)
        .revive_every(HOUR);
    let _dispatcher = settings.start(handler).unwrap();
    assert_eq!(wait_for(&outbox, id, State::Exhausted).attempts, 3);

    store.step_clock(HOUR_MS);
    let failed = wait_for(&outbox, id, State::Failed);
    assert_eq!(
        (failed.attempts, failed.error.unwrap().as_str()),
        (6, "busy at 6")
    );
    assert_eq!(receiver.calls(), ["x"; 6]);
}

fn throttled_rests_the_whole_topic(location: &str) {
    let ((outbox, _), receiver) = (open(location), Receiver::default());
    let ids = outbox.enqueue_all((0..50).map(item)).unwrap();
    let handler = receiver.answering(|delivery| match delivery.payload() {
        b"0" => Outcome::Done,
        _ => Outcome::Throttled(HOUR),
    });
    let dispatcher = quick(&outbox).threads(1).repeat_safe(true).start(handler);
    receiver.wait_for_calls(2);

    eventually("what was claimed ahead is back", || {
        outbox.counts(TOPIC).unwrap().queued == 49
    });
    dispatcher.unwrap().stop();
    assert_eq!(receiver.calls(), ["0", "1"]);
    assert_eq!(record(&outbox, ids[1]).attempts, 0);
}

fn not_now_costs_no_attempt(location: &str) {
    let ((outbox, _), calls) = (open(location), AtomicU32::new(0));
    let id = outbox.enqueue(item("x")).unwrap();
    let handler = move |_: &_| match calls.fetch_add(1, Ordering::SeqCst) {
        0..4 => Outcome::NotNow(Duration::ZERO),
        _ => Outcome::Done,
    };
    let _dispatcher = quick(&outbox)
        .max_attempts(1)
        .max_revivals(0)
        .start(handler)
        .unwrap();
    let ended = wait_for_end(&outbox, id);
    assert_eq!((ended.state, ended.attempts), (State::Done, 1));
}

fn unknown_is_resent_marked_and_never_called_failed(location: &str) {
    let ((outbox, _), receiver) = (open(location), Receiver::default());
    let id = outbox.enqueue(item("x")).unwrap();
    let handler = receiver.answering(|delivery| match delivery.attempt() {
        1 | 3 => Outcome::Retry("busy".into()),
        2 => Outcome::Unknown("timeout".into()),
        _ => Outcome::Failed("refused".into()),
    });
    let _dispatcher = quick(&outbox).start(handler).unwrap();
    let ended = wait_for_end(&outbox, id);
    assert_eq!(receiver.calls(), ["x", "x", "x*", "x*"]);
    assert_eq!(
        (ended.state, ended.possible_duplicate),
        (State::Unknown, true)
    );

    assert!(outbox.settle(id).unwrap());
    assert_eq!(record(&outbox, id).state, State::Done);
}

fn panic_is_an_unknown_outcome(location: &str) {
    let ((outbox, _), receiver) = (open(location), Receiver::default());
    let ids = outbox.enqueue_all(["bad", "good"].map(item)).unwrap();
    let handler = receiver.answering(|delivery| {
        assert!(delivery.payload() == b"good", "on purpose");
        Outcome::Done
    });
    let _dispatcher = quick(&outbox)
        .threads(1)
        .max_attempts(2)
        .max_revivals(0)
        .start(handler)
        .unwrap();
    let bad = wait_for_end(&outbox, ids[0]);
    assert_eq!(
        (bad.state, bad.error.unwrap().as_str()),
        (State::Unknown, "the handler panicked: on purpose")
    );
    wait_for(&outbox, ids[1], State::Done);
    assert_eq!(
        receiver
            .calls()
            .iter()
            .filter(|&call| call == "bad*")
            .count(),
        1
    );
}

fn held_item_waits_for_an_operator_or_its_expiry(location: &str) {
    let ((outbox, store), receiver) = (open(location), Receiver::default());
    let items = [
        item("resent"),
        item("settled"),
        item("expires").expires_in(HOUR),
    ];
    let [resent, settled, expires] = items.map(|item| outbox.enqueue(item).unwrap());
    let handler = receiver.answering(|delivery| match delivery.possible_duplicate() {
        true => Outcome::Done,
        false => Outcome::Unknown("timeout".into()),
    });
    let _dispatcher = quick(&outbox)
        .threads(1)
        .when_unknown(WhenUnknown::Hold)
        .start(handler)
        .unwrap();
    assert_eq!(wait_for(&outbox, expires, State::Unknown).finished_at, None);

    store.step_clock(1000 * HOUR_MS);
    assert_eq!(wait_for_end(&outbox, expires).state, State::Unknown);
    assert!(!outbox.cancel(resent).unwrap(), "it may have got through");
    assert!(outbox.settle(settled).unwrap() && outbox.retry(resent).unwrap());
    wait_until_done(&outbox, 2);
    assert_eq!(
        receiver.calls(),
        ["resent", "settled", "expires", "resent*"]
    );
}

fn delay_and_expiry_follow_the_databases_clock(location: &str) {
    let ((outbox, store), receiver) = (open(location), Receiver::default());
    let items = [
        item("delayed").delay(HOUR),
        item("dated").due_at(SystemTime::now() + HOUR),
        item("never").delay(Duration::MAX),
        item("short-lived").delay(HOUR * 9).expires_in(HOUR),
        item("stale").expires_at(SystemTime::now() - HOUR),
    ];
    let [delayed, dated, never, short_lived, stale] =
        items.map(|item| outbox.enqueue(item).unwrap());
    let _dispatcher = quick(&outbox)
        .threads(1)
        .start(receiver.accepting())
        .unwrap();
    wait_for(&outbox, stale, State::Expired);
    assert_eq!(outbox.counts(TOPIC).unwrap().scheduled, 4);

    store.step_clock(HOUR_MS + 1000);
    wait_for(&outbox, short_lived, State::Expired);
    wait_for(&outbox, delayed, State::Done);
    wait_for(&outbox, dated, State::Done);
    assert_eq!(record(&outbox, never).state, State::Scheduled);
    assert_eq!(receiver.calls().len(), 2);
}

fn item_that_expires_in_memory_is_not_sent(location: &str) {
    let ((outbox, _), receiver, gate) = (open(location), Receiver::default(), Gate::new());
    let _dispatcher = quick(&outbox)
        .threads(1)
        .queue_capacity(5)
        .start(receiver.gated(&gate))
        .unwrap();
    warm_up(&outbox, &gate);
    let life = Duration::from_millis(300);
    let ids = outbox
        .enqueue_all([item("slow"), item("late").expires_in(life)])
        .unwrap();
    std::thread::sleep(life);
    gate.open();
    wait_for(&outbox, ids[1], State::Expired);
    wait_for(&outbox, ids[0], State::Done);
    assert_eq!(receiver.calls(), ["warm", "slow"]);
}

fn urgent_goes_first_and_bulk_keeps_a_share(location: &str) {
    let ((outbox, _), receiver) = (open(location), Receiver::default());
    for priority in [Priority::Bulk, Priority::Urgent] {
        outbox
            .enqueue_all((0..48).map(|_| item(priority).priority(priority)))
            .unwrap();
    }
    let _dispatcher = quick(&outbox)
        .threads(1)
        .start(receiver.accepting())
        .unwrap();
    receiver.wait_for_calls(48);
    let calls = receiver.calls();
    let bulk: Vec<_> = (0..48).filter(|&at| calls[at] == "bulk").collect();
    assert_eq!(bulk, [15, 31, 47]);
}

fn overflow_stays_in_the_table(location: &str) {
    let ((outbox, _), receiver, gate) = (open(location), Receiver::default(), Gate::new());
    let _dispatcher = quick(&outbox)
        .threads(2)
        .queue_capacity(3)
        .start(receiver.gated(&gate))
        .unwrap();
    warm_up(&outbox, &gate);
    outbox.enqueue_all((0..50).map(item)).unwrap();
    receiver.wait_for_calls(3);
    let counts = outbox.counts(TOPIC).unwrap();
    assert_eq!((counts.sending, counts.queued), (5, 45));
    gate.open();
    wait_until_done(&outbox, 51);
}

fn stop_finishes_what_runs_and_releases_what_waits(location: &str) {
    let ((outbox, _), receiver, gate) = (open(location), Receiver::default(), Gate::new());
    let dispatcher = quick(&outbox)
        .threads(2)
        .repeat_safe(true)
        .start(receiver.gated(&gate))
        .unwrap();
    warm_up(&outbox, &gate);
    let ids = outbox.enqueue_all((0..10).map(item)).unwrap();
    receiver.wait_for_calls(3);
    assert!(!dispatcher.stop_timeout(SOON));
    gate.open();
    eventually("it has stopped", || {
        outbox.counts(TOPIC).unwrap().sending == 0
    });
    let counts = outbox.counts(TOPIC).unwrap();
    assert_eq!(
        (counts.done, counts.queued, record(&outbox, ids[2]).attempts),
        (3, 8, 0)
    );

    let _next = quick(&outbox).start(receiver.accepting()).unwrap();
    wait_until_done(&outbox, 11);
    assert!(receiver.calls().len() == 11 && !receiver.calls().concat().contains('*'));
}

fn handler_may_drop_its_own_dispatcher(location: &str) {
    let ((outbox, _), slot) = (open(location), Arc::new(Mutex::new(None)));
    let own = slot.clone();
    let handler = move |_: &_| {
        drop(own.lock().unwrap().take());
        Outcome::Done
    };
    *slot.lock().unwrap() = Some(quick(&outbox).start(handler).unwrap());
    wait_for(&outbox, outbox.enqueue(item("last")).unwrap(), State::Done);
}

fn repeat_safe_topic_without_history_leaves_only_failures(location: &str) {
    let ((outbox, store), receiver) = (open(location), Receiver::default());
    let ids = outbox
        .enqueue_all((0..1000).map(|n| item(n).key(n.to_string())))
        .unwrap();
    let handler = receiver.answering(|delivery| match delivery.key() {
        Some("999") => Outcome::Failed("refused".into()),
        _ => Outcome::Done,
    });
    let before = store.stats().commits;
    let dispatcher = quick(&outbox)
        .threads(1)
        .repeat_safe(true)
        .history(false)
        .start(handler)
        .unwrap();
    receiver.wait_for_calls(1000);
    dispatcher.stop();

    receiver.assert_each_once(1000);
    assert!(
        store.stats().commits - before < 1000,
        "not every attempt has a commit"
    );
    assert!(outbox.get(ids[0]).unwrap().is_none());
    assert_eq!(record(&outbox, ids[999]).state, State::Failed);
    assert_eq!(
        outbox.enqueue(item(0).key("0")).unwrap(),
        ids[0],
        "keys outlast their items"
    );
}

fn clock_set_back_holds_up_nothing_that_was_due(location: &str) {
    let ((outbox, store), receiver, gate) = (open(location), Receiver::default(), Gate::new());
    outbox.enqueue_all((0..20).map(item)).unwrap();
    let later = outbox.enqueue(item("later").delay(HOUR)).unwrap();
    let _dispatcher = quick(&outbox)
        .threads(1)
        .start(receiver.gated(&gate))
        .unwrap();
    receiver.wait_for_calls(1);
    store.step_clock(-HOUR_MS);
    gate.open();
    wait_until_done(&outbox, 20);
    assert_eq!(record(&outbox, later).state, State::Scheduled);

    store.step_clock(24 * HOUR_MS);
    wait_until_done(&outbox, 21);
    assert!(receiver.calls().len() == 21 && !receiver.calls().concat().contains('*'));
}

fn bad_settings_are_refused(location: &str) {
    let (outbox, _) = open(location);
    for (settings, cause) in [
        (outbox.dispatcher("../mail"), "cannot name a topic"),
        (quick(&outbox).threads(0), "threads"),
        (quick(&outbox).queue_capacity(usize::MAX), "queue_capacity"),
        (quick(&outbox).max_attempts(0), "max_attempts"),
        (quick(&outbox).lease(Duration::ZERO), "lease"),
        (quick(&outbox).poll_every(Duration::ZERO), "poll_every"),
        (
            quick(&outbox)
                .repeat_safe(true)
                .when_unknown(WhenUnknown::Hold),
            "nothing to hold",
        ),
    ] {
        let error = settings.start(|_| Outcome::Done).unwrap_err();
        assert!(
            error.kind() == ErrorKind::Invalid && error.to_string().contains(cause),
            "{error}"
        );
    }
}
