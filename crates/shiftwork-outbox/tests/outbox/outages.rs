//! The database fails, and comes back.

use std::time::Duration;

use shiftwork_outbox::{ErrorKind, Item, Outbox, State};
use shiftwork_store::params;
use shiftwork_store::testing::{Cluster, Fault, Proxy, Scratch, eventually};

use crate::process::{Logs, Process};
use crate::support::*;

/// Breaks the database while attempts are running, and checks that intake is refused meanwhile,
/// that no attempt starts, and that afterwards each item has gone out once.
fn survives<T>(location: &str, fail: impl FnOnce() -> T, mend: impl FnOnce(T)) {
    let (outbox, store) = &open(location);
    let (receiver, gate) = (Receiver::default(), Gate::new());
    outbox.enqueue_all((0..40).map(item)).unwrap();
    let settings = quick(outbox).threads(4).lease(Duration::from_secs(2));
    let _dispatcher = settings.start(receiver.gated(&gate)).unwrap();
    receiver.wait_for_calls(4);

    let broken = fail();
    gate.open();
    assert_eq!(outbox.check().unwrap_err().kind(), ErrorKind::Unavailable);
    assert_eq!(
        outbox.enqueue(item("refused")).unwrap_err().kind(),
        ErrorKind::Unavailable
    );
    // On SQLite the two calls above fail in one transaction.
    let of_calls = if outbox.path().is_some() { 1 } else { 2 };
    eventually("the dispatcher meets it", || {
        store.stats().failures > of_calls
    });
    assert_eq!(receiver.calls().len(), 4);

    mend(broken);
    eventually("it is ready", || outbox.check().is_ok());
    outbox.enqueue(item(40)).unwrap();
    wait_until_done(outbox, 41);
    receiver.assert_each_once(41);
}

#[test]
fn sqlite_locked_by_another_program() {
    let scratch = Scratch::sqlite();
    let lock = || {
        let other = rusqlite::Connection::open(scratch.location()).unwrap();
        other.execute_batch("BEGIN IMMEDIATE").unwrap();
        other
    };
    survives(scratch.location(), lock, drop);
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/interop postgres"]
fn postgres_locked_by_another_program() {
    use std::io::{BufRead, BufReader, Write};
    use std::process::{Command, Stdio};

    let scratch = Scratch::postgres();
    let lock = || {
        let mut psql = Command::new("psql");
        psql.args(["-Xqt", scratch.location()])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        let mut psql = psql.spawn().unwrap();
        let sql = b"BEGIN; LOCK outbox_items, shiftwork_receipts; SELECT 'locked';\n";
        psql.stdin.as_mut().unwrap().write_all(sql).unwrap();
        BufReader::new(psql.stdout.as_mut().unwrap())
            .read_line(&mut String::new())
            .unwrap();
        psql
    };
    survives(scratch.location(), lock, |mut psql| drop(psql.wait()));
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/interop postgres"]
fn postgres_crashes_and_restarts() {
    let cluster = Cluster::start(&[]);
    survives(
        cluster.url(),
        || cluster.run("down"),
        |_| drop(cluster.run("up")),
    );
}

fn survives_proxy(fault: Fault) {
    let scratch = Scratch::postgres();
    let proxy = Proxy::start(scratch.location());
    survives(
        proxy.url(),
        || proxy.set(fault),
        |()| proxy.set(Fault::None),
    );
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/interop postgres"]
fn postgres_traffic_is_cut() {
    survives_proxy(Fault::Cut);
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/interop postgres"]
fn postgres_traffic_stalls_silently() {
    survives_proxy(Fault::Stall);
}

/// Fills the database, sends while it is full, and checks that what was acknowledged goes out once.
fn survives_no_room(outbox: &Outbox, make_room: impl FnOnce()) {
    let receiver = Receiver::default();
    // Small enough that PostgreSQL neither compresses it nor stores it apart.
    let padded = |n| Item::new(TOPIC, format!("{n:1500}"));
    let mut stored = 0;
    let refused = (0..500).find_map(|_| {
        let refusal = outbox.enqueue_all((stored..stored + 20).map(padded)).err();
        stored += if refusal.is_none() { 20 } else { 0 };
        refusal
    });
    assert_eq!(refused.expect("it fills up").kind(), ErrorKind::Unavailable);

    let _dispatcher = quick(outbox)
        .threads(32)
        .start(receiver.accepting())
        .unwrap();
    std::thread::sleep(SOON * 25);
    make_room();
    wait_until_done(outbox, stored);
    let mut calls: Vec<u64> = receiver
        .calls()
        .iter()
        .map(|call| call.trim().parse().unwrap())
        .collect();
    calls.sort_unstable();
    assert_eq!(calls, (0..stored).collect::<Vec<_>>());
    eventually("it is ready", || outbox.check().is_ok());
}

#[test]
fn sqlite_runs_out_of_room() {
    let scratch = Scratch::sqlite();
    let (outbox, store) = open(scratch.location());
    let limit = |pages: u32| {
        let sql = format!("PRAGMA max_page_count = {pages}");
        store
            .write(move |tx| tx.execute(&sql, params![]))
            .wait()
            .unwrap();
    };
    limit(100);
    survives_no_room(&outbox, || limit(100_000));
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/interop postgres"]
fn postgres_runs_out_of_room() {
    let cluster = Cluster::start(&["--small"]);
    survives_no_room(&open(cluster.url()).0, || {
        drop(["down", "up"].map(|step| cluster.run(step)))
    });
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/interop postgres"]
fn postgres_behind_pgbouncer_needs_no_session() {
    let cluster = Cluster::start(&[]);
    let (pooled, receiver) = (cluster.run("pool"), Receiver::default());
    let nodes = [(); 2].map(|()| open(&pooled).0);
    let _dispatchers = nodes
        .each_ref()
        .map(|node| quick(node).start(receiver.accepting()).unwrap());
    let (outsider, _) = open(cluster.url());
    for tens in 0..20 {
        nodes[tens % 2]
            .enqueue_all((tens * 10..).take(10).map(item))
            .unwrap();
    }
    wait_until_done(&nodes[0], 200);
    let id = outsider.enqueue(item(200)).unwrap();
    wait_for(&nodes[1], id, State::Done);
    receiver.assert_each_once(201);

    let logs = Logs::new();
    let _node = Process::start(&pooled, &logs, 0);
    eventually("it warns", || {
        logs.read("warnings")
            .contains("notifications do not arrive")
    });
    std::thread::sleep(Duration::from_secs(5));
    assert_eq!(
        logs.read("warnings")
            .matches("notifications do not arrive")
            .count(),
        1
    );
}
