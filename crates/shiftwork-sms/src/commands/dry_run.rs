//! `send --dry-run`: what would go out and what it would cost, with nothing stored.

use std::collections::BTreeMap;
use std::fmt::Write;

use anyhow::Result;
use indicatif::HumanCount;
use jiff::Timestamp;
use serde::Serialize;

use super::context::{self, Context, Exit};
use super::listing::{Fields, Format, Listing};
use super::output::{counted, printable};
use super::schedule::point_out_unapplied;
use crate::intake::campaign::{self, ImportMode, Plan, PlannedRow, Unapplied};
use crate::message::Checked;
use crate::opt_out;
use crate::recipient::Recipient;
use crate::routing::Choices;
use crate::service::Service;
use crate::settings::{Database, Settings};

const FIELDS: Fields = Fields::all(&["line", "to", "gateway", "parts", "note", "text"]);
const CHARACTERS_SHOWN: usize = 5;

pub(super) struct DryRun {
    settings: Settings,
    /// Absent while there is no database, which a dry run must not create.
    service: Option<Service>,
    totals: Totals,
    /// How many Latin texts each character forced into UCS-2.
    forcing: BTreeMap<char, u64>,
}

#[derive(Default, Serialize)]
struct Totals {
    /// Those that would go out.
    messages: u64,
    parts: u64,
    ucs2: u64,
    repeated: u64,
    opted_out: u64,
    /// Rows that the campaign has already.
    skipped: u64,
    invalid: u64,
}

#[derive(Serialize)]
struct Preview<'a> {
    line: Option<u32>,
    to: &'a Recipient,
    /// The first of the gateways that would share it while all are well.
    gateway: String,
    text: &'a str,
    parts: u32,
    encoding: &'static str,
    forced_by: Option<char>,
    repeated: bool,
    opted_out: bool,
    /// The last four in words, for a table.
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<String>,
}

impl DryRun {
    pub(super) fn new(settings: Settings) -> Result<Self> {
        let is_absent = matches!(&settings.database, Database::Sqlite(path) if !path.exists());
        let service = (!is_absent)
            .then(|| context::open(settings.clone()))
            .transpose()?;
        Ok(Self {
            settings,
            service,
            totals: Totals::default(),
            forcing: BTreeMap::new(),
        })
    }

    pub(super) fn of_message(mut self, context: &Context, message: Checked) -> Result<Exit> {
        let mut listing = self.listing(context)?;
        self.preview(
            &mut listing,
            &[PlannedRow {
                line: 0,
                place: 0,
                message,
            }],
        )?;
        self.finish(listing).map(|()| Exit::Done)
    }

    pub(super) fn of_campaign(
        mut self,
        context: &Context,
        plan: &Plan,
        append: bool,
    ) -> Result<()> {
        let mode = self
            .service
            .as_ref()
            .map(|service| ImportMode::of(service.intake(), plan.campaign(), append));
        let continues = mode
            .transpose()?
            .is_some_and(|mode| mode != ImportMode::New);
        let quota =
            (self.service.iter()).try_for_each(|it| campaign::check_quota(it.intake(), plan));
        let (mut listing, settings) = (self.listing(context)?, self.settings.clone());
        let mut unapplied = Unapplied::default();
        for batch in plan.batches(&settings, Timestamp::now())? {
            let mut batch = batch?;
            if let Some(service) = self.service.as_ref().filter(|_| continues) {
                let size = batch.len();
                batch = campaign::without_stored(service.intake(), plan, batch, &mut unapplied)?;
                self.totals.skipped += (size - batch.len()) as u64;
            }
            self.preview(&mut listing, &batch)?;
        }
        self.totals.invalid = plan.invalid;
        self.finish(listing)?;
        point_out_unapplied(context, plan, &unapplied, &settings);
        quota
    }

    fn listing(&self, context: &Context) -> Result<Listing> {
        Listing::begin(Format::usual(context), &FIELDS, &self.settings.timezone)
    }

    fn preview(&mut self, listing: &mut Listing, rows: &[PlannedRow]) -> Result<()> {
        let opted_out = self.opted_out(rows)?;
        for PlannedRow {
            line,
            place,
            message,
        } in rows
        {
            let to = &message.to;
            let account = self.settings.account(message.account.as_deref());
            let choices = Choices::of(&self.settings, to.as_str(), message.priority, account);
            let gateway = choices.first.first().expect("a checked message has one");
            let split = (gateway.link).split_as(&message.text, message.flash)?;
            let mut preview = Preview {
                line: Some(*line).filter(|line| *line > 0),
                to,
                gateway: gateway.name.clone(),
                text: &message.text,
                parts: message.parts,
                encoding: split.encoding().as_str(),
                forced_by: split.forced_by(),
                repeated: *place > 0,
                opted_out: opted_out.stops(to.handset(), message.account.as_deref()),
                note: None,
            };
            if listing.is_table() {
                preview.note = Some(preview.in_words(split.encoding().to_string()));
            }
            self.count(&preview);
            listing.add(&preview)?;
        }
        Ok(())
    }

    fn opted_out(&self, rows: &[PlannedRow]) -> Result<opt_out::Listed> {
        let Some(service) = &self.service else {
            return Ok(opt_out::Listed::default());
        };
        campaign::opted_out(service.intake(), rows)
    }

    fn count(&mut self, preview: &Preview) {
        self.totals.repeated += u64::from(preview.repeated);
        if preview.opted_out {
            self.totals.opted_out += 1;
            return;
        }
        self.totals.messages += 1;
        self.totals.parts += u64::from(preview.parts);
        self.totals.ucs2 += u64::from(preview.forced_by.is_some());
        if let Some(character) = preview.avoidable() {
            *self.forcing.entry(character).or_default() += 1;
        }
    }

    fn finish(self, listing: Listing) -> Result<()> {
        let Totals {
            messages,
            parts,
            ucs2,
            repeated,
            opted_out,
            skipped,
            invalid,
        } = self.totals;
        let (messages, parts) = (counted(messages, "message"), counted(parts, "part"));
        let mut words = format!("\nDry run: {messages} would go out, in {parts}.\n");
        let mut forcing: Vec<_> = self.forcing.into_iter().collect();
        forcing.sort_by_key(|&(_, texts)| std::cmp::Reverse(texts));
        let commonest: Vec<String> = (forcing.iter().take(CHARACTERS_SHOWN))
            .map(|&(character, texts)| format!("{} × {}", named(character), HumanCount(texts)))
            .collect();
        let in_ucs2 = match commonest.is_empty() {
            true => "in UCS-2".to_owned(),
            false => format!("in UCS-2, forced by {}", commonest.join(", ")),
        };
        for (count, what) in [
            (ucs2, &*in_ucs2),
            (repeated, "to a number that an earlier row has too"),
            (opted_out, "left out: opted out"),
            (skipped, "left out: the campaign has them already"),
            (invalid, "left out: bad rows"),
        ] {
            if count > 0 {
                writeln!(words, "  {} {what}", HumanCount(count))?;
            }
        }
        listing.finish_with(&serde_json::to_value(&self.totals)?, &words)
    }
}

impl Preview<'_> {
    /// The character that forced UCS-2, unless the text is in a script that needs it anyway.
    fn avoidable(&self) -> Option<char> {
        let letters = self.text.chars().filter(|it| it.is_alphabetic());
        let is_latin = letters.clone().filter(char::is_ascii).count() * 2 >= letters.count();
        self.forced_by.filter(|_| is_latin)
    }

    fn in_words(&self, encoding: String) -> String {
        let mut note = encoding;
        if let Some(character) = self.avoidable() {
            note += &format!(" for {}", named(character));
        }
        if self.repeated {
            note += ", repeated number";
        }
        if self.opted_out {
            note += ", opted out";
        }
        note
    }
}

/// With its code, as the costly ones often look like a plain quote, dash or space.
fn named(character: char) -> String {
    format!(
        "'{}' (U+{:04X})",
        printable(&character.to_string()),
        u32::from(character)
    )
}
