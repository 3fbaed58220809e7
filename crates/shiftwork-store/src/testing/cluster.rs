//! A PostgreSQL cluster for one test alone, which may therefore break it.

use std::process::{Command, Stdio};

const SCRIPT: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/../../interop/postgres/cluster"
);

/// Runs `interop/postgres/cluster`, and removes the cluster when dropped.
#[derive(Debug)]
pub struct Cluster {
    folder: String,
    url: String,
}

impl Cluster {
    /// Starts a cluster, with the `options` that the script describes.
    pub fn start(options: &[&str]) -> Self {
        let exports = output(Command::new(SCRIPT).arg("start").args(options));
        let mut values = exports
            .lines()
            .filter_map(|line| Some(line.split_once('=')?.1.to_owned()));
        let mut next = || {
            values
                .next()
                .expect("the script exports a folder and a URL")
        };
        Self {
            folder: next(),
            url: next(),
        }
    }

    /// The URL of its one database.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Its folder.
    pub fn folder(&self) -> &str {
        &self.folder
    }

    /// Runs one of the script's commands, such as `down` or `up`, and returns what it printed.
    pub fn run(&self, command: &str) -> String {
        output(&mut self.command(command))
    }

    fn command(&self, name: &str) -> Command {
        let mut command = Command::new(SCRIPT);
        command
            .arg(name)
            .env("SHIFTWORK_TEST_CLUSTER", &self.folder);
        command
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        let _ = self.command("stop").status();
    }
}

fn output(command: &mut Command) -> String {
    let output = command
        .stderr(Stdio::inherit())
        .output()
        .expect("cannot run the cluster script");
    assert!(output.status.success(), "the cluster script failed");
    String::from_utf8_lossy(&output.stdout).trim().to_owned()
}
