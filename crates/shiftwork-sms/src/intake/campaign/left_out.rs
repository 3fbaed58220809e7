//! The rows of a file of which no message is made, kept in a scratch file in their order.

use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Seek, Write};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::files::Row;
use crate::settings::Settings;

#[derive(Serialize, Deserialize)]
pub(crate) struct LeftOut {
    pub(crate) line: u32,
    /// The first number in it, by which `forget` finds it.
    pub(crate) recipient: Option<String>,
    pub(crate) cells: Vec<String>,
    pub(crate) cause: String,
}

pub(crate) struct LeftOutRows(File);

pub(super) struct LeftOutWriter(BufWriter<File>);

impl LeftOut {
    pub(super) fn of(row: Row, cause: String, settings: &Settings) -> Self {
        let numbering = settings.numbering;
        let number = match &*row.to {
            // In a damaged row, the number may be in any cell.
            "" => row.cells.iter().find_map(|it| numbering.parse(it).ok()),
            typed => numbering.parse_any(typed).ok(),
        };
        Self {
            line: row.line,
            recipient: number.map(|it| it.as_str().to_owned()),
            cells: row.cells,
            // PostgreSQL's texts cannot hold a NUL, and this may quote a column's name.
            cause: cause.replace('\0', ""),
        }
    }
}

impl LeftOutWriter {
    /// The rows can be read once the writer has finished.
    pub(super) fn new() -> Result<(Self, LeftOutRows)> {
        let file = tempfile::tempfile()?;
        Ok((Self(BufWriter::new(file.try_clone()?)), LeftOutRows(file)))
    }

    pub(super) fn add(&mut self, row: &LeftOut) -> Result<()> {
        serde_json::to_writer(&mut self.0, row)?;
        Ok(self.0.write_all(b"\n")?)
    }

    pub(super) fn finish(mut self) -> Result<()> {
        Ok(self.0.flush()?)
    }
}

impl LeftOutRows {
    /// All but the first `skipped`. Two readers at once would disturb each other.
    pub(crate) fn read(&self, skipped: usize) -> Result<impl Iterator<Item = Result<LeftOut>>> {
        (&self.0).rewind()?;
        let lines = BufReader::new(&self.0).lines().skip(skipped);
        Ok(lines.map(|line| Ok(serde_json::from_str(&line?)?)))
    }
}
