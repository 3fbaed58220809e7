//! XLSX: one sheet of a workbook, with each cell as the spreadsheet shows it.

mod cell;
mod moment;
mod number;
mod prescan;

use std::fs::File;
use std::io::BufReader;

use anyhow::{Context, Result, bail, ensure};
use calamine::{DataRef, Reader, SheetType, SheetVisible, Xlsx};

use self::cell::Display;
use self::prescan::Prescan;
use super::doubt::Doubt;
use super::lines::MAX_ROW;
use super::options::Options;
use super::row::Visit;
use super::table::{Layout, MAX_CELLS, Table};
use crate::recipient::Recipient;

type Workbook = Xlsx<BufReader<File>>;

/// Longer than any phone number, however it is spaced.
const LONGEST_NUMBER: usize = 200;
const UNREADABLE: &str = "this cannot be read as an XLSX workbook: save it as .xlsx or .csv";

pub(super) fn read(mut file: BufReader<File>, options: &Options, visit: Visit) -> Result<()> {
    let prescan = Prescan::make(&mut file)?;
    // Whoever filters a sheet may mean the rows that show, or may have forgotten the filter.
    ensure!(
        options.include_hidden || !prescan.hides_rows,
        "some rows are hidden or filtered out: copy the rows that you mean into a new workbook, \
         or take them all with --include-hidden"
    );
    let mut workbook = Workbook::new(file).context(UNREADABLE)?;
    let sheet = choose_sheet(&mut workbook, options.sheet.as_deref())?;
    let mut display = Display::new(workbook.has_1904_epoch());
    let mut reader = workbook.worksheet_cells_reader(&sheet)?;

    let mut table = Table::new(Layout::Grid, options, visit);
    let (mut line, mut size, mut cells) = (0, 0, Vec::new());
    while let Some((cell, style)) = reader.next_cell_with_style_id()? {
        let (row, column) = cell.get_position();
        let (row, column) = (row.saturating_add(1), column as usize);
        if row != line {
            table.push(line, Ok(std::mem::take(&mut cells)))?;
            (line, size) = (row, 0);
        }
        if *cell.get_value() != DataRef::Empty {
            let shown = display.show(cell.get_value(), reader.styles(), style);
            // Many cells can share one string, so the file's size says nothing of a row's.
            size += shown.as_ref().map_or(0, String::len);
            ensure!(
                size <= MAX_ROW,
                "line {line} is longer than {MAX_ROW} bytes"
            );
            ensure!(
                column < MAX_CELLS,
                "line {line} has more than {MAX_CELLS} cells"
            );
            cells.resize(cells.len().max(column + 1), Ok(String::new()));
            cells[column] = shown;
        }
    }
    table.push(line, Ok(cells))?;
    table.finish()
}

/// The sheet that was asked for, or else the only visible one with a phone number in it.
fn choose_sheet(workbook: &mut Workbook, wanted: Option<&str>) -> Result<String> {
    if let Some(wanted) = wanted {
        let names = workbook.sheet_names();
        let found = names
            .iter()
            .find(|name| name.to_lowercase() == wanted.to_lowercase());
        return found
            .cloned()
            .with_context(|| format!("no sheet is {wanted:?}: it has {names:?}"));
    }
    let mut visible = workbook.sheets_metadata().to_vec();
    visible.retain(|sheet| {
        sheet.typ == SheetType::WorkSheet && sheet.visible == SheetVisible::Visible
    });
    let mut lists = Vec::new();
    for sheet in &visible {
        if has_numbers(workbook, &sheet.name)? {
            lists.push(&sheet.name);
        }
    }
    match lists[..] {
        // Reading it will tell what is wrong.
        [] => Ok(visible
            .first()
            .context("it has no visible sheet")?
            .name
            .clone()),
        [name] => Ok(name.clone()),
        _ => bail!(Doubt::Sheet(lists.into_iter().cloned().collect())),
    }
}

fn has_numbers(workbook: &mut Workbook, sheet: &str) -> Result<bool> {
    let mut display = Display::new(workbook.has_1904_epoch());
    let mut reader = workbook.worksheet_cells_reader(sheet)?;
    while let Some(cell) = reader.next_cell()? {
        let value = cell.get_value();
        if matches!(value, DataRef::SharedString(text) if text.len() > LONGEST_NUMBER) {
            continue;
        }
        if display
            .show(value, &[], 0)
            .is_ok_and(|text| Recipient::parse(&text, None).is_ok())
        {
            return Ok(true);
        }
    }
    Ok(false)
}
