//! `optout`.

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use clap::Subcommand;
use indicatif::HumanCount;
use serde_json::json;

use super::context::{Context, Exit};
use super::input::{Checking, FileFlags};
use super::listing::{Fields, Format, FormatFlag, Listing};
use super::output::counted;
use crate::files::{self, Row, Template};
use crate::opt_out;
use crate::recipient::{Recipient, Region};
use crate::service::Service;

const FIELDS: Fields = Fields::all(&["phone", "created_at", "source"]);

#[derive(Subcommand)]
pub(super) enum OptOut {
    /// Print the list
    List(FormatFlag),
    /// Put numbers on the list
    Add {
        /// Phone numbers
        #[arg(required = true)]
        numbers: Vec<String>,
    },
    /// Put a file's numbers on the list: a bare list, or any file that `send` reads
    Import {
        /// The file
        file: PathBuf,
        #[command(flatten)]
        flags: FileFlags,
    },
    /// Take numbers off the list
    Remove {
        /// Phone numbers
        #[arg(required = true)]
        numbers: Vec<String>,
    },
}

impl OptOut {
    pub(super) fn run(self, context: &Context) -> Result<Exit> {
        let service = context.service()?;
        let region = service.settings().region;
        let add = |numbers: Vec<String>, source| {
            let added = opt_out::add(service.store(), &numbers, source)?;
            let known = numbers.len() as u64 - added;
            let words = format!(
                "Added {}; {} already listed.",
                counted(added, "number"),
                HumanCount(known)
            );
            context.result(&json!({"added": added, "already_listed": known}), words)
        };
        match self {
            Self::List(format) => list(&service, format.resolve(context))?,
            Self::Add { numbers } => add(parse_all(&numbers, region)?, "added")?,
            Self::Import { file, flags } => add(read_all(&file, &flags, region)?, "imported")?,
            Self::Remove { numbers } => {
                let removed = opt_out::remove(service.store(), parse_all(&numbers, region)?)?;
                let words = format!("Removed {}.", counted(removed, "number"));
                context.result(&json!({"removed": removed}), words)?;
            }
        }
        Ok(Exit::Done)
    }
}

fn list(service: &Service, format: Format) -> Result<()> {
    let mut listing = Listing::begin(format, &FIELDS, &service.settings().timezone)?;
    let mut page = opt_out::page(service.store(), "")?;
    while let Some(last) = page.last().filter(|_| !listing.is_unread()) {
        page.iter().try_for_each(|entry| listing.add(entry))?;
        page = opt_out::page(service.store(), &last.phone)?;
    }
    listing.finish()
}

fn parse_all(typed: &[String], region: Option<Region>) -> Result<Vec<String>> {
    let parse =
        |typed: &String| Recipient::parse(typed, region).with_context(|| format!("{typed:?}"));
    typed
        .iter()
        .map(|typed| parse(typed).map(Into::into))
        .collect()
}

fn read_all(file: &Path, flags: &FileFlags, region: Option<Region>) -> Result<Vec<String>> {
    let (mut numbers, mut checking) = (Vec::new(), Checking::begin());
    files::read(
        file,
        &flags.options(Some(Template::default())),
        |Row { line, to, text }| {
            let number =
                text.and_then(|_| Recipient::parse(&to, region).map_err(|e| e.to_string()));
            checking.row(line, number.as_ref().err().map(String::as_str));
            numbers.extend(number.map(String::from));
            Ok(())
        },
    )?;
    checking.verdict(flags).map(|()| numbers)
}
