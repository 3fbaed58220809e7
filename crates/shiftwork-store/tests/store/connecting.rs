//! Reaching PostgreSQL wherever `psql` does.

use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use shiftwork_store::testing::{Cluster, Scratch, eventually};
use shiftwork_store::{ErrorKind, Store, params};

use crate::{add, add_retrying, notes, open};

/// Runs `sql` through libpq, and gives what it printed.
#[track_caller]
fn psql(url: &str, sql: &str) -> String {
    let arguments = ["-XAtw", "--dbname", url, "--command", sql];
    let output = Command::new("psql").args(arguments).output().unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{errors}");
    String::from_utf8(output.stdout).unwrap().trim().into()
}

#[track_caller]
fn assert_both_connect(url: &str) {
    psql(url, "SELECT 1");
    add(&open(url), url).wait().unwrap();
}

#[track_caller]
fn assert_refused(url: &str, remedy: &str) {
    let error = Store::open(url).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Invalid, "{error}");
    assert!(error.to_string().contains(remedy), "{error}");
}

fn by_name(cluster: &Cluster, query: &str) -> String {
    let query = query.replace('~', cluster.folder());
    format!(
        "{}?host=localhost&hostaddr=127.0.0.1&{query}",
        cluster.url()
    )
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/interop postgres"]
fn postgres_second_host_is_tried_when_the_first_never_answers() {
    let scratch = Scratch::postgres();
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let both = format!("@{},", silent.local_addr().unwrap());
    let url = scratch.location().replace('@', &both);
    assert_both_connect(&format!(
        "{url}?target_session_attrs=read-write&connect_timeout=2"
    ));
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/interop postgres"]
fn postgres_parameters_of_libpq_are_accepted() {
    let scratch = Scratch::postgres();
    assert_both_connect(&format!(
        "{}?target_session_attrs=primary&gssencmode=disable&keepalives_count=3&client_encoding=UTF8",
        scratch.location()
    ));
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/interop postgres"]
fn postgres_password_may_be_in_a_private_file() {
    let scratch = Scratch::postgres();
    let (login, server) = scratch.location().split_once('@').unwrap();
    let (user, password) = login.rsplit_once(':').unwrap();
    let folder = Scratch::sqlite();
    let file = folder.location();
    std::fs::write(file, format!("127.0.0.1:*:*:postgres:{password}\n")).unwrap();
    let url = format!("{user}@{server}?passfile={file}");

    std::fs::set_permissions(file, PermissionsExt::from_mode(0o644)).unwrap();
    assert_refused(&url, "password");
    std::fs::set_permissions(file, PermissionsExt::from_mode(0o600)).unwrap();
    assert_both_connect(&url);
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/interop postgres"]
fn postgres_self_signed_certificate_is_its_own_root() {
    let cluster = Cluster::start(&["--self"]);
    for mode in ["require", "verify-ca", "verify-full"] {
        assert_both_connect(&by_name(
            &cluster,
            &format!("sslmode={mode}&sslrootcert=~/server.pem"),
        ));
    }
    let full = by_name(&cluster, "sslmode=verify-full&sslrootcert=~/server.pem");
    assert_refused(&full.replace("localhost", "other.test"), "subjectAltName");
    assert_refused(&by_name(&cluster, "sslrootcert=~/other.pem"), "sslrootcert");

    // Only now may `prefer` do without TLS, and not because a certificate has failed its check.
    let rules = format!("{}/data/pg_hba.conf", cluster.folder());
    std::fs::write(rules, "hostnossl all all 127.0.0.1/32 scram-sha-256\n").unwrap();
    cluster.run("down");
    cluster.run("up");
    assert_both_connect(cluster.url());
    assert_refused(&by_name(&cluster, "sslmode=require"), "pg_hba.conf");
    assert_refused(&by_name(&cluster, "sslrootcert=~/other.pem"), "sslrootcert");
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/interop postgres"]
fn postgres_version_1_certificates_work_or_name_what_to_change() {
    let cluster = Cluster::start(&["--v1"]);
    // libpq wants a key that belongs to whoever runs it.
    let [theirs, ours] = ["client.key", "own.key"].map(|it| format!("{}/{it}", cluster.folder()));
    std::fs::copy(theirs, ours).unwrap();
    let url = |query| {
        by_name(
            &cluster,
            &format!("sslcert=~/client.pem&sslkey=~/own.key{query}"),
        )
    };
    assert_both_connect(&url(""));
    assert_both_connect(&url("&sslmode=require&ssl_max_protocol_version=TLSv1.2"));
    assert_refused(
        &url("&sslmode=verify-ca&sslrootcert=~/ca.pem"),
        "X.509 version 3",
    );
    open(&url("&sslmode=verify-full&sslrootcert=~/server.pem"));
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/interop postgres"]
fn postgres_backends_do_not_pile_up_while_a_standby_is_away() {
    let cluster = Cluster::start(&[]);
    let url = cluster.url();
    let set_standby = |name: &str| {
        psql(
            url,
            &format!("ALTER SYSTEM SET synchronous_standby_names = '{name}'"),
        );
        psql(url, "SELECT pg_reload_conf()");
    };
    let waiting = |event: &str| {
        psql(
            url,
            &format!("SELECT count(*) FROM pg_stat_activity WHERE wait_event = '{event}'"),
        )
    };
    let store = open(url);
    set_standby("away");
    let mut notes_so_far = 0..;
    eventually("a commit waits for the standby", || {
        let text = notes_so_far.next().unwrap().to_string();
        add(&store, &text).wait().is_err()
    });
    let stuck = waiting("SyncRep");

    for text in ["refused", "refused too"] {
        let error = add(&store, text).wait().unwrap_err();
        assert!(
            error.is_unavailable() && error.to_string().contains("standby"),
            "{error}"
        );
    }
    assert_eq!((&*stuck, &*waiting("SyncRep")), ("1", "1"));
    store.read(|tx| tx.query("SELECT 1", params![])).unwrap();

    let kept = add_retrying(&store, "kept");
    set_standby("");
    kept.wait().unwrap();
    assert_eq!(notes(&store).last().unwrap(), "kept");
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/interop postgres"]
fn postgres_echo_gives_up_behind_a_commit_that_notifies() {
    let cluster = Cluster::start(&[]);
    let url = cluster.url();
    let store = open(url);
    psql(url, "ALTER SYSTEM SET synchronous_standby_names = 'away'");
    cluster.run("down");
    cluster.run("up");
    let backends = |condition: &str| {
        psql(
            url,
            &format!("SELECT pid FROM pg_stat_activity WHERE {condition} ORDER BY pid"),
        )
    };
    let mut other = Command::new("psql");
    other.args([
        "-Xq",
        url,
        "--command",
        "NOTIFY other; CREATE TABLE other ()",
    ]);
    let mut other = other.stderr(std::process::Stdio::null()).spawn().unwrap();
    eventually("it waits for the standby", || {
        !backends("wait_event = 'SyncRep'").is_empty()
    });

    let _subscription = store.listen("news", || {});
    let echoes = || backends("wait_event_type = 'Lock'");
    let mut first = String::new();
    eventually("an echo waits", || {
        first = echoes();
        !first.is_empty()
    });
    eventually("it has given up", || !echoes().contains(&first));
    cluster.run("down");
    other.wait().unwrap();
}
