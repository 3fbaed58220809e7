//! The commands, as a user runs them.

mod campaigns;
mod controls;
#[cfg(target_os = "linux")]
mod file_limits;
mod files;
mod numbers;
mod reports;
mod schedule;
mod sending;
mod setup;

use std::collections::BTreeMap;

use serde_json::Value;

use crate::support::{Simulator, Site};

/// Retries that take no time worth waiting for.
const QUICK_RETRIES: &str =
    "retry = { backoff = '10ms', unknown_after = '300ms', max_attempts = 30 }";

/// A folder whose settings point at a CMPP simulator. `top` and `gateway` are more settings.
fn site_with_gateway(flags: &[&str], top: &str, gateway: &str) -> (Site, Simulator) {
    let site = Site::new();
    let simulator = site.simulate("cmpp", flags);
    site.configure(top, &[simulator.section("main", gateway)]);
    (site, simulator)
}

fn number(row: usize) -> String {
    (13_800_000_000 + row as u64).to_string()
}

/// English, Chinese, emoji and long texts in turn. Each names its row.
fn text(row: usize) -> String {
    match row % 4 {
        0 => format!("Hello, \"friend\" {row}"),
        1 => format!("您的订单{row}已发货"),
        2 => format!("On its way 📦 {row}"),
        _ => format!("{row}:{}", "很长的短信😀".repeat(12)),
    }
}

/// A CSV file of these rows, each with its `number` and `text`.
fn mixed_csv(rows: impl IntoIterator<Item = usize>) -> String {
    let line = |row| format!("{},\"{}\"\n", number(row), text(row).replace('"', "\"\""));
    format!(
        "to,text\n{}",
        rows.into_iter().map(line).collect::<String>()
    )
}

/// A list of numbers whose messages each take one part.
fn short_csv(rows: usize) -> String {
    format!(
        "to,text\n{}",
        (0..rows)
            .map(|row| number(row) + ",Hi\n")
            .collect::<String>()
    )
}

fn string(value: &Value) -> String {
    value.as_str().unwrap().into()
}

/// What one handset was sent.
#[derive(Default)]
struct Received {
    parts: BTreeMap<u64, String>,
    repeats: usize,
}

impl Received {
    fn text(&self) -> String {
        self.parts.values().cloned().collect()
    }
}

/// By number, where each number gets one message.
fn received(simulator: &Simulator) -> BTreeMap<String, Received> {
    let mut handsets = BTreeMap::<String, Received>::new();
    for part in simulator.accepted() {
        let handset = handsets.entry(string(&part["to"])).or_default();
        let earlier = handset
            .parts
            .insert(part["part"].as_u64().unwrap(), string(&part["text"]));
        handset.repeats += usize::from(earlier.is_some());
    }
    handsets
}

fn history(site: &Site, filter: &[&str]) -> Vec<Value> {
    site.run(&[&["history", "--format", "jsonl"], filter].concat())
        .success()
        .json_lines()
}

fn status(site: &Site, filter: &[&str]) -> Value {
    site.run(&[&["status", "--json"], filter].concat())
        .success()
        .json()
}
