//! Handlers that run as tasks on the user's runtime.

use std::collections::HashSet;
use std::future::pending;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use shiftwork_outbox::{Delivery, ErrorKind, Outbox, Outcome, Priority, State, WhenUnknown};
use shiftwork_store::on_both_stores;
use shiftwork_store::testing::eventually;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::{Barrier, Semaphore, mpsc};

use crate::support::*;

on_both_stores!(
    hundreds_run_at_once_on_one_thread,
    attempt_that_times_out_is_dropped_and_then_repeated_with_a_mark,
    dropped_runtime_loses_nothing,
);

/// It has no timers, which the outbox must do without.
fn one_thread() -> Runtime {
    Builder::new_current_thread().build().unwrap()
}

fn two_threads() -> Runtime {
    let mut builder = Builder::new_multi_thread();
    builder.worker_threads(2).build().unwrap()
}

/// Keeps the runtime going while `wait` blocks.
fn meanwhile<T: Send>(runtime: &Runtime, wait: impl FnOnce() -> T + Send) -> T {
    let (alive, mut ended) = mpsc::channel::<()>(1);
    std::thread::scope(|scope| {
        let waiter = scope.spawn(move || (wait(), drop(alive)).0);
        runtime.block_on(ended.recv());
        waiter.join().unwrap()
    })
}

/// Logs each call, which then waits for a permit.
fn held(
    receiver: &Receiver,
    permits: &Arc<Semaphore>,
) -> impl Fn(Delivery) -> std::pin::Pin<Box<dyn Future<Output = Outcome> + Send>> + use<> {
    let (log, permits) = (receiver.accepting(), permits.clone());
    move |delivery| {
        let (outcome, permits) = (log(&delivery), permits.clone());
        Box::pin(async move {
            permits.acquire().await.unwrap().forget();
            outcome
        })
    }
}

fn hundreds_run_at_once_on_one_thread(location: &str) {
    let ((outbox, _), runtime) = (open(location), one_thread());
    let _inside = runtime.enter();
    outbox.enqueue_all((0..1000).map(item)).unwrap();
    // No call ends until 500 have begun.
    let seen = Arc::new((Barrier::new(500), Mutex::new((0, 0, HashSet::new()))));
    let (receiver, for_handler) = (Receiver::default(), seen.clone());
    let log = receiver.accepting();
    let handler = move |delivery| {
        let (outcome, seen) = (log(&delivery), for_handler.clone());
        async move {
            {
                let (running, most, threads) = &mut *seen.1.lock().unwrap();
                *running += 1;
                *most = (*running).max(*most);
                threads.insert(std::thread::current().id());
            }
            seen.0.wait().await;
            seen.1.lock().unwrap().0 -= 1;
            outcome
        }
    };
    let settings = quick(&outbox).concurrency(500).queue_capacity(500);
    let dispatcher = settings.start_async(handler).unwrap();
    meanwhile(&runtime, || wait_until_done(&outbox, 1000));
    runtime.block_on(dispatcher.stop_async());

    receiver.assert_each_once(1000);
    let this_thread = HashSet::from([std::thread::current().id()]);
    assert_eq!(*seen.1.lock().unwrap(), (0, 500, this_thread));
}

fn attempt_that_times_out_is_dropped_and_then_repeated_with_a_mark(location: &str) {
    let ((outbox, _), runtime) = (open(location), one_thread());
    let _inside = runtime.enter();
    let id = outbox.enqueue(item("slow")).unwrap();
    let (receiver, only_one) = (Receiver::default(), Arc::new(Semaphore::new(1)));
    let log = receiver.accepting();
    let handler = move |delivery: Delivery| {
        let (outcome, alone) = (log(&delivery), only_one.clone().try_acquire_owned());
        async move {
            let _alone = alone.expect("the first attempt is gone");
            match delivery.attempt() {
                1 => pending().await,
                _ => outcome,
            }
        }
    };
    let settings = quick(&outbox).timeout(SOON).when_unknown(WhenUnknown::Hold);
    let _dispatcher = settings.start_async(handler).unwrap();
    let unknown = meanwhile(&runtime, || wait_for(&outbox, id, State::Unknown));
    assert_eq!(unknown.error.unwrap(), "the handler timed out after 20ms");

    assert!(outbox.retry(id).unwrap());
    meanwhile(&runtime, || receiver.wait_for_calls(2));
    assert_eq!(receiver.calls(), ["slow", "slow*"]);
    // `retry` counts the attempts anew, so this one times out too.
    let again = meanwhile(&runtime, || wait_for(&outbox, id, State::Unknown));
    assert_eq!(again.error.unwrap(), "the handler timed out after 20ms");
}

fn dropped_runtime_loses_nothing(location: &str) {
    let (outbox, _) = open(location);
    for (round, runtime) in [one_thread(), two_threads()].into_iter().enumerate() {
        let (receiver, permits) = (Receiver::default(), Arc::new(Semaphore::new(1)));
        let settings = quick(&outbox).concurrency(2).queue_capacity(100);
        let start = async { settings.start_async(held(&receiver, &permits)).unwrap() };
        // It outlives the runtime, and on SQLite must not keep the topic from the next.
        let _dispatcher = runtime.block_on(start);
        meanwhile(&runtime, || {
            wait_for(&outbox, outbox.enqueue(item("warm")).unwrap(), State::Done);
            outbox.enqueue_all((0..4).map(item)).unwrap();
            receiver.wait_for_calls(3);
        });
        drop(runtime);

        let next = Receiver::default();
        let _next = quick(&outbox).start(next.accepting()).unwrap();
        wait_until_done(&outbox, 5 * (round as u64 + 1));
        let mut calls = next.calls();
        calls.sort();
        // A task may take a freed slot while the runtime shuts down, so 2 and 3 may have begun.
        let begun = receiver.calls();
        let marked_if_begun = |it: &str| match begun.contains(&it.to_owned()) {
            true => format!("{it}*"),
            false => it.to_owned(),
        };
        assert_eq!(calls, ["0", "1", "2", "3"].map(marked_if_begun));
    }
}

#[test]
fn stop_async_waits_for_attempts_and_starts_no_more() {
    let (outbox, runtime) = (Outbox::temporary().unwrap(), one_thread());
    let _inside = runtime.enter();
    let (receiver, permits) = (Receiver::default(), Arc::new(Semaphore::new(0)));
    outbox.enqueue_all((0..5).map(item)).unwrap();
    let settings = quick(&outbox).concurrency(2);
    let dispatcher = settings.start_async(held(&receiver, &permits)).unwrap();
    meanwhile(&runtime, || receiver.wait_for_calls(2));

    let stopped = dispatcher.stop_async();
    permits.add_permits(5);
    runtime.block_on(stopped);
    let counts = outbox.counts(TOPIC).unwrap();
    assert_eq!((counts.done, counts.queued, counts.sending), (2, 3, 0));
}

#[test]
fn stop_async_ends_a_handler_that_hangs_at_its_timeout() {
    let (outbox, runtime) = (Outbox::temporary().unwrap(), one_thread());
    let _inside = runtime.enter();
    let (receiver, permits) = (Receiver::default(), Arc::new(Semaphore::new(0)));
    let id = outbox.enqueue(item("hangs")).unwrap();
    let settings = quick(&outbox).timeout(SOON).when_unknown(WhenUnknown::Hold);
    let dispatcher = settings.start_async(held(&receiver, &permits)).unwrap();
    meanwhile(&runtime, || receiver.wait_for_calls(1));
    runtime.block_on(dispatcher.stop_async());
    assert_eq!(record(&outbox, id).state, State::Unknown);
}

#[test]
fn blocking_stop_and_drop_never_hold_up_the_runtime() {
    let ways: [fn(_); 2] = [shiftwork_outbox::Dispatcher::stop, drop];
    for (end, is_in_a_task) in [false, true]
        .into_iter()
        .flat_map(|it| ways.map(|end| (end, it)))
    {
        let outbox = Outbox::temporary().unwrap();
        let runtime = if is_in_a_task {
            two_threads()
        } else {
            one_thread()
        };
        let _inside = runtime.enter();
        let (receiver, permits) = (Receiver::default(), Arc::new(Semaphore::new(0)));
        let id = outbox.enqueue(item("held")).unwrap();
        let settings = quick(&outbox).timeout(Duration::MAX);
        let dispatcher = settings.start_async(held(&receiver, &permits)).unwrap();
        meanwhile(&runtime, || receiver.wait_for_calls(1));

        match is_in_a_task {
            true => runtime
                .block_on(runtime.spawn(async move { end(dispatcher) }))
                .unwrap(),
            false => end(dispatcher),
        }
        permits.add_permits(1);
        meanwhile(&runtime, || wait_for(&outbox, id, State::Done));
    }
}

#[test]
fn blocking_stop_waits_where_the_runtime_goes_on_without_it() {
    let (outbox, runtime) = (Outbox::temporary().unwrap(), two_threads());
    let _inside = runtime.enter();
    let (receiver, permits) = (Receiver::default(), Arc::new(Semaphore::new(0)));
    let id = outbox.enqueue(item("held")).unwrap();
    let dispatcher = quick(&outbox)
        .start_async(held(&receiver, &permits))
        .unwrap();
    receiver.wait_for_calls(1);
    permits.add_permits(1);
    dispatcher.stop();
    assert_eq!(record(&outbox, id).state, State::Done);
}

#[test]
fn stop_async_frees_the_runtime_for_a_blocking_handler_that_needs_it() {
    let (outbox, runtime) = (Outbox::temporary().unwrap(), one_thread());
    let id = outbox.enqueue(item("bridged")).unwrap();
    let (receiver, handle) = (Receiver::default(), runtime.handle().clone());
    let bridge = move |_: &_| {
        handle
            .block_on(handle.spawn(async { Outcome::Done }))
            .unwrap()
    };
    let dispatcher = quick(&outbox).start(receiver.answering(bridge)).unwrap();
    receiver.wait_for_calls(1);
    runtime.block_on(dispatcher.stop_async());
    assert_eq!(record(&outbox, id).state, State::Done);
}

#[test]
fn panic_is_an_unknown_outcome_and_frees_its_slot() {
    let (outbox, runtime) = (Outbox::temporary().unwrap(), two_threads());
    let _inside = runtime.enter();
    let ids = outbox
        .enqueue_all(["call", "future", "fine"].map(item))
        .unwrap();
    let handler = |delivery: Delivery| {
        assert!(delivery.payload() != b"call", "in the call");
        async move {
            tokio::task::yield_now().await;
            assert!(delivery.payload() != b"future", "in the future");
            Outcome::Done
        }
    };
    let settings = quick(&outbox)
        .concurrency(1)
        .when_unknown(WhenUnknown::Hold);
    let _dispatcher = settings.start_async(handler).unwrap();
    wait_for(&outbox, ids[2], State::Done);
    for (id, place) in ids.into_iter().zip(["in the call", "in the future"]) {
        let error = wait_for(&outbox, id, State::Unknown).error.unwrap();
        assert_eq!(error, format!("the handler panicked: {place}"));
    }
}

#[test]
fn urgent_item_overtakes_those_that_wait_in_memory() {
    let (outbox, runtime) = (Outbox::temporary().unwrap(), two_threads());
    let _inside = runtime.enter();
    let (receiver, permits) = (Receiver::default(), Arc::new(Semaphore::new(1)));
    let settings = quick(&outbox).concurrency(1).queue_capacity(100);
    let _dispatcher = settings.start_async(held(&receiver, &permits)).unwrap();
    wait_for(&outbox, outbox.enqueue(item("warm")).unwrap(), State::Done);
    outbox.enqueue_all(["first", "second"].map(item)).unwrap();
    receiver.wait_for_calls(2);
    for next in [item("urgent").priority(Priority::Urgent), item("last")] {
        // Once the last is claimed, the one before has surely reached the queue.
        wait_for(&outbox, outbox.enqueue(next).unwrap(), State::Sending);
    }
    permits.add_permits(4);
    eventually("all are sent", || receiver.calls().len() == 5);
    assert_eq!(
        receiver.calls(),
        ["warm", "first", "urgent", "second", "last"]
    );
}

#[test]
fn settings_that_cannot_work_are_refused() {
    let (outbox, runtime) = (Outbox::temporary().unwrap(), one_thread());
    let done = |_| async { Outcome::Done };
    let outside = quick(&outbox).start_async(done);
    let _inside = runtime.enter();
    for (started, cause) in [
        (outside, "inside a tokio runtime"),
        (
            quick(&outbox).concurrency(0).start_async(done),
            "concurrency",
        ),
        (
            quick(&outbox).concurrency(10_001).start_async(done),
            "concurrency",
        ),
        (
            quick(&outbox).timeout(Duration::ZERO).start_async(done),
            "timeout",
        ),
        (
            quick(&outbox).timeout(HOUR).start(|_| Outcome::Done),
            "cannot be interrupted",
        ),
    ] {
        let error = started.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Invalid);
        assert!(error.to_string().contains(cause), "{error}");
    }
}
