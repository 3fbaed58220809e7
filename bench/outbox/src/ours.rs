//! The outbox, with an empty handler or one that waits for a receiver.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock, mpsc};
use std::time::{Duration, Instant};

use shiftwork_outbox::seam::{self, QueueKey};
use shiftwork_outbox::{Dispatcher, DispatcherBuilder, Outbox, Outcome};
use shiftwork_store::testing::Scratch;
use shiftwork_store::{Dialect, Store, Tx, params};

pub const TOPIC: &str = "bench";
const NUMBERS: &str =
    "WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < $1)";

/// A database of its own. It is filled by SQL, since that part is not measured.
pub struct Backlog {
    outbox: Outbox,
    store: Store,
    scratch: Scratch,
}

impl Backlog {
    pub fn new(scratch: Scratch) -> Self {
        let store = Store::open(scratch.location()).unwrap();
        Self {
            outbox: Outbox::on(store.clone()).unwrap(),
            store,
            scratch,
        }
    }

    pub fn location(&self) -> &str {
        self.scratch.location()
    }

    /// Adds items that wait.
    pub fn fill(&self, items: u64) {
        const STEP: u64 = 200_000;
        let sql = format!(
            "{NUMBERS} INSERT INTO outbox_items (topic, queue, priority, due, created_at, payload)
             SELECT $2, '', 1, $3, $3, $4 FROM numbers"
        );
        for start in (0..items).step_by(STEP as usize) {
            let (sql, count) = (sql.clone(), STEP.min(items - start));
            let fill = self
                .store
                .write(move |tx| tx.execute(&sql, params![count, TOPIC, tx.now(), &b"{}"[..]]));
            fill.wait().unwrap();
        }
        let queue = QueueKey::default();
        let head = move |tx: &mut Tx| seam::add_heads(tx, TOPIC, [&(queue.clone(), 0)]);
        self.store.write(head).wait().unwrap();
    }

    /// Moves the items that wait to history, as if they had been sent.
    pub fn age(&self) {
        self.execute(
            "INSERT INTO outbox_history
                 (id, topic, state, priority, created_at, finished_at, attempts, possible_duplicate, payload)
             SELECT id, topic, 'done', priority, created_at, created_at, 1, FALSE, payload FROM outbox_items",
        );
        self.empty();
    }

    /// On PostgreSQL, gathers statistics as autovacuum soon would. The peer does the same.
    pub fn analyze(&self) {
        if self.store.dialect() == Dialect::Postgres {
            self.execute("ANALYZE outbox_items");
        }
    }

    /// Works off a fresh backlog of `items`, and returns the rate a second.
    pub fn work_off(&self, items: u64, set: fn(DispatcherBuilder) -> DispatcherBuilder) -> f64 {
        self.empty();
        self.fill(items);
        self.analyze();
        self.work(items, set).1
    }

    /// Handles at least `items`. Returns how many, and the rate a second from the first of them
    /// until all are recorded.
    pub fn work(&self, items: u64, set: fn(DispatcherBuilder) -> DispatcherBuilder) -> (u64, f64) {
        let before = self.unfinished();
        let progress = Arc::new((AtomicU64::new(0), OnceLock::new()));
        let ((finish, finished), seen) = (mpsc::channel(), progress.clone());
        let handler = move |_: &_| {
            seen.1.get_or_init(Instant::now);
            if seen.0.fetch_add(1, Ordering::Relaxed) + 1 == items {
                finish.send(()).unwrap();
            }
            Outcome::Done
        };
        let dispatcher = set(self.outbox.dispatcher(TOPIC)).start(handler).unwrap();
        finished.recv().unwrap();
        dispatcher.stop();
        let seconds = progress.1.get().unwrap().elapsed().as_secs_f64();
        let handled = progress.0.load(Ordering::Relaxed);
        assert_eq!(
            before - self.unfinished(),
            handled,
            "each call ends one item"
        );
        (handled, handled as f64 / seconds)
    }

    /// Works off a fresh backlog with an async handler that takes `receiver`'s time. Returns the
    /// rate a second, from the first call until all are recorded.
    pub fn work_off_async(
        &self,
        items: u64,
        receiver: Duration,
        dispatchers: &[DispatcherBuilder],
    ) -> f64 {
        self.empty();
        self.fill(items);
        self.analyze();
        let progress = Arc::new((AtomicU64::new(0), OnceLock::new()));
        let ((finish, finished), seen) = (mpsc::channel(), progress.clone());
        let handler = move |_| {
            let (seen, finish) = (seen.clone(), finish.clone());
            async move {
                seen.1.get_or_init(Instant::now);
                tokio::time::sleep(receiver).await;
                if seen.0.fetch_add(1, Ordering::Relaxed) + 1 == items {
                    finish.send(()).unwrap();
                }
                Outcome::Done
            }
        };
        let start = |it: &DispatcherBuilder| it.clone().start_async(handler.clone()).unwrap();
        let dispatchers: Vec<_> = dispatchers.iter().map(start).collect();
        finished.recv().unwrap();
        let any = |tx: &mut Tx| tx.query_opt("SELECT 1 FROM outbox_items LIMIT 1", params![]);
        while self.store.read(any).unwrap().is_some() {}
        let seconds = progress.1.get().unwrap().elapsed().as_secs_f64();
        dispatchers.into_iter().for_each(Dispatcher::stop);
        let handled = progress.0.load(Ordering::Relaxed);
        assert_eq!(handled, items, "each item is handled once");
        items as f64 / seconds
    }

    fn unfinished(&self) -> u64 {
        let sql = "SELECT count(*) FROM outbox_items";
        self.store
            .read(|tx| tx.query_one(sql, params![])?.get(0))
            .unwrap()
    }

    fn empty(&self) {
        self.execute("--postgres TRUNCATE outbox_items\n--sqlite DELETE FROM outbox_items");
    }

    fn execute(&self, sql: &'static str) {
        self.store
            .write(move |tx| tx.execute(sql, params![]))
            .wait()
            .unwrap();
    }
}
