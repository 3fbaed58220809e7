//! A scratch folder, the real binary and its simulator.

mod process;

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

pub(crate) use process::{Outcome, Process};

/// Long enough for a busy machine. A test that passes never waits for it.
const PATIENCE: Duration = Duration::from_secs(120);

/// Polls `probe` until it gives a value.
#[track_caller]
pub(crate) fn eventually<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(value) = probe() {
            return value;
        }
        assert!(start.elapsed() < PATIENCE, "gave up waiting for {what}");
        let pause = start.elapsed() / 10;
        std::thread::sleep(pause.clamp(Duration::from_millis(5), Duration::from_millis(200)));
    }
}

/// A folder in which the program runs.
pub(crate) struct Site(TempDir);

impl Site {
    pub(crate) fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        fs::write(self.path(name), content).unwrap();
        self.path(name)
    }

    /// Writes the settings: top-level keys, then tables. `serve` gets a free port.
    pub(crate) fn configure(&self, top: &str, tables: &[String]) {
        let settings = format!("listen = \"127.0.0.1:0\"\n{top}\n{}\n", tables.join("\n"));
        self.write("shiftwork.toml", settings);
    }

    pub(crate) fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_shiftwork-sms"));
        command.args(arguments).current_dir(&self.0);
        command
    }

    pub(crate) fn spawn(&self, arguments: &[&str]) -> Process {
        Process::start(self.command(arguments))
    }

    pub(crate) fn run(&self, arguments: &[&str]) -> Outcome {
        self.spawn(arguments).wait()
    }

    /// Starts `simulate cmpp` or `simulate smpp` on a free port.
    pub(crate) fn simulate(&self, family: &str, flags: &[&str]) -> Simulator {
        let log = tempfile::NamedTempFile::new_in(&self.0)
            .unwrap()
            .keep()
            .unwrap()
            .1;
        let mut command = self.command(&["simulate", family, "--listen", "127.0.0.1:0"]);
        command.arg("--log").arg(&log).args(flags);
        let process = Process::start(command);
        let address = process.wait_for_address();
        let protocol = if family == "cmpp" { "cmpp3" } else { "smpp" };
        Simulator {
            _process: process,
            address,
            protocol,
            log,
        }
    }

    pub(crate) fn serve(&self, flags: &[&str]) -> Server {
        Server::from(self.spawn(&[&["serve"], flags].concat()))
    }

    /// Starts `serve` from a shell that has first run `setup`, such as a `ulimit`.
    pub(crate) fn serve_after(&self, setup: &str) -> Server {
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("{setup} && exec \"$0\" serve")]);
        shell
            .arg(env!("CARGO_BIN_EXE_shiftwork-sms"))
            .current_dir(&self.0);
        Server::from(Process::start(shell))
    }
}

impl From<Process> for Server {
    fn from(process: Process) -> Self {
        let url = format!("http://{}", process.wait_for_address());
        Self { process, url }
    }
}

/// A running `serve`.
pub(crate) struct Server {
    pub(crate) process: Process,
    pub(crate) url: String,
}

/// The gateway simulator, in a process of its own.
pub(crate) struct Simulator {
    _process: Process,
    pub(crate) address: String,
    protocol: &'static str,
    log: PathBuf,
}

impl Simulator {
    /// A `[[gateway]]` table that points here, with `more` keys.
    pub(crate) fn section(&self, name: &str, more: &str) -> String {
        gateway_section(name, self.protocol, &self.address, more)
    }

    /// Every part that it has accepted so far.
    pub(crate) fn accepted(&self) -> Vec<Value> {
        let log = fs::read(&self.log).unwrap();
        let lines = log
            .split_inclusive(|&byte| byte == b'\n')
            .filter(|line| line.ends_with(b"\n"));
        lines
            .map(|line| serde_json::from_slice(line).unwrap())
            .collect()
    }
}

pub(crate) fn gateway_section(name: &str, protocol: &str, address: &str, more: &str) -> String {
    format!(
        "[[gateway]]\nname = \"{name}\"\nprotocol = \"{protocol}\"\naddress = \"{address}\"\n\
         account = \"900001\"\npassword = \"888888\"\nsender = \"10690001\"\n{more}\n"
    )
}
