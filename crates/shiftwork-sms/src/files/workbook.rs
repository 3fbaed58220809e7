//! XLSX: one sheet of a workbook, with each cell as the spreadsheet shows it.

use std::fs::File;
use std::io::BufReader;

use anyhow::{Context, Result, bail, ensure};
use calamine::{DataRef, ExcelDateTime, Reader, SheetType, SheetVisible, Style, Xlsx};
use quick_xml::events::Event;
use ssfmt::{FormatOptions, NumberFormat};

use super::columns::Cell;
use super::options::Options;
use super::row::Visit;
use super::table::{Layout, Table};
use crate::recipient::Recipient;

type Archive<'a> = zip::ZipArchive<&'a mut BufReader<File>>;
type Workbook = Xlsx<BufReader<File>>;

/// A workbook's strings are held in memory, and a small file can unpack to any size.
const MAX_UNPACKED: u64 = 1 << 30;
/// A spreadsheet keeps 15 digits of a number and turns the rest into zeros.
const EXACT_BELOW: f64 = 1e15;
const UNREADABLE: &str = "this cannot be read as an XLSX workbook: save it as .xlsx or .csv";

pub(super) fn read(mut file: BufReader<File>, options: &Options, visit: Visit) -> Result<()> {
    let mut archive = Archive::new(&mut file).context(UNREADABLE)?;
    let unpacked = unpacked_size(&mut archive).context(UNREADABLE)?;
    ensure!(
        unpacked <= MAX_UNPACKED,
        "it unpacks to more than 1 GiB: save it as CSV"
    );
    // Whoever filters a sheet may mean the rows that show, or may have forgotten the filter.
    ensure!(
        options.include_hidden || !hides_rows(&mut archive).context(UNREADABLE)?,
        "some rows are hidden or filtered out: copy the rows that you mean into a new workbook, \
         or take them all with --include-hidden"
    );
    let mut workbook = Workbook::new(file).context(UNREADABLE)?;
    let sheet = choose_sheet(&mut workbook, options.sheet.as_deref())?;
    let mut reader = workbook.worksheet_cells_reader(&sheet)?;
    let formats: Vec<_> = reader.styles().iter().map(number_format).collect();

    let mut table = Table::new(Layout::Grid, options, visit);
    let (mut line, mut cells) = (0, Vec::new());
    while let Some((cell, style)) = reader.next_cell_with_style_id()? {
        let (row, column) = cell.get_position();
        let (row, column) = (row.saturating_add(1), column as usize);
        if row != line {
            table.push(line, Ok(std::mem::take(&mut cells)))?;
            line = row;
        }
        if *cell.get_value() != DataRef::Empty {
            cells.resize(cells.len().max(column + 1), Ok(String::new()));
            cells[column] = shown(
                cell.get_value(),
                formats.get(style).and_then(Option::as_ref),
            );
        }
    }
    table.push(line, Ok(cells))?;
    table.finish()
}

/// calamine does not tell of hidden rows, so this looks for them in every sheet.
fn hides_rows(archive: &mut Archive) -> Result<bool> {
    for index in 0..archive.len() {
        let part = archive.by_index(index)?;
        if !part.name_raw().starts_with(b"xl/worksheets/") || !part.name_raw().ends_with(b".xml") {
            continue;
        }
        let (mut xml, mut buffer) = (
            quick_xml::Reader::from_reader(BufReader::new(part)),
            Vec::new(),
        );
        loop {
            buffer.clear();
            match xml.read_event_into(&mut buffer)? {
                Event::Start(row) if row.local_name().as_ref() == "row" => {
                    let hidden = row.try_get_attribute("hidden")?;
                    if hidden.is_some_and(|hidden| matches!(&*hidden.value, "1" | "true")) {
                        return Ok(true);
                    }
                }
                Event::Eof => break,
                _ => {}
            }
        }
    }
    Ok(false)
}

fn unpacked_size(archive: &mut Archive) -> Result<u64> {
    (0..archive.len()).try_fold(0, |sum: u64, index| {
        Ok(sum.saturating_add(archive.by_index_raw(index)?.size()))
    })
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
        _ => bail!("the sheets {lists:?} all have numbers: choose one with --sheet"),
    }
}

fn has_numbers(workbook: &mut Workbook, sheet: &str) -> Result<bool> {
    let mut reader = workbook.worksheet_cells_reader(sheet)?;
    while let Some(cell) = reader.next_cell()? {
        if shown(cell.get_value(), None).is_ok_and(|text| Recipient::parse(&text, None).is_ok()) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The format of a style, unless it is one that shows a long number as `1.38E+10`.
fn number_format(style: &Style) -> Option<NumberFormat> {
    let code = &style.number_format.as_ref()?.format_code;
    let plain = code.eq_ignore_ascii_case("general") || code == "@" || code.contains("E+");
    NumberFormat::parse(code).ok().filter(|_| !plain)
}

fn shown(value: &DataRef, format: Option<&NumberFormat>) -> Cell {
    match value {
        DataRef::Empty => Ok(String::new()),
        DataRef::SharedString(text) => Ok(text.replace("\r\n", "\n")),
        DataRef::String(text) | DataRef::DateTimeIso(text) => Ok(text.replace("\r\n", "\n")),
        DataRef::Int(number) => shown_number(*number as f64, format),
        DataRef::Float(number) => shown_number(*number, format),
        DataRef::Bool(truth) => Ok(truth.to_string().to_uppercase()),
        DataRef::DateTime(moment) if !moment.is_duration() => Ok(shown_moment(moment)),
        DataRef::DateTime(_) | DataRef::DurationIso(_) => {
            Err("the cell holds a duration: format the column as text")
        }
        DataRef::Error(_) => Err("the cell holds a formula's error"),
    }
}

fn shown_number(number: f64, format: Option<&NumberFormat>) -> Cell {
    if !(0.0..EXACT_BELOW).contains(&number.abs()) {
        return Err("the spreadsheet has rounded this long number: format the column as text");
    }
    match format {
        Some(format) => Some(format.format(number, &FormatOptions::default()))
            .filter(|text| !text.trim().is_empty())
            .ok_or("the cell's number format cannot be reproduced: choose a plainer one"),
        // To 15 digits, which hides the binary error of a sum such as 0.1 + 0.2.
        None => Ok(format!("{number:.14e}")
            .parse()
            .unwrap_or(number)
            .to_string()),
    }
}

/// A date's format follows the reader's locale, so it is written in the one order that all read.
fn shown_moment(moment: &ExcelDateTime) -> String {
    let (year, month, day, hour, minute, second, _) = moment.to_ymd_hms_milli();
    let date = format!("{year}-{month:02}-{day:02}");
    let time = match second {
        0 => format!("{hour:02}:{minute:02}"),
        _ => format!("{hour:02}:{minute:02}:{second:02}"),
    };
    match moment.as_f64() {
        days if days < 1.0 => time,
        days if days.fract() == 0.0 => date,
        _ => format!("{date} {time}"),
    }
}
