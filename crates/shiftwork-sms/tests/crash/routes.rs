//! Gateways that stop, break, run out of money, come back and are reconfigured, under load.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use shiftwork_carrier::simulator::{Family, Faults, Options, Simulator};
use shiftwork_store::testing::Scratch;

use crate::load::Sample;
use crate::support::{eventually, gateway_section};
use crate::trial::{CONNECTIONS, ENDLESS_LEASE, Trial, UNKNOWN_AFTER, WINDOW, unhurried};

/// How many parts a gateway must accept to show that the traffic has come to it.
const PROOF: u64 = 60;

/// Codes have few attempts, and are never revived: one that stayed on a faulty gateway would fail.
/// A long message that has begun there must stay, and is revived until the gateway is mended.
const RETRY: &str =
    "max_attempts = 4\nbackoff = \"10ms\"\nrevive_every = \"200ms\"\nmax_revivals = 1000";

const ONLY_CODES_FALL_BACK: &str = "fallback = [\"spare\"]\nfallback_after = \"1h\"";
const FALLS_BACK: &str = "fallback = [\"spare\"]\nfallback_after = \"300ms\"";

#[test]
fn traffic_follows_the_gateways_that_work_and_nothing_fails() {
    run(None, 1);
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/interop postgres"]
fn three_postgres_nodes_follow_the_gateways_that_work() {
    run(Some(Scratch::postgres().location()), 3);
}

fn run(database: Option<&str>, nodes: u64) {
    let mut trial = Trial::new(Family::Cmpp, database, "", ENDLESS_LEASE);
    let main = trial.gateway.clone();
    let [spare, added] = ["spare", "added"].map(|name| trial.add_gateway(name));
    let (links, windows) = (CONNECTIONS * nodes, WINDOW * CONNECTIONS * nodes);
    trial.load.include_codes();
    // What is in doubt on a gateway that is away, or has begun there, must not stop the load.
    trial.load.run_ahead(3 * windows);
    trial.configure_routes(ONLY_CODES_FALL_BACK, None);
    let servers = Vec::from_iter((0..nodes).map(|_| trial.serve()));
    eventually("every login", || {
        let is_up = |it: &Simulator| it.stats().connections == links;
        (is_up(&main) && is_up(&spare)).then_some(())
    });
    carries_traffic(&main);

    // Stopped. Only the loss of the links can have moved the codes, as nothing else may move.
    let outage = trial.cut_with_codes_waiting(windows);
    let moved = spare.accepted();
    let mut moved = moved.iter().flat_map(|it| Sample::tagged_in(&it.text));
    assert!(moved.all(Sample::is_code));
    trial.reload(FALLS_BACK, None);
    carries_traffic(&spare);
    main.set_faults(unhurried());
    carries_traffic(&main);
    for server in &servers {
        server.process.wait_for_line("unable to send: ");
        server.process.wait_for_line("able to send again");
    }

    // Broken, and then throttling.
    for (error, throttle) in [(1.0, 0.0), (0.0, 1.0)] {
        main.set_faults(Faults {
            error,
            throttle,
            ..unhurried()
        });
        carries_traffic(&spare);
        main.set_faults(unhurried());
        carries_traffic(&main);
    }

    // Emptied.
    main.set_faults(Faults {
        balance: Some(20),
        ..unhurried()
    });
    eventually("the pause", || {
        let status = trial.site.run(&["status", "--json"]).stdout;
        status.contains("in a row").then_some(())
    });
    carries_traffic(&spare);
    trial.wait_for_none("refusal_run IS NOT NULL");
    main.set_faults(unhurried());
    trial.site.run(&["resume", "--gateway", "main"]).success();
    carries_traffic(&main);

    // Reconfigured. The heartbeat is a setting of the link, which must therefore be made anew.
    let logins = main.stats().logins;
    let changed = format!("{FALLS_BACK}\nheartbeat = \"31s\"");
    trial.configure_routes(&changed, Some("weight = 3"));
    servers.iter().for_each(|it| it.process.signal("HUP"));
    carries_traffic(&added);
    eventually("new logins", || {
        (main.stats().logins >= logins + links).then_some(())
    });
    let as_standby = format!("{changed}\nstandby = true");
    trial.reload(&as_standby, Some(&FALLS_BACK.replace("spare", "main")));
    carries_traffic(&added);
    added.set_faults(Faults {
        error: 1.0,
        ..unhurried()
    });
    carries_traffic(&main);

    // Removed while it is broken. It comes back for its reports, and the long texts it has begun.
    trial.reload(&changed, None);
    eventually("the logouts", || {
        (added.stats().connections == 0).then_some(())
    });
    carries_traffic(&main);
    added.set_faults(unhurried());
    trial.reload(&changed, Some("standby = true"));

    // It requires every message to be delivered, so none has failed.
    let findings = trial.audit();
    assert!(findings.marked <= windows, "only the cut leaves doubt");
    assert_eq!(spare.stats().logins, links, "no reload concerned its links");
    let (codes, longest) = trial.longest_wait_of_codes(&spare, outage);
    println!(
        "{codes} codes went to the fallback while the link was down, the slowest in {longest:#}"
    );
}

#[track_caller]
fn carries_traffic(gateway: &Simulator) {
    let goal = gateway.stats().accepted + PROOF;
    eventually("the traffic to come", || {
        (gateway.stats().accepted >= goal).then_some(())
    });
}

impl Trial {
    fn add_gateway(&mut self, name: &'static str) -> Arc<Simulator> {
        let options = Options {
            faults: unhurried(),
            ..Options::new(Family::Smpp)
        };
        let gateway = Arc::new(Simulator::start("127.0.0.1:0", options).unwrap());
        self.load.count_on(gateway.clone());
        self.other_gateways.push((name, gateway.clone()));
        gateway
    }

    /// Writes the settings, with further keys for `main` and, if it is to be used, for `added`.
    fn configure_routes(&self, main: &str, added: Option<&str>) {
        let table = |((name, gateway), keys): ((&str, &Simulator), Option<&str>)| {
            let link =
                format!("window = {WINDOW}\nconnections = {CONNECTIONS}\nreconnect = \"10ms\"");
            let (protocol, address) = (gateway.settings().protocol, gateway.address().to_string());
            Some(gateway_section(
                name,
                protocol.as_str(),
                &address,
                &format!("{link}\n{}", keys?),
            ))
        };
        let keys = [Some(main), Some("standby = true"), added];
        let mut tables = Vec::from_iter(self.gateways().zip(keys).filter_map(table));
        tables.push(format!(
            "[retry]\n{RETRY}\nunknown_after = \"{UNKNOWN_AFTER:?}\"\nlease = \"{ENDLESS_LEASE:?}\""
        ));
        self.site
            .configure(&format!("database = {:?}", self.database), &tables);
    }

    /// Returns once every node has the new settings.
    fn reload(&self, main: &str, added: Option<&str>) {
        self.configure_routes(main, added);
        self.site.run(&["reload", "--wait", "1m"]).success();
    }

    #[track_caller]
    fn wait_for_none(&self, condition: &str) {
        let query = format!("SELECT count(*) FROM sms_message WHERE {condition}");
        eventually(&format!("no message with {condition}"), || {
            (self.count(&query) == 0).then_some(())
        });
    }

    /// Fills the `windows` of `main`, so that codes queue up, and then takes it down under load.
    /// Returns the time of that, and a time by which no code was left waiting.
    fn cut_with_codes_waiting(&self, windows: u64) -> (Timestamp, Timestamp) {
        let goal = self.gateway.stats().submitted + windows;
        self.gateway.set_faults(Faults {
            silence: 1.0,
            refuse_logins: true,
            ..unhurried()
        });
        eventually("full windows", || {
            (self.gateway.stats().submitted >= goal).then_some(())
        });
        self.post_more();
        let cut_at = Timestamp::now();
        self.gateway.disconnect();
        self.post_more();
        self.wait_for_none("priority = 'urgent' AND status = 'queued' AND attempts = 0");
        (cut_at, Timestamp::now())
    }

    /// Has the load post a hundred messages more than the gateways take.
    fn post_more(&self) {
        let goal = self.load.acknowledged().len() + 100;
        self.load.run_ahead(140);
        eventually("more messages", || {
            (self.load.acknowledged().len() >= goal).then_some(())
        });
    }

    /// How many codes reached `gateway` during an outage, and the longest that one took from the
    /// start of the outage or from being stored, whichever came later.
    fn longest_wait_of_codes(
        &self,
        gateway: &Simulator,
        (start, end): (Timestamp, Timestamp),
    ) -> (usize, SignedDuration) {
        let codes = self
            .site
            .run(&["history", "--priority", "urgent", "--format", "jsonl"]);
        let (codes, accepted) = (codes.success().json_lines(), gateway.accepted());
        let arrivals = BTreeMap::from_iter(accepted.iter().map(|it| (&*it.text, it.at)));
        let wait = |code: &serde_json::Value| {
            let stored: Timestamp = code["created_at"].as_str().unwrap().parse().unwrap();
            let arrival = *arrivals.get(code["text"].as_str().unwrap())?;
            // One that was in flight at the cut waits for evidence, and may move much later.
            let counts = stored < end && start < arrival && code["attempts"] == 1;
            counts.then(|| arrival.duration_since(stored.max(start)))
        };
        let waits = Vec::from_iter(codes.iter().filter_map(wait));
        (
            waits.len(),
            waits.into_iter().max().expect("codes go first"),
        )
    }
}
