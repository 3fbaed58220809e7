//! Starts and stops the Java programs of `interop/dubbo`.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};

pub(crate) const NEW: &str = "3.3.5";
pub(crate) const OLD: &str = "2.7.23";

/// It ends when its input closes, which it does at the latest when this process ends.
pub(crate) struct Program {
    pub(crate) process: Child,
    pub(crate) port: u16,
}

impl Program {
    pub(crate) fn start(version: &str, arguments: &[&str]) -> Self {
        let mut process = Command::new(concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/../../interop/dubbo/launch"
        ))
        .args(arguments)
        .env("DUBBO_VERSION", version)
        // These live for seconds, so the optimising compiler would only slow their start.
        .env("JVM_OPTIONS", "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
        writeln!(process.stdin.as_ref().unwrap()).unwrap();
        let line = BufReader::new(process.stdout.take().unwrap())
            .lines()
            .next();
        let port = line
            .expect("the program did not start")
            .unwrap()
            .parse()
            .unwrap();
        let program = Self { process, port };
        program.check_listens_on_loopback_alone();
        program
    }

    pub(crate) fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    fn check_listens_on_loopback_alone(&self) {
        let process = format!("/proc/{}", self.process.id());
        let files = fs::read_dir(format!("{process}/fd")).unwrap();
        let files: Vec<_> = files
            .filter_map(|it| fs::read_link(it.ok()?.path()).ok())
            .collect();
        let tables = ["tcp", "tcp6"]
            .map(|it| fs::read_to_string(format!("{process}/net/{it}")).unwrap_or_default());
        let mut listening = Vec::new();
        for socket in tables.iter().flat_map(|table| table.lines()) {
            let socket = Vec::from_iter(socket.split_whitespace());
            if socket[3] == "0A" && files.contains(&format!("socket:[{}]", socket[9]).into()) {
                listening.push(socket[1]);
            }
        }
        let loopback = format!("0100007F:{:04X}", self.port);
        assert!(
            matches!(listening[..], [only] if only.ends_with(&loopback)),
            "{listening:?}"
        );
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        self.process
            .kill()
            .and_then(|()| self.process.wait())
            .unwrap();
    }
}
