//! The flags that say how to read a file, and what a user sees while it is checked.

use std::io::{IsTerminal, stderr};

use anyhow::{Result, ensure};
use clap::Args;
use encoding_rs::Encoding;
use indicatif::{ProgressBar, ProgressStyle};

use super::output::{counted, notice, printable};
use crate::files::{self, Template};

/// More would push the first of them off the screen. A redirected standard error gets them all.
const BAD_ROWS_ON_A_TERMINAL: u64 = 20;

#[derive(Args)]
#[command(next_help_heading = "Reading a file")]
pub(super) struct FileFlags {
    /// The file's encoding, such as gbk, if it is not UTF-8 and has no byte-order mark
    #[arg(long, requires = "file", value_parser = encoding)]
    encoding: Option<&'static Encoding>,
    /// The sheet to read, in a workbook with several
    #[arg(long, requires = "file", value_name = "NAME")]
    sheet: Option<String>,
    /// Read rows that a workbook hides or filters out, instead of refusing it
    #[arg(long, requires = "file")]
    include_hidden: bool,
    /// The column of numbers, if it is not named to, phone, mobile or 手机号
    #[arg(long, requires = "file", value_name = "NAME")]
    to_column: Option<String>,
    /// Leave out bad rows, instead of refusing the file
    #[arg(long, requires = "file")]
    skip_invalid: bool,
    /// Send only the first row of a repeated number
    #[arg(long, requires = "file")]
    pub(super) unique: bool,
}

impl FileFlags {
    pub(super) fn options(&self, template: Option<Template>) -> files::Options {
        files::Options {
            template,
            to_column: self.to_column.clone(),
            encoding: self.encoding,
            sheet: self.sheet.clone(),
            include_hidden: self.include_hidden,
        }
    }
}

fn encoding(label: &str) -> Result<&'static Encoding, &'static str> {
    Encoding::for_label_no_replacement(label.as_bytes())
        .ok_or("not an encoding such as utf-8, gbk, gb18030, big5, windows-1252 or utf-16le")
}

/// Counts rows as they are checked, and lists the bad ones.
pub(super) struct Checking {
    spinner: ProgressBar,
    most_listed: u64,
    invalid: u64,
    first_fault: String,
}

impl Checking {
    pub(super) fn begin() -> Self {
        let style = ProgressStyle::with_template("Checking {human_pos} rows");
        Self {
            spinner: ProgressBar::no_length().with_style(style.expect("the template is valid")),
            most_listed: if stderr().is_terminal() {
                BAD_ROWS_ON_A_TERMINAL
            } else {
                u64::MAX
            },
            invalid: 0,
            first_fault: String::new(),
        }
    }

    pub(super) fn row(&mut self, line: u32, fault: Option<&str>) {
        self.spinner.inc(1);
        let Some(cause) = fault else { return };
        let fault = format!("line {line}: {}", printable(cause));
        if self.invalid < self.most_listed {
            self.spinner.suspend(|| notice!("{fault}"));
        } else if self.invalid == self.most_listed {
            self.spinner
                .suspend(|| notice!("... and more: add `2> bad-rows.txt` to get them all"));
        }
        if self.invalid == 0 {
            self.first_fault = fault;
        }
        self.invalid += 1;
    }

    /// Refuses a file with bad rows, unless they are to be skipped and some good ones are left.
    pub(super) fn verdict(self, flags: &FileFlags) -> Result<()> {
        self.spinner.finish_and_clear();
        let (bad, first) = (counted(self.invalid, "bad row"), &self.first_fault);
        ensure!(
            self.invalid < self.spinner.position(),
            "the file has {bad} and no good ones, beginning at {first}"
        );
        ensure!(
            self.invalid == 0 || flags.skip_invalid,
            "the file has {bad}, beginning at {first}\n\
             Nothing was stored. Mend the file, or leave such rows out with --skip-invalid."
        );
        if self.invalid > 0 {
            notice!("Leaving out {bad}.");
        }
        Ok(())
    }
}

impl Drop for Checking {
    fn drop(&mut self) {
        self.spinner.finish_and_clear();
    }
}
