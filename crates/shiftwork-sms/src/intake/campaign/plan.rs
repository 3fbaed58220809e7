//! Checks every row of a file, and keeps the good ones for the import.
//!
//! They are kept in a scratch file. Memory then stays small, and what is sent is what was checked,
//! even if the file is saved again meanwhile.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fs::File;
use std::io::{BufReader, BufWriter, Read, Seek, Write};
use std::rc::Rc;

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

use super::left_out::{LeftOut, LeftOutRows, LeftOutWriter};
use crate::files::{KEPT_COLUMNS, Row, Visit};
use crate::message::{CampaignId, Checked, Draft, FileRow};
use crate::recipient::Recipient;
use crate::settings::Settings;

/// Rows to a commit: few enough that an urgent message never waits long behind one.
const BATCH: usize = 1000;
/// A file with more good rows is stored in the order of its numbers. In any other order, each
/// commit would rewrite pages all over the index of recipients, and take longer than the last.
const FILE_ORDER_UP_TO: usize = 50_000;
const REPEATS_KEPT: usize = 10;
const SCRATCH: &str = "cannot keep the rows in a temporary file";

/// The good rows of a file, and what was noticed about the rest.
pub(crate) struct Plan {
    common: Draft,
    campaign: CampaignId,
    scratch: File,
    /// In the order in which the rows are to be stored.
    spots: Vec<Spot>,
    pub(crate) valid: u64,
    /// Of the good rows.
    pub(crate) parts: u64,
    pub(crate) invalid: u64,
    /// Good rows whose number an earlier row has too.
    pub(crate) repeated: u64,
    pub(crate) first_repeats: Vec<Repeat>,
    /// The first good row.
    pub(crate) first: Option<Draft>,
    /// The names of the file's own columns.
    pub(crate) columns: Vec<String>,
    pub(crate) left_out: LeftOutRows,
}

pub(crate) struct Repeat {
    pub(crate) to: Recipient,
    pub(crate) line: u32,
    pub(crate) first_line: u32,
}

pub(crate) struct PlannedRow {
    pub(crate) line: u32,
    /// How many earlier rows of the file have this recipient.
    pub(crate) place: u32,
    pub(crate) message: Checked,
}

/// Where in the scratch file a row is. A number's rows keep their order when these are sorted.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Spot {
    recipient: u64,
    offset: i64,
    length: usize,
}

/// Line, place, number and text as typed, and the row's cells.
#[derive(Serialize, Deserialize)]
struct SpooledRow(u32, u32, String, String, Box<RawValue>);

impl Plan {
    /// Checks the rows that `read` visits. With `unique`, only a number's first good row is kept.
    ///
    /// `report` hears of each row: its line and, if it is bad, the cause. It may call the check off.
    pub(crate) fn check(
        read: impl FnOnce(Visit) -> Result<()>,
        common: Draft,
        unique: bool,
        settings: &Settings,
        mut report: impl FnMut(u32, Option<&str>) -> Result<()>,
    ) -> Result<Self> {
        let scratch = tempfile::tempfile().context(SCRATCH)?;
        let mut kept = BufWriter::new(scratch.try_clone()?);
        let (mut left_out, left_out_rows) = LeftOutWriter::new().context(SCRATCH)?;
        let mut plan = Self {
            campaign: common
                .campaign_id(settings)
                .context("the campaign has no name")?,
            common,
            scratch,
            spots: Vec::new(),
            valid: 0,
            parts: 0,
            invalid: 0,
            repeated: 0,
            first_repeats: Vec::new(),
            first: None,
            columns: Vec::new(),
            left_out: left_out_rows,
        };
        let (mut seen, mut columns, now) = (Seen::default(), Rc::default(), Timestamp::now());

        read(&mut |mut row| {
            let (line, checked) = (row.line, plan.check_row(&row, settings, now)?);
            report(line, checked.as_ref().err().map(String::as_str))?;
            columns = row.columns.clone();
            if settings.priority(plan.common.priority).erase_text {
                // They would give the text away.
                let others = row.cells.iter_mut().filter(|it| it.trim() != row.to);
                others.for_each(String::clear);
            }
            let message = match checked {
                Ok(message) => message,
                Err(cause) => {
                    plan.invalid += 1;
                    // A bad row keeps its place, so that mending it later moves no other row's key.
                    if let Some(to) = settings.numbering.parse(&row.to).ok().filter(|_| !unique) {
                        seen.note(&to, line);
                    }
                    return left_out
                        .add(&LeftOut::of(row, cause, settings))
                        .context(SCRATCH);
                }
            };
            let (place, first_line) = seen.note(&message.to, line);
            if place > 0 {
                plan.note_repeat(&message.to, line, first_line);
                if unique {
                    let cause = format!("the number is repeated from line {first_line}");
                    return left_out
                        .add(&LeftOut::of(row, cause, settings))
                        .context(SCRATCH);
                }
            }
            kept.write_all(&plan.keep(row, place, &message)?)
                .context(SCRATCH)
        })?;
        kept.into_inner().context(SCRATCH)?;
        left_out.finish().context(SCRATCH)?;
        plan.columns = columns.iter().take(KEPT_COLUMNS).cloned().collect();
        if plan.spots.len() > FILE_ORDER_UP_TO {
            plan.spots.sort_unstable();
        }
        Ok(plan)
    }

    pub(crate) fn campaign(&self) -> &CampaignId {
        &self.campaign
    }

    /// What every row shares: all but its recipient and text.
    pub(crate) fn common(&self) -> &Draft {
        &self.common
    }

    /// The good rows, as messages made at `now`.
    pub(crate) fn batches<'a>(
        &'a self,
        settings: &'a Settings,
        now: Timestamp,
    ) -> Result<impl Iterator<Item = Result<Vec<PlannedRow>>> + 'a> {
        (&self.scratch).rewind()?;
        // A small buffer, as sorted rows are fetched from all over the file.
        let (mut kept, mut position) = (BufReader::with_capacity(512, &self.scratch), 0);
        let mut fetch = move |spot: &Spot| {
            let mut record = vec![0; spot.length];
            kept.seek_relative(spot.offset - position)
                .context(SCRATCH)?;
            kept.read_exact(&mut record).context(SCRATCH)?;
            position = spot.end();
            let SpooledRow(line, place, to, text, cells) = serde_json::from_slice(&record)?;
            let mut message = self.draft(to, text).check(settings, now)?;
            let cells = Box::<str>::from(cells).into();
            message.file_row = Some(FileRow { line, cells });
            Ok(PlannedRow {
                line,
                place,
                message,
            })
        };
        Ok(self
            .spots
            .chunks(BATCH)
            .map(move |spots| spots.iter().map(&mut fetch).collect()))
    }

    fn draft(&self, to: String, text: String) -> Draft {
        Draft {
            to,
            text,
            ..self.common.clone()
        }
    }

    /// The row's message, or why it is bad. A fault in what all rows share is an error.
    fn check_row(
        &self,
        row: &Row,
        settings: &Settings,
        now: Timestamp,
    ) -> Result<Result<Checked, String>> {
        let text = match row.text.clone() {
            Ok(text) => text,
            Err(cause) => return Ok(Err(cause)),
        };
        match self.draft(row.to.clone(), text).check(settings, now) {
            Err(invalid) if matches!(invalid.field, "to" | "text") => Ok(Err(invalid.to_string())),
            checked => Ok(Ok(checked?)),
        }
    }

    /// Counts a good row, and gives what is to be appended to the scratch file.
    fn keep(&mut self, row: Row, place: u32, message: &Checked) -> Result<Vec<u8>> {
        let text = row.text.unwrap_or_default();
        if self.first.is_none() {
            self.first = Some(self.draft(row.to.clone(), text.clone()));
        }
        let cells = to_raw_value(&row.cells)?;
        let record = serde_json::to_vec(&SpooledRow(row.line, place, row.to, text, cells))?;
        self.valid += 1;
        self.parts += u64::from(message.parts);
        self.spots.push(Spot {
            recipient: message.to.packed(),
            offset: self.spots.last().map_or(0, Spot::end),
            length: record.len(),
        });
        Ok(record)
    }

    fn note_repeat(&mut self, to: &Recipient, line: u32, first_line: u32) {
        self.repeated += 1;
        if self.first_repeats.len() < REPEATS_KEPT {
            self.first_repeats.push(Repeat {
                to: to.clone(),
                line,
                first_line,
            });
        }
    }
}

impl Spot {
    fn end(&self) -> i64 {
        self.offset + self.length as i64
    }
}

/// For each number so far, its last place and its first line: some 30 bytes a number.
#[derive(Default)]
struct Seen(BTreeMap<u64, (u32, u32)>);

impl Seen {
    fn note(&mut self, recipient: &Recipient, line: u32) -> (u32, u32) {
        match self.0.entry(recipient.packed()) {
            Entry::Vacant(entry) => *entry.insert((0, line)),
            Entry::Occupied(mut entry) => {
                entry.get_mut().0 += 1;
                *entry.get()
            }
        }
    }
}
