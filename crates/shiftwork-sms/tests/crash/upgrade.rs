//! A large database of version 1, whose upgrade is killed again and again.

use std::process::Command;
use std::time::{Duration, Instant};

use shiftwork_carrier::simulator::Family;
use shiftwork_store::testing::Scratch;
use shiftwork_store::{Store, params};

use crate::support::Process;
use crate::trial::{ENDLESS_LEASE, Trial};

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures");
const ROWS: u64 = 1_000_000;
const MAX_MEMORY_KB: u64 = 128 * 1024;

/// Half of the new messages were delivered, and half wait in the fixture's paused campaign.
const FILL: &str = "
INSERT INTO sms_message (id, recipient, text, priority, campaign, status, parts, created_at, due_at,
    expires_at, updated_at, finished_at)
WITH RECURSIVE numbers (n) AS (SELECT 101 UNION ALL SELECT n + 1 FROM numbers WHERE n < 1000100)
SELECT n, '138' || (10000000 + n), 'The sale starts today', 'bulk', 'sale',
    CASE n % 2 WHEN 0 THEN 'queued' ELSE 'delivered' END, 1, 4102444000000, 0, 4102444800000, 0,
    CASE n % 2 WHEN 1 THEN 4102444000000 END
FROM numbers;
INSERT INTO sms_write (message, number, part, attempt, gateway, outcome, gateway_id, id_key, written_at)
SELECT id, 1, 1, 1, 'main', 'accepted', 'x' || id, 'x' || id, 0 FROM sms_message
WHERE id > 100 AND status = 'delivered';
INSERT INTO outbox_items (id, topic, lane, priority, due, created_at)
SELECT id, '_sms', 'f\t1\tsale\t', 2, 0, 0 FROM sms_message WHERE id > 100 AND status = 'queued';";

#[test]
#[ignore = "takes a minute: run scripts/interop crash"]
fn a_million_rows_on_sqlite_are_upgraded_through_kills() {
    let trial = Trial::on_sqlite(Family::Smpp, "");
    let dump = std::fs::read_to_string(format!("{FIXTURES}/1.sqlite.sql")).unwrap();
    let database = rusqlite::Connection::open(&trial.database).unwrap();
    database.execute_batch(&(dump + FILL)).unwrap();
    drop(database);
    upgrades_through_kills(trial);
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/interop postgres"]
fn a_million_rows_on_postgres_are_upgraded_through_kills() {
    let database = Scratch::postgres();
    let (dump, url) = (format!("{FIXTURES}/1.postgres.sql"), database.location());
    for input in [["--file", &dump], ["--command", FILL]] {
        let mut psql = Command::new("psql");
        psql.args(["-Xq", "--set=ON_ERROR_STOP=1", url]).args(input);
        assert!(psql.output().unwrap().status.success());
    }
    upgrades_through_kills(Trial::on_postgres(url, ENDLESS_LEASE));
}

fn upgrades_through_kills(mut trial: Trial) {
    trial.load.finish();
    let version = "SELECT version FROM shiftwork_versions WHERE owner = 'sms'";
    let (mut life, mut kills, mut most_memory) = (Duration::from_millis(50), 0, 0);
    while trial.count(version) == 1 {
        let (process, started) = (trial.site.spawn(&["serve"]), Instant::now());
        while started.elapsed() < life && trial.count(version) == 1 {
            most_memory = most_memory.max(peak_memory(&process));
            std::thread::sleep(Duration::from_millis(20));
        }
        (life, kills) = (life * 2, kills + 1);
        assert!(kills < 15, "the upgrade never ends");
    }
    println!("{kills} kills, {most_memory} kB");
    assert!(kills > 1 && most_memory < MAX_MEMORY_KB);

    let new = |rows: &str| trial.count(&format!("SELECT count(*) FROM {rows} > 100"));
    assert_eq!(new("sms_message WHERE id"), ROWS);
    assert_eq!(new("sms_parts WHERE message_id"), ROWS / 2);
    let store = Store::open(&trial.database).unwrap();
    let heads = "SELECT route FROM outbox_heads WHERE group_name = 'sale'";
    let heads = store.read(|tx| tx.query_map(heads, params![], |row| row.get::<String>(0)));
    assert_eq!(heads.unwrap(), ["f\t"]);
}

fn peak_memory(process: &Process) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", process.id())).unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
    let peak = peak.expect("it is still running");
    peak.trim().trim_end_matches(" kB").parse().unwrap()
}
