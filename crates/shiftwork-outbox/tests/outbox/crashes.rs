//! Processes are killed and frozen under load.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use shiftwork_outbox::{Counts, Outbox, State};
use shiftwork_store::params;
use shiftwork_store::testing::{Scratch, eventually};

use crate::process::{LEASE, Logs, Process, THREADS};
use crate::support::*;

/// Waits until the nodes have sent a random amount more.
fn run_on(logs: &Logs, random: &mut fastrand::Rng) {
    let goal = logs.size("accepted") + random.u64(1..300);
    eventually("more is sent", || logs.size("accepted") >= goal);
    std::thread::sleep(Duration::from_micros(random.u64(..2000)));
}

/// Has a last node send what is left, and checks the promise. Returns the number of repeats.
fn finish_and_check(location: &str, logs: &Logs) -> usize {
    let ((outbox, store), last) = (open(location), Process::start(location, logs, 0));
    eventually("all is done", || {
        let mut counts = outbox.counts(TOPIC).unwrap();
        counts.done = 0;
        counts == Counts::default()
    });
    last.finish();
    assert!(
        store
            .read(|tx| tx.query("SELECT id FROM outbox_items", params![]))
            .unwrap()
            .is_empty()
    );

    let done = outbox.list(TOPIC, State::Done, None, usize::MAX).unwrap();
    let done: HashMap<_, _> = done
        .into_iter()
        .map(|item| (item.id.to_string(), item))
        .collect();
    for (id, payload) in lines(&logs.read("acknowledged")) {
        assert_eq!(done[id].payload, payload.as_bytes(), "item {id}");
    }
    let accepted = logs.read("accepted");
    let (mut seen, mut unmarked, mut repeats) = (HashSet::new(), HashSet::new(), 0);
    for (id, is_marked) in lines(&accepted) {
        // A frozen node's first copy may arrive after the marked one.
        assert!(
            is_marked == "true" || unmarked.insert(id),
            "item {id} came twice unmarked"
        );
        if !seen.insert(id) {
            assert!(
                done[id].possible_duplicate,
                "history hides the repeat of item {id}"
            );
            repeats += 1;
        }
    }
    assert!(
        done.keys().all(|id| seen.contains(id.as_str())),
        "an item is done that never arrived"
    );
    repeats
}

fn lines(log: &str) -> impl Iterator<Item = (&str, &str)> {
    log.lines().map(|line| line.split_once(' ').unwrap())
}

#[test]
fn sqlite_killed_at_100_random_points() {
    let (scratch, logs, mut random) = (Scratch::sqlite(), Logs::new(), fastrand::Rng::with_seed(8));
    let outbox = Outbox::open(scratch.location()).unwrap();
    let mut interrupted = 0;
    for _ in 0..100 {
        let node = Process::start(scratch.location(), &logs, 10_000);
        run_on(&logs, &mut random);
        drop(node);
        let sending = outbox.counts(TOPIC).unwrap().sending;
        assert!(
            sending <= THREADS as u64,
            "a crash leaves at most one attempt a thread open"
        );
        interrupted += sending;
    }
    assert!(interrupted > 0 && finish_and_check(scratch.location(), &logs) > 0);
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/interop postgres"]
fn postgres_three_nodes_killed_at_100_random_points_and_one_frozen() {
    let (scratch, logs, mut random) = (
        Scratch::postgres(),
        Logs::new(),
        fastrand::Rng::with_seed(8),
    );
    let start = || Process::start(scratch.location(), &logs, 10_000);
    let mut nodes = [start(), start(), start()];
    for kill in 0..100 {
        run_on(&logs, &mut random);
        if kill % 40 == 20 {
            nodes[0].signal("STOP");
            std::thread::sleep(LEASE * 2);
            run_on(&logs, &mut random);
            nodes[0].signal("CONT");
        }
        nodes[random.usize(1..3)] = start();
    }
    drop(nodes);
    assert!(finish_and_check(scratch.location(), &logs) > 0);
}

#[test]
#[ignore = "needs strace: run scripts/interop postgres"]
fn strace_shows_a_sync_before_every_acknowledgement() {
    let (scratch, logs) = (Scratch::sqlite(), Logs::new());
    let trace = logs.path("trace").display().to_string();
    let calls = "trace=pwrite64,write,fsync,fdatasync";
    let strace = [
        "strace",
        "--seccomp-bpf",
        "-f",
        "-y",
        "-s",
        "4096",
        "-e",
        calls,
        "-o",
        &trace,
    ];
    Process::start_under(&strace, scratch.location(), &logs, 50).finish();

    let (trace, acknowledged) = (logs.read("trace"), logs.read("acknowledged"));
    // Most of a page is zeros.
    let trace = trace.replace(&"\\0".repeat(16), "");
    let calls: Vec<_> = trace.lines().collect();
    let find = |from: usize, parts: &[&str]| {
        let found = calls[from..]
            .iter()
            .position(|call| parts.iter().all(|part| call.contains(part)));
        from + found.unwrap_or_else(|| panic!("no call with {parts:?}"))
    };
    assert_eq!(lines(&acknowledged).count(), 100);
    for (_, payload) in lines(&acknowledged) {
        let written = find(0, &["pwrite64(", "-wal>", payload]);
        let sync = find(written, &["sync(", "-wal>"]);
        // When another thread's call comes between, strace gives the result on a later line.
        let thread = calls[sync].split_inclusive(' ').next().unwrap();
        let synced =
            (sync..).find(|&at| calls[at].starts_with(thread) && calls[at].ends_with("= 0"));
        assert!(
            synced.unwrap() < find(0, &["write(", "acknowledged>", payload]),
            "{payload}"
        );
    }
}
