//! What users test their handlers with: a temporary outbox, `run_due` and a clock that moves.

use std::collections::HashMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use shiftwork_outbox::{Delivery, ErrorKind, Item, Outbox, Outcome, State};
use shiftwork_store::{on_both_stores, params};

use crate::support::*;

on_both_stores!(
    run_due_runs_all_that_is_due_and_what_that_leads_to,
    day_of_retries_takes_no_time,
    run_due_leaves_a_paused_topic_alone,
    moved_clock_wakes_a_dispatcher,
);

fn run_due_runs_all_that_is_due_and_what_that_leads_to(location: &str) {
    let (outbox, store) = open(location);
    let add_row = |text: &'static str, due: Option<i64>| {
        let sql = "INSERT INTO outbox_intake (topic, payload, due_at_ms) VALUES ($1, $2, $3)";
        store.write(move |tx| tx.execute(sql, params![TOPIC, text, due]))
    };
    // More than one commit takes from the intake table, with the one that is due at the end.
    (0..600).for_each(|_| drop(add_row("never", Some(1 << 50))));
    add_row("row", None).wait().unwrap();
    let in_order = ["first", "second"].map(|text| item(text).order_key("ada"));
    outbox.enqueue_all([item("later").delay(HOUR)]).unwrap();
    let (mut calls, this_thread) = (Vec::new(), std::thread::current().id());
    let handled = outbox.run_due(TOPIC, |delivery| {
        assert_eq!(std::thread::current().id(), this_thread);
        calls.push(String::from_utf8_lossy(delivery.payload()).into_owned());
        match delivery.payload() {
            b"row" => drop(outbox.enqueue_all(in_order.clone()).unwrap()),
            b"second" => drop(add_row("last", None).wait().unwrap()),
            _ => {}
        }
        Outcome::Done
    });
    assert_eq!(calls, ["row", "first", "second", "last"]);
    let counts = outbox.counts(TOPIC).unwrap();
    assert_eq!(
        (handled.unwrap(), counts.done, counts.scheduled),
        (4, 4, 601)
    );
}

fn day_of_retries_takes_no_time(location: &str) {
    let (outbox, _) = open(location);
    let id = outbox.enqueue(item("bounces")).unwrap();
    let settings = (outbox.dispatcher(TOPIC).max_attempts(3).max_revivals(1))
        .backoff(HOUR)
        .revive_every(HOUR * 11);
    let mut hours_with_an_attempt = Vec::new();
    for hour in (0..24).step_by(2) {
        let busy = |_: &_| Outcome::Retry("busy".into());
        if settings.clone().run_due(busy).unwrap() == 1 {
            hours_with_an_attempt.push(hour);
        }
        outbox.advance_clock(HOUR * 2);
    }
    assert_eq!(hours_with_an_attempt, [0, 2, 4, 16, 18, 20]);
    assert_eq!(record(&outbox, id).state, State::Failed);
}

fn run_due_leaves_a_paused_topic_alone(location: &str) {
    let (outbox, _) = open(location);
    outbox.enqueue(item("waits")).unwrap();
    outbox.pause(TOPIC).unwrap();
    assert_eq!(outbox.run_due(TOPIC, |_| Outcome::Done).unwrap(), 0);
    outbox.resume(TOPIC).unwrap();
    assert_eq!(outbox.run_due(TOPIC, |_| Outcome::Done).unwrap(), 1);
}

fn moved_clock_wakes_a_dispatcher(location: &str) {
    let (outbox, _) = open(location);
    let settings = outbox.dispatcher(TOPIC).poll_every(HOUR);
    let _dispatcher = settings.start(|_| Outcome::Done).unwrap();
    let later = outbox.enqueue(item("later").delay(HOUR)).unwrap();
    wait_for(&outbox, outbox.enqueue(item("now")).unwrap(), State::Done);
    outbox.advance_clock(HOUR);
    wait_for(&outbox, later, State::Done);
}

#[test]
fn run_due_ends_though_the_handler_keeps_putting_items_off() {
    let outbox = Outbox::temporary().unwrap();
    outbox.enqueue_all((0..200).map(item)).unwrap();
    let put_off = |_: &_| Outcome::NotNow(Duration::ZERO);
    assert_eq!(outbox.run_due(TOPIC, put_off).unwrap(), 200);
    assert_eq!(outbox.counts(TOPIC).unwrap().queued, 200);
}

#[test]
fn run_due_does_not_wait_for_a_rest_to_end() {
    let outbox = Outbox::temporary().unwrap();
    outbox.enqueue_all((0..3).map(item)).unwrap();
    assert_eq!(
        outbox.run_due(TOPIC, |_| Outcome::Throttled(HOUR)).unwrap(),
        1
    );
    outbox.advance_clock(HOUR);
    assert_eq!(outbox.run_due(TOPIC, |_| Outcome::Done).unwrap(), 3);
}

#[test]
fn run_due_says_so_when_a_dispatcher_has_the_topic() {
    let outbox = Outbox::temporary().unwrap();
    let _dispatcher = quick(&outbox).start(|_| Outcome::Done).unwrap();
    wait_for(&outbox, outbox.enqueue(item("a")).unwrap(), State::Done);
    let impatient = quick(&outbox).lease(Duration::from_millis(100));
    let error = impatient.run_due(|_| Outcome::Done).unwrap_err();
    assert!(error.to_string().contains("another dispatcher"), "{error}");
}

#[tokio::test]
async fn run_due_async_runs_in_the_callers_task_and_times_out() {
    let outbox = Outbox::temporary().unwrap();
    let ids = outbox.enqueue_all(["hangs", "fine"].map(item)).unwrap();
    let handler = |delivery: Delivery| async move {
        match delivery.payload() {
            b"hangs" => std::future::pending().await,
            _ => Outcome::Done,
        }
    };
    let settings = outbox.dispatcher(TOPIC).timeout(SOON).unknown_after(HOUR);
    let run = tokio::spawn(settings.run_due_async(handler));
    assert_eq!(run.await.unwrap().unwrap(), 2);
    let states: Vec<_> = ids.iter().map(|&id| record(&outbox, id).state).collect();
    assert_eq!(states, [State::Unknown, State::Done]);
}

#[test]
fn temporary_outbox_is_gone_with_its_last_user() {
    let outbox = Outbox::temporary().unwrap();
    let folder = outbox.path().unwrap().parent().unwrap().to_owned();
    let dispatcher = quick(&outbox).start(|_| Outcome::Done).unwrap();
    drop(outbox);
    assert!(folder.exists());
    drop(dispatcher);
    assert!(!folder.exists());
}

#[test]
fn payload_that_does_not_decode_fails_with_the_cause_and_holds_up_nothing() {
    #[derive(Serialize, Deserialize)]
    struct Welcome<'a> {
        to: &'a str,
    }
    let outbox = Outbox::temporary().unwrap();
    let good = Item::json(TOPIC, &Welcome { to: "阿达" }).unwrap();
    let items = [item(r#"{"from": "ada"}"#), good].map(|it| it.order_key("ada"));
    let (ids, mut sent_to) = (outbox.enqueue_all(items).unwrap(), String::new());
    let handled = outbox.run_due(TOPIC, |delivery| match delivery.json::<Welcome>() {
        Ok(welcome) => {
            sent_to.push_str(welcome.to);
            Outcome::Done
        }
        Err(error) => error.into(),
    });
    assert_eq!((handled.unwrap(), &*sent_to), (2, "阿达"));
    let bad = record(&outbox, ids[0]);
    assert_eq!((bad.state, bad.attempts), (State::Failed, 1));
    assert!(bad.error.unwrap().contains("missing field `to`"));

    let keyed_by_pairs = HashMap::from([((1, 2), 3)]);
    let error = Item::json(TOPIC, &keyed_by_pairs).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Invalid);
}

#[test]
#[should_panic(expected = "the wrong payload")]
fn failed_assertion_in_a_handler_fails_its_test() {
    let outbox = Outbox::temporary().unwrap();
    outbox.enqueue(item("tea")).unwrap();
    let _ = outbox.run_due(TOPIC, |_| panic!("the wrong payload"));
}

#[tokio::test]
#[should_panic(expected = "the wrong payload")]
async fn failed_assertion_in_an_async_handler_fails_its_test() {
    let outbox = Outbox::temporary().unwrap();
    outbox.enqueue_async(item("tea")).await.unwrap();
    let handler = |_| async { panic!("the wrong payload") };
    let _ = outbox.dispatcher(TOPIC).run_due_async(handler).await;
}
