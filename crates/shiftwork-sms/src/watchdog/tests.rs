//! A failure is the whole process's, so each test runs in a process of its own.

use std::path::Path;
use std::process::{Command, Output};
use std::time::Duration;

use shiftwork::{Queue, Timer};
use shiftwork_carrier::simulator::{Family, Faults, Options, Simulator};
use shiftwork_store::testing::{Scratch, eventually};

use super::stalls::Rounds;
use super::*;
use crate::message::Draft;
use crate::serve::Server;
use crate::service::{Scope, Service};
use crate::settings::Settings;
use crate::signal::StopSignal;

/// Few rounds, as each may wait for the database.
const STALLED: u32 = 6;
const DATABASE: &str = "SHIFTWORK_WATCHDOG_TEST_DATABASE";

/// Runs the calling test again in a new process, where this calls `body` and returns `None`.
fn in_own_process(body: impl FnOnce(&str)) -> Option<Output> {
    if let Ok(database) = std::env::var(DATABASE) {
        let _log = logging::start(tracing::Level::INFO).unwrap();
        body(&database);
        return None;
    }
    let (scratch, test) = (Scratch::sqlite(), thread::current());
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", "--nocapture", test.name().unwrap()]);
    Some(command.env(DATABASE, scratch.location()).output().unwrap())
}

#[track_caller]
fn assert_ends(output: Option<Output>, status: u8, words: &[&str]) {
    let Some(output) = output else { return };
    let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert_eq!(output.status.code(), Some(status.into()), "{said}");
    assert!(words.iter().all(|it| said.contains(it)), "{said}");
}

#[track_caller]
fn passes_alone(body: impl FnOnce(&str)) {
    assert_ends(in_own_process(body), 0, &["1 passed"]);
}

fn open(database: &str, more: &str) -> Service {
    let text = format!("database = {database:?}\nlisten = '127.0.0.1:0'\n{more}");
    Service::open(Settings::parse(&text, Path::new("")).unwrap()).unwrap()
}

/// The first stall that some rounds find.
fn stall_within(count: u32, rounds: &mut Rounds) -> Option<String> {
    (0..count).find_map(|_| rounds.find_stall())
}

#[test]
fn a_panic_on_a_thread_of_another_crate_fails_the_probes_and_ends_the_process() {
    let output = in_own_process(|database| {
        watch_panics();
        let service = open(database, "");
        let server = Server::start(&service).unwrap();
        let probe = |path| match ureq::get(server.url() + path)
            .config()
            .proxy(None)
            .build()
            .call()
        {
            Err(ureq::Error::StatusCode(status)) => status,
            answer => answer.unwrap().status().as_u16(),
        };
        println!("before: {}", probe("/healthz"));
        let _ = service.store().write::<()>(|_| panic!("a bug")).wait();
        println!("after: {} {}", probe("/healthz"), probe("/readyz"));
        StopSignal::listen().unwrap().wait();
        println!("asked to stop");
        // As a stop that waits for the failed thread would.
        loop {
            thread::park();
        }
    });
    let words = [
        "before: 200",
        "after: 503 503",
        "asked to stop",
        "a bug",
        "has panicked",
    ];
    assert_ends(output, EXIT_STATUS, &words);
}

#[test]
fn a_panic_in_a_request_is_contained_and_one_on_a_timer_is_not() {
    passes_alone(|database| {
        watch_panics();
        let service = open(database, "");
        for name in ["requests", "files"] {
            let pool = service.platform().pool(name, |pool| pool).unwrap();
            assert!(pool.submit(|| panic!("a bug")).unwrap().join().is_err());
        }
        assert_eq!(failure(), None);

        let timer = Timer::builder().name("leases").build();
        let renewal = timer.submit_after(Duration::ZERO, || panic!("a bug"));
        assert!(renewal.unwrap().join().is_err());
        assert!(failure().unwrap().contains("leases"));
    });
}

#[test]
fn a_panic_that_ends_a_watched_loop_is_never_contained() {
    passes_alone(|_| {
        watch_panics();
        let server = thread::Builder::new().name("http".into()).spawn(|| {
            let _heartbeat = Heartbeat::start("the HTTP server");
            panic!("a bug");
        });
        assert!(server.unwrap().join().is_err());
        assert_eq!(failure(), Some("the HTTP server has panicked"));
    });
}

#[test]
fn a_loop_has_stalled_once_it_stops_beating_but_not_once_it_has_ended() {
    passes_alone(|database| {
        let mut rounds = Rounds::new(&open(database, ""), STALLED);
        let heartbeat = Heartbeat::start("the loop");
        for _ in 0..2 {
            heartbeat.beat();
            assert_eq!(stall_within(STALLED - 1, &mut rounds), None);
        }
        let stall = eventually_stalled(&mut rounds);
        assert_eq!(stall, "the loop");
        drop(heartbeat);
        assert_eq!(stall_within(2 * STALLED, &mut rounds), None);
    });
}

/// A database that is slow to answer, as on a busy machine, makes the count begin again.
fn eventually_stalled(rounds: &mut Rounds) -> String {
    stall_within(10 * STALLED, rounds).expect("a stall")
}

#[test]
fn waiting_for_the_database_is_no_stall() {
    passes_alone(|database| {
        let mut rounds = Rounds::new(&open(database, ""), STALLED);
        let _waiting = Heartbeat::start("the loop");
        let other_program = rusqlite::Connection::open(database).unwrap();
        other_program.execute_batch("BEGIN IMMEDIATE").unwrap();
        assert_eq!(stall_within(STALLED + 1, &mut rounds), None);

        other_program.execute_batch("ROLLBACK").unwrap();
        assert_eq!(eventually_stalled(&mut rounds), "the loop");
    });
}

#[test]
fn a_writer_that_ends_nothing_has_stalled() {
    passes_alone(|database| {
        let service = open(database, "");
        let mut rounds = Rounds::new(&service, STALLED);
        let gate = Queue::<()>::bounded(1);
        let held = gate.clone();
        drop(service.store().write(move |_| Ok(held.take().is_ok())));
        let stall = stall_within(STALLED + 1, &mut rounds);
        gate.close();
        assert_eq!(stall.as_deref(), Some("the database's writer"));
    });
}

#[test]
fn waiting_for_a_gateway_is_no_stall_until_its_timeout_is_overdue() {
    passes_alone(|database| {
        let faults = Faults {
            silence: 1.0,
            ..Faults::default()
        };
        let options = Options {
            faults,
            ..Options::new(Family::Smpp)
        };
        let gateway = Simulator::start("127.0.0.1:0", options).unwrap();
        let settings = format!(
            "[[gateway]]\nname = 'main'\nprotocol = 'smpp'\naddress = '{}'\n\
             account = 'a'\npassword = 'p'\nresponse_timeout = '10m'",
            gateway.address()
        );
        let service = open(database, &settings);
        let _dispatcher = service.dispatch(Scope::Everything).unwrap();
        let draft = Draft {
            to: "+8613800138000".into(),
            text: "Hi".into(),
            ..Draft::default()
        };
        let message = draft.check(service.settings(), jiff::Timestamp::now());
        drop(service.intake().submit(vec![message.unwrap()]));
        eventually("a part in flight", || {
            service.gateways_in_memory()[0].in_flight == 1
        });

        // Rounds that take no time outrun the timeout, as real ones would outrun a stalled thread.
        let mut rounds = Rounds::new(&service, STALLED);
        let mut round = || {
            // They would outrun the loops too.
            heartbeat::all()
                .iter()
                .for_each(|it| it.missed.store(0, std::sync::atomic::Ordering::Relaxed));
            rounds.find_stall()
        };
        let ten_minutes = 120;
        assert_eq!((0..ten_minutes).find_map(|_| round()), None);
        let stall = (0..10 * ten_minutes).find_map(|_| round());
        drop(gateway);
        assert_eq!(stall.as_deref(), Some("the link to gateway \"main\""));
    });
}
