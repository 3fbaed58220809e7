//! The bare outbox working off a backlog with an empty handler or an async one. Every commit is synced.
//!
//! The rows on PostgreSQL need a cluster and graphile-worker, which `bench/outbox/run` provides.

mod distant;
mod ours;
mod plain;

use std::cell::RefCell;
use std::process::Command;

use harness::{Bench, Metric, Program, Row};
use shiftwork_outbox::DispatcherBuilder;
use shiftwork_store::testing::Scratch;

use crate::ours::Backlog;

const RATE: Metric = Metric::higher("items", "k/s");
const WORKERS: usize = 24;
const QUEUE: usize = 500;

fn main() {
    let mut bench = Bench::from_args();
    beside_a_plain_loop(&mut bench);
    with_large_tables(&mut bench, "sqlite", Scratch::sqlite);
    if std::env::var_os("SHIFTWORK_TEST_POSTGRES").is_some() {
        beside_graphile_worker(&mut bench);
        distant::measure(&mut bench);
        with_large_tables(&mut bench, "postgres", Scratch::postgres);
    } else {
        eprintln!("The rows on PostgreSQL are left out: run bench/outbox/run for them.");
    }
    bench.finish();
}

/// A number of items, cut down for the pass that checks only correctness.
fn sized(bench: &Bench, items: u64) -> u64 {
    if bench.quick() { items / 100 } else { items }
}

fn beside_a_plain_loop(bench: &mut Bench) {
    let (backlog, items) = (Backlog::new(Scratch::sqlite()), sized(bench, 30_000));
    let ours = |set| [backlog.work_off(items, set) / 1e3];
    let row = Row::new("sqlite/backlog", [RATE])
        .contender("64 threads", |_| ours(|it| it.threads(64)))
        .contender("4 threads, 60 queued", |_| ours(|it| it.queue_capacity(60)))
        .contender("4 threads, 500 queued", |_| {
            ours(|it| it.queue_capacity(QUEUE))
        })
        .contender("plain loop", |_| {
            [plain::work_off(items / 30).unwrap() / 1e3]
        });
    let measured = bench.measure(row);
    for name in [
        "64 threads",
        "4 threads, 60 queued",
        "4 threads, 500 queued",
    ] {
        let ratio = measured.ratio(RATE, name, &["plain loop"]);
        bench.at_least(format!("SQLite, {name} / plain loop"), ratio, 20.0);
    }
}

fn beside_graphile_worker(bench: &mut Bench) {
    const NAME: &str = "postgres/backlog";
    if !bench.wants(NAME) {
        return;
    }
    let (backlog, items) = (Backlog::new(Scratch::postgres()), sized(bench, 30_000));
    let ours = |items, set| [backlog.work_off(items, set) / 1e3];
    let (theirs, script) = (
        Scratch::postgres(),
        concat!(env!("CARGO_MANIFEST_DIR"), "/graphile/peer.js"),
    );
    let mut node = Command::new("node");
    let peer = Program::start(node.args([script, theirs.location(), &WORKERS.to_string()]));
    let peer = RefCell::new(peer.expect("cannot start node"));
    let graphile = |jobs: u64, queue: usize| {
        let [seconds] = peer.borrow_mut().ask(&format!("{jobs} {queue}"));
        [jobs as f64 / seconds / 1e3]
    };
    let same_terms = |it| queued(it).repeat_safe(true).history(false);
    let row = Row::new(NAME, [RATE])
        .contender("repeat-safe, no history, 500 queued", |_| {
            ours(items, same_terms)
        })
        .contender("full guarantees, 500 queued", |_| ours(items, queued))
        .contender("full guarantees, no queue", |_| {
            ours(items / 3, |it| it.threads(WORKERS))
        })
        .contender("graphile-worker, batched", |_| graphile(items, QUEUE))
        .contender("graphile-worker, unbatched", |_| graphile(items / 10, 0));
    let measured = bench.measure(row);
    for (name, target) in [
        ("repeat-safe, no history, 500 queued", 1.2),
        ("full guarantees, 500 queued", 0.5),
        ("full guarantees, no queue", 0.5),
    ] {
        let ratio = measured.ratio(RATE, name, &["graphile-worker, batched"]);
        bench.at_least(
            format!("PostgreSQL, {name} / graphile-worker batched"),
            ratio,
            target,
        );
    }
}

fn queued(settings: DispatcherBuilder) -> DispatcherBuilder {
    settings.threads(WORKERS).queue_capacity(QUEUE)
}

fn with_large_tables(bench: &mut Bench, database: &str, scratch: fn() -> Scratch) {
    let name = format!("{database}/large-tables");
    if !bench.wants(&name) {
        return;
    }
    let [large, small] = [1_000_000, 100_000].map(|rows| {
        let backlog = Backlog::new(scratch());
        backlog.fill(sized(bench, rows));
        backlog.age();
        backlog.fill(sized(bench, rows));
        backlog.analyze();
        backlog
    });
    let items = sized(bench, 20_000);
    let round = |backlog: &Backlog| {
        let (handled, rate) = backlog.work(items, queued);
        backlog.fill(handled);
        [rate / 1e3]
    };
    let row = Row::new(&name, [RATE])
        .contender("1M waiting, 1M in history", |_| round(&large))
        .contender("100,000 of each", |_| round(&small));
    let ratio = bench
        .measure(row)
        .ratio(RATE, "1M waiting, 1M in history", &["100,000 of each"]);
    bench.at_least(format!("{database}: 1M rows / 100,000"), ratio, 0.7);
}
