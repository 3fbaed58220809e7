//! Async handlers that wait for a receiver, on a PostgreSQL at a distance, beside the Rust crate
//! graphile_worker. Ours keeps its full guarantees: history, and no repeat unmarked.

use std::cell::RefCell;
use std::process::Command;
use std::time::Duration;

use harness::{Bench, Program, Relay, Row};
use shiftwork_outbox::Outbox;
use shiftwork_store::testing::Scratch;

use crate::ours::{Backlog, TOPIC};
use crate::{RATE, sized};

const NAME: &str = "postgres/async";
const DISTANCE: Duration = Duration::from_millis(1);
const RECEIVER: Duration = Duration::from_millis(20);

/// The number of dispatchers, and each one's concurrency and queue capacity.
const OURS: [(&str, [usize; 3]); 4] = [
    ("two dispatchers, 4,000 at once", [2, 2000, 2000]),
    ("4,000 at once", [1, 4000, 4000]),
    ("500 at once", [1, 500, 1000]),
    ("500 at once, no queue", [1, 500, 0]),
];
/// The settings that did best, in the words of `graphile-rs`.
const THEIRS: [(&str, &str); 2] = [
    ("graphile_worker, 4,000", "4000 tokio-postgres 2 8000 20"),
    ("graphile_worker, 500", "500 tokio-postgres 4 500 5"),
];

pub fn measure(bench: &mut Bench) {
    if !bench.wants(NAME) {
        return;
    }
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let _inside = runtime.enter();
    let (backlog, items) = (&Backlog::new(Scratch::postgres()), sized(bench, 50_000));
    let (_relay, url) = Relay::for_url(backlog.location(), DISTANCE);
    let outbox = Outbox::open(url).unwrap();

    let theirs = Scratch::postgres();
    let (_relay, url) = Relay::for_url(theirs.location(), DISTANCE);
    let mut peer = Command::new(std::env::var_os("GRAPHILE_PEER").expect("use bench/outbox/run"));
    peer.args([theirs.location(), &url, &RECEIVER.as_millis().to_string()]);
    let peer = &RefCell::new(Program::start(&mut peer).expect("cannot start the peer"));

    let mut row = Row::new(NAME, [RATE]);
    for (name, [dispatchers, concurrency, queue]) in OURS {
        let settings = outbox.dispatcher(TOPIC).concurrency(concurrency);
        let settings = vec![settings.queue_capacity(queue); dispatchers];
        row = row.contender(name, move |_| {
            [backlog.work_off_async(items, RECEIVER, &settings) / 1e3]
        });
    }
    for (name, settings) in THEIRS {
        row = row.contender(name, move |_| {
            let [seconds] = peer.borrow_mut().ask(&format!("{items} {settings}"));
            [items as f64 / seconds / 1e3]
        });
    }
    let (measured, peers) = (bench.measure(row), THEIRS.map(|it| it.0));
    for (name, _) in OURS {
        let peers = if name.starts_with("500") {
            &peers[1..]
        } else {
            &peers
        };
        let ratio = measured.ratio(RATE, name, peers);
        bench.at_least(format!("Async, {name} / graphile_worker"), ratio, 2.0);
    }
}
