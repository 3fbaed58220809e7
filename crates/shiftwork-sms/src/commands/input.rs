//! The flags that say how to read a file, and what a user sees while it is checked.

use std::io::{IsTerminal, stderr};

use anyhow::{Result, ensure};
use clap::Args;
use encoding_rs::Encoding;
use indicatif::{ProgressBar, ProgressStyle};

use super::output::{counted, notice};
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

    /// Refuses a file with bad rows, unless they are to be skipped and some good ones are left.
    pub(super) fn accept(&self, valid: u64, invalid: u64) -> Result<()> {
        let bad = counted(invalid, "bad row");
        ensure!(
            valid > 0,
            "the file has {bad} and no good ones, so nothing was stored"
        );
        ensure!(
            invalid == 0 || self.skip_invalid,
            "the file has {bad}, so nothing was stored. Mend the file, or use --skip-invalid"
        );
        if invalid > 0 {
            notice!("Leaving out {bad}.");
        }
        Ok(())
    }
}

fn encoding(label: &str) -> Result<&'static Encoding, &'static str> {
    Encoding::for_label_no_replacement(label.as_bytes())
        .ok_or("not an encoding such as utf-8, gbk, gb18030, big5, windows-1252 or utf-16le")
}

/// Counts rows as they are checked, and lists the bad ones.
pub(super) struct Checking {
    spinner: ProgressBar,
    listed: u64,
    most: u64,
}

impl Checking {
    pub(super) fn begin() -> Self {
        let style = ProgressStyle::with_template("Checking {human_pos} rows");
        Self {
            spinner: ProgressBar::no_length().with_style(style.expect("the template is valid")),
            listed: 0,
            most: if stderr().is_terminal() {
                BAD_ROWS_ON_A_TERMINAL
            } else {
                u64::MAX
            },
        }
    }

    pub(super) fn row(&mut self, line: u32, fault: Option<&str>) {
        self.spinner.inc(1);
        let Some(cause) = fault else { return };
        if self.listed < self.most {
            self.spinner.suspend(|| notice!("line {line}: {cause}"));
        } else if self.listed == self.most {
            self.spinner
                .suspend(|| notice!("... and more: add `2> bad-rows.txt` to get them all"));
        }
        self.listed += 1;
    }
}

impl Drop for Checking {
    fn drop(&mut self) {
        self.spinner.finish_and_clear();
    }
}
