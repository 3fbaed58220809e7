//! A gateway that misbehaves, under load.

use std::time::Duration;

use shiftwork_carrier::simulator::{Family, Faults, Reaction};

use crate::audit::Findings;
use crate::trial::{Trial, WINDOW, unhurried};

const IMPATIENT: &str = "response_timeout = \"300ms\"\nheartbeat = \"200ms\"";

fn endure(family: Family, link: &str, faults: Faults) -> (Trial, Findings) {
    let mut trial = Trial::on_sqlite(family, link);
    trial.gateway.set_faults(faults);
    let _node = trial.serve();
    trial.let_through(150);
    trial.gateway.set_faults(unhurried());
    let findings = trial.audit();
    (trial, findings)
}

#[test]
fn cuts_and_garbage_lose_nothing() {
    let faults = Faults {
        disconnect: 0.03,
        garbage: 0.02,
        ..unhurried()
    };
    let (trial, findings) = endure(Family::Cmpp, "", faults);
    assert!(trial.gateway.stats().logins > 3);
    assert_eq!(findings.reported_late, []);
}

#[test]
#[should_panic = "an avoidable repeat"]
fn the_audit_catches_a_service_that_ignores_a_report() {
    let mut trial = Trial::on_sqlite(Family::Cmpp, "settle_by_recipient = false");
    trial.gateway.script(vec![Reaction::Garbage; 10]);
    let _node = trial.serve();
    trial.let_through(20);
    trial.audit();
}

#[test]
fn throttling_and_errors_repeat_nothing_and_the_bill_is_exact() {
    let faults = Faults {
        throttle: 0.02,
        error: 0.1,
        early_reports: 0.3,
        repeated_reports: 0.3,
        cross_reports: true,
        ..unhurried()
    };
    let (trial, findings) = endure(Family::Smpp, "", faults);
    let stats = trial.gateway.stats();
    assert!(stats.submitted > stats.accepted && stats.most_unanswered <= WINDOW);
    assert_eq!(
        [findings.unknown, findings.marked, findings.repeated],
        [0; 3]
    );
}

#[test]
fn late_and_missing_answers_lose_nothing() {
    let faults = Faults {
        late: 0.1,
        late_by: Duration::from_millis(600),
        silence: 0.05,
        ..unhurried()
    };
    assert_eq!(endure(Family::Smpp, IMPATIENT, faults).1.reported_late, []);
}

#[test]
fn a_stall_that_outlasts_the_heartbeat_loses_nothing() {
    let mut trial = Trial::on_sqlite(Family::Cmpp, IMPATIENT);
    let _node = trial.serve();
    for stall in [400, 1500] {
        trial.let_through(40);
        trial.gateway.stall(Duration::from_millis(stall));
    }
    trial.let_through(40);
    trial.audit();
}

#[test]
#[ignore = "takes a while: run scripts/interop crash"]
fn every_fault_at_once_with_kills_loses_nothing() {
    let mut trial = Trial::on_sqlite(Family::Smpp, IMPATIENT);
    trial.gateway.set_faults(Faults {
        throttle: 0.005,
        error: 0.03,
        disconnect: 0.01,
        garbage: 0.005,
        silence: 0.02,
        // Late enough to come after the resend.
        late: 0.02,
        late_by: Duration::from_secs(3),
        early_reports: 0.2,
        repeated_reports: 0.2,
        cross_reports: true,
        ..unhurried()
    });
    for _ in 0..10 {
        let node = trial.serve();
        let parts = trial.random.u64(1..300);
        trial.let_through(parts);
        trial.kill(node);
    }
    let _node = trial.serve();
    trial.audit();
}
