//! Standard output and error, and the wording that commands share.

use std::fmt::Display;
use std::io::{self, BufWriter, Stdout, Write};

use anyhow::{Context, Result};
use indicatif::HumanCount;

use crate::storage::read::Counts;

/// Like `eprintln!`, but a closed standard error never stops a command half-way.
macro_rules! notice {
    ($($argument:tt)*) => {{
        use std::io::Write as _;
        let _ = writeln!(std::io::stderr(), $($argument)*);
    }};
}
pub(super) use notice;

/// Standard output, for a workbook.
pub(super) fn binary() -> Result<Stdout> {
    anyhow::ensure!(
        !io::IsTerminal::is_terminal(&io::stdout()),
        "a workbook cannot be shown here: add `> result.xlsx`"
    );
    Ok(io::stdout())
}

/// Buffered standard output. When its reader leaves, as `head` does, the rest is dropped.
pub(super) struct Output {
    stdout: BufWriter<Stdout>,
    unread: bool,
}

impl Output {
    pub(super) fn new() -> Self {
        Self {
            stdout: BufWriter::new(io::stdout()),
            unread: false,
        }
    }

    pub(super) fn text(&mut self, text: impl Display) -> Result<()> {
        let written = if self.unread {
            Ok(())
        } else {
            write!(self.stdout, "{text}")
        };
        self.settle(written)
    }

    pub(super) fn line(&mut self, line: impl Display) -> Result<()> {
        self.text(format_args!("{line}\n"))
    }

    pub(super) fn is_unread(&self) -> bool {
        self.unread
    }

    pub(super) fn finish(mut self) -> Result<()> {
        let flushed = self.stdout.flush();
        self.settle(flushed)
    }

    fn settle(&mut self, written: io::Result<()>) -> Result<()> {
        self.unread |= written
            .as_ref()
            .is_err_and(|e| e.kind() == io::ErrorKind::BrokenPipe);
        if self.unread {
            Ok(())
        } else {
            written.context("cannot write the output")
        }
    }
}

/// `text` on one line, with nothing in it that a terminal would obey.
pub(super) fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() {
            shown.extend(c.escape_default())
        } else {
            shown.push(c)
        }
    }
    shown
}

/// As in "1 part" and "2,000 parts".
pub(super) fn counted(count: u64, noun: &str) -> String {
    format!(
        "{} {noun}{}",
        HumanCount(count),
        if count == 1 { "" } else { "s" }
    )
}

/// A line for each status that some message has.
pub(super) fn count_lines(counts: &Counts) -> String {
    let lines = counts
        .iter()
        .filter(|(_, count)| *count > 0)
        .map(|(status, count)| {
            format!(
                "  {:<12} {:>9}\n",
                status.as_str(),
                HumanCount(count).to_string()
            )
        });
    lines.collect()
}
