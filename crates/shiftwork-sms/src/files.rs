//! Files of messages, as people save them: CSV and its relatives, XLSX and JSON Lines.
//!
//! A file is read as a stream. Each of its rows gives what the clean row would give, or a cause;
//! where a fault leaves the rows after it in doubt, the whole file is refused. Nothing is guessed.

mod columns;
mod delimited;
mod doubt;
mod json_lines;
mod lines;
mod options;
mod row;
mod table;
mod template;
#[cfg(test)]
mod tests;
mod workbook;

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

pub(crate) use doubt::Doubt;
pub(crate) use options::Options;
pub(crate) use row::{KEPT_COLUMNS, Row, Visit};
pub(crate) use template::Template;

use lines::Lines;

const MAX_ROWS: u32 = 5_000_000;
const ZIP: &[u8] = b"PK\x03\x04";
const OFFICE_97: &[u8] = b"\xD0\xCF\x11\xE0";

/// Hands each row of the file to `visit`, in order.
pub(crate) fn read(
    path: &Path,
    options: &Options,
    mut visit: impl FnMut(Row) -> Result<()>,
) -> Result<()> {
    let file = File::open(path).map_err(anyhow::Error::from);
    file.and_then(|file| read_open(file, path, options, &mut visit))
        .with_context(|| path.display().to_string())
}

/// The same for a file that is open at its start, and was saved as `name`.
pub(crate) fn read_open(file: File, name: &Path, options: &Options, visit: Visit) -> Result<()> {
    let mut rows = 0;
    let mut counted = |row| {
        rows += 1;
        if rows > MAX_ROWS {
            bail!("there are more than {MAX_ROWS} rows: split the file");
        }
        visit(row)
    };
    read_any(file, name, options, &mut counted)?;
    ensure!(rows > 0, "there are no rows of data");
    Ok(())
}

fn read_any(file: File, name: &Path, options: &Options, visit: Visit) -> Result<()> {
    let mut file = BufReader::new(file);
    let start = file.fill_buf()?;
    if start.starts_with(ZIP) {
        return workbook::read(file, options, visit);
    }
    if start.starts_with(OFFICE_97) {
        bail!("this is an old .xls workbook, or one with a password: save it as a plain .xlsx");
    }
    let mut lines = Lines::new(file, options.encoding);
    let opening = lines.look_ahead(table::HEADER_WITHIN)?;
    let first = opening
        .iter()
        .map(|line| line.text.trim_start())
        .find(|text| !text.is_empty());
    let extension = name.extension().unwrap_or_default().to_ascii_lowercase();
    if matches!(extension.to_str(), Some("jsonl" | "ndjson" | "json"))
        || first.is_some_and(|text| text.starts_with("{\""))
    {
        json_lines::read(lines, options, visit)
    } else {
        delimited::read(lines, options, visit)
    }
}
