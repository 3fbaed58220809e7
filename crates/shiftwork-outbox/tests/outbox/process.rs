//! A node in a process of its own, which enqueues and dispatches until it is killed.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use std::{env, thread};

use shiftwork_outbox::Outcome;
use tempfile::TempDir;

use crate::support::*;

pub(crate) const THREADS: usize = 8;
pub(crate) const LEASE: Duration = Duration::from_secs(1);

/// The files that all nodes append to: `acknowledged` has a line `ID PAYLOAD` for each enqueue that
/// returned, `accepted` a line `ID IS_MARKED` for each item that got through, and `warnings`.
pub(crate) struct Logs(TempDir);

impl Logs {
    pub(crate) fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    pub(crate) fn size(&self, name: &str) -> u64 {
        self.path(name).metadata().map_or(0, |file| file.len())
    }
}

/// In a process that a test has started, opens one of its [`Logs`] for appending.
pub(crate) fn log(name: &str) -> File {
    let path = Path::new(&env::var("NODE_LOGS").unwrap()).join(name);
    File::options()
        .append(true)
        .create(true)
        .open(path)
        .unwrap()
}

/// Killed, with SIGKILL, when dropped.
pub(crate) struct Process(Child);

impl Process {
    /// Each of the node's two producers enqueues `items`.
    pub(crate) fn start(location: &str, logs: &Logs, items: usize) -> Self {
        Self::start_under(&[], location, logs, items)
    }

    pub(crate) fn start_under(wrapper: &[&str], location: &str, logs: &Logs, items: usize) -> Self {
        Self::spawn("process::node", wrapper, location, logs, items)
    }

    /// The node is the ignored test with the name `test`.
    pub(crate) fn spawn(
        test: &str,
        wrapper: &[&str],
        location: &str,
        logs: &Logs,
        items: usize,
    ) -> Self {
        let child = Command::new("env")
            .args(wrapper)
            .arg(env::current_exe().unwrap())
            .args(["--ignored", "--exact", test])
            .env("NODE_LOCATION", location)
            .env("NODE_LOGS", logs.0.path())
            .env("NODE_ITEMS", items.to_string())
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .spawn();
        Self(child.unwrap())
    }

    pub(crate) fn signal(&self, name: &str) {
        let script = format!("kill -{name} {}", self.0.id());
        assert!(
            Command::new("sh")
                .args(["-c", &script])
                .status()
                .unwrap()
                .success()
        );
    }

    /// Lets it stop gracefully.
    pub(crate) fn finish(mut self) {
        assert!(self.0.wait().unwrap().success());
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

#[test]
#[ignore = "a process that other tests start"]
fn node() {
    let Ok(location) = env::var("NODE_LOCATION") else {
        return;
    };
    tracing_subscriber::fmt()
        .with_writer(log("warnings"))
        .init();

    let ((outbox, _), accepted) = (open(&location), log("accepted"));
    let handler = move |delivery: &shiftwork_outbox::Delivery| {
        let dice = fastrand::Rng::with_seed(
            i64::from(delivery.id()) as u64 * 99 + u64::from(delivery.attempt()),
        )
        .u8(..40);
        if dice == 0 {
            return Outcome::Retry("busy".into());
        }
        let line = format!("{} {}\n", delivery.id(), delivery.possible_duplicate());
        (&accepted).write_all(line.as_bytes()).unwrap();
        if dice == 1 {
            Outcome::Unknown("the answer was lost".into())
        } else {
            Outcome::Done
        }
    };
    let settings = quick(&outbox)
        .threads(THREADS)
        .lease(LEASE)
        .max_attempts(1000)
        .max_backoff(SOON);
    let dispatcher = settings.start(handler).unwrap();

    let (items, acknowledged) = (
        env::var("NODE_ITEMS").unwrap().parse().unwrap(),
        log("acknowledged"),
    );
    thread::scope(|scope| {
        for producer in 0..2 {
            let (outbox, mut acknowledged) = (&outbox, &acknowledged);
            scope.spawn(move || {
                for n in 0..items {
                    let payload = format!("<{}.{producer}.{n}>", std::process::id());
                    if let Ok(id) = outbox.enqueue(item(&payload)) {
                        acknowledged
                            .write_all(format!("{id} {payload}\n").as_bytes())
                            .unwrap();
                    }
                }
            });
        }
    });
    // The input ends when the test asks for a stop, or dies.
    std::io::stdin().lines().for_each(drop);
    dispatcher.stop();
}
