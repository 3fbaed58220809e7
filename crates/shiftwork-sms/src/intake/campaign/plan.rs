//! Checks every row of a file, and keeps the good ones for the import.
//!
//! They are kept in a scratch file. Memory then stays small, and what is sent is what was checked,
//! even if the file is saved again meanwhile.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fs::File;
use std::io::{BufReader, BufWriter, Read, Seek, Write};
use std::path::Path;

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::files::{self, Row};
use crate::message::{CampaignId, Checked, Draft};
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

/// Line, place, number and text, as typed.
#[derive(Serialize, Deserialize)]
struct Kept(u32, u32, String, String);

impl Plan {
    /// `report` hears of each row: its line and, if it is bad, the cause.
    pub(crate) fn check(
        path: &Path,
        options: &files::Options,
        common: Draft,
        settings: &Settings,
        mut report: impl FnMut(u32, Option<&str>),
    ) -> Result<Self> {
        let scratch = tempfile::tempfile().context(SCRATCH)?;
        let mut kept = BufWriter::new(scratch.try_clone()?);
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
        };
        let (mut seen, now) = (Seen::default(), Timestamp::now());

        files::read(path, options, |Row { line, to, text }| {
            let checked = match text {
                Err(cause) => Err(cause),
                Ok(text) => match plan.draft(to.clone(), text.clone()).check(settings, now) {
                    Ok(message) => {
                        plan.parts += u64::from(message.parts);
                        Ok((message.to, text))
                    }
                    Err(invalid) if matches!(invalid.field, "to" | "text") => {
                        Err(invalid.to_string())
                    }
                    // The fault is in what all rows share.
                    Err(invalid) => return Err(invalid.into()),
                },
            };
            report(line, checked.as_ref().err().map(String::as_str));
            let Ok((recipient, text)) = checked else {
                plan.invalid += 1;
                // A bad row keeps its place, so that mending it later moves no other row's key.
                if let Ok(recipient) = settings.numbering.parse(&to) {
                    seen.note(&recipient, line);
                }
                return Ok(());
            };
            let (place, first_line) = seen.note(&recipient, line);
            let record = serde_json::to_vec(&Kept(line, place, to, text))?;
            plan.spots.push(Spot {
                recipient: recipient.packed(),
                offset: plan.spots.last().map_or(0, Spot::end),
                length: record.len(),
            });
            plan.count(
                place,
                Repeat {
                    to: recipient,
                    line,
                    first_line,
                },
            );
            kept.write_all(&record).context(SCRATCH)
        })?;
        kept.into_inner().context(SCRATCH)?;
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
            let Kept(line, place, to, text) = serde_json::from_slice(&record)?;
            Ok(PlannedRow {
                line,
                place,
                message: self.draft(to, text).check(settings, now)?,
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

    fn count(&mut self, place: u32, repeat: Repeat) {
        self.valid += 1;
        if place > 0 {
            self.repeated += 1;
            if self.first_repeats.len() < REPEATS_KEPT {
                self.first_repeats.push(repeat);
            }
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
