//! A peer that runs in another process.

use std::io::{self, BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

/// A process that answers each line of input with a line of numbers. It stays warm between
/// rounds, and is killed on drop.
pub struct Program {
    child: Child,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
}

impl Program {
    /// Starts the process. Its standard error is ours.
    pub fn start(command: &mut Command) -> io::Result<Self> {
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let input = child.stdin.take().expect("stdin is piped");
        let output = BufReader::new(child.stdout.take().expect("stdout is piped"));
        Ok(Self {
            child,
            input,
            output,
        })
    }

    /// Sends one request and waits for its answer. Panics unless that is `N` numbers.
    pub fn ask<const N: usize>(&mut self, request: &str) -> [f64; N] {
        let mut answer = String::new();
        writeln!(self.input, "{request}")
            .and_then(|()| self.output.read_line(&mut answer))
            .unwrap_or_else(|error| panic!("cannot ask the peer {request:?}: {error}"));
        let numbers: Option<Vec<f64>> = answer
            .split_whitespace()
            .map(|word| word.parse().ok())
            .collect();
        numbers
            .and_then(|numbers| numbers.try_into().ok())
            .unwrap_or_else(|| {
                panic!("the peer answered {request:?} with {answer:?}, not {N} numbers")
            })
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        // Either call fails only if the process has already gone.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
