//! A child process whose output can be read while it runs.

use std::fs;
use std::process::{Child, Command, Stdio};

use serde_json::Value;
use tempfile::NamedTempFile;

use super::eventually;

/// Killed when dropped. Its output goes to files, so it never blocks on a full pipe.
pub(crate) struct Process {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Process {
    pub(crate) fn start(command: Command) -> Self {
        Self::spawn(command, None)
    }

    /// With a standard error that the test reads, or does not.
    pub(crate) fn start_with_stderr(command: Command, stderr: impl Into<Stdio>) -> Self {
        Self::spawn(command, Some(stderr.into()))
    }

    fn spawn(mut command: Command, other_stderr: Option<Stdio>) -> Self {
        let (stdout, stderr) = (NamedTempFile::new().unwrap(), NamedTempFile::new().unwrap());
        command.stdin(Stdio::null());
        command
            .stdout(stdout.reopen().unwrap())
            .stderr(other_stderr.unwrap_or_else(|| stderr.reopen().unwrap().into()));
        Self {
            child: command.spawn().unwrap(),
            stdout,
            stderr,
        }
    }

    pub(crate) fn id(&self) -> u32 {
        self.child.id()
    }

    pub(crate) fn stdout(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.stdout).unwrap()).into()
    }

    pub(crate) fn stderr(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.stderr).unwrap()).into()
    }

    /// The first whole line of standard error that holds `needle`.
    #[track_caller]
    pub(crate) fn wait_for_line(&self, needle: &str) -> String {
        eventually(&format!("a line with {needle:?}"), || {
            let stderr = self.stderr();
            let mut lines = stderr
                .split_inclusive('\n')
                .filter_map(|line| line.strip_suffix('\n'));
            let found = lines.find(|line| line.contains(needle));
            assert!(
                found.is_some() || !stderr.contains("error: "),
                "it failed: {stderr}"
            );
            found.map(Into::into)
        })
    }

    /// The `host:port` on which it says that it listens.
    pub(crate) fn wait_for_address(&self) -> String {
        let line = self.wait_for_line("listening on");
        let address = &line[line.find("127.0.0.1:").unwrap()..];
        address
            .chars()
            .take_while(|c| c.is_ascii_digit() || ".:".contains(*c))
            .collect()
    }

    /// Sends a signal by its name, such as `TERM`.
    pub(crate) fn signal(&self, name: &str) {
        let kill = format!("kill -{name} {}", self.id());
        assert!(
            Command::new("sh")
                .args(["-c", &kill])
                .status()
                .unwrap()
                .success()
        );
    }

    /// Ends it with SIGKILL.
    pub(crate) fn kill(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }

    #[track_caller]
    pub(crate) fn wait(&mut self) -> Outcome {
        let status = eventually("the program to end", || self.child.try_wait().unwrap());
        Outcome {
            code: status.code().unwrap_or(-1),
            stdout: self.stdout(),
            stderr: self.stderr(),
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            eprintln!(
                "standard error of process {}:\n{}",
                self.child.id(),
                self.stderr()
            );
        }
    }
}

/// How a run ended. `code` is -1 if a signal ended it.
#[derive(Debug)]
pub(crate) struct Outcome {
    pub(crate) code: i32,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Outcome {
    #[track_caller]
    pub(crate) fn success(self) -> Self {
        self.exits(0)
    }

    #[track_caller]
    pub(crate) fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{}{}", self.stdout, self.stderr);
        self
    }

    /// Asserts that it was refused as bad input, in words that hold each of `causes`.
    #[track_caller]
    pub(crate) fn refused(self, causes: &[&str]) {
        let stderr = self.exits(2).stderr;
        for cause in causes {
            assert!(stderr.contains(cause), "{cause:?} is not in: {stderr}");
        }
    }

    #[track_caller]
    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }

    pub(crate) fn json_lines(&self) -> Vec<Value> {
        self.stdout
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }
}
