//! `optout`.

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use clap::{Args, Subcommand};
use indicatif::HumanCount;
use serde_json::json;

use super::context::{Context, Exit};
use super::input::{Checking, FileFlags};
use super::listing::{Fields, Format, FormatFlag, Listing};
use super::lookup::whose;
use super::output::counted;
use crate::files::{self, Row, Template};
use crate::opt_out::{self, BATCH};
use crate::recipient::{Numbering, Recipient};
use crate::service::Service;

const FIELDS: Fields = Fields::all(&["phone", "created_at", "source"]);
const WITH_ACCOUNT: Fields = Fields::all(&["phone", "created_at", "source", "account"]);

#[derive(Args)]
#[command(subcommand_required = true, arg_required_else_help = true)]
pub(super) struct OptOut {
    /// Only for this account's messages [default: for everybody's]
    #[arg(long, global = true, value_name = "NAME")]
    account: Option<String>,
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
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
        let numbering = service.settings().numbering;
        let account = self.account.as_deref();
        whose(&service, None, account)?;
        let add = |numbers: Vec<Recipient>, source| {
            let added = opt_out::add(service.store(), numbering, &numbers, source, account)?;
            let known = numbers.len() as u64 - added;
            let words = format!(
                "Added {}; {} already listed.",
                counted(added, "number"),
                HumanCount(known)
            );
            context.result(&json!({"added": added, "already_listed": known}), words)
        };
        match self.action {
            Action::List(format) => list(&service, format.resolve(context), account)?,
            Action::Add { numbers } => add(parse_all(&numbers, numbering)?, "added")?,
            Action::Import { file, flags } => add(read_all(&file, &flags, numbering)?, "imported")?,
            Action::Remove { numbers } => {
                let removed =
                    opt_out::remove(service.store(), entries(&service, &numbers)?, account)?;
                let words = format!("Removed {}.", counted(removed, "number"));
                context.result(&json!({"removed": removed}), words)?;
            }
        }
        Ok(Exit::Done)
    }
}

fn list(service: &Service, format: Format, account: Option<&str>) -> Result<()> {
    let has_accounts = !service.settings().accounts.is_empty();
    let fields = if has_accounts { &WITH_ACCOUNT } else { &FIELDS };
    let mut listing = Listing::begin(format, fields, &service.settings().timezone)?;
    let numbering = service.settings().numbering;
    let mut page = opt_out::page(service.store(), numbering, ("", None), account, BATCH)?;
    while let Some(last) = page.last().filter(|_| !listing.is_unread()) {
        page.iter().try_for_each(|entry| listing.add(entry))?;
        let after = (&*last.entry, last.account.as_deref());
        page = opt_out::page(service.store(), numbering, after, account, BATCH)?;
    }
    listing.finish()
}

fn parse(typed: &str, numbering: Numbering) -> Result<Recipient> {
    (numbering.parse_any(typed)).with_context(|| format!("{typed:?}"))
}

fn parse_all(typed: &[String], numbering: Numbering) -> Result<Vec<Recipient>> {
    typed.iter().map(|typed| parse(typed, numbering)).collect()
}

/// Every entry that stops one of these numbers. One that is no number is named as it is listed.
fn entries(service: &Service, typed: &[String]) -> Result<Vec<String>> {
    let numbering = service.settings().numbering;
    let typed: Vec<&str> = typed.iter().map(String::as_str).collect();
    let listed = service.store().read(|tx| opt_out::listed(tx, &typed))?;
    let mut entries = Vec::new();
    for typed in typed {
        match parse(typed, numbering) {
            Ok(number) => entries.extend(numbering.opt_out_spellings(number.handset())),
            Err(_) if listed.contains(typed) && numbering.show(typed.into()) == typed => {
                entries.push(typed.into());
            }
            Err(error) => return Err(error),
        }
    }
    Ok(entries)
}

fn read_all(file: &Path, flags: &FileFlags, numbering: Numbering) -> Result<Vec<Recipient>> {
    let (mut numbers, mut checking) = (Vec::new(), Checking::begin());
    files::read(
        file,
        &flags.options(Some(Template::default())),
        |Row { line, to, text, .. }| {
            let number = text.and_then(|_| numbering.parse_any(&to).map_err(|e| e.to_string()));
            checking.row(line, number.as_ref().err().map(String::as_str));
            numbers.extend(number);
            Ok(())
        },
    )?;
    checking.verdict(flags).map(|()| numbers)
}
