//! A database that fails under load. Intake answers 503, and all resumes with no restart.

use std::process::Command;
use std::time::Duration;

use serde_json::json;
use shiftwork_carrier::simulator::Family;
use shiftwork_store::testing::{Cluster, Fault, Proxy, Scratch};

use crate::audit::Findings;
use crate::client::Client;
use crate::support::{Process, Server, eventually};
use crate::trial::{ENDLESS_LEASE, LEASE, Trial};

/// `strike` starts the outage, and what it returns ends it.
fn outage<Mend: FnOnce()>(
    trial: &mut Trial,
    node: &Server,
    strike: impl FnOnce() -> Mend,
) -> Findings {
    trial.let_through(50);
    let mend = strike();
    eventually("intake to answer 503", || {
        trial.load.run_ahead(2);
        (trial.load.refusals() > 0).then_some(())
    });
    let client = Client::new(&node.url);
    eventually("readiness to fail", || {
        (client.get("/readyz").status == 503).then_some(())
    });
    assert_eq!(client.get("/healthz").status, 200);

    mend();
    eventually("readiness", || {
        (client.get("/readyz").status == 200).then_some(())
    });
    trial.let_through(150);
    trial.audit()
}

/// The node lived, so it knows the answer to every write.
fn assert_undisturbed(findings: &Findings) {
    assert_eq!(
        [findings.unknown, findings.marked, findings.repeated],
        [0; 3]
    );
}

#[test]
#[ignore = "takes a while: run scripts/interop crash"]
fn sqlite_is_locked_by_another_program() {
    let mut trial = Trial::on_sqlite(Family::Smpp, "");
    let node = trial.serve();
    let other = rusqlite::Connection::open(&trial.database).unwrap();
    assert_undisturbed(&outage(&mut trial, &node, || {
        eventually("the lock", || other.execute_batch("BEGIN IMMEDIATE").ok());
        || other.execute_batch("ROLLBACK").unwrap()
    }));
}

#[test]
#[ignore = "needs Linux's prlimit: run scripts/interop crash"]
fn sqlite_runs_out_of_room() {
    let mut trial = Trial::on_sqlite(Family::Cmpp, "");
    // With the signal ignored, a write beyond the limit fails as it would on a full disk.
    let (node, pid) = trial.serve_through("trap '' XFSZ; exec");
    let limit = |bytes: &str| {
        let mut prlimit = Command::new("prlimit");
        prlimit.args(["--pid", &pid, &format!("--fsize={bytes}:")]);
        Process::start(prlimit).wait().success();
    };
    assert_undisturbed(&outage(&mut trial, &node, || {
        limit("100000");
        || limit("unlimited")
    }));
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/interop postgres"]
fn postgres_crashes_and_restarts() {
    let cluster = Cluster::start(&[]);
    let mut trial = Trial::on_postgres(cluster.url(), LEASE);
    let node = trial.serve();
    assert_undisturbed(&outage(&mut trial, &node, || {
        cluster.run("down");
        || drop(cluster.run("up"))
    }));
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/interop postgres"]
fn postgres_behind_pgbouncer_serves_two_nodes() {
    let cluster = Cluster::start(&[]);
    let mut trial = Trial::on_postgres(&cluster.run("pool"), ENDLESS_LEASE);
    let _nodes = [trial.serve(), trial.serve()];
    trial.let_through(200);
    assert_undisturbed(&trial.audit());
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/interop postgres"]
fn postgres_stalls() {
    let database = Scratch::postgres();
    let proxy = Proxy::start(database.location());
    let mut trial = Trial::on_postgres(proxy.url(), LEASE);
    let node = trial.serve();
    assert_undisturbed(&outage(&mut trial, &node, || {
        proxy.set(Fault::Stall);
        || proxy.set(Fault::None)
    }));
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/interop postgres"]
fn postgres_loses_commits_and_their_answers() {
    let database = Scratch::postgres();
    let proxy = Proxy::start(database.location());
    let mut trial = Trial::on_postgres(proxy.url(), LEASE);
    let _node = trial.serve();
    for fault in [Fault::LoseCommit, Fault::LoseCommitAnswer].repeat(10) {
        trial.let_through(10);
        proxy.set(fault);
        eventually("the fault to strike", || proxy.is_healthy().then_some(()));
    }
    assert_undisturbed(&trial.audit());
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/interop postgres"]
fn postgres_is_locked_by_another_program() {
    let database = Scratch::postgres();
    let mut trial = Trial::on_postgres(database.location(), LEASE);
    let node = trial.serve();
    let psql = |sql: &str| {
        let mut psql = Command::new("psql");
        psql.args([database.location(), "-c", sql]);
        Process::start(psql)
    };
    assert_undisturbed(&outage(&mut trial, &node, || {
        // Locking a view locks the tables under it.
        let holder = psql("LOCK sms_history IN EXCLUSIVE MODE; SELECT pg_sleep(300)");
        || {
            let end = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity \
                       WHERE datname = current_database() AND wait_event = 'PgSleep'";
            psql(end).wait().success();
            drop(holder);
        }
    }));
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/interop postgres"]
fn postgres_runs_out_of_room() {
    let cluster = Cluster::start(&["--small"]);
    let mut trial = Trial::on_postgres(cluster.url(), LEASE);
    let node = trial.serve();
    assert_undisturbed(&outage(&mut trial, &node, || {
        // Messages for a later day take up the room, and stay out of the audit.
        let send_at = jiff::Timestamp::now() + Duration::from_secs(86_400);
        let filler = json!({"to": "13700000000", "text": "a".repeat(1500), "send_at": send_at});
        let batch = json!({"messages": vec![filler; 100]});
        let client = Client::new(&node.url);
        let mut statuses = (0..100).map(|_| client.post("/v1/messages/batch", &batch).status);
        assert_eq!(statuses.find(|&status| status != 202), Some(503));
        || drop([cluster.run("down"), cluster.run("up")])
    }));
}
