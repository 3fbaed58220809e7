//! Writes a table as XLSX, a row at a time. No cell is a formula, whatever its text looks like.

use std::io::Write;

use anyhow::Result;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use rust_xlsxwriter::{Format, Workbook};

/// Excel's limits. Further rows go on another sheet, and a longer text is cut.
const ROWS_ON_A_SHEET: u32 = 1 << 20;
const CHARACTERS_IN_A_CELL: usize = 32_767;

/// Enough for a phone number, and for a date with its time.
const COLUMN_WIDTH: u8 = 20;

#[derive(Clone)]
pub(crate) enum Cell {
    Empty,
    Text(String),
    Number(f64),
    Time(Timestamp),
}

pub(crate) struct Sheet {
    workbook: Workbook,
    header: Vec<String>,
    zone: TimeZone,
    time_format: Format,
    /// On the last sheet.
    next_row: u32,
}

impl Sheet {
    /// Times are written as they are in `zone`.
    pub(crate) fn new(header: Vec<String>, zone: &TimeZone) -> Self {
        Self {
            workbook: Workbook::new(),
            header,
            zone: zone.clone(),
            time_format: Format::new().set_num_format("yyyy-mm-dd hh:mm:ss"),
            next_row: ROWS_ON_A_SHEET,
        }
    }

    pub(crate) fn add(&mut self, cells: impl IntoIterator<Item = Cell>) -> Result<()> {
        if self.next_row == ROWS_ON_A_SHEET {
            self.begin_sheet()?;
        }
        let last = self.workbook.worksheets().len() - 1;
        let (sheet, row) = (self.workbook.worksheet_from_index(last)?, self.next_row);
        for (column, cell) in (0..).zip(cells) {
            match cell {
                Cell::Empty => continue,
                Cell::Text(text) => sheet.write_string(row, column, cut(&text)),
                Cell::Number(number) => sheet.write_number(row, column, number),
                Cell::Time(time) => {
                    let local = self.zone.to_datetime(time);
                    sheet.write_datetime_with_format(row, column, local, &self.time_format)
                }
            }?;
        }
        self.next_row += 1;
        Ok(())
    }

    pub(crate) fn finish(mut self, mut output: impl Write + Send) -> Result<()> {
        if self.workbook.worksheets().is_empty() {
            self.begin_sheet()?;
        }
        self.workbook.save_to_writer(&mut output)?;
        Ok(output.flush()?)
    }

    fn begin_sheet(&mut self) -> Result<()> {
        let sheet = self.workbook.add_worksheet_with_constant_memory()?;
        let bold = Format::new().set_bold();
        sheet.set_freeze_panes(1, 0)?;
        for (column, name) in (0..).zip(&self.header) {
            sheet.set_column_width(column, COLUMN_WIDTH)?;
            sheet.write_string_with_format(0, column, cut(name), &bold)?;
        }
        self.next_row = 1;
        Ok(())
    }
}

fn cut(text: &str) -> &str {
    let end = text.char_indices().nth(CHARACTERS_IN_A_CELL);
    end.map_or(text, |(at, _)| &text[..at])
}
