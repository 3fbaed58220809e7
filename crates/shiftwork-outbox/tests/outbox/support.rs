//! What the tests share.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use shiftwork::Queue;
use shiftwork_outbox::{Delivery, DispatcherBuilder, Id, Item, Outbox, Outcome, Record, State};
use shiftwork_store::testing::eventually;
use shiftwork_store::{Dialect, Param, Store, Tx};

pub(crate) const TOPIC: &str = "mail";
pub(crate) const SOON: Duration = Duration::from_millis(20);
pub(crate) const HOUR: Duration = Duration::from_secs(3600);
pub(crate) const HOUR_MS: i64 = 3_600_000;

/// An outbox, and the store under it, whose clock a test can step.
pub(crate) fn open(location: &str) -> (Outbox, Store) {
    let store = Store::open(location).unwrap();
    (Outbox::on(store.clone()).unwrap(), store)
}

pub(crate) fn item(text: impl ToString) -> Item {
    Item::new(TOPIC, text.to_string())
}

/// Enqueues items as an application does, with their statements in one transaction of its own.
pub(crate) fn commit_own(store: &Store, items: impl IntoIterator<Item = Item>) {
    let statement = match store.dialect() {
        Dialect::Sqlite => Item::sqlite_statement,
        Dialect::Postgres => Item::postgres_statement,
    };
    let statements = items.into_iter().map(|item| statement(&item).unwrap());
    let statements: Vec<_> = statements.collect();
    let insert = move |tx: &mut Tx| {
        statements.iter().try_for_each(|it| {
            let values: Vec<_> = it.values().map(Param::Bytes).collect();
            tx.send(it.sql(), values).map(drop)
        })
    };
    store.write(insert).wait().unwrap();
}

/// A dispatcher with short timers.
pub(crate) fn quick(outbox: &Outbox) -> DispatcherBuilder {
    outbox
        .dispatcher(TOPIC)
        .poll_every(SOON)
        .backoff(SOON)
        .unknown_after(SOON)
        .revive_every(SOON)
}

pub(crate) fn record(outbox: &Outbox, id: Id) -> Record {
    outbox.get(id).unwrap().unwrap()
}

#[track_caller]
pub(crate) fn wait_for(outbox: &Outbox, id: Id, state: State) -> Record {
    eventually(&format!("item {id} is {state}"), || {
        record(outbox, id).state == state
    });
    record(outbox, id)
}

#[track_caller]
pub(crate) fn wait_for_end(outbox: &Outbox, id: Id) -> Record {
    eventually(&format!("item {id} has ended"), || {
        record(outbox, id).finished_at.is_some()
    });
    record(outbox, id)
}

#[track_caller]
pub(crate) fn wait_until_done(outbox: &Outbox, count: u64) {
    let is_done = || {
        outbox
            .counts(TOPIC)
            .is_ok_and(|counts| counts.done == count)
    };
    eventually(&format!("{count} items are done"), is_done);
}

/// Has a dispatcher see a quick handler, so that it takes items ahead.
pub(crate) fn warm_up(outbox: &Outbox, gate: &Gate) {
    gate.answer(Outcome::Done);
    wait_for(outbox, outbox.enqueue(item("warm")).unwrap(), State::Done);
}

/// Logs every call of its handlers: the payload, with `*` if it was marked as a possible duplicate.
#[derive(Clone, Default)]
pub(crate) struct Receiver(Arc<Mutex<Vec<String>>>);

impl Receiver {
    pub(crate) fn answering<F: Fn(&Delivery) -> Outcome>(
        &self,
        answer: F,
    ) -> impl Fn(&Delivery) -> Outcome + use<F> {
        let log = self.0.clone();
        move |delivery| {
            let mark = if delivery.possible_duplicate() {
                "*"
            } else {
                ""
            };
            log.lock().unwrap().push(format!(
                "{}{mark}",
                String::from_utf8_lossy(delivery.payload())
            ));
            answer(delivery)
        }
    }

    pub(crate) fn accepting(&self) -> impl Fn(&Delivery) -> Outcome + use<> {
        self.answering(|_| Outcome::Done)
    }

    /// Each call waits for its outcome from the queue. Once that is closed, all are done.
    pub(crate) fn gated(&self, gate: &Gate) -> impl Fn(&Delivery) -> Outcome + use<> {
        let outcomes = gate.0.clone();
        self.answering(move |_| {
            outcomes
                .take_timeout(Duration::from_secs(90))
                .unwrap_or(Outcome::Done)
        })
    }

    pub(crate) fn calls(&self) -> Vec<String> {
        self.0.lock().unwrap().clone()
    }

    #[track_caller]
    pub(crate) fn wait_for_calls(&self, count: usize) {
        eventually(&format!("{count} calls are made"), || {
            self.0.lock().unwrap().len() >= count
        });
    }

    /// Checks that each of the items numbered from 0 came once, unmarked.
    #[track_caller]
    pub(crate) fn assert_each_once(&self, count: usize) {
        let mut calls = self.calls();
        calls.sort_by_cached_key(|call| call.parse::<usize>().ok());
        assert_eq!(calls, (0..count).map(|n| n.to_string()).collect::<Vec<_>>());
    }
}

pub(crate) struct Gate(Queue<Outcome>);

impl Gate {
    pub(crate) fn new() -> Self {
        Self(Queue::unbounded())
    }

    pub(crate) fn answer(&self, outcome: Outcome) {
        self.0.put(outcome).unwrap();
    }

    pub(crate) fn open(&self) {
        self.0.close();
    }
}
