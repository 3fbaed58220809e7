//! CSV and TSV, with any of the usual separators.
//!
//! Cells are split here because CSV libraries forgive a stray quote by joining the rows after it
//! into one cell, which would text those rows' numbers and names to somebody else.

use anyhow::{Result, bail, ensure};

use super::columns::{self, Naming};
use super::lines::{Line, Lines, MAX_ROW};
use super::options::Options;
use super::row::Visit;
use super::table::{HEADER_WITHIN, Layout, MAX_CELLS, Table};

const SEPARATORS: [char; 6] = [',', '\t', ';', '|', '，', '；'];
const STRAY_QUOTE: &str =
    "text follows a closing quote: put the whole cell in quotes, and double each quote inside it";

pub(super) fn read(mut lines: Lines, options: &Options, visit: Visit) -> Result<()> {
    let opening = lines.look_ahead(HEADER_WITHIN)?;
    let separator = (separator(opening, Naming::Usual, options))
        .or_else(|| separator(opening, Naming::Vague, options))
        .unwrap_or(SEPARATORS[0]);
    let mut table = Table::new(Layout::Separated(separator), options, visit);
    while let Some(Line {
        number: first,
        text,
    }) = lines.next()?
    {
        let mut record = Record::new(separator);
        let (mut last, mut size) = (first, text.len());
        record.feed(&text);
        while record.state == State::Quoted {
            let Some(line) = lines.next()?.filter(|_| size <= MAX_ROW) else {
                bail!("line {first}: a quote is opened and never closed");
            };
            (last, size) = (line.number, size + 1 + line.text.len());
            record.cell.push('\n');
            record.feed(&line.text);
        }
        ensure!(
            size <= MAX_ROW,
            "the row at line {first} is longer than {MAX_ROW} bytes"
        );
        ensure!(
            record.cells.len() < MAX_CELLS,
            "line {first} has more than {MAX_CELLS} cells"
        );
        match record.finish() {
            Some(cells) => table.push(first, Ok(cells.into_iter().map(Ok).collect()))?,
            None if last == first => table.push(first, Err(STRAY_QUOTE))?,
            None => bail!("line {first}: a quote is left open, and runs on into line {last}"),
        }
    }
    table.finish()
}

/// The separator that makes a header of one of the opening lines, or failing that comes closest.
fn separator(opening: &[Line], naming: Naming, options: &Options) -> Option<char> {
    let mut best = ((false, 0), None);
    for line in opening {
        // Those that a line lacks all leave it whole, so the first stands for them.
        let lacking = SEPARATORS.into_iter().find(|&it| !line.text.contains(it));
        let differs = |&it: &char| Some(it) == lacking || line.text.contains(it);
        for separator in SEPARATORS.into_iter().filter(differs) {
            let mut record = Record::new(separator);
            record.feed(&line.text);
            let names = record.finish().unwrap_or_default();
            if columns::is_header(&names, naming, options) {
                let merit = (columns::Columns::find(&names, options).is_ok(), names.len());
                if merit > best.0 {
                    best = (merit, Some(separator));
                }
            }
        }
        if let ((true, _), separator) = best {
            return separator;
        }
    }
    best.1
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    /// Before a cell's first character that is not a space.
    Start,
    Bare,
    Quoted,
    /// Just after a quote in a quoted cell: its end, or the first of a pair.
    Quote,
    /// Among the spaces after a quoted cell.
    Closed,
    Broken,
}

/// The cells of one row, gathered from one line or more.
struct Record {
    separator: char,
    state: State,
    cells: Vec<String>,
    cell: String,
}

impl Record {
    fn new(separator: char) -> Self {
        Self {
            separator,
            state: State::Start,
            cells: Vec::new(),
            cell: String::new(),
        }
    }

    fn feed(&mut self, line: &str) {
        use State::*;
        for c in line.chars() {
            self.state = match (self.state, c) {
                (Broken, _) => return,
                _ if self.cells.len() == MAX_CELLS => Broken,
                (Quoted, '"') => Quote,
                (Quoted, _) | (Quote, '"') => {
                    self.cell.push(c);
                    Quoted
                }
                _ if c == self.separator => {
                    self.cells.push(std::mem::take(&mut self.cell));
                    Start
                }
                (Start, '"') => Quoted,
                (Start, _) if c.is_whitespace() => Start,
                (Start | Bare, _) => {
                    self.cell.push(c);
                    Bare
                }
                (Quote | Closed, _) if c.is_whitespace() => Closed,
                (Quote | Closed, _) => Broken,
            };
        }
    }

    fn finish(mut self) -> Option<Vec<String>> {
        self.cells.push(self.cell);
        (self.state != State::Broken).then_some(self.cells)
    }
}
