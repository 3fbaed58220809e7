//! Finds the header among rows of cells, and makes messages of the rows below it.

use std::rc::Rc;

use anyhow::{Result, bail};

use super::columns::{self, Cell, Columns, Naming};
use super::doubt::Doubt;
use super::options::Options;
use super::row::{Row, Visit};
use crate::recipient::Recipient;

/// Titles and notes may fill this many rows above the header.
pub(super) const HEADER_WITHIN: usize = 100;

/// The width of a spreadsheet. Even an empty cell takes memory, and the opening rows are all kept.
pub(super) const MAX_CELLS: usize = 16_384;

/// A row's cells, or why it could not be split into them.
type Cells = Result<Vec<Cell>, &'static str>;

#[derive(Clone, Copy)]
pub(super) enum Layout {
    /// A separator typed into a text makes an extra cell, and shifts the cells after it.
    Separated(char),
    /// Cells keep their columns, and those without a name are the author's own notes.
    Grid,
}

pub(super) struct Table<'a> {
    layout: Layout,
    options: &'a Options,
    visit: Visit<'a>,
    /// The rows so far, while none has been the header.
    opening: Vec<(u32, Cells)>,
    naming: Naming,
    /// What the last row that named a column of numbers lacked to be the header.
    near_miss: Option<Doubt>,
    header: Option<Header>,
    total: Total,
}

struct Header {
    columns: Columns,
    /// Empty for a bare list of numbers.
    names: Rc<[String]>,
}

impl<'a> Table<'a> {
    pub(super) fn new(layout: Layout, options: &'a Options, visit: Visit<'a>) -> Self {
        Self {
            layout,
            options,
            visit,
            opening: Vec::new(),
            naming: Naming::Usual,
            near_miss: None,
            header: None,
            total: Total::default(),
        }
    }

    pub(super) fn push(&mut self, line: u32, cells: Cells) -> Result<()> {
        if cells.as_ref().is_ok_and(|cells| cells.iter().all(is_blank)) {
            return Ok(());
        }
        if let Some(header) = &self.header {
            let row = self.total.check(header.row(line, &cells, self.layout));
            let mut cells = cells.unwrap_or_default();
            if header.names.is_empty() {
                cells.retain(|cell| !is_blank(cell));
            }
            return (self.visit)(row.with_cells(&header.names, cells));
        }
        let names = names_in(&cells);
        // `Phone,010-12345678` above the table is a note, not a header.
        if columns::is_header(&names, self.naming, self.options)
            && !names.iter().any(|name| is_number(name))
        {
            match Columns::find(&names, self.options) {
                Ok(columns) => {
                    let names = names.into();
                    return self.begin_below(line, Header { columns, names });
                }
                Err(cause) => {
                    let cause = format!("line {line}: {cause}");
                    self.near_miss = Some(Doubt::Columns { cause, names });
                }
            }
        }
        self.opening.push((line, cells));
        if self.opening.len() == HEADER_WITHIN {
            self.end_opening()
        } else {
            Ok(())
        }
    }

    pub(super) fn finish(mut self) -> Result<()> {
        while !self.opening.is_empty() {
            self.end_opening()?;
        }
        Ok(())
    }

    /// No row has been the header: looks through them again for vaguer names, and then gives up.
    fn end_opening(&mut self) -> Result<()> {
        if let Some(cause) = self.near_miss.take() {
            bail!(cause);
        }
        match self.naming {
            Naming::Usual => self.naming = Naming::Vague,
            Naming::Vague => self.header = Some(self.bare_list()?),
        }
        let opening = std::mem::take(&mut self.opening);
        opening
            .into_iter()
            .try_for_each(|(line, cells)| self.push(line, cells))
    }

    fn begin_below(&mut self, header_line: u32, header: Header) -> Result<()> {
        // Sorting a sheet with its header selected moves the header down among the rows.
        for (line, cells) in self.opening.drain(..) {
            let row = header.columns.row(line, &cells.unwrap_or_default());
            if is_number(&row.to) {
                bail!(
                    "line {line} has a number, but the header is below it, on line {header_line}"
                );
            }
        }
        self.header = Some(header);
        Ok(())
    }

    /// Without a header, a file can only be a single column of numbers.
    fn bare_list(&self) -> Result<Header> {
        let first = self.opening[0].1.as_deref().unwrap_or_default();
        let to = first.iter().take_while(|cell| is_blank(cell)).count();
        let columns = Columns::of_bare_list(to, self.options)
            .filter(|_| first.iter().skip(to + 1).all(is_blank))
            .ok_or_else(|| Doubt::Columns {
                names: self.likeliest_header(),
                cause: format!(
                    "line {}: {}. A file without a header is one number to a line, and needs a \
                     --text without {{columns}}",
                    self.opening[0].0,
                    columns::no_header(self.options)
                ),
            })?;
        Ok(Header {
            columns,
            names: Rc::default(),
        })
    }

    /// The first of the widest rows that hold no number.
    fn likeliest_header(&self) -> Vec<String> {
        let rows = self.opening.iter().rev().map(|(_, cells)| names_in(cells));
        rows.filter(|names| !names.iter().any(|name| is_number(name)))
            .max_by_key(|names| names.iter().filter(|name| !name.is_empty()).count())
            .unwrap_or_default()
    }
}

impl Header {
    fn row(&self, line: u32, cells: &Cells, layout: Layout) -> Row {
        let cells = match cells {
            Ok(cells) => cells,
            Err(cause) => return Row::damaged(line, *cause),
        };
        match layout {
            _ if self.names.is_empty()
                && cells.iter().filter(|cell| !is_blank(cell)).count() > 1 =>
            {
                Row::damaged(line, "a list without a header has one number to a line")
            }
            Layout::Separated(separator) if self.overflows(cells) => Row::damaged(
                line,
                format!(
                    "there are more cells than the header names: \
                     a text with {separator:?} in it needs quotes around it"
                ),
            ),
            _ => self.columns.row(line, cells),
        }
    }

    /// Whether a value has run over into cells that are not its own.
    fn overflows(&self, cells: &[Cell]) -> bool {
        let last_sure = if cells.len() > self.names.len() {
            self.columns.last()
        } else {
            self.names
                .iter()
                .rposition(|name| !name.is_empty())
                .unwrap_or(0)
        };
        !cells.iter().skip(last_sure + 1).all(is_blank)
    }
}

/// Recognises a row of totals, in which a spreadsheet has added up the phone numbers too.
#[derive(Default)]
struct Total {
    rows: u32,
    sum: u128,
}

impl Total {
    fn check(&mut self, row: Row) -> Row {
        let number = Recipient::parse(&row.to, None).ok();
        let Some(value) = number.and_then(|number| number.as_str().parse::<u128>().ok()) else {
            return row;
        };
        if self.rows > 1 && value == self.sum {
            return Row::damaged(
                row.line,
                "this is a total: its number is the sum of those above",
            );
        }
        self.rows += 1;
        self.sum += value;
        row
    }
}

fn names_in(cells: &Cells) -> Vec<String> {
    let cells = cells.iter().flatten();
    Vec::from_iter(cells.map(|cell| cell.as_deref().unwrap_or("").trim().into()))
}

fn is_blank(cell: &Cell) -> bool {
    cell.as_ref().is_ok_and(|text| text.trim().is_empty())
}

/// Whether a cell is a phone number, and too long to be a count.
fn is_number(cell: &str) -> bool {
    Recipient::parse(cell, None).is_ok_and(|number| number.as_str().len() >= 7)
}
