//! Messages a second of the usual traffic, until every report is acknowledged: on each database,
//! on Kannel, and on more nodes than one.

use std::cell::LazyCell;

use harness::{Bench, Measured, Metric, Round, Row, Series};

use crate::database::{self, Kind};
use crate::kannel::{self, Kannel};
use crate::service::Setup;
use crate::traffic::Message;

const RATE: Metric = Metric::higher("messages", "1/s");
const WINDOWS: [usize; 2] = [256, 1024];
const SQLITE: &str = "SQLite";
const POSTGRES: &str = "PostgreSQL 1 ms away";
const KANNEL: &str = "Kannel";

pub fn measure(bench: &mut Bench) {
    traffic(bench);
    if database::has_postgres() {
        nodes(bench);
    }
}

fn traffic(bench: &mut Bench) {
    let count = if bench.quick() { 100 } else { 15_000 };
    let mut row = Row::new("traffic", [RATE]).without_warm_up();
    for window in WINDOWS {
        let on = |database| Setup {
            database,
            window,
            ..Setup::USUAL
        };
        row = row.contender(name(SQLITE, window), shiftwork(on(Kind::Sqlite), count));
        if database::has_postgres() {
            let setup = on(Kind::Postgres { millis_away: 1 });
            row = row.contender(name(POSTGRES, window), shiftwork(setup, count));
        }
        if kannel::is_installed() {
            row = row.contender(name(KANNEL, window), kannel(window, count));
        }
    }
    let measured = bench.measure(row);
    let ratio = |ours, theirs| Some(best(&measured, ours)?.over(&best(&measured, theirs)?));
    if database::has_postgres() {
        let target = format!("traffic: {POSTGRES} ÷ {SQLITE}");
        bench.at_least(target, ratio(POSTGRES, SQLITE), 0.4);
    }
    if kannel::is_installed() {
        let target = format!("traffic: {SQLITE} ÷ {KANNEL}");
        bench.at_least(target, ratio(SQLITE, KANNEL), 3.5);
    }
}

/// Two cores cannot show that nodes add up while processor time is the limit, so distance is.
fn nodes(bench: &mut Bench) {
    let each = if bench.quick() { 5 } else { 480 };
    let with = |nodes| {
        let setup = Setup {
            database: Kind::Postgres { millis_away: 20 },
            nodes,
            http_connections: 16,
            ..Setup::USUAL
        };
        shiftwork(setup, nodes * each)
    };
    let row = Row::new("nodes", [RATE])
        .without_warm_up()
        .contender("three nodes", with(3))
        .contender("one node", with(1));
    let ratio = bench.measure(row).ratio(RATE, "three nodes", &["one node"]);
    bench.at_least("nodes: three ÷ one, 20 ms away", ratio, 2.5);
}

fn name(side: &str, window: usize) -> String {
    format!("{side} with window {window}")
}

/// The rounds of a side at the better of its windows.
fn best(measured: &Measured, side: &str) -> Option<Series> {
    (WINDOWS.iter())
        .filter_map(|&window| measured.series(RATE, &name(side, window)))
        .max_by(|a, b| a.median().total_cmp(&b.median()))
}

/// The contenders warm up with a tenth of a round, in place of the harness's whole one.
fn warm_up(count: usize) -> usize {
    count.div_ceil(10)
}

fn shiftwork(setup: Setup, count: usize) -> impl FnMut(Round) -> [f64; 1] {
    let mut service = LazyCell::new(move || {
        let mut service = setup.start();
        let messages = service.messages(warm_up(count), Message::usual);
        service.deliver(&messages);
        service
    });
    move |_| {
        let messages = service.messages(count, Message::usual);
        [count as f64 / service.deliver(&messages).elapsed.as_secs_f64()]
    }
}

fn kannel(window: usize, count: usize) -> impl FnMut(Round) -> [f64; 1] {
    let connections = Setup::USUAL.http_connections;
    let mut kannel = LazyCell::new(move || {
        let mut kannel = Kannel::start(window);
        kannel.deliver(warm_up(count), connections);
        kannel
    });
    move |_| [count as f64 / kannel.deliver(count, connections).as_secs_f64()]
}
