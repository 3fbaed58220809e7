//! What the console asks for, with a million messages in history. Most filters match nothing,
//! which is the slow case for a missing index.

use std::cell::LazyCell;
use std::time::{Duration, Instant};

use harness::{Bench, Metric, Row};

use super::{millis, with_campaign};
use crate::client::{self, Connection};
use crate::service::Service;

const ANSWER: Metric = Metric::lower("answer", "ms");
const PATHS: [&str; 12] = [
    "/console/status",
    "/v1/campaigns",
    "/v1/messages",
    "/v1/messages?status=failed",
    "/v1/messages?status=queued",
    "/v1/messages?status=delivered",
    "/v1/messages?to=8613800000007",
    "/v1/messages?reference=none",
    "/v1/messages?campaign=sale&status=failed",
    "/v1/messages?gateway=none",
    "/v1/messages?until=2001-01-01T00:00:00Z",
    "/metrics",
];

pub fn measure(bench: &mut Bench) {
    let quick = bench.quick();
    let service = LazyCell::new(|| {
        let service = with_campaign(100, quick);
        service.control("sale", "cancel");
        service
    });
    let mut row = Row::new("lists", [ANSWER]).rounds(3);
    for path in PATHS {
        row = row.contender(format!("`{path}`"), |_| [millis(time(&service, path))]);
    }
    bench.measure(row);
}

fn time(service: &Service, path: &str) -> Duration {
    client::run(async {
        let mut connection = Connection::open(service.address()).await;
        let start = Instant::now();
        connection.ask(&client::get(path)).await;
        start.elapsed()
    })
}
