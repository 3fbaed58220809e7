//! The SMS service from end to end: its rate beside Kannel's, an urgent message's wait behind a
//! large campaign, its lists with a large history, and the import of a large file.
//!
//! Databases go in the system's folder for temporary files. Set `TMPDIR` if that is not on a disk.

mod client;
mod contender;
mod import;
mod sink;

use std::cell::LazyCell;
use std::fs::File;
use std::io::Write;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use client::Connection;
use contender::Contender;
use harness::{Bench, Metric, Round, Row, micros, percentile};
use tempfile::TempDir;

/// With this variable set, the program is `shiftwork-sms`, so that one build serves as both.
const AS_SERVICE: &str = "BENCH_SMS_AS_SERVICE";
/// The longest that any one step may take.
const PATIENCE: Duration = Duration::from_secs(180);

const RATE: Metric = Metric::higher("messages", "k/s");
const P50: Metric = Metric::lower("p50", "µs");
const P99: Metric = Metric::lower("p99", "µs");
const ANSWER: Metric = Metric::lower("answer", "ms");

fn main() -> ExitCode {
    if std::env::var_os(AS_SERVICE).is_some() {
        return shiftwork_sms::main();
    }
    let mut bench = Bench::from_args();
    disk(&mut bench);
    throughput(&mut bench, 16, 1.0);
    throughput(&mut bench, 64, 1.5);
    urgent(&mut bench);
    lists(&mut bench);
    import::measure(&mut bench);
    bench.finish();
    ExitCode::SUCCESS
}

fn scratch_folder() -> TempDir {
    TempDir::new().expect("a scratch folder can be made")
}

/// Shiftwork syncs before every acknowledgement and Kannel never does, so the disk decides much.
fn disk(bench: &mut Bench) {
    let row = Row::new("disk-sync", [P50, P99]).contender("append 4 kB and sync", |round| {
        let folder = scratch_folder();
        let mut file = File::create(folder.path().join("probe")).expect("a scratch file");
        let sync = |_| {
            let start = Instant::now();
            file.write_all(&[0; 4096]).expect("the disk has room");
            file.sync_all().expect("the disk syncs");
            start.elapsed()
        };
        spread((0..if round.quick { 5 } else { 200 }).map(sync).collect())
    });
    bench.measure(row);
}

fn throughput(bench: &mut Bench, connections: usize, goal: f64) {
    let name = format!("http-to-smpp/{connections}-connections");
    let mut ours = LazyCell::new(|| Contender::shiftwork("reports = false"));
    let mut kannel = LazyCell::new(Contender::kannel);
    let row = Row::new(&name, [RATE]);
    let row = row.contender("Shiftwork", |round| rate(&mut ours, connections, round));
    if !Contender::has_kannel() {
        eprintln!("Kannel is left out: install Debian's package `kannel`.");
        bench.measure(row);
        return;
    }
    let row = row.contender("Kannel", |round| rate(&mut kannel, connections, round));
    let ratio = bench.measure(row).ratio(RATE, "Shiftwork", &["Kannel"]);
    bench.at_least(format!("{name}: ÷ Kannel"), ratio, goal);
}

/// From the first request to the last message's arrival at the sink.
fn rate(contender: &mut Contender, connections: usize, round: Round) -> [f64; 1] {
    let count = if round.quick { 200 } else { 20_000 };
    let recipients = contender.recipients(count);
    let start = client::run(async {
        let mut open = Vec::new();
        for _ in 0..connections {
            open.push(Connection::open(contender.address).await);
        }
        let start = Instant::now();
        client::flood(open, contender.request, recipients.clone()).await;
        start
    });
    let elapsed = contender.sink.wait_for(recipients) - start;
    [count as f64 / elapsed.as_secs_f64() / 1e3]
}

/// From the request to the sink, on a gateway whose whole rate a campaign is using.
fn urgent(bench: &mut Bench) {
    const PARTS_A_SECOND: u32 = 1000;
    let quick = bench.quick();
    let limit = format!("rate = {PARTS_A_SECOND}");
    let mut idle = LazyCell::new(|| Contender::shiftwork(&limit));
    let mut loaded = LazyCell::new(|| with_campaign(&limit, quick));
    let row = Row::new("urgent-latency", [P50, P99])
        .rounds(5)
        .contender("behind the campaign", |round| {
            control(&loaded, "resume");
            loaded.sink.wait_for_more(100);
            let waits = urgent_waits(&mut loaded, round);
            // It rests between its own rounds, so that it does not slow the idle ones.
            control(&loaded, "pause");
            waits
        })
        .contender("idle", |round| urgent_waits(&mut idle, round));
    let measured = bench.measure(row);

    let interval = micros(Duration::from_secs(1) / PARTS_A_SECOND);
    let allowed = (measured.series(P99, "idle")).map(|p99| p99.map(|p| 3.0 * p + 2.0 * interval));
    let both = measured.series(P99, "behind the campaign").zip(allowed);
    let ratio = both.map(|(p99, allowed)| p99.over(&allowed));
    bench.at_most("urgent p99 ÷ (3 × idle + 2 rate intervals)", ratio, 1.0);
}

fn urgent_waits(service: &mut Contender, round: Round) -> [f64; 2] {
    let recipients = service.recipients(if round.quick { 5 } else { 300 });
    let starts = client::run(async {
        let mut connection = Connection::open(service.address).await;
        let mut starts = Vec::new();
        for to in recipients.clone() {
            // Uneven gaps, so that requests do not fall into step with the rate limit.
            std::thread::sleep(Duration::from_micros(fastrand::u64(4_000..8_000)));
            let code = format!(r#"{{"to":"{to}","text":"Code 482913","priority":"urgent"}}"#);
            starts.push(Instant::now());
            connection.ask(&client::post("/v1/messages", &code)).await;
        }
        starts
    });
    let wait = |(to, start)| service.sink.wait_for(to..to + 1) - start;
    spread(recipients.zip(starts).map(wait).collect())
}

/// What the console asks for, with a million messages in history. Most filters match nothing,
/// which is the slow case for a missing index.
fn lists(bench: &mut Bench) {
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
    let quick = bench.quick();
    let service = LazyCell::new(|| {
        let service = with_campaign("rate = 100", quick);
        control(&service, "cancel");
        service
    });
    let mut row = Row::new("lists", [ANSWER]).rounds(3);
    for path in PATHS {
        let time = |_| [ask(&service, &client::get(path)).as_secs_f64() * 1e3];
        row = row.contender(format!("`{path}`"), time);
    }
    bench.measure(row);
}

/// Shiftwork with a million bulk messages waiting, in the campaign `sale`.
fn with_campaign(gateway_settings: &str, quick: bool) -> Contender {
    let mut service = Contender::shiftwork(gateway_settings);
    service.import("sale", if quick { 3_000 } else { 1_000_000 });
    service
}

fn control(service: &Contender, action: &str) {
    ask(
        service,
        &client::post(&format!("/v1/campaigns/sale/{action}"), ""),
    );
}

/// Makes one request, and tells how long it took.
fn ask(service: &Contender, request: &str) -> Duration {
    client::run(async {
        let mut connection = Connection::open(service.address).await;
        let start = Instant::now();
        connection.ask(request).await;
        start.elapsed()
    })
}

fn spread(mut samples: Vec<Duration>) -> [f64; 2] {
    [50.0, 99.0].map(|percent| micros(percentile(&mut samples, percent)))
}
