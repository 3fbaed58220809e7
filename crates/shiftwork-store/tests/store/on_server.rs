//! What is particular to PostgreSQL.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Barrier};

use shiftwork_store::testing::{Cluster, Fault, Proxy, Scratch, eventually};
use shiftwork_store::{ErrorKind, Store, Via, params};

use crate::{ADD, add, add_retrying, notes, open};

#[test]
#[ignore = "needs PostgreSQL: run scripts/interop postgres"]
fn postgres_commit_in_doubt_happens_exactly_once() {
    let scratch = Scratch::postgres();
    let proxy = Proxy::start(scratch.location());
    let store = open(proxy.url());
    let faults = [
        Fault::LoseCommit,
        Fault::LoseCommitAnswer,
        Fault::LoseCommit,
    ];
    for (n, fault) in faults.into_iter().enumerate() {
        proxy.set(fault);
        // A second run after a commit would break the table's constraint.
        assert_eq!(add_retrying(&store, &n.to_string()).wait().unwrap(), 1);
        assert!(proxy.is_healthy(), "the fault has happened");
    }
    assert_eq!(notes(&store), ["0", "1", "2"]);
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/interop postgres"]
fn postgres_deadlock_is_run_again() {
    let scratch = Scratch::postgres();
    let (stores, both) = (
        [open(scratch.location()), open(scratch.location())],
        Arc::new(Barrier::new(2)),
    );
    let runs = Arc::new(AtomicUsize::new(0));
    let writes = [(0, "a", "b"), (1, "b", "a")].map(|(at, first, second)| {
        let (both, runs) = (both.clone(), runs.clone());
        stores[at].write(move |tx| {
            tx.lock([first])?;
            tx.query("SELECT 1", params![])?;
            if runs.fetch_add(1, Ordering::SeqCst) < 2 {
                both.wait();
            }
            tx.lock([second])?;
            tx.execute(ADD, params![first])
        })
    });
    assert_eq!(writes.map(|write| write.wait().unwrap()), [1, 1]);
    assert!(runs.load(Ordering::SeqCst) > 2);
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/interop postgres"]
fn postgres_hints_cross_processes_again_after_a_lost_connection() {
    let scratch = Scratch::postgres();
    let (listener, speaker) = (open(scratch.location()), open(scratch.location()));
    let heard = Arc::new(AtomicUsize::new(0));
    let counter = heard.clone();
    let _subscription = listener.listen("news", move || {
        counter.fetch_add(1, Ordering::SeqCst);
    });
    for round in [0, 2] {
        eventually("it has connected", || {
            heard.load(Ordering::SeqCst) == round + 1
        });
        let speak = speaker.write(|tx| {
            tx.notify("news");
            Ok(())
        });
        speak.wait().unwrap();
        eventually("it has heard", || heard.load(Ordering::SeqCst) == round + 2);
        let cut = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity
                   WHERE datname = current_database() AND query = 'LISTEN shiftwork'";
        speaker.read(|tx| tx.query(cut, params![])).unwrap();
    }
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/interop postgres"]
fn postgres_commits_are_synced_whatever_the_default() {
    let scratch = Scratch::postgres();
    let store = open(&format!(
        "{}?options=-c%20synchronous_commit%3Doff",
        scratch.location()
    ));
    let show = |tx: &mut shiftwork_store::Tx<'_>| {
        tx.query_one("SHOW synchronous_commit", params![])?
            .get::<String>(0)
    };
    assert_eq!(store.read(show).unwrap(), "off");
    assert_eq!(store.write(show).wait().unwrap(), "on");
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/interop postgres"]
fn postgres_tls_checks_what_each_mode_promises() {
    let cluster = Cluster::start(&["--tls"]);
    let ours = format!("sslrootcert={}/ca.pem", cluster.folder());
    let other = format!("sslrootcert={}/other.pem", cluster.folder());
    // The certificate names localhost, and not its address.
    let by_address = |query: &str| format!("{}?{query}", cluster.url());
    let by_name = |query: &str| {
        by_address(&format!("hostaddr=127.0.0.1&{query}")).replace("@127.0.0.1", "@localhost")
    };
    for url in [
        cluster.url().to_owned(),
        by_address("sslmode=require&channel_binding=require"),
        by_address(&format!("sslmode=verify-ca&{ours}")),
        by_name(&format!("sslmode=verify-full&{ours}")),
    ] {
        add(&open(&url), &url).wait().unwrap();
    }
    for (url, cause) in [
        (by_address("sslmode=disable"), "no encryption"),
        (
            by_address(&format!("sslmode=verify-full&{ours}")),
            "not valid for name",
        ),
        (
            by_name(&format!("sslmode=require&{other}")),
            "UnknownIssuer",
        ),
        (by_name("sslmode=verify-full"), "UnknownIssuer"),
        (
            cluster.url().replace("//postgres:", "//postgres:wrong"),
            "password authentication",
        ),
    ] {
        let error = Store::open(&url).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Invalid, "{error}");
        assert!(error.to_string().contains(cause), "{error}");
    }
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/interop postgres"]
fn postgres_outage_fails_a_crowd_of_writes_without_a_timeout_for_each() {
    const CROWD: u64 = 120;
    let scratch = Scratch::postgres();
    let proxy = Proxy::start(scratch.location());
    let store = open(proxy.url()).via(Via::Pool);
    proxy.set(Fault::Stall);
    for write in Vec::from_iter((0..CROWD).map(|n| add(&store, &n.to_string()))) {
        assert_eq!(write.wait().unwrap_err().kind(), ErrorKind::Unavailable);
    }
    assert!(store.stats().failures < CROWD / 4, "{:?}", store.stats());

    proxy.set(Fault::None);
    eventually("a write", || add(&store, "later").wait().is_ok());
}
