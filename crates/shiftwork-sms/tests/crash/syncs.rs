//! A kill spares what the kernel has been given, so only the order of system calls can show that
//! nothing is acknowledged which a power cut could take back.

use std::collections::{BTreeMap, BTreeSet};

use shiftwork_carrier::simulator::Family;
use shiftwork_store::testing::Cluster;

use crate::load::Sample;
use crate::support::eventually;
use crate::trial::{ENDLESS_LEASE, Trial};

const STRACE: &str = "exec strace -D -f -qq -y -s 70000 -o trace -e trace=pwrite64,write,writev,sendto,sendmsg,fsync,fdatasync";
const CLUSTER: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/../../interop/postgres/cluster"
);
/// How strace shows the start of a deliver_sm_resp that reports success.
const DELIVER_SM_RESP: &str = r"\0\0\0\21\200\0\0\5\0\0\0\0";
/// The number of the first inbound message, above any of the load's.
const FIRST_INBOUND: u64 = 900_000;

/// How far each message has got, as a trace is read.
#[derive(Default)]
struct Disk<'a> {
    written: BTreeSet<Sample>,
    /// By thread, what had been written when its sync began.
    syncing: BTreeMap<&'a str, BTreeSet<Sample>>,
    synced: BTreeSet<Sample>,
}

/// What left the process, each after its sync.
#[derive(Default)]
struct Told {
    to_clients: BTreeSet<Sample>,
    to_gateway: BTreeSet<Sample>,
    inbound_acknowledged: usize,
}

impl<'a> Disk<'a> {
    fn follow(&mut self, thread: &'a str, call: &str) {
        let is_on_log = call.contains("shiftwork.db-wal>") || call.contains("/pg_wal/0");
        if is_on_log && call.starts_with("pwrite64(") {
            self.written.extend(Sample::tagged_in(call));
        } else if is_on_log && call.contains("sync(") {
            self.syncing.insert(thread, self.written.clone());
        }
        // A sync that another thread's call interrupts ends on a later line.
        if !call.ends_with("<unfinished ...>")
            && let Some(covered) = self.syncing.remove(thread)
            && call.ends_with("= 0")
        {
            self.synced.extend(covered);
        }
    }
}

fn check(trace: &str) -> Told {
    let (mut disk, mut told) = (Disk::default(), Told::default());
    let mut database_sockets = BTreeSet::new();
    for (thread, call) in trace.lines().filter_map(|line| line.split_once(' ')) {
        disk.follow(thread, call.trim_start());
        let Some((_, socket)) = call.split_once("<socket:") else {
            continue;
        };
        let socket = socket.split('>').next();
        // Both ends of a connection to PostgreSQL say this as it is made.
        if call.contains("application_name") {
            database_sockets.insert(socket);
        }
        if database_sockets.contains(&socket) {
            continue;
        }
        for sample in Sample::tagged_in(call) {
            assert!(disk.synced.contains(&sample), "before its sync: {call}");
            if call.contains("HTTP/1.1") {
                &mut told.to_clients
            } else {
                &mut told.to_gateway
            }
            .insert(sample);
        }
        told.inbound_acknowledged += call.matches(DELIVER_SM_RESP).count();
        assert!(
            told.inbound_acknowledged <= disk.synced.range(Sample(FIRST_INBOUND)..).count(),
            "before its sync: {call}"
        );
    }
    told
}

#[test]
#[ignore = "needs strace: run scripts/interop crash"]
fn nothing_is_acknowledged_or_sent_before_its_sync() {
    follow_syncs(Trial::on_sqlite(Family::Smpp, "reports = false"), STRACE);
}

/// The server runs under the same strace, and by default would not wait for its syncs.
#[test]
#[ignore = "needs PostgreSQL: run scripts/interop postgres"]
fn nothing_is_acknowledged_or_sent_before_postgres_has_synced_it() {
    let cluster = Cluster::start(&[]);
    cluster.run("down");
    let url = format!("{}?options=-c%20synchronous_commit%3Doff", cluster.url());
    let trial = Trial::new(Family::Smpp, Some(&url), "reports = false", ENDLESS_LEASE);
    let server = format!("SHIFTWORK_TEST_CLUSTER={} \"$0\" up", cluster.folder());
    follow_syncs(
        trial,
        &format!("{STRACE} sh -c '{server} && exec \"$@\"' '{CLUSTER}'"),
    );
}

fn follow_syncs(mut trial: Trial, strace: &str) {
    let (node, _) = trial.serve_through(strace);
    for number in 0..20 {
        trial.gateway.send_inbound(
            "13800138000",
            "10690001",
            &Sample(FIRST_INBOUND + number).tag(),
        );
        trial.let_through(5);
    }
    trial.load.finish();
    let acknowledged: BTreeSet<_> = trial.load.acknowledged().into_keys().collect();
    eventually("everything to be sent and stored", || {
        let is_sent = trial.count("SELECT count(*) FROM sms_history") == acknowledged.len() as u64;
        (is_sent && trial.gateway.stats().unacknowledged == 0).then_some(())
    });
    trial.terminate(node);

    let told = check(&std::fs::read_to_string(trial.site.path("trace")).unwrap());
    assert_eq!([&told.to_clients, &told.to_gateway], [&acknowledged; 2]);
    assert_eq!(told.inbound_acknowledged, 20);
}

#[test]
#[should_panic = "before its sync"]
fn the_check_catches_an_answer_while_the_sync_is_under_way() {
    check(
        "1 pwrite64(3</shiftwork.db-wal>, \"No000001;\", 9, 0) = 9\n\
         1 fsync(3</shiftwork.db-wal> <unfinished ...>\n\
         2 write(4<socket:[7]>, \"HTTP/1.1 202 No000001;\", 22) = 22\n\
         1 <... fsync resumed>) = 0",
    );
}
