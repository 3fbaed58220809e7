//! Holds what the service says against what the clients were told and what the gateways got.
//! It uses only public views and commands.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;
use shiftwork_carrier::simulator::Accepted;
use shiftwork_store::{Store, params};

use crate::load::Sample;
use crate::support::eventually;
use crate::trial::{Trial, UNKNOWN_AFTER};

/// What a node is given to store a report that has left the gateway.
const TIME_TO_STORE: Duration = Duration::from_millis(500);

/// A part that a gateway accepted, with that gateway's name.
type Arrival = (&'static str, Accepted);

/// What a trial came to, once the promise has been checked.
#[derive(Debug, Default)]
pub(crate) struct Findings {
    pub(crate) messages: u64,
    pub(crate) marked: u64,
    /// Messages of which the gateway got some part twice.
    pub(crate) repeated: u64,
    /// Those repeats that a report would have spared, had it reached a running node in time.
    pub(crate) reported_late: Vec<Sample>,
    /// Writes of which the service never learnt the outcome.
    pub(crate) unknown: u64,
}

impl Trial {
    /// The first column of a query's one row.
    pub(crate) fn count(&self, query: &str) -> u64 {
        let store = Store::open(&self.database).unwrap();
        store
            .read(|tx| tx.query_one(query, params![])?.get(0))
            .unwrap()
    }

    /// Ends the load, lets the nodes that are running finish, and checks every message.
    pub(crate) fn audit(&mut self) -> Findings {
        self.load.finish();
        let acknowledged = self.load.acknowledged();
        self.wait_until_delivered(acknowledged.len() as u64);

        let history = self
            .site
            .run(&["history", "--format", "jsonl"])
            .success()
            .json_lines();
        let by_id: BTreeMap<_, _> = history
            .iter()
            .map(|message| (message["id"].as_str().unwrap(), message))
            .collect();
        assert_eq!(
            [history.len(), by_id.len()],
            [acknowledged.len(); 2],
            "one row of history for each message"
        );

        let accepted = self.accepted();
        let mut received = BTreeMap::<_, Vec<_>>::new();
        for part in &accepted {
            received
                .entry(Sample::tagged_in(&part.1.text).next().unwrap())
                .or_default()
                .push(part);
        }
        assert!(
            received.keys().eq(acknowledged.keys()),
            "the gateway got just the messages acknowledged"
        );

        let mut findings = Findings {
            unknown: self.check_usage(accepted.len() as u64),
            ..Findings::default()
        };
        for (sample, id) in acknowledged {
            let (message, copies) = (by_id[&id[..]], &received[&sample]);
            check_message(sample, message, copies);
            let is_repeated = copies.len() as u64 > sample.parts();
            findings.messages += 1;
            findings.marked += u64::from(message["possible_duplicate"] == true);
            findings.repeated += u64::from(is_repeated);
            // The tap sees only `main`.
            let is_tapped = self.other_gateways.is_empty() && sample.is_alone();
            if is_repeated && is_tapped && self.check_repeat(sample, &id, copies) {
                findings.reported_late.push(sample);
            }
        }
        println!("{findings:?}");
        findings
    }

    fn accepted(&self) -> Vec<Arrival> {
        let mut all = Vec::new();
        for (name, gateway) in self.gateways() {
            all.extend(gateway.accepted().into_iter().map(|part| (name, part)));
        }
        all
    }

    /// Checks that a repeat of one part, to a recipient of its own, could not have been avoided.
    /// Returns true if its report was late, and false if one of its writes never arrived.
    fn check_repeat(&self, sample: Sample, id: &str, copies: &[&Arrival]) -> bool {
        let query = format!(
            "SELECT CAST(submitted_at AS TEXT) FROM sms_parts WHERE message_id = {id} ORDER BY 1"
        );
        let store = Store::open(&self.database).unwrap();
        let writes: Vec<Timestamp> = store
            .read(|tx| tx.query_map(&query, params![], |row| row.get::<String>(0)))
            .unwrap()
            .iter()
            .map(|time| time.parse().unwrap())
            .collect();
        let wait = self.tap.wait_for_report(sample, writes[0]);
        let arrivals: Vec<_> = copies
            .iter()
            .map(|(_, it)| (it.at, it.connection))
            .collect();
        let evidence =
            format!("{sample:?}: written {writes:?}, arrived {arrivals:?}, report after {wait:?}");
        println!("{evidence}");
        assert!(
            writes.is_sorted_by(|&one, &next| one + UNKNOWN_AFTER <= next),
            "repeated too soon: {evidence}"
        );
        // One report cannot tell which of two open writes arrived.
        let all_arrived = writes.len() <= copies.len();
        assert!(
            !all_arrived || wait.is_none_or(|wait| wait + TIME_TO_STORE > UNKNOWN_AFTER),
            "an avoidable repeat: {evidence}"
        );
        all_arrived
    }

    /// This gateway refuses nothing for good and reports all that it accepts, so no other end is right.
    fn wait_until_delivered(&self, messages: u64) {
        let _diagnosis = Diagnosis(self);
        eventually(
            "every message to be delivered, and every report acknowledged",
            || {
                let delivered =
                    self.count("SELECT count(*) FROM sms_history WHERE status = 'delivered'");
                let is_acknowledged = self.gateways().all(|it| it.1.stats().unacknowledged == 0);
                (delivered >= messages && is_acknowledged).then_some(())
            },
        );
    }

    /// Checks the service's bill against the gateway's, and returns the writes that are in doubt.
    fn check_usage(&self, billed: u64) -> u64 {
        let usage = self
            .site
            .run(&["usage", "--format", "jsonl"])
            .success()
            .json_lines();
        let [accepted, unknown] = ["accepted", "unknown"].map(|column| {
            usage
                .iter()
                .map(|row| row[column].as_u64().unwrap())
                .sum::<u64>()
        });
        assert!(
            (accepted..=accepted + unknown).contains(&billed),
            "the gateway counts {billed}: {usage:?}"
        );

        let store = Store::open(&self.database).unwrap();
        let query = "SELECT gateway || ' ' || gateway_id FROM sms_parts WHERE outcome = 'accepted'";
        let ids: Vec<String> = store
            .read(|tx| tx.query_map(query, params![], |row| row.get(0)))
            .unwrap();
        let mut unclaimed: BTreeSet<_> = self
            .accepted()
            .into_iter()
            .map(|(gateway, part)| format!("{gateway} {}", part.id))
            .collect();
        assert_eq!(ids.len() as u64, accepted);
        for id in ids {
            assert!(
                unclaimed.remove(&id),
                "{id} is listed twice, or is not the gateway's"
            );
        }
        unknown
    }
}

fn check_message(sample: Sample, message: &Value, copies: &[&Arrival]) {
    let evidence = || format!("{message}\n{copies:#?}");
    // A handset joins only the parts that came through one gateway.
    let joined = |gateway: &str| {
        let own = copies.iter().filter(|copy| copy.0 == gateway);
        let parts = BTreeMap::from_iter(own.map(|(_, copy)| (copy.part, &copy.text[..])));
        parts.into_values().collect::<String>()
    };
    let gateway = message["gateway"].as_str().unwrap();
    assert_eq!(joined(gateway), sample.text(), "lost: {}", evidence());
    assert_eq!(message["text"], sample.text());
    let fits = |(_, copy): &&Arrival| {
        copy.to == sample.recipient() && copy.reference == copies[0].1.reference
    };
    assert!(
        copies.iter().all(fits),
        "a handset could not join: {}",
        evidence()
    );
    let is_once = copies.len() as u64 == sample.parts();
    assert!(
        is_once || message["possible_duplicate"] == true,
        "repeated unmarked: {}",
        evidence()
    );
}

/// Says what is stuck, if a wait fails.
struct Diagnosis<'a>(&'a Trial);

impl Drop for Diagnosis<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let Trial { site, gateway, .. } = self.0;
            eprintln!("{:?}\n{}", gateway.stats(), site.run(&["status"]).stdout);
        }
    }
}
