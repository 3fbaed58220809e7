//! Nodes that are killed, frozen or asked to stop, under load.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use shiftwork_carrier::simulator::{Family, Faults, Reaction};
use shiftwork_store::testing::Scratch;

use crate::support::eventually;
use crate::trial::{CONNECTIONS, ENDLESS_LEASE, LEASE, Trial, WINDOW, unhurried};

const UNKNOWN_WRITES: &str = "SELECT count(*) FROM sms_parts WHERE outcome = 'unknown'";

/// One kill in five strikes while the program starts: in its first migration, or in recovery.
fn survives_kills(family: Family, kills: u32) {
    let mut trial = Trial::on_sqlite(family, "");
    let mut start_up = Duration::from_millis(30);
    for kill in 0..kills {
        if kill % 5 == 0 {
            let _starting = trial.site.spawn(&["serve"]);
            trial.sleep_up_to(start_up * 2);
        } else {
            let started = Instant::now();
            let node = trial.serve();
            start_up = started.elapsed();
            let parts = trial.random.u64(1..50);
            trial.let_through(parts);
            trial.sleep_up_to(Duration::from_millis(50));
            trial.kill(node);
        }
    }
    let _node = trial.serve();
    assert_eq!(trial.audit().reported_late, []);
}

#[test]
fn ten_kills_lose_nothing() {
    survives_kills(Family::Smpp, 10);
}

#[test]
#[ignore = "takes a minute: run scripts/interop crash"]
fn a_hundred_kills_lose_nothing() {
    let kills = std::env::var("SHIFTWORK_TEST_KILLS").map_or(100, |it| it.parse().unwrap());
    survives_kills(Family::Cmpp, kills);
}

#[test]
fn a_kill_leaves_only_the_windows_unknown_and_their_resends_are_marked() {
    let mut trial = Trial::on_sqlite(Family::Cmpp, "");
    let open = WINDOW * CONNECTIONS;
    let unanswered = [Reaction::Silence, Reaction::Ignore];
    trial.gateway.set_faults(Faults {
        lost_reports: 1.0,
        ..unhurried()
    });
    trial
        .gateway
        .script(unanswered.into_iter().cycle().take(open as usize));
    let node = trial.serve();
    eventually("full windows", || {
        (trial.gateway.stats().submitted >= open).then_some(())
    });
    trial.load.finish();
    trial.kill(node);
    trial.gateway.set_faults(unhurried());
    assert_eq!(
        [trial.gateway.stats().submitted, trial.count(UNKNOWN_WRITES)],
        [open; 2]
    );

    let _node = trial.serve();
    let findings = trial.audit();
    assert!(findings.repeated > 0 && findings.marked <= open && findings.unknown == open);
}

fn stops_cleanly(mut trial: Trial, others: usize) {
    let _others: Vec<_> = (0..others).map(|_| trial.serve()).collect();
    for _ in 0..4 {
        let node = trial.serve();
        trial.let_through(30);
        trial.sleep_up_to(Duration::from_millis(100));
        trial.terminate(node);
        assert!(others > 0 || trial.count(UNKNOWN_WRITES) == 0);
    }
    let _node = trial.serve();
    let findings = trial.audit();
    assert_eq!(
        [findings.unknown, findings.marked, findings.repeated],
        [0; 3]
    );
}

#[test]
fn sigterm_leaves_nothing_unknown_and_repeats_nothing() {
    stops_cleanly(Trial::on_sqlite(Family::Cmpp, ""), 0);
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/interop postgres"]
fn sigterm_among_postgres_nodes_leaves_nothing_unknown_and_repeats_nothing() {
    let database = Scratch::postgres();
    stops_cleanly(Trial::on_postgres(database.location(), ENDLESS_LEASE), 2);
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/interop postgres"]
fn three_postgres_nodes_lose_nothing_to_kills_and_a_freeze() {
    let database = Scratch::postgres();
    let mut trial = Trial::on_postgres(database.location(), LEASE);
    let logins = |trial: &Trial, nodes| {
        eventually("every login", || {
            (trial.gateway.stats().connections == nodes * CONNECTIONS).then_some(())
        });
    };
    // It logs in first, so that the tap knows its connections.
    let frozen = trial.serve();
    logins(&trial, 1);
    let mut others = vec![trial.serve(), trial.serve()];
    for _ in 0..30 {
        trial.let_through(20);
        trial.sleep_up_to(Duration::from_millis(100));
        let victim = others.swap_remove(trial.random.usize(..2));
        trial.kill(victim);
        others.push(trial.serve());
    }

    // With the gateway stalled every window fills, so the node is frozen with parts in its hands.
    logins(&trial, 3);
    let stalled_at = Timestamp::now();
    trial.gateway.stall(ENDLESS_LEASE);
    std::thread::sleep(LEASE / 2);
    trial.load.spare(&frozen.url);
    frozen.process.signal("STOP");
    trial.gateway.stall(Duration::ZERO);
    let ids: Vec<_> = trial.load.acknowledged().into_values().collect();
    let ended = format!(
        "SELECT count(*) FROM sms_history WHERE id IN ({})",
        ids.join(",")
    );
    std::thread::sleep(LEASE * 2);
    eventually("the others to end what it held", || {
        (trial.count(&ended) == ids.len() as u64).then_some(())
    });

    // Its connections stayed open, so the gateway went on giving it reports. It may also have been
    // about to store the last ones from before the stall.
    trial.tap.disregard(CONNECTIONS, stalled_at - LEASE);
    frozen.process.signal("CONT");
    trial.load.aim_at(&frozen.url);
    trial.let_through(100);
    // From here on the thawed node must do all the work.
    others.into_iter().for_each(|node| trial.terminate(node));
    trial.let_through(100);
    trial.audit();
}
