//! Prints any number of records as a table, CSV, JSON or a workbook, a record at a time.

use std::borrow::Cow;

use anyhow::Result;
use clap::{Args, ValueEnum};
use jiff::tz::TimeZone;
use serde::Serialize;
use serde_json::Value;
use unicode_width::UnicodeWidthStr;

use super::context::Context;
use super::output::{self, Output, printable};
use crate::export::{Cell, Sheet};
use crate::time::local;

/// A table's columns are as wide as this many of its first rows need.
const MEASURED: usize = 1000;

#[derive(Args)]
pub(super) struct FormatFlag {
    /// How to print the list [default: table]
    #[arg(long, value_enum)]
    format: Option<Format>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum Format {
    /// The main fields, with local times
    Table,
    /// Every field, safe to open in a spreadsheet
    Csv,
    /// Every field, an object to a line
    Jsonl,
    /// One object, with the list as `items`
    Json,
    /// Every field, in a workbook; for `history --campaign`, the file's rows with their outcomes
    Xlsx,
}

/// The names of a kind of record's fields.
pub(super) struct Fields {
    pub(super) table: &'static [&'static str],
    pub(super) all: &'static [&'static str],
}

impl Fields {
    /// For a record so small that a table shows all of it.
    pub(super) const fn all(names: &'static [&'static str]) -> Self {
        Self {
            table: names,
            all: names,
        }
    }
}

pub(super) struct Listing {
    format: Format,
    fields: &'static Fields,
    zone: TimeZone,
    output: Output,
    records: usize,
    /// Rows of a table that wait for `widths`.
    held: Vec<Vec<String>>,
    widths: Vec<usize>,
    /// Only for a workbook.
    sheet: Option<Sheet>,
}

impl FormatFlag {
    pub(super) fn resolve(&self, context: &Context) -> Format {
        self.format.unwrap_or(Format::usual(context))
    }
}

impl Format {
    pub(super) fn usual(context: &Context) -> Self {
        if context.json {
            Self::Json
        } else {
            Self::Table
        }
    }
}

impl Listing {
    pub(super) fn begin(format: Format, fields: &'static Fields, zone: &TimeZone) -> Result<Self> {
        let (mut output, mut held) = (Output::new(), Vec::new());
        match format {
            Format::Table => held.push(fields.table.iter().map(|f| f.to_uppercase()).collect()),
            Format::Csv => output.line(fields.all.join(","))?,
            Format::Json => output.text("{\"items\":[")?,
            Format::Jsonl => {}
            Format::Xlsx => _ = output::binary()?,
        }
        let header = fields.all.iter().map(|&it| it.into());
        let sheet = (format == Format::Xlsx).then(|| Sheet::new(header.collect(), zone));
        let zone = zone.clone();
        Ok(Self {
            format,
            fields,
            zone,
            output,
            records: 0,
            held,
            widths: Vec::new(),
            sheet,
        })
    }

    pub(super) fn add(&mut self, record: &impl Serialize) -> Result<()> {
        self.records += 1;
        match self.format {
            Format::Jsonl => self.output.line(serde_json::to_string(record)?),
            Format::Json => {
                let comma = if self.records > 1 { "," } else { "" };
                self.output
                    .text(format_args!("{comma}\n{}", serde_json::to_string(record)?))
            }
            Format::Csv => {
                let record = serde_json::to_value(record)?;
                let cells: Vec<_> = self
                    .fields
                    .all
                    .iter()
                    .map(|field| csv_cell(&plain(&record[field])))
                    .collect();
                self.output.line(cells.join(","))
            }
            Format::Xlsx => {
                let record = serde_json::to_value(record)?;
                let cells = self.fields.all.iter().map(|it| sheet_cell(it, &record[it]));
                self.sheet.as_mut().map_or(Ok(()), |sheet| sheet.add(cells))
            }
            Format::Table => {
                let record = serde_json::to_value(record)?;
                let cells = self
                    .fields
                    .table
                    .iter()
                    .map(|f| shown(f, &record[f], &self.zone));
                self.held.push(cells.collect());
                if self.records >= MEASURED {
                    self.print_held()
                } else {
                    Ok(())
                }
            }
        }
    }

    pub(super) fn is_table(&self) -> bool {
        self.format == Format::Table
    }

    /// Whether there is no point in adding more.
    pub(super) fn is_unread(&self) -> bool {
        self.output.is_unread()
    }

    pub(super) fn finish(self) -> Result<()> {
        self.finish_with(&Value::Null, "")
    }

    /// Ends with a summary: the members of `totals` in a JSON object, or `words` below a table.
    pub(super) fn finish_with(mut self, totals: &Value, words: &str) -> Result<()> {
        match self.format {
            Format::Table => {
                self.print_held()?;
                self.output.text(words)?;
            }
            Format::Json => {
                self.output.text("\n]")?;
                for (name, value) in totals.as_object().into_iter().flatten() {
                    self.output.text(format_args!(",\"{name}\":{value}"))?;
                }
                self.output.line("}")?;
            }
            Format::Csv | Format::Jsonl | Format::Xlsx => {}
        }
        if let Some(sheet) = self.sheet {
            sheet.finish(output::binary()?)?;
        }
        self.output.finish()
    }

    fn print_held(&mut self) -> Result<()> {
        if self.widths.is_empty() {
            let widest = |column: usize| self.held.iter().map(|row| row[column].width()).max();
            self.widths = (0..self.fields.table.len()).filter_map(widest).collect();
        }
        for row in self.held.drain(..) {
            let cells = row.iter().zip(&self.widths);
            let line: String = cells
                .flat_map(|(cell, width)| {
                    [
                        cell.clone(),
                        " ".repeat(2 + width.saturating_sub(cell.width())),
                    ]
                })
                .collect();
            self.output.line(line.trim_end())?;
        }
        Ok(())
    }
}

/// A field's value for a person at a terminal.
pub(super) fn shown(field: &str, value: &Value, zone: &TimeZone) -> String {
    let text = plain(value);
    match field.ends_with("_at").then(|| text.parse()) {
        Some(Ok(moment)) => local(moment, zone),
        _ => printable(&text),
    }
}

fn sheet_cell(field: &str, value: &Value) -> Cell {
    let time = || {
        value
            .as_str()
            .filter(|_| field.ends_with("_at"))?
            .parse()
            .ok()
    };
    (value.as_f64().map(Cell::Number))
        .or_else(|| time().map(Cell::Time))
        .unwrap_or_else(|| Cell::Text(plain(value).into()))
}

fn plain(value: &Value) -> Cow<'_, str> {
    match value {
        Value::Null => "".into(),
        Value::String(text) => text.into(),
        other => other.to_string().into(),
    }
}

/// Quotes a cell where needed, and marks as text what a spreadsheet would run as a formula.
fn csv_cell(text: &str) -> String {
    const FORMULA: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];
    let is_formula = text.trim_start().starts_with(FORMULA) || text.starts_with(['\t', '\r']);
    let mark = if is_formula { "'" } else { "" };
    if text.contains([',', ';', '\t', '"', '\r', '\n']) {
        format!("\"{mark}{}\"", text.replace('"', "\"\""))
    } else {
        format!("{mark}{text}")
    }
}
