//! A real Prometheus scrapes the service. `interop/prometheus/run` provides it, and the manual's rules.

use std::net::TcpListener;
use std::process::Command;
use std::{env, fs};

use serde_json::{Value, json};

use super::client::Client;
use super::rig::{Rig, message};
use crate::support::{Process, eventually};

const KEY: &str = "root-0123456789abcdef";

#[test]
#[ignore = "needs Prometheus: scripts/interop prometheus"]
fn prometheus_finds_every_metric_that_the_rules_name() {
    let rules = env::var("ALERT_RULES").unwrap();
    let rig = Rig::sqlite(&format!(
        "[[api_key]]\nname = 'root'\nkey = '{KEY}'\nscopes = ['admin']"
    ));
    let root = rig.client.with_key(KEY);
    root.until(
        &root.send(message(1, json!({ "priority": "urgent" }))),
        "delivered",
    );

    let config = json!({
        "global": { "scrape_interval": "5s", "scrape_timeout": "5s" },
        "rule_files": [rules],
        "scrape_configs": [{
            "job_name": "sms",
            "authorization": { "credentials": KEY },
            "static_configs": [{ "targets": [rig.server.url.trim_start_matches("http://")] }],
        }],
    });
    let config = rig.site.write("prometheus.yml", config.to_string());
    let address = TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap();
    let mut command = Command::new("prometheus");
    command.arg(format!("--config.file={}", config.display()));
    command.arg(format!(
        "--storage.tsdb.path={}",
        rig.site.path("tsdb").display()
    ));
    command.arg(format!("--web.listen-address={address}"));
    let _prometheus = Process::start(command);

    let client = Client::new(&format!("http://{address}"));
    let first = |query: &str| {
        let escaped = String::from_iter(query.bytes().map(|byte| format!("%{byte:02x}")));
        let reply = client.request("GET", &format!("/api/v1/query?query={escaped}"), b"");
        let reply: Value = serde_json::from_str(&reply.ok()?.text).ok()?;
        reply["data"]["result"][0]["value"][1]
            .as_str()?
            .parse::<f64>()
            .ok()
    };
    eventually("a scrape", || first("up == 1"));

    let rules = fs::read_to_string(rules).unwrap();
    let words = rules.split(|char: char| !char.is_alphanumeric() && char != '_');
    let names = Vec::from_iter(words.filter(|word| word.starts_with("shiftwork_")));
    assert!(!names.is_empty());
    for name in names {
        assert!(first(name).is_some(), "{name} was not scraped");
    }
    let urgent = r#"shiftwork_sms_time_to_report_seconds_bucket{priority="urgent"}"#;
    assert_eq!(first(&format!("max({urgent})")), Some(1.));
    assert!(first(&format!("histogram_quantile(0.9, {urgent})")).unwrap() > 0.);
}
