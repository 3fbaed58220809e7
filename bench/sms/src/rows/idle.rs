//! What a service uses while it has nothing to do.

use std::cell::LazyCell;
use std::thread::sleep;
use std::time::{Duration, Instant};

use harness::{Bench, Metric, Round, Row, Series};

use crate::database::{self, Kind};
use crate::service::{Service, Setup};
use crate::sink::{Behaviour, Fault};
use crate::traffic::{self, Message};

/// Of the service's process, so with SQLite's work and without PostgreSQL's.
pub const LOAD: Metric = Metric::lower("idle", "% of a core");
const CONNECTIONS: Metric = Metric::lower("new database connections", "1/s");

pub fn measure(bench: &mut Bench) {
    gateways(bench, "idle/gateways-sqlite", Kind::Sqlite);
    if database::has_postgres() {
        let database = Kind::Postgres { millis_away: 1 };
        gateways(bench, "idle/gateways-postgres", database);
    }
    unknown(bench);
}

/// Leaves the service alone for a second, or for a round if that is longer, and gives its [`LOAD`].
pub fn load(service: &Service, round: Round) -> f64 {
    let (start, used) = (Instant::now(), service.processor_time());
    rest(round);
    100.0 * (service.processor_time() - used).div_duration_f64(start.elapsed())
}

/// Records the goal for a row's [`LOAD`].
pub fn expect_quiet(bench: &mut Bench, row: &str, load: Option<Series>) {
    bench.at_most(format!("{row}: % of a core, idle"), load, 3.0);
}

fn rest(round: Round) {
    let least = Duration::from_secs(if round.quick { 0 } else { 1 });
    sleep(round.time.max(least));
}

fn gateways(bench: &mut Bench, name: &str, database: Kind) {
    let gateways = if bench.quick() { 20 } else { 200 };
    let setup = Setup {
        database,
        gateways,
        ..Setup::USUAL
    };
    let start = || {
        let mut service = setup.start();
        let messages = service.messages(gateways, Message::usual);
        service.deliver(&messages);
        service
    };
    let check = |service: &Service| service.sink.wait_for_logins(gateways);
    row(bench, name, "200 gateways", start, check);
}

/// Messages whose answers never came, and which wait an hour for evidence.
fn unknown(bench: &mut Bench) {
    let count = if bench.quick() { 20 } else { 16_000 };
    // All of them fit in the windows, so that they time out together.
    let setup = Setup {
        window: 4096,
        gateway_connections: 4,
        settings: "queue_capacity = 16384\nretry.unknown_after = '1h'",
        gateway_settings: "response_timeout = '1s'",
        sink: Behaviour::USUAL.with(Fault::NoAnswers),
        ..Setup::USUAL
    };
    let check = |service: &Service| {
        service.wait_for_count("unknown", count);
        service.sink.wait_for_logins(setup.gateway_connections);
        assert_eq!(service.sink.parts(), count, "parts");
    };
    let start = || {
        let mut service = setup.start();
        let messages = service.messages(count, Message::short);
        service.flood(traffic::batches(&messages));
        check(&service);
        service
    };
    row(bench, "idle/unknown", "16,000 unknown", start, check);
}

/// The harness's discarded round lets the service settle. After each round, `check` shows that it
/// is still in the state that `start` left it in.
fn row(
    bench: &mut Bench,
    name: &str,
    contender: &str,
    start: impl FnOnce() -> Service,
    check: impl Fn(&Service),
) {
    let service = LazyCell::new(start);
    let row = Row::new(name, [LOAD, CONNECTIONS]).contender(contender, |round| {
        let (database, start) = (&service.database, Instant::now());
        let (load, opened) = database.new_connections(|| load(&service, round));
        let opened_a_second = opened as f64 / start.elapsed().as_secs_f64();
        check(&service);
        [load, opened_a_second]
    });
    let measured = bench.measure(row);
    expect_quiet(bench, name, measured.series(LOAD, contender));
    let opened = measured.series(CONNECTIONS, contender);
    bench.at_most(format!("{name}: new connections a second"), opened, 0.0);
}
